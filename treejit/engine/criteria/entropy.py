"""Entropy, in bits.

Chi-squared is never below the gain in entropy, and needs no logarithm. So each split is screened by
chi-squared (`residual_gain`), and only those that could win have their true gain worked out.
"""

import math

import numpy as np

from treejit._jit import Floats, helper, inlined
from treejit.engine.criteria import residuals
from treejit.engine.criteria.multi_output import MultiOutputCounts, MultiOutputSearch
from treejit.engine.criteria.single_output import ClassCounts
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, count_classes

_BITS_PER_NAT = 1 / math.log(2)
_MANY_CLASSES = 64  # among more, chi-squared screens too little and each gain costs too much
_SMALL_COUNTS = np.arange(1024, dtype=np.int64)
_XLOG2X = _SMALL_COUNTS * np.log2(np.maximum(_SMALL_COUNTS, 1))


@inlined
def _xlog2x(x: float) -> float:
    """Return x log2(x), from a table if x is a small count, and 0 if x has rounded below zero."""
    if x < len(_XLOG2X):
        whole = np.uint64(max(x, 0.0))
        if whole >= x:
            return _XLOG2X[whole]
    return x * math.log2(x)


@helper
def _cost_after(left: Floats, total: Floats) -> float:
    """Return the summed cost of a split's two sides."""
    cost = _xlog2x(left[WEIGHT]) + _xlog2x(total[WEIGHT] - left[WEIGHT])
    for k in range(FIRST_SUM, len(left)):
        cost -= _xlog2x(left[k]) + _xlog2x(total[k] - left[k])
    return cost


@helper
def _least_cost_after(bin_stats: Floats, left: Floats, total: Floats) -> float:
    """Return a lower bound on `_cost_after`, over the cuts inside a bin.

    The term of the sides' weights is convex, and is replaced by its tangent at the bin's middle.
    That leaves one concave term for each class, which is least at one of the bin's ends.
    """
    middle = left[WEIGHT] + bin_stats[WEIGHT] / 2
    if not 0.0 < middle < total[WEIGHT]:  # a side's weight was lost in subtraction
        return 0.0
    slope = math.log2(middle / (total[WEIGHT] - middle))
    cost = _xlog2x(middle) + _xlog2x(total[WEIGHT] - middle) - slope * bin_stats[WEIGHT] / 2
    for k in range(FIRST_SUM, len(left)):
        if_class_stays = _xlog2x(left[k]) + _xlog2x(total[k] - left[k])
        moved = left[k] + bin_stats[k]
        if_class_moves = _xlog2x(moved) + _xlog2x(total[k] - moved) - slope * bin_stats[k]
        cost -= max(if_class_stays, if_class_moves)
    return cost


@inlined
def _chance_gain(total: Floats, n_classes: float) -> float:
    """Return what one meaningless level gains on average, by the chi-squared approximation."""
    return total[WEIGHT] / total[ROWS] * (n_classes - 1.0) / 2 * _BITS_PER_NAT


class MultiOutputEntropy(MultiOutputCounts):
    """Entropy, averaged over the outputs. A gain is the Poisson deviance taken from counts."""

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return -math.log2(value)

    @staticmethod
    def prepare(search: MultiOutputSearch) -> None:
        residuals.set_scales(search, _BITS_PER_NAT / search.outputs.shape[1], True)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        chi_squared = residuals.residual_gain(search)
        return residuals.deviance_gain(search) if chi_squared >= to_beat else chi_squared

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        chi_squared, stray = residuals.scatter_bound(search, bin_stats)
        if chi_squared < to_beat or stray == np.inf:
            return chi_squared
        return min(chi_squared, residuals.deviance_bound(search, bin_stats, stray))

    @staticmethod
    def level_penalty(search: MultiOutputSearch, n_levels: int, multiple: float) -> float:
        n_classes = count_classes(search.total) / search.outputs.shape[1]
        return multiple * _chance_gain(search.total, n_classes)


class Entropy(ClassCounts):
    """Entropy: the bits that it takes, on average, to name a row's class."""

    multi_output = MultiOutputEntropy

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        weight = 0.0
        largest = 0.0
        rest = 0.0  # the weight of all but the largest class, found without subtraction
        for k in range(FIRST_SUM, len(stats)):
            weight += stats[k]
            rest += min(largest, stats[k])
            largest = max(largest, stats[k])
        cost = 0.0
        for k in range(FIRST_SUM, len(stats)):
            if stats[k] == largest:  # this form is accurate even in a nearly pure node
                cost += largest * math.log1p(rest / largest)
            elif stats[k] > 0.0:
                cost += stats[k] * (math.log(weight) - math.log(stats[k]))
        return cost * _BITS_PER_NAT

    @staticmethod
    def prepare(search: Search) -> None:
        residuals.set_scales(search, _BITS_PER_NAT, True)
        # In a nearly pure node, a running sum's rounding could pass the tolerance for ties.
        is_mixed = 2.0 * search.node["cost"] >= search.total[WEIGHT]
        search.traits["is_separable"] = is_mixed and len(search.total) > FIRST_SUM + _MANY_CLASSES

    @staticmethod
    def term(search: Search, left: float, total: float) -> float:
        return _xlog2x(total) - _xlog2x(left) - _xlog2x(total - left)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        chi_squared = residuals.residual_gain(search)
        if chi_squared >= to_beat:
            return max(search.node["cost"] - _cost_after(search.left, search.total), 0.0)
        return chi_squared

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        chi_squared = np.inf
        if not residuals.is_outermost(search, bin_stats):
            chi_squared = residuals.residual_bound(search, bin_stats)
        if chi_squared >= to_beat:
            least_cost = _least_cost_after(bin_stats, search.left, search.total)
            return min(chi_squared, search.node["cost"] - least_cost)
        return chi_squared

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        return multiple * _chance_gain(search.total, float(count_classes(search.total)))
