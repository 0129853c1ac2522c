"""What the rank splitter works in.

A *key* is a rank as a float. The cut at a key sends left the rows whose keys are at most that. It
is named `~key`, and keys serve for its order as rows would.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, inlined, record
from treejit._jit.arrays import aligned
from treejit._jit.lanes import N_LANES, Lanes, lane, lane_numbers, splat, summed, where
from treejit._jit.vectors import load, load_or

MAX_BUCKETS = 512
MOST_CELLS = 32_768  # classes times keys
#: The parts of a table of rows, or of sums up to some cuts. ABOVE sums just the positive excesses.
KEY, COUNT, MASS, EXCESS, ABOVE = range(5)
CLASS = EXCESS  # in its place, among several classes: the index into `Keys.class_ends`

KEY_STATE = record(
    # Of the node:
    rise="f8",  # how far a target lies above the mean at most, and below it
    fall="f8",
    n_classes="i8",
    # Of the feature being searched:
    order="i8",
    limit="f8",  # as in `limit_for`
    low="f8",  # the range of its keys, without the missing ones
    high="f8",
    missing=("f8", 4),  # their sums, by the parts of a table
)


@dataclass(frozen=True, eq=False)
class Keys(Bundle):
    """One node's rows, with the keys of one feature at a time. Weightless rows fill the lanes."""

    state: Record
    constant_in: Ints  # by feature: a range of the sample in which it is known to be constant
    offsets: Indices  # by row: where its rank lies, from that of the table's first row
    rows: Floats  # (parts, rows)
    chosen: Floats  # (parts, rows): those of the promising buckets, and one for each run of others
    buckets: Floats  # the weight and excess below the mean, then above it; zero between searches
    bucket_rows: Floats  # likewise
    sums: Floats  # (parts, cuts)
    is_chosen: Ints  # by bucket
    class_ends: Ints  # (classes present, 2): the place in the statistics, and the end of its rows
    by_key: Floats  # for each of those: its weight at each key; zero between searches
    class_sums: Floats  # for each of those: its weight on the left of eight cuts


def new_keys(n_rows: int, n_features: int, width: int) -> Keys:
    """Scratch space for nodes of up to so many rows, whose statistics have `width` numbers."""
    size = (n_rows + MAX_BUCKETS) // N_LANES * N_LANES + 32
    n_buckets = MAX_BUCKETS + 2 * N_LANES
    rows, chosen, sums = aligned(3 * (ABOVE + 1) * size, np.zeros).reshape(3, -1, size)
    return Keys(
        state=np.zeros(1, KEY_STATE)[0],
        constant_in=np.zeros((n_features, 2), np.int64),
        offsets=np.zeros(size, np.uint32),
        rows=rows,
        chosen=chosen,
        buckets=aligned(4 * n_buckets, np.zeros),
        bucket_rows=np.zeros(n_buckets),
        sums=sums,
        is_chosen=np.zeros(n_buckets, np.int64),
        class_ends=np.zeros((width, 2), np.int64),
        by_key=aligned(MOST_CELLS, np.zeros),
        class_sums=aligned(width * N_LANES).reshape(width, N_LANES),
    )


@inlined
def sum_left(keys: Floats, terms: Floats, start: int, stop: int, cuts: Lanes, n_cuts: int) -> Lanes:
    """The sum of some rows' terms on the left of each cut. Only the first `n_cuts` matter."""
    sums = splat(0.0)
    if n_cuts * (stop - start + 24) > 7 * (stop - start):  # a cut in each lane
        for i in range(start, stop):
            sums = where(cuts >= keys[np.uint64(i)], sums + terms[np.uint64(i)], sums)
        return sums
    rest = stop - (stop - start) % N_LANES
    last_keys = load(keys, rest)
    last_terms = load_or(terms[:stop], rest, 0.0)
    for place in range(n_cuts):  # a row in each lane
        cut = lane(cuts, place)
        own = where(last_keys <= cut, last_terms, 0.0)
        for i in range(start, rest, N_LANES):
            own = where(load(keys, i) <= cut, own + load(terms, i), own)
        sums = where(lane_numbers() == place, summed(own), sums)
    return sums
