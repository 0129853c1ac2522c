"""The mean, rate or median of weighted rows in each of some groups, with a 95% interval.

`groups` holds each row's group, as a number below `n_groups`. A group without rows gets NaN.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from treejit._jit import Floats, Ints

UPPER_QUANTILE = 0.975
#: How many standard errors a normal interval reaches to each side.
NORMAL_REACH = ndtri(UPPER_QUANTILE)
_TIE = 1e-9  # of a group's weight


class Estimate(NamedTuple):
    """A value for each of some groups of rows, and the ends of the value's 95% interval."""

    value: Floats
    low: Floats
    high: Floats


def sum_by_group(groups: Ints, n_groups: int, amounts: np.ndarray | None) -> Floats:
    """The sum of the rows' amounts in each group; without amounts, the number of rows."""
    return np.bincount(groups, amounts, n_groups).astype(np.float64, copy=False)


class _GroupMeans(NamedTuple):
    mean: Floats
    standard_error: Floats  # from the uncorrected variance
    n_effective: Floats  # Kish's effective number of rows


def _group_means(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> _GroupMeans:
    unit = np.abs(values).max(initial=0.0) or 1.0  # keeps the squares finite
    if weights.min() == weights.max():
        n_rows = sum_by_group(groups, n_groups, None)
        mean = sum_by_group(groups, n_groups, values) / n_rows
        squares = sum_by_group(groups, n_groups, ((values - mean[groups]) / unit) ** 2)
        return _GroupMeans(mean, np.sqrt(squares) / n_rows * unit, n_rows)
    heaviest = np.zeros(n_groups)
    np.maximum.at(heaviest, groups, weights)
    weights = weights / heaviest[groups]
    total_weight = sum_by_group(groups, n_groups, weights)
    mean = sum_by_group(groups, n_groups, weights * values) / total_weight
    squares = sum_by_group(groups, n_groups, (weights * (values - mean[groups]) / unit) ** 2)
    n_effective = total_weight**2 / sum_by_group(groups, n_groups, weights**2)
    return _GroupMeans(mean, np.sqrt(squares) / total_weight * unit, n_effective)


@np.errstate(divide="ignore", invalid="ignore")
def means(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> Estimate:
    """Each group's mean, with Student's interval for the effective number of rows."""
    return student(*_group_means(groups, n_groups, values, weights))


@np.errstate(divide="ignore", invalid="ignore")  # one row gives no interval
def student(mean: Floats, standard_error: Floats, n_rows: Floats) -> Estimate:
    """Student's interval for a mean whose standard error is from the uncorrected variance."""
    reach = stdtrit(n_rows - 1, UPPER_QUANTILE) * standard_error * np.sqrt(n_rows / (n_rows - 1))
    return Estimate(mean, mean - reach, mean + reach)


@np.errstate(divide="ignore", invalid="ignore")
def rates(groups: Ints, n_groups: int, hits: Floats, weights: Floats) -> Estimate:
    """Each group's rate of 0/1 `hits`, with Wilson's interval for the effective number of rows.

    That number is Kish's, or fewer if the heavy rows are the hits and the standard error shows it.
    """
    rate, standard_error, n_effective = _group_means(groups, n_groups, hits, weights)
    return wilson(rate, np.fmin(n_effective, rate * (1.0 - rate) / standard_error**2))


def wilson(rate: Floats, n_rows: Floats) -> Estimate:
    """Wilson's interval for a rate among so many rows."""
    z = NORMAL_REACH
    middle = (rate * n_rows + z * z / 2) / (n_rows + z * z)
    reach = z * np.sqrt(rate * (1.0 - rate) * n_rows + z * z / 4) / (n_rows + z * z)
    return Estimate(rate, (middle - reach).clip(0.0, rate), (middle + reach).clip(rate, 1.0))


@np.errstate(divide="ignore", invalid="ignore")
def medians(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> Estimate:
    """Each group's median, between the order statistics that suit the effective number of rows."""
    n_effective = _group_means(groups, n_groups, values, weights).n_effective
    order = np.lexsort([values, groups])
    groups = groups[order]
    values = values[order]
    shares = weights[order] / sum_by_group(groups, n_groups, weights[order])[groups]
    # Group g takes the stretch from g to g + 1, so one search finds a quantile of every group.
    places = groups + pd.Series(shares).groupby(groups).cumsum().to_numpy().clip(max=1.0)

    def quantile(level: Floats | float) -> Floats:
        rows = np.searchsorted(places, np.arange(n_groups, dtype=np.int64) + level)
        is_inside = (n_effective > 0) & (level > 0.0) & (level < 1.0)
        return np.where(is_inside, values.take(rows, mode="clip"), np.nan)

    median = quantile(0.5 - _TIE) / 2 + quantile(0.5 + _TIE) / 2
    reach = NORMAL_REACH / 2 / n_effective**0.5
    return Estimate(median, quantile(0.5 - reach), quantile(0.5 + reach))
