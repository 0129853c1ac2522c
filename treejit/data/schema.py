"""The features that a model was fitted on, and reading any table as those features."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import diagnostics
from treejit.data.cells import KIND_BY_DTYPE, TIME_KINDS
from treejit.data.exposure import read_exposure
from treejit.data.feature import Feature, learn_feature
from treejit.data.gaps import Gaps
from treejit.data.lookup import find_by_label, find_categorical, find_exposure
from treejit.data.matrix import Matrix, SparseMatrix
from treejit.data.messages import count, quote, suggestion, warn
from treejit.data.readings import READINGS
from treejit.data.table import Table

#: A column whose squares add up to less holds no integer too large for floats to tell apart.
_INEXACT_SUM_OF_SQUARES = 2.0**106


@dataclass(frozen=True)
class Schema:
    """A model's features. Columns without labels are named x0, x1, ...

    Each column's main feature comes first, in the training table's order, so that the column and
    the feature have one position. Any derived features follow.
    """

    features: tuple[Feature, ...]
    has_labels: bool
    gaps: Gaps | None = None  # at fit; unknown for sparse tables and in format 1

    @cached_property
    def names(self) -> list[Hashable]:
        """For each feature, the label of its column."""
        return [feature.name for feature in self.features]

    @cached_property
    def column_names(self) -> list[Hashable]:
        """The label of each column of the training table."""
        return [feature.name for feature in self.features if not feature.reading.derives_from]

    @cached_property
    def column_of(self) -> list[int]:
        """For each feature, the position of its column in the training table."""
        n_columns = len(self.column_names)
        derived = [self.column_names.index(name) for name in self.names[n_columns:]]
        return [*range(n_columns), *derived]

    @property
    def index(self) -> pd.Index:
        """The `names`, as the index of a table with a line for each feature."""
        return pd.Index(self.names, name="feature", tupleize_cols=False)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every feature that a split may use is a plain number."""
        readings = (feature.reading for feature in self.features)
        return all(reading.is_plain_number or reading.is_unused for reading in readings)

    @cached_property
    def _is_plain_number(self) -> list[bool]:
        """For each feature, whether its values are its cells."""
        return [feature.reading.is_plain_number for feature in self.features]

    @cached_property
    def exposure(self) -> int | None:
        """The position of the `exposure_column`, if there is one."""
        kinds = [feature.kind for feature in self.features]
        return kinds.index("exposure") if "exposure" in kinds else None

    @property
    def excluded(self) -> frozenset[int]:
        """The positions of the columns that are no features."""
        return frozenset() if self.exposure is None else frozenset([self.exposure])

    def read_exposure(self, table: Table) -> Floats | None:
        """Return each row's exposure, if there is an `exposure_column`."""
        if self.exposure is None:
            return None
        position = self.locate(table, "the model", [])[self.exposure]
        return read_exposure(table.column(position), self.names[self.exposure], table)

    def matrix_of(self, values: np.ndarray) -> Matrix:
        """Return the matrix of values that were read before, shaped (features, rows)."""
        n_features, n_rows = values.shape
        matrix = Matrix(n_rows, n_features)
        matrix.put(range(n_features), values.T)
        matrix.columns["n_levels"] = [feature.n_unordered_levels for feature in self.features]
        return matrix

    def locate(self, table: Table, owner: str, warnings: list[str]) -> list[int]:
        """Return, for each feature, the position of its column in a table.

        Columns are found by label if both sides have labels, or else in order. `owner` is what the
        messages call the model.
        """
        positions = self._locate_columns(table, owner, warnings)
        if len(positions) == len(self.features):
            return positions
        return [positions[column] for column in self.column_of]

    def _locate_columns(self, table: Table, owner: str, warnings: list[str]) -> list[int]:
        names = self.column_names
        in_order = list(range(len(names)))
        if table.labels == names:
            return in_order
        if self.has_labels and table.labels is not None:
            return find_by_label(names, table, "X lacks {} seen at fit")
        if table.n_columns != len(names):
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting {len(names)} "
                "features as input."
            )
        if self.has_labels and names != in_order:
            warnings.append(
                f"X does not have valid feature names, but {owner} was fitted with feature names. "
                "Its columns are taken to be in the same order; pass a DataFrame to be sure."
            )
        elif table.labels not in (None, in_order):
            warnings.append(
                f"X has feature names, but {owner} was fitted without feature names. Its columns "
                "are taken to be in the same order; fit on a DataFrame to be sure."
            )
        return in_order

    def ignored_in(self, table: Table) -> list[Hashable]:
        """Return the labels of a table's columns that hold values, but had none at fit."""
        unread = set(range(table.n_columns))
        positions = self.locate(table, "the model", [])
        for position, feature in zip(positions, self.features, strict=True):
            if feature.kind != "empty":
                unread.discard(position)
        labels = table.labels or self.column_names
        return [labels[position] for position in sorted(unread) if table.has_values(position)]

    def read(
        self,
        table: Table,
        owner: str = "the model",
        used: Sequence[int] = (),
        reads_all: bool = True,
    ) -> Matrix:
        """Return a table as this schema's features, with one warning for all that is doubtful.

        The `used` features are expected to have about as many values as at fit. Without
        `reads_all`, the other features' columns must be present, but may be read as gaps.
        """
        warnings: list[str] = []
        positions = self.locate(table, owner, warnings)
        if table.sparse is not None:
            warn(warnings)
            return _read_sparse(table, self.is_numeric, self.exposure)

        ready = []  # the features whose columns are NumPy numbers already
        to_convert = []
        is_plain_number = self._is_plain_number
        for i in range(len(positions)) if reads_all else used:
            if is_plain_number[i] and _is_plain(table.dtypes[positions[i]]):
                ready.append(i)
            else:
                to_convert.append(i)
        matrix = Matrix(table.n_rows, len(positions))
        if not reads_all:
            matrix.put_gaps()
            if table.is_one_array and self.is_numeric:  # a view of all is cheaper than a copy
                ready = [i for i, is_plain in enumerate(is_plain_number) if is_plain]

        columns = table.columns([positions[i] for i in to_convert])
        for i, column in zip(to_convert, columns, strict=True):
            feature = self.features[i]
            matrix.put_feature(i, feature.read(column, warnings), feature.n_unordered_levels)
        for part, block in table.plain_numbers([positions[i] for i in ready]):
            matrix.put(ready[part], block)
        warn(warnings + self._on_new_gaps(table, positions, matrix, used))
        return matrix

    def _on_new_gaps(
        self, table: Table, positions: list[int], matrix: Matrix, used: Sequence[int]
    ) -> list[str]:
        """Return a warning for each used column that is far emptier than it was at fit."""
        if self.gaps is None:
            return []
        warnings = []
        for i in self.gaps.suspects(matrix, used):
            if self.features[i].levels:
                # Unseen levels are missing in the matrix too, but have a warning of their own.
                is_missing = pd.isna(table.column(positions[i]))
            else:
                is_missing = np.isnan(matrix.take(None, [i]))
            warnings += self.gaps.on_column(i, self.names[i], int(is_missing.sum()), table.n_rows)
        return list(dict.fromkeys(warnings))  # one column's features may all say the same


