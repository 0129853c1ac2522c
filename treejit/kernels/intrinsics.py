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

from treejit.kernels.compiler import Function
from treejit.kernels.layout import Floats


def _lowered(result: Any, *arguments: Any, emit: Any) -> Callable[[Function], Function]:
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


@_lowered(types.float64, types.int64, emit=_emit_load)
def load_double(address: int) -> float:
    """The float64 at `address`."""
    return ctypes.c_double.from_address(int(address)).value


@_lowered(types.float32, types.int64, emit=_emit_load)
def load_single(address: int) -> float:
    """The float32 at `address`."""
    return ctypes.c_float.from_address(int(address)).value


@_lowered(types.int32, types.int64, emit=_emit_load)
def load_index(address: int) -> int:
    """The int32 at `address`."""
    return ctypes.c_int32.from_address(int(address)).value


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    int32 = cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
    builder.call(function, [pointer, int32(0), int32(3), int32(1)])  # read, keep, data
    return context.get_dummy_value()


@_lowered(types.none, types.int64, emit=_emit_prefetch)
def prefetch(address: int) -> None:
    """Start moving `address` into the cache. Any address is safe."""


def _emit_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], ir.IntType(64))


@_lowered(types.int64, types.float64, emit=_emit_bits)
def float_bits(value: float) -> int:
    """The bits of a float64, as an integer."""
    return int(np.float64(value).view(np.int64))


def _emit_add_four(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table, line, *terms = args
    array = context.make_array(signature.args[0])(context, builder, table)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, line, builder.extract_value(array.shape, 0))
    kind = ir.VectorType(ir.DoubleType(), 4)
    vector = ir.Constant(kind, ir.Undefined)
    for lane, term in enumerate(terms):
        vector = builder.insert_element(vector, term, cgutils.int32_t(lane))
    pointer = builder.gep(builder.bitcast(array.data, kind.as_pointer()), [line])
    builder.store(builder.fadd(builder.load(pointer, align=8), vector), pointer, align=8)
    return context.get_dummy_value()


@_lowered(types.none, types.Array, types.int64, *[types.float64] * 4, emit=_emit_add_four)
def add_four(table: Floats, line: int, a: float, b: float, c: float, d: float) -> None:
    """Add four numbers to a line of a contiguous table four wide, in one vector instruction."""
    table[line] += (a, b, c, d)
