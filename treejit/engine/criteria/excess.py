"""The weighted excess: the gain of Gini and squared error, and a bound on that of deviances.

A sum's *excess* is how much more of it lies on the left than the node's mean would put there.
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
    """Count each squared excess `unit` times; or that over its sum's mean, as chi-squared does."""
    total = search.total
    purity = 0.0
    for k in range(FIRST_SUM, len(total)):
        share = search.shares[k] = total[k] / total[WEIGHT]
        search.scales[k] = unit / share if is_relative and share > 0.0 else unit
        purity += search.scales[k] * share * share
    search.best["is_below_excess"] = True
    search.best["purity"] = purity


@inlined
def weighted_excess(search: Search) -> float:
    """The scaled, squared excesses, times the split's `size_factor`."""
    left = search.left
    squares = 0.0
    rest = FIRST_SUM
    if len(left) >= FIRST_SUM + N_LANES:
        lanes = splat(0.0)
        while rest + N_LANES <= len(left):
            excesses = load(left, rest) - left[WEIGHT] * load(search.shares, rest)
            lanes = lanes + load(search.scales, rest) * excesses * excesses
            rest = rest + N_LANES
        squares = summed(lanes)
    for k in range(np.uint64(rest), np.uint64(len(left))):
        excess = left[k] - left[WEIGHT] * search.shares[k]
        squares += search.scales[k] * excess * excess
    return squares * size_factor(left[WEIGHT], search.total[WEIGHT])


@inlined
def is_outermost(search: Search, inside: Floats) -> bool:
    """Whether a bin has no rows before it, or none after."""
    n_before = search.left[ROWS]
    return min(n_before, search.total[ROWS] - n_before - inside[ROWS]) == 0.0


@inlined
def most_size_factor(search: Search, inside: Floats) -> float:
    """The greatest `size_factor` of a cut inside a bin, which is at one of its ends."""
    before = search.left[WEIGHT]
    weight = search.total[WEIGHT]
    return size_factor(min(before, weight - before - inside[WEIGHT]), weight)


@inlined
def excess_bound(search: Search, inside: Floats) -> float:
    """Inside a bin, a class's excess is greatest when just it, or all but it, goes left."""
    left = search.left
    squares = 0.0
    for k in range(FIRST_SUM, len(left)):
        share = search.shares[k]
        excess = left[k] - left[WEIGHT] * share
        others = inside[WEIGHT] - inside[k]
        most = max(others * share - excess, excess + inside[k] * (1.0 - share))
        squares += search.scales[k] * most * most
    return squares * most_size_factor(search, inside)


@inlined
def deviance(observed: float, expected: float) -> float:
    """Half the Poisson deviance."""
    excess = observed - expected
    if observed <= 2.0**-50 * expected or expected <= 0.0:  # an empty side may round below zero
        return expected
    return observed * math.log1p(excess / expected) - excess


@inlined
def _deviance_removed(search: Search, k: int, weight: float, observed: float) -> float:
    """From one sum, by a left side that has this weight and this much of it."""
    total = search.total
    share = search.shares[k]
    on_right = deviance(total[k] - observed, (total[WEIGHT] - weight) * share)
    return (deviance(observed, weight * share) + on_right) * search.scales[k] * share


@helper
def deviance_gain(search: Search) -> float:
    """The Poisson deviance that a split removes from the sums, given relative scales."""
    gain = 0.0
    for k in range(FIRST_SUM, len(search.left)):
        gain += _deviance_removed(search, k, search.left[WEIGHT], search.left[k])
    return max(gain, 0.0)


@inlined
def scatter_bound(search: Search, inside: Floats) -> tuple[float, float]:
    """The most `weighted_excess` inside a bin, whose rows' scaled squares follow its statistics.

    Also returns how far the scaled excesses may stray from the line between their ends.
    """
    left = search.left
    weight = inside[WEIGHT]
    squares = inside[len(search.left)]
    if is_outermost(search, inside):
        return squares * weight * size_factor(weight, search.total[WEIGHT]), np.inf
    before = after = steps = 0.0
    for k in range(FIRST_SUM, len(left)):
        excess = left[k] - left[WEIGHT] * search.shares[k]
        step = inside[k] - weight * search.shares[k]
        before += search.scales[k] * excess * excess
        after += search.scales[k] * (excess + step) * (excess + step)
        steps += search.scales[k] * step * step
    # The square root would magnify rounding in the bin's own scatter, so that is padded first.
    stray = math.sqrt(max(weight * squares * (1.0 + 2.0**-30) - steps, 0.0)) / 2
    return (math.sqrt(max(before, after)) + stray) ** 2 * most_size_factor(search, inside), stray


@helper
def deviance_bound(search: Search, inside: Floats, stray: float) -> float:
    """The most `deviance_gain`. That is convex, so it peaks at a corner of where the sums lie."""
    left = search.left
    most = 0.0
    for end in range(2):
        weight = left[WEIGHT] + end * inside[WEIGHT]
        gain = 0.0
        for k in range(FIRST_SUM, len(left)):
            middle = left[k] + end * inside[k]
            reach = min(stray / math.sqrt(search.scales[k]), inside[k])
            if reach > min(middle, search.total[k] - middle):
                return np.inf
            lower = _deviance_removed(search, k, weight, middle - reach)
            gain += max(lower, _deviance_removed(search, k, weight, middle + reach))
        most = max(most, gain)
    return most
