"""The features that a model was fitted on, and reading any table as those features."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import diagnostics
from treejit.data.cells import KIND_BY_DTYPE, NUMBER_KINDS, TIME_KINDS, UNUSED_KINDS
from treejit.data.exposure import read_exposure
from treejit.data.feature import Feature, learn_feature
from treejit.data.gaps import Gaps
from treejit.data.matrix import Matrix, SparseMatrix
from treejit.data.messages import count, examples, plain, quote, suggestion, warn
from treejit.data.table import Table


@dataclass(frozen=True)
class Schema:
    """Features in training order. Without labels they are named x0, x1, ..."""

    features: tuple[Feature, ...]
    has_labels: bool
    gaps: Gaps | None = None  # at fit; unknown for sparse tables and in format 1

    @cached_property
    def names(self) -> list[Hashable]:
        """Each feature's label."""
        return [feature.name for feature in self.features]

    @property
    def index(self) -> pd.Index:
        """The same as the index of a table by feature."""
        return pd.Index(self.names, name="feature", tupleize_cols=False)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every feature is a plain number."""
        return all(feature.kind in (*NUMBER_KINDS, *UNUSED_KINDS) for feature in self.features)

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
        """Each row's exposure, if there is an `exposure_column`."""
        if self.exposure is None:
            return None
        position = self.locate(table, "the model", [])[self.exposure]
        return read_exposure(table.column(position), self.names[self.exposure], table)

    def matrix_of(self, values: np.ndarray) -> Matrix:
        """The matrix of values that were read before, shaped (features, rows)."""
        matrix = Matrix(values.shape[1], len(values))
        matrix.put(range(len(values)), values.T)
        matrix.columns["n_levels"] = [len(f.levels) * (f.kind == "category") for f in self.features]
        return matrix

    def locate(self, table: Table, owner: str, remarks: list[str]) -> list[int]:
        """Each feature's position in `table`: by label if both have labels, else in order."""
        in_order = list(range(len(self.features)))
        if table.labels == self.names:
            return in_order
        if self.has_labels and table.labels is not None:
            return _by_label(self.names, table, "X lacks {} seen at fit")
        if table.n_columns != len(in_order):
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting {len(in_order)} "
                "features as input."
            )
        if self.has_labels and self.names != in_order:
            remarks.append(
                f"X does not have valid feature names, but {owner} was fitted with feature names. "
                "Its columns are taken to be in the same order; pass a DataFrame to be sure."
            )
        elif table.labels not in (None, in_order):
            remarks.append(
                f"X has feature names, but {owner} was fitted without feature names. Its columns "
                "are taken to be in the same order; fit on a DataFrame to be sure."
            )
        return in_order

    def ignored_in(self, table: Table) -> list[Hashable]:
        """The columns of `table` that hold values, but were absent or empty at fit."""
        pairs = zip(self.locate(table, "the model", []), self.features, strict=True)
        read = {position for position, feature in pairs if feature.kind != "empty"}
        labels = table.labels or self.names
        others = sorted(set(range(table.n_columns)) - read)
        return [labels[position] for position in others if table.has_values(position)]

    def read(
        self,
        table: Table,
        owner: str = "the model",
        used: Sequence[int] = (),
        reads_all: bool = True,
    ) -> Matrix:
        """The table as this schema's features, with one warning for all that is doubtful.

        The `used` features are expected to have about as many values as at fit. Unless it
        `reads_all`, the others must be present but are read as gaps.
        """
        remarks: list[str] = []
        positions = self.locate(table, owner, remarks)
        if table.sparse is not None:
            warn(remarks)
            return _read_sparse(table, self.is_numeric, self.exposure)
        matrix = Matrix(table.n_rows, len(positions))
        ready = list[int]()
        others = list[int]()
        if not reads_all:
            matrix.put_gaps()
        for i in range(len(positions)) if reads_all else used:
            is_ready = self.features[i].kind in NUMBER_KINDS and _is_plain(
                table.dtypes[positions[i]]
            )
            (ready if is_ready else others).append(i)
        for i, column in zip(others, table.columns([positions[i] for i in others]), strict=True):
            feature = self.features[i]
            matrix.put([i], feature.read(column, remarks)[:, None])
            if feature.kind == "category":
                matrix.columns["n_levels"][i] = len(feature.levels)
        if not reads_all and table.is_one_array and self.is_numeric:  # a view of all is cheaper
            ready = [i for i, x in enumerate(self.features) if x.kind not in UNUSED_KINDS]
        for part, block in table.plain_numbers([positions[i] for i in ready]):
            matrix.put(ready[part], block)
        if gaps := self.gaps:
            for i in gaps.suspects(matrix, used):
                # Unseen levels are missing in the matrix too, but have a remark of their own.
                has_levels = bool(self.features[i].levels)
                values = table.column(positions[i]) if has_levels else matrix.take(None, [i])
                n_missing = int(pd.isna(values).sum())
                remarks += gaps.on_column(i, self.names[i], n_missing, table.n_rows)
        warn(remarks)
        return matrix


