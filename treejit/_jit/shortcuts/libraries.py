"""The shortcut that optimises each kernel once.

Numba optimises and assembles a function again for every caller above it. Here a helper stays
unoptimised until it is linked into a kernel. A *library* is Numba's holder of one function's code.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from treejit._jit.cancellation import check_cancelled
from treejit._jit.shortcuts.base import ShortcutCompiler, require_method

#: A kernel with this many helpers is too large to have its loops vectorised and unrolled.
_MANY_HELPERS = 30


class OptimiseOnce(ShortcutCompiler):
    """A compiler that leaves all of LLVM's work until a kernel and its helpers are linked."""

    @classmethod
    def probe(cls) -> None:
        require_method(Compiler, "compile_extra", 2)
        require_method(JITCodeLibrary, "finalize", 1)
        require_method(JITCodeLibrary, "get_pointer_to_function", 2)
        require_method(JITCodeLibrary, "_optimize_functions", 2)
        require_method(JITCodeLibrary, "_optimize_final_module", 1)

    def compile_extra(self, func: Any) -> Any:
        library_class = _HelperLibrary if self.for_helpers else _KernelLibrary
        self.state.library = library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class _DeferringLibrary(JITCodeLibrary):
    """A library that does not optimise functions one by one as they are added."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _HelperLibrary(_DeferringLibrary):
    """A helper's code, which never becomes machine code by itself."""

    # A helper uses no Python objects, so there is no environment to install.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelLibrary(_DeferringLibrary):
    """A kernel's code, which is optimised together with all the helpers that it reaches."""

    def finalize(self) -> None:
        self._exported = {function.name for function in self.get_defined_functions()}
        self._n_helpers = 0
        reached = list(dict.fromkeys(self._linking_libraries))
        self._linking_libraries = []
        for library in reached:  # the list grows as helpers' callees are found
            if not isinstance(library, _HelperLibrary):
                self._linking_libraries.append(library)  # for Numba to link
                continue
            self._n_helpers += 1
            self._final_module.link_in(library._final_module, preserve=True)
            callees = dict.fromkeys(library._linking_libraries)
            reached += [callee for callee in callees if callee not in reached]
        super().finalize()

    def _optimize_final_module(self) -> None:
        check_cancelled()  # the last chance before LLVM's long passes
        for function in self.get_defined_functions():
            if function.name not in self._exported:
                function.linkage = llvm.Linkage.internal  # so that unused arguments are dropped
        # Vectorising and unrolling every loop of the growth kernel would double its compile time,
        # and slow its many short loops. The loops that gain are in small kernels of their own.
        is_small = self._n_helpers < _MANY_HELPERS
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = is_small
        options.loop_interleaving = is_small
        options.loop_unrolling = is_small
        options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)
