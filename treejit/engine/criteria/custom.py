"""A user's own criterion. This file is compiled once, and calls the user's functions by address.

A node's terms are first rounded to a grid on which all their sums are exact. A side without some
event then has exactly none, and the same rows give the same gain in whatever order they are added.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import Floats, Ints, Record, helper, inlined
from treejit._jit.arrays import aligned
from treejit._jit.callbacks import call_on_lines
from treejit._jit.lanes import N_LANES
from treejit._jit.vectors import load, store
from treejit.data import Dataset
from treejit.engine.criteria import criterion
from treejit.engine.criteria.criterion import Accumulator
from treejit.engine.criteria.functions import Functions, address_of, explain_failure, row_statistics
from treejit.engine.criteria.multi_output import MultiOutput, MultiOutputSearch, weigh_node
from treejit.engine.sample import Sample, part_of, weight_at
from treejit.engine.search import Search, is_large_enough
from treejit.engine.sorting import POSITION_MASK, RANK_SHIFT
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, add_stats, set_stats
from treejit.engine.ties import ORDER_PER_ROW, TIE_STEPS, consider, gain_to_beat
from treejit.model import Tree

_NAMES = "cost", "value"
_COST, _VALUE = range(2)
_BLOCK_ROWS = 128


@dataclass(frozen=True, eq=False)
class CustomSearch(MultiOutputSearch):
    """`outputs` holds the rows' statistics. A last place after the sums orders a node's levels."""

    functions: Ints  # the addresses
    lines: Floats  # copies of statistics for the user's function, which answers in their ROWS
    places: Ints  # by pair of those lines: the entry of a sorted list that their cut follows
    terms: Floats  # by row of the node: its statistics on the grid, padded to whole lanes
    running: Floats  # in a scan: the left side's statistics and the node's, padded likewise
    chance_gain: Floats  # one number: what a meaningless level gains; NaN if there are no levels
    fault: Floats  # statistics that a function failed on, with 1 + its index for their rows


@inlined
def _ask(search: CustomSearch, function: int, stats: Floats) -> float:
    for k in range(len(stats)):
        search.lines[0, k] = stats[k]
    call_on_lines(search.functions[function], search.lines, 1, search.outputs.shape[1])
    return search.lines[0, ROWS]


@helper
def _note_fault(search: CustomSearch, function: int, stats: Floats) -> None:
    if not search.fault[ROWS]:
        set_stats(search.fault, stats, 1.0)
        search.fault[ROWS] = 1 + function


@inlined
def _cost(search: CustomSearch, stats: Floats) -> float:
    """Infinity for a node that is forbidden, or on which the function fails."""
    cost = _ask(search, _COST, stats)
    if np.isnan(cost):
        _note_fault(search, _COST, stats)
    return cost if abs(cost) < np.inf else np.inf


@inlined
def _on_grid(term: float, step: float) -> float:
    """The nearest multiple; but what is not zero stays so."""
    return math.copysign(max(np.rint(abs(term) / step), 1.0 * (term != 0.0)), term) * step


@helper
def _round_terms(search: CustomSearch, part: Sample, k: int) -> float:
    """Put statistic `k` of a node's rows on its grid, sum it, and return the sum of its sizes."""
    terms, size, total = search.terms, 0.0, 0.0
    for i in range(len(part.rows)):
        if k == WEIGHT:
            terms[i, ROWS], terms[i, k] = 1.0, weight_at(part, i)
        else:
            terms[i, k] = terms[i, WEIGHT] * search.outputs[part.rows[i], k - FIRST_SUM]
        size += abs(terms[i, k])
    step = math.pow(2.0, max(np.floor(math.log2(size + 5e-324)) - 51.0, -1074.0))
    for i in range(len(part.rows)):
        terms[i, k] = _on_grid(terms[i, k], step)
        total += terms[i, k]
    search.total[k] = total
    return size


