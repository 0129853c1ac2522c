"""Thresholds and levels as people give them, and the round ones, in the units of a tree."""

import decimal
import math
import numbers
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS
from treejit.data.feature import Feature, refuse_exposure
from treejit.data.messages import examples, plain, quote, suggestion

_EXAMPLES = {
    "date": "a date, such as '2024-03-31'",
    "time": "a time without a time zone, such as '2024-03-31 18:00'",
    "zoned time": "a time such as '2024-03-31 18:00 UTC', with its zone if clocks change then",
    "duration": "a duration, such as '90min' or '2 days'",
    "time of day": "a time of day, such as '18:30'",
}
_MOMENT_KINDS = "time", "zoned time"
_ZONED_DTYPE = re.compile(r"(?:datetime64|timestamp)\[\w+, (?:tz=)?(.+?)\](?:\[pyarrow\])?")
_LAST_ZONED = 6e16  # microseconds from 1970; Python's time zones know only the years 1 to 9999
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_CLOCK_SECONDS = 43_200, 21_600, 3_600, 1_800, 900, 300, 60, 30, 10, 5
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/. ](\d\d?)[-/. ]\d")


def has_scale(feature: Feature) -> bool:
    """Whether it holds numbers or times, whose thresholds can be more or less round."""
    return feature.kind in ("number", "integer", *TIME_KINDS)


def zone_of(feature: Feature) -> Any:
    """The time zone that a column had at fit, if its dtype names one; or else None."""
    named = _ZONED_DTYPE.fullmatch(feature.dtype)
    if named is None:
        return None
    name = re.sub(r"^tzfile\('(.+)'\)$", r"dateutil/\1", named[1])
    try:
        return pd.DatetimeTZDtype(tz=name).tz
    except (KeyError, ValueError):  # such as dateutil's tzutc()
        return None


def levels_of(feature: Feature) -> tuple[Any, ...]:
    """Its levels, where True and False count as two."""
    return (False, True) if feature.kind == "bool" else feature.levels


def as_stored(feature: Feature, thresholds: Floats) -> Floats:
    """Thresholds as their column compares with them: 0.3 as a float32 is a little over 0.3."""
    if unit := {"integer": 1.0, "date": MICROSECONDS_PER_DAY}.get(feature.kind):
        return np.floor(thresholds / unit) * unit
    with np.errstate(over="ignore"):
        narrow = thresholds.astype(feature.float_type)
    return np.where(np.isfinite(narrow), np.maximum(thresholds, narrow), thresholds)


def read_levels(feature: Feature, given: Any) -> tuple[set[int], bool]:
    """The codes of a level or of several, or of their texts; and whether one is a gap."""
    levels = levels_of(feature)
    found = set()
    has_missing = False
    codes = {str(level): code for code, level in enumerate(levels)}
    codes |= {level: code for code, level in enumerate(levels)}
    is_one = not pd.api.types.is_list_like(given) or (isinstance(given, tuple) and given in codes)
    for level in map(plain, [given] if is_one else given):
        if pd.api.types.is_hashable(level) and level in codes:
            found.add(codes[level])
        elif pd.isna(level) is True:
            has_missing = True
        else:
            raise ValueError(
                f"Column {quote(feature.name)} has no level {quote(level)}"
                f"{suggestion(level, levels)}. Its levels are {examples(levels, 8)}."
            )
    return found, has_missing


