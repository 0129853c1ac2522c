"""Finding times that meet some conditions on their calendar parts, near to a given time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from treejit._jit import Floats
from treejit.data.cells import MICROSECONDS_PER_DAY
from treejit.data.local_time import LocalTimes
from treejit.explain.needs import Needs

#: How many days away to look, in turn. A 29 February can take 40 years to repeat its weekday.
_REACHES = (0, 35), (35, 800), (800, 15_000)
_HALF_A_DAY = MICROSECONDS_PER_DAY // 2


def nearby_times(needs: Needs, start: float, clocks: Sequence[float]) -> Iterator[float]:
    """Yield times that meet a column's needs, from the day of `start` outwards.

    The times of day in `clocks` are tried in order. Of two days as near, the later is first.
    """
    zone = needs.main.feature.zone
    for clock in dict.fromkeys(clocks):
        that_day = start + clock - clock_of(start, zone)
        for nearest, farthest in _REACHES:
            distances = np.arange(nearest, farthest, dtype=np.float64)
            days = np.column_stack([distances, -distances]).ravel()
            times = _at_clock(that_day + days * MICROSECONDS_PER_DAY, clock, zone)
            yield from times[needs.are_met_by(times)].tolist()


def clock_of(time: float, zone: str) -> float:
    """Return a time's microseconds since midnight, on the clocks of a zone."""
    return float(LocalTimes(np.array([time]), zone).times_of_day()[0])


def last_clocks(needs: Needs) -> list[float]:
    """Return the times of day at which a stretch of time that meets some needs can end."""
    clocks = [MICROSECONDS_PER_DAY - 1.0]
    for condition in needs.conditions:
        if condition.high is None or math.isinf(condition.high.value):
            continue
        if condition is needs.main:
            clocks.append(clock_of(condition.high.value, condition.feature.zone))
        elif condition.feature.kind == "clock":
            clocks.append(condition.high.value // 1)
    return clocks


def _at_clock(times: Floats, clock: float, zone: str) -> Floats:
    """Move times to the nearest moment at a time of day, which a change of the clocks has upset."""
    errors = LocalTimes(times, zone).times_of_day() - clock
    return times - ((errors + _HALF_A_DAY) % MICROSECONDS_PER_DAY - _HALF_A_DAY)
