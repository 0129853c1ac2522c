"""Virtual functions: one kernel serves many classes, and calls their code by address.

All of a class's functions are compiled together, in a kernel of their own that lists their
addresses. Within that they call each other directly, and can be inlined.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from treejit._jit.arrays import Ints
from treejit._jit.bundles import Bundle, read_member
from treejit._jit.compiler import overloaded
from treejit._jit.intrinsics import lowered
from treejit._jit.kernels import kernel

_functions: dict[str, "_Virtual"] = {}
_addresses: dict[type, Ints] = {}
_BY_ADDRESS = object  # the class of a bundle in code that serves any


@dataclass(frozen=True, eq=False)
class Polymorphic(Bundle):
    """A bundle whose virtual functions are those of one of some classes."""

    in_force: Ints  # one number: which of them
    addresses: Ints  # (classes, functions)

    if typing.TYPE_CHECKING:
        classes: typing.ClassVar[list[type]]

    @classmethod
    def of(cls, classes: list[type], seen_as: type[Self], **members: Any) -> Self:
        """Kernels see only the members of the base `seen_as`; virtual functions see them all."""
        addresses = np.zeros((len(classes), len(_functions)), np.int64)
        bundle = cls(np.zeros(1, np.int64), addresses, **members)
        whole = bundle._numba_type_
        vars(bundle)["classes"] = classes
        for own, kind in zip(addresses, classes, strict=True):
            if kind not in _addresses:
                vars(bundle)["_numba_type_"] = whole.narrowed(cls, kind)
                if not _list_addresses(bundle, own):
                    # The job is interpreted. No kernel is compiled for this type, so all follow.
                    vars(bundle)["_numba_type_"] = whole
                    return bundle
                _addresses[kind] = own.copy()
            own[:] = _addresses[kind]
        vars(bundle)["_numba_type_"] = whole.narrowed(seen_as, _BY_ADDRESS)
        return bundle


def virtual(
    prototype: Callable[..., Any],
    choose: Callable[[Any], Any],
    examples: Mapping[Any, Any],
    inline: bool,
    has_address: bool = True,
) -> Callable[..., Any]:
    """A function that is `choose(kind)`, for the class in force in its `Polymorphic` argument.

    It has the parameters of `prototype`, typed by the examples for their names or annotations.
    One that only other virtual functions call needs no address, which spares compiling it twice.
    """
    function = _Virtual(prototype, functools.cache(choose), examples, inline)
    if has_address:
        _functions[f"{prototype.__module__}.{prototype.__qualname__}"] = function
    return function.call


class _Virtual:
    def __init__(
        self, prototype: Any, choose: Any, examples: Mapping[Any, Any], inline: bool
    ) -> None:
        self._hints = typing.get_type_hints(prototype)
        self._examples = {int: 0, float: 0.0, bool: False, type(None): None, **examples}
        self._at = at = next(
            i
            for i, hint in enumerate(self._hints.values())
            if inspect.isclass(hint) and issubclass(hint, Polymorphic)
        )

        def call(*arguments: Any) -> Any:
            return choose(arguments[at].classes[arguments[at].in_force[0]])(*arguments)

        def typer(*given: Any) -> Any:
            return self.signature(given[at]) if given[at].behind else None

        self.call = call
        self._direct = overloaded(lambda: None, lambda *given: choose(given[at].behind), inline)
        typer.__signature__ = inspect.signature(prototype)  # type: ignore[attr-defined]
        type_callable(call)(lambda context: typer)
        lower_builtin(call, types.VarArg(types.Any))(self._emit_call)

    def signature(self, bundle_type: Any) -> Any:
        """It is fixed, so that callers and callees that were compiled apart agree."""
        *arguments, result = (
            bundle_type
            if i == self._at
            else numba.typeof(self._examples[name if name in self._examples else hint])
            for i, (name, hint) in enumerate(self._hints.items())
        )
        return result(*arguments)

    def _emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bundle_type = signature.args[self._at]
        result = signature.return_type
        if bundle_type.behind is not _BY_ADDRESS:
            direct = context.typing_context.resolve_value_type(self._direct)
            own = direct.get_call_type(context.typing_context, signature.args, {})
            value = context.get_function(direct, own)(builder, args)
            return context.cast(builder, value, own.return_type, result)
        in_force, addresses = (
            context.make_array(bundle_type.member(name)[1])(
                context, builder, read_member(context, builder, bundle_type, args[self._at], name)
            ).data
            for name in ("in_force", "addresses")
        )
        row = builder.mul(builder.load(in_force), cgutils.intp_t(len(_functions)))
        place = builder.add(row, cgutils.intp_t(_in_order().index(self)))
        kind = context.call_conv.get_function_type(result, signature.args)
        callee = builder.inttoptr(builder.load(builder.gep(addresses, [place])), kind.as_pointer())
        callee.args = kind.args  # Numba expects a named function
        status, value = context.call_conv.call_function(
            builder, callee, result, signature.args, args
        )
        if context.enable_boundscheck:  # nothing else raises
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
        return value

    def emit_entry(self, context: Any, module: Any, bundle_type: Any) -> Any:
        """Define the function that callers by address reach."""
        signature = self.signature(bundle_type)
        convention = context.call_conv
        kind = convention.get_function_type(signature.return_type, signature.args)
        entry = ir.Function(module, kind, module.get_unique_name("virtual"))
        entry.linkage = "internal"
        builder = ir.IRBuilder(entry.append_basic_block())
        args = convention.decode_arguments(builder, signature.args, entry)
        value = self._emit_call(context, builder, signature, args)
        convention.return_value(
            builder, context.get_return_value(builder, signature.return_type, value)
        )
        return entry


def _in_order() -> list[_Virtual]:
    return [_functions[name] for name in sorted(_functions)]


def _emit_addresses(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    addresses = context.make_array(signature.args[1])(context, builder, args[1]).data
    for i, function in enumerate(_in_order()):
        entry = function.emit_entry(context, builder.module, signature.args[0])
        place = builder.gep(addresses, [cgutils.intp_t(i)])
        builder.store(builder.ptrtoint(entry, cgutils.intp_t), place)
    return cgutils.true_bit


@lowered(types.boolean, types.Type, types.Array, emit=_emit_addresses)
def _write_addresses(bundle: Polymorphic, addresses: Ints) -> bool:
    return False


@kernel
def _list_addresses(bundle: Polymorphic, addresses: Ints) -> bool:
    """False if it is interpreted, and so there are none."""
    return _write_addresses(bundle, addresses)