def read_threshold(feature: Feature, given: Any) -> float:
    """The last number, time or ordered level that goes left. Infinity suits any column."""
    refuse_exposure(feature)
    if feature.kind == "empty":
        raise ValueError(f"Column {quote(feature.name)} had no values at fit, so it cannot split.")
    if isinstance(given, float) and given == math.inf:
        return given
    if not has_scale(feature):
        return _last_level(feature, given) + 0.5
    try:
        value = _time(feature, given) if feature.kind in TIME_KINDS else _number(given)
    except (ValueError, TypeError, OverflowError):
        value = math.nan
    if math.isnan(value):
        wanted = _EXAMPLES.get(feature.kind, "a number, such as 1234.5")
        raise ValueError(f"A threshold on {quote(feature.name)} is {wanted}; not {quote(given)}.")
    parts = feature.kind in TIME_KINDS and isinstance(given, str) and _DAY_AND_MONTH.match(given)
    if parts and 0 < min(pair := [int(x) for x in parts.groups()]) < max(pair) <= 12:
        raise ValueError(
            f"In {quote(given)}, either number could be the month. Write the year first, as in "
            "'2024-03-31'."
        )
    return value if feature.kind == "integer" else float(as_stored(feature, np.array(value)))


def _last_level(feature: Feature, given: Any) -> int:
    codes, has_missing = read_levels(feature, given)
    if has_missing or not codes or (pd.api.types.is_list_like(given) and max(codes) >= len(codes)):
        raise ValueError(
            f"The levels of {quote(feature.name)} have an order ({examples(levels_of(feature), 8)})"
            ", and the first ones go left. Give the last of those."
        )
    return max(codes)


def _number(given: Any) -> float:
    is_number = isinstance(plain(given), numbers.Real | decimal.Decimal | str)
    return float(given) if is_number else math.nan


def _time(feature: Feature, given: Any) -> float:
    if isinstance(given, str) and feature.kind == "duration":
        given = pd.Timedelta(given) if re.search("[a-zA-Z:]", given) else None  # it needs a unit
    elif isinstance(given, str):
        moment = pd.Timestamp(given)
        has_year = re.search(r"\d{4}|\d[-/. ]\w+[-/. ]\d\d", given)  # or it would be guessed
        given = moment.time() if feature.kind == "time of day" else moment if has_year else None
    zone = zone_of(feature)
    if zone and not isinstance(given, numbers.Number) and not getattr(given, "tzinfo", None):
        given = pd.Timestamp(given).tz_localize(zone)  # as pandas compares them
    return float(feature.read(pd.Series([given], dtype=object), [])[0])


class Step(NamedTuple):
    """The distance between round thresholds: a number, or microseconds, or months."""

    size: float
    is_months: bool = False

    def around(self, values: Floats) -> Floats:
        """In order, the multiples that are next to some value on either side."""
        values = values[np.abs(values) < (2.0**62 if self.is_months else np.inf)]
        if self.is_months:
            values = np.floor(values).astype("M8[us]").astype("M8[M]").astype(np.float64)
        with np.errstate(over="ignore"):
            below = np.unique(np.floor(values / self.size))
            multiples = np.union1d(below, below + 1.0) * self.size
        if self.is_months:
            return multiples.astype("M8[M]").astype("M8[us]").astype(np.float64)
        if self._is_inexact:
            multiples = np.unique([float(f"{x:.15g}") for x in multiples.tolist()])
        return multiples[np.isfinite(multiples)] + 0.0

    def next_to(self, value: float) -> list[float]:
        """The same for one value, without the cost of arrays."""
        if self.is_months or not abs(value / self.size) < 2.0**53:
            return self.around(np.array([value])).tolist()
        near = [(math.floor(value / self.size) + i) * self.size for i in (0, 1)]
        return [float(f"{x:.15g}") for x in near] if self._is_inexact else near

    @property
    def _is_inexact(self) -> bool:
        return bool(self.size % 1.0) or self.size > 2.0**53  # 3 * 0.1 is not quite 0.3


def multiples(feature: Feature, step: Step, values: Floats) -> Floats:
    """The thresholds at a step that lie next to some values. Months and days are kept whole."""
    if step.is_months and feature.kind == "date":
        return step.around(values + MICROSECONDS_PER_DAY) - MICROSECONDS_PER_DAY
    if feature.kind not in _MOMENT_KINDS:
        return as_stored(feature, step.around(values))
    starts = _starts_around(feature, step, values)
    if step.is_months or not step.size % MICROSECONDS_PER_DAY:
        return starts - 1.0
    return starts


