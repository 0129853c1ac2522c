"""Kernels: functions that Python calls, each loaded, interpreted or compiled on first use."""

import contextlib
import functools
import gc
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba.core import event

from treejit._jit import shortcuts
from treejit._jit.background import start_in_background
from treejit._jit.bundles import Bundle
from treejit._jit.cache import SOURCES, digest, file_lock
from treejit._jit.cancellation import cancel_scope, check_cancelled
from treejit._jit.compiler import Function, config, jit_options
from treejit._jit.jobs import CompileCost, KernelJob, current_job
from treejit._jit.locator import enable_numba_cache

#: Functions to call when a job first has to wait for a compile.
compile_listeners: list[Callable[[CompileCost], None]] = []
all_kernels: set[Any] = set()

#: The cost of kernels that are called outside any job. Each entry of an array counts as a step.
_COST_OUTSIDE_JOBS = CompileCost("some small steps", compile_seconds=1.5, step_seconds=3e-6)
_FINGERPRINT = digest(SOURCES, bool(config.BOUNDSCHECK), shortcuts.IS_STOCK)
_HAS_CACHE_FILES = not shortcuts.probe_failures([shortcuts.CACHE_FILES])
#: How many times its usual compile time to wait for a kernel that another process is compiling.
_PATIENCE = 3.0
#: Taken before any file lock, so that the threads of two processes cannot deadlock.
_compile_lock = threading.RLock()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The result releases the GIL and is cached on disk."""
    interpreted = np.errstate(all="ignore")(function)  # compiled code overflows in silence too
    if config.DISABLE_JIT:
        return interpreted
    dispatcher = numba.njit(nogil=True, **jit_options(shortcuts.KernelCompiler))(function)
    _enable_cache(dispatcher)
    # Numba calls `compile` with argument types that it has not met, and then calls the result.
    dispatcher.compile = _CodeProvider(function.__qualname__, dispatcher.compile, interpreted)
    all_kernels.add(dispatcher)
    return dispatcher


def _enable_cache(dispatcher: Any) -> None:
    """Keep a kernel's machine code on disk, in files whose names hold the fingerprint."""
    function = dispatcher.py_func
    name = function.__qualname__
    function.__qualname__ = f"{name}_{_FINGERPRINT}"  # either cache names its files after this
    if _HAS_CACHE_FILES:
        shortcuts.CACHE_FILES.load().install(dispatcher, on_miss=_before_compiling)
    else:
        enable_numba_cache(dispatcher)
    function.__qualname__ = name


class _CodeProvider:
    """The source of one kernel's code for new argument types: the cache, Python or the compiler."""

    def __init__(self, name: str, numba_compile: Any, interpreted: Any) -> None:
        self._name = name
        self._numba_compile = numba_compile
        self._interpreted = interpreted

    def __call__(self, signature: Any) -> Any:
        if _this_thread.is_compiling:  # the kernel that is being compiled calls this one
            return self._load_or_compile(signature)
        return functools.partial(self._run, signature)

    def _run(self, signature: Any, *arguments: Any) -> Any:
        job = current_job()
        if job is None:
            with _COST_OUTSIDE_JOBS.job(_size_of(arguments)):
                return self._run(signature, *arguments)
        stays_interpreted = job.is_small and self in job.interpreted
        if not stays_interpreted:
            code = self._load(signature)
            if code is not None:
                return code(*arguments)
        if not job.is_small:
            code = self._compile(signature, job)
            return code(*arguments)
        job.interpreted.add(self)
        start_in_background()
        return self._interpreted(*arguments)

    def _load(self, signature: Any) -> Any:
        """Return the code from the cache, or None."""
        _this_thread.only_loads = True
        try:
            with cancel_scope(), contextlib.suppress(_NotCached):
                return self._load_or_compile(signature)
            return None
        finally:
            _this_thread.only_loads = False

    def _compile(self, signature: Any, job: KernelJob) -> Any:
        """Compile the code, or wait for another process that is doing so and load its result."""
        lock_name = f"{self._name}-{digest(_FINGERPRINT, signature)}"
        timeout = _PATIENCE * job.cost.compile_seconds
        with cancel_scope(), _compile_lock:
            _announce(job)
            with _compiling(), file_lock(lock_name, timeout), _collector_paused():
                return self._load_or_compile(signature)

    def _load_or_compile(self, signature: Any) -> Any:
        try:
            return self._numba_compile(signature)
        except OSError:
            # Numba's own cache could not write the code, which is compiled all the same.
            return self._numba_compile(signature)


def _size_of(argument: Any) -> float:
    """Return the number of entries in the largest array of an argument. A bundle counts as huge."""
    if isinstance(argument, tuple):
        return max(map(_size_of, argument), default=0)
    if isinstance(argument, Bundle):
        return math.inf
    return np.size(argument)


def _announce(job: KernelJob) -> None:
    """Tell the listeners that a job has to wait, unless they know already."""
    if job.cost not in job.announced:
        job.announced.add(job.cost)
        for listener in compile_listeners:
            listener(job.cost)


class _CompileState(threading.local):
    """What the current thread is asking of Numba."""

    is_compiling = False
    only_loads = False


class _WaitingClock:
    """The time that the process has spent waiting for compiles."""

    total = 0.0
    waiting_since = math.inf


_this_thread = _CompileState()
_waiting = _WaitingClock()


def working_time() -> float:
    """Return the seconds on a clock that stands still while a kernel is compiled."""
    return min(time.monotonic(), _waiting.waiting_since) - _waiting.total


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Mark this thread as compiling, and stop the clock of `working_time`."""
    _this_thread.is_compiling = True
    _waiting.waiting_since = time.monotonic()
    try:
        yield
    finally:
        _waiting.total += time.monotonic() - _waiting.waiting_since
        _waiting.waiting_since = math.inf
        _this_thread.is_compiling = False


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause garbage collection, since the compiler makes millions of objects and keeps most."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


class _NotCached(BaseException):
    """The signal that stops a compile as it starts. Numba would catch and report an `Exception`."""


def _before_compiling() -> None:
    """Stop Numba from compiling a function, if the work is cancelled or only a load was wanted."""
    check_cancelled()
    if _this_thread.only_loads:
        raise _NotCached


class _CompileListener(event.Listener):
    def on_start(self, event: Any) -> None:
        _before_compiling()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
