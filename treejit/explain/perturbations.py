"""Ways to disturb training data, to see whether a model stays the same."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.data import Table, relative
from treejit.data.exposure import exposed_weights


class OriginalRows(NamedTuple):
    """Training rows as the user gave them."""

    table: Table
    y: pd.DataFrame
    weights: Floats | None
    exposure: Floats | None


def perturbed(
    how: str, amount: float, sample: OriginalRows, is_number: list[bool], rng: np.random.Generator
) -> tuple[Any, pd.DataFrame, Any]:
    """Return X, y and the weights for one refit, disturbed in the way that `how` names.

    Rows are redrawn through their weights, so every refit knows the same levels and classes.
    """
    table, y, weights, exposure = sample
    n_rows = table.n_rows
    relative_weights = relative(exposed_weights(weights, exposure), n_rows)
    rows = np.flatnonzero(relative_weights)  # a row without weight is no row
    n_chosen = round(min(amount, 1.0) * len(rows))
    chosen = rng.permutation(rows)[:n_chosen]
    if how == "labels":
        return table, _shuffled_among(y, chosen, exposure, rng), weights
    if how == "noise":
        return _with_noise(table, is_number, amount, relative_weights, rng), y, weights

    # A subsample makes the bootstrap's draws too, so that a seed keeps its results.
    drawn = rows[rng.integers(len(rows), size=len(rows))]
    if how == "subsample":
        counts: np.ndarray = np.ones(n_rows)
        counts[chosen[: len(rows) - 1]] = 0.0  # at least one row stays
    else:
        counts = np.bincount(drawn, minlength=n_rows)
    if weights is None:
        return table, y, counts
    return table, y, counts * weights


def _shuffled_among(
    y: pd.DataFrame, rows: Ints, exposure: Floats | None, rng: np.random.Generator
) -> pd.DataFrame:
    """Shuffle the targets of some rows. With an exposure, the rates change places."""
    sources = np.arange(len(y), dtype=np.int64)
    sources[rows] = rng.permutation(rows)
    shuffled = y.iloc[sources].set_axis(y.index)
    if exposure is None:
        return shuffled
    source_exposure = np.where(exposure > 0.0, exposure, 1.0)[sources]
    return shuffled.mul(exposure / source_exposure, axis=0)


def _with_noise(
    table: Table, is_number: list[bool], amount: float, weights: Floats, rng: np.random.Generator
) -> pd.DataFrame:
    """Add normal noise to each column of numbers, of `amount` times its standard deviation."""
    if table.sparse is not None:
        raise ValueError("perturb='noise' would make a sparse X dense. Choose another way.")
    columns = []
    for position in range(table.n_columns):
        column = table.column(position)
        if is_number[position] and column.dtype.kind in "iuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
            noise = rng.normal(0.0, amount * _standard_deviation(values, weights), len(values))
            column = pd.Series(values + noise, column.index, name=column.name)
        columns.append(column)
    return pd.concat(columns, axis=1)


def _standard_deviation(values: Floats, weights: Floats) -> float:
    """Return the weighted standard deviation of the finite values, or 0 if there are none."""
    is_used = np.isfinite(values) & (weights > 0.0)
    if not is_used.any():
        return 0.0
    variance = float(np.cov(values[is_used], aweights=weights[is_used], ddof=0))
    return variance**0.5
