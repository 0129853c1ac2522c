"""Gini impurity: the summed squared error of the classes' indicators."""

import numpy as np

from treejit._jit import Floats, helper, inlined
from treejit.engine.criteria.excess import (
    excess_bound,
    is_outermost,
    scatter_bound,
    set_scales,
    weighted_excess,
)
from treejit.engine.criteria.multi_output import MultiOutputCounts, MultiOutputSearch
from treejit.engine.criteria.single_output import ClassCounts
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, SUM, WEIGHT, size_factor


@inlined
def _skip_two_class_bins(
    histogram: Floats, bin_: int, stop: int, search: Search, to_beat: float
) -> int:
    """`excess_bound`, worked out for two classes in registers."""
    left = search.left
    total = search.total[WEIGHT]
    share = search.shares[SUM]
    n_rows = left[ROWS]
    weight = left[WEIGHT]
    zeros = left[FIRST_SUM]
    ones = left[SUM]
    limit = (to_beat - search.best["resolution"]) / (2.0 * total)
    while bin_ < stop:
        bin_stats = histogram[np.uint64(bin_)]
        excess = ones - weight * share
        after = weight + bin_stats[WEIGHT]
        most = max(bin_stats[FIRST_SUM] * share - excess, excess + bin_stats[SUM] * (1.0 - share))
        least_balance = max(min(weight * (total - weight), after * (total - after)), 0.0)
        if not (most * most < limit * least_balance) | (bin_stats[ROWS] == 0.0):
            break
        keep = min(bin_stats[ROWS], 1.0)  # an empty bin may hold rounding noise
        n_rows = n_rows + bin_stats[ROWS]
        weight = weight + keep * bin_stats[WEIGHT]
        zeros = zeros + keep * bin_stats[FIRST_SUM]
        ones = ones + keep * bin_stats[SUM]
        bin_ += 1
    left[ROWS] = n_rows
    left[WEIGHT] = weight
    left[FIRST_SUM] = zeros
    left[SUM] = ones
    return bin_


@inlined
def _two_class_bound(search: Search, inside: Floats) -> float:
    """The gain is convex, so it peaks where just one of the bin's classes goes left."""
    left = search.left
    weight = search.total[WEIGHT]
    share = search.shares[SUM]
    excess = left[SUM] - left[WEIGHT] * share
    zeros = inside[FIRST_SUM]
    ones = inside[SUM]
    only_zeros = (excess - zeros * share) ** 2 * size_factor(left[WEIGHT] + zeros, weight)
    only_ones = (excess + ones * (1.0 - share)) ** 2 * size_factor(left[WEIGHT] + ones, weight)
    return 2.0 * max(only_zeros, only_ones)


@helper
def _outermost_bound(inside: Floats, shares: Floats, weight: float) -> float:
    """For a first or last bin, where `size_factor` has no limit."""
    purity = 0.0
    for k in range(FIRST_SUM, len(inside)):
        purity += shares[k] * shares[k]
    largest = surplus = scatter = 0.0
    for k in range(FIRST_SUM, len(inside)):
        largest = max(largest, inside[k])
        surplus += inside[k] * max(purity - 2.0 * shares[k], 0.0)
        scatter += inside[k] * (1.0 + purity - 2.0 * shares[k])
    return min(largest + surplus, scatter) * weight / max(weight - inside[WEIGHT], 1e-300)


@inlined
def gini_bound(search: Search, inside: Floats) -> float:
    """A gain that no cut inside a bin passes."""
    if len(inside) == FIRST_SUM + 2:
        return _two_class_bound(search, inside)
    if is_outermost(search, inside):
        return _outermost_bound(inside, search.shares, search.total[WEIGHT])
    return excess_bound(search, inside)


class MultiOutputGini(MultiOutputCounts):
    """The mean over the outputs."""

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return 1.0 - value

    @staticmethod
    def prepare(search: MultiOutputSearch) -> None:
        set_scales(search, 1.0 / search.outputs.shape[1], False)

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        return weighted_excess(search)

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        return scatter_bound(search, inside)[0]


class Gini(ClassCounts):
    """The chance that two rows drawn from a node differ in class."""

    multi_output = MultiOutputGini

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        pairs = seen = 0.0
        for k in range(FIRST_SUM, len(stats)):  # which is accurate in a nearly pure node
            pairs += stats[k] * seen
            seen += stats[k]
        return 2.0 * pairs / stats[WEIGHT]

    @staticmethod
    def prepare(search: Search) -> None:
        set_scales(search, 1.0, False)
        best = search.best
        total = search.total
        first = 0
        last = 0
        n_classes = 0
        largest = 0.0
        for k in range(FIRST_SUM, len(total)):
            is_present = total[k] > 0.0
            first = first or k * is_present
            last = max(last, k * is_present)
            n_classes = n_classes + is_present
            largest = max(largest, total[k])
        # A side's squared class weights, over its weight, sum to no more than its largest.
        best["most_gain"] = min(
            best["cost"],
            2.0 * largest - best["purity"] * total[WEIGHT] if n_classes > 2 else np.inf,
        )
        # With two classes, a gain is a multiple of the squared error removed from their codes. The
        # quick scan that knows this would overlook the condition that a tie-break adds.
        if n_classes == 2 and best["tied_gain"] <= 0.0:
            best["sum_place"] = last
            best["sum_unit"] = last - first
            best["centre"], best["shift"] = first - FIRST_SUM, (last - first) * search.shares[last]
            best["mean_factor"] = 2.0 / (best["sum_unit"] * best["sum_unit"])

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        return weighted_excess(search)

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        return gini_bound(search, inside)

    @staticmethod
    def skip_bins(search: Search, histogram: Floats, bin_: int, stop: int, to_beat: float) -> int:
        if search.best["mean_factor"] and len(search.total) == FIRST_SUM + 2:
            return _skip_two_class_bins(histogram, bin_, stop, search, to_beat)
        return bin_
