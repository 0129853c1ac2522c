"""The splitter for sparse matrices, which touches only stored values, sorted once for the fit.

A node finds its values of a feature in one of two ways. A large node *filters* the feature's whole
column. A small node *collects* the values of its rows, for all features at once. Either way each
value found is an integer: its index in the store in the high bits, and its sample position in the
low. Negative values are then scanned from the left and positive ones from the right, so that the
zeros never move.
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

#: The position of the entry that stands for all zeros. Read as a signed cut this is ~0, which
#: names the one edge of `no_bins`, and that edge is zero.
_ZEROS = POSITION_MASK

# The columns of `SparseWorkspace.runs`:
_STAMP = 0
_START = 1
_STOP = 2


def prepare_node(
    space: SparseWorkspace, sample: Sample, params: GrowthParams, node: Record
) -> None:
    """Mark a node's rows, and collect their values if that is quicker than filtering columns."""
    store = space.store
    state = space.state
    sorter = space.sorter
    stamp = state["stamp"] + 1
    state["stamp"] = stamp
    n_values = 0
    for position in range(node["start"], node["stop"]):
        row = np.int64(sample.rows[position])
        space.positions[row] = (stamp << RANK_SHIFT) | position
        n_values += store.row_starts[row + 1] - store.row_starts[row]
    n_filtered = len(store.values) * (params.max_features / len(store.columns))
    state["is_collected"] = COST_BY_ROW * n_values <= n_filtered
    if not state["is_collected"]:
        return

    # Sorting by index in the store puts the values in order of feature, and then of value.
    n_values = 0
    for position in range(node["start"], node["stop"]):
        row = np.int64(sample.rows[position])
        for index in store.by_row[store.row_starts[row] : store.row_starts[row + 1]]:
            sorter.values[n_values] = index
            sorter.entries[n_values] = (np.int64(index) << RANK_SHIFT) | position
            n_values += 1
    sort_entries(sorter, sorter.entries[:n_values])
    for i in range(n_values):
        feature = store.features[sorter.entries[i] >> RANK_SHIFT]
        run = space.runs[feature]
        if run[_STAMP] != stamp:
            run[_STAMP] = stamp
            run[_START] = i
        run[_STOP] = i + 1


@inlined
def _filter_column(feature: int, space: SparseWorkspace) -> int:
    """List the node's values of a feature in `Sorter.entries`, and return their number."""
    store = space.store
    found = space.sorter.entries
    n_found = 0
    for index in range(store.starts[feature], store.starts[feature + 1]):
        stamped = space.positions[store.rows[np.uint64(index)]]
        found[np.uint64(n_found)] = (index << RANK_SHIFT) | (stamped & POSITION_MASK)
        is_in_node = stamped >> RANK_SHIFT == space.state["stamp"]
        n_found += is_in_node  # else the next value overwrites this one, which avoids a branch
    return n_found


@inlined
def _value_of(found: int, store: SparseStore) -> float:
    """Return the stored value that a filtered or collected integer stands for."""
    return store.values[np.uint64(found >> RANK_SHIFT)]


@helper
def _search_stored(
    found: Ints, feature: int, sample: Sample, node: Record, order: int, space: SparseWorkspace
) -> None:
    """Consider the cuts of a feature, given the node's stored values in rising order."""
    store = space.store
    search = space.search
    limits = search.limits
    has_zeros = len(found) < node["stop"] - node["start"]
    is_random = limits["is_random"]
    drawn = 0.0
    if is_random:
        low = _value_of(found[0], store)
        high = _value_of(found[len(found) - 1], store)
        if has_zeros:
            low = min(low, 0.0)
            high = max(high, 0.0)
        drawn = draw_between(low, high, feature_seed(node["seed"], order))
        space.draws[feature] = drawn

    # Scan up to the zeros from below, and then from above. Without zeros, the first scan takes all.
    entries = space.sorter.spare_entries
    for is_falling in range(2 if has_zeros else 1):
        step = -1 if is_falling else 1
        n_entries = 0
        rank = 0
        previous = 0.0
        while n_entries < len(found):
            item = found[len(found) - 1 - n_entries if is_falling else n_entries]
            value = _value_of(item, store)
            if has_zeros and value * step > 0.0:  # past the zeros
                break
            # With a drawn threshold there are two ranks, so that the scan sees one cut.
            rank = int(value > drawn) if is_random else rank + (value != previous)
            entries[n_entries] = (rank << RANK_SHIFT) | (item & POSITION_MASK)
            previous = value
            n_entries += 1
        if has_zeros:
            rank_of_zeros = int(is_random and drawn < 0.0)
            entries[n_entries] = (rank_of_zeros << RANK_SHIFT) | _ZEROS
            n_entries += 1
        if n_entries > 1:
            criterion.clear_left(search)
            scan_row_by_row(entries[:n_entries], sample, search, order, step)
        limits["direction"] = -limits["direction"]  # a falling scan has the sides swapped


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
    elif space.runs[feature, _STAMP] == space.state["stamp"]:
        start = space.runs[feature, _START]
        stop = space.runs[feature, _STOP]
    if stop > start:
        _search_stored(space.sorter.entries[start:stop], feature, sample, node, order, space)
