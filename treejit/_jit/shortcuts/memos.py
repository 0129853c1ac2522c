"""Three shortcuts that remember what Numba would work out again and again."""

from typing import Any

from numba.core.compiler import Compiler

from treejit._jit.shortcuts.base import ShortcutCompiler, require_method

_signatures: dict[Any, Any] = {}
_sizes: dict[str, int] = {}
_compiled_helpers: dict[Any, Any] = {}


class _RememberingContext:
    """A wrapper of Numba's typing context that keeps the signature of each resolved call."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = (function, tuple(arguments), tuple(dict(keywords).items()))
        if not _signatures.get(key):
            _signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return _signatures[key]


class RememberSignatures(ShortcutCompiler):
    """A compiler that types a call once for each function and types of arguments."""

    @classmethod
    def probe(cls) -> None:
        from numba.core.typing import Context  # here, so that a failure spares the other two

        require_method(Context, "resolve_function_type", 4)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.state.typingctx = _RememberingContext(self.state.typingctx)


class RememberSizes(ShortcutCompiler):
    """A compiler that asks LLVM once for each type's size, since asking means parsing a module."""

    @classmethod
    def probe(cls) -> None:
        from numba.core.base import BaseContext  # here, so that a failure spares the other two

        require_method(BaseContext, "get_abi_sizeof", 2)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        context = self.state.targetctx  # a copy that serves this function alone
        target_data = context.target_data

        def size_in_bytes(llvm_type: Any) -> int:
            key = str(llvm_type)
            if key not in _sizes:
                _sizes[key] = llvm_type.get_abi_size(target_data)
            return _sizes[key]

        context.get_abi_sizeof = size_in_bytes


class RememberHelpers(ShortcutCompiler):
    """A compiler that compiles a helper once for each types of arguments.

    Numba asks again for each set of options that a caller has, though those change nothing here.
    """

    @classmethod
    def probe(cls) -> None:
        require_method(Compiler, "compile_extra", 2)

    def compile_extra(self, func: Any) -> Any:
        if not self.for_helpers:
            return super().compile_extra(func)
        key = (func, tuple(self.state.args))
        if key not in _compiled_helpers:
            _compiled_helpers[key] = super().compile_extra(func)
        # Numba records its timings in the metadata, and refuses to do so twice.
        return _compiled_helpers[key]._replace(metadata={})
