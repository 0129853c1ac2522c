"""Leaves that hold the value of a custom criterion.

A saved model lacks the criterion's functions. Such leaves still predict, and can be read and drawn.
Whatever judges rows raises an error that asks for the criterion.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import Dataset, relative
from treejit.model.custom_criterion import (
    WITHOUT_FUNCTIONS,
    CustomCriterion,
    call_each,
    require_loss,
    row_losses,
    row_statistics,
    values_of,
)
from treejit.model.leaves.base import Leaves, Score, other_prediction
from treejit.model.leaves.intervals import NORMAL_REACH, Estimate, sum_by_group
from treejit.model.leaves.losses import NUMBER_LOSSES, ImportanceLoss, Loss, SquaredLoss
from treejit.model.leaves.mean import Mean

_PRUNING = "Pruning on held-out rows, or by cross-validation,"
_NUDGE = 2.0**-26  # of a sum, to find how a value follows the sum


def _required(criterion: CustomCriterion | None) -> CustomCriterion:
    if criterion is None:
        raise ValueError(WITHOUT_FUNCTIONS)
    return criterion


class CustomLoss(Loss):
    """The `loss` function of a custom criterion."""

    name = "loss"
    can_be_negative = True

    def __init__(self, criterion: CustomCriterion, purpose: str) -> None:
        self._criterion = criterion
        self._purpose = purpose  # for the error, if the criterion has no loss

    def require(self, purpose: str) -> None:
        require_loss(self._criterion, purpose)

    def outcomes(self, data: Dataset) -> Floats:
        return row_statistics(self._criterion, data.targets, data.weights)

    def of_rows(self, predicted: Floats, outcomes: Floats) -> Floats:
        return row_losses(self._criterion, outcomes, predicted.ravel(), self._purpose)

    def of_votes(self, leaves: Leaves, raw_predictions: Floats, outcomes: Floats) -> Floats:
        """Each row's loss, with NaN where there is none, as of a rate of 0 in a tiny leaf."""
        weights = np.ones(len(outcomes))
        losses = call_each(self._criterion, "loss", weights, outcomes, raw_predictions[:, 0])
        return np.where(np.isfinite(losses), losses, np.nan)


class CustomImportanceLoss(ImportanceLoss):
    """Permutation importance as the rise in a custom criterion's mean loss."""

    def __init__(self, criterion: CustomCriterion, data: Dataset) -> None:
        self._loss = CustomLoss(criterion, "importances(X, y)")
        self._statistics = self._loss.outcomes(data)

    def outcomes(self, rows: slice) -> Floats:
        return self._statistics[rows]

    def total(self, raw_predictions: Floats, outcomes: Floats, weights: Floats) -> float:
        has_weight = weights > 0.0
        losses = self._loss.of_rows(raw_predictions[has_weight], outcomes[has_weight])
        return np.einsum("i,i", weights[has_weight], losses)

    def baseline(self, outcomes: Floats, weights: Floats, mean_outcome: Floats) -> float:
        return weights.sum()


class CustomMean(Mean):
    """Leaves whose custom value predicts y, as Tweedie's does. Rows are judged by their mean."""

    name = "custom mean"
    has_signed_impurity = True

    @property
    def value_name(self) -> str:
        return self.origin.custom_value_name

    @property
    def estimate_name(self) -> str:
        return "mean"

    @property
    def losses(self) -> dict[str, Loss]:
        return NUMBER_LOSSES

    @property
    def loss(self) -> Loss:
        return CustomLoss(_required(self.custom_criterion), _PRUNING)

    @property
    def sizing_loss(self) -> Loss | None:
        return SquaredLoss() if _required(self.custom_criterion).loss is None else self.loss

    @property
    def report_loss(self) -> Loss:
        return SquaredLoss()


