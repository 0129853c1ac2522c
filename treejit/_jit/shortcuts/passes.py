"""The shortcut that skips the compiler passes which our functions do not need.

This is Numba's documented way to customise its compiler.
"""

from typing import Any

from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.typed_passes import (
    IRLegalization,
    NativeLowering,
    NoPythonBackend,
    NopythonTypeInference,
    PreLowerStripPhis,
)
from numba.core.untyped_passes import FixupArgs, GenericRewrites, ReconstructSSA, TranslateByteCode

from treejit._jit.shortcuts.base import ShortcutCompiler, require_method


class FewerPasses(ShortcutCompiler):
    """A compiler with 8 of Numba's 28 passes, for code without closures or array expressions."""

    @classmethod
    def probe(cls) -> None:
        require_method(Compiler, "define_pipelines", 1)

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("nopython")
        passes.add_pass(TranslateByteCode)
        passes.add_pass(FixupArgs)
        passes.add_pass(GenericRewrites)
        passes.add_pass(ReconstructSSA)
        passes.add_pass(NopythonTypeInference)
        passes.add_pass(PreLowerStripPhis)
        if self.state.targetctx.enable_nrt:
            passes.add_pass(IRLegalization)  # releases counted references, which would else leak
        passes.add_pass(NativeLowering)
        passes.add_pass(NoPythonBackend)
        passes.finalize()
        return [passes]
