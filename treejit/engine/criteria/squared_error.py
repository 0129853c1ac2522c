"""Squared error. Targets are summed less a centre near their mean, to keep squares accurate."""

import math

import numpy as np

from treejit._jit import Floats, Record
from treejit._jit.lanes import N_LANES, highest, larger, lowest, smaller, splat, summed
from treejit._jit.vectors import load_or
from treejit.engine.criteria import criterion
from treejit.engine.criteria.gini import MultiOutputGini
from treejit.engine.criteria.multi_output import MeanLoss, MultiOutputSearch, sum_outputs
from treejit.engine.criteria.residuals import is_outermost, max_size_factor
from treejit.engine.criteria.single_output import SingleOutput
from treejit.engine.sample import Sample, sample_at, weight_at, weights_from
from treejit.engine.search import Search
from treejit.engine.statistics import ROWS, SQUARES, SUM, WEIGHT, size_factor


class MultiOutputSquaredError(MeanLoss):
    """Squared error, averaged over the outputs."""

    power = 2

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return (target - value) * (target - value)

    @staticmethod
    def start(
        search: MultiOutputSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        sum_outputs(search, sample_at(sample, node), stats, True)

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return 0.0, math.sqrt(search.node["cost"] / search.total[WEIGHT])

    # Gini impurity is the squared error of the classes' indicators, so the formulas are the same.
    prepare = staticmethod(MultiOutputGini.prepare)
    gain = staticmethod(MultiOutputGini.gain)
    bound = staticmethod(MultiOutputGini.bound)


class SquaredError(SingleOutput):
    """Squared error: the variance of a node's targets."""

    for_classes = False
    power = 2
    spread = "std"
    has_spread = True
    multi_output = MultiOutputSquaredError

    @staticmethod
    def summarise(search: Search, node_sample: Sample, node: Record, stats: Floats) -> None:
        first = node_sample.targets[0]
        n_rows = len(node_sample.targets)
        if n_rows == 1:  # as in half the nodes of a fully grown tree
            stats[WEIGHT] = weight_at(node_sample, 0)
            stats[SQUARES] = 0.0
            stats[SUM] = 0.0
            node["centre"] = first
            node["squared_range"] = 0.0
            node["cost"] = 0.0
            return

        # The first pass finds the mean and the range.
        lows = splat(first)
        highs = splat(first)
        weight_sums = splat(0.0)
        target_sums = splat(0.0)
        for i in range(0, n_rows, N_LANES):
            targets = load_or(node_sample.targets, i, first)
            weights = weights_from(node_sample, i)
            lows = smaller(lows, targets)
            highs = larger(highs, targets)
            weight_sums = weight_sums + weights
            target_sums = target_sums + weights * targets
        weight = summed(weight_sums)
        target_range = highest(highs) - lowest(lows)
        centre = summed(target_sums) / weight if target_range > 0.0 else first

        # The second pass sums the deviations from that mean, and their squares.
        deviation_sums = splat(0.0)
        square_sums = splat(0.0)
        for i in range(0, n_rows, N_LANES):
            deviations = load_or(node_sample.targets, i, centre) - centre
            weighted = weights_from(node_sample, i) * deviations
            deviation_sums = deviation_sums + weighted
            square_sums = square_sums + weighted * deviations
        stats[WEIGHT] = weight
        stats[SQUARES] = summed(square_sums)
        stats[SUM] = summed(deviation_sums)
        node["centre"] = centre
        node["squared_range"] = target_range * target_range
        node["cost"] = criterion.cost(search, stats)

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        value[0] = node["centre"] + stats[SUM] / stats[WEIGHT]

    @staticmethod
    def add_row(search: Search, stats: Floats, sample: Sample, position: int) -> None:
        weight = weight_at(sample, position)
        target = sample.targets[position] - search.node["centre"]
        stats[ROWS] += 1.0
        stats[WEIGHT] += weight
        stats[SUM] += weight * target
        stats[SQUARES] += weight * target * target

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return SUM

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return search.node["shift"], math.sqrt(search.node["cost"] / search.total[WEIGHT])

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        return max(stats[SQUARES] - stats[SUM] * (stats[SUM] / stats[WEIGHT]), 0.0)

    @staticmethod
    def prepare(search: Search) -> None:
        search.total[SUM] = search.total[WEIGHT] * search.node["shift"]  # about the search's centre
        search.traits["mean_factor"] = 1.0

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        left = search.left
        residual_sum = left[SUM] - left[WEIGHT] * search.node["shift"]
        return residual_sum * residual_sum * size_factor(left[WEIGHT], search.total[WEIGHT])

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        """Bound the gain inside a bin by how far the residual sum can stray there.

        By Cauchy-Schwarz, the residual sum leaves the line between its values at the bin's ends by
        at most half the root of `scatter`, which is the bin's weight times its squared error.
        """
        left = search.left
        shift = search.node["shift"]
        weight = bin_stats[WEIGHT]
        if weight <= 0.0:  # the weight was lost in subtraction
            return np.inf
        change = bin_stats[SUM] - weight * shift
        # The square root would magnify rounding in the scatter, so the scatter is padded first.
        padding = weight * search.best["resolution"]
        scatter = max(weight * bin_stats[SQUARES] - bin_stats[SUM] ** 2, 0.0) + padding
        if is_outermost(search, bin_stats):
            return (scatter + change * change) * size_factor(weight, search.total[WEIGHT])
        before = left[SUM] - left[WEIGHT] * shift
        furthest = max(abs(before), abs(before + change)) + math.sqrt(scatter) / 2
        return furthest * furthest * max_size_factor(search, bin_stats)

    @staticmethod
    def skip_bins(search: Search, histogram: Floats, bin_: int, stop: int, to_beat: float) -> int:
        """Skip bins by the formula of `bound`, worked out in registers and without a division."""
        left = search.left
        total = search.total[WEIGHT]
        shift = search.node["shift"]
        resolution = search.best["resolution"]
        limit = (to_beat - resolution) / total
        n_rows = left[ROWS]
        weight = left[WEIGHT]
        squares = left[SQUARES]
        left_sum = left[SUM]
        while bin_ < stop:
            bin_stats = histogram[np.uint64(bin_)]
            if bin_stats[ROWS] > 0.0:  # an empty bin may hold rounding noise
                bin_weight = bin_stats[WEIGHT]
                bin_sum = bin_stats[SUM]
                weight_after = weight + bin_weight
                sum_after = left_sum + bin_sum
                at_ends = max(abs(left_sum - weight * shift), abs(sum_after - weight_after * shift))
                scatter = max(bin_weight * bin_stats[SQUARES] - bin_sum * bin_sum, 0.0)
                furthest = at_ends + math.sqrt(scatter + abs(bin_weight) * resolution) / 2
                balance = min(weight * (total - weight), weight_after * (total - weight_after))
                cannot_win = furthest * furthest < limit * max(balance, 0.0)
                if not (cannot_win & (bin_weight > 0.0)):  # `&` makes one branch of two tests
                    break
                n_rows += bin_stats[ROWS]
                weight = weight_after
                squares += bin_stats[SQUARES]
                left_sum = sum_after
            bin_ += 1
        left[ROWS] = n_rows
        left[WEIGHT] = weight
        left[SQUARES] = squares
        left[SUM] = left_sum
        return bin_
