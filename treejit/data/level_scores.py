"""Judging a column of many levels out of sample, as `category_penalty="auto"` does.

A search among the subsets of a thousand levels finds a large gain even in noise. So such a column
gets a *score* for each level: the level's mean *response*, shrunk towards the mean of all rows.
A response is y itself, or a number that stands for y, such as 1 for the rows of one class. Scores
are in standard deviations of the response, so an average level, and a new one, score 0.

A tree splits on the score, and so still sends a set of levels each way. But a row's own y is part
of its level's score, and a tree would learn to trust that. So the tree is grown on *cross-fitted*
scores: the rows are dealt into folds, and each row gets the score that the other folds give.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from treejit._jit import Floats, Ints
from treejit.data.feature import Feature
from treejit.data.matrix import Matrix
from treejit.data.readings.levels import scores_of_codes
from treejit.data.schema import Schema

_FEW_LEVELS = 32
_ROWS_PER_LEVEL = 100  # with so many, a level's own mean is reliable, and subsets do better
_N_FOLDS = 5
_BLUR = 0.5
_MOST_SCORES = 8  # of one column
_CHANCE_OF_NOISE = 0.02  # that a column of random levels is kept
_STEP = 2.0**-16  # scores are multiples of this, so that rounding does not order equal levels
_LEAST_AGREEMENT = 0.5  # a correlation


def many_level_columns(schema: Schema, n_rows: int) -> list[int]:
    """Return the positions of the categories that have too many levels for so many rows."""
    most_levels = max(_FEW_LEVELS, n_rows / _ROWS_PER_LEVEL)
    mains = schema.features[: schema.n_columns]
    return [i for i, feature in enumerate(mains) if feature.n_unordered_levels > most_levels]


class _Column:
    """One column's levels in the rows that count, each row in a fold."""

    def __init__(self, codes: Floats, n_levels: int, weights: Floats, groups: Ints | None) -> None:
        """Take each row's code, which is `n_levels` if unseen and NaN if missing."""
        self._codes = codes
        self._n_levels = n_levels
        self._rows = np.flatnonzero((weights > 0.0) & (codes < n_levels))
        self._levels = codes[self._rows].astype(np.intp)
        self._weights = weights[self._rows]
        self._groups = None if groups is None else groups[self._rows]
        self._cells = self._folds() * n_levels + self._levels
        self._weight_by_cell = self._sum_by_cell(self._weights)

    def _folds(self) -> Ints:
        """Return each row's fold. A group stays whole, or else each level is spread evenly."""
        if self._groups is not None:
            return np.unique(self._groups, return_inverse=True)[1] % _N_FOLDS
        by_level = np.argsort(self._levels.astype(np.uint16), kind="stable")
        folds = np.empty(len(by_level), np.intp)
        folds[by_level] = np.arange(len(by_level), dtype=np.int64) % _N_FOLDS
        return folds

    def _sum_by_cell(self, amounts: Floats) -> Floats:
        """Return the rows' amounts, summed and shaped (folds, levels)."""
        sums = np.bincount(self._cells, amounts, _N_FOLDS * self._n_levels)
        return sums.astype(np.float64).reshape(_N_FOLDS, -1)

    def score(self, response: Floats) -> "_Scored":
        """Score the levels by one response, which has a number for each row of the table."""
        standard = _standardised(response[self._rows], self._weights)
        weighted = standard * self._weights
        sum_by_cell = self._sum_by_cell(weighted)
        sums = sum_by_cell.sum(axis=0)
        weights = self._weight_by_cell.sum(axis=0)
        prior_weight = self._prior_weight(weighted, sums, weights)

        scores = _rounded(sums / (weights + prior_weight))
        other_weights = np.maximum(weights - self._weight_by_cell, 0.0)
        by_other_folds = _rounded((sums - sum_by_cell) / (other_weights + prior_weight))
        cross_fitted = by_other_folds.take(self._cells)
        # The rows that do not count are out of sample already.
        values = scores_of_codes(scores, self._codes)
        values[self._rows] = self._blurred(cross_fitted, scores)
        return _Scored(scores, values, self._evidence(weighted * cross_fitted))

    def _blurred(self, cross_fitted: NDArray[np.float32], scores: NDArray[np.float32]) -> Any:
        """Add to each row's score some noise, of half the spread among its level's folds.

        Within one level, the fold with the highest responses gets the lowest score. A deep tree
        could learn that, and its out-of-bag score would then be too good.
        """
        squares = (cross_fitted - scores.take(self._levels)).astype(np.float64) ** 2
        sizes = np.bincount(self._levels, minlength=self._n_levels)
        variances = np.bincount(self._levels, squares, self._n_levels) / np.maximum(sizes, 1)
        spreads = np.where(sizes > 1, np.sqrt(variances), 0.0)
        noise = math.sqrt(12.0) * (np.random.default_rng(0).random(len(cross_fitted)) - 0.5)
        return cross_fitted + _rounded(_BLUR * spreads.take(self._levels) * noise)

    def _prior_weight(self, weighted: Floats, sums: Floats, weights: Floats) -> float:
        """Return the weight of average rows to add to each level: its noise over its signal.

        The signal is the variance of the levels' true means. That is the mean product of the
        responses of two different rows of one level.
        """
        n_levels = self._n_levels
        is_met = weights > 0.0
        products = sums**2 - np.bincount(self._levels, weighted**2, n_levels)
        pair_weights = weights**2 - np.bincount(self._levels, self._weights**2, n_levels)
        covariance = (products[is_met] / weights[is_met]).sum()
        n_pairs = (pair_weights[is_met] / weights[is_met]).sum()
        if not (covariance > 0.0 and n_pairs > 1e-9 * weights.sum()):
            return math.inf
        signal = covariance / n_pairs
        noise = max(1.0 - signal, 0.01)  # the response's variance is 1
        return float(self._weights.mean() * noise / signal)

    def _evidence(self, products: Floats) -> float:
        """Return by how many standard errors the cross-fitted scores agree with the response."""
        if self._groups is not None:
            # A level's rows in one group are alike, and so count as one.
            _, units = np.unique(self._groups * self._n_levels + self._levels, return_inverse=True)
            products = np.bincount(units, products).astype(np.float64)
        variance = 2.0 * (products**2).sum()  # each pair of a level's rows is in two products
        return float(products.sum() / math.sqrt(variance)) if variance > 0.0 else 0.0