@helper
def _size_of_cost(search: CustomSearch, cost: float) -> float:
    """How large the terms are that a node's cost is made of, going by how it follows each sum."""
    size, moved = abs(cost), search.right
    for k in range(FIRST_SUM, len(moved) - 1):
        set_stats(moved, search.total, 1.0)
        moved[k] += search.centres[k] / 16
        change = abs(_ask(search, _COST, moved) - cost)
        size += 16 * change if change < np.inf else 0.0
    return size if size > 0.0 else search.total[WEIGHT]


@helper
def _gain_by_chance(search: CustomSearch, cost: float) -> float:
    """The cost's curvature along each row's departure from the mean, summed.

    For squared error that is the cost over the rows, as the built-in penalty has it.
    """
    total, moved, n_rows, gain = search.total, search.right, int(search.total[ROWS]), 0.0
    for i in range(n_rows):
        row, own = search.terms[i], 0.0
        for sign in range(-1, 2, 2):
            set_stats(moved, total, 1.0 - sign * row[WEIGHT] / total[WEIGHT])
            add_stats(moved, row, float(sign))
            own += cost - _ask(search, _COST, moved)
        gain += own / row[WEIGHT] if abs(own) < np.inf else 0.0
    return max(gain, 0.0) / 2 * total[WEIGHT] / n_rows


@inlined
def _write_sides(search: CustomSearch, entries: Ints, first: int, stop: int) -> int:
    """Send some entries left, write both sides of each allowed cut, and return their number."""
    best, terms, n_cuts = search.best, search.terms, 0
    left, total = search.running[0], search.running[1]
    n_before, weight_before = left[ROWS], left[WEIGHT]
    for k in range(0, len(left), N_LANES):
        sums, whole, n_rows, weight, n_cuts = (
            load(left, k),
            load(total, k),
            n_before,
            weight_before,
            0,
        )
        for i in range(first, stop):
            row = terms[np.uint64((entries[i] & POSITION_MASK) - best["start"])]
            sums, n_rows, weight = sums + load(row, k), n_rows + 1.0, weight + row[WEIGHT]
            store(search.lines[np.uint64(2 * n_cuts)], k, sums)
            store(search.lines[np.uint64(2 * n_cuts + 1)], k, whole - sums)
            search.places[np.uint64(n_cuts)] = i
            n_cuts += (
                ((entries[i] ^ entries[i + 1]) >> RANK_SHIFT != 0)
                & (min(n_rows, total[ROWS] - n_rows) >= best["min_rows"])
                & (min(weight, total[WEIGHT] - weight) >= best["min_weight"])
            )
        store(left, k, sums)
    return n_cuts


@helper
def _note_fault_at(search: CustomSearch, entries: Ints, place: int) -> None:
    """Ask again about a cut whose sums the user's function may have changed."""
    for i in range(place + 1):
        add_stats(
            search.left, search.terms[(entries[i] & POSITION_MASK) - search.best["start"]], 1.0
        )
    criterion.gain(search, -np.inf)


