"""A value of a column's own kind that meets a condition, near to one that does not."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS, time_of_day
from treejit.data.round_numbers import leading_digit, shown_decimals
from treejit.model.conditions import Bound, Condition

MISSING = np.nan
_TIME_STEPS = 1e6, 1e3, 1.0  # in microseconds


def suggest(condition: Condition, current: float, seen: Sequence[float]) -> Any:
    """MISSING if only that will do, and None if nothing will.

    It is the nearest of the values that training rows were `seen` to have, if one will do.
    """
    feature = condition.feature
    if feature.kind != "category" and current == current:
        seen = sorted(seen, key=lambda value: abs(value / 2 - current / 2))
    if condition.codes is not None:
        start = current if feature.kind == "ordered" and current == current else 0
        others: Any = sorted(range(len(feature.levels)), key=lambda code: abs(code - start))
    else:
        others = _candidates(condition, current)
    found = next(filter(condition.holds, itertools.chain(seen, others)), None)
    if found is None:
        return MISSING if condition.takes_missing else None
    return _decoded(feature, found)


def _candidates(condition: Condition, current: float) -> Iterator[float]:
    """Values just inside the nearer end, from round ones to the very next that the column holds.

    They serve a tree that does not know the values next to its thresholds.
    """
    feature = condition.feature
    low = condition.low
    high = condition.high
    is_rising = low is not None and not (high and current > high.value)
    end = (low if is_rising else high) or Bound(0.0, 0)
    if feature.kind == "bool":
        yield from (0.0, 1.0)
    elif math.isinf(end.value):
        yield from (min(high.value if high else 0.0, 0.0) // 1, -math.inf)
    elif feature.dtype.startswith("period"):
        period = _decoded(feature, end.value)
        yield from ((period + int(is_rising)).start_time.value / 1e3,)
    else:
        narrow = feature.float_type
        for step, decimals in _steps(feature, end, current):
            # The division may land a step short.
            for offset in (1, 2) if is_rising else (1, 0):
                value = round((end.value // step + offset) * step, decimals)
                if condition.holds(float(narrow(value))):
                    yield value
        if feature.kind == "number":
            nearest = narrow(end.value)
            onward = np.nextafter(nearest, narrow(math.inf if is_rising else -math.inf))
            yield from (float(nearest), float(onward))


def _steps(feature: Feature, end: Bound, current: float) -> list[tuple[float, int]]:
    """The spacings to try, each with its decimal places."""
    if feature.kind == "date":
        return [(MICROSECONDS_PER_DAY, 0)]
    if feature.kind in TIME_KINDS:
        return [(step, 0) for step in _TIME_STEPS]
    # Whole numbers with gaps are floats, and their thresholds are wholes or halves.
    looks_whole = not end.value % 0.5 and end.decimals <= 1 and not float(current) % 1 > 0
    steps = [(1.0, 0)] * (feature.kind == "integer" or looks_whole)
    if feature.kind == "number":
        least = max(shown_decimals(end.value, end.decimals), -290)
        places = range(least, min(16 - leading_digit(end.value), 300))
        steps += [(10.0**-decimals, decimals) for decimals in places]
    return steps


def _decoded(feature: Feature, value: float) -> Any:
    if feature.levels:
        return feature.levels[int(value)]
    if feature.kind == "time of day":
        return time_of_day(value)
    if feature.kind == "duration":
        return pd.Timedelta(np.timedelta64(int(value), "us"))
    if feature.kind in TIME_KINDS:
        moment = pd.Timestamp(np.datetime64(int(value), "us"))
        if feature.dtype.startswith("period"):
            return moment.to_period(pd.api.types.pandas_dtype(feature.dtype).freq)
        return moment.tz_localize("UTC") if feature.kind == "zoned time" else moment
    return {"bool": bool, "integer": int}.get(feature.kind, float)(value)
