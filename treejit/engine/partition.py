"""Carrying out a split: sending rows to the children, and starting the children.

A split takes two passes over the node's rows. *Routing* sets a flag in `sorter.flags` for each row
that goes left. `move_rows` then reorders the node's range of the sample, so that the left child's
rows come first and the right child's follow, each in the order that they had.

Loops that step by `N_LANES` handle eight rows at once, in the *lanes* of a vector (see
`_jit/lanes.py`). `bits_of` turns eight comparisons into the bits of one integer.
"""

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
from treejit.engine.store import quickest_copy
from treejit.engine.workspace import Workspace
from treejit.model.split import midpoint


def record_cut(space: Workspace, sample: Sample, node: Record, column: Record, cut: int) -> None:
    """Give a node a threshold for the winning cut. Routing will centre it between the sides."""
    if cut < 0:  # after a bin
        row = NONE
        node["threshold"] = space.store.bins.edges[~cut]
    else:  # after the row at a sample position
        row = np.int64(sample.rows[cut])
        source = quickest_copy(space.store, column, node["stop"] - node["start"])
        node["threshold"] = value_at(source, row)
    node["bin_below"] = NONE
    if space.search.limits["is_random"]:
        # If the last value on the left is past the drawn threshold, the winner was the other
        # candidate: all values left, and only the missing ones right.
        drawn = space.draws[column["place"]]
        node["threshold"] = drawn if node["threshold"] <= drawn else np.inf
    if node["slot"] != NONE:
        histogram.record_near_bins(space, column["binned"], cut, row, node)


# Bins are an eighth the size of values, so more of them stay in cache. Routing by them saves 10 to
# 12% of a fit on a million rows.
@inlined
def _route_by_bin(space: Workspace, place: int, rows: Indices, node: Record) -> tuple[int, int]:
    """Flag left-going rows by their bins, and list the few rows whose values are still needed.

    Those are the *near* rows, in the bins next to the threshold: all the rows of a mixed bin, and
    one row of a bin that holds one value. Their offsets in the node go in `sorter.entries`.
    Returns their number, and whether any row's value is missing.
    """
    bins = space.store.bins
    sorter = space.sorter
    code_of_row = bins.by_feature[place]
    codes = sorter.buckets[: len(rows)]
    first_bin = bins.starts[place]
    for i in range(len(rows)):  # a loop of its own keeps many cache misses in flight
        codes[i] = code_of_row[rows[i]]

    below = np.int64(node["bin_below"])
    above = np.int64(node["bin_above"])
    missing = np.int64(bins.starts[place + 1] - first_bin) - 1
    also_left = missing if node["missing_left"] else NONE
    wanted_below = below
    wanted_above = above
    n_near = 0
    saw_missing = 0
    for start in range(0, len(rows), N_LANES):
        block = load_or(codes, start, missing + 1)  # spare lanes match no bin
        goes_left = (block <= below) | (block == also_left)
        store(sorter.flags, start, where(goes_left, splat(1), 0))
        saw_missing |= bits_of(block == missing)
        near_bits = bits_of((block == wanted_below) | (block == wanted_above))
        while near_bits:
            i = start + first_bit(near_bits)
            near_bits &= near_bits - 1  # clears the lowest bit
            sorter.entries[n_near] = i
            n_near += 1
            code = np.int64(codes[i])
            if not bins.is_mixed[first_bin + code]:  # one row tells the value of the whole bin
                wanted_below = NONE if code == below else wanted_below
                wanted_above = NONE if code == above else wanted_above
    return n_near, saw_missing


def route_by_value(space: Workspace, column: Record, rows: Indices, node: Record) -> None:
    """Flag left-going rows in `sorter.flags`, and centre the threshold unless it was drawn."""
    sorter = space.sorter
    threshold = node["threshold"]
    is_binned = node["bin_below"] != NONE

    # Read the values of all the rows, or of just the near rows if bins can route the others.
    if is_binned:
        n_values, saw_missing = _route_by_bin(space, column["binned"], rows, node)
        near_rows = sorter.buckets[:n_values]
        for i in range(n_values):
            near_rows[i] = rows[np.uint64(sorter.entries[i])]
        read_values(column, near_rows, sorter.values)
        flags = sorter.buckets
    else:
        n_values = len(rows)
        saw_missing = 0
        read_values(quickest_copy(space.store, column, n_values), rows, sorter.values)
        flags = sorter.flags
    values = sorter.values[:n_values]

    # Flag those rows, and find the values next to the threshold on each side.
    greatest_below = splat(-np.inf)
    least_above = splat(np.inf)
    saw_above = 0
    flag_of_missing = int(node["missing_left"])
    for i in range(0, len(values), N_LANES):
        block = load_or(values, i, -np.inf)
        is_below = block <= threshold
        is_above = block > threshold
        greatest_below = where(is_below, larger(greatest_below, block), greatest_below)
        least_above = where(is_above, smaller(least_above, block), least_above)
        is_present = block == block  # only NaN differs from itself
        flag_of_present = where(is_below, splat(1), 0)
        store(flags, i, where(is_present, flag_of_present, flag_of_missing))
        saw_missing |= bits_of(block != block)
        saw_above |= bits_of(is_above)
    if is_binned:
        for i in range(len(values)):
            sorter.flags[np.uint64(sorter.entries[i])] = flags[i]

    below = highest(greatest_below)
    above = lowest(least_above)
    if not saw_above:  # only missing values go right
        node["threshold"] = np.inf
        above = np.nan
    elif not space.search.limits["is_random"]:
        node["threshold"] = midpoint(below, above)
    node["below"] = below
    node["above"] = above
    node["saw_missing"] = saw_missing > 0


