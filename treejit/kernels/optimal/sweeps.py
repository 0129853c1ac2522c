"""The best stump on each side of eight cuts at once, in one sweep of each view.

No rows are moved: in each lane, a row simply has no weight on the side that it is not on. A *gate*
is 0 where a stump may cut and minus infinity elsewhere, so that no loop branches on the data.
"""

import numpy as np

from treejit.kernels.compiler import helper, inlined
from treejit.kernels.lanes import Lanes, if_below, larger, load, splat, store
from treejit.kernels.layout import Floats, Ints
from treejit.kernels.optimal.problem import Problem, differ, row_of

#: Lines of the table that sweeps work in. After PLACES each is a pair, for the left and the right.
PLACES, WEIGHTS, MEANS, LEAF_COSTS, COSTS, BOUNDS = 0, 1, 3, 5, 7, 9
SEEN = 11  # so far: the rows on the left, and the weight on each side
CLASSES = 14
LINES_PER_CLASS = 4

_GATES = np.array([-np.inf, 0.0])
Sides = tuple[Lanes, Lanes]


@inlined
def _share_out(amount: float, mark: float, places: Lanes) -> Sides:
    left = if_below(splat(mark), places, splat(amount), splat(0.0))
    return left, splat(amount) - left


@inlined
def _limited(gate: Lanes, seen: Lanes, whole: Lanes, least: float) -> Lanes:
    shut, limit = splat(-np.inf), splat(least)
    return if_below(seen, limit, shut, if_below(whole - seen, limit, shut, gate))


@inlined
def _gate_after(entries: Ints, i: int) -> Lanes:
    return splat(_GATES[np.uint64(differ(entries[np.uint64(i)], entries[np.uint64(i + 1)]))])


