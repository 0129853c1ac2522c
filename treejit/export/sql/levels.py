"""The test that a column holds one of some levels."""

import datetime
import math
import string
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from treejit.data import Feature
from treejit.data.cells import TIME_KINDS
from treejit.data.learning import learn_feature
from treejit.data.messages import examples, quote
from treejit.export.expressions import Inexpressible, balanced, levels_as_times, spellings
from treejit.export.sql.dialect import Dialect, Operand
from treejit.export.sql.readings import READINGS, operand_of
from treejit.export.sql.subqueries import Once, in_place
from treejit.export.text_keys import TextKeys, is_folded, letters_in, text_keys

_TIME_TYPES = datetime.date, datetime.time, datetime.timedelta
#: By the kind of column, the microseconds of a time that has no earlier one to be compared with.
_LEAST_TIMES = {"time of day": 0, "time": -62_135_596_800 * 10**6}  # midnight, and the year 1


class Listed(NamedTuple):
    """Levels that are matched by a list of their literals."""

    operand: Operand
    forms: list[list[Any]]  # the spellings of each level
    write: Callable[[Operand, Sequence[Any]], str]  # one of a dialect's `member` methods

    def test(self, codes: Sequence[int]) -> str:
        """Return the test that the column holds one of the levels with these codes."""
        return self.write(self.operand, [form for code in codes for form in self.forms[code]])


class Spelled(NamedTuple):
    """Levels of text, which are matched in any of their spellings."""

    sql: Dialect
    operand: Operand
    keys: TextKeys
    once: Once

    def test(self, codes: Sequence[int]) -> str:
        """Return the test that the column spells one of the levels with these codes."""
        sql = self.sql
        text = sql.TRIMMED.format(self.operand.text)
        lowered_keys, trimmed_keys = self.keys.of(codes)
        tests = []
        if lowered_keys:
            is_for_one_test = self.once is in_place
            letters = letters_in(lowered_keys) if is_for_one_test else string.ascii_lowercase
            lowered = self.once("lowered", sql.lowered(text, letters))
            tests.append(sql.member_of_lowered(lowered, lowered_keys))
        if trimmed_keys:
            trimmed = self.operand._replace(text=self.once("trimmed", text))
            tests.append(sql.member_of_texts(trimmed, trimmed_keys))
        return tests[0] if len(tests) == 1 else f"({' OR '.join(tests)})"


class Intervals(NamedTuple):
    """Levels that stand for intervals of the values in the database, or for single times."""

    sql: Dialect
    operand: Operand  # the column as the database holds it
    ends: list[list[float]]  # of each level
    closed_left: bool
    closed_right: bool

    def test(self, codes: Sequence[int]) -> str:
        """Return the test that the column lies in one of the intervals with these codes."""
        merged: list[list[float]] = []
        holds_an_end = self.closed_left or self.closed_right
        for low, high in sorted(self.ends[code] for code in codes):
            if merged and merged[-1][1] == low and holds_an_end:
                merged[-1][1] = high
            else:
                merged.append([low, high])
        tests = []
        for low, high in merged:
            tests.append(f"{self._above(low)} AND {self._below(high)}")
        return tests[0] if len(tests) == 1 else f"({balanced(tests, ' OR ')})"

    def _above(self, low: float) -> str:
        if math.isinf(low):
            return self._short_of_infinity(">=", low, self.closed_left)
        if not self.closed_left:
            return self.sql.compare(self.operand, ">", low)
        if low == _LEAST_TIMES.get(self.operand.feature.kind):
            return self.sql.present(self.operand)
        if self.operand.is_time:  # times are compared only by '>' and '<='
            return self.sql.compare(self.operand, ">", math.ceil(low) - 1)
        return self.sql.compare(self.operand, ">=", low)

    def _below(self, high: float) -> str:
        if math.isinf(high):
            return self._short_of_infinity("<=", high, self.closed_right)
        if self.closed_right:
            return self.sql.compare(self.operand, "<=", high)
        if self.operand.is_time:
            return self.sql.compare(self.operand, "<=", math.ceil(high) - 1)
        return self.sql.compare(self.operand, "<", high)

    def _short_of_infinity(self, operator: str, end: float, is_closed: bool) -> str:
        """Return the test of an infinite end, which has no literal."""
        if is_closed:
            return self.sql.present(self.operand)
        return self.sql.compare(self.operand, operator, math.copysign(sys.float_info.max, end))


Matcher = Listed | Spelled | Intervals


def raw_intervals(feature: Feature, sql: Dialect) -> Intervals:
    """Return how to match a column in `raw_cuts`, which the database holds before `pd.cut`."""
    levels = feature.levels
    if not levels or not all(isinstance(level, pd.Interval) for level in levels):
        raise ValueError(
            f"raw_cuts names {quote(feature.name)}, whose levels at fit were not intervals. Make "
            "it with pd.cut or pd.qcut, without labels."
        )
    ends = [end for level in levels for end in (level.left, level.right)]
    raw, values = learn_feature(feature.name, pd.Series(ends), is_declared=False)
    if raw.kind not in TIME_KINDS:  # whole ends do not make the values whole
        raw = Feature(feature.name, "number")
    ends_by_level = values.reshape(-1, 2).tolist()
    operand = operand_of(raw, sql)
    return Intervals(sql, operand, ends_by_level, levels[0].closed_left, levels[0].closed_right)


def level_matcher(operand: Operand, sql: Dialect, once: Once) -> Matcher:
    """Choose how to compare a column with its levels, by what the levels are."""
    feature = operand.feature
    levels = feature.levels
    if operand.type == "ordinal":
        return Listed(operand, [[code + 1] for code in range(len(levels))], _member_of_ordinals)
    if is_folded(feature):
        return Spelled(sql, operand, text_keys(feature), once)
    times = levels_as_times(feature)
    if times is not None:
        kind, microseconds = times
        if kind == "duration" or not sql.PARSES_TEXT:
            ends = [[time, time] for time in microseconds]
            raw = Operand(operand.text, READINGS[kind].type, Feature(feature.name, kind))
            return Intervals(sql, raw, ends, closed_left=True, closed_right=True)
    elif all(isinstance(level, _TIME_TYPES) for level in levels):
        raise Inexpressible(
            f"SQL cannot match its times ({examples(levels)}) as pandas does. Convert them to text "
            "and refit."
        )
    forms = spellings(feature)
    first_form = forms[0][0]
    has_text = any(isinstance(level, str) for level in levels)
    if all(isinstance(level, uuid.UUID) for level in levels):
        return Listed(operand, forms, sql.member_of_uuids)
    if isinstance(first_form, bytes):
        return Listed(operand, forms, sql.member_of_bytes)
    if isinstance(first_form, str) and (has_text or not sql.PARSES_TEXT):
        return Listed(operand, forms, sql.member_of_texts)
    if type(first_form) in (int, float):  # the column may hold NaN
        operand = operand._replace(type="number")
    return Listed(operand, forms, sql.member)


def _member_of_ordinals(operand: Operand, ordinals: Sequence[int]) -> str:
    return f"{operand.text} IN ({', '.join(map(str, ordinals))})"
