"""Drift: how new rows spread over a tree's leaves, and turn out there."""

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.engine.criteria.functions import Functions
from treejit.explain.rules import HeldOut, comparable_columns, held_out_by_node
from treejit.model import Model


def drift_table(
    model: Model,
    leaves: Ints,
    targets: Floats | None,
    weights: Floats | None,
    functions: Functions | None,
) -> pd.DataFrame:
    """One line for each leaf, from left to right."""
    tree = model.tree
    if np.isnan(tree.observed_weight[0]):
        raise ValueError("This tree does not know its shares without class_weight. Refit it.")
    # Rows that come without their exposure are compared with rows.
    before = tree.n_rows if weights is None and model.targets[0].is_rate else tree.observed_weight
    weights = np.ones(len(leaves)) if weights is None else weights
    sizes, masses = (np.bincount(leaves, x, tree.node_count) for x in (weights > 0.0, weights))
    expected, shares = before / before[0], masses / masses.sum()
    # An empty leaf counts as half a row, or as half its due if that is less.
    stand_in = np.minimum(0.5 / sizes.sum(), expected / 2)
    columns = {"n": sizes.astype(np.int64), "expected_share": expected, "share": shares}
    columns["psi"] = (shares - expected) * np.log(np.where(shares, shares, stand_in) / expected)
    if targets is not None:
        found = held_out_by_node(model, HeldOut(leaves, targets, weights, functions))
        shown = model.output.shown_class(tree.value[:, 0])
        if model.n_classes and model.target.event is None:
            columns["class"] = np.asarray(model.target.classes)[shown]
        columns["expected"] = tree.observed[np.arange(tree.node_count), 0, shown]
        own = (found[name] for name in comparable_columns(model))
        columns |= dict(zip(("observed", "low", "high"), own, strict=True))
    order = tree.leaves[np.argsort(tree.row_starts()[tree.leaves])]
    return pd.DataFrame({x: own[order] for x, own in columns.items()}, pd.Index(order, name="node"))
