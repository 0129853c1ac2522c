"""Orders of the rows, whose cuts are the splits that an optimal tree may use."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treejit._jit import Floats, Ints
from treejit.engine.sorting import RANK_SHIFT

MOST_LEVELS = 8  # missing counts as one
MOST_ORDERS = 35  # of a column: the `covering_orders` of those levels
MOST_CELLS = 30_000_000
_MOST_CLASS_ORDERS = 8


@dataclass(frozen=True, eq=False)
class Orderings:
    """The root's sorted lists, and what they stand for."""

    lists: Ints
    features: list[int]
    partly_searched: list[int]  # the features that have splits which no ordering holds


@functools.cache
def covering_orders(n_levels: int) -> Ints:
    """Ranks of the levels, in the fewest orders whose cuts give every way of parting them.

    These are de Bruijn's symmetric chains of the subsets without the last level. A chain is its
    least set, and the levels that join it one by one.
    """
    chains: list[tuple[list[int], list[int]]] = [([], [])]
    for level in range(n_levels - 1):
        longer = [(least, [*steps, level]) for least, steps in chains]
        chains = longer + [([*least, level], steps[:-1]) for least, steps in chains if steps]
    ranks = np.full((len(chains), n_levels), n_levels, np.int64)
    for order, (least, steps) in zip(ranks, chains, strict=True):
        order[least], order[steps] = 0, np.arange(1, len(steps) + 1, dtype=np.int64)
    return ranks


def _orders_by_target(codes: Ints, targets: Floats, weights: Floats, n_classes: int) -> Ints:
    """Ranks of the levels by their mean, or by their rate of each of the commonest classes."""
    keys = [targets]
    if n_classes > 2:
        sizes = np.bincount(targets.astype(np.intp), weights)
        keys = [targets == k for k in np.argsort(-sizes, kind="stable")[:_MOST_CLASS_ORDERS]]
    sums = np.array([np.bincount(codes, weights * key) for key in keys])
    means = sums / np.bincount(codes, weights)
    return means.round(12).argsort(axis=1, kind="stable").argsort(axis=1)


def check_size(n_rows: int, n_orderings: int) -> None:
    """Refuse lists that would take too much memory."""
    if n_rows * n_orderings > MOST_CELLS:
        raise ValueError(
            f"An optimal tree takes at most {MOST_CELLS:,} rows times orders of them (one for a "
            "number, two with gaps, up to 35 for a category). Use a sample of the rows, or fewer "
            "columns."
        )


def _orders_of(distinct: Floats, is_category: bool) -> Ints:
    """Ranks of a feature's distinct values, in each order that holds some of its splits."""
    order = np.arange(len(distinct), dtype=np.int64)
    if len(distinct) < 2:
        return order[None][:0]
    if is_category:
        return covering_orders(len(distinct))
    has_gaps = len(distinct) > 2 and np.isnan(distinct[-1])
    return np.array([order, np.roll(order, -1)]) if has_gaps else order[None]  # gaps last and first


def least_orderings(sample: Floats, n_levels: Ints) -> int:
    """How many orderings a table has at least, from some of its rows."""
    total = 0
    for column, levels in zip(sample, n_levels, strict=True):
        distinct = np.unique(column)
        total += (
            len(_orders_of(distinct, levels > 0)) if levels < MOST_LEVELS else len(distinct) > 1
        )
    return total


def make_orderings(
    values: Floats,
    n_levels: Ints,
    targets: Floats,
    weights: Floats,
    n_classes: int,
    check: Callable[[], None],
) -> Orderings:
    """The orderings of some features, shaped (features, rows). `check` may raise to stop this."""
    lists = list[Ints]()
    features = list[int]()
    partly = []
    rows = np.arange(values.shape[1], dtype=np.int64)
    for feature, column in enumerate(values):
        check()
        distinct, codes = np.unique(column, return_inverse=True)
        if n_levels[feature] and len(distinct) > MOST_LEVELS:
            orders = _orders_by_target(codes, targets, weights, n_classes)
            partly.append(feature)
        else:
            orders = _orders_of(distinct, n_levels[feature] > 0)
        for order in orders:
            check_size(len(rows), len(lists) + 1)
            check()
            lists.append(np.sort(order.astype(np.int64)[codes] << RANK_SHIFT | rows))
            features.append(feature)
    return Orderings(np.array(lists or [rows]), features or [0], partly)
