"""What a column holds, whatever its dtype, and those values as floats."""

import datetime
import decimal
import numbers
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue

from treejit._jit import Floats, Ints, kernel
from treejit.data.messages import count, plain, quote

#: What a column holds. Each is the `kind` of the `Reading` that such a column gets.
Kind = Literal[
    "number", "integer", "bool", "date", "time", "zoned time", "duration", "time of day",
    "category", "ordered", "empty", "exposure",
]  # fmt: skip

KIND_BY_DTYPE: dict[str, Kind] = {"f": "number", "i": "integer", "u": "integer", "b": "bool"}
NUMBER_KINDS = ("number", "integer", "bool")
TIME_KINDS = ("date", "time", "zoned time", "duration", "time of day")
#: The times that lie on a calendar.
CALENDAR_KINDS = ("date", "time", "zoned time")
LEVEL_KINDS = ("category", "ordered")
#: Columns that no split may use. The trees see them as all missing.
UNUSED_KINDS = ("empty", "exposure")
MICROSECONDS_PER_DAY = 86_400_000_000

#: A column may change its kind after the fit, but only within its *family*.
_FAMILIES = {
    "number": "numbers",
    "integer": "numbers",
    "bool": "numbers",
    "date": "times without a time zone",
    "time": "times without a time zone",
    "zoned time": "times with a time zone",
    "duration": "durations",
    "time of day": "times of day",
    "category": "text",
}
_CONVERSIONS = {
    "numbers": "pd.to_numeric",
    "times without a time zone": "pd.to_datetime, or .dt.tz_localize(None)",
    "times with a time zone": "pd.to_datetime and .dt.tz_localize(zone)",
    "durations": "pd.to_timedelta",
    "times of day": "pd.to_datetime and .dt.time",
    "text": ".astype(str)",
}
_FIRST_CELLS = 100  # a column with no text among so many is not tried as text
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
    """Return the kind of a column whose cells are all of one Python type."""
    for types, kind in _KIND_BY_TYPE:
        if issubclass(cell_type, types):
            return kind
    return "category"


def family_of(kind: str) -> str:
    """Return what messages call the cells of a kind, such as "numbers"."""
    return _FAMILIES.get(kind, kind)


def families_of(cells: Iterable[Any]) -> set[str]:
    """Return the families to which some cells belong."""
    sorts = {(type(cell), _has_zone(cell)) for cell in cells}
    families = set()
    for cell_type, has_zone in sorts:
        families.add(family_of("zoned time" if has_zone else kind_of_type(cell_type)))
    return families


def _has_zone(cell: Any) -> bool:
    return getattr(cell, "tzinfo", None) is not None


def family_error(name: Hashable, expected: str, example: Any, n_rows: int) -> ValueError:
    """Return the error for a column with cells outside the family that it held at fit."""
    (found,) = families_of([example])
    return ValueError(
        f"Column {quote(name)} held {expected} at fit, but now holds {found}, such as "
        f"{quote(example)} ({count(n_rows, 'row')}). Convert it with {_CONVERSIONS[expected]}."
    )


def mixed_zones_error(name: Hashable) -> ValueError:
    """Return the error for a column in which only some times have a time zone."""
    return ValueError(
        f"Column {quote(name)} mixes times that have a time zone with times that have none. Give "
        "them all one."
    )


def from_arrow(chunks: Any) -> pd.Series:
    """Return an Arrow column as a Series.

    Arrow's conversion would lose the type of levels that are intervals or periods.
    """
    is_dictionary = hasattr(chunks.type, "index_type")
    if not is_dictionary or not hasattr(chunks.type.value_type, "storage_type"):
        return chunks.to_pandas()
    categoricals = []
    for chunk in chunks.chunks:
        codes = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        levels = chunk.dictionary.to_pandas()
        categoricals.append(pd.Categorical.from_codes(codes, levels, chunks.type.ordered))
    if not categoricals:
        return pd.Series([])
    return pd.Series(pd.api.types.union_categoricals(categoricals))


