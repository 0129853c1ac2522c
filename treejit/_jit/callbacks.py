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

_NUMBER = numba.types.float64
_WORD = numba.types.int64
_SIGNATURE = numba.types.void(numba.types.CPointer(_NUMBER), _WORD, _WORD, _WORD)
_C_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double), *[ctypes.c_int64] * 3)
_COLOURS = re.compile(r"\x1b\[\d*m")
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
_MOST_LINES = 6
_LIBRARIES = "numpy", "numba", "scipy", "pandas"  # whose functions Numba knows, or else refuses

#: Compiled code is never freed, so neither are these.
_callbacks: dict[Hashable, Any] = {}


class CompileError(Exception):
    """Numba's reason for refusing a function, in a few lines."""


def address_of_function(function: Any, n_arguments: int) -> int:
    """Compile `function(number, array)` or `function(number, array, number)`, for `call_on_lines`.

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
    def with_two(line: Floats, length: int) -> float:
        return function(line[1], line[2 : 2 + length])

    def with_three(line: Floats, length: int) -> float:
        return function(line[1], line[2 : 2 + length], line[2 + length])

    call = numba.njit(**_INNER)(with_two if n_arguments == 2 else with_three)

    def entry(pointer: Any, n_lines: int, width: int, length: int) -> None:
        table = numba.carray(pointer, (n_lines, width))
        for i in range(n_lines):
            try:
                table[i, 0] = call(table[i], length)
            except Exception:
                table[i, 0] = np.nan

    return _C_FUNCTION(entry) if config.DISABLE_JIT else numba.cfunc(_SIGNATURE)(entry)


def _plain(value: Any) -> Any:
    return getattr(value, "py_func", value)  # of one that the user has given to `numba.njit`


def _is_helper(value: Any, caller: Any, callers: tuple[Any, ...]) -> bool:
    """Whether it is a function of the user's own, and not one of NumPy's, say."""
    value = _plain(value)
    is_own = inspect.isfunction(value) and not (value.__module__ or "").startswith(_LIBRARIES)
    return is_own and value not in (caller, *callers)


def _names_in(code: types.CodeType) -> list[str]:
    """Of the globals and attributes that it reads, even in comprehensions and inner functions."""
    inner = (x for x in code.co_consts if inspect.iscode(x))
    return [*code.co_names, *(name for x in inner for name in _names_in(x))]


def _read_from(namespace: dict[str, Any], function: Any) -> dict[str, Any]:
    return {name: namespace[name] for name in _names_in(function.__code__) if name in namespace}


def _variables(function: Any) -> dict[str, Any]:
    return {
        **_read_from(function.__globals__, function),
        **inspect.getclosurevars(function).nonlocals,
    }


def _identity(function: Any, callers: tuple[Any, ...]) -> Hashable:
    """Its code and the values that compiling would freeze in it. A copy has the same."""
    function = _plain(function)
    modules = set[str]()

    def of(value: Any) -> Hashable:
        if inspect.ismodule(value) and value.__name__ not in modules:
            modules.add(value.__name__)
            return value.__name__, of(tuple(_read_from(vars(value), function).values()))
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
    return numba.njit(boundscheck=True, error_model="numpy", **_INNER)(function)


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
    if "setitem(array(float64, 2d" in "".join(own):  # which is where its result is written
        return "It must return one number."
    return "\n".join(own[:_MOST_LINES]) or type(error).__name__


def _emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, table, n_lines, length = args
    table = context.make_array(signature.args[1])(context, builder, table)
    kind = ir.FunctionType(ir.VoidType(), [table.data.type, *[cgutils.intp_t] * 3])
    width = builder.extract_value(table.shape, 1)
    builder.call(builder.inttoptr(address, kind.as_pointer()), [table.data, n_lines, width, length])
    return context.get_dummy_value()


@lowered(numba.types.none, _WORD, numba.types.Array, _WORD, _WORD, emit=_emit_call)
def call_on_lines(address: int, table: Floats, n_lines: int, length: int) -> None:
    """Call such a function on each of the first lines of a contiguous table.

    A line is the place for its result, a number, an array of this `length`, and any last number.
    """
    pointer = table.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    _C_FUNCTION(int(address))(pointer, int(n_lines), table.shape[1], int(length))
