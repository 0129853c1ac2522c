"""The features as kernels read them: float columns, wherever in memory each one lies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treejit._jit import Floats
from treejit._jit.arrays import address_of
from treejit.data.columns import COLUMN, SPARSE_COLUMN, copy_cells, copy_rows, count_gaps

_GAP = np.array([np.nan])


class Matrix:
    """Addresses of float32 and float64 columns, and the arrays that keep those addresses alive."""

    def __init__(self, n_rows: int, n_features: int) -> None:
        self.n_rows = n_rows
        self.columns = np.zeros(n_features, COLUMN)
        self._blocks: list[NDArray[Any]] = []

    def put(self, features: Sequence[int] | NDArray[Any], block: NDArray[Any]) -> None:
        """Point these features at the columns of `block`."""
        if block.shape != (self.n_rows, len(features)) or block.dtype.char not in "fd":
            raise ValueError(f"Expected {self.n_rows} rows of floats, not {block.shape}.")
        self._blocks.append(block)
        columns = self.columns
        (stride, step) = block.strides
        where = np.asarray(features, np.intp)
        columns["address"][where] = address_of(block) + step * np.arange(len(where), dtype=np.int64)
        columns["stride"][where], columns["is_single"][where] = stride, block.itemsize == 4

    def put_gaps(self) -> None:
        """Make every value missing."""
        self.columns["address"] = _GAP.ctypes.data
        self.columns["stride"] = 0
        self.columns["is_single"] = False

    def select(self, features: Any) -> "Matrix":
        """Some of the features, not copied."""
        part = Matrix(self.n_rows, 0)
        part.columns, part._blocks = self._at(features), list(self._blocks)
        return part

    def rows(self, start: int, stop: int) -> "Matrix":
        """A range of the rows, not copied."""
        part = Matrix(min(stop, self.n_rows) - start, 0)
        part.columns, part._blocks = self.columns.copy(), self._blocks
        part.columns["address"] += start * self.columns["stride"]
        return part

    def by_row(self, dtype: Any) -> NDArray[Any]:
        """A copy of all the values, shaped (rows, features)."""
        copy_rows(self.columns, values := np.empty((self.n_rows, len(self.columns)), dtype))
        return values

    def copied(self) -> "Matrix":
        """The same features in memory of their own."""
        copy = Matrix(self.n_rows, len(self.columns))
        copy.put(range(len(self.columns)), self.take().T)
        copy.columns["n_levels"] = self.columns["n_levels"]
        return copy

    def emptied(self) -> "Matrix":
        """The same features, with no rows."""
        return Matrix(0, len(self.columns))

    @contextmanager
    def swapped(self, feature: int, values: Floats) -> Iterator[None]:
        """For a while, predictions see other values in one feature."""
        other = self._of_one(values)
        kept = self.columns[feature].copy()
        other.columns["n_levels"] = kept["n_levels"]
        self.columns[feature] = other.columns[0]
        try:
            yield
        finally:
            self.columns[feature] = kept

    def _of_one(self, values: Floats) -> "Matrix":
        one = Matrix(self.n_rows, 1)
        one.put([0], values[:, None])
        return one

    def _at(self, features: Any) -> NDArray[Any]:
        if isinstance(features, slice):
            return self.columns[features]
        return self.columns.take(np.asarray(features, np.intp))  # indexing copies field by field

    def count_missing(self, rows: NDArray[Any], features: Any) -> NDArray[Any]:
        """How many of some rows lack each of some features."""
        counts = np.empty(len(columns := self._at(features)), np.int64)
        count_gaps(columns, rows.astype(np.uint32), counts)
        return counts

    def take(
        self, rows: NDArray[Any] | None = None, features: Any = slice(None), n_spare: int = 0
    ) -> Floats:
        """A copy of some rows (by default all) of some features: (features + spare, rows)."""
        chosen = np.arange(self.n_rows, dtype=np.int64) if rows is None else rows
        columns = self._at(features)
        values = np.empty((len(columns) + n_spare, len(chosen)))
        copy_cells(columns, chosen.astype(np.uint32), values)
        return values


class SparseMatrix(Matrix):
    """The same for a SciPy sparse matrix, which stays sparse."""

    def __init__(self, sparse: Any) -> None:
        self.sparse = sparse = sparse.tocsc().astype(np.float64)
        sparse.check_format()  # kernels trust its indices
        sparse.sum_duplicates()
        sparse.eliminate_zeros()
        self.n_rows = sparse.shape[0]
        self.columns = np.zeros(sparse.shape[1], SPARSE_COLUMN)
        values, rows = self._blocks = [sparse.data.copy(), sparse.indices.astype(np.int32)]
        sparse.data, starts = values, sparse.indptr.astype(np.int64)
        self.columns["address"] = values.ctypes.data + 8 * starts[:-1]
        self.columns["rows_address"] = rows.ctypes.data + 4 * starts[:-1]
        self.columns["n_stored"] = np.diff(starts)

    def select(self, features: Any) -> Matrix:
        return SparseMatrix(self.sparse[:, list(features)])

    def copied(self) -> Matrix:
        return self  # which was made from a copy

    def rows(self, start: int, stop: int) -> Matrix:
        return SparseMatrix(self._by_row[start:stop])

    def _of_one(self, values: Floats) -> Matrix:
        return SparseMatrix(csc_array(values[:, None]))

    @cached_property
    def _by_row(self) -> Any:
        return self.sparse.tocsr()


@lru_cache(16)
def spread_rows(n_rows: int, n_wanted: int) -> NDArray[Any]:
    """A sample of the rows, in order; or all of them if they are few. It is read-only."""
    rows = np.arange(min(n_wanted, n_rows), dtype=np.int64)
    if len(rows) < n_rows:  # steps of the golden ratio are even, and match no period of the data
        rows = np.sort(np.modf(rows * 0.6180339887498949)[0] * n_rows).astype(np.int64)
    rows.setflags(write=False)
    return rows
