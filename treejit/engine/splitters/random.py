"""The splitter for extra trees: one threshold for each feature, drawn at random, and no sorting.

A feature's values are read into the node's table of rows (`keys.py`). A missing value stays NaN,
and so is at most no threshold.
"""

import numpy as np

from treejit._jit import NONE, Record, helper, inlined
from treejit._jit.lanes import (
    N_LANES,
    bits_of,
    count_bits,
    highest,
    lane_numbers,
    larger,
    lowest,
    running_sum,
    smaller,
    splat,
    summed,
    where,
)
from treejit._jit.vectors import load, store, store_chosen
from treejit.data.columns import values_at
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, sample_at
from treejit.engine.search import Search, is_large_enough
from treejit.engine.seeds import draw_between, feature_seed
from treejit.engine.settings import GrowthParams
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
from treejit.engine.statistics import ROWS, WEIGHT, size_factor
from treejit.engine.store import quickest_copy
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import RandomWorkspace

# The two cuts of a feature, as `ties.py` holds them:
_AT_DRAWN = 0
_AFTER_ALL = 1  # all the values go left, and only missing ones right


def prepare_node(
    space: RandomWorkspace, sample: Sample, params: GrowthParams, node: Record
) -> None:
    """Fill in a node's table of rows."""
    search = space.search
    node_sample = sample_at(sample, node)
    fill_rows(space.keys, search, node_sample, 1, 0.0)
    if _sums_by_class(search) and not search.traits["mean_factor"]:
        list_classes(space.keys, node_sample)


@inlined
def _sums_by_class(search: Search) -> bool:
    """Whether the rows lie class by class, and have whole weights, whose sums are exact."""
    return search.node["is_by_class"] and search.node["has_whole_weights"]


@inlined
def _count_left(search: Search, keys: Keys, n_rows: int, threshold: float) -> float:
    """Return how many rows are at most a threshold; or 1, if no limit needs the number."""
    if search.limits["min_rows"] <= 1.0:
        return 1.0
    counts = splat(0.0)
    for i in range(0, n_rows, N_LANES):
        counts = counts + where(
            load(keys.rows[KEY], i) <= threshold, load(keys.rows[COUNT], i), 0.0
        )
    return summed(counts)


@inlined
def _gain_by_means(search: Search, keys: Keys, n_rows: int, threshold: float) -> float:
    """Return the gain of a cut from one sum (see `means.py`), and weigh its left side."""
    table = keys.rows
    weights = splat(0.0)
    residual_sums = splat(0.0)
    for i in range(0, n_rows, N_LANES):
        goes_left = load(table[KEY], i) <= threshold
        weights = weights + where(goes_left, load(table[ROW_WEIGHT], i), 0.0)
        residual_sums = residual_sums + where(goes_left, load(table[RESIDUAL_SUM], i), 0.0)
    weight = summed(weights)
    residual_sum = summed(residual_sums) - weight * search.node["shift"]
    search.left[ROWS] = _count_left(search, keys, n_rows, threshold)
    search.left[WEIGHT] = weight
    factor = search.traits["mean_factor"] * size_factor(weight, search.total[WEIGHT])
    return factor * residual_sum * residual_sum


@inlined
def _weigh_classes_left(search: Search, keys: Keys, n_rows: int, threshold: float) -> None:
    """Put in `search.left` the weight of each class, whose rows lie together, up to a threshold."""
    table = keys.rows
    weights_so_far = keys.sums[ROW_WEIGHT]
    weights = splat(0.0)
    for i in range(0, n_rows, N_LANES):
        goes_left = load(table[KEY], i) <= threshold
        weights = running_sum(weights, where(goes_left, load(table[ROW_WEIGHT], i), 0.0))
        store(weights_so_far, i, weights)
    before = 0.0
    for i in range(keys.state["n_classes"]):
        after = weights_so_far[np.uint64(keys.class_ends[i, 1] - 1)]
        search.left[np.uint64(keys.class_ends[i, 0])] = after - before
        before = after
    search.left[ROWS] = _count_left(search, keys, n_rows, threshold)
    search.left[WEIGHT] = before


