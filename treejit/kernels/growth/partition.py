"""Carrying out a split: sending rows to the children, and summing the children up."""

import numpy as np

from treejit.kernels.columns import read_values, value_at, weight_at
from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    FIRST_CLASS,
    NONE,
    ROWS,
    SQUARES,
    SUM,
    WEIGHT,
    Bins,
    Flags,
    Floats,
    Indices,
    Ints,
    Record,
    Rules,
    Sample,
    Search,
    Sorter,
)
from treejit.kernels.search.criteria import cost_of

_ASIDE = np.array([0.0, np.inf])


@inlined
def _midpoint(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inlined
def _route_by_bin(
    bins: Bins, place: int, rows: Indices, node: Record, sorter: Sorter
) -> tuple[int, int]:
    """Flag rows by their bins, which are far smaller to read than their values.

    Lists, in `sorter.entries`, the rows whose values are still needed: those of a mixed bin next
    to the threshold, and one of a pure bin. Returns their number and that of the missing rows.
    """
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


@helper
def route_by_value(
    column: Record, bins: Bins, rows: Indices, node: Record, is_drawn: bool, sorter: Sorter
) -> bool:
    """Flag left-going rows in `sorter.buckets`, and say if any is missing.

    The threshold is centred between its neighbours, unless it was drawn at random.
    """
    values, near, goes_left, cut = sorter.values, sorter.entries, sorter.buckets, node["threshold"]
    if node["near_bins"][0] != NONE:
        n_near, n_missing = _route_by_bin(bins, column["binned"], rows, node, sorter)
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
    threshold = cut if is_drawn else _midpoint(low, high)
    threshold = node["threshold"] = threshold if n_above else np.inf
    node["margin"] = min(threshold - low, high - threshold)
    return n_missing > 0


@helper
def route_by_level(
    column: Record, rows: Indices, node: Record, subset: Ints, sides: Flags, goes_left: Indices
) -> bool:
    """Flag left-going rows in `goes_left`, and say if any is missing."""
    for entry in subset:
        sides[entry >> 1] = entry & 1
    missing = float(column["n_levels"])
    for i in range(len(rows)):
        value = value_at(column, rows[i])
        goes_left[i] = sides[np.uint32(value if value < missing else missing)]
    last = subset[len(subset) - 1]
    node["threshold"], node["missing_left"] = np.nan, last & 1
    return last >> 1 == column["n_levels"]


@helper
def move_rows(part: Sample, start: int, sorter: Sorter) -> int:
    """Put the flagged rows first, keeping their order, and return the position after them.

    Each flag in `sorter.buckets` is replaced by the row's new position.
    """
    moves, n_rows = sorter.buckets, len(part.rows)
    n_left = 0
    for i in range(n_rows):
        n_left += moves[i]
    n_gone_left = 0
    for i in range(n_rows):
        goes_left = np.int64(moves[i])
        place = np.uint64(n_gone_left if goes_left else n_left + i - n_gone_left)
        n_gone_left += goes_left
        moves[i] = start + np.int64(place)
        sorter.entries[place], sorter.values[place] = part.rows[i], part.targets[i]
        if len(part.weights):
            sorter.spare_values[place] = part.weights[i]
    for i in range(n_rows):
        part.rows[i], part.targets[i] = sorter.entries[i], sorter.values[i]
    for i in range(len(part.weights)):
        part.weights[i] = sorter.spare_values[i]
    return start + n_left


@inlined
def _sum_up_values(part: Sample, node: Record, tally: Floats) -> None:
    first = low = high = part.targets[0]
    weight = total = 0.0
    for i in range(len(part.targets)):
        target = part.targets[i]
        low, high = min(low, target), max(high, target)
        weight += weight_at(part, i)
        total += weight_at(part, i) * target
    centre = total / weight if low < high else first
    residue = squares = 0.0
    for i in range(len(part.targets)):
        deviation = part.targets[i] - centre
        residue += weight_at(part, i) * deviation
        squares += weight_at(part, i) * deviation * deviation
    tally[WEIGHT], tally[SQUARES], tally[SUM] = weight, squares, residue
    node["centre"], node["reach"] = centre, (high - low) ** 2


@inlined
def _sum_up_classes(part: Sample, node: Record, tally: Floats) -> None:
    for k in range(WEIGHT, len(tally)):
        tally[k] = 0.0
    if len(tally) == FIRST_CLASS + 2:  # in registers, which is several times faster
        zeros = ones = 0.0
        for i in range(len(part.targets)):
            zeros += weight_at(part, i) * (1.0 - part.targets[i])
            ones += weight_at(part, i) * part.targets[i]
        tally[FIRST_CLASS], tally[SUM] = zeros, ones
    else:
        for i in range(len(part.targets)):
            tally[np.uint64(FIRST_CLASS + np.int64(part.targets[i]))] += weight_at(part, i)
    n_classes = 0
    for k in range(FIRST_CLASS, len(tally)):
        tally[WEIGHT] += tally[k]
        n_classes += tally[k] > 0.0
    node["centre"], node["reach"] = 0.0, n_classes > 1


@inlined
def measure(part: Sample, node: Record, tally: Floats, rules: Rules, search: Search) -> None:
    """Work out a node's tally, cost and reach."""
    if rules.n_classes:
        _sum_up_classes(part, node, tally)
    else:
        _sum_up_values(part, node, tally)
    node["cost"] = cost_of(tally, rules.criterion)


@inlined
def hand_down_limits(search: Search, direction: int, parent: Floats, children: Floats) -> None:
    """Give two children the range that their values must keep. Ordinary searches have none."""


@helper
def sum_up(part: Sample, node: Record, tally: Floats, rules: Rules, search: Search) -> None:
    """Start a node from its rows: its tally and cost, and whether the limits let it split."""
    tally[ROWS] = len(part.rows)
    measure(part, node, tally, rules, search)
    node["left"] = node["feature"] = node["slot"] = NONE
    node["n_levels"] = 0
    node["is_open"] = (
        node["reach"] > 0.0
        and node["depth"] < rules.max_depth
        and len(part.rows) >= max(rules.min_split_rows, 2 * rules.min_leaf_rows)
        and tally[WEIGHT] >= 2 * rules.min_leaf_weight
    )
