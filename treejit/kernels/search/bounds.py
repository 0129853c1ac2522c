"""Upper bounds on the gain of every split inside a bin. `docs/architecture.md` derives them.

Each takes the tally of the bin, with `search.left` holding the rows that are left of it.
"""

import math

import numpy as np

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
    Search,
)
from treejit.kernels.search.criteria import leverage, xlog2x


@inlined
def _most_leverage(search: Search, inside: Floats) -> float:
    before, weight = search.left[WEIGHT], search.total[WEIGHT]
    return leverage(min(before, weight - before - inside[WEIGHT]), weight)


@inlined
def _squared_error_bound(search: Search, inside: Floats, is_outermost: bool) -> float:
    left, shift, weight = search.left, search.contest["shift"], inside[WEIGHT]
    if weight <= 0.0:  # lost in subtraction
        return np.inf
    step = inside[SUM] - weight * shift
    # The square root would magnify rounding in the bin's own cost, so that is padded first.
    scatter = (
        max(weight * inside[SQUARES] - inside[SUM] ** 2, 0.0) + weight * search.contest["grain"]
    )
    if is_outermost:
        return (scatter + step * step) * leverage(weight, search.total[WEIGHT])
    before = left[SUM] - left[WEIGHT] * shift
    excess = max(abs(before), abs(before + step)) + math.sqrt(scatter) / 2
    return excess * excess * _most_leverage(search, inside)


@inlined
def _two_class_gini_bound(search: Search, inside: Floats) -> float:
    left, weight, share = search.left, search.total[WEIGHT], search.shares[SUM]
    excess = left[SUM] - left[WEIGHT] * share
    zeros, ones = inside[FIRST_CLASS], inside[SUM]
    only_zeros = (excess - zeros * share) ** 2 * leverage(left[WEIGHT] + zeros, weight)
    only_ones = (excess + ones * (1.0 - share)) ** 2 * leverage(left[WEIGHT] + ones, weight)
    return 2.0 * max(only_zeros, only_ones)


@inlined
def _spread_bound(search: Search, inside: Floats) -> float:
    left, squares = search.left, 0.0
    for k in range(FIRST_CLASS, len(left)):
        share = search.shares[k]
        excess = left[k] - left[WEIGHT] * share
        most = max(
            (inside[WEIGHT] - inside[k]) * share - excess, excess + inside[k] * (1.0 - share)
        )
        squares += search.stretch[k] * most * most
    return squares * _most_leverage(search, inside)


@helper
def _outermost_gini_bound(inside: Floats, shares: Floats, weight: float) -> float:
    purity = 0.0
    for k in range(FIRST_CLASS, len(inside)):
        purity += shares[k] * shares[k]
    largest = surplus = scatter = 0.0
    for k in range(FIRST_CLASS, len(inside)):
        largest = max(largest, inside[k])
        surplus += inside[k] * max(purity - 2.0 * shares[k], 0.0)
        scatter += inside[k] * (1.0 + purity - 2.0 * shares[k])
    return min(largest + surplus, scatter) * weight / max(weight - inside[WEIGHT], 1e-300)


@helper
def _least_entropy_left_over(inside: Floats, left: Floats, total: Floats) -> float:
    middle = left[WEIGHT] + inside[WEIGHT] / 2
    if not 0.0 < middle < total[WEIGHT]:  # lost in subtraction
        return 0.0
    slope = math.log2(middle / (total[WEIGHT] - middle))
    cost = xlog2x(middle) + xlog2x(total[WEIGHT] - middle) - slope * inside[WEIGHT] / 2
    for k in range(FIRST_CLASS, len(left)):
        stays = xlog2x(left[k]) + xlog2x(total[k] - left[k])
        moved = left[k] + inside[k]
        cost -= max(stays, xlog2x(moved) + xlog2x(total[k] - moved) - slope * inside[k])
    return cost


@helper
def _most_errors_saved(inside: Floats, left: Floats, total: Floats) -> float:
    """The best pair of different classes, one taking the bin's rows left and the other right."""
    most = most_left = most_right = best_pair = 0.0
    for k in range(FIRST_CLASS, len(left)):
        on_left, on_right = left[k] + inside[k], total[k] - left[k]
        best_pair = max(best_pair, max(on_left + most_right, most_left + on_right))
        most_left, most_right = max(most_left, on_left), max(most_right, on_right)
        most = max(most, total[k])
    return max(best_pair - most, 0.0)


@inlined
def bound_inside(search: Search, inside: Floats, bar: float) -> float:
    """No allowed split inside the bin gains more. A bound under `bar` is not tightened."""
    contest, left, total = search.contest, search.left, search.total
    criterion, n_after = contest["criterion"], total[ROWS] - left[ROWS] - inside[ROWS]
    if min(left[ROWS], n_after) + inside[ROWS] <= contest["min_rows"]:
        return -np.inf
    if inside[ROWS] == total[ROWS]:
        return np.inf
    is_outermost = min(left[ROWS], n_after) == 0.0
    if criterion == SQUARED_ERROR:
        return _squared_error_bound(search, inside, is_outermost)
    if criterion == MISCLASSIFICATION or contest["min_errors_saved"] > 0.0:
        saved = _most_errors_saved(inside, left, total)
        if criterion == MISCLASSIFICATION:
            return saved
        if saved < contest["min_errors_saved"]:
            return -np.inf
    if criterion == GINI and len(left) == FIRST_CLASS + 2:
        return _two_class_gini_bound(search, inside)
    if criterion == GINI and is_outermost:
        return _outermost_gini_bound(inside, search.shares, total[WEIGHT])
    bound = np.inf if is_outermost else _spread_bound(search, inside)
    if criterion == ENTROPY and bound >= bar:
        return min(bound, contest["cost"] - _least_entropy_left_over(inside, left, total))
    return bound
