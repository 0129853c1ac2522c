"""Eight floats that the processor treats as one. With the JIT off they are NumPy arrays."""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from treejit._jit.arrays import Floats
from treejit._jit.intrinsics import address_of_vector, lowered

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
