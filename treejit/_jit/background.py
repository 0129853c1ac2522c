"""Filling the cache from a child process, while someone reads their first small results."""

import atexit
import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

from treejit._jit.cache import cache_folders, turn

_LOCK = "background"
_LOWEST_PRIORITY = 19
_first_call = threading.Lock()


def start_in_background() -> None:
    """Start the child, if this is the first call from a notebook or prompt and none is running."""
    # IPython sets the prompt too. A worker that was forked from either inherits it.
    is_interactive = hasattr(sys, "ps1") and multiprocessing.parent_process() is None
    if not is_interactive or not _first_call.acquire(blocking=False):
        return
    folders, writable = cache_folders()
    if writable != folders[0]:
        return
    with turn(_LOCK, 0.0) as is_free:
        if not is_free:
            return
    with contextlib.suppress(OSError):
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "treejit.precompile"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            process_group=0,  # Ctrl-C is not meant for it
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
        )
        atexit.register(child.kill)
        threading.Thread(target=child.wait, daemon=True).start()
        if hasattr(os, "setpriority"):
            os.setpriority(os.PRIO_PROCESS, child.pid, _LOWEST_PRIORITY)


@contextlib.contextmanager
def as_the_child() -> Iterator[None]:
    """End with the parent, whose end closes our input; and at once, if another child is running."""

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    with turn(_LOCK, 1.0) as is_ours:
        if not is_ours:
            sys.exit()
        yield
