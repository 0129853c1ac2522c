"""Readings of dates, times and durations. Their values are in microseconds."""

from __future__ import annotations

import math
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import cells
from treejit.data.cells import MICROSECONDS_PER_DAY
from treejit.data.local_time import LocalTimes, zone_named
from treejit.data.messages import quote
from treejit.data.readings.base import Reading
from treejit.data.round_numbers import Step, tens_and_fives

if TYPE_CHECKING:
    from treejit.data.feature import Feature

_DURATION_HINT = "a duration, such as '90min' or '2 days'"
_MONTHS_BY_WORD = {"month": 1, "quarter": 3, "year": 12}
_CALENDAR_MONTHS = 120, 12, 3, 1
_CLOCK_SECONDS = 43_200, 21_600, 3_600, 1_800, 900, 300, 60, 30, 10, 5
_LAST_ZONED = 6e16  # microseconds from 1970; Python's time zones know only the years 1 to 9999
_ZONED_DTYPE = re.compile(r"(?:datetime64|timestamp)\[\w+, (?:tz=)?(.+?)\](?:\[pyarrow\])?")
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/. ](\d\d?)[-/. ]\d")
_YEAR = re.compile(r"\d{4}|\d[-/. ]\w+[-/. ]\d\d")
_UNIT = re.compile("[a-zA-Z:]")


class _Microseconds(Reading, ABC):
    """What all the readings of times share."""

    step_hint = _DURATION_HINT

    @abstractmethod
    def _whole_text(self, microseconds: int) -> str:
        """Return a whole number of microseconds as text."""

    @abstractmethod
    def _cell_from_text(self, text: str) -> Any:
        """Return the cell that a user's text stands for, or None if it leaves too much to guess."""

    @property
    def _cell_kind(self) -> str:
        """The kind of column whose cells a user's threshold must be like."""
        return self.kind

    def value_text(self, value: float) -> str:
        whole = math.floor(value)
        if abs(whole) >= 2**63:
            return f"{value:g} microseconds"
        return self._whole_text(whole)

    def threshold_text(self, threshold: float, decimals: int) -> str:
        if decimals <= -6:  # whole seconds part the training rows
            threshold = round(threshold, -6)
        return self.value_text(threshold)

    def parse_threshold(self, feature: Feature, given: Any) -> float:
        value = self._parse(given, _zone_of(feature))
        if isinstance(given, str) and not math.isnan(value):
            _refuse_ambiguous_date(given)
        return float(self.as_stored(feature, np.array(value)))

    def parse_step(self, feature: Feature, given: Any) -> Step:
        if isinstance(given, str) and given.lower() in ("day", "hour", "minute", "second"):
            given = f"1 {given.lower()}"
        return Step(Duration()._parse(given, None))

    def _parse(self, given: Any, zone: Any) -> float:
        """Return the value of a cell or of its text, or NaN if it has none."""
        try:
            cell = self._cell_from_text(given) if isinstance(given, str) else given
            if zone and not isinstance(cell, numbers.Number) and not getattr(cell, "tzinfo", None):
                cell = pd.Timestamp(cell).tz_localize(zone)  # as pandas compares them
            return float(cells.read_as(pd.Series([cell], dtype=object), self._cell_kind, "")[0])
        except (ValueError, TypeError, OverflowError):
            return math.nan


class Duration(_Microseconds):
    """Lengths of time."""

    kind = "duration"
    threshold_hint = _DURATION_HINT

    def value_text(self, value: float) -> str:
        if abs(math.floor(value)) < 1e6 and value != math.floor(value):
            return f"{value:g} microseconds"
        return super().value_text(value)

    def _whole_text(self, microseconds: int) -> str:
        return str(pd.Timedelta(np.timedelta64(microseconds, "us")))

    def _cell_from_text(self, text: str) -> Any:
        return pd.Timedelta(text) if _UNIT.search(text) else None

    def round_steps(self, size: float) -> Iterator[Step]:
        yield from tens_and_fives(size / MICROSECONDS_PER_DAY, MICROSECONDS_PER_DAY, least=1.0)
        yield from _clock_steps()


class TimeOfDay(_Microseconds):
    """Times on a clock, counted from midnight."""

    kind = "time of day"
    threshold_hint = "a time of day, such as '18:30'"

    def _whole_text(self, microseconds: int) -> str:
        return str(cells.time_of_day(microseconds))

    def _cell_from_text(self, text: str) -> Any:
        return pd.Timestamp(text).time()

    def round_steps(self, size: float) -> Iterator[Step]:
        return _clock_steps()


class _OnCalendar(_Microseconds):
    """Dates and times, counted from the start of 1970."""

    step_hint: ClassVar[str] = f"{_DURATION_HINT}, or 'month', 'quarter' or 'year'"

    def source(self, feature: Feature, values: Floats) -> LocalTimes:
        return LocalTimes(values, feature.zone)

    def _cell_from_text(self, text: str) -> Any:
        return pd.Timestamp(text) if _YEAR.search(text) else None

    def parse_step(self, feature: Feature, given: Any) -> Step:
        if isinstance(given, str) and given.lower() in _MONTHS_BY_WORD:
            return Step(_MONTHS_BY_WORD[given.lower()], is_months=True)
        return super().parse_step(feature, given)

    def round_steps(self, size: float) -> Iterator[Step]:
        for n_months in _CALENDAR_MONTHS:
            yield Step(n_months, is_months=True)
        yield Step(MICROSECONDS_PER_DAY)


