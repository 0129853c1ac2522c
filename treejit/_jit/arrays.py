"""The kinds of arrays and records that compiled code takes."""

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

NONE = -1


def record(**fields: Any) -> np.dtype[np.void]:
    """The dtype of a record with these fields."""
    return np.dtype(list(fields.items()), align=True)


def aligned(size: int, make: Any = np.empty) -> Floats:
    """An array that starts on a cache line, so that no vector add straddles two."""
    room = make(size + 8)
    start = -address_of(room) % 64 // 8
    return room[start : start + size]


def times_power_of_two(values: Floats, exponent: int) -> None:
    """Like `np.ldexp`, in place and many times faster."""
    for half in (exponent // 2, exponent - exponent // 2) if exponent else ():
        values *= 2.0**half  # the whole might overflow


def address_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, ten times sooner. In NumPy's ABI it follows the object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def runs(starts: Ints, lengths: Ints) -> Ints:
    """The positions in some ranges, end to end."""
    offsets = (starts - lengths.cumsum(dtype=np.int64) + lengths).repeat(lengths)
    return offsets + np.arange(len(offsets), dtype=np.int64)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """The same array, which can no longer be written to."""
    array.setflags(write=False)
    return array
