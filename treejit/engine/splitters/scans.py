"""Trying every cut of a sorted list of rows.

Each scan starts from `search.left`, the rows known to go left, whose cut has the given `order`. It
sends the list's rows left one by one, and names a cut by the sample position of the last row sent.
`scan`, at the end of this file, picks the quickest scan that the criterion allows.
"""

from typing import Any

import numpy as np

from treejit._jit import Floats, Ints, helper, inlined
from treejit._jit.lanes import N_LANES, running_sum, splat
from treejit._jit.vectors import load_or, take
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, weight_at
from treejit.engine.search import Search
from treejit.engine.sorting import POSITION_MASK, differ
from treejit.engine.splitters.means import count_from, left_residual_sum, limit_for, try_means
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, set_stats
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat, is_settled


@inlined
def _is_cut(entries: Ints, i: int) -> bool:
    """Whether a threshold can part entry `i` from the next."""
    return differ(entries[i], entries[i + 1])


@helper
def scan_row_by_row(entries: Ints, sample: Sample, search: Search, order: int, step: int) -> None:
    """Scan a list by asking the criterion about every cut, which serves any criterion.

    With a `step` of -1 the entries come in falling order, so `search.left` holds the right side.
    The last entry is never moved, so it may stand for many rows.
    """
    best = search.best
    to_beat = gain_to_beat(best, order)
    cut_order = order
    if step < 0:
        cut_order += ORDER_PER_ROW * int(search.total[ROWS])
    for i in range(len(entries) - 1):
        criterion.move_left(search, sample, entries[i] & POSITION_MASK)
        cut_order += ORDER_PER_ROW * step
        if _is_cut(entries, i):
            gain = criterion.gain(search, to_beat)
            if gain >= to_beat and criterion.is_allowed(search):
                lower_entry = entries[i + 1] if step < 0 else entries[i]
                cut = np.int64(np.int32(lower_entry))  # signed, for the zeros of `sparse.py`
                consider(best, gain, cut_order, cut)
                to_beat = gain_to_beat(best, order)


@helper
def scan_both_ends(
    entries: Ints, sample: Sample, search: Search, order: int, right_costs: Floats
) -> None:
    """Scan a list of all the rows not in `search.left`, summing each side from its own end.

    That is slower than subtracting, and stays accurate when light rows would vanish beside heavy
    ones. `right_costs` is scratch space.
    """
    best = search.best
    left = search.left
    right = search.saved
    set_stats(right, right, 0.0)
    for i in range(len(entries) - 1, 0, -1):
        criterion.add_row(search, right, sample, entries[i] & POSITION_MASK)
        right_costs[i - 1] = criterion.cost(search, right)
    for i in range(len(entries) - 1):
        position = entries[i] & POSITION_MASK
        criterion.move_left(search, sample, position)
        gain = max(search.node["cost"] - criterion.cost(search, left) - right_costs[i], 0.0)
        if _is_cut(entries, i) and gain >= best["min_gain"] and criterion.is_allowed(search):
            consider(best, gain, order + ORDER_PER_ROW * (i + 1), position)


@inlined
def scan_means(
    entries: Ints, sample: Sample, search: Search, order: int, before: tuple[float, float, float]
) -> None:
    """Scan a list eight cuts at a time, for a criterion that has a `mean_factor` (`means.py`).

    `before` holds the count, weight and residual sum of the rows that are already on the left.
    """
    count_before, weight_before, residual_before = before
    last_entry = entries[len(entries) - 1]
    centre = search.node["centre"]
    shift = search.node["shift"]
    limit = limit_for(search, order)
    weights = splat(weight_before)
    residual_sums = splat(residual_before)
    for i in range(0, len(entries) - 1, N_LANES):
        block = load_or(entries, i, last_entry)
        next_block = load_or(entries, i + 1, last_entry)
        is_cut = (next_block | POSITION_MASK) > (block | POSITION_MASK)  # the rank rises
        positions = block & POSITION_MASK
        n_sent = count_from(i + 1)
        residuals = take(sample.targets, positions) - centre - shift
        if len(sample.weights):
            row_weights = take(sample.weights, positions)
            weights = running_sum(weights, row_weights)
            residuals = residuals * row_weights
        else:
            weights = n_sent + weight_before
        residual_sums = running_sum(residual_sums, residuals)
        left_sums = (n_sent + count_before, weights, residual_sums)
        if try_means(search, limit, is_cut, left_sums, order, n_sent, positions):
            limit = limit_for(search, order + ORDER_PER_ROW * (i + 1 + N_LANES))