def unwrapped(column: pd.Series) -> pd.Series:
    """Return an Arrow-backed, sparse, byte-swapped or Stata column as an ordinary one."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biufU":
        return from_arrow(column.array.__arrow_array__())
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return column.astype(dtype.newbyteorder("="))
    if dtype == np.object_:
        values = column.values
        if not _starts_with_text(values) and StataMissingValue in set(map(type, values)):
            return column.mask([isinstance(cell, StataMissingValue) for cell in values], None)
    return column


def _starts_with_text(cells: Any) -> bool:
    """Return whether any of an array's first cells is text."""
    return str in map(type, cells[:_FIRST_CELLS])


def kind_of(column: pd.Series, name: Hashable) -> Kind:
    """Return what an unwrapped column holds."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordered" if dtype.ordered else "category"
    if isinstance(dtype, pd.PeriodDtype) or dtype.kind == "M":
        return "zoned time" if isinstance(dtype, pd.DatetimeTZDtype) else "time"
    if dtype.kind == "c":
        raise _complex_error(name)
    if column.dtype == object:
        return _kind_of_objects(column, name)
    if dtype.kind == "m":
        return "duration"
    return KIND_BY_DTYPE.get(dtype.kind, "category")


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
        unhashable = [cell for cell in cells if not isinstance(cell, Hashable)]
        raise TypeError(
            f"Column {quote(name)} has {count(len(unhashable), 'cell')} like "
            f"{quote(unhashable[0])}, but each argument must be a string, a date or a number, not "
            f"{type(unhashable[0]).__name__!r}. Spread such cells over columns of their own, or "
            "drop the column."
        )
    kinds = {kind_of_type(cell_type) for cell_type in types}
    if kinds == {"time"}:
        is_zoned = {_has_zone(cell) for cell in cells}
        if len(is_zoned) > 1:
            raise mixed_zones_error(name)
        return "zoned time" if is_zoned.pop() else "time"
    if kinds == {"time of day"} and any(cell.tzinfo for cell in cells):
        return "category"  # across zones, times of day have no one order
    if len(kinds) > 1:
        return "number" if kinds.issubset(NUMBER_KINDS) else "category"
    return kinds.pop() if kinds else "empty"


def read_as(column: pd.Series, kind: str, name: Hashable) -> Floats:
    """Return an unwrapped column as floats. Raise ValueError unless it is of this kind's family."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    expected = family_of(kind)
    found_kind = kind_of(column, name)
    if family_of(found_kind) == expected:
        return as_floats(column, found_kind)
    present = column.dropna().tolist()
    if not present:
        return np.full(len(column), np.nan)
    odd_cells = [cell for cell in present if families_of([cell]) != {expected}]
    odd_cells = odd_cells or present
    raise family_error(name, expected, odd_cells[0], len(odd_cells))


def as_floats(column: pd.Series, kind: Kind) -> Floats:
    """Return a column of numbers or times as floats, with NaN for a gap.

    Durations are in microseconds. So are times, from 1970 UTC, and times of day, from midnight.
    """
    if kind == "time of day":
        return _times_of_day_as_floats(column)
    is_object = column.dtype == object
    if is_object:
        column = column.where(column.notna(), None)
    if kind in NUMBER_KINDS:
        if isinstance(column.dtype, np.dtype) and not is_object:
            return np.asarray(column.array, np.float64)
        return column.to_numpy(np.float64, na_value=np.nan)
    if is_object and kind == "duration":
        column = pd.to_timedelta(column)
    elif is_object:
        return _moments_as_floats(column)
    elif isinstance(column.dtype, pd.PeriodDtype):
        column = pd.Series(_starts_of(column.array))
    return _ticks_as_floats(column)


def _times_of_day_as_floats(column: pd.Series) -> Floats:
    """Return times of day in microseconds from midnight."""
    indices, times = factorize(column)
    seconds = [(time.hour * 60 + time.minute) * 60 + time.second for time in times]
    microseconds = np.array(seconds, np.float64) * 1e6 + [time.microsecond for time in times]
    return np.append(microseconds, np.nan)[indices]  # a gap's index, -1, picks the NaN


