"""Lanes: eight numbers that the processor treats as one. Interpreted, they are NumPy arrays.

Operators work lane by lane, and repeat a plain number in every lane. `vectors.py` moves lanes to
and from memory. Sums are made in one fixed order, so they are the same on every processor.

Each operation is a Python function, under an `_emit_...` function that writes its instructions.
"""

import functools
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import type_callable

from treejit._jit.emitter import (
    COMPARISONS,
    N_LANES,
    Emitter,
    LanesType,
    compiled_as,
    lanes_among,
    register_emitter,
)

Lanes: TypeAlias = Any  # of floats, signed integers or booleans

#: Python's operators, and the comparison or the instruction for integers that each becomes.
_OPERATORS = {
    operator.add: "add",
    operator.iadd: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lshift: "shl",
    operator.rshift: "ashr",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def _define_operator(function: Any, operation: str) -> None:
    """Let compiled code use an operator on two lanes, or on lanes and a number."""

    def typer(a: Any, b: Any) -> Any:
        lanes_type = lanes_among(a, b)
        if lanes_type is not None and operation in COMPARISONS:
            return LanesType(types.boolean)
        return lanes_type

    def emit(emitter: Emitter, a: Any, b: Any) -> Any:
        return emitter.binary(operation, *emitter.as_lanes(a, b))

    type_callable(function)(lambda context: typer)
    register_emitter(function, emit, LanesType, LanesType)
    register_emitter(function, emit, LanesType, types.Number)
    register_emitter(function, emit, types.Number, LanesType)


for _function, _operation in _OPERATORS.items():
    _define_operator(_function, _operation)


def _element_type(lanes_type: LanesType, *_: Any) -> Any:
    return lanes_type.dtype


def _splat_type(number_type: Any) -> LanesType:
    return LanesType(types.float64 if isinstance(number_type, types.Float) else types.int32)


def _emit_splat(emitter: Emitter, value: Any) -> Any:
    return emitter.spread(value, emitter.argument_types[0], emitter.result_type)


@compiled_as(_splat_type, _emit_splat)
def splat(value: float) -> Lanes:
    """Return one number in every lane, as a float64 or an int32."""
    return np.full(N_LANES, value, np.float64 if isinstance(value, float) else np.int32)


def _emit_lane_numbers(emitter: Emitter) -> Any:
    return emitter.int32_constants(list(range(N_LANES)))


@compiled_as(lambda: LanesType(types.int32), _emit_lane_numbers)
def lane_numbers() -> Lanes:
    """Return the lanes 0 to 7."""
    return np.arange(N_LANES, dtype=np.int32)


def _emit_lane(emitter: Emitter, lanes: Any, index: Any) -> Any:
    return emitter.builder.extract_element(lanes, index)


@compiled_as(_element_type, _emit_lane)
def lane(lanes: Lanes, index: int) -> Any:
    """Return the number in one lane."""
    return lanes[index]


def _emit_cast(emitter: Emitter, lanes: Any, dtype: Any) -> Any:
    builder = emitter.builder
    source = emitter.argument_types[0].dtype
    target = emitter.result_type.dtype
    from_float = isinstance(source, types.Float)
    to_float = isinstance(target, types.Float)
    widens = target.bitwidth > source.bitwidth
    if from_float and to_float:
        convert = builder.fpext if widens else builder.fptrunc
    elif from_float:
        convert = builder.fptosi
    elif to_float:
        convert = builder.sitofp
    else:
        convert = builder.sext if widens else builder.trunc
    return convert(lanes, emitter.context.get_value_type(emitter.result_type))


@compiled_as(lambda lanes, dtype: LanesType(dtype.instance_type), _emit_cast)
def cast(lanes: Lanes, dtype: Any) -> Lanes:
    """Convert lanes to another type of number, which must hold them. Fractions are dropped."""
    return lanes.astype(dtype)


def _emit_where(emitter: Emitter, mask: Any, then: Any, otherwise: Any) -> Any:
    return emitter.builder.select(mask, *emitter.as_lanes(then, otherwise))


@compiled_as(lambda mask, then, otherwise: lanes_among(then, otherwise), _emit_where)
def where(mask: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """Return `then` in the lanes where the mask is set, and `otherwise` in the rest."""
    return np.where(mask, then, otherwise)


def _emit_larger(emitter: Emitter, a: Any, b: Any) -> Any:
    return emitter.larger(*emitter.as_lanes(a, b))


@compiled_as(lanes_among, _emit_larger)
def larger(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger number in each lane, or `a` if either is NaN."""
    return np.where(a < b, b, a)


def _emit_smaller(emitter: Emitter, a: Any, b: Any) -> Any:
    return emitter.smaller(*emitter.as_lanes(a, b))


@compiled_as(lanes_among, _emit_smaller)
def smaller(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller number in each lane, or `a` if either is NaN."""
    return np.where(a > b, b, a)


def _emit_highest(emitter: Emitter, lanes: Any) -> Any:
    return emitter.reduce(lanes, emitter.larger)


@compiled_as(_element_type, _emit_highest)
def highest(lanes: Lanes) -> Any:
    """Return the largest of the lanes, none of which may be NaN."""
    return lanes.max().item()


def _emit_lowest(emitter: Emitter, lanes: Any) -> Any:
    return emitter.reduce(lanes, emitter.smaller)


@compiled_as(_element_type, _emit_lowest)
def lowest(lanes: Lanes) -> Any:
    """Return the smallest of the lanes, none of which may be NaN."""
    return lanes.min().item()


def _emit_summed(emitter: Emitter, lanes: Any) -> Any:
    return emitter.reduce(lanes, functools.partial(emitter.binary, "add"))


@compiled_as(_element_type, _emit_summed)
def summed(lanes: Lanes) -> Any:
    """Return the sum of the lanes, made by adding halves."""
    while len(lanes) > 1:
        half = len(lanes) // 2
        lanes = lanes[:half] + lanes[half:]
    return lanes[0]


def _emit_running_sum(emitter: Emitter, before: Any, lanes: Any) -> Any:
    for step in (1, 2, 4):
        zeros = [N_LANES] * step
        shifted = emitter.shuffle(lanes, zeros + list(range(N_LANES - step)))
        lanes = emitter.binary("add", lanes, shifted)
    carried = emitter.shuffle(before, [N_LANES - 1] * N_LANES)
    return emitter.binary("add", lanes, carried)


@compiled_as(lanes_among, _emit_running_sum)
def running_sum(before: Lanes, lanes: Lanes) -> Lanes:
    """Return the sums up to each lane, carried on from the last lane of `before`."""
    for step in (1, 2, 4):
        lanes = np.concatenate([lanes[:step], lanes[step:] + lanes[:-step]])
    return lanes + before[-1]


def _emit_bits_of(emitter: Emitter, mask: Any) -> Any:
    bits = emitter.builder.bitcast(mask, ir.IntType(N_LANES))
    return emitter.builder.zext(bits, cgutils.intp_t)


@compiled_as(lambda mask: types.intp, _emit_bits_of)
def bits_of(mask: Lanes) -> int:
    """Return an integer with a bit for each lane that is set. The first lane has the lowest bit."""
    return int(np.packbits(mask, bitorder="little")[0])


def _emit_count_bits(emitter: Emitter, bits: Any) -> Any:
    return emitter.builder.ctpop(bits)


@compiled_as(lambda bits: bits, _emit_count_bits)
def count_bits(bits: int) -> int:
    """Return the number of bits that are set in an integer."""
    return int(bits).bit_count()


def _emit_first_bit(emitter: Emitter, bits: Any) -> Any:
    return emitter.builder.cttz(bits, cgutils.false_bit)


@compiled_as(lambda bits: bits, _emit_first_bit)
def first_bit(bits: int) -> int:
    """Return the position of the lowest bit that is set in an integer."""
    return int(bits & -bits).bit_length() - 1
