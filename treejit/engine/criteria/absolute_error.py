"""Absolute error. Leaves hold medians, which no sums can give, so its search keeps more."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import NONE, Floats, Ints, Record, helper
from treejit.engine.constraints import is_monotonic
from treejit.engine.criteria import criterion, medians, multi_output
from treejit.engine.criteria.medians import Medians
from treejit.engine.criteria.multi_output import MeanLoss, MultiOutputSearch
from treejit.engine.sample import Sample, part_of
from treejit.engine.search import Search, is_large_enough
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, add_stats, set_stats
from treejit.engine.ties import tolerance


@dataclass(frozen=True, eq=False)
class MedianSearch(MultiOutputSearch):
    """A search that knows each side's median."""

    medians: Medians
    first_of_level: Ints  # each level's rows, as a linked list
    next_of_level: Ints


@helper
def _exact_gain(search: MedianSearch) -> float:
    left = search.left
    total = search.total
    cost = 0.0
    for output in range(search.outputs.shape[1]):
        k = FIRST_SUM + output
        right_weight = total[WEIGHT] - left[WEIGHT]
        cost += medians.side_cost(search.medians, output, False, left[WEIGHT], left[k])
        cost += medians.side_cost(search.medians, output, True, right_weight, total[k] - left[k])
    return max(search.best["cost"] - cost / search.outputs.shape[1], 0.0)


class AbsoluteError(MeanLoss):
    """The mean distance of a node's targets from their median."""

    search_type = MedianSearch
    power = 1
    held_out_loss = "absolute_error"
    statistic = "median"
    spread = "deviation"
    leaf_kind = "median"
    has_spread = True

    def search_members(self, max_rows: int) -> dict[str, Any]:
        n_codes = self.data.matrix.columns["n_levels"].max() + 1
        return super().search_members(max_rows) | {
            "medians": medians.new_medians(max_rows, self.shape[0]),
            "first_of_level": np.empty(n_codes, np.int64),
            "next_of_level": np.empty(max_rows, np.int64),
        }

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return abs(target - value)

    @staticmethod
    def measure(search: MedianSearch, part: Sample, node: Record, stats: Floats) -> None:
        multi_output.weigh_node(search, part, node, stats)
        values = stats[FIRST_SUM:]
        sorter = search.medians.sorter
        for output in range(len(values)):
            values[output] = medians.median_of(part, search.outputs, output, stats[WEIGHT], sorter)
        node["cost"] = multi_output.mean_loss(search, part, values)

    @staticmethod
    def start(
        search: MedianSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        part = part_of(sample, node)
        multi_output.sum_outputs(search, part, stats, True)
        medians.rank_targets(search.medians, part, search.outputs, search.total[WEIGHT])

    @staticmethod
    def clear_left(search: MedianSearch) -> None:
        set_stats(search.left, search.total, 0.0)
        medians.clear_rows(search.medians)

    @staticmethod
    def move_left(search: MedianSearch, sample: Sample, position: int) -> None:
        criterion.add_row(search, search.left, sample, position, 1.0)
        medians.move_row(search.medians, position - search.best["start"], 1.0)

    @staticmethod
    def add_to_level(search: MedianSearch, levels: Floats, code: int, part: Sample, i: int) -> None:
        search.next_of_level[i] = search.first_of_level[code] if levels[code, ROWS] else NONE
        search.first_of_level[code] = i
        criterion.add_row(search, levels[code], part, i, 1.0)

    @staticmethod
    def move_level(search: MedianSearch, levels: Floats, code: int, sign: float) -> None:
        add_stats(search.left, levels[code], sign)
        i = search.first_of_level[code]
        while i != NONE:
            medians.move_row(search.medians, i, sign)
            i = search.next_of_level[i]

    @staticmethod
    def count_orderings(search: MedianSearch) -> int:
        return search.outputs.shape[1]  # no ordering is sure to hold the best subset

    @staticmethod
    def gain(search: MedianSearch, to_beat: float) -> float:
        state = search.medians.state
        if state["ceiling"] + tolerance(search.best) >= to_beat:
            state["ceiling"] = _exact_gain(search)
        return state["ceiling"]

    @staticmethod
    def is_allowed(search: MedianSearch) -> bool:
        if not is_large_enough(search) or search.best["direction"] == 0:
            return is_large_enough(search)
        left = medians.side_median(search.medians, False, search.left[WEIGHT])
        right = medians.side_median(
            search.medians, True, search.total[WEIGHT] - search.left[WEIGHT]
        )
        return is_monotonic(search.best, search.centres[FIRST_SUM], left, right)

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        """The factor is that of normal errors."""
        return multiple * (np.pi / 4 * search.best["cost"] / search.total[ROWS])
