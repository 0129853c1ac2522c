"""Extra trees: each numeric feature offers one threshold, drawn at random, and needs no sorting."""

import numpy as np

from treejit.kernels.columns import value_at
from treejit.kernels.compiler import helper
from treejit.kernels.layout import ROWS, Floats, Ints, Record, Sample, Search, Sorter
from treejit.kernels.search.contest import ORDER_PER_ROW, gain_to_beat, offer
from treejit.kernels.search.criteria import clear_left, gain_of, is_allowed, move_all_left
from treejit.kernels.seeds import draw_between, feature_seed


@helper
def _move_up_to(
    threshold: float, values: Floats, start: int, sample: Sample, search: Search, room: Ints
) -> int:
    """Send left the rows up to a threshold, or the missing ones if that is NaN. Return one."""
    n_chosen, wants_gaps = np.uint64(0), threshold != threshold
    for i in range(len(values)):
        room[n_chosen] = start + i
        n_chosen += np.uint64(values[i] != values[i] if wants_gaps else values[i] <= threshold)
    move_all_left(search, sample, room[:n_chosen])
    return room[0]


@helper
def _offer_left(search: Search, order: int, position: int) -> None:
    bar = gain_to_beat(search.contest, order)
    gain = gain_of(search, bar)
    if gain >= bar and is_allowed(search):
        offer(search.contest, gain, order, position)


@helper
def offer_random_cut(
    column: Record, sample: Sample, node: Record, search: Search, order: int, sorter: Sorter
) -> float:
    """Offer a drawn threshold, with missing values on either side or alone, and return it."""
    rows, start = sample.rows[node["start"] : node["stop"]], np.int64(node["start"])
    values, low, high, n_missing = sorter.values[: len(rows)], np.inf, -np.inf, 0
    for i in range(len(rows)):
        value = values[i] = value_at(column, rows[i])
        low, high = value if value < low else low, value if value > high else high
        n_missing += value != value
    threshold = draw_between(low, high, feature_seed(node["seed"], order))
    if low < high:
        clear_left(search)
        position = _move_up_to(threshold, values, start, sample, search, sorter.entries)
        here = order + ORDER_PER_ROW * int(search.left[ROWS])
        _offer_left(search, here, position)
        if n_missing:
            _move_up_to(np.nan, values, start, sample, search, sorter.entries)
            _offer_left(search, here + 1, position)
    if n_missing and low <= high:
        clear_left(search)
        _move_up_to(high, values, start, sample, search, sorter.entries)
        highest = 0
        while values[highest] != high:
            highest += 1
        _offer_left(search, order + ORDER_PER_ROW * int(search.left[ROWS]), start + highest)
    return threshold
