"""The bases of criteria that take one output, whose histograms can be added and subtracted."""

import numpy as np

from treejit._jit import Floats, Indices, Record, inlined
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
    """A criterion of one output, whose targets lie in the sample and move with their rows."""

    @property
    def width(self) -> int:
        return statistics.stats_width(self.data.n_classes)

    def targets(self, rows: Indices) -> tuple[Floats, int]:
        targets = self.data.targets.take(rows)
        exponent = scale_targets(targets) if self.power else 0
        return targets, exponent

    @staticmethod
    def start(search: Search, sample: Sample, node: Record, stats: Floats, centre: float) -> None:
        set_stats(search.total, stats, 1.0)
        search.node["centre"] = centre
        search.node["shift"] = (node["centre"] - centre) + stats[len(stats) - 1] / stats[WEIGHT]
        search.node["has_extreme_weights"] = statistics.loses_precision(stats[WEIGHT], node)


@inlined
def _weigh_classes(search: Search, node_sample: Sample, stats: Floats) -> None:
    """Write the weight of each class into statistics that are zero.

    Whole weights have the same sum in any order, so they are added eight at a time. Other weights
    are added row by row, so that the order of the classes cannot change a value.
    """
    labels = node_sample.targets
    is_whole = search.node["has_whole_weights"]
    has_two_classes = len(stats) == FIRST_SUM + 2
    if has_two_classes and is_whole:
        zeros_by_lane = splat(0.0)
        ones_by_lane = splat(0.0)
        for i in range(0, len(labels), N_LANES):
            weights = weights_from(node_sample, i)
            block = load_or(labels, i, 0.0)
            zeros_by_lane = zeros_by_lane + weights * (1.0 - block)
            ones_by_lane = ones_by_lane + weights * block
        stats[FIRST_SUM] = summed(zeros_by_lane)
        stats[SUM] = summed(ones_by_lane)
    elif has_two_classes:  # in registers, which is quicker than in `stats`
        zeros = 0.0
        ones = 0.0
        for i in range(len(labels)):
            zeros += weight_at(node_sample, i) * (1.0 - labels[i])
            ones += weight_at(node_sample, i) * labels[i]
        stats[FIRST_SUM] = zeros
        stats[SUM] = ones
    elif search.node["is_by_class"] and is_whole:
        start = np.int64(0)
        while start < len(labels):
            place = np.uint64(FIRST_SUM + np.int64(labels[start]))
            start, weights = class_from(node_sample, start)
            stats[place] = summed(weights)
    else:
        for i in range(len(labels)):
            stats[np.uint64(FIRST_SUM + np.int64(labels[i]))] += weight_at(node_sample, i)


class ClassCounts(SingleOutput):
    """The base of criteria for classes, whose weights lie in `stats[FIRST_SUM:]`.

    Write `cost`, which must be concave in those weights, as Gini and entropy are. The weights sum
    to `stats[WEIGHT]`. A weight may be zero, or a rounding error below zero. If the data have one
    class there is a second, whose weight is zero.
    """

    for_classes = True
    held_out_loss = "brier"
    leaf_kind = "class shares"

    @staticmethod
    def summarise(search: Search, node_sample: Sample, node: Record, stats: Floats) -> None:
        for k in range(WEIGHT, len(stats)):
            stats[k] = 0.0
        _weigh_classes(search, node_sample, stats)
        weight = 0.0
        n_classes = 0
        for k in range(FIRST_SUM, len(stats)):
            weight += stats[k]
            n_classes += stats[k] > 0.0
        stats[WEIGHT] = weight
        is_mixed = n_classes > 1
        node["centre"] = 0.0
        node["squared_range"] = 1.0 if is_mixed else 0.0
        node["cost"] = criterion.cost(search, stats) if is_mixed else 0.0

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        class_shares(stats[FIRST_SUM:], stats[WEIGHT], value)

    @staticmethod
    def add_row(search: Search, stats: Floats, sample: Sample, position: int) -> None:
        weight = weight_at(sample, position)
        stats[ROWS] += 1.0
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
        left[ROWS] += len(positions)
        left[WEIGHT] += weight

    @staticmethod
    def count_orderings(search: Search) -> int:
        n_classes = count_classes(search.total)
        return n_classes if n_classes > 2 else 0

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return statistics.next_class(search.total, previous)
