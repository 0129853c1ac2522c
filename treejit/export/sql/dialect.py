"""How SQL spells names, values and single tests. `dialects.py` says how each engine differs."""

import datetime
import decimal
import math
import sys
import uuid
from collections.abc import Sequence
from typing import Any, ClassVar

from treejit.data import Feature
from treejit.data.cells import TIME_KINDS, time_of_day
from treejit.data.messages import quote
from treejit.export.expressions import Inexpressible


class Dialect:
    """The standard's spelling. No comparison or list of levels holds for NULL."""

    TITLE = "SQL"
    QUOTES = '""'
    TRUTHS = ("FALSE", "TRUE")
    IGNORES_CASE = False
    #: How deeply a tree's CASEs nest. The engine allows a few more, for what goes around them.
    MAX_DEPTH = 16
    #: A longer CASE is cut into several, of which the first that has an answer gives it.
    MAX_WHENS = sys.maxsize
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
    #: The literal for bytes, from their hexadecimal digits.
    BYTES = "X'{}'"
    #: Follows the first CASE.
    NOTICE = ""
    #: For each kind of time: how to write the column, and a value's text.
    TIMES: ClassVar[dict[str, tuple[str, str]]] = {
        "time": ("{}", "TIMESTAMP '{}'"),
        "zoned time": ("{}", "TIMESTAMP WITH TIME ZONE '{}+00:00'"),
        "time of day": ("{}", "TIME '{}'"),
        "duration": ("{}", "INTERVAL '{}' SECOND"),
    }

    def name(self, name: Any) -> str:
        """A quoted identifier."""
        opening = self.QUOTES[0]
        closing = self.QUOTES[1]
        return opening + checked_name(name).replace(closing, 2 * closing) + closing

    def shortened(self, name: str, n_spare: int = 0) -> str:
        """As much of a name as the engine keeps, with room for some more bytes."""
        size = self.MAX_NAME_BYTES and self.MAX_NAME_BYTES - n_spare
        return name.encode()[:size].decode(errors="ignore")

    def alias(self, name: str) -> str:
        """The nearest name that a column of the result may have."""
        return self.shortened(name)

    def name_key(self, name: str) -> str:
        """What must differ between two names, for the engine to tell them apart."""
        kept = self.shortened(name)
        return kept.lower() if self.IGNORES_CASE else kept

    def text(self, text: str) -> str:
        """A string literal."""
        return "'" + text.replace("'", "''") + "'"

    def number(self, value: float) -> str:
        """With an exponent, which makes it a double and not a decimal."""
        return repr(value) + "e0" * ("e" not in repr(value))

    def exact_number(self, value: int | decimal.Decimal) -> str:
        """A whole number or a decimal, with all its digits."""
        return str(value) if isinstance(value, int) else f"{value:f}"

    def literal(self, value: Any) -> str:
        """A class, a level or a leaf's value."""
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
        return self.TRUTHS[value] if isinstance(value, bool) else self.exact_number(value)

    def missing(self, feature: Feature) -> str:
        """That the value is missing. It may hold an OR, without brackets."""
        name = self.name(feature.name)
        if self._passes_nan(feature):
            return f"{name} IS NULL OR {name} = {self.NAN}"
        return f"{name} IS NULL"

    def present(self, feature: Feature) -> str:
        """That it is not."""
        name = self.name(feature.name)
        return f"{name} <> {self.NAN}" if self._passes_nan(feature) else f"{name} IS NOT NULL"

    def _passes_nan(self, feature: Feature) -> bool:
        return bool(self.NAN) and may_be_float(feature)

    def compare(self, feature: Feature, operator: str, threshold: float) -> str:
        """A comparison with a threshold in the tree's units. For times it is '<=' or '>'."""
        if feature.kind == "bool":
            return f"{self.name(feature.name)} = {self.TRUTHS[operator == '>']}"
        if feature.kind in TIME_KINDS:
            return self.compare_time(feature, operator, math.floor(threshold))
        if threshold == -math.inf:  # which has no literal
            operator = {"<=": "<", ">": ">="}[operator]
            threshold = -sys.float_info.max
        return self.compare_number(feature, operator, threshold)

    def exceeds(self, feature: Feature, threshold: float) -> str:
        """That the value is above a threshold, and is not NaN."""
        test = self.compare(feature, ">", threshold)
        return f"{test} AND {self.present(feature)}" if self._passes_nan(feature) else test

    def compare_number(self, feature: Feature, operator: str, threshold: float) -> str:
        """`compare`, with a finite number."""
        return f"{self.name(feature.name)} {operator} {self.number(threshold)}"

    def compare_time(self, feature: Feature, operator: str, microseconds: int) -> str:
        """`compare`, with a time."""
        kind = "time" if feature.kind == "date" else feature.kind
        if kind not in self.TIMES:
            raise Inexpressible(
                f"{self.TITLE} has no type for the durations. Convert them with "
                ".dt.total_seconds() and refit."
            )
        column = self.TIMES[kind][0].format(self.name(feature.name))
        return f"{column} {operator} {self.time(kind, microseconds)}"

    def time(self, kind: str, microseconds: int) -> str:
        """The literal for a time of one of the kinds in `TIMES`."""
        return self.TIMES[kind][1].format(_time_text(kind, microseconds))

    def member(self, feature: Feature, levels: Sequence[Any]) -> str:
        """That the value is one of some levels, as the column's own type compares them."""
        return self._in(self.name(feature.name), levels)

    def member_of_texts(self, feature: Feature, levels: Sequence[str]) -> str:
        """That the value has exactly the characters of one of some levels."""
        return self._in(self.AS_EXACT_TEXT.format(self.name(feature.name)), levels)

    def member_of_bytes(self, feature: Feature, levels: Sequence[bytes]) -> str:
        """That the value has exactly the bytes of one of some levels."""
        return self._in(self.AS_BYTES.format(self.name(feature.name)), levels)

    def member_of_uuids(self, feature: Feature, levels: Sequence[str]) -> str:
        """That the value is one of some UUIDs, in capitals or not, and with hyphens or not."""
        text = self.AS_TEXT.format(self.name(feature.name))
        return self._in(f"REPLACE(LOWER({text}), '-', '')", [uuid.UUID(x).hex for x in levels])

    def _in(self, expression: str, values: Sequence[Any]) -> str:
        return f"{expression} IN ({', '.join(map(self.literal, values))})"

    def greatest(self, terms: Sequence[str]) -> str:
        """The largest of two or more numbers."""
        return f"GREATEST({', '.join(terms)})"


def may_be_float(feature: Feature) -> bool:
    """Whole numbers count, since pandas makes them floats at their first gap."""
    return feature.kind in ("number", "integer")


def checked_name(name: Any) -> str:
    """A name as text, if a query can hold it."""
    if "\0" in str(name):
        raise ValueError(f"SQL has no name with a NUL character, as {quote(name)} has. Rename it.")
    return str(name)


def _time_text(kind: str, microseconds: int) -> str:
    if kind == "duration":
        seconds, rest = divmod(abs(microseconds), 1_000_000)
        return f"{'-' * (microseconds < 0)}{seconds}.{rest:06}"
    if kind == "time of day":
        return time_of_day(microseconds).isoformat("microseconds")
    try:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=microseconds)
    except OverflowError:
        raise Inexpressible("SQL has only the years 1 to 9999. Clip its times and refit.") from None
    return moment.isoformat(" ", "microseconds")
