"""Suggesting a value that meets a column's needs, near to a row's own, and of the same kind."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature, parsing
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS, time_of_day
from treejit.data.local_time import UTC, zone_named
from treejit.data.round_numbers import leading_digit, shown_decimals
from treejit.explain.nearby_times import clock_of, last_clocks, nearby_times
from treejit.explain.needs import Needs
from treejit.model.conditions import Bound, Condition

MISSING = np.nan
_TIME_STEPS = (1e6, 1e3, 1.0)  # a second, a millisecond and a microsecond
_ANY_DAY = 10_957.0 * MICROSECONDS_PER_DAY  # 2000-01-01, if neither the row nor the tree has a date


def suggest(needs: Needs, cell: Any, current: float, seen: Mapping[int, Sequence[float]]) -> Any:
    """Return a cell that meets a column's needs: MISSING if only that will do; None if none will.

    The row has `cell` now, which is read as `current`. `seen` holds, by the position of a feature,
    some values that training rows had. The nearest of those is preferred.
    """
    main = needs.main
    feature = main.feature
    if any(condition.takes_none_present for condition in needs.conditions):
        candidates: Iterator[float] = iter(())
    elif not needs.derived:
        candidates = _nearest_values(main, current, seen[main.position])
    elif feature.levels:
        candidates = _nearest_levels(needs, current)
    else:
        candidates = _nearest_times(needs, current, seen)

    is_text = isinstance(cell, str) or (bool(feature.text_format) and pd.isna(cell))
    for value in candidates:
        suggested = _as_column_value(feature, value)
        if not isinstance(suggested, pd.Period):
            if feature.levels or not is_text:
                return suggested
            suggested = _as_text(feature, suggested, cell)
        # A text or a period may be too coarse to hold the value.
        if needs.are_met_by(feature.read(pd.Series([suggested]), []))[0]:
            return suggested
    return MISSING if needs.takes_missing else None


def _nearest_values(condition: Condition, current: float, seen: Sequence[float]) -> Iterator[float]:
    """Yield values that meet one condition: first those that were `seen`, from the nearest."""
    feature = condition.feature
    has_distances = feature.kind != "category" and not math.isnan(current)
    if has_distances:  # halved first, so that the difference cannot overflow
        seen = sorted(seen, key=lambda value: abs(value / 2 - current / 2))
    yield from filter(condition.holds, seen)
    if condition.codes is None:
        yield from filter(condition.holds, _just_inside(condition, current))
    else:
        start = current if has_distances else 0
        codes = sorted(range(len(feature.levels)), key=lambda code: abs(code - start))
        yield from filter(condition.holds, codes)


def _nearest_levels(needs: Needs, current: float) -> Iterator[float]:
    """Yield the codes that meet the needs of a scored column, from the most like the row's own."""
    n_levels = len(needs.main.feature.levels)
    codes = np.flatnonzero(needs.are_met_by(np.arange(n_levels, dtype=np.float64)))
    distances = np.zeros(len(codes))
    for condition in needs.derived:
        scores = condition.feature.level_values
        own_score = scores[int(current)] if current < n_levels else 0.0
        distances += np.abs(scores[codes] - own_score)
    yield from codes[np.argsort(distances, kind="stable")].tolist()


def _nearest_times(
    needs: Needs, current: float, seen: Mapping[int, Sequence[float]]
) -> Iterator[float]:
    """Yield times that meet the needs of a column with calendar parts, from the nearest day."""
    main = needs.main
    zone = main.feature.zone
    start = current
    if math.isnan(current) or not main.holds(current):
        is_bounded = main.low is not None or main.high is not None
        known = seen[main.position] or ([] if is_bounded else [_ANY_DAY])
        start = next(_nearest_values(main, current, known), math.nan)
    if not math.isfinite(start):
        return
    if main.feature.kind == "date":
        yield from nearby_times(needs, start, [0.0])
        return

    # The row keeps its own time of day if it can.
    own_clock = clock_of(start if math.isnan(current) else current, zone)
    clocks = [own_clock]
    for condition in needs.derived:
        if condition.feature.kind == "clock":
            clocks += sorted(seen[condition.position], key=lambda clock: abs(clock - own_clock))
    clocks += [clock_of(time, zone) for time in (start, *seen[main.position][:2])]
    clocks += [0.0, *last_clocks(needs)]
    for condition in needs.derived:
        if condition.feature.kind == "clock":
            clocks = list(filter(condition.holds, clocks))
    yield from nearby_times(needs, start, clocks)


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
        if feature.kind != "zoned time":
            return moment
        return moment.tz_localize(UTC).tz_convert(zone_named(feature.zone or UTC))
    if feature.kind == "bool":
        return bool(value)
    if feature.kind == "integer":
        return int(value)
    return float(value)


def _as_text(feature: Feature, suggested: Any, cell: Any) -> str:
    """Write a number or a time in its column's format, and in the style of the row's own `cell`."""
    if isinstance(suggested, float):
        text = np.format_float_positional(suggested, trim="-")
        return text.replace(".", ",") if feature.text_format == parsing.DECIMAL_COMMA else text
    if not isinstance(suggested, pd.Timestamp):
        return str(suggested)
    if feature.text_format not in ("", parsing.ISO_8601):
        return suggested.strftime(feature.text_format)
    if feature.kind == "date":
        return suggested.date().isoformat()
    text = suggested.isoformat(" " if " " in str(cell).strip() else "T")
    return text.replace("+00:00", "Z") if str(cell).endswith("Z") else text
