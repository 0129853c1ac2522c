"""Cutting bins into narrow *parts*, so that fewer rows are sorted.

A bin's bound supposes that the bin's rows lie in the most telling order. With a weak signal and
thousands of rows to a bin, that order would beat every true split, so most bins could win. A part
has far fewer rows, and so a far tighter bound. To sum the parts costs much less than to sort.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Bundle, Floats, Indices, Ints, Record, Records, helper, inlined, record
from treejit._jit.arrays import Codes, aligned
from treejit._jit.intrinsics import add_four
from treejit.data.columns import value_at
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, weight_at
from treejit.engine.search import Search
from treejit.engine.sorting import Sorter
from treejit.engine.statistics import FIRST_SUM, ROWS, add_stats, set_stats

# The kinds of part:
UNLISTED = 0  # a whole bin that cannot win
INNER = 1  # more of its bin's rows follow, so the cut after it is still to be tried
LAST = 2  # the last of its bin that has rows

#: How to find the part of a value in one bin.
BIN_RULER = record(low="f8", scale="f8", first_part="i8")

_MOST_BINS = 256
_ROWS_AT_A_TIME = 512
_ROWS_PER_PART = 32  # on average, at the least
_LEAST_PARTS_PER_BIN = 4
_MOST_PARTS_PER_BIN = 32
_MOST_NUMBERS = 2**15  # in the statistics of all the parts, which stay in the second cache


@dataclass(frozen=True, eq=False)
class Parts(Bundle):
    """Scratch space for the parts of one feature's bins, in rising order."""

    statistics: Floats  # (parts, statistics)
    bounds: Floats  # by part: the most that a cut inside it, or after an inner part, can gain
    kinds: NDArray[np.uint8]
    rulers: Records  # by code


