"""The scratch space of the rank splitter and the random splitter.

To the random splitter, a *key* is a feature's value. The rest of this page is about ranks.

A key is a rank as a float, so that one vector can compare keys and add weights. A missing value's
key is infinite. The cut at a key sends left the rows whose keys are at most that key. For `ties.py`
that cut is `~key`, and the key takes the place of the number of rows in the cut's order.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, inlined, record
from treejit._jit.arrays import aligned
from treejit._jit.lanes import (
    N_LANES,
    Lanes,
    highest,
    lane,
    lane_numbers,
    larger,
    lowest,
    smaller,
    splat,
    summed,
    where,
)
from treejit._jit.vectors import load, load_or, store
from treejit.engine.sample import Sample, class_from, weights_from
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM

MAX_BUCKETS = 512
MOST_CELLS = 32_768  # the size of `Keys.by_key`: classes times keys

# A *table* has one array for each of these fields. Each item is a row, or a sum over rows.
KEY = 0
COUNT = 1  # the number of rows; kept only if `min_samples_leaf` needs it
ROW_WEIGHT = 2
RESIDUAL_SUM = 3  # weight times (target - the node's mean)
POSITIVE_SUM = 4  # for a bucket: the sum of just its positive residuals
_N_FIELDS = 5
CLASS = RESIDUAL_SUM  # in a search by classes, this field holds an index into `Keys.class_ends`

KEY_STATE = record(
    # Of the node:
    max_rise="f8",  # how far the highest target lies above the mean
    max_fall="f8",  # how far the lowest lies below the mean
    n_classes="i8",  # how many classes are present, in a search by classes
    # Of the feature being searched:
    order="i8",
    limit="f8",  # see `means.limit_for`
    low="f8",  # the least key
    high="f8",  # the greatest key that is not missing
    missing=("f8", 4),  # the sums over the missing rows, by the fields of a table
)


@dataclass(frozen=True, eq=False)
class Keys(Bundle):
    """One node's rows, with the keys of one feature at a time.

    Rows without weight pad each array of a table to a multiple of eight.
    """

    state: Record
    constant_in: Ints  # by feature: a range of the sample in which the feature is constant
    offsets: Indices  # by row of the node: its row in the table, times the splitter's stride
    rows: Floats  # a table of the node's rows
    chosen: Floats  # a table of the rows of promising buckets, and of each run of other buckets
    #: Four sums for each bucket: the weight and residuals of its rows below the mean, and then of
    #: its rows above the mean. Zero between searches.
    buckets: Floats
    bucket_rows: Floats  # by bucket: its number of rows; zero between searches
    sums: Floats  # a table of the sums on the left of some cuts
    is_chosen: Ints  # by bucket; zero between searches
    class_ends: Ints  # by class present: its place in the statistics, and the end of its rows
    by_key: Floats  # by class present: its weight at each key; zero between searches
    class_sums: Floats  # by class present: its weight on the left of eight cuts


def new_keys(n_rows: int, n_features: int, width: int) -> Keys:
    """Return scratch space for nodes of up to `n_rows`, whose statistics have `width` numbers."""
    size = (n_rows + MAX_BUCKETS) // N_LANES * N_LANES + 32
    n_buckets = MAX_BUCKETS + 2 * N_LANES
    rows, chosen, sums = aligned(3 * _N_FIELDS * size, np.zeros).reshape(3, _N_FIELDS, size)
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
def fill_rows(keys: Keys, search: Search, node_sample: Sample, stride: int, shift: float) -> None:
    """Fill in a node's table of rows, apart from the keys and the classes.

    A row's residual is its target, less the search's centre and less `shift`.
    """
    table = keys.rows
    state = keys.state
    rows = node_sample.rows
    targets = node_sample.targets
    highs = splat(0.0)
    lows = splat(0.0)
    for i in range(0, len(rows), N_LANES):  # spare lanes repeat the first row, without weight
        weights = weights_from(node_sample, i)
        residuals = load_or(targets, i, targets[0]) - search.node["centre"] - shift
        highs = larger(highs, residuals)
        lows = smaller(lows, residuals)
        store(keys.offsets, i, load_or(rows, i, rows[0]) * stride)
        store(table[ROW_WEIGHT], i, weights)
        store(table[RESIDUAL_SUM], i, weights * residuals)
        if search.limits["min_rows"] > 1.0:
            store(table[COUNT], i, where(weights > 0.0, splat(1.0), 0.0))
    state["max_rise"] = max(highest(highs), 1e-300)
    state["max_fall"] = max(-lowest(lows), 1e-300)


@inlined
def list_classes(keys: Keys, node_sample: Sample) -> None:
    """Note the classes of a node whose rows lie class by class, and where each class ends."""
    n_classes = 0
    start = np.int64(0)
    while start < len(node_sample.rows):
        stop, _weights = class_from(node_sample, start)
        keys.class_ends[n_classes, 0] = FIRST_SUM + node_sample.targets[start]
        keys.class_ends[n_classes, 1] = stop
        for i in range(start, stop + N_LANES, N_LANES):  # the next class overwrites the surplus
            store(keys.rows[CLASS], i, splat(float(n_classes)))
        start = stop
        n_classes += 1
    keys.state["n_classes"] = n_classes


@inlined
def was_constant(keys: Keys, column: Record, node: Record) -> bool:
    """Whether a feature is known to be constant in one of a node's ancestors."""
    constant_in = keys.constant_in[np.uint64(column["place"])]
    return (constant_in[0] <= node["start"]) & (node["stop"] <= constant_in[1])


@inlined
def note_constant(keys: Keys, column: Record, node: Record) -> None:
    """Remember that a feature is constant in a node, so that the nodes below need not read it."""
    constant_in = keys.constant_in[np.uint64(column["place"])]
    constant_in[0] = node["start"]
    constant_in[1] = node["stop"]


@inlined
def count_cuts(state: Record) -> int:
    """Return how many keys in the searched feature's range can be cuts.

    The cut at the highest key parts the rows only if some are missing.
    """
    has_missing = state["missing"][COUNT] > 0.0
    return int(state["high"] - state["low"]) + int(has_missing)


@inlined
def sum_left(keys: Floats, terms: Floats, start: int, stop: int, cuts: Lanes, n_cuts: int) -> Lanes:
    """Return, for each of eight cuts, the sum of the terms of the rows that it sends left.

    The rows are `start` to `stop - 1`. Only the sums of the first `n_cuts` cuts need be right.
    """
    n_rows = stop - start
    sums = splat(0.0)
    if n_cuts * (n_rows + 24) > 7 * n_rows:  # many cuts or few rows: put a cut in each lane
        for i in range(start, stop):
            sums = where(cuts >= keys[np.uint64(i)], sums + terms[np.uint64(i)], sums)
        return sums

    # Few cuts and many rows: put a row in each lane, and take one cut at a time.
    tail = stop - n_rows % N_LANES
    tail_keys = load(keys, tail)
    tail_terms = load_or(terms[:stop], tail, 0.0)
    for place in range(n_cuts):
        cut = lane(cuts, place)
        lane_sums = where(tail_keys <= cut, tail_terms, 0.0)
        for i in range(start, tail, N_LANES):
            lane_sums = where(load(keys, i) <= cut, lane_sums + load(terms, i), lane_sums)
        sums = where(lane_numbers() == place, summed(lane_sums), sums)
    return sums
