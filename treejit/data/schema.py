"""The features that a model was fitted on, and reading any table as those features."""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats
from treejit.data.cells import KIND_BY_DTYPE
from treejit.data.exposure import read_exposure
from treejit.data.feature import Feature
from treejit.data.gaps import Gaps
from treejit.data.lookup import find_by_label
from treejit.data.matrix import Matrix, SparseMatrix
from treejit.data.messages import count, quote, suggestion, warn
from treejit.data.table import Table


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
    def n_columns(self) -> int:
        """The number of columns of the training table, and so of main features."""
        return len(self.column_names)

    @property
    def main_features(self) -> tuple[Feature, ...]:
        """The main feature of each column of the training table."""
        return self.features[: self.n_columns]

    @cached_property
    def column_of(self) -> list[int]:
        """For each feature, the position of its column in the training table."""
        n_columns = len(self.column_names)
        derived = [self.column_names.index(name) for name in self.names[n_columns:]]
        return [*range(n_columns), *derived]

    @cached_property
    def derived(self) -> dict[int, list[int]]:
        """By the position of each column that has derived features: their positions."""
        derived: dict[int, list[int]] = {}
        for position in range(self.n_columns, len(self.features)):
            derived.setdefault(self.column_of[position], []).append(position)
        return derived

    def features_of(self, column: int) -> list[int]:
        """Return the positions of a column's features, the main one first."""
        return [column, *self.derived.get(column, ())]

    def columns_of(self, features: Iterable[int]) -> list[int]:
        """Return the positions of the columns from which some features come, in order."""
        return sorted({self.column_of[feature] for feature in features})

    @cached_property
    def scored(self) -> list[int]:
        """The positions of the features that read a category as the scores of its levels."""
        positions = range(self.n_columns, len(self.features))
        return [position for position in positions if self.features[position].scores]

    @property
    def index(self) -> pd.Index:
        """The `column_names`, as the index of a table with a line for each column."""
        return pd.Index(self.column_names, name="feature", tupleize_cols=False)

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

    @cached_property
    def unsearched(self) -> frozenset[int]:
        """The positions of the features that the search for a split passes over."""
        features = enumerate(self.features)
        return self.excluded | {i for i, each in features if each.is_judged or each.is_idle}

    def main_features_of(self, matrix: Matrix) -> Matrix:
        """Return a view of a matrix without its derived features."""
        return matrix.select(slice(self.n_columns)) if self.derived else matrix

    def derive(
        self, column: int, values: Floats, wanted: Container[int] | None = None
    ) -> dict[int, NDArray[Any]]:
        """Return the values of a column's derived features, or of the `wanted` ones, by position.

        `values` are those of the column's main feature.
        """
        positions = [i for i in self.derived.get(column, ()) if wanted is None or i in wanted]
        if not positions:
            return {}
        main = self.features[column]
        source = main.reading.source(main, values)
        features = {position: self.features[position] for position in positions}
        return {i: each.reading.derived_values(each, source) for i, each in features.items()}

    def put_derived(self, matrix: Matrix, wanted: Container[int] | None = None) -> None:
        """Fill a matrix's derived features, or the `wanted` ones, from its main features."""
        for column, positions in self.derived.items():
            if wanted is None or any(position in wanted for position in positions):
                (main_values,) = matrix.take(None, [column])
                for position, values in self.derive(column, main_values, wanted).items():
                    matrix.put_feature(position, values, self.features[position].n_unordered_levels)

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
        positions = self.locate_columns(table, owner, warnings)
        if len(positions) == len(self.features):
            return positions
        return [positions[column] for column in self.column_of]

    def locate_columns(self, table: Table, owner: str, warnings: list[str]) -> list[int]:
        """Return the position of each training column in a table, as `locate` finds it."""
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
        required: Callable[[int], bool] | None = None,
    ) -> Matrix:
        """Return a table as this schema's features, with one warning for all that is doubtful.

        The `used` features are expected to have about as many values as at fit. Without
        `reads_all`, the other features' columns must be present, but may be read as gaps.
        `required` says, of a used column that is wholly blank, whether that is an error.
        """
        warnings: list[str] = []
        positions = self.locate_columns(table, owner, warnings)
        if table.sparse is not None:
            warn(warnings)
            return read_sparse(table, self.is_numeric, self.exposure)

        used_columns = self.columns_of(used) if self.derived else used
        wanted = range(len(positions)) if reads_all else used_columns
        matrix = Matrix(table.n_rows, len(self.features))
        if not reads_all:
            matrix.put_gaps()
        row = table.lone_row()
        if row is None:
            ready, to_convert = self._sorted_by_need(table, positions, wanted)
        else:
            ready = []
            to_convert = self._put_cells(matrix, {i: row[positions[i]] for i in wanted})
        columns = table.columns([positions[i] for i in to_convert])
        for i, column in zip(to_convert, columns, strict=True):
            values = self.features[i].read(column, warnings)
            n_levels = self.features[i].n_unordered_levels
            if reads_all and n_levels and (values == n_levels).any():
                n_levels += 1  # trees may grow on these rows, in which the unseen are a level too
            matrix.put_feature(i, values, n_levels)
        for part, block in table.plain_numbers([positions[i] for i in ready]):
            matrix.put(ready[part], block)
        self.put_derived(matrix, None if reads_all else used)
        warn(warnings + self._on_new_gaps(table, positions, matrix, used_columns, required))
        return matrix

    def _sorted_by_need(
        self, table: Table, positions: list[int], wanted: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        """Return the columns that are NumPy numbers already, and the other wanted ones."""
        ready = []
        to_convert = []
        is_plain_number = self._is_plain_number
        for i in wanted:
            if is_plain_number[i] and is_plain(table.dtypes[positions[i]]):
                ready.append(i)
            else:
                to_convert.append(i)
        if self.is_numeric and table.is_one_array:  # a view of all is cheaper than a copy of some
            ready = [i for i, is_number in enumerate(is_plain_number) if is_number]
        return ready, to_convert

    def _put_cells(self, matrix: Matrix, cells: dict[int, Any]) -> list[int]:
        """Fill a matrix of one row from some columns' cells, which spares making a Series of each.

        Return the columns that must still be read as columns.
        """
        values = {}
        is_plain_number = self._is_plain_number
        for i, cell in cells.items():
            if is_plain_number[i] and type(cell) in (float, int, bool):
                values[i] = cell
                continue
            value = self.features[i].reading.read_cell(self.features[i], cell)
            if value is not None:
                values[i] = value
                matrix.columns["n_levels"][i] = self.features[i].n_unordered_levels
        matrix.put(list(values), np.array([list(values.values())], np.float64))
        return [i for i in cells if i not in values]

    def _on_new_gaps(
        self,
        table: Table,
        positions: list[int],
        matrix: Matrix,
        used_columns: Sequence[int],
        required: Callable[[int], bool] | None,
    ) -> list[str]:
        """Return a warning for each used column that is far emptier than it was at fit."""
        if self.gaps is None:
            return []
        warnings = []
        for i in self.gaps.suspects(matrix, used_columns):
            if self.features[i].levels:
                # In format 2, unseen levels are missing too, but have a warning of their own.
                is_missing = pd.isna(table.column(positions[i]))
            else:
                is_missing = np.isnan(matrix.take(None, [i]))
            n_missing = int(is_missing.sum())
            if required is not None and required(i):
                self.gaps.refuse_blank(i, self.names[i], n_missing, table.n_rows)
            warnings += self.gaps.on_column(i, self.names[i], n_missing, table.n_rows)
        return warnings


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


def read_sparse(table: Table, is_numeric: bool, exposure: int | None) -> Matrix:
    if not is_numeric or not is_plain(table.sparse.dtype):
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


def is_plain(dtype: Any) -> bool:
    """Return whether a dtype is one of NumPy's real numbers, in this machine's byte order."""
    return isinstance(dtype, np.dtype) and dtype.kind in KIND_BY_DTYPE and dtype.isnative
