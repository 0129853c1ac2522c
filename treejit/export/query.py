"""Rules as strings for `DataFrame.query`."""

import bisect
import contextlib
import datetime
import decimal
import functools
import keyword
import math
import re
import warnings
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data import Feature, Schema, parsing
from treejit.data.cells import time_of_day
from treejit.data.readings.calendar import CalendarPart
from treejit.export.expressions import (
    Inexpressible,
    are_exact_numbers,
    balanced,
    portable,
    reading_in,
    text_spellings,
)
from treejit.export.text_keys import TextKeys, is_folded, letters_in, text_keys
from treejit.model.conditions import Condition, Rule

_AS_OBJECTS = ".astype('object')"
_AS_UTC = ".astype('datetime64[us, UTC]')"
_AS_TIMES = ".astype('datetime64[us]')"
_SPARE_DECIMALS = 18  # so that a longer decimal is not rounded to a level


def compare_number(series: str, feature: Feature, operator: str, threshold: float) -> str:
    """Return the test that a Series of numbers is '<=' or '>' a threshold."""
    if feature.dtype == "object":  # `predict` reads a decimal as the nearest float
        series += ".astype('Float64').astype('float64')"
    elif feature.dtype.startswith("decimal"):  # which Arrow's own cast can miss
        series += ".astype('string').astype('Float64').astype('float64')"
    # pandas would round the threshold to the column's type, and perhaps upwards.
    return f"{series} {operator} {_literal(feature.at_most(threshold))}"


def _compare_bool(series: str, feature: Feature, operator: str, threshold: float) -> str:
    return f"{series} == {operator == '>'}"


def _compare_time(series: str, feature: Feature, operator: str, threshold: float) -> str:
    if re.match("object|date[36]", feature.dtype):  # Python's dates, or Arrow's
        series += _AS_TIMES
    ticks, unit = _last_tick(feature, threshold)
    return f"{series} {operator} '{pd.Timestamp(ticks, unit=unit)}'"


def _compare_zoned_time(series: str, feature: Feature, operator: str, threshold: float) -> str:
    if feature.dtype == "object":
        series += _AS_UTC
    ticks, unit = _last_tick(feature, threshold)
    return f"{series} {operator} '{pd.Timestamp(ticks, unit=unit, tz='UTC')}'"


def _compare_duration(series: str, feature: Feature, operator: str, threshold: float) -> str:
    ticks, unit = _last_tick(feature, threshold)
    if not feature.dtype.startswith("timedelta"):
        series += f".astype('timedelta64[{unit}]')"
    return f"{series} {operator} '{pd.Timedelta(np.timedelta64(ticks, unit))}'"


def _compare_time_of_day(series: str, feature: Feature, operator: str, threshold: float) -> str:
    """Compare as text, since a time of day has no literal, and sorts as its text does."""
    text = time_of_day(threshold).isoformat("microseconds")
    return f"{series}{_AS_OBJECTS}.map('{{}}'.format) {operator} '{text}' and {series}.notna()"


def _compare_clock(series: str, feature: Feature, operator: str, threshold: float) -> str:
    """Compare as text, which sorts as the time of day does."""
    text = time_of_day(threshold).isoformat("microseconds")
    return f"{series}.dt.strftime('%H:%M:%S.%f') {operator} '{text}' and {series}.notna()"


def _last_tick(feature: Feature, threshold: float) -> tuple[int, Any]:
    """Return the last tick of a column's unit that does not pass a threshold, and that unit."""
    microseconds = math.floor(threshold)
    if "[ns" not in feature.dtype:
        return microseconds, "us"
    n_within = bisect.bisect(range(1000), threshold, key=lambda rest: microseconds + rest / 1000)
    return 1000 * microseconds + n_within - 1, "ns"


class QueryReading(NamedTuple):
    """How a query tests a feature."""

    #: Writes a comparison with a threshold. Levels need none, since they are always listed.
    compare: Callable[[str, Feature, str, float], str] | None
    #: The Series that is tested, with {0} for the column; for a calendar part, in local time.
    formula: str = "{0}"


READINGS = {
    "number": QueryReading(compare_number),
    "integer": QueryReading(compare_number),
    "bool": QueryReading(_compare_bool),
    "date": QueryReading(_compare_time),
    "time": QueryReading(_compare_time),
    "zoned time": QueryReading(_compare_zoned_time),
    "duration": QueryReading(_compare_duration),
    "time of day": QueryReading(_compare_time_of_day),
    "category": QueryReading(None),
    "ordered": QueryReading(None),
    "scored": QueryReading(None),
    "weekday": QueryReading(None, "{0}.dt.day_name()"),
    "month": QueryReading(None, "{0}.dt.month_name()"),
    "day of month": QueryReading(compare_number, "{0}.dt.day"),
    "clock": QueryReading(_compare_clock),
}


