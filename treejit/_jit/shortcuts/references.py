"""The shortcut that leaves out reference counting."""

from typing import Any

from numba.core.compiler import Compiler

from treejit._jit.shortcuts.base import ShortcutCompiler, require_method


class NoReferenceCounts(ShortcutCompiler):
    """A compiler that counts no references to arrays, which is safe because no kernel allocates.

    Counting makes a call cost 150 ns, against 10.
    """

    @classmethod
    def probe(cls) -> None:
        require_method(Compiler, "__init__", 8)

    def __init__(
        self,
        typingctx: Any,
        targetctx: Any,
        library: Any,
        args: Any,
        return_type: Any,
        flags: Any,
        locals: Any,
    ) -> None:
        flags.nrt = False  # NRT is the Numba runtime, which allocates and counts
        super().__init__(typingctx, targetctx, library, args, return_type, flags, locals)
        if self.state.targetctx.enable_nrt:
            raise RuntimeError("Numba counts references although told not to")
