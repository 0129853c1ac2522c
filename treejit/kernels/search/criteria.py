"""What a node costs, and what a split gains. A cost is weight times impurity."""

import math

import numpy as np

from treejit.kernels.columns import weight_at
from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    ENTROPY,
    FIRST_CLASS,
    GINI,
    MISCLASSIFICATION,
    ROWS,
    SQUARED_ERROR,
    SQUARES,
    SUM,
    WEIGHT,
    Floats,
    Ints,
    Sample,
    Search,
)

BITS_PER_NAT = 1 / math.log(2)
_EPSILON = 2.0**-53
_XLOG2X = np.arange(1024) * np.log2(np.maximum(np.arange(1024), 1))


@inlined
def xlog2x(x: float) -> float:
    """x log2(x), from a table for small counts."""
    if x < len(_XLOG2X):
        whole = np.uint64(max(x, 0.0))
        if whole >= x:
            return _XLOG2X[whole]
    return x * math.log2(x)


@inlined
def add_row(tally: Floats, criterion: int, target: float, weight: float) -> None:
    """Add one row, whose target is already less the centre."""
    tally[ROWS] += 1.0
    tally[WEIGHT] += weight
    if criterion == SQUARED_ERROR:
        tally[SUM] += weight * target
        tally[SQUARES] += weight * target * target
    else:
        tally[np.uint64(FIRST_CLASS + target)] += weight


@inlined
def add_tally(tally: Floats, other: Floats, factor: float) -> None:
    """Add `factor` times another tally."""
    for k in range(len(tally)):
        tally[k] += factor * other[k]


@inlined
def set_tally(tally: Floats, other: Floats, factor: float) -> None:
    """Overwrite with `factor` times another tally."""
    for k in range(len(tally)):
        tally[k] = factor * other[k]


@inlined
def clear_left(search: Search) -> None:
    """Send every row right."""
    set_tally(search.left, search.total, 0.0)


@inlined
def tally_row(tally: Floats, search: Search, sample: Sample, position: int) -> None:
    """Add the row at a position of the sample to a tally."""
    target = sample.targets[position] - search.contest["centre"]
    add_row(tally, search.contest["criterion"], target, weight_at(sample, position))


@inlined
def move_left(search: Search, sample: Sample, position: int) -> None:
    """Send one more row left."""
    tally_row(search.left, search, sample, position)


@inlined
def move_all_left(search: Search, sample: Sample, positions: Ints) -> None:
    """Send some more rows left."""
    left, contest = search.left, search.contest
    if len(left) != SUM + 1:
        for position in positions:
            move_left(search, sample, position)
        return
    weight = total = 0.0  # in registers; no gain needs the squares
    for position in positions:
        weight += weight_at(sample, position)
        total += weight_at(sample, position) * (
            sample.targets[np.uint64(position)] - contest["centre"]
        )
    left[ROWS] += len(positions)
    left[WEIGHT] += weight
    left[FIRST_CLASS] += weight - total
    left[SUM] += total


@helper
def cost_of(tally: Floats, criterion: int) -> float:
    """The cost of a set of rows, accurate even when one class has nearly all the weight."""
    if criterion == SQUARED_ERROR:
        return max(tally[SQUARES] - tally[SUM] * (tally[SUM] / tally[WEIGHT]), 0.0)
    seen = largest = rest = cost = 0.0
    for k in range(FIRST_CLASS, len(tally)):
        cost += 2.0 * tally[k] * (seen / tally[WEIGHT])
        seen += tally[k]
        rest += min(largest, tally[k])
        largest = max(largest, tally[k])
    if criterion == GINI:
        return cost
    if criterion == MISCLASSIFICATION:
        return rest
    cost = 0.0
    for k in range(FIRST_CLASS, len(tally)):
        if tally[k] == largest:
            cost += largest * math.log1p(rest / largest)
        elif tally[k] > 0.0:
            cost += tally[k] * (math.log(seen) - math.log(tally[k]))
    return cost * BITS_PER_NAT


@inlined
def is_two_class_gini(search: Search) -> bool:
    """Whether a gain is just twice the squared error that the split removes from the labels."""
    is_gini = search.contest["criterion"] == GINI and search.contest["min_errors_saved"] <= 0.0
    return is_gini and len(search.left) == FIRST_CLASS + 2


