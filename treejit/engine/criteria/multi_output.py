"""The bases of criteria that take any number of outputs, and monotonic constraints.

The targets stay in a table that is read by row. After ROWS and WEIGHT, the statistics that a node
keeps hold its values, while those in a search hold sums. Each large node fills a histogram from its
rows, which squared error centres on the node's values, and none is found by subtraction.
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
from treejit.engine.sample import Sample, sample_at, scale_targets, weight_at
from treejit.engine.search import Search, is_large_enough
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, next_class, set_stats


@dataclass(frozen=True, eq=False)
class MultiOutputSearch(Search):
    """A search that reads its targets by row."""

    outputs: Floats  # (rows, outputs): scaled values, or the places of classes in the statistics
    centres: Floats  # what the statistics subtract from each output
    row: Floats  # scratch for one row's statistics, as a bin would hold them

    @property
    def bin_width(self) -> int:
        return len(self.row)


@inlined
def weigh_node(search: MultiOutputSearch, node_sample: Sample, node: Record, stats: Floats) -> None:
    """Write a node's weight and whether its targets differ, as the first step of `summarise`."""
    outputs = search.outputs
    rows = node_sample.rows
    weight = 0.0
    is_mixed = False
    for i in range(len(rows)):
        weight += weight_at(node_sample, i)
        if not is_mixed:
            for output in range(outputs.shape[1]):
                is_mixed |= outputs[rows[i], output] != outputs[rows[0], output]
    stats[WEIGHT] = weight
    node["squared_range"] = 1.0 if is_mixed else 0.0
    node["centre"] = 0.0


@inlined
def mean_loss(search: MultiOutputSearch, node_sample: Sample, values: Floats) -> float:
    """Return the rows' weighted loss from a value for each output, averaged over the outputs."""
    cost = 0.0
    outputs = search.outputs
    for output in range(len(values)):
        for i in range(len(node_sample.rows)):
            target = outputs[node_sample.rows[i], output]
            cost += weight_at(node_sample, i) * criterion.loss(search, target, values[output])
    return max(cost, 0.0) / len(values)


@helper
def sum_outputs(
    search: MultiOutputSearch, node_sample: Sample, stats: Floats, is_centred: bool
) -> None:
    """Set `search.total` to the sums of a node's targets, less the node's values if centred."""
    for k in range(len(stats)):
        search.total[k] = 0.0
        search.centres[k] = stats[k] if is_centred else 0.0
    for i in range(len(node_sample.rows)):
        criterion.add_row(search, search.total, node_sample, i)


@inlined
def keeps_constraint(search: MultiOutputSearch) -> bool:
    """Whether the means of the two sides keep any monotonic constraint."""
    if search.limits["direction"] == 0:
        return True
    left = search.left
    total = search.total
    k = len(left) - 1  # the one output, or the second of two classes
    left_mean = left[k] / left[WEIGHT]
    right_mean = (total[k] - left[k]) / (total[WEIGHT] - left[WEIGHT])
    return is_monotonic(search.limits, search.centres[k], left_mean, right_mean)


class MultiOutput(Criterion):
    """A criterion whose cost is the rows' weighted `loss`, averaged over the outputs."""

    search_type = MultiOutputSearch

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.outputs = np.array(data.outputs, order="C")
        if self.for_classes:  # turn each label into its class's place in the statistics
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
        """Return one row's loss from a prediction."""

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        set_stats(value, stats[FIRST_SUM:], 1.0)

    @staticmethod
    def start(
        search: MultiOutputSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        sum_outputs(search, sample_at(sample, node), stats, False)

    @staticmethod
    def count_orderings(search: MultiOutputSearch) -> int:
        return 0 if search.outputs.shape[1] == 1 else len(search.total) - FIRST_SUM

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        return 0.0  # only a lower bound: sums do not give the cost

    @staticmethod
    def is_allowed(search: MultiOutputSearch) -> bool:
        return is_large_enough(search) and keeps_constraint(search)


class MultiOutputCounts(MultiOutput):
    """The base of criteria for classes, with one sum for each class of each output.

    The `value` that `loss` is given is the share of the row's class in the node.
    """

    for_classes = True
    held_out_loss = "brier"
    leaf_kind = "class shares"

    @staticmethod
    def summarise(
        search: MultiOutputSearch, node_sample: Sample, node: Record, stats: Floats
    ) -> None:
        weigh_node(search, node_sample, node, stats)
        cost = 0.0
        shares = stats[FIRST_SUM:]
        outputs = search.outputs
        for k in range(len(shares)):
            shares[k] = 0.0
        for i in range(len(node_sample.rows)):
            for place in outputs[node_sample.rows[i]]:
                stats[np.uint64(place)] += weight_at(node_sample, i)
        for k in range(len(shares)):
            share = shares[k] / stats[WEIGHT]
            shares[k] = share
            if share > 0.0:
                cost += share * criterion.loss(search, 1.0, share)
        node["cost"] = cost * stats[WEIGHT] / outputs.shape[1]

    @staticmethod
    def add_row(search: MultiOutputSearch, stats: Floats, sample: Sample, position: int) -> None:
        weight = weight_at(sample, position)
        places = search.outputs[sample.rows[position]]
        stats[ROWS] += 1.0
        stats[WEIGHT] += weight
        for output in range(len(places)):
            stats[np.uint64(places[output])] += weight

    @staticmethod
    @abstractmethod
    def gain(search: Search, to_beat: float) -> float:
        """Return the gain from the sums. The default cannot serve, as `cost` is only a bound."""

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return next_class(search.total, previous)


class MeanLoss(MultiOutput):
    """The base of criteria for numbers whose leaves hold means.

    Write `loss`, which must be a Bregman divergence, as squared error and the deviances are: the
    mean is then the best prediction. The loss must be 0 where the target equals the value. Such
    a criterion takes several outputs and monotonic constraints.
    """

    for_classes = False

    @staticmethod
    def summarise(
        search: MultiOutputSearch, node_sample: Sample, node: Record, stats: Floats
    ) -> None:
        weigh_node(search, node_sample, node, stats)
        outputs = search.outputs
        rows = node_sample.rows
        for output in range(outputs.shape[1]):
            first = outputs[rows[0], output]
            total = 0.0
            is_constant = True  # if so, the value is that target exactly
            for i in range(len(rows)):
                total += weight_at(node_sample, i) * outputs[rows[i], output]
                is_constant &= outputs[rows[i], output] == first
            stats[FIRST_SUM + output] = first if is_constant else total / stats[WEIGHT]
        node["cost"] = mean_loss(search, node_sample, stats[FIRST_SUM:])

    @staticmethod
    def add_row(search: MultiOutputSearch, stats: Floats, sample: Sample, position: int) -> None:
        weight = weight_at(sample, position)
        targets = search.outputs[sample.rows[position]]
        stats[ROWS] += 1.0
        stats[WEIGHT] += weight
        for output in range(len(targets)):
            k = np.uint64(FIRST_SUM + output)
            stats[k] += weight * (targets[output] - search.centres[k])

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return 0.0, 0.0

    @staticmethod
    def gain(search: MultiOutputSearch, to_beat: float) -> float:
        """Return the sum, over both sides, of the weight times the loss of the side's mean.

        The prediction in that loss is the node's mean. For a Bregman divergence this is the gain.
        """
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
