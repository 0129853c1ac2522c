"""Where the sparse splitter finds a node's stored values.

An *excerpt* is a copy of the stored values of one node's rows, in the store's order. It serves that
node and all the nodes below, which pass over the values of other rows. A node that owns only a
small share of the newest excerpt, or of the store, makes its own. So the excerpts form a stack.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, helper, inlined, record
from treejit.engine.sorting import POSITION_MASK, RANK_SHIFT, Sorter, sort_entries
from treejit.engine.sparse_store import SparseStore

#: A node makes an excerpt if it would otherwise pass over this many values for each of its own.
_SHRINKAGE = 6
_MOST_EXCERPTS = 13  # that many steps of shrinkage leave none of 2**31 values

_STATE = record(n_excerpts="i8")


@dataclass(frozen=True, eq=False)
class Excerpts(Bundle):
    """One thread's stack of excerpts, which lie end to end."""

    state: Record
    values: Floats
    rows: Indices  # by value
    starts: Ints  # by excerpt and feature: the index of its first value; and last the excerpt's end
    ranges: Ints  # by excerpt: the start and stop of the sample positions that it covers


def most_excerpted(store: SparseStore) -> int:
    """Return the most values that one excerpt can hold."""
    return len(store.values) // _SHRINKAGE


def new_excerpts(store: SparseStore) -> Excerpts:
    """Return an empty stack, with room for any excerpts of a store."""
    size = len(store.values) // (_SHRINKAGE - 1) + 1  # the sum of a geometric series
    return Excerpts(
        state=np.zeros(1, _STATE)[0],
        values=np.empty(size),
        rows=np.empty(size, np.uint32),
        starts=np.empty((_MOST_EXCERPTS, len(store.starts)), np.int64),
        ranges=np.empty((_MOST_EXCERPTS, 2), np.int64),
    )


@inlined
def stored_values(store: SparseStore, excerpts: Excerpts, feature: int) -> tuple[Floats, Indices]:
    """Return a feature's values in rising order, and their rows. The node's are among them."""
    n_excerpts = excerpts.state["n_excerpts"]
    if n_excerpts == 0:
        start = store.starts[feature]
        stop = store.starts[feature + 1]
        return store.values[start:stop], store.rows[start:stop]
    start = excerpts.starts[n_excerpts - 1, feature]
    stop = excerpts.starts[n_excerpts - 1, feature + 1]
    return excerpts.values[start:stop], excerpts.rows[start:stop]


@helper
def choose_excerpt(
    store: SparseStore,
    excerpts: Excerpts,
    node: Record,
    rows: Indices,
    drawn_share: float,
    sorter: Sorter,
) -> None:
    """Leave on top of the stack the excerpt, if any, in which a node's search is quickest.

    The node has these `rows`, and will search `drawn_share` of the features.
    """
    ranges = excerpts.ranges
    n_excerpts = excerpts.state["n_excerpts"]
    while n_excerpts:
        newest = ranges[n_excerpts - 1]
        if newest[0] <= node["start"] and node["stop"] <= newest[1]:
            break
        n_excerpts -= 1
    excerpts.state["n_excerpts"] = n_excerpts

    n_features = len(store.columns)
    first_free = excerpts.starts[n_excerpts - 1, n_features] if n_excerpts else 0
    n_covering = first_free - excerpts.starts[n_excerpts - 1, 0] if n_excerpts else len(store.rows)
    n_own = 0
    for row in rows:
        n_own += store.row_starts[np.int64(row) + 1] - store.row_starts[row]
    if _SHRINKAGE * n_own < n_covering * drawn_share:
        _copy_values(store, excerpts, rows, first_free, sorter)
        ranges[n_excerpts, 0] = node["start"]
        ranges[n_excerpts, 1] = node["stop"]
        excerpts.state["n_excerpts"] = n_excerpts + 1


@inlined
def _copy_values(
    store: SparseStore, excerpts: Excerpts, rows: Indices, first_free: int, sorter: Sorter
) -> None:
    """Write the excerpt of some rows after the newest one, which ends at `first_free`."""
    # Sorting by index in the store puts the values in order of feature, and then of value.
    n_values = 0
    for row in rows:
        for index in store.by_row[store.row_starts[row] : store.row_starts[np.int64(row) + 1]]:
            sorter.values[n_values] = index
            sorter.entries[n_values] = (np.int64(index) << RANK_SHIFT) | np.int64(row)
            n_values += 1
    entries = sorter.entries[:n_values]
    sort_entries(sorter, entries)

    values = excerpts.values[first_free:]
    value_rows = excerpts.rows[first_free:]
    for i in range(n_values):
        values[i] = store.values[np.uint64(entries[i] >> RANK_SHIFT)]
        value_rows[i] = entries[i] & POSITION_MASK

    starts = excerpts.starts[excerpts.state["n_excerpts"]]
    n_before = 0
    for feature in range(len(starts)):
        while n_before < n_values and entries[n_before] >> RANK_SHIFT < store.starts[feature]:
            n_before += 1
        starts[feature] = first_free + n_before
