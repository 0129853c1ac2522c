"""The population stability index (PSI), kept from raising an alarm by chance.

The rows are sorted into *bands*. If a band had a share e of the training rows and has a share s of
the new rows, it adds (s - e) log(s / e) to the PSI.

Between two samples of one population, the PSI of k bands is about chi-squared with k - 1 degrees of
freedom, times the sum of the reciprocals of the samples' sizes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from treejit._jit import Floats

STEADY = 0.1  # by custom, a PSI below this is no alarm
_USUAL_BANDS = 10
_MOST_CHANCE_PSI = 0.02  # more bands than usual are used only while chance gives this on average
_FALSE_ALARM_RATE = 0.01


class Sizes(NamedTuple):
    """The effective numbers of training rows and of new rows."""

    before: float
    now: float

    @property
    def chance(self) -> float:
        """The mean PSI that chance gives, for each band after the first."""
        return 1.0 / self.before + 1.0 / self.now


def by_leaf(expected: Floats, shares: Floats, sizes: Sizes) -> Floats:
    """Return each leaf's part of the PSI, from its shares of the training rows and the new rows.

    If the leaves are many, neighbours are pooled into bands of about equal expected share. A band's
    PSI is then divided among its leaves by their expected shares.
    """
    n_bands = max(int(_MOST_CHANCE_PSI / sizes.chance), _USUAL_BANDS)
    band_of_leaf = np.arange(len(expected), dtype=np.int64)
    if len(expected) > n_bands:
        middles = expected.cumsum() - expected / 2
        _, band_of_leaf = np.unique(np.floor(middles * n_bands), return_inverse=True)
    band_expected = np.bincount(band_of_leaf, expected).astype(np.float64)
    band_shares = np.bincount(band_of_leaf, shares).astype(np.float64)
    band_psi = _by_band(band_expected, band_shares, sizes)
    return band_psi[band_of_leaf] * (expected / band_expected[band_of_leaf])


def of_rise(expected: float, share: float, sizes: Sizes) -> float:
    """Return the PSI of one kind of row against the rest if its share has risen, and else 0."""
    if share <= expected:
        return 0.0
    return of_bands(np.array([expected, 1.0 - expected]), np.array([share, 1.0 - share]), sizes)


def of_bands(expected: Floats, shares: Floats, sizes: Sizes) -> float:
    """Return the PSI of some bands, of which training may have left some empty."""
    is_met = (expected > 0.0) | (shares > 0.0)
    shares = shares[is_met]
    half_a_row = 0.5 / sizes.before  # stands in for a kind that training never saw
    expected = np.maximum(expected[is_met], np.minimum(half_a_row, shares))
    return float(_by_band(expected, shares, sizes).sum())


def _by_band(expected: Floats, shares: Floats, sizes: Sizes) -> Floats:
    """Return each band's PSI. An empty band counts as half a row, or half its due if less."""
    stand_in = np.minimum(0.5 / sizes.now, expected / 2)
    nonzero_shares = np.where(shares != 0.0, shares, stand_in)
    band_psi = (shares - expected) * np.log(nonzero_shares / expected)

    # With few rows, chance alone can pass the customary alarm. A PSI that chance explains is then
    # scaled to lie below that alarm.
    degrees_of_freedom = max(len(band_psi) - 1, 1)
    most_by_chance = chdtri(degrees_of_freedom, _FALSE_ALARM_RATE) * sizes.chance
    if most_by_chance > STEADY and band_psi.sum() < most_by_chance:
        band_psi *= STEADY / most_by_chance
    return band_psi
