"""The decorators that mark compiled code, through Numba's public interface.

A kernel is what Python calls. A helper is a plain function that kernels may call too.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numba
import numpy as np
from numba.core import event
from numba.extending import overload

from treejit._jit.bundles import python_type
from treejit._jit.cancellation import cancel_scope, check_cancelled

try:
    from treejit._jit import shortcuts
except ImportError:
    shortcuts = None

Function = TypeVar("Function", bound=Callable[..., Any])

#: Called with no arguments whenever a kernel has to be compiled.
compile_listeners: list[Callable[[], None]] = []

_config: Any = numba.config
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_MARKS = re.compile(rb"\nfrom treejit._jit import [^\n]*(kernel|helper|inlined|by_type|\()")
_kernels: set[Any] = set()
_helpers: set[Any] = set()


def default_thread_count() -> int:
    """The cores that the process may use, unless the user has given Numba a thread count."""
    try:
        numba.threading_layer()  # raises until Numba's own pool has started, which is not fork-safe
        count = int(numba.get_num_threads())
    except ValueError:
        count = int(_config.NUMBA_NUM_THREADS)
    # Numba's own default knows nothing of a container's quota.
    return min(count, joblib.cpu_count()) if count == _config.NUMBA_DEFAULT_NUM_THREADS else count


def compiled_sources() -> Iterator[bytes]:
    """Every file that holds compiled code or its constants."""
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        source, folder = path.read_bytes(), path.relative_to(package).parts[0]
        if folder in ("_jit", "engine") or _MARKS.search(source):
            yield source


#: A hash of all that Numba's cache overlooks: callees in other files, and how they compile.
_FINGERPRINT = hashlib.sha256(
    b"".join(compiled_sources()) + bytes([bool(_config.BOUNDSCHECK), shortcuts is None])
).hexdigest()[:12]


class _CompileListener(event.Listener):
    depth, started, seconds = 0, 0.0, 0.0  # Numba compiles on one thread at a time

    def on_start(self, event: Any) -> None:
        self.started = self.started if self.depth else time.monotonic()
        self.depth += 1
        check_cancelled()
        if event.data["dispatcher"] in _kernels:
            for listener in compile_listeners:
                listener()

    def on_end(self, event: Any) -> None:
        self.depth -= 1
        self.seconds += 0.0 if self.depth else time.monotonic() - self.started


event.register("numba:compile", _listener := _CompileListener())


def working_time() -> float:
    """Seconds on a clock that stands still while Numba compiles."""
    return (_listener.started if _listener.depth else time.monotonic()) - _listener.seconds


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    if _config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # compiled code overflows in silence too
    options = _OPTIONS | (shortcuts.KERNEL_OPTIONS if shortcuts else {})
    dispatcher = numba.njit(nogil=True, **options)(function)
    name = function.__qualname__
    function.__qualname__ = f"{name}_{_FINGERPRINT}"  # names the cache files
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
        (shortcuts.enable_caching if shortcuts else type(dispatcher).enable_caching)(dispatcher)
    function.__qualname__, load_or_compile = name, dispatcher.compile

    def compile_interruptibly(signature: Any) -> Any:
        with cancel_scope():
            return load_or_compile(signature)

    dispatcher.compile = compile_interruptibly
    _kernels.add(dispatcher)
    return dispatcher


def _register(function: Function, implementation: Callable[..., Any], inline: bool) -> Function:
    if function not in _helpers:
        options = _OPTIONS | (shortcuts.HELPER_OPTIONS if shortcuts else {})
        overload(function, options | {"forceinline": inline}, strict=False)(implementation)
        _helpers.add(function)
    return function


def helper(function: Function) -> Function:
    """Let kernels call a function. It stays plain Python for everyone else."""
    return _register(function, lambda *types: function, inline=False)


def inlined(function: Function) -> Function:
    """A `helper` for inner loops, where passing its arrays would cost more than its work."""
    return _register(function, lambda *types: function, inline=True)


def by_type(choose: Callable[[Any], Any], inline: bool = True) -> Callable[..., Any]:
    """A helper that is `choose(kind)`, for the bundle class or record dtype of its first argument.

    A kernel is compiled for each kind that it meets, with only that kind's code.
    """
    choose = functools.cache(choose)

    def call(first: Any, *rest: Any) -> Any:
        return choose(first.dtype if isinstance(first, np.void) else type(first))(first, *rest)

    return _register(call, lambda first, *rest: choose(python_type(first)), inline)


def switch(code_of: Callable[[Any], int], cases: Mapping[int, Any], inline: bool) -> Any:
    """A function that calls `cases[code_of(first argument)]`, so that they share one kernel.

    Numba has no table of functions that it can inline or cache, so the `if`s are written out.
    """
    codes: dict[Any, list[int]] = {}
    for code, case in cases.items():
        codes.setdefault(case, []).append(code)
    *others, last = codes
    if not others:
        return last
    parameters = list(inspect.signature(last).parameters)
    call, name = f"({', '.join(parameters)})", "switched"
    lines = [f"def {name}{call}:", f"    code = code_of({parameters[0]})"]
    for i, case in enumerate(others):
        test = " or ".join(f"code == {code}" for code in codes[case])
        lines.append(f"    if {test}: return case_{i}{call}")
    lines.append(f"    return case_{len(others)}{call}")
    names = {f"case_{i}": (inlined if inline else helper)(case) for i, case in enumerate(codes)}
    exec("\n".join(lines), names := names | {"code_of": code_of, "__name__": __name__})
    return names[name]
