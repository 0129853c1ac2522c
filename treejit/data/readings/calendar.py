"""The calendar parts of a time: its weekday, month, day of the month and time of day.

A part is offered only if the training rows span two of its cycles. With less, the part would stand
in for the trend: in one year of sales, "October to December" merely means "late".
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Ints
from treejit.data import cells
from treejit.data.local_time import Coverage, LocalTimes, days_of_month, months, weekdays
from treejit.data.readings.base import Reading
from treejit.data.readings.numeric import Integer
from treejit.data.readings.times import TimeOfDay

if TYPE_CHECKING:
    from treejit.data.feature import Feature

_YEAR = 365.25 * cells.MICROSECONDS_PER_DAY
_DAYS_IN_TWO_MONTHS = 59
_TWO_DAYS = 47 * 3_600 * 10**6  # from the first to the last of two days' hours


class CalendarPart(Reading, ABC):
    """A reading that is derived from a date or a time."""

    #: What the `calendar` parameter calls the part.
    part: ClassVar[str]
    #: The microseconds after which the part's values repeat.
    cycle: ClassVar[float] = cells.MICROSECONDS_PER_DAY
    #: The names of the part's values, if those have no order.
    names: ClassVar[tuple[str, ...]] = ()

    derives_from = cells.CALENDAR_KINDS
    is_plain_number = False

    @abstractmethod
    def is_offered(self, coverage: Coverage) -> bool:
        """Return whether the part varies, and repeats, in the training rows."""


class Weekday(CalendarPart):
    """The day of the week, from 0 for Monday."""

    kind = "weekday"
    part = "weekday"
    cycle = 7 * cells.MICROSECONDS_PER_DAY
    names = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
    splits_by_subset = True
    has_scale = False

    def derived_values(self, feature: Feature, source: LocalTimes) -> NDArray[Any]:
        return source.by_day(weekdays)

    def is_offered(self, coverage: Coverage) -> bool:
        days = coverage.days
        return _span(days) >= 14 and not _is_monthly(days) and _repeats(weekdays(days))

    def title(self, column_name: str) -> str:
        return f"weekday of {column_name}"

    def level_phrase(self, levels: Sequence[Any], is_negated: bool) -> str:
        return f"is {'not ' if is_negated else ''}a {_either(levels)}"


class Month(CalendarPart):
    """The month of the year, from 0 for January."""

    kind = "month"
    part = "month"
    cycle = _YEAR
    names = (
        "January", "February", "March", "April", "May", "June",
        "July", "August", "September", "October", "November", "December",
    )  # fmt: skip
    splits_by_subset = True
    has_scale = False

    def derived_values(self, feature: Feature, source: LocalTimes) -> NDArray[Any]:
        return source.by_day(lambda days: months(days) % 12)

    def is_offered(self, coverage: Coverage) -> bool:
        distinct = pd.unique(months(coverage.days))
        return _span(distinct) >= 24 and _repeats(distinct % 12)

    def title(self, column_name: str) -> str:
        return f"month of {column_name}"

    def level_phrase(self, levels: Sequence[Any], is_negated: bool) -> str:
        return f"is {'not ' if is_negated else ''}in {_either(levels)}"


class DayOfMonth(CalendarPart, Integer):
    """The day of the month, from 1."""

    kind = "day of month"
    part = "day"
    cycle = _YEAR / 12

    def derived_values(self, feature: Feature, source: LocalTimes) -> NDArray[Any]:
        return source.by_day(days_of_month)

    def is_offered(self, coverage: Coverage) -> bool:
        days = coverage.days
        if _span(days) < _DAYS_IN_TWO_MONTHS or _is_monthly(days):
            return False
        return _repeats(days_of_month(days))

    def title(self, column_name: str) -> str:
        return f"day of the month of {column_name}"


class Clock(CalendarPart, TimeOfDay):
    """The time of day, in microseconds from midnight."""

    kind = "clock"
    part = "time"

    def derived_values(self, feature: Feature, source: LocalTimes) -> NDArray[Any]:
        return source.times_of_day()

    def is_offered(self, coverage: Coverage) -> bool:
        if len(set(coverage.clocks)) < 2:
            return False
        first, last = coverage.moments
        return last - first >= _TWO_DAYS

    def title(self, column_name: str) -> str:
        return f"time of day of {column_name}"

    @property
    def _cell_kind(self) -> str:
        return TimeOfDay.kind


#: The parts, by the names that the `calendar` parameter gives them.
PARTS: dict[str, CalendarPart] = {
    reading.part: reading for reading in (Weekday(), Month(), DayOfMonth(), Clock())
}


def _span(periods: Ints) -> int:
    """Return the number of days or months from the first of some to the last, with both."""
    return int(periods[-1] - periods[0]) + 1 if len(periods) else 0


def _is_monthly(days: Ints) -> bool:
    """Return whether no month has two of some distinct days, so that each stands for its month."""
    return bool(np.diff(months(days)).all())


def _repeats(parts: Ints) -> bool:
    """Return whether the parts of some distinct days or months vary, and most of them recur.

    A placeholder such as 1900-01-01 makes the span long, but does not make the parts recur.
    """
    counts = np.bincount(parts)
    return bool(np.count_nonzero(counts) > 1 and 2 * counts[counts > 1].sum() > len(parts))


def _either(names: Sequence[str]) -> str:
    """Return a list such as "Friday, Saturday or Sunday"."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last
