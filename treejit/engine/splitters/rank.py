"""Forests: an exact search on ranks, which seldom sorts.

A node that draws few features gains little from its parent's histogram. Here it reads the ranks of
just those features, and `rank_means.py` or `rank_classes.py` searches them.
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
from treejit.engine.sample import Sample, class_from, part_of, weights_from
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import rank_by_counts, rank_values
from treejit.engine.splitters.keys import CLASS, COUNT, EXCESS, KEY, MASS, Keys
from treejit.engine.splitters.presorted import search_list
from treejit.engine.splitters.rank_classes import plan_classes, search_classes
from treejit.engine.splitters.rank_means import search_means
from treejit.engine.statistics import FIRST_SUM
from treejit.engine.workspace import RankWorkspace
from treejit.model.split import threshold_between


def prepare_node(space: RankWorkspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    """Write down where a node's ranks lie, its weights, and its excesses or its classes' ends."""
    keys = space.keys
    best = space.search.best
    part = part_of(sample, node)
    table = keys.rows
    state = keys.state
    rows = part.rows
    targets = part.targets
    stride = rank_reader(space.store, space.store.columns[0], len(rows))[1]
    rises = falls = splat(0.0)
    for i in range(0, len(rows), N_LANES):  # spare lanes repeat the first row, without weight
        weights = weights_from(part, i)
        deviations = load_or(targets, i, targets[0]) - best["centre"] - best["shift"]
        rises = larger(rises, deviations)
        falls = smaller(falls, deviations)
        store(keys.offsets, i, load_or(rows, i, rows[0]) * stride)
        store(table[MASS], i, weights)
        store(table[EXCESS], i, weights * deviations)
        if best["min_rows"] > 1.0:
            store(table[COUNT], i, where(weights > 0.0, splat(1.0), 0.0))
    state["rise"], state["fall"] = max(highest(rises), 1e-300), max(-lowest(falls), 1e-300)
    start = np.int64(0)
    n_classes = 0
    while start < len(rows) and not best["mean_factor"]:
        stop = class_from(part, start)[0]
        keys.class_ends[n_classes, 0] = FIRST_SUM + targets[start]
        keys.class_ends[n_classes, 1] = stop
        for i in range(start, stop + N_LANES, N_LANES):
            store(table[CLASS], i, splat(float(n_classes)))
        start = stop
        n_classes = n_classes + 1
    state["n_classes"] = n_classes


@inlined
def _gather(space: RankWorkspace, column: Record, n_rows: int) -> bool:
    """Read one feature's keys, and say whether they differ."""
    keys = space.keys
    state = space.keys.state
    address, _, mask = rank_reader(space.store, column, n_rows)
    own = keys.rows[KEY]
    lows = splat(2**31 - 1)
    highs = splat(0)
    for i in range(0, n_rows, N_LANES):
        ranks = gather(address, load(keys.offsets, i), np.int32) & mask
        store(own, i, cast(ranks, np.float64))
        lows = smaller(lows, ranks)
        highs = larger(highs, ranks)
    low = lowest(lows)
    high = highest(highs)
    state["low"] = low
    state["high"] = high
    state["missing"][COUNT] = 0.0
    if low < high and high == space.store.n_distinct[column["place"]]:
        _sum_missing(keys, n_rows)
    return low < high


@helper
def _sum_missing(keys: Keys, n_rows: int) -> None:
    rows = keys.rows
    state = keys.state
    counts = weights = excess = highs = splat(0.0)
    for i in range(0, n_rows, N_LANES):
        own = load(rows[KEY], i)
        masses = load(rows[MASS], i)
        is_missing = own == state["high"]
        highs = where(is_missing, highs, larger(highs, own))
        counts = where(is_missing & (masses > 0.0), counts + 1.0, counts)
        weights = where(is_missing, weights + masses, weights)
        excess = where(is_missing, excess + load(rows[EXCESS], i), excess)
        store(rows[KEY], i, where(is_missing, np.inf, own))
    missing = state["missing"]
    state["high"] = highest(highs)
    missing[COUNT], missing[MASS], missing[EXCESS] = summed(counts), summed(weights), summed(excess)


