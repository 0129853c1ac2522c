"""Sorting a node's rows by one feature, into the sorted lists that splitters scan.

An *entry* of a sorted list is one integer. Its low bits hold a row's sample position, and its high
bits the row's *rank*: how many of the list's values are smaller. Rows of equal value thus have
equal ranks, and a scan needs no values. The sort is a stable bucket sort, which takes linear time
on most data and bounded time on all.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, helper, inlined
from treejit._jit.intrinsics import float_bits
from treejit._jit.lanes import N_LANES, splat, where
from treejit._jit.vectors import load, store
from treejit.data.bins import Bins
from treejit.data.columns import value_at

RANK_SHIFT = 32
POSITION_MASK = 2**RANK_SHIFT - 1
MISSING_RANK = 2**31 - 1  # so missing values come last

_SHORT_RUN = 24  # a bucket of up to this many items is left to the final insertion sort
_MAX_BUCKETS = 16_384
#: A list of up to this many values is ranked by counting, which saves 5 to 10% of the time of a
#: fully grown tree on a million rows.
_MOST_COUNTED = 96


@dataclass(frozen=True, eq=False)
class Sorter(Bundle):
    """Scratch space to sort the rows of one node. Other steps borrow the arrays between sorts."""

    values: Floats  # what to sort by
    entries: Ints  # what to sort
    spare_values: Floats
    spare_entries: Ints
    buckets: Indices  # by item: its bucket
    flags: Indices  # while a node is split: whether each of its rows goes left
    counts: Indices  # by bucket
    pending: Ints  # a stack of ranges that are still to be sorted, each as start << 32 | length


def new_sorter(n_items: int) -> Sorter:
    """Return scratch space to sort this many items."""
    size = n_items + 2 * N_LANES  # vector loops write past the last item
    return Sorter(
        values=np.empty(size),
        entries=np.empty(size, np.int64),
        spare_values=np.empty(size),
        spare_entries=np.empty(size, np.int64),
        buckets=np.empty(size, np.uint32),
        flags=np.empty(size, np.uint32),
        counts=np.empty(_MAX_BUCKETS, np.uint32),
        pending=np.empty(size // _SHORT_RUN + 2, np.int64),
    )


@inlined
def differ(first: int, second: int) -> bool:
    """Whether two entries have different ranks, so that a threshold can part them."""
    return (first ^ second) >> RANK_SHIFT != 0


@inlined
def _floats_between(low: float, high: float) -> float:
    """Return how many floats lie from `low` to `high`, which is finite even for infinities."""
    low_bits = float_bits(low + 0.0)  # adding zero turns -0.0 into 0.0
    high_bits = float_bits(high + 0.0)
    # With all but its sign flipped, a negative float's bits are in order as an integer too.
    low_bits ^= (low_bits >> 63) & 0x7FFFFFFFFFFFFFFF
    high_bits ^= (high_bits >> 63) & 0x7FFFFFFFFFFFFFFF
    return float(np.uint64(high_bits - low_bits))


@inlined
def _sort_into_buckets(sorter: Sorter, entries: Ints, start: int, stop: int, n_pending: int) -> int:
    """Order one range by bucket, push the long buckets on the stack, and return its size."""
    values = sorter.values[start:stop]
    buckets = sorter.buckets
    counts = sorter.counts
    low = values[0]
    high = low
    for i in range(len(values)):
        low = min(low, values[i])
        high = max(high, values[i])
    if low == high:
        return n_pending

    n_buckets = min(2 * len(values), _MAX_BUCKETS)
    scale = (n_buckets - 1) / (high - low)
    is_first_round = len(values) == len(entries)
    if is_first_round and 0.0 < scale < np.inf:  # buckets of equal width
        for i in range(len(values)):
            buckets[i] = np.int32((values[i] - low) * scale)
    else:  # by bit pattern, which spreads heavy tails and runs out of bits in a few rounds
        scale = (n_buckets - 1) / _floats_between(low, high)
        for i in range(len(values)):
            buckets[i] = np.int32(_floats_between(low, values[i]) * scale)

    # A counting sort by bucket.
    for bucket in range(n_buckets):
        counts[bucket] = 0
    range_entries = entries[start:stop]
    for i in range(len(values)):
        counts[buckets[i]] += 1
        sorter.spare_values[i] = values[i]
        sorter.spare_entries[i] = range_entries[i]
    n_before = 0
    for bucket in range(n_buckets):
        count = np.int64(counts[bucket])
        if count > _SHORT_RUN:
            sorter.pending[n_pending] = ((start + n_before) << 32) | count
            n_pending += 1
        counts[bucket] = n_before
        n_before += count
    for i in range(len(values)):
        place = counts[buckets[i]]
        counts[buckets[i]] = place + 1
        values[place] = sorter.spare_values[i]
        range_entries[place] = sorter.spare_entries[i]
    return n_pending


@helper
def sort_entries(sorter: Sorter, entries: Ints) -> None:
    """Sort `entries`, and as many of `sorter.values` (none NaN), by those values."""
    sorter.pending[0] = len(entries)
    n_pending = int(len(entries) > _SHORT_RUN)
    while n_pending:
        packed = sorter.pending[n_pending - 1]
        start = packed >> 32
        length = packed & 0xFFFFFFFF
        n_pending = _sort_into_buckets(sorter, entries, start, start + length, n_pending - 1)

    # Each item is within a short run of its place, so an insertion sort finishes quickly.
    values = sorter.values
    one = np.uint64(1)  # an unsigned index spares the test for a negative one
    for i in range(1, len(entries)):
        value = values[i]
        place = np.uint64(i)
        if value < values[place - one]:
            entry = entries[i]
            while place and value < values[place - one]:
                values[place] = values[place - one]
                entries[place] = entries[place - one]
                place -= one
            values[place] = value
            entries[place] = entry


@inlined
def _rank_by_counting(entries: Ints, sorter: Sorter) -> None:
    """Make a short sorted list by counting the smaller values: quadratic, but eight at a time."""
    values = sorter.values
    ranks = sorter.spare_values
    for start in range(0, len(entries), N_LANES):
        block = load(values, start)
        # Two counts, of the even and the odd places, let their additions overlap.
        n_even = splat(0.0)
        n_odd = splat(0.0)
        values[len(entries)] = np.inf  # completes the last pair
        for i in range((len(entries) + 1) // 2):
            n_even = where(values[np.uint64(2 * i)] < block, n_even + 1.0, n_even)
            n_odd = where(values[np.uint64(2 * i + 1)] < block, n_odd + 1.0, n_odd)
        store(ranks, start, n_even + n_odd)

    next_place = sorter.counts  # by rank
    for i in range(len(entries)):
        next_place[i] = i
        sorter.spare_entries[i] = entries[i]
    for i in range(len(entries)):
        rank = np.uint32(np.int32(ranks[i]))
        entries[next_place[rank]] = (np.int64(rank) << RANK_SHIFT) | sorter.spare_entries[i]
        next_place[rank] += 1


@helper
def rank_by_bin(bins: Bins, place: int, rows: Indices, entries: Ints, sorter: Sorter) -> bool:
    """Try to turn sample positions into a sorted list by their bins; return whether that worked.

    That fails if a row's bin may hold several values, or if the bins far outnumber the rows. It is
    quicker than `rank_rows`: a row's bins share one cache line, where its values take a line each.
    """
    first_bin = bins.starts[place]
    codes = sorter.buckets
    n_bins = np.int64(bins.starts[place + 1] - first_bin)
    is_mixed = bins.is_mixed[first_bin:]
    if n_bins > 4 * len(entries):
        return False
    for i in range(len(entries)):
        code = bins.by_row[rows[np.uint64(entries[i])], np.uint64(place)]
        codes[i] = code
        if is_mixed[code]:
            return False
    rank_codes(n_bins, entries, sorter)
    return True


@helper
def rank_codes(n_codes: int, entries: Ints, sorter: Sorter) -> None:
    """Turn sample positions into a sorted list, by their small codes in `sorter.buckets`.

    The last code means a missing value.
    """
    codes = sorter.buckets
    counts = sorter.counts
    for code in range(n_codes):
        counts[code] = 0
    for i in range(len(entries)):
        counts[codes[i]] += 1
        sorter.spare_entries[i] = entries[i]

    ranks = counts[n_codes:]
    n_before = 0
    for code in range(n_codes):  # each count becomes the place of its code's next entry
        count = counts[code]
        counts[code] = n_before
        ranks[code] = n_before
        n_before += count
    ranks[n_codes - 1] = MISSING_RANK
    for i in range(len(entries)):
        code = codes[i]
        entries[counts[code]] = (np.int64(ranks[code]) << RANK_SHIFT) | sorter.spare_entries[i]
        counts[code] += 1


@helper
def rank_rows(column: Record, rows: Indices, entries: Ints, sorter: Sorter) -> None:
    """Turn sample positions into a sorted list, by their rows' values in a column."""
    values = sorter.values
    for i in range(len(entries)):  # a loop of its own keeps many cache misses in flight
        values[i] = value_at(column, rows[np.uint64(entries[i])])
    rank_values(entries, sorter)


@helper
def rank_values(entries: Ints, sorter: Sorter) -> None:
    """Turn sample positions into a sorted list, by their values in `sorter.values`."""
    # Put the missing values last. Writing to both sides avoids an unpredictable branch.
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
        entries[i] = (MISSING_RANK << RANK_SHIFT) | sorter.spare_entries[i - n_present]

    if n_present <= _MOST_COUNTED:
        _rank_by_counting(entries[:n_present], sorter)
        return
    sort_entries(sorter, entries[:n_present])
    rank = 0
    for i in range(1, n_present):
        rank = i if values[i] != values[i - 1] else rank
        entries[i] |= rank << RANK_SHIFT
