"""Columns, levels and thresholds as plain values that `split_node` reads back."""

import math
from typing import Any

import numpy as np

from treejit.data import Feature, Schema
from treejit.data.cells import TIME_KINDS
from treejit.data.readings.calendar import Clock
from treejit.data.thresholds import has_scale, levels_of
from treejit.methods.editing.parts import part_name
from treejit.model import Split
from treejit.model.node_arrays import ALL_BY_HAND, COLUMN_BY_HAND

#: The arguments of `split_node` that give each mark in `Tree.by_hand`.
BY_HAND_ARGUMENTS: dict[int, dict[str, Any]] = {
    0: {"by_hand": False},
    COLUMN_BY_HAND: {"by_hand": "column"},
    ALL_BY_HAND: {},
}


def is_literal(value: Any) -> bool:
    """Return whether Python source can spell a value without an import."""
    return type(value) in (str, int, float, bool, type(None))


def column_argument(schema: Schema, position: int) -> Any:
    """Return a column's name if that is a literal or a tuple of them, and else its position."""
    name = schema.names[position]
    parts = name if type(name) is tuple else (name,)
    return name if all(is_literal(part) for part in parts) else position


def feature_arguments(schema: Schema, position: int, has_at: bool) -> dict[str, Any]:
    """Return the `on` that names a feature's column, and any `part` that is needed beside it."""
    column = schema.column_of[position]
    arguments = {"on": column_argument(schema, column)}
    part = part_name(schema.features[position])
    is_implied = position == column and (has_at or column not in schema.derived)
    if part is not None and not is_implied:
        arguments["part"] = part
    return arguments


def level_argument(level: Any) -> Any:
    """Return a level itself if it is a literal, and else its text."""
    return level if is_literal(level) else str(level)


def threshold_argument(feature: Feature, threshold: float) -> Any:
    """Return a threshold as a number, the text of a time, or an ordered level."""
    if math.isinf(threshold):
        return threshold
    if not has_scale(feature):
        return level_argument(levels_of(feature)[math.floor(threshold)])
    if feature.kind in (*TIME_KINDS, Clock.kind):
        return feature.reading.value_text(math.floor(threshold))
    if threshold % 1 == 0 and abs(threshold) < 1e15:
        return int(threshold)
    return feature.shortest(threshold)


def at_argument(split: Split, before: Feature, feature: Feature) -> Any:
    """Return the `at` that repeats a split on a column which is read as `feature`.

    `before` is how the column was read when the split was made. Its levels or its type may differ.
    """
    if split.levels or (before.scores and not feature.scores):
        values = np.array([_value_of(before, level) for level in feature.levels])
        left_codes = np.flatnonzero(split.goes_left(values))
        return [level_argument(feature.levels[code]) for code in left_codes]
    threshold = split.threshold
    if feature.scores:
        return threshold
    with np.errstate(over="ignore"):
        # `at` is read in the column's type of float, which must not raise the threshold.
        if float(feature.float_type(threshold)) > threshold:
            threshold = feature.at_most(threshold)
    return threshold_argument(before, threshold)


def _value_of(feature: Feature, level: Any) -> float:
    """Return the value as which a feature reads a level, which it may not have seen."""
    code = feature.level_keys.code_of(level)
    if code is not None:
        return feature.level_values[code]
    return feature.unseen_or_missing
