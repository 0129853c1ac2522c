"""The usual scorers, on rows that have been read once. Each gives what scikit-learn's does."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from treejit._jit import Floats, Ints
from treejit.data import Table
from treejit.data.targets import output_columns, read_outputs
from treejit.data.weights import read_weights
from treejit.methods.search.votes import Votes
from treejit.model import Model
from treejit.model.leaves.scores import r_squared_of_each
from treejit.model.rows import read_outcomes

_LEAST_CHANCE = np.finfo(np.float64).eps  # to which the log loss raises a probability


class ScoredRows:
    """The targets of some rows, and the scores that a family's votes earn on them."""

    def __init__(self, model: Model, table: Table, y: Any, sample_weight: Any) -> None:
        self._leaves = model.leaves
        self._target = model.target
        self._outcomes = read_outcomes(model, table, y, sample_weight)
        self._exposure = model.schema.read_exposure(table)
        self._weights = read_weights(sample_weight, table)
        self._y = read_outputs(model.targets, output_columns(model.targets, y), table)

    # Which scorers apply. In any other case, scikit-learn's scorer has a warning or an error.

    @property
    def has_classes(self) -> bool:
        """Whether y holds classes."""
        return self._target.n_classes > 0

    @cached_property
    def has_every_class(self) -> bool:
        """Whether the rows that count have each class of the fit, and no row has another class."""
        if self._target.n_classes < 2 or self._y.min() < 0:
            return False
        return bool(np.bincount(self._labels, self._weights, self._target.n_classes).all())

    @property
    def has_both_classes(self) -> bool:
        """Whether the fit had two classes, and the rows have the same two."""
        return self._target.n_classes == 2 and self.has_every_class

    @property
    def has_zeros_and_ones(self) -> bool:
        """Whether the two classes are 0 and 1, so that the second needs no naming as positive."""
        return self.has_both_classes and self._target.labels == [0, 1]

    @property
    def has_numbers(self) -> bool:
        """Whether the model predicts y, which holds numbers."""
        return not self.has_classes and self._leaves.predicts_y

    @property
    def has_counts(self) -> bool:
        """Whether y holds numbers, none of them negative."""
        return self.has_numbers and bool(self._y.min() >= 0.0)

    # The scores, one for each setting, of which more is better.

    def usual(self, votes: Votes) -> Floats:
        """The estimator's own `score`: the accuracy, minus the mean cost, or R²."""
        leaves = self._leaves
        counts_rows_alike = self._weights is None and self._exposure is None
        if counts_rows_alike and leaves.score_name == "accuracy":
            return self.accuracy(votes)
        if counts_rows_alike and leaves.score_name == "R²":
            return self.r_squared(votes)
        return np.array([leaves.score_rows(codes, self._outcomes) for codes in self._codes(votes)])

    def accuracy(self, votes: Votes) -> Floats:
        """The share of the rows that are classed rightly."""
        return self._mean(self._codes(votes)[:, :, 0] == self._labels)

    def log_loss(self, votes: Votes) -> Floats:
        """The mean logarithm of the probability of each row's class."""
        chances = np.take_along_axis(votes.raw_predictions, self._labels[None, :, None], 2)[:, :, 0]
        return self._mean(np.log(chances.clip(_LEAST_CHANCE, 1.0 - _LEAST_CHANCE)))

    def brier(self, votes: Votes) -> Floats:
        """Minus the mean squared error of the second class's probability."""
        chances = votes.raw_predictions[:, :, 1]
        # The mean of the two classes' errors rounds as scikit-learn's does, and so ties alike.
        errors = (self._y - chances) ** 2 + ((1.0 - self._y) - (1.0 - chances)) ** 2
        return -0.5 * self._mean(errors)

    def area_under_roc(self, votes: Votes) -> Floats:
        """The chance that a row of the second class ranks above a row of the first."""
        return np.array([self._area(shares[:, 1]) for shares in votes.raw_predictions])

    def _area(self, chances: Floats) -> float:
        """Return the area under the ROC curve of the rows' chances of the second class."""
        order = np.argsort(-chances)
        ordered = chances.take(order)
        last_of_each = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]), len(order) - 1)
        is_event = self._y.take(order)
        weights = 1.0 if self._weights is None else self._weights.take(order)
        hits = (weights * is_event).cumsum().take(last_of_each)
        false_alarms = (weights * (1.0 - is_event)).cumsum().take(last_of_each)
        # Leaving out the points inside straight stretches rounds as scikit-learn does.
        is_kept = np.ones(len(hits), np.bool_)
        is_kept[1:-1] = (np.diff(hits, 2) != 0.0) | (np.diff(false_alarms, 2) != 0.0)
        heights = np.append(0.0, hits[is_kept]) / hits[-1]
        places = np.append(0.0, false_alarms[is_kept]) / false_alarms[-1]
        return float((np.diff(places) * (heights[1:] + heights[:-1]) / 2.0).sum())

    def r_squared(self, votes: Votes) -> Floats:
        """The share of the variance of y that the predictions account for."""
        return r_squared_of_each(self._predicted(votes), self._y, self._weights)

    def squared_error(self, votes: Votes) -> Floats:
        """Minus the mean squared error."""
        return -self._mean((self._y - self._predicted(votes)) ** 2)

    def root_squared_error(self, votes: Votes) -> Floats:
        """Minus the root of the mean squared error."""
        return -np.sqrt(-self.squared_error(votes))

    def absolute_error(self, votes: Votes) -> Floats:
        """Minus the mean absolute error."""
        return -self._mean(np.abs(self._y - self._predicted(votes)))

    def poisson_deviance(self, votes: Votes) -> Floats:
        """Minus the mean Poisson deviance. Raises ValueError if a prediction is not positive."""
        predicted = self._predicted(votes)
        if predicted.min() <= 0.0:
            raise ValueError("The Poisson deviance needs predictions above zero.")
        return -self._mean(2.0 * (xlogy(self._y, self._y / predicted) - self._y + predicted))

    @cached_property
    def _labels(self) -> Ints:
        return self._y.astype(np.int64)

    def _codes(self, votes: Votes) -> NDArray[Any]:
        """Return the codes of the predictions, shaped (settings, rows, 1)."""
        n_settings, n_rows, width = votes.deciding.shape
        codes = self._leaves.codes(votes.deciding.reshape(-1, width))
        return codes.reshape(n_settings, n_rows, 1)

    def _predicted(self, votes: Votes) -> Floats:
        rates = votes.raw_predictions[:, :, 0]
        return rates if self._exposure is None else rates * self._exposure

    def _mean(self, values: NDArray[Any]) -> Floats:
        """Return each setting's mean over the rows."""
        return np.average(np.ascontiguousarray(values), axis=1, weights=self._weights)


