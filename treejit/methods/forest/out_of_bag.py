"""Scoring each row by the trees that did not draw it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from treejit._jit import Floats, Ints, ThreadPool
from treejit.data import Dataset, Matrix, relative
from treejit.data.exposure import as_totals
from treejit.data.messages import count, warn
from treejit.engine import Grower
from treejit.methods.forest.bagging import batches_of
from treejit.methods.scoring import score_of
from treejit.model import Model, apply
from treejit.model.custom_criterion import accepted

_NOTABLE_SHARE = 0.005  # of the rows


def out_of_bag(model: Model, grower: Grower, scorer: Any, pool: ThreadPool) -> dict[str, Any]:
    """The out-of-bag results, for `fit_info`. `scorer` is True, or the user's own function."""
    data = grower.data
    answers = deciding = _mean_answers(model, data.matrix, pool)
    if model.deciding is not model:
        deciding = _mean_answers(model.deciding, data.matrix, pool)
    has_weight = relative(data.sample_weights, data.matrix.n_rows) > 0.0
    is_scored = has_weight & ~np.isnan(answers[:, 0])
    warn(_on_unscored(int(has_weight.sum()), int(is_scored.sum())))
    score = np.nan
    if is_scored.any():
        codes = model.output.codes(deciding[is_scored])
        outcomes = data.outcomes_at(is_scored)
        if callable(scorer):
            score = _users_score(scorer, model, codes, outcomes)
        else:
            score = score_of(model, grower.settings.criterion, codes, outcomes)
    return {"oob_answers": as_totals(answers, data.units), "oob_score": float(score)}


def _users_score(scorer: Any, model: Model, codes: Floats, outcomes: Dataset) -> float:
    truth = as_totals(outcomes.outputs, outcomes.units)
    if not model.targets[0].columns:
        truth = model.output.decode(truth)
    predictions = model.output.decode(as_totals(codes, outcomes.units))
    weights = outcomes.sample_weights
    keywords = {} if weights is None else accepted(scorer, {"sample_weight": weights})
    return scorer(truth, predictions, **keywords)


def draws_of(model: Model, n_rows: int, purpose: str) -> Iterator[Ints]:
    """The rows that each tree drew, from a table that must have had so many."""
    for batch in batches_of(model):
        if batch.n_rows != n_rows:
            raise ValueError(
                f"{purpose} needs the same rows in every fit. X has {n_rows:,} rows, and had "
                f"{batch.n_rows:,}."
            )
        yield from (batch.draw(index)[0] for index in range(batch.start, batch.stop))


def _mean_answers(model: Model, matrix: Matrix, pool: ThreadPool) -> Floats:
    """Each row's mean answer from the trees that did not draw it; NaN if all did."""
    width = math.prod(model.trees[0].value_shape[1:])
    sums = np.zeros((matrix.n_rows, width))
    counts = np.zeros(matrix.n_rows)
    for index, drawn in enumerate(draws_of(model, matrix.n_rows, "oob_score with warm_start")):
        is_out = np.bincount(drawn, minlength=matrix.n_rows) == 0
        rows = np.flatnonzero(is_out)
        leaves = apply(model, matrix, None, pool, index=index)
        sums[rows] += model.output.votes(model.trees[index], leaves[rows])
        counts += is_out
    return sums / np.where(counts, counts, np.nan)[:, None]


def _on_unscored(n_rows: int, n_scored: int) -> list[str]:
    """A remark on the rows that every one of a few trees drew, if there are enough to matter."""
    n_unscored = n_rows - n_scored
    if n_unscored < _NOTABLE_SHARE * n_rows:
        return []
    if not n_scored:
        return ["No row was left out of any tree, so there is no out-of-bag score."]
    return [
        f"The out-of-bag score leaves out {count(n_unscored, 'row')} of {n_rows:,}, which every "
        "tree drew. Use more trees, or a smaller max_samples."
    ]
