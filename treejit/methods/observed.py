"""Counting the classes at each node without `class_weight`, so that true rates can be shown."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Floats, Indices, Ints, ThreadPool, kernel
from treejit.data import Dataset
from treejit.model import Tree, apply


def counts_at_leaves(tree: Tree, row_leaves: Ints, labels: Floats, weights: Floats) -> Floats:
    """The weight of each class at each leaf, shaped like `tree.value`.

    `labels` is shaped (rows, outputs).
    """
    shape = tree.value_shape
    _, n_outputs, n_classes = shape
    outputs = np.arange(n_outputs, dtype=np.int64)
    cells = (row_leaves[:, None] * n_outputs + outputs) * n_classes + labels.astype(np.intp)
    counts = np.bincount(cells.ravel(), weights.repeat(n_outputs), math.prod(shape))
    return counts.astype(np.float64).reshape(shape)


def with_counts(tree: Tree, leaf_counts: Floats) -> Tree:
    """A tree with these class counts at its leaves, and their sums at its splits."""
    return replace(tree, class_counts=tree.sums_below(leaf_counts))


def with_observed_counts(
    tree: Tree, data: Dataset, pool: ThreadPool, grown_rows: Indices | None = None
) -> Tree:
    """A tree with the class counts of all the rows, if class weights applied to those rows.

    `grown_rows` are the rows leaf by leaf, as the grower left them. They save a prediction, unless
    a class had no weight and so was left out.
    """
    weights = data.observed_weights
    if weights is None:
        return tree
    if grown_rows is not None and len(grown_rows) == np.count_nonzero(weights):
        rows = np.flatnonzero(weights)
        return _with_counts_of(tree, data, grown_rows, rows, weights[rows])
    row_leaves = apply(tree, data.matrix, None, pool)
    return with_counts(tree, counts_at_leaves(tree, row_leaves, data.outputs, weights))


def observe_draw(
    tree: Tree, data: Dataset, grown_rows: Indices, drawn_rows: Indices, weights: Floats
) -> Tree:
    """A forest's tree with the class counts of its draw, as they would be without class weights."""
    if data.observed_weights is not None and data.weights is not None:
        weights = weights * (data.observed_weights[drawn_rows] / data.weights[drawn_rows])
    return _with_counts_of(tree, data, grown_rows, drawn_rows, weights)


def _with_counts_of(
    tree: Tree, data: Dataset, grown_rows: Indices, rows: Any, weights: Floats
) -> Tree:
    row_leaves = leaves_of_grown_rows(tree, grown_rows, data.matrix.n_rows)
    return with_counts(tree, counts_at_leaves(tree, row_leaves[rows], data.outputs[rows], weights))


def leaves_of_grown_rows(tree: Tree, grown_rows: Indices, n_rows: int) -> Ints:
    """Each of a table's rows' leaf, given the tree's rows leaf by leaf. Other rows get the root."""
    row_leaves = np.zeros(n_rows, np.int64)
    _write_row_leaves(tree.leaf_nodes, tree.row_starts(), tree.n_rows, grown_rows, row_leaves)
    return row_leaves


@kernel
def _write_row_leaves(
    leaf_nodes: Ints, starts: Ints, n_rows: Any, grown_rows: Indices, row_leaves: Ints
) -> None:
    """Write each row's leaf, given the rows leaf by leaf and where each leaf's run starts."""
    for leaf in leaf_nodes:
        for row in grown_rows[starts[leaf] : starts[leaf] + n_rows[leaf]]:
            row_leaves[row] = leaf
