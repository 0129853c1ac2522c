"""A split that a person chooses, wholly or in part."""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import SERIAL, Floats
from treejit.data import Feature, Schema
from treejit.data.messages import count, quote
from treejit.data.thresholds import levels_of, read_levels, read_threshold
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.regrowing import refit
from treejit.methods.editing.structure import one_leaf, with_split
from treejit.model import Model, Split, words
from treejit.model.builder import is_heavier
from treejit.model.conditions import Bound


def choose_split(
    here: NodeRows, schema: Schema, position: int | None, at: Any, missing_left: bool | None
) -> Split:
    """The split of some rows that is given, or else the best that fits what is given."""
    if at is None or position is None:
        split = _best_split(here, schema, position)
        split = split if missing_left is None else _best_with_missing(here, split, missing_left)
    else:
        feature = schema.features[position]
        split = _with_missing_side(here, feature, read_split(feature, position, at, missing_left))
    return split


def read_split(feature: Feature, position: int, at: Any, missing_left: bool | None) -> Split:
    """The split that `at` describes. Its `saw_missing` says whether that side was given too."""
    if feature.kind != "category":
        threshold = read_threshold(feature, at)
        return Split(position, threshold, bool(missing_left), missing_left is not None)
    codes, has_missing = read_levels(feature, at)
    if has_missing and missing_left is False:
        raise ValueError("at sends missing values left, but missing='right'. Leave one out.")
    levels = tuple(2 * code + (code in codes) for code in range(len(feature.levels)))
    is_left = has_missing or bool(missing_left)
    return Split(position, np.nan, is_left, is_left or missing_left is not None, levels)


def _best_split(here: NodeRows, schema: Schema, position: int | None) -> Split:
    if found := here.best(position) or here.without_limits().best(position):
        return found.split
    subject = "No column" if position is None else f"No split on {quote(schema.names[position])}"
    if not np.ptp(here.data.outputs[here.rows], axis=0).any():
        cause = "they all have the same y. To split them anyway, give on and at"
    elif position is not None and len(np.unique(here.values(position))) == 1:
        cause = "they all have the same value of it"
    else:
        cause = "each has an empty side, breaks monotonic_cst, or is ruled out by the criterion"
    raise ValueError(f"{subject} parts the {count(len(here.rows), 'row')} at this node: {cause}.")


def _best_with_missing(here: NodeRows, best: Split, missing_left: bool) -> Split:
    """The best split on the same column that sends missing values to this side."""
    split = replace(best, missing_left=missing_left, saw_missing=True)
    if not best.saw_missing or best.missing_left == missing_left:
        return split
    if best.levels:
        return replace(split, levels=tuple(entry ^ 1 for entry in best.levels))
    values = here.values(best.feature)
    distinct = np.unique(values[~np.isnan(values)])
    for rows in here, here.without_limits():
        gains, is_allowed, _ = rows.cuts(
            values, distinct, missing_left, here.direction(best.feature)
        )
        if is_allowed.any():
            top = np.where(is_allowed, gains, -np.inf).argmax()
            return split.between(distinct[top], np.append(distinct, np.nan)[top + 1])
    raise ValueError("No threshold parts the rows at this node with missing values on that side.")


def _with_missing_side(here: NodeRows, feature: Feature, split: Split) -> Split:
    """The split with missing values on the better side, unless theirs was given."""
    values = here.values(split.feature)
    is_missing = np.isnan(values)
    goes_left = split.goes_left(values)
    is_settled = split.saw_missing or split.threshold == np.inf
    counted = goes_left if is_settled else goes_left[~is_missing]
    if counted.all() or not counted.any():
        raise ValueError(_on_empty_side(feature, values, "right" if counted.any() else "left"))
    if is_settled:
        return split
    if is_missing.any():
        sides = np.where(is_missing, 1.0, 2.0 * ~goes_left)  # so the cuts put them right, then left
        direction = here.direction(split.feature)
        cuts = here.without_limits().cuts(sides, np.array([0.0, 1.0]), False, direction)
        right, left = zip(cuts.is_allowed, cuts.gains - [0.0, cuts.tolerance], strict=True)
        return replace(split, missing_left=bool(left > right), saw_missing=True)
    weights = here.data.relative_weights[here.rows]
    is_left = is_heavier(weights[goes_left].sum(), weights[~goes_left].sum())
    return replace(split, missing_left=bool(is_left))


def _on_empty_side(feature: Feature, values: Floats, side: str) -> str:
    present = values[~np.isnan(values)]
    if not len(present):
        held = "is always missing"
    elif levels := levels_of(feature):
        held = f"holds only {words.level_list([levels[int(x)] for x in np.unique(present)], 8)}"
        held += ", and at is the last level that goes left" * (feature.kind != "category")
    else:
        ends = float(present.min()), float(present.max())
        low, high = (words.bound_text(feature, Bound(end, 6)) for end in ends)
        held = f"runs from {low} to {high}"
    remedy = f" To send just the missing values there, set missing to {side!r}."
    return (
        f"That split leaves its {side} side empty: in the {count(len(values), 'row')} at this "
        f"node, {quote(feature.name)} {held}.{remedy * (0 < len(present) < len(values))}"
    )


def check_sides(here: NodeRows, model: Model, split: Split, keeps_order: bool) -> None:
    """Raise ValueError if the criterion forbids a side; or perhaps, if a constraint is broken."""
    direction = here.direction(split.feature) * keeps_order
    if not direction and here.criterion.is_cost_positive:
        return
    weights = np.zeros(here.data.matrix.n_rows)
    weights[here.rows] = 1.0 if (own := here.sample[1]) is None else own
    data = replace(here.data, weights=weights, observed_weights=None)
    stump = refit(with_split(one_leaf(), 0, split, 0), data, here.limits, SERIAL, warns=False)
    if stump.n_leaves == 1:
        raise ValueError("The criterion forbids that split: one side has an infinite cost.")
    left, right = stump.observed[1:, 0, -1]
    if (right - left) * direction < -1e-12 * max(abs(left), abs(right)):
        feature = model.schema.features[split.feature]
        if model.target.positive == 0:  # the user's constraint concerns the first class
            left = 1.0 - left
            right = 1.0 - right
            direction = -direction
        way = "rise" if direction > 0 else "fall"
        raise ValueError(
            f"That split breaks monotonic_cst: predictions must {way} "
            f"with {quote(feature.name)}, but its sides give {words.number(left)} and then "
            f"{words.number(right)}."
        )
