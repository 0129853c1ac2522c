"""Warnings on training data that can be used, but is probably not what the user meant."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.feature import Feature
from treejit.data.messages import appearance, count, examples, folded, quote, quote_beside
from treejit.data.spellings import BLANKS, SHORT_WORDS, looks_like_identifiers

_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_RARE_TIME = re.compile(
    r"\b\d{4}\b.{,20}\d:\d\d|\d:\d\d.{,20}\b\d{4}\b"  # a year and a clock, in either order
    r"|\b\d{8}T\d{4}"  # as in 20240131T1030
    r"|^(?![ -~]*$)(\d{4}\D\d\d?\D\d\d?\D?|\d\d?\D\d\d?\D\d{4})$"  # a date that is not ASCII
)
_MANY_TIMES = 20  # fewer may well be options
_SAMPLE_LEVELS = 200


def on_header(labels: Sequence[Hashable]) -> list[str]:
    """Return a warning if a file seems to have been read with the wrong separator or header."""
    texts = [label for label in labels if isinstance(label, str)]
    if len(labels) == 1 and texts:
        separator = re.search(r"[;\t|,](?=\S)", texts[0])
        if separator:
            return [
                f"X has one column, {quote(texts[0])}, which looks like several. If so, read the "
                f"file with sep={separator[0]!r}."
            ]
    unnamed = [text for text in texts if text.startswith("Unnamed: ")]
    if len(unnamed) > 1 and len(unnamed) >= len(labels) - 2:
        return [
            f"X has {count(len(unnamed), 'column')} without a name ({examples(unnamed)}). If the "
            "file has a title above its header, read it with skiprows=."
        ]
    return []


def on_merging(feature: Feature, column: pd.Series, values: Floats) -> list[str]:
    """Return a warning if distinct integers or times became one float."""
    in_nanoseconds = getattr(column.array, "unit", "") == "ns"
    has_nanoseconds = in_nanoseconds and (column.dropna().array.asi8 % 1000).any()
    if not has_nanoseconds and not np.fmax.reduce(np.abs(values)) >= 2.0**53:
        return []
    is_first_of_cell = (~column.duplicated() & column.notna()).to_numpy()
    value_by_cell = pd.Series(values).loc[is_first_of_cell]
    merged_rows = value_by_cell.index[value_by_cell.duplicated()]
    if merged_rows.empty:
        return []
    return [
        f"Column {quote(feature.name)} has {count(len(merged_rows), 'value')}, such as "
        f"{quote(column.iloc[merged_rows[0]])}, that float64 cannot tell from a neighbour, so no "
        "split can. Subtract the column's minimum, or name it in categorical_features."
    ]


def on_levels(feature: Feature, n_rows: int, is_text: bool) -> list[str]:
    """Return a warning if the levels of so many rows may be times, or identifiers."""
    name = quote(feature.name)
    levels = feature.levels
    sample = [str(level).strip() for level in levels[:_SAMPLE_LEVELS]]
    if is_text and ":" in sample[len(sample) // 2]:
        clocks = list(filter(_CLOCK.fullmatch, sample))
        if len(clocks) >= max(0.9 * len(sample) - 1, 2):
            return [
                f"Column {name} is text, so it is used as categories, but its values look like "
                f"times of day (such as {quote(clocks[0])}). Convert it with pd.to_datetime("
                f"X[{name}], format=..., errors='coerce').dt.time, or name it in "
                "categorical_features."
            ]
    if is_text and len(levels) >= _MANY_TIMES and all(map(_RARE_TIME.search, sample[1:-1])):
        return [
            f"Column {name} is text, so it is used as categories, but its values look like times "
            f"(such as {quote(sample[1])}). Convert it with pd.to_datetime(X[{name}], format=...)."
        ]
    if not looks_like_identifiers(len(levels), n_rows):
        return []
    return [
        f"Column {name} looks like an identifier: it has {len(levels):,} levels in {n_rows:,} "
        f"rows, such as {quote(levels[0])}. Splits on it will not carry over to new rows; drop it."
    ]


def on_level_spellings(feature: Feature, levels: Iterable[Any]) -> list[str]:
    """Return a warning if some levels are spellings of one value, which `fit` keeps apart."""
    if feature.folding == BLANKS:  # identifiers differ in case on purpose
        return []
    return on_spellings(levels, f"X[{quote(feature.name)}]")


def on_spellings(values: Iterable[Any], where: str) -> list[str]:
    """Return a warning if values differ only in letter case, spacing, a full stop or an encoding.

    `where` is the code by which the user would get the values, such as "y".
    """
    spellings_by_text: dict[str, list[Any]] = {}
    for value in values:
        spellings_by_text.setdefault(folded(value), []).append(value)
    groups = []
    for text, spellings in spellings_by_text.items():
        if len(spellings) > 1 and _look_accidental(text, spellings):
            groups.append(spellings)
    if not groups:
        return []
    first, second = groups[0][:2]
    first_shown = quote_beside(first, second)
    second_shown = quote_beside(second, first)
    if str(first).strip().lower() == str(second).strip().lower():
        remedy = "str.strip().str.lower()"
    elif str(first).rstrip(".") == str(second).rstrip("."):
        remedy = "str.rstrip('.')"
    elif unicodedata.normalize("NFKC", str(first)) == unicodedata.normalize("NFKC", str(second)):
        remedy = "str.normalize('NFKC')"
    else:
        remedy = f"replace({second_shown}, {first_shown})"
    return [
        f"{where} has {count(len(groups), 'value')} spelled in several ways, such as "
        f"{first_shown}, {second_shown}, and the spellings are kept apart. To merge them use "
        f"{where}.{remedy}."
    ]


def _look_accidental(text: str, spellings: list[Any]) -> bool:
    """Return whether several spellings of a text look like a mistake.

    Short codes, such as "a" and "A", often differ by case on purpose.
    """
    if len(text) > 2 or text in SHORT_WORDS:
        return True
    return len(set(map(appearance, spellings))) < len(spellings)
