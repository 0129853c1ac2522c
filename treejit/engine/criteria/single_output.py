"""Statistics of one output, which histograms can hold."""

import numpy as np

from treejit._jit import Floats, Indices, Ints, Record
from treejit.engine import statistics
from treejit.engine.criteria import criterion
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.sample import Sample, scale_targets, weight_at
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, SUM, WEIGHT, count_classes, set_stats
from treejit.model.builder import class_shares


class SingleOutput(Criterion):
    """The targets lie in the sample, and move with their rows."""

    @property
    def width(self) -> int:
        return statistics.stats_width(self.data.n_classes)

    def targets(self, rows: Indices) -> tuple[Floats, int]:
        targets = self.data.targets.take(rows)
        return targets, scale_targets(targets) if self.power else 0

    def new_search(self, max_rows: int) -> Search:
        return Search.empty(self.code(), self.width)

    @staticmethod
    def start(search: Search, sample: Sample, node: Record, stats: Floats, centre: float) -> None:
        best = search.best
        set_stats(search.total, stats, 1.0)
        best["centre"] = centre
        best["shift"] = (node["centre"] - centre) + stats[len(stats) - 1] / stats[WEIGHT]
        best["has_extreme_weights"] = statistics.loses_precision(stats[WEIGHT], node)

    @staticmethod
    def move_all_left(search: Search, sample: Sample, positions: Ints) -> None:
        left, centre = search.left, search.best["centre"]
        if len(left) != SUM + 1:
            for position in positions:
                criterion.move_left(search, sample, position)
            return
        weight = total = 0.0  # in registers; no gain needs the squares
        for position in positions:
            weight += weight_at(sample, position)
            total += weight_at(sample, position) * (sample.targets[np.uint64(position)] - centre)
        left[ROWS] += len(positions)
        left[WEIGHT] += weight
        left[FIRST_SUM] += weight - total
        left[SUM] += total


class ClassCounts(SingleOutput):
    """A criterion of classes. `stats[FIRST_SUM:]` holds the weight of each, of `stats[WEIGHT]`.

    Write `cost`, which must be concave in those weights, as Gini and entropy are. A weight may be
    zero, or a rounding error below it. With one class there is a second, whose weight is zero.
    """

    for_classes = True
    held_out_loss = "brier"

    @staticmethod
    def measure(search: Search, part: Sample, node: Record, stats: Floats) -> None:
        for k in range(WEIGHT, len(stats)):
            stats[k] = 0.0
        if len(stats) == FIRST_SUM + 2:  # in registers, which is several times faster
            zeros = ones = 0.0
            for i in range(len(part.targets)):
                zeros += weight_at(part, i) * (1.0 - part.targets[i])
                ones += weight_at(part, i) * part.targets[i]
            stats[FIRST_SUM], stats[SUM] = zeros, ones
        elif search.best["is_by_class"]:  # likewise
            label, weight = part.targets[0], 0.0
            for i in range(len(part.targets)):
                weight = (weight if part.targets[i] == label else 0.0) + weight_at(part, i)
                label = part.targets[i]
                stats[np.uint64(FIRST_SUM + np.int64(label))] = weight
        else:
            for i in range(len(part.targets)):
                stats[np.uint64(FIRST_SUM + np.int64(part.targets[i]))] += weight_at(part, i)
        for k in range(FIRST_SUM, len(stats)):
            stats[WEIGHT] += stats[k]
        node["centre"], node["squared_range"] = 0.0, count_classes(stats) > 1
        node["cost"] = criterion.cost(search, stats)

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
    def count_orderings(search: Search) -> int:
        n_classes = count_classes(search.total)
        return n_classes if n_classes > 2 else 0

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return statistics.next_class(search.total, previous)
