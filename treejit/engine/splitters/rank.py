"""Forests: an exact search on ranks, which seldom sorts.

A node that draws few features gains little from its parent's histogram. Here it reads the ranks of
just those features, and `rank_means.py` or `rank_classes.py` searches them.
"""

import numpy as np

from treejit._jit import NONE, Indices, Record, Records, helper, inlined, kernel
from treejit._jit.lanes import N_LANES, gather, highest, larger, splat, store
from treejit.data.columns import value_at
from treejit.engine.ranks import rank_at, rank_reader
from treejit.engine.sample import Sample, part_of, weight_at
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import rank_by_counts, rank_values
from treejit.engine.splitters.keys import COUNT, EXCESS, KEY, MASS, Keys
from treejit.engine.splitters.presorted import search_list
from treejit.engine.splitters.rank_classes import is_quick, search_classes
from treejit.engine.splitters.rank_means import search_means
from treejit.engine.statistics import FIRST_SUM
from treejit.engine.workspace import RankWorkspace
from treejit.model.split import threshold_between


def prepare_node(space: RankWorkspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    """Write down where a node's ranks lie, its weights, and its excesses or its classes' ends."""
    keys, best, part = space.keys, space.search.best, part_of(sample, node)
    masses, excesses, state, targets = keys.rows[MASS], keys.rows[EXCESS], keys.state, part.targets
    stride = rank_reader(space.store, space.store.columns[0], len(targets))[1]
    offsets, rows = keys.offsets, part.rows
    for i in range(len(rows)):
        offsets[i] = stride * np.int64(rows[i])
    for i in range(N_LANES):  # spare lanes repeat a row
        offsets[np.uint64(len(rows) + i)] = offsets[0]
    if best["mean_factor"]:
        centre, shift, rise, fall = best["centre"], best["shift"], 1e-300, 1e-300
        for i in range(len(targets)):
            deviation = targets[i] - centre - shift
            masses[i], excesses[i] = weight_at(part, i), weight_at(part, i) * deviation
            rise, fall = max(rise, deviation), max(fall, -deviation)
        state["rise"], state["fall"] = rise, fall
    else:
        place = np.int64(0)
        for i in range(len(targets)):
            place += i > 0 and targets[i] != targets[i - 1]
            masses[i], keys.class_ends[np.uint64(place), 1] = weight_at(part, i), i + 1
        state["n_classes"] = place + 1
        for i in range(place + 1):
            keys.class_ends[i, 0] = FIRST_SUM + targets[np.uint64(keys.class_ends[i, 1] - 1)]


@inlined
def _gather(space: RankWorkspace, column: Record, n_rows: int) -> bool:
    """Read one feature's keys, and say whether they differ."""
    keys, state = space.keys, space.keys.state
    address, _, mask = rank_reader(space.store, column, n_rows)
    own, negated = keys.rows[KEY], splat(-np.inf)
    high = zero = splat(0.0)
    for block in range((n_rows + N_LANES - 1) // N_LANES):
        ranks = gather(keys.offsets, block, address, mask)
        store(own, block, ranks)
        negated, high = larger(negated, zero - ranks), larger(high, ranks)
    state["low"], state["high"], state["missing"][COUNT] = -highest(negated), highest(high), 0.0
    is_varied = state["low"] < state["high"]
    if is_varied and state["high"] == space.store.n_distinct[column["place"]]:
        _sum_missing(keys, n_rows)
    return is_varied


@helper
def _sum_missing(keys: Keys, n_rows: int) -> None:
    rows, state, count, mass, excess, high = keys.rows, keys.state, 0.0, 0.0, 0.0, 0.0
    for i in range(n_rows):
        is_missing = rows[KEY, i] == state["high"]
        high = max(high, rows[KEY, i] * (not is_missing))
        count, mass = count + is_missing, mass + is_missing * rows[MASS, i]
        excess += is_missing * rows[EXCESS, i]
        rows[KEY, i] = np.inf if is_missing else rows[KEY, i]
    missing, state["high"] = state["missing"], high
    missing[COUNT], missing[MASS], missing[EXCESS] = count, mass, excess


@helper
def _search_sorted(space: RankWorkspace, sample: Sample, node: Record, order: int) -> None:
    sorter, own, state = space.sorter, space.keys.rows[KEY], space.keys.state
    entries, low = sorter.entries[: node["stop"] - node["start"]], state["low"]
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
    search, keys, rows = space.search, space.keys, sample.rows[node["start"] : node["stop"]]
    if not _gather(space, column, len(rows)):
        return
    best, keys.state["order"] = search.best, order
    is_plain = not best["has_extreme_weights"] and best["tied_gain"] == -np.inf
    if is_plain and best["mean_factor"]:
        search_means(search, keys, len(rows), space.sorter)
    elif is_plain and best["is_below_excess"] and is_quick(keys, len(rows)):
        search_classes(search, keys, len(rows))
    else:
        _search_sorted(space, sample, node, order)


def note_cut(space: RankWorkspace, sample: Sample, node: Record, column: Record, cut: int) -> None:
    """Until `centre_thresholds`, a node's threshold is the last rank that goes left."""
    reader = rank_reader(space.store, column, np.int64(1))
    node["threshold"] = ~cut if cut < 0 else rank_at(reader, sample.rows[cut])


def route(space: RankWorkspace, column: Record, rows: Indices, node: Record) -> None:
    """Flag left-going rows in `sorter.buckets`, and note the two rows next to the threshold."""
    ranks, goes_left, cut = space.store, space.sorter.buckets, np.int64(node["threshold"])
    reader, missing = rank_reader(ranks, column, len(rows)), ranks.n_distinct[column["place"]]
    also_left, n_missing = missing if node["missing_left"] else NONE, 0
    # A rank's distance past the cut goes above its row. Unsigned, those on the left are largest.
    below, above = np.uint64(0), ~np.uint64(0)
    for i in range(len(rows)):
        rank = rank_at(reader, rows[i])
        entry = np.uint64(np.int64(rank - cut - 1) << 32 | np.int64(rows[i]))
        below, above = max(below, entry), min(above, entry)
        goes_left[i] = (rank <= cut) | (rank == also_left)
        n_missing += rank == missing
    node["near_rows"][0], node["near_rows"][1] = np.uint32(below), np.uint32(above)
    node["saw_missing"] = n_missing > 0


@kernel
def centre_thresholds(columns: Records, nodes: Records) -> bool:
    """Put each threshold between its two rows' values. False if the table has been edited.

    This waits until the tree is grown, so that its many cache misses overlap.
    """
    is_sound = True
    for node in nodes:
        if node["left"] != NONE and not columns[node["feature"]]["n_levels"]:
            column, near = columns[node["feature"]], node["near_rows"]
            low, high = value_at(column, near[0]), value_at(column, near[1])
            node["threshold"], node["margin"] = threshold_between(low, high)
            is_sound &= low < high or (low == low and high != high)
    return is_sound
