"""Readings of categories. A value is the *code* of a level: its position in `Feature.levels`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Ints
from treejit.data import cells
from treejit.data.messages import count, quote, suggestion
from treejit.data.readings.base import Reading

if TYPE_CHECKING:
    from treejit.data.feature import Feature

#: Format 1 holds times of day as levels. So either of these is merely unseen beside the other.
_LIKE_TEXT = {"text", "times of day"}
_LEVELS_IN_A_WARNING = 3


class _LevelReading(Reading):
    """Levels as their codes. A level that `fit` did not see is missing."""

    has_scale = False

    def read(self, feature: Feature, column: pd.Series, warnings: list[str]) -> NDArray[Any]:
        factorized = cells.factorize_text(column)
        if factorized is None:
            cells.kind_of(column, feature.name)  # refuses cells that cannot be levels
            factorized = cells.factorize(column)
        indices, distinct = factorized
        code_by_level = feature.code_by_level
        known_codes = [code_by_level.get(level, np.nan) for level in distinct]
        codes = np.array([*known_codes, np.nan], np.float32)  # a gap's index, -1, picks the NaN
        unseen = np.flatnonzero(np.isnan(codes[:-1]))
        if len(unseen):
            unseen_levels = [distinct[i] for i in unseen]
            unseen_by_row = indices[np.isin(indices, unseen)]
            _refuse_other_families(feature, unseen_levels, distinct, unseen_by_row)
            warnings.append(_unseen_warning(feature, unseen_levels, len(unseen_by_row)))
        return codes.take(indices)


class Category(_LevelReading):
    """Levels without an order."""

    kind = "category"
    splits_by_subset = True


class Ordered(_LevelReading):
    """Levels in the order of an ordered `Categorical`. A split sends the first ones left."""

    kind = "ordered"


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
    if feature.levels and foreign:
        unseen_cells = [distinct[i] for i in unseen_by_row]
        odd_cells = [cell for cell in unseen_cells if cells.families_of([cell]) <= foreign]
        raise cells.family_error(feature.name, min(expected), odd_cells)


def _unseen_warning(feature: Feature, unseen_levels: list[Any], n_rows: int) -> str:
    shown = []
    for level in unseen_levels[:_LEVELS_IN_A_WARNING]:
        shown.append(quote(level) + suggestion(level, feature.levels))
    if len(unseen_levels) > len(shown):
        shown.append("...")
    return (
        f"Column {quote(feature.name)} has {count(len(unseen_levels), 'unseen level')} in "
        f"{count(n_rows, 'row')}: {', '.join(shown)}. Levels not seen at fit follow the missing "
        "values; correct them, or fit afresh with them."
    )
