"""`Reading`: all that depends on how a column's cells become numbers."""

from __future__ import annotations

import decimal
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats
from treejit.data import parsing
from treejit.data.messages import plain
from treejit.data.round_numbers import Step, shown_decimals, tens_and_fives

if TYPE_CHECKING:
    from treejit.data.feature import Feature

_LONGEST_WHOLE_PART = 1e15  # a larger threshold is rounded before its decimal point too


class Reading:
    """A way to turn a column's cells into *values*: the floats that a tree compares.

    A reading holds no state. What `fit` learned of a column is in the `Feature` that the methods
    are given. Every member but `kind` has a default that suits a column of numbers.

    Each column has one main reading, which follows from what its cells hold. A *derived* reading
    makes one more feature from the main feature's values. It sets `derives_from`, and writes
    `derived_values` and `title`.
    """

    #: What a `Feature`, a saved model and the exports call this reading.
    kind: ClassVar[str]
    #: For a derived reading, the main readings of the columns that it applies to.
    derives_from: ClassVar[tuple[str, ...]] = ()
    #: Whether the values are the cells themselves, so that an array of floats needs no conversion.
    is_plain_number: ClassVar[bool] = False
    #: Whether the trees see only missing values, so that no split uses the feature.
    is_unused: ClassVar[bool] = False
    #: Whether a split takes any subset of the feature's levels, and not a threshold.
    splits_by_subset: ClassVar[bool] = False
    #: Whether the values are numbers or times, whose thresholds can be more or less round.
    has_scale: ClassVar[bool] = True
    #: What an error message asks for, in place of a threshold or a step that it cannot parse.
    threshold_hint: ClassVar[str] = "a number, such as 1234.5"
    step_hint: ClassVar[str] = "a number above 0"

    # From cells to values

    def read(self, feature: Feature, column: pd.Series, warnings: list[str]) -> Floats:
        """Return a column's values, with NaN for a gap. Add anything doubtful to `warnings`."""
        return parsing.read_column(feature, column, warnings)

    def read_cell(self, feature: Feature, cell: Any) -> float | None:
        """Return the value of a lone row's cell, if that is quick and certain. None asks `read`."""
        return None

    def source(self, feature: Feature, values: Floats) -> Any:
        """Return a main feature's values in the form that its derived readings share."""
        return values

    def derived_values(self, feature: Feature, source: Any) -> NDArray[Any]:
        """Return a derived feature's values, given the `source` of its main feature."""
        raise NotImplementedError

    def levels(self, feature: Feature) -> tuple[Any, ...]:
        """Return what the values 0, 1, 2, ... stand for; nothing, if the values are no codes."""
        return feature.levels

    # From values to words

    def title(self, column_name: str) -> str:
        """Return what the feature is called, given what its column is called."""
        return column_name

    def level_phrase(self, levels: Sequence[Any], is_negated: bool) -> str:
        """Return the words after the column's name that say it has one of some levels, or none.

        Return nothing for the usual words, such as "in {a, b}", which follow the feature's `title`.
        """
        return ""

    def value_text(self, value: float) -> str:
        """Return a value in full, as text that `parse_threshold` reads."""
        return repr(value).removesuffix(".0")

    def threshold_text(self, threshold: float, decimals: int) -> str:
        """Return a finite threshold as text, given the decimals that part the training rows."""
        decimals = shown_decimals(threshold, decimals)
        if abs(threshold) < _LONGEST_WHOLE_PART:
            decimals = max(decimals, 0)
        return self.value_text(round(threshold, decimals))

    # From a user's words to values

    def parse_threshold(self, feature: Feature, given: Any) -> float:
        """Return the value of a threshold that a user gives, or NaN if it has none."""
        return float(self.as_stored(feature, np.array(parse_number(given))))

    def parse_step(self, feature: Feature, given: Any) -> Step:
        """Return a step that a user gives for rounding. Its size is NaN if it is no step."""
        return Step(parse_number(given))

    def as_stored(self, feature: Feature, thresholds: Floats) -> Floats:
        """Return thresholds as the column compares with them: a float32 0.3 is just over 0.3."""
        with np.errstate(over="ignore"):
            narrow = thresholds.astype(feature.float_type)
        return np.where(np.isfinite(narrow), np.maximum(thresholds, narrow), thresholds)

    # Round thresholds

    def round_steps(self, size: float) -> Iterator[Step]:
        """Yield the steps between round thresholds of about this size, from the coarsest."""
        return tens_and_fives(size)

    def multiples(self, feature: Feature, step: Step, values: Floats) -> Floats:
        """Return the thresholds at a step that lie next to some values."""
        return self.as_stored(feature, step.around(values))

    def neighbours(self, feature: Feature, step: Step, threshold: float) -> list[float]:
        """Return the round thresholds at a step that lie next to one threshold."""
        nearby = step.next_to(threshold)
        if feature.float_type is np.float64:
            return nearby
        # SQL would have to spell at length a threshold that the narrow float cannot hold.
        return [value for value in nearby if self.as_stored(feature, np.array(value)) == value]


def parse_number(given: Any) -> float:
    """Return a number, or the text of one, as a float. Return NaN for anything else."""
    if not isinstance(plain(given), numbers.Real | decimal.Decimal | str):
        return math.nan
    try:
        return float(given)
    except (ValueError, TypeError, OverflowError):
        return math.nan
