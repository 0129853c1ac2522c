"""A time zone as a table of its offsets, for the targets that know no zones."""

import functools
from typing import NamedTuple

import numpy as np

from treejit.data.local_time import offsets_at, zone_named

_SECOND = 10**6  # in microseconds
_DAY = 86_400  # in seconds
#: The table covers these days. No zone changed its clocks before the first.
_DAYS = np.arange("1840-01-01", "2101-01-01", dtype="M8[D]").astype(np.int64)


class Offsets(NamedTuple):
    """How many seconds a zone's clocks are ahead of UTC."""

    changes: list[int]  # the seconds from 1970 UTC at which a new offset starts, in order
    seconds: list[int]  # the offset before each change, and then after the last


@functools.cache
def offsets_of(zone_name: str) -> Offsets:
    """Return a zone's offsets up to the end of 2100."""
    zone = zone_named(zone_name)
    daily = offsets_at(_DAYS * _DAY * _SECOND, zone)
    days_of_change = np.flatnonzero(np.diff(daily))
    before = _DAYS[days_of_change] * _DAY
    after = before + _DAY
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_unchanged = offsets_at(middle * _SECOND, zone) == daily[days_of_change]
        before = np.where(is_unchanged, middle, before)
        after = np.where(is_unchanged, after, middle)
    offsets = np.append(daily[days_of_change], daily[-1]) // _SECOND
    return Offsets(after.tolist(), offsets.tolist())
