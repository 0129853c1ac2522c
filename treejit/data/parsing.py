"""Reading text as numbers or dates, in a *format* that `formats.py` chose at fit.

A *stray* is a cell that the format cannot read, such as "?". A stray is a missing value.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import cells
from treejit.data.local_time import UTC, zone_name, zone_named
from treejit.data.messages import count, examples, quote
from treejit.data.spellings import is_number

if TYPE_CHECKING:
    from treejit.data.feature import Feature

Result = TypeVar("Result")

#: The formats of numbers, each named by an example. A format of dates is one of `pd.to_datetime`.
PLAIN = "1234.5"
GROUPED = "1,234.5"
DECIMAL_COMMA = "1.234,5"
NUMBER_FORMATS = PLAIN, GROUPED, DECIMAL_COMMA
ISO_8601 = "ISO8601"

#: For a format with commas: the texts that it reads, and the marks to replace so pandas can too.
COMMA_PATTERNS = {
    GROUPED: r"[-+]?([0-9]{1,3}(,[0-9]{3})+|[0-9]+)(\.[0-9]+)?",
    DECIMAL_COMMA: r"[-+]?([0-9]{1,3}(\.[0-9]{3})+|[0-9]+)(,[0-9]+)?",
}
_TO_PLAIN = {
    GROUPED: str.maketrans("", "", ","),
    DECIMAL_COMMA: str.maketrans(",", ".", "."),
}

DIGIT = re.compile("[0-9]")
#: The spellings of ISO 8601 that are read. pandas reads rarer ones too, which the exports do not.
_ISO_CLOCK = r"[T ]\d\d?:\d[\d:.]*\s*(Z|[-+]\d\d(:?\d\d)?)?"
ISO_SHAPE = re.compile(rf"\s*(\d{{8}}|\d{{4}}([-/.]\d\d?([-/.]\d\d?({_ISO_CLOCK})?)?)?)\s*")
#: The end of a time's clock, and the zone that follows: an offset, perhaps after "GMT"; or a name.
_ZONE = re.compile(
    r":\d\d?(?:\.\d*)?\s*(?:[ap]m)?\s*(?:utc|gmt)?\s*([-+]\d\d(?::?\d\d)?|z|utc|gmt)(?![-+:\d])",
    re.IGNORECASE,
)
_DIGITS_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_SEPARATOR = "\0"

_GAP_WORDS = {
    "", "na", "nan", "nat", "nd", "null", "none", "nil", "missing", "unknown", "blank", "empty",
    "notavailable", "notapplicable", "refused", "dontknow", "noanswer", "value", "ref", "div0",
}  # fmt: skip
_MOST_NEW_STRAYS = 0.1  # of a batch's rows, beyond which the batch is taken to be in another format


def is_gap_word(text: str) -> bool:
    """Return whether a text is one that people type for a missing value, such as "?" or "N/A"."""
    return "".join(filter(str.isalnum, text)).lower() in _GAP_WORDS


def by_shape(function: Callable[[str], Result], texts: list[str]) -> list[Result]:
    """Return `function` of each text, for a function to which all digits are alike.

    A text's *shape* has zeros for its digits. Thousands of dates have only a few shapes, and the
    function is called once for each shape.
    """
    shapes = _SEPARATOR.join(texts).translate(_DIGITS_AS_ZEROS).split(_SEPARATOR)
    if len(shapes) != len(texts):  # some text holds the separator
        shapes = texts
    results = {shape: function(shape) for shape in set(shapes)}
    return list(map(results.__getitem__, shapes))


def parse(distinct: Sequence[Any], text_format: str) -> Floats:
    """Return cells as numbers, or as microseconds from 1970 UTC, with NaN for a stray.

    Cells that are numbers or times already are kept.
    """
    if text_format in NUMBER_FORMATS:
        return _parse_numbers(distinct, text_format)
    return _parse_dates(distinct, text_format)


def _parse_numbers(distinct: Sequence[Any], text_format: str) -> Floats:
    pattern = re.compile(COMMA_PATTERNS.get(text_format, ""))
    plain: list[Any] = []
    for cell in distinct:
        if not isinstance(cell, str):
            plain.append(cell if is_number(cell) else None)
        elif text_format == PLAIN:
            plain.append(cell.strip())
        elif pattern.fullmatch(cell.strip()):
            plain.append(cell.strip().translate(_TO_PLAIN[text_format]))
        else:
            plain.append(None)
    return pd.to_numeric(np.array(plain, object), errors="coerce").astype(np.float64)


def _parse_dates(distinct: Sequence[Any], text_format: str) -> Floats:
    if text_format == ISO_8601:
        has_shape = ISO_SHAPE.fullmatch
    elif "%z" in text_format:  # pandas reads rarer offsets too, such as "+5:30"
        has_shape = _ZONE.search
    else:
        has_shape = DIGIT.search
    texts = [cell.strip() if isinstance(cell, str) else "" for cell in distinct]
    usable = np.array(texts, object)
    matches = by_shape(lambda shape: bool(has_shape(shape)), texts)
    # pandas would read some texts of other shapes, such as "now".
    for place in np.flatnonzero(~np.array(matches, np.bool_)).tolist():
        cell = distinct[place]
        usable[place] = cell if cells.kind_of_type(type(cell)) == "time" else None
    column = pd.Series(usable, dtype=object)
    moments = pd.to_datetime(column, format=text_format, errors="coerce", utc=True)
    return cells.as_floats(moments, "zoned time")


def zones_of(times: Sequence[Any]) -> set[str]:
    """Return the `zone_name`s of some times, or texts of times; with "" for a time without one."""
    texts = [time.strip() for time in times if isinstance(time, str)]
    zones = set()
    if len(texts) < len(times):
        tzinfos = [getattr(time, "tzinfo", None) for time in times if not isinstance(time, str)]
        zones = {"" if tzinfo is None else zone_name(tzinfo) for tzinfo in tzinfos}
    places = by_shape(_place_of_zone, texts)
    for written in {text[place] for text, place in zip(texts, places, strict=True)}:
        if written.startswith(("+", "-")):
            zones.add(zone_name(zone_named(written)))
        else:
            zones.add(UTC if written else "")
    return zones


def _place_of_zone(text: str) -> slice:
    """Return the part of a time's text that names its zone, which is empty if there is none."""
    match = _ZONE.search(text)
    return slice(*match.span(1)) if match else slice(0)