def find_columns(names: Sequence[Hashable], wanted: Any) -> list[int]:
    """Return the positions of one column or of several, each given by its name or position."""
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    is_tuple_name = isinstance(wanted, tuple) and wanted in names
    positions = []
    for name in [wanted] if is_one or is_tuple_name else wanted:
        if name in names:
            positions.append(names.index(name))
        elif name in range(len(names)):
            positions.append(int(name))
        elif not is_one and len(list(wanted)) > len(names):
            raise ValueError("The names of some columns were expected, not data such as y.")
        else:
            raise ValueError(f"The model has no column {quote(name)}{suggestion(name, names)}.")
    return positions


def learn_schema(
    table: Table, categorical: Any, warnings: list[str], exposure_column: Any = None
) -> tuple[Schema, Matrix]:
    """Describe and read a training table. Add anything doubtful to `warnings`."""
    if not table.n_columns or not table.n_rows:
        raise ValueError(
            f"X has 0 {'sample' if table.n_columns else 'feature'}(s) "
            f"(shape=({table.n_rows}, {table.n_columns})) while a minimum of 1 is required."
        )
    table.refuse_duplicates()
    names = table.names
    warnings += diagnostics.on_header(names)
    declared = find_categorical(categorical, table)
    exposure = find_exposure(names, exposure_column)
    if exposure is not None and table.n_columns == 1:
        raise ValueError("X holds only the exposure_column. At least one feature is required.")
    if table.sparse is not None:
        return _sparse_schema(names, exposure), _read_sparse(table, not declared, exposure)

    learner = _SchemaLearner(table, names, warnings)
    ready = []  # the columns that are NumPy numbers already
    to_convert = []
    for i, dtype in enumerate(table.dtypes):
        if i == exposure:
            learner.add_exposure(i)
        elif _is_plain(dtype) and i not in declared:
            ready.append(i)
        else:
            to_convert.append(i)
    for part, block in table.plain_numbers(ready):
        learner.add_plain_numbers(ready[part], block)
    for i, column in zip(to_convert, table.columns(to_convert), strict=True):
        learner.add_column(i, column, i in declared)
    learner.add_derived_features()

    features = tuple(learner.features[i] for i in range(len(learner.features)))
    without_gaps = {i for i in ready if table.dtypes[i].kind != "f"}
    gaps = Gaps.of(learner.matrix, without_gaps)
    return Schema(features, table.labels is not None, gaps), learner.matrix