@helper
def route_by_level(
    space: Workspace, column: Record, rows: Indices, node: Record, subset: Ints
) -> None:
    """Flag left-going rows in `sorter.flags`, and take any missing level out of the subset.

    `subset` holds 2 * code + goes left, for each level in the node. The missing level is last.
    """
    sides = space.levels.sides
    goes_left = space.sorter.flags
    for level in subset:
        sides[level >> 1] = level & 1
    missing = float(column["n_levels"])
    for i in range(len(rows)):
        value = value_at(column, rows[i])
        code = np.uint32(value if value < missing else missing)  # NaN is not less
        goes_left[i] = sides[code]
    last = subset[len(subset) - 1]
    node["threshold"] = np.nan
    node["missing_left"] = last & 1  # means nothing unless the last level is the missing one
    node["saw_missing"] = last >> 1 == column["n_levels"]
    if node["saw_missing"]:
        node["n_levels"] -= 1


@inlined
def _move_eight(array: Floats, start: int, n_left: int, spare: Floats, left_bits: int) -> None:
    """Move eight items: the left-going ones to `array[n_left:]`, and the others to `spare`."""
    block = load(array, start)
    store_chosen(array, n_left, block, left_bits)
    store_chosen(spare, start - n_left, block, ~left_bits)


@helper
def move_rows(node_sample: Sample, sorter: Sorter) -> int:
    """Put the rows flagged in `sorter.flags` first, in order, and return their number.

    Left-going rows close up in place. The others wait in the sorter's arrays, and are copied back.
    """
    rows = node_sample.rows
    targets = node_sample.targets
    weights = node_sample.weights
    goes_left = sorter.flags
    n_left = 0
    n_in_lanes = len(rows) - len(rows) % N_LANES
    for i in range(0, n_in_lanes, N_LANES):
        bits = bits_of(load(goes_left, i) != 0)
        _move_eight(rows, i, n_left, sorter.buckets, bits)
        _move_eight(targets, i, n_left, sorter.values, bits)
        if len(weights):
            _move_eight(weights, i, n_left, sorter.spare_values, bits)
        n_left += count_bits(bits)
    for i in range(n_in_lanes, len(rows)):  # writing to both sides avoids an unpredictable branch
        here = np.uint64(i)
        left = np.uint64(n_left)
        right = np.uint64(i - n_left)
        row = rows[here]
        rows[left] = row
        sorter.buckets[right] = row
        target = targets[here]
        targets[left] = target
        sorter.values[right] = target
        if len(weights):
            weight = weights[here]
            weights[left] = weight
            sorter.spare_values[right] = weight
        n_left += np.int64(goes_left[here])

    copy_into(rows[n_left:], sorter.buckets)
    copy_into(targets[n_left:], sorter.values)
    copy_into(weights[n_left:], sorter.spare_values)
    return n_left


@helper
def start_node(
    node_sample: Sample, node: Record, stats: Floats, params: GrowthParams, search: Search
) -> None:
    """Start a node from its rows: its statistics and cost, and whether the limits let it split."""
    stats[ROWS] = len(node_sample.rows)
    search.in_force[0] = 0  # a tie-break may have left the other criterion
    search.node["has_whole_weights"] = params.has_whole_weights
    criterion.summarise(search, node_sample, node, stats)
    node["left"] = NONE
    node["feature"] = NONE
    node["slot"] = NONE
    node["n_levels"] = 0
    node["weight"] = stats[WEIGHT]
    node["below"] = np.nan
    node["above"] = np.nan
    node["missing_left"] = False
    node["saw_missing"] = False
    node["unlisted_left"] = False
    node["is_open"] = (
        node["squared_range"] > 0.0  # the node is not pure
        and node["depth"] < params.max_depth
        and len(node_sample.rows) >= max(params.min_split_rows, 2 * params.min_leaf_rows)
        and stats[WEIGHT] >= 2 * params.min_leaf_weight
    )
