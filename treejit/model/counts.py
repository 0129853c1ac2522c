"""Events over exposure, with a 95% interval for their rate."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import chdtri, gammaincinv

from treejit._jit import Floats

_CHANCE = 0.05


class Counts(NamedTuple):
    """The events and the exposure of each of some groups of rows, and their rate's interval."""

    events: Floats
    exposure: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, events: Floats, exposure: Floats, dispersion: Floats) -> Self:
        """The interval is Garwood's exact one, for counts that vary as Poisson's do.

        Counts whose variance is `dispersion` times their mean tell as much as that many times
        fewer events would. A group without exposure has no interval.
        """
        units = np.where(exposure > 0.0, exposure, np.nan) / dispersion
        effective = events / dispersion
        has_events = effective > 0.0
        low = np.where(has_events, gammaincinv(np.where(has_events, effective, 1.0), 0.025), 0.0)
        high = gammaincinv(effective + 1.0, 0.975)
        return cls(events, exposure, low / units, high / units)


def dispersion_of(deviances: Floats, n_rows: Any) -> Floats:
    """Each group's deviance per degree of freedom; but 1 where Poisson counts could give it."""
    freedom = np.maximum(n_rows - 1.0, 1.0)
    is_beyond_chance = np.isfinite(deviances) & (deviances > chdtri(freedom, _CHANCE))
    return np.where(is_beyond_chance, deviances / freedom, 1.0)
