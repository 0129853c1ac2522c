"""Drift: how new rows spread over a tree's leaves, and how they turn out there."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Flags, Floats, Ints, Threads
from treejit.data import Dataset, Matrix, Table
from treejit.data.dataset import effective_size
from treejit.data.messages import warn
from treejit.explain import psi
from treejit.explain.held_out import RoutedRows
from treejit.explain.unseen import are_unseen, expected_unseen
from treejit.model import Model
from treejit.model.raw_predictions import row_leaves
from treejit.model.rows import never_met_gaps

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
    outcomes: Dataset | None  # if the targets are known yet


class _Novelty(NamedTuple):
    """The gaps, or the new levels, of one column."""

    psi: float
    is_new: Floats  # 1 for each such row


def drift_table(model: Model, rows: NewRows, threads: Threads) -> pd.DataFrame:
    """One line for each leaf, from left to right."""
    tree = model.tree
    if np.isnan(tree.observed_weight[0]):
        raise ValueError("This tree does not know its shares without class_weight. Refit it.")
    leaves_of_rows = row_leaves(model, rows.matrix, threads)
    leaf_nodes = tree.leaf_nodes[np.argsort(tree.row_starts()[tree.leaf_nodes])]
    weights = np.ones(len(leaves_of_rows)) if rows.weights is None else rows.weights
    has_weight = weights > 0.0

    def by_leaf(amounts: Any) -> Any:
        return np.bincount(leaves_of_rows, amounts, tree.node_count)[leaf_nodes]

    lacks_weights = model.targets[0].is_weighted and not rows.has_sample_weight
    if lacks_weights:  # so rows are compared with rows
        training_weights = tree.n_rows.astype(np.float64)
        counted = has_weight.astype(np.float64)
    else:
        training_weights = tree.observed_weight
        counted = weights / weights.max()
    expected_shares = training_weights[leaf_nodes] / training_weights[0]
    shares = by_leaf(counted) / counted.sum()
    n_effective = effective_size(counted)
    sizes = psi.Sizes(tree.n_rows[0] * n_effective / np.count_nonzero(counted), n_effective)
    terms = psi.by_leaf(expected_shares, shares, sizes)
    # Gaps and new levels go to leaves where other rows belong, and may leave every share as it was.
    novelty = _greatest_novelty(model, rows, has_weight)
    if novelty.psi > terms.sum():
        terms += (novelty.psi - terms.sum()) * by_leaf(novelty.is_new) / novelty.is_new.sum()

    columns = {
        "n": by_leaf(has_weight).astype(np.int64),
        "expected_share": expected_shares,
        "share": shares,
        "psi": terms,
    }
    if rows.outcomes is not None:
        routed = RoutedRows(model, replace(rows.outcomes, matrix=rows.matrix), leaves_of_rows)
        columns |= _outcome_columns(routed, leaf_nodes)
        if lacks_weights:
            columns["expected"] = np.full(len(leaf_nodes), np.nan)
            warn([_WEIGHTED])
    return pd.DataFrame(columns, pd.Index(leaf_nodes, name="node"))


def _outcome_columns(routed: RoutedRows, leaf_nodes: Ints) -> dict[str, Any]:
    """What the training rows lead one to expect at some leaves, and what the new rows give."""
    leaves = routed.model.leaves
    shown = leaves.shown_at(leaf_nodes)
    estimate = routed.estimate_by_leaf()
    columns = leaves.shown_labels(shown) if leaves.common_column is None else {}
    if leaves.tree.is_cross_fitted.any():  # a level's own rows flatter what was observed
        expected = leaves.tree.without_class_weights([0]).value_of(leaf_nodes, shown)
    else:
        expected = leaves.tree.value_of(leaf_nodes, shown, is_observed=True)
    return columns | {
        "expected": expected,
        "observed": estimate.value[leaf_nodes],
        "low": estimate.low[leaf_nodes],
        "high": estimate.high[leaf_nodes],
    }


def _greatest_novelty(model: Model, rows: NewRows, has_weight: Flags) -> _Novelty:
    """Of the columns in use, the gaps or new levels that bring the greatest PSI."""
    greatest = _Novelty(0.0, np.zeros(0))
    if rows.table.sparse is not None:
        return greatest
    tree = model.tree
    schema = model.schema
    n_training = int(tree.n_rows[0])
    n_new = int(has_weight.sum())
    positions = schema.locate(rows.table, "the model", [])
    n_gaps = rows.matrix.count_missing(np.flatnonzero(has_weight), model.used_columns)
    for column, has_gaps in zip(model.used_columns, n_gaps > 0, strict=True):
        feature = schema.features[column]
        if not (has_gaps or feature.levels):
            continue
        (values,) = rows.matrix.take(None, [column])
        is_unseen = are_unseen(feature, rows.table.column(positions[column]), values) & has_weight
        is_missing = np.isnan(values) & ~is_unseen & has_weight
        # Each kind has its rows, the share to expect, and the rows that this share rests on.
        kinds = [(is_unseen, expected_unseen(feature, n_training), n_training)]
        if schema.gaps is not None:
            kinds.append((is_missing, schema.gaps.shares[column], schema.gaps.n_rows))
        elif never_met_gaps(model, column):
            kinds.append((is_missing, 0.0, n_training))
        for is_new, expected_share, n_sampled in kinds:
            rise = psi.of_rise(expected_share, is_new.sum() / n_new, psi.Sizes(n_sampled, n_new))
            if rise > greatest.psi:
                greatest = _Novelty(rise, is_new.astype(np.float64))
    return greatest
