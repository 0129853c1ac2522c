"""A user's own criterion. This is compiled once, and calls the user's functions by address."""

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
    NAMES,
    VALUE,
    CustomSearch,
    ask,
    checked_cost,
    gain_by_chance,
    note_fault,
    note_fault_at,
    round_terms,
    size_of_cost,
    write_sides,
)
from treejit.engine.criteria.floors import with_floors
from treejit.engine.criteria.multi_output import MultiOutput, weigh_node
from treejit.engine.sample import Sample, part_of, weight_at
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
    """The cost and the value are functions of the weighted sums of the rows' statistics."""

    search_type = CustomSearch
    for_classes = False
    held_out_loss = "loss"
    keeps_weights = True
    is_cost_positive = False
    orders_by_value = True

    def __init__(self, data: Dataset, functions: CustomCriterion) -> None:
        Accumulator.__init__(self, data)
        self.functions = functions
        self.shape = (1, 1)
        self.exponent = 0
        self.outputs = row_statistics(functions, data.targets, data.weights)
        self._addresses = np.array([address_of(functions, name) for name in NAMES], np.int64)

    @property
    def width(self) -> int:
        return FIRST_SUM + self.outputs.shape[1] + 1

    def search_members(self, max_rows: int) -> dict[str, Any]:
        has_levels = (self.data.matrix.columns["n_levels"] > 1).any()
        padded = -(-self.width // N_LANES) * N_LANES
        return super().search_members(max_rows) | {
            "functions": self._addresses,
            "lines": np.zeros((2 * BLOCK_ROWS, padded)),
            "places": np.empty(BLOCK_ROWS, np.int64),
            "terms": aligned(max_rows * padded, np.zeros).reshape(max_rows, padded),
            "running": np.zeros((2, padded)),
            "chance_gain": np.array([0.0 if has_levels else np.nan]),
            "fault": np.zeros(self.width),
        }

    def raise_fault(self, search: CustomSearch) -> None:
        if (fault := search.fault.copy())[ROWS]:
            search.fault[ROWS], name = 0.0, NAMES[int(fault[ROWS]) - 1]
            explain_failure(self.functions, name, fault[WEIGHT], fault[FIRST_SUM:-1])

    def finished(self, tree: Tree) -> Tree:
        is_forbidden = np.isinf(tree.scaled_impurity)
        if is_forbidden[0]:
            tree = self._as_whole_table(tree)
        elif is_forbidden.any():  # only a split that was given can leave such a child
            tree = tree.collapsed(tree.parent[is_forbidden])
        if self.functions._has_floor:
            return with_floors(tree, lambda: self._of_whole_table("value"))
        return tree

    def _as_whole_table(self, tree: Tree) -> Tree:
        """One leaf with the whole table's value, for a draw or a fold that lacks a kind of row."""
        cost = self._of_whole_table("cost")
        if not np.isfinite(cost).all():
            raise ValueError(
                f"The criterion's cost is infinite for all {len(self.data.sample()[0]):,} rows "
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
        """The user's "cost" or "value" of all the rows, as an array of one number."""
        weights = self._weights[None]
        return call_each(self.functions, name, weights.sum(axis=1), weights @ self.outputs)

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return np.nan

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        return -np.inf

    @staticmethod
    def measure(search: CustomSearch, part: Sample, node: Record, stats: Floats) -> None:
        weigh_node(search, part, node, stats)
        for k in range(search.outputs.shape[1]):
            total = 0.0
            for i in range(len(part.rows)):
                total += weight_at(part, i) * search.outputs[part.rows[i], k]
            stats[FIRST_SUM + k] = total
        node["cost"] = checked_cost(search, stats)
        value = 0.0
        if node["cost"] < np.inf:
            value = ask(search, VALUE, stats)
        if not abs(value) < np.inf:
            note_fault(search, VALUE, stats)
        stats[len(stats) - 1] = value
        node["squared_range"] *= node["cost"] < np.inf and not search.fault[ROWS]

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        value[0] = stats[len(stats) - 1]

    @staticmethod
    def start(
        search: CustomSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        best = search.best
        total = search.total
        part = part_of(sample, node)
        total[ROWS], best["centre"] = stats[ROWS], stats[len(stats) - 1]
        for k in range(WEIGHT, len(stats) - 1):
            search.centres[k] = round_terms(search, part, k)
        cost = ask(search, COST, total)
        cost = best["cost"] = cost if abs(cost) < np.inf else node["cost"]
        rounding = size_of_cost(search, cost) * (8.0 + math.sqrt(total[ROWS])) * 2.0**-50
        best["resolution"] = max(rounding / TIE_STEPS, 1e-300)
        if best["category_penalty"] and not best["is_random"] and search.chance_gain[0] >= 0.0:
            search.chance_gain[0] = gain_by_chance(search, cost)

    @staticmethod
    def prepare(search: Search) -> None:
        search.best["most_gain"] = np.inf

    @staticmethod
    def add_row(
        search: CustomSearch, stats: Floats, sample: Sample, position: int, sign: float
    ) -> None:
        add_stats(stats, search.terms[np.uint64(position - search.best["start"])], sign)

    @staticmethod
    def add_to_level(search: CustomSearch, levels: Floats, code: int, part: Sample, i: int) -> None:
        add_stats(levels[code], search.terms[i], 1.0)

    @staticmethod
    def finish_level(search: CustomSearch, stats: Floats) -> None:
        value = ask(search, VALUE, stats)
        own = value if abs(value) < np.inf else search.best["centre"]
        stats[len(stats) - 1] = own * stats[WEIGHT]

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
        """The user's cost never sees a side that is too small.

        Such a split is not allowed. Its gain is infinite, since it may have been the best: the
        search of levels then looks beyond its one ordering.
        """
        left = search.left
        right = search.right
        if not is_large_enough(search):
            return np.inf
        for k in range(len(right)):
            right[k] = search.total[k] - left[k]
        return search.best["cost"] - (checked_cost(search, left) + checked_cost(search, right))

    @staticmethod
    def scan(search: CustomSearch, entries: Ints, sample: Sample, order: int) -> None:
        """Asking about a block of cuts at once is several times quicker than one by one."""
        best = search.best
        lines = search.lines
        to_beat = gain_to_beat(search.best, order)
        for k in range(len(search.left)):
            search.running[0, k], search.running[1, k] = search.left[k], search.total[k]
        for first in range(0, (len(entries) - 1) * (not search.fault[ROWS]), BLOCK_ROWS):
            n_cuts = write_sides(search, entries, first, min(first + BLOCK_ROWS, len(entries) - 1))
            call_on_lines(search.functions[COST], lines, 2 * n_cuts, search.outputs.shape[1])
            for cut in range(n_cuts):
                left = lines[np.uint64(2 * cut), ROWS]
                right = lines[np.uint64(2 * cut + 1), ROWS]
                gain = best["cost"] - (left + right)
                if gain < to_beat:
                    continue
                place = search.places[cut]
                if np.isnan(left) or np.isnan(right):
                    note_fault_at(search, entries, place)
                    return
                if gain < np.inf:
                    here = order + ORDER_PER_ROW * (place + 1)
                    consider(best, gain, here, entries[place] & POSITION_MASK)
                    to_beat = gain_to_beat(best, order)

    @staticmethod
    def level_penalty(search: CustomSearch, n_levels: int, multiple: float) -> float:
        return multiple * search.chance_gain[0]
