"""Ways to disturb training data, to see whether a model stays the same."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import Table, relative
from treejit.data.exposure import exposed_weights


class Sample(NamedTuple):
    """Training rows as the user gave them."""

    table: Table
    y: pd.DataFrame
    weights: Floats | None
    exposure: Floats | None


def perturbed(
    how: str, amount: float, sample: Sample, is_number: list[bool], rng: np.random.Generator
) -> tuple[Any, pd.DataFrame, Any]:
    """Rows are redrawn through their weights, so every refit knows the same levels and classes."""
    table, y, weights, exposure = sample
    n_rows = table.n_rows
    shares = relative(exposed_weights(weights, exposure), table.n_rows)
    rows = np.flatnonzero(shares)  # a row without weight is no row
    chosen = rng.permutation(rows)[: round(min(amount, 1.0) * len(rows))]
    if how == "labels":
        order = np.arange(n_rows, dtype=np.int64)
        order[chosen] = rng.permutation(chosen)
        shuffled = y.iloc[order].set_axis(y.index)
        if exposure is not None:  # it is the rates that change places
            shuffled = shuffled.mul(
                exposure / np.where(exposure > 0.0, exposure, 1.0)[order], axis=0
            )
        return table, shuffled, weights
    if how == "noise":
        return _with_noise(table, is_number, amount, shares, rng), y, weights
    counts = np.bincount(rows[rng.integers(len(rows), size=len(rows))], minlength=n_rows)
    if how == "subsample":
        counts = np.ones(n_rows)
        counts[chosen[: len(rows) - 1]] = 0.0
    return table, y, counts if weights is None else counts * weights


def _with_noise(
    table: Table, is_number: list[bool], amount: float, weights: Floats, rng: np.random.Generator
) -> Any:
    if table.sparse is not None:
        raise ValueError("perturb='noise' would make a sparse X dense. Choose another way.")
    columns = [table.column(position) for position in range(table.n_columns)]
    for position, column in enumerate(columns):
        if is_number[position] and column.dtype.kind in "iuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
            is_used = np.isfinite(values) & (weights > 0.0)
            spread = 0.0
            if is_used.any():
                spread = float(np.cov(values[is_used], aweights=weights[is_used], ddof=0)) ** 0.5
            noise = rng.normal(0.0, amount * spread, len(values))
            columns[position] = pd.Series(values + noise, column.index, name=column.name)
    return pd.concat(columns, axis=1)
