"""Eight floats that the processor treats as one. With the JIT off they are NumPy arrays."""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from treejit._jit.arrays import Floats, Indices, Ints
from treejit._jit.intrinsics import address_of_vector, load_index, lowered

N_LANES = 8
Lanes: TypeAlias = Floats

_VECTOR = ir.VectorType(ir.DoubleType(), N_LANES)


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType("Lanes")


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(operation, _LANES, _LANES)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _emit_splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), args[0], cgutils.int32_t(0))
    zeros = ir.Constant(ir.VectorType(cgutils.int32_t, N_LANES), None)
    return builder.shuffle_vector(first, first, zeros)


@lowered(_LANES, types.float64, emit=_emit_splat)
def splat(value: float) -> Lanes:
    """One number in every lane."""
    return np.full(N_LANES, value, np.float64)


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(address_of_vector(context, builder, signature, args, _VECTOR), align=8)


@lowered(_LANES, types.Array, types.int64, emit=_emit_load)
def load(table: Floats, index: int) -> Lanes:
    """One vector of a contiguous array, seen as vectors of `N_LANES` floats."""
    return table.reshape(-1)[N_LANES * index : N_LANES * (index + 1)].copy()


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], address_of_vector(context, builder, signature, args, _VECTOR), align=8)
    return context.get_dummy_value()


@lowered(types.none, types.Array, types.int64, _LANES, emit=_emit_store)
def store(table: Floats, index: int, lanes: Lanes) -> None:
    """Overwrite such a vector."""
    table.reshape(-1)[N_LANES * index : N_LANES * (index + 1)] = lanes


def _emit_if_below(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[-2], args[-1])


@lowered(_LANES, *[_LANES] * 4, emit=_emit_if_below)
def if_below(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """`then` in the lanes where `a < b`, and `otherwise` in the rest."""
    return np.where(a < b, then, otherwise)


def _emit_larger(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _emit_if_below(context, builder, signature, (*args, *args[::-1]))


@lowered(_LANES, _LANES, _LANES, emit=_emit_larger)
def larger(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane."""
    return np.where(a < b, b, a)


def _emit_highest(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (vector,), order_type = args, ir.VectorType(cgutils.int32_t, N_LANES)
    for step in (4, 2, 1):
        order = ir.Constant(order_type, [lane ^ step for lane in range(N_LANES)])
        other = builder.shuffle_vector(vector, vector, order)
        vector = _emit_larger(context, builder, signature, (vector, other))
    return builder.extract_element(vector, cgutils.int32_t(0))


@lowered(types.float64, _LANES, emit=_emit_highest)
def highest(lanes: Lanes) -> float:
    """The largest of the lanes."""
    return lanes.max()


def _emit_lanes_below(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(N_LANES))
    return builder.zext(bits, ir.IntType(64))


@lowered(types.int64, _LANES, _LANES, emit=_emit_lanes_below)
def lanes_below(a: Lanes, b: Lanes) -> int:
    """A bit for each lane where `a < b`; the first lane's is the lowest."""
    return int(np.packbits(a < b, bitorder="little")[0])


def _emit_gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    int32, (offsets, index, address, mask) = cgutils.int32_t, args
    kind, words = ir.VectorType(ir.IntType(64), N_LANES), ir.VectorType(int32, N_LANES)
    first = address_of_vector(context, builder, signature, (offsets, index), kind)
    first, found = builder.bitcast(first, kind.element.as_pointer()), words(ir.Undefined)
    masks, mask = found, builder.trunc(mask, int32)
    for lane in map(int32, range(N_LANES)):
        place = builder.add(address, builder.load(builder.gep(first, [lane])))
        word = builder.load(builder.inttoptr(place, int32.as_pointer()), align=1)
        found = builder.insert_element(found, word, lane)
        masks = builder.insert_element(masks, mask, lane)
    return builder.sitofp(builder.and_(found, masks), _VECTOR)


@lowered(_LANES, types.Array, *[types.int64] * 3, emit=_emit_gather)
def gather(offsets: Ints, index: int, address: int, mask: int) -> Lanes:
    """The masked int32s that lie at one vector of offsets from an address, as floats."""
    own = offsets[N_LANES * index : N_LANES * (index + 1)]
    return np.array([load_index(address + offset) & mask for offset in own], np.float64)


def _emit_store_whole(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.VectorType(cgutils.int32_t, N_LANES)
    pointer = address_of_vector(context, builder, signature, args, kind)
    builder.store(builder.fptosi(args[2], kind), pointer, align=4)
    return context.get_dummy_value()


@lowered(types.none, types.Array, types.int64, _LANES, emit=_emit_store_whole)
def store_whole(table: Indices, index: int, lanes: Lanes) -> None:
    """Like `store`, rounded down. The lanes must be from 0 to 2 ** 31."""
    table[N_LANES * index : N_LANES * (index + 1)] = lanes
