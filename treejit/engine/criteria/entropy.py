"""Entropy, in bits. Chi-squared is never below its gain and needs no logarithm, so it screens."""

import math

import numpy as np

from treejit._jit import Floats, helper, inlined
from treejit.engine.criteria import excess
from treejit.engine.criteria.multi_output import MultiOutputCounts, MultiOutputSearch
from treejit.engine.criteria.single_output import ClassCounts
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, count_classes

_BITS_PER_NAT = 1 / math.log(2)
_MANY_CLASSES = 64  # among more, chi-squared screens too little and each gain costs too much
_XLOG2X = np.arange(1024, dtype=np.int64) * np.log2(np.maximum(np.arange(1024, dtype=np.int64), 1))


@inlined
def _xlog2x(x: float) -> float:
    """x log2(x), from a table for small counts."""
    if x < len(_XLOG2X):
        whole = np.uint64(max(x, 0.0))
        if whole >= x:
            return _XLOG2X[whole]
    return x * math.log2(x)


@helper
def _cost_after(left: Floats, total: Floats) -> float:
    cost = _xlog2x(left[WEIGHT]) + _xlog2x(total[WEIGHT] - left[WEIGHT])
    for k in range(FIRST_SUM, len(left)):
        cost -= _xlog2x(left[k]) + _xlog2x(total[k] - left[k])
    return cost


@helper
def _least_cost_after(inside: Floats, left: Floats, total: Floats) -> float:
    """Over the cuts inside a bin, with the term of the sides' weights replaced by its tangent."""
    middle = left[WEIGHT] + inside[WEIGHT] / 2
    if not 0.0 < middle < total[WEIGHT]:  # lost in subtraction
        return 0.0
    slope = math.log2(middle / (total[WEIGHT] - middle))
    cost = _xlog2x(middle) + _xlog2x(total[WEIGHT] - middle) - slope * inside[WEIGHT] / 2
    for k in range(FIRST_SUM, len(left)):
        stays = _xlog2x(left[k]) + _xlog2x(total[k] - left[k])
        moved = left[k] + inside[k]
        cost -= max(stays, _xlog2x(moved) + _xlog2x(total[k] - moved) - slope * inside[k])
    return cost


@inlined
def _chance_gain(total: Floats, n_classes: float) -> float:
    return total[WEIGHT] / total[ROWS] * (n_classes - 1.0) / 2 * _BITS_PER_NAT


class MultiOutputEntropy(MultiOutputCounts):
    """The mean over the outputs. Its gain is the Poisson deviance removed from the class counts."""

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return -math.log2(value)

    @staticmethod
    def prepare(search: MultiOutputSearch) -> None:
        excess.set_scales(search, _BITS_PER_NAT / search.outputs.shape[1], True)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        most = excess.weighted_excess(search)
        return excess.deviance_gain(search) if most >= to_beat else most

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        most, stray = excess.scatter_bound(search, inside)
        if most < to_beat or stray == np.inf:
            return most
        return min(most, excess.deviance_bound(search, inside, stray))

    @staticmethod
    def level_penalty(search: MultiOutputSearch, n_levels: int, multiple: float) -> float:
        n_classes = count_classes(search.total) / search.outputs.shape[1]
        return multiple * _chance_gain(search.total, n_classes)


class Entropy(ClassCounts):
    """The bits that it takes, on average, to name a row's class."""

    multi_output = MultiOutputEntropy

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        seen = largest = rest = cost = 0.0
        for k in range(FIRST_SUM, len(stats)):
            seen += stats[k]
            rest += min(largest, stats[k])
            largest = max(largest, stats[k])
        for k in range(FIRST_SUM, len(stats)):
            if stats[k] == largest:  # accurate even if it has nearly all the weight
                cost += largest * math.log1p(rest / largest)
            elif stats[k] > 0.0:
                cost += stats[k] * (math.log(seen) - math.log(stats[k]))
        return cost * _BITS_PER_NAT

    @staticmethod
    def prepare(search: Search) -> None:
        best = search.best
        excess.set_scales(search, _BITS_PER_NAT, True)
        # In a nearly pure node, a running sum's rounding could pass the tolerance for ties.
        is_mixed = 2.0 * best["cost"] >= search.total[WEIGHT]
        best["is_separable"] = is_mixed and len(search.total) > FIRST_SUM + _MANY_CLASSES

    @staticmethod
    def term(search: Search, left: float, total: float) -> float:
        return _xlog2x(total) - _xlog2x(left) - _xlog2x(total - left)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        most = excess.weighted_excess(search)
        if most >= to_beat:
            return max(search.best["cost"] - _cost_after(search.left, search.total), 0.0)
        return most

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        most = (
            np.inf if excess.is_outermost(search, inside) else excess.excess_bound(search, inside)
        )
        if most >= to_beat:
            least_cost = _least_cost_after(inside, search.left, search.total)
            return min(most, search.best["cost"] - least_cost)
        return most

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        return multiple * _chance_gain(search.total, float(count_classes(search.total)))
