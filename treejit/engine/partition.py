"""Carrying out a split: sending rows to the children, and starting the children."""

import numpy as np

from treejit._jit import NONE, Floats, Indices, Ints, Record, helper, inlined
from treejit.data.columns import read_values, value_at
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import Sorter
from treejit.engine.splitters import histogram
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.workspace import Workspace
from treejit.model.split import midpoint

_ASIDE = np.array([0.0, np.inf])


def note_cut(space: Workspace, sample: Sample, node: Record, column: Record, cut: int) -> None:
    """Give a node the winning cut. Any value between the two sides will do until it is routed."""
    row = NONE if cut < 0 else np.int64(sample.rows[cut])
    node["threshold"] = space.store.bins.edges[~cut] if cut < 0 else value_at(column, row)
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
    to the threshold, and one of a pure bin. Returns their number and that of the missing rows.
    """
    bins, sorter = space.store.bins, space.sorter
    codes, goes_left, first = bins.by_feature[place], sorter.buckets, bins.starts[place]
    for i in range(len(rows)):  # a loop of its own keeps many cache misses in flight
        goes_left[i] = codes[rows[i]]
    low, high = np.int64(node["near_bins"][0]), np.int64(node["near_bins"][1])
    missing = np.int64(bins.starts[place + 1] - first) - 1
    wanted_low, wanted_high, missing_left = low, high, node["missing_left"]
    n_near = n_missing = 0
    for i in range(len(rows)):
        code = np.int64(goes_left[i])
        goes_left[i] = (code <= low) | ((code == missing) & missing_left)
        n_missing += code == missing
        if (code - wanted_low) * (code - wanted_high) == 0:  # one rare branch, not two
            sorter.entries[n_near] = i
            n_near += 1
            if not bins.is_mixed[first + code]:
                wanted_low = NONE if code == low else wanted_low
                wanted_high = NONE if code == high else wanted_high
    return n_near, n_missing


def route_by_value(space: Workspace, column: Record, rows: Indices, node: Record) -> None:
    """Flag left-going rows in `sorter.buckets`, and centre the threshold unless it was drawn."""
    values, near, goes_left = space.sorter.values, space.sorter.entries, space.sorter.buckets
    cut = node["threshold"]
    if node["near_bins"][0] != NONE:
        n_near, n_missing = _route_by_bin(space, column["binned"], rows, node)
    else:
        n_near, n_missing = len(rows), 0
        for i in range(n_near):
            near[i] = i
    read_values(column, rows, near[:n_near], values)
    low, high, missing_left, n_above = -np.inf, np.inf, node["missing_left"], 0
    for i in range(n_near):
        value = values[i]
        # Adding infinity sets a value aside without a branch, and a NaN compares false.
        below = value - _ASIDE[np.uint64(value > cut)]
        above = value + _ASIDE[np.uint64(value <= cut)]
        low, high = below if below > low else low, above if above < high else high
        goes_left[np.uint64(near[i])] = (value <= cut) | ((value != value) & missing_left)
        n_missing += value != value
        n_above += value > cut
    threshold = cut if space.search.best["is_random"] else midpoint(low, high)
    threshold = node["threshold"] = threshold if n_above else np.inf
    node["margin"], node["saw_missing"] = min(threshold - low, high - threshold), n_missing > 0


@helper
def route_by_level(
    space: Workspace, column: Record, rows: Indices, node: Record, subset: Ints
) -> None:
    """Flag left-going rows in `sorter.buckets`, and take any missing level out of the subset."""
    sides, goes_left = space.levels.sides, space.sorter.buckets
    for entry in subset:
        sides[entry >> 1] = entry & 1
    missing = float(column["n_levels"])
    for i in range(len(rows)):
        value = value_at(column, rows[i])
        goes_left[i] = sides[np.uint32(value if value < missing else missing)]
    last = subset[len(subset) - 1]
    node["threshold"], node["missing_left"] = np.nan, last & 1
    node["saw_missing"] = last >> 1 == column["n_levels"]
    node["n_levels"] -= node["saw_missing"]


@helper
def move_rows(part: Sample, sorter: Sorter) -> int:
    """Put the rows flagged in `sorter.buckets` first, in order, and return their number."""
    rows, targets, weights, goes_left = part.rows, part.targets, part.weights, sorter.buckets
    n_left = np.uint64(0)
    for i in range(len(rows)):  # writing to both sides avoids an unpredictable branch
        n_right = np.uint64(i) - n_left
        row, target = rows[i], targets[i]
        rows[n_left], targets[n_left] = row, target
        sorter.entries[n_right], sorter.values[n_right] = row, target
        if len(weights):
            weights[n_left] = sorter.spare_values[n_right] = weights[i]
        n_left += np.uint64(goes_left[i])
    rows, targets, weights = rows[n_left:], targets[n_left:], weights[n_left:]
    for i in range(len(rows)):
        rows[i], targets[i] = sorter.entries[i], sorter.values[i]
        if len(weights):
            weights[i] = sorter.spare_values[i]
    return np.int64(n_left)


@helper
def start_node(
    part: Sample, node: Record, stats: Floats, params: GrowthParams, search: Search
) -> None:
    """Start a node from its rows: its statistics and cost, and whether the limits let it split."""
    stats[ROWS] = len(part.rows)
    search.best["criterion"] = params.criterion  # a tie-break may have left another
    criterion.measure(search, part, node, stats)
    node["left"] = node["feature"] = node["slot"] = NONE
    node["n_levels"] = 0
    node["is_open"] = (
        node["squared_range"] > 0.0
        and node["depth"] < params.max_depth
        and len(part.rows) >= max(params.min_split_rows, 2 * params.min_leaf_rows)
        and stats[WEIGHT] >= 2 * params.min_leaf_weight
    )
