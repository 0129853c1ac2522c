"""The kinds of arrays and records that compiled code takes, and small tools for making them."""

import ctypes
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.uint32]  # unsigned, so that indexing needs no wrap-around test
Codes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]
Record: TypeAlias = Any  # one element of a structured array, passed by reference
Records: TypeAlias = NDArray[Any]

#: The index that stands for no node, row or feature.
NONE = -1

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 8


def record(**fields: Any) -> np.dtype[np.void]:
    """Return the dtype of a record with these fields."""
    return np.dtype(list(fields.items()), align=True)


def aligned(size: int, make: Any = np.empty) -> Floats:
    """Return an array that starts on a cache line, so that no vector add straddles two lines."""
    padded = make(size + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    bytes_to_next_line = -address_of(padded) % _CACHE_LINE_BYTES
    start = bytes_to_next_line // _FLOAT_BYTES
    return padded[start : start + size]


def times_power_of_two(values: Floats, exponent: int) -> None:
    """Multiply an array by `2**exponent` in place, many times faster than `np.ldexp`."""
    if exponent == 0:
        return
    half = exponent // 2  # the whole power might overflow
    values *= 2.0**half
    values *= 2.0 ** (exponent - half)


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an array's data, ten times sooner than `array.ctypes.data`."""
    # In NumPy's ABI, the pointer to the data follows the object's header.
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def runs(starts: Ints, lengths: Ints) -> Ints:
    """Return the positions in ranges, end to end: 5, 6, 0 for starts 5, 0 and lengths 2, 1."""
    starts_in_result = lengths.cumsum(dtype=np.int64) - lengths
    offsets = (starts - starts_in_result).repeat(lengths)
    return offsets + np.arange(len(offsets), dtype=np.int64)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Forbid writing to an array, and return the array."""
    array.setflags(write=False)
    return array
