"""Counting the classes at each node without `class_weight`, so that true rates can be shown."""

from dataclasses import replace

import numpy as np

from treejit.data.dataset import Dataset
from treejit.kernels.layout import Floats, Indices, Ints
from treejit.kernels.threads import Team
from treejit.kernels.traversal import add_to_ancestors
from treejit.model.prediction import look_up
from treejit.model.tree import Tree


def counts_at_leaves(tree: Tree, leaves: Ints, labels: Floats, weights: Floats) -> Floats:
    """The weight of each class at each leaf, shaped like `tree.value`, from (rows, outputs)."""
    _, n_outputs, n_classes = shape = tree.value.shape
    cells = (leaves[:, None] * n_outputs + np.arange(n_outputs)) * n_classes + labels.astype(
        np.intp
    )
    counts = np.bincount(cells.ravel(), weights.repeat(n_outputs), tree.value.size)
    return counts.astype(np.float64).reshape(shape)


def with_counts(tree: Tree, at_leaves: Floats) -> Tree:
    """The tree with these counts, and their sums at the inner nodes."""
    counts = np.array(at_leaves, np.float64)
    add_to_ancestors(tree.parent.copy(), counts.reshape(tree.node_count, -1))
    return replace(tree, class_counts=counts)


def observe(tree: Tree, data: Dataset, team: Team) -> Tree:
    """The tree with the counts of all the rows, if class weights applied to them."""
    if data.observed_weights is None:
        return tree
    leaves = look_up(tree, data.matrix, None, team)
    return with_counts(tree, counts_at_leaves(tree, leaves, data.outputs, data.observed_weights))


def observe_draw(tree: Tree, data: Dataset, rows: Indices, times: Floats, team: Team) -> Tree:
    """The same for rows that were drawn so many times, undoing what class weights did to that."""
    if data.observed_weights is not None and data.weights is not None:
        times = times * (data.observed_weights[rows] / data.weights[rows])
    if 8 * len(rows) < data.matrix.n_rows:  # the cost must follow the size of the draw
        leaves = look_up(tree, data.matrix.copied(rows), None, team)
    else:
        leaves = look_up(tree, data.matrix, None, team)[rows]
    return with_counts(tree, counts_at_leaves(tree, leaves, data.outputs[rows], times))
