"""Orders of the rows, whose cuts are the splits that an optimal tree may use.

A number has one ordering, or two if it has gaps: one with the gaps last, and one with them first.
A category of few levels has enough orderings to put every subset of its levels on one side of some
cut. A category of many levels is ordered by the target, which leaves some subsets unsearched.

An *order* of a feature is given as the rank of each of its distinct values. Values of equal rank
are never parted.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treejit._jit import Floats, Ints
from treejit.engine.sorting import RANK_SHIFT

MOST_LEVELS = 8  # whose subsets are all searched; missing counts as one
MOST_ORDERS = 35  # of a column: the `covering_orders` of that many levels
MOST_CELLS = 30_000_000  # rows times orderings
_MOST_CLASS_ORDERS = 8


@dataclass(frozen=True, eq=False)
class Orderings:
    """The root's sorted lists, and what they stand for."""

    lists: Ints  # (orderings, rows)
    features: list[int]  # by ordering
    partly_searched: list[int]  # the features that have splits which no ordering holds


@functools.cache
def covering_orders(n_levels: int) -> Ints:
    """Return the fewest orders of some levels whose cuts give every way of parting the levels.

    The left sides of one order's cuts are a *chain* of sets, each one level larger than the last.
    De Bruijn's symmetric chains hold each subset once, in as few chains as can be. The last level
    is left out of them, and always goes right.
    """
    # A chain is its smallest set, and the levels that then join that set one by one.
    chains: list[tuple[list[int], list[int]]] = [([], [])]
    for level in range(n_levels - 1):
        longer = [(smallest, [*joining, level]) for smallest, joining in chains]
        shorter = [([*smallest, level], joining[:-1]) for smallest, joining in chains if joining]
        chains = longer + shorter
    orders = np.full((len(chains), n_levels), n_levels, np.int64)
    for ranks, (smallest, joining) in zip(orders, chains, strict=True):
        ranks[smallest] = 0
        ranks[joining] = np.arange(1, len(joining) + 1, dtype=np.int64)
    return orders


def _orders_by_target(codes: Ints, targets: Floats, weights: Floats, n_classes: int) -> Ints:
    """Order the levels by their mean target, or by their rate of each of the commonest classes."""
    if n_classes > 2:
        class_weights = np.bincount(targets.astype(np.intp), weights)
        commonest = np.argsort(-class_weights, kind="stable")[:_MOST_CLASS_ORDERS]
        outcomes = [targets == label for label in commonest]
    else:
        outcomes = [targets]
    sums = np.array([np.bincount(codes, weights * outcome) for outcome in outcomes])
    means = sums / np.bincount(codes, weights)
    sorted_levels = means.round(12).argsort(axis=1, kind="stable")  # rounding breaks no tie
    return sorted_levels.argsort(axis=1)


def _exhaustive_orders(distinct: Floats, is_category: bool) -> Ints:
    """Return orders that hold all of a feature's splits, given its sorted distinct values."""
    if len(distinct) < 2:
        return np.empty((0, len(distinct)), np.int64)
    if is_category:
        return covering_orders(len(distinct))
    gaps_last = np.arange(len(distinct), dtype=np.int64)
    if len(distinct) > 2 and np.isnan(distinct[-1]):
        gaps_first = np.roll(gaps_last, -1)
        return np.array([gaps_last, gaps_first])
    return np.array([gaps_last])


def check_size(n_rows: int, n_orderings: int) -> None:
    """Refuse lists that would take too much memory."""
    if n_rows * n_orderings > MOST_CELLS:
        raise ValueError(
            f"An optimal tree takes at most {MOST_CELLS:,} rows times orders of them (one for a "
            "number, two with gaps, up to 35 for a category). Use a sample of the rows, or fewer "
            "columns."
        )


def least_orderings(sample: Floats, n_levels: Ints) -> int:
    """Return how many orderings a table has at least, from a sample shaped (features, rows)."""
    total = 0
    for column, n_column_levels in zip(sample, n_levels, strict=True):
        distinct = np.unique(column)
        if n_column_levels < MOST_LEVELS:
            total += len(_exhaustive_orders(distinct, is_category=n_column_levels > 0))
        elif len(distinct) > 1:  # the whole column may be ordered by the target, just once
            total += 1
    return total


def make_orderings(
    values: Floats,
    n_levels: Ints,
    targets: Floats,
    weights: Floats,
    n_classes: int,
    check: Callable[[], None],
) -> Orderings:
    """Return the orderings of `values`, shaped (features, rows). `check` may raise to stop this."""
    lists: list[Ints] = []
    features = []
    partly_searched = []
    rows = np.arange(values.shape[1], dtype=np.int64)
    for feature, column in enumerate(values):
        check()
        is_category = n_levels[feature] > 0
        distinct, codes = np.unique(column, return_inverse=True)
        if is_category and len(distinct) > MOST_LEVELS:
            orders = _orders_by_target(codes, targets, weights, n_classes)
            partly_searched.append(feature)
        else:
            orders = _exhaustive_orders(distinct, is_category)
        for ranks in orders:
            check_size(len(rows), len(lists) + 1)
            check()
            entries = (ranks.astype(np.int64)[codes] << RANK_SHIFT) | rows
            lists.append(np.sort(entries))
            features.append(feature)
    if not lists:  # every column is constant, but a node needs one list to know its rows
        return Orderings(np.array([rows]), [0], partly_searched)
    return Orderings(np.array(lists), features, partly_searched)
