"""The splitter for forests: an exact search on ranks, which seldom sorts.

A node that draws few features gains little from its parent's histogram. So the node reads the ranks
(`engine/ranks.py`) of just those features, as the keys that `keys.py` describes. `rank_means.py` or
`rank_classes.py` then searches the keys. Values are read only once the tree is grown, to turn each
split's rank into a threshold.
"""

import numpy as np

from treejit._jit import NONE, Indices, Record, Records, helper, inlined, kernel
from treejit._jit.lanes import (
    N_LANES,
    bits_of,
    cast,
    highest,
    larger,
    lowest,
    smaller,
    splat,
    summed,
    where,
)
from treejit._jit.vectors import gather, load, load_or, store
from treejit.data.columns import value_at
from treejit.engine.ranks import rank_at, rank_reader
from treejit.engine.sample import Sample, sample_at
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import rank_codes, rank_values
from treejit.engine.splitters.keys import (
    COUNT,
    KEY,
    RESIDUAL_SUM,
    ROW_WEIGHT,
    Keys,
    fill_rows,
    list_classes,
    note_constant,
    was_constant,
)
from treejit.engine.splitters.presorted import search_list
from treejit.engine.splitters.rank_classes import plan_classes, search_classes
from treejit.engine.splitters.rank_means import search_means
from treejit.engine.workspace import RankWorkspace
from treejit.model.split import threshold_between

_ABOVE_ALL_RANKS = 2**31 - 1


