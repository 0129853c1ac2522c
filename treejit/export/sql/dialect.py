"""How SQL spells names, values and single tests. `dialects.py` says how each engine differs."""

import datetime
import decimal
import math
import sys
import uuid
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from treejit.data import Feature
from treejit.data.cells import time_of_day
from treejit.data.messages import quote
from treejit.export.expressions import Inexpressible
from treejit.export.sql.calendars import Calendar
from treejit.export.sql.parsers import Parser

#: The sorts of value that the dialects compare in different ways. An ordinal is a whole number
#: that the query computes, such as a month or a rank.
SqlType = Literal[
    "number", "ordinal", "bool", "time", "zoned time", "time of day", "duration", "level"
]


class Operand(NamedTuple):
    """The expression that a test compares: a quoted column, or a formula of one."""

    text: str
    type: SqlType
    feature: Feature

    @property
    def is_time(self) -> bool:
        """Whether thresholds on this operand are in microseconds."""
        return self.type in ("time", "zoned time", "time of day", "duration")

    @property
    def may_be_float(self) -> bool:
        """Whether NaN may occur. Integers count, as pandas makes them floats at their first gap."""
        return self.type == "number"

    @property
    def is_narrow(self) -> bool:
        """Whether `fit` saw floats of less than double precision."""
        return self.feature.float_type is not np.float64


