"""Splitting criteria of your own, and two ready ones that are written the same way."""

import math
import numbers
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Table
from treejit.data.cells import factorize
from treejit.data.messages import examples, plain, quote, suggestion
from treejit.data.row_values import complete_column
from treejit.model.custom_criterion import CustomCriterion

__all__ = ["Criterion", "tweedie", "uplift"]


class Criterion(CustomCriterion):
    """A splitting criterion for regression trees and forests, written as a few small functions.

    A node sums its rows' statistics, each times its weight. A split is chosen to lower the summed
    cost of the nodes. `cost`, `value` and `loss` are compiled by Numba, so they may use numbers,
    loops, `math`, most of NumPy, and other such functions of yours.

    Parameters
    ----------
    statistics : function of (y)
        Returns a number, or a row of numbers, for each training row. `y` is an array of floats,
        with one column for each target if there are several. Rows without weight are left out. If
        the function has a parameter `sample_weight`, it is given the remaining rows' weights.
        Held-out rows are passed in a separate call. A node whose rows have equal statistics is
        pure.
    cost : function of (weight, sums)
        A node's cost, which may be negative. An infinite cost forbids the node.
    value : function of (weight, sums)
        What the node predicts: one number. The value also orders the levels of a category.
    loss : function of (weight, sums, value), optional
        The loss of a prediction on some held-out rows, which must be a sum over those rows. Pruning
        on held-out rows or by cross-validation needs `loss`, and so does `score` unless it is R².
    predicts : str, default="value"
        What pictures and tables call the value. With "value" or "mean" and one column of `y`, it
        is taken to predict `y`, and `score` is R². Otherwise `score` is minus the mean `loss`.
    name : str, optional
        What an estimator's `repr` calls the criterion.

    Examples
    --------
    >>> import numpy as np
    >>> import treejit as tj
    >>> gamma = tj.Criterion(
    ...     statistics=lambda y: np.column_stack([y, np.log(y)]),
    ...     cost=lambda weight, sums: weight * np.log(sums[0] / weight) - sums[1],
    ...     value=lambda weight, sums: sums[0] / weight,
    ... )
    >>> tree = tj.DecisionTreeRegressor(criterion=gamma, max_depth=1)
    >>> tree.fit([[1], [2], [3], [4]], [1, 2, 50, 200]).predict([[0], [5]]).tolist()
    [1.5, 125.0]
    """


class _Tweedie(Criterion):
    """A deviance under which no leaf may predict zero."""

    _has_floor = True


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Uplift(Criterion):
    """A criterion for a trial, whose y holds each row's outcome and the label of its arm."""

    control: Hashable

    def _as_numbers(self, columns: list[Any], table: Table) -> list[Any]:
        """Return the columns of y, with the arms as 1 for treated rows and 0 for controls."""
        if len(columns) != 2:
            raise ValueError(
                "uplift() needs y of two columns: first the outcome, and then each row's arm."
            )
        arms = complete_column(columns[1], table)
        codes, labels = factorize(arms)
        is_treated = np.array([label != self.control for label in labels])
        if is_treated.sum() > 1:
            raise ValueError(
                f"uplift() needs y of two columns: first the outcome, and then one of two arms, of "
                f"which control={quote(self.control)}{suggestion(self.control, labels)} is one. "
                f"The second column holds {examples(labels, 5)}. Name the control arm with "
                "control=, and keep one treatment."
            )
        treated = pd.Series(is_treated[codes], index=table.index, dtype=float, name=arms.name)
        return [columns[0], treated]


