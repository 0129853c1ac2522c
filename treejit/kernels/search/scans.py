"""Trying every cut of a sorted list of rows.

Each scan starts from `search.left`, the rows known to go left, whose cut has the given `order`.
It offers a cut by the sample position of the last row on its left.
"""

import numpy as np

from treejit.kernels.columns import weight_at
from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    FIRST_CLASS,
    MISCLASSIFICATION,
    POSITION_MASK,
    RANK_SHIFT,
    ROWS,
    SQUARED_ERROR,
    SUM,
    WEIGHT,
    Floats,
    Ints,
    Sample,
    Search,
)
from treejit.kernels.search.contest import ORDER_PER_ROW, gain_to_beat, offer
from treejit.kernels.search.criteria import (
    add_row,
    cost_of,
    gain_of,
    is_allowed,
    is_two_class_gini,
    leverage,
    move_left,
    set_tally,
)

_LEAST_TO_SKIP = 12


@inlined
def _is_cut(entries: Ints, i: int) -> bool:
    return (entries[i] ^ entries[i + 1]) >> RANK_SHIFT != 0


@helper
def _skip_lowest_value(entries: Ints, sample: Sample, search: Search) -> int:
    """Send left all but the last row of a whole list's lowest value, by subtracting the others."""
    left, contest, place = search.left, search.contest, len(entries)
    set_tally(left, search.total, 1.0)
    if contest["criterion"] == SQUARED_ERROR:  # the total has a centre of its own
        left[SUM] = left[WEIGHT] * contest["shift"]
    while True:
        place -= 1
        position = entries[place] & POSITION_MASK
        target = sample.targets[position] - contest["centre"]
        add_row(left, contest["criterion"], target, -weight_at(sample, position))
        if (entries[place] ^ entries[0]) >> RANK_SHIFT == 0:
            left[ROWS] = place
            return place


