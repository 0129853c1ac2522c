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
    here: NodeRows, schema: Schema, positions: list[int] | None, at: Any, missing_left: bool | None
) -> Split:
    """Return the best split of a node's rows that fits what is given. None means not given.

    `positions` are some features of one column. With `at`, there is just one.
    """
    if positions is not None and at is not None:
        (position,) = positions
        feature = schema.features[position]
        split = read_split(feature, position, at, missing_left)
        split = with_unlisted_side(here, split)
        _refuse_empty_side(here, feature, split)
        return _with_missing_side(here, split)
    best = _best_split(here, schema, positions)
    if missing_left is None:
        return best
    best = _best_with_missing(here, best, missing_left)
    _refuse_empty_side(here, schema.features[best.feature], best)
    return best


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


def _best_split(here: NodeRows, schema: Schema, positions: list[int] | None) -> Split:
    """Return the best split on some features or on any, within the limits on leaves if possible."""
    for rows in (here, here.without_limits()):
        best = rows.best(None) if positions is None else None
        competitors = [best] if best else rows.competitors(among=positions)
        if competitors:
            return competitors[0].split

    subject = "No column"
    if positions is not None:
        subject = f"No split on {_subject(schema.features[positions[0]])}"
    if not np.ptp(here.data.outputs[here.rows], axis=0).any():
        cause = "they all have the same y. To split them anyway, give on and at"
    elif positions is not None and len(np.unique(here.by_rule.values(positions[0]))) == 1:
        cause = "they all have the same value of it"
    else:
        cause = "each has an empty side, breaks monotonic_cst, or is ruled out by the criterion"
    rows_here = count(len(here.by_rule.rows), "row")
    raise ValueError(f"{subject} parts the {rows_here} at this node: {cause}.")


def _subject(feature: Feature) -> str:
    """Return what a message calls a feature, such as "the weekday of 'opened'"."""
    name = quote(feature.name)
    title = feature.reading.title(name)
    return name if title == name else f"the {title}"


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


def _is_side_settled(split: Split) -> bool:
    """Return whether a given split leaves no choice of the side for missing values."""
    return split.saw_missing or split.threshold == np.inf


def _refuse_empty_side(here: NodeRows, feature: Feature, split: Split) -> None:
    """Raise ValueError if a given split leaves a side empty."""
    for reach in reversed(here.reaches):  # the rows that meet the node's rule come first
        values = reach.values(split.feature)
        goes_left = split.goes_left(values)
        if not _is_side_settled(split):
            goes_left = goes_left[~np.isnan(values)]
        if not goes_left.any():
            raise ValueError(_empty_side_message(feature, values, "left"))
        if goes_left.all():
            raise ValueError(_empty_side_message(feature, values, "right"))


def is_left_heavier(here: NodeRows, goes_left: Flags, goes_right: Flags) -> bool:
    """Return whether the node's rows that go left count as heavier than those that go right."""
    _, weights = here.sample
    if weights is None:
        return bool(is_heavier(float(goes_left.sum()), float(goes_right.sum())))
    weights = weights / weights.max(initial=0.0)  # so that no sum overflows
    return bool(is_heavier(weights[goes_left].sum(), weights[goes_right].sum()))


def with_unlisted_side(here: NodeRows, split: Split) -> Split:
    """Return a split of `read_split` with unseen levels on the side whose levels weigh more."""
    if not split.levels:
        return split
    values = here.values(split.feature)
    goes_left = split.goes_left(values)
    is_listed = values < len(split.levels)
    unlisted_left = is_left_heavier(here, is_listed & goes_left, is_listed & ~goes_left)
    return replace(split, unlisted_left=unlisted_left)


def _with_missing_side(here: NodeRows, split: Split) -> Split:
    """Return a given split with missing values on the better side, unless theirs was given."""
    if _is_side_settled(split):
        return split
    values = here.values(split.feature)
    is_missing = np.isnan(values)
    goes_left = split.goes_left(values)
    if is_missing.any():
        missing_left = _is_left_better(here, split.feature, goes_left, is_missing)
        return replace(split, missing_left=missing_left, saw_missing=True)
    return replace(split, missing_left=is_left_heavier(here, goes_left, ~goes_left))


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
    elif feature.scores:
        contents = f"has scores from {words.number(present.min())} to {words.number(present.max())}"
    elif levels:
        names = [*levels, "a level not seen at fit"]
        present_levels = [names[int(code)] for code in np.unique(present)]
        contents = f"holds only {words.level_list(present_levels, 8)}"
        if not feature.reading.splits_by_subset:
            contents += ", and at is the last level that goes left"
    else:
        low = words.bound_text(feature, Bound(float(present.min()), 6))
        high = words.bound_text(feature, Bound(float(present.max()), 6))
        contents = f"runs from {low} to {high}"
    message = (
        f"That split leaves its {side} side empty: in the {count(len(values), 'row')} at this "
        f"node, {_subject(feature)} {contents}."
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
