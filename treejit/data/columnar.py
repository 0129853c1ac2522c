"""Polars and Arrow data, read through Narwhals a column at a time."""

import sys
from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals import dependencies as libraries

from treejit.data.cells import from_arrow

_PLAIN_DTYPES = {
    getattr(nw, name): np.dtype(name.lower())
    for name in (
        "Float32", "Float64", "Int8", "Int16", "Int32", "Int64",
        "UInt8", "UInt16", "UInt32", "UInt64",
    )
}  # fmt: skip


class ColumnarFrame:
    """A Polars frame or an Arrow table. Only the columns that are asked for are converted."""

    def __init__(self, native: Any) -> None:
        self.labels: list[Hashable]
        if libraries.is_pyarrow_table(native):
            native, self.labels = _numbered_columns(native)
        else:
            self.labels = list(native.columns)
        frame = nw.from_native(native, eager_only=True)
        self._columns = list(frame.iter_columns())
        self.shape = frame.shape
        #: NumPy's dtype for a column that is just such an array; else `category` or `object`.
        self.dtypes = [_plain_dtype(column) for column in self._columns]

    def column(self, position: int) -> pd.Series:
        """Return one column in pandas."""
        return _to_series(self._columns[position]).rename(self.labels[position])

    def n_nulls(self, position: int) -> int:
        """Return the number of nulls in a column."""
        return self._columns[position].null_count()


def from_other_library(data: Any, name: str) -> Any:
    """Return another library's table as a `ColumnarFrame`, or its column as a Series.

    Anything else is returned as it is. `name` is what an error calls the data.
    """
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray):
        return data
    arrow = sys.modules.get("pyarrow")
    if arrow is not None:  # Narwhals takes only the chunked forms
        if isinstance(data, arrow.RecordBatch):
            data = arrow.table(data)
        elif isinstance(data, arrow.Array):
            data = arrow.chunked_array([data])
    if libraries.is_polars_dataframe(data) or libraries.is_pyarrow_table(data):
        return ColumnarFrame(data)
    if libraries.is_polars_series(data) or libraries.is_pyarrow_chunked_array(data):
        series = _to_series(nw.from_native(data, series_only=True))
        arrow_name = getattr(data, "_name", None)
        return series.rename(getattr(data, "name", arrow_name))
    if hasattr(type(data), "to_pandas"):
        return data.to_pandas()
    if hasattr(type(data), "collect"):
        raise TypeError(
            f"{name} is a {type(data).__name__} whose rows are not in memory. Pass "
            f"{name}.collect()."
        )
    return data


def to_pandas(data: Any, name: str) -> Any:
    """Return another library's table or column wholly in pandas, and anything else as it is."""
    data = from_other_library(data, name)
    if isinstance(data, ColumnarFrame):
        return pd.concat(map(data.column, range(data.shape[1])), axis=1)
    return data


def _numbered_columns(table: Any) -> tuple[Any, list[Hashable]]:
    """Return an Arrow table whose columns are named 0, 1, ..., and the labels that they had.

    The numbers are needed because labels may repeat. Any index that pandas stored is dropped.
    """
    stored = table.schema.pandas_metadata or {}
    index = stored.get("index_columns", ())
    table = table.select([i for i, name in enumerate(table.column_names) if name not in index])
    labels = table.column_names
    label_types = [level["pandas_type"] for level in stored.get("column_indexes", ())]
    if label_types not in ([], ["unicode"]):  # pandas' numbers or tuples, which Arrow holds as text
        labels = table.slice(0, 0).to_pandas().columns.tolist()
    numbers = [str(position) for position in range(len(labels))]
    return table.rename_columns(numbers), labels


def _plain_dtype(column: nw.Series[Any]) -> Any:
    if column.dtype == nw.Categorical:
        return pd.CategoricalDtype()
    dtype = _PLAIN_DTYPES.get(type(column.dtype), np.dtype(object))
    if dtype.kind in "iu" and column.null_count():  # NumPy's integers have no missing value
        return np.dtype(object)
    return dtype


def _to_series(column: nw.Series[Any]) -> pd.Series:
    dtype = column.dtype
    if type(dtype) in _PLAIN_DTYPES and dtype.is_integer() and column.null_count():
        values = column.fill_null(0).to_numpy()  # either library would make floats of them
        return pd.Series(pd.arrays.IntegerArray(values, column.is_null().to_numpy()))
    if column.implementation.is_pyarrow():
        return from_arrow(column.to_native())  # Narwhals' own would drop zones and categories
    if dtype in (nw.Int128, nw.UInt128) or dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _from_polars_text(column)
    values = column.to_numpy()  # Polars' own way to pandas needs pyarrow
    series = pd.Series(values, dtype=object if values.dtype == object else None, copy=False)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return series.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return series


def _from_polars_text(column: nw.Series[Any]) -> pd.Series:
    """Return text as categories, since a Python string for each cell costs more than the fit."""
    dtype = column.dtype
    distinct = dtype.categories if isinstance(dtype, nw.Enum) else column.unique().to_list()
    levels = [level for level in distinct if level is not None]
    codes = column.cast(nw.Enum(levels or [""])).to_native().to_physical().to_numpy()
    codes = np.nan_to_num(codes, nan=-1).astype(np.int32)
    is_ordered = dtype == nw.Enum
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels, object), is_ordered))
