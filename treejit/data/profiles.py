"""A small summary of how a column's training values spread, against which `drift` holds new rows.

The values are cut into about ten *bands* of equal share, and a frequent value gets a band of its
own. So do the values beyond each end of the training range. A category is cut by its codes, so its
rare levels share bands.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Ints, helper, kernel
from treejit.data.bins import place_edges
from treejit.data.dataset import effective_size
from treejit.data.matrix import Matrix, spread_fractions, spread_rows

_MOST_EDGES = 12  # beside the two outer ones
_COLUMNS_AT_A_TIME = 256
#: The outer edges lie beyond the sample by this share of its range, and of their own size.
_REACH = 0.05
_ROUNDING = 1e-6
_SAMPLE_ROWS = 1_024


class Bands(NamedTuple):
    """The bands of one column, and each band's share of the training rows."""

    edges: Floats  # rising; a value at an edge is in the band below the edge
    shares: Floats  # up to each edge, then above the last edge, and last of the missing values
    n_rows: float  # the effective number of rows on which the shares rest

    def bands_of(self, values: Floats) -> Ints:
        """Return the band of each of some values."""
        bands = np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), len(self.edges) + 1, bands)


class Profile(NamedTuple):
    """How one column spreads over the training rows, and over their weight if that is uneven."""

    by_rows: Bands
    by_weight: Bands | None = None


Profiles = Mapping[int, Profile]  # by the position of a column, or of one of its calendar parts


def profiles_of(matrix: Matrix, columns: Sequence[int], weights: Floats | None) -> Profiles:
    """Return the profiles of some columns, from the rows that have weight."""
    if weights is None:
        rows = spread_rows(matrix.n_rows, _SAMPLE_ROWS)
    else:
        rows = np.flatnonzero(weights)
        rows = rows[spread_rows(len(rows), _SAMPLE_ROWS)]
    by_rows = _bands_in(matrix, rows, columns, len(rows))
    if weights is None or np.ptp(weights[weights > 0.0]) == 0.0:
        return dict(zip(columns, map(Profile, by_rows), strict=True))
    by_weight = weighted_bands(matrix, columns, weights)
    return dict(zip(columns, map(Profile, by_rows, by_weight), strict=True))


def weighted_bands(matrix: Matrix, columns: Sequence[int], weights: Floats) -> list[Bands]:
    """Return the bands of some columns, from a sample that is drawn by the rows' weights."""
    ends = (weights / weights.max()).cumsum()
    rows = np.searchsorted(ends, spread_fractions(_SAMPLE_ROWS) * ends[-1], "right")
    _, repeats = np.unique(rows, return_counts=True)
    return _bands_in(matrix, rows, columns, effective_size(repeats.astype(np.float64)))


def _bands_in(matrix: Matrix, rows: Ints, columns: Sequence[int], n_rows: float) -> list[Bands]:
    """Return the bands of some columns in a sample of the rows."""
    bands = []
    for start in range(0, len(columns), _COLUMNS_AT_A_TIME):
        bands += _bands_of_block(matrix, rows, columns[start : start + _COLUMNS_AT_A_TIME], n_rows)
    return bands


def _bands_of_block(
    matrix: Matrix, rows: Ints, columns: Sequence[int], n_rows: float
) -> list[Bands]:
    samples = matrix.take(rows, columns)
    samples.sort(axis=1)
    edges = np.empty((len(columns), _MOST_EDGES + 4))  # with room for as many shares
    shares = np.zeros(edges.shape)
    n_edges = np.empty(len(columns), np.int64)
    _cut_samples(
        samples, np.empty(len(rows)), np.empty(len(rows), np.int64), edges, n_edges, shares
    )
    shares /= len(rows)
    return [Bands(edges[i, :n], shares[i, : n + 2], n_rows) for i, n in enumerate(n_edges.tolist())]


@helper
def _spaced_edges(sample: Floats, edges: Floats, n_inner: int) -> int:
    """Move `edges[1 : 1 + n_inner]` off the sample's values, add outer edges, and count them all.

    An edge at a frequent value would let a change of precision move all of that value's rows.
    """
    first = 0
    stop = len(sample)
    while stop and not sample[stop - 1] < np.inf:
        stop -= 1
    while first < stop and sample[first] == -np.inf:
        first += 1
    if first == stop:
        return 0
    least = sample[first]
    greatest = sample[stop - 1]
    reach = _REACH * greatest - _REACH * least
    edges[0] = least - reach - _ROUNDING * abs(least)
    if edges[0] == least:  # every value is 0
        edges[0] = -_ROUNDING
    n_edges = 1
    above = first  # the position of the first value above an edge
    for i in range(1, 1 + n_inner):
        start = above
        while above < stop and sample[above] <= edges[i]:
            above += 1
        if start < above < stop:
            middle = sample[above - 1] / 2 + sample[above] / 2
            edges[n_edges] = middle if middle < sample[above] else sample[above - 1]
            n_edges += 1
    edges[n_edges] = greatest + reach + _ROUNDING * abs(greatest)
    return n_edges + 1


@kernel
def _cut_samples(
    samples: Floats, spare: Floats, stops: Ints, edges: Floats, n_edges: Ints, counts: Floats
) -> None:
    """Write the edges of each column's sorted sample, and count the values in each band."""
    most_edges = edges.shape[1] - 4
    for column in range(len(samples)):
        sample = samples[column]
        for i in range(len(sample)):
            spare[i] = sample[i]
        n = place_edges(spare, stops, most_edges, edges[column][1:])
        n = _spaced_edges(sample, edges[column], n)
        n_edges[column] = n
        start = 0
        for band in range(n + 1):
            edge = edges[column, band] if band < n else np.inf
            stop = start
            while stop < len(sample) and sample[stop] <= edge:  # NaN comes last, and is not less
                stop += 1
            counts[column, band] = stop - start
            start = stop
        counts[column, n + 1] = len(sample) - start
