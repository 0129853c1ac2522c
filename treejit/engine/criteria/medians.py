"""Each side's weighted median, kept in a Fenwick tree over the ranks of a node's targets.

Cell `place` of the tree sums the `place & -place` ranks that end at rank `place - 1`. So moving a
row, or finding a median, visits a logarithmic number of cells.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, helper, inlined, record
from treejit.engine.sample import Sample, weight_at
from treejit.engine.sorting import Sorter, new_sorter, sort_entries

# A cell holds the weight and the weighted sum of its targets: first of the rows on the left, and
# then of all its rows. The right side is the difference.
LEFT_WEIGHT = 0
LEFT_SUM = 1
ALL_WEIGHT = 2
ALL_SUM = 3

_HALF = 0.5 - 2.0**-44  # a running weight this near to half counts as half

MEDIAN_STATE = record(
    n_rows="i8",  # in the node
    n_moved="i8",  # moves since every row was last on the right
    ceiling="f8",  # the current split gains at most this
)


@dataclass(frozen=True, eq=False)
class Medians(Bundle):
    """One node's targets in order. Rows are known by their offsets in the node."""

    state: Record
    sorter: Sorter
    weights: Floats  # by row
    reaches: Floats  # by row: the most that moving the row can add to the gain
    ranks: Indices  # (outputs, rows)
    values: Floats  # (outputs, ranks), less the node's median
    cells: Floats  # (outputs, ranks + 1, 4)
    moved: Ints  # the rows moved since every row was last on the right


def new_medians(n_rows: int, n_outputs: int) -> Medians:
    """Return scratch space for nodes of up to `n_rows`."""
    return Medians(
        state=np.zeros(1, MEDIAN_STATE)[0],
        sorter=new_sorter(n_rows),
        weights=np.empty(n_rows),
        reaches=np.empty(n_rows),
        ranks=np.empty((n_outputs, n_rows), np.uint32),
        values=np.empty((n_outputs, n_rows)),
        cells=np.zeros((n_outputs, n_rows + 1, 4)),
        moved=np.empty(n_rows + 1, np.int64),
    )


@helper
def median_of(
    node_sample: Sample, targets: Floats, output: int, weight: float, sorter: Sorter
) -> float:
    """Return one output's weighted median, leaving the sorted offsets and targets in `sorter`."""
    order = sorter.entries[: len(node_sample.rows)]
    values = sorter.values
    for i in range(len(order)):
        order[i] = i
        values[i] = targets[node_sample.rows[i], output]
    sort_entries(sorter, order)
    i = 0
    weight_so_far = weight_at(node_sample, order[0])
    while weight_so_far < _HALF * weight:
        i += 1
        weight_so_far += weight_at(node_sample, order[i])
    is_exactly_half = weight_so_far <= (1.0 - _HALF) * weight
    return values[i] / 2 + values[i + 1] / 2 if is_exactly_half else values[i]


@helper
def rank_targets(medians: Medians, node_sample: Sample, targets: Floats, weight: float) -> None:
    """Build the trees of a node that has this total `weight`, with every row on the right."""
    n_rows = len(node_sample.rows)
    sorter = medians.sorter
    state = medians.state
    state["n_rows"] = n_rows
    state["n_moved"] = 0
    state["ceiling"] = 0.0
    for i in range(n_rows):
        medians.weights[i] = weight_at(node_sample, i)
        medians.reaches[i] = 0.0
    for output in range(targets.shape[1]):
        median = median_of(node_sample, targets, output, weight, sorter)
        cells = medians.cells[output]
        low = sorter.values[0]
        high = sorter.values[n_rows - 1]
        for rank in range(n_rows):
            i = sorter.entries[rank]
            value = sorter.values[rank]
            cell = cells[rank + 1]
            medians.ranks[output, i] = rank
            medians.values[output, rank] = value - median
            medians.reaches[i] += medians.weights[i] * max(high - value, value - low)
            cell[LEFT_WEIGHT] = 0.0
            cell[LEFT_SUM] = 0.0
            cell[ALL_WEIGHT] = medians.weights[i]
            cell[ALL_SUM] = medians.weights[i] * (value - median)
        for place in range(1, n_rows + 1):
            parent = place + (place & -place)
            if parent <= n_rows:
                cells[parent, ALL_WEIGHT] += cells[place, ALL_WEIGHT]
                cells[parent, ALL_SUM] += cells[place, ALL_SUM]