def _ticks_as_floats(column: pd.Series) -> Floats:
    """Return a datetime64 or timedelta64 column in microseconds."""
    ticks = column.array.asi8
    unit = column.array.unit
    if unit == "ns":
        microseconds, nanoseconds = np.divmod(ticks, 1000)
        values = microseconds + nanoseconds / 1000
    else:
        values = ticks * _MICROSECONDS_PER_TICK[unit]
    values[column.isna().to_numpy()] = np.nan
    return values


def _starts_of(periods: Any) -> Any:
    """Return the moment at which each period starts. Before pandas 3, `start_time` ends in 2262."""
    unit = "ns" if periods.freqstr.endswith("ns") else "us"
    return periods.asfreq(unit, "start").asi8.view(f"M8[{unit}]")


def _moments_as_floats(column: pd.Series) -> Floats:
    """Return dates, times and periods that are held as objects, in microseconds from 1970 UTC."""
    indices, distinct = pd.factorize(column.to_numpy())
    microseconds = [_microseconds_of(moment) for moment in distinct]
    return np.array([*microseconds, np.nan])[indices]


def _microseconds_of(moment: Any) -> float:
    if isinstance(moment, pd.Period):
        moment = _starts_of(pd.array([moment]))[0]
    moment = pd.Timestamp(moment)  # which keeps the unit that it comes in, and so any year
    ticks = int(moment.asm8.astype(np.int64))
    if moment.unit == "ns":
        return ticks // 1000 + ticks % 1000 / 1000
    return ticks * _MICROSECONDS_PER_TICK[moment.unit]


def time_of_day(microseconds: float) -> datetime.time:
    """Return the time so long after midnight, or the nearest that a day has."""
    within = min(max(int(microseconds), 0), MICROSECONDS_PER_DAY - 1)
    return (datetime.datetime.min + datetime.timedelta(microseconds=within)).time()


def factorize(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Return each row's index among the distinct values (-1 if it is missing), and those values."""
    if column.dtype == object:
        indices, distinct = pd.factorize(column.values)
    else:
        indices, distinct = column.array.factorize()
    return indices, _as_plain(distinct.tolist())


def _as_plain(cells: list[Any]) -> list[Any]:
    """Return cells with NumPy's numbers and strings as Python's own."""
    if set(map(type, cells)) == {str}:
        return cells
    return [plain(cell) for cell in cells]


def factorize_text(column: pd.Series) -> tuple[Ints, list[Any]] | None:
    """Factorize a column of nothing but text, in one look at its cells. None for any other."""
    dtype = column.dtype
    if isinstance(dtype, pd.StringDtype):
        if dtype.storage != "python":
            return factorize(column)
    elif dtype != np.object_:
        return None
    cells = np.asarray(column.values)
    if not _starts_with_text(cells):
        return None
    # Equal text is mostly one object, and addresses are far quicker to compare than text is.
    addresses = np.frombuffer(cells.tobytes(), np.intp)
    objects = np.empty(len(cells), np.int64)
    firsts = np.empty(len(cells), np.int64)
    slots = np.full(_ADDRESS_SLOTS, -1, np.int64)
    n_objects = _number_objects(addresses, slots, objects, firsts)
    cells = cells.take(firsts[:n_objects])
    if pd.api.types.infer_dtype(cells) != "string":
        return None
    indices, distinct = pd.factorize(cells)
    return indices.take(objects), _as_plain(distinct.tolist())


@kernel
def _number_objects(addresses: Ints, slots: Ints, objects: Ints, firsts: Ints) -> int:
    """Number each row's address in `objects`, and list each number's first row in `firsts`.

    `slots` is a hash table that forgets on a collision, so an address may get several numbers.
    """
    n_objects = 0
    for row in range(len(addresses)):
        hashed = ((addresses[row] >> 4) * 40_503) >> 8  # objects lie at multiples of 16 bytes
        slot = np.uint64(hashed & (len(slots) - 1))
        if slots[slot] < 0 or addresses[firsts[slots[slot]]] != addresses[row]:
            slots[slot] = n_objects
            firsts[n_objects] = row
            n_objects += 1
        objects[row] = slots[slot]
    return n_objects
