"""Readings of the columns that no split may use."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.readings.base import Reading

if TYPE_CHECKING:
    from treejit.data.feature import Feature


class _Unused(Reading):
    """A column that the trees see as all missing, whatever it holds."""

    is_unused = True
    has_scale = False

    def read(self, feature: Feature, column: pd.Series, warnings: list[str]) -> Floats:
        return np.full(len(column), np.nan)


class Empty(_Unused):
    """A column that had no values at fit."""

    kind = "empty"


class ExposureColumn(_Unused):
    """The `exposure_column`, which multiplies the predictions."""

    kind = "exposure"
