"""Learning a `Schema` from a training table, or from the partitions of one."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import diagnostics
from treejit.data.cells import CALENDAR_KINDS, KIND_BY_DTYPE, TIME_KINDS
from treejit.data.feature import Feature
from treejit.data.gaps import Gaps
from treejit.data.learning import Tally, learn_from_tally, learn_measured, tally_column
from treejit.data.local_time import Coverage, LocalTimes
from treejit.data.lookup import find_categorical, find_exposure
from treejit.data.matrix import Matrix
from treejit.data.readings.calendar import PARTS, CalendarPart
from treejit.data.schema import Schema, is_plain, read_sparse
from treejit.data.table import Table

#: A column whose squares add up to less holds no integer too large for floats to tell apart.
_INEXACT_SUM_OF_SQUARES = 2.0**106


@cache
def _plain_feature(dtype: np.dtype[Any]) -> Feature:
    """Return the feature, as yet without a name, of any column of NumPy numbers of one dtype."""
    return Feature("", KIND_BY_DTYPE[dtype.kind], dtype=str(dtype))


def learn_schema(
    table: Table, categorical: Any, warnings: list[str], exposure_column: Any = None
) -> tuple[Schema, Matrix]:
    """Describe and read a training table's main features. Add anything doubtful to `warnings`."""
    learner = _SchemaLearner(table, categorical, warnings, exposure_column)
    if table.sparse is not None:
        return learner.read_sparse()
    features = []
    for part in learner.read_dense(keeps_tallies=False):
        assert isinstance(part, Feature)
        features.append(part)
    without_gaps = set()
    for position, dtype in enumerate(table.dtypes):
        if is_plain(dtype) and dtype.kind != "f" and features[position].kind != "exposure":
            without_gaps.add(position)
    gaps = Gaps.of(learner.matrix, without_gaps)
    return Schema(tuple(features), table.labels is not None, gaps), learner.matrix


def learn_partition(
    table: Table, categorical: Any, warnings: list[str], exposure_column: Any
) -> list[Feature | Tally]:
    """Describe each column of one partition. How to read text depends on all the partitions."""
    learner = _SchemaLearner(table, categorical, warnings, exposure_column)
    return learner.read_dense(keeps_tallies=True)


def calendar_columns(schema: Schema) -> list[int]:
    """Return the positions of the columns that hold dates or times."""
    return [i for i, feature in enumerate(schema.features) if feature.kind in CALENDAR_KINDS]


def calendar_feature(main: Feature, part: CalendarPart) -> Feature:
    """Return the feature for one calendar part of a column."""
    # No weekday or month is unseen, so the code after the last stands for those that a node lacks.
    unseen_value = float(len(part.names)) if part.names else None
    return Feature(main.name, part.kind, part.names, "float64", main, unseen_value=unseen_value)


def calendar_features(main: Feature, coverage: Coverage, parts: Sequence[str]) -> list[Feature]:
    """Return the features for those of some calendar parts that a training column offers."""
    features = []
    for name, part in PARTS.items():
        if name in parts and part.is_offered(coverage):
            features.append(calendar_feature(main, part))
    return features


def with_calendar_parts(
    schema: Schema, matrix: Matrix, parts_by_column: Mapping[int, Sequence[str]]
) -> tuple[Schema, Matrix]:
    """Return a training table's schema and matrix, with some calendar parts of its times."""
    features = list(schema.features)
    values = []
    for column, parts in parts_by_column.items():
        main = features[column]
        times = LocalTimes(matrix.take(None, [column])[0], main.zone)
        for feature in calendar_features(main, times.coverage, parts):
            features.append(feature)
            values.append(feature.reading.derived_values(feature, times))
    if not values:
        return schema, matrix
    matrix = matrix.widened(len(features))
    for position, part_values in enumerate(values, len(schema.features)):
        matrix.put_feature(position, part_values, features[position].n_unordered_levels)
    return replace(schema, features=tuple(features)), matrix


