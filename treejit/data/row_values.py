"""Arguments that hold one value for each row, checked against the table."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from treejit._jit import Floats, Ints
from treejit.data import cells
from treejit.data.columnar import to_pandas
from treejit.data.messages import count, quote, warn
from treejit.data.table import Table


def as_column(values: Any, name: str, table: Table) -> pd.Series:
    """Return the argument called `name` as a Series, with one value for each row of a table."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    values = to_pandas(values, name)
    if isinstance(values, pd.api.extensions.ExtensionArray | pd.Index) or np.ma.is_masked(values):
        values = pd.Series(values)
    elif not isinstance(values, pd.Series | pd.DataFrame):
        is_list = isinstance(values, list | tuple)  # NumPy would turn a NaN beside text into 'nan'
        values = np.asarray(values, dtype=object if is_list else None)
    if values.ndim == 2 and values.shape[1] == 1 and name == "y":
        advice = "A column-vector y was passed when a 1d array was expected. Pass y.squeeze()."
        warn([advice], DataConversionWarning)
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values[:, 0]
    if values.shape != (table.n_rows,):
        raise ValueError(
            f"{name} must be 1d, with one value for each of X's {count(table.n_rows, 'row')}, but "
            f"its shape is {values.shape}."
        )
    if index is not None and table.index is not None and _is_reordered(index, table.index):
        raise ValueError(
            f"{name} has X's row labels in another order. Pass {name}.loc[X.index] to match rows "
            f"by label, or {name}.to_numpy() to match them by position."
        )
    if not isinstance(values, pd.Series):
        values = pd.Series(values, copy=False)
    return cells.unwrapped(values)


def _is_reordered(first: pd.Index, second: pd.Index) -> bool:
    """Return whether two indexes hold the same labels in another order."""
    if first.equals(second) or first.nlevels != second.nlevels:
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def rows_with(is_odd: NDArray[np.bool_], noun: str, table: Table) -> str:
    """Return text such as '3 missing values (the first in row 17)'."""
    first = int(is_odd.argmax())
    label = first if table.index is None else table.index[first]
    return f"{count(int(is_odd.sum()), noun)} (the first in row {quote(label)})"


def complete_column(y: Any, table: Table) -> pd.Series:
    """Return one column of `y`, which may have no gaps."""
    column = target_column(y, table)
    refuse_missing_targets(pd.isna(column.values), table)
    return column


def target_column(y: Any, table: Table) -> pd.Series:
    """Return one column of `y`, with any gaps."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return as_column(y, "y", table)


def refuse_missing_targets(is_missing: NDArray[np.bool_], table: Table) -> None:
    """Raise ValueError if the target of any row is missing."""
    if is_missing.any():
        raise ValueError(
            f"y has {rows_with(is_missing, 'missing value', table)}: NaN is not a target. Drop "
            "those rows, which may be empty lines of a file, with X[y.notna()] and y.dropna(). "
            "If y is a table, write y.notna().all(axis=1)."
        )


def as_numbers(column: pd.Series, name: str, table: Table) -> Floats:
    """Return a copy of a column as floats. Raise ValueError unless all are finite numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = cells.kind_of(column, name)
    if kind not in (*cells.NUMBER_KINDS, "empty"):
        unparsed = column[pd.to_numeric(column.astype(object), errors="coerce").isna()]
        example = unparsed.iloc[0] if len(unparsed) else column.iloc[0]
        remedy = "Convert it with pd.to_numeric"
        if name == "y":
            remedy += ", or use a classifier to predict labels"
        raise ValueError(
            f"{name} must hold numbers, but holds values such as {quote(example)}. {remedy}."
        )
    values = cells.as_floats(column, "number").copy()  # or an edit could follow the checks
    is_odd = ~np.isfinite(values)
    if is_odd.any():
        raise ValueError(
            f"{name} has {rows_with(is_odd, 'NaN or infinite value', table)}. Drop or correct "
            "those rows."
        )
    return values


def read_groups(groups: Any, table: Table) -> Ints | None:
    """Return each row's group as a number from 0 up, in the order of the groups' labels."""
    if groups is None:
        return None
    codes, _ = pd.factorize(as_column(groups, "groups", table), sort=True)
    n_missing = np.count_nonzero(codes < 0)
    if n_missing:
        raise ValueError(f"groups has {n_missing:,} missing values. Fill them in.")
    return codes


def refuse_negative(values: Floats, name: str, noun: str, advice: str, table: Table) -> None:
    """Raise ValueError if a value is negative. `noun` is what the message calls such a value."""
    is_negative = values < 0.0
    if is_negative.any():
        raise ValueError(f"{name} has {rows_with(is_negative, noun, table)}. {advice}")
