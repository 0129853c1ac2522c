"""The rank splitter's search of class counts, eight cuts at a time.

A node's rows lie class by class, so absent classes cost nothing. Each class's weight on the left of
eight cuts is summed, either straight from its rows or from a table of its weight at each key. Those
sums give each cut's `residual_gain`, which no true gain passes. Only the cuts that could win by
that bound are shown to the criterion.
"""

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
from treejit.engine.splitters.keys import (
    CLASS,
    COUNT,
    KEY,
    MOST_CELLS,
    ROW_WEIGHT,
    Keys,
    count_cuts,
    sum_left,
)
from treejit.engine.splitters.means import allowed_gains, balance, count_from
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat

_FEW_KEYS = 6  # a range of up to this many keys is always summed from the rows
# Times, in units of adding one row to eight cuts:
_TIME_TO_SORT_A_ROW = 14
_TIME_OF_A_CLASS = 3  # for eight cuts


@inlined
def plan_classes(keys: Keys, n_rows: int) -> int:
    """Choose the quickest way to search a feature's keys, and return the `width` that says which.

    A positive width is the number of keys in each class's line of `keys.by_key`. A width of 0 means
    to sum from the rows, and NONE means to sort.
    """
    state = keys.state
    n_classes = state["n_classes"]
    span = int(state["high"] - state["low"])
    if span <= _FEW_KEYS:
        return 0
    time_of_classes = _TIME_OF_A_CLASS * n_classes
    n_passes = (min(span, n_rows) + 7) >> 3  # over the rows, for eight cuts each
    time_from_rows = n_passes * (n_rows + 2 * time_of_classes)
    n_blocks = (count_cuts(state) >> 3) + 1  # of eight keys
    width = N_LANES * n_blocks
    time_by_table = n_rows + n_blocks * (time_of_classes + 2 * n_classes + 4)
    if width * (n_classes + 1) > MOST_CELLS:  # the table would not fit
        time_by_table = time_from_rows
    if min(time_from_rows, time_by_table) > _TIME_TO_SORT_A_ROW * (n_rows + N_LANES):
        return NONE
    return width if time_by_table < time_from_rows else 0


@inlined
def _sum_by_key(keys: Keys, n_rows: int, width: int, counts_rows: bool) -> None:
    """Fill a line of `keys.by_key` with each class's weights, and if asked one more with counts."""
    table = keys.rows
    low = keys.state["low"]
    n_classes = keys.state["n_classes"]
    for i in range(0, n_rows, N_LANES):
        # Missing rows join the first key if they go left, and else lie after every cut.
        places = smaller(larger(load(table[KEY], i) - low, 0.0), width - 1)
        cells = cast(load(table[CLASS], i) * width + places, np.int32)
        add_at(keys.by_key, cells, (load(table[ROW_WEIGHT], i),))
        if counts_rows:
            count_cells = cast(places + n_classes * width, np.int32)
            add_at(keys.by_key, count_cells, (load(table[COUNT], i),))
    for i in range(n_classes):
        store(keys.class_sums, i, splat(0.0))


@inlined
def _take_running_sum(keys: Keys, cell: int, before: Lanes) -> Lanes:
    """Carry a running sum on through eight cells of `keys.by_key`, and clear those cells."""
    cells = load(keys.by_key, cell)
    store(keys.by_key, cell, splat(0.0))
    return running_sum(before, cells)


@helper
def _consider_lanes(search: Search, keys: Keys, bounds: Lanes, cuts: Lanes, order: int) -> None:
    """Show the criterion those of eight cuts whose `bounds` could win, highest bound first."""
    best = search.best
    left = search.left
    while True:
        top_bound = highest(bounds)
        to_beat = max(gain_to_beat(best, order), 0.0)
        if not top_bound >= to_beat:
            return
        place = first_bit(bits_of(bounds == top_bound))
        key = lane(cuts, place)
        bounds = where(cuts == key, -1.0, bounds)  # several lanes may hold the same cut
        criterion.clear_left(search)
        left[ROWS] = search.limits["min_rows"]  # the limit on rows is known to hold
        for i in range(keys.state["n_classes"]):
            weight = keys.class_sums[i, np.uint64(place)]
            left[np.uint64(keys.class_ends[i, 0])] = weight
            left[WEIGHT] += weight
        gain = criterion.gain(search, to_beat)
        if gain >= to_beat and criterion.is_allowed(search):
            consider(best, gain, order + ORDER_PER_ROW * int(key), ~int(key))


@helper
def search_classes(search: Search, keys: Keys, n_rows: int, width: int) -> None:
    """Consider every cut of the feature whose keys are in `keys.rows`, as `plan_classes` chose."""
    state = keys.state
    row_keys = keys.rows[KEY]
    row_weights = keys.rows[ROW_WEIGHT]
    total = search.total[WEIGHT]
    n_classes = state["n_classes"]
    n_cuts = count_cuts(state)
    has_missing = state["missing"][COUNT] > 0.0
    counts_rows = search.limits["min_rows"] > 1.0
    uses_table = width > 0
    # Try each key of the range as a cut; or if the rows are fewer, each row's key.
    tries_range = uses_table or n_cuts <= n_rows
    n_tried = width if uses_table else min(n_cuts, n_rows)
    padding = 1.0 + (n_rows + len(search.total)) * 2.0**-50  # the bound's three terms nearly cancel

    for missing_left in range(2 if has_missing else 1):
        if missing_left:  # give the missing rows a key below every cut
            for i in range(0, n_rows, N_LANES):
                block = load(row_keys, i)
                store(row_keys, i, where(block <= state["high"], block, -1.0))
        if uses_table:
            _sum_by_key(keys, n_rows, width, counts_rows)
        is_missing_right = has_missing and not missing_left
        last_cut = state["high"] if is_missing_right else state["high"] - 1.0
        counts = splat(0.0)
        for first in range(0, n_tried, N_LANES):
            cuts = count_from(state["low"] + first) if tries_range else load(row_keys, first)

            # Multiplied out, the scaled squared residuals are
            # squares - 2 * weights * overlap + weights ** 2 * purity.
            weights = splat(0.0)
            squares = splat(0.0)
            overlap = splat(0.0)
            start = 0
            for i in range(n_classes):
                k = np.uint64(keys.class_ends[i, 0])
                stop = keys.class_ends[i, 1]
                if uses_table:
                    on_left = _take_running_sum(keys, width * i + first, load(keys.class_sums, i))
                else:
                    on_left = sum_left(row_keys, row_weights, start, stop, cuts, n_cuts)
                store(keys.class_sums, i, on_left)
                scaled = on_left * search.scales[k]
                weights = weights + on_left
                squares = squares + scaled * on_left
                overlap = overlap + scaled * search.shares[k]
                start = stop
            if counts_rows and uses_table:
                counts = _take_running_sum(keys, width * n_classes + first, counts)
            elif counts_rows:
                counts = sum_left(row_keys, keys.rows[COUNT], 0, n_rows, cuts, n_cuts)

            # A bound is `numerators / balances`. The division waits until some cut could win.
            positive_terms = (squares + weights * weights * search.traits["purity"]) * padding
            numerators = (positive_terms - 2.0 * weights * overlap) * total
            balances = balance(weights, total)
            is_cut = (cuts >= state["low"]) & (cuts <= last_cut)
            to_beat = gain_to_beat(search.best, state["order"])
            if bits_of(is_cut & (numerators >= to_beat * balances)):
                bounds = where(is_cut, numerators / balances, -1.0)
                bounds = allowed_gains(search, bounds, counts, weights)
                _consider_lanes(search, keys, bounds, cuts, state["order"] + missing_left)
