"""Shortcuts through Numba's internals, for a quick first compile. All else works without them.

Numba optimises and assembles a function again for every caller above it. Here a helper is compiled
once and stays raw until it is linked into a kernel, which is then optimised once.

Importing this fails on a version of Numba that it was not tested on, or if TREEJIT_STOCK_NUMBA=1.
"""

import contextlib
import gc
import os
import zlib
from types import SimpleNamespace
from typing import Any, ClassVar

import llvmlite.binding as llvm
import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from treejit._jit.cancellation import check_cancelled

_OLDEST, _NEWEST = (0, 61), (0, 68)

if (
    os.environ.get("TREEJIT_STOCK_NUMBA") == "1"
    or not _OLDEST <= numba.version_info.short <= _NEWEST
):
    raise ImportError("The shortcuts are turned off.")

_MANY_HELPERS = 30


class _Library(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _HelperLibrary(_Library):
    # A helper uses no Python objects, so there is no environment to install.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        self._own = {function.name for function in self.get_defined_functions()}
        libraries, self._linking_libraries = list(dict.fromkeys(self._linking_libraries)), []
        for library in libraries:
            if isinstance(library, _HelperLibrary):
                self._final_module.link_in(library._final_module, preserve=True)
                callees = dict.fromkeys(library._linking_libraries)
                libraries += [callee for callee in callees if callee not in libraries]
            else:
                self._linking_libraries.append(library)
        self._n_helpers = len(libraries) - len(self._linking_libraries)
        super().finalize()

    def _optimize_final_module(self) -> None:
        check_cancelled()  # the last chance before LLVM's long passes
        for function in self.get_defined_functions():
            if function.name not in self._own:
                function.linkage = llvm.Linkage.internal  # so that unused arguments are dropped
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        # Vectorising and unrolling every loop of the growth kernel would double its compile time,
        # and slow its many short loops. Those that gain are in small kernels of their own.
        is_small = self._n_helpers < _MANY_HELPERS
        options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = is_small
        options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class KernelCompiler(Compiler):
    """Compiles a function that Python calls."""

    library_class: type[_Library] = _KernelLibrary

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        # Signatures that were cached by different processes must not share a symbol.
        name = func.__qualname__
        func.__qualname__ += str(zlib.crc32(str(self.state.args).encode()))
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and keeps most of them
        try:
            return super().compile_extra(func)
        finally:
            func.__qualname__ = name
            if was_collecting:
                gc.enable()


class HelperCompiler(KernelCompiler):
    """Compiles a function that only kernels call."""

    library_class = _HelperLibrary
    _compiled: ClassVar[dict[Any, Any]] = {}

    def compile_extra(self, func: Any) -> Any:
        # Numba asks again for each set of options that a caller has, which change nothing here.
        if (key := (func, tuple(self.state.args))) not in self._compiled:
            self._compiled[key] = super().compile_extra(func)
        return self._compiled[key]._replace(metadata={})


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


def enable_caching(dispatcher: Any) -> None:
    """Keep a kernel's machine code on disk."""
    dispatcher._cache = _ForgivingCache(dispatcher.py_func)


# No kernel allocates, so reference counting (150 ns a call, against 10) is off throughout.
KERNEL_OPTIONS: dict[str, Any] = {"_nrt": False, "pipeline_class": KernelCompiler}
HELPER_OPTIONS = {"_nrt": False, "pipeline_class": HelperCompiler}