@inlined
def _scan_means(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    """Squared error, and Gini for two classes."""
    contest, total = search.contest, search.total[WEIGHT]
    centre, shift = contest["centre"], contest["shift"]
    factor = 1.0 if contest["criterion"] == SQUARED_ERROR else 2.0
    per_gain = 1.0 / (factor * total)
    weight = search.left[WEIGHT]
    excess = search.left[SUM] - weight * shift
    first_cut = int(contest["min_rows"] - search.left[ROWS]) - 1
    bar = max(gain_to_beat(contest, order), 0.0) * per_gain
    for i in range(n_cuts):
        position = entries[i] & POSITION_MASK
        row_weight = weight_at(sample, position)
        weight += row_weight
        excess += row_weight * (sample.targets[position] - centre - shift)
        if excess * excess < bar * weight * (total - weight):  # nearly always; needs no division
            continue
        if (
            _is_cut(entries, i)
            and i >= first_cut
            and min(weight, total - weight) >= contest["min_weight"]
        ):
            gain, here = (
                factor * excess * excess * leverage(weight, total),
                order + ORDER_PER_ROW * (i + 1),
            )
            if gain >= contest["min_gain"]:
                offer(contest, gain, here, position)
                bar = max(gain_to_beat(contest, here + 1), 0.0) * per_gain


@helper
def _scan_classes(entries: Ints, n_cuts: int, sample: Sample, search: Search, order: int) -> None:
    """Any number of classes. Running sums screen each cut by its `spread`, in constant time."""
    contest, left, shares, stretch = search.contest, search.left, search.shares, search.stretch
    total, n_before, weight = search.total[WEIGHT], left[ROWS], left[WEIGHT]
    squares, overlap, purity = 0.0, 0.0, contest["purity"]
    for k in range(FIRST_CLASS, len(left) if n_before else 0):
        squares += stretch[k] * left[k] * left[k]
        overlap += stretch[k] * left[k] * shares[k]
    padding = 1.0 + (n_cuts + len(left)) * 2.0**-50  # the three terms nearly cancel
    per_gain = 0.0 if contest["criterion"] == MISCLASSIFICATION else 1.0 / total
    bar = max(gain_to_beat(contest, order), 0.0)
    for i in range(n_cuts):
        position = entries[i] & POSITION_MASK
        k, row_weight = (
            np.uint64(FIRST_CLASS + np.int64(sample.targets[position])),
            weight_at(sample, position),
        )
        stretched = stretch[k] * row_weight
        squares += stretched * (2.0 * left[k] + row_weight)
        overlap += stretched * shares[k]
        left[k] += row_weight
        weight += row_weight
        most = (squares + weight * weight * purity) * padding - 2.0 * weight * overlap
        if most < bar * per_gain * weight * (total - weight) or not _is_cut(entries, i):
            continue
        left[ROWS], left[WEIGHT] = n_before + i + 1, weight
        gain, here = gain_of(search, bar), order + ORDER_PER_ROW * (i + 1)
        if gain >= bar - contest["grain"] and gain >= contest["min_gain"] and is_allowed(search):
            offer(contest, gain, here, position)
            bar = max(gain_to_beat(contest, here + 1), 0.0)


@inlined
def scan(entries: Ints, sample: Sample, search: Search, order: int) -> None:
    """Offer the cuts between `entries` that could win."""
    contest = search.contest
    is_long = len(entries) == search.total[ROWS] and len(entries) >= _LEAST_TO_SKIP
    if is_long and (entries[0] ^ entries[len(entries) * 5 // 8]) >> RANK_SHIFT == 0:
        n_skipped = _skip_lowest_value(entries, sample, search)
        entries, order = entries[n_skipped:], order + ORDER_PER_ROW * n_skipped
    n_spare = int(search.total[ROWS] - search.left[ROWS] - contest["min_rows"])
    n_cuts = min(len(entries) - 1, n_spare)
    if contest["criterion"] == SQUARED_ERROR or is_two_class_gini(search):
        _scan_means(entries, n_cuts, sample, search, order)
    else:
        _scan_classes(entries, n_cuts, sample, search, order)


@helper
def scan_both_ends(
    entries: Ints, sample: Sample, search: Search, order: int, costs: Floats
) -> None:
    """Like `scan`, for all the rows not in `search.left`, but never subtracting one side's tally.

    That is slower, and stays accurate when light rows would vanish beside heavy ones.
    """
    contest, left, right = search.contest, search.left, search.right
    criterion, centre = contest["criterion"], contest["centre"]
    set_tally(right, right, 0.0)
    for i in range(len(entries) - 1, 0, -1):
        position = entries[i] & POSITION_MASK
        add_row(right, criterion, sample.targets[position] - centre, weight_at(sample, position))
        costs[i - 1] = cost_of(right, criterion)
    for i in range(len(entries) - 1):
        position = entries[i] & POSITION_MASK
        add_row(left, criterion, sample.targets[position] - centre, weight_at(sample, position))
        gain = max(contest["cost"] - cost_of(left, criterion) - costs[i], 0.0)
        if _is_cut(entries, i) and gain >= contest["min_gain"] and is_allowed(search):
            offer(contest, gain, order + ORDER_PER_ROW * (i + 1), position)


@helper
def scan_row_by_row(entries: Ints, sample: Sample, search: Search, order: int, step: int) -> None:
    """Like `scan`, for any kind of search. With a `step` of -1 the entries come from the right.

    The last entry is never moved, so it may stand for many rows.
    """
    contest = search.contest
    bar, here = gain_to_beat(contest, order), order
    if step < 0:
        here += ORDER_PER_ROW * int(search.total[ROWS])
    for i in range(len(entries) - 1):
        move_left(search, sample, entries[i] & POSITION_MASK)
        here += ORDER_PER_ROW * step
        if _is_cut(entries, i):
            gain = gain_of(search, bar)
            if gain >= bar and is_allowed(search):
                offer(contest, gain, here, np.int64(np.int32(entries[i + (step < 0)])))
                bar = gain_to_beat(contest, order)