def prepare_node(space: RankWorkspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    """Fill in a node's table of rows, with each row's offset among a feature's ranks."""
    _, stride, _ = rank_reader(space.store, space.store.columns[0], node["stop"] - node["start"])
    search = space.search
    node_sample = sample_at(sample, node)
    fill_rows(space.keys, search, node_sample, stride, search.node["shift"])
    if not search.traits["mean_factor"]:
        list_classes(space.keys, node_sample)


@inlined
def _read_keys(space: RankWorkspace, column: Record, n_rows: int) -> bool:
    """Put one feature's keys in the node's table of rows, and return whether any keys differ."""
    keys = space.keys
    state = keys.state
    address, _, mask = rank_reader(space.store, column, n_rows)
    row_keys = keys.rows[KEY]
    lows = splat(_ABOVE_ALL_RANKS)
    highs = splat(0)
    for i in range(0, n_rows, N_LANES):
        ranks = gather(address, load(keys.offsets, i), 1, np.int32) & mask
        store(row_keys, i, cast(ranks, np.float64))
        lows = smaller(lows, ranks)
        highs = larger(highs, ranks)
    low = lowest(lows)
    high = highest(highs)
    state["low"] = low
    state["high"] = high
    state["missing"][COUNT] = 0.0
    if low < high and high == space.store.n_distinct[column["place"]]:
        _set_missing_apart(keys, n_rows)
    return low < high


@helper
def _set_missing_apart(keys: Keys, n_rows: int) -> None:
    """Sum the missing rows, which have the highest key, and give them an infinite key."""
    table = keys.rows
    state = keys.state
    counts = splat(0.0)
    weight_sums = splat(0.0)
    residual_sums = splat(0.0)
    highs = splat(0.0)
    for i in range(0, n_rows, N_LANES):
        block = load(table[KEY], i)
        weights = load(table[ROW_WEIGHT], i)
        residuals = load(table[RESIDUAL_SUM], i)
        is_missing = block == state["high"]
        highs = where(is_missing, highs, larger(highs, block))
        counts = where(is_missing & (weights > 0.0), counts + 1.0, counts)
        weight_sums = where(is_missing, weight_sums + weights, weight_sums)
        residual_sums = where(is_missing, residual_sums + residuals, residual_sums)
        store(table[KEY], i, where(is_missing, np.inf, block))
    state["high"] = highest(highs)
    missing = state["missing"]
    missing[COUNT] = summed(counts)
    missing[ROW_WEIGHT] = summed(weight_sums)
    missing[RESIDUAL_SUM] = summed(residual_sums)


@helper
def _search_sorted(space: RankWorkspace, sample: Sample, node: Record, order: int) -> None:
    """Sort a node's rows by their keys and scan them, which serves any criterion."""
    sorter = space.sorter
    row_keys = space.keys.rows[KEY]
    state = space.keys.state
    entries = sorter.entries[: node["stop"] - node["start"]]
    low = state["low"]
    n_codes = int(state["high"] - low) + 2  # the last code is for missing values
    if n_codes <= min(4 * len(entries), len(sorter.counts) // 2):  # few enough for a counting sort
        for i in range(len(entries)):
            entries[i] = node["start"] + i
            sorter.buckets[i] = np.int32(min(row_keys[i] - low, n_codes - 1.0))
        rank_codes(n_codes, entries, sorter)
    else:
        for i in range(len(entries)):
            entries[i] = node["start"] + i
            sorter.values[i] = row_keys[i] if row_keys[i] < np.inf else np.nan
        rank_values(entries, sorter)
    search_list(entries, sample, space.search, order, sorter.values)


@inlined
def search_feature(
    space: RankWorkspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider every cut of a numeric feature."""
    search = space.search
    traits = search.traits
    keys = space.keys
    n_rows = np.int64(node["stop"] - node["start"])
    if was_constant(keys, column, node):
        return
    has_cuts = _read_keys(space, column, n_rows)
    if not has_cuts:
        note_constant(keys, column, node)
        return

    keys.state["order"] = order
    # The searches that do not sort know nothing of extreme weights, or of a tie-break's condition.
    is_ordinary = not search.node["has_extreme_weights"] and search.limits["tied_gain"] == -np.inf
    if is_ordinary and traits["mean_factor"]:
        search_means(search, keys, n_rows, space.sorter)
        return
    can_screen = is_ordinary and traits["is_below_residual_gain"] and not traits["is_separable"]
    width = plan_classes(keys, n_rows) if can_screen else NONE
    if width != NONE:
        search_classes(search, keys, n_rows, width)
    else:
        _search_sorted(space, sample, node, order)


def record_cut(
    space: RankWorkspace, sample: Sample, node: Record, column: Record, cut: int
) -> None:
    """Set a node's threshold to the last rank that goes left, until `centre_thresholds` runs."""
    if cut < 0:  # at a key
        node["threshold"] = ~cut
    else:  # after the row at a sample position
        reader = rank_reader(space.store, column, np.int64(1))
        node["threshold"] = rank_at(reader, sample.rows[cut])


def route(space: RankWorkspace, column: Record, rows: Indices, node: Record) -> None:
    """Flag left-going rows in `sorter.flags`, and record the two rows next to the threshold."""
    cut = np.int64(node["threshold"])
    address, stride, mask = rank_reader(space.store, column, len(rows))
    missing = space.store.n_distinct[column["place"]]
    also_left = missing if node["missing_left"] else NONE
    # Each lane keeps the nearest rank seen on each side of the cut, and that rank's row.
    ranks_below = splat(NONE)
    ranks_above = splat(_ABOVE_ALL_RANKS)
    rows_below = splat(0)
    rows_above = splat(0)
    saw_missing = 0
    for i in range(0, len(rows), N_LANES):
        block = load_or(rows, i, rows[0])
        ranks = gather(address, block, stride, np.int32) & mask
        is_nearer_below = (ranks <= cut) & (ranks > ranks_below)
        is_nearer_above = (ranks > cut) & (ranks < ranks_above)
        ranks_below = where(is_nearer_below, ranks, ranks_below)
        rows_below = where(is_nearer_below, block, rows_below)
        ranks_above = where(is_nearer_above, ranks, ranks_above)
        rows_above = where(is_nearer_above, block, rows_above)
        goes_left = (ranks <= cut) | (ranks == also_left)
        store(space.sorter.flags, i, where(goes_left, splat(1), 0))
        saw_missing |= bits_of(ranks == missing)
    node["row_below"] = highest(where(ranks_below == highest(ranks_below), rows_below, 0))
    node["row_above"] = highest(where(ranks_above == lowest(ranks_above), rows_above, 0))
    node["saw_missing"] = saw_missing > 0


@kernel
def centre_thresholds(columns: Records, nodes: Records) -> bool:
    """Put each threshold between its two rows' values. Return False if the table has been edited.

    This waits until the tree is grown, so that its many cache misses overlap.
    """
    is_intact = True
    for node in nodes:
        is_searched_split = node["left"] != NONE and node["feature"] != NONE  # not a given split
        if is_searched_split and not columns[node["feature"]]["n_levels"]:
            column = columns[node["feature"]]
            below = value_at(column, node["row_below"])
            above = value_at(column, node["row_above"])
            node["threshold"] = threshold_between(below, above)
            node["below"] = below
            node["above"] = above
            is_only_missing_right = np.isnan(above) and not np.isnan(below)
            is_intact &= below < above or is_only_missing_right
    return is_intact
