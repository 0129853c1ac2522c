"""The best stump on each side of eight cuts at once, in one *sweep* through each ordering.

A tree of depth two is a *root cut*, with a leaf or a stump on its left side and on its right. Each
*lane* of a vector works on one root cut. No rows are moved: in each lane, a row simply has no
weight on the side that it is not on. So here "left" and "right" are always the sides of the root
cut, and a stump's own cut parts the rows that the sweep has *passed* from the rest.

A sweep returns each side's *gain*: by how much its best stump lowers its loss as one leaf. There is
a sweep for each kind of loss. A *mask* is 0 where a stump may cut and minus infinity elsewhere. It
is added to whatever is maximised, so that no loop branches on the data.

With the JIT off a vector is a NumPy array, which `+=` would change for all who share it. So sums
are written as `a = a + b`.
"""

import numpy as np

from treejit._jit import Floats, Ints, helper, inlined
from treejit._jit.lanes import Lanes, larger, splat, where
from treejit._jit.vectors import load, store
from treejit.engine.sorting import differ
from treejit.methods.optimal.problem import Problem, row_of

# Where each vector lies in the table that sweeps work in. A pair is for the left, then the right.
PLACES = 0  # of the root cuts
WEIGHTS = 1  # a pair
MEANS = 3  # a pair; for two classes, the weight of class 1 less that of class 0
LEAF_LOSSES = 5  # a pair
COSTS = 7  # a pair: the least costs, with leaves of the size that the limits ask
BOUNDS = 9  # a pair: the least costs, with leaves of any size
PASSED_ROWS = 11  # on the left; kept only under limits
PASSED_WEIGHTS = 12  # a pair; kept only under limits
CLASSES = 14  # from here, each class has two vectors for the left, and then two for the right
VECTORS_PER_CLASS = 4

_MASKS = np.array([-np.inf, 0.0])  # by whether a cut is allowed
Sides = tuple[Lanes, Lanes]


@inlined
def _by_side(amount: float, row_place: float, places: Lanes) -> Sides:
    """Give a row's amount to the side of each root cut that the row is on, and 0 to the other."""
    left = where(row_place < places, splat(amount), 0.0)
    return left, splat(amount) - left


@inlined
def _limited(mask: Lanes, passed: Lanes, total: Lanes, least: float) -> Lanes:
    """Forbid a cut in the lanes where either of the stump's leaves would have less than `least`."""
    forbidden = splat(-np.inf)
    mask = where(total - passed < least, forbidden, mask)
    return where(passed < least, forbidden, mask)


@inlined
def _pass_row(
    problem: Problem, entries: Ints, i: int, row_places: Floats, table: Floats, is_limited: bool
) -> Sides:
    """Return the masks of the cut after entry `i`. Under limits, count the rows as they pass."""
    ranks_differ = differ(entries[np.uint64(i)], entries[np.uint64(i + 1)])
    left_mask = splat(_MASKS[np.uint64(ranks_differ)])
    right_mask = left_mask
    if is_limited:
        row = row_of(entries[i])
        places = load(table, PLACES)
        left_weight, right_weight = _by_side(problem.weights[row], row_places[row], places)
        n_left, _ = _by_side(1.0, row_places[row], places)
        if i > 0:
            n_left = n_left + load(table, PASSED_ROWS)
            left_weight = left_weight + load(table, PASSED_WEIGHTS)
            right_weight = right_weight + load(table, PASSED_WEIGHTS + 1)
        store(table, PASSED_ROWS, n_left)
        store(table, PASSED_WEIGHTS, left_weight)
        store(table, PASSED_WEIGHTS + 1, right_weight)

        min_rows = problem.objective["min_rows"]
        min_weight = problem.objective["min_weight"]
        n_right = i + 1 - n_left
        left_mask = _limited(left_mask, n_left, places, min_rows)
        right_mask = _limited(right_mask, n_right, len(entries) - places, min_rows)
        if min_weight > 0.0:
            left_mask = _limited(left_mask, left_weight, load(table, WEIGHTS), min_weight)
            right_mask = _limited(right_mask, right_weight, load(table, WEIGHTS + 1), min_weight)
    return left_mask, right_mask


