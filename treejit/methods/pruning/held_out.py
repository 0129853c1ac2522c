"""Pruning by the loss on rows that the tree has not seen, and of splits that change nothing."""

import numpy as np

from treejit._jit import Flags, Floats, Ints, ThreadPool, kernel
from treejit.data import Dataset
from treejit.methods.pruning.node_losses import NodeLosses, loss_exponent, weights_for
from treejit.model import Model, Tree, apply
from treejit.model.leaves import Loss


@kernel
def mark_useless(left: Ints, losses: Floats, is_useless: Flags) -> None:
    """Mark the nodes that do as well alone as with any splits below. `losses` is overwritten."""
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            loss_below = losses[left[node]] + losses[left[node] + 1]
            is_useless[node] = losses[node] <= loss_below + 1e-12 * abs(loss_below)
            losses[node] = min(losses[node], loss_below)


def least_loss(model: Model, data: Dataset, loss: Loss, pool: ThreadPool) -> Tree:
    """The smallest of the subtrees that have the least loss on some rows."""
    tree = model.tree
    loss.check(data, tree)
    exponent = loss_exponent(loss, np.append(data.weighted_targets, tree.value_at([0])))
    row_leaves = apply(tree, data.matrix, None, pool)
    weights = weights_for(loss, data)
    losses = NodeLosses(model.leaves, loss, row_leaves, loss.outcomes(data), weights, exponent)
    is_useless = np.zeros(tree.node_count, np.bool_)
    mark_useless(tree.left.astype(np.int64), losses.by_node()[0], is_useless)
    return tree.collapsed(is_useless & ~tree.is_protected)


def without_redundant(model: Model) -> Tree:
    """The smallest subtree that predicts the same as the whole tree for every row."""
    tree = model.tree
    codes = model.leaves.predicted_at(range(tree.node_count))
    differs_from_parent = (codes[1:] != codes[tree.parent[1:]]).any(axis=1)
    changes_prediction = np.zeros(tree.node_count)
    changes_prediction[tree.split_nodes] = differs_from_parent[::2] | differs_from_parent[1::2]
    is_redundant = tree.sums_below(changes_prediction) == 0.0
    return tree.collapsed(is_redundant & ~tree.is_protected)
