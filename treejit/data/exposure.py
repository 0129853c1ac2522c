"""Totals over an exposure, such as claims over years insured. Trees are fitted to the rates."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import cells
from treejit.data.dataset import Dataset, Exposure
from treejit.data.messages import quote
from treejit.data.row_values import as_numbers, refuse_negative, rows_with
from treejit.data.table import Table


def read_exposure(column: pd.Series, label: Hashable, table: Table) -> Floats:
    """Return the `exposure_column` as finite numbers that are not negative."""
    name = f"The exposure column {quote(label)}"
    column = cells.unwrapped(column)
    if cells.kind_of(column, label) == "duration":
        raise ValueError(
            f"{name} holds durations. Choose a unit: X[{quote(label)}] / pd.Timedelta(days=1)."
        )
    units = as_numbers(column, name, table)
    refuse_negative(units, name, "negative value", "An exposure must be zero or more.", table)
    return units


def rates_of(totals: Floats, units: Floats, table: Table) -> Floats:
    """Return totals, shaped (rows,) or (rows, outputs), per unit of exposure."""
    by_output = totals if totals.ndim == 2 else totals[:, None]
    is_impossible = (units == 0.0) & by_output.any(axis=1)
    if is_impossible.any():
        raise ValueError(
            f"The exposure is zero where y is not, in {rows_with(is_impossible, 'row', table)}. "
            "Events need some exposure: correct those rows, or drop them."
        )
    rates = by_output / np.where(units > 0.0, units, 1.0)[:, None]
    return rates.reshape(totals.shape)


def exposed_weights(
    sample_weights: Floats | None, units: Floats | None, is_part: bool = False
) -> Floats | None:
    """Return what each row counts for: its `sample_weight`, times any exposure.

    With `is_part` the rows are one partition of a table, and their weights may all be zero.
    """
    if units is None:
        return sample_weights
    weights = units if sample_weights is None else units * sample_weights
    if not weights.any() and not is_part:
        raise ValueError("The exposure is zero in every row that has weight.")
    return weights


def as_rates(data: Dataset, units: Floats | None, table: Table, is_part: bool = False) -> Dataset:
    """Return rows whose targets are totals, as rates that are weighted by their exposure."""
    if units is None:
        return data
    return replace(
        data,
        targets=rates_of(data.targets, units, table),
        weights=exposed_weights(data.weights, units, is_part),
        exposure=Exposure(units, data.weights),
    )


def as_totals(rates: Floats, units: Floats | None) -> Floats:
    """Return rates, whose first axis runs over the rows, times any exposure."""
    if units is None:
        return rates
    return (rates.T * units).T