def learn_schema(
    table: Table, categorical: Any, remarks: list[str], exposure_column: Any = None
) -> tuple[Schema, Matrix]:
    """Describe and read a training table. Whatever is doubtful is added to `remarks`."""
    if not table.n_columns or not table.n_rows:
        raise ValueError(
            f"X has 0 {'sample' if table.n_columns else 'feature'}(s) "
            f"(shape=({table.n_rows}, {table.n_columns})) while a minimum of 1 is required."
        )
    table.refuse_duplicates()
    names = table.names
    remarks += diagnostics.on_header(names)
    declared = _declared_positions(categorical, table)
    features: dict[int, Feature] = {}
    exposure = find_exposure(names, exposure_column)
    if exposure is not None:
        features[exposure] = Feature(names[exposure], "exposure", dtype="float64")
    if exposure is not None and table.n_columns == 1:
        raise ValueError("X holds only the exposure_column. At least one feature is required.")
    unread = [i for i in range(table.n_columns) if i != exposure]
    if table.sparse is not None:
        features |= {i: Feature(names[i], "number", dtype="float64") for i in unread}
        schema = Schema(tuple(features[i] for i in range(table.n_columns)), False)
        return schema, _read_sparse(table, not declared, exposure)
    matrix = Matrix(table.n_rows, table.n_columns)
    if exposure is not None:
        matrix.put([exposure], np.full((table.n_rows, 1), np.nan))

    ready = [i for i in unread if _is_plain(table.dtypes[i]) and i not in declared]
    for part, block in table.plain_numbers(ready):
        matrix.put(ready[part], block)
        firsts = block[0].tolist()
        sizes = [0.0] * block.shape[1]
        if any(table.dtypes[i].kind != "f" for i in ready[part]):
            sizes = np.einsum("ij,ij->j", block, block).tolist()
        for place, i in enumerate(ready[part]):
            dtype = table.dtypes[i]
            is_empty = firsts[place] != firsts[place] and np.isnan(block[:, place]).all()
            kind = "empty" if is_empty else KIND_BY_DTYPE[dtype.kind]
            features[i] = Feature(names[i], kind, (), _name_of(dtype))
            # Only the largest integers are too large for floats to tell apart.
            if kind == "integer" and sizes[place] >= 2.0**106:
                remarks += diagnostics.on_merging(features[i], table.column(i), block[:, place])

    others = sorted(set(unread).difference(ready))
    for i, column in zip(others, table.columns(others), strict=True):
        features[i], values = learn_feature(names[i], column, i in declared)
        matrix.put([i], values[:, None])
        if features[i].kind in ("integer", *TIME_KINDS):
            remarks += diagnostics.on_merging(features[i], column, values)
        found = []
        if features[i].kind == "category":
            matrix.columns["n_levels"][i] = len(features[i].levels)
            if i not in declared:
                is_text = not isinstance(table.dtypes[i], pd.CategoricalDtype)
                found = diagnostics.on_levels(features[i], values, is_text)
        remarks += found or diagnostics.on_level_spellings(features[i])
    in_order = tuple(features[i] for i in range(table.n_columns))
    whole = {i for i in ready if table.dtypes[i].kind != "f"}
    return Schema(in_order, table.labels is not None, Gaps.of(matrix, whole)), matrix


