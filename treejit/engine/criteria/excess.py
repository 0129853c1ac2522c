"""The weighted excess: the gain of Gini and squared error, and a bound on that of deviances.

A sum's *excess* is how much more of it lies on the left than the node's mean would put there.
"""

import math

from treejit._jit import Floats, helper, inlined
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, size_factor


@inlined
def set_scales(search: Search, unit: float, is_relative: bool) -> None:
    """Count each squared excess `unit` times; or that over its sum's mean, as chi-squared does."""
    total, purity = search.total, 0.0
    for k in range(FIRST_SUM, len(total)):
        share = search.shares[k] = total[k] / total[WEIGHT]
        search.scales[k] = unit / share if is_relative and share > 0.0 else unit
        purity += search.scales[k] * share * share
    search.best["is_below_excess"], search.best["purity"] = True, purity


@inlined
def weighted_excess(search: Search) -> float:
    """The scaled, squared excesses, times the split's `size_factor`."""
    left, squares = search.left, 0.0
    for k in range(FIRST_SUM, len(left)):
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
    before, weight = search.left[WEIGHT], search.total[WEIGHT]
    return size_factor(min(before, weight - before - inside[WEIGHT]), weight)


@inlined
def excess_bound(search: Search, inside: Floats) -> float:
    """Inside a bin, a class's excess is greatest when just it, or all but it, goes left."""
    left, squares = search.left, 0.0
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


@helper
def deviance_gain(search: Search) -> float:
    """The Poisson deviance that a split removes from the sums, given relative scales."""
    left, total, gain = search.left, search.total, 0.0
    for k in range(FIRST_SUM, len(left)):
        share = search.shares[k]
        on_left = deviance(left[k], left[WEIGHT] * share)
        on_right = deviance(total[k] - left[k], (total[WEIGHT] - left[WEIGHT]) * share)
        gain += (on_left + on_right) * search.scales[k] * share
    return max(gain, 0.0)
