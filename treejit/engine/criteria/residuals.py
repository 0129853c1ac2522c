"""Gains and bounds that are worked out from residual sums.

Each sum in the statistics, such as a class's weight, has a *residual* at a split. That is how much
of the sum lies on the left, less what would lie there if the left side had the node's mean:

    residual = left[k] - left[WEIGHT] * shares[k]

`residual_gain` adds up the squared residuals, each times its *scale*. With equal scales the result
is the gain in Gini impurity or squared error. With scales of 1 / share it is chi-squared, which is
never below the gain in entropy or Poisson deviance, and needs no logarithm.
"""

import math

import numpy as np

from treejit._jit import Floats, helper, inlined
from treejit._jit.lanes import N_LANES, splat, summed
from treejit._jit.vectors import load
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, size_factor


@inlined
def set_scales(search: Search, unit: float, is_relative: bool) -> None:
    """Set a node's `shares` and `scales`. A scale is `unit`, or if relative `unit / share`."""
    total = search.total
    purity = 0.0
    for k in range(FIRST_SUM, len(total)):
        share = total[k] / total[WEIGHT]
        search.shares[k] = share
        search.scales[k] = unit / share if is_relative and share > 0.0 else unit
        purity += search.scales[k] * share * share
    search.traits["is_below_residual_gain"] = True
    search.traits["purity"] = purity


@inlined
def residual_gain(search: Search) -> float:
    """Return the sum of the scaled, squared residuals, times the split's `size_factor`."""
    left = search.left
    squares = 0.0
    start = FIRST_SUM
    if len(left) >= FIRST_SUM + N_LANES:  # eight sums at a time
        lane_squares = splat(0.0)
        while start + N_LANES <= len(left):
            residuals = load(left, start) - left[WEIGHT] * load(search.shares, start)
            lane_squares = lane_squares + load(search.scales, start) * residuals * residuals
            start += N_LANES
        squares = summed(lane_squares)
    for k in range(np.uint64(start), np.uint64(len(left))):
        residual = left[k] - left[WEIGHT] * search.shares[k]
        squares += search.scales[k] * residual * residual
    return squares * size_factor(left[WEIGHT], search.total[WEIGHT])


@inlined
def is_outermost(search: Search, bin_stats: Floats) -> bool:
    """Whether the bin after `search.left` has none of the node's rows before it, or none after."""
    n_before = search.left[ROWS]
    n_after = search.total[ROWS] - n_before - bin_stats[ROWS]
    return min(n_before, n_after) == 0.0


@inlined
def max_size_factor(search: Search, bin_stats: Floats) -> float:
    """Return the greatest `size_factor` of a cut inside a bin, which is at an end of the bin."""
    weight = search.total[WEIGHT]
    weight_before = search.left[WEIGHT]
    weight_after = weight - weight_before - bin_stats[WEIGHT]
    return size_factor(min(weight_before, weight_after), weight)


@inlined
def residual_bound(search: Search, bin_stats: Floats) -> float:
    """Return a bound on the `residual_gain` of class counts, over the cuts inside a bin.

    A class's residual is furthest from zero when the bin sends left only that class, or all others.
    """
    left = search.left
    squares = 0.0
    for k in range(FIRST_SUM, len(left)):
        share = search.shares[k]
        residual = left[k] - left[WEIGHT] * share
        other_classes = bin_stats[WEIGHT] - bin_stats[k]
        furthest = max(other_classes * share - residual, residual + bin_stats[k] * (1.0 - share))
        squares += search.scales[k] * furthest * furthest
    return squares * max_size_factor(search, bin_stats)


@inlined
def scatter_bound(search: Search, bin_stats: Floats) -> tuple[float, float]:
    """Return a bound on `residual_gain` inside a bin, and how far the residuals may stray there.

    The bin's statistics are followed by its rows' scaled squared residuals. Those limit how far the
    scaled residuals can leave the straight line between their values at the bin's two ends.
    """
    left = search.left
    weight = bin_stats[WEIGHT]
    squares = bin_stats[len(search.left)]
    if is_outermost(search, bin_stats):
        return squares * weight * size_factor(weight, search.total[WEIGHT]), np.inf
    squares_before = 0.0
    squares_after = 0.0
    squared_change = 0.0
    for k in range(FIRST_SUM, len(left)):
        residual = left[k] - left[WEIGHT] * search.shares[k]
        change = bin_stats[k] - weight * search.shares[k]
        squares_before += search.scales[k] * residual * residual
        squares_after += search.scales[k] * (residual + change) * (residual + change)
        squared_change += search.scales[k] * change * change
    # The square root would magnify rounding in the bin's scatter, so the scatter is padded first.
    scatter = max(weight * squares * (1.0 + 2.0**-30) - squared_change, 0.0)
    stray = math.sqrt(scatter) / 2
    furthest = math.sqrt(max(squares_before, squares_after)) + stray
    return furthest**2 * max_size_factor(search, bin_stats), stray


@inlined
def deviance(observed: float, expected: float) -> float:
    """Return half the Poisson deviance of one observation."""
    residual = observed - expected
    if observed <= 2.0**-50 * expected or expected <= 0.0:  # an empty side may round below zero
        return expected
    return observed * math.log1p(residual / expected) - residual


@inlined
def _deviance_removed(search: Search, k: int, left_weight: float, left_sum: float) -> float:
    """Return the deviance that a split removes from sum `k`, given what lies on its left."""
    total = search.total
    share = search.shares[k]
    on_right = deviance(total[k] - left_sum, (total[WEIGHT] - left_weight) * share)
    on_left = deviance(left_sum, left_weight * share)
    return (on_left + on_right) * search.scales[k] * share


@helper
def deviance_gain(search: Search) -> float:
    """Return the Poisson deviance that a split removes from all the sums. Scales are relative."""
    gain = 0.0
    for k in range(FIRST_SUM, len(search.left)):
        gain += _deviance_removed(search, k, search.left[WEIGHT], search.left[k])
    return max(gain, 0.0)


@helper
def deviance_bound(search: Search, bin_stats: Floats, stray: float) -> float:
    """Return a bound on `deviance_gain` inside a bin, given the `stray` from `scatter_bound`.

    Each sum stays in a parallelogram around the line between its ends. The gain is convex, so it
    peaks at a corner.
    """
    left = search.left
    bound = 0.0
    for end in range(2):  # before the bin, then after it
        weight = left[WEIGHT] + end * bin_stats[WEIGHT]
        gain = 0.0
        for k in range(FIRST_SUM, len(left)):
            middle = left[k] + end * bin_stats[k]
            reach = min(stray / math.sqrt(search.scales[k]), bin_stats[k])
            if reach > min(middle, search.total[k] - middle):  # a corner has a negative sum
                return np.inf
            lower_corner = _deviance_removed(search, k, weight, middle - reach)
            upper_corner = _deviance_removed(search, k, weight, middle + reach)
            gain += max(lower_corner, upper_corner)
        bound = max(bound, gain)
    return bound
