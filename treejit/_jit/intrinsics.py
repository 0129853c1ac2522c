"""Machine operations that Numba has no spelling for. Each has a Python body for JIT-off runs."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from treejit._jit.arrays import Floats
from treejit._jit.compiler import Function

LOOKAHEAD = 24  # how many rows ahead a loop over scattered rows prefetches


def lowered(result: Any, *arguments: Any, emit: Any) -> Callable[[Function], Function]:
    """Make compiled code run the instructions from `emit` in place of the function's body."""

    def register(function: Function) -> Function:
        @functools.wraps(function)  # Numba reads the parameter names
        def typer(*given: Any) -> Any:
            pairs = zip(arguments, given, strict=True)
            return result(*(a if isinstance(a, types.Type) else g for a, g in pairs))

        type_callable(function)(lambda context: typer)
        lower_builtin(function, *arguments)(emit)
        return function

    return register


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = context.get_value_type(signature.return_type).as_pointer()
    return builder.load(builder.inttoptr(args[0], pointer), align=1)


@lowered(types.float64, types.int64, emit=_emit_load)
def load_double(address: int) -> float:
    """The float64 at `address`."""
    return ctypes.c_double.from_address(int(address)).value


@lowered(types.float32, types.int64, emit=_emit_load)
def load_single(address: int) -> float:
    """The float32 at `address`."""
    return ctypes.c_float.from_address(int(address)).value


@lowered(types.int32, types.int64, emit=_emit_load)
def load_index(address: int) -> int:
    """The int32 at `address`."""
    return ctypes.c_int32.from_address(int(address)).value


@lowered(types.int64, types.int64, emit=_emit_load)
def load_word(address: int) -> int:
    """The int64 at `address`."""
    return ctypes.c_int64.from_address(int(address)).value


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    int32 = cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
    builder.call(function, [pointer, int32(0), int32(3), int32(1)])  # read, keep, data
    return context.get_dummy_value()


@lowered(types.none, types.int64, emit=_emit_prefetch)
def prefetch(address: int) -> None:
    """Start moving `address` into the cache. Any address is safe."""


def _emit_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], ir.IntType(64))


@lowered(types.int64, types.float64, emit=_emit_bits)
def float_bits(value: float) -> int:
    """The bits of a float64, as an integer."""
    return int(np.float64(value).view(np.int64))


def _address_of_vector(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    """A pointer to vector `args[1]` of the array `args[0]`, seen as vectors of this kind."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        n_vectors = builder.udiv(array.nitems, cgutils.intp_t(kind.count))
        cgutils.do_boundscheck(context, builder, args[1], n_vectors)
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [args[1]])


def _emit_add_four(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.VectorType(ir.DoubleType(), 4)
    vector = ir.Constant(kind, ir.Undefined)
    for lane, term in enumerate(args[2:]):
        vector = builder.insert_element(vector, term, cgutils.int32_t(lane))
    pointer = _address_of_vector(context, builder, signature, args, kind)
    builder.store(builder.fadd(builder.load(pointer, align=8), vector), pointer, align=8)
    return context.get_dummy_value()


@lowered(types.none, types.Array, types.int64, *[types.float64] * 4, emit=_emit_add_four)
def add_four(table: Floats, index: int, a: float, b: float, c: float, d: float) -> None:
    """Add four numbers to `table[index]`, which is four wide, in one vector instruction."""
    table[index] += (a, b, c, d)