@inlined
def _pass_row(
    problem: Problem, entries: Ints, i: int, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    """The gates of the cut after entry `i`. Under limits, this counts the rows as they pass."""
    left = right = _gate_after(entries, i)
    if is_limited:
        row, places, terms = row_of(entries[i]), load(table, PLACES), problem.terms
        a, b = _share_out(problem.weights[row], marks[row], places)
        n_left = _share_out(1.0, marks[row], places)[0]
        if i:
            n_left, a, b = (
                n_left + load(table, SEEN),
                a + load(table, SEEN + 1),
                b + load(table, SEEN + 2),
            )
        store(table, SEEN, n_left)
        store(table, SEEN + 1, a)
        store(table, SEEN + 2, b)
        left = _limited(left, n_left, places, terms["min_rows"])
        right = _limited(
            right, splat(i + 1) - n_left, splat(len(entries)) - places, terms["min_rows"]
        )
        if terms["min_weight"] > 0.0:
            left = _limited(left, a, load(table, WEIGHTS), terms["min_weight"])
            right = _limited(right, b, load(table, WEIGHTS + 1), terms["min_weight"])
    return left, right


@helper
def measure_sides(problem: Problem, entries: Ints, marks: Floats, table: Floats) -> None:
    """Find each side's weight, mean target and cost as one leaf."""
    places, n_classes, zero = load(table, PLACES), problem.terms["n_classes"], splat(0.0)
    left = right = left_sum = right_sum = zero
    for entry in entries:
        row = row_of(entry)
        a, b = _share_out(problem.weights[row], marks[row], places)
        target = splat(problem.targets[row])
        left, left_sum = left + a, left_sum + a * target
        right, right_sum = right + b, right_sum + b * target
    store(table, WEIGHTS, left)
    store(table, WEIGHTS + 1, right)
    left_mean, right_mean = left_sum / left, right_sum / right
    left_cost = left - larger(left_sum, left - left_sum)
    right_cost = right - larger(right_sum, right - right_sum)
    if n_classes == 2:  # a sweep needs the excess of ones over zeros
        left_mean, right_mean = left_sum + left_sum - left, right_sum + right_sum - right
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
    places, zero = load(table, PLACES), splat(0.0)
    left_half, right_half = load(table, MEANS) * splat(0.5), load(table, MEANS + 1) * splat(0.5)
    left, right = zero - left_half, zero - right_half
    left_high = left_low = right_high = right_low = zero
    for i in range(len(entries) - 1):
        row = row_of(entries[i])
        signed = problem.weights[row] * (2.0 * problem.targets[row] - 1.0)
        a, b = _share_out(signed, marks[row], places)
        left, right = left + a, right + b
        left_gate, right_gate = _pass_row(problem, entries, i, marks, table, is_limited)
        left_high, left_low = (
            larger(left_high, left_gate + left),
            larger(left_low, left_gate - left),
        )
        right_high = larger(right_high, right_gate + right)
        right_low = larger(right_low, right_gate - right)
    return (
        larger(left_high, left_low) - larger(left_half, zero - left_half),
        larger(right_high, right_low) - larger(right_half, zero - right_half),
    )


@inlined
def _add_to_class(table: Floats, line: int, weight: Lanes, most: Lanes, at_cut: Lanes) -> Lanes:
    """Count a row. The next line is the most weight that a stump ending in its class gets right.

    `most` is the largest class so far, and `at_cut` was that at the latest cut. Neither falls, so
    no other class's line needs to change.
    """
    seen = load(table, line) + weight
    store(table, line, seen)
    store(table, line + 1, larger(load(table, line + 1), at_cut) + weight)
    return larger(most, seen)


@inlined
def _sweep_classes(
    problem: Problem, entries: Ints, marks: Floats, table: Floats, is_limited: bool
) -> Sides:
    places, zero = load(table, PLACES), splat(0.0)
    for line in range(CLASSES, len(table), 2):
        store(table, line, zero)
        store(table, line + 1, splat(-np.inf))
    left = right = zero
    left_at_cut = right_at_cut = splat(-np.inf)
    for i in range(len(entries)):
        if i:
            left_gate, right_gate = _pass_row(problem, entries, i - 1, marks, table, is_limited)
            left_at_cut = larger(left_at_cut, left + left_gate)
            right_at_cut = larger(right_at_cut, right + right_gate)
        row = row_of(entries[i])
        a, b = _share_out(problem.weights[row], marks[row], places)
        line = CLASSES + LINES_PER_CLASS * np.int64(problem.targets[row])
        left = _add_to_class(table, line, a, left, left_at_cut)
        right = _add_to_class(table, line + 2, b, right, right_at_cut)
    store(table, LEAF_COSTS, load(table, WEIGHTS) - left)
    store(table, LEAF_COSTS + 1, load(table, WEIGHTS + 1) - right)
    left_best = right_best = zero
    for line in range(CLASSES, len(table), LINES_PER_CLASS):
        left_best = larger(left_best, load(table, line + 1))
        right_best = larger(right_best, load(table, line + 3))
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
    left_all, right_all = load(table, WEIGHTS), load(table, WEIGHTS + 1)
    left_mean, right_mean = load(table, MEANS), load(table, MEANS + 1)
    left = right = left_sum = right_sum = left_best = right_best = splat(0.0)
    for i in range(len(entries) - 1):
        row = row_of(entries[i])
        a, b = _share_out(problem.weights[row], marks[row], places)
        target = splat(problem.targets[row])
        left, left_sum = left + a, left_sum + a * (target - left_mean)
        right, right_sum = right + b, right_sum + b * (target - right_mean)
        left_gate, right_gate = _pass_row(problem, entries, i, marks, table, is_limited)
        left_best = larger(left_best, _gain(left_sum, left, left_all) + left_gate)
        right_best = larger(right_best, _gain(right_sum, right, right_all) + right_gate)
    return left_best * left_all, right_best * right_all


@inlined
def cost_sides(
    problem: Problem, lists: Ints, marks: Floats, table: Floats, line: int, is_limited: bool
) -> None:
    """Write each side's least cost, as a leaf or a stump, at `line` and the next."""
    n_classes, price = problem.terms["n_classes"], splat(problem.terms["price"])
    left = right = price
    for entries in lists:
        if not differ(entries[0], entries[len(entries) - 1]):
            continue
        if n_classes == 2:
            gains = _sweep_two_classes(problem, entries, marks, table, is_limited)
        elif n_classes:
            gains = _sweep_classes(problem, entries, marks, table, is_limited)
        else:
            gains = _sweep_numbers(problem, entries, marks, table, is_limited)
        left, right = larger(left, gains[0]), larger(right, gains[1])
    store(table, line, load(table, LEAF_COSTS) - left + price + price)
    store(table, line + 1, load(table, LEAF_COSTS + 1) - right + price + price)
