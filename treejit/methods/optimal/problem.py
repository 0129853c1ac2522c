"""What the search for an optimal tree works on.

Every split is a *cut* of some *ordering* of the rows: those before a *place* go left. A node is one
sorted list of entries (see `engine/sorting.py`) for each ordering, with rows in place of positions.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Ints, Record, inlined, kernel, record
from treejit.engine.sorting import POSITION_MASK, differ

OBJECTIVE = record(
    n_classes="i8",  # 0 for regression
    min_rows="i8",
    min_weight="f8",
    price="f8",  # of a leaf
    tolerance="f8",  # costs this close are tied
)


@dataclass(frozen=True, eq=False)
class Problem(Bundle):
    """The objective, and by row all that it depends on."""

    objective: Record
    targets: Floats
    weights: Floats
    reaches: Floats  # the most that the row can add to a tree's cost
    #: With costs: what a unit of weight loses, by its class and the predicted one. Else no rows.
    regrets: Floats


@inlined
def row_of(entry: int) -> np.uint64:
    """An entry's row."""
    return np.uint64(entry & POSITION_MASK)


@inlined
def allowed_places(problem: Problem, entries: Ints) -> tuple[int, int]:
    """The range of places that leave both sides the rows and the weight of a leaf."""
    objective = problem.objective
    n_rows = len(entries)
    n_first = n_last = 0
    first = last = 0.0
    while n_first < n_rows and first < objective["min_weight"]:
        first = first + problem.weights[row_of(entries[n_first])]
        n_first = n_first + 1
    while n_last < n_rows and last < objective["min_weight"]:
        last = last + problem.weights[row_of(entries[n_rows - 1 - n_last])]
        n_last = n_last + 1
    return max(n_first, objective["min_rows"]), n_rows - max(n_last, objective["min_rows"]) + 1


@inlined
def mark_places(entries: Ints, marks: Floats) -> None:
    """Write down, by row, where each lies in a list."""
    for i in range(len(entries)):
        marks[row_of(entries[i])] = i


@kernel
def split_orderings(lists: Ints, ordering: int, place: int, marks: Floats, halves: Ints) -> None:
    """Write the left child's lists end to end in `halves`, then a spare cell, then the right's."""
    mark_places(lists[ordering], marks)
    left = np.uint64(0)
    right = np.uint64(len(lists) * place + 1)
    for entries in lists:
        for i in range(len(entries)):  # writing to both sides avoids an unpredictable branch
            halves[left] = halves[right] = entries[i]
            goes_left = marks[row_of(entries[i])] < place
            left = left + np.uint64(goes_left)
            right = right + np.uint64(not goes_left)


@inlined
def _running_costs(problem: Problem, entries: Ints, step: int, sums: Floats, costs: Floats) -> None:
    """The cost of one leaf for the rows up to each entry, from the start or from the end."""
    for k in range(len(sums)):
        sums[k] = 0.0
    weight = most = mean = cost = 0.0
    for turn in range(len(entries)):
        i = turn if step > 0 else len(entries) - 1 - turn
        target = problem.targets[row_of(entries[i])]
        own = problem.weights[row_of(entries[i])]
        weight += own
        if len(problem.regrets):
            cost = np.inf
            for k in range(len(sums)):
                sums[k] += own * problem.regrets[np.uint64(target), k]
                cost = min(cost, sums[k])
        elif problem.objective["n_classes"]:
            sums[np.uint64(target)] += own
            most = max(most, sums[np.uint64(target)])
            cost = weight - most
        else:  # Welford's update
            deviation = target - mean
            mean += deviation * (own / weight)
            cost += own * deviation * (target - mean)
        costs[i] = cost


@kernel
def best_stump(
    problem: Problem, lists: Ints, n_orderings: int, sums: Floats, costs: Floats
) -> tuple[float, int, int]:
    """The best cut in the first orderings: cost, ordering and place, which is 0 for a leaf."""
    objective = problem.objective
    n_rows = lists.shape[1]
    _running_costs(problem, lists[0], 1, sums, costs[0])
    best = costs[0, n_rows - 1] + objective["price"]
    best_ordering = 0
    best_place = 0
    for ordering in range(n_orderings):
        entries = lists[ordering]
        _running_costs(problem, entries, 1, sums, costs[0])
        _running_costs(problem, entries, -1, sums, costs[1])
        start, stop = allowed_places(problem, entries)
        for place in range(start, stop):
            cost = costs[0, place - 1] + costs[1, place] + 2.0 * objective["price"]
            if cost < best - objective["tolerance"] and differ(entries[place - 1], entries[place]):
                best = cost
                best_ordering = ordering
                best_place = place
    return best, best_ordering, best_place
