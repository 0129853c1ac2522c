"""The *responses* by which the levels of a column are scored: numbers that stand for each y."""

import numpy as np
from scipy.stats import rankdata

from treejit._jit import Floats
from treejit.data import Dataset, relative
from treejit.model.custom_criterion import CustomCriterion, row_statistics, values_of
from treejit.model.records import LOG_RANK
from treejit.model.survival.hazard import Timeline

#: With more classes, a tree's table of each node's observed classes would be too large.
MOST_SCORED_CLASSES = 100
_MOST_CLASS_RESPONSES = 8
_NUDGE = 1e-4  # of the table's weight


def responses_of(data: Dataset, criterion: str | CustomCriterion) -> Floats | None:
    """Return the rows' responses, shaped (responses, rows); or None if y cannot give any."""
    if isinstance(criterion, CustomCriterion):
        return _influences(data, criterion)
    if criterion == LOG_RANK:
        return Timeline.of(data).row_scores()[None]
    outputs = data.outputs.T
    if data.n_classes > MOST_SCORED_CLASSES:
        return None
    if data.n_classes:
        codes = _class_codes(data.n_classes)
        return np.vstack([codes.take(labels.astype(np.intp), axis=1) for labels in outputs])
    if criterion == "absolute_error":  # which an outlier must not sway
        return rankdata(outputs, axis=1)
    return outputs


def _class_codes(n_classes: int) -> Floats:
    """Return what each class counts as in each response, shaped (responses, classes)."""
    if n_classes <= 2:
        return np.array([[0.0, 1.0]])
    if n_classes <= _MOST_CLASS_RESPONSES:
        return np.eye(n_classes)
    # Each response puts the classes in another fixed order, so some response parts any two.
    steps = np.sqrt([2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0, 19.0])
    return np.outer(steps, np.arange(1, n_classes + 1, dtype=np.int64)).astype(np.float64) % 1.0


def _influences(data: Dataset, criterion: CustomCriterion) -> Floats | None:
    """Return how far a little more of each row would move the value of the whole table.

    For a mean, that is y less the mean. For an uplift, it is the row's estimate of the effect.
    """
    n_rows = data.matrix.n_rows
    statistics = row_statistics(criterion, data.targets, data.weights)
    weights = relative(data.weights, n_rows)
    total_weight = n_rows if data.weights is None else data.weights.sum()
    means = (weights[:, None] * statistics).sum(axis=0) / weights.sum()
    nudged_sums = total_weight * (means + _NUDGE * (statistics - means))
    values = values_of(criterion, np.full(n_rows, total_weight, np.float64), nudged_sums)
    counted = values[weights > 0.0]
    if np.isnan(counted).any() or counted.min() == counted.max():
        return None
    return np.nan_to_num(values)[None]
