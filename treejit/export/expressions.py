"""What exports share: levels as other languages hold them, and long chains of terms."""

import contextlib
import datetime
import decimal
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from treejit.data import Feature, Target
from treejit.data.cells import Kind
from treejit.data.messages import examples, quote

_LONGEST_CHAIN = 16
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class Inexpressible(ValueError):
    """An export cannot hold a value. The message gives the reason and the remedy."""


@contextlib.contextmanager
def exporting(column: Feature | Target) -> Iterator[None]:
    """Name the column or target in any refusal of its values."""
    try:
        yield
    except Inexpressible as error:
        role = "column" if isinstance(column, Feature) else "the target"
        raise ValueError(f"Cannot export {role} {quote(column.name)}: {error}") from None


def portable(values: Sequence[Any]) -> list[Any]:
    """Levels or classes as other languages hold them: booleans, numbers, bytes, or else text."""
    if all(isinstance(value, bool) for value in values):
        return list(values)
    is_binary = [isinstance(value, bytes | memoryview) for value in values]
    if all(is_binary):
        return [bytes(value) for value in values]
    if any(is_binary):
        raise Inexpressible(
            f"it mixes bytes with other values ({examples(values)}). Decode the bytes and refit."
        )
    if all(isinstance(value, numbers.Real | decimal.Decimal) for value in values):
        converted = _portable_numbers(values)
    else:  # str() would give the name of an enumeration's member, though it equals its text
        converted = [str.__str__(x) if isinstance(x, str) else str(x) for x in values]
    if len(set(converted)) < len(converted):
        raise Inexpressible(
            f"some of its values ({examples(values)}) would become one. Convert them to distinct "
            "texts and refit."
        )
    return converted


def _portable_numbers(values: Sequence[Any]) -> list[Any]:
    """Whole numbers and decimals keep all their digits."""
    if all(isinstance(x, int | decimal.Decimal) and math.isfinite(x) for x in values):
        if all(value == int(value) for value in values):
            return [int(value) for value in values]
        return [decimal.Decimal(value) for value in values]
    return [int(value) if isinstance(value, int) else float(value) for value in values]


def portable_classes(target: Target) -> list[Any]:
    """The portable form of each class."""
    with exporting(target):
        return portable(target.labels)


def spellings(feature: Feature) -> list[list[Any]]:
    """The portable forms of each level, the usual one first."""
    with exporting(feature):
        usual = portable(feature.levels)
    return [[x, *text_spellings(level)[1:]] for x, level in zip(usual, feature.levels, strict=True)]


def text_spellings(level: Any) -> list[str]:
    """The texts of a level, the usual one first.

    Once a column has a gap, pandas may hand out its interval `(0, 5]` as `(0.0, 5.0]`.
    """
    if isinstance(level, pd.Interval) and isinstance(level.left, numbers.Integral):
        return [str(level), str(level * 1.0)]
    return [str(level)]


def levels_as_times(feature: Feature) -> tuple[Kind, list[float]] | None:
    """The kind and the microseconds of levels that are all times of one kind. Otherwise None."""
    kinds = set()
    microseconds = []
    for level in feature.levels:
        if not (found := _kind_and_span(level)):
            return None
        kind, span = found
        whole = span // _MICROSECOND  # an int, since a float would round a time far from 1970
        nanoseconds = getattr(span, "nanoseconds", 0)
        kinds.add(kind)
        microseconds.append(whole + nanoseconds / 1000 if nanoseconds else whole)
    if len(kinds) != 1 or len(set(map(float, microseconds))) < len(microseconds):
        return None
    return kinds.pop(), microseconds


def _kind_and_span(level: Any) -> tuple[Kind, datetime.timedelta] | None:
    """A time's kind, and how long it comes after 1970 or midnight."""
    if isinstance(level, datetime.timedelta):
        return "duration", level
    if isinstance(level, datetime.datetime) and level.tzinfo:
        return "zoned time", level - _EPOCH.replace(tzinfo=datetime.UTC)
    if isinstance(level, datetime.datetime):
        return "time", level - _EPOCH
    if isinstance(level, datetime.date):
        return "time", level - _EPOCH.date()
    if isinstance(level, datetime.time) and not level.tzinfo:
        return "time of day", datetime.datetime.combine(_EPOCH, level) - _EPOCH
    return None


def balanced(terms: Sequence[str], operator: str) -> str:
    """Terms joined by an operator, bracketed so that no parser meets a long chain."""
    while len(terms) > _LONGEST_CHAIN:
        starts = range(0, len(terms), _LONGEST_CHAIN)
        terms = [f"({operator.join(terms[i : i + _LONGEST_CHAIN])})" for i in starts]
    return operator.join(terms)
