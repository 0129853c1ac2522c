"""The rank splitter, where a gain is the squared error removed from one sum.

Few rows, or few keys, are summed for eight cuts at once. Otherwise rows are summed into buckets of
keys, and only the buckets whose bounds reach the best gain are looked into.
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
    ABOVE,
    COUNT,
    EXCESS,
    KEY,
    MASS,
    MAX_BUCKETS,
    Keys,
    sum_left,
)
from treejit.engine.splitters.means import balance, limit_for, steps_from, try_means
from treejit.engine.statistics import WEIGHT

_FEW_ROWS = 32
_FEW_KEYS = 4
_FEW_CHOSEN = 96
_BUCKETS_PER_ROOT = 6.0  # the best excess grows as the root of the rows, and so may a bucket's


@inlined
def _try_cuts(search: Search, keys: Keys, cuts: Lanes, sums: tuple[Lanes, Lanes, Lanes]) -> None:
    """Consider eight cuts, given their left sums, with any missing rows on each side in turn."""
    state = keys.state
    missing = keys.state["missing"]
    last = state["high"] - (missing[COUNT] == 0.0)
    for missing_left in range(1 + (missing[COUNT] > 0.0)):
        if missing_left:
            sums = sums[0] + missing[COUNT], sums[1] + missing[MASS], sums[2] + missing[EXCESS]
        order = state["order"] + missing_left
        is_cut = cuts <= last - missing_left
        if try_means(search, state["limit"], is_cut, sums, order, cuts, -1.0 - cuts):
            state["limit"] = limit_for(search.best, state["order"])


@helper
def _try_in_lanes(search: Search, keys: Keys, table: Floats, n_rows: int, n_keys: int) -> None:
    """Try the first `n_keys` of the range, or if the rows are fewer, each row's key."""
    own = table[KEY]
    masses = table[MASS]
    excesses = table[EXCESS]
    for first in range(0, min(n_keys, n_rows), N_LANES):
        cuts = steps_from(keys.state["low"] + first) if n_keys < n_rows else load(own, first)
        counts = weights = excess = splat(0.0)
        if n_keys <= _FEW_KEYS and n_rows > _FEW_ROWS:
            weights = sum_left(own, masses, 0, n_rows, cuts, n_keys)
            excess = sum_left(own, excesses, 0, n_rows, cuts, n_keys)
        else:
            for i in range(n_rows):
                is_left = cuts >= own[i]
                weights = where(is_left, weights + masses[i], weights)
                excess = where(is_left, excess + excesses[i], excess)
        if search.best["min_rows"] > 1.0:
            counts = sum_left(own, table[COUNT], 0, n_rows, cuts, n_keys)
        _try_cuts(search, keys, cuts, (counts, weights, excess))


@inlined
def _fill_buckets(keys: Keys, n_rows: int, width: float, n_buckets: int, places: Indices) -> None:
    """Sum the rows by bucket. The first holds just the lowest key; the missing come after all."""
    own = keys.rows[KEY]
    masses = keys.rows[MASS]
    excesses = keys.rows[EXCESS]
    origin = keys.state["low"] - width + 1.0
    scale = 1.0 / width
    for i in range(0, n_rows, N_LANES):
        place = cast(smaller((load(own, i) - origin) * scale, n_buckets), np.int32)
        excess = load(excesses, i)
        store(places, i, place)
        add_at(
            keys.buckets, where(excess > 0.0, 4 * place + 2, 4 * place), (load(masses, i), excess)
        )


