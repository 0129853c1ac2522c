"""A raw table as the float32 columns that scikit-learn's trees read, with no row changing sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from treejit._jit import Floats
from treejit.data import Feature, Schema, as_table
from treejit.data.cells import MICROSECONDS_PER_DAY

_LARGEST = 2.0**100  # scikit-learn refuses infinities, and adds up a table to look for them
_SINCE_1970 = MICROSECONDS_PER_DAY, " (days since 1970)"
_UNITS = {
    **dict.fromkeys(["date", "time", "zoned time"], _SINCE_1970),
    "duration": (1e6, " (seconds)"),
    "time of day": (3.6e9, " (hours)"),
    **dict.fromkeys(["ordered", "category"], (1.0, " (level number)")),
}
_LEVELS_IN_A_NAME = 5


@dataclass(frozen=True, eq=False)
class Scale:
    """A feature's values, each as the nearest float32 that lies between the same thresholds."""

    name: str
    position: int
    unit: float
    thresholds: Floats  # the model's, in order
    rounded: Floats  # the same in this column
    is_rank: bool

    @classmethod
    def of(cls, feature: Feature, position: int, thresholds: Floats) -> Self:
        """If no float32 parts two thresholds, a value is coded by how many of them it passes."""
        thresholds = np.unique(thresholds[thresholds < np.inf])
        unit, remark = _UNITS.get(feature.kind, (1.0, ""))
        scale = cls(f"{feature.name}{remark}", position, unit, thresholds, thresholds / unit, False)
        if (np.abs(scale.rounded) < _LARGEST).all() and np.less_equal(*scale._limits()).all():
            return scale
        ranks = np.arange(0.5, len(thresholds), dtype=np.float64)
        return cls(f"{feature.name} (rank)", position, unit, thresholds, ranks, True)

    def threshold(self, threshold: float) -> float:
        """One of the model's thresholds, for this column."""
        if threshold == np.inf:
            return threshold
        return float(self.rounded[np.searchsorted(self.thresholds, threshold)])

    def code(self, values: Floats) -> Floats:
        """The column, from the feature's values."""
        ranks = np.searchsorted(self.thresholds, values)
        if self.is_rank:
            return np.where(np.isnan(values), np.nan, ranks)
        lows, highs = self._limits()
        return np.clip(values / self.unit, lows[ranks], highs[ranks])

    def _limits(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The least and the greatest float32 of each stretch between thresholds."""
        nearest = self.rounded.astype(np.float32)
        infinity = np.float32(np.inf)
        below = np.where(nearest > self.rounded, np.nextafter(nearest, -infinity), nearest)
        return np.append(-_LARGEST, np.nextafter(below, infinity)), np.append(below, _LARGEST)


@dataclass(frozen=True, eq=False)
class Indicator:
    """1 for some of a feature's levels; 0 for all others, and for missing values."""

    name: str
    position: int
    codes: tuple[int, ...]

    @classmethod
    def of(cls, feature: Feature, position: int, codes: tuple[int, ...]) -> Self:
        """It is named after the first few."""
        listed = ", ".join(str(feature.levels[code]) for code in codes[:_LEVELS_IN_A_NAME])
        listed += f" and {len(codes) - _LEVELS_IN_A_NAME} more" * (len(codes) > _LEVELS_IN_A_NAME)
        test = f"= {listed}" if len(codes) == 1 else f"in {{{listed}}}"
        return cls(f"{feature.name} {test}", position, codes)

    def code(self, values: Floats) -> NDArray[Any]:
        """The column, from the feature's codes."""
        return np.isin(values, self.codes)


class NumericColumns(TransformerMixin, BaseEstimator):
    """The first step of `to_sklearn()`. It reads a raw table as the model does, and learns nothing.

    Parameters
    ----------
    schema, columns
        The model's features, and how each column of the result follows from one of them.
    """

    def __init__(self, schema: Schema, columns: Sequence[Scale | Indicator]) -> None:
        self.schema = schema
        self.columns = columns

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"NumericColumns({len(self.schema.features)} raw, {len(self.columns)} numeric)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def n_features_in_(self) -> int:
        """How many raw columns it reads."""
        return len(self.schema.features)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing."""
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """Named float32 columns, with the row labels of `X`."""
        table = as_table(X)
        with table.reading():
            matrix = self.schema.read(table)
            coded = np.empty((len(self.columns), table.n_rows), np.float32)
            position = None
            for own, column in zip(coded, self.columns, strict=True):
                if column.position != position:
                    (values,) = matrix.take(None, [position := column.position])
                own[:] = column.code(values)
        return pd.DataFrame(coded.T, table.index, self.get_feature_names_out(), copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of those columns. Any that would repeat are numbered."""
        names: dict[str, None] = {}
        for place, column in enumerate(self.columns):
            name = column.name
            while name in names:
                name += f" #{place}"
            names[name] = None
        return np.array(list(names), object)
