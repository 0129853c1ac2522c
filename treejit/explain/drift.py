"""Drift: how new rows spread over a tree's leaves, and turn out there."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats, ThreadPool
from treejit.data import Matrix, Table
from treejit.data.messages import warn
from treejit.explain import psi
from treejit.explain.rules import HeldOut, comparable_columns, held_out_by_node, shown_at_leaves
from treejit.model import Model, apply
from treejit.model.custom_criterion import CustomCriterion

_WEIGHTED = (
    "The tree was fitted with weights, so it has no unweighted rates to expect, and `expected` is "
    "NaN. Pass sample_weight to compare the outcomes."
)


class NewRows(NamedTuple):
    """Rows to compare with the training rows, as they were given and as the tree reads them."""

    table: Table
    matrix: Matrix
    weights: Floats | None  # with any exposure
    has_sample_weight: bool


def drift_table(
    model: Model,
    rows: NewRows,
    targets: Floats | None,
    functions: CustomCriterion | None,
    pool: ThreadPool,
) -> pd.DataFrame:
    """One line for each leaf, from left to right."""
    tree = model.tree
    if np.isnan(tree.observed_weight[0]):
        raise ValueError("This tree does not know its shares without class_weight. Refit it.")
    leaves = apply(tree, rows.matrix, None, pool)
    order = tree.leaf_nodes[np.argsort(tree.row_starts()[tree.leaf_nodes])]
    weights = np.ones(len(leaves)) if rows.weights is None else rows.weights
    lacks_weights = model.targets[0].is_weighted and not rows.has_sample_weight
    before = tree.observed_weight
    counted = weights / weights.max()
    if lacks_weights:  # so rows are compared with rows
        before = tree.n_rows.astype(np.float64)
        counted = (weights > 0.0).astype(np.float64)

    def by_leaf(amounts: Any) -> Any:
        return np.bincount(leaves, amounts, tree.node_count)[order]

    expected = before[order] / before[0]
    shares = by_leaf(counted) / counted.sum()
    n_effective = counted.sum() ** 2 / (counted @ counted)  # Kish's
    n_used = np.count_nonzero(counted)
    sizes = psi.Sizes(tree.n_rows[0] * n_effective / n_used, n_effective)
    terms = psi.by_leaf(expected, shares, sizes)
    # Gaps and new levels go to leaves where other rows belong, and may leave every share as it was.
    column_psi, is_new = _newest_column(model, rows, weights > 0.0)
    if column_psi > terms.sum():
        terms += (column_psi - terms.sum()) * by_leaf(is_new) / is_new.sum()
    columns = {
        "n": by_leaf(weights > 0.0).astype(np.int64),
        "expected_share": expected,
        "share": shares,
        "psi": terms,
    }
    if targets is not None:
        found = held_out_by_node(model, HeldOut(leaves, targets, weights, functions))
        shown = shown_at_leaves(model)[order]
        if model.n_classes and model.target.event is None:
            columns["class"] = np.asarray(model.target.classes)[shown]
        columns["expected"] = tree.value_of(order, shown, is_observed=True)
        if lacks_weights:
            columns["expected"] = np.full(len(order), np.nan)
            warn([_WEIGHTED])
        own = (found[name][order] for name in comparable_columns(model))
        columns |= dict(zip(("observed", "low", "high"), own, strict=True))
    return pd.DataFrame(columns, pd.Index(order, name="node"))


def _newest_column(model: Model, rows: NewRows, has_weight: np.ndarray) -> tuple[float, Floats]:
    """The greatest PSI that a used column's gaps or new levels bring, and 1 for each such row."""
    tree = model.tree
    schema = model.schema
    n_before = int(tree.n_rows[0])
    n_now = int(has_weight.sum())
    positions = schema.locate(rows.table, "the model", [])
    found = [(0.0, np.zeros(0))]
    for i in model.used_features if rows.table.sparse is None else ():
        is_unread = np.isnan(rows.matrix.take(None, [i])[0]) & has_weight
        if not is_unread.any():
            continue
        is_missing = is_unread & rows.table.column(positions[i]).isna().to_numpy()
        # New levels are as likely as levels that were met just once, of which this is a bound.
        kinds = [(is_unread & ~is_missing, len(schema.features[i].levels) / n_before, n_before)]
        if schema.gaps is not None:
            kinds.append((is_missing, schema.gaps.shares[i], schema.gaps.n_rows))
        elif not tree.saw_missing[tree.feature == i].any():
            kinds.append((is_missing, 0.0, n_before))
        for is_new, expected, n_sampled in kinds:
            rise = psi.of_rise(expected, is_new.sum() / n_now, psi.Sizes(n_sampled, n_now))
            found.append((rise, is_new.astype(np.float64)))
        found = [max(found, key=lambda pair: pair[0])]
    return found[0]
