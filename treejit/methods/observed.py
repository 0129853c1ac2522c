"""Counting the classes at each node without `class_weight`, so that true rates can be shown."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Floats, Indices, Ints, ThreadPool, kernel
from treejit.data import Dataset
from treejit.model import Tree, apply


def counts_at_leaves(tree: Tree, leaves: Ints, labels: Floats, weights: Floats) -> Floats:
    """The weight of each class at each leaf, shaped like `tree.value`, from (rows, outputs)."""
    _, n_outputs, n_classes = shape = tree.value_shape
    firsts = (leaves[:, None] * n_outputs + np.arange(n_outputs, dtype=np.int64)) * n_classes
    cells = firsts + labels.astype(np.intp)
    counts = np.bincount(cells.ravel(), weights.repeat(n_outputs), math.prod(shape))
    return counts.astype(np.float64).reshape(shape)


def with_counts(tree: Tree, at_leaves: Floats) -> Tree:
    """The tree with these counts, and their sums at the inner nodes."""
    return replace(tree, class_counts=tree.sums_below(at_leaves))


def observe(tree: Tree, data: Dataset, pool: ThreadPool, grown: Indices | None = None) -> Tree:
    """The tree with the counts of all the rows, if class weights applied to them.

    `grown`, its rows as the grower left them, saves a prediction unless a class had no weight.
    """
    if (weights := data.observed_weights) is None:
        return tree
    if grown is not None and len(grown) == np.count_nonzero(weights):
        rows = np.flatnonzero(weights)
        return _with_counts_of(tree, data, grown, rows, weights[rows])
    leaves = apply(tree, data.matrix, None, pool)
    return with_counts(tree, counts_at_leaves(tree, leaves, data.outputs, weights))


def observe_draw(tree: Tree, data: Dataset, grown: Indices, rows: Indices, times: Floats) -> Tree:
    """The same for rows that were drawn so many times, undoing what class weights did to that."""
    if data.observed_weights is not None and data.weights is not None:
        times = times * (data.observed_weights[rows] / data.weights[rows])
    return _with_counts_of(tree, data, grown, rows, times)


def _with_counts_of(tree: Tree, data: Dataset, grown: Indices, rows: Any, weights: Floats) -> Tree:
    leaves = np.empty(data.matrix.n_rows, np.int64)
    _label_rows(tree.leaf_nodes, tree.row_starts(), tree.n_rows, grown, leaves)
    return with_counts(tree, counts_at_leaves(tree, leaves[rows], data.outputs[rows], weights))


@kernel
def _label_rows(leaves: Ints, starts: Ints, n_rows: Any, rows: Indices, labels: Ints) -> None:
    for leaf in leaves:
        for row in rows[starts[leaf] : starts[leaf] + n_rows[leaf]]:
            labels[row] = leaf
