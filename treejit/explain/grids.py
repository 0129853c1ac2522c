"""Choosing the values of a column at which partial dependence is worked out."""

from functools import partial

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.data import Schema
from treejit.data.matrix import GOLDEN_RATIO
from treejit.data.weights import split_weights, weight_cap
from treejit.explain.unseen import are_unseen


def grid_rows(
    schema: Schema, position: int, column: pd.Series, values: Floats, weights: Floats, n_points: int
) -> Ints:
    """Return a row that holds each value to try, in order. `values` are the main feature's.

    If there are more than `n_points` values, the commonest levels or evenly spaced quantiles serve.
    Then come a row with an unseen level and a row with a gap, if the column has such rows.
    """
    feature = schema.features[position]
    is_unseen = are_unseen(feature, column, values)
    is_missing = np.isnan(values)
    has_weight = weights > 0.0
    known = np.flatnonzero(has_weight & ~is_missing & ~is_unseen)
    _, firsts, value_of_row = np.unique(values[known], return_index=True, return_inverse=True)
    if len(firsts) > n_points:
        value_weights = np.bincount(value_of_row, weights[known]).astype(np.float64)
        if feature.reading.splits_by_subset:
            commonest = np.argsort(-value_weights, kind="stable")[:n_points]
            firsts = firsts[np.sort(commonest)]
        else:
            has_cycles = position in schema.derived
            firsts = firsts[_spaced_by_weight(value_weights, n_points, has_cycles)]
    # In formats 1 and 2 an unseen level is read as a gap, and so has no point of its own.
    with_unseen = np.flatnonzero(has_weight & is_unseen & ~is_missing)
    with_gap = np.flatnonzero(has_weight & is_missing & ~is_unseen)
    return np.concatenate([known[firsts], with_unseen[:1], with_gap[:1]])


def _spaced_by_weight(value_weights: Floats, n_points: int, has_cycles: bool) -> Ints:
    """Choose up to `n_points` of some sorted values, with about equal weight between them."""
    # Without a cap, a value that most rows share would take nearly all the points.
    cap = weight_cap(partial(split_weights, value_weights), value_weights.max(), 1.0 / n_points)
    cumulative = np.minimum(value_weights, cap).cumsum()
    places, step = np.linspace(cumulative[0], cumulative[-1], n_points, retstep=True)
    if has_cycles:
        # Dates at even steps could all be Mondays. These shifts match no cycle of the calendar.
        shifts = np.arange(1, n_points - 1, dtype=np.int64) * GOLDEN_RATIO % 1.0 - 0.5
        places[1:-1] += step * shifts
    chosen = np.searchsorted(cumulative, places)
    chosen[-1] = len(value_weights) - 1  # the highest value, even if its weight is lost in the sum
    return np.unique(chosen)
