"""A table's features in the forms that splitters read. Each is made once, for all the trees."""

from dataclasses import dataclass

import numpy as np

from treejit._jit import NONE, Bundle, Ints, Record, Records, inlined
from treejit._jit.arrays import Codes
from treejit.data.bins import Bins, can_bin, no_bins
from treejit.data.matrix import Matrix

BY_ROW_BELOW = 8  # a node with under one row in this many reads a copy that lies row by row


@dataclass(frozen=True, eq=False)
class FeatureStore(Bundle):
    """Where each feature's values lie, and their bins if any splitter needs those."""

    columns: Records
    bins: Bins
    #: Columns that point into a copy of the numeric features, laid out row by row; or no columns.
    #: In such a copy, the values that a small node reads share cache lines.
    copied: Records
    copied_below: Ints  # one number: nodes with fewer rows read the copy
    copy: Codes  # the copy's memory

    def n_binned_alike(self, columns: Records) -> int:
        """Return how many of the first binned features are the same in another view of a table."""
        is_same = self.columns["address"] == columns["address"]
        is_kept = np.logical_and.accumulate(is_same) & (self.columns["binned"] != NONE)
        return min(int(np.count_nonzero(is_kept)), len(self.bins.by_feature))


@inlined
def quickest_copy(store: FeatureStore, column: Record, n_rows: int) -> Record:
    """Return a numeric column, or its copy if a node of `n_rows` reads that more quickly."""
    return store.copied[column["place"]] if n_rows < store.copied_below[0] else column


def place_columns(columns: Records) -> Records:
    """Return a copy of the columns with each one's `place` and `binned` set.

    A numeric column's `place` is its index among the numeric columns. A category's is where its
    best subset lies in `Levels.subsets`. `binned` is the index among the binned columns, or NONE.
    """
    placed = columns.view(np.uint8).copy().view(columns.dtype)  # records copy slowly, by field
    n_levels = columns["n_levels"]
    is_category = n_levels > 0
    subset_sizes = np.where(is_category, n_levels + 3, 0)
    subset_starts = subset_sizes.cumsum() - subset_sizes
    numeric_indices = (~is_category).cumsum(dtype=np.int64) - 1
    placed["place"] = np.where(is_category, subset_starts, numeric_indices)
    is_binned = can_bin(columns)
    placed["binned"] = np.where(is_binned, is_binned.cumsum(dtype=np.int64) - 1, NONE)
    return placed


def plain_store(columns: Records, bins: Bins | None = None) -> FeatureStore:
    """Return a store of the columns where they lie, and of any bins."""
    return FeatureStore(
        columns=columns,
        bins=bins or no_bins(),
        copied=columns[:0],
        copied_below=np.zeros(1, np.int64),
        copy=np.empty(0, np.uint8),
    )


def copied_store(columns: Records, matrix: Matrix) -> FeatureStore:
    """Return a store with a row-by-row copy of the numbers, in float32 if that loses nothing."""
    values = matrix.select(np.flatnonzero(columns["n_levels"] == 0)).by_row(np.float64)
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    is_rounded = (narrow < values) | (narrow > values)  # `!=` would count NaN too
    if not is_rounded.any():
        values = narrow
    copy = Matrix(*values.shape)
    copy.put(range(values.shape[1]), values)
    return FeatureStore(
        columns=columns,
        bins=no_bins(),
        copied=copy.columns,
        copied_below=np.array([matrix.n_rows // BY_ROW_BELOW], np.int64),
        copy=values.reshape(-1).view(np.uint8),
    )
