"""Readings of categories. A value is the *code* of a level: its position in `Feature.levels`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import cells
from treejit.data.messages import count, quote, suggestion
from treejit.data.readings.base import Reading
from treejit.data.spellings import is_number, number_in

if TYPE_CHECKING:
    from treejit.data.feature import Feature

#: Format 1 holds times of day as levels. So either of these is merely unseen beside the other.
_LIKE_TEXT = {"text", "times of day"}
_LEVELS_IN_A_WARNING = 3


class _LevelReading(Reading):
    """Levels as their codes. A level that `fit` did not see has the feature's `unseen_value`."""

    has_scale = False

    def read(self, feature: Feature, column: pd.Series, warnings: list[str]) -> NDArray[Any]:
        factorized = cells.factorize_text(column)
        if factorized is None:
            cells.kind_of(column, feature.name)  # refuses cells that cannot be levels
            factorized = cells.factorize(column)
        indices, distinct = factorized
        known_codes = feature.level_keys.codes_of(distinct)
        codes = np.array([*known_codes, None], np.float32)  # a gap's index, -1, picks the last NaN
        unseen = np.flatnonzero(np.isnan(codes[:-1]))
        if len(unseen):
            unseen_levels = [distinct[i] for i in unseen]
            unseen_by_row = indices[np.isnan(codes.take(indices)) & (indices >= 0)]
            _refuse_other_families(feature, unseen_levels, distinct, unseen_by_row)
            warnings.append(_unseen_warning(feature, unseen_levels, len(unseen_by_row)))
            codes[unseen] = feature.unseen_value
        return codes.take(indices)

    def read_cell(self, feature: Feature, cell: Any) -> float | None:
        if type(cell) is str:
            return feature.level_keys.code_of(cell)
        is_gap = cell is None or (type(cell) is float and np.isnan(cell))
        return np.nan if is_gap else None


class Category(_LevelReading):
    """Levels without an order."""

    kind = "category"
    splits_by_subset = True


class Ordered(_LevelReading):
    """Levels in the order of an ordered `Categorical`. A split sends the first ones left."""

    kind = "ordered"


class Scored(Reading):
    """The levels of a category, in the order of their scores. See `level_scores.py`."""

    kind = "scored"
    derives_from = ("category",)
    has_scale = False

    def derived_values(self, feature: Feature, source: Floats) -> NDArray[Any]:
        return scores_of_codes(feature.level_values, source)


def scores_of_codes(scores: Any, codes: Floats) -> NDArray[np.float32]:
    """Return the scores of the rows' levels: 0 for an unseen level, and NaN for a gap."""
    table = np.append(scores, [0.0, np.nan]).astype(np.float32)
    return table.take(np.fmin(codes, len(table) - 1).astype(np.intp))


def _refuse_other_families(
    feature: Feature, unseen_levels: list[Any], distinct: list[Any], unseen_by_row: Ints
) -> None:
    """Raise ValueError if unseen levels are of another sort than the known, as text and numbers.

    `unseen_by_row` has an index into `distinct` for each row whose level is unseen.
    """
    expected = cells.families_of(feature.levels)
    if expected & _LIKE_TEXT:
        expected |= _LIKE_TEXT
    foreign = cells.families_of(unseen_levels) - expected
    if feature.folding and _may_hold_digits(feature.levels) and _may_hold_digits(distinct):
        foreign -= {"numbers", "text"}  # as a code may be 1 in one file and "1" in another
    if feature.levels and foreign:
        unseen_cells = [distinct[i] for i in unseen_by_row]
        odd_cells = [cell for cell in unseen_cells if cells.families_of([cell]) <= foreign]
        raise cells.family_error(feature.name, min(expected), odd_cells[0], len(odd_cells))


def _may_hold_digits(levels: Iterable[Any]) -> bool:
    """Return whether any level is a number, or the text of one."""
    for level in levels:
        if is_number(level) or (isinstance(level, str) and number_in(level) is not None):
            return True
    return False


def _unseen_warning(feature: Feature, unseen_levels: list[Any], n_rows: int) -> str:
    shown = []
    for level in unseen_levels[:_LEVELS_IN_A_WARNING]:
        shown.append(quote(level) + suggestion(level, feature.levels))
    if len(unseen_levels) > len(shown):
        shown.append("...")
    fate = "follow the missing values" if feature.unseen_value is None else "count as average"
    return (
        f"Column {quote(feature.name)} has {count(len(unseen_levels), 'unseen level')} in "
        f"{count(n_rows, 'row')}: {', '.join(shown)}. Levels not seen at fit {fate}; correct "
        "them, or fit afresh with them."
    )
