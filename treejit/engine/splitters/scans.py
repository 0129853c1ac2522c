"""Trying every cut of a sorted list of rows.

Each scan starts from `search.left`, the rows known to go left, whose cut has the given `order`.
It names a cut by the sample position of the last row on its left.
"""

import numpy as np

from treejit._jit import Floats, Ints, helper, inlined
from treejit._jit.lanes import N_LANES, running_sum, splat
from treejit._jit.vectors import load_or, take
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, weight_at
from treejit.engine.search import Search
from treejit.engine.sorting import POSITION_MASK, differ
from treejit.engine.splitters.means import left_excess, limit_for, steps_from, try_means
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, set_stats
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat, is_settled

_LEAST_TO_SKIP = 12


@inlined
def _is_cut(entries: Ints, i: int) -> bool:
    return differ(entries[i], entries[i + 1])


@helper
def _skip_lowest_value(entries: Ints, sample: Sample, search: Search) -> int:
    """Send left all but the last row of a whole list's lowest value, by subtracting the others."""
    left = search.left
    place = len(entries)
    set_stats(left, search.total, 1.0)
    while True:
        place -= 1
        criterion.add_row(search, left, sample, entries[place] & POSITION_MASK, -1.0)
        if not differ(entries[place], entries[0]):
            return place


@inlined
def scan_means(
    entries: Ints, sample: Sample, search: Search, order: int, before: tuple[float, float, float]
) -> None:
    """Like `scan`, where `try_means` applies, from the rows, weight and excess on the left."""
    best = search.best
    last = entries[len(entries) - 1]
    centre = best["centre"]
    shift = best["shift"]
    limit = limit_for(best, order)
    weights = splat(before[1])
    excess = splat(before[2])
    for i in range(0, len(entries) - 1, N_LANES):
        own = load_or(entries, i, last)
        steps = steps_from(i + 1)
        positions = own & POSITION_MASK
        is_cut = (load_or(entries, i + 1, last) | POSITION_MASK) > (own | POSITION_MASK)
        deviations = take(sample.targets, positions) - centre - shift
        if len(sample.weights):
            masses = take(sample.weights, positions)
            weights = running_sum(weights, masses)
            deviations = deviations * masses
        else:
            weights = steps + before[1]
        excess = running_sum(excess, deviations)
        sums = steps + before[0], weights, excess
        if try_means(search, limit, is_cut, sums, order, steps, positions):
            limit = limit_for(best, order + ORDER_PER_ROW * (i + 1 + N_LANES))