def on_strays(name: Hashable, meaning: str, strays: Sequence[Any], n_rows: int) -> str:
    """Return the warning on the stray cells of a column that is read as "numbers" or "dates"."""
    return (
        f"Column {quote(name)} is read as {meaning}, so its other text is missing: "
        f"{examples(strays)} ({count(n_rows, 'row')}). If the column holds codes, name it in "
        "categorical_features."
    )


def read_column(feature: Feature, column: pd.Series, warnings: list[str]) -> Floats:
    """Return an unwrapped column of numbers or times, any of which may be text, as floats."""
    is_numeric = feature.kind in cells.NUMBER_KINDS
    may_be_text = is_numeric or feature.kind in cells.CALENDAR_KINDS
    if not may_be_text or cells.kind_of(column, feature.name) not in cells.LEVEL_KINDS:
        return cells.read_as(column, feature.kind, feature.name)
    indices, distinct = cells.factorize_text(column) or cells.factorize(column)
    if not any(isinstance(cell, str) for cell in distinct):
        return cells.read_as(column, feature.kind, feature.name)

    text_format = feature.text_format or (PLAIN if is_numeric else ISO_8601)
    values = parse(distinct, text_format)
    counts = np.bincount(indices + 1, minlength=len(distinct) + 1)[1:]
    strays = np.flatnonzero(np.isnan(values)).tolist()
    if not is_numeric:
        _refuse_other_zones(feature, distinct, values)
    if strays:
        _refuse_other_format(feature, distinct, counts, strays)
        stray_cells = [distinct[i] for i in strays]
        meaning = "numbers" if is_numeric else "dates"
        warnings.append(on_strays(feature.name, meaning, stray_cells, int(counts[strays].sum())))
    return np.append(values, np.nan).take(indices)  # a gap's index, -1, picks the NaN


def _refuse_other_zones(feature: Feature, distinct: list[Any], values: Floats) -> None:
    """Raise ValueError if times have a zone and had none at fit, or the reverse."""
    had_zone = feature.kind == "zoned time"

    def differs(times: list[Any]) -> bool:
        return any(bool(zone) != had_zone for zone in zones_of(times))

    times = [distinct[place] for place in np.flatnonzero(~np.isnan(values)).tolist()]
    if differs(times):
        example = next(time for time in times if differs([time]))
        raise ValueError(
            f"Column {quote(feature.name)} held {cells.family_of(feature.kind)} at fit, but "
            f"now holds {quote(example)}. Convert it with pd.to_datetime and .dt.tz_localize."
        )


def _refuse_other_format(
    feature: Feature, distinct: list[Any], counts: np.ndarray, strays: list[int]
) -> None:
    """Raise ValueError if many cells are neither readable, nor gaps, nor strays that `fit` saw."""
    known = set(feature.strays)
    new = []
    for i in strays:
        cell = distinct[i]
        if cell not in known and not (isinstance(cell, str) and is_gap_word(cell)):
            new.append(i)
    n_rows = int(counts[new].sum())
    if n_rows <= _MOST_NEW_STRAYS * counts.sum():
        return
    example = distinct[new[0]]
    if not feature.text_format:
        raise cells.family_error(feature.name, cells.family_of(feature.kind), example, n_rows)
    parser = "pd.to_numeric" if feature.text_format in NUMBER_FORMATS else "pd.to_datetime"
    raise ValueError(
        f"Column {quote(feature.name)} held text in the format {feature.text_format!r} at fit, but "
        f"now holds {quote(example)} ({count(n_rows, 'row')}). Write it in that format, or convert "
        f"it with {parser}."
    )
