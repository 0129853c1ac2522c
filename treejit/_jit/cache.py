"""Where compiled kernels are kept, and how processes take turns to make them."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from treejit._jit.cancellation import check_cancelled

_PACKAGE = Path(__file__).parents[1]
_MARKS = re.compile(rb"\nfrom treejit._jit import [^\n]*(kernel|helper|inlined|by_type|\()")


def compiled_sources() -> Iterator[bytes]:
    """Every file that holds compiled code or its constants."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        folder = path.relative_to(_PACKAGE).parts[0]
        if folder in ("_jit", "engine") or _MARKS.search(source):
            yield source


def digest(*parts: object) -> str:
    """A short name for some things that have the same text in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


#: Numba's own cache overlooks callees in other files.
SOURCES = hashlib.sha256(b"".join(compiled_sources())).hexdigest()


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@functools.cache
def cache_folders() -> tuple[list[Path], Path | None]:
    """The folders to read, in order; and the last of them, if it can be written."""
    given = os.environ.get("NUMBA_CACHE_DIR")
    home = os.path.expanduser("~/.cache")  # noqa: PTH111
    first = Path(given, "treejit").absolute() if given else _PACKAGE / "__pycache__"
    if _is_writable(first):
        return [first], first
    users = Path(os.environ.get("XDG_CACHE_HOME") or home, "treejit")
    return [first, users], users if users.is_absolute() and _is_writable(users) else None


@contextlib.contextmanager
def turn(name: str, patience: float) -> Iterator[bool]:
    """Wait, for so many seconds at most, until no other process holds this name. Say if none does.

    The system takes a name back from a process that dies.
    """
    import filelock  # which is slow to import

    folder = cache_folders()[1]
    deadline = time.monotonic() + patience
    with contextlib.ExitStack() as held:
        is_ours = folder is None
        while folder and not is_ours:
            check_cancelled()
            try:
                is_ours = bool(held.enter_context(filelock.FileLock(folder / f"{name}.lock", 0.1)))
            except filelock.Timeout:
                if time.monotonic() >= deadline:
                    break
            except (OSError, NotImplementedError):  # a file system without locks
                is_ours = True
        yield is_ours
