"""Dividing the training rows into the folds of cross-validation."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from treejit._jit import Floats, Ints
from treejit.data import Dataset


class Fold(NamedTuple):
    """The rows that one tree is grown on, and the rows that it is tested on."""

    training_rows: Ints
    test_rows: Ints


def make_folds(cv: Any, data: Dataset, groups: Ints | None, seed: int) -> list[Fold]:
    """The folds that an estimator's `cv` asks for, without the rows that have no weight."""
    rows = np.arange(data.matrix.n_rows, dtype=np.int64)
    has_weight = data.relative_weights > 0.0
    if isinstance(cv, int):
        rows = rows[has_weight]
        if groups is not None:
            groups = groups[rows]
        labels = data.outputs[rows, 0] if data.n_classes else None
        cv = _shuffled_splitter(cv, labels, groups, len(rows), seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(check_cv(cv).split(rows[:, None], data.outputs[rows, 0], groups))

    folds = []
    for training_places, test_places in splits:
        training_rows = rows[training_places]
        test_rows = rows[test_places]
        fold = Fold(training_rows[has_weight[training_rows]], test_rows[has_weight[test_rows]])
        if len(fold.training_rows) and len(fold.test_rows):
            folds.append(fold)
    if not folds:
        raise ValueError("cv gives no fold that has both training and test rows with weight.")
    return folds


def _shuffled_splitter(
    n_folds: int, labels: Floats | None, groups: Ints | None, n_rows: int, seed: int
) -> Any:
    """A scikit-learn splitter that keeps groups whole, or else stratifies by any classes."""
    n_units = n_rows if groups is None else len(np.unique(groups))
    if n_units < 2:
        raise ValueError("Choosing ccp_alpha needs at least two rows, in two groups if given.")
    n_folds = min(n_folds, n_units)
    if groups is not None:
        splitter = GroupKFold
    elif labels is not None and np.bincount(labels.astype(np.intp)).max() >= n_folds:
        splitter = StratifiedKFold
    else:
        splitter = KFold
    return splitter(n_folds, shuffle=True, random_state=seed % 2**32)
