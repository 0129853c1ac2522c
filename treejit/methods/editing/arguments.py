"""Columns, levels and thresholds as plain values that `split_node` reads back."""

import math
from typing import Any

import numpy as np

from treejit.data import Feature, Schema
from treejit.data.cells import TIME_KINDS
from treejit.data.thresholds import has_scale, levels_of
from treejit.model import Split
from treejit.model.tree import ALL_BY_HAND, COLUMN_BY_HAND

#: The arguments of `split_node` that give each mark in `Tree.by_hand`.
BY_HAND_ARGUMENTS: dict[int, dict[str, Any]] = {
    0: {"by_hand": False},
    COLUMN_BY_HAND: {"by_hand": "column"},
    ALL_BY_HAND: {},
}


def is_literal(value: Any) -> bool:
    """Whether Python's source can spell it without an import."""
    return type(value) in (str, int, float, bool, type(None))


def column_argument(schema: Schema, position: int) -> Any:
    """Its name, or else its position."""
    name = schema.names[position]
    return name if all(map(is_literal, name if type(name) is tuple else [name])) else position


def level_argument(level: Any) -> Any:
    """The level, or else its text."""
    return level if is_literal(level) else str(level)


def threshold_argument(feature: Feature, threshold: float) -> Any:
    """A number, the text of a time, or an ordered level."""
    if math.isinf(threshold):
        return threshold
    if not has_scale(feature):
        return level_argument(levels_of(feature)[math.floor(threshold)])
    if feature.kind in TIME_KINDS:
        return feature.reading.value_text(math.floor(threshold))
    return (
        int(threshold)
        if threshold % 1 == 0 and abs(threshold) < 1e15
        else feature.shortest(threshold)
    )


def at_argument(split: Split, before: Feature, feature: Feature) -> Any:
    """`split_node`'s argument for a split of a column that was read as `before`."""
    if split.levels:
        codes = dict(zip(before.levels, map(float, range(len(before.levels))), strict=True))
        goes_left = split.goes_left(np.array([codes.get(x, np.nan) for x in feature.levels]))
        return [level_argument(feature.levels[code]) for code in np.flatnonzero(goes_left)]
    threshold = split.threshold
    with np.errstate(over="ignore"):
        if float(feature.float_type(threshold)) > threshold:  # it would be read as that
            threshold = feature.at_most(threshold)
    return threshold_argument(before, threshold)
