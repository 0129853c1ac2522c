"""Each side's weighted median, kept in a Fenwick tree over the targets' ranks."""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Indices, Ints, Record, helper, inlined, record
from treejit.engine.sample import Sample, weight_at
from treejit.engine.sorting import Sorter, new_sorter, sort_entries

#: A cell of the tree sums the weights and weighted values of a range of ranks: left, then all.
LEFT_WEIGHT, LEFT_SUM, ALL_WEIGHT, ALL_SUM = range(4)
_HALF = 0.5 - 2.0**-44  # a running weight this near to half is half

MEDIAN_STATE = record(
    n_rows="i8",
    n_moved="i8",
    ceiling="f8",  # the gain is at most this
)


@dataclass(frozen=True, eq=False)
class Medians(Bundle):
    """One node's targets in order. Rows are known by their offsets in the node."""

    state: Record
    sorter: Sorter
    weights: Floats
    reaches: Floats  # the most that moving a row can add to the gain
    ranks: Indices  # (outputs, rows)
    values: Floats  # (outputs, ranks), less the node's median
    cells: Floats  # (outputs, ranks + 1, 4)
    moved: Ints  # the rows sent left since the last clearing


def new_medians(n_rows: int, n_outputs: int) -> Medians:
    """Scratch space for nodes of up to so many rows."""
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
def median_of(part: Sample, targets: Floats, output: int, weight: float, sorter: Sorter) -> float:
    """The weighted median. The rows' offsets and targets are left in `sorter`, in order."""
    order = sorter.entries[: len(part.rows)]
    values = sorter.values
    for i in range(len(order)):
        order[i], values[i] = i, targets[part.rows[i], output]
    sort_entries(sorter, order)
    i = 0
    seen = weight_at(part, order[0])
    while seen < _HALF * weight:
        i += 1
        seen += weight_at(part, order[i])
    is_even = seen <= (1.0 - _HALF) * weight
    return values[i] / 2 + values[i + 1] / 2 if is_even else values[i]


@helper
def rank_targets(medians: Medians, part: Sample, targets: Floats, weight: float) -> None:
    """Set up a node, with every row on the right."""
    n_rows = len(part.rows)
    sorter = medians.sorter
    state = medians.state
    state["n_rows"] = n_rows
    state["n_moved"] = 0
    state["ceiling"] = 0.0
    for i in range(n_rows):
        medians.weights[i] = weight_at(part, i)
        medians.reaches[i] = 0.0
    for output in range(targets.shape[1]):
        median = median_of(part, targets, output, weight, sorter)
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
            cell[LEFT_WEIGHT] = cell[LEFT_SUM] = 0.0
            cell[ALL_WEIGHT] = medians.weights[i]
            cell[ALL_SUM] = medians.weights[i] * (value - median)
        for place in range(1, n_rows + 1):
            above = place + (place & -place)
            if above <= n_rows:
                cells[above, ALL_WEIGHT] += cells[place, ALL_WEIGHT]
                cells[above, ALL_SUM] += cells[place, ALL_SUM]


@inlined
def move_row(medians: Medians, i: int, sign: float) -> None:
    """Send a row left, or with a sign of -1 back."""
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
        if 16 * state["n_moved"] > n_rows:
            for place in range(n_rows + 1):
                cells[place, LEFT_WEIGHT] = cells[place, LEFT_SUM] = 0.0
            continue
        for i in medians.moved[: state["n_moved"]]:
            place = np.int64(medians.ranks[output, i]) + 1
            while place <= n_rows:
                cells[place, LEFT_WEIGHT] = cells[place, LEFT_SUM] = 0.0
                place += place & -place
    state["n_moved"] = 0
    state["ceiling"] = 0.0


@inlined
def _descend(medians: Medians, output: int, is_right: bool, limit: float) -> tuple[float, ...]:
    """The value at which one side's running weight passes `limit`; the weight and sum before it."""
    cells = medians.cells[output]
    n_rows = medians.state["n_rows"]
    of_all, of_left = (1.0, -1.0) if is_right else (0.0, 1.0)
    place = 0
    weight = 0.0
    total = 0.0
    step = 1
    while 2 * step < n_rows:
        step *= 2
    while step:
        if place + step < n_rows:
            cell = cells[np.uint64(place + step)]
            more = of_all * cell[ALL_WEIGHT] + of_left * cell[LEFT_WEIGHT]
            is_before = weight + more < limit
            weight += is_before * more
            total += is_before * (of_all * cell[ALL_SUM] + of_left * cell[LEFT_SUM])
            place += is_before * step
        step >>= 1
    return medians.values[output, place], weight, total


@helper
def side_cost(medians: Medians, output: int, is_right: bool, weight: float, total: float) -> float:
    """The absolute error of a side with this weight and this sum of values."""
    median, weight_before, total_before = _descend(medians, output, is_right, weight / 2)
    return total - 2.0 * total_before - median * (weight - 2.0 * weight_before)


@helper
def side_median(medians: Medians, is_right: bool, weight: float) -> float:
    """A side's median of the first output, less the node's."""
    low = _descend(medians, 0, is_right, _HALF * weight)[0]
    return low / 2 + _descend(medians, 0, is_right, (1.0 - _HALF) * weight)[0] / 2
