"""What exports share: refusals, levels as other languages hold them, and long chains of terms."""

import contextlib
import datetime
import decimal
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd

from treejit.data import Feature, Target
from treejit.data.cells import Kind
from treejit.data.messages import examples, quote

_Entry = TypeVar("_Entry")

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


def reading_in(readings: Mapping[str, _Entry], feature: Feature, language: str) -> _Entry:
    """Return a feature's entry in an export's `READINGS`. Raise ValueError if there is none."""
    if feature.kind not in readings:
        raise ValueError(
            f"Cannot export column {quote(feature.name)}: the model reads it as "
            f"{quote(feature.kind)}, which the export to {language} cannot write. Compute that as "
            "a column of its own, and refit."
        )
    return readings[feature.kind]


def portable(values: Sequence[Any]) -> list[Any]:
    """Return levels or classes as other languages hold them: booleans, numbers, bytes or text."""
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
    else:
        converted = [_portable_text(value) for value in values]
    if len(set(converted)) < len(converted):
        raise Inexpressible(
            f"some of its values ({examples(values)}) would become one. Convert them to distinct "
            "texts and refit."
        )
    return converted


def _portable_text(value: Any) -> str:
    if isinstance(value, str):
        # str() would give the name of an enumeration's member, though the member equals its text.
        return str.__str__(value)
    return str(value)


def _portable_numbers(values: Sequence[Any]) -> list[Any]:
    """Return numbers as ints, decimals or floats. Whole numbers and decimals keep every digit."""
    if not are_exact_numbers(values):
        return [int(value) if isinstance(value, int) else float(value) for value in values]
    if all(value == int(value) for value in values):
        return [int(value) for value in values]
    return [decimal.Decimal(value) for value in values]


def are_exact_numbers(values: Sequence[Any]) -> bool:
    """Return whether all the values are ints or finite decimals."""
    return all(isinstance(x, int | decimal.Decimal) and math.isfinite(x) for x in values)


def portable_classes(target: Target) -> list[Any]:
    """Return the `portable` form of each class."""
    with exporting(target):
        return portable(target.labels)


def spellings(feature: Feature) -> list[list[Any]]:
    """Return the `portable` forms of each level, the usual one first."""
    with exporting(feature):
        usual_forms = portable(feature.levels)
    forms_by_level = []
    for usual_form, level in zip(usual_forms, feature.levels, strict=True):
        forms_by_level.append([usual_form, *text_spellings(level)[1:]])
    return forms_by_level


def text_spellings(level: Any) -> list[str]:
    """Return the texts of a level, the usual one first.

    Once a column has a gap, pandas may hand out its interval `(0, 5]` as `(0.0, 5.0]`.
    """
    if isinstance(level, pd.Interval) and isinstance(level.left, numbers.Integral):
        return [str(level), str(level * 1.0)]
    return [str(level)]


def levels_as_times(feature: Feature) -> tuple[Kind, list[float]] | None:
    """Return the kind and the microseconds of levels that are distinct times of one kind.

    Return None for any other levels.
    """
    kinds = set()
    microseconds = []
    for level in feature.levels:
        kind_and_span = _kind_and_span(level)
        if kind_and_span is None:
            return None
        kind, span = kind_and_span
        kinds.add(kind)
        whole = span // _MICROSECOND  # an int, since a float would round a time far from 1970
        nanoseconds = getattr(span, "nanoseconds", 0)
        microseconds.append(whole + nanoseconds / 1000 if nanoseconds else whole)
    are_distinct = len(set(map(float, microseconds))) == len(microseconds)
    if len(kinds) != 1 or not are_distinct:
        return None
    return kinds.pop(), microseconds


def _kind_and_span(level: Any) -> tuple[Kind, datetime.timedelta] | None:
    """Return a time's kind, and how long it comes after 1970 or midnight. None if it is no time."""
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
    """Return terms joined by an operator, bracketed so that no parser meets a long chain."""
    while len(terms) > _LONGEST_CHAIN:
        starts = range(0, len(terms), _LONGEST_CHAIN)
        terms = [f"({operator.join(terms[i : i + _LONGEST_CHAIN])})" for i in starts]
    return operator.join(terms)
