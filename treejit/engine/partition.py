"""Carrying out a split: sending rows to the children, and starting the children."""

import numpy as np

from treejit._jit import NONE, Floats, Indices, Ints, Record, helper, inlined
from treejit._jit.lanes import (
    N_LANES,
    bits_of,
    count_bits,
    first_bit,
    highest,
    larger,
    lowest,
    smaller,
    splat,
    where,
)
from treejit._jit.vectors import copy_into, load, load_or, store, store_chosen
from treejit.data.columns import read_values, value_at
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import Sorter
from treejit.engine.splitters import histogram
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.store import nearest
from treejit.engine.workspace import Workspace
from treejit.model.split import midpoint


def note_cut(space: Workspace, sample: Sample, node: Record, column: Record, cut: int) -> None:
    """Give a node the winning cut. Any value between the two sides will do until it is routed."""
    row = NONE if cut < 0 else np.int64(sample.rows[cut])
    own = nearest(space.store, column, node["stop"] - node["start"])
    node["threshold"] = space.store.bins.edges[~cut] if cut < 0 else value_at(own, row)
    node["near_bins"][0] = NONE
    if space.search.best["is_random"]:
        # If the last value on the left is past the drawn threshold, the winner was the other
        # candidate: all values left, and only the missing ones right.
        drawn = space.draws[column["place"]]
        node["threshold"] = drawn if node["threshold"] <= drawn else np.inf
    if node["slot"] != NONE:
        histogram.note_near_bins(space, column["binned"], cut, row, node)


@inlined
def _route_by_bin(space: Workspace, place: int, rows: Indices, node: Record) -> tuple[int, int]:
    """Flag rows by their bins, which are far smaller to read than their values.

    Lists, in `sorter.entries`, the rows whose values are still needed: those of a mixed bin next
    to the threshold, and one of a pure bin. Returns their number, and whether any row is missing.
    """
    bins = space.store.bins
    sorter = space.sorter
    by_row = bins.by_feature[place]
    codes = sorter.buckets[: len(rows)]
    first = bins.starts[place]
    for i in range(len(rows)):  # a loop of its own keeps many cache misses in flight
        codes[i] = by_row[rows[i]]
    low = np.int64(node["near_bins"][0])
    high = np.int64(node["near_bins"][1])
    missing = np.int64(bins.starts[place + 1] - first) - 1
    wanted_low = low
    wanted_high = high
    also_left = missing if node["missing_left"] else NONE
    n_near = saw_missing = 0
    for start in range(0, len(rows), N_LANES):
        own = load_or(codes, start, missing + 1)
        store(sorter.flags, start, where((own <= low) | (own == also_left), splat(1), 0))
        saw_missing |= bits_of(own == missing)
        bits = bits_of((own == wanted_low) | (own == wanted_high))
        while bits:
            i = start + first_bit(bits)
            bits = bits & bits - 1
            sorter.entries[n_near], n_near, code = i, n_near + 1, np.int64(codes[i])
            if not bins.is_mixed[first + code]:
                wanted_low = NONE if code == low else wanted_low
                wanted_high = NONE if code == high else wanted_high
    return n_near, saw_missing


def route_by_value(space: Workspace, column: Record, rows: Indices, node: Record) -> None:
    """Flag left-going rows in `sorter.flags`, and centre the threshold unless it was drawn."""
    sorter = space.sorter
    cut = node["threshold"]
    is_binned = node["near_bins"][0] != NONE
    values = sorter.values[: len(rows)]
    goes_left = sorter.flags
    saw_missing = 0
    if is_binned:
        n_near, saw_missing = _route_by_bin(space, column["binned"], rows, node)
        values = values[:n_near]
        goes_left = sorter.buckets
        for i in range(n_near):
            goes_left[i] = rows[np.uint64(sorter.entries[i])]
        read_values(column, goes_left[:n_near], sorter.values)
    else:
        read_values(nearest(space.store, column, len(rows)), rows, sorter.values)
    lows = splat(-np.inf)
    highs = splat(np.inf)
    saw_above = 0
    for_missing = int(node["missing_left"])
    for i in range(0, len(values), N_LANES):
        own = load_or(values, i, -np.inf)
        is_below = own <= cut
        is_above = own > cut
        lows = where(is_below, larger(lows, own), lows)
        highs = where(is_above, smaller(highs, own), highs)
        store(goes_left, i, where(own == own, where(is_below, splat(1), 0), for_missing))
        saw_missing = saw_missing | bits_of(own != own)
        saw_above = saw_above | bits_of(is_above)
    for i in range(len(values) * is_binned):
        sorter.flags[np.uint64(sorter.entries[i])] = goes_left[i]
    low = highest(lows)
    high = lowest(highs)
    threshold = cut if space.search.best["is_random"] else midpoint(low, high)
    node["threshold"] = threshold if saw_above else np.inf
    node["below"] = low
    node["above"] = high if saw_above else np.nan
    node["saw_missing"] = saw_missing > 0


