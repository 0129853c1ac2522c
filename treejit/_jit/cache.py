"""Where compiled kernels are kept, and the file locks that stop two processes compiling one."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from treejit._jit.cancellation import check_cancelled

_PACKAGE = Path(__file__).parents[1]
#: An import of one of the decorators, or one that is spread over several lines and so might be.
_IMPORTS_DECORATOR = re.compile(
    rb"\nfrom treejit._jit import [^\n]*(kernel|helper|inlined|by_type|\()"
)
_POLL_SECONDS = 0.1


def compiled_sources() -> Iterator[bytes]:
    """Yield the text of every file that holds compiled code or its constants."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        folder = path.relative_to(_PACKAGE).parts[0]
        if folder in ("_jit", "engine") or _IMPORTS_DECORATOR.search(source):
            yield source


def digest(*parts: object) -> str:
    """Return a short hash of some values, whose `repr` must be the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


#: A hash of all compiled source. Numba's own cache overlooks changes to callees in other files.
SOURCES = hashlib.sha256(b"".join(compiled_sources())).hexdigest()


class CacheFolders(NamedTuple):
    """The folders that hold compiled kernels."""

    readable: list[Path]  # in the order in which to search them
    writable: Path | None  # the last of those, if it can be written


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@functools.cache
def cache_folders() -> CacheFolders:
    """Return the main cache folder, followed by the user's own if the main one is read-only."""
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        main = Path(configured, "treejit").absolute()
    else:
        main = _PACKAGE / "__pycache__"
    if _is_writable(main):
        return CacheFolders([main], main)
    # For a user without a home, `Path.expanduser` raises, where this leaves a relative path.
    home_cache = os.path.expanduser("~/.cache")  # noqa: PTH111
    personal = Path(os.environ.get("XDG_CACHE_HOME") or home_cache, "treejit")
    if personal.is_absolute() and _is_writable(personal):
        return CacheFolders([main, personal], personal)
    return CacheFolders([main, personal], None)


@contextlib.contextmanager
def file_lock(name: str, timeout: float) -> Iterator[bool]:
    """Hold a lock among processes, and yield False if it is still taken after `timeout` seconds.

    Where locks cannot be had, nothing is held and this yields True. The operating system releases
    the locks of a process that dies.
    """
    import filelock  # which is slow to import

    folder = cache_folders().writable
    if folder is None:
        yield True
        return
    deadline = time.monotonic() + timeout
    with contextlib.ExitStack() as held:
        may_proceed = True
        while True:
            check_cancelled()
            try:
                held.enter_context(filelock.FileLock(folder / f"{name}.lock", _POLL_SECONDS))
            except filelock.Timeout:
                if time.monotonic() < deadline:
                    continue
                may_proceed = False
            except (OSError, NotImplementedError):  # a file system without locks
                pass
            break
        yield may_proceed
