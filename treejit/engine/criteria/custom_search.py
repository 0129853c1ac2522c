"""The sums of a user's criterion, and asking its functions about them.

A node's terms are first rounded to a grid on which all their sums are exact. A side without some
event then has exactly none, and the same rows give the same gain in whatever order they are added.
"""

import math
from dataclasses import dataclass

import numpy as np

from treejit._jit import Floats, Ints, helper, inlined
from treejit._jit.callbacks import call_on_lines
from treejit._jit.intrinsics import LOOKAHEAD, prefetch
from treejit._jit.lanes import N_LANES
from treejit._jit.vectors import load, store
from treejit.engine.criteria import criterion
from treejit.engine.criteria.multi_output import MultiOutputSearch
from treejit.engine.sample import Sample, weight_at
from treejit.engine.sorting import POSITION_MASK, differ
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, add_stats, set_stats

NAMES = "cost", "value"
COST, VALUE = range(2)
BLOCK_ROWS = 128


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
def ask(search: CustomSearch, function: int, stats: Floats) -> float:
    """The user's COST or VALUE of some statistics; NaN if it raises."""
    for k in range(len(stats)):
        search.lines[0, k] = stats[k]
    call_on_lines(search.functions[function], search.lines, 1, search.outputs.shape[1])
    return search.lines[0, ROWS]


@helper
def note_fault(search: CustomSearch, function: int, stats: Floats) -> None:
    """Keep the first statistics on which a function fails, for Python to explain."""
    if not search.fault[ROWS]:
        set_stats(search.fault, stats, 1.0)
        search.fault[ROWS] = 1 + function


@inlined
def checked_cost(search: CustomSearch, stats: Floats) -> float:
    """Infinity for a node that is forbidden, or on which the function fails."""
    cost = ask(search, COST, stats)
    if np.isnan(cost):
        note_fault(search, COST, stats)
    return cost if abs(cost) < np.inf else np.inf


@inlined
def _on_grid(term: float, step: float) -> float:
    """The nearest multiple; but what is not zero stays so."""
    return math.copysign(max(np.rint(abs(term) / step), 1.0 * (term != 0.0)), term) * step


@helper
def round_terms(search: CustomSearch, part: Sample, k: int) -> float:
    """Put statistic `k` of a node's rows on its grid, sum it, and return the sum of its sizes."""
    terms = search.terms
    size = 0.0
    total = 0.0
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
def size_of_cost(search: CustomSearch, cost: float) -> float:
    """How large the terms are that a node's cost is made of, going by how it follows each sum."""
    size = abs(cost)
    moved = search.right
    for k in range(FIRST_SUM, len(moved) - 1):
        set_stats(moved, search.total, 1.0)
        moved[k] += search.centres[k] / 16
        change = abs(ask(search, COST, moved) - cost)
        size += 16 * change if change < np.inf else 0.0
    return size if size > 0.0 else search.total[WEIGHT]


@helper
def gain_by_chance(search: CustomSearch, cost: float) -> float:
    """The cost's curvature along each row's departure from the mean, summed.

    For squared error that is the cost over the rows, as the built-in penalty has it.
    """
    total = search.total
    moved = search.right
    n_rows = int(search.total[ROWS])
    gain = 0.0
    for i in range(n_rows):
        row = search.terms[i]
        own = 0.0
        for sign in range(-1, 2, 2):
            set_stats(moved, total, 1.0 - sign * row[WEIGHT] / total[WEIGHT])
            add_stats(moved, row, float(sign))
            own += cost - ask(search, COST, moved)
        gain += own / row[WEIGHT] if abs(own) < np.inf else 0.0
    return max(gain, 0.0) / 2 * total[WEIGHT] / n_rows


@inlined
def write_sides(search: CustomSearch, entries: Ints, first: int, stop: int) -> int:
    """Send some entries left, write both sides of each allowed cut, and return their number."""
    best = search.best
    terms = search.terms
    n_cuts = 0
    left = search.running[0]
    total = search.running[1]
    n_before = left[ROWS]
    weight_before = left[WEIGHT]
    address = np.int64(terms.ctypes.data)
    for k in range(0, len(left), N_LANES):
        sums = load(left, k)
        whole = load(total, k)
        n_rows = n_before
        weight = weight_before
        n_cuts = 0
        for i in range(first, stop):
            ahead = (entries[min(i + LOOKAHEAD, len(entries) - 1)] & POSITION_MASK) - best["start"]
            prefetch(address + terms.itemsize * (ahead * terms.shape[1] + k))
            row = terms[np.uint64((entries[i] & POSITION_MASK) - best["start"])]
            sums = sums + load(row, k)
            n_rows = n_rows + 1.0
            weight = weight + row[WEIGHT]
            store(search.lines[np.uint64(2 * n_cuts)], k, sums)
            store(search.lines[np.uint64(2 * n_cuts + 1)], k, whole - sums)
            search.places[np.uint64(n_cuts)] = i
            n_cuts += (
                differ(entries[i], entries[i + 1])
                & (min(n_rows, total[ROWS] - n_rows) >= best["min_rows"])
                & (min(weight, total[WEIGHT] - weight) >= best["min_weight"])
            )
        store(left, k, sums)
    return n_cuts


@helper
def note_fault_at(search: CustomSearch, entries: Ints, place: int) -> None:
    """Ask again about a cut whose sums the user's function may have changed."""
    for i in range(place + 1):
        add_stats(
            search.left, search.terms[(entries[i] & POSITION_MASK) - search.best["start"]], 1.0
        )
    criterion.gain(search, -np.inf)