@helper
def _move_left(space: RandomWorkspace, sample: Sample, node: Record, threshold: float) -> None:
    """Have the criterion send left the rows up to a threshold, which serves any criterion."""
    positions = space.sorter.buckets
    n_left = 0
    for i in range(0, node["stop"] - node["start"], N_LANES):
        block = lane_numbers() + (node["start"] + i)
        bits = bits_of((load(space.keys.rows[KEY], i) <= threshold) & (block < node["stop"]))
        store_chosen(positions, n_left, block, bits)
        n_left += count_bits(bits)
    criterion.move_all_left(space.search, sample, positions[:n_left])


@inlined
def _try_cut(
    space: RandomWorkspace, sample: Sample, node: Record, threshold: float, order: int, cut: int
) -> None:
    """Consider the split that sends left the rows whose keys are at most a threshold."""
    search = space.search
    keys = space.keys
    n_rows = np.int64(node["stop"] - node["start"])
    to_beat = gain_to_beat(search.best, order)
    breaks_ties = search.in_force[0] != 0  # the table was filled for the first criterion
    if search.traits["mean_factor"] and not breaks_ties:
        gain = _gain_by_means(search, keys, n_rows, threshold)
        if gain >= to_beat and is_large_enough(search):
            consider(search.best, gain, order, cut)
        return

    criterion.clear_left(search)
    if _sums_by_class(search):
        _weigh_classes_left(search, keys, n_rows, threshold)
    else:
        _move_left(space, sample, node, threshold)
    gain = criterion.gain(search, to_beat)
    if gain >= to_beat and criterion.is_allowed(search):
        consider(search.best, gain, order, cut)


@helper
def _try_with_missing(
    space: RandomWorkspace,
    sample: Sample,
    node: Record,
    low: float,
    high: float,
    order: int,
    drawn: float,
) -> None:
    """Consider the missing values alone on the right, and then left of the drawn threshold."""
    values = space.keys.rows[KEY]
    for missing_left in range(2 if low < high else 1):
        if missing_left:
            for i in range(0, node["stop"] - node["start"], N_LANES):
                block = load(values, i)
                store(values, i, where(block == block, block, -np.inf))
        threshold = drawn if missing_left else high
        cut_order = order + 1 if missing_left else order + ORDER_PER_ROW
        cut = _AT_DRAWN if missing_left else _AFTER_ALL
        _try_cut(space, sample, node, threshold, cut_order, cut)


@inlined
def search_feature(
    space: RandomWorkspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider a drawn threshold with missing values on either side, and missing values alone."""
    keys = space.keys
    if was_constant(keys, column, node):
        return
    n_rows = node["stop"] - node["start"]
    source = quickest_copy(space.store, column, n_rows)
    lows = splat(np.inf)
    highs = splat(-np.inf)
    is_missing = lows != lows
    for i in range(0, n_rows, N_LANES):
        values = values_at(source, load(keys.offsets, i))
        store(keys.rows[KEY], i, values)
        lows = smaller(lows, values)
        highs = larger(highs, values)
        is_missing = is_missing | (values != values)
    low = lowest(lows)
    high = highest(highs)
    has_missing = bits_of(is_missing) != 0 and low <= high  # beside some that are present
    if not (low < high or has_missing):
        note_constant(keys, column, node)
        return

    drawn = draw_between(low, high, feature_seed(node["seed"], order))
    space.draws[np.uint64(column["place"])] = drawn
    if low < high:
        _try_cut(space, sample, node, drawn, order, _AT_DRAWN)
    if has_missing:
        _try_with_missing(space, sample, node, low, high, order, drawn)


def record_cut(
    space: RandomWorkspace, sample: Sample, node: Record, column: Record, cut: int
) -> None:
    """Give a node the threshold of the winning cut."""
    node["threshold"] = space.draws[column["place"]] if cut == _AT_DRAWN else np.inf
    node["bin_below"] = NONE
