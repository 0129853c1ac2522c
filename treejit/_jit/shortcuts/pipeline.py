"""Numba's compiler, without the passes and the repeated work that our functions do not need."""

import functools
import gc
import zlib
from typing import Any, ClassVar

from numba.core import typed_passes, untyped_passes
from numba.core.compiler import Compiler

from treejit._jit.shortcuts.libraries import HelperLibrary, KernelLibrary


class _Passes:
    """Of Numba's 28, those for code with no closures, array expressions or counted references."""

    pipeline_name = "nopython"
    exec_times = None

    def run(self, state: Any) -> None:
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            step().run_pass(state)


class _Typing:
    """Numba's typing context, remembering the signature of each call that it has resolved."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if not self._signatures.get(key):
            self._signatures[key] = self._context.resolve_function_type(
                function, arguments, keywords
            )
        return self._signatures[key]


_sizes: dict[str, int] = {}


def _size_in_bytes(target_data: Any, llvm_type: Any) -> int:
    """LLVM is asked by parsing a module, so only once for each type."""
    if (key := str(llvm_type)) not in _sizes:
        _sizes[key] = llvm_type.get_abi_size(target_data)
    return _sizes[key]


class KernelCompiler(Compiler):
    """Compiles a function that Python calls."""

    library_class: Any = KernelLibrary

    def define_pipelines(self) -> list[_Passes]:
        self.state.typingctx = _Typing(self.state.typingctx)
        target = self.state.targetctx  # a copy that serves this function alone
        target.get_abi_sizeof = functools.partial(_size_in_bytes, target.target_data)
        return [_Passes()]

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

    library_class = HelperLibrary
    _compiled: ClassVar[dict[Any, Any]] = {}

    def compile_extra(self, func: Any) -> Any:
        # Numba asks again for each set of options that a caller has, which change nothing here.
        if (key := (func, tuple(self.state.args))) not in self._compiled:
            self._compiled[key] = super().compile_extra(func)
        return self._compiled[key]._replace(metadata={})
