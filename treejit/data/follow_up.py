"""The outcome of a survival model: how long each row was watched, and whether its event came.

Such a y is read as two columns of floats: the time, and 1 for an event or 0 for a *censored* time.
Durations become microseconds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats
from treejit.data import cells
from treejit.data.messages import count, examples, plain, quote
from treejit.data.row_values import as_numbers, complete_column, refuse_negative
from treejit.data.table import Table

#: The kinds of time that a survival model takes.
NUMBER = "number"
DURATION = "duration"

#: The most whole days that pandas can hold in nanoseconds.
_NEVER = np.timedelta64(106_751, "D")
_MOST_EVENT_CODES = 3  # a column with so few values is taken for events, however they are coded
_FLAGS_BY_TEXT = {"true": True, "1": True, "false": False, "0": False}
_FORM = "y must have two columns: first the time, and then whether the event happened"


def read_follow_up(columns: Sequence[Any], table: Table) -> tuple[Floats, str]:
    """Return the times and the events of y's columns, shaped (rows, 2), and the kind of time."""
    if len(columns) != 2:
        if columns[0] is None:
            complete_column(None, table)  # which raises scikit-learn's message
        raise ValueError(
            f"{_FORM}, as in table[['days', 'died']] or np.column_stack([days, died]). Read as a "
            f"table, this y has {count(len(columns), 'column')}."
        )
    times, events = (complete_column(column, table) for column in columns)
    _refuse_wrong_order(times, events)
    values, time_kind = _read_times(times, table)
    return np.column_stack([values, _read_events(events)]), time_kind


def _is_like_times(column: pd.Series) -> bool:
    return cells.kind_of(column, "y") == "duration" or column.nunique() > _MOST_EVENT_CODES


def _refuse_wrong_order(times: pd.Series, events: pd.Series) -> None:
    """Raise ValueError if the first column looks like events, and the second like times."""
    is_flag = cells.kind_of(times, "y") == "bool"
    if is_flag or (_is_like_times(events) and times.nunique() <= _MOST_EVENT_CODES):
        raise ValueError(
            f"{_FORM}. Its columns seem to be in the other order, since the first holds only "
            f"{examples(times.unique())}. Swap them."
        )


def _described(column: pd.Series, role: str) -> str:
    """Return what a message calls a column of y, such as "The time column 'days'"."""
    return f"The {role} column" + ("" if column.name is None else f" {quote(column.name)}")


def _read_times(column: pd.Series, table: Table) -> tuple[Floats, str]:
    name = _described(column, "time")
    kind = cells.kind_of(column, "y")
    if kind in ("date", "time", "zoned time"):
        raise ValueError(f"{name} holds dates. Pass how long each row was watched: end - start.")
    if kind == "duration":
        values = cells.as_floats(column, kind)
    else:
        values = as_numbers(column, name, table)
    refuse_negative(values, name, "negative time", "Correct those rows, or drop them.", table)
    return values, DURATION if kind == "duration" else NUMBER


def _as_flag(value: Any) -> bool | None:
    """Return whether a cell says that the event came; None if the cell is some other code."""
    if isinstance(value, str):
        return _FLAGS_BY_TEXT.get(value.strip().lower())
    if isinstance(value, bool | int | float) and value in (0, 1):
        return bool(value)
    return None


def _read_events(column: pd.Series) -> Floats:
    codes, labels = pd.factorize(column)
    values = [plain(label) for label in labels]
    flags = [_as_flag(value) for value in values]
    if None not in flags:
        return np.array(flags, np.float64)[codes]
    if _is_like_times(column):
        raise ValueError(
            f"{_FORM}. The second looks like times too. If the columns are a start and an end, "
            "pass end - start as the time."
        )
    # Only of R's usual codes is it safe to guess which one is the event.
    example = "2" if set(values) == {1, 2} else "code"
    raise ValueError(
        f"{_described(column, 'event')} must hold True and False, or 1 and 0, but holds "
        f"{examples(sorted(values, key=str))}. Compare it with the code that means the event, as "
        f"in column == {example}. Every other row is then censored."
    )


def read_times(times: Any, time_kind: str) -> tuple[pd.Index, Floats]:
    """Return the `times` at which curves are asked for: as labels, and as floats."""
    if np.ndim(times) > 1:
        raise ValueError("times must be one time, or a list of times.")
    if isinstance(times, np.ndarray):
        times = times.ravel()  # an array may have no axis
    labels = pd.Index(times if pd.api.types.is_list_like(times) else [times])
    column = cells.unwrapped(pd.Series(labels))
    if not len(column):
        return labels, np.empty(0)
    kind = cells.kind_of(column, "times")
    if time_kind == DURATION and kind != "duration":
        raise ValueError(
            f"The model was fitted on durations, but times holds {examples(labels)}. Pass "
            "durations, as in pd.to_timedelta([30, 90], unit='D')."
        )
    if time_kind == NUMBER and kind not in ("number", "integer"):
        raise ValueError(
            f"The model was fitted on times that are numbers, but times holds {examples(labels)}. "
            "Pass numbers in the same unit."
        )
    values = cells.as_floats(column, kind)
    if not (values >= 0.0).all():
        raise ValueError(f"times cannot be negative or missing, but holds {examples(labels)}.")
    return labels, values


def as_given(times: Floats, time_kind: str) -> NDArray[Any]:
    """Return times in the form that y had. An infinite duration becomes 292 years."""
    if time_kind == NUMBER:
        return times
    durations = np.where(np.isinf(times), 0.0, times).round().astype("timedelta64[us]")
    durations[np.isinf(times)] = _NEVER
    return durations
