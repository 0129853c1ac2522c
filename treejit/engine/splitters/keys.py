"""What the rank splitter works in, and scoring eight of its cuts at once.

A *key* is a rank as a float. The cut at a key sends left the rows whose keys are at most that. An
*excess* is a weighted sum of targets less the node's mean.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Ints, Record, helper, inlined, record
from treejit._jit.arrays import aligned
from treejit._jit.lanes import (
    N_LANES,
    Lanes,
    highest,
    if_below,
    lanes_below,
    larger,
    load,
    splat,
    store,
)
from treejit.engine.search import Search
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat

MAX_BUCKETS = 512
MOST_CELLS = 32_768  # classes times keys
#: The parts of a table of rows, or of sums up to some cuts. ABOVE sums just the positive excesses.
KEY, COUNT, MASS, EXCESS, ABOVE = range(5)
LANE_NUMBERS = np.arange(N_LANES, dtype=np.float64)

KEY_STATE = record(
    # Of the node:
    rise="f8",  # how far a target lies above the mean at most, and below it
    fall="f8",
    n_classes="i8",
    # Of the feature being searched:
    order="i8",
    low="f8",  # the range of its keys, without the missing ones
    high="f8",
    missing=("f8", 4),  # their sums, by the parts of a table
)


@dataclass(frozen=True, eq=False)
class Keys(Bundle):
    """One node's rows, with the keys of one feature at a time."""

    state: Record
    offsets: Ints  # by row: where its rank lies, from that of the table's first row
    rows: Floats  # (parts, rows)
    chosen: Floats  # (parts, rows): those of the promising buckets, and one for each run of others
    buckets: Floats  # (buckets, 4): the sums from COUNT on; all zero between searches
    sums: Floats  # (parts, cuts)
    is_chosen: Ints  # by bucket
    class_ends: Ints  # (classes present, 2): the place in the statistics, and the end of its rows
    by_key: Floats  # for each of those: its weight up to each key
    class_sums: Floats  # a vector for each of those: its weight on the left of eight cuts
    block: Floats  # two vectors: eight cuts and their gains


def new_keys(n_rows: int, width: int) -> Keys:
    """Scratch space for nodes of up to so many rows, whose statistics have `width` numbers."""
    size = (n_rows + MAX_BUCKETS + 3 * N_LANES) // N_LANES * N_LANES
    rows, chosen, sums = np.zeros((3, ABOVE + 1, size))
    rows[COUNT], buckets = 1.0, aligned(4 * (MAX_BUCKETS + 2)).reshape(-1, 4)
    buckets[:] = 0.0
    flags, ends = np.zeros(MAX_BUCKETS + 2, np.int64), np.zeros((width, 2), np.int64)
    state, vectors = np.zeros(1, KEY_STATE)[0], (aligned(n * N_LANES) for n in (width, 2))
    return Keys(
        state,
        np.zeros(size, np.int64),
        rows,
        chosen,
        buckets,
        sums,
        flags,
        ends,
        aligned(MOST_CELLS),
        *vectors,
    )


@inlined
def cuts_of(own: Floats, is_whole_range: bool, state: Record, block: int) -> Lanes:
    """Eight of the cuts to try: at every key of the range, or at the rows' own keys."""
    if is_whole_range:
        return load(LANE_NUMBERS, 0) + splat(state["low"] + N_LANES * block)
    return load(own, block)


@inlined
def sum_left(keys: Floats, terms: Floats, start: int, stop: int, cuts: Lanes) -> Lanes:
    """The sum of some rows' terms on the left of each cut."""
    total = zero = splat(0.0)
    for i in range(start, stop):
        total = total + if_below(cuts, splat(keys[np.uint64(i)]), zero, splat(terms[np.uint64(i)]))
    return total


@inlined
def balance(weights: Lanes, total: float) -> Lanes:
    """The product of the two sides' weights, kept above zero as in `size_factor`."""
    return larger(weights * (splat(total) - weights), splat(2.0**-53 * total * total))


@inlined
def allowed(search: Search, gains: Lanes, counts: Lanes, weights: Lanes) -> Lanes:
    """The gains, with -1 where a side would be too small for a leaf."""
    best, total, refused = search.best, search.total, splat(-1.0)
    if best["min_rows"] > 1.0:
        most = larger(counts, splat(total[ROWS]) - counts)
        gains = if_below(splat(total[ROWS] - best["min_rows"]), most, refused, gains)
    if best["min_weight"] > 0.0:
        least = splat(best["min_weight"])
        gains = if_below(weights, least, refused, gains)
        gains = if_below(splat(total[WEIGHT]) - weights, least, refused, gains)
    return gains


@inlined
def keep_if_promising(search: Search, keys: Keys, cuts: Lanes, gains: Lanes, last: float) -> bool:
    """Whether a cut up to key `last` could win. If so, they are left in `keys.block`."""
    refused = splat(-1.0)
    gains = if_below(cuts, splat(keys.state["low"]), refused, gains)
    gains = if_below(splat(last), cuts, refused, gains)
    to_beat = max(gain_to_beat(search.best, keys.state["order"]), 0.0)
    if lanes_below(gains, splat(to_beat)) == 2**N_LANES - 1:
        return False
    store(keys.block, 0, cuts)
    store(keys.block, 1, gains)
    return True


@inlined
def take_best(search: Search, keys: Keys) -> tuple[float, float]:
    """Take the best cut out of `keys.block`: its gain, or -1 if it cannot win, and its key."""
    cuts, gains, zero = load(keys.block, 0), load(keys.block, 1), splat(0.0)
    top = highest(gains)
    if not top >= max(gain_to_beat(search.best, keys.state["order"]), 0.0):
        return -1.0, 0.0
    key = -highest(if_below(gains, splat(top), splat(-np.inf), zero - cuts))
    distances = larger(cuts - splat(key), splat(key) - cuts)
    store(keys.block, 1, if_below(distances, splat(0.5), splat(-1.0), gains))
    return top, key


@inlined
def consider_key(search: Search, keys: Keys, gain: float, key: float, missing_left: int) -> None:
    """Enter the cut at a key, which is named `~key`. Keys serve for the order as rows would."""
    order = keys.state["order"] + ORDER_PER_ROW * int(key) + missing_left
    consider(search.best, gain, order, ~int(key))


@helper
def _consider_block(search: Search, keys: Keys, missing_left: int) -> None:
    while True:
        gain, key = take_best(search, keys)
        if gain < 0.0:
            return
        consider_key(search, keys, gain, key, missing_left)


@inlined
def score_means(
    search: Search, keys: Keys, cuts: Lanes, counts: Lanes, weights: Lanes, excess: Lanes
) -> None:
    """Consider eight cuts, given their left sums, with any missing rows on each side in turn."""
    total, missing = search.total[WEIGHT], keys.state["missing"]
    last = keys.state["high"] - (missing[COUNT] == 0.0)
    for missing_left in range(1 + (missing[COUNT] > 0.0)):
        gains = (
            excess * excess / balance(weights, total) * splat(search.best["mean_factor"] * total)
        )
        if keep_if_promising(search, keys, cuts, allowed(search, gains, counts, weights), last):
            _consider_block(search, keys, missing_left)
        counts, weights = counts + splat(missing[COUNT]), weights + splat(missing[MASS])
        excess, last = excess + splat(missing[EXCESS]), last - 1.0
