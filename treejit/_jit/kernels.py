"""Functions that Python calls. On first use each is loaded, or else interpreted or compiled."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

from treejit._jit.background import start_in_background
from treejit._jit.bundles import Bundle
from treejit._jit.cache import SOURCES, digest, turn
from treejit._jit.cancellation import cancel_scope, check_cancelled
from treejit._jit.compiler import OPTIONS, Function, config, shortcuts
from treejit._jit.jobs import CompileCost, Job, current_job

#: Each is called when a job first has to wait for some kernels.
compile_listeners: list[Callable[[CompileCost], None]] = []
all_kernels: set[Any] = set()

#: Those called outside any job. One that takes just arrays has a step for each entry.
_OTHERS = CompileCost("some small steps", compile_seconds=1.5, step_seconds=3e-6)
_FINGERPRINT = digest(SOURCES, bool(config.BOUNDSCHECK), shortcuts is None)
_PATIENCE = 3.0  # times its usual cost, for a kernel that another process is compiling
_one_thread = threading.RLock()  # taken before any other process's turn, so that none deadlock


class _NotCached(BaseException):
    """Stops a compile as it starts. It is no `Exception`, or Numba would report it as its own."""


class _Thread(threading.local):
    is_compiling = False
    only_loads = False


_thread = _Thread()


def _before_compiling() -> None:
    check_cancelled()
    if _thread.only_loads:
        raise _NotCached


class _Listener(event.Listener):
    def on_start(self, event: Any) -> None:
        _before_compiling()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Listener())


class _Clock:
    waited = 0.0
    waiting_since = math.inf


def working_time() -> float:
    """Seconds on a clock that stands still while a kernel is compiled."""
    return min(time.monotonic(), _Clock.waiting_since) - _Clock.waited


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    interpreted = np.errstate(all="ignore")(function)  # compiled code overflows in silence too
    if config.DISABLE_JIT:
        return interpreted
    options = OPTIONS | (shortcuts.KERNEL_OPTIONS if shortcuts else {})
    dispatcher = numba.njit(nogil=True, **options)(function)
    name = function.__qualname__
    function.__qualname__ = f"{name}_{_FINGERPRINT}"  # names the cache files
    if shortcuts:
        shortcuts.enable_caching(dispatcher, on_miss=_before_compiling)
    else:
        with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
            dispatcher.enable_caching()
    function.__qualname__ = name
    # Numba asks this for the code of argument types that it has not met, and calls the answer.
    dispatcher.compile = _Provider(name, dispatcher.compile, interpreted)
    all_kernels.add(dispatcher)
    return dispatcher


class _Provider:
    def __init__(self, name: str, load_or_compile: Any, interpreted: Any) -> None:
        self._name = name
        self._load_or_compile = load_or_compile
        self._interpreted = interpreted

    def __call__(self, signature: Any) -> Any:
        if _thread.is_compiling:  # a kernel that calls this one
            return self._load_or_compile(signature)
        return functools.partial(self._run, signature)

    def _run(self, signature: Any, *arguments: Any) -> Any:
        if (job := current_job()) is None:
            with _OTHERS.job(_size_of(arguments)):
                return self._run(signature, *arguments)
        if not (job.is_small and self in job.interpreted) and (code := self._load(signature)):
            return code(*arguments)
        if not job.is_small:
            return self._compile(signature, job)(*arguments)
        job.interpreted.add(self)
        start_in_background()
        return self._interpreted(*arguments)

    def _load(self, signature: Any) -> Any:
        _thread.only_loads = True
        try:
            with cancel_scope(), contextlib.suppress(_NotCached):
                return self._load_or_compile(signature)
        finally:
            _thread.only_loads = False

    def _compile(self, signature: Any, job: Job) -> Any:
        """If another process is compiling it, wait for that and load the result."""
        with cancel_scope(), _one_thread:
            if job.kernels not in job.announced:
                job.announced.add(job.kernels)
                for listener in compile_listeners:
                    listener(job.kernels)
            name = f"{self._name}-{digest(_FINGERPRINT, signature)}"
            _thread.is_compiling, _Clock.waiting_since = True, time.monotonic()
            try:
                with turn(name, _PATIENCE * job.kernels.compile_seconds):
                    return self._load_or_compile(signature)
            finally:
                _Clock.waited += time.monotonic() - _Clock.waiting_since
                _thread.is_compiling, _Clock.waiting_since = False, math.inf


def _size_of(argument: Any) -> float:
    if isinstance(argument, tuple):
        return max(map(_size_of, argument), default=0)
    return math.inf if isinstance(argument, Bundle) else np.size(argument)
