"""One view of every kind of table: pandas, NumPy, Polars, Arrow and plain lists."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from treejit._jit import CompileCost
from treejit.data.columnar import ColumnarFrame, from_other_library
from treejit.data.messages import count, examples, plain

MAX_ROWS = 2**31 - 1
_SMALL_ROWS = 10_000  # copying so small a frame is quicker than asking pandas for each column
_ITEMS_PER_LOOKUP = 4  # `iloc` finds one column in the time that `items` takes for so many
_LOOKUPS_PER_COPY = 5  # `take` copies some columns of a small frame in the time of so many
_READING = CompileCost("the reading of tables", compile_seconds=1.0, step_seconds=5e-6)


def is_dask(X: Any) -> bool:
    """Return whether `X` is a Dask collection."""
    return hasattr(type(X), "__dask_graph__")


def _to_frame_or_array(X: Any) -> tuple[pd.DataFrame | ColumnarFrame | NDArray[Any], bool]:
    """Return the data in a form that `Table` reads, and whether its columns have labels."""
    X = from_other_library(X, "X")
    if isinstance(X, pd.DataFrame | ColumnarFrame):
        return X, True
    if isinstance(X, pd.Series):
        raise ValueError(
            "X is a Series, but must be a table. Reshape your data with frame[[column]] for one "
            "column, or frame.iloc[[position]] for one row."
        )
    if is_dask(X):
        raise TypeError(
            "A Dask DataFrame is taken only by apply, by the predict methods, and by fit of "
            "decision trees and forests. Pass X.compute(), or a sample of it."
        )
    is_records = isinstance(X, list) and X and isinstance(X[0], Mapping)
    is_columns = isinstance(X, Mapping) and not issparse(X)
    is_structured = isinstance(X, np.ndarray) and X.dtype.names
    if is_columns or is_records or is_structured:
        return pd.DataFrame(X), True
    array = X if issparse(X) else np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # numbers beside text stay numbers
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table, but this {type(X).__name__} has {count(array.ndim, 'dimension')}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one "
            "row."
        )
    if np.ma.is_masked(X):
        return pd.DataFrame(X), False
    return array, False


class Table:
    """A table's labels, dtypes and columns. The data is never written to, and seldom copied."""

    def __init__(self, X: Any) -> None:
        self._data, has_labels = _to_frame_or_array(X)
        #: The user's SciPy matrix, if the table is one.
        self.sparse: Any = self._data if issparse(self._data) else None
        self.n_rows, self.n_columns = self._data.shape
        if self.n_rows > MAX_ROWS:
            raise ValueError(
                f"X has {self.n_rows:,} rows, and the limit is {MAX_ROWS:,}. Use a sample of them."
            )
        #: Row labels, where the user's table has them.
        self.index: pd.Index | None = X.index if isinstance(X, pd.DataFrame) else None
        self.labels: list[Hashable] | None = None
        if isinstance(self._data, ColumnarFrame):
            self.labels = self._data.labels
        elif isinstance(self._data, pd.DataFrame) and has_labels:
            self.labels = [plain(label) for label in self._data.columns.tolist()]

    @cached_property
    def dtypes(self) -> list[Any]:
        """Each column's dtype."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.dtypes.tolist()
        if isinstance(self._data, ColumnarFrame):
            return self._data.dtypes
        return [self._data.dtype] * self.n_columns

    @property
    def names(self) -> list[Hashable]:
        """The columns' labels; or if they have none, x0, x1, ..."""
        return self.labels or [f"x{i}" for i in range(self.n_columns)]

    def reading(self) -> AbstractContextManager[None]:
        """Return the context in which to read the table, which compiles kernels if that pays."""
        return _READING.job(self.n_rows * self.n_columns)

    def refuse_duplicates(self, among: set[Hashable] | None = None) -> None:
        """Raise if columns share a label (one of `among`, if that is given)."""
        if self.labels is None or len(set(self.labels)) == self.n_columns:
            return
        labels = pd.Series(self.labels, dtype=object)
        repeated = list(labels[labels.duplicated()].unique())
        if among is not None:
            repeated = [label for label in repeated if label in among]
        if repeated:
            raise ValueError(
                f"X has {count(len(repeated), 'duplicate column name')}: {examples(repeated)}. "
                "Rename them, or keep the first of each with X.loc[:, ~X.columns.duplicated()]."
            )

    def column(self, position: int) -> pd.Series:
        """Return one column."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.iloc[:, position]
        if isinstance(self._data, ColumnarFrame):
            return self._data.column(position)
        if self.sparse is not None:
            return pd.Series(self.sparse.tocsc()[:, [position]].toarray()[:, 0])
        values = self._data[:, position]
        return pd.Series(values, dtype=object if values.dtype.kind in "OUS" else None, copy=False)

    def columns(self, positions: Sequence[int]) -> Iterator[pd.Series]:
        """Yield some columns. pandas hands out all of a frame's far sooner than it finds each."""
        data = self._data
        n_lookups = len(positions)
        if positions and self.n_rows <= _SMALL_ROWS:  # `plain_numbers` can then use the others
            n_lookups += _LOOKUPS_PER_COPY
        if not isinstance(data, pd.DataFrame) or _ITEMS_PER_LOOKUP * n_lookups < self.n_columns:
            return map(self.column, positions)
        return map(self._all_columns.__getitem__, positions)

    @cached_property
    def _all_columns(self) -> list[pd.Series]:
        assert isinstance(self._data, pd.DataFrame)
        return [column for _, column in self._data.items()]

    def lone_row(self) -> list[Any] | None:
        """Return the cells of a DataFrame of one row; None for any other table."""
        if self.n_rows != 1 or not isinstance(self._data, pd.DataFrame):
            return None
        return self._data.to_numpy(object)[0].tolist()

    def has_values(self, position: int) -> bool:
        """Return whether a column holds anything but gaps."""
        if isinstance(self._data, ColumnarFrame) and self.dtypes[position].kind == "O":
            return self._data.n_nulls(position) < self.n_rows  # its type may be any at all
        return bool(self.column(position).notna().any())

    @cached_property
    def is_one_array(self) -> bool:
        """Whether all the columns are floats in one array, which can be read without a copy."""
        data = self._data
        dtypes = set(self.dtypes)
        if dtypes not in ({np.dtype("f4")}, {np.dtype("f8")}) or isinstance(data, ColumnarFrame):
            return False
        return isinstance(data, np.ndarray) or self.n_rows <= _SMALL_ROWS or _is_one_block(data)

    def plain_numbers(self, positions: list[int]) -> list[tuple[slice, NDArray[Any]]]:
        """Return some columns of NumPy numbers as blocks of floats, shaped (rows, columns).

        Each block comes after the slice of `positions` that it holds.
        """
        data: Any = self._data
        if not positions:
            return []
        is_all = positions == list(range(self.n_columns))
        if isinstance(data, np.ndarray):
            return [(slice(None), _as_floats(data if is_all else data[:, positions]))]
        is_frame = isinstance(data, pd.DataFrame)
        if self.n_rows <= _SMALL_ROWS and "_all_columns" in vars(self):  # as `columns` left them
            arrays = [self._all_columns[position].values for position in positions]
            dtype = _float_type(*{array.dtype for array in arrays})
            return [(slice(None), np.array(arrays, dtype).T)]
        # Asking pandas for each column is slow beside copying a small frame, or viewing one block.
        if is_frame and (self.n_rows <= _SMALL_ROWS or (is_all and self.is_one_array)):
            dtype = _float_type(*{self.dtypes[position] for position in positions})
            part = data if is_all else data.take(positions, axis=1)
            return [(slice(None), part.to_numpy(dtype))]
        blocks = []
        for i, column in enumerate(self.columns(positions)):
            values = _as_floats(np.asarray(column.array))
            blocks.append((slice(i, i + 1), values[:, None]))
        return blocks


