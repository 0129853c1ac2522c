"""Checks on the values that a file or a pickle holds."""

from typing import Any

import numpy as np


def require(holds: Any, problem: str) -> None:
    """Raise a ValueError that names the problem, unless something holds."""
    if not holds:
        raise ValueError(problem)


def checked_array(array: Any, dtype: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Return a stored array in this machine's byte order, if its type and shape are as given."""
    is_right = array.shape == shape and array.dtype.newbyteorder("=") == dtype
    require(is_right, f"the array {name!r} has the wrong type or size")
    if dtype is np.bool_:  # a stored byte may be neither 0 nor 1
        return array.view(np.uint8) != 0
    return np.ascontiguousarray(array, dtype)
