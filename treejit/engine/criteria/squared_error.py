"""Squared error. Targets are summed less a centre near their mean, to keep squares accurate."""

import math

import numpy as np

from treejit._jit import Floats, Record
from treejit._jit.lanes import N_LANES, highest, larger, lowest, smaller, splat, summed
from treejit._jit.vectors import load_or
from treejit.engine.criteria import criterion
from treejit.engine.criteria.excess import is_outermost, most_size_factor
from treejit.engine.criteria.gini import MultiOutputGini
from treejit.engine.criteria.multi_output import MeanLoss, MultiOutputSearch, sum_outputs
from treejit.engine.criteria.single_output import SingleOutput
from treejit.engine.sample import Sample, part_of, weight_at, weights_from
from treejit.engine.search import Search
from treejit.engine.statistics import ROWS, SQUARES, SUM, WEIGHT, size_factor


class MultiOutputSquaredError(MeanLoss):
    """The mean over the outputs."""

    power = 2

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return (target - value) * (target - value)

    @staticmethod
    def start(
        search: MultiOutputSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        sum_outputs(search, part_of(sample, node), stats, True)

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return 0.0, math.sqrt(search.best["cost"] / search.total[WEIGHT])

    prepare = staticmethod(MultiOutputGini.prepare)
    gain = staticmethod(MultiOutputGini.gain)
    bound = staticmethod(MultiOutputGini.bound)


class SquaredError(SingleOutput):
    """The variance of a node's targets."""

    for_classes = False
    power = 2
    spread = "std"
    has_spread = True
    multi_output = MultiOutputSquaredError

    @staticmethod
    def measure(search: Search, part: Sample, node: Record, stats: Floats) -> None:
        first = part.targets[0]
        n_rows = len(part.targets)
        if n_rows == 1:  # as half the nodes of a fully grown tree have
            stats[WEIGHT] = weight_at(part, 0)
            stats[SQUARES] = 0.0
            stats[SUM] = 0.0
            node["centre"] = first
            node["squared_range"] = 0.0
            node["cost"] = 0.0
            return
        lows = highs = splat(first)
        weights = totals = residues = squares = splat(0.0)
        for i in range(0, n_rows, N_LANES):
            targets = load_or(part.targets, i, first)
            own = weights_from(part, i)
            lows = smaller(lows, targets)
            highs = larger(highs, targets)
            weights = weights + own
            totals = totals + own * targets
        weight = summed(weights)
        spread = highest(highs) - lowest(lows)
        centre = summed(totals) / weight if spread > 0.0 else first
        for i in range(0, n_rows, N_LANES):
            deviations = load_or(part.targets, i, centre) - centre
            weighted = weights_from(part, i) * deviations
            residues = residues + weighted
            squares = squares + weighted * deviations
        stats[WEIGHT], stats[SQUARES], stats[SUM] = weight, summed(squares), summed(residues)
        node["centre"] = centre
        node["squared_range"] = spread * spread
        node["cost"] = criterion.cost(search, stats)

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        value[0] = node["centre"] + stats[SUM] / stats[WEIGHT]

    @staticmethod
    def add_row(search: Search, stats: Floats, sample: Sample, position: int, sign: float) -> None:
        weight = sign * weight_at(sample, position)
        target = sample.targets[position] - search.best["centre"]
        stats[ROWS] += sign
        stats[WEIGHT] += weight
        stats[SUM] += weight * target
        stats[SQUARES] += weight * target * target

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return SUM

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return search.best["shift"], math.sqrt(search.best["cost"] / search.total[WEIGHT])

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        return max(stats[SQUARES] - stats[SUM] * (stats[SUM] / stats[WEIGHT]), 0.0)

    @staticmethod
    def prepare(search: Search) -> None:
        search.total[SUM] = search.total[WEIGHT] * search.best["shift"]  # about the search's centre
        search.best["mean_factor"] = 1.0

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        left = search.left
        excess = left[SUM] - left[WEIGHT] * search.best["shift"]
        return excess * excess * size_factor(left[WEIGHT], search.total[WEIGHT])

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        """The excess leaves the line between its ends by half the root of the scatter, at most."""
        left = search.left
        best = search.best
        weight = inside[WEIGHT]
        if weight <= 0.0:  # lost in subtraction
            return np.inf
        step = inside[SUM] - weight * best["shift"]
        # The square root would magnify rounding in the bin's own cost, so that is padded first.
        padding = weight * best["resolution"]
        scatter = max(weight * inside[SQUARES] - inside[SUM] ** 2, 0.0) + padding
        if is_outermost(search, inside):
            return (scatter + step * step) * size_factor(weight, search.total[WEIGHT])
        before = left[SUM] - left[WEIGHT] * best["shift"]
        excess = max(abs(before), abs(before + step)) + math.sqrt(scatter) / 2
        return excess * excess * most_size_factor(search, inside)

    @staticmethod
    def skip_bins(search: Search, histogram: Floats, bin_: int, stop: int, to_beat: float) -> int:
        """`bound`, worked out in registers and without a division."""
        left = search.left
        best = search.best
        total = search.total[WEIGHT]
        n_rows = left[ROWS]
        weight = left[WEIGHT]
        squares = left[SQUARES]
        sums = left[SUM]
        shift = best["shift"]
        resolution = best["resolution"]
        limit = (to_beat - resolution) / total
        while bin_ < stop:
            own = histogram[np.uint64(bin_)]
            if own[ROWS] > 0.0:  # an empty bin may hold rounding noise
                after = weight + own[WEIGHT]
                sums_after = sums + own[SUM]
                ends = max(abs(sums - weight * shift), abs(sums_after - after * shift))
                scatter = max(own[WEIGHT] * own[SQUARES] - own[SUM] * own[SUM], 0.0)
                most = ends + math.sqrt(scatter + abs(own[WEIGHT]) * resolution) / 2
                least_balance = min(weight * (total - weight), after * (total - after))
                if not (most * most < limit * max(least_balance, 0.0)) & (own[WEIGHT] > 0.0):
                    break
                n_rows = n_rows + own[ROWS]
                weight = after
                squares = squares + own[SQUARES]
                sums = sums_after
            bin_ += 1
        left[ROWS] = n_rows
        left[WEIGHT] = weight
        left[SQUARES] = squares
        left[SUM] = sums
        return bin_
