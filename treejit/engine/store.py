"""A table's features in the forms that splitters read. Each is made once, for all the trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import NONE, Bundle, Floats, Indices, Ints, Record, Records, inlined
from treejit._jit.arrays import Codes
from treejit.data.bins import Bins, can_bin, no_bins
from treejit.data.matrix import Matrix

BY_ROW_BELOW = 8  # a node with under one row in this many reads a copy that lies row by row


@dataclass(frozen=True, eq=False)
class FeatureStore(Bundle):
    """Where each feature's values lie, and their bins if any splitter needs those."""

    columns: Records
    bins: Bins
    #: If not empty, the numeric features again. A small node's values then share cache lines.
    copied: Records
    copied_below: Ints  # the size of node that reads those
    copy: Codes  # the memory that they point into


@dataclass(frozen=True, eq=False)
class SparseStore(FeatureStore):
    """The non-zero values as well, in order of feature and then of value."""

    values: Floats
    rows: Indices
    features: Indices
    starts: Ints  # by feature
    by_row: Indices  # the indices of each row's values
    row_starts: Ints


@inlined
def nearest(store: FeatureStore, column: Record, n_rows: int) -> Record:
    """A numeric column, or any copy of it that is quicker for a node of this size to read."""
    return store.copied[column["place"]] if n_rows < store.copied_below[0] else column


def place_columns(columns: Records) -> Records:
    """A copy of the columns with each one's `place` and `binned` set."""
    placed = columns.view(np.uint8).copy().view(columns.dtype)
    n_levels = columns["n_levels"]
    sizes = np.where(n_levels > 0, n_levels + 2, 0)
    places_of_numbers = (n_levels == 0).cumsum(dtype=np.int64) - 1
    placed["place"] = np.where(n_levels > 0, sizes.cumsum() - sizes, places_of_numbers)
    is_binned = can_bin(columns)
    placed["binned"] = np.where(is_binned, is_binned.cumsum(dtype=np.int64) - 1, NONE)
    return placed


def plain_store(columns: Records, bins: Bins | None = None) -> FeatureStore:
    """The columns where they lie, and any bins."""
    no_copy = columns[:0], np.zeros(1, np.int64), np.empty(0, np.uint8)
    return FeatureStore(columns, bins or no_bins(), *no_copy)


def copied_store(columns: Records, matrix: Matrix) -> FeatureStore:
    """With a copy of the numbers, row by row, as float32 if that holds them all."""
    values = matrix.select(np.flatnonzero(columns["n_levels"] == 0)).by_row(np.float64)
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    values = values if ((narrow < values) | (narrow > values)).any() else narrow
    copy = Matrix(*values.shape)
    below = np.array([matrix.n_rows // BY_ROW_BELOW], np.int64)
    copy.put(range(values.shape[1]), values)
    return FeatureStore(columns, no_bins(), copy.columns, below, values.reshape(-1).view(np.uint8))


def _stable_order(keys: Indices) -> Indices:
    """A stable argsort, several times faster than NumPy's."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys), dtype=np.int64)).astype(
        np.uint32
    )


def sparse_store(columns: Records, sparse: Any) -> SparseStore:
    """The values of a CSC matrix, sorted within each column and indexed by row."""
    if sparse.nnz >= 2**31:
        raise ValueError(f"X stores {sparse.nnz:,} values, and the limit is {2**31 - 1:,}.")
    starts = sparse.indptr.astype(np.int64)
    features = np.arange(sparse.shape[1], dtype=np.uint32).repeat(np.diff(starts))
    by_value = np.argsort(sparse.data)
    order = by_value[_stable_order(features[by_value])]
    values = sparse.data[order]
    rows = sparse.indices[order].astype(np.uint32)
    row_starts = np.concatenate([[0], np.bincount(rows, minlength=sparse.shape[0]).cumsum()])
    by_row = _stable_order(rows)
    return SparseStore(
        **plain_store(columns).members(),
        values=values,
        rows=rows,
        features=features,
        starts=starts,
        by_row=by_row,
        row_starts=row_starts,
    )
