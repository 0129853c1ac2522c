"""What would change the answer. Each leaf is a box, so every way there can be listed."""

import numbers
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Flags, Floats
from treejit.data.messages import examples, plain, quote, suggestion
from treejit.explain.suggestions import MISSING, suggest
from treejit.model import Model, Tree, words
from treejit.model.conditions import Condition, leaf_rules

_COLUMNS = "option", "node", "feature", "value", "needs", "suggestion"


class _Option(NamedTuple):
    """Its first fields are those by which it is ranked."""

    n_changes: int
    n_gaps: int
    minus_weight: float
    leaf: int
    changes: list[tuple[Condition, Any]]


def what_if(
    model: Model,
    cells: list[Any],
    coded: Floats,
    exposure: Floats | None,
    to: Any,
    fixed: Collection[int],
    n: int,
) -> pd.DataFrame:
    """The best `n` ways for a row, given as it is and as the tree reads it."""
    tree = model.tree
    options = []
    units = 1.0 if exposure is None else float(exposure[0])
    is_wanted = np.zeros(tree.node_count, np.bool_)
    is_wanted[tree.leaf_nodes] = _wanted_leaves(model, units, to)
    for leaf, rule in leaf_rules(tree, model.schema):
        if not is_wanted[leaf]:
            continue
        unmet = [x for position, x in rule.items() if not x.holds(coded[position])]
        if not any(x.position in fixed for x in unmet):
            options.append((len(unmet), leaf, unmet))
    best: list[_Option] = []
    for n_changes, leaf, unmet in sorted(options):
        if len(best) >= n and n_changes > best[-1].n_changes:
            break
        if not unmet:  # the row is there already
            break
        changes = [(x, suggest(x, coded[x.position], _seen(tree, leaf, x))) for x in unmet]
        if all(value is not None for _, value in changes):
            n_gaps = sum(value is MISSING for _, value in changes)
            best.append(_Option(n_changes, n_gaps, -tree.observed_weight[leaf], leaf, changes))
    lines = [
        (number, leaf, x.feature.name, cells[x.position], words.describe(x), value)
        for number, (*_, leaf, changes) in enumerate(sorted(best)[:n], 1)
        for x, value in changes
    ]
    table = pd.DataFrame(lines, columns=_COLUMNS, dtype=object)
    table = table.astype({"option": np.int64, "node": np.int64})
    codes = model.leaves.predicted_at(table["node"])
    if exposure is not None:
        codes = codes * units
    return table.assign(prediction=model.leaves.decode(codes))


def _wanted_leaves(model: Model, units: float, to: Any) -> Flags:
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
    classes = f"one of the classes {examples(labels, 10)}, or " * bool(labels)
    raise ValueError(
        f"to must be {classes}a range (low, high), not {quote(to)}{suggestion(to, labels)}."
    )


def _seen(tree: Tree, leaf: int, condition: Condition) -> list[float]:
    """Values of a condition's column that training rows had, at the splits on the way to a leaf.

    They are the levels that went this way, from the last split up, or the values next to each
    threshold on this side.
    """
    seen: list[float] = []
    for node in reversed(tree.path_to(leaf)[1:]):
        parent = tree.parent[node]
        side = 1 - node % 2
        if tree.feature[parent] != condition.position:
            continue
        if condition.feature.kind == "category":
            seen += tree.level_sides(parent)[side].tolist()
        elif tree.neighbours is not None and not np.isnan(tree.neighbours[parent, side]):
            seen.append(float(tree.neighbours[parent, side]))
    return seen
