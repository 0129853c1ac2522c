"""What the search for an optimal tree works on, and the best *stump*: a tree of one split.

Every split is a *cut* of some *ordering* of the rows: the rows before a *place* go left. A node is
given by its *lists*, one for each ordering, which hold its rows in that order. Each *entry* of a
list is a rank and a row in one integer, as in `engine/sorting.py`, where a position takes the part
of the row. A cut may fall only between entries whose ranks differ.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, Floats, Ints, Record, inlined, kernel, record
from treejit.engine.sorting import POSITION_MASK, differ

OBJECTIVE = record(
    n_classes="i8",  # 0 for regression
    min_rows="i8",  # of a leaf
    min_weight="f8",
    price="f8",  # what each leaf adds to the cost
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
    """Return an entry's row."""
    return np.uint64(entry & POSITION_MASK)


@inlined
def allowed_places(problem: Problem, entries: Ints) -> tuple[int, int]:
    """Return the start and stop of the places that leave both sides a leaf's rows and weight."""
    min_rows = problem.objective["min_rows"]
    min_weight = problem.objective["min_weight"]
    n_rows = len(entries)

    n_left = 0
    left_weight = 0.0
    while n_left < n_rows and left_weight < min_weight:
        left_weight += problem.weights[row_of(entries[n_left])]
        n_left += 1

    n_right = 0
    right_weight = 0.0
    while n_right < n_rows and right_weight < min_weight:
        right_weight += problem.weights[row_of(entries[n_rows - 1 - n_right])]
        n_right += 1

    return max(n_left, min_rows), n_rows - max(n_right, min_rows) + 1


@inlined
def mark_places(entries: Ints, row_places: Floats) -> None:
    """Write down, by row, where each row lies in a list."""
    for i in range(len(entries)):
        row_places[row_of(entries[i])] = i


@kernel
def split_orderings(
    lists: Ints, ordering: int, place: int, row_places: Floats, halves: Ints
) -> None:
    """Write the left child's lists end to end in `halves`, and then the right child's.

    Each child's lists are followed by a spare cell.
    """
    mark_places(lists[ordering], row_places)
    left = np.uint64(0)
    right = np.uint64(len(lists) * place + 1)
    for entries in lists:
        for i in range(len(entries)):
            # The side is unpredictable, so each entry is written to both, and one side moves on.
            entry = entries[i]
            halves[left] = entry
            halves[right] = entry
            goes_left = row_places[row_of(entry)] < place
            left += np.uint64(goes_left)
            right += np.uint64(not goes_left)


@inlined
def _running_losses(
    problem: Problem, entries: Ints, is_forward: bool, class_sums: Floats, losses: Floats
) -> None:
    """Write the loss of one leaf for the rows up to each entry, from the start or from the end."""
    for k in range(len(class_sums)):
        class_sums[k] = 0.0
    total_weight = 0.0
    majority_weight = 0.0
    mean = 0.0
    loss = 0.0
    for n_passed in range(len(entries)):
        i = n_passed if is_forward else len(entries) - 1 - n_passed
        row = row_of(entries[i])
        target = problem.targets[row]
        weight = problem.weights[row]
        total_weight += weight
        if len(problem.regrets):  # the regret of the cheapest decision
            loss = np.inf
            for k in range(len(class_sums)):
                class_sums[k] += weight * problem.regrets[np.uint64(target), k]
                loss = min(loss, class_sums[k])
        elif problem.objective["n_classes"]:  # the weight outside the largest class
            class_sums[np.uint64(target)] += weight
            majority_weight = max(majority_weight, class_sums[np.uint64(target)])
            loss = total_weight - majority_weight
        else:  # the squared error, by Welford's update
            deviation = target - mean
            mean += deviation * (weight / total_weight)
            loss += weight * deviation * (target - mean)
        losses[i] = loss


@kernel
def best_stump(
    problem: Problem, lists: Ints, n_orderings: int, class_sums: Floats, losses: Floats
) -> tuple[float, int, int]:
    """Return the cost, ordering and place of the best cut in the first `n_orderings`.

    The place is 0 if a leaf does as well. `class_sums` and `losses` are room to work in.
    """
    price = problem.objective["price"]
    tolerance = problem.objective["tolerance"]
    n_rows = lists.shape[1]
    left_losses = losses[0]
    right_losses = losses[1]
    _running_losses(problem, lists[0], True, class_sums, left_losses)
    best_cost = left_losses[n_rows - 1] + price
    best_ordering = 0
    best_place = 0
    for ordering in range(n_orderings):
        entries = lists[ordering]
        _running_losses(problem, entries, True, class_sums, left_losses)
        _running_losses(problem, entries, False, class_sums, right_losses)
        start, stop = allowed_places(problem, entries)
        for place in range(start, stop):
            cost = left_losses[place - 1] + right_losses[place] + 2.0 * price
            if cost < best_cost - tolerance and differ(entries[place - 1], entries[place]):
                best_cost = cost
                best_ordering = ordering
                best_place = place
    return best_cost, best_ordering, best_place