@inlined
def leverage(left_weight: float, weight: float) -> float:
    """1 / left weight + 1 / right weight, kept finite where subtraction has eaten a side."""
    return 1.0 / max(left_weight * ((weight - left_weight) / weight), _EPSILON * weight)


@inlined
def spread(search: Search) -> float:
    """The stretched, squared excess of each class on the left, times the split's leverage.

    With a stretch of 1 this is the Gini gain. With 1 / share it is chi-squared, which is never
    below the entropy gain and needs no logarithm.
    """
    left, squares = search.left, 0.0
    for k in range(FIRST_CLASS, len(left)):
        excess = left[k] - left[WEIGHT] * search.shares[k]
        squares += search.stretch[k] * excess * excess
    return squares * leverage(left[WEIGHT], search.total[WEIGHT])


@helper
def errors_saved(left: Floats, total: Floats) -> float:
    """The gain in misclassification."""
    most_left = most_right = most = 0.0
    for k in range(FIRST_CLASS, len(left)):
        most_left = max(most_left, left[k])
        most_right = max(most_right, total[k] - left[k])
        most = max(most, total[k])
    return most_left + most_right - most


@helper
def _entropy_left_over(left: Floats, total: Floats) -> float:
    cost = xlog2x(left[WEIGHT]) + xlog2x(total[WEIGHT] - left[WEIGHT])
    for k in range(FIRST_CLASS, len(left)):
        cost -= xlog2x(left[k]) + xlog2x(total[k] - left[k])
    return cost


@inlined
def gain_of(search: Search, bar: float) -> float:
    """The gain from sending `search.left` left; if that is below `bar`, any number below `bar`."""
    contest, left = search.contest, search.left
    if contest["criterion"] == SQUARED_ERROR:
        excess = left[SUM] - left[WEIGHT] * contest["shift"]
        return excess * excess * leverage(left[WEIGHT], search.total[WEIGHT])
    if contest["criterion"] == MISCLASSIFICATION:
        return errors_saved(left, search.total)
    gain = spread(search)
    if contest["criterion"] == ENTROPY and gain >= bar:
        return max(contest["cost"] - _entropy_left_over(left, search.total), 0.0)
    return gain


@inlined
def is_large_enough(search: Search) -> bool:
    """Whether both sides have the rows and the weight that a leaf needs."""
    contest, left, total = search.contest, search.left, search.total
    return (
        min(left[ROWS], total[ROWS] - left[ROWS]) >= contest["min_rows"]
        and min(left[WEIGHT], total[WEIGHT] - left[WEIGHT]) >= contest["min_weight"]
    )


@inlined
def is_allowed(search: Search) -> bool:
    """Whether the limits allow sending `search.left` left."""
    needed = search.contest["min_errors_saved"]
    return is_large_enough(search) and (
        needed <= 0.0 or errors_saved(search.left, search.total) >= needed
    )


@helper
def chance_gain(search: Search, criterion: int, n_levels: int) -> float:
    """The gain that one of `n_levels` meaningless levels brings, on average."""
    total = search.total
    if criterion == GINI or criterion == SQUARED_ERROR:
        return cost_of(total, criterion) / total[ROWS]
    row_weight = total[WEIGHT] / total[ROWS]
    n_classes, leader = 0, FIRST_CLASS
    for k in range(FIRST_CLASS, len(total)):
        n_classes += total[k] > 0.0
        leader = k if total[k] > total[leader] else leader
    if criterion == ENTROPY:
        return row_weight * (n_classes - 1) / 2 * BITS_PER_NAT
    # A level saves errors where a rival outnumbers the leading class in it. Take each rival's
    # expected surplus in the normal approximation; their root sum of squares fits a simulation.
    level_rows, squares = total[ROWS] / n_levels, 0.0
    for k in range(FIRST_CLASS, len(total)):
        if k != leader and total[k] > 0.0:
            lag = (total[leader] - total[k]) / total[WEIGHT]
            variance = (total[leader] + total[k]) / total[WEIGHT] - lag * lag
            deviation = math.sqrt(level_rows * max(variance, _EPSILON))
            z = level_rows * lag / deviation
            density, tail = math.exp(-z * z / 2) / math.sqrt(2 * math.pi), math.erfc(z / 2**0.5) / 2
            squares += (deviation * (density - z * tail)) ** 2
    return row_weight * math.sqrt(squares)
