"""Scoring each row by the trees that did not draw it, and saying which rows that misses."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from treejit._jit import Flags, Floats, Ints, ThreadPool
from treejit.data import Dataset, Matrix, Target
from treejit.data.messages import count, quote, warn
from treejit.engine import Grower
from treejit.methods.forest.bagging import batches_of
from treejit.methods.scoring import score_of
from treejit.model import Model, apply

_NOTABLE_SHARE = 0.005  # of all the rows, or of their weight
_NOTABLE_CLASS_SHARE = 0.1


def out_of_bag(model: Model, grower: Grower, scorer: Any, pool: ThreadPool) -> dict[str, Any]:
    """The out-of-bag results, for `fit_info`. `scorer` is True, or the user's own function."""
    data = grower.data
    answers, output = _mean_answers(model, data.matrix, pool), model.output
    is_left_out = np.isnan(answers[:, 0])  # a row without weight is never drawn
    is_scored = ~is_left_out & (data.relative_weights > 0.0)
    classes, score = _classes_left_out(model.targets, data, is_left_out), np.nan
    warn(_on_left_out(data, is_left_out, classes))
    scored, truth = answers[is_scored], data.outputs[is_scored]
    if len(truth) and callable(scorer):
        score = scorer(
            truth if model.targets[0].columns else output.decode(truth), output.predictions(scored)
        )
    elif len(truth):
        score = score_of(model, grower.settings.criterion, output.codes(scored), truth, None)
    return {"oob_answers": answers, "oob_classes_left_out": classes, "oob_score": float(score)}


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
    sums, counts = np.zeros((matrix.n_rows, width)), np.zeros(matrix.n_rows)
    for index, drawn in enumerate(draws_of(model, matrix.n_rows, "oob_score with warm_start")):
        is_out = np.bincount(drawn, minlength=matrix.n_rows) == 0
        rows, leaves = np.flatnonzero(is_out), apply(model, matrix, None, pool, index=index)
        sums[rows] += model.output.votes(model.trees[index], leaves[rows])
        counts += is_out
    return sums / np.where(counts, counts, np.nan)[:, None]


def _classes_left_out(targets: Sequence[Target], data: Dataset, is_left_out: Flags) -> str:
    """In words, the classes of which a notable share has no out-of-bag answer."""
    parts, is_used = [], data.relative_weights > 0.0
    for target, codes in zip(targets, data.outputs.T, strict=True) if data.n_classes else ():
        sizes = np.bincount(codes[is_used].astype(np.intp), minlength=target.n_classes)
        lost = np.bincount(codes[is_left_out].astype(np.intp), minlength=target.n_classes)
        if is_left_out.sum() > _NOTABLE_CLASS_SHARE * is_used.sum():  # then so are most classes
            is_notable = lost > sizes * (1.0 + is_left_out.sum() / is_used.sum()) / 2
        else:
            is_notable = lost > _NOTABLE_CLASS_SHARE * sizes
        for k in np.flatnonzero(is_notable):
            parts.append(f"{lost[k]:,} of the {sizes[k]:,} of class {quote(target.labels[k])}")
    return ", ".join(parts[:3] + ["..."] * (len(parts) > 3))


def _on_left_out(data: Dataset, is_left_out: Flags, classes: str) -> list[str]:
    """Rows that every tree drew, if there are enough of them to matter to the score."""
    weights, n_left_out = data.relative_weights, int(is_left_out.sum())
    n_rows, share = np.count_nonzero(weights), weights[is_left_out].sum() / weights.sum()
    if not classes and max(n_left_out / n_rows, share) < _NOTABLE_SHARE:
        return []
    if n_left_out == n_rows:
        return ["No row was left out of any tree, so there is no out-of-bag score."]
    remedy = "Use more trees, or a smaller max_samples."
    if share > 2 * n_left_out / n_rows:
        remedy = f"Rows are drawn by weight, and these have {share:.0%} of it. Score on held-out "
        is_by_class = data.observed_weights is not None
        remedy += "rows, or use class_weight='balanced_subsample'." if is_by_class else "rows."
    return [
        f"The out-of-bag score leaves out {count(n_left_out, 'row')} of {n_rows:,}, which every "
        f"tree drew{', including ' * bool(classes)}{classes}. {remedy}"
    ]