@helper
def summarise_sides(problem: Problem, entries: Ints, row_places: Floats, table: Floats) -> None:
    """Write each side's `WEIGHTS`, `MEANS` and `LEAF_LOSSES`.

    With more than two classes, or with costs, the sweep finds the losses itself.
    """
    places = load(table, PLACES)
    n_classes = problem.objective["n_classes"]
    zero = splat(0.0)
    left_weight = zero
    right_weight = zero
    left_sum = zero
    right_sum = zero
    for entry in entries:
        row = row_of(entry)
        to_left, to_right = _by_side(problem.weights[row], row_places[row], places)
        target = splat(problem.targets[row])
        left_weight = left_weight + to_left
        left_sum = left_sum + to_left * target
        right_weight = right_weight + to_right
        right_sum = right_sum + to_right * target
    store(table, WEIGHTS, left_weight)
    store(table, WEIGHTS + 1, right_weight)

    if n_classes == 0:
        left_mean = left_sum / left_weight
        right_mean = right_sum / right_weight
        left_loss = zero
        right_loss = zero
        for entry in entries:
            row = row_of(entry)
            to_left, to_right = _by_side(problem.weights[row], row_places[row], places)
            target = splat(problem.targets[row])
            left_loss = left_loss + to_left * (target - left_mean) * (target - left_mean)
            right_loss = right_loss + to_right * (target - right_mean) * (target - right_mean)
    else:  # with two classes, a sum is the weight of class 1
        left_mean = left_sum + left_sum - left_weight
        right_mean = right_sum + right_sum - right_weight
        left_loss = left_weight - larger(left_sum, left_weight - left_sum)
        right_loss = right_weight - larger(right_sum, right_weight - right_sum)
    store(table, MEANS, left_mean)
    store(table, MEANS + 1, right_mean)
    store(table, LEAF_LOSSES, left_loss)
    store(table, LEAF_LOSSES + 1, right_loss)


@inlined
def _sweep_two_classes(
    problem: Problem, entries: Ints, row_places: Floats, table: Floats, is_limited: bool
) -> Sides:
    """Return each side's gain in the weight that is classified rightly, of two classes.

    Let the *excess* be the weight of class 1 less that of class 0. If a side's excess is E, and
    that of its passed rows is e, a cut there gains |e - E / 2| - |E / 2|, if that is positive. So
    the sweep needs only the farthest that e - E / 2 strays above and below zero.
    """
    places = load(table, PLACES)
    zero = splat(0.0)
    left_half = load(table, MEANS) * splat(0.5)
    right_half = load(table, MEANS + 1) * splat(0.5)
    left_offset = zero - left_half  # e - E / 2
    right_offset = zero - right_half
    left_above = zero
    left_below = zero
    right_above = zero
    right_below = zero
    for i in range(len(entries) - 1):
        row = row_of(entries[i])
        excess = problem.weights[row] * (2.0 * problem.targets[row] - 1.0)
        to_left, to_right = _by_side(excess, row_places[row], places)
        left_offset = left_offset + to_left
        right_offset = right_offset + to_right
        left_mask, right_mask = _pass_row(problem, entries, i, row_places, table, is_limited)
        left_above = larger(left_above, left_mask + left_offset)
        left_below = larger(left_below, left_mask - left_offset)
        right_above = larger(right_above, right_mask + right_offset)
        right_below = larger(right_below, right_mask - right_offset)
    left_gain = larger(left_above, left_below) - larger(left_half, zero - left_half)
    right_gain = larger(right_above, right_below) - larger(right_half, zero - right_half)
    return left_gain, right_gain


