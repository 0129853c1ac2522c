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
from treejit.data.level_cells import LevelCells, standardised
from treejit.data.matrix import Matrix
from treejit.data.schema import Schema

_FEW_LEVELS = 32
_ROWS_PER_LEVEL = 100  # with so many, a level's own mean is reliable, and subsets do better
_MOST_SCORES = 8  # of one column
_CHANCE_OF_NOISE = 0.02  # that a column of random levels is kept
_FINEST_STEP = 2.0**-12  # between two scores, so that rounding does not order equal levels
#: The `response` of a feature whose levels all score 0, so that a split can only ask for gaps.
GAPS_ONLY = -1
_LEAST_AGREEMENT = 0.5  # a correlation


def many_level_columns(schema: Schema, n_rows: int) -> list[int]:
    """Return the positions of the categories that have too many levels for so many rows."""
    most_levels = max(_FEW_LEVELS, n_rows / _ROWS_PER_LEVEL)
    return [
        position
        for position, feature in enumerate(schema.main_features)
        if feature.levels and feature.n_unordered_levels > most_levels
    ]


class _Column:
    """One column's rows, with their numbers and weights by fold and level."""

    def __init__(self, codes: Floats, n_levels: int, weights: Floats, groups: Ints | None) -> None:
        """Take each row's code, which is `n_levels` if unseen and NaN if missing."""
        self.cells = LevelCells(codes, n_levels, weights, groups)
        self._rows_by_cell, self._weight_by_cell, squares = self.cells.sums(self.cells.weights)
        self._squared_weights = squares.sum(axis=0)  # by level

    def score(self, response: Floats) -> "_LevelScores":
        """Score the levels by one response, which has a number for each row of the table."""
        weighted = standardised(response, self.cells.weights) * self.cells.weights
        _, sum_by_cell, squares_by_cell = self.cells.sums(weighted)
        sums = sum_by_cell.sum(axis=0)
        weights = self._weight_by_cell.sum(axis=0)
        prior_weight = self._prior_weight(sums, squares_by_cell.sum(axis=0), weights)

        scores = sums / (weights + prior_weight)
        other_weights = np.maximum(weights - self._weight_by_cell, 0.0)
        by_other_folds = (sums - sum_by_cell) / (other_weights + prior_weight)

        # The evidence is the sum of each row's response times its cross-fitted score.
        agreement = (sum_by_cell * by_other_folds).sum()
        variance = (squares_by_cell * by_other_folds**2).sum()
        if self.cells.groups is not None:  # a level's rows in one group are alike, so count as one
            products = weighted * self.cells.by_row(by_other_folds, 0.0, 0.0)
            variance = (self.cells.sums_by_group_and_level(products) ** 2).sum()
        variance *= 2.0  # each pair of a level's rows is in two of those products
        evidence = agreement / math.sqrt(variance) if variance > 0.0 else 0.0

        step = self._resolution(scores, by_other_folds)
        return _LevelScores(
            self.cells, _rounded(scores, step), _rounded(by_other_folds, step), float(evidence)
        )

    def _resolution(self, scores: Floats, by_other_folds: Floats) -> float:
        """Return the step to which scores are rounded: how far they differ from fold to fold.

        A finer difference says only which fold a row is in. A deep tree would learn the folds,
        which a new row is in none of, and its out-of-bag score would be too good.
        """
        sizes = self._rows_by_cell * (self._rows_by_cell.sum(axis=0) > 1)
        variance = (sizes * (by_other_folds - scores) ** 2).sum() / max(sizes.sum(), 1.0)
        return math.ceil(math.sqrt(variance) / _FINEST_STEP + 0.5) * _FINEST_STEP

    def _prior_weight(self, sums: Floats, squares: Floats, weights: Floats) -> float:
        """Return the weight of average rows to add to each level: its noise over its signal.

        The signal is the variance of the levels' true means. That is the mean product of the
        responses of two different rows of one level.
        """
        is_met = weights > 0.0
        products = sums**2 - squares
        pair_weights = weights**2 - self._squared_weights
        covariance = (products[is_met] / weights[is_met]).sum()
        n_pairs = (pair_weights[is_met] / weights[is_met]).sum()
        if not (covariance > 0.0 and n_pairs > 1e-9 * weights.sum()):
            return math.inf
        signal = covariance / n_pairs
        noise = max(1.0 - signal, 0.01)  # the response's variance is 1
        mean_weight = weights.sum() / self._rows_by_cell.sum()
        return float(mean_weight * noise / signal)


@dataclass(frozen=True, eq=False)
class _LevelScores:
    """What one response makes of one column."""

    cells: LevelCells
    scores: Floats  # by level
    by_other_folds: Floats  # (folds, levels)
    evidence: float  # in standard errors, that the cross-fitted scores tell the response

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """Each row's cross-fitted score."""
        return self.cells.by_row(self.by_other_folds, self.scores, np.nan)


def _rounded(scores: Floats, step: float) -> Floats:
    """Return scores as multiples of a step, which single precision holds exactly."""
    return (np.round(scores / step) * step + 0.0).astype(np.float32).astype(np.float64)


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

    def _response(self, number: int) -> Floats:
        return np.zeros(len(self.weights)) if number == GAPS_ONLY else self.responses[number]

    def judged(self) -> Self:
        """Return a copy whose schema has a scored feature for each response that a column tells.

        No tree will search the subsets of these columns. So of a column without a score, a tree can
        ask only whether it is missing.
        """
        least_evidence = -ndtri(_CHANCE_OF_NOISE / len(self.responses))
        features = list(self.schema.features)
        scored = {}
        for position in self.codes:
            main = replace(features[position], is_judged=True)
            features[position] = main
            column = self._column(position, self.weights)
            results = dict(enumerate(map(column.score, self.responses)))
            by_evidence = sorted(results, key=lambda response: -results[response].evidence)
            kept = [i for i in by_evidence[:_MOST_SCORES] if results[i].evidence >= least_evidence]
            if not kept and np.isnan(self.codes[position]).any():
                kept = [GAPS_ONLY]
                results[GAPS_ONLY] = column.score(self._response(GAPS_ONLY))
            for response in sorted(kept):
                scored[len(features)] = results[response]
                scores = results[response].scores
                features.append(scored_feature(main, scores, response, self.groups is not None))
        judged = replace(self, schema=replace(self.schema, features=tuple(features)))
        vars(judged)["_of_all_rows"] = scored  # which need not be worked out again
        return judged

    def _scored(self, weights: Floats) -> dict[int, _LevelScores]:
        """Return what rows of these weights make of each scored feature, by its position."""
        positions = self.schema.columns_of(self.schema.scored)
        columns = {position: self._column(position, weights) for position in positions}
        scored = {}
        for position in self.schema.scored:
            response = self._response(self.schema.features[position].response)
            scored[position] = columns[self.schema.column_of[position]].score(response)
        return scored

    @cached_property
    def _of_all_rows(self) -> dict[int, _LevelScores]:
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
            if stored.any() and not stored @ scored.scores > _LEAST_AGREEMENT * lengths:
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


def scored_feature(main: Feature, scores: Any, response: int, is_grouped: bool) -> Feature:
    """Return the feature that reads a category as the scores of its levels."""
    return replace(
        main,
        kind="scored",
        main=main,
        is_judged=False,
        unseen_value=0.0,
        scores=tuple(np.asarray(scores, np.float64).tolist()),
        response=response,
        is_grouped=is_grouped,
    )
