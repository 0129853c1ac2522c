"""Learning a column's main feature from its training cells, whole or from its partitions."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import cells, diagnostics, spellings
from treejit.data.feature import MAX_LEVELS, Feature
from treejit.data.formats import ParsedText, choose_format
from treejit.data.local_time import UTC, zone_name
from treejit.data.messages import quote
from treejit.data.parsing import NUMBER_FORMATS, on_strays, zones_of

_MANY_ROWS = 1_000_000  # in a longer column, the first rows are checked for too many levels
_MOST_STRAYS = 100  # that a feature remembers


class Tally(NamedTuple):
    """The distinct cells of a column that holds text or levels, and how many rows have each."""

    name: Hashable
    cells: list[Any]
    counts: Ints
    is_ordered: bool = False
    is_text: bool = False  # and not a `category` dtype
    is_declared: bool = False  # as one of the `categorical_features`
    is_whole: bool = True  # False if a partition had too many distinct cells to list

    @property
    def may_be_parsed(self) -> bool:
        """Whether the cells could be numbers or dates that arrived as text."""
        if self.is_declared or not any(isinstance(cell, str) for cell in self.cells):
            return False
        # Stata gives a number with a labelled code as categories: the numbers, and the label.
        return self.is_text or any(map(spellings.is_number, self.cells))

    def shortened(self) -> "Tally":
        """Return the tally without the cells that no column of levels could have room for."""
        if len(self.cells) <= MAX_LEVELS:
            return self
        kept = slice(MAX_LEVELS + 1)
        return self._replace(cells=self.cells[kept], counts=self.counts[kept], is_whole=False)


def tally_column(
    name: Hashable, column: pd.Series, is_declared: bool, is_text: bool
) -> tuple[Tally, Ints] | None:
    """Return a column's tally, and each row's index in it. None if it holds numbers or times."""
    if len(column) > _MANY_ROWS and (is_declared or column.dtype.kind == "O"):
        # Refuse identifiers before listing them all.
        head = tally_column(name, column.iloc[: 2 * MAX_LEVELS], is_declared, is_text)
        if head is not None and len(head[0].cells) > MAX_LEVELS:
            learn_from_tally(head[0], [])
    factorized = cells.factorize_text(column)
    kind = "category"
    if factorized is None:
        column = cells.unwrapped(column)
        kind = cells.kind_of(column, name)
        if kind == "ordered":
            factorized = column.array.codes.astype(np.intp), column.array.categories.tolist()
        elif kind == "category" or is_declared:
            factorized = cells.factorize(column)
        else:
            return None
    indices, distinct = factorized
    counts = np.bincount(indices + 1, minlength=len(distinct) + 1)[1:]  # a gap's index is -1
    return Tally(name, distinct, counts, kind == "ordered", is_text, is_declared), indices


def learn_from_tally(tally: Tally, warnings: list[str]) -> tuple[Feature, NDArray[Any]]:
    """Return a tallied column's feature; and the value of each distinct cell, and last a gap's."""
    parsed = choose_format(tally.name, tally.cells, warnings) if tally.may_be_parsed else None
    if parsed is not None:
        return _parsed_feature(tally, parsed, warnings), np.append(parsed.values, np.nan)
    _check_level_count(tally.name, len(tally.cells))
    alike = spellings.look_alikes(tally.cells)
    feature, codes = _learn_levels(tally, alike)
    if feature.levels:
        is_plain = not (tally.is_declared or tally.is_ordered)
        n_rows = int(tally.counts.sum())
        on_levels = diagnostics.on_levels(feature, n_rows, tally.is_text) if is_plain else []
        alike_levels = [feature.levels[int(code)] for code in sorted(set(codes[alike].tolist()))]
        warnings += on_levels or diagnostics.on_level_spellings(feature, alike_levels)
    return feature, codes


def learn_feature(name: Hashable, column: pd.Series, is_declared: bool) -> tuple[Feature, Floats]:
    """Return a column's main feature and its values, without any warning."""
    is_text = not isinstance(column.dtype, pd.CategoricalDtype)
    tallied = tally_column(name, column, is_declared, is_text)
    if tallied is None:
        return learn_measured(name, column)
    tally, indices = tallied
    feature, value_by_cell = learn_from_tally(tally, [])
    return feature, value_by_cell.take(indices)