class CustomValue(Leaves):
    """Leaves whose custom value is not y, such as a hazard. Only the criterion can read y."""

    name = "custom value"
    predicts_y = False
    has_signed_impurity = True
    judged_by = "loss"
    importance_name = "rise in mean loss"

    @property
    def _criterion(self) -> CustomCriterion:
        return _required(self.custom_criterion)

    @property
    def value_name(self) -> str:
        return self.origin.custom_value_name

    def check_criterion(self, criterion: CustomCriterion | None) -> None:
        criterion = _required(criterion)
        if criterion.predicts != self.value_name:
            raise ValueError(other_prediction(criterion))

    @property
    def losses(self) -> dict[str, Loss]:
        return {}

    @property
    def loss(self) -> Loss:
        return CustomLoss(self._criterion, _PRUNING)

    @property
    def sizing_loss(self) -> Loss | None:
        return self.loss if self.can_score else None

    @property
    def report_loss(self) -> Loss:
        return CustomLoss(self._criterion, "A report on such a y")

    def importance_loss(self, data: Dataset) -> ImportanceLoss:
        return CustomImportanceLoss(self._criterion, data)

    @property
    def can_score(self) -> bool:
        return self._criterion.loss is not None

    @property
    def score_name(self) -> str:
        return "score (minus the mean loss)"

    def score(self, predicted: NDArray[Any], y: Floats, weights: Floats | None) -> float:
        statistics = row_statistics(self._criterion, y, weights)
        weights = relative(weights, len(y))
        rows = np.flatnonzero(weights)
        loss = CustomLoss(self._criterion, "A score on such a y")
        losses = loss.of_rows(predicted[rows], statistics[rows])
        return -float(np.average(losses, weights=weights[rows]))

    def editor_scores(self, row_leaves: Ints, data: Dataset) -> list[Score]:
        score = self._score_at(row_leaves, data) if self.can_score else np.nan
        return [Score("Score", score, decimals=4)]

    def outcomes(self, y: Floats, weights: Floats | None, shown: Ints | int) -> Floats:
        return row_statistics(self._criterion, y, weights)

    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        """The criterion's value of each group, with a normal interval by the delta method."""
        # A row's terms are its weight, and then each of its weighted statistics.
        terms = np.vstack([weights, weights * outcomes.T])
        sums = np.array([sum_by_group(groups, n_groups, term) for term in terms])
        value = self._value_of(sums)
        influences = np.zeros(len(groups))
        for k, term in enumerate(terms):
            nudge = _NUDGE * sum_by_group(groups, n_groups, np.abs(term))
            nudged_sums = sums.copy()
            nudged_sums[k] += nudge
            slope = (self._value_of(nudged_sums) - value) / np.where(nudge, nudge, np.inf)
            influences += slope[groups] * term
        n_rows = sum_by_group(groups, n_groups, None)
        influences -= (sum_by_group(groups, n_groups, influences) / np.maximum(n_rows, 1))[groups]
        reach = NORMAL_REACH * np.sqrt(sum_by_group(groups, n_groups, influences**2))
        is_forbidden = ~np.isfinite(call_each(self._criterion, "cost", sums[0], sums[1:].T))
        reach[(n_rows < 2) | is_forbidden] = np.nan
        return Estimate(value, value - reach, value + reach)

    def _value_of(self, sums: Floats) -> Floats:
        """Each group's value, from a line of weights and a line for each statistic."""
        return values_of(self._criterion, sums[0], sums[1:].T)

    def values_at_nodes(self, row_leaves: Ints, y: Floats, weights: Floats) -> Floats:
        terms = np.vstack([weights, weights * self.outcomes(y, weights, 0).T])
        return self._value_of(np.array([self.tree.sums_by_node(row_leaves, x) for x in terms]))

    def best_constants(self, data: Dataset) -> dict[str, float]:
        weights = data.relative_weights
        sums = np.append(weights.sum(), weights @ self.outcomes(data.targets, data.weights, 0))
        return {self.value_name: float(self._value_of(sums[:, None])[0])}
