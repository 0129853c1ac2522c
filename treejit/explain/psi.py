"""The population stability index (PSI), kept from raising an alarm by chance.

Between two samples of one population, the PSI of k bands is about chi-squared with k - 1 degrees of
freedom, times the sum of the reciprocals of the samples' sizes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from treejit._jit import Floats

_STEADY = 0.1  # by custom, a PSI below this is no alarm
_USUAL_BANDS = 10
_USUAL_CHANCE = 0.02  # the mean PSI that chance may give, where there are more bands than that
_FALSE_ALARMS = 0.01


class Sizes(NamedTuple):
    """The effective numbers of training rows and of new rows."""

    before: float
    now: float

    @property
    def chance(self) -> float:
        """The mean PSI that chance gives, for each band after the first."""
        return 1.0 / self.before + 1.0 / self.now


def by_leaf(expected: Floats, shares: Floats, sizes: Sizes) -> Floats:
    """Each leaf's part of the PSI, from its shares of the training rows and of the new rows.

    If the leaves are many, neighbours are pooled into bands of about equal expected share. A band's
    PSI is then divided among its leaves by their expected shares.
    """
    n_bands = max(int(_USUAL_CHANCE / sizes.chance), _USUAL_BANDS)
    bands = np.arange(len(expected), dtype=np.int64)
    if len(expected) > n_bands:
        middles = expected.cumsum() - expected / 2
        bands = np.unique(np.floor(middles * n_bands), return_inverse=True)[1]
    pooled, observed = (np.bincount(bands, x).astype(np.float64) for x in (expected, shares))
    terms = _terms(pooled, observed, sizes)
    return terms[bands] * (expected / pooled[bands])


def of_rise(expected: float, share: float, sizes: Sizes) -> float:
    """The PSI of one kind of row against the rest, if its share has risen; or else 0."""
    if share <= expected:
        return 0.0
    expected = max(expected, min(0.5 / sizes.before, share))
    pair = np.array([expected, 1.0 - expected]), np.array([share, 1.0 - share])
    return float(_terms(*pair, sizes).sum())


def _terms(expected: Floats, shares: Floats, sizes: Sizes) -> Floats:
    """Each band's PSI. An empty band counts as half a row, or half its due if that is less."""
    stand_in = np.minimum(0.5 / sizes.now, expected / 2)
    terms = (shares - expected) * np.log(np.where(shares, shares, stand_in) / expected)
    by_chance = chdtri(max(len(terms) - 1, 1), _FALSE_ALARMS) * sizes.chance
    if by_chance > _STEADY and terms.sum() < by_chance:  # too few rows to tell
        terms *= _STEADY / by_chance
    return terms