@dataclass(frozen=True, eq=False)
class _Scored:
    """What one response makes of one column."""

    scores: NDArray[np.float32]  # by level
    values: NDArray[np.float32]  # by row, cross-fitted
    evidence: float


def _standardised(response: Floats, weights: Floats) -> Floats:
    """Return a response with a weighted mean of 0 and a variance of 1; or zeros if constant."""
    if not len(response) or response.min() == response.max():
        return np.zeros(len(response))
    scaled = response / np.abs(response).max()  # so that no square overflows
    centred = scaled - np.average(scaled, weights=weights)
    spread = math.sqrt(np.average(centred**2, weights=weights))
    return centred / spread if spread else centred


def _rounded(scores: Floats) -> NDArray[np.float32]:
    return (np.round(scores / _STEP) * _STEP + 0.0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """The rows from which a schema's scores can be worked out, for all the rows or for a fold."""

    schema: Schema
    codes: dict[int, Floats]  # by the position of a column of many levels
    responses: Floats  # (responses, rows)
    weights: Floats  # of which the largest is 1
    groups: Ints | None

    def _column(self, position: int, weights: Floats) -> _Column:
        n_levels = len(self.schema.features[position].levels)
        return _Column(self.codes[position], n_levels, weights, self.groups)

    def judged(self) -> Self:
        """Return a copy whose schema has a scored feature for each response that a column tells.

        No tree will search the subsets of these columns, so a column without a score is not used.
        """
        least_evidence = -ndtri(_CHANCE_OF_NOISE / len(self.responses))
        features = list(self.schema.features)
        scored = {}
        for position in self.codes:
            main = replace(features[position], is_judged=True)
            features[position] = main
            column = self._column(position, self.weights)
            results = [column.score(response) for response in self.responses]
            by_evidence = np.argsort([-result.evidence for result in results], kind="stable")
            for response in sorted(by_evidence[:_MOST_SCORES].tolist()):
                if results[response].evidence >= least_evidence:
                    scored[len(features)] = results[response]
                    features.append(scored_feature(main, results[response].scores, response))
        judged = replace(self, schema=replace(self.schema, features=tuple(features)))
        vars(judged)["_of_all_rows"] = scored  # which need not be worked out again
        return judged

    def _scored(self, weights: Floats) -> dict[int, _Scored]:
        """Return what rows of these weights make of each scored feature, by its position."""
        columns = {position: self._column(position, weights) for position in self.codes}
        scored = {}
        for position in self.schema.scored:
            response = self.responses[self.schema.features[position].response]
            scored[position] = columns[self.schema.column_of[position]].score(response)
        return scored

    @cached_property
    def _of_all_rows(self) -> dict[int, _Scored]:
        return self._scored(self.weights)

    @property
    def agrees_with_schema(self) -> bool:
        """Whether these rows give about the scores that the schema holds."""
        features = self.schema.features
        if any(features[i].response >= len(self.responses) for i in self.schema.scored):
            return False  # as for one output of a model that had several
        for position, scored in self._of_all_rows.items():
            stored = np.array(self.schema.features[position].scores)
            lengths = np.linalg.norm(stored) * np.linalg.norm(scored.scores)
            if not stored @ scored.scores > _LEAST_AGREEMENT * lengths:
                return False
        return True

    def values(self, training_rows: Ints | None = None) -> dict[int, NDArray[np.float32]]:
        """Return each scored feature's cross-fitted values, by its position.

        Given `training_rows`, only those rows count, and the others get the scores that they give.
        """
        scored = self._of_all_rows
        if training_rows is not None:
            is_training = np.bincount(training_rows, minlength=len(self.weights)) > 0
            scored = self._scored(np.where(is_training, self.weights, 0.0))
        return {position: result.values for position, result in scored.items()}

    def applied_to(self, matrix: Matrix, training_rows: Ints | None = None) -> Matrix:
        """Return a view of the rows' matrix in which the scores are the cross-fitted `values`."""
        return matrix.with_values(self.values(training_rows))


def scored_feature(main: Feature, scores: Any, response: int) -> Feature:
    """Return the feature that reads a category as the scores of its levels."""
    return replace(
        main,
        kind="scored",
        main=main,
        is_judged=False,
        unseen_value=0.0,
        scores=tuple(np.asarray(scores, np.float64).tolist()),
        response=response,
    )
