"""How kernels are compiled and cached: the one place that sets Numba's options."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numba
from numba.core.caching import FunctionCache

from treejit.kernels.bundles import members_of
from treejit.kernels.cancellation import cancel_scope
from treejit.kernels.pipeline import HelperCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

#: Called with no arguments whenever a kernel has to be compiled.
compile_listeners: list[Callable[[], None]] = []


def default_thread_count() -> int:
    """The cores that the process may use, unless the user has given Numba a thread count."""
    config: Any = numba.config
    is_started = numba.np.ufunc.parallel._is_initialized  # to start its pool is not fork-safe
    count = int(numba.get_num_threads() if is_started else config.NUMBA_NUM_THREADS)
    # Numba's own default knows nothing of a container's quota.
    return min(count, joblib.cpu_count()) if count == config.NUMBA_DEFAULT_NUM_THREADS else count


def _fingerprint() -> str:
    """A hash of all that Numba's cache overlooks: callees in other files, and the bounds flag."""
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())  # type: ignore[attr-defined]
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()


class _ForgivingCache(FunctionCache):
    """A cache whose damaged or unwritable files cost a compile, never an error."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def _jit(function: Function, **options: Any) -> Any:
    # No kernel allocates, so reference counting (150 ns a call, against 10) is off throughout.
    options |= {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    if dispatcher is not function:
        # Numba would compile a callee again for each integer literal that it is passed.
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, keywords: resolve(
            tuple(numba.types.unliteral(arg) for arg in args), keywords
        )
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = _jit(function, nogil=True, pipeline_class=KernelCompiler)
    if dispatcher is function:  # NUMBA_DISABLE_JIT
        return function
    name = function.__qualname__
    function.__qualname__ = f"{name}_{_FINGERPRINT}"  # names the cache files
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
        dispatcher._cache = _ForgivingCache(function)
    function.__qualname__ = name

    load_or_compile, compile_afresh = dispatcher.compile, dispatcher._compiler.compile

    def compile_interruptibly(signature: Any) -> Any:
        with cancel_scope():
            return load_or_compile(signature)

    def announce_and_compile(*signature: Any) -> Any:
        for listener in compile_listeners:
            listener()
        return compile_afresh(*signature)

    dispatcher.compile, dispatcher._compiler.compile = compile_interruptibly, announce_and_compile
    return dispatcher


def variant_of(base: Any, member: str) -> Callable[[Function], Function]:
    """Compile a function in place of the helper `base`, where an argument has this member.

    The choice is made by type, so a fit compiles only the variants that it uses.
    """

    def register(function: Function) -> Function:
        base.variants[member] = function
        return function

    return register


def _with_variants(function: Any, **options: Any) -> Any:
    def choose(arguments: Any, _: Any = None) -> Any:
        members = {name for x in arguments for name in members_of(x)}
        return next((f for name, f in compiled.variants.items() if name in members), function)

    compiled = _jit(function, no_cpython_wrapper=True, pipeline_class=HelperCompiler, **options)
    if compiled is function:  # NUMBA_DISABLE_JIT
        compiled = functools.wraps(function)(lambda *args: choose(args)(*args))
    else:
        compiled._compiler._get_implementation = choose
    compiled.variants = {}
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Having no Python entry saves compile time."""
    return _with_variants(function, forceinline=False)  # or it would follow its first caller


def inlined(function: Function) -> Function:
    """A `helper` for inner loops, where passing its arrays would cost more than its work."""
    return _with_variants(function, forceinline=True)