class _SchemaLearner:
    """The features and the matrix of a dense training table, as its columns are read."""

    def __init__(self, table: Table, names: list[Hashable], warnings: list[str]) -> None:
        self._table = table
        self._names = names
        self._warnings = warnings
        self.features: dict[int, Feature] = {}  # by position
        self.matrix = Matrix(table.n_rows, table.n_columns)

    def add_exposure(self, position: int) -> None:
        """Add the `exposure_column`, as a feature that is always missing."""
        self.features[position] = Feature(self._names[position], "exposure", dtype="float64")
        self.matrix.put_feature(position, np.full(self._table.n_rows, np.nan))

    def add_plain_numbers(self, positions: list[int], block: np.ndarray) -> None:
        """Add columns of NumPy numbers, given as floats shaped (rows, columns)."""
        dtypes = self._table.dtypes
        self.matrix.put(positions, block)
        first_row = block[0].tolist()
        sums_of_squares = [0.0] * len(positions)
        if any(dtypes[position].kind != "f" for position in positions):
            sums_of_squares = np.einsum("ij,ij->j", block, block).tolist()
        for place, position in enumerate(positions):
            dtype = dtypes[position]
            kind = KIND_BY_DTYPE[dtype.kind]
            if math.isnan(first_row[place]) and np.isnan(block[:, place]).all():
                kind = "empty"
            feature = Feature(self._names[position], kind, (), _dtype_name(dtype))
            self.features[position] = feature
            if kind == "integer" and sums_of_squares[place] >= _INEXACT_SUM_OF_SQUARES:
                column = self._table.column(position)
                self._warnings += diagnostics.on_merging(feature, column, block[:, place])

    def add_column(self, position: int, column: pd.Series, is_declared: bool) -> None:
        """Add a column of any type. A declared column is one of the `categorical_features`."""
        feature, values = learn_feature(self._names[position], column, is_declared)
        self.features[position] = feature
        self.matrix.put_feature(position, values, feature.n_unordered_levels)
        if feature.kind in ("integer", *TIME_KINDS):
            self._warnings += diagnostics.on_merging(feature, column, values)
        on_levels = []
        if feature.kind == "category" and not is_declared:
            is_text = not isinstance(self._table.dtypes[position], pd.CategoricalDtype)
            on_levels = diagnostics.on_levels(feature, values, is_text)
        self._warnings += on_levels or diagnostics.on_level_spellings(feature)

    def add_derived_features(self) -> None:
        """Add what each derived reading makes of the columns, once all are added."""
        for reading in READINGS.values():
            if not reading.derives_from:
                continue
            for position in range(self._table.n_columns):
                main = self.features[position]
                if main.kind not in reading.derives_from:
                    continue
                column = self._table.column(position)
                feature = reading.derive(main, column)
                if feature is not None:
                    self.features[len(self.features)] = feature
                    values = feature.read(column, self._warnings)
                    self.matrix.append_feature(values, feature.n_unordered_levels)


def _sparse_schema(names: list[Hashable], exposure: int | None) -> Schema:
    features = []
    for position, name in enumerate(names):
        kind = "exposure" if position == exposure else "number"
        features.append(Feature(name, kind, dtype="float64"))
    return Schema(tuple(features), has_labels=False)


def _read_sparse(table: Table, is_numeric: bool, exposure: int | None) -> Matrix:
    if not is_numeric or not _is_plain(table.sparse.dtype):
        raise ValueError("A sparse X can hold only real numbers, not categories or times.")
    sparse = table.sparse
    if exposure is not None:  # a column of zeros cannot be split on
        sparse = sparse.tocsc(copy=True)
        sparse.data[sparse.indptr[exposure] : sparse.indptr[exposure + 1]] = 0
    matrix = SparseMatrix(sparse)
    n_missing = int(np.isnan(matrix.sparse.data).sum())
    if n_missing:
        raise ValueError(
            f"X is sparse and holds {count(n_missing, 'NaN')}. Fill them in, or pass X.toarray()."
        )
    return matrix


_dtype_name = cache(str)  # NumPy takes microseconds to name a dtype


def _is_plain(dtype: Any) -> bool:
    """Return whether a dtype is one of NumPy's real numbers, in this machine's byte order."""
    return isinstance(dtype, np.dtype) and dtype.kind in KIND_BY_DTYPE and dtype.isnative
