"""Times as the calendar and the clock of one time zone show them."""

import datetime
import re
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data.cells import MICROSECONDS_PER_DAY

UTC = "UTC"
_LAST_ZONED = 6 * 10**16  # microseconds from 1970; Python's zones know only the years 1 to 9999
_LAST_MOMENT = 2.0**62
_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?")


def zone_key(zone: Any) -> str | None:
    """Return the name, such as "Europe/Paris", that a zone of zoneinfo or of pytz has."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def zone_name(zone: Any) -> str:
    """Return a `tzinfo` as a name such as "Europe/Paris", an offset such as "+05:30", or "UTC"."""
    name = zone_key(zone)
    if name:
        return name
    path = getattr(zone, "_filename", None)  # of dateutil
    if path:
        return path.rpartition("zoneinfo/")[2]
    offset = zone.utcoffset(None)
    if not offset:
        return UTC
    hours, minutes = divmod(abs(int(offset.total_seconds())) // 60, 60)
    sign = "-" if offset < datetime.timedelta() else "+"
    return f"{sign}{hours:02}:{minutes:02}"


def is_zone_name(text: str) -> bool:
    """Return whether a text has the form of a `zone_name`, and so is safe to write in a program."""
    return re.fullmatch(r"[A-Za-z0-9_+:/-]+", text) is not None


def zone_named(name: str) -> Any:
    """Return the `tzinfo` of a `zone_name`, or of an offset such as "+0530"."""
    offset = _OFFSET.fullmatch(name)
    if offset is None:
        return pd.DatetimeTZDtype(tz=name).tz
    span = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
    return datetime.timezone(-span if offset[1] == "-" else span)


def offsets_at(moments: Ints, zone: Any) -> Ints:
    """Return how many microseconds a zone's clocks are ahead of UTC at some moments."""
    moments = moments.clip(-_LAST_ZONED, _LAST_ZONED)
    in_zone = pd.DatetimeIndex(moments.view("M8[us]"), tz=UTC).tz_convert(zone)
    return in_zone.tz_localize(None).asi8 - moments


def _listed_days(days: Ints) -> tuple[Ints, Ints]:
    """Return a list of days that holds all the given ones, and each given day's place there."""
    if len(days) and np.ptp(days) < len(days):
        return np.arange(days.min(), days.max() + 1, dtype=np.int64), days - days.min()
    places, listed = pd.factorize(days)
    return listed, places


def _in_zone(moments: Ints, zone: Any) -> Ints:
    """Return moments as a zone's clocks show them. To convert each one by itself would be slow."""
    days, places = _listed_days(moments // MICROSECONDS_PER_DAY)
    at_start = offsets_at(days * MICROSECONDS_PER_DAY, zone)
    at_end = offsets_at((days + 1) * MICROSECONDS_PER_DAY, zone)
    offsets = at_start.take(places)
    clocks_change = (at_start != at_end).take(places)
    if clocks_change.any():
        offsets[clocks_change] = offsets_at(moments[clocks_change], zone)
    return moments + offsets


def weekdays(days: Ints) -> Ints:
    """Return the weekdays of days from 1970, with 0 for Monday."""
    return (days + 3) % 7  # 1970 began on a Thursday


def months(days: Ints) -> Ints:
    """Return the months in which some days lie, both counted from 1970."""
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def days_of_month(days: Ints) -> Ints:
    """Return the days of the month, from 1, of days from 1970."""
    return days - months(days).astype("M8[M]").astype("M8[D]").astype(np.int64) + 1


class Coverage(NamedTuple):
    """The days and the times of day that some times cover."""

    days: Ints  # distinct, in order, and counted from 1970
    moments: tuple[int, ...]  # the first and the last, unless there are none
    clocks: tuple[int, ...]  # the earliest and the latest time of day

    @classmethod
    def merged(cls, parts: list[Self]) -> Self:
        """Return the coverage of a column, from that of its partitions."""
        days = np.unique(np.concatenate([part.days for part in parts]))
        moments = np.array([moment for part in parts for moment in part.moments], np.int64)
        clocks = np.array([clock for part in parts for clock in part.clocks], np.int64)
        return cls(days, _ends(moments), _ends(clocks))


def _ends(values: Ints) -> tuple[int, ...]:
    return (int(values.min()), int(values.max())) if len(values) else ()


class LocalTimes:
    """A column's times on the clocks of its zone."""

    def __init__(self, values: Floats, zone: str) -> None:
        """Take microseconds from 1970 UTC, with NaN for a gap. `zone` is empty if there is none."""
        self._is_present = np.abs(values) < _LAST_MOMENT
        self._has_gaps = not self._is_present.all()
        present = values[self._is_present] if self._has_gaps else values
        self._moments = np.floor(present).astype(np.int64)
        if zone not in ("", UTC):
            self._moments = _in_zone(self._moments, zone_named(zone))
        self._days = self._moments // MICROSECONDS_PER_DAY
        self._listed_days, self._places = _listed_days(self._days)

    @cached_property
    def _clocks(self) -> Ints:
        return self._moments - self._days * MICROSECONDS_PER_DAY

    def by_day(self, part: Any) -> NDArray[Any]:
        """Return, for each row, what a function such as `weekdays` gives for the row's day."""
        return self._with_gaps(part(self._listed_days).astype(np.float32).take(self._places))

    def times_of_day(self) -> Floats:
        """Return each row's microseconds since midnight."""
        return self._with_gaps(self._clocks.astype(np.float64))

    def _with_gaps(self, present: NDArray[Any]) -> NDArray[Any]:
        if not self._has_gaps:
            return present
        values = np.full(len(self._is_present), np.nan, present.dtype)
        values[self._is_present] = present
        return values

    @cached_property
    def coverage(self) -> Coverage:
        """The days and the times of day that the rows cover."""
        is_met = np.zeros(len(self._listed_days), np.bool_)
        is_met[self._places] = True
        days = np.sort(self._listed_days[is_met])
        return Coverage(days, _ends(self._moments), _ends(self._clocks))
