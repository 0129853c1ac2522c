"""Machine operations that Numba has no spelling for. Each has a Python body, to interpret."""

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


def lowered(result_type: Any, *parameter_types: Any, emit: Any) -> Callable[[Function], Function]:
    """Make compiled code run the instructions from `emit` in place of the function's body.

    An argument is converted to its parameter's type. Where that is a class of types, such as
    `types.Array`, the argument keeps the type that it has.
    """

    def register(function: Function) -> Function:
        @functools.wraps(function)  # Numba reads the parameter names
        def typer(*argument_types: Any) -> Any:
            chosen = []
            for declared, given in zip(parameter_types, argument_types, strict=True):
                chosen.append(declared if isinstance(declared, types.Type) else given)
            return result_type(*chosen)  # calling a type gives a signature

        type_callable(function)(lambda context: typer)
        lower_builtin(function, *parameter_types)(emit)
        return function

    return register


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = context.get_value_type(signature.return_type).as_pointer()
    return builder.load(builder.inttoptr(args[0], pointer), align=1)


@lowered(types.float64, types.int64, emit=_emit_load)
def load_double(address: int) -> float:
    """Return the float64 at `address`."""
    return ctypes.c_double.from_address(int(address)).value


@lowered(types.float32, types.int64, emit=_emit_load)
def load_single(address: int) -> float:
    """Return the float32 at `address`."""
    return ctypes.c_float.from_address(int(address)).value


@lowered(types.int32, types.int64, emit=_emit_load)
def load_index(address: int) -> int:
    """Return the int32 at `address`."""
    return ctypes.c_int32.from_address(int(address)).value


@lowered(types.int64, types.int64, emit=_emit_load)
def load_word(address: int) -> int:
    """Return the int64 at `address`."""
    return ctypes.c_int64.from_address(int(address)).value


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    int32 = cgutils.int32_t
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
    # The three constants say: for reading, into every level of the cache, as data and not code.
    builder.call(function, [pointer, int32(0), int32(3), int32(1)])
    return context.get_dummy_value()


@lowered(types.none, types.int64, emit=_emit_prefetch)
def prefetch(address: int) -> None:
    """Start moving the memory at `address` into the processor's cache. Any address is safe."""


def _emit_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], ir.IntType(64))


@lowered(types.int64, types.float64, emit=_emit_bits)
def float_bits(value: float) -> int:
    """Return the bits of a float64, as an integer."""
    return int(np.float64(value).view(np.int64))


def _emit_add_four(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table, index, *terms = args
    vector_type = ir.VectorType(ir.DoubleType(), 4)
    addends = ir.Constant(vector_type, ir.Undefined)
    for lane, term in enumerate(terms):
        addends = builder.insert_element(addends, term, cgutils.int32_t(lane))
    table = context.make_array(signature.args[0])(context, builder, table)
    if context.enable_boundscheck:
        n_rows = builder.udiv(table.nitems, cgutils.intp_t(4))
        cgutils.do_boundscheck(context, builder, index, n_rows)
    row = builder.gep(builder.bitcast(table.data, vector_type.as_pointer()), [index])
    sums = builder.fadd(builder.load(row, align=8), addends)
    builder.store(sums, row, align=8)
    return context.get_dummy_value()


@lowered(types.none, types.Array, types.int64, *[types.float64] * 4, emit=_emit_add_four)
def add_four(table: Floats, index: int, a: float, b: float, c: float, d: float) -> None:
    """Add four numbers to `table[index]`, which is four wide, in one vector instruction."""
    table[index] += (a, b, c, d)
