"""What would change a row's prediction. Each leaf is a box, so every way there can be listed."""

import numbers
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Flags, Floats
from treejit.data import Schema
from treejit.data.messages import examples, plain, quote, suggestion
from treejit.explain.needs import Needs
from treejit.explain.suggestions import MISSING, suggest
from treejit.model import Model, Tree
from treejit.model.conditions import Condition, Rule, leaf_rules

_COLUMNS = "option", "node", "feature", "value", "needs", "suggestion"


class _Option(NamedTuple):
    """One way for a row to reach a wanted leaf. Options sort best first, by their fields."""

    n_changes: int
    n_gaps: int  # the changes that make a value missing
    minus_weight: float  # of the leaf, so that a larger leaf comes first
    leaf: int
    changes: list[tuple[Needs, Any]]  # each column that must change, and a value for it


def what_if(
    model: Model,
    cells: list[Any],
    coded: Floats,
    exposure: Floats | None,
    to: Any,
    fixed: Collection[int],
    n: int,
) -> pd.DataFrame:
    """Return the best `n` ways to change a row so that its prediction is the class or range `to`.

    `cells` holds the row as the user gave it, and `coded` the row as the tree reads it. The
    columns at the positions in `fixed` must not change.
    """
    units = 1.0 if exposure is None else float(exposure[0])
    is_wanted = np.zeros(model.tree.node_count, np.bool_)
    is_wanted[model.tree.leaf_nodes] = _wanted_leaves(model, units, to)
    unmet_by_leaf = _unmet_needs(model, coded, is_wanted, fixed)
    options = _best_options(model, cells, coded, unmet_by_leaf, n)

    lines = []
    for number, option in enumerate(options, 1):
        for needs, suggested in option.changes:
            name = needs.main.feature.name
            current = cells[needs.main.position]
            lines.append((number, option.leaf, name, current, needs.text, suggested))
    table = pd.DataFrame(lines, columns=_COLUMNS, dtype=object)
    table = table.astype({"option": np.int64, "node": np.int64})
    predicted = model.leaves.predicted_at(table["node"])
    if exposure is not None:
        predicted = predicted * units
    return table.assign(prediction=model.leaves.decode(predicted))


def _wanted_leaves(model: Model, units: float, to: Any) -> Flags:
    """Return whether each leaf predicts the class `to`, or a number in the range `to`."""
    labels = model.target.labels
    leaves = model.tree.leaf_nodes
    if labels and plain(to) in labels:
        return model.leaves.predicted_at(leaves)[:, 0] == labels.index(plain(to))
    is_pair = isinstance(to, tuple | list) and len(to) == 2
    if is_pair and all(end is None or isinstance(end, numbers.Real) for end in to):
        low = -np.inf if to[0] is None else to[0]
        high = np.inf if to[1] is None else to[1]
        if low <= high:
            values = model.tree.value_of(leaves, model.ranking_column) * units
            return (low <= values) & (values <= high)
    allowed = "a range (low, high)"
    if labels:
        allowed = f"one of the classes {examples(labels, 10)}, or {allowed}"
    raise ValueError(f"to must be {allowed}, not {quote(to)}{suggestion(to, labels)}.")


def _unmet_needs(
    model: Model, coded: Floats, is_wanted: Flags, fixed: Collection[int]
) -> dict[int, list[list[Condition]]]:
    """Return, for each wanted leaf that a row is free to reach, the columns that must change.

    Each column is given as all the leaf's conditions on it, even those that the row meets.
    """
    schema = model.schema
    unmet_by_leaf = {}
    for leaf, rule in leaf_rules(model.tree, schema):
        if not is_wanted[leaf]:
            continue
        failed = [i for i, condition in rule.items() if not condition.holds(coded[i])]
        columns = dict.fromkeys(schema.column_of[i] for i in failed)
        if columns.keys().isdisjoint(fixed):
            unmet_by_leaf[leaf] = [_conditions_on(schema, column, rule) for column in columns]
    return unmet_by_leaf


def _conditions_on(schema: Schema, column: int, rule: Rule) -> list[Condition]:
    """Return a rule's conditions on the features of one column."""
    return [rule[position] for position in schema.features_of(column) if position in rule]


def _best_options(
    model: Model,
    cells: list[Any],
    coded: Floats,
    unmet_by_leaf: dict[int, list[list[Condition]]],
    n: int,
) -> list[_Option]:
    """Return the best `n` options, best first; none if the row is at a wanted leaf already."""
    tree = model.tree
    options: list[_Option] = []
    nearest_first = sorted(unmet_by_leaf, key=lambda leaf: (len(unmet_by_leaf[leaf]), leaf))
    for leaf in nearest_first:
        unmet = unmet_by_leaf[leaf]
        if not unmet:
            return []
        if len(options) >= n and len(unmet) > options[-1].n_changes:
            break  # this leaf and all later ones would rank below the options so far
        changes = []
        for conditions in unmet:
            needs = Needs(model.schema, conditions)
            column = needs.main.position
            seen = {each.position: _training_values(tree, leaf, each) for each in conditions}
            if column not in seen:  # so the column's values in any other branch will serve
                seen[column] = _values_at_thresholds(tree, column)
            changes.append((needs, suggest(needs, cells[column], coded[column], seen)))
        if all(value is not None for _, value in changes):
            n_gaps = sum(value is MISSING for _, value in changes)
            options.append(_Option(len(unmet), n_gaps, -tree.observed_weight[leaf], leaf, changes))
    return sorted(options)[:n]


def _training_values(tree: Tree, leaf: int, condition: Condition) -> list[float]:
    """Return values that training rows had in a condition's feature, on the way to a leaf.

    From the last split up, they are the levels that went this way, or the value next to the
    threshold on this side.
    """
    seen: list[float] = []
    for node in reversed(tree.path_to(leaf)[1:]):
        parent = tree.parent[node]
        side = 0 if node == tree.left[parent] else 1
        if tree.feature[parent] != condition.position:
            continue
        if condition.feature.reading.splits_by_subset:
            seen += tree.level_sides(parent)[side].tolist()
        elif tree.neighbours is not None and not np.isnan(tree.neighbours[parent, side]):
            seen.append(float(tree.neighbours[parent, side]))
    return seen


def _values_at_thresholds(tree: Tree, position: int) -> list[float]:
    """Return the training values that lie next to any of a feature's thresholds."""
    if tree.neighbours is None:
        return []
    values = tree.neighbours[tree.feature == position]
    return values[np.isfinite(values)].tolist()