class Dialect:
    """The SQL standard's spelling. No comparison or list of levels holds for NULL."""

    #: What error messages call the engine.
    TITLE = "SQL"
    #: The marks before and after a name.
    QUOTES = '""'
    FALSE = "FALSE"
    TRUE = "TRUE"
    #: Whether two names that differ in letter case are one.
    IGNORES_CASE = False
    #: How deeply a tree's CASEs nest. The engine allows a few more, for what goes around them.
    MAX_DEPTH = 16
    #: A longer CASE is cut into several, of which the first that has an answer gives it.
    MAX_WHENS = sys.maxsize
    #: The engine cuts a longer name short, or refuses it.
    MAX_NAME_BYTES: int | None = None
    #: The literal for NaN, where floats may hold one and it sorts above all numbers.
    NAN = ""
    #: Ends a subquery, where the optimiser would otherwise repeat its work at every use.
    FENCE = ""
    #: Whether a value of any type, such as a time, equals any text that spells it.
    PARSES_TEXT = False
    #: A column as text; as text that equals only the same characters, whatever its collation; and
    #: as bytes.
    AS_TEXT = "CAST({} AS VARCHAR(64))"
    AS_EXACT_TEXT = "{}"
    AS_BYTES = "{}"
    #: A column as text without its outer spaces, but with any other blanks.
    TRIMMED = "TRIM(BOTH ' ' FROM {})"
    #: Such text with its ASCII letters lowered, and no others, whatever its collation. Without a
    #: template, each letter is replaced in turn.
    LOWERED = ""
    #: Finds a time's calendar parts.
    CALENDAR = Calendar()
    #: Reads text as numbers or times.
    PARSER = Parser()
    #: The literal for bytes, from their hexadecimal digits.
    BYTES = "X'{}'"
    #: Follows the first CASE.
    NOTICE = ""
    #: For each type of time, two templates: for the operand, and for the text of a literal.
    TIMES: ClassVar[dict[str, tuple[str, str]]] = {
        "time": ("{}", "TIMESTAMP '{}'"),
        "zoned time": ("{}", "TIMESTAMP WITH TIME ZONE '{}+00:00'"),
        "time of day": ("{}", "TIME '{}'"),
        "duration": ("{}", "INTERVAL '{}' SECOND"),
    }

    def name(self, name: Any) -> str:
        """Return a quoted identifier."""
        opening = self.QUOTES[0]
        closing = self.QUOTES[1]
        return opening + checked_name(name).replace(closing, 2 * closing) + closing

    def shortened(self, name: str, n_spare: int = 0) -> str:
        """Return as much of a name as the engine keeps, with room for some more bytes."""
        size = None if self.MAX_NAME_BYTES is None else self.MAX_NAME_BYTES - n_spare
        return name.encode()[:size].decode(errors="ignore")

    def alias(self, name: str) -> str:
        """Return the nearest name that a column of the result may have."""
        return self.shortened(name)

    def name_key(self, name: str) -> str:
        """Return what must differ between two names, for the engine to tell them apart."""
        kept = self.shortened(name)
        return kept.lower() if self.IGNORES_CASE else kept

    def text(self, text: str) -> str:
        """Return a string literal."""
        return "'" + text.replace("'", "''") + "'"

    def number(self, value: float) -> str:
        """Return a float's literal. An exponent makes it a double, and not a decimal."""
        digits = repr(value)
        return digits if "e" in digits else f"{digits}e0"

    def exact_number(self, value: int | decimal.Decimal) -> str:
        """Return the literal of a whole number or a decimal, with all its digits."""
        return str(value) if isinstance(value, int) else f"{value:f}"

    def literal(self, value: Any) -> str:
        """Return the literal of a class, a level or a leaf's value."""
        if isinstance(value, str):
            if "\0" in value:
                raise Inexpressible(
                    f"SQL has no text with a NUL character, as {quote(value)} has. Remove the "
                    "character and refit."
                )
            return self.text(value)
        if isinstance(value, bytes):
            return self.BYTES.format(value.hex())
        if isinstance(value, float):
            if not math.isfinite(value):
                raise Inexpressible(f"SQL has no literal for {value}. Replace it and refit.")
            return self.number(value)
        if isinstance(value, bool):
            return self.TRUE if value else self.FALSE
        return self.exact_number(value)

    def missing(self, operand: Operand) -> str:
        """Return the test that a value is missing. The test may hold an OR, without brackets."""
        if self._sorts_nan_last(operand):
            return f"{operand.text} IS NULL OR {operand.text} = {self.NAN}"
        return f"{operand.text} IS NULL"

    def present(self, operand: Operand) -> str:
        """Return the test that a value is not missing."""
        if self._sorts_nan_last(operand):
            return f"{operand.text} <> {self.NAN}"
        return f"{operand.text} IS NOT NULL"

    def _sorts_nan_last(self, operand: Operand) -> bool:
        """Return whether the operand may be a NaN that is above every threshold."""
        return bool(self.NAN) and operand.may_be_float

    def compare(self, operand: Operand, operator: str, threshold: float) -> str:
        """Return a comparison with a tree's threshold. Only numbers may use '<' and '>='."""
        if operand.type == "bool":
            return f"{operand.text} = {self.literal(operator == '>')}"
        if operand.type == "ordinal":
            return f"{operand.text} {operator} {math.floor(max(threshold, -1.0))}"
        if operand.is_time:
            return self.compare_time(operand, operator, math.floor(threshold))
        if threshold == -math.inf:  # which has no literal
            operator = {"<=": "<", ">": ">="}[operator]
            threshold = -sys.float_info.max
        return self.compare_number(operand, operator, threshold)

    def exceeds(self, operand: Operand, threshold: float) -> str:
        """Return the test that a value is above a threshold, and is not NaN."""
        test = self.compare(operand, ">", threshold)
        return f"{test} AND {self.present(operand)}" if self._sorts_nan_last(operand) else test

    def compare_number(self, operand: Operand, operator: str, threshold: float) -> str:
        """Return a comparison with a finite number."""
        return f"{operand.text} {operator} {self.number(threshold)}"

    def compare_time(self, operand: Operand, operator: str, microseconds: int) -> str:
        """Return a comparison with a time or a duration."""
        if operand.type not in self.TIMES:
            raise Inexpressible(
                f"{self.TITLE} has no type for the durations. Convert them with "
                ".dt.total_seconds() and refit."
            )
        template, _ = self.TIMES[operand.type]
        return f"{template.format(operand.text)} {operator} {self.time(operand.type, microseconds)}"

    def time(self, sql_type: SqlType, microseconds: int) -> str:
        """Return the literal for a time of one of the types in `TIMES`."""
        _, template = self.TIMES[sql_type]
        return template.format(_time_text(sql_type, microseconds))

    def member(self, operand: Operand, levels: Sequence[Any]) -> str:
        """Return the test that a value is one of some levels, as its own type compares them."""
        return self._in(operand.text, levels)

    def member_of_texts(self, operand: Operand, levels: Sequence[str]) -> str:
        """Return the test that a value has exactly the characters of one of some levels."""
        return self._in(self.AS_EXACT_TEXT.format(operand.text), levels)

    def lowered(self, text: str, letters: str) -> str:
        """Return `TRIMMED` text with ASCII capitals lowered: at least those of some letters."""
        if self.LOWERED:
            return self.LOWERED.format(text)
        for letter in letters:
            text = f"REPLACE({text}, '{letter.upper()}', '{letter}')"
        return text

    def member_of_lowered(self, lowered: str, keys: Sequence[str]) -> str:
        """Return the test that a text which is `lowered` has the characters of one of some keys."""
        literals = []
        for key in keys:
            literal = self.literal(key)
            literals.append(self.LOWERED.format(literal) if self._recodes(key) else literal)
        return f"{lowered} IN ({', '.join(literals)})"

    def _recodes(self, key: str) -> bool:
        """Return whether `LOWERED` spells some of a key's characters in a code of its own."""
        return False

    def member_of_bytes(self, operand: Operand, levels: Sequence[bytes]) -> str:
        """Return the test that a value has exactly the bytes of one of some levels."""
        return self._in(self.AS_BYTES.format(operand.text), levels)

    def member_of_uuids(self, operand: Operand, levels: Sequence[str]) -> str:
        """Return the test that a value is one of some UUIDs, whatever its case and hyphens."""
        text = self.AS_TEXT.format(operand.text)
        digits = [uuid.UUID(level).hex for level in levels]
        return self._in(f"REPLACE(LOWER({text}), '-', '')", digits)

    def _in(self, expression: str, values: Sequence[Any]) -> str:
        return f"{expression} IN ({', '.join(map(self.literal, values))})"

    def greatest(self, terms: Sequence[str]) -> str:
        """Return the expression for the largest of two or more numbers."""
        return f"GREATEST({', '.join(terms)})"


def checked_name(name: Any) -> str:
    """Return a name as text. Raise ValueError if no query can hold it."""
    if "\0" in str(name):
        raise ValueError(f"SQL has no name with a NUL character, as {quote(name)} has. Rename it.")
    return str(name)


def _time_text(sql_type: SqlType, microseconds: int) -> str:
    if sql_type == "duration":
        seconds, rest = divmod(abs(microseconds), 1_000_000)
        sign = "-" if microseconds < 0 else ""
        return f"{sign}{seconds}.{rest:06}"
    if sql_type == "time of day":
        return time_of_day(microseconds).isoformat("microseconds")
    try:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=microseconds)
    except OverflowError:
        raise Inexpressible("SQL has only the years 1 to 9999. Clip its times and refit.") from None
    return moment.isoformat(" ", "microseconds")
