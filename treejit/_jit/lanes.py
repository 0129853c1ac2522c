"""Eight numbers that the processor treats as one. With the JIT off they are NumPy arrays.

Operators work lane by lane, and repeat a plain number in every lane. `vectors.py` moves lanes to
and from memory. Sums are made in one fixed order, so they are the same on every processor.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from treejit._jit.compiler import Function

N_LANES = 8
Lanes: TypeAlias = Any  # of floats, signed integers or booleans

_ORDER = ir.VectorType(cgutils.int32_t, N_LANES)


class LanesType(types.Type):
    """Their type in compiled code."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = types.int32 if dtype == types.uint32 else dtype
        super().__init__(f"Lanes({self.dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager[kind.dtype].get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, N_LANES))


class Emitter:
    """Writes the instructions of one call, whose arguments have the types `kinds`."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context = context
        self.builder = builder
        self.kinds = signature.args
        self.result = signature.return_type

    def spread(self, value: Any, given: Any, wanted: LanesType) -> Any:
        """Lanes as they are, or a number in every lane."""
        if isinstance(given, LanesType):
            return value
        return self.repeat(self.context.cast(self.builder, value, given, wanted.dtype))

    def repeat(self, value: Any) -> Any:
        """A machine value in every lane."""
        empty = ir.VectorType(value.type, N_LANES)(None)
        return self.shuffle(self.builder.insert_element(empty, value, cgutils.int32_t(0)), [0] * 8)

    def shuffle(self, vector: Any, order: list[int]) -> Any:
        """Some of a vector's lanes. The one after the last is zero."""
        chosen = ir.VectorType(cgutils.int32_t, len(order))(order)
        return self.builder.shuffle_vector(vector, vector.type(None), chosen)

    def binary(self, code: str, a: Any, b: Any) -> Any:
        """A comparison, or an instruction by its name for integers."""
        is_float = not isinstance(a.type.element, ir.IntType)
        if code[0] not in "<=>!":
            return getattr(self.builder, "f" * is_float + code)(a, b)
        floats = self.builder.fcmp_unordered if code == "!=" else self.builder.fcmp_ordered
        return (floats if is_float else self.builder.icmp_signed)(code, a, b)

    def pick(self, code: str, a: Any, b: Any) -> Any:
        """`b` where the comparison holds, and `a` in the rest."""
        return self.builder.select(self.binary(code, a, b), b, a)

    def reduce(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine a vector's halves until one number is left."""
        while (half := vector.type.count // 2) > 0:
            lanes = list(range(2 * half))
            vector = combine(self.shuffle(vector, lanes[:half]), self.shuffle(vector, lanes[half:]))
        return self.builder.extract_element(vector, cgutils.int32_t(0))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """One of LLVM's own functions."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, arguments)


def _lower(function: Any, emit: Callable[..., Any], *patterns: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(Emitter(context, builder, signature), *args) or context.get_dummy_value()

    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def compiled_as(result: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compile calls as `emit(emitter, *arguments)`, whose type is `result(*their types)`."""

    def register(function: Function) -> Function:
        @functools.wraps(function)  # Numba reads the parameter names
        def typer(*kinds: Any) -> Any:
            return result(*kinds)(*kinds)

        type_callable(function)(lambda context: typer)
        _lower(function, emit, [types.VarArg(types.Any)])
        return function

    return register


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _alike(e: Emitter, *values: Any) -> list[Any]:
    """The last arguments of a call, all as lanes."""
    kinds = e.kinds[-len(values) :]
    return [e.spread(*pair, _lanes_among(*kinds)) for pair in zip(values, kinds, strict=True)]


def _define_operator(name: str, code: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        kind = _lanes_among(a, b)
        return LanesType(types.boolean) if kind and code[0] in "<=>!" else kind

    type_callable(function := getattr(operator, name))(lambda context: typer)
    pairs = (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)
    _lower(function, lambda e, a, b: e.binary(code, *_alike(e, a, b)), *pairs)


for _name, _code in {
    **{"add": "add", "iadd": "add", "sub": "sub", "mul": "mul", "truediv": "div"},
    **{"and_": "and_", "or_": "or_", "lshift": "shl", "rshift": "ashr"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}.items():
    _define_operator(_name, _code)


def _splat_type(kind: Any) -> LanesType:
    return LanesType(types.float64 if isinstance(kind, types.Float) else types.int32)


@compiled_as(_splat_type, lambda e, value: e.spread(value, e.kinds[0], e.result))
def splat(value: float) -> Lanes:
    """One number in every lane, as a float64 or an int32."""
    return np.full(N_LANES, value, np.float64 if isinstance(value, float) else np.int32)


@compiled_as(lambda: LanesType(types.int32), lambda e: _ORDER(list(range(N_LANES))))
def lane_numbers() -> Lanes:
    """0 to 7."""
    return np.arange(N_LANES, dtype=np.int32)


@compiled_as(lambda lanes, i: lanes.dtype, lambda e, lanes, i: e.builder.extract_element(lanes, i))
def lane(lanes: Lanes, index: int) -> Any:
    """One of the lanes."""
    return lanes[index]


def _emit_cast(e: Emitter, lanes: Any, _: Any) -> Any:
    given = e.kinds[0].dtype
    wanted = e.result.dtype
    is_float = isinstance(given, types.Float), isinstance(wanted, types.Float)
    resizes = ("fptrunc", "fpext") if all(is_float) else ("trunc", "sext")
    converts = {(True, False): "fptosi", (False, True): "sitofp"}
    name = converts.get(is_float, resizes[wanted.bitwidth > given.bitwidth])
    return getattr(e.builder, name)(lanes, e.context.get_value_type(e.result))


@compiled_as(lambda lanes, dtype: LanesType(dtype.instance_type), _emit_cast)
def cast(lanes: Lanes, dtype: Any) -> Lanes:
    """As numbers of another type, which must hold them. Fractions are dropped."""
    return lanes.astype(dtype)


@compiled_as(
    lambda mask, a, b: _lanes_among(a, b), lambda e, m, a, b: e.builder.select(m, *_alike(e, a, b))
)
def where(mask: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """`then` in the lanes where the mask is set, and `otherwise` in the rest."""
    return np.where(mask, then, otherwise)


@compiled_as(_lanes_among, lambda e, a, b: e.pick("<", *_alike(e, a, b)))
def larger(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane; `a` if either is NaN."""
    return np.where(a < b, b, a)


@compiled_as(_lanes_among, lambda e, a, b: e.pick(">", *_alike(e, a, b)))
def smaller(a: Lanes, b: Lanes) -> Lanes:
    """The smaller in each lane; `a` if either is NaN."""
    return np.where(a > b, b, a)


@compiled_as(lambda v: v.dtype, lambda e, v: e.reduce(v, functools.partial(e.pick, "<")))
def highest(lanes: Lanes) -> Any:
    """The largest of the lanes, none of which is NaN."""
    return lanes.max().item()


@compiled_as(lambda v: v.dtype, lambda e, v: e.reduce(v, functools.partial(e.pick, ">")))
def lowest(lanes: Lanes) -> Any:
    """The smallest of them."""
    return lanes.min().item()


@compiled_as(lambda v: v.dtype, lambda e, v: e.reduce(v, functools.partial(e.binary, "add")))
def summed(lanes: Lanes) -> Any:
    """The sum of the lanes."""
    while (half := len(lanes) // 2) > 0:
        lanes = lanes[:half] + lanes[half:]
    return lanes[0]


def _emit_running_sum(e: Emitter, before: Any, lanes: Any) -> Any:
    for step in (1, 2, 4):
        earlier = e.shuffle(lanes, [N_LANES] * step + list(range(N_LANES - step)))
        lanes = e.binary("add", lanes, earlier)
    return e.binary("add", lanes, e.shuffle(before, [N_LANES - 1] * N_LANES))


@compiled_as(_lanes_among, _emit_running_sum)
def running_sum(before: Lanes, lanes: Lanes) -> Lanes:
    """The sums up to each lane, carried on from the last of those `before`."""
    for step in (1, 2, 4):
        lanes = np.concatenate([lanes[:step], lanes[step:] + lanes[:-step]])
    return lanes + before[-1]


def _emit_bits(e: Emitter, mask: Any) -> Any:
    return e.builder.zext(e.builder.bitcast(mask, ir.IntType(N_LANES)), cgutils.intp_t)


@compiled_as(lambda mask: types.intp, _emit_bits)
def bits_of(mask: Lanes) -> int:
    """A bit for each lane that is set; the first lane's is the lowest."""
    return int(np.packbits(mask, bitorder="little")[0])


@compiled_as(lambda bits: bits, lambda e, bits: e.builder.ctpop(bits))
def count_bits(bits: int) -> int:
    """How many are set."""
    return int(bits).bit_count()


@compiled_as(lambda bits: bits, lambda e, bits: e.builder.cttz(bits, cgutils.false_bit))
def first_bit(bits: int) -> int:
    """The place of the lowest that is set."""
    return int(bits & -bits).bit_length() - 1
