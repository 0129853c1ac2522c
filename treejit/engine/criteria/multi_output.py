"""Statistics of any number of outputs, which also serve monotonic constraints.

A node's own statistics hold its values in place of sums. Each node fills a histogram of its own,
which squared error centres on those, and none is found by subtraction.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import Floats, Indices, Record, helper, inlined
from treejit._jit.lanes import N_LANES
from treejit.data import Dataset
from treejit.engine.constraints import is_monotonic
from treejit.engine.criteria import criterion
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.sample import Sample, part_of, scale_targets, weight_at
from treejit.engine.search import Search, is_large_enough
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, next_class, set_stats


@dataclass(frozen=True, eq=False)
class MultiOutputSearch(Search):
    """A search that reads its targets by row."""

    outputs: Floats  # (rows, outputs): scaled values, or the places of classes in the statistics
    centres: Floats  # what the statistics subtract from each output
    row: Floats  # one row as a bin would hold it

    @property
    def bin_width(self) -> int:
        return len(self.row)


@inlined
def weigh_node(search: MultiOutputSearch, part: Sample, node: Record, stats: Floats) -> None:
    """The first step of `measure`: a node's weight, and whether its targets differ."""
    outputs = search.outputs
    weight = 0.0
    is_mixed = False
    for i in range(len(part.rows)):
        weight += weight_at(part, i)
        for output in range(0 if is_mixed else outputs.shape[1]):
            is_mixed |= outputs[part.rows[i], output] != outputs[part.rows[0], output]
    stats[WEIGHT] = weight
    node["squared_range"] = is_mixed
    node["centre"] = 0.0


@inlined
def mean_loss(search: MultiOutputSearch, part: Sample, values: Floats) -> float:
    """The rows' weighted losses from a value for each output, averaged over the outputs."""
    cost = 0.0
    outputs = search.outputs
    for output in range(len(values)):
        for i in range(len(part.rows)):
            target = outputs[part.rows[i], output]
            cost += weight_at(part, i) * criterion.loss(search, target, values[output])
    return max(cost, 0.0) / len(values)


@helper
def sum_outputs(search: MultiOutputSearch, part: Sample, stats: Floats, is_centred: bool) -> None:
    """Set `search.total` to the sums of a node's targets, or of those less its values."""
    for k in range(len(stats)):
        search.total[k], search.centres[k] = 0.0, stats[k] * is_centred
    for i in range(len(part.rows)):
        criterion.add_row(search, search.total, part, i, 1.0)


@inlined
def keeps_constraint(search: MultiOutputSearch) -> bool:
    """Whether the means of the two sides keep any monotonic constraint."""
    left = search.left
    total = search.total
    k = len(search.left) - 1
    if search.best["direction"] == 0:
        return True
    means = left[k] / left[WEIGHT], (total[k] - left[k]) / (total[WEIGHT] - left[WEIGHT])
    return is_monotonic(search.best, search.centres[k], means[0], means[1])


