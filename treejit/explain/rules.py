"""The leaves as a table of rules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.explain import intervals
from treejit.export.query import Query
from treejit.model import Model, words
from treejit.model.conditions import leaf_rules
from treejit.model.custom_criterion import CustomCriterion, row_statistics


class HeldOut(NamedTuple):
    """Rows that the tree has not seen."""

    leaves: Ints
    targets: Floats
    weights: Floats  # as they were given
    functions: CustomCriterion | None = None  # if only a user's criterion can read the targets
    gap_splits: Sequence[int] = ()  # where they have gaps, and the training rows had none


def rules_table(model: Model, held_out: HeldOut | None) -> pd.DataFrame:
    """One line for each leaf, from left to right."""
    if held_out is not None:
        model = model.showing_gaps_at(held_out.gap_splits)
    if len(model.targets) == 1:
        return _one_output(model, held_out)
    parts = []
    shared = ["rule", "query", "n", "share", "observed_share"]
    for i, output in enumerate(model.each_output):
        table = _one_output(output, held_out and held_out._replace(targets=held_out.targets[:, i]))
        parts.append(table.drop(columns=shared).add_suffix(f"_{output.target.name}"))
    return pd.concat([table[shared[:-1]], *parts, table[shared[-1:]]], axis=1)


def _one_output(model: Model, held_out: HeldOut | None) -> pd.DataFrame:
    tree = model.tree
    query = Query(model.schema)
    found = [(i, words.describe_rule(r), query.text(r)) for i, r in leaf_rules(tree, model.schema)]
    ids, texts, queries = zip(*found, strict=True)
    by_node = {"n": tree.n_rows.astype(np.int64), "share": tree.weight / tree.weight[0]}
    by_node |= _of_classes(model) if model.n_classes else _of_numbers(model)
    by_node["observed_share"] = tree.observed_weight / tree.observed_weight[0]
    if held_out is not None:
        by_node |= {f"held_out_{name}": x for name, x in held_out_by_node(model, held_out).items()}
    leaves = np.array(ids)
    columns = {"rule": texts, "query": queries} | {name: x[leaves] for name, x in by_node.items()}
    return pd.DataFrame(columns, index=pd.Index(leaves, name="node"))


def _unclipped(model: Model) -> Floats:
    """Each node's value before any constraint, as far as that is known."""
    tree = model.tree
    is_known = tree.unclipped is not None and not np.isnan(tree.unclipped[0, 0, 0])
    return np.asarray(tree.unclipped if is_known else tree.value)[:, 0]


def _of_numbers(model: Model) -> dict[str, Any]:
    columns = {"prediction": model.tree.value[:, 0, 0], model.statistic: _unclipped(model)[:, 0]}
    if model.spread is not None:
        columns["std" if model.statistic == "mean" else "deviation"] = model.spread
    if model.counts:
        columns |= model.counts._asdict() | {"rate": model.tree.observed[:, 0, 0]}
    return columns


def _of_classes(model: Model) -> dict[str, Any]:
    tree = model.tree
    target = model.target
    nodes = np.arange(tree.node_count, dtype=np.int64)
    focus = nodes, shown_at_leaves(model)
    columns = {"prediction": np.asarray(target.classes)[model.leaf_predictions]}
    columns["rate"] = _unclipped(model)[focus]
    columns |= {f"rate_{label}": tree.value[:, 0, k] for k, label in enumerate(target.labels)}
    columns["observed_rate"] = (observed := tree.observed[:, 0])[focus]
    return columns | {f"observed_rate_{x}": observed[:, k] for k, x in enumerate(target.labels)}


def shown_at_leaves(model: Model) -> Ints:
    """By node, the class whose rate each leaf shows; 0 at a split."""
    shown = np.zeros(model.tree.node_count, np.int64)
    shown[model.tree.leaf_nodes] = model.shown_classes(model.tree.leaf_nodes)
    return shown


def held_out_by_node(model: Model, held_out: HeldOut) -> dict[str, Any]:
    """The rows that end at each node: their number, and their rate or mean with its interval."""
    used: Any = slice(None) if held_out.weights.all() else held_out.weights > 0.0
    leaves, targets, weights = (
        x[used] for x in (held_out.leaves, held_out.targets, held_out.weights)
    )
    n_nodes = model.tree.node_count
    sizes = {"n": np.bincount(leaves, minlength=n_nodes)}
    if functions := held_out.functions:
        targets = row_statistics(functions, targets, weights)
    elif model.n_classes:
        targets = (targets == shown_at_leaves(model)[leaves]).astype(np.float64)
    found = sizes | intervals.estimates(model, leaves, n_nodes, targets, weights, functions)
    is_median = model.statistic == "median" and not functions
    return found | (intervals.medians(leaves, n_nodes, targets, weights) if is_median else {})


def comparable_columns(model: Model) -> list[str]:
    """Of those, the amount that stands beside the tree's own, and the ends of its interval."""
    if model.target.columns:
        return [model.statistic, "low", "high"]
    if model.statistic == "median":
        return ["median", "median_low", "median_high"]
    return ["rate" if model.n_classes else "mean", "low", "high"]
