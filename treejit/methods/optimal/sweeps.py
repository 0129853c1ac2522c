"""The best stump on each side of eight cuts at once, in one sweep of each ordering.

No rows are moved: in each lane, a row simply has no weight on the side that it is not on. A *mask*
is 0 where a stump may cut and minus infinity elsewhere, so that no loop branches on the data.
"""

import numpy as np

from treejit._jit import Floats, Ints, helper, inlined
from treejit._jit.lanes import Lanes, larger, splat, where
from treejit._jit.vectors import load, store
from treejit.engine.sorting import differ
from treejit.methods.optimal.problem import Problem, row_of

#: Vectors of the table that sweeps work in. After PLACES each is a pair: left, then right.
PLACES = 0
WEIGHTS = 1
MEANS = 3
LEAF_COSTS = 5
COSTS = 7
BOUNDS = 9
SEEN = 11  # so far: the rows on the left, and the weight on each side
CLASSES = 14
VECTORS_PER_CLASS = 4

_MASKS = np.array([-np.inf, 0.0])
Sides = tuple[Lanes, Lanes]


@inlined
def _share_out(amount: float, mark: float, places: Lanes) -> Sides:
    left = where(mark < places, splat(amount), 0.0)
    return left, splat(amount) - left


@inlined
def _limited(mask: Lanes, seen: Lanes, whole: Lanes, least: float) -> Lanes:
    shut = splat(-np.inf)
    return where(seen < least, shut, where(whole - seen < least, shut, mask))


@inlined
def _mask_after(entries: Ints, i: int) -> Lanes:
    return splat(_MASKS[np.uint64(differ(entries[np.uint64(i)], entries[np.uint64(i + 1)]))])


