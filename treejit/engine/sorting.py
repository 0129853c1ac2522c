"""A stable bucket sort, linear on most data and bounded on all."""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, helper, inlined
from treejit._jit.intrinsics import float_bits
from treejit._jit.lanes import N_LANES, splat, where
from treejit._jit.vectors import load, store
from treejit.data.bins import Bins
from treejit.data.columns import value_at

# An *entry* of a sorted list is a row's rank (the values below it) above its sample position.
RANK_SHIFT = 32

POSITION_MASK = 2**RANK_SHIFT - 1

MISSING_RANK = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Sorter(Bundle):
    """Scratch space to sort the rows of one node."""

    values: Floats
    entries: Ints
    spare_values: Floats
    spare_entries: Ints
    buckets: Indices
    flags: Indices  # while a node is split: whether each of its rows goes left
    counts: Indices
    pending: Ints


def new_sorter(n_items: int) -> Sorter:
    """Scratch space to sort this many items."""
    n_items += 2 * N_LANES
    return Sorter(
        values=np.empty(n_items),
        entries=np.empty(n_items, np.int64),
        spare_values=np.empty(n_items),
        spare_entries=np.empty(n_items, np.int64),
        buckets=np.empty(n_items, np.uint32),
        flags=np.empty(n_items, np.uint32),
        counts=np.empty(MAX_BUCKETS, np.uint32),
        pending=np.empty(n_items // SHORT_RUN + 2, np.int64),
    )


SHORT_RUN = 24  # left to the final insertion sort
MAX_BUCKETS = 16_384
_MOST_COUNTED = 96


@inlined
def differ(first: int, second: int) -> bool:
    """Whether a cut may part two entries."""
    return (first ^ second) >> RANK_SHIFT != 0


@inlined
def _distance(low: float, high: float) -> float:
    """How many floats lie between two: finite and rising, even for infinities."""
    # adding zero turns -0.0 into 0.0
    a = float_bits(low + 0.0)
    b = float_bits(high + 0.0)
    a ^= (a >> 63) & 0x7FFFFFFFFFFFFFFF
    b ^= (b >> 63) & 0x7FFFFFFFFFFFFFFF
    return float(np.uint64(b - a))


@inlined
def _deal(sorter: Sorter, entries: Ints, start: int, stop: int, n_pending: int) -> int:
    """Deal a range into buckets, add the long ones to those pending, and return their number."""
    values = sorter.values[start:stop]
    buckets = sorter.buckets
    counts = sorter.counts
    low = high = values[0]
    for i in range(len(values)):
        low = min(low, values[i])
        high = max(high, values[i])
    if low == high:
        return n_pending
    n_buckets = min(2 * len(values), MAX_BUCKETS)
    scale = (n_buckets - 1) / (high - low)
    if len(values) == len(entries) and 0.0 < scale < np.inf:
        for i in range(len(values)):
            buckets[i] = np.int32((values[i] - low) * scale)
    else:  # by bit pattern, which spreads heavy tails and runs out in a few rounds
        scale = (n_buckets - 1) / _distance(low, high)
        for i in range(len(values)):
            buckets[i] = np.int32(_distance(low, values[i]) * scale)
    for bucket in range(n_buckets):
        counts[bucket] = 0
    part = entries[start:stop]
    for i in range(len(values)):
        counts[buckets[i]] += 1
        sorter.spare_values[i], sorter.spare_entries[i] = values[i], part[i]
    n_before = 0
    for bucket in range(n_buckets):
        count = np.int64(counts[bucket])
        if count > SHORT_RUN:
            sorter.pending[n_pending] = (start + n_before) << 32 | count
            n_pending += 1
        counts[bucket] = n_before
        n_before += count
    for i in range(len(values)):
        place = counts[buckets[i]]
        counts[buckets[i]] = place + 1
        values[place], part[place] = sorter.spare_values[i], sorter.spare_entries[i]
    return n_pending


@helper
def sort_entries(sorter: Sorter, entries: Ints) -> None:
    """Sort `entries`, and as many of `sorter.values` (none NaN), by those values."""
    sorter.pending[0] = len(entries)
    n_pending = int(len(entries) > SHORT_RUN)
    while n_pending:
        packed = sorter.pending[n_pending - 1]
        start = packed >> 32
        count = packed & 0xFFFFFFFF
        n_pending = _deal(sorter, entries, start, start + count, n_pending - 1)
    values = sorter.values
    one = np.uint64(1)
    for i in range(1, len(entries)):
        value = values[i]
        place = np.uint64(i)
        if value < values[place - one]:
            entry = entries[i]
            while place and value < values[place - one]:
                values[place], entries[place] = values[place - one], entries[place - one]
                place -= one
            values[place] = value
            entries[place] = entry


@inlined
def _rank_by_counting(entries: Ints, sorter: Sorter) -> None:
    """Rank a short list by counting the smaller values: quadratic, but eight at a time."""
    values = sorter.values
    ranks = sorter.spare_values
    taken = sorter.counts
    for block in range(0, len(entries), N_LANES):
        own = load(values, block)
        even = splat(0.0)
        odd = splat(0.0)
        values[len(entries)] = np.inf
        for i in range((len(entries) + 1) // 2):
            even = where(values[np.uint64(2 * i)] < own, even + 1.0, even)
            odd = where(values[np.uint64(2 * i + 1)] < own, odd + 1.0, odd)
        store(ranks, block, even + odd)
    for i in range(len(entries)):
        taken[i], sorter.spare_entries[i] = i, entries[i]
    for i in range(len(entries)):
        rank = np.uint32(np.int32(ranks[i]))
        entries[taken[rank]] = np.int64(rank) << RANK_SHIFT | sorter.spare_entries[i]
        taken[rank] += 1


@helper
def rank_by_bin(bins: Bins, place: int, rows: Indices, entries: Ints, sorter: Sorter) -> bool:
    """Like `rank_rows` and quicker, by a counting sort, if no row's bin is mixed. Say if none is.

    One cache line holds the bins of all a row's features, where values take a line each.
    """
    first = bins.starts[place]
    codes = sorter.buckets
    n_bins = np.int64(bins.starts[place + 1] - first)
    is_mixed = bins.is_mixed[first:]
    if n_bins > 4 * len(entries):
        return False
    for i in range(len(entries)):
        code = codes[i] = bins.by_row[rows[np.uint64(entries[i])], np.uint64(place)]
        if is_mixed[code]:
            return False
    rank_by_counts(n_bins, entries, sorter)
    return True


@helper
def rank_by_counts(n_bins: int, entries: Ints, sorter: Sorter) -> None:
    """Like `rank_values`, for small codes in `sorter.buckets`. The last code means missing."""
    codes = sorter.buckets
    counts = sorter.counts
    for code in range(n_bins):
        counts[code] = 0
    for i in range(len(entries)):
        counts[codes[i]] += 1
        sorter.spare_entries[i] = entries[i]
    n_before = 0
    ranks = counts[n_bins:]
    for code in range(n_bins):
        count = counts[code]
        counts[code] = ranks[code] = n_before
        n_before += count
    ranks[n_bins - 1] = MISSING_RANK
    for i in range(len(entries)):
        code = codes[i]
        entries[counts[code]] = np.int64(ranks[code]) << RANK_SHIFT | sorter.spare_entries[i]
        counts[code] += 1


@helper
def rank_rows(column: Record, rows: Indices, entries: Ints, sorter: Sorter) -> None:
    """Turn sample positions into a sorted list of entries, with the missing values last."""
    values = sorter.values
    for i in range(len(entries)):  # a loop of its own keeps many cache misses in flight
        values[i] = value_at(column, rows[np.uint64(entries[i])])
    rank_values(entries, sorter)


@helper
def rank_values(entries: Ints, sorter: Sorter) -> None:
    """The same, once their values are in `sorter.values`."""
    values = sorter.values
    n_present = 0
    for i in range(len(entries)):
        value = values[i]
        entry = entries[i]
        values[np.uint64(n_present)] = value
        entries[np.uint64(n_present)] = entry
        sorter.spare_entries[np.uint64(i - n_present)] = entry
        n_present += value == value
    for i in range(n_present, len(entries)):
        entries[i] = MISSING_RANK << RANK_SHIFT | sorter.spare_entries[i - n_present]
    if n_present <= _MOST_COUNTED:
        _rank_by_counting(entries[:n_present], sorter)
        return
    sort_entries(sorter, entries[:n_present])
    rank = 0
    for i in range(1, n_present):
        rank = i if values[i] != values[i - 1] else rank
        entries[i] |= rank << RANK_SHIFT
