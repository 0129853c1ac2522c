"""Filling the cache from a child process, while someone reads their first small results."""

import atexit
import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

from treejit._jit.cache import cache_folders, file_lock

#: The file lock that a running child holds.
_LOCK_NAME = "background"
_LOWEST_PRIORITY = 19
#: Acquired by the first call and never released, so that no thread starts a second child.
_first_call = threading.Lock()


def start_in_background() -> None:
    """Start the child, if this is the first call from a notebook or prompt and none is running."""
    # IPython sets the prompt too. A worker that was forked from either inherits the prompt.
    is_interactive = hasattr(sys, "ps1") and multiprocessing.parent_process() is None
    if not is_interactive or not _first_call.acquire(blocking=False):
        return
    folders = cache_folders()
    is_read_only_install = folders.writable != folders.readable[0]
    if is_read_only_install:
        return
    with file_lock(_LOCK_NAME, timeout=0.0) as is_free:
        if not is_free:
            return
    with contextlib.suppress(OSError):
        _start_child()


def _start_child() -> None:
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "treejit.precompile"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        process_group=0,  # Ctrl-C is not meant for the child
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),  # Windows' low priority
    )
    atexit.register(child.kill)
    threading.Thread(target=child.wait, daemon=True).start()  # so that no zombie is left
    if hasattr(os, "setpriority"):
        os.setpriority(os.PRIO_PROCESS, child.pid, _LOWEST_PRIORITY)


@contextlib.contextmanager
def as_the_child() -> Iterator[None]:
    """Run as the child, which exits when its parent does, or at once if another child runs."""

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent's end closes the pipe
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    with file_lock(_LOCK_NAME, timeout=1.0) as is_only_child:
        if not is_only_child:
            sys.exit()
        yield
