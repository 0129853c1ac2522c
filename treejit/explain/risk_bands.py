"""Predicted against observed survival curves, for some rows in bands of their predicted risk."""

from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Ints, Threads
from treejit.data import Dataset
from treejit.data.dataset import systematic_sample
from treejit.explain.gains import bands_of
from treejit.methods.survival import predict_curves
from treejit.model import Model
from treejit.model.leaves.survival import weight_of_one_row
from treejit.model.raw_predictions import raw_predictions
from treejit.model.survival.curves import SurvivalCurves

_MOST_BANDS = 4
_ROWS_IN_BAND = 40
_MOST_PREDICTED_ROWS = 1_000  # of a band


class RiskBands(NamedTuple):
    """The bands from the highest risk down. The curves are shaped (bands, times)."""

    times: Floats
    n_rows: Ints
    risks: Floats  # the mean of the rows' predicted risks
    predicted: Floats
    observed: Floats
    low: Floats  # the 95% band about the observed curve
    high: Floats


def risk_bands(
    model: Model, data: Dataset, times: Floats, is_forest: bool, threads: Threads
) -> RiskBands:
    """Return the curves of the bands of some rows, at some rising times."""
    data = data.at(np.flatnonzero(data.relative_weights))
    weights = data.relative_weights
    risks = raw_predictions(model, data.matrix, threads)[:, 0]
    bands = bands_of(risks, weights, min(max(len(risks) // _ROWS_IN_BAND, 1), _MOST_BANDS))
    n_rows = np.bincount(bands)
    observed = SurvivalCurves.of_rows(bands, len(n_rows), data.targets, weights, times)
    low, high = observed.band(weight_of_one_row(bands, len(n_rows), weights))

    predicted = []
    for band in range(len(n_rows)):
        rows = np.flatnonzero(bands == band)
        row_weights = weights[rows]
        if len(rows) > _MOST_PREDICTED_ROWS:
            sample = rows[systematic_sample(row_weights, _MOST_PREDICTED_ROWS)]
            rows, n_draws = np.unique(sample, return_counts=True)
            row_weights = n_draws.astype(np.float64)
        curves, _ = predict_curves(model, data.matrix.at(rows), times, is_forest, threads)
        predicted.append(_mean_curve(curves, row_weights))
    mean_risks = np.bincount(bands, weights * risks) / np.bincount(bands, weights)
    return RiskBands(times, n_rows, mean_risks, np.array(predicted), observed.survival, low, high)


@np.errstate(invalid="ignore")  # past the end of every curve, the mean is NaN too
def _mean_curve(curves: Floats, weights: Floats) -> Floats:
    """Return the mean of some curves, of which some may end early.

    From each time to the next, the mean falls by the same share as the curves that go on.
    """
    goes_on = ~np.isnan(curves)
    earlier = np.column_stack([np.ones(len(curves)), curves[:, :-1]])
    after = weights @ np.where(goes_on, curves, 0.0)
    before = weights @ np.where(goes_on, earlier, 0.0)
    has_ended_at_zero = goes_on.all(axis=0) & (before == 0.0)
    return np.where(has_ended_at_zero, 0.0, after / before).cumprod()