# The next two sweeps maximise a *score*: the weight classified rightly, or minus the regret. For
# each side and class they keep two vectors, of the passed rows' score under:
# - a leaf that predicts the class;
# - the best stump whose second leaf predicts the class. Such a stump has either cut already, or
#   cuts just before this row, and then its first leaf is the best leaf so far.


@inlined
def _clear_classes(table: Floats) -> None:
    """Start every class's scores: no rows have passed, and no stump has cut."""
    for at in range(CLASSES, len(table), 2):
        store(table, at, splat(0.0))
        store(table, at + 1, splat(-np.inf))


@inlined
def _add_to_class(table: Floats, at: int, score: Lanes, first_leaf: Lanes) -> Lanes:
    """Add a row's score to one class's two vectors on one side, and return the leaf's new score.

    `first_leaf` is the best score of a leaf that ends before this row, where a cut is allowed.
    """
    leaf = load(table, at) + score
    store(table, at, leaf)
    store(table, at + 1, larger(load(table, at + 1), first_leaf) + score)
    return leaf


@inlined
def _best_stumps(table: Floats, left_best: Lanes, right_best: Lanes) -> Sides:
    """Raise each side's best score to that of its best stump, over all the classes."""
    for at in range(CLASSES, len(table), VECTORS_PER_CLASS):
        left_best = larger(left_best, load(table, at + 1))
        right_best = larger(right_best, load(table, at + 3))
    return left_best, right_best


@inlined
def _sweep_classes(
    problem: Problem, entries: Ints, row_places: Floats, table: Floats, is_limited: bool
) -> Sides:
    """Return each side's gain in the weight that is classified rightly, of many classes.

    No score ever falls, so a row needs to change only the vectors of its own class.
    """
    places = load(table, PLACES)
    zero = splat(0.0)
    _clear_classes(table)
    left_leaf = zero  # the best leaf's score
    right_leaf = zero
    left_at_cut = splat(-np.inf)  # what that was at the latest allowed cut
    right_at_cut = splat(-np.inf)
    for i in range(len(entries)):
        if i > 0:
            left_mask, right_mask = _pass_row(
                problem, entries, i - 1, row_places, table, is_limited
            )
            left_at_cut = larger(left_at_cut, left_leaf + left_mask)
            right_at_cut = larger(right_at_cut, right_leaf + right_mask)
        row = row_of(entries[i])
        to_left, to_right = _by_side(problem.weights[row], row_places[row], places)
        at = CLASSES + VECTORS_PER_CLASS * np.int64(problem.targets[row])
        left_leaf = larger(left_leaf, _add_to_class(table, at, to_left, left_at_cut))
        right_leaf = larger(right_leaf, _add_to_class(table, at + 2, to_right, right_at_cut))
    store(table, LEAF_LOSSES, load(table, WEIGHTS) - left_leaf)
    store(table, LEAF_LOSSES + 1, load(table, WEIGHTS + 1) - right_leaf)
    left_best, right_best = _best_stumps(table, zero, zero)
    return left_best - left_leaf, right_best - right_leaf


@inlined
def _sweep_costs(
    problem: Problem, entries: Ints, row_places: Floats, table: Floats, is_limited: bool
) -> Sides:
    """Return each side's gain in regret, under a matrix of costs.

    A row lowers the score of every decision but its cheapest, so it changes all classes' vectors.
    """
    places = load(table, PLACES)
    zero = splat(0.0)
    lowest = splat(-np.inf)
    _clear_classes(table)
    left_leaf = zero  # the best leaf's score
    right_leaf = zero
    left_at_cut = lowest  # the same, if a cut is allowed just before this row
    right_at_cut = lowest
    for i in range(len(entries)):
        if i > 0:
            left_mask, right_mask = _pass_row(
                problem, entries, i - 1, row_places, table, is_limited
            )
            left_at_cut = left_leaf + left_mask
            right_at_cut = right_leaf + right_mask
        row = row_of(entries[i])
        # A score is minus a regret, so the weight is negated.
        to_left, to_right = _by_side(-problem.weights[row], row_places[row], places)
        regrets = problem.regrets[np.uint64(problem.targets[row])]
        left_leaf = lowest
        right_leaf = lowest
        for k in range(len(regrets)):
            at = CLASSES + VECTORS_PER_CLASS * k
            left_score = to_left * splat(regrets[k])
            left_leaf = larger(left_leaf, _add_to_class(table, at, left_score, left_at_cut))
            right_score = to_right * splat(regrets[k])
            right_leaf = larger(right_leaf, _add_to_class(table, at + 2, right_score, right_at_cut))
    store(table, LEAF_LOSSES, zero - left_leaf)
    store(table, LEAF_LOSSES + 1, zero - right_leaf)
    left_best, right_best = _best_stumps(table, left_leaf, right_leaf)
    return left_best - left_leaf, right_best - right_leaf


