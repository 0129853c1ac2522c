"""A split that a person chooses, wholly or in part.

`split_node` may be given a column, a threshold or levels (`at`), and a side for missing values.
Whatever it is not given is chosen to suit the node's rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import SERIAL, Flags, Floats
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
    """Return the best split of a node's rows that fits what is given. None means not given."""
    if position is not None and at is not None:
        feature = schema.features[position]
        split = read_split(feature, position, at, missing_left)
        return _with_missing_side(here, feature, split)
    best = _best_split(here, schema, position)
    if missing_left is None:
        return best
    return _best_with_missing(here, best, missing_left)


def read_split(feature: Feature, position: int, at: Any, missing_left: bool | None) -> Split:
    """Return the split that `at` describes.

    Its `saw_missing` says whether the side of missing values was given too.
    """
    is_side_given = missing_left is not None
    if not feature.reading.splits_by_subset:
        return Split(position, read_threshold(feature, at), bool(missing_left), is_side_given)

    left_codes, lists_missing = read_levels(feature, at)
    if lists_missing:
        if missing_left is False:
            raise ValueError("at sends missing values left, but missing='right'. Leave one out.")
        missing_left = True
        is_side_given = True
    entries = []  # as in `Tree.levels`
    for code in range(len(feature.levels)):
        entries.append(2 * code + 1 if code in left_codes else 2 * code)
    return Split(position, np.nan, bool(missing_left), is_side_given, tuple(entries))


def _best_split(here: NodeRows, schema: Schema, position: int | None) -> Split:
    """Return the best split on one column or on any, within the limits on leaves if possible."""
    best = here.best(position) or here.without_limits().best(position)
    if best is not None:
        return best.split

    subject = "No column" if position is None else f"No split on {quote(schema.names[position])}"
    if not np.ptp(here.data.outputs[here.rows], axis=0).any():
        cause = "they all have the same y. To split them anyway, give on and at"
    elif position is not None and len(np.unique(here.values(position))) == 1:
        cause = "they all have the same value of it"
    else:
        cause = "each has an empty side, breaks monotonic_cst, or is ruled out by the criterion"
    raise ValueError(f"{subject} parts the {count(len(here.rows), 'row')} at this node: {cause}.")


def _best_with_missing(here: NodeRows, best: Split, missing_left: bool) -> Split:
    """Return the best split on the column of `best` that sends missing values to a given side."""
    split = replace(best, missing_left=missing_left, saw_missing=True)
    if not best.saw_missing or best.missing_left == missing_left:
        return split
    if best.levels:  # the same two sets, on swapped sides
        entries = tuple(entry ^ 1 for entry in best.levels)
        return replace(split, levels=entries, unlisted_left=not best.unlisted_left)

    values = here.values(best.feature)
    distinct = np.unique(values[~np.isnan(values)])
    direction = here.direction(best.feature)
    for rows in (here, here.without_limits()):
        cuts = rows.cuts(values, distinct, missing_left, direction)
        if cuts.is_allowed.any():
            place = np.where(cuts.is_allowed, cuts.gains, -np.inf).argmax()
            next_value = distinct[place + 1] if place + 1 < len(distinct) else np.nan
            return split.between(distinct[place], next_value)
    raise ValueError("No threshold parts the rows at this node with missing values on that side.")


def _with_missing_side(here: NodeRows, feature: Feature, split: Split) -> Split:
    """Return a given split with missing values on the better side, unless theirs was given.

    Raises ValueError if the split leaves a side empty.
    """
    values = here.values(split.feature)
    is_missing = np.isnan(values)
    goes_left = split.goes_left(values)
    is_side_settled = split.saw_missing or split.threshold == np.inf
    settled_go_left = goes_left if is_side_settled else goes_left[~is_missing]
    if not settled_go_left.any():
        raise ValueError(_empty_side_message(feature, values, "left"))
    if settled_go_left.all():
        raise ValueError(_empty_side_message(feature, values, "right"))
    weights = here.data.relative_weights[here.rows]
    if split.levels:  # an unseen level joins the side whose levels weigh more
        is_listed = values < len(split.levels)
        left_weight = weights[is_listed & goes_left].sum()
        right_weight = weights[is_listed & ~goes_left].sum()
        split = replace(split, unlisted_left=bool(is_heavier(left_weight, right_weight)))
        goes_left = split.goes_left(values)
    if is_side_settled:
        return split

    if is_missing.any():
        missing_left = _is_left_better(here, split.feature, goes_left, is_missing)
        return replace(split, missing_left=missing_left, saw_missing=True)
    is_left_heavier = is_heavier(weights[goes_left].sum(), weights[~goes_left].sum())
    return replace(split, missing_left=bool(is_left_heavier))


def _is_left_better(here: NodeRows, position: int, goes_left: Flags, is_missing: Flags) -> bool:
    """Return whether missing values do better on the left of a split. A tie sends them right."""
    # Give the left rows 0, the missing 1 and the right 2. A cut at 0 then sends the missing right,
    # and a cut at 1 sends them left.
    groups = np.where(goes_left, 0.0, 2.0)
    groups[is_missing] = 1.0
    cuts = here.without_limits().cuts(groups, np.array([0.0, 1.0]), False, here.direction(position))
    is_right_allowed, is_left_allowed = cuts.is_allowed
    if is_left_allowed != is_right_allowed:
        return bool(is_left_allowed)
    right_gain, left_gain = cuts.gains
    return bool(left_gain - cuts.tolerance > right_gain)


def _empty_side_message(feature: Feature, values: Floats, side: str) -> str:
    """Say that a split leaves a side empty, and what values the node does hold."""
    present = values[~np.isnan(values)]
    levels = levels_of(feature)
    if len(present) == 0:
        contents = "is always missing"
    elif levels:
        present_levels = [levels[int(code)] for code in np.unique(present)]
        contents = f"holds only {words.level_list(present_levels, 8)}"
        if feature.kind != "category":
            contents += ", and at is the last level that goes left"
    else:
        low = words.bound_text(feature, Bound(float(present.min()), 6))
        high = words.bound_text(feature, Bound(float(present.max()), 6))
        contents = f"runs from {low} to {high}"
    message = (
        f"That split leaves its {side} side empty: in the {count(len(values), 'row')} at this "
        f"node, {quote(feature.name)} {contents}."
    )
    if 0 < len(present) < len(values):
        message += f" To send just the missing values there, set missing to {side!r}."
    return message


def check_sides(here: NodeRows, model: Model, split: Split, keeps_order: bool) -> None:
    """Raise ValueError if the criterion forbids a side of a split.

    With `keeps_order`, a split that breaks a monotonic constraint is refused too.
    """
    direction = here.direction(split.feature) if keeps_order else 0
    if direction == 0 and here.criterion.is_cost_positive:
        return

    # Fit the split alone, on a table in which only the node's rows have weight.
    rows, row_weights = here.sample
    weights = np.zeros(here.data.matrix.n_rows)
    weights[rows] = 1.0 if row_weights is None else row_weights
    data = replace(here.data, weights=weights, observed_weights=None)
    stump = refit(with_split(one_leaf(), 0, split, 0), data, here.limits, SERIAL, warns=False)
    if stump.n_leaves == 1:
        raise ValueError("The criterion forbids that split: one side has an infinite cost.")

    left, right = stump.observed[1:, 0, -1]
    rounding = 1e-12 * max(abs(left), abs(right))
    if (right - left) * direction < -rounding:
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
