"""The kinds of arrays and records that compiled code takes."""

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


def aligned(size: int) -> Floats:
    """An array that starts on a cache line, so that no vector add straddles two."""
    room = np.empty(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size]
