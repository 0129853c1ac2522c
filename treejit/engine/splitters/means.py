"""Scoring eight cuts at once, where a gain is the squared error removed from one sum.

A cut's *excess* is the weighted sum of the targets on its left, less the node's mean.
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
def steps_from(first: float) -> Lanes:
    """Eight whole numbers in a row."""
    return cast(lane_numbers(), np.float64) + first


@inlined
def balance(weights: Lanes, total: float) -> Lanes:
    """The product of the two sides' weights, kept above zero as in `size_factor`."""
    return larger(weights * (total - weights), 2.0**-53 * total * total)


@inlined
def left_excess(search: Search) -> float:
    """The excess of `search.left`."""
    best = search.best
    left = search.left
    return left[best["sum_place"]] * best["sum_unit"] - left[WEIGHT] * best["shift"]


@inlined
def limit_for(best: Record, order: int) -> float:
    """A cut of this order or later matters if its squared excess is this times its `balance`."""
    return max(gain_to_beat(best, order), 0.0) * best["per_gain"]


@inlined
def allowed(search: Search, gains: Lanes, counts: Lanes, weights: Lanes) -> Lanes:
    """The gains, with -1 where a side would be too small for a leaf."""
    best = search.best
    total = search.total
    if best["min_rows"] > 1.0:
        most = larger(counts, total[ROWS] - counts)
        gains = where(most > total[ROWS] - best["min_rows"], -1.0, gains)
    if best["min_weight"] > 0.0:
        is_light = (weights < best["min_weight"]) | (total[WEIGHT] - weights < best["min_weight"])
        gains = where(is_light, -1.0, gains)
    return gains


@helper
def _consider_lanes(best: Record, gains: Lanes, order: int, steps: Lanes, cuts: Lanes) -> None:
    near_top = highest(gains) - 2.0 * tolerance(best)
    bits = bits_of(gains >= max(max(near_top, gain_to_beat(best, order)), 0.0))
    while bits:
        i = first_bit(bits)
        bits = bits & bits - 1
        here = order + ORDER_PER_ROW * int(lane(steps, i))
        consider(best, lane(gains, i), here, int(lane(cuts, i)))


@inlined
def try_means(
    search: Search,
    limit: float,
    is_cut: Lanes,
    sums: tuple[Lanes, Lanes, Lanes],
    order: int,
    steps: Lanes,
    cuts: Lanes,
) -> bool:
    """Consider those of eight `cuts` that reach the limit, and say whether any did.

    `sums` are their rows, weight and excess on the left. They lie so many `steps` after `order`.
    """
    (counts, weights, excess) = sums
    best = search.best
    total = search.total[WEIGHT]
    squares = excess * excess
    balances = balance(weights, total)
    if not bits_of(is_cut & (squares >= limit * balances)):  # nearly always
        return False
    gains = where(is_cut, squares / balances * (best["mean_factor"] * total), -1.0)
    _consider_lanes(best, allowed(search, gains, counts, weights), order, steps, cuts)
    return True
