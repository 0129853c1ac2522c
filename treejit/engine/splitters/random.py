"""Extra trees: each numeric feature has one threshold, drawn at random, and needs no sorting."""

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
from treejit.engine.splitters.means import left_excess
from treejit.engine.statistics import ROWS, WEIGHT, size_factor
from treejit.engine.store import nearest
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import Workspace


@inlined
def _is_chosen(values: Floats, start: int, threshold: float) -> Lanes:
    """Which of eight values are up to a threshold, or missing if that is NaN."""
    if threshold == threshold:
        return load_or(values, start, np.nan) <= threshold
    own = load_or(values, start, 0.0)
    return own != own


@helper
def _move_up_to(
    threshold: float, values: Floats, start: int, sample: Sample, search: Search, scratch: Indices
) -> None:
    """Send left the rows that `_is_chosen` picks, of the node that begins at position `start`."""
    n_chosen = 0
    best = search.best
    left = search.left
    if not best["mean_factor"]:
        for i in range(0, len(values), N_LANES):
            bits = bits_of(_is_chosen(values, i, threshold))
            store_chosen(scratch, n_chosen, lane_numbers() + (start + i), bits)
            n_chosen += count_bits(bits)
        criterion.move_all_left(search, sample, scratch[:n_chosen])
        return
    weights = sums = splat(0.0)
    for i in range(0, len(values), N_LANES):
        is_chosen = _is_chosen(values, i, threshold)
        own = where(is_chosen, weights_from(sample, start + i), 0.0)
        deviations = load_or(sample.targets, start + i, 0.0) - best["centre"]
        weights = weights + own
        sums = where(is_chosen, sums + own * deviations, sums)
        n_chosen += count_bits(bits_of(is_chosen))
    left[ROWS], left[WEIGHT] = left[ROWS] + n_chosen, left[WEIGHT] + summed(weights)
    left[best["sum_place"]] += summed(sums) / best["sum_unit"]


@helper
def _consider_left(search: Search, order: int, values: Floats, last: float) -> None:
    """Name the split by a row whose value is `last`, the greatest or least on its left."""
    best = search.best
    left = search.left
    to_beat = gain_to_beat(search.best, order)
    if best["mean_factor"]:
        excess = left_excess(search)
        gain = (
            best["mean_factor"] * excess * excess * size_factor(left[WEIGHT], search.total[WEIGHT])
        )
    else:
        gain = criterion.gain(search, to_beat)
    if gain >= to_beat and criterion.is_allowed(search):
        for start in range(0, len(values), N_LANES):  # none has it if X was edited meanwhile
            bits = bits_of(load_or(values, start, np.nan) == last)
            if bits:
                consider(best, gain, order, best["start"] + start + first_bit(bits))
                break


@helper
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider a drawn threshold, with missing values on either side or alone."""
    search = space.search
    sorter = space.sorter
    rows = sample.rows[node["start"] : node["stop"]]
    start = np.int64(node["start"])
    read_values(nearest(space.store, column, len(rows)), rows, sorter.values)
    values = sorter.values[: len(rows)]
    lows = splat(np.inf)
    highs = splat(-np.inf)
    has_missing = 0
    for i in range(0, len(rows), N_LANES):
        own = load(sorter.values, i)
        lows = smaller(lows, own)
        highs = larger(highs, own)
        has_missing |= bits_of(own != own)
    low = lowest(lows)
    high = highest(highs)
    threshold = draw_between(low, high, feature_seed(node["seed"], order))
    if low < high:
        criterion.clear_left(search)
        _move_up_to(threshold, values, start, sample, search, sorter.buckets)
        here = order + ORDER_PER_ROW * int(search.left[ROWS])
        _consider_left(search, here, values, low)
        if has_missing:
            _move_up_to(np.nan, values, start, sample, search, sorter.buckets)
            _consider_left(search, here + 1, values, low)
    if has_missing and low <= high:
        criterion.clear_left(search)
        _move_up_to(high, values, start, sample, search, sorter.buckets)
        _consider_left(search, order + ORDER_PER_ROW * int(search.left[ROWS]), values, high)
    space.draws[column["place"]] = threshold
