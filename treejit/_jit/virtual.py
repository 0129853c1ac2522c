"""Virtual functions: one kernel serves many classes, and calls their code by address.

All of a class's functions are compiled together, in a kernel of their own that lists their
addresses. Within that kernel they call each other directly, and can be inlined.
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

#: The virtual functions that have addresses, by their full names.
_functions: dict[str, "_VirtualFunction"] = {}
#: For each class that has been compiled, the addresses of its functions.
_addresses: dict[type, Ints] = {}
#: The implementation of a bundle in code that serves any class, and so calls by address.
_BY_ADDRESS = object


@dataclass(frozen=True, eq=False)
class Polymorphic(Bundle):
    """A bundle whose virtual functions come from one of several classes, chosen at run time."""

    in_force: Ints  # one number: the index of the class whose functions are called
    addresses: Ints  # (classes, functions)

    if typing.TYPE_CHECKING:
        classes: typing.ClassVar[list[type]]

    @classmethod
    def of(cls, classes: list[type], seen_as: type[Self], **members: Any) -> Self:
        """Make a bundle for these classes, and compile or load their functions.

        Kernels see only the members of the base class `seen_as`. Virtual functions see them all.
        """
        addresses = np.zeros((len(classes), len(_functions)), np.int64)
        bundle = cls(np.zeros(1, np.int64), addresses, **members)
        attributes = vars(bundle)  # the dataclass is frozen
        attributes["classes"] = classes
        full_type = bundle._numba_type_
        for row, implementation in zip(addresses, classes, strict=True):
            if implementation not in _addresses:
                attributes["_numba_type_"] = full_type.narrowed(cls, implementation)
                is_compiled = _list_addresses(bundle, row)
                if not is_compiled:
                    # No kernel is ever compiled for the full type, so all will be interpreted too.
                    attributes["_numba_type_"] = full_type
                    return bundle
                _addresses[implementation] = row.copy()
            row[:] = _addresses[implementation]
        attributes["_numba_type_"] = full_type.narrowed(seen_as, _BY_ADDRESS)
        return bundle


def virtual(
    prototype: Callable[..., Any],
    choose: Callable[[Any], Any],
    examples: Mapping[Any, Any],
    inline: bool,
    has_address: bool = True,
) -> Callable[..., Any]:
    """Return a function that runs `choose(the class in force in its Polymorphic argument)`.

    The function has the parameters of `prototype`. Each has the type of the value that `examples`
    holds for its name, or else for its annotation. A function that only other virtual functions
    call needs no address, which spares compiling it twice.
    """
    function = _VirtualFunction(prototype, functools.cache(choose), examples, inline)
    if has_address:
        _functions[f"{prototype.__module__}.{prototype.__qualname__}"] = function
    return function.call


def _bundle_position(hints: dict[str, Any]) -> int:
    """Return the position of the parameter that is annotated as a `Polymorphic`."""
    for position, hint in enumerate(hints.values()):
        if inspect.isclass(hint) and issubclass(hint, Polymorphic):
            return position
    raise TypeError("A virtual function needs a Polymorphic parameter.")


class _VirtualFunction:
    """One virtual function: its Python body, its type, and the instructions that call it."""

    def __init__(
        self, prototype: Any, choose: Any, examples: Mapping[Any, Any], inline: bool
    ) -> None:
        self._hints = typing.get_type_hints(prototype)  # the parameters', and then the result's
        self._examples = {int: 0, float: 0.0, bool: False, type(None): None, **examples}
        position = _bundle_position(self._hints)
        self._position = position

        def call(*arguments: Any) -> Any:
            bundle = arguments[position]
            implementation = bundle.classes[bundle.in_force[0]]
            return choose(implementation)(*arguments)

        def typer(*argument_types: Any) -> Any:
            bundle_type = argument_types[position]
            return self._signature(bundle_type) if bundle_type.implementation else None

        def for_types(*argument_types: Any) -> Any:
            return choose(argument_types[position].implementation)

        self.call = call
        self._direct = overloaded(lambda: None, for_types, inline)
        typer.__signature__ = inspect.signature(prototype)  # type: ignore[attr-defined]
        type_callable(call)(lambda context: typer)
        lower_builtin(call, types.VarArg(types.Any))(self._emit_call)

    def _signature(self, bundle_type: Any) -> Any:
        """Return the one fixed signature, on which callers and callees compiled apart agree."""
        numba_types = []
        for position, (name, hint) in enumerate(self._hints.items()):
            if position == self._position:
                numba_types.append(bundle_type)
            elif name in self._examples:
                numba_types.append(numba.typeof(self._examples[name]))
            else:
                numba_types.append(numba.typeof(self._examples[hint]))
        *argument_types, result_type = numba_types
        return result_type(*argument_types)

    def _emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if signature.args[self._position].implementation is _BY_ADDRESS:
            return self._emit_call_by_address(context, builder, signature, args)
        return self._emit_direct_call(context, builder, signature, args)

    def _emit_direct_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        typing_context = context.typing_context
        callee_type = typing_context.resolve_value_type(self._direct)
        callee_signature = callee_type.get_call_type(typing_context, signature.args, {})
        value = context.get_function(callee_type, callee_signature)(builder, args)
        return context.cast(builder, value, callee_signature.return_type, signature.return_type)

    def _emit_call_by_address(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bundle_type = signature.args[self._position]

        def data_of(name: str) -> Any:
            _, array_type = bundle_type.member(name)
            array = read_member(context, builder, bundle_type, args[self._position], name)
            return context.make_array(array_type)(context, builder, array).data

        in_force = data_of("in_force")
        addresses = data_of("addresses")
        row_start = builder.mul(builder.load(in_force), cgutils.intp_t(len(_functions)))
        index = builder.add(row_start, cgutils.intp_t(_functions_in_order().index(self)))
        address = builder.load(builder.gep(addresses, [index]))

        convention = context.call_conv
        function_type = convention.get_function_type(signature.return_type, signature.args)
        callee = builder.inttoptr(address, function_type.as_pointer())
        callee.args = function_type.args  # Numba expects a named function
        status, value = convention.call_function(
            builder, callee, signature.return_type, signature.args, args
        )
        if context.enable_boundscheck:  # nothing else raises
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
        return value

    def emit_entry(self, context: Any, module: Any, bundle_type: Any) -> Any:
        """Define the function that callers by address reach, for one class."""
        signature = self._signature(bundle_type)
        convention = context.call_conv
        function_type = convention.get_function_type(signature.return_type, signature.args)
        entry = ir.Function(module, function_type, module.get_unique_name("virtual"))
        entry.linkage = "internal"
        builder = ir.IRBuilder(entry.append_basic_block())
        args = convention.decode_arguments(builder, signature.args, entry)
        value = self._emit_call(context, builder, signature, args)
        result = context.get_return_value(builder, signature.return_type, value)
        convention.return_value(builder, result)
        return entry


def _functions_in_order() -> list[_VirtualFunction]:
    """Return the functions in the order of their addresses, which is the same in every process."""
    return [_functions[name] for name in sorted(_functions)]


def _emit_addresses(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bundle_type, array_type = signature.args
    addresses = context.make_array(array_type)(context, builder, args[1]).data
    for i, function in enumerate(_functions_in_order()):
        entry = function.emit_entry(context, builder.module, bundle_type)
        slot = builder.gep(addresses, [cgutils.intp_t(i)])
        builder.store(builder.ptrtoint(entry, cgutils.intp_t), slot)
    return cgutils.true_bit


@lowered(types.boolean, types.Type, types.Array, emit=_emit_addresses)
def _write_addresses(bundle: Polymorphic, addresses: Ints) -> bool:
    return False


@kernel
def _list_addresses(bundle: Polymorphic, addresses: Ints) -> bool:
    """Write the addresses of one class's functions. Return False if interpreted, without any."""
    return _write_addresses(bundle, addresses)
