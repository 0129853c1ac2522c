"""Distillation: another model's answers, as targets for a soft tree."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from treejit._jit import Floats
from treejit.data import Dataset, Target
from treejit.data.messages import examples


def ask(teacher: Any, X: Any, y: Any, sample_weight: Any, target: Target, data: Dataset) -> Floats:
    """The teacher's answers for the training rows. If it is not fitted, a copy of it is."""
    method = "predict_proba" if data.n_classes else "predict"
    if not hasattr(teacher, method):
        raise TypeError(
            f"teacher must have a {method} method; a {type(teacher).__name__} has none."
        )
    try:
        answers = getattr(teacher, method)(X)
    except NotFittedError:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        teacher = clone(teacher).fit(X, y, **weights)
        answers = getattr(teacher, method)(X)
    answers = np.asarray(answers, np.float64)
    labels = pd.Series(getattr(teacher, "classes_", target.labels)).tolist()
    if data.n_classes and not set(labels) >= set(target.labels):
        raise ValueError(
            f"The teacher's classes are {examples(labels, 10)}, but y's are "
            f"{examples(target.labels, 10)}."
        )
    shape = data.matrix.n_rows, len(labels) if data.n_classes else 1
    if answers.size != np.prod(shape) or not np.isfinite(answers).all():
        raise ValueError(f"The teacher's {method} must give finite numbers, shaped {shape}.")
    answers = answers.reshape(shape)[:, [labels.index(label) for label in target.labels] or [0]]
    if answers.shape != shape:  # a fold may lack a rare class that the teacher knows
        totals = answers.sum(axis=1, keepdims=True)
        answers = np.divide(answers, totals, out=data.truth, where=totals > 0.0)
    if data.units is not None:  # it has predicted totals
        answers = answers / np.where(data.units > 0.0, data.units, np.inf)[:, None]
    return answers
