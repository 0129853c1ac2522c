"""Gini impurity, which equals the summed squared error of the classes' 0/1 indicators."""

import numpy as np

from treejit._jit import Floats, helper, inlined
from treejit.engine.criteria.multi_output import MultiOutputCounts, MultiOutputSearch
from treejit.engine.criteria.residuals import (
    is_outermost,
    residual_bound,
    residual_gain,
    scatter_bound,
    set_scales,
)
from treejit.engine.criteria.single_output import ClassCounts
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, SUM, WEIGHT, size_factor


@inlined
def _skip_two_class_bins(
    histogram: Floats, bin_: int, stop: int, search: Search, to_beat: float
) -> int:
    """Do `skip_bins` for two classes, with `residual_bound` worked out in registers."""
    left = search.left
    total = search.total[WEIGHT]
    share = search.shares[SUM]
    n_rows = left[ROWS]
    weight = left[WEIGHT]
    zeros = left[FIRST_SUM]  # the weight of class 0
    ones = left[SUM]  # and of class 1
    limit = (to_beat - search.best["resolution"]) / (2.0 * total)
    while bin_ < stop:
        bin_stats = histogram[np.uint64(bin_)]
        residual = ones - weight * share
        weight_after = weight + bin_stats[WEIGHT]
        if_only_zeros = bin_stats[FIRST_SUM] * share - residual
        if_only_ones = residual + bin_stats[SUM] * (1.0 - share)
        furthest = max(if_only_zeros, if_only_ones)
        balance = min(weight * (total - weight), weight_after * (total - weight_after))
        cannot_win = furthest * furthest < limit * max(balance, 0.0)
        # Empty bins come at random, so `|` and `factor` deal with them without a branch.
        if not (cannot_win | (bin_stats[ROWS] == 0.0)):
            break
        factor = min(bin_stats[ROWS], 1.0)  # 0 for an empty bin, which may hold rounding noise
        n_rows += bin_stats[ROWS]
        weight += factor * bin_stats[WEIGHT]
        zeros += factor * bin_stats[FIRST_SUM]
        ones += factor * bin_stats[SUM]
        bin_ += 1
    left[ROWS] = n_rows
    left[WEIGHT] = weight
    left[FIRST_SUM] = zeros
    left[SUM] = ones
    return bin_


@inlined
def _two_class_bound(search: Search, bin_stats: Floats) -> float:
    """Bound the gain inside a bin of two classes.

    The gain is convex, so it peaks where just one of the bin's classes goes left.
    """
    left = search.left
    weight = search.total[WEIGHT]
    share = search.shares[SUM]
    residual = left[SUM] - left[WEIGHT] * share
    zeros = bin_stats[FIRST_SUM]
    ones = bin_stats[SUM]
    only_zeros = (residual - zeros * share) ** 2 * size_factor(left[WEIGHT] + zeros, weight)
    only_ones = (residual + ones * (1.0 - share)) ** 2 * size_factor(left[WEIGHT] + ones, weight)
    return 2.0 * max(only_zeros, only_ones)


@helper
def _outermost_bound(bin_stats: Floats, shares: Floats, weight: float) -> float:
    """Bound the gain inside a node's first or last bin, where `size_factor` has no limit.

    One side then lies wholly within the bin. That side's squared residuals, over its weight, pass
    neither the bin's `scatter` about the node's shares, nor `largest + surplus`.
    """
    purity = 0.0
    for k in range(FIRST_SUM, len(bin_stats)):
        purity += shares[k] * shares[k]
    largest = 0.0
    surplus = 0.0
    scatter = 0.0
    for k in range(FIRST_SUM, len(bin_stats)):
        largest = max(largest, bin_stats[k])
        surplus += bin_stats[k] * max(purity - 2.0 * shares[k], 0.0)
        scatter += bin_stats[k] * (1.0 + purity - 2.0 * shares[k])
    return min(largest + surplus, scatter) * weight / max(weight - bin_stats[WEIGHT], 1e-300)


@inlined
def gini_bound(search: Search, bin_stats: Floats) -> float:
    """Return a gain in Gini impurity that no cut inside a bin passes."""
    if len(bin_stats) == FIRST_SUM + 2:
        return _two_class_bound(search, bin_stats)
    if is_outermost(search, bin_stats):
        return _outermost_bound(bin_stats, search.shares, search.total[WEIGHT])
    return residual_bound(search, bin_stats)


class MultiOutputGini(MultiOutputCounts):
    """Gini impurity, averaged over the outputs."""

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return 1.0 - value

    @staticmethod
    def prepare(search: MultiOutputSearch) -> None:
        set_scales(search, 1.0 / search.outputs.shape[1], False)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        return residual_gain(search)

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        return scatter_bound(search, bin_stats)[0]


class Gini(ClassCounts):
    """Gini impurity: the chance that two rows drawn from a node differ in class."""

    multi_output = MultiOutputGini

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        # Summing over pairs of classes stays accurate in a nearly pure node. 1 - sum(p²) does not.
        pairs = 0.0
        weight_so_far = 0.0
        for k in range(FIRST_SUM, len(stats)):
            pairs += stats[k] * weight_so_far
            weight_so_far += stats[k]
        return 2.0 * pairs / stats[WEIGHT]

    @staticmethod
    def prepare(search: Search) -> None:
        set_scales(search, 1.0, False)
        total = search.total
        traits = search.traits
        first = 0  # the place in the statistics of the first class that is present
        last = 0  # and of the last
        n_classes = 0
        largest = 0.0
        for k in range(FIRST_SUM, len(total)):
            is_present = total[k] > 0.0
            first = k if is_present & (first == 0) else first
            last = k if is_present else last
            n_classes += is_present
            largest = max(largest, total[k])

        if n_classes > 2:
            # A side's squared class weights, over its weight, sum to no more than its largest.
            most_gain = 2.0 * largest - traits["purity"] * total[WEIGHT]
            search.best["most_gain"] = min(search.node["cost"], most_gain)
        # With two classes, a gain is a multiple of the squared error removed from their codes. The
        # quick scan that knows this would overlook the condition that a tie-break adds.
        if n_classes == 2 and search.limits["tied_gain"] <= 0.0:
            code_gap = float(last - first)
            search.node["centre"] = first - FIRST_SUM
            search.node["shift"] = code_gap * search.shares[last]
            traits["sum_place"] = last
            traits["sum_unit"] = code_gap
            traits["mean_factor"] = 2.0 / (code_gap * code_gap)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        return residual_gain(search)

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        return gini_bound(search, bin_stats)

    @staticmethod
    def skip_bins(search: Search, histogram: Floats, bin_: int, stop: int, to_beat: float) -> int:
        if search.traits["mean_factor"] and len(search.total) == FIRST_SUM + 2:
            return _skip_two_class_bins(histogram, bin_, stop, search, to_beat)
        return bin_
