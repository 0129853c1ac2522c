"""The rank splitter, where a gain is the squared error removed from one sum.

Few rows, or few keys, are summed for eight cuts at once. Otherwise rows are summed into buckets of
keys, and only the buckets whose bounds reach the best gain are looked into.
"""

import numpy as np

from treejit._jit import Floats, Indices, helper, inlined
from treejit._jit.intrinsics import add_four
from treejit._jit.lanes import (
    N_LANES,
    Lanes,
    if_below,
    lanes_below,
    larger,
    load,
    splat,
    store_whole,
)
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
    balance,
    cuts_of,
    score_means,
    sum_left,
)
from treejit.engine.statistics import WEIGHT
from treejit.engine.ties import gain_to_beat

_FEW_ROWS = 40
_FEW_CHOSEN = 96
_BUCKETS_PER_ROOT = 6.0  # the best excess grows as the root of the rows, and so may a bucket's


@helper
def _try_in_lanes(search: Search, keys: Keys, table: Floats, n_rows: int, n_keys: float) -> None:
    """Try the first `n_keys` of the range, or if the rows are fewer, each row's key."""
    own, masses, excesses, state = table[KEY], table[MASS], table[EXCESS], keys.state
    for block in range((int(min(n_keys, n_rows)) + N_LANES - 1) // N_LANES):
        cuts = cuts_of(own, n_keys < n_rows, state, block)
        counts = weights = excess = zero = splat(0.0)
        for i in range(n_rows):
            weights = weights + if_below(cuts, splat(own[i]), zero, splat(masses[i]))
            excess = excess + if_below(cuts, splat(own[i]), zero, splat(excesses[i]))
        if search.best["min_rows"] > 1.0:
            counts = sum_left(own, table[COUNT], 0, n_rows, cuts)
        score_means(search, keys, cuts, counts, weights, excess)


@helper
def _try_sums(search: Search, keys: Keys, n_cuts: int) -> None:
    """Consider the cuts in `keys.sums`, from place 1 on."""
    sums = keys.sums
    for i in range(n_cuts + 1, n_cuts + 1 + N_LANES):
        sums[KEY, i] = np.inf
    for block in range((n_cuts + N_LANES - 1) // N_LANES):
        cuts, counts = load(sums[KEY, 1:], block), load(sums[COUNT, 1:], block)
        weights, excess = load(sums[MASS, 1:], block), load(sums[EXCESS, 1:], block)
        score_means(search, keys, cuts, counts, weights, excess)


@inlined
def _sum_buckets(keys: Keys, n_rows: int, width: float, n_buckets: int, places: Indices) -> None:
    """Write the sums up to each bucket's end. The first bucket holds just the lowest key."""
    own, masses, excesses = keys.rows[KEY], keys.rows[MASS], keys.rows[EXCESS]
    buckets, sums, low = keys.buckets, keys.sums, keys.state["low"]
    origin, scale, last = splat(low - width + 1.0), splat(1.0 / width), splat(n_buckets)
    for block in range((n_rows + N_LANES - 1) // N_LANES):
        place = (load(own, block) - origin) * scale
        store_whole(places, block, if_below(place, last, place, last))  # missing rows go last
    for i in range(n_rows):
        add_four(buckets, places[i], 1.0, masses[i], excesses[i], max(excesses[i], 0.0))
    count = mass = excess = 0.0
    for b in range(n_buckets):
        count, mass, excess = count + buckets[b, 0], mass + buckets[b, 1], excess + buckets[b, 2]
        sums[KEY, b + 1] = min(low + b * width, keys.state["high"])
        sums[COUNT, b + 1], sums[MASS, b + 1], sums[EXCESS, b + 1] = count, mass, excess
        sums[ABOVE, b + 1] = buckets[b, 3]
        buckets[b, 0] = buckets[b, 1] = buckets[b, 2] = buckets[b, 3] = 0.0
    for k in range(4):
        buckets[n_buckets, k] = 0.0


@inlined
def _beats(weights: Lanes, excess: Lanes, total: float, limit: Lanes) -> int:
    return lanes_below(limit * balance(weights, total), excess * excess)


@inlined
def _promising(search: Search, keys: Keys, block: int, mass: float, excess: float) -> int:
    """A bit for each of eight buckets that may hold the best cut, with some more rows on the left.

    The sums of a cut inside a bucket lie in a hexagon: the excess climbs no faster than `rise` for
    its weight, and falls no faster than `fall`. The gain is convex, so a corner bounds it.
    """
    sums, state, total = keys.sums, keys.state, search.total[WEIGHT]
    to_beat = gain_to_beat(search.best, state["order"])
    limit = splat(to_beat / (search.best["mean_factor"] * total) if to_beat > 0.0 else -1.0)
    w0, w1 = load(sums[MASS], block) + splat(mass), load(sums[MASS, 1:], block) + splat(mass)
    e0 = load(sums[EXCESS], block) + splat(excess)
    e1 = load(sums[EXCESS, 1:], block) + splat(excess)
    above = load(sums[ABOVE, 1:], block)
    peak, dip = e0 + above, e1 - above
    most = larger(peak, splat(0.0) - dip)
    if not _beats(w0, most, total, limit) | _beats(w1, most, total, limit):
        return 0
    up, down = above / splat(state["rise"]), (e0 - dip) / splat(state["fall"])
    high = _beats(w0 + up, peak, total, limit) | _beats(w1 - down, peak, total, limit)
    low = _beats(w0 + down, dip, total, limit) | _beats(w1 - up, dip, total, limit)
    ends = _beats(w0, e0, total, limit) | _beats(w1, e1, total, limit)
    has_inside = lanes_below(load(sums[COUNT], block) + splat(1.5), load(sums[COUNT, 1:], block))
    return (high | low | ends) & has_inside


@inlined
def _choose_buckets(search: Search, keys: Keys, n_buckets: int) -> int:
    """Flag the promising buckets, and sum each run of others into one row. Count those rows."""
    sums, chosen, missing, n_chosen, done = keys.sums, keys.chosen, keys.state["missing"], 0, 0
    for block in range((n_buckets + N_LANES - 1) // N_LANES):
        bits = 0
        for side in range(1 + (missing[COUNT] > 0.0)):
            bits |= _promising(search, keys, block, side * missing[MASS], side * missing[EXCESS])
        b = N_LANES * block
        while bits and b < n_buckets:
            if bits & 1 and b:
                keys.is_chosen[b] = 1
                if sums[COUNT, b] > sums[COUNT, done]:
                    chosen[KEY, n_chosen] = sums[KEY, b]
                    for part in range(COUNT, ABOVE):
                        chosen[part, n_chosen] = sums[part, b] - sums[part, done]
                    n_chosen += 1
                done = b + 1
            bits, b = bits >> 1, b + 1
    return n_chosen


@inlined
def _try_in_order(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    chosen, sums, n_cuts = keys.chosen, keys.sums, 1
    for i in range(n_rows):
        sorter.entries[i], sorter.values[i] = i, chosen[KEY, i]
    sort_entries(sorter, sorter.entries[:n_rows])
    count = mass = excess = sorter.values[n_rows] = 0.0
    for place in range(n_rows):
        i, at = np.uint64(sorter.entries[place]), np.uint64(n_cuts)
        count, mass = count + chosen[COUNT, i], mass + chosen[MASS, i]
        excess += chosen[EXCESS, i]
        sums[KEY, at], sums[COUNT, at] = sorter.values[place], count
        sums[MASS, at], sums[EXCESS, at] = mass, excess
        n_cuts += sorter.values[place] != sorter.values[place + 1]
    _try_sums(search, keys, n_cuts - 1)


@helper
def _try_in_buckets(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    span, width = int(keys.state["high"] - keys.state["low"]), 1
    wanted = span + 1 if 2 * span <= n_rows else int(_BUCKETS_PER_ROOT * np.sqrt(n_rows))
    most = min(wanted, MAX_BUCKETS)
    while span > width * (most - 1):
        width *= 2
    n_buckets = (span + width - 1) // width + 1
    _sum_buckets(keys, n_rows, float(width), n_buckets, sorter.buckets)
    _try_sums(search, keys, n_buckets)
    n_chosen = _choose_buckets(search, keys, n_buckets) if width > 1 else 0
    if not n_chosen:
        return
    rows, chosen, places, n_found = keys.rows, keys.chosen, sorter.entries, np.uint64(0)
    for i in range(n_rows):
        places[n_found] = i
        n_found += np.uint64(keys.is_chosen[sorter.buckets[i]])
    for part in range(ABOVE):
        source, target = rows[part], chosen[part, n_chosen:]
        for i in range(np.int64(n_found)):
            target[i] = source[np.uint64(places[i])]
    n_chosen += np.int64(n_found)
    for b in range(n_buckets):
        keys.is_chosen[b] = 0
    if n_chosen > _FEW_CHOSEN:
        _try_in_order(search, keys, n_chosen, sorter)
        return
    for i in range(n_chosen, n_chosen + N_LANES):
        chosen[KEY, i] = np.inf  # spare lanes hold no cut
    _try_in_lanes(search, keys, chosen, n_chosen, np.inf)


@inlined
def search_means(search: Search, keys: Keys, n_rows: int, sorter: Sorter) -> None:
    """Consider every cut of the feature whose keys are in `keys.rows`."""
    span = keys.state["high"] - keys.state["low"]
    if n_rows <= _FEW_ROWS or span <= N_LANES:
        _try_in_lanes(search, keys, keys.rows, n_rows, span + (keys.state["missing"][COUNT] > 0.0))
    else:
        _try_in_buckets(search, keys, n_rows, sorter)
