"""The sums of a custom criterion, and the calls to the user's functions.

A row's *terms* are what it adds to the statistics. A node's terms are first rounded to a grid on
which all their sums are exact. A side without some event then has exactly none, and the same rows
give the same gain in whatever order they are added.

A user's function is called on *lines*, which are copies of statistics. It writes its result in each
line's ROWS, or NaN if it raises.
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

FUNCTION_NAMES = ("cost", "value")
COST = 0
VALUE = 1
BLOCK_ROWS = 128  # the most cuts in one call of the user's cost


@dataclass(frozen=True, eq=False)
class CustomSearch(MultiOutputSearch):
    """The search of a custom criterion.

    `outputs` holds the rows' statistics, and `centres` the node's sums of absolute terms. The last
    place in any statistics holds what a category's levels are ordered by.
    """

    functions: Ints  # the addresses of the user's COST and VALUE
    lines: Floats  # two for each cut of a block: the left side, then the right
    cut_entries: Ints  # by cut of a block: the index in the sorted list of its last left row
    terms: Floats  # by row of the node: its terms on the grid, padded to whole lanes
    running: Floats  # in a scan: the left side's statistics and the node's, padded likewise
    chance_gain: Floats  # one number: what a meaningless level gains; NaN if there are no levels
    fault: Floats  # statistics that a function failed on, with 1 + the function's index in ROWS


@inlined
def call_function(search: CustomSearch, function: int, stats: Floats) -> float:
    """Return the user's COST or VALUE of some statistics, or NaN if the function raises."""
    for k in range(len(stats)):
        search.lines[0, k] = stats[k]
    call_on_lines(search.functions[function], search.lines, 1, search.outputs.shape[1])
    return search.lines[0, ROWS]


@helper
def record_fault(search: CustomSearch, function: int, stats: Floats) -> None:
    """Keep the first statistics on which a function fails, for Python to explain."""
    if not search.fault[ROWS]:
        set_stats(search.fault, stats, 1.0)
        search.fault[ROWS] = 1 + function


@inlined
def checked_cost(search: CustomSearch, stats: Floats) -> float:
    """Return the user's cost, or infinity if the rows are forbidden or the function fails."""
    cost = call_function(search, COST, stats)
    if np.isnan(cost):
        record_fault(search, COST, stats)
    return cost if abs(cost) < np.inf else np.inf


@inlined
def _on_grid(term: float, step: float) -> float:
    """Return the multiple of `step` that is nearest to a term, but never zero in place of more."""
    least_steps = 1.0 if term != 0.0 else 0.0
    n_steps = max(np.rint(abs(term) / step), least_steps)
    return math.copysign(n_steps, term) * step


@helper
def round_terms(search: CustomSearch, node_sample: Sample, k: int) -> float:
    """Put term `k` of a node's rows on its grid, and sum it into `search.total`.

    Returns the sum of the absolute terms. WEIGHT must be done before the other terms.
    """
    terms = search.terms
    absolute_sum = 0.0
    for i in range(len(node_sample.rows)):
        if k == WEIGHT:
            terms[i, ROWS] = 1.0
            terms[i, k] = weight_at(node_sample, i)
        else:
            terms[i, k] = terms[i, WEIGHT] * search.outputs[node_sample.rows[i], k - FIRST_SUM]
        absolute_sum += abs(terms[i, k])

    # On this grid every partial sum fits in a float's 53 bits.
    exponent = np.floor(math.log2(absolute_sum + 5e-324)) - 51.0
    step = math.pow(2.0, max(exponent, -1074.0))
    total = 0.0
    for i in range(len(node_sample.rows)):
        terms[i, k] = _on_grid(terms[i, k], step)
        total += terms[i, k]
    search.total[k] = total
    return absolute_sum


@helper
def size_of_cost(search: CustomSearch, cost: float) -> float:
    """Estimate how large the numbers are that a node's cost is made of, which sets its rounding.

    A small cost may be the difference of large numbers. Those show when each sum is nudged.
    """
    size = abs(cost)
    nudged = search.right
    for k in range(FIRST_SUM, len(nudged) - 1):
        set_stats(nudged, search.total, 1.0)
        nudged[k] += search.centres[k] / 16
        change = abs(call_function(search, COST, nudged) - cost)
        if change < np.inf:
            size += 16 * change
    return size if size > 0.0 else search.total[WEIGHT]


@helper
def gain_by_chance(search: CustomSearch, cost: float) -> float:
    """Estimate what a meaningless level gains, from the cost's curvature.

    The curvature is taken along each row's departure from the mean, and summed. For squared error
    the result is the cost divided by the rows, as in the built-in penalty.
    """
    total = search.total
    nudged = search.right
    n_rows = int(total[ROWS])
    gain = 0.0
    for i in range(n_rows):
        row_terms = search.terms[i]
        curvature = 0.0
        for sign in range(-1, 2, 2):  # take the row out, then add it again, at the same weight
            set_stats(nudged, total, 1.0 - sign * row_terms[WEIGHT] / total[WEIGHT])
            add_stats(nudged, row_terms, float(sign))
            curvature += cost - call_function(search, COST, nudged)
        if abs(curvature) < np.inf:
            gain += curvature / row_terms[WEIGHT]
    return max(gain, 0.0) / 2 * total[WEIGHT] / n_rows


@inlined
def write_sides(search: CustomSearch, entries: Ints, start: int, stop: int) -> int:
    """Send entries `start` to `stop - 1` left, and return how many allowed cuts follow them.

    Both sides of each such cut are written in `search.lines`.
    """
    terms = search.terms
    node_start = search.node["start"]
    min_rows = search.limits["min_rows"]
    min_weight = search.limits["min_weight"]
    left = search.running[0]
    total = search.running[1]
    rows_before = left[ROWS]
    weight_before = left[WEIGHT]
    address = np.int64(terms.ctypes.data)
    n_cuts = 0
    for k in range(0, len(left), N_LANES):  # eight statistics at a time, which is usually all
        left_sums = load(left, k)
        total_sums = load(total, k)
        n_rows = rows_before
        weight = weight_before
        n_cuts = 0
        for i in range(start, stop):
            later_entry = entries[min(i + LOOKAHEAD, len(entries) - 1)]
            later_offset = (later_entry & POSITION_MASK) - node_start
            prefetch(address + terms.itemsize * (later_offset * terms.shape[1] + k))
            row_terms = terms[np.uint64((entries[i] & POSITION_MASK) - node_start)]
            left_sums = left_sums + load(row_terms, k)
            n_rows += 1.0
            weight += row_terms[WEIGHT]
            store(search.lines[np.uint64(2 * n_cuts)], k, left_sums)
            store(search.lines[np.uint64(2 * n_cuts + 1)], k, total_sums - left_sums)
            search.cut_entries[np.uint64(n_cuts)] = i
            # The next cut overwrites one that is not allowed, which avoids an unpredictable branch.
            has_rows = min(n_rows, total[ROWS] - n_rows) >= min_rows
            has_weight = min(weight, total[WEIGHT] - weight) >= min_weight
            n_cuts += differ(entries[i], entries[i + 1]) & has_rows & has_weight
        store(left, k, left_sums)
    return n_cuts


@helper
def record_fault_at(search: CustomSearch, entries: Ints, last_left: int) -> None:
    """Record the fault at the cut after entry `last_left`, by trying that cut again.

    The cut's lines cannot be used, since the user's function may have changed them.
    """
    for i in range(last_left + 1):
        offset = (entries[i] & POSITION_MASK) - search.node["start"]
        add_stats(search.left, search.terms[offset], 1.0)
    criterion.gain(search, -np.inf)
