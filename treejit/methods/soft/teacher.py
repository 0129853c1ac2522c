"""Distillation: another model's predictions, as the targets of a soft tree."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from treejit._jit import Floats
from treejit.data import Dataset, Target
from treejit.data.messages import examples


def ask(teacher: Any, X: Any, y: Any, sample_weight: Any, target: Target, data: Dataset) -> Floats:
    """Return the teacher's predictions for the training rows, laid out like `data.truth`.

    If the teacher is not fitted, a copy of it is fitted on those rows.
    """
    method = "predict_proba" if data.n_classes else "predict"
    if not hasattr(teacher, method):
        raise TypeError(
            f"teacher must have a {method} method; a {type(teacher).__name__} has none."
        )
    try:
        predictions = getattr(teacher, method)(X)
    except NotFittedError:
        fit_params = {} if sample_weight is None else {"sample_weight": sample_weight}
        teacher = clone(teacher).fit(X, y, **fit_params)
        predictions = getattr(teacher, method)(X)
    predictions = np.asarray(predictions, np.float64)

    if data.n_classes:
        predictions = _shares_of_classes(teacher, predictions, target, data)
    else:
        predictions = _checked(predictions, method, (data.matrix.n_rows, 1))
    if data.units is not None:  # the teacher has predicted totals, and the tree learns rates
        exposure = np.where(data.units > 0.0, data.units, np.inf)
        predictions = predictions / exposure[:, None]
    return predictions


def _shares_of_classes(
    teacher: Any, probabilities: Floats, target: Target, data: Dataset
) -> Floats:
    """Return the teacher's probabilities of the target's classes, in the target's order."""
    teacher_labels = pd.Series(getattr(teacher, "classes_", target.labels)).tolist()
    if not set(teacher_labels) >= set(target.labels):
        raise ValueError(
            f"The teacher's classes are {examples(teacher_labels, 10)}, but y's are "
            f"{examples(target.labels, 10)}."
        )
    shape = (data.matrix.n_rows, len(teacher_labels))
    columns = [teacher_labels.index(label) for label in target.labels]
    shares = _checked(probabilities, "predict_proba", shape)[:, columns]
    if len(columns) == len(teacher_labels):
        return shares
    # A fold may lack a rare class that the teacher knows. A row with no share left keeps its label.
    totals = shares.sum(axis=1, keepdims=True)
    return np.divide(shares, totals, out=data.truth, where=totals > 0.0)


def _checked(predictions: Floats, method: str, shape: tuple[int, int]) -> Floats:
    """Return a copy of a method's predictions in some shape, if they fit it and are finite."""
    if predictions.size != np.prod(shape) or not np.isfinite(predictions).all():
        raise ValueError(f"The teacher's {method} must give finite numbers, shaped {shape}.")
    return predictions.reshape(shape).copy()
