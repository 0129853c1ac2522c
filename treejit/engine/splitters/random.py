"""Extra trees: each numeric feature has one threshold, drawn at random, and needs no sorting."""

import numpy as np

from treejit._jit import Floats, Indices, Record, helper
from treejit._jit.lanes import (
    N_LANES,
    bits_of,
    count_bits,
    highest,
    lane_numbers,
    larger,
    lowest,
    smaller,
    splat,
)
from treejit._jit.vectors import load, load_or, store_chosen
from treejit.data.columns import read_values
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.seeds import draw_between, feature_seed
from treejit.engine.statistics import ROWS
from treejit.engine.store import nearest
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import Workspace


@helper
def _move_up_to(
    threshold: float, values: Floats, start: int, sample: Sample, search: Search, scratch: Indices
) -> int:
    """Send left the rows up to a threshold, or the missing ones if that is NaN. Return one."""
    n_chosen, wants_gaps = 0, threshold != threshold
    for i in range(0, len(values), N_LANES):
        own = load_or(values, i, 0.0 if wants_gaps else np.nan)
        bits = bits_of(own != own) if wants_gaps else bits_of(own <= threshold)
        store_chosen(scratch, n_chosen, lane_numbers() + (start + i), bits)
        n_chosen += count_bits(bits)
    criterion.move_all_left(search, sample, scratch[:n_chosen])
    return np.int64(scratch[0])


@helper
def _consider_left(search: Search, order: int, position: int) -> None:
    to_beat = gain_to_beat(search.best, order)
    gain = criterion.gain(search, to_beat)
    if gain >= to_beat and criterion.is_allowed(search):
        consider(search.best, gain, order, position)


@helper
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider a drawn threshold, with missing values on either side or alone."""
    search, sorter = space.search, space.sorter
    rows, start = sample.rows[node["start"] : node["stop"]], np.int64(node["start"])
    read_values(nearest(space.store, column, len(rows)), rows, sorter.values)
    values, lows, highs, has_missing = sorter.values[: len(rows)], splat(np.inf), splat(-np.inf), 0
    for i in range(0, len(rows), N_LANES):
        own = load(sorter.values, i)
        lows, highs = smaller(lows, own), larger(highs, own)
        has_missing |= bits_of(own != own)
    low, high = lowest(lows), highest(highs)
    threshold = draw_between(low, high, feature_seed(node["seed"], order))
    if low < high:
        criterion.clear_left(search)
        position = _move_up_to(threshold, values, start, sample, search, sorter.buckets)
        here = order + ORDER_PER_ROW * int(search.left[ROWS])
        _consider_left(search, here, position)
        if has_missing:
            _move_up_to(np.nan, values, start, sample, search, sorter.buckets)
            _consider_left(search, here + 1, position)
    if has_missing and low <= high:
        criterion.clear_left(search)
        _move_up_to(high, values, start, sample, search, sorter.buckets)
        last = 0
        while values[last] != high:
            last += 1
        _consider_left(search, order + ORDER_PER_ROW * int(search.left[ROWS]), start + last)
    space.draws[column["place"]] = threshold
