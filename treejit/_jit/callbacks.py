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

_WORD = numba.types.int64
#: A callback takes a table, its numbers of lines and columns, and the length of a line's array.
_SIGNATURE = numba.types.void(numba.types.CPointer(numba.types.float64), _WORD, _WORD, _WORD)
_C_FUNCTION = ctypes.CFUNCTYPE(
    None, ctypes.POINTER(ctypes.c_double), ctypes.c_int64, ctypes.c_int64, ctypes.c_int64
)
#: Numba's options for a function that only a callback calls.
_INNER_OPTIONS: dict[str, Any] = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "forceinline": True,
}
#: Packages whose functions are never copied, since Numba either knows them or refuses them.
_LIBRARIES = ("numpy", "numba", "scipy", "pandas")
_COLOUR_CODES = re.compile(r"\x1b\[\d*m")
_MAX_MESSAGE_LINES = 6

#: Compiled code is never freed, so neither are the callbacks.
_callbacks: dict[Hashable, Any] = {}


class CompileError(Exception):
    """Numba's reason for refusing a function, in a few lines."""


def address_of_function(function: Any, n_arguments: int) -> int:
    """Compile `function(number, array)` or `function(number, array, number)`, for `call_on_lines`.

    The function's indices are checked, and whatever it raises comes back as NaN.
    """
    key = (n_arguments, _identity(function, ()))
    if key not in _callbacks:
        try:
            with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                checked = _wrapped_copy(function, _with_bounds_checks, ())
                _callbacks[key] = _make_callback(checked, n_arguments)
        except Exception as error:  # Numba raises many kinds
            raise CompileError(_short_message(error)) from None
    callback = _callbacks[key]
    pointer = getattr(callback, "ctypes", callback)  # with the JIT off, it is from ctypes already
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def as_python(function: Any) -> Any:
    """Return a copy of a function with nothing compiled, so that it raises as Python does."""
    return _wrapped_copy(function, lambda copy: copy, ())


def _make_callback(function: Any, n_arguments: int) -> Any:
    """Return a C function that applies `function` to lines, as `call_on_lines` describes."""

    def with_two(line: Floats, length: int) -> float:
        return function(line[1], line[2 : 2 + length])

    def with_three(line: Floats, length: int) -> float:
        return function(line[1], line[2 : 2 + length], line[2 + length])

    call = numba.njit(**_INNER_OPTIONS)(with_two if n_arguments == 2 else with_three)

    def entry(pointer: Any, n_lines: int, width: int, length: int) -> None:
        table = numba.carray(pointer, (n_lines, width))
        for i in range(n_lines):
            try:
                table[i, 0] = call(table[i], length)
            except Exception:
                table[i, 0] = np.nan

    if config.DISABLE_JIT:
        return _C_FUNCTION(entry)
    return numba.cfunc(_SIGNATURE)(entry)


def _with_bounds_checks(function: Any) -> Any:
    return numba.njit(boundscheck=True, error_model="numpy", **_INNER_OPTIONS)(function)


def _undecorated(value: Any) -> Any:
    """Return the Python function inside a user's `numba.njit`, and any other value unchanged."""
    return getattr(value, "py_func", value)


def _is_users_helper(value: Any, callers: tuple[Any, ...]) -> bool:
    """Return whether a value is a function of the user's, other than one of its own callers."""
    value = _undecorated(value)
    if not inspect.isfunction(value) or (value.__module__ or "").startswith(_LIBRARIES):
        return False
    return value not in callers


def _names_in(code: types.CodeType) -> list[str]:
    """Return the globals and attributes that code reads, even in comprehensions and inner defs."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if inspect.iscode(constant):
            names += _names_in(constant)
    return names


def _read_from(namespace: dict[str, Any], function: Any) -> dict[str, Any]:
    """Return the entries of a namespace that a function names."""
    return {name: namespace[name] for name in _names_in(function.__code__) if name in namespace}


def _outer_variables(function: Any) -> dict[str, Any]:
    """Return the globals and the closure variables that a function reads."""
    nonlocals = inspect.getclosurevars(function).nonlocals
    return {**_read_from(function.__globals__, function), **nonlocals}


def _identity(function: Any, callers: tuple[Any, ...]) -> Hashable:
    """Return a key of a function's code and of the values that compiling would freeze in it.

    A copy of the function has the same key, and so is not compiled again.
    """
    function = _undecorated(function)
    callers = (*callers, function)
    seen_modules = set[str]()

    def key_of(value: Any) -> Hashable:
        if inspect.ismodule(value) and value.__name__ not in seen_modules:
            seen_modules.add(value.__name__)
            attributes = _read_from(vars(value), function)
            return value.__name__, key_of(tuple(attributes.values()))
        if _is_users_helper(value, callers):
            return _identity(value, callers)
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        if isinstance(value, tuple):
            return tuple(map(key_of, value))
        return repr(value)

    frozen_values = (*_outer_variables(function).values(), function.__defaults__)
    return function.__code__, key_of(frozen_values)


def _wrapped_copy(function: Any, wrap: Callable[[Any], Any], callers: tuple[Any, ...]) -> Any:
    """Return `wrap` of a copy of a function, which calls wrapped copies of the user's helpers."""
    function = _undecorated(function)
    callers = (*callers, function)
    variables = {}
    for name, value in _outer_variables(function).items():
        if _is_users_helper(value, callers):
            variables[name] = _wrapped_copy(value, wrap, callers)
        else:
            variables[name] = value
    code = function.__code__
    cells = tuple(types.CellType(variables.pop(name)) for name in code.co_freevars)
    namespace = function.__globals__ | variables
    copy = types.FunctionType(code, namespace, function.__name__, function.__defaults__, cells)
    return wrap(copy)


def _short_message(error: Exception) -> str:
    """Return the first lines of an error of Numba's, without its colours, trail and candidates."""
    text = _COLOUR_CODES.sub("", str(error))
    text = text.partition("During:")[0]
    text = text.partition("There are ")[0]
    lines = []
    for line in text.splitlines():
        if line.strip(" ^") and not line.startswith("Failed in nopython"):
            lines.append(line.strip())
    if "setitem(array(float64, 2d" in "".join(lines):  # where the callback writes the result
        return "It must return one number."
    return "\n".join(lines[:_MAX_MESSAGE_LINES]) or type(error).__name__


def _emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, table, n_lines, length = args
    table = context.make_array(signature.args[1])(context, builder, table)
    word = cgutils.intp_t
    function_type = ir.FunctionType(ir.VoidType(), [table.data.type, word, word, word])
    width = builder.extract_value(table.shape, 1)
    callback = builder.inttoptr(address, function_type.as_pointer())
    builder.call(callback, [table.data, n_lines, width, length])
    return context.get_dummy_value()


@lowered(numba.types.none, _WORD, numba.types.Array, _WORD, _WORD, emit=_emit_call)
def call_on_lines(address: int, table: Floats, n_lines: int, length: int) -> None:
    """Call the function from `address_of_function` on the first lines of a contiguous table.

    A line holds the place for the result, a number, an array of this `length`, and any last number.
    """
    pointer = table.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    callback = _C_FUNCTION(int(address))
    callback(pointer, int(n_lines), table.shape[1], int(length))