def find_exposure(names: Sequence[Hashable], exposure_column: Any) -> int | None:
    """The position of the column that `exposure_column` gives by its name or position."""
    if exposure_column is None:
        return None
    if exposure_column in names:
        return names.index(exposure_column)
    if type(exposure_column) is int and -len(names) <= exposure_column < len(names):
        return exposure_column % len(names)
    raise ValueError(
        f"exposure_column is {quote(exposure_column)}{suggestion(exposure_column, names)}, which X "
        f"lacks. Its columns are {examples(names, 8)}."
    )


def _read_sparse(table: Table, is_numeric: bool, exposure: int | None) -> Matrix:
    if not is_numeric or not _is_plain(table.sparse.dtype):
        raise ValueError("A sparse X can hold only real numbers, not categories or times.")
    sparse = table.sparse
    if exposure is not None:  # a column of zeros cannot be split on
        sparse = sparse.tocsc(copy=True)
        sparse.data[sparse.indptr[exposure] : sparse.indptr[exposure + 1]] = 0
    matrix = SparseMatrix(sparse)
    if n_missing := int(np.isnan(matrix.sparse.data).sum()):
        raise ValueError(
            f"X is sparse and holds {count(n_missing, 'NaN')}. Fill them in, or pass X.toarray()."
        )
    return matrix


_name_of = cache(str)  # NumPy takes microseconds to name a dtype


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in KIND_BY_DTYPE and dtype.isnative


def _by_label(wanted: list[Hashable], table: Table, complaint: str) -> list[int]:
    table.refuse_duplicates(among=set(wanted))
    positions = {label: position for position, label in enumerate(table.labels or [])}
    absent = [name for name in wanted if name not in positions]
    if absent:
        spare = set(positions).difference(wanted)
        others = [label for label in positions if label in spare]
        shown = ", ".join(quote(name) + suggestion(name, others) for name in absent[:5])
        problem = f"{complaint.format(count(len(absent), 'column'))}: {shown}"
        remedies = diagnostics.on_header(list(positions)) or ["Add or rename them."]
        raise ValueError(f"{problem}{', ...' * (len(absent) > 5)}. {remedies[0]}")
    return [positions[name] for name in wanted]


def _declared_positions(categorical: Any, table: Table) -> set[int]:
    """The columns that `categorical_features` names, by label, position or mask."""
    if categorical is None or (isinstance(categorical, str) and categorical == "from_dtype"):
        return set()
    if not pd.api.types.is_list_like(categorical):
        raise ValueError(
            "categorical_features must be 'from_dtype', or a list of column names, positions or "
            f"booleans, not {quote(categorical)}."
        )
    items = [plain(item) for item in categorical]
    width = count(table.n_columns, "column")
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != table.n_columns:
            raise ValueError(f"categorical_features is a mask of {len(items)}, but X has {width}.")
        return {i for i, is_set in enumerate(items) if is_set}
    if all(isinstance(item, int) for item in items) and not set(items) <= set(table.labels or []):
        if not all(-table.n_columns <= item < table.n_columns for item in items):
            raise ValueError(f"categorical_features has positions {items}, but X has {width}.")
        return {item % table.n_columns for item in items}
    return set(_by_label(items, table, "categorical_features names {} that X lacks"))


def find_columns(names: Sequence[Hashable], wanted: Any) -> list[int]:
    """The positions of a column or of several, each given by its name or position."""
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    found = []
    for name in [wanted] if is_one or (isinstance(wanted, tuple) and wanted in names) else wanted:
        if name not in names and name not in range(len(names)):
            if not is_one and len(list(wanted)) > len(names):
                raise ValueError("The names of some columns were expected, not data such as y.")
            raise ValueError(f"The model has no column {quote(name)}{suggestion(name, names)}.")
        found.append(names.index(name) if name in names else int(name))
    return found
