"""The splitter for extra trees: one threshold for each feature, drawn at random, and no sorting."""

import numpy as np

from treejit._jit import Floats, Indices, Record, helper, inlined
from treejit._jit.lanes import (
    N_LANES,
    Lanes,
    bits_of,
    count_bits,
    first_bit,
    highest,
    lane_numbers,
    larger,
    lowest,
    smaller,
    splat,
    summed,
    where,
)
from treejit._jit.vectors import load, load_or, store_chosen
from treejit.data.columns import read_values
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, weights_from
from treejit.engine.search import Search
from treejit.engine.seeds import draw_between, feature_seed
from treejit.engine.splitters.means import left_residual_sum
from treejit.engine.statistics import ROWS, WEIGHT, size_factor
from treejit.engine.store import quickest_copy
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import Workspace


@inlined
def _is_chosen(values: Floats, start: int, threshold: float) -> Lanes:
    """Return which of eight values are at most a threshold; or for a NaN threshold, missing."""
    if np.isnan(threshold):
        block = load_or(values, start, 0.0)
        return block != block
    return load_or(values, start, np.nan) <= threshold


@helper
def _move_up_to(
    threshold: float, values: Floats, start: int, sample: Sample, search: Search, scratch: Indices
) -> None:
    """Send left the rows that `_is_chosen` picks, of the node that begins at position `start`."""
    n_chosen = 0
    if not search.traits["mean_factor"]:  # list the rows, for the criterion to sum
        for i in range(0, len(values), N_LANES):
            bits = bits_of(_is_chosen(values, i, threshold))
            store_chosen(scratch, n_chosen, lane_numbers() + (start + i), bits)
            n_chosen += count_bits(bits)
        criterion.move_all_left(search, sample, scratch[:n_chosen])
        return

    # One sum gives the gain (see `means.py`), and is made eight rows at a time.
    weight_sums = splat(0.0)
    target_sums = splat(0.0)
    for i in range(0, len(values), N_LANES):
        is_chosen = _is_chosen(values, i, threshold)
        weights = where(is_chosen, weights_from(sample, start + i), 0.0)
        deviations = load_or(sample.targets, start + i, 0.0) - search.node["centre"]
        weight_sums = weight_sums + weights
        target_sums = where(is_chosen, target_sums + weights * deviations, target_sums)
        n_chosen += count_bits(bits_of(is_chosen))
    left = search.left
    left[ROWS] += n_chosen
    left[WEIGHT] += summed(weight_sums)
    left[search.traits["sum_place"]] += summed(target_sums) / search.traits["sum_unit"]


@helper
def _consider_left(search: Search, order: int, values: Floats, left_value: float) -> None:
    """Consider the split in `search.left`, naming its cut by a row whose value is `left_value`.

    From that value, `partition.record_cut` tells whether the drawn threshold won.
    """
    best = search.best
    to_beat = gain_to_beat(best, order)
    mean_factor = search.traits["mean_factor"]
    if mean_factor:
        residual_sum = left_residual_sum(search)
        factor = size_factor(search.left[WEIGHT], search.total[WEIGHT])
        gain = mean_factor * residual_sum * residual_sum * factor
    else:
        gain = criterion.gain(search, to_beat)
    if gain >= to_beat and criterion.is_allowed(search):
        for start in range(0, len(values), N_LANES):  # no row has the value if X has been edited
            bits = bits_of(load_or(values, start, np.nan) == left_value)
            if bits:
                consider(best, gain, order, search.node["start"] + start + first_bit(bits))
                break


@helper
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider a drawn threshold with missing values on either side, and missing values alone."""
    search = space.search
    sorter = space.sorter
    rows = sample.rows[node["start"] : node["stop"]]
    start = np.int64(node["start"])
    read_values(quickest_copy(space.store, column, len(rows)), rows, sorter.values)
    values = sorter.values[: len(rows)]
    lows = splat(np.inf)
    highs = splat(-np.inf)
    has_missing = 0
    for i in range(0, len(rows), N_LANES):
        block = load(sorter.values, i)
        lows = smaller(lows, block)
        highs = larger(highs, block)
        has_missing |= bits_of(block != block)
    low = lowest(lows)
    high = highest(highs)
    threshold = draw_between(low, high, feature_seed(node["seed"], order))
    space.draws[column["place"]] = threshold

    if low < high:
        criterion.clear_left(search)
        _move_up_to(threshold, values, start, sample, search, sorter.buckets)
        cut_order = order + ORDER_PER_ROW * int(search.left[ROWS])
        _consider_left(search, cut_order, values, low)
        if has_missing:  # the same threshold, with the missing values on the left
            _move_up_to(np.nan, values, start, sample, search, sorter.buckets)
            _consider_left(search, cut_order + 1, values, low)
    if has_missing and low <= high:  # all the values on the left, and only missing ones right
        criterion.clear_left(search)
        _move_up_to(high, values, start, sample, search, sorter.buckets)
        cut_order = order + ORDER_PER_ROW * int(search.left[ROWS])
        _consider_left(search, cut_order, values, high)
