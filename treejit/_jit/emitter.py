"""The type of lanes in compiled code, and the tools with which their operations emit LLVM code."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from treejit._jit.compiler import Function

N_LANES = 8
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class LanesType(types.Type):
    """The type of lanes in compiled code. Unsigned 32-bit integers are held as signed ones."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = types.int32 if dtype == types.uint32 else dtype
        super().__init__(f"Lanes({self.dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """The form of lanes in LLVM, which is a vector."""

    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        element = manager[lanes_type.dtype].get_value_type()
        super().__init__(manager, lanes_type, ir.VectorType(element, N_LANES))


def lanes_among(*numba_types: Any) -> Any:
    """Return the first of some types that is a type of lanes, or None."""
    for numba_type in numba_types:
        if isinstance(numba_type, LanesType):
            return numba_type
    return None


class Emitter:
    """A writer of the instructions for one call. Its methods take and return LLVM values."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context = context
        self.builder = builder
        self.argument_types = signature.args
        self.result_type = signature.return_type

    def int32_constants(self, numbers: list[int]) -> Any:
        """Return a constant vector of 32-bit integers."""
        return ir.VectorType(cgutils.int32_t, len(numbers))(numbers)

    def repeat(self, value: Any) -> Any:
        """Return a vector with one value in every lane."""
        zeros = ir.VectorType(value.type, N_LANES)(None)
        in_first_lane = self.builder.insert_element(zeros, value, cgutils.int32_t(0))
        return self.shuffle(in_first_lane, [0] * N_LANES)

    def spread(self, value: Any, value_type: Any, lanes_type: LanesType) -> Any:
        """Return lanes unchanged, or a number converted and repeated in every lane."""
        if isinstance(value_type, LanesType):
            return value
        return self.repeat(self.context.cast(self.builder, value, value_type, lanes_type.dtype))

    def as_lanes(self, a: Any, b: Any) -> tuple[Any, Any]:
        """Return the last two arguments of the call as lanes. One of them may be a number."""
        a_type, b_type = self.argument_types[-2:]
        lanes_type = lanes_among(a_type, b_type)
        return self.spread(a, a_type, lanes_type), self.spread(b, b_type, lanes_type)

    def shuffle(self, vector: Any, order: list[int]) -> Any:
        """Return the lanes of a vector at these indices. The index past the last gives zero."""
        zeros = vector.type(None)
        return self.builder.shuffle_vector(vector, zeros, self.int32_constants(order))

    def binary(self, operation: str, a: Any, b: Any) -> Any:
        """Apply a comparison to two vectors, or an instruction that is named as for integers."""
        is_integer = isinstance(a.type.element, ir.IntType)
        if operation not in COMPARISONS:
            instruction = operation if is_integer else f"f{operation}"
            return getattr(self.builder, instruction)(a, b)
        if is_integer:
            return self.builder.icmp_signed(operation, a, b)
        if operation == "!=":  # the one comparison that holds for NaN
            return self.builder.fcmp_unordered(operation, a, b)
        return self.builder.fcmp_ordered(operation, a, b)

    def larger(self, a: Any, b: Any) -> Any:
        """Return the larger number in each lane, or `a` if either is NaN."""
        return self.builder.select(self.binary("<", a, b), b, a)

    def smaller(self, a: Any, b: Any) -> Any:
        """Return the smaller number in each lane, or `a` if either is NaN."""
        return self.builder.select(self.binary(">", a, b), b, a)

    def reduce(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine a vector's halves until one number is left."""
        while vector.type.count > 1:
            half = vector.type.count // 2
            low = self.shuffle(vector, list(range(half)))
            high = self.shuffle(vector, list(range(half, 2 * half)))
            vector = combine(low, high)
        return self.builder.extract_element(vector, cgutils.int32_t(0))

    def call_intrinsic(self, name: str, result_type: Any, *arguments: Any) -> Any:
        """Call one of LLVM's own functions."""
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        module = self.builder.module
        function = cgutils.get_or_insert_function(module, function_type, f"llvm.{name}")
        return self.builder.call(function, arguments)


def register_emitter(function: Any, emit: Callable[..., Any], *argument_types: Any) -> None:
    """Compile calls of a function with these types of arguments as `emit(emitter, *arguments)`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = emit(Emitter(context, builder, signature), *args)
        return context.get_dummy_value() if value is None else value

    lower_builtin(function, *argument_types)(lower)


def compiled_as(
    result_type: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Compile calls as `emit(emitter, *arguments)`, of the type `result_type(*argument types)`."""

    def register(function: Function) -> Function:
        @functools.wraps(function)  # Numba reads the parameter names
        def typer(*argument_types: Any) -> Any:
            return result_type(*argument_types)(*argument_types)  # calling a type gives a signature

        type_callable(function)(lambda context: typer)
        register_emitter(function, emit, types.VarArg(types.Any))
        return function

    return register