class Metric(NamedTuple):
    """A scorer that can work from votes."""

    score: Callable[[ScoredRows, Votes], Floats]
    applies: Callable[[ScoredRows], bool]


#: By scikit-learn's name for the scorer. None is the estimator's own `score`.
METRICS: dict[str | None, Metric] = {
    None: Metric(ScoredRows.usual, lambda rows: True),
    "accuracy": Metric(ScoredRows.accuracy, attrgetter("has_classes")),
    "roc_auc": Metric(ScoredRows.area_under_roc, attrgetter("has_both_classes")),
    "neg_log_loss": Metric(ScoredRows.log_loss, attrgetter("has_every_class")),
    "neg_brier_score": Metric(ScoredRows.brier, attrgetter("has_zeros_and_ones")),
    "r2": Metric(ScoredRows.r_squared, attrgetter("has_numbers")),
    "neg_mean_squared_error": Metric(ScoredRows.squared_error, attrgetter("has_numbers")),
    "neg_root_mean_squared_error": Metric(ScoredRows.root_squared_error, attrgetter("has_numbers")),
    "neg_mean_absolute_error": Metric(ScoredRows.absolute_error, attrgetter("has_numbers")),
    "neg_mean_poisson_deviance": Metric(ScoredRows.poisson_deviance, attrgetter("has_counts")),
}
