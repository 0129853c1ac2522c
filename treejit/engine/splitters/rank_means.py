"""The rank splitter's search where a gain is the squared error removed from one sum (`means.py`).

With few rows or few keys, every cut is summed from the rows, eight cuts at a time. Otherwise:

1. The rows are summed into *buckets*, each an equal range of keys.
2. The cut after each bucket is considered.
3. The buckets whose bounds reach the best gain are chosen.
4. The chosen buckets' rows are copied to a short table, in which each run of other buckets counts
   as one row. Every cut of that table is considered.
"""

import numpy as np

from treejit._jit import Floats, Indices, helper, inlined
from treejit._jit.lanes import (
    N_LANES,
    Lanes,
    bits_of,
    cast,
    count_bits,
    first_bit,
    lane_numbers,
    larger,
    running_sum,
    smaller,
    splat,
    where,
)
from treejit._jit.vectors import add_at, load, load_fours, store, store_chosen
from treejit.engine.search import Search
from treejit.engine.sorting import Sorter, sort_entries
from treejit.engine.splitters.keys import (
    COUNT,
    KEY,
    MAX_BUCKETS,
    POSITIVE_SUM,
    RESIDUAL_SUM,
    ROW_WEIGHT,
    Keys,
    count_cuts,
    sum_left,
)
from treejit.engine.splitters.means import balance, count_from, limit_for, try_means
from treejit.engine.statistics import WEIGHT

_FEW_ROWS = 32
_FEW_KEYS = 4
_FEW_CHOSEN = 96  # a table of more chosen rows is sorted
#: Buckets for each square root of the rows. The best residual sum grows as that root, so the
#: residual sum within a bucket may grow too.
_BUCKETS_PER_ROOT = 6.0


