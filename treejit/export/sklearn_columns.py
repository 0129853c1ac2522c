"""A raw table as the float32 columns that scikit-learn's trees read, with no row changing sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from treejit._jit import Floats
from treejit.data import Feature, Schema, as_table
from treejit.data.cells import MICROSECONDS_PER_DAY
from treejit.export.expressions import reading_in

_LARGEST = 2.0**100  # scikit-learn refuses infinities, and adds up a table to look for them
_LEVELS_IN_A_NAME = 5


class SklearnReading(NamedTuple):
    """How a feature's values appear in a numeric column. The model's schema computes them."""

    unit: float = 1.0  # what the values are divided by
    suffix: str = ""  # follows the column's name


READINGS = {
    "number": SklearnReading(),
    "integer": SklearnReading(),
    "bool": SklearnReading(),
    "date": SklearnReading(MICROSECONDS_PER_DAY, " (days since 1970)"),
    "time": SklearnReading(MICROSECONDS_PER_DAY, " (days since 1970)"),
    "zoned time": SklearnReading(MICROSECONDS_PER_DAY, " (days since 1970)"),
    "duration": SklearnReading(1e6, " (seconds)"),
    "time of day": SklearnReading(3.6e9, " (hours)"),
    "category": SklearnReading(suffix=" (level number)"),
    "ordered": SklearnReading(suffix=" (level number)"),
    "scored": SklearnReading(suffix=" (level score)"),
    "weekday": SklearnReading(suffix=" (number)"),
    "month": SklearnReading(suffix=" (number)"),
    "day of month": SklearnReading(),
    "clock": SklearnReading(3.6e9, " (hours)"),
    "empty": SklearnReading(),
}


@dataclass(frozen=True, eq=False)
class Scale:
    """A feature's values, each as the nearest float32 that lies between the same thresholds."""

    name: str
    position: int  # of the feature
    unit: float
    thresholds: Floats  # the model's thresholds on the feature, in order
    rounded: Floats  # the matching thresholds on this column
    is_rank: bool  # whether a value is coded by how many thresholds it passes

    @classmethod
    def of(cls, feature: Feature, position: int, thresholds: Floats) -> Self:
        """Return a feature's column, which holds ranks if no float32 parts some two thresholds."""
        thresholds = np.unique(thresholds[thresholds < np.inf])
        unit, suffix = reading_in(READINGS, feature, "scikit-learn")
        title = feature.reading.title(str(feature.name))
        scale = cls(f"{title}{suffix}", position, unit, thresholds, thresholds / unit, False)
        if (np.abs(scale.rounded) < _LARGEST).all():
            lows, highs = scale._limits()
            if (lows <= highs).all():
                return scale
        ranks = np.arange(0.5, len(thresholds), dtype=np.float64)
        return cls(f"{title} (rank)", position, unit, thresholds, ranks, True)

    def threshold(self, threshold: float) -> float:
        """Return one of the model's thresholds as a threshold on this column."""
        if threshold == np.inf:
            return threshold
        return float(self.rounded[np.searchsorted(self.thresholds, threshold)])

    def code(self, values: Floats) -> Floats:
        """Return the column, from the feature's values."""
        ranks = np.searchsorted(self.thresholds, values)
        if self.is_rank:
            return np.where(np.isnan(values), np.nan, ranks)
        lows, highs = self._limits()
        return np.clip(values / self.unit, lows[ranks], highs[ranks])

    def _limits(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the least and the greatest float32 of each stretch between thresholds."""
        nearest = self.rounded.astype(np.float32)
        infinity = np.float32(np.inf)
        below = np.where(nearest > self.rounded, np.nextafter(nearest, -infinity), nearest)
        above = np.nextafter(below, infinity)
        return np.append(-_LARGEST, above), np.append(below, _LARGEST)


@dataclass(frozen=True, eq=False)
class Indicator:
    """A column of 1 for some of a feature's levels, and 0 for the others."""

    name: str
    position: int
    codes: tuple[int, ...]
    takes_missing: bool = False  # whether a gap is 1

    @classmethod
    def of(
        cls, feature: Feature, position: int, codes: tuple[int, ...], takes_missing: bool
    ) -> Self:
        """Return the column for some levels, which is named after the first few."""
        reading_in(READINGS, feature, "scikit-learn")  # refuses a reading that is not listed
        listed = ", ".join(str(feature.levels[code]) for code in codes[:_LEVELS_IN_A_NAME])
        if len(codes) > _LEVELS_IN_A_NAME:
            listed += f" and {len(codes) - _LEVELS_IN_A_NAME} more"
        test = f"= {listed}" if len(codes) == 1 else f"in {{{listed}}}"
        name = f"{feature.reading.title(str(feature.name))} {test}"
        return cls(f"{name} or missing" if takes_missing else name, position, codes, takes_missing)

    def code(self, values: Floats) -> NDArray[Any]:
        """Return the column, from the feature's codes."""
        return np.isin(values, self.codes) | (np.isnan(values) & self.takes_missing)


class NumericColumns(TransformerMixin, BaseEstimator):
    """The first step of `to_sklearn()`, which reads a raw table as the model does.

    Parameters
    ----------
    schema, columns
        The model's features, and how each column of the result follows from one of them.
    """

    def __init__(self, schema: Schema, columns: Sequence[Scale | Indicator]) -> None:
        self.schema = schema
        self.columns = columns

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"NumericColumns({self.n_features_in_} raw, {len(self.columns)} numeric)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def n_features_in_(self) -> int:
        """The number of raw columns."""
        return len(self.schema.column_names)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing, since the model has settled how to read each column."""
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """Return named float32 columns, with the row labels of `X`."""
        table = as_table(X)
        with table.reading():
            matrix = self.schema.read(table)
            coded = np.empty((len(self.columns), table.n_rows), np.float32)
            position = None
            for place, column in enumerate(self.columns):
                if column.position != position:  # one feature's columns lie side by side
                    position = column.position
                    (values,) = matrix.take(None, [position])
                coded[place] = column.code(values)
        return pd.DataFrame(coded.T, table.index, self.get_feature_names_out(), copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the numeric columns. Any that would repeat are numbered."""
        names: dict[str, None] = {}
        for place, column in enumerate(self.columns):
            name = column.name
            while name in names:
                name += f" #{place}"
            names[name] = None
        return np.array(list(names), object)
