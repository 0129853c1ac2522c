"""Statistics of one output, which histograms can hold."""

import numpy as np

from treejit._jit import Floats, Indices, Record
from treejit._jit.lanes import N_LANES, splat, summed
from treejit._jit.vectors import load_or
from treejit.engine import statistics
from treejit.engine.criteria import criterion
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.sample import Sample, class_from, scale_targets, weight_at, weights_from
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, SUM, WEIGHT, count_classes, set_stats
from treejit.model.leaf_classes import class_shares


class SingleOutput(Criterion):
    """The targets lie in the sample, and move with their rows."""

    @property
    def width(self) -> int:
        return statistics.stats_width(self.data.n_classes)

    def targets(self, rows: Indices) -> tuple[Floats, int]:
        targets = self.data.targets.take(rows)
        return targets, scale_targets(targets) if self.power else 0

    @staticmethod
    def start(search: Search, sample: Sample, node: Record, stats: Floats, centre: float) -> None:
        best = search.best
        set_stats(search.total, stats, 1.0)
        best["centre"] = centre
        best["shift"] = (node["centre"] - centre) + stats[len(stats) - 1] / stats[WEIGHT]
        best["has_extreme_weights"] = statistics.loses_precision(stats[WEIGHT], node)


class ClassCounts(SingleOutput):
    """A criterion of classes. `stats[FIRST_SUM:]` holds the weight of each, of `stats[WEIGHT]`.

    Write `cost`, which must be concave in those weights, as Gini and entropy are. A weight may be
    zero, or a rounding error below it. With one class there is a second, whose weight is zero.
    """

    for_classes = True
    held_out_loss = "brier"
    leaf_kind = "class shares"

    @staticmethod
    def measure(search: Search, part: Sample, node: Record, stats: Floats) -> None:
        for k in range(WEIGHT, len(stats)):
            stats[k] = 0.0
        # Whole weights have the same sum in any order. Others are added row by row, so that the
        # order of the classes cannot change a value.
        is_whole = search.best["has_whole_weights"]
        if len(stats) == FIRST_SUM + 2 and not is_whole:  # in registers, which is quicker
            zero = one = 0.0
            for i in range(len(part.targets)):
                zero += weight_at(part, i) * (1.0 - part.targets[i])
                one += weight_at(part, i) * part.targets[i]
            stats[FIRST_SUM] = zero
            stats[SUM] = one
        elif len(stats) == FIRST_SUM + 2:
            zeros = ones = splat(0.0)
            for i in range(0, len(part.targets), N_LANES):
                weights = weights_from(part, i)
                labels = load_or(part.targets, i, 0.0)
                zeros = zeros + weights * (1.0 - labels)
                ones = ones + weights * labels
            stats[FIRST_SUM], stats[SUM] = summed(zeros), summed(ones)
        elif search.best["is_by_class"] and is_whole:
            start = np.int64(0)
            while start < len(part.targets):
                place = np.uint64(FIRST_SUM + np.int64(part.targets[start]))
                start, weights = class_from(part, start)
                stats[place] = summed(weights)
        else:
            for i in range(len(part.targets)):
                stats[np.uint64(FIRST_SUM + np.int64(part.targets[i]))] += weight_at(part, i)
        weight = 0.0
        n_classes = 0
        for k in range(FIRST_SUM, len(stats)):
            weight = weight + stats[k]
            n_classes = n_classes + (stats[k] > 0.0)
        stats[WEIGHT] = weight
        node["centre"] = 0.0
        node["squared_range"] = n_classes > 1
        node["cost"] = criterion.cost(search, stats) if n_classes > 1 else 0.0

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        class_shares(stats[FIRST_SUM:], stats[WEIGHT], value)

    @staticmethod
    def add_row(search: Search, stats: Floats, sample: Sample, position: int, sign: float) -> None:
        weight = sign * weight_at(sample, position)
        stats[ROWS] += sign
        stats[WEIGHT] += weight
        stats[np.uint64(FIRST_SUM + sample.targets[position])] += weight

    @staticmethod
    def move_all_left(search: Search, sample: Sample, positions: Indices) -> None:
        left = search.left
        weight = 0.0
        for position in positions:
            weight += weight_at(sample, position)
            label = np.int64(sample.targets[position])
            left[np.uint64(FIRST_SUM + label)] += weight_at(sample, position)
        left[ROWS], left[WEIGHT] = left[ROWS] + len(positions), left[WEIGHT] + weight

    @staticmethod
    def count_orderings(search: Search) -> int:
        n_classes = count_classes(search.total)
        return n_classes if n_classes > 2 else 0

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return statistics.next_class(search.total, previous)
