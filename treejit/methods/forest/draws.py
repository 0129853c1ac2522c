"""Choosing a forest's sampler: how many rows each tree draws, and how heavy a row may be.

Out-of-bag results need every row to be left out of some trees. So the number of draws is limited,
and a very heavy row is drawn less often than its weight says, but weighs more when it is drawn.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Ints
from treejit.data import Dataset
from treejit.data.messages import warn
from treejit.data.weights import split_weights, weight_cap
from treejit.methods.forest.plan import ForestPlan
from treejit.model import Tree
from treejit.model.sampler import BootstrapSampler, GroupSampler, Sampler

MAX_DRAWS = 2**31 - 1
NO_DRAWS = "The draws are not kept by for_output, a weighted Dask fit, or assigning estimators_."
_FEW_ROWS = 10
#: Every row must have at least this chance of being left out of a tree.
_LEAST_LEFT_OUT = 0.1
#: A draw that breaks that rule is changed to give this chance. With less, the heavy rows have so
#: few out-of-bag trees that their predictions rank lower than those of other rows.
_AIMED_LEFT_OUT = 0.25


class RowWeights(NamedTuple):
    """What a sampler's size depends on of the rows' weights, which may lie on several machines."""

    n_positive: int
    heaviest: float
    total: float
    #: Given a cap: the sum of the weights under the cap, and the number of other rows.
    split_at: Callable[[float], tuple[float, int]]


def choose_sampler(
    plan: ForestPlan, tree_numbers: range, seed: int, data: Dataset, groups: Ints | None
) -> Sampler:
    """The sampler for some new trees of a forest, whose rows are in memory."""
    n_rows = data.matrix.n_rows
    if not plan.bootstrap:
        return Sampler(tree_numbers, seed, n_rows)
    weights = None if data.weights is None else data.weights.copy()
    options: dict[str, Any] = {"weights": weights, "balances_classes": plan.balances_classes}

    if groups is not None:
        n_groups = len(np.unique(groups if weights is None else groups[weights > 0.0]))
        if n_groups < 2:
            raise ValueError("groups must have at least two groups, so that trees can differ.")
        n_draws = count_draws(plan.max_samples, n_groups, n_groups, n_groups)
        return GroupSampler(tree_numbers, seed, n_rows, n_draws, groups=groups, **options)
    if weights is None:
        n_draws = count_draws(plan.max_samples, n_rows, n_rows, n_rows)
        return BootstrapSampler(tree_numbers, seed, n_rows, n_draws, **options)

    heaviest = float(weights.max())
    relative = data.relative_weights  # in which the heaviest row weighs 1
    row_weights = RowWeights(
        n_positive=int(np.count_nonzero(relative)),
        heaviest=1.0,
        total=float(relative.sum()),
        split_at=partial(split_weights, relative),
    )
    # A share of the total exposure would depend on the unit of exposure.
    total = n_rows if data.exposure else heaviest * row_weights.total
    n_draws = count_draws(plan.max_samples, n_rows, row_weights.n_positive, total)
    n_draws, cap = capped_draws(n_draws, row_weights, plan.max_samples)
    if cap is not None:
        cap *= heaviest
    return BootstrapSampler(tree_numbers, seed, n_rows, n_draws, cap=cap, **options)


def count_draws(max_samples: float | None, n_units: int, n_with_weight: int, total: float) -> int:
    """How many rows or groups each tree draws. A fractional `max_samples` is a share of `total`."""
    wanted = max_samples or n_units
    if isinstance(wanted, float):
        wanted *= total
    if wanted > _most_draws(n_with_weight, _LEAST_LEFT_OUT):
        wanted = _most_draws(n_with_weight, _AIMED_LEFT_OUT)
    return max(int(min(wanted, MAX_DRAWS)), 1)


def capped_draws(
    n_draws: int, weights: RowWeights, max_samples: float | None
) -> tuple[int, float | None]:
    """The number of draws, and the cap on weights, that let the heaviest rows be left out too.

    The draws that the heavy rows lose are dropped, so that the light rows stay as rare as their
    weights say. But half of all the draws are kept, or all of them if `max_samples` was given.
    """
    if weights.n_positive == 1:
        return n_draws, None
    if weights.heaviest <= _most_chance(n_draws, _LEAST_LEFT_OUT) * weights.total:
        return n_draws, None
    wanted = float(n_draws)
    if max_samples is None:
        cap = _most_chance(n_draws, _AIMED_LEFT_OUT) * weights.total
        light_sum, n_heavy = weights.split_at(cap)
        wanted *= max((light_sum + n_heavy * cap) / weights.total, 0.5)
    most_draws = _most_draws(weights.n_positive, _AIMED_LEFT_OUT)
    n_draws = max(int(min(math.ceil(wanted), most_draws)), 1)
    most_chance = _most_chance(n_draws, _AIMED_LEFT_OUT)
    return n_draws, weight_cap(weights.split_at, weights.heaviest, most_chance)


def _most_draws(n_units: int, left_out: float) -> float:
    """How many draws, with equal chances, give each unit this chance of being left out."""
    return math.log(left_out) / math.log1p(-1 / n_units) if n_units > 1 else 1.0


def _most_chance(n_draws: int, left_out: float) -> float:
    """The chance in one draw that gives a row this chance of being left out of all the draws."""
    return -math.expm1(math.log(left_out) / n_draws)


def warn_of_small_draws(
    trees: list[Tree], n_rows: int, n_draws: int, max_samples: float | None
) -> None:
    """Warn if the trees grew on a handful of the rows, or on far fewer than a share suggests."""
    if max_samples is None:
        return
    n_distinct = int(np.median([tree.n_rows[0] for tree in trees]))
    n_expected = max_samples * n_rows if isinstance(max_samples, float) else 0.0
    is_far_below = 10 * (n_draws + 1) < n_expected
    if not is_far_below and n_distinct >= min(_FEW_ROWS, n_rows / 4):
        return
    if n_draws + 1 < n_expected:
        cause = (
            f"max_samples={max_samples} is a share of the total weight, which is small. Rescale "
            "the weights to a mean of 1, or give max_samples as a number of rows."
        )
    else:
        cause = (
            f"Raise max_samples={max_samples}: an integer is a number of rows, and a float a share."
        )
    warn([f"Each tree grew on about {n_distinct:,} of the {n_rows:,} rows. {cause}"])
