"""Readings of numbers and booleans, whose values are the cells themselves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from treejit._jit import Floats
from treejit.data.readings.base import Reading, parse_number
from treejit.data.round_numbers import Step, tens_and_fives

if TYPE_CHECKING:
    from treejit.data.feature import Feature


class Number(Reading):
    """Real numbers, as floats or decimals."""

    kind = "number"
    is_plain_number = True


class Integer(Reading):
    """Whole numbers, whose thresholds are shown and rounded as whole numbers."""

    kind = "integer"
    is_plain_number = True

    def threshold_text(self, threshold: float, decimals: int) -> str:
        return str(math.floor(threshold))

    def parse_threshold(self, feature: Feature, given: Any) -> float:
        """Return the threshold with any fraction, since later rows need not be whole."""
        return parse_number(given)

    def as_stored(self, feature: Feature, thresholds: Floats) -> Floats:
        return np.floor(thresholds)

    def round_steps(self, size: float) -> Iterator[Step]:
        return tens_and_fives(size, least=1.0)


class Boolean(Reading):
    """False and True, as 0 and 1."""

    kind = "bool"
    is_plain_number = True
    has_scale = False

    def levels(self, feature: Feature) -> tuple[Any, ...]:
        return False, True
