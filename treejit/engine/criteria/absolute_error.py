"""Absolute error, whose leaves hold medians.

No sums can give a median, so the search keeps each side's targets in order (see `medians.py`). An
exact gain is still slow. So the search keeps a cheap ceiling on the gain as rows move, and works
out the exact gain only when that ceiling could win.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import NONE, Floats, Ints, Record, helper
from treejit.engine.constraints import is_monotonic
from treejit.engine.criteria import criterion, medians, multi_output
from treejit.engine.criteria.medians import Medians
from treejit.engine.criteria.multi_output import MeanLoss, MultiOutputSearch
from treejit.engine.sample import Sample, sample_at
from treejit.engine.search import Search, is_large_enough
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, add_stats, set_stats
from treejit.engine.ties import tolerance


@dataclass(frozen=True, eq=False)
class MedianSearch(MultiOutputSearch):
    """A search that knows each side's median."""

    medians: Medians
    # Each level's rows, as a linked list of offsets in the node:
    first_of_level: Ints  # by level
    next_of_level: Ints  # by row; NONE ends a list


@helper
def _exact_gain(search: MedianSearch) -> float:
    """Return the absolute error that the split removes, averaged over the outputs."""
    left = search.left
    total = search.total
    cost = 0.0
    for output in range(search.outputs.shape[1]):
        k = FIRST_SUM + output
        right_weight = total[WEIGHT] - left[WEIGHT]
        cost += medians.side_cost(search.medians, output, False, left[WEIGHT], left[k])
        cost += medians.side_cost(search.medians, output, True, right_weight, total[k] - left[k])
    return max(search.node["cost"] - cost / search.outputs.shape[1], 0.0)


class AbsoluteError(MeanLoss):
    """Absolute error: the mean distance of a node's targets from their median."""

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
    def summarise(search: MedianSearch, node_sample: Sample, node: Record, stats: Floats) -> None:
        multi_output.weigh_node(search, node_sample, node, stats)
        values = stats[FIRST_SUM:]
        sorter = search.medians.sorter
        for output in range(len(values)):
            values[output] = medians.median_of(
                node_sample, search.outputs, output, stats[WEIGHT], sorter
            )
        node["cost"] = multi_output.mean_loss(search, node_sample, values)

    @staticmethod
    def start(
        search: MedianSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        node_sample = sample_at(sample, node)
        multi_output.sum_outputs(search, node_sample, stats, True)
        medians.rank_targets(search.medians, node_sample, search.outputs, search.total[WEIGHT])

    @staticmethod
    def clear_left(search: MedianSearch) -> None:
        set_stats(search.left, search.total, 0.0)
        medians.clear_rows(search.medians)

    @staticmethod
    def move_left(search: MedianSearch, sample: Sample, position: int) -> None:
        criterion.add_row(search, search.left, sample, position)
        medians.move_row(search.medians, position - search.node["start"], 1.0)

    @staticmethod
    def add_to_level(
        search: MedianSearch, levels: Floats, code: int, node_sample: Sample, i: int
    ) -> None:
        has_rows = levels[code, ROWS] > 0.0
        search.next_of_level[i] = search.first_of_level[code] if has_rows else NONE
        search.first_of_level[code] = i
        criterion.add_row(search, levels[code], node_sample, i)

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
        if not is_large_enough(search):
            return False
        if search.limits["direction"] == 0:
            return True
        left_weight = search.left[WEIGHT]
        right_weight = search.total[WEIGHT] - left_weight
        left_median = medians.side_median(search.medians, False, left_weight)
        right_median = medians.side_median(search.medians, True, right_weight)
        return is_monotonic(search.limits, search.centres[FIRST_SUM], left_median, right_median)

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        # With normal errors, a meaningless level gains about pi / 4 of a row's mean cost.
        return multiple * (np.pi / 4 * search.node["cost"] / search.total[ROWS])
