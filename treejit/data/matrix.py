"""The features as kernels read them: float columns, wherever in memory each one lies."""

from collections.abc import Iterator, Mapping, Sequence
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
GOLDEN_RATIO = 0.6180339887498949


class Matrix:
    """Addresses of float32 and float64 columns, and the arrays that keep those addresses alive."""

    def __init__(self, n_rows: int, n_features: int) -> None:
        self.n_rows = n_rows
        self.columns = np.zeros(n_features, COLUMN)
        self._blocks: list[NDArray[Any]] = []

    def put(self, features: Sequence[int] | NDArray[Any], block: NDArray[Any]) -> None:
        """Point some features at the columns of `block`, which is shaped (rows, features)."""
        if block.shape != (self.n_rows, len(features)) or block.dtype.char not in "fd":
            raise ValueError(f"Expected {self.n_rows} rows of floats, not {block.shape}.")
        self._blocks.append(block)
        row_stride, column_stride = block.strides
        positions = np.asarray(features, np.intp)
        offsets = column_stride * np.arange(len(positions), dtype=np.int64)
        self.columns["address"][positions] = address_of(block) + offsets
        self.columns["stride"][positions] = row_stride
        self.columns["is_single"][positions] = block.itemsize == 4

    def put_feature(self, feature: int, values: NDArray[Any], n_levels: int = 0) -> None:
        """Point one feature at its values, which are codes if it has unordered levels."""
        if values.shape != (self.n_rows,) or values.dtype.char not in "fd":
            raise ValueError(f"Expected {self.n_rows} floats, not {values.shape}.")
        self._blocks.append(values)
        column = self.columns[feature]
        column["address"] = address_of(values)
        column["stride"] = values.strides[0]
        column["is_single"] = values.itemsize == 4
        if n_levels:
            column["n_levels"] = n_levels

    def widened(self, n_features: int) -> "Matrix":
        """Return a view with room for more features after these. The new ones are all missing."""
        wide = Matrix(self.n_rows, n_features)
        wide.put_gaps()
        wide.columns[: len(self.columns)] = self.columns
        wide._blocks = list(self._blocks)
        return wide

    def with_values(self, values: Mapping[int, NDArray[Any]]) -> "Matrix":
        """Return a view in which the features at some positions have other numbers."""
        view = self.widened(len(self.columns))
        for feature, column in values.items():
            view.put_feature(feature, column)
            view.columns["n_levels"][feature] = 0
        return view

    def put_gaps(self) -> None:
        """Make every value missing."""
        self.columns["address"] = address_of(_GAP)
        self.columns["stride"] = 0
        self.columns["is_single"] = False

    def select(self, features: Any) -> "Matrix":
        """Return a view of some of the features."""
        part = Matrix(self.n_rows, 0)
        part.columns = self._columns_at(features)
        part._blocks = list(self._blocks)
        return part

    def rows(self, start: int, stop: int) -> "Matrix":
        """Return a view of a range of the rows."""
        part = Matrix(min(stop, self.n_rows) - start, 0)
        part.columns = self.columns.copy()
        part._blocks = self._blocks
        part.columns["address"] += start * self.columns["stride"]
        return part

    def at(self, rows: NDArray[Any]) -> "Matrix":
        """Return a copy of some of the rows."""
        copy = Matrix(len(rows), len(self.columns))
        copy.put(range(len(self.columns)), self.take(rows).T)
        copy.columns["n_levels"] = self.columns["n_levels"]
        return copy

    def by_row(self, dtype: Any) -> NDArray[Any]:
        """Return a copy of all the values, shaped (rows, features)."""
        values = np.empty((self.n_rows, len(self.columns)), dtype)
        copy_rows(self.columns, values)
        return values

    def copied(self) -> "Matrix":
        """Return a copy that shares no memory with the user's table."""
        return self.at(np.arange(self.n_rows, dtype=np.int64))

    def emptied(self) -> "Matrix":
        """Return a matrix of as many features, with no rows."""
        return Matrix(0, len(self.columns))

    @contextmanager
    def swapped(self, feature: int, values: Floats) -> Iterator[None]:
        """Give one feature other values, until the `with` block ends."""
        other = self._one_feature_like(values)
        kept = self.columns[feature].copy()
        other.columns["n_levels"] = kept["n_levels"]
        self.columns[feature] = other.columns[0]
        try:
            yield
        finally:
            self.columns[feature] = kept

    def _one_feature_like(self, values: Floats) -> "Matrix":
        """Return a matrix of one feature, which is dense or sparse as this matrix is."""
        matrix = Matrix(self.n_rows, 1)
        matrix.put_feature(0, values)
        return matrix

    def _columns_at(self, features: Any) -> NDArray[Any]:
        if isinstance(features, slice):
            return self.columns[features]
        return self.columns.take(np.asarray(features, np.intp))  # indexing copies field by field

    def count_missing(self, rows: NDArray[Any], features: Any) -> NDArray[Any]:
        """Return how many of some rows lack each of some features."""
        columns = self._columns_at(features)
        counts = np.empty(len(columns), np.int64)
        count_gaps(columns, rows.astype(np.uint32), counts)
        return counts

    def take(
        self, rows: NDArray[Any] | None = None, features: Any = slice(None), n_spare: int = 0
    ) -> Floats:
        """Return a copy of some rows (by default all) of some features, shaped (features, rows).

        After the features come `n_spare` more lines, for the caller to fill.
        """
        chosen = np.arange(self.n_rows, dtype=np.int64) if rows is None else rows
        columns = self._columns_at(features)
        values = np.empty((len(columns) + n_spare, len(chosen)))
        copy_cells(columns, chosen.astype(np.uint32), values)
        return values


