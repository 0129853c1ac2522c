"""The engine's side of a custom criterion: compiled once, it calls the user's functions by address.

A node's statistics are its rows, its weight, the weighted sums of what the user's `statistics` gave
for each row, and last the node's value.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Floats, Ints, Record
from treejit._jit.arrays import aligned
from treejit._jit.callbacks import call_on_lines
from treejit._jit.lanes import N_LANES
from treejit.data import Dataset
from treejit.engine.criteria.criterion import Accumulator
from treejit.engine.criteria.custom_search import (
    BLOCK_ROWS,
    COST,
    FUNCTION_NAMES,
    VALUE,
    CustomSearch,
    call_function,
    checked_cost,
    gain_by_chance,
    record_fault,
    record_fault_at,
    round_terms,
    size_of_cost,
    write_sides,
)
from treejit.engine.criteria.floors import with_floors
from treejit.engine.criteria.multi_output import MultiOutput, weigh_node
from treejit.engine.sample import Sample, ScaledSample, sample_at, weight_at
from treejit.engine.search import Search, is_large_enough
from treejit.engine.sorting import POSITION_MASK
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, add_stats
from treejit.engine.ties import ORDER_PER_ROW, TIE_STEPS, consider, gain_to_beat
from treejit.model import Tree
from treejit.model.custom_criterion import (
    CustomCriterion,
    address_of,
    call_each,
    explain_failure,
    row_statistics,
)


class Custom(MultiOutput):
    """A criterion whose cost and value are the user's functions of weighted sums over the rows."""

    search_type = CustomSearch
    for_classes = False
    keeps_weights = True
    is_cost_positive = False
    orders_by_value = True

    def __init__(self, data: Dataset, functions: CustomCriterion) -> None:
        Accumulator.__init__(self, data)  # `MultiOutput` would copy and scale the targets
        self.functions = functions
        self.shape = (1, 1)
        self.exponent = 0
        self.outputs = row_statistics(functions, data.targets, data.weights)
        addresses = [address_of(functions, name) for name in FUNCTION_NAMES]
        self._addresses = np.array(addresses, np.int64)

    @property
    def width(self) -> int:
        return FIRST_SUM + self.outputs.shape[1] + 1

    def search_members(self, max_rows: int) -> dict[str, Any]:
        has_levels = (self.data.matrix.columns["n_levels"] > 1).any()
        padded = math.ceil(self.width / N_LANES) * N_LANES
        return super().search_members(max_rows) | {
            "functions": self._addresses,
            "lines": np.zeros((2 * BLOCK_ROWS, padded)),
            "cut_entries": np.empty(BLOCK_ROWS, np.int64),
            "terms": aligned(max_rows * padded, np.zeros).reshape(max_rows, padded),
            "running": np.zeros((2, padded)),
            "chance_gain": np.array([0.0 if has_levels else np.nan]),
            "fault": np.zeros(self.width),
        }

    def raise_fault(self, search: CustomSearch) -> None:
        if not search.fault[ROWS]:
            return
        fault = search.fault.copy()
        search.fault[ROWS] = 0.0
        name = FUNCTION_NAMES[int(fault[ROWS]) - 1]
        explain_failure(self.functions, name, fault[WEIGHT], fault[FIRST_SUM:-1])

    def finished(self, tree: Tree, scaled: ScaledSample) -> Tree:
        is_forbidden = np.isinf(tree.scaled_impurity)
        if is_forbidden[0]:
            tree = self._as_whole_table(tree)
        elif is_forbidden.any():  # only a split that was given can leave such a child
            tree = tree.collapsed(tree.parent[is_forbidden])
        if self.functions._has_floor:
            return with_floors(tree, lambda: self._of_whole_table("value"))
        return tree

    def _as_whole_table(self, tree: Tree) -> Tree:
        """Return one leaf with the whole table's value, in place of a tree with a forbidden root.

        A forest's draw, or a fold, may lack a kind of row that the criterion needs.
        """
        cost = self._of_whole_table("cost")
        if not np.isfinite(cost).all():
            rows, _ = self.data.rows_with_weight()
            raise ValueError(
                f"The criterion's cost is infinite for all {len(rows):,} rows "
                "together, which forbids even one leaf. Check y, and where cost gives np.inf or "
                "-np.inf."
            )
        return replace(
            tree.collapsed([0]),
            stored_value=self._of_whole_table("value").reshape(1, 1, 1).copy(),
            scaled_impurity=cost / self._weights.sum(),
        )

    @property
    def _weights(self) -> Floats:
        weights = self.data.weights
        return np.ones(self.data.matrix.n_rows) if weights is None else weights

    def _of_whole_table(self, name: str) -> Floats:
        """Return the user's "cost" or "value" of all the rows, as an array of one number."""
        weights = self._weights[None]
        return call_each(self.functions, name, weights.sum(axis=1), weights @ self.outputs)

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return np.nan

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        return -np.inf  # a lower bound that always holds

    @staticmethod
    def summarise(search: CustomSearch, node_sample: Sample, node: Record, stats: Floats) -> None:
        weigh_node(search, node_sample, node, stats)
        for k in range(search.outputs.shape[1]):
            total = 0.0
            for i in range(len(node_sample.rows)):
                total += weight_at(node_sample, i) * search.outputs[node_sample.rows[i], k]
            stats[FIRST_SUM + k] = total
        node["cost"] = checked_cost(search, stats)
        is_forbidden = not node["cost"] < np.inf
        value = 0.0 if is_forbidden else call_function(search, VALUE, stats)
        if not abs(value) < np.inf:
            record_fault(search, VALUE, stats)
        stats[len(stats) - 1] = value
        if is_forbidden or search.fault[ROWS]:
            node["squared_range"] = 0.0  # so the node counts as pure, and is not split

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        value[0] = stats[len(stats) - 1]

    @staticmethod
    def start(
        search: CustomSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        total = search.total
        limits = search.limits
        node_sample = sample_at(sample, node)
        total[ROWS] = stats[ROWS]
        search.node["centre"] = stats[len(stats) - 1]  # the node's value
        for k in range(WEIGHT, len(stats) - 1):
            search.centres[k] = round_terms(search, node_sample, k)

        # Gains are differences from the cost of the rounded sums, if that cost is finite.
        cost = call_function(search, COST, total)
        if not abs(cost) < np.inf:
            cost = node["cost"]
        search.node["cost"] = cost
        rounding = size_of_cost(search, cost) * (8.0 + math.sqrt(total[ROWS])) * 2.0**-50
        search.best["resolution"] = max(rounding / TIE_STEPS, 1e-300)

        has_levels = search.chance_gain[0] >= 0.0
        if has_levels and limits["category_penalty"] and not limits["is_random"]:
            search.chance_gain[0] = gain_by_chance(search, cost)

    @staticmethod
    def prepare(search: Search) -> None:
        search.best["most_gain"] = np.inf  # a cost may be negative, so it is no limit on a gain

    @staticmethod
    def add_row(search: CustomSearch, stats: Floats, sample: Sample, position: int) -> None:
        add_stats(stats, search.terms[np.uint64(position - search.node["start"])], 1.0)

    @staticmethod
    def add_to_level(
        search: CustomSearch, levels: Floats, code: int, node_sample: Sample, i: int
    ) -> None:
        add_stats(levels[code], search.terms[i], 1.0)

    @staticmethod
    def finish_level(search: CustomSearch, stats: Floats) -> None:
        value = call_function(search, VALUE, stats)
        if not abs(value) < np.inf:
            value = search.node["centre"]  # the node's value
        stats[len(stats) - 1] = value * stats[WEIGHT]

    @staticmethod
    def count_orderings(search: Search) -> int:
        return 0

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        return len(search.total) - 1

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        return 0.0, 0.0

    @staticmethod
    def gain(search: CustomSearch, to_beat: float) -> float:
        """Return the split's gain, without showing the user's cost a side that is too small.

        A split with such a side is not allowed. Its gain is given as infinite, since it may have
        been the best: the search of levels then looks beyond its one ordering.
        """
        left = search.left
        right = search.right
        if not is_large_enough(search):
            return np.inf
        for k in range(len(right)):
            right[k] = search.total[k] - left[k]
        return search.node["cost"] - (checked_cost(search, left) + checked_cost(search, right))

    @staticmethod
    def scan(search: CustomSearch, entries: Ints, sample: Sample, order: int) -> None:
        """Consider the cuts of a sorted list, calling the user's cost on a block at a time.

        That is several times quicker than one call for each cut.
        """
        if search.fault[ROWS]:
            return
        best = search.best
        lines = search.lines
        to_beat = gain_to_beat(best, order)
        for k in range(len(search.left)):
            search.running[0, k] = search.left[k]
            search.running[1, k] = search.total[k]
        for start in range(0, len(entries) - 1, BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, len(entries) - 1)
            n_cuts = write_sides(search, entries, start, stop)
            call_on_lines(search.functions[COST], lines, 2 * n_cuts, search.outputs.shape[1])
            for cut in range(n_cuts):
                left_cost = lines[np.uint64(2 * cut), ROWS]
                right_cost = lines[np.uint64(2 * cut + 1), ROWS]
                gain = search.node["cost"] - (left_cost + right_cost)
                if gain < to_beat:
                    continue
                last_left = search.cut_entries[cut]
                if np.isnan(left_cost) or np.isnan(right_cost):
                    record_fault_at(search, entries, last_left)
                    return
                if gain < np.inf:
                    cut_order = order + ORDER_PER_ROW * (last_left + 1)
                    consider(best, gain, cut_order, entries[last_left] & POSITION_MASK)
                    to_beat = gain_to_beat(best, order)

    @staticmethod
    def level_penalty(search: CustomSearch, n_levels: int, multiple: float) -> float:
        return multiple * search.chance_gain[0]
