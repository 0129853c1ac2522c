"""Remarks on training data that can be used, but is probably not what the user meant."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.feature import Feature
from treejit.data.messages import appearance, count, examples, folded, quote, quote_beside

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"([ t,]+\d{1,2}:\d\d.*)?"
#: What text may be standing for: its name, its pattern, and how to convert column `{}`.
_DISGUISES = [
    (
        "numbers",
        re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)"),
        "pd.to_numeric(X[{}], errors='coerce')",
    ),
    (
        "dates",
        re.compile(
            rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}|\d{{4}}-[01]\d"
            rf"|(\w+,? )?(\d\d?[-. ]*{_MONTH}|{_MONTH} \d\d?(st|nd|rd|th)?)[-, ]+\d{{2,4}}){_CLOCK}"
        ),
        "pd.to_datetime(X[{}], format=..., errors='coerce')",
    ),
    (
        "times of day",
        re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"),
        "pd.to_datetime(X[{}], format=..., errors='coerce').dt.time",
    ),
    (
        "numbers with commas, spaces or symbols",
        re.compile(r"\(?[-+−]?[$€£¥]? ?-?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?[%$€£-]?\)?"),
        "pd.read_csv(..., decimal=',' or thousands=','), or strip the symbols from X[{}] and use "
        "pd.to_numeric",
    ),
    (
        "numbers with units",
        re.compile(r"[-+]?\d[\d,]*(\.\d+ ?| )(°|[^\W\d])[\w/]{0,3}"),  # but not "1st" or "4wd"
        "pd.to_numeric, after stripping the unit from X[{}]",
    ),
]
_NUMBER_SIGN = re.compile(r"\d|inf", re.IGNORECASE)  # every disguise has one
_LEVELS_READ = 200
_SHORT_WORDS = "no", "ok", "on", "up", "ja", "si", "sí"


def on_header(labels: Sequence[Hashable]) -> list[str]:
    """Signs that a file was read with the wrong separator or header line."""
    texts = [label for label in labels if isinstance(label, str)]
    if len(labels) == len(texts) == 1 and (found := re.search(r"[;\t|,](?=\S)", texts[0])):
        return [
            f"X has one column, {quote(texts[0])}, which looks like several. If so, read the file "
            f"with sep={found[0]!r}."
        ]
    unnamed = [text for text in texts if text.startswith("Unnamed: ")]
    if len(unnamed) > 1 and len(unnamed) >= len(labels) - 2:
        return [
            f"X has {count(len(unnamed), 'column')} without a name ({examples(unnamed)}). If the "
            "file has a title above its header, read it with skiprows=."
        ]
    return []


def on_merging(feature: Feature, column: pd.Series, values: Floats) -> list[str]:
    """Distinct integers or times that became one float."""
    in_nanoseconds = getattr(column.array, "unit", "") == "ns"
    is_fine = in_nanoseconds and (column.dropna().array.asi8 % 1000).any()
    if not is_fine and not np.fmax.reduce(np.abs(values)) >= 2.0**53:
        return []
    first = pd.Series(values).loc[(~column.duplicated() & column.notna()).to_numpy()]
    merged = first.index[first.duplicated()]
    if merged.empty:
        return []
    return [
        f"Column {quote(feature.name)} has {count(len(merged), 'value')}, such as "
        f"{quote(column.iloc[merged[0]])}, that float64 cannot tell from a neighbour, so no split "
        "can. Subtract the column's minimum, or name it in categorical_features."
    ]


def on_levels(feature: Feature, codes: Floats, is_text: bool) -> list[str]:
    """Levels that may be identifiers; text that may be numbers or times."""
    name = quote(feature.name)
    n_levels = len(feature.levels)
    if is_text and (remark := _disguise(feature, codes)):
        return [remark]
    n_rows = np.count_nonzero(codes == codes)
    if n_rows >= 20 and n_levels >= 0.9 * n_rows:
        return [
            f"Column {name} looks like an identifier: it has {n_levels:,} levels in {n_rows:,} "
            f"rows, such as {quote(feature.levels[0])}. Splits on it will not carry over to new "
            "rows; drop it."
        ]
    return []


def _are_twins(text: str, group: list[Any]) -> bool:
    """Short codes, such as "a" and "A", often differ by case on purpose."""
    is_word = len(text) > 2 or text in _SHORT_WORDS
    return is_word or len(set(map(appearance, group))) < len(group)


def on_spellings(values: Iterable[Any], where: str) -> list[str]:
    """Levels or classes that differ only in letter case, spacing, a full stop or an encoding."""
    spellings: dict[str, list[Any]] = {}
    for value in values:
        spellings.setdefault(folded(value), []).append(value)
    twins = [
        group for text, group in spellings.items() if len(group) > 1 and _are_twins(text, group)
    ]
    if not twins:
        return []
    first, second, *_ = twins[0]
    shown = quote_beside(first, second), quote_beside(second, first)
    remedy = f"replace({shown[1]}, {shown[0]})"
    if str(first).strip().lower() == str(second).strip().lower():
        remedy = "str.strip().str.lower()"
    elif str(first).rstrip(".") == str(second).rstrip("."):
        remedy = "str.rstrip('.')"
    elif len({unicodedata.normalize("NFKC", str(x)) for x in (first, second)}) == 1:
        remedy = "str.normalize('NFKC')"
    return [
        f"{where} has {count(len(twins), 'value')} spelled in several ways, such as "
        f"{', '.join(shown)}, and the spellings are kept apart. To merge them use {where}.{remedy}."
    ]


def on_level_spellings(feature: Feature) -> list[str]:
    """The same for a column's levels."""
    return on_spellings(feature.levels, f"X[{quote(feature.name)}]")


def _lowered(level: Any) -> str:
    return " ".join(str(level).split()).casefold()


def _disguise(feature: Feature, codes: Floats) -> str | None:
    read = feature.levels[:: -(-len(feature.levels) // _LEVELS_READ)]
    if not _NUMBER_SIGN.search(" ".join(map(str, read))):
        return None
    texts = [_lowered(level) for level in read]
    verdicts = [[bool(pattern.fullmatch(text)) for text in texts] for _, pattern, _ in _DISGUISES]
    best = max(range(len(verdicts)), key=lambda i: sum(verdicts[i]))
    meaning, pattern, remedy = _DISGUISES[best]
    n_fitting = sum(verdicts[best])
    n_odd = len(read) - n_fitting
    if n_fitting < 0.9 * len(read) and not (n_odd <= 2 and n_fitting > n_odd):
        return None
    odd = [i for i, level in enumerate(feature.levels) if not pattern.fullmatch(_lowered(level))]
    n_rows = np.count_nonzero((codes == codes) & ~np.isin(codes, odd))
    example = read[verdicts[best].index(True)]
    name = quote(feature.name)
    exceptions = f", apart from {examples(feature.levels[i] for i in odd)}" if odd else ""
    return (
        f"Column {name} is text, so it is used as categories, but {count(int(n_rows), 'row')} of "
        f"it look like {meaning} (such as {quote(example)}){exceptions}. Convert it with "
        f"{remedy.format(name)}, or name it in categorical_features."
    )
