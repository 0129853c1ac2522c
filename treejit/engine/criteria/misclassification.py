"""Misclassification. Many splits save the same number of errors, so Gini chooses among them."""

import math

import numpy as np

from treejit._jit import Floats, helper
from treejit.engine.criteria.gini import Gini, gini_bound
from treejit.engine.criteria.single_output import ClassCounts
from treejit.engine.search import Search, is_large_enough
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT, next_class


@helper
def _errors_saved(left: Floats, total: Floats) -> float:
    most_left = most_right = most = 0.0
    for k in range(FIRST_SUM, len(left)):
        most_left = max(most_left, left[k])
        most_right = max(most_right, total[k] - left[k])
        most = max(most, total[k])
    return most_left + most_right - most


@helper
def _most_errors_saved(inside: Floats, left: Floats, total: Floats) -> float:
    """The best pair of different classes, one taking the bin's rows left and the other right."""
    most = most_left = most_right = best_pair = 0.0
    for k in range(FIRST_SUM, len(left)):
        on_left = left[k] + inside[k]
        on_right = total[k] - left[k]
        best_pair = max(best_pair, max(on_left + most_right, most_left + on_right))
        most_left = max(most_left, on_left)
        most_right = max(most_right, on_right)
        most = max(most, total[k])
    return max(best_pair - most, 0.0)


@helper
def _errors_saved_by_chance(total: Floats, n_levels: int) -> float:
    """A level saves errors where another class outnumbers the leading one in it.

    Each class's expected surplus is taken in the normal approximation. Their root sum of squares
    fits a simulation.
    """
    leader = next_class(total, WEIGHT)
    level_rows = total[ROWS] / n_levels
    squares = 0.0
    for k in range(FIRST_SUM, len(total)):
        if k != leader and total[k] > 0.0:
            lag = (total[leader] - total[k]) / total[WEIGHT]
            variance = (total[leader] + total[k]) / total[WEIGHT] - lag * lag
            deviation = math.sqrt(level_rows * max(variance, 2.0**-53))
            z = level_rows * lag / deviation
            density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
            tail = math.erfc(z / 2**0.5) / 2
            squares += (deviation * (density - z * tail)) ** 2
    return total[WEIGHT] / total[ROWS] * math.sqrt(squares)


class GiniAmongTies(Gini):
    """Gini, among the splits that save `tied_gain` errors."""

    @staticmethod
    def is_allowed(search: Search) -> bool:
        needed = search.best["tied_gain"]
        is_tied = needed <= 0.0 or _errors_saved(search.left, search.total) >= needed
        return is_tied and is_large_enough(search)

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        needed = search.best["tied_gain"]
        if needed > 0.0 and _most_errors_saved(inside, search.left, search.total) < needed:
            return -np.inf
        return gini_bound(search, inside)

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        """A subset must also save the errors that were its penalty in the first search."""
        search.best["tied_gain"] += multiple * _errors_saved_by_chance(search.total, n_levels)
        return multiple * (search.best["cost"] / search.total[ROWS])


class Misclassification(ClassCounts):
    """The share of rows outside a node's largest class."""

    tie_breaker = GiniAmongTies

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        largest = rest = 0.0
        for k in range(FIRST_SUM, len(stats)):
            rest += min(largest, stats[k])
            largest = max(largest, stats[k])
        return rest

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        return _errors_saved(search.left, search.total)

    @staticmethod
    def bound(search: Search, inside: Floats, to_beat: float) -> float:
        return _most_errors_saved(inside, search.left, search.total)

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        return multiple * _errors_saved_by_chance(search.total, n_levels)