def tweedie(power: float) -> Criterion:
    """Return half the Tweedie deviance, for amounts whose variance is a power of their mean.

    Leaves hold means. From a power of 1 up, a leaf whose rows are all zero predicts a hundredth of
    the lowest mean above it.

    Parameters
    ----------
    power : 0, or a number of at least 1
        Squared error is 0, Poisson 1 and Gamma 2. A power between 1 and 2 suits amounts that are
        often zero, such as insurance claims. From 2 up, `y` must be positive.

    Returns
    -------
    Criterion
        For the `criterion` of a regression tree or forest.

    Examples
    --------
    >>> import treejit as tj
    >>> tree = tj.DecisionTreeRegressor(criterion=tj.criteria.tweedie(2), max_depth=1)
    >>> tree.fit([[1], [2], [3], [4]], [1, 2, 50, 200]).predict([[0], [5]]).tolist()
    [1.5, 125.0]
    """
    if not isinstance(power, numbers.Real) or not (power == 0 or 1 <= float(power) < math.inf):
        raise ValueError(f"power must be 0, or a number of at least 1; not {power!r}.")
    p = float(power)
    if abs(power - round(power)) < 1e-5:  # so near to 1 or 2, the loss would divide by almost zero
        p = float(round(power))

    # The sums are of y, and of the part of the deviance that depends on y alone.
    def loss(weight: float, sums: Any, mean: float) -> float:
        scale = mean ** (1 - p)
        slope = np.log(mean) if p == 1 else scale / (1 - p)
        level = np.log(mean) if p == 2 else mean * scale / (2 - p)
        return sums[1] - sums[0] * slope + weight * level

    def statistics(y: Any) -> Any:
        if y.ndim > 1 or (p >= 1 and y.min() < 0) or (p >= 2 and y.min() == 0):
            if p >= 2:
                allowed = "positive numbers"
            elif p >= 1:
                allowed = "non-negative numbers"
            else:
                allowed = "numbers"
            raise ValueError(f"tweedie({p:g}) needs y of one column of {allowed}.")
        # This term makes the loss zero for a prediction that equals y.
        constant = np.where(y, -loss(1.0, (y, 0.0), y), 0.0)
        return np.column_stack([y, constant])

    def value(weight: float, sums: Any) -> float:
        return sums[0] / weight

    def cost(weight: float, sums: Any) -> float:
        if p != 0 and sums[0] == 0:  # every y is zero, and so is the deviance
            return 0.0
        return loss(weight, sums, sums[0] / weight)

    criterion_class = Criterion if p == 0 else _Tweedie
    name = f"tweedie({repr(p).removesuffix('.0')})"
    return criterion_class(statistics, cost, value, loss, predicts="mean", name=name)


def uplift(control: Hashable = 0) -> Criterion:
    """Return a criterion that finds how a randomised treatment's effect differs among rows.

    `y` has two columns: the outcome, and the row's arm, which is one of two labels. Every row must
    have had the same chance of treatment. A leaf's effect is the treated rows' mean less the
    controls', and splits spread the leaves' effects as widely as they can about the overall one.
    That exaggerates the effects, so `refit` on other rows for honest estimates.

    The statistics use the weighted mean outcome and treated share of all the rows in a call, so
    held-out rows too must hold both treated rows and controls.

    Parameters
    ----------
    control : label, default=0
        The label of the control arm. Rows with the other label were treated.

    Returns
    -------
    Criterion
        For the `criterion` of a regression tree or forest.

    Examples
    --------
    >>> import treejit as tj
    >>> tree = tj.DecisionTreeRegressor(criterion=tj.criteria.uplift(), max_depth=1)
    >>> y = [[5, 0], [5, 1], [2, 0], [9, 1]]
    >>> tree.fit([[1], [2], [3], [4]], y).predict([[0], [5]]).tolist()
    [0.0, 7.0]
    """
    if not pd.api.types.is_hashable(control) or pd.isna(control) is True:
        raise ValueError(f"control must be the label of one arm, not {quote(control)}.")
    control = plain(control)

    def statistics(y: Any, sample_weight: Any) -> Any:
        weights = sample_weight / sample_weight.max()
        outcome = y[:, 0] - np.average(y[:, 0], weights=weights)
        treated = y[:, 1]
        chance = np.average(treated, weights=weights)
        if chance in (0, 1):
            raise ValueError("uplift() needs both treated rows and controls; these are all of one.")
        # The mean of this "transformed outcome" over any set of rows estimates their effect.
        contrast = (treated - chance) / (chance * (1 - chance))
        overall = np.full(len(y), np.average(outcome * contrast, weights=weights))
        transformed = (outcome - overall * (treated - chance)) * contrast + overall
        untreated = 1 - treated
        return np.column_stack(
            [treated, untreated, outcome * treated, outcome * untreated, transformed, overall]
        )

    def effect(weight: float, sums: Any) -> float:
        treated_mean = sums[2] / sums[0]
        control_mean = sums[3] / sums[1]
        return treated_mean - control_mean

    def cost(weight: float, sums: Any) -> float:
        has_both_arms = sums[0] > 0 and sums[1] > 0
        if not has_both_arms:
            return np.inf
        overall_effect = sums[5] / weight
        return -weight * (effect(weight, sums) - overall_effect) ** 2

    def loss(weight: float, sums: Any, value: float) -> float:
        """Return the squared error from the transformed outcomes, less a constant."""
        return weight * value**2 - 2 * value * sums[4]

    name = "uplift()" if control == 0 else f"uplift(control={control!r})"
    return _Uplift(statistics, cost, effect, loss, predicts="effect", name=name, control=control)
