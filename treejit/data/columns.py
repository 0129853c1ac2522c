"""Reading feature values where the user keeps them."""

import numpy as np

from treejit._jit import Floats, Indices, Ints, Record, Records, by_type, inlined, kernel, record
from treejit._jit.intrinsics import load_double, load_index, load_single
from treejit._jit.lanes import N_LANES, Lanes, cast
from treejit._jit.vectors import gather, load_or, store

_BLOCK_ROWS = 128

#: Where one feature's values lie. Kernels read the user's memory, so a frame is never copied.
COLUMN = record(
    address="i8",
    stride="i8",
    is_single="?",  # float32, not float64
    direction="i1",  # 1 if predictions must rise with it, -1 if fall, else 0
    n_levels="i8",  # 0 unless the values are codes of unordered levels
    place="i8",  # numeric: its index among the sorted lists; else its start in `Levels.found`
    binned="i8",  # its index in `Bins`, or NONE
)

#: A sparse column: float64 values at `address`, for the rising int32 rows at `rows_address`.
#: The added fields come first, or Numba would take this for a `COLUMN` with more at the end.
SPARSE_COLUMN = record(
    rows_address="i8", n_stored="i8", **{name: COLUMN[name] for name in COLUMN.names or ()}
)


def _dense_value(column: Record, row: int) -> float:
    address = column["address"] + column["stride"] * np.int64(row)
    if column["is_single"]:
        return np.float64(load_single(address))
    return load_double(address)


def _sparse_value(column: Record, row: int) -> float:
    first = 0
    n_left = column["n_stored"]
    wanted = np.int64(row)
    while n_left > 1:
        half = n_left >> 1
        # A binary search. The multiplication avoids a branch that cannot be predicted.
        first += half * (load_index(column["rows_address"] + 4 * (first + half)) <= wanted)
        n_left -= half
    is_stored = n_left > 0 and load_index(column["rows_address"] + 4 * first) == wanted
    return load_double(column["address"] + 8 * first) if is_stored else 0.0


@inlined
def values_at(column: Record, rows: Lanes) -> Lanes:
    """Return the values of a dense column in eight rows."""
    if column["is_single"]:
        return cast(gather(column["address"], rows, column["stride"], np.float32), np.float64)
    return gather(column["address"], rows, column["stride"], np.float64)


def _dense_values(column: Record, rows: Indices, values: Floats) -> None:
    for i in range(0, len(rows), N_LANES):
        store(values, i, values_at(column, load_or(rows, i, rows[0])))


def _sparse_values(column: Record, rows: Indices, values: Floats) -> None:
    done = 0
    n_stored = column["n_stored"]
    for i in range(len(rows)):
        row = np.int64(rows[i])
        if n_stored > 16 * len(rows):  # for so few rows, a search is quicker than a merge
            values[i] = value_at(column, row)
            continue
        while done < n_stored and load_index(column["rows_address"] + 4 * done) < row:
            done += 1
        is_stored = done < n_stored and load_index(column["rows_address"] + 4 * done) == row
        values[i] = load_double(column["address"] + 8 * done) if is_stored else 0.0


#: `value_at(column, row)` is one cell, as a float64.
value_at = by_type(lambda dtype: _sparse_value if dtype == SPARSE_COLUMN else _dense_value)
#: `read_values(column, rows, values)` reads some rising rows. It may repeat the first in 7 more.
read_values = by_type(lambda dtype: _sparse_values if dtype == SPARSE_COLUMN else _dense_values)


@kernel
def copy_cells(columns: Records, rows: Indices, values: Floats) -> None:
    """Copy `rows` of every column into `values`, shaped (columns, rows)."""
    for feature in range(len(columns)):
        column = columns[feature]
        for i in range(len(rows)):
            values[feature, i] = value_at(column, rows[i])


@kernel
def copy_rows(columns: Records, values: Floats) -> None:
    """Copy every row into `values`, shaped (rows, columns), a few at a time."""
    for start in range(0, len(values), _BLOCK_ROWS):
        block = values[start : start + _BLOCK_ROWS]
        for feature in range(len(columns)):
            column = columns[feature]
            for i in range(len(block)):
                block[i, feature] = value_at(column, start + i)


@kernel
def count_gaps(columns: Records, rows: Indices, counts: Ints) -> None:
    """Count each column's missing values among some rows."""
    for feature in range(len(columns)):
        column = columns[feature]
        count = 0
        for row in rows:
            count += np.isnan(value_at(column, row))
        counts[feature] = count
