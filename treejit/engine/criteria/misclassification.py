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
    """Return the weight that two sides' largest classes hold, beyond the node's largest class."""
    largest_left = 0.0
    largest_right = 0.0
    largest = 0.0
    for k in range(FIRST_SUM, len(left)):
        largest_left = max(largest_left, left[k])
        largest_right = max(largest_right, total[k] - left[k])
        largest = max(largest, total[k])
    return largest_left + largest_right - largest


@helper
def _most_errors_saved(bin_stats: Floats, left: Floats, total: Floats) -> float:
    """Return a bound on `_errors_saved`, over the cuts inside a bin.

    At best one class takes all its rows in the bin to the left, and another class to the right.
    """
    largest = 0.0
    largest_left = 0.0  # among the classes so far
    largest_right = 0.0
    best_pair = 0.0
    for k in range(FIRST_SUM, len(left)):
        on_left = left[k] + bin_stats[k]
        on_right = total[k] - left[k]
        best_pair = max(best_pair, max(on_left + largest_right, largest_left + on_right))
        largest_left = max(largest_left, on_left)
        largest_right = max(largest_right, on_right)
        largest = max(largest, total[k])
    return max(best_pair - largest, 0.0)


@helper
def _errors_saved_by_chance(total: Floats, n_levels: int) -> float:
    """Return the errors that one of `n_levels` meaningless levels saves on average.

    A level saves errors if another class outnumbers the node's leading class there. Each class's
    expected surplus is taken in the normal approximation. The root of the sum of their squares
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
    """Gini impurity, allowing only the splits that save at least `tied_gain` errors."""

    @staticmethod
    def is_allowed(search: Search) -> bool:
        needed = search.limits["tied_gain"]
        is_tied = needed <= 0.0 or _errors_saved(search.left, search.total) >= needed
        return is_tied and is_large_enough(search)

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        needed = search.limits["tied_gain"]
        if needed > 0.0 and _most_errors_saved(bin_stats, search.left, search.total) < needed:
            return -np.inf
        return gini_bound(search, bin_stats)

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        """Return Gini's penalty, and require a subset to save its first search's penalty too."""
        search.limits["tied_gain"] += multiple * _errors_saved_by_chance(search.total, n_levels)
        return multiple * (search.node["cost"] / search.total[ROWS])


class Misclassification(ClassCounts):
    """Misclassification: the share of rows outside a node's largest class."""

    tie_breaker = GiniAmongTies

    @staticmethod
    def cost(search: Search, stats: Floats) -> float:
        largest = 0.0
        rest = 0.0  # the weight of all but the largest class, found without subtraction
        for k in range(FIRST_SUM, len(stats)):
            rest += min(largest, stats[k])
            largest = max(largest, stats[k])
        return rest

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        return _errors_saved(search.left, search.total)

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        return _most_errors_saved(bin_stats, search.left, search.total)

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        return multiple * _errors_saved_by_chance(search.total, n_levels)