def new_parts(n_rows: int, search: Search) -> Parts:
    """Return space for nodes of up to `n_rows`. Only criteria of one output have any parts."""
    width = len(search.total)
    n_parts = min(n_rows // _ROWS_PER_PART, _MOST_NUMBERS // width)
    has_parts = type(search) is Search and n_parts >= _LEAST_PARTS_PER_BIN
    size = _MOST_BINS + n_parts if has_parts else 0
    rulers = np.empty(_MOST_BINS, BIN_RULER)
    statistics = aligned(size * width).reshape(size, width)
    return Parts(statistics, np.empty(size), np.empty(size, np.uint8), rulers)


@inlined
def count_parts_per_bin(parts: Parts, n_rows: int, n_bins: int) -> int:
    """Return how many parts to make of each of some bins, or 0 if their rows are best sorted."""
    n_parts = min(n_rows // _ROWS_PER_PART, len(parts.kinds) - _MOST_BINS)
    if n_parts < _LEAST_PARTS_PER_BIN * n_bins:
        return 0
    return min(n_parts // n_bins, _MOST_PARTS_PER_BIN)


@helper
def lay_out_parts(
    parts: Parts, histogram: Floats, edges: Floats, is_listed: Indices, parts_per_bin: int
) -> int:
    """Cut a feature's listed bins into empty parts of equal width, and return the count of parts.

    Every other bin is one part, with the bin's statistics.
    """
    n_parts = 0
    for code in range(len(histogram)):
        if is_listed[code]:
            ruler = parts.rulers[code]
            ruler["low"] = edges[code - 1] if code else -np.inf
            high = edges[code] if code < len(histogram) - 1 else np.inf
            ruler["scale"] = parts_per_bin / (high - ruler["low"])  # 0 for a bin with no end
            ruler["first_part"] = n_parts
            for part in range(n_parts, n_parts + parts_per_bin):
                parts.kinds[part] = INNER
                for k in range(parts.statistics.shape[1]):
                    parts.statistics[part, k] = 0.0
            n_parts += parts_per_bin
        elif histogram[code, ROWS] > 0.0:  # an empty bin may hold rounding noise
            parts.kinds[n_parts] = UNLISTED
            set_stats(parts.statistics[n_parts], histogram[code], 1.0)
            n_parts += 1
    return n_parts


@helper
def find_parts(
    parts: Parts,
    column: Record,
    codes: Codes,
    rows: Indices,
    positions: Ints,
    parts_per_bin: int,
    sorter: Sorter,
) -> None:
    """Write in `sorter.buckets` the part of the row at each position, in the order of values."""
    values = sorter.values
    last = parts_per_bin - 1.0
    for start in range(0, len(positions), _ROWS_AT_A_TIME):
        block = positions[start : start + _ROWS_AT_A_TIME]
        part_by_row = sorter.buckets[start:]
        for i in range(len(block)):  # a loop of its own keeps many cache misses in flight
            values[i] = value_at(column, rows[np.uint64(block[i])])
        for i in range(len(block)):
            ruler = parts.rulers[codes[rows[np.uint64(block[i])]]]
            offset = (values[i] - ruler["low"]) * ruler["scale"]
            offset = offset if offset > 0.0 else 0.0  # unlike `max`, this turns NaN into 0
            offset = offset if offset < last else last
            part_by_row[i] = ruler["first_part"] + np.int64(offset)


def _sum_parts(
    search: Search, statistics: Floats, sample: Sample, positions: Ints, part_by_row: Indices
) -> None:
    """Add the row at each position to the statistics of its part."""
    centre = search.node["centre"]
    for i in range(len(positions)):
        position = np.uint64(positions[i])
        weight = weight_at(sample, position)
        target = sample.targets[position] - centre
        weighted = weight * target
        add_four(statistics, part_by_row[i], 1.0, weight, weighted * target, weighted)


def _count_parts(
    search: Search, statistics: Floats, sample: Sample, positions: Ints, part_by_row: Indices
) -> None:
    """Do `_sum_parts` for classes."""
    if statistics.shape[1] > FIRST_SUM + 2:
        for i in range(len(positions)):
            criterion.add_row(search, statistics[part_by_row[i]], sample, np.uint64(positions[i]))
        return
    for i in range(len(positions)):
        position = np.uint64(positions[i])
        weight = weight_at(sample, position)
        ones = weight * sample.targets[position]
        add_four(statistics, part_by_row[i], 1.0, weight, weight - ones, ones)


@helper
def mark_last_parts(parts: Parts, is_listed: Indices, parts_per_bin: int) -> None:
    """Find the last part that has rows, in each listed bin."""
    for code in range(len(is_listed)):
        if is_listed[code]:
            first_part = parts.rulers[code]["first_part"]
            part = first_part + parts_per_bin - 1
            while part > first_part and parts.statistics[part, ROWS] == 0.0:
                part -= 1
            parts.kinds[part] = LAST


@inlined
def bound_inside(search: Search, bin_stats: Floats, to_beat: float) -> float:
    """Return a gain that no allowed cut passes inside the bin or part after `search.left`."""
    n_rows = search.total[ROWS]
    n_before = search.left[ROWS]
    n_after = n_rows - n_before - bin_stats[ROWS]
    if min(n_before, n_after) + bin_stats[ROWS] <= search.limits["min_rows"]:
        return -np.inf  # every cut inside leaves a side too small
    if bin_stats[ROWS] == n_rows:
        return np.inf
    return criterion.bound(search, bin_stats, to_beat)


def _bound_parts(search: Search, parts: Parts, n_parts: int, to_beat: float) -> None:
    """Raise the bound of each listed part that could win, with `search.left` before them all."""
    padding = search.best["resolution"]  # a scan sums a cut's rows in another order
    to_beat -= padding
    part = -1
    while part + 1 < n_parts:
        part = criterion.skip_bins(search, parts.statistics, part + 1, n_parts - 1, to_beat)
        stats = parts.statistics[part]
        if stats[ROWS] == 0.0:
            continue
        bound = -np.inf
        if parts.kinds[part] != UNLISTED and stats[ROWS] > 1.0:
            bound = bound_inside(search, stats, to_beat)
        add_stats(search.left, stats, 1.0)
        if parts.kinds[part] == INNER:
            bound = max(bound, criterion.gain(search, to_beat))
        parts.bounds[part] = max(parts.bounds[part], bound + padding)


def _sum_nothing(
    search: Search, statistics: Floats, sample: Sample, positions: Ints, part_by_row: Indices
) -> None:
    """Stand for `_sum_parts` in a criterion that has no parts."""


def _bound_nothing(search: Search, parts: Parts, n_parts: int, to_beat: float) -> None:
    """Stand for `_bound_parts` in a criterion that has no parts."""


def _choose_sum(criterion_class: Any) -> Any:
    if not criterion_class.is_single_output():
        return _sum_nothing
    return _count_parts if criterion_class.for_classes else _sum_parts


def _choose_bound(criterion_class: Any) -> Any:
    return _bound_parts if criterion_class.is_single_output() else _bound_nothing


_NO_PARTS = Parts(np.empty((0, 0)), np.empty(0), np.empty(0, np.uint8), np.empty(0, BIN_RULER))
sum_parts = criterion.specialised(_sum_parts, _choose_sum, statistics=np.empty((0, 0)))
bound_parts = criterion.specialised(_bound_parts, _choose_bound, parts=_NO_PARTS)