def neighbours(feature: Feature, step: Step, threshold: float) -> list[float]:
    """The round thresholds next to one. The last moment of a month or a day is round too."""
    if feature.kind in _MOMENT_KINDS:
        starts = _starts_around(feature, step, np.array([threshold]))
        is_calendar = step.is_months or step.size == MICROSECONDS_PER_DAY
        return [*starts.tolist(), *(starts - 1.0).tolist()] if is_calendar else starts.tolist()
    near = step.next_to(threshold)
    if step.is_months and feature.kind == "date":
        ends = multiples(feature, step, np.array([threshold])).tolist()
        return ends if feature.dtype.startswith("period") else ends + near
    if feature.float_type is not np.float64:  # SQL would have to spell the others at length
        return [x for x in near if as_stored(feature, np.array(x)) == x]
    return near


def _starts_around(feature: Feature, step: Step, moments: Floats) -> Floats:
    """`Step.around` by the clock and the calendar of the column's own time zone."""
    zone = zone_of(feature)
    if zone is None:
        return step.around(moments)
    moments = moments[np.abs(moments) < _LAST_ZONED]
    utc = pd.DatetimeIndex(np.floor(moments).astype("M8[us]"), tz="UTC")
    clocks = utc.tz_convert(zone).tz_localize(None).as_unit("us").asi8.astype(np.float64)
    starts = pd.DatetimeIndex(step.around(clocks).astype("M8[us]"))
    is_first = np.ones(len(starts), np.bool_)  # of two moments that a clock shows alike
    zoned = starts.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    return np.unique(zoned.as_unit("us").asi8.astype(np.float64))


def read_step(feature: Feature, given: Any) -> Step:
    """The step that a user gives for a column."""
    name = quote(feature.name)
    given = plain(given)
    if not has_scale(feature):
        raise ValueError(f"to names {name}, which holds no numbers or times to round.")
    is_calendar = feature.kind in ("date", "time", "zoned time")
    word = given.lower() if isinstance(given, str) else ""
    if is_calendar and word in _MONTHS:
        return Step(_MONTHS[word], True)
    given = f"1 {word}" if word in ("day", "hour", "minute", "second") else given
    is_time = feature.kind in TIME_KINDS
    try:
        size = _time(Feature(feature.name, "duration"), given) if is_time else _number(given)
    except (ValueError, TypeError, OverflowError):
        size = math.nan
    if not 0.0 < size < math.inf:
        wanted = _EXAMPLES["duration"] if is_time else "a number above 0"
        others = ", or 'month', 'quarter' or 'year'" * is_calendar
        raise ValueError(f"to[{name}] must be {wanted}{others}; not {quote(given)}.")
    return Step(size)


def round_steps(feature: Feature, size: float) -> Iterator[Step]:
    """The steps for a column's values of about this size, from the coarsest."""
    if feature.kind not in TIME_KINDS:
        yield from _tens_and_fives(size, 1.0, 1.0 if feature.kind == "integer" else 0.0)
        return
    if feature.kind == "duration":
        yield from _tens_and_fives(size / MICROSECONDS_PER_DAY, MICROSECONDS_PER_DAY, 1.0)
    elif feature.kind != "time of day":
        yield from (Step(n_months, True) for n_months in (120, 12, 3, 1))
        yield Step(MICROSECONDS_PER_DAY)
    if feature.kind != "date":
        yield from (Step(1e6 * seconds) for seconds in _CLOCK_SECONDS)
        yield from _tens_and_fives(1e5, 1.0, 1.0)


def _tens_and_fives(size: float, unit: float, least: float) -> Iterator[Step]:
    """Such as 100, 50, 10, 5, 1 and 0.5, for as many digits as a float has."""
    first = math.floor(math.log10(max(abs(size), least) or 1.0)) + 1
    for exponent in range(first, first - 16, -1):
        for step in float(f"1e{exponent}"), float(f"5e{exponent - 1}"):
            if least <= step < math.inf and step:
                yield Step(step * unit)