class _SchemaLearner:
    """The features and the matrix of a training table, as its columns are read."""

    def __init__(
        self, table: Table, categorical: Any, warnings: list[str], exposure_column: Any
    ) -> None:
        if not table.n_columns or not table.n_rows:
            raise ValueError(
                f"X has 0 {'sample' if table.n_columns else 'feature'}(s) "
                f"(shape=({table.n_rows}, {table.n_columns})) while a minimum of 1 is required."
            )
        table.refuse_duplicates()
        self._table = table
        self._names: list[Hashable] = table.names
        self._warnings = warnings
        warnings += diagnostics.on_header(self._names)
        self._declared = find_categorical(categorical, table)
        self._exposure = find_exposure(self._names, exposure_column)
        if self._exposure is not None and table.n_columns == 1:
            raise ValueError("X holds only the exposure_column. At least one feature is required.")
        self._learned: dict[int, Feature | Tally] = {}  # by position
        self.matrix = Matrix(table.n_rows, table.n_columns)

    def read_sparse(self) -> tuple[Schema, Matrix]:
        """Return the schema and the matrix of a sparse table."""
        features = list(map(_plain_feature(np.dtype(np.float64)).renamed, self._names))
        if self._exposure is not None:
            features[self._exposure] = replace(features[self._exposure], kind="exposure")
        matrix = read_sparse(self._table, not self._declared, self._exposure)
        return Schema(tuple(features), has_labels=False), matrix

    def read_dense(self, keeps_tallies: bool) -> list[Feature | Tally]:
        """Return each column's feature, and fill `matrix`. With `keeps_tallies`, text is unread."""
        table = self._table
        ready = []  # the columns that are NumPy numbers already
        to_convert = []
        for i, dtype in enumerate(table.dtypes):
            if i == self._exposure:
                self._add_exposure(i)
            elif is_plain(dtype) and i not in self._declared:
                ready.append(i)
            else:
                to_convert.append(i)
        columns = table.columns(to_convert)
        for part, block in table.plain_numbers(ready):
            self._add_plain_numbers(ready[part], block)
        for i, column in zip(to_convert, columns, strict=True):
            self._add_column(i, column, keeps_tallies)
        return [self._learned[position] for position in range(table.n_columns)]

    def _add_exposure(self, position: int) -> None:
        """Add the `exposure_column`, as a feature that is always missing."""
        self._learned[position] = Feature(self._names[position], "exposure", dtype="float64")
        self.matrix.put_feature(position, np.full(self._table.n_rows, np.nan))

    def _add_plain_numbers(self, positions: list[int], block: np.ndarray) -> None:
        """Add columns of NumPy numbers, given as floats shaped (rows, columns)."""
        dtypes = self._table.dtypes
        self.matrix.put(positions, block)
        first_row = block[0].tolist()
        sums_of_squares = [0.0] * len(positions)
        if any(dtypes[position].kind != "f" for position in positions):
            sums_of_squares = np.einsum("ij,ij->j", block, block).tolist()
        for place, position in enumerate(positions):
            feature = _plain_feature(dtypes[position]).renamed(self._names[position])
            if math.isnan(first_row[place]) and np.isnan(block[:, place]).all():
                feature = replace(feature, kind="empty")
            self._learned[position] = feature
            if feature.kind == "integer" and sums_of_squares[place] >= _INEXACT_SUM_OF_SQUARES:
                column = self._table.column(position)
                self._warnings += diagnostics.on_merging(feature, column, block[:, place])

    def _add_column(self, position: int, column: pd.Series, keeps_tally: bool) -> None:
        """Add a column of any type."""
        name = self._names[position]
        is_text = not isinstance(self._table.dtypes[position], pd.CategoricalDtype)
        tallied = tally_column(name, column, position in self._declared, is_text)
        if tallied is None:
            feature, values = learn_measured(name, column)
            if feature.kind in ("integer", *TIME_KINDS):
                self._warnings += diagnostics.on_merging(feature, column, values)
        else:
            tally, indices = tallied
            if keeps_tally:
                self._learned[position] = tally.shortened()
                return
            feature, value_by_cell = learn_from_tally(tally, self._warnings)
            values = value_by_cell.take(indices)  # a gap's index, -1, picks the last
        self._learned[position] = feature
        self.matrix.put_feature(position, values, feature.n_unordered_levels)
