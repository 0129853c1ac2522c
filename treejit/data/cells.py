"""What a column holds, whatever its dtype, and those values as floats."""

import datetime
import decimal
import numbers
from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints, kernel
from treejit.data.messages import count, plain, quote

Kind = Literal[
    "number", "integer", "bool", "date", "time", "zoned time", "duration", "time of day",
    "category", "ordered", "empty", "exposure",
]  # fmt: skip

KIND_BY_DTYPE: dict[str, Kind] = {"f": "number", "i": "integer", "u": "integer", "b": "bool"}
NUMBER_KINDS = ("number", "integer", "bool")
TIME_KINDS = ("date", "time", "zoned time", "duration", "time of day")
LEVEL_KINDS = ("category", "ordered")
#: Columns that no split may use. The trees see them as all missing.
UNUSED_KINDS = ("empty", "exposure")
MICROSECONDS_PER_DAY = 86_400_000_000

_FIRST_CELLS = 100
_ADDRESS_SLOTS = 4_096
_MICROSECONDS_PER_TICK = {"s": 1e6, "ms": 1e3, "us": 1.0}
_KIND_BY_TYPE: list[tuple[Any, Kind]] = [  # in order, as some are subclasses of others
    (bool | np.bool_, "bool"),
    (datetime.timedelta | np.timedelta64, "duration"),
    (numbers.Integral, "integer"),
    (numbers.Real | decimal.Decimal, "number"),
    (datetime.date | np.datetime64 | pd.Period, "time"),
    (datetime.time, "time of day"),
]


def kind_of_type(cell_type: type) -> Kind:
    """The kind of a column whose cells are all of one Python type."""
    return next((kind for types, kind in _KIND_BY_TYPE if issubclass(cell_type, types)), "category")


def from_arrow(chunks: Any) -> pd.Series:
    """An Arrow column. Arrow's own conversion loses the type of intervals and periods as levels."""
    is_dictionary = hasattr(chunks.type, "index_type")
    if not is_dictionary or not hasattr(chunks.type.value_type, "storage_type"):
        return chunks.to_pandas()
    parts = [
        pd.Categorical.from_codes(
            chunk.indices.cast("int64").fill_null(-1).to_numpy(),
            chunk.dictionary.to_pandas(),
            chunks.type.ordered,
        )
        for chunk in chunks.chunks
    ]
    return pd.Series(pd.api.types.union_categoricals(parts) if parts else [])


def unwrapped(column: pd.Series) -> pd.Series:
    """An Arrow-backed, sparse or byte-swapped column as an ordinary one."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biufU":
        return from_arrow(column.array.__arrow_array__())
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return column.astype(dtype.newbyteorder("="))
    return column


def kind_of(column: pd.Series, name: Hashable) -> Kind:
    """What an unwrapped column holds."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordered" if dtype.ordered else "category"
    if isinstance(dtype, pd.PeriodDtype) or dtype.kind == "M":
        return "zoned time" if isinstance(dtype, pd.DatetimeTZDtype) else "time"
    if dtype.kind == "c":
        raise _complex_error(name)
    if column.dtype == object:
        return _kind_of_objects(column, name)
    return "duration" if dtype.kind == "m" else KIND_BY_DTYPE.get(dtype.kind, "category")


def _complex_error(name: Hashable) -> ValueError:
    return ValueError(
        f"Complex data not supported: column {quote(name)} holds complex numbers. Make columns of "
        "their real and imaginary parts."
    )


def _kind_of_objects(column: pd.Series, name: Hashable) -> Kind:
    if pd.api.types.infer_dtype(column) == "string":
        return "category"
    cells = column.dropna().tolist()
    types = set(map(type, cells))
    if any(issubclass(cell_type, complex | np.complexfloating) for cell_type in types):
        raise _complex_error(name)
    if not all(issubclass(cell_type, Hashable) for cell_type in types):
        odd = [cell for cell in cells if not isinstance(cell, Hashable)]
        raise TypeError(
            f"Column {quote(name)} has {count(len(odd), 'cell')} like {quote(odd[0])}, but each "
            f"argument must be a string, a date or a number, not {type(odd[0]).__name__!r}. "
            "Spread such cells over columns of their own, or drop the column."
        )
    kinds = {kind_of_type(cell_type) for cell_type in types}
    if kinds == {"time"}:
        is_zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells}
        if len(is_zoned) > 1:
            raise ValueError(
                f"Column {quote(name)} mixes times that have a time zone with times that have "
                "none. Give them all one."
            )
        return "zoned time" if is_zoned.pop() else "time"
    if kinds == {"time of day"} and any(cell.tzinfo for cell in cells):
        return "category"  # across zones, times of day have no one order
    if len(kinds) > 1:
        return "number" if kinds.issubset(NUMBER_KINDS) else "category"
    return kinds.pop() if kinds else "empty"


