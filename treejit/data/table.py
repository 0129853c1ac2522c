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
_SMALL_ROWS = 10_000
_READING = CompileCost("the reading of tables", compile_seconds=1.0, step_seconds=5e-6)


def is_dask(X: Any) -> bool:
    """Whether it is a Dask collection."""
    return hasattr(type(X), "__dask_graph__")


def _to_frame_or_array(X: Any) -> tuple[pd.DataFrame | ColumnarFrame | NDArray[Any], bool]:
    """The data, and whether its columns have labels."""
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
    if is_columns or is_records or (isinstance(X, np.ndarray) and X.dtype.names):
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
    return (pd.DataFrame(X) if np.ma.is_masked(X) else array), False


class Table:
    """A table's labels, dtypes and columns. It never writes to the data, and copies little."""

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
        if isinstance(self._data, pd.DataFrame):
            self.dtypes: list[Any] = self._data.dtypes.tolist()
            if has_labels:
                self.labels = [plain(label) for label in self._data.columns.tolist()]
        elif isinstance(self._data, ColumnarFrame):
            self.dtypes, self.labels = self._data.dtypes, self._data.labels
        else:
            self.dtypes = [self._data.dtype] * self.n_columns

    @property
    def names(self) -> list[Hashable]:
        """The columns' labels; or if they have none, x0, x1, ..."""
        return self.labels or [f"x{i}" for i in range(self.n_columns)]

    def reading(self) -> AbstractContextManager[None]:
        """The job of reading it. A step is one cell."""
        return _READING.job(self.n_rows * self.n_columns)

    def refuse_duplicates(self, among: set[Hashable] | None = None) -> None:
        """Raise if columns share a label (one of `among`, if that is given)."""
        if self.labels is None or len(set(self.labels)) == self.n_columns:
            return
        labels = pd.Series(self.labels, dtype=object)
        repeated = [x for x in labels[labels.duplicated()].unique() if among is None or x in among]
        if repeated:
            raise ValueError(
                f"X has {count(len(repeated), 'duplicate column name')}: {examples(repeated)}. "
                "Rename them, or keep the first of each with X.loc[:, ~X.columns.duplicated()]."
            )

    def column(self, position: int) -> pd.Series:
        """One column."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.iloc[:, position]
        if isinstance(self._data, ColumnarFrame):
            return self._data.column(position)
        if self.sparse is not None:
            return pd.Series(self.sparse.tocsc()[:, [position]].toarray()[:, 0])
        values = self._data[:, position]
        return pd.Series(values, dtype=object if values.dtype.kind in "OUS" else None, copy=False)

    def columns(self, positions: Sequence[int]) -> Iterator[pd.Series]:
        """Some columns. Those of a small frame are copied together, which is quicker."""
        if (
            isinstance(self._data, pd.DataFrame)
            and self.n_rows <= _SMALL_ROWS
            and len(positions) > 3
        ):
            return (column for _, column in self._data.take(positions, axis=1).items())
        return map(self.column, positions)

    def has_values(self, position: int) -> bool:
        """Whether a column holds anything but gaps."""
        if isinstance(self._data, ColumnarFrame) and self.dtypes[position].kind == "O":
            return self._data.n_nulls(position) < self.n_rows  # its type may be any at all
        return bool(self.column(position).notna().any())

    @cached_property
    def is_one_array(self) -> bool:
        """Whether all the columns are floats in one array, which can be read without a copy."""
        data = self._data
        kinds = set(self.dtypes)
        if kinds not in ({np.dtype("f4")}, {np.dtype("f8")}) or isinstance(data, ColumnarFrame):
            return False
        return isinstance(data, np.ndarray) or self.n_rows <= _SMALL_ROWS or _is_one_block(data)

    def plain_numbers(self, positions: list[int]) -> list[tuple[slice, NDArray[Any]]]:
        """Columns of NumPy numbers as float arrays, each with its slice of `positions`."""
        data: Any = self._data
        if not positions:
            return []
        is_all = positions == list(range(self.n_columns))
        if isinstance(data, np.ndarray):
            return [(slice(None), _as_floats(data if is_all else data[:, positions]))]
        # Asking pandas for each column is slow beside copying a small frame, or viewing one block.
        is_frame = isinstance(data, pd.DataFrame)
        if is_frame and (self.n_rows <= _SMALL_ROWS or (is_all and self.is_one_array)):
            dtype = _float_type(*{self.dtypes[position] for position in positions})
            part = data if is_all else data.take(positions, axis=1)
            return [(slice(None), part.to_numpy(dtype))]
        columns = (np.asarray(column.array) for column in self.columns(positions))
        return [(slice(i, i + 1), _as_floats(values)[:, None]) for i, values in enumerate(columns)]


def as_table(X: Any) -> Table:
    """The table of `X`, which may be one already."""
    return X if isinstance(X, Table) else Table(X)


def one_row(row: Any) -> Table:
    """The table of a one-row table, or of a Series, dict or list of one row's values."""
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
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def _float_type(*dtypes: np.dtype[Any]) -> type:
    """The narrower float that holds these numbers, as far as any does."""
    is_narrow = all(d.itemsize <= (4 if d.kind == "f" else 2) for d in dtypes)
    return np.float32 if is_narrow else np.float64


def _as_floats(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(_float_type(values.dtype), copy=False)