def learn_measured(name: Hashable, column: pd.Series) -> tuple[Feature, Floats]:
    """Return the feature and the values of a column that holds numbers or times."""
    dtype = str(column.dtype)
    column = cells.unwrapped(column)
    kind = cells.kind_of(column, name)
    values = np.full(len(column), np.nan) if kind == "empty" else cells.as_floats(column, kind)
    if np.isnan(values).all():
        kind = "empty"
    elif kind == "time" and _are_midnights(values):
        kind = "date"
    zone = ""
    if kind == "zoned time" and column.dtype == object:
        zone = _common_zone(zones_of(column.dropna().tolist()))
    elif kind == "zoned time":
        zone = zone_name(column.dtype.tz)
    return Feature(name, kind, dtype=dtype, zone=zone), values


def _are_midnights(values: Floats) -> bool:
    return not (values % cells.MICROSECONDS_PER_DAY > 0).any()


def _common_zone(zones: set[str]) -> str:
    """Return the one zone that a column's times have; or UTC if they have several."""
    return min(zones) if len(zones) == 1 else UTC


def _parsed_feature(tally: Tally, parsed: ParsedText, warnings: list[str]) -> Feature:
    """Return the feature of text that is numbers or dates, and warn of its stray cells."""
    is_stray = np.isnan(parsed.values)
    values = parsed.values[~is_stray]
    zone = ""
    if parsed.text_format in NUMBER_FORMATS:
        meaning = "numbers"
        is_whole = tally.is_whole and np.isfinite(values).all() and (values % 1 == 0).all()
        kind = "integer" if is_whole else "number"
    else:
        meaning = "dates"
        kind = "date" if tally.is_whole and _are_midnights(values) else "time"
        zones = zones_of([tally.cells[i] for i in np.flatnonzero(~is_stray).tolist()])
        if "" not in zones:
            kind = "zoned time"
            zone = _common_zone(zones)
        elif len(zones) > 1:
            raise cells.mixed_zones_error(tally.name)

    stray_places = np.flatnonzero(is_stray & (tally.counts > 0))
    strays = sorted((tally.cells[i] for i in stray_places), key=str)
    if strays:
        n_rows = int(tally.counts[stray_places].sum())
        warnings.append(on_strays(tally.name, meaning, strays, n_rows))
    kept_strays = tuple(cell for cell in strays if isinstance(cell, str))[:_MOST_STRAYS]
    return Feature(
        tally.name, kind, dtype="str", text_format=parsed.text_format, strays=kept_strays, zone=zone
    )


def _learn_levels(tally: Tally, alike: list[int]) -> tuple[Feature, NDArray[Any]]:
    """Return the feature of a column of levels; and each distinct cell's code, and last NaN."""
    distinct = tally.cells
    folding = spellings.CASE_AND_BLANKS
    if spellings.looks_like_identifiers(len(distinct), int(tally.counts.sum())):
        folding = spellings.BLANKS
    usual_by_variant: dict[int, int] = {}  # both as places among the distinct cells
    for group in spellings.group_spellings(distinct, alike, folding):
        chosen = _usual_spelling(tally, group)
        usual_by_variant |= {place: chosen for place in group if place != chosen}
    order = range(len(distinct)) if tally.is_ordered else _sorted_order(distinct)
    usual = list(itertools.filterfalse(usual_by_variant.__contains__, order))

    codes = np.full(len(distinct) + 1, np.nan, np.float32)
    codes[usual] = np.arange(len(usual), dtype=np.int64)
    variants = []
    for place in sorted(usual_by_variant, key=lambda place: repr(distinct[place])):
        codes[place] = codes[usual_by_variant[place]]
        variants.append((distinct[place], int(codes[place])))
    if not usual:
        return Feature(tally.name, "empty"), codes

    level_counts = np.bincount(codes[:-1].astype(np.intp), tally.counts)
    unseen_value = len(usual)  # a code of its own
    if tally.is_ordered:  # the level of the middle row
        rows_so_far = level_counts.cumsum()
        unseen_value = int(np.searchsorted(rows_so_far, rows_so_far[-1] / 2))
    feature = Feature(
        tally.name,
        "ordered" if tally.is_ordered else "category",
        tuple(map(distinct.__getitem__, usual)),
        folding=folding,
        variants=tuple(variants),
        unseen_value=float(unseen_value),
        lone_share=int(np.count_nonzero(level_counts == 1)) / max(int(level_counts.sum()), 1),
    )
    return feature, codes


