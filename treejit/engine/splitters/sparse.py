"""The search on sparse columns. It touches only stored values, which are sorted once.

Negative values are scanned from the left and positive ones from the right, so zeros never move.
"""

import numpy as np

from treejit._jit import Ints, Record, helper, inlined
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.seeds import draw_between, feature_seed
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import POSITION_MASK, RANK_SHIFT, sort_entries
from treejit.engine.splitters.scans import scan_row_by_row
from treejit.engine.store import SparseStore
from treejit.engine.workspace import COST_BY_ROW, SparseWorkspace

#: The position of the entry that stands for all zeros. Read as a cut, it names the
#: one edge of `no_bins`, which is zero.
_ZEROS = POSITION_MASK


def prepare_node(
    space: SparseWorkspace, sample: Sample, params: GrowthParams, node: Record
) -> None:
    """Mark a node's rows, and collect their values if that is quicker than filtering columns."""
    store = space.store
    state = space.state
    sorter = space.sorter
    n_values = 0
    stamp = state["stamp"] = state["stamp"] + 1
    for position in range(node["start"], node["stop"]):
        row = np.int64(sample.rows[position])
        space.positions[row] = stamp << RANK_SHIFT | position
        n_values += store.row_starts[row + 1] - store.row_starts[row]
    n_passed = len(store.values) * (params.max_features / len(store.columns))
    state["is_collected"] = COST_BY_ROW * n_values <= n_passed
    if not state["is_collected"]:
        return
    n_values = 0
    for position in range(node["start"], node["stop"]):
        row = np.int64(sample.rows[position])
        for index in store.by_row[store.row_starts[row] : store.row_starts[row + 1]]:
            sorter.values[n_values] = index
            sorter.entries[n_values] = np.int64(index) << RANK_SHIFT | position
            n_values += 1
    sort_entries(sorter, sorter.entries[:n_values])
    for i in range(n_values):
        run = space.runs[store.features[sorter.entries[i] >> RANK_SHIFT]]
        if run[0] != stamp:
            run[0] = stamp
            run[1] = i
        run[2] = i + 1


@inlined
def _filter_column(feature: int, space: SparseWorkspace) -> int:
    """List the node's values of a feature in `Sorter.entries`, and return their number."""
    store = space.store
    found = space.sorter.entries
    n_found = 0
    for index in range(store.starts[feature], store.starts[feature + 1]):
        stamped = space.positions[store.rows[np.uint64(index)]]
        found[np.uint64(n_found)] = index << RANK_SHIFT | stamped & POSITION_MASK
        n_found += stamped >> RANK_SHIFT == space.state["stamp"]
    return n_found


@inlined
def _value_of(entry: int, store: SparseStore) -> float:
    return store.values[np.uint64(entry >> RANK_SHIFT)]


@helper
def _search_stored(
    found: Ints, feature: int, sample: Sample, node: Record, order: int, space: SparseWorkspace
) -> None:
    store = space.store
    search = space.search
    entries = space.sorter.spare_entries
    best = search.best
    has_zeros = len(found) < node["stop"] - node["start"]
    low = _value_of(found[0], store)
    high = _value_of(found[len(found) - 1], store)
    if has_zeros:
        low = min(low, 0.0)
        high = max(high, 0.0)
    is_random = best["is_random"]
    drawn = 0.0
    if is_random:
        drawn = space.draws[feature] = draw_between(low, high, feature_seed(node["seed"], order))
    for step in range(1, -2 if has_zeros else 0, -2):
        n_entries = 0
        rank = 0
        previous = 0.0
        while n_entries < len(found):
            entry = found[n_entries if step > 0 else len(found) - 1 - n_entries]
            value = _value_of(entry, store)
            if has_zeros and value * step > 0.0:
                break
            rank = int(value > drawn) if is_random else rank + (value != previous)
            entries[n_entries] = rank << RANK_SHIFT | entry & POSITION_MASK
            previous = value
            n_entries += 1
        if has_zeros:
            entries[n_entries] = (int(drawn < 0.0) if is_random else 0) << RANK_SHIFT | _ZEROS
            n_entries += 1
        if n_entries > 1:
            criterion.clear_left(search)
            scan_row_by_row(entries[:n_entries], sample, search, order, step)
        best["direction"] = -best["direction"]


@inlined
def search_feature(
    space: SparseWorkspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider every cut of a sparse feature, or one drawn at random."""
    feature = column["place"]
    start = 0
    stop = 0
    if not space.state["is_collected"]:
        stop = _filter_column(feature, space)
    elif space.runs[feature, 0] == space.state["stamp"]:
        start = space.runs[feature, 1]
        stop = space.runs[feature, 2]
    if stop > start:
        _search_stored(space.sorter.entries[start:stop], feature, sample, node, order, space)