class Date(_OnCalendar):
    """Times without a zone that were all midnights at fit."""

    kind = "date"
    threshold_hint = "a date, such as '2024-03-31'"

    def _whole_text(self, microseconds: int) -> str:
        return _moment_text(microseconds, "D")

    def threshold_text(self, threshold: float, decimals: int) -> str:
        return self.value_text(threshold)

    def as_stored(self, feature: Feature, thresholds: Floats) -> Floats:
        return np.floor(thresholds / MICROSECONDS_PER_DAY) * MICROSECONDS_PER_DAY

    def multiples(self, feature: Feature, step: Step, values: Floats) -> Floats:
        """Return the thresholds next to some values. A month's last day keeps the month whole."""
        if step.is_months:
            return step.around(values + MICROSECONDS_PER_DAY) - MICROSECONDS_PER_DAY
        return super().multiples(feature, step, values)

    def neighbours(self, feature: Feature, step: Step, threshold: float) -> list[float]:
        """Return the round thresholds next to one. A month's first and last days are round."""
        starts = step.next_to(threshold)
        if not step.is_months:
            return starts
        ends = self.multiples(feature, step, np.array([threshold])).tolist()
        return ends if feature.dtype.startswith("period") else ends + starts


class Time(_OnCalendar):
    """Dates with a time of day, and without a time zone."""

    kind = "time"
    threshold_hint = "a time without a time zone, such as '2024-03-31 18:00'"

    def _whole_text(self, microseconds: int) -> str:
        return _moment_text(microseconds, "us" if microseconds % 1_000_000 else "s")

    def round_steps(self, size: float) -> Iterator[Step]:
        yield from super().round_steps(size)
        yield from _clock_steps()

    def multiples(self, feature: Feature, step: Step, values: Floats) -> Floats:
        """Return the thresholds next to some values. A day's last moment keeps the day whole."""
        starts = _starts_around(step, values, _zone_of(feature))
        if step.is_months or step.size % MICROSECONDS_PER_DAY == 0:
            return starts - 1.0
        return starts

    def neighbours(self, feature: Feature, step: Step, threshold: float) -> list[float]:
        """Return the round thresholds next to one. A month's or day's last moment is round too."""
        starts = _starts_around(step, np.array([threshold]), _zone_of(feature))
        if step.is_months or step.size == MICROSECONDS_PER_DAY:
            return starts.tolist() + (starts - 1.0).tolist()
        return starts.tolist()


class ZonedTime(Time):
    """Times with a time zone, counted in UTC."""

    kind = "zoned time"
    threshold_hint = "a time such as '2024-03-31 18:00 UTC', with its zone if clocks change then"

    def _whole_text(self, microseconds: int) -> str:
        return super()._whole_text(microseconds) + " UTC"


def _moment_text(microseconds: int, unit: Any) -> str:
    """Return a moment in ISO 8601, down to one of NumPy's units."""
    moment = np.datetime64(microseconds, "us")
    return str(np.datetime_as_string(moment, unit)).replace("T", " ")


def _clock_steps() -> Iterator[Step]:
    """Yield the round steps from half a day down to a microsecond."""
    for seconds in _CLOCK_SECONDS:
        yield Step(1e6 * seconds)
    yield from tens_and_fives(1e5, least=1.0)


def _zone_of(feature: Feature) -> Any:
    """Return the time zone that a column had at fit, if that is known; or else None."""
    if feature.zone:
        return zone_named(feature.zone)
    match = _ZONED_DTYPE.fullmatch(feature.dtype)
    if match is None:
        return None
    name = re.sub(r"^tzfile\('(.+)'\)$", r"dateutil/\1", match[1])
    try:
        return pd.DatetimeTZDtype(tz=name).tz
    except (KeyError, ValueError):  # such as dateutil's tzutc()
        return None


def _starts_around(step: Step, moments: Floats, zone: Any) -> Floats:
    """Return `step.around(moments)` by the clock and the calendar of a time zone, if any."""
    if zone is None:
        return step.around(moments)
    moments = moments[np.abs(moments) < _LAST_ZONED]
    in_utc = pd.DatetimeIndex(np.floor(moments).astype("M8[us]"), tz="UTC")
    on_the_clock = in_utc.tz_convert(zone).tz_localize(None)
    starts = pd.DatetimeIndex(step.around(_as_microseconds(on_the_clock)).astype("M8[us]"))
    is_first = np.ones(len(starts), np.bool_)  # of two moments that a clock shows alike
    zoned_starts = starts.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    return np.unique(_as_microseconds(zoned_starts))


def _as_microseconds(moments: pd.DatetimeIndex) -> Floats:
    return moments.as_unit("us").asi8.astype(np.float64)


def _refuse_ambiguous_date(text: str) -> None:
    """Raise ValueError if text such as '03/04/2024' could start with the day or the month."""
    match = _DAY_AND_MONTH.match(text)
    if match is None:
        return
    lesser, greater = sorted(int(number) for number in match.groups())
    if 0 < lesser < greater <= 12:
        raise ValueError(
            f"In {quote(text)}, either number could be the month. Write the year first, as in "
            "'2024-03-31'."
        )
