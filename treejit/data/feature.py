"""One feature: what it held at fit, and how to read it again at predict."""

import re
import zlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import cells
from treejit.data.cells import LEVEL_KINDS, NUMBER_KINDS, UNUSED_KINDS, Kind
from treejit.data.messages import count, quote, suggestion

MAX_LEVELS = 65_535
_MANY_ROWS = 1_000_000

_FAMILIES: dict[str, str] = dict.fromkeys(NUMBER_KINDS, "numbers") | {
    "date": "times without a time zone",
    "time": "times without a time zone",
    "zoned time": "times with a time zone",
    "duration": "durations",
    "time of day": "times of day",
    "category": "text",
}
_REMEDIES = {
    "numbers": "pd.to_numeric",
    "times without a time zone": "pd.to_datetime, or .dt.tz_localize(None)",
    "times with a time zone": "pd.to_datetime and .dt.tz_localize(zone)",
    "durations": "pd.to_timedelta",
    "times of day": "pd.to_datetime and .dt.time",
    "text": ".astype(str)",
}
#: As levels, which is how format 1 holds times of day, either is merely unseen beside the other.
_LIKE_TEXT = {"text", "times of day"}


@dataclass(frozen=True)
class Feature:
    """A column's label and kind; for categories, the levels that codes stand for."""

    name: Hashable
    kind: Kind
    levels: tuple[Any, ...] = ()
    dtype: str = ""  # as pandas held it at fit, which decides how a query must be written

    @cached_property
    def _codes(self) -> dict[Any, float]:
        return {level: float(code) for code, level in enumerate(self.levels)}

    @cached_property
    def level_hashes(self) -> Floats:
        """For each level, a number that depends on its text alone; and last NaN, for a gap."""
        texts = (str(level).encode(errors="surrogatepass") for level in self.levels)
        return np.array([*map(zlib.crc32, texts), np.nan], np.float64)

    @cached_property
    def float_type(self) -> Any:
        """The NumPy type to which the column rounds a number that is stored in it."""
        narrow = re.match("float(16|32)", self.dtype.lower())
        return np.dtype(narrow[0] if narrow else "float64").type

    def shortest(self, value: float) -> float:
        """The number of fewest digits that the column would store as a value, if it can hold it."""
        if self.float_type is np.float64:
            return value
        with np.errstate(over="ignore"):
            narrow = self.float_type(value)
        return float(str(narrow)) if float(narrow) == value else value

    def at_most(self, value: float) -> float:
        """The greatest number of the column's own float type that does not pass a value."""
        with np.errstate(over="ignore"):
            narrow = self.float_type(value)
            below = np.nextafter(narrow, type(narrow)(-np.inf))
        return float(below if float(narrow) > value else narrow)

    def reads_like(self, other: "Feature") -> bool:
        """Whether both turn the same column into the same floats."""
        own, others = ((x.name, _FAMILIES.get(x.kind, x.kind), x.levels) for x in (self, other))
        return own == others

    def read(self, column: pd.Series, remarks: list[str]) -> Floats:
        """The column as floats. Remarks on unseen levels are added to `remarks`."""
        column = cells.unwrapped(column)
        if self.kind in UNUSED_KINDS:
            return np.full(len(column), np.nan)
        if self.kind in LEVEL_KINDS:
            return self._read_levels(column, remarks)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        kind = cells.kind_of(column, self.name)
        if _FAMILIES.get(kind) == _FAMILIES[self.kind]:
            return cells.as_floats(column, kind)
        present = column.dropna().tolist()
        if not present:
            return np.full(len(column), np.nan)
        odd = [cell for cell in present if _families([cell]) != {_FAMILIES[self.kind]}]
        raise self._type_error(_FAMILIES[self.kind], odd or present)

    def _type_error(self, expected: str, odd: list[Any]) -> ValueError:
        return ValueError(
            f"Column {quote(self.name)} held {expected} at fit, but now holds "
            f"{_families(odd[:1]).pop()}, such as {quote(odd[0])} ({count(len(odd), 'row')}). "
            f"Convert it with {_REMEDIES[expected]}."
        )

    def _read_levels(self, column: pd.Series, remarks: list[str]) -> NDArray[Any]:
        if not (found := cells.factorize_text(column)):
            cells.kind_of(column, self.name)  # refuses cells that cannot be levels
        indices, distinct = found or cells.factorize(column)
        codes = np.array([self._codes.get(x, np.nan) for x in distinct] + [np.nan], np.float32)
        unknown = np.flatnonzero(np.isnan(codes[:-1]))
        if len(unknown):
            values = [distinct[i] for i in unknown]
            rows = indices[np.isin(indices, unknown)]
            families = _families(self.levels)
            if families & _LIKE_TEXT:
                families |= _LIKE_TEXT
            if self.levels and (foreign := _families(values) - families):
                odd = [distinct[i] for i in rows if _families([distinct[i]]) <= foreign]
                raise self._type_error(min(families), odd)
            shown = ", ".join(quote(v) + suggestion(v, self.levels) for v in values[:3])
            remarks.append(
                f"Column {quote(self.name)} has {count(len(values), 'unseen level')} in "
                f"{count(len(rows), 'row')}: {shown}{', ...' * (len(values) > 3)}. Levels not "
                "seen at fit follow the missing values; correct them, or fit afresh with them."
            )
        return codes.take(indices)