@helper
def _search_sorted(space: RankWorkspace, sample: Sample, node: Record, order: int) -> None:
    sorter = space.sorter
    own = space.keys.rows[KEY]
    state = space.keys.state
    entries = sorter.entries[: node["stop"] - node["start"]]
    low = state["low"]
    n_codes = int(state["high"] - low) + 2
    if n_codes <= min(4 * len(entries), len(sorter.counts) // 2):
        for i in range(len(entries)):
            entries[i] = node["start"] + i
            sorter.buckets[i] = np.int32(min(own[i] - low, n_codes - 1.0))
        rank_by_counts(n_codes, entries, sorter)
    else:
        for i in range(len(entries)):
            entries[i], sorter.values[i] = node["start"] + i, own[i] if own[i] < np.inf else np.nan
        rank_values(entries, sorter)
    search_list(entries, sample, space.search, order, sorter.values)


@inlined
def search_feature(
    space: RankWorkspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider every cut of a numeric feature."""
    search = space.search
    keys = space.keys
    rows = sample.rows[node["start"] : node["stop"]]
    constant_in = keys.constant_in[column["place"]]
    if (constant_in[0] <= node["start"]) & (node["stop"] <= constant_in[1]):
        return
    if not _gather(space, column, len(rows)):
        constant_in[0], constant_in[1] = node["start"], node["stop"]
        return
    best = search.best
    keys.state["order"] = order
    is_plain = not best["has_extreme_weights"] and best["tied_gain"] == -np.inf
    if is_plain and best["mean_factor"]:
        search_means(search, keys, len(rows), space.sorter)
        return
    is_screened = is_plain and best["is_below_excess"] and not best["is_separable"]
    width = plan_classes(keys, len(rows)) if is_screened else NONE
    if width != NONE:
        search_classes(search, keys, len(rows), width)
    else:
        _search_sorted(space, sample, node, order)


def note_cut(space: RankWorkspace, sample: Sample, node: Record, column: Record, cut: int) -> None:
    """Until `centre_thresholds`, a node's threshold is the last rank that goes left."""
    reader = rank_reader(space.store, column, np.int64(1))
    node["threshold"] = ~cut if cut < 0 else rank_at(reader, sample.rows[cut])


def route(space: RankWorkspace, column: Record, rows: Indices, node: Record) -> None:
    """Flag left-going rows in `sorter.flags`, and note the two rows next to the threshold."""
    ranks = space.store
    cut = np.int64(node["threshold"])
    saw_missing = 0
    address, stride, mask = rank_reader(ranks, column, len(rows))
    missing = ranks.n_distinct[column["place"]]
    also_left = missing if node["missing_left"] else NONE
    below = splat(NONE)
    above = splat(2**31 - 1)
    rows_below = splat(0)
    rows_above = splat(0)
    for i in range(0, len(rows), N_LANES):
        own = load_or(rows, i, rows[0])
        keys = gather(address, own * stride, np.int32) & mask
        is_lower = (keys <= cut) & (keys > below)
        is_upper = (keys > cut) & (keys < above)
        below = where(is_lower, keys, below)
        rows_below = where(is_lower, own, rows_below)
        above = where(is_upper, keys, above)
        rows_above = where(is_upper, own, rows_above)
        store(space.sorter.flags, i, where((keys <= cut) | (keys == also_left), splat(1), 0))
        saw_missing |= bits_of(keys == missing)
    node["near_rows"][0] = highest(where(below == highest(below), rows_below, 0))
    node["near_rows"][1] = highest(where(above == lowest(above), rows_above, 0))
    node["saw_missing"] = saw_missing > 0


@kernel
def centre_thresholds(columns: Records, nodes: Records) -> bool:
    """Put each threshold between its two rows' values. False if the table has been edited.

    This waits until the tree is grown, so that its many cache misses overlap.
    """
    is_sound = True
    for node in nodes:
        is_found = node["left"] != NONE and node["feature"] != NONE  # and was not given
        if is_found and not columns[node["feature"]]["n_levels"]:
            column = columns[node["feature"]]
            near = node["near_rows"]
            low = value_at(column, near[0])
            high = value_at(column, near[1])
            node["threshold"] = threshold_between(low, high)
            node["below"] = low
            node["above"] = high
            is_sound &= low < high or (low == low and high != high)
    return is_sound
