"""The shortcut that keeps the names of compiled functions apart."""

import zlib
from typing import Any

from numba.core.compiler import Compiler

from treejit._jit.shortcuts.base import ShortcutCompiler, require_method


class DistinctSymbols(ShortcutCompiler):
    """A compiler that puts a hash of the argument types in a function's symbol.

    Numba tells signatures apart partly by counters, which start again in each process. Signatures
    that were cached by different processes must not share a symbol.
    """

    @classmethod
    def probe(cls) -> None:
        require_method(Compiler, "compile_extra", 2)

    def compile_extra(self, func: Any) -> Any:
        name = func.__qualname__
        checksum = zlib.crc32(str(self.state.args).encode())
        func.__qualname__ = f"{name}{checksum}"
        try:
            return super().compile_extra(func)
        finally:
            func.__qualname__ = name
