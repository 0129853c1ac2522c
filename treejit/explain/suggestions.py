"""Suggesting a value that meets a condition, near to a row's own, and of its column's own kind."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS, time_of_day
from treejit.data.round_numbers import leading_digit, shown_decimals
from treejit.model.conditions import Bound, Condition

MISSING = np.nan
_TIME_STEPS = (1e6, 1e3, 1.0)  # a second, a millisecond and a microsecond


def suggest(condition: Condition, current: float, seen: Sequence[float]) -> Any:
    """Return a value that meets a condition: MISSING if only that will do, and None if none will.

    The nearest to `current` of the values that training rows were `seen` to have is preferred.
    """
    feature = condition.feature
    has_distances = feature.kind != "category" and not math.isnan(current)
    if has_distances:  # halved first, so that the difference cannot overflow
        seen = sorted(seen, key=lambda value: abs(value / 2 - current / 2))
    unseen: Iterable[float]
    if condition.codes is None:
        unseen = _just_inside(condition, current)
    else:
        start = current if has_distances else 0
        unseen = sorted(range(len(feature.levels)), key=lambda code: abs(code - start))
    for value in itertools.chain(seen, unseen):
        if condition.holds(value):
            return _as_column_value(feature, value)
    return MISSING if condition.takes_missing else None


def _just_inside(condition: Condition, current: float) -> Iterator[float]:
    """Yield values just inside a range's nearer end, from round ones to the very next float.

    These serve a tree that does not know the training values next to its thresholds.
    """
    feature = condition.feature
    low = condition.low
    high = condition.high
    is_too_high = high is not None and current > high.value
    must_rise = low is not None and not is_too_high
    end = low if must_rise else high
    if end is None:
        end = Bound(0.0, 0)

    if feature.kind == "bool":
        yield 0.0
        yield 1.0
    elif math.isinf(end.value):
        highest = 0.0 if high is None else min(high.value, 0.0)
        yield highest // 1
        yield -math.inf
    elif feature.dtype.startswith("period"):
        period = _as_column_value(feature, end.value)
        if must_rise:
            period += 1
        yield period.start_time.value / 1e3  # from nanoseconds
    else:
        float_type = feature.float_type
        offsets = (1, 2) if must_rise else (1, 0)  # two, as the division may land a step short
        for step, decimals in _steps(feature, end, current):
            for offset in offsets:
                value = round((end.value // step + offset) * step, decimals)
                if condition.holds(float(float_type(value))):
                    yield value
        if feature.kind == "number":
            nearest = float_type(end.value)
            yield float(nearest)
            onward = float_type(math.inf if must_rise else -math.inf)
            yield float(np.nextafter(nearest, onward))


def _steps(feature: Feature, end: Bound, current: float) -> list[tuple[float, int]]:
    """Return the spacings of round values to try, widest first, each with its decimal places."""
    if feature.kind == "date":
        return [(MICROSECONDS_PER_DAY, 0)]
    if feature.kind in TIME_KINDS:
        return [(step, 0) for step in _TIME_STEPS]

    steps = []
    # Whole numbers with gaps are floats, and their thresholds are wholes or halves.
    is_whole_or_half = end.value % 0.5 == 0 and end.decimals <= 1
    has_fraction = float(current) % 1 > 0
    if feature.kind == "integer" or (is_whole_or_half and not has_fraction):
        steps.append((1.0, 0))
    if feature.kind == "number":
        # A float has 16 digits, and the limits keep each step within the range of floats.
        fewest = max(shown_decimals(end.value, end.decimals), -290)
        too_many = min(16 - leading_digit(end.value), 300)
        for decimals in range(fewest, too_many):
            steps.append((10.0**-decimals, decimals))
    return steps


def _as_column_value(feature: Feature, value: float) -> Any:
    """Turn a value in the tree's units into the level, time or number that its column holds."""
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
    if feature.kind == "bool":
        return bool(value)
    if feature.kind == "integer":
        return int(value)
    return float(value)