@inlined
def _try_bucket_ends(search: Search, keys: Keys, width: float, n_buckets: int) -> None:
    """Consider the cut after each bucket, and leave its sums in `keys.sums`, from place 1 on."""
    sums = keys.sums
    buckets = keys.buckets
    state = keys.state
    counts = weights = excess = zero = splat(0.0)
    for b in range(0, n_buckets, N_LANES):
        light, below, heavy, above = load_fours(buckets, 4 * b)
        weights = running_sum(weights, light + heavy)
        excess = running_sum(excess, below + above)
        if search.best["min_rows"] > 1.0:
            counts = running_sum(counts, load(keys.bucket_rows, b))
            store(keys.bucket_rows, b, zero)
            store(sums[COUNT], b + 1, counts)
        store(sums[MASS], b + 1, weights)
        store(sums[EXCESS], b + 1, excess)
        store(sums[ABOVE], b + 1, above)
        cuts = smaller(steps_from(b) * width + state["low"], state["high"])
        _try_cuts(
            search,
            keys,
            where(lane_numbers() < n_buckets - b, cuts, np.inf),
            (counts, weights, excess),
        )
    for place in range(0, 4 * n_buckets + 4, N_LANES):
        store(buckets, place, zero)
    keys.bucket_rows[n_buckets] = 0.0


@inlined
def _beats(weights: Lanes, excess: Lanes, total: float, limit: float) -> int:
    return bits_of(limit * balance(weights, total) <= excess * excess)


@inlined
def _promising(search: Search, keys: Keys, first: int, mass: float, excess: float) -> int:
    """A bit for each of eight buckets that may hold the best cut, with some more rows on the left.

    The sums of a cut inside a bucket lie in a hexagon: the excess climbs no faster than `rise` for
    its weight, and falls no faster than `fall`. The gain is convex, so a corner bounds it.
    """
    sums = keys.sums
    state = keys.state
    total = search.total[WEIGHT]
    limit = keys.state["limit"]
    w0 = load(sums[MASS], first) + mass
    w1 = load(sums[MASS], first + 1) + mass
    e0 = load(sums[EXCESS], first) + excess
    e1 = load(sums[EXCESS], first + 1) + excess
    above = load(sums[ABOVE], first + 1)
    peak = e0 + above
    dip = e1 - above
    most = larger(peak, 0.0 - dip)
    if not _beats(w0, most, total, limit) | _beats(w1, most, total, limit):
        return 0
    up = above * (1.0 / state["rise"])
    down = (e0 - dip) * (1.0 / state["fall"])
    high = _beats(w0 + up, peak, total, limit) | _beats(w1 - down, peak, total, limit)
    low = _beats(w0 + down, dip, total, limit) | _beats(w1 - up, dip, total, limit)
    return high | low | _beats(w0, e0, total, limit) | _beats(w1, e1, total, limit)


@inlined
def _choose_buckets(
    search: Search, keys: Keys, width: float, n_buckets: int
) -> tuple[int, int, int]:
    """Flag the promising buckets, and sum each run of others into one row.

    Returns the number of those rows, and the range of the flagged buckets.
    """
    sums = keys.sums
    chosen = keys.chosen
    missing = keys.state["missing"]
    n_chosen = start = stop = 0
    for first in range(0, n_buckets, N_LANES):
        bits = 0
        for side in range(1 + (missing[COUNT] > 0.0)):
            bits |= _promising(search, keys, first, side * missing[MASS], side * missing[EXCESS])
        bits &= bits_of((lane_numbers() > -first) & (lane_numbers() < n_buckets - first))
        while bits:
            b = first + first_bit(bits)
            bits = bits & bits - 1
            keys.is_chosen[b] = 1
            if b > stop:
                chosen[KEY, n_chosen] = keys.state["low"] + (b - 1) * width
                for part in range(COUNT, ABOVE):
                    chosen[part, n_chosen] = sums[part, b] - sums[part, stop]
                n_chosen += 1
            start = start or b
            stop = b + 1
    return n_chosen, start, stop


