"""A user's small function, compiled by itself so that cached kernels can call it by address."""

import ctypes
import inspect
import re
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from treejit._jit.arrays import Floats
from treejit._jit.compiler import config
from treejit._jit.intrinsics import lowered

_NUMBER, _WORD = numba.types.float64, numba.types.int64
_SIGNATURE = _NUMBER(_NUMBER, numba.types.CPointer(_NUMBER), _WORD, _NUMBER)
_POINTER = ctypes.POINTER(ctypes.c_double)
_C_FUNCTION = ctypes.CFUNCTYPE(
    ctypes.c_double, ctypes.c_double, _POINTER, ctypes.c_int64, ctypes.c_double
)
_COLOURS = re.compile(r"\x1b\[\d*m")
_MOST_LINES = 6
_LIBRARIES = "numpy", "numba", "scipy", "pandas"  # whose functions Numba knows, or else refuses

#: Compiled code is never freed, so neither are these.
_callbacks: dict[Hashable, Any] = {}


class CompileError(Exception):
    """Numba's reason for refusing a function, in a few lines."""


def address_of_function(function: Any, n_arguments: int) -> int:
    """Compile `function(number, array)` or `function(number, array, number)`, for `call_address`.

    Its indices are checked, and whatever it raises comes back as NaN.
    """
    key = n_arguments, _identity(function, ())
    if key not in _callbacks:
        try:
            with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                _callbacks[key] = _callback(_rebuilt(function, _with_checks, ()), n_arguments)
        except Exception as error:  # Numba raises many kinds
            raise CompileError(_reason(error)) from None
    return int(
        ctypes.cast(getattr(_callbacks[key], "ctypes", _callbacks[key]), ctypes.c_void_p).value or 0
    )


def _callback(function: Any, n_arguments: int) -> Any:
    def with_two(first: float, pointer: Any, length: int, last: float) -> float:
        try:
            return function(first, numba.carray(pointer, length))
        except Exception:
            return np.nan

    def with_three(first: float, pointer: Any, length: int, last: float) -> float:
        try:
            return function(first, numba.carray(pointer, length), last)
        except Exception:
            return np.nan

    entry = with_two if n_arguments == 2 else with_three
    return _C_FUNCTION(entry) if config.DISABLE_JIT else numba.cfunc(_SIGNATURE)(entry)


def _plain(value: Any) -> Any:
    return getattr(value, "py_func", value)  # of one that the user has given to `numba.njit`


def _is_helper(value: Any, caller: Any, callers: tuple[Any, ...]) -> bool:
    """Whether it is a function of the user's own, and not one of NumPy's, say."""
    value = _plain(value)
    is_own = inspect.isfunction(value) and not (value.__module__ or "").startswith(_LIBRARIES)
    return is_own and value not in (caller, *callers)


def _variables(function: Any) -> dict[str, Any]:
    found = inspect.getclosurevars(function)
    return {**found.globals, **found.nonlocals}


def _identity(function: Any, callers: tuple[Any, ...]) -> Hashable:
    """Its code and the values that compiling would freeze in it. A copy has the same."""
    function = _plain(function)

    def of(value: Any) -> Hashable:
        if _is_helper(value, function, callers):
            return _identity(value, (*callers, function))
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        return tuple(map(of, value)) if isinstance(value, tuple) else repr(value)

    values = *_variables(function).values(), function.__defaults__
    return function.__code__, of(values)


def as_python(function: Any) -> Any:
    """A copy in which nothing is compiled, so that it raises as Python does."""
    return _rebuilt(function, lambda copy: copy, ())


def _with_checks(function: Any) -> Any:
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(boundscheck=True, error_model="numpy", **options)(function)


def _rebuilt(function: Any, wrap: Callable[[Any], Any], callers: tuple[Any, ...]) -> Any:
    """A wrapped copy, which calls wrapped copies of its helpers."""
    function = _plain(function)
    variables = {
        name: _rebuilt(x, wrap, (*callers, function)) if _is_helper(x, function, callers) else x
        for name, x in _variables(function).items()
    }
    code = function.__code__
    cells = tuple(types.CellType(variables.pop(name)) for name in code.co_freevars)
    names = function.__globals__ | variables
    return wrap(types.FunctionType(code, names, function.__name__, function.__defaults__, cells))


def _reason(error: Exception) -> str:
    lines = _COLOURS.sub("", str(error)).split("During:")[0].split("There are ")[0].splitlines()
    own = [x.strip() for x in lines if x.strip(" ^") and not x.startswith("Failed in nopython")]
    if "callbacks.py" in "".join(own):  # so the trouble is with what it returned
        return "It must return one number."
    return "\n".join(own[:_MOST_LINES]) or type(error).__name__


def _emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, first, array, last = args
    array, number = context.make_array(signature.args[2])(context, builder, array), ir.DoubleType()
    kind = ir.FunctionType(number, [number, number.as_pointer(), cgutils.intp_t, number])
    callee = builder.inttoptr(address, kind.as_pointer())
    return builder.call(callee, [first, array.data, array.nitems, last])


@lowered(_NUMBER, _WORD, _NUMBER, numba.types.Array, _NUMBER, emit=_emit_call)
def call_address(address: int, first: float, array: Floats, last: float) -> float:
    """Call such a function with a contiguous array, which it may change."""
    return np.float64(
        _C_FUNCTION(int(address))(first, array.ctypes.data_as(_POINTER), len(array), last)
    )