class SparseMatrix(Matrix):
    """The features of a SciPy sparse matrix, which stays sparse."""

    def __init__(self, sparse: Any) -> None:
        sparse = sparse.tocsc().astype(np.float64)
        sparse.check_format()  # kernels trust its indices
        sparse.sum_duplicates()
        sparse.eliminate_zeros()
        values = sparse.data.copy()
        sparse.data = values
        rows = sparse.indices.astype(np.int32)
        starts = sparse.indptr.astype(np.int64)
        self.sparse = sparse
        self.n_rows = sparse.shape[0]
        self._blocks = [values, rows]
        self.columns = np.zeros(sparse.shape[1], SPARSE_COLUMN)
        self.columns["address"] = values.ctypes.data + 8 * starts[:-1]
        self.columns["rows_address"] = rows.ctypes.data + 4 * starts[:-1]
        self.columns["n_stored"] = np.diff(starts)

    def select(self, features: Any) -> Matrix:
        return SparseMatrix(self.sparse[:, list(features)])

    def copied(self) -> Matrix:
        return self  # which was made from a copy

    def rows(self, start: int, stop: int) -> Matrix:
        return SparseMatrix(self._by_row[start:stop])

    def at(self, rows: NDArray[Any]) -> Matrix:
        return SparseMatrix(self.sparse[rows])

    def _one_feature_like(self, values: Floats) -> Matrix:
        return SparseMatrix(csc_array(values[:, None]))

    @cached_property
    def _by_row(self) -> Any:
        return self.sparse.tocsr()


def spread_fractions(size: int) -> Floats:
    """Return rising numbers from 0 to 1 that are spread evenly, and match no period of the data."""
    fractions, _ = np.modf(np.arange(size, dtype=np.int64) * GOLDEN_RATIO)
    return np.sort(fractions)


@lru_cache(16)
def spread_rows(n_rows: int, n_wanted: int) -> NDArray[Any]:
    """Return a read-only sample of the rows, in order; or all the rows if they are few."""
    rows = np.arange(min(n_wanted, n_rows), dtype=np.int64)
    if len(rows) < n_rows:
        rows = (spread_fractions(len(rows)) * n_rows).astype(np.int64)
    rows.setflags(write=False)
    return rows