@inlined
def _add_chosen_rows(
    keys: Keys, n_rows: int, n_chosen: int, start: int, stop: int, sorter: Sorter
) -> int:
    """Copy the rows of the flagged buckets after the first `n_chosen`, and clear the flags."""
    rows = keys.rows
    chosen = keys.chosen
    places = sorter.buckets
    near = sorter.flags
    n_near = 0
    for i in range(0, n_rows, N_LANES):
        place = load(places, i)
        own = lane_numbers() + i
        bits = bits_of((place >= start) & (place < stop) & (own < n_rows))
        store_chosen(near, n_near, own, bits)
        n_near += count_bits(bits)
    n_found = np.uint64(0)
    for i in range(n_near):
        row = near[n_found] = near[i]
        n_found += np.uint64(keys.is_chosen[places[row]])
    for i in range(np.int64(n_found)):
        row = near[i]
        at = np.uint64(n_chosen + i)
        chosen[KEY, at] = rows[KEY, row]
        chosen[COUNT, at] = 1.0
        chosen[MASS, at], chosen[EXCESS, at] = rows[MASS, row], rows[EXCESS, row]
    for b in range(start, stop):
        keys.is_chosen[b] = 0
    return n_chosen + np.int64(n_found)


@inlined
def _try_in_order(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    chosen = keys.chosen
    sums = keys.sums
    n_cuts = 1
    for i in range(n_rows):
        sorter.entries[i], sorter.values[i] = i, chosen[KEY, i]
    sort_entries(sorter, sorter.entries[:n_rows])
    count = mass = excess = sorter.values[n_rows] = 0.0
    for place in range(n_rows):
        i = np.uint64(sorter.entries[place])
        at = np.uint64(n_cuts)
        count = count + chosen[COUNT, i]
        mass = mass + chosen[MASS, i]
        excess += chosen[EXCESS, i]
        sums[KEY, at] = sorter.values[place]
        sums[COUNT, at] = count
        sums[MASS, at] = mass
        sums[EXCESS, at] = excess
        n_cuts += sorter.values[place] != sorter.values[place + 1]
    store(sums[KEY], n_cuts, splat(np.inf))
    for i in range(1, n_cuts, N_LANES):
        own = load(sums[COUNT], i), load(sums[MASS], i), load(sums[EXCESS], i)
        _try_cuts(search, keys, load(sums[KEY], i), own)


@helper
def _try_in_buckets(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    span = int(keys.state["high"] - keys.state["low"])
    shift = 0
    wanted = span + 1 if span <= 2 * n_rows else int(_BUCKETS_PER_ROOT * np.sqrt(n_rows))
    while span > min(wanted, MAX_BUCKETS) - 1 << shift:
        shift += 1
    width = float(1 << shift)
    n_buckets = (span - 1 >> shift) + 2
    _fill_buckets(keys, n_rows, width, n_buckets, sorter.buckets)
    for i in range(0, n_rows * (search.best["min_rows"] > 1.0), N_LANES):
        add_at(keys.bucket_rows, load(sorter.buckets, i), (load(keys.rows[COUNT], i),))
    _try_bucket_ends(search, keys, width, n_buckets)
    n_chosen, start, stop = _choose_buckets(search, keys, width, n_buckets * (shift > 0))
    if not n_chosen:
        return
    n_chosen = _add_chosen_rows(keys, n_rows, n_chosen, start, stop, sorter)
    if n_chosen > _FEW_CHOSEN:
        _try_in_order(search, keys, n_chosen, sorter)
        return
    store(keys.chosen[KEY], n_chosen, splat(np.inf))  # spare lanes hold no cut
    _try_in_lanes(search, keys, keys.chosen, n_chosen, span + n_chosen + N_LANES)


@inlined
def search_means(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    """Consider every cut of the feature whose keys are in `keys.rows`."""
    state = keys.state
    n_keys = int(state["high"] - state["low"]) + (state["missing"][COUNT] > 0.0)
    state["limit"] = limit_for(search.best, state["order"])
    if min(n_keys, n_rows) * n_rows <= _FEW_ROWS**2 or n_keys <= _FEW_KEYS:
        _try_in_lanes(search, keys, keys.rows, n_rows, n_keys)
    else:
        _try_in_buckets(search, keys, n_rows, sorter)