def _parsed(column: str, feature: Feature) -> str:
    """Return the Series of numbers or times that a column of text holds, by pandas' parsers."""
    text_format = feature.text_format
    if text_format == parsing.PLAIN:
        return f"@pd.to_numeric({column}.astype('str').str.strip(), errors='coerce')"
    if text_format in parsing.COMMA_PATTERNS:
        stray = rf"(?s)^(?!\s*({parsing.COMMA_PATTERNS[text_format]})\s*$).*"
        replacements = [(stray, ""), (r"[\s,]", "")]
        if text_format == parsing.DECIMAL_COMMA:
            replacements = [(stray, ""), (r"[\s.]", ""), (",", ".")]
        return f"@pd.to_numeric({_replaced(column, replacements)}, errors='coerce')"
    stray = r"^\D*$"  # pandas would read "now"
    if text_format == parsing.ISO_8601:
        stray = f"(?s)^(?!{parsing.ISO_SHAPE.pattern}$).*"
    texts = _replaced(column, [(rf"{stray}|^\s+|\s+$", "")])
    in_utc = ", utc=True" if feature.kind == "zoned time" else ""
    return f"@pd.to_datetime({texts}, format={_literal(text_format)}, errors='coerce'{in_utc})"


def _replaced(column: str, replacements: list[tuple[str, str]]) -> str:
    """Return a Series with some patterns replaced in its texts, and its other cells as they are."""
    series = column + _AS_OBJECTS
    for pattern, text in replacements:
        series += f".replace({_literal(pattern)}, {_literal(text)}, regex=True)"
    return series


def _in_local_time(series: str, main: Feature) -> str:
    """Return a Series of times as the clocks of the zone at fit show them."""
    is_ready = main.text_format or main.dtype.startswith("datetime64")
    if main.zone:
        in_utc = series if is_ready else series + _AS_UTC
        return f"{in_utc}.dt.tz_convert({_literal(main.zone)})"
    if main.dtype.startswith("period"):
        return f"{series}.dt.start_time"
    return series if is_ready else series + _AS_TIMES


class _LevelMatching(NamedTuple):
    """How a query matches a feature's levels."""

    cast: str  # the calls that convert the Series first
    literals: list[str]  # by code, what a level then equals

    def test(self, series: str, codes: Collection[int]) -> str:
        """Return the test that a Series holds one of some levels."""
        listed = ", ".join(self.literals[code] for code in sorted(codes))
        return f"{series}{self.cast}.isin([{listed}])"


class _TextMatching(NamedTuple):
    """How a query matches levels of text, in any of their spellings."""

    cast: str
    keys: TextKeys

    def test(self, series: str, codes: Collection[int]) -> str:
        """Return the test that a Series spells one of some levels."""
        stripped = f"{series}{self.cast}.str.strip(' ')"
        lowered, trimmed = self.keys.of(codes)
        tests = []
        if lowered:
            tests.append(_is_in(stripped + _lowering(lowered), lowered))
        if trimmed:
            tests.append(_is_in(stripped, trimmed))
        return tests[0] if len(tests) == 1 else f"({' or '.join(tests)})"


def _lowering(keys: list[str]) -> str:
    """Return the call that lowers the ASCII letters which some keys have, and no others."""
    letters = letters_in(keys)
    # `lower` also changes letters outside ASCII, and makes "i" and "k" of two of them.
    if all(map(str.isascii, keys)) and not {"i", "k"}.intersection(letters):
        return ".str.lower()"
    return f".str.translate(''.maketrans('{letters.upper()}', '{letters}'))"


def _is_in(series: str, texts: list[str]) -> str:
    return f"{series}.isin([{', '.join(map(_literal, texts))}])"


