"""The search on sparse columns. It touches only stored values, which are sorted once.

Negative values are scanned from the left and positive ones from the right, so zeros never move.
"""

from dataclasses import dataclass

import numpy as np

from treejit.kernels.bundles import Bundle
from treejit.kernels.compiler import helper, inlined, variant_of
from treejit.kernels.layout import (
    POSITION_MASK,
    RANK_SHIFT,
    Bins,
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    Rules,
    Sample,
    Workspace,
    record,
)
from treejit.kernels.search.criteria import clear_left
from treejit.kernels.search.scans import scan_row_by_row
from treejit.kernels.search.sorted_lists import prepare_rows, search_rows
from treejit.kernels.seeds import draw_between, feature_seed
from treejit.kernels.sorting import sort_entries

#: Collecting a value through its row, and sorting it, costs about as much as passing this many by.
COST_BY_ROW = 10
#: The position of the entry that stands for all zeros. As a cut it is ~0: the only edge, zero.
_ZEROS = POSITION_MASK

SPARSE_STATE = record(
    stamp="i8",  # of the node being searched
    is_collected="?",  # its values are in `Sorter.entries`, and `runs` says where
)


@dataclass(frozen=True, eq=False)
class Stored(Bundle):
    """The non-zero values, in order of feature and then of value."""

    values: Floats
    rows: Indices
    features: Indices
    starts: Ints  # by feature
    by_row: Indices  # the indices of each row's values
    row_starts: Ints


@dataclass(frozen=True, eq=False)
class SparseWorkspace(Workspace):
    """A workspace that can find a node's stored values by feature or by row."""

    stored: Stored
    state: Record
    positions: Ints  # by row: a node's stamp, above the row's position
    runs: Ints  # by feature: a node's stamp, and the start and stop of its collected values


@variant_of(prepare_rows, "stored")
def _prepare_rows(
    columns: Records,
    bins: Bins,
    sample: Sample,
    rules: Rules,
    node: Record,
    progress: Record,
    space: SparseWorkspace,
) -> None:
    stored, state, sorter, n_values = space.stored, space.state, space.sorter, 0
    stamp = state["stamp"] = state["stamp"] + 1
    for position in range(node["start"], node["stop"]):
        row = np.int64(sample.rows[position])
        space.positions[row] = stamp << RANK_SHIFT | position
        n_values += stored.row_starts[row + 1] - stored.row_starts[row]
    n_passed = len(stored.values) * (rules.max_features / len(columns))
    state["is_collected"] = COST_BY_ROW * n_values <= n_passed
    if not state["is_collected"]:
        return
    n_values = 0
    for position in range(node["start"], node["stop"]):
        row = np.int64(sample.rows[position])
        for index in stored.by_row[stored.row_starts[row] : stored.row_starts[row + 1]]:
            sorter.values[n_values] = index
            sorter.entries[n_values] = np.int64(index) << RANK_SHIFT | position
            n_values += 1
    sort_entries(sorter, sorter.entries[:n_values])
    for i in range(n_values):
        run = space.runs[stored.features[sorter.entries[i] >> RANK_SHIFT]]
        if run[0] != stamp:
            run[0], run[1] = stamp, i
        run[2] = i + 1


@inlined
def _filter_column(feature: int, space: SparseWorkspace) -> int:
    """List the node's values of a feature in `Sorter.entries`, and return their number."""
    stored, found, n_found = space.stored, space.sorter.entries, 0
    for index in range(stored.starts[feature], stored.starts[feature + 1]):
        stamped = space.positions[stored.rows[np.uint64(index)]]
        found[np.uint64(n_found)] = index << RANK_SHIFT | stamped & POSITION_MASK
        n_found += stamped >> RANK_SHIFT == space.state["stamp"]
    return n_found


@inlined
def _value_of(entry: int, stored: Stored) -> float:
    return stored.values[np.uint64(entry >> RANK_SHIFT)]


@helper
def _search_stored(
    found: Ints, feature: int, sample: Sample, node: Record, order: int, space: SparseWorkspace
) -> None:
    stored, search, entries = space.stored, space.search, space.sorter.spare_entries
    contest, has_zeros = search.contest, len(found) < node["stop"] - node["start"]
    low, high = _value_of(found[0], stored), _value_of(found[len(found) - 1], stored)
    if has_zeros:
        low, high = min(low, 0.0), max(high, 0.0)
    is_random, drawn = contest["is_random"], 0.0
    if is_random:
        drawn = space.draws[feature] = draw_between(low, high, feature_seed(node["seed"], order))
    for step in range(1, -2 if has_zeros else 0, -2):
        n_entries, rank, previous = 0, 0, 0.0
        while n_entries < len(found):
            entry = found[n_entries if step > 0 else len(found) - 1 - n_entries]
            value = _value_of(entry, stored)
            if has_zeros and value * step > 0.0:
                break
            rank = int(value > drawn) if is_random else rank + (value != previous)
            entries[n_entries], previous = rank << RANK_SHIFT | entry & POSITION_MASK, value
            n_entries += 1
        if has_zeros:
            entries[n_entries] = (int(drawn < 0.0) if is_random else 0) << RANK_SHIFT | _ZEROS
            n_entries += 1
        if n_entries > 1:
            clear_left(search)
            scan_row_by_row(entries[:n_entries], sample, search, order, step)
        contest["direction"] = -contest["direction"]


@variant_of(search_rows, "stored")
def _search_rows(
    column: Record,
    bins: Bins,
    sample: Sample,
    node: Record,
    list_start: int,
    order: int,
    space: SparseWorkspace,
) -> None:
    feature, start, stop = column["place"], 0, 0
    if not space.state["is_collected"]:
        stop = _filter_column(feature, space)
    elif space.runs[feature, 0] == space.state["stamp"]:
        start, stop = space.runs[feature, 1], space.runs[feature, 2]
    if stop > start:
        _search_stored(space.sorter.entries[start:stop], feature, sample, node, order, space)