@inlined
def _gain_per_weight(residual_sum: Lanes, passed_weight: Lanes, weight: Lanes) -> Lanes:
    """Return a cut's fall in squared error, for each unit of the side's `weight`."""
    # The floor keeps this finite where all the side's rows have passed, or none has.
    floor = weight * weight * splat(2.0**-50)
    return residual_sum * residual_sum / larger(passed_weight * (weight - passed_weight), floor)


@inlined
def _sweep_numbers(
    problem: Problem, entries: Ints, row_places: Floats, table: Floats, is_limited: bool
) -> Sides:
    """Return each side's gain in squared error."""
    places = load(table, PLACES)
    left_weight = load(table, WEIGHTS)
    right_weight = load(table, WEIGHTS + 1)
    left_mean = load(table, MEANS)
    right_mean = load(table, MEANS + 1)
    zero = splat(0.0)
    left_passed = zero  # the weight of the passed rows
    right_passed = zero
    left_residuals = zero  # their weighted sum of residuals from the side's mean
    right_residuals = zero
    left_best = zero
    right_best = zero
    for i in range(len(entries) - 1):
        row = row_of(entries[i])
        to_left, to_right = _by_side(problem.weights[row], row_places[row], places)
        target = splat(problem.targets[row])
        left_passed = left_passed + to_left
        left_residuals = left_residuals + to_left * (target - left_mean)
        right_passed = right_passed + to_right
        right_residuals = right_residuals + to_right * (target - right_mean)
        left_mask, right_mask = _pass_row(problem, entries, i, row_places, table, is_limited)
        left_gain = _gain_per_weight(left_residuals, left_passed, left_weight)
        left_best = larger(left_best, left_gain + left_mask)
        right_gain = _gain_per_weight(right_residuals, right_passed, right_weight)
        right_best = larger(right_best, right_gain + right_mask)
    return left_best * left_weight, right_best * right_weight


@inlined
def cost_sides(
    problem: Problem, lists: Ints, row_places: Floats, table: Floats, at: int, is_limited: bool
) -> None:
    """Write each side's least cost, as a leaf or a stump, in vectors `at` and `at + 1`."""
    n_classes = problem.objective["n_classes"]
    price = splat(problem.objective["price"])
    # A leaf costs what a stump would if it gained just the price of its second leaf.
    left_best = price
    right_best = price
    for entries in lists:
        if not differ(entries[0], entries[len(entries) - 1]):  # the ordering has no cut here
            continue
        if len(problem.regrets):
            gains = _sweep_costs(problem, entries, row_places, table, is_limited)
        elif n_classes == 2:
            gains = _sweep_two_classes(problem, entries, row_places, table, is_limited)
        elif n_classes:
            gains = _sweep_classes(problem, entries, row_places, table, is_limited)
        else:
            gains = _sweep_numbers(problem, entries, row_places, table, is_limited)
        left_gain, right_gain = gains
        left_best = larger(left_best, left_gain)
        right_best = larger(right_best, right_gain)
    store(table, at, load(table, LEAF_LOSSES) - left_best + price + price)
    store(table, at + 1, load(table, LEAF_LOSSES + 1) - right_best + price + price)
