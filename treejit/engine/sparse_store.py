"""A sparse matrix's stored values, sorted and indexed once for a fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import Floats, Indices, Ints, Records, ThreadPool, kernel
from treejit.engine.sorting import Sorter, new_sorter, sort_entries
from treejit.engine.store import FeatureStore, plain_store

_TASKS_PER_THREAD = 8  # columns differ in length, so small tasks keep the threads evenly busy


@dataclass(frozen=True, eq=False)
class SparseStore(FeatureStore):
    """A feature store with a sparse matrix's stored values, ordered by feature and then value."""

    values: Floats
    rows: Indices  # by value
    starts: Ints  # by feature: the index of its first value; and last the number of values
    by_row: Indices  # the indices of the values, row by row
    row_starts: Ints  # by row: where its indices begin in `by_row`; and last the number of values


def sparse_store(columns: Records, sparse: Any, pool: ThreadPool) -> SparseStore:
    """Return a store of a CSC matrix's values, sorted within each column and indexed by row."""
    if sparse.nnz >= 2**31:
        raise ValueError(f"X stores {sparse.nnz:,} values, and the limit is {2**31 - 1:,}.")
    n_rows, n_features = sparse.shape
    starts = sparse.indptr.astype(np.int64)
    values = sparse.data.copy()
    rows = sparse.indices.astype(np.uint32)

    def sort(start: int, stop: int) -> None:
        _sort_columns(starts[start : stop + 1], values, rows, new_sorter(n_rows))

    step = math.ceil(n_features / (_TASKS_PER_THREAD * pool.n_threads))
    pool.share_range(sort, n_features, step)
    by_row = np.empty(len(rows), np.uint32)
    row_starts = np.zeros(n_rows + 2, np.int64)
    _index_by_row(rows, row_starts, by_row)
    return SparseStore(
        **plain_store(columns).members(),
        values=values,
        rows=rows,
        starts=starts,
        by_row=by_row,
        row_starts=row_starts[:-1],
    )


@kernel
def _sort_columns(starts: Ints, values: Floats, rows: Indices, sorter: Sorter) -> None:
    """Sort the values between each two `starts` in place, with their rows."""
    for feature in range(len(starts) - 1):
        column_values = values[starts[feature] : starts[feature + 1]]
        column_rows = rows[starts[feature] : starts[feature + 1]]
        entries = sorter.entries[: len(column_rows)]
        for i in range(len(entries)):
            sorter.values[i] = column_values[i]
            entries[i] = column_rows[i]
        sort_entries(sorter, entries)
        for i in range(len(entries)):
            column_values[i] = sorter.values[i]
            column_rows[i] = entries[i]


@kernel
def _index_by_row(rows: Indices, row_starts: Ints, by_row: Indices) -> None:
    """List the indices of `rows` row by row, with a counting sort. `row_starts` begins at zero."""
    counts = row_starts[2:]
    for row in rows:
        counts[row] += 1
    for i in range(1, len(row_starts)):
        row_starts[i] += row_starts[i - 1]
    next_places = row_starts[1:]  # each row's start, which moves on to the row's end
    for index in range(len(rows)):
        place = next_places[rows[index]]
        next_places[rows[index]] = place + 1
        by_row[np.uint64(place)] = index