class Custom(MultiOutput):
    """The cost and the value are functions of the weighted sums of the rows' statistics."""

    search_type = CustomSearch
    for_classes, held_out_loss = False, "loss"
    keeps_weights, is_cost_positive, orders_by_value = True, False, True

    def __init__(self, data: Dataset, functions: Functions) -> None:
        Accumulator.__init__(self, data)
        self.functions, self.shape, self.exponent = functions, (1, 1), 0
        self.outputs = row_statistics(functions, data.targets)
        self._addresses = np.array([address_of(functions, name) for name in _NAMES], np.int64)

    @property
    def width(self) -> int:
        return FIRST_SUM + self.outputs.shape[1] + 1

    def search_members(self, max_rows: int) -> dict[str, Any]:
        has_levels = (self.data.matrix.columns["n_levels"] > 1).any()
        padded = -(-self.width // N_LANES) * N_LANES
        return super().search_members(max_rows) | {
            "functions": self._addresses,
            "lines": np.zeros((2 * _BLOCK_ROWS, padded)),
            "places": np.empty(_BLOCK_ROWS, np.int64),
            "terms": aligned(max_rows * padded, np.zeros).reshape(max_rows, padded),
            "running": np.zeros((2, padded)),
            "chance_gain": np.array([0.0 if has_levels else np.nan]),
            "fault": np.zeros(self.width),
        }

    def raise_fault(self, search: CustomSearch) -> None:
        if (fault := search.fault.copy())[ROWS]:
            search.fault[ROWS], name = 0.0, _NAMES[int(fault[ROWS]) - 1]
            explain_failure(self.functions, name, fault[WEIGHT], fault[FIRST_SUM:-1])

    def without_forbidden(self, tree: Tree) -> Tree:
        is_forbidden = np.isinf(tree.scaled_impurity)
        if is_forbidden[0]:
            raise ValueError(
                f"The criterion's cost is infinite for all {tree.n_rows[0]:,} rows together, which "
                "forbids even one leaf. Check y, and the cases in which cost returns np.inf."
            )
        return tree.collapsed(tree.parent[is_forbidden]) if is_forbidden.any() else tree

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
        node["cost"], value = _cost(search, stats), 0.0
        if node["cost"] < np.inf:
            value = _ask(search, _VALUE, stats)
        if not abs(value) < np.inf:
            _note_fault(search, _VALUE, stats)
        stats[len(stats) - 1] = value
        node["squared_range"] *= node["cost"] < np.inf and not search.fault[ROWS]

    @staticmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        value[0] = stats[len(stats) - 1]

    @staticmethod
    def start(
        search: CustomSearch, sample: Sample, node: Record, stats: Floats, centre: float
    ) -> None:
        best, total, part = search.best, search.total, part_of(sample, node)
        total[ROWS], best["centre"] = stats[ROWS], stats[len(stats) - 1]
        for k in range(WEIGHT, len(stats) - 1):
            search.centres[k] = _round_terms(search, part, k)
        cost = _ask(search, _COST, total)
        cost = best["cost"] = cost if abs(cost) < np.inf else node["cost"]
        rounding = _size_of_cost(search, cost) * (8.0 + math.sqrt(total[ROWS])) * 2.0**-50
        best["resolution"] = max(rounding / TIE_STEPS, 1e-300)
        if best["category_penalty"] and not best["is_random"] and search.chance_gain[0] >= 0.0:
            search.chance_gain[0] = _gain_by_chance(search, cost)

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
        value = _ask(search, _VALUE, stats)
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
        left, right = search.left, search.right
        if not is_large_enough(search):
            return np.inf
        for k in range(len(right)):
            right[k] = search.total[k] - left[k]
        return search.best["cost"] - (_cost(search, left) + _cost(search, right))

    @staticmethod
    def scan(search: CustomSearch, entries: Ints, sample: Sample, order: int) -> None:
        """Asking about a block of cuts at once is several times quicker than one by one."""
        best, lines, to_beat = search.best, search.lines, gain_to_beat(search.best, order)
        for k in range(len(search.left)):
            search.running[0, k], search.running[1, k] = search.left[k], search.total[k]
        for first in range(0, (len(entries) - 1) * (not search.fault[ROWS]), _BLOCK_ROWS):
            n_cuts = _write_sides(
                search, entries, first, min(first + _BLOCK_ROWS, len(entries) - 1)
            )
            call_on_lines(search.functions[_COST], lines, 2 * n_cuts, search.outputs.shape[1])
            for cut in range(n_cuts):
                left, right = lines[np.uint64(2 * cut), ROWS], lines[np.uint64(2 * cut + 1), ROWS]
                gain = best["cost"] - (left + right)
                if gain < to_beat:
                    continue
                place = search.places[cut]
                if np.isnan(left) or np.isnan(right):
                    _note_fault_at(search, entries, place)
                    return
                if gain < np.inf:
                    here = order + ORDER_PER_ROW * (place + 1)
                    consider(best, gain, here, entries[place] & POSITION_MASK)
                    to_beat = gain_to_beat(best, order)

    @staticmethod
    def is_allowed(search: Search) -> bool:
        return is_large_enough(search)

    @staticmethod
    def level_penalty(search: CustomSearch, n_levels: int, multiple: float) -> float:
        return multiple * search.chance_gain[0]
