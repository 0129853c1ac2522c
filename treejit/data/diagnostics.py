"""Warnings on training data that can be used, but is probably not what the user meant."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.feature import Feature
from treejit.data.messages import appearance, count, examples, folded, quote, quote_beside


class _Disguise(NamedTuple):
    """Something that text may be standing for."""

    meaning: str
    pattern: re.Pattern[str]  # of such a level in lower case
    remedy: str  # with {} for the column's name


_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"([ t,]+\d{1,2}:\d\d.*)?"
_DISGUISES = [
    _Disguise(
        "numbers",
        re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)"),
        "pd.to_numeric(X[{}], errors='coerce')",
    ),
    _Disguise(
        "dates",
        re.compile(
            rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}|\d{{4}}-[01]\d"
            rf"|(\w+,? )?(\d\d?[-. ]*{_MONTH}|{_MONTH} \d\d?(st|nd|rd|th)?)[-, ]+\d{{2,4}}){_CLOCK}"
        ),
        "pd.to_datetime(X[{}], format=..., errors='coerce')",
    ),
    _Disguise(
        "times of day",
        re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"),
        "pd.to_datetime(X[{}], format=..., errors='coerce').dt.time",
    ),
    _Disguise(
        "numbers with commas, spaces or symbols",
        re.compile(r"\(?[-+−]?[$€£¥]? ?-?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?[%$€£-]?\)?"),
        "pd.read_csv(..., decimal=',' or thousands=','), or strip the symbols from X[{}] and use "
        "pd.to_numeric",
    ),
    _Disguise(
        "numbers with units",
        re.compile(r"[-+]?\d[\d,]*(\.\d+ ?| )(°|[^\W\d])[\w/]{0,3}"),  # but not "1st" or "4wd"
        "pd.to_numeric, after stripping the unit from X[{}]",
    ),
]
_NUMBER_SIGN = re.compile(r"\d|inf", re.IGNORECASE)  # every disguise has one
_SAMPLE_LEVELS = 200
#: Words that are as short as codes.
_SHORT_WORDS = "no", "ok", "on", "up", "ja", "si", "sí"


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


def on_levels(feature: Feature, codes: Floats, is_text: bool) -> list[str]:
    """Return a warning if text may be numbers or times, or if levels may be identifiers."""
    if is_text:
        warnings = _on_disguise(feature, codes)
        if warnings:
            return warnings
    n_levels = len(feature.levels)
    n_rows = np.count_nonzero(~np.isnan(codes))
    if n_rows >= 20 and n_levels >= 0.9 * n_rows:
        return [
            f"Column {quote(feature.name)} looks like an identifier: it has {n_levels:,} levels in "
            f"{n_rows:,} rows, such as {quote(feature.levels[0])}. Splits on it will not carry "
            "over to new rows; drop it."
        ]
    return []


def _on_disguise(feature: Feature, codes: Floats) -> list[str]:
    """Return a warning if nearly all the levels fit one of the `_DISGUISES`."""
    levels = feature.levels
    sample = levels[:: math.ceil(len(levels) / _SAMPLE_LEVELS)]
    if not _NUMBER_SIGN.search(" ".join(map(str, sample))):
        return []
    texts = [_lowered(level) for level in sample]
    disguise = max(_DISGUISES, key=lambda candidate: len(_fitting(candidate, texts)))
    fitting = _fitting(disguise, texts)
    n_odd = len(sample) - len(fitting)
    has_few_exceptions = n_odd <= 2 and n_odd < len(fitting)
    if len(fitting) < 0.9 * len(sample) and not has_few_exceptions:
        return []
    fitting_codes = _fitting(disguise, map(_lowered, levels))
    odd_codes = sorted(set(range(len(levels))).difference(fitting_codes))
    n_rows = int(np.count_nonzero(~np.isnan(codes) & ~np.isin(codes, odd_codes)))
    exceptions = ""
    if odd_codes:
        exceptions = f", apart from {examples(levels[code] for code in odd_codes)}"
    name = quote(feature.name)
    return [
        f"Column {name} is text, so it is used as categories, but {count(n_rows, 'row')} of it "
        f"look like {disguise.meaning} (such as {quote(sample[fitting[0]])}){exceptions}. Convert "
        f"it with {disguise.remedy.format(name)}, or name it in categorical_features."
    ]


def _fitting(disguise: _Disguise, texts: Iterable[str]) -> list[int]:
    """Return the positions of the texts that fit a disguise."""
    return [i for i, text in enumerate(texts) if disguise.pattern.fullmatch(text)]


def _lowered(level: Any) -> str:
    return " ".join(str(level).split()).casefold()


def on_level_spellings(feature: Feature) -> list[str]:
    """Return a warning if some of a column's levels are spellings of one value."""
    return on_spellings(feature.levels, f"X[{quote(feature.name)}]")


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
    if len(text) > 2 or text in _SHORT_WORDS:
        return True
    return len(set(map(appearance, spellings))) < len(spellings)