def as_floats(column: pd.Series, kind: Kind) -> Floats:
    """Numbers as they are; durations in microseconds, and times too, from 1970 UTC or midnight."""
    if kind == "time of day":
        indices, distinct = factorize(column)
        seconds = np.array([(x.hour * 60 + x.minute) * 60 + x.second for x in distinct], np.float64)
        return np.append(seconds * 1e6 + [x.microsecond for x in distinct], np.nan)[indices]
    is_object = column.dtype == object
    if is_object:
        column = column.where(column.notna(), None)
    if kind in NUMBER_KINDS and isinstance(column.dtype, np.dtype) and not is_object:
        return np.asarray(column.array, np.float64)
    if kind in NUMBER_KINDS:
        return column.to_numpy(np.float64, na_value=np.nan)
    if is_object and kind == "duration":
        column = pd.to_timedelta(column)
    elif is_object:
        return _moments_as_floats(column)
    elif isinstance(column.dtype, pd.PeriodDtype):
        column = pd.Series(_starts_of(column.array))
    ticks = column.array.asi8
    unit = column.array.unit
    if unit == "ns":
        whole, rest = np.divmod(ticks, 1000)
        values = whole + rest / 1000
    else:
        values = ticks * _MICROSECONDS_PER_TICK[unit]
    values[column.isna().to_numpy()] = np.nan
    return values


def _starts_of(periods: Any) -> Any:
    """The moment at which each period starts. Before pandas 3, `start_time` ends in 2262."""
    unit = "ns" if periods.freqstr.endswith("ns") else "us"
    return periods.asfreq(unit, "start").asi8.view(f"M8[{unit}]")


def _moments_as_floats(column: pd.Series) -> Floats:
    """Dates, times and periods that are held as objects, in microseconds from 1970 UTC."""
    indices, distinct = pd.factorize(column.to_numpy())
    return np.array([*map(_microseconds_of, distinct), np.nan])[indices]


def _microseconds_of(moment: Any) -> float:
    if isinstance(moment, pd.Period):
        moment = _starts_of(pd.array([moment]))[0]
    moment = pd.Timestamp(moment)  # which keeps the unit that it comes in, and so any year
    ticks = int(moment.asm8.astype(np.int64))
    if moment.unit == "ns":
        return ticks // 1000 + ticks % 1000 / 1000
    return ticks * _MICROSECONDS_PER_TICK[moment.unit]


def time_of_day(microseconds: float) -> datetime.time:
    """The time so long after midnight, or the nearest that a day has."""
    within = min(max(int(microseconds), 0), MICROSECONDS_PER_DAY - 1)
    return (datetime.datetime.min + datetime.timedelta(microseconds=within)).time()


def factorize(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Each row's index among the distinct values (-1 if it is missing), and those values."""
    is_object = column.dtype == object
    indices, distinct = pd.factorize(column.values) if is_object else column.array.factorize()
    return indices, [plain(value) for value in distinct.tolist()]


def factorize_text(column: pd.Series) -> tuple[Ints, list[Any]] | None:
    """The same for a column of nothing but text, in one look at its cells. Otherwise None."""
    if isinstance(column.dtype, pd.StringDtype) and column.dtype.storage != "python":
        return factorize(column)
    if column.dtype != object and not isinstance(column.dtype, pd.StringDtype):
        return None
    cells = np.asarray(column.array)
    if not any(type(cell) is str for cell in cells[:_FIRST_CELLS]):
        return None
    # Equal text is mostly one object, and addresses are far quicker to compare than text is.
    objects, firsts = np.empty((2, len(cells)), np.int64)
    slots = np.full(_ADDRESS_SLOTS, -1, np.int64)
    n_objects = _number_objects(np.frombuffer(cells.tobytes(), np.intp), slots, objects, firsts)
    cells = cells.take(firsts[:n_objects])
    if pd.api.types.infer_dtype(cells) != "string":
        return None
    indices, distinct = pd.factorize(cells)
    return indices.take(objects), [plain(text) for text in distinct.tolist()]


@kernel
def _number_objects(addresses: Ints, slots: Ints, objects: Ints, firsts: Ints) -> int:
    """Number the addresses, and list each number's first row. One may get several numbers."""
    n_objects = 0
    for row in range(len(addresses)):
        slot = np.uint64((addresses[row] >> 4) * 40_503 >> 8 & len(slots) - 1)
        if slots[slot] < 0 or addresses[firsts[slots[slot]]] != addresses[row]:
            slots[slot] = n_objects
            firsts[n_objects] = row
            n_objects = n_objects + 1
        objects[row] = slots[slot]
    return n_objects