@helper
def route_by_level(
    space: Workspace, column: Record, rows: Indices, node: Record, subset: Ints
) -> None:
    """Flag left-going rows in `sorter.flags`, and take any missing level out of the subset."""
    sides = space.levels.sides
    goes_left = space.sorter.flags
    for entry in subset:
        sides[entry >> 1] = entry & 1
    missing = float(column["n_levels"])
    for i in range(len(rows)):
        value = value_at(column, rows[i])
        goes_left[i] = sides[np.uint32(value if value < missing else missing)]
    last = subset[len(subset) - 1]
    node["threshold"] = np.nan
    node["missing_left"] = last & 1
    node["saw_missing"] = last >> 1 == column["n_levels"]
    node["n_levels"] -= node["saw_missing"]


@inlined
def _move_eight(array: Floats, start: int, n_left: int, right: Floats, bits: int) -> None:
    own = load(array, start)
    store_chosen(array, n_left, own, bits)
    store_chosen(right, start - n_left, own, ~bits)


@helper
def move_rows(part: Sample, sorter: Sorter) -> int:
    """Put the rows flagged in `sorter.flags` first, in order, and return their number."""
    rows = part.rows
    targets = part.targets
    weights = part.weights
    goes_left = sorter.flags
    n_left = 0
    n_whole = len(rows) - len(rows) % N_LANES
    for i in range(0, n_whole, N_LANES):
        bits = bits_of(load(goes_left, i) != 0)
        _move_eight(rows, i, n_left, sorter.buckets, bits)
        _move_eight(targets, i, n_left, sorter.values, bits)
        if len(weights):
            _move_eight(weights, i, n_left, sorter.spare_values, bits)
        n_left += count_bits(bits)
    for i in range(n_whole, len(rows)):  # writing to both sides avoids an unpredictable branch
        here = np.uint64(i)
        left = np.uint64(n_left)
        right = np.uint64(i - n_left)
        rows[left] = sorter.buckets[right] = rows[here]
        targets[left] = sorter.values[right] = targets[here]
        if len(weights):
            weights[left] = sorter.spare_values[right] = weights[here]
        n_left += np.int64(goes_left[here])
    copy_into(rows[n_left:], sorter.buckets)
    copy_into(targets[n_left:], sorter.values)
    copy_into(weights[n_left:], sorter.spare_values)
    return n_left


@helper
def start_node(
    part: Sample, node: Record, stats: Floats, params: GrowthParams, search: Search
) -> None:
    """Start a node from its rows: its statistics and cost, and whether the limits let it split."""
    stats[ROWS] = len(part.rows)
    search.in_force[0] = 0  # a tie-break may have left the other criterion
    search.best["has_whole_weights"] = params.has_whole_weights
    criterion.measure(search, part, node, stats)
    node["left"] = node["feature"] = node["slot"] = NONE
    node["n_levels"], node["weight"] = 0, stats[WEIGHT]
    node["below"] = node["above"] = np.nan
    node["missing_left"] = node["saw_missing"] = False
    node["is_open"] = (
        node["squared_range"] > 0.0
        and node["depth"] < params.max_depth
        and len(part.rows) >= max(params.min_split_rows, 2 * params.min_leaf_rows)
        and stats[WEIGHT] >= 2 * params.min_leaf_weight
    )