def refuse_exposure(feature: Feature) -> None:
    """Raise ValueError if a column that the user names as a feature is the exposure."""
    if feature.kind == "exposure":
        raise ValueError(
            f"Column {quote(feature.name)} is the exposure_column, and no feature. To use its "
            "values as a feature too, copy it under another name and refit."
        )


def learn_feature(name: Hashable, column: pd.Series, is_category: bool) -> tuple[Feature, Floats]:
    """Describe a training column, and read it. `is_category` makes categories of any values."""
    if len(column) <= _MANY_ROWS and (found := cells.factorize_text(column)):
        return _learn_levels(name, *found, False)
    dtype = column.dtype
    column = cells.unwrapped(column)
    kind = cells.kind_of(column, name)
    if kind == "ordered":
        return _learn_levels(name, column.array.codes, column.array.categories.tolist(), True)
    if kind in LEVEL_KINDS or is_category:
        if len(column) > _MANY_ROWS:  # refuse identifiers before listing them all
            _check_level_count(name, column.iloc[: 2 * MAX_LEVELS].nunique())
        return _learn_levels(name, *cells.factorize(column), False)
    values = np.full(len(column), np.nan) if kind == "empty" else cells.as_floats(column, kind)
    if np.isnan(values).all():
        kind = "empty"
    elif kind == "time" and not (values % cells.MICROSECONDS_PER_DAY > 0).any():
        kind = "date"
    return Feature(name, kind, dtype=str(dtype)), values


def merge_features(parts: Iterable[Feature]) -> Feature:
    """One description of a column, from those of its partitions."""
    parts = list(parts)
    first, *others = parts = [part for part in parts if part.kind != "empty"] or parts
    kinds = {part.kind for part in parts}
    if len({_FAMILIES.get(kind, kind) for kind in kinds}) > 1:
        raise ValueError(
            f"Column {quote(first.name)} differs between partitions ({', '.join(sorted(kinds))}). "
            "Give it one dtype."
        )
    if first.kind == "ordered" and any(other.levels != first.levels for other in others):
        raise ValueError(
            f"Column {quote(first.name)} has other ordered categories in each partition. Give it "
            "one CategoricalDtype."
        )
    if first.kind == "category":
        levels = list(dict.fromkeys(level for part in parts for level in part.levels))
        _check_level_count(first.name, len(levels))
        return replace(first, levels=tuple(levels[i] for i in _sorted_order(levels)))
    return max(parts, key=lambda part: (part.kind in ("number", "time"), part.kind == "integer"))


def _learn_levels(
    name: Hashable, indices: Ints, distinct: list[Any], is_ordered: bool
) -> tuple[Feature, NDArray[Any]]:
    _check_level_count(name, len(distinct))
    order = list(range(len(distinct))) if is_ordered else _sorted_order(distinct)
    codes = np.full(len(distinct) + 1, np.nan, np.float32)
    codes[order] = np.arange(len(distinct), dtype=np.int64)
    kind: Kind = "empty" if not distinct else "ordered" if is_ordered else "category"
    return Feature(name, kind, tuple(distinct[i] for i in order)), codes.take(indices)


def _check_level_count(name: Hashable, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"Column {quote(name)} has at least {n_levels:,} levels, and the limit is "
            f"{MAX_LEVELS:,}. Drop it if it is an identifier, convert it if it holds numbers or "
            "dates, or merge its rare levels."
        )


def _sorted_order(values: list[Any]) -> list[int]:
    """An order that depends on the values alone, so that no dtype or row order changes a tree."""
    try:
        return sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        return sorted(range(len(values)), key=lambda i: (type(values[i]).__name__, str(values[i])))


def _families(values: Iterable[Any]) -> set[str]:
    kinds = {(type(value), getattr(value, "tzinfo", None) is not None) for value in values}
    return {_FAMILIES["zoned time" if zoned else cells.kind_of_type(t)] for t, zoned in kinds}
