"""The rate or mean of weighted rows in each of some groups, with a 95% interval."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from treejit._jit import Floats, Ints
from treejit.model import Model
from treejit.model.counts import Counts
from treejit.model.custom_criterion import CustomCriterion, call_each, values_of

_UPPER_QUANTILE = 0.975
_TIE = 1e-9  # of a group's weight
_STEP = 2.0**-26  # of a sum, to find how a value follows it


def estimates(
    model: Model,
    groups: Ints,
    n_groups: int,
    outcomes: Floats,
    weights: Floats,
    functions: CustomCriterion | None,
) -> dict[str, Floats]:
    """Each group's amount, first; and `low` and `high`, by the interval that suits the model.

    `outcomes` are 0/1 hits of a class, or numbers, or the row statistics of a user's `functions`.
    """
    if functions:
        found = _own_values(groups, n_groups, outcomes, weights, functions)
        return {model.statistic: found.pop("value")} | found
    if model.counts:
        return counts(groups, n_groups, outcomes, weights)
    return (rates if model.n_classes else means)(groups, n_groups, outcomes, weights)


def counts(groups: Ints, n_groups: int, row_rates: Floats, exposure: Floats) -> dict[str, Floats]:
    """Events over exposure. The interval widens as far as the counts vary more than Poisson's."""

    def total(terms: Any) -> Any:
        return np.bincount(groups, terms, n_groups)

    events = total(exposure * row_rates)
    exposures = total(exposure)
    overall = events / np.where(exposures, exposures, np.nan)
    n_rows = total(exposure > 0.0)
    freedom = np.maximum(n_rows - 1.0, 1.0)
    # The variance of a group's events, from its own rows, over that of a Poisson count.
    residuals = (
        exposure * (row_rates - overall[groups]) / np.sqrt(np.where(events, events, 1.0))[groups]
    )
    measured = total(np.nan_to_num(residuals) ** 2) * n_rows / freedom
    # What exceeds Poisson's variance is only an estimate, so it counts as in Student's interval.
    doubt = (stdtrit(freedom, _UPPER_QUANTILE) / ndtri(_UPPER_QUANTILE)) ** 2
    dispersion = 1.0 + np.maximum(measured - 1.0, 0.0) * doubt
    return {"mean": overall} | Counts.of(events, exposures, dispersion)._asdict()


def _summed_up(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> tuple[Floats, ...]:
    """Each group's mean, that mean's standard error, and Kish's effective number of rows."""
    unit = np.abs(values).max(initial=0.0) or 1.0  # keeps the squares finite

    def total(terms: Floats | None) -> Any:
        return np.bincount(groups, terms, n_groups)

    if weights.min() == weights.max():
        mean = total(values) / (size := total(None).astype(np.float64))
        return mean, np.sqrt(total(((values - mean[groups]) / unit) ** 2)) / size * unit, size
    heaviest = np.zeros(n_groups)
    np.maximum.at(heaviest, groups, weights)
    weights = weights / heaviest[groups]
    mean = total(weights * values) / (mass := total(weights))
    squares = total((weights * (values - mean[groups]) / unit) ** 2)
    return mean, np.sqrt(squares) / mass * unit, mass**2 / total(weights**2)


@np.errstate(divide="ignore", invalid="ignore")  # a group without rows is NaN
def rates(groups: Ints, n_groups: int, hits: Floats, weights: Floats) -> dict[str, Floats]:
    """Rates of 0/1 `hits`, with Wilson's interval for the effective number of rows.

    That is Kish's, or fewer if the heavy rows are the hits and the standard error shows it.
    """
    rate, error, size = _summed_up(groups, n_groups, hits, weights)
    low, high = wilson(rate, np.fmin(size, rate * (1.0 - rate) / error**2))
    return {"rate": rate, "low": low, "high": high}


def wilson(rate: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The ends of the interval for a rate among so many rows."""
    z = ndtri(_UPPER_QUANTILE)
    middle = (rate * size + z * z / 2) / (size + z * z)
    reach = z * np.sqrt(rate * (1.0 - rate) * size + z * z / 4) / (size + z * z)
    return (middle - reach).clip(0.0, rate), (middle + reach).clip(rate, 1.0)


@np.errstate(divide="ignore", invalid="ignore")  # one row gives none
def student(mean: Floats, error: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The same for a mean, whose standard error is from the uncorrected variance."""
    reach = stdtrit(size - 1, _UPPER_QUANTILE) * error * np.sqrt(size / (size - 1))
    return mean - reach, mean + reach


def _own_values(
    groups: Ints, n_groups: int, statistics: Floats, weights: Floats, functions: CustomCriterion
) -> dict[str, Floats]:
    """The values of a user's criterion, with normal intervals by the delta method."""
    terms = np.column_stack([weights, weights[:, None] * statistics])
    sums = np.array([np.bincount(groups, own, n_groups) for own in terms.T], np.float64)
    sizes = np.array([np.bincount(groups, own, n_groups) for own in np.abs(terms.T)])
    value = values_of(functions, sums[0], sums[1:].T)
    influences = np.zeros(len(groups))
    for k, steps in enumerate(_STEP * sizes):
        moved = sums.copy()
        moved[k] += steps
        change = values_of(functions, moved[0], moved[1:].T) - value
        influences += (change / np.where(steps, steps, np.inf))[groups] * terms[:, k]
    n_rows = np.bincount(groups, None, n_groups)
    influences -= (np.bincount(groups, influences, n_groups) / np.maximum(n_rows, 1))[groups]
    reach = ndtri(_UPPER_QUANTILE) * np.sqrt(np.bincount(groups, influences**2, n_groups))
    reach[(n_rows < 2) | ~np.isfinite(call_each(functions, "cost", sums[0], sums[1:].T))] = np.nan
    return {"value": value, "low": value - reach, "high": value + reach}


@np.errstate(divide="ignore", invalid="ignore")
def means(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> dict[str, Floats]:
    """Means, with Student's interval for the effective number of rows."""
    mean, error, size = _summed_up(groups, n_groups, values, weights)
    low, high = student(mean, error, size)
    return {"mean": mean, "low": low, "high": high}


@np.errstate(divide="ignore", invalid="ignore")
def medians(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> dict[str, Floats]:
    """Medians, between the order statistics that suit the effective number of rows."""
    order = np.lexsort([values, groups])
    size = _summed_up(groups, n_groups, values, weights)[2]
    groups = groups[order]
    values = values[order]
    shares = weights[order] / np.bincount(groups, weights[order], n_groups)[groups]
    places = groups + pd.Series(shares).groupby(groups).cumsum().to_numpy().clip(max=1.0)

    def at(level: Any) -> Floats:
        found = np.searchsorted(places, np.arange(n_groups, dtype=np.int64) + level)
        is_inside = (size > 0) & (level > 0.0) & (level < 1.0)
        return np.where(is_inside, values.take(found, mode="clip"), np.nan)

    median = at(0.5 - _TIE) / 2 + at(0.5 + _TIE) / 2
    reach = ndtri(_UPPER_QUANTILE) / 2 / size**0.5
    return {"median": median, "median_low": at(0.5 - reach), "median_high": at(0.5 + reach)}