@helper
def _scan_classes(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    """For class counts. Running sums give each cut's `weighted_excess` in constant time."""
    best = search.best
    left = search.left
    shares = search.shares
    scales = search.scales
    total = search.total[WEIGHT]
    n_before = left[ROWS]
    weight = left[WEIGHT]
    squares = 0.0
    overlap = 0.0
    purity = best["purity"]
    for k in range(FIRST_SUM, len(left) if n_before else 0):
        squares += scales[k] * left[k] * left[k]
        overlap += scales[k] * left[k] * shares[k]
    padding = 1.0 + (n_cuts + len(left)) * 2.0**-50  # the three terms nearly cancel
    per_gain = 1.0 / total if best["is_below_excess"] else np.nan  # which screens nothing out
    to_beat = max(gain_to_beat(best, order), 0.0)
    for i in range(n_cuts):
        position = entries[i] & POSITION_MASK
        k = np.uint64(FIRST_SUM + np.int64(sample.targets[position]))
        row_weight = weight_at(sample, position)
        stretched = scales[k] * row_weight
        squares += stretched * (2.0 * left[k] + row_weight)
        overlap += stretched * shares[k]
        left[k] += row_weight
        weight += row_weight
        most = (squares + weight * weight * purity) * padding - 2.0 * weight * overlap
        if most < to_beat * per_gain * weight * (total - weight) or not _is_cut(entries, i):
            continue
        left[ROWS] = n_before + i + 1
        left[WEIGHT] = weight
        gain = criterion.gain(search, to_beat)
        here = order + ORDER_PER_ROW * (i + 1)
        is_enough = gain >= max(to_beat - best["resolution"], best["min_gain"])
        if is_enough and criterion.is_allowed(search):
            consider(best, gain, here, position)
            to_beat = max(gain_to_beat(best, here + 1), 0.0)
            if is_settled(best, here + 1):
                return


@helper
def _scan_terms(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    """For a separable criterion, whose gain itself takes constant time however many the classes."""
    best = search.best
    left = search.left
    total = search.total
    terms = 0.0
    for k in range(FIRST_SUM, len(left) if left[ROWS] else 0):
        terms += criterion.term(search, left[k], total[k])
    for i in range(n_cuts):
        position = entries[i] & POSITION_MASK
        here = order + ORDER_PER_ROW * (i + 1)
        k = np.uint64(FIRST_SUM + np.int64(sample.targets[position]))
        before = criterion.term(search, left[k], total[k])
        criterion.move_left(search, sample, position)
        terms += criterion.term(search, left[k], total[k]) - before
        if _is_cut(entries, i):
            gain = max(criterion.term(search, left[WEIGHT], total[WEIGHT]) - terms, 0.0)
            if gain >= gain_to_beat(best, here) and criterion.is_allowed(search):
                consider(best, gain, here, position)


def _scan_separable(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    if search.best["is_separable"]:
        _scan_terms(entries, n_cuts, sample, search, order)
    else:
        _scan_classes(entries, n_cuts, sample, search, order)


_scan_counts = criterion.specialised(
    _scan_separable,
    lambda kind: _scan_classes if kind.term is criterion.Criterion.term else _scan_separable,
    has_address=False,
)


def _scan_single_output(search: Search, entries: Ints, sample: Sample, order: int) -> None:
    best = search.best
    left = search.left
    is_long = len(entries) == search.total[ROWS] and len(entries) >= _LEAST_TO_SKIP
    if is_long and not differ(entries[0], entries[len(entries) * 5 // 8]):
        n_skipped = _skip_lowest_value(entries, sample, search)
        entries = entries[n_skipped:]
        order = order + ORDER_PER_ROW * n_skipped
    if best["mean_factor"]:
        scan_means(entries, sample, search, order, (left[ROWS], left[WEIGHT], left_excess(search)))
        return
    n_cuts = min(len(entries) - 1, int(search.total[ROWS] - left[ROWS] - best["min_rows"]))
    _scan_counts(entries, n_cuts, sample, search, order)


@helper
def scan_both_ends(
    entries: Ints, sample: Sample, search: Search, order: int, costs: Floats
) -> None:
    """Like `scan`, for all the rows not in `search.left`, but with no subtraction of sums.

    That is slower, and stays accurate when light rows would vanish beside heavy ones.
    """
    best = search.best
    left = search.left
    right = search.saved
    set_stats(right, right, 0.0)
    for i in range(len(entries) - 1, 0, -1):
        criterion.add_row(search, right, sample, entries[i] & POSITION_MASK, 1.0)
        costs[i - 1] = criterion.cost(search, right)
    for i in range(len(entries) - 1):
        position = entries[i] & POSITION_MASK
        criterion.move_left(search, sample, position)
        gain = max(best["cost"] - criterion.cost(search, left) - costs[i], 0.0)
        if _is_cut(entries, i) and gain >= best["min_gain"] and criterion.is_allowed(search):
            consider(best, gain, order + ORDER_PER_ROW * (i + 1), position)


@helper
def scan_row_by_row(entries: Ints, sample: Sample, search: Search, order: int, step: int) -> None:
    """Like `scan`, for any kind of search. With a `step` of -1 the entries come from the right.

    The last entry is never moved, so it may stand for many rows.
    """
    best = search.best
    to_beat = gain_to_beat(best, order)
    here = order
    if step < 0:
        here += ORDER_PER_ROW * int(search.total[ROWS])
    for i in range(len(entries) - 1):
        criterion.move_left(search, sample, entries[i] & POSITION_MASK)
        here += ORDER_PER_ROW * step
        if _is_cut(entries, i):
            gain = criterion.gain(search, to_beat)
            if gain >= to_beat and criterion.is_allowed(search):
                consider(best, gain, here, np.int64(np.int32(entries[i + (step < 0)])))
                to_beat = gain_to_beat(best, order)


def _scan_any(search: Search, entries: Ints, sample: Sample, order: int) -> None:
    scan_row_by_row(entries, sample, search, order, 1)


#: `scan(search, entries, sample, order)` considers the cuts between `entries` that could win.
#: A criterion may have one of its own.
scan = criterion.specialised(
    _scan_any,
    lambda kind: getattr(
        kind, "scan", _scan_single_output if kind.search_type is Search else _scan_any
    ),
)
