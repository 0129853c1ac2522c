"""Which of a column's features a person means: the one that `part` names, or that `at` suits."""

import datetime
import re
from collections.abc import Container
from typing import Any

import pandas as pd

from treejit.data import Feature, Schema
from treejit.data.cells import CALENDAR_KINDS
from treejit.data.messages import examples, quote
from treejit.data.readings.calendar import PARTS, CalendarPart

#: What `part` calls the dates or times themselves, as against their calendar parts.
TIMELINE = "timeline"

_CLOCK_TEXT = re.compile(r"\s*\d\d?:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*", re.IGNORECASE)
#: By calendar part: what the training rows need for a fit to offer the part.
_NEEDS = {
    "weekday": "span two weeks, with weekdays that vary and recur",
    "month": "span 24 months, with months that vary and recur",
    "day": "span two months, with days of the month that vary and recur",
    "time": "span two days, with times of day that vary",
}


def part_name(feature: Feature) -> str | None:
    """Return the `part` that names a feature; None for a main feature that holds no times."""
    if isinstance(feature.reading, CalendarPart):
        return feature.reading.part
    if feature.scores:
        return f"score {feature.response}" if feature.response else "score"
    return TIMELINE if feature.kind in CALENDAR_KINDS else None


def features_meant(
    schema: Schema, column: int, part: Any, at: Any, allowed_parts: Container[str]
) -> list[int]:
    """Return the features of a column among which `split_node` is to choose. With `at`, just one.

    `allowed_parts` are the calendar parts that the estimator's parameters let the column offer.
    """
    main = schema.features[column]
    positions = schema.features_of(column)
    if part is None and at is None:
        return [position for position in positions if position not in schema.unsearched] or [column]
    if part is None and main.kind in CALENDAR_KINDS:
        part = _part_that_suits(main, at)
    if part is None:
        return [column]

    by_name = {part_name(schema.features[position]): position for position in positions}
    if isinstance(part, str) and part in by_name:
        return [by_name[part]]
    if isinstance(part, str) and part in PARTS and main.kind in CALENDAR_KINDS:
        raise ValueError(_why_not_offered(main, part, allowed_parts))
    names = [name for name in by_name if name is not None]
    remedy = f"Its parts are {examples(names, 9)}." if names else "Leave part out."
    raise ValueError(f"Column {quote(main.name)} has no part {quote(part)}. {remedy}")


def _part_that_suits(main: Feature, at: Any) -> str:
    """Return the part of a column of dates or times that `at` is a value of."""
    if isinstance(at, datetime.time) or (isinstance(at, str) and _CLOCK_TEXT.fullmatch(at)):
        return "time"
    values = at if pd.api.types.is_list_like(at) else [at]
    names = {value.strip().title() for value in values if isinstance(value, str)}
    for part, reading in PARTS.items():
        if not names.isdisjoint(reading.names):
            return part
    if pd.api.types.is_list_like(at) or (pd.api.types.is_integer(at) and 1 <= at <= 31):
        raise ValueError(
            f"A split on {quote(main.name)} is at a date, at a time of day such as '18:30', or at "
            f"weekdays or months such as ['Saturday', 'Sunday']; not {quote(at)}. For a day of the "
            "month, add part='day'."
        )
    return TIMELINE


def same_feature(before: Schema, position: int, schema: Schema) -> int:
    """Return the feature of a schema that can repeat a split on a feature of another schema.

    Scores that came from other rows have no like. Their split is repeated as a set of levels.
    """
    feature = before.features[position]
    column = before.column_of[position]
    if position == column:
        return column
    for candidate in schema.derived.get(column, ()):
        other = schema.features[candidate]
        if part_name(other) == part_name(feature) and other.reads_like(feature):
            return candidate
    if feature.scores:
        return column
    raise ValueError(
        f"The tree splits on the {feature.reading.title(quote(feature.name))}, which a fit on X "
        "does not offer, or offers in another time zone. Pass the rows that the tree was made on."
    )


def _why_not_offered(main: Feature, part: str, allowed_parts: Container[str]) -> str:
    """Say why a column of dates or times lacks a calendar part."""
    lack = f"The model has no {PARTS[part].title(quote(main.name))}"
    if part not in allowed_parts:
        return (
            f"{lack}. A fit offers that only if calendar is True or lists {part!r}, and "
            "monotonic_cst leaves the column free. Change those, and fit afresh."
        )
    return (
        f"{lack}. A fit offers that only if the training rows {_NEEDS[part]}. To split on it "
        "anyway, add it to X as a column of its own."
    )