class Query:
    """pandas' query language, for a frame with the dtypes that the model was fitted on."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._name = functools.cache(self._find_name)
        self._levels = functools.cache(lambda position: _find_levels(schema.features[position]))

    def text(self, rule: Rule) -> str | None:
        """Return the query for a rule, or None if pandas cannot name a column or a level in it."""
        if not rule:
            return self._every_row()
        for position, condition in rule.items():
            if not self._name(condition.feature.name) or self._levels(position) is None:
                return None
        tests = [condition.written_by(self._test) for condition in rule.values()]
        return balanced(tests, " and ")

    def _every_row(self) -> str | None:
        """Return a query that all rows meet. pandas needs it to mention some column."""
        for label in self._schema.names:
            name = self._name(label)
            if name:
                return f"{name}.isna() or {name}.notna()"
        return None

    def _find_name(self, label: Any) -> str:
        """Return how a query names a column, or "" if it cannot.

        That varies with pandas' version, so the name is tried out on a frame of one row.
        """
        if not isinstance(label, str) or not self._schema.has_labels:
            return ""
        if label.isidentifier() and not keyword.iskeyword(label):
            name = label
            labels: list[Any] = [label]
        else:
            name = "`" + label.replace("`", "``") + "`"
            labels = self._schema.column_names  # pandas may clean another label to the same name
        probe = pd.DataFrame([[float(other == label) for other in labels]], columns=labels)
        try:
            with warnings.catch_warnings(action="ignore"):
                found = probe.query(f"{name} > 0.5 and {name}.notna()")
        except Exception:  # pandas' parser raises many kinds
            return ""
        return name if len(found) else ""

    def _test(self, condition: Condition) -> str:
        feature = condition.feature
        compare, formula = reading_in(READINGS, feature, "DataFrame.query")
        main = feature.main or feature
        column = self._name(feature.name)
        if main.text_format:
            column = _parsed(column, main)
        if isinstance(feature.reading, CalendarPart):
            column = _in_local_time(column, main)
        series = formula.format(column)
        takes_missing = condition.takes_missing
        if condition.codes is not None:
            return self._test_of_levels(series, condition)
        if condition.takes_none_present:
            return f"{series}.isna()" if takes_missing else "False"
        if condition.takes_all_present:
            return "True" if takes_missing else f"{series}.notna()"
        assert compare is not None
        comparisons = []
        if condition.low is not None:
            comparisons.append(compare(series, feature, ">", condition.low.value))
        if condition.high is not None:
            comparisons.append(compare(series, feature, "<=", condition.high.value))
        test = " and ".join(comparisons)
        return f"({test} or {series}.isna())" if takes_missing else test

    def _test_of_levels(self, series: str, condition: Condition) -> str:
        takes_missing = condition.takes_missing
        takes_unseen = condition.takes_unseen  # then `codes` lists the levels that fail
        if not condition.codes:
            if takes_missing == takes_unseen:
                return str(takes_missing)
            return f"{series}.isna()" if takes_missing else f"{series}.notna()"
        levels = self._levels(condition.position)
        assert levels is not None
        test = levels.test(series, condition.codes)
        if takes_unseen:
            return f"~{test}" if takes_missing else f"~{test} and {series}.notna()"
        return f"({test} or {series}.isna())" if takes_missing else test


def _find_levels(feature: Feature) -> _LevelMatching | _TextMatching | None:
    """Return how a query matches a feature's levels, or None if no literals would do."""
    levels = feature.levels
    cells = feature.seen_cells
    if is_folded(feature):
        # Arrow's dictionaries have no `.str`, and that of objects passes over numbers.
        is_all_text = all(isinstance(cell, str) for cell, _ in cells)
        text_cast = _AS_OBJECTS if is_all_text else ".astype('string')"
        with contextlib.suppress(Inexpressible):  # the spellings at fit may yet be listed
            return _TextMatching(text_cast, text_keys(feature))
    if all(isinstance(cell, str | int | float) for cell, _ in cells):
        literals_by_level: list[list[str]] = [[] for _ in levels]
        for cell, code in cells:
            literals_by_level[code].append(_literal(portable([cell])[0]))
        return _LevelMatching("", [", ".join(literals) for literals in literals_by_level])
    if any(isinstance(level, memoryview) for level in levels):  # whose text is only an address
        return None
    cast = _AS_OBJECTS
    if all(type(level) is datetime.datetime and level.tzinfo for level in levels):
        cast += _AS_UTC + _AS_OBJECTS  # each cell may have an offset of its own
        levels = tuple(level.astimezone(datetime.UTC) for level in levels)
    if are_exact_numbers(levels):
        n_decimals = max(_count_decimals(level) for level in levels)
        template = f"{{:.{n_decimals + _SPARE_DECIMALS}f}}"  # 0.1 and 0.10 are one level
        texts_by_level = [[template.format(level)] for level in levels]
    else:
        template = "{}"
        texts_by_level = [text_spellings(level) for level in levels]
    if len({texts[0] for texts in texts_by_level}) < len(levels):
        return None
    cast += f".map('{template}'.format, na_action='ignore')"
    return _LevelMatching(cast, [", ".join(map(_literal, texts)) for texts in texts_by_level])


def _count_decimals(number: decimal.Decimal | int) -> int:
    _, _, decimals = f"{decimal.Decimal(number):f}".partition(".")
    return len(decimals)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + "".join(map(_escaped, value)) + "'"
    return repr(value).replace("inf", "1e999")


def _escaped(character: str) -> str:
    if character in "'`\\":  # pandas looks for these three before it parses strings
        return rf"\x{ord(character):02x}"
    return repr(character)[1:-1]