@inlined
def _pass_row(
    problem: Problem, entries: Ints, i: int, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    """The masks of the cut after entry `i`. Under limits, this counts the rows as they pass."""
    left = right = _mask_after(entries, i)
    if is_limited:
        row = row_of(entries[i])
        places = load(table, PLACES)
        objective = problem.objective
        a, b = _share_out(problem.weights[row], marks[row], places)
        n_left = _share_out(1.0, marks[row], places)[0]
        if i:
            n_left = n_left + load(table, SEEN)
            a = a + load(table, SEEN + 1)
            b = b + load(table, SEEN + 2)
        store(table, SEEN, n_left)
        store(table, SEEN + 1, a)
        store(table, SEEN + 2, b)
        left = _limited(left, n_left, places, objective["min_rows"])
        n_right = i + 1 - n_left
        right = _limited(right, n_right, len(entries) - places, objective["min_rows"])
        if objective["min_weight"] > 0.0:
            left = _limited(left, a, load(table, WEIGHTS), objective["min_weight"])
            right = _limited(right, b, load(table, WEIGHTS + 1), objective["min_weight"])
    return left, right


@helper
def measure_sides(problem: Problem, entries: Ints, marks: Floats, table: Floats) -> None:
    """Find each side's weight, mean target and cost as one leaf."""
    places = load(table, PLACES)
    n_classes = problem.objective["n_classes"]
    zero = splat(0.0)
    left = right = left_sum = right_sum = zero
    for entry in entries:
        row = row_of(entry)
        a, b = _share_out(problem.weights[row], marks[row], places)
        target = splat(problem.targets[row])
        left = left + a
        left_sum = left_sum + a * target
        right = right + b
        right_sum = right_sum + b * target
    store(table, WEIGHTS, left)
    store(table, WEIGHTS + 1, right)
    left_mean = left_sum / left
    right_mean = right_sum / right
    left_cost = left - larger(left_sum, left - left_sum)
    right_cost = right - larger(right_sum, right - right_sum)
    if n_classes == 2:  # a sweep needs the excess of ones over zeros
        left_mean = left_sum + left_sum - left
        right_mean = right_sum + right_sum - right
    elif not n_classes:
        left_cost = right_cost = zero
        for entry in entries:
            row = row_of(entry)
            a, b = _share_out(problem.weights[row], marks[row], places)
            target = splat(problem.targets[row])
            left_cost = left_cost + a * (target - left_mean) * (target - left_mean)
            right_cost = right_cost + b * (target - right_mean) * (target - right_mean)
    store(table, MEANS, left_mean)
    store(table, MEANS + 1, right_mean)
    store(table, LEAF_COSTS, left_cost)
    store(table, LEAF_COSTS + 1, right_cost)


@inlined
def _sweep_two_classes(
    problem: Problem, entries: Ints, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    """A cut gains what the running excess of ones strays from half its total, beyond that half."""
    places = load(table, PLACES)
    zero = splat(0.0)
    left_half = load(table, MEANS) * splat(0.5)
    right_half = load(table, MEANS + 1) * splat(0.5)
    left = zero - left_half
    right = zero - right_half
    left_high = left_low = right_high = right_low = zero
    for i in range(len(entries) - 1):
        row = row_of(entries[i])
        signed = problem.weights[row] * (2.0 * problem.targets[row] - 1.0)
        a, b = _share_out(signed, marks[row], places)
        left = left + a
        right = right + b
        left_mask, right_mask = _pass_row(problem, entries, i, marks, table, is_limited)
        left_high = larger(left_high, left_mask + left)
        left_low = larger(left_low, left_mask - left)
        right_high = larger(right_high, right_mask + right)
        right_low = larger(right_low, right_mask - right)
    left_gain = larger(left_high, left_low) - larger(left_half, zero - left_half)
    return left_gain, larger(right_high, right_low) - larger(right_half, zero - right_half)


@inlined
def _add_to_class(table: Floats, at: int, weight: Lanes, most: Lanes, at_cut: Lanes) -> Lanes:
    """Count a row. Vector `at + 1` is the most that a stump ending in its class gets right.

    `most` is the largest class so far, and `at_cut` was that at the latest cut. Neither falls, so
    no other class's vector needs to change.
    """
    seen = load(table, at) + weight
    store(table, at, seen)
    store(table, at + 1, larger(load(table, at + 1), at_cut) + weight)
    return larger(most, seen)


@inlined
def _sweep_classes(
    problem: Problem, entries: Ints, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    places = load(table, PLACES)
    zero = splat(0.0)
    for at in range(CLASSES, len(table), 2):
        store(table, at, zero)
        store(table, at + 1, splat(-np.inf))
    left = right = zero
    left_at_cut = right_at_cut = splat(-np.inf)
    for i in range(len(entries)):
        if i:
            left_mask, right_mask = _pass_row(problem, entries, i - 1, marks, table, is_limited)
            left_at_cut = larger(left_at_cut, left + left_mask)
            right_at_cut = larger(right_at_cut, right + right_mask)
        row = row_of(entries[i])
        a, b = _share_out(problem.weights[row], marks[row], places)
        at = CLASSES + VECTORS_PER_CLASS * np.int64(problem.targets[row])
        left = _add_to_class(table, at, a, left, left_at_cut)
        right = _add_to_class(table, at + 2, b, right, right_at_cut)
    store(table, LEAF_COSTS, load(table, WEIGHTS) - left)
    store(table, LEAF_COSTS + 1, load(table, WEIGHTS + 1) - right)
    left_best = right_best = zero
    for at in range(CLASSES, len(table), VECTORS_PER_CLASS):
        left_best = larger(left_best, load(table, at + 1))
        right_best = larger(right_best, load(table, at + 3))
    return left_best - left, right_best - right


@inlined
def _add_to_decision(table: Floats, at: int, regret: Lanes, most: Lanes, at_cut: Lanes) -> Lanes:
    """Charge a row to one decision. All the vectors hold minus a cost.

    Vector `at` is for that decision alone, and `at + 1` for the best stump that ends in it.
    `at_cut` is the best of any decision for the rows before this one, if a cut may follow them.
    """
    alone = load(table, at) - regret
    store(table, at, alone)
    store(table, at + 1, larger(load(table, at + 1), at_cut) - regret)
    return larger(most, alone)


@inlined
def _sweep_costs(
    problem: Problem, entries: Ints, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    places = load(table, PLACES)
    zero = splat(0.0)
    shut = splat(-np.inf)
    for at in range(CLASSES, len(table), 2):
        store(table, at, zero)
        store(table, at + 1, shut)
    left = right = zero
    left_at_cut = right_at_cut = shut
    for i in range(len(entries)):
        if i:
            left_mask, right_mask = _pass_row(problem, entries, i - 1, marks, table, is_limited)
            left_at_cut = left + left_mask
            right_at_cut = right + right_mask
        row = row_of(entries[i])
        a, b = _share_out(problem.weights[row], marks[row], places)
        regrets = problem.regrets[np.uint64(problem.targets[row])]
        left = right = shut
        for k in range(len(regrets)):
            at = CLASSES + VECTORS_PER_CLASS * k
            left = _add_to_decision(table, at, a * splat(regrets[k]), left, left_at_cut)
            right = _add_to_decision(table, at + 2, b * splat(regrets[k]), right, right_at_cut)
    store(table, LEAF_COSTS, zero - left)
    store(table, LEAF_COSTS + 1, zero - right)
    left_best = left
    right_best = right
    for at in range(CLASSES, len(table), VECTORS_PER_CLASS):
        left_best = larger(left_best, load(table, at + 1))
        right_best = larger(right_best, load(table, at + 3))
    return left_best - left, right_best - right


@inlined
def _gain(excess: Lanes, seen: Lanes, weight: Lanes) -> Lanes:
    """Per unit of the side's weight; finite even where all its rows are on one side of the cut."""
    return excess * excess / larger(seen * (weight - seen), weight * weight * splat(2.0**-50))


@inlined
def _sweep_numbers(
    problem: Problem, entries: Ints, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    places = load(table, PLACES)
    left_all = load(table, WEIGHTS)
    right_all = load(table, WEIGHTS + 1)
    left_mean = load(table, MEANS)
    right_mean = load(table, MEANS + 1)
    left = right = left_sum = right_sum = left_best = right_best = splat(0.0)
    for i in range(len(entries) - 1):
        row = row_of(entries[i])
        a, b = _share_out(problem.weights[row], marks[row], places)
        target = splat(problem.targets[row])
        left = left + a
        left_sum = left_sum + a * (target - left_mean)
        right = right + b
        right_sum = right_sum + b * (target - right_mean)
        left_mask, right_mask = _pass_row(problem, entries, i, marks, table, is_limited)
        left_best = larger(left_best, _gain(left_sum, left, left_all) + left_mask)
        right_best = larger(right_best, _gain(right_sum, right, right_all) + right_mask)
    return left_best * left_all, right_best * right_all


@inlined
def cost_sides(
    problem: Problem, lists: Ints, marks: Floats, table: Floats, at: int, is_limited: bool
) -> None:
    """Write each side's least cost, as a leaf or a stump, in vectors `at` and `at + 1`."""
    n_classes = problem.objective["n_classes"]
    price = splat(problem.objective["price"])
    left = right = price
    for entries in lists:
        if not differ(entries[0], entries[len(entries) - 1]):
            continue
        if len(problem.regrets):
            gains = _sweep_costs(problem, entries, marks, table, is_limited)
        elif n_classes == 2:
            gains = _sweep_two_classes(problem, entries, marks, table, is_limited)
        elif n_classes:
            gains = _sweep_classes(problem, entries, marks, table, is_limited)
        else:
            gains = _sweep_numbers(problem, entries, marks, table, is_limited)
        left = larger(left, gains[0])
        right = larger(right, gains[1])
    store(table, at, load(table, LEAF_COSTS) - left + price + price)
    store(table, at + 1, load(table, LEAF_COSTS + 1) - right + price + price)
