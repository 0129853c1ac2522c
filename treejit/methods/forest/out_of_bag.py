"""Scoring each training row by the trees that did not draw the row."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from treejit._jit import Flags, Floats, ThreadPool
from treejit.data import Dataset, Matrix, relative
from treejit.data.exposure import as_totals
from treejit.data.messages import count, warn
from treejit.model import Model, apply
from treejit.model.custom_criterion import accepted
from treejit.model.fractions import quotient
from treejit.model.records import OutOfBag

_NOTABLE_SHARE = 0.005  # of the rows


def score_out_of_bag(model: Model, data: Dataset, scorer: Any, pool: ThreadPool) -> OutOfBag:
    """A forest's out-of-bag predictions and score. `scorer` is True, or the user's function."""
    raw_predictions = _predict_out_of_bag(model, data.matrix, pool)
    deciding_predictions = raw_predictions
    if model.deciding is not model:
        deciding_predictions = _predict_out_of_bag(model.deciding, data.matrix, pool)
    has_weight = relative(data.sample_weights, data.matrix.n_rows) > 0.0
    is_scored = has_weight & ~np.isnan(raw_predictions[:, 0])
    _warn_of_unscored_rows(int(has_weight.sum()), int(is_scored.sum()))

    score = np.nan
    if is_scored.any():
        codes = model.leaves.codes(deciding_predictions[is_scored])
        outcomes = data.outcomes_at(is_scored)
        if callable(scorer):
            score = _call_scorer(scorer, model, codes, outcomes)
        else:
            score = model.leaves.score_rows(codes, outcomes)
    return OutOfBag(as_totals(raw_predictions, data.units), float(score))


def left_out_rows(model: Model, n_rows: int, purpose: str) -> Iterator[Flags]:
    """For each tree, which of the training rows it did not draw. The table must have `n_rows`."""
    for sampler in model.forest.samplers or ():
        if sampler.n_rows != n_rows:
            raise ValueError(
                f"{purpose} needs the same rows in every fit. X has {n_rows:,} rows, and had "
                f"{sampler.n_rows:,}."
            )
        for tree_number in sampler.tree_numbers:
            yield sampler.left_out_by(sampler.draw(tree_number))


def _predict_out_of_bag(model: Model, matrix: Matrix, pool: ThreadPool) -> Floats:
    """Each row's mean vote from the trees that did not draw the row; NaN if all the trees did."""
    averaged = model.fraction or model
    width = math.prod(averaged.trees[0].value_shape[1:])
    sums = np.zeros((matrix.n_rows, width))
    n_votes = np.zeros(matrix.n_rows)
    by_tree = left_out_rows(model, matrix.n_rows, "oob_score with warm_start")
    for tree_number, is_left_out in enumerate(by_tree):
        rows = np.flatnonzero(is_left_out)
        row_leaves = apply(averaged, matrix, None, pool, index=tree_number)
        sums[rows] += averaged.leaves.votes(averaged.trees[tree_number], row_leaves[rows])
        n_votes += is_left_out
    means = sums / np.where(n_votes, n_votes, np.nan)[:, None]
    return means if model.fraction is None else quotient(means)


def _call_scorer(scorer: Any, model: Model, codes: Floats, outcomes: Dataset) -> float:
    """What the user's function gives for the true and the predicted values, as y was given."""
    truth = as_totals(outcomes.outputs, outcomes.units)
    if model.leaves.predicts_y:
        truth = model.leaves.decode(truth)
    predictions = model.leaves.decode(as_totals(codes, outcomes.units))
    keywords = {}
    if outcomes.sample_weights is not None:
        keywords = accepted(scorer, {"sample_weight": outcomes.sample_weights})
    return scorer(truth, predictions, **keywords)


def _warn_of_unscored_rows(n_rows: int, n_scored: int) -> None:
    """Warn of the rows that every one of a few trees drew, if there are enough to matter."""
    n_unscored = n_rows - n_scored
    if n_unscored < _NOTABLE_SHARE * n_rows:
        return
    if not n_scored:
        warn(["No row was left out of any tree, so there is no out-of-bag score."])
        return
    warn([
        f"The out-of-bag score leaves out {count(n_unscored, 'row')} of {n_rows:,}, which every "
        "tree drew. Use more trees, or a smaller max_samples."
    ])  # fmt: skip
