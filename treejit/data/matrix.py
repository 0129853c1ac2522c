"""The features as kernels read them: float columns, wherever in memory each one lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit.kernels.columns import gather
from treejit.kernels.layout import COLUMN, Floats


class Matrix:
    """Addresses of float32 and float64 columns, and the arrays that keep those addresses alive."""

    def __init__(self, n_rows: int, n_features: int) -> None:
        self.n_rows = n_rows
        self.columns = np.zeros(n_features, COLUMN)
        self._blocks: list[NDArray[Any]] = []

    def put(self, features: Sequence[int], block: NDArray[Any]) -> None:
        """Point these features at the columns of `block`."""
        if block.shape != (self.n_rows, len(features)) or block.dtype.char not in "fd":
            raise ValueError(f"Expected {self.n_rows} rows of floats, not {block.shape}.")
        self._blocks.append(block)
        columns, where = self.columns, np.asarray(features)
        columns["address"][where] = block.ctypes.data + block.strides[1] * np.arange(len(where))
        columns["stride"][where] = block.strides[0]
        columns["is_single"][where] = block.itemsize == 4

    def select(self, features: Sequence[int]) -> "Matrix":
        """Some of the features, not copied."""
        part = Matrix(self.n_rows, 0)
        part.columns, part._blocks = self.columns[list(features)], list(self._blocks)
        return part

    def take(self, rows: NDArray[Any] | None = None, features: Any = slice(None)) -> Floats:
        """A copy of some rows (by default all) of some features, shaped (features, rows)."""
        chosen = np.arange(self.n_rows) if rows is None else rows
        columns = np.ascontiguousarray(self.columns[features])
        values = np.empty((len(columns), len(chosen)))
        gather(columns, chosen.astype(np.uint32), values)
        return values