@inlined
def search_means(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    """Consider every cut of the feature whose keys are in `keys.rows`."""
    state = keys.state
    n_cuts = count_cuts(state)
    state["limit"] = limit_for(search, state["order"])
    if min(n_cuts, n_rows) * n_rows <= _FEW_ROWS**2 or n_cuts <= _FEW_KEYS:
        _search_in_lanes(search, keys, keys.rows, n_rows, n_cuts)
    else:
        _search_by_buckets(search, keys, n_rows, sorter)


@inlined
def _try_cuts(
    search: Search, keys: Keys, cuts: Lanes, counts: Lanes, weights: Lanes, residual_sums: Lanes
) -> None:
    """Consider eight cuts, given the sums on their left, with any missing rows on either side."""
    state = keys.state
    missing = state["missing"]
    has_missing = missing[COUNT] > 0.0
    last_cut = state["high"] if has_missing else state["high"] - 1.0
    left_sums = (counts, weights, residual_sums)
    for missing_left in range(2 if has_missing else 1):
        if missing_left:
            left_sums = (
                counts + missing[COUNT],
                weights + missing[ROW_WEIGHT],
                residual_sums + missing[RESIDUAL_SUM],
            )
        order = state["order"] + missing_left
        is_cut = cuts <= last_cut - missing_left  # some row must stay on the right
        cut_names = -1.0 - cuts  # which is ~key
        if try_means(search, state["limit"], is_cut, left_sums, order, cuts, cut_names):
            state["limit"] = limit_for(search, state["order"])


@helper
def _search_in_lanes(search: Search, keys: Keys, table: Floats, n_rows: int, n_cuts: int) -> None:
    """Consider the cuts of a table, summing all its rows afresh for each eight cuts.

    The cuts are the first `n_cuts` keys of the range; or if the rows are fewer, each row's key.
    """
    row_keys = table[KEY]
    row_weights = table[ROW_WEIGHT]
    residuals = table[RESIDUAL_SUM]
    for first in range(0, min(n_cuts, n_rows), N_LANES):
        cuts = count_from(keys.state["low"] + first) if n_cuts < n_rows else load(row_keys, first)
        counts = splat(0.0)
        weights = splat(0.0)
        residual_sums = splat(0.0)
        if n_cuts <= _FEW_KEYS and n_rows > _FEW_ROWS:
            weights = sum_left(row_keys, row_weights, 0, n_rows, cuts, n_cuts)
            residual_sums = sum_left(row_keys, residuals, 0, n_rows, cuts, n_cuts)
        else:  # both sums in one pass
            for i in range(n_rows):
                is_left = cuts >= row_keys[i]
                weights = where(is_left, weights + row_weights[i], weights)
                residual_sums = where(is_left, residual_sums + residuals[i], residual_sums)
        if search.limits["min_rows"] > 1.0:
            counts = sum_left(row_keys, table[COUNT], 0, n_rows, cuts, n_cuts)
        _try_cuts(search, keys, cuts, counts, weights, residual_sums)


@helper
def _search_by_buckets(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    """Consider every cut of a feature that has many rows and keys, by the four steps above."""
    span = int(keys.state["high"] - keys.state["low"])
    n_wanted = span + 1 if span <= 2 * n_rows else int(_BUCKETS_PER_ROOT * np.sqrt(n_rows))
    n_wanted = min(n_wanted, MAX_BUCKETS)
    shift = 0
    while span > (n_wanted - 1) << shift:
        shift += 1
    width = float(1 << shift)  # keys to a bucket; a power of two divides exactly
    n_buckets = ((span - 1) >> shift) + 2

    row_buckets = sorter.buckets
    _fill_buckets(keys, n_rows, width, n_buckets, row_buckets)
    if search.limits["min_rows"] > 1.0:
        for i in range(0, n_rows, N_LANES):
            add_at(keys.bucket_rows, load(row_buckets, i), (load(keys.rows[COUNT], i),))
    _try_bucket_ends(search, keys, width, n_buckets)
    if shift == 0:  # a bucket of one key has no cuts inside
        return

    n_chosen, start, stop = _choose_buckets(search, keys, width, n_buckets)
    if not n_chosen:
        return
    n_chosen = _add_chosen_rows(keys, n_rows, n_chosen, start, stop, sorter)
    if n_chosen > _FEW_CHOSEN:
        _search_chosen_in_order(search, keys, n_chosen, sorter)
        return
    store(keys.chosen[KEY], n_chosen, splat(np.inf))  # spare lanes hold no cut
    more_cuts_than_rows = span + n_chosen + N_LANES  # so that each row's key is tried
    _search_in_lanes(search, keys, keys.chosen, n_chosen, more_cuts_than_rows)


@inlined
def _fill_buckets(
    keys: Keys, n_rows: int, width: float, n_buckets: int, row_buckets: Indices
) -> None:
    """Sum the rows into `keys.buckets`, and write each row's bucket in `row_buckets`.

    The first bucket holds just the lowest key. The missing rows go in one after the last.
    """
    row_keys = keys.rows[KEY]
    row_weights = keys.rows[ROW_WEIGHT]
    row_residuals = keys.rows[RESIDUAL_SUM]
    origin = keys.state["low"] - width + 1.0
    scale = 1.0 / width
    for i in range(0, n_rows, N_LANES):
        buckets = cast(smaller((load(row_keys, i) - origin) * scale, n_buckets), np.int32)
        store(row_buckets, i, buckets)
        residuals = load(row_residuals, i)
        places = where(residuals > 0.0, 4 * buckets + 2, 4 * buckets)
        add_at(keys.buckets, places, (load(row_weights, i), residuals))


@inlined
def _try_bucket_ends(search: Search, keys: Keys, width: float, n_buckets: int) -> None:
    """Consider the cut after each bucket, and clear the buckets.

    The sums up to the end of bucket `b` are left at place `b + 1` of `keys.sums`. Place 0 is zero.
    """
    sums = keys.sums
    buckets = keys.buckets
    state = keys.state
    zero = splat(0.0)
    counts = zero
    weights = zero
    residual_sums = zero
    for first in range(0, n_buckets, N_LANES):
        weights_below, negative_sums, weights_above, positive_sums = load_fours(buckets, 4 * first)
        weights = running_sum(weights, weights_below + weights_above)
        residual_sums = running_sum(residual_sums, negative_sums + positive_sums)
        if search.limits["min_rows"] > 1.0:
            counts = running_sum(counts, load(keys.bucket_rows, first))
            store(keys.bucket_rows, first, zero)
            store(sums[COUNT], first + 1, counts)
        store(sums[ROW_WEIGHT], first + 1, weights)
        store(sums[RESIDUAL_SUM], first + 1, residual_sums)
        store(sums[POSITIVE_SUM], first + 1, positive_sums)
        last_keys = smaller(count_from(first) * width + state["low"], state["high"])
        cuts = where(lane_numbers() < n_buckets - first, last_keys, np.inf)
        _try_cuts(search, keys, cuts, counts, weights, residual_sums)
    for place in range(0, 4 * n_buckets + 4, N_LANES):
        store(buckets, place, zero)
    keys.bucket_rows[n_buckets] = 0.0


@inlined
def _reaching(weights: Lanes, residual_sums: Lanes, total: float, limit: float) -> int:
    """Return a bit for each of eight cuts, with these sums on the left, that reaches the limit."""
    return bits_of(limit * balance(weights, total) <= residual_sums * residual_sums)


@inlined
def _promising(
    search: Search, keys: Keys, first: int, extra_weight: float, extra_residual: float
) -> int:
    """Return a bit for each of eight buckets that may hold the best cut.

    The extra sums are those of the missing rows, if they go left.

    Plot the residual sum against the weight, as a bucket's rows go left. The path climbs by at most
    the bucket's positive sum, and no faster than `max_rise`. It falls likewise. So the path stays
    in a hexagon, and since the gain is convex, one of the six corners bounds it.
    """
    sums = keys.sums
    state = keys.state
    total = search.total[WEIGHT]
    limit = state["limit"]
    start_weight = load(sums[ROW_WEIGHT], first) + extra_weight
    end_weight = load(sums[ROW_WEIGHT], first + 1) + extra_weight
    start_sum = load(sums[RESIDUAL_SUM], first) + extra_residual
    end_sum = load(sums[RESIDUAL_SUM], first + 1) + extra_residual
    positive_sum = load(sums[POSITIVE_SUM], first + 1)
    peak = start_sum + positive_sum
    dip = end_sum - positive_sum

    # The rectangle around the hexagon is quicker to test, and rules out nearly every bucket.
    furthest = larger(peak, 0.0 - dip)
    rectangle_bits = _reaching(start_weight, furthest, total, limit)
    rectangle_bits |= _reaching(end_weight, furthest, total, limit)
    if not rectangle_bits:
        return 0

    weight_to_climb = positive_sum * (1.0 / state["max_rise"])
    weight_to_fall = (start_sum - dip) * (1.0 / state["max_fall"])
    bits = _reaching(start_weight, start_sum, total, limit)
    bits |= _reaching(start_weight + weight_to_climb, peak, total, limit)
    bits |= _reaching(end_weight - weight_to_fall, peak, total, limit)
    bits |= _reaching(end_weight, end_sum, total, limit)
    bits |= _reaching(end_weight - weight_to_climb, dip, total, limit)
    bits |= _reaching(start_weight + weight_to_fall, dip, total, limit)
    return bits


@inlined
def _choose_buckets(
    search: Search, keys: Keys, width: float, n_buckets: int
) -> tuple[int, int, int]:
    """Flag the promising buckets, and enter each run of others as one row of `keys.chosen`.

    Returns the number of those rows, and the start and stop of the range of flagged buckets.
    """
    sums = keys.sums
    chosen = keys.chosen
    missing = keys.state["missing"]
    n_sides = 2 if missing[COUNT] > 0.0 else 1
    n_chosen = 0
    start = 0
    stop = 0
    for first in range(0, n_buckets, N_LANES):
        bits = 0
        for missing_left in range(n_sides):
            extra_weight = missing[ROW_WEIGHT] if missing_left else 0.0
            extra_residual = missing[RESIDUAL_SUM] if missing_left else 0.0
            bits |= _promising(search, keys, first, extra_weight, extra_residual)
        # Bucket 0 holds one key, and so has no cuts inside.
        bits &= bits_of((lane_numbers() > -first) & (lane_numbers() < n_buckets - first))
        while bits:
            bucket = first + first_bit(bits)
            bits &= bits - 1  # clears the lowest bit
            keys.is_chosen[bucket] = 1
            if bucket > stop:  # a run of other buckets ends here
                chosen[KEY, n_chosen] = keys.state["low"] + (bucket - 1) * width
                for field in range(COUNT, RESIDUAL_SUM + 1):
                    chosen[field, n_chosen] = sums[field, bucket] - sums[field, stop]
                n_chosen += 1
            if not start:
                start = bucket
            stop = bucket + 1
    return n_chosen, start, stop


@inlined
def _add_chosen_rows(
    keys: Keys, n_rows: int, n_chosen: int, start: int, stop: int, sorter: Sorter
) -> int:
    """Append the flagged buckets' rows to `keys.chosen`, clear the flags, and return its length."""
    table = keys.rows
    chosen = keys.chosen
    row_buckets = sorter.buckets

    # List the rows in the range of the flagged buckets, eight at a time.
    listed = sorter.flags
    n_in_range = 0
    for i in range(0, n_rows, N_LANES):
        buckets = load(row_buckets, i)
        offsets = lane_numbers() + i
        bits = bits_of((buckets >= start) & (buckets < stop) & (offsets < n_rows))
        store_chosen(listed, n_in_range, offsets, bits)
        n_in_range += count_bits(bits)

    # Keep the rows whose buckets are flagged, without a branch.
    n_flagged = np.uint64(0)
    for i in range(n_in_range):
        row = listed[i]
        listed[n_flagged] = row
        n_flagged += np.uint64(keys.is_chosen[row_buckets[row]])

    for i in range(np.int64(n_flagged)):
        row = listed[i]
        place = np.uint64(n_chosen + i)
        chosen[KEY, place] = table[KEY, row]
        chosen[COUNT, place] = 1.0
        chosen[ROW_WEIGHT, place] = table[ROW_WEIGHT, row]
        chosen[RESIDUAL_SUM, place] = table[RESIDUAL_SUM, row]
    for bucket in range(start, stop):
        keys.is_chosen[bucket] = 0
    return n_chosen + np.int64(n_flagged)


@inlined
def _search_chosen_in_order(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    """Sort the rows of `keys.chosen`, and consider every cut by running sums."""
    chosen = keys.chosen
    sums = keys.sums
    sorted_keys = sorter.values
    for i in range(n_rows):
        sorter.entries[i] = i
        sorted_keys[i] = chosen[KEY, i]
    sort_entries(sorter, sorter.entries[:n_rows])
    sorted_keys[n_rows] = 0.0  # differs from the last key, which lies past the first bucket

    stop = 1  # place 0 of `sums` must stay zero
    count = 0.0
    weight = 0.0
    residual_sum = 0.0
    for i in range(n_rows):
        row = np.uint64(sorter.entries[i])
        count += chosen[COUNT, row]
        weight += chosen[ROW_WEIGHT, row]
        residual_sum += chosen[RESIDUAL_SUM, row]
        place = np.uint64(stop)
        sums[KEY, place] = sorted_keys[i]
        sums[COUNT, place] = count
        sums[ROW_WEIGHT, place] = weight
        sums[RESIDUAL_SUM, place] = residual_sum
        stop += sorted_keys[i] != sorted_keys[i + 1]  # else the next row overwrites these sums
    store(sums[KEY], stop, splat(np.inf))  # spare lanes hold no cut

    for first in range(1, stop, N_LANES):
        counts = load(sums[COUNT], first)
        weights = load(sums[ROW_WEIGHT], first)
        residual_sums = load(sums[RESIDUAL_SUM], first)
        _try_cuts(search, keys, load(sums[KEY], first), counts, weights, residual_sums)
