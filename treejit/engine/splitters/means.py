"""Scoring eight cuts at once, for criteria whose gain is the squared error removed from one sum.

Those are squared error, and Gini in a node of two classes. A cut's *residual sum* is the weighted
sum, over the rows on its left, of the target less the node's mean. The cut's *balance* is the
product of its two sides' weights. Then

    gain = mean_factor * the node's weight * residual sum ** 2 / balance
"""

import numpy as np

from treejit._jit import Record, helper, inlined
from treejit._jit.lanes import (
    Lanes,
    bits_of,
    cast,
    first_bit,
    highest,
    lane,
    lane_numbers,
    larger,
    where,
)
from treejit.engine.search import Search
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat, tolerance


@inlined
def count_from(first: float) -> Lanes:
    """Return the eight numbers `first`, `first + 1`, and so on, as floats."""
    return cast(lane_numbers(), np.float64) + first


@inlined
def balance(left_weights: Lanes, total: float) -> Lanes:
    """Return the product of the two sides' weights, kept above zero as in `size_factor`."""
    return larger(left_weights * (total - left_weights), 2.0**-53 * total * total)


@inlined
def left_residual_sum(search: Search) -> float:
    """Return the residual sum of the rows in `search.left`."""
    left = search.left
    left_sum = left[search.traits["sum_place"]] * search.traits["sum_unit"]
    return left_sum - left[WEIGHT] * search.node["shift"]


@inlined
def limit_for(search: Search, order: int) -> float:
    """Return the least residual sum ** 2 / balance at which a cut of this order or later matters.

    Comparing with `limit * balance` screens cuts without a division.
    """
    return max(gain_to_beat(search.best, order), 0.0) * search.traits["per_gain"]


@inlined
def allowed_gains(search: Search, gains: Lanes, counts: Lanes, weights: Lanes) -> Lanes:
    """Return eight cuts' gains, with -1 where a side would be too small for a leaf.

    `counts` and `weights` are those of the left sides.
    """
    total = search.total
    min_rows = search.limits["min_rows"]
    min_weight = search.limits["min_weight"]
    if min_rows > 1.0:
        larger_side = larger(counts, total[ROWS] - counts)
        gains = where(larger_side > total[ROWS] - min_rows, -1.0, gains)
    if min_weight > 0.0:
        is_light = (weights < min_weight) | (total[WEIGHT] - weights < min_weight)
        gains = where(is_light, -1.0, gains)
    return gains


@helper
def _consider_lanes(best: Record, gains: Lanes, order: int, steps: Lanes, cuts: Lanes) -> None:
    """Consider those of eight cuts that could win, and are near the best of the eight."""
    near_top = highest(gains) - 2.0 * tolerance(best)
    to_beat = max(near_top, gain_to_beat(best, order))
    bits = bits_of(gains >= max(to_beat, 0.0))
    while bits:
        i = first_bit(bits)
        bits &= bits - 1  # clears the lowest bit
        cut_order = order + ORDER_PER_ROW * int(lane(steps, i))
        consider(best, lane(gains, i), cut_order, int(lane(cuts, i)))


@inlined
def try_means(
    search: Search,
    limit: float,
    is_cut: Lanes,
    left_sums: tuple[Lanes, Lanes, Lanes],
    order: int,
    steps: Lanes,
    cuts: Lanes,
) -> bool:
    """Consider those of eight `cuts` that reach the `limit`, and return whether any did.

    `left_sums` are the counts, weights and residual sums of the cuts' left sides. `is_cut` says
    which lanes hold real cuts. A cut's order is `order + ORDER_PER_ROW * step`.
    """
    counts, weights, residual_sums = left_sums
    total = search.total[WEIGHT]
    squares = residual_sums * residual_sums
    balances = balance(weights, total)
    if not bits_of(is_cut & (squares >= limit * balances)):  # nearly always
        return False
    gains = where(is_cut, squares / balances * (search.traits["mean_factor"] * total), -1.0)
    gains = allowed_gains(search, gains, counts, weights)
    _consider_lanes(search.best, gains, order, steps, cuts)
    return True
