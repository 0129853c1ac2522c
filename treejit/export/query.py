"""Rules as strings for `DataFrame.query`."""

import bisect
import datetime
import decimal
import functools
import keyword
import math
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature, Schema
from treejit.data.cells import TIME_KINDS, time_of_day
from treejit.export.expressions import balanced, portable, text_spellings
from treejit.model.conditions import Condition, Rule

_AS_TEXT = ".astype('object').map('{}'.format)"
_AS_UTC = ".astype('datetime64[us, UTC]')"
_SPARE_DECIMALS = 18  # so that a longer decimal is not rounded to a level


def _literal(value: Any) -> str:
    if isinstance(value, str):  # pandas looks for these three before it parses strings
        escaped = (rf"\x{ord(c):02x}" if c in "'`\\" else repr(c)[1:-1] for c in value)
        return f"'{''.join(escaped)}'"
    return repr(value).replace("inf", "1e999")


class Query:
    """pandas' query language, for a frame with the dtypes that the model was fitted on."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._name = functools.cache(self._find_name)
        self._levels = functools.cache(
            lambda position: _cast_and_literals(schema.features[position])
        )

    def text(self, rule: Rule) -> str | None:
        """The query for a rule, or None if pandas cannot name one of its columns or levels."""
        if not all(self._name(condition.feature.name) for condition in rule.values()):
            return None
        if not all(self._levels(position) for position in rule):
            return None
        if rule:
            return balanced([part.written_by(self._condition) for part in rule.values()], " and ")
        name = next(filter(None, map(self._name, self._schema.names)), None)
        return name and f"{name}.isna() or {name}.notna()"

    def _find_name(self, name: Any) -> str:
        """How a query names a column. That varies with pandas' version, so it is tried out."""
        if not isinstance(name, str) or not self._schema.has_labels:
            return ""
        is_plain = name.isidentifier() and not keyword.iskeyword(name)
        text = name if is_plain else "`" + name.replace("`", "``") + "`"
        names = [name] if is_plain else self._schema.names  # others may be cleaned to the same
        probe = pd.DataFrame([[float(other == name) for other in names]], columns=names)
        try:
            with warnings.catch_warnings(action="ignore"):
                return text * len(probe.query(f"{text} > 0.5 and {text}.notna()"))
        except Exception:  # pandas' parser raises many kinds
            return ""

    def _condition(self, condition: Condition) -> str:
        feature = condition.feature
        takes_missing = condition.takes_missing
        if condition.codes:
            return self._member(condition.position, sorted(condition.codes), not takes_missing)
        if condition.codes is not None:
            return str(takes_missing)
        if condition.takes_none_present:
            return self._missing(feature, True) if takes_missing else "False"
        if condition.takes_all_present:
            return "True" if takes_missing else self._missing(feature, False)
        bounds = (">", condition.low), ("<=", condition.high)
        test = " and ".join(self._compare(feature, sign, b.value) for sign, b in bounds if b)
        return f"({test} or {self._missing(feature, True)})" if takes_missing else test

    def _missing(self, feature: Feature, is_missing: bool) -> str:
        return f"{self._name(feature.name)}.{'isna' if is_missing else 'notna'}()"

    def _compare(self, feature: Feature, operator: str, threshold: float) -> str:
        name = self._name(feature.name)
        if feature.kind == "bool":
            return f"{name} == {operator == '>'}"
        if feature.kind == "time of day":  # which has no literal, but sorts as its text does
            text = time_of_day(threshold).isoformat("microseconds")
            return f"{name}{_AS_TEXT} {operator} '{text}' and {self._missing(feature, False)}"
        if feature.kind in TIME_KINDS:
            if feature.kind in ("date", "time") and re.match("object|date[36]", feature.dtype):
                name += ".astype('datetime64[us]')"
            elif feature.kind == "zoned time" and feature.dtype == "object":
                name += _AS_UTC
            elif feature.kind == "duration" and not feature.dtype.startswith("timedelta"):
                unit = "ns" if "[ns" in feature.dtype else "us"
                name += f".astype('timedelta64[{unit}]')"
            return f"{name} {operator} '{_time(feature, threshold)}'"
        if feature.dtype == "object":  # `predict` reads a decimal as the nearest float
            name += ".astype('Float64').astype('float64')"
        elif feature.dtype.startswith("decimal"):  # which Arrow's own cast can miss
            name += ".astype('string').astype('Float64').astype('float64')"
        # pandas would round the threshold to the column's type, and perhaps upwards.
        return f"{name} {operator} {_literal(feature.at_most(threshold))}"

    def _member(self, position: int, codes: list[int], is_member: bool) -> str:
        name = self._name(self._schema.names[position])
        cast, literals = self._levels(position) or ("", [])
        listed = ", ".join(literals[code] for code in codes)
        return f"{'' if is_member else '~'}{name}{cast}.isin([{listed}])"


def _cast_and_literals(feature: Feature) -> tuple[str, list[str]] | None:
    """How to convert a column, and what each level then equals. None if no literal would do."""
    levels = feature.levels
    if all(isinstance(level, str | int | float) for level in levels):
        return "", [_literal(portable([level])[0]) for level in levels]
    if any(isinstance(level, memoryview) for level in levels):  # whose text is only an address
        return None
    cast = ".astype('object')"
    if all(type(level) is datetime.datetime and level.tzinfo for level in levels):
        cast = f"{cast}{_AS_UTC}{cast}"  # each cell may have an offset of its own
        levels = tuple(level.astimezone(datetime.UTC) for level in levels)
    if all(isinstance(x, decimal.Decimal | int) and math.isfinite(x) for x in levels):
        n_decimals = max(len(f"{decimal.Decimal(x):f}".partition(".")[2]) for x in levels)
        template = f"{{:.{n_decimals + _SPARE_DECIMALS}f}}"  # 0.1 and 0.10 are one level
        texts = [[template.format(level)] for level in levels]
    else:
        template = "{}"
        texts = [text_spellings(level) for level in levels]
    if len({forms[0] for forms in texts}) < len(levels):
        return None
    cast += f".map('{template}'.format, na_action='ignore')"
    return cast, [", ".join(map(_literal, forms)) for forms in texts]


def _time(feature: Feature, threshold: float) -> str:
    """The last tick of the column's unit that does not pass the threshold."""
    ticks = math.floor(threshold)
    unit: Any = "us"
    if "[ns" in feature.dtype:
        n_within = bisect.bisect(range(1000), threshold, key=lambda rest: ticks + rest / 1000)
        ticks = 1000 * ticks + n_within - 1
        unit = "ns"
    if feature.kind == "duration":
        return str(pd.Timedelta(np.timedelta64(ticks, unit)))
    return str(pd.Timestamp(ticks, unit=unit, tz="UTC" if feature.kind == "zoned time" else None))
