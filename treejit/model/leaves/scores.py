"""The R² of predictions, and the rows that count in any score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from treejit._jit import Floats
from treejit._jit.arrays import times_power_of_two


def r_squared(predicted: Floats, y: Floats, weights: Floats | None) -> float:
    """The share of the weighted variance of y that some predictions account for."""
    return float(r_squared_of_each(predicted[None], y, weights)[0])


def r_squared_of_each(predictions: Floats, y: Floats, weights: Floats | None) -> Floats:
    """The `r_squared` of each of some models, whose predictions lie along the first axis."""
    if weights is not None:
        predictions = predictions.compress(weights > 0.0, axis=1)
        _, y, weights = without_weightless_rows(y, y, weights)
    exponent = -np.frexp(np.abs(y).max(initial=0.0))[1]  # keeps the squares finite
    y = np.ldexp(y, exponent)
    predictions = predictions.astype(np.float64)
    times_power_of_two(predictions, int(exponent))
    if y.ndim == predictions.ndim - 1 == 1 and len(y) > 1:  # scikit-learn's checks take far longer
        row_weights = 1.0 if weights is None else weights
        missed = (row_weights * (y - predictions) ** 2).sum(axis=1)
        variation = (row_weights * (y - np.average(y, weights=weights)) ** 2).sum()
        if variation > 0.0 and np.isfinite(missed).all():
            return 1.0 - missed / variation
    return np.array([r2_score(y, predicted, sample_weight=weights) for predicted in predictions])


def without_weightless_rows(
    predicted: NDArray[Any], y: Floats, weights: Floats | None
) -> tuple[NDArray[Any], Floats, Floats | None]:
    """The predictions, targets and weights of the rows that count. The heaviest row weighs 1."""
    if weights is None:
        return predicted, y, None
    rows = np.flatnonzero(weights)
    return predicted[rows], y[rows], weights[rows] / weights.max()