def _usual_spelling(tally: Tally, group: list[int]) -> int:
    """Return the place of a level's commonest spelling. Text without outer blanks comes first."""

    def rank(place: int) -> tuple[bool, int, str]:
        cell = tally.cells[place]
        is_tidy = isinstance(cell, str) and cell == cell.strip()
        return not is_tidy, -tally.counts[place], str(cell)

    return min(group, key=rank)


def merge_parts(parts: Sequence[Feature | Tally], warnings: list[str]) -> Feature:
    """Return a column's feature, from the feature or the tally of each of its partitions."""
    name = parts[0].name
    tallies = [part for part in parts if isinstance(part, Tally) and part.cells]
    features = [part for part in parts if isinstance(part, Feature) and part.kind != "empty"]
    kinds = {feature.kind for feature in features}
    kinds |= {"ordered" if tally.is_ordered else "category" for tally in tallies}
    if len(set(map(cells.family_of, kinds))) > 1:
        raise ValueError(
            f"Column {quote(name)} differs between partitions ({', '.join(sorted(kinds))}). "
            "Give it one dtype."
        )
    if tallies:
        feature, _ = learn_from_tally(_merged_tally(tallies), warnings)
        return feature
    if not features:
        return parts[0] if isinstance(parts[0], Feature) else Feature(name, "empty")
    feature = most_general(features)
    has_one_zone = all(other.zone == feature.zone for other in features)
    return feature if has_one_zone else replace(feature, zone=UTC)


def _merged_tally(tallies: list[Tally]) -> Tally:
    first = tallies[0]
    if first.is_ordered and any(tally.cells != first.cells for tally in tallies):
        raise ValueError(
            f"Column {quote(first.name)} has other ordered categories in each partition. Give it "
            "one CategoricalDtype."
        )
    counts: dict[Any, int] = {}
    for tally in tallies:
        for cell, n_rows in zip(tally.cells, tally.counts.tolist(), strict=True):
            counts[cell] = counts.get(cell, 0) + n_rows
    return first._replace(
        cells=list(counts),
        counts=np.array(list(counts.values()), np.int64),
        is_whole=all(tally.is_whole for tally in tallies),
    )


def most_general(features: Sequence[Feature]) -> Feature:
    """Return the one of a family's features that holds the others, as a number holds an integer."""
    generality = {"number": 2, "time": 2, "integer": 1}
    return max(features, key=lambda feature: generality.get(feature.kind, 0))


def _check_level_count(name: Hashable, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"Column {quote(name)} has at least {n_levels:,} levels, and the limit is "
            f"{MAX_LEVELS:,}. Drop it if it is an identifier, convert it if it holds numbers or "
            "dates, or merge its rare levels."
        )


def _sorted_order(levels: list[Any]) -> list[int]:
    """Return an order that depends on the levels alone, so no dtype or row order changes a code."""
    positions = range(len(levels))
    try:
        return sorted(positions, key=levels.__getitem__)
    except TypeError:
        return sorted(positions, key=lambda i: (type(levels[i]).__name__, str(levels[i])))
