"""`Feature`: a column, and a way to read it."""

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
from treejit.data.messages import quote
from treejit.data.readings import READINGS, Reading

MAX_LEVELS = 65_535
_MANY_ROWS = 1_000_000  # in a longer column, the first rows are checked for too many levels


@dataclass(frozen=True)
class Feature:
    """A column's label, the way to read the column, and what `fit` learned of it."""

    name: Hashable  # the column's label, which all the features of one column share
    kind: str  # the `kind` of a `Reading`
    levels: tuple[Any, ...] = ()  # for categories, what the codes 0, 1, 2, ... stand for
    dtype: str = ""  # as pandas held the column at fit, which decides how a query is written

    @property
    def reading(self) -> Reading:
        """The way in which the column's cells become this feature's values."""
        return READINGS[self.kind]

    @property
    def n_unordered_levels(self) -> int:
        """The number of levels of which a split takes a subset; 0 if splits have thresholds."""
        return len(self.levels) if self.reading.splits_by_subset else 0

    @cached_property
    def code_by_level(self) -> dict[Any, float]:
        """Each level's position in `levels`."""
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
        """Return the number of fewest digits that the column would store as a value.

        A value that the column cannot hold is returned as it is.
        """
        if self.float_type is np.float64:
            return value
        with np.errstate(over="ignore"):
            narrow = self.float_type(value)
        return float(str(narrow)) if float(narrow) == value else value

    def at_most(self, value: float) -> float:
        """Return the greatest number of the column's float type that does not pass a value."""
        with np.errstate(over="ignore"):
            narrow = self.float_type(value)
            if float(narrow) > value:
                narrow = np.nextafter(narrow, self.float_type(-np.inf))
        return float(narrow)

    def reads_like(self, other: "Feature") -> bool:
        """Return whether two features turn the same column into the same values."""
        if cells.family_of(self.kind) != cells.family_of(other.kind):
            return False
        return (self.name, self.levels) == (other.name, other.levels)

    def read(self, column: pd.Series, warnings: list[str]) -> Floats:
        """Return a column as this feature's values. Add any unseen levels to `warnings`."""
        return self.reading.read(self, cells.unwrapped(column), warnings)


def refuse_exposure(feature: Feature) -> None:
    """Raise ValueError if a column that the user names as a feature is the exposure."""
    if feature.kind == "exposure":
        raise ValueError(
            f"Column {quote(feature.name)} is the exposure_column, and no feature. To use its "
            "values as a feature too, copy it under another name and refit."
        )


def learn_feature(name: Hashable, column: pd.Series, is_category: bool) -> tuple[Feature, Floats]:
    """Return a training column's main feature, and its values.

    With `is_category`, any values are levels.
    """
    if len(column) <= _MANY_ROWS:
        factorized = cells.factorize_text(column)
        if factorized is not None:
            return _learn_levels(name, "category", *factorized)
    dtype = str(column.dtype)
    column = cells.unwrapped(column)
    kind = cells.kind_of(column, name)
    if kind == "ordered":
        return _learn_levels(name, kind, column.array.codes, column.array.categories.tolist())
    if kind == "category" or is_category:
        if len(column) > _MANY_ROWS:  # refuse identifiers before listing them all
            _check_level_count(name, column.iloc[: 2 * MAX_LEVELS].nunique())
        return _learn_levels(name, "category", *cells.factorize(column))
    values = np.full(len(column), np.nan) if kind == "empty" else cells.as_floats(column, kind)
    if np.isnan(values).all():
        kind = "empty"
    elif kind == "time" and not (values % cells.MICROSECONDS_PER_DAY > 0).any():
        kind = "date"
    return Feature(name, kind, dtype=dtype), values


def _learn_levels(
    name: Hashable, kind: str, indices: Ints, distinct: list[Any]
) -> tuple[Feature, NDArray[Any]]:
    """Return the feature and the codes of a column, given each row's index into `distinct`."""
    _check_level_count(name, len(distinct))
    order = list(range(len(distinct))) if kind == "ordered" else _sorted_order(distinct)
    codes = np.full(len(distinct) + 1, np.nan, np.float32)  # a gap's index, -1, picks the last
    codes[order] = np.arange(len(distinct), dtype=np.int64)
    levels = tuple(distinct[i] for i in order)
    return Feature(name, kind if levels else "empty", levels), codes.take(indices)


def merge_features(parts: Iterable[Feature]) -> Feature:
    """Return one description of a column, from the descriptions of its partitions."""
    parts = list(parts)
    parts = [part for part in parts if part.kind != "empty"] or parts
    first = parts[0]
    kinds = {part.kind for part in parts}
    if len({cells.family_of(kind) for kind in kinds}) > 1:
        raise ValueError(
            f"Column {quote(first.name)} differs between partitions ({', '.join(sorted(kinds))}). "
            "Give it one dtype."
        )
    if first.kind == "ordered" and any(part.levels != first.levels for part in parts):
        raise ValueError(
            f"Column {quote(first.name)} has other ordered categories in each partition. Give it "
            "one CategoricalDtype."
        )
    if first.reading.splits_by_subset:
        levels = list(dict.fromkeys(level for part in parts for level in part.levels))
        _check_level_count(first.name, len(levels))
        return replace(first, levels=tuple(levels[i] for i in _sorted_order(levels)))
    return max(parts, key=_generality)


def _generality(feature: Feature) -> int:
    """Rank the kinds of one family: a number can hold an integer, and a time can hold a date."""
    return {"number": 2, "time": 2, "integer": 1}.get(feature.kind, 0)


def _check_level_count(name: Hashable, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"Column {quote(name)} has at least {n_levels:,} levels, and the limit is "
            f"{MAX_LEVELS:,}. Drop it if it is an identifier, convert it if it holds numbers or "
            "dates, or merge its rare levels."
        )


def _sorted_order(levels: list[Any]) -> list[int]:
    """Return an order that depends on the levels alone, so no dtype or row order changes a tree."""
    positions = range(len(levels))
    try:
        return sorted(positions, key=levels.__getitem__)
    except TypeError:
        return sorted(positions, key=lambda i: (type(levels[i]).__name__, str(levels[i])))
