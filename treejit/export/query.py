"""Rules as strings for `DataFrame.query`."""

import bisect
import datetime
import decimal
import functools
import keyword
import math
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data import Feature, Schema
from treejit.data.cells import time_of_day
from treejit.export.expressions import (
    are_exact_numbers,
    balanced,
    portable,
    reading_in,
    text_spellings,
)
from treejit.model.conditions import Condition, Rule

_AS_OBJECTS = ".astype('object')"
_AS_UTC = ".astype('datetime64[us, UTC]')"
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
        series += ".astype('datetime64[us]')"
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
    #: The Series that is tested, with {0} for the column.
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
}


class _LevelMatching(NamedTuple):
    """How a query matches a feature's levels."""

    cast: str  # the calls that convert the Series first
    literals: list[str]  # by code, what a level then equals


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
        series = formula.format(self._name(feature.name))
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
        if not condition.codes:
            return str(condition.takes_missing)
        levels = self._levels(condition.position)
        assert levels is not None
        listed = ", ".join(levels.literals[code] for code in sorted(condition.codes))
        test = f"{series}{levels.cast}.isin([{listed}])"
        return f"~{test}" if condition.takes_missing else test


def _find_levels(feature: Feature) -> _LevelMatching | None:
    """Return how a query matches a feature's levels, or None if no literals would do."""
    levels = feature.levels
    if all(isinstance(level, str | int | float) for level in levels):
        return _LevelMatching("", [_literal(portable([level])[0]) for level in levels])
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
