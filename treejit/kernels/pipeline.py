"""A shorter way through LLVM, for a quick first compile.

Numba optimises and assembles a function again for every caller above it. Here a helper stays raw
until it is linked into a kernel, which is then optimised once.
"""

import gc
import zlib
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from treejit.kernels.cancellation import check_cancelled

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
                libraries += [
                    x for x in dict.fromkeys(library._linking_libraries) if x not in libraries
                ]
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
        check_cancelled()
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