@inlined
def move_row(medians: Medians, i: int, sign: float) -> None:
    """Send the node's row `i` left, or with a `sign` of -1 back to the right."""
    state = medians.state
    weight = sign * medians.weights[i]
    n_rows = medians.state["n_rows"]
    medians.moved[min(state["n_moved"], n_rows)] = i
    state["n_moved"] += 1
    state["ceiling"] += medians.reaches[i]
    for output in range(len(medians.ranks)):
        place = np.int64(medians.ranks[output, i]) + 1
        cells = medians.cells[output]
        amount = weight * medians.values[output, place - 1]
        while place <= n_rows:
            cells[np.uint64(place), LEFT_WEIGHT] += weight
            cells[np.uint64(place), LEFT_SUM] += amount
            place += place & -place


@helper
def clear_rows(medians: Medians) -> None:
    """Send every row right."""
    state = medians.state
    n_rows = medians.state["n_rows"]
    for output in range(len(medians.ranks)):
        cells = medians.cells[output]
        if 16 * state["n_moved"] > n_rows:  # clearing every cell is then quicker
            for place in range(n_rows + 1):
                cells[place, LEFT_WEIGHT] = 0.0
                cells[place, LEFT_SUM] = 0.0
            continue
        for i in medians.moved[: state["n_moved"]]:
            place = np.int64(medians.ranks[output, i]) + 1
            while place <= n_rows:
                cells[place, LEFT_WEIGHT] = 0.0
                cells[place, LEFT_SUM] = 0.0
                place += place & -place
    state["n_moved"] = 0
    state["ceiling"] = 0.0


@inlined
def _descend(medians: Medians, output: int, is_right: bool, limit: float) -> tuple[float, ...]:
    """Return the value at which a side's running weight reaches `limit`.

    Also returns the side's weight and weighted sum before that value.
    """
    cells = medians.cells[output]
    n_rows = medians.state["n_rows"]
    # A side's sums are these multiples of a cell's sums over all its rows, and over the left ones.
    of_all = 1.0 if is_right else 0.0
    of_left = -1.0 if is_right else 1.0
    place = 0
    weight = 0.0
    total = 0.0
    step = 1
    while 2 * step < n_rows:
        step *= 2
    while step:
        if place + step < n_rows:
            cell = cells[np.uint64(place + step)]
            cell_weight = of_all * cell[ALL_WEIGHT] + of_left * cell[LEFT_WEIGHT]
            cell_sum = of_all * cell[ALL_SUM] + of_left * cell[LEFT_SUM]
            # Each way is as likely as the other, so products take the place of a branch.
            is_before = weight + cell_weight < limit
            weight += is_before * cell_weight
            total += is_before * cell_sum
            place += is_before * step
        step >>= 1
    return medians.values[output, place], weight, total


@helper
def side_cost(medians: Medians, output: int, is_right: bool, weight: float, total: float) -> float:
    """Return the absolute error of a side that has this weight and this weighted sum of values."""
    median, weight_before, total_before = _descend(medians, output, is_right, weight / 2)
    return total - 2.0 * total_before - median * (weight - 2.0 * weight_before)


@helper
def side_median(medians: Medians, is_right: bool, weight: float) -> float:
    """Return a side's median of the first output, less the node's median."""
    low = _descend(medians, 0, is_right, _HALF * weight)[0]
    high = _descend(medians, 0, is_right, (1.0 - _HALF) * weight)[0]
    return low / 2 + high / 2