class MultiOutput(Criterion):
    """The cost is the mean over the outputs of the rows' `loss`."""

    search_type = MultiOutputSearch

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.outputs = np.array(data.outputs, order="C")
        if self.for_classes:
            self.outputs += FIRST_SUM + data.n_classes * np.arange(self.shape[0], dtype=np.int64)
        self.exponent = scale_targets(self.outputs) if self.power else 0

    @property
    def width(self) -> int:
        return FIRST_SUM + self.shape[0] * self.shape[1]

    def targets(self, rows: Indices) -> tuple[Floats, int]:
        return np.zeros(len(rows)), self.exponent

    def search_members(self, max_rows: int) -> dict[str, Any]:
        row = np.zeros((self.width // N_LANES + 1) * N_LANES)  # with room for its scaled squares
        return {"outputs": self.outputs, "centres": np.zeros(self.width), "row": row}

    @staticmethod
    @abstractmethod
    def loss(search: Search, target: float, value: float) -> float:
        """One row's loss from a prediction."""

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        set_stats(value, stats[FIRST_SUM:], 1.0)

    @staticmethod
    def start(
        search: MultiOutputSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        sum_outputs(search, part_of(sample, node), stats, False)

    @staticmethod
    def count_orderings(search: MultiOutputSearch) -> int:
        return 0 if search.outputs.shape[1] == 1 else len(search.total) - FIRST_SUM

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        return 0.0

    @staticmethod
    def is_allowed(search: MultiOutputSearch) -> bool:
        return is_large_enough(search) and keeps_constraint(search)


class MultiOutputCounts(MultiOutput):
    """One sum for each class of each output. `loss` is asked about a row's own class's share."""

    for_classes = True
    held_out_loss = "brier"
    leaf_kind = "class shares"

    @staticmethod
    def measure(search: MultiOutputSearch, part: Sample, node: Record, stats: Floats) -> None:
        weigh_node(search, part, node, stats)
        cost = 0.0
        shares = stats[FIRST_SUM:]
        outputs = search.outputs
        for k in range(len(shares)):
            shares[k] = 0.0
        for i in range(len(part.rows)):
            for place in outputs[part.rows[i]]:
                stats[np.uint64(place)] += weight_at(part, i)
        for k in range(len(shares)):
            share = shares[k] = shares[k] / stats[WEIGHT]
            if share > 0.0:
                cost += share * criterion.loss(search, 1.0, share)
        node["cost"] = cost * stats[WEIGHT] / outputs.shape[1]

    @staticmethod
    def add_row(
        search: MultiOutputSearch, stats: Floats, sample: Sample, position: int, sign: float
    ) -> None:
        weight = sign * weight_at(sample, position)
        places = search.outputs[sample.rows[position]]
        stats[ROWS] += sign
        stats[WEIGHT] += weight
        for output in range(len(places)):
            stats[np.uint64(places[output])] += weight

    @staticmethod
    @abstractmethod
    def gain(search: Search, to_beat: float) -> float:
        """From the sums, as `cost` is not known."""

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return next_class(search.total, previous)


class MeanLoss(MultiOutput):
    """A criterion of numbers, whose leaves hold means. It takes several outputs and constraints.

    Write `loss`, which must be a Bregman divergence, as squared error and the deviances are: the
    mean is then the best prediction. It must be 0 where the target equals the value.
    """

    for_classes = False

    @staticmethod
    def measure(search: MultiOutputSearch, part: Sample, node: Record, stats: Floats) -> None:
        weigh_node(search, part, node, stats)
        outputs = search.outputs
        rows = part.rows
        for output in range(outputs.shape[1]):
            first = outputs[rows[0], output]
            total = 0.0
            is_constant = True
            for i in range(len(rows)):
                total += weight_at(part, i) * outputs[rows[i], output]
                is_constant &= outputs[rows[i], output] == first
            stats[FIRST_SUM + output] = first if is_constant else total / stats[WEIGHT]
        node["cost"] = mean_loss(search, part, stats[FIRST_SUM:])

    @staticmethod
    def add_row(
        search: MultiOutputSearch, stats: Floats, sample: Sample, position: int, sign: float
    ) -> None:
        weight = sign * weight_at(sample, position)
        targets = search.outputs[sample.rows[position]]
        stats[ROWS] += sign
        stats[WEIGHT] += weight
        for output in range(len(targets)):
            k = np.uint64(FIRST_SUM + output)
            stats[k] += weight * (targets[output] - search.centres[k])

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return 0.0, 0.0

    @staticmethod
    def gain(search: MultiOutputSearch, to_beat: float) -> float:
        """Each side gains its weight times the loss of its mean from the node's."""
        left = search.left
        total = search.total
        gain = 0.0
        right_weight = total[WEIGHT] - left[WEIGHT]
        if min(left[WEIGHT], right_weight) <= 0.0:
            return 0.0
        for k in range(FIRST_SUM, len(left)):
            mean = total[k] / total[WEIGHT]
            gain += left[WEIGHT] * criterion.loss(search, left[k] / left[WEIGHT], mean)
            gain += right_weight * criterion.loss(search, (total[k] - left[k]) / right_weight, mean)
        return max(gain, 0.0) / search.outputs.shape[1]
