"""The rank splitter for class counts. Rows lie class by class, so absent classes cost nothing."""

import numpy as np

from treejit._jit import NONE, helper, inlined
from treejit._jit.lanes import (
    N_LANES,
    Lanes,
    bits_of,
    cast,
    first_bit,
    highest,
    lane,
    larger,
    running_sum,
    smaller,
    splat,
    where,
)
from treejit._jit.vectors import add_at, load, store
from treejit.engine.criteria import criterion
from treejit.engine.search import Search
from treejit.engine.splitters.keys import CLASS, COUNT, KEY, MASS, MOST_CELLS, Keys, sum_left
from treejit.engine.splitters.means import allowed, balance, steps_from
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat

_FEW_KEYS = 6
# Costs, in additions of one row to eight cuts:
_COST_OF_SORTING_A_ROW = 14
_COST_OF_A_CLASS = 3  # for eight cuts


@helper
def _consider_lanes(search: Search, keys: Keys, most: Lanes, cuts: Lanes, order: int) -> None:
    """Ask the criterion about eight cuts, for as long as the `most` that one gains could win."""
    best = search.best
    left = search.left
    while True:
        top = highest(most)
        to_beat = max(gain_to_beat(best, order), 0.0)
        if not top >= to_beat:
            return
        place = first_bit(bits_of(most == top))
        key = lane(cuts, place)
        most = where(cuts == key, -1.0, most)
        criterion.clear_left(search)
        left[ROWS] = best["min_rows"]  # the limit on rows is known to hold
        for i in range(keys.state["n_classes"]):
            weight = left[np.uint64(keys.class_ends[i, 0])] = keys.class_sums[i, np.uint64(place)]
            left[WEIGHT] += weight
        gain = criterion.gain(search, to_beat)
        if gain >= to_beat and criterion.is_allowed(search):
            consider(best, gain, order + ORDER_PER_ROW * int(key), ~int(key))


@inlined
def plan_classes(keys: Keys, n_rows: int) -> int:
    """The length of a line of `by_key`; 0 if rows are better summed in lanes; NONE if sorted."""
    state = keys.state
    span = int(state["high"] - state["low"])
    per_block = _COST_OF_A_CLASS * state["n_classes"]
    if span <= _FEW_KEYS:
        return 0
    n_blocks = (span + (state["missing"][COUNT] > 0.0) >> 3) + 1
    in_lanes = (min(span, n_rows) + 7 >> 3) * (n_rows + 2 * per_block)
    in_table = n_rows + n_blocks * (per_block + 2 * state["n_classes"] + 4)
    if N_LANES * n_blocks * (state["n_classes"] + 1) > MOST_CELLS:
        in_table = in_lanes
    if min(in_lanes, in_table) > _COST_OF_SORTING_A_ROW * (n_rows + N_LANES):
        return NONE
    return N_LANES * n_blocks * (in_table < in_lanes)


@inlined
def _sum_by_key(keys: Keys, n_rows: int, width: int, counts_rows: bool) -> None:
    """Fill a line of `by_key` for each class, and if need be one more with the rows."""
    rows = keys.rows
    low = keys.state["low"]
    n_classes = keys.state["n_classes"]
    for i in range(0, n_rows, N_LANES):
        place = smaller(larger(load(rows[KEY], i) - low, 0.0), width - 1)
        cells = cast(load(rows[CLASS], i) * width + place, np.int32)
        add_at(keys.by_key, cells, (load(rows[MASS], i),))
        if counts_rows:
            add_at(keys.by_key, cast(place + n_classes * width, np.int32), (load(rows[COUNT], i),))
    for i in range(n_classes):
        store(keys.class_sums, i, splat(0.0))


@inlined
def _take_running_sum(keys: Keys, cell: int, before: Lanes) -> Lanes:
    own = load(keys.by_key, cell)
    store(keys.by_key, cell, splat(0.0))
    return running_sum(before, own)


@helper
def search_classes(search: Search, keys: Keys, n_rows: int, width: int) -> None:
    """Consider every cut of the feature whose keys are in `keys.rows`, screened by their excess."""
    own = keys.rows[KEY]
    masses = keys.rows[MASS]
    state = keys.state
    total = search.total[WEIGHT]
    best = search.best
    has_missing = state["missing"][COUNT] > 0.0
    n_classes = state["n_classes"]
    n_keys = int(state["high"] - state["low"]) + has_missing
    counts_rows = best["min_rows"] > 1.0
    padding = 1.0 + (n_rows + len(search.total)) * 2.0**-50  # the three terms nearly cancel
    for missing_left in range(1 + has_missing):
        for i in range(0, n_rows * missing_left, N_LANES):
            store(own, i, where(load(own, i) <= state["high"], load(own, i), -1.0))
        if width:
            _sum_by_key(keys, n_rows, width, counts_rows)
        counts = splat(0.0)
        last = state["high"] - (missing_left == has_missing)
        for first in range(0, width or min(n_keys, n_rows), N_LANES):
            is_range = width or n_keys <= n_rows
            start = 0
            cuts = steps_from(state["low"] + first) if is_range else load(own, first)
            weights = squares = overlap = splat(0.0)
            for i in range(n_classes):
                k = np.uint64(keys.class_ends[i, 0])
                stop = keys.class_ends[i, 1]
                if width:
                    part = _take_running_sum(keys, width * i + first, load(keys.class_sums, i))
                else:
                    part = sum_left(own, masses, start, stop, cuts, n_keys)
                store(keys.class_sums, i, part)
                stretched = part * search.scales[k]
                weights = weights + part
                start = stop
                squares = squares + stretched * part
                overlap = overlap + stretched * search.shares[k]
            if counts_rows and width:
                counts = _take_running_sum(keys, width * n_classes + first, counts)
            elif counts_rows:
                counts = sum_left(own, keys.rows[COUNT], 0, n_rows, cuts, n_keys)
            most = (squares + weights * weights * best["purity"]) * padding
            most = (most - 2.0 * weights * overlap) * total
            balances = balance(weights, total)
            is_cut = (cuts >= state["low"]) & (cuts <= last)
            if bits_of(is_cut & (most >= gain_to_beat(best, state["order"]) * balances)):
                most = allowed(search, where(is_cut, most / balances, -1.0), counts, weights)
                _consider_lanes(search, keys, most, cuts, state["order"] + missing_left)
