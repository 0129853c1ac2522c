"""Thresholds and levels as users give them, and the round thresholds, in a feature's values."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from treejit._jit import Floats
from treejit.data.feature import Feature, refuse_exposure
from treejit.data.messages import examples, plain, quote, suggestion
from treejit.data.round_numbers import Step


def has_scale(feature: Feature) -> bool:
    """Return whether a feature holds numbers or times, whose thresholds can be rounded."""
    return feature.reading.has_scale


def levels_of(feature: Feature) -> tuple[Any, ...]:
    """Return a feature's levels, where False and True count as two."""
    return feature.reading.levels(feature)


def read_levels(feature: Feature, given: Any) -> tuple[set[int], bool]:
    """Return the codes of one level or of several, and whether a missing value is among them.

    A level may also be given by its text, or in any spelling that `predict` would take for it.
    """
    levels = levels_of(feature)
    code_by_level = {str(level): code for code, level in enumerate(levels)}
    code_by_level |= {level: code for code, level in enumerate(levels)}
    is_tuple_level = isinstance(given, tuple) and given in code_by_level
    if is_tuple_level or not pd.api.types.is_list_like(given):
        given = [given]
    codes = set()
    has_missing = False
    for level in map(plain, given):
        if pd.api.types.is_hashable(level) and level in code_by_level:
            codes.add(code_by_level[level])
        elif pd.isna(level) is True:
            has_missing = True
        elif (code := _code_of_spelling(feature, level)) is not None:
            codes.add(code)
        else:
            subject = feature.reading.title(quote(feature.name))
            raise ValueError(
                f"{'The' if feature.main else 'Column'} {subject} has no level {quote(level)}"
                f"{suggestion(level, levels)}. Its levels are {examples(levels, 8)}."
            )
    return codes, has_missing


def _code_of_spelling(feature: Feature, level: Any) -> int | None:
    """Return the code of the level that is spelled in another way, if there is one."""
    if not pd.api.types.is_hashable(level):
        return None
    if feature.main is not None and isinstance(level, str):  # a weekday or a month
        level = level.strip().title()
    return feature.level_keys.code_of(level)


def read_threshold(feature: Feature, given: Any) -> float:
    """Return the threshold that sends left all up to a number, a time or an ordered level.

    Infinity suits any column.
    """
    refuse_exposure(feature)
    reading = feature.reading
    name = quote(feature.name)
    if reading.is_unused:
        raise ValueError(f"Column {name} had no values at fit, so it cannot split.")
    if isinstance(given, float) and given == math.inf:
        return given
    if not reading.has_scale and not feature.scores:
        return _last_level(feature, given) + 0.5
    threshold = reading.parse_threshold(feature, given)
    if math.isnan(threshold):
        subject = f"the {reading.title(name)}" if feature.main and not feature.scores else name
        hint = reading.threshold_hint
        raise ValueError(f"A threshold on {subject} is {hint}; not {quote(given)}.")
    return threshold


def _last_level(feature: Feature, given: Any) -> int:
    """Return the code of the last level that goes left, given that level or all that go left."""
    codes, has_missing = read_levels(feature, given)
    is_list = pd.api.types.is_list_like(given)
    skips_a_level = is_list and codes != set(range(len(codes)))
    if has_missing or not codes or skips_a_level:
        raise ValueError(
            f"The levels of {quote(feature.name)} have an order ({examples(levels_of(feature), 8)})"
            ", and the first ones go left. Give the last of those."
        )
    return max(codes)


def read_step(feature: Feature, given: Any) -> Step:
    """Return the step to which a user wants a column's thresholds rounded."""
    reading = feature.reading
    name = quote(feature.name)
    if not reading.has_scale:
        raise ValueError(f"to names {name}, which holds no numbers or times to round.")
    step = reading.parse_step(feature, plain(given))
    if not 0.0 < step.size < math.inf:
        raise ValueError(f"to[{name}] must be {reading.step_hint}; not {quote(given)}.")
    return step


def round_steps(feature: Feature, size: float) -> Iterator[Step]:
    """Yield the steps between a feature's round values of about this size, from the coarsest."""
    return feature.reading.round_steps(size)


def multiples(feature: Feature, step: Step, values: Floats) -> Floats:
    """Return a feature's thresholds at a step that lie next to some values."""
    return feature.reading.multiples(feature, step, values)


def neighbours(feature: Feature, step: Step, threshold: float) -> list[float]:
    """Return a feature's round thresholds at a step that lie next to one threshold."""
    return feature.reading.neighbours(feature, step, threshold)