def as_table(X: Any) -> Table:
    """Return the `Table` of `X`, which may be one already."""
    return X if isinstance(X, Table) else Table(X)


def one_row(row: Any) -> Table:
    """Return the `Table` of a one-row table, or of a Series, dict or list of one row's values."""
    if isinstance(row, pd.Series | Mapping):
        row = pd.DataFrame([dict(row)])
    elif np.isscalar(row):
        raise ValueError("row must hold a row's values, such as X.iloc[[0]], not its position.")
    n_dimensions = len(row.shape) if hasattr(row, "shape") else np.ndim(row)
    table = as_table([row] if n_dimensions == 1 else row)
    if table.n_rows != 1:
        raise ValueError(f"row must be one row, such as X.iloc[[0]], not {table.n_rows:,}.")
    return table


def _is_one_block(frame: pd.DataFrame) -> bool:
    """Return whether pandas holds a frame as one array, so that `to_numpy` makes no copy."""
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def _float_type(*dtypes: np.dtype[Any]) -> type:
    """Return float32 if that holds all numbers of these dtypes exactly, or else float64."""
    for dtype in dtypes:
        most_bytes = 4 if dtype.kind == "f" else 2
        if dtype.itemsize > most_bytes:
            return np.float64
    return np.float32


def _as_floats(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(_float_type(values.dtype), copy=False)