@helper
def _scan_classes(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    """Scan the first `n_cuts` of a list of classes, screening each cut by its `residual_gain`.

    Multiplied out, the scaled squared residuals are
    `squares - 2 * weight * overlap + weight ** 2 * purity`. A row changes only its own class's part
    of those sums, so screening takes constant time however many the classes.
    """
    best = search.best
    left = search.left
    shares = search.shares
    scales = search.scales
    purity = search.traits["purity"]
    total = search.total[WEIGHT]
    n_before = left[ROWS]
    weight = left[WEIGHT]
    squares = 0.0
    overlap = 0.0
    if n_before:
        for k in range(FIRST_SUM, len(left)):
            squares += scales[k] * left[k] * left[k]
            overlap += scales[k] * left[k] * shares[k]
    padding = 1.0 + (n_cuts + len(left)) * 2.0**-50  # the three terms nearly cancel
    # Nothing is less than NaN, so a criterion that cannot be screened sees every cut.
    per_gain = 1.0 / total if search.traits["is_below_residual_gain"] else np.nan
    to_beat = max(gain_to_beat(best, order), 0.0)
    for i in range(n_cuts):
        position = entries[i] & POSITION_MASK
        place = np.uint64(FIRST_SUM + np.int64(sample.targets[position]))
        row_weight = weight_at(sample, position)
        scaled = scales[place] * row_weight
        squares += scaled * (2.0 * left[place] + row_weight)
        overlap += scaled * shares[place]
        left[place] += row_weight
        weight += row_weight
        squared_residuals = (squares + weight * weight * purity) * padding - 2.0 * weight * overlap
        cannot_win = squared_residuals < to_beat * per_gain * weight * (total - weight)
        if cannot_win or not _is_cut(entries, i):
            continue

        left[ROWS] = n_before + i + 1
        left[WEIGHT] = weight
        gain = criterion.gain(search, to_beat)
        cut_order = order + ORDER_PER_ROW * (i + 1)
        is_enough = gain >= max(to_beat - best["resolution"], best["min_gain"])
        if is_enough and criterion.is_allowed(search):
            consider(best, gain, cut_order, position)
            to_beat = max(gain_to_beat(best, cut_order + 1), 0.0)
            if is_settled(best, cut_order + 1):
                return


@helper
def _scan_terms(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    """Scan the first `n_cuts` of a list of classes, for a criterion that `is_separable`.

    A row changes only its own class's `term`, so the gain itself takes constant time.
    """
    best = search.best
    left = search.left
    total = search.total
    class_terms = 0.0
    if left[ROWS]:
        for k in range(FIRST_SUM, len(left)):
            class_terms += criterion.term(search, left[k], total[k])
    for i in range(n_cuts):
        position = entries[i] & POSITION_MASK
        place = np.uint64(FIRST_SUM + np.int64(sample.targets[position]))
        old_term = criterion.term(search, left[place], total[place])
        criterion.move_left(search, sample, position)
        class_terms += criterion.term(search, left[place], total[place]) - old_term
        if _is_cut(entries, i):
            gain = max(criterion.term(search, left[WEIGHT], total[WEIGHT]) - class_terms, 0.0)
            cut_order = order + ORDER_PER_ROW * (i + 1)
            if gain >= gain_to_beat(best, cut_order) and criterion.is_allowed(search):
                consider(best, gain, cut_order, position)


def _scan_terms_or_classes(
    entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int
) -> None:
    """Scan a list of classes for a criterion that has a `term`, by whichever way suits the node."""
    if search.traits["is_separable"]:
        _scan_terms(entries, n_cuts, sample, search, order)
    else:
        _scan_classes(entries, n_cuts, sample, search, order)


def _choose_class_scan(criterion_class: Any) -> Any:
    """Return a criterion's scan of classes, so that one without a `term` compiles no use of it."""
    has_term = criterion_class.term is not criterion.Criterion.term
    return _scan_terms_or_classes if has_term else _scan_classes


_scan_counts = criterion.specialised(_scan_terms_or_classes, _choose_class_scan, has_address=False)


def _scan_single_output(search: Search, entries: Ints, sample: Sample, order: int) -> None:
    """Scan a list for a criterion of one output, by means or by classes."""
    left = search.left
    if search.traits["mean_factor"]:
        before = (left[ROWS], left[WEIGHT], left_residual_sum(search))
        scan_means(entries, sample, search, order, before)
        return
    n_movable = int(search.total[ROWS] - left[ROWS] - search.limits["min_rows"])
    _scan_counts(entries, min(len(entries) - 1, n_movable), sample, search, order)


def _scan_any(search: Search, entries: Ints, sample: Sample, order: int) -> None:
    """Scan a list in rising order, for any criterion."""
    scan_row_by_row(entries, sample, search, order, 1)


def _choose_scan(criterion_class: Any) -> Any:
    """Return a criterion's own `scan` if it has one, or else the scan for its kind of search."""
    if hasattr(criterion_class, "scan"):
        return criterion_class.scan
    return _scan_single_output if criterion_class.is_single_output() else _scan_any


#: `scan(search, entries, sample, order)` considers the cuts between `entries` that could win.
scan = criterion.specialised(_scan_any, _choose_scan)
