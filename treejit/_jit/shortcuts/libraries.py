"""Optimising each kernel once.

Numba optimises and assembles a function again for every caller above it. Here a helper stays raw
until it is linked into a kernel.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary

from treejit._jit.cancellation import check_cancelled

_MANY_HELPERS = 30


class _Library(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class HelperLibrary(_Library):
    # A helper uses no Python objects, so there is no environment to install.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class KernelLibrary(_Library):
    def finalize(self) -> None:
        self._own = {function.name for function in self.get_defined_functions()}
        libraries = list(dict.fromkeys(self._linking_libraries))
        self._linking_libraries = []
        for library in libraries:
            if isinstance(library, HelperLibrary):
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
