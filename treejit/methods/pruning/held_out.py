"""Pruning by the loss on rows that the tree has not seen, and of splits that change nothing."""

import numpy as np

from treejit._jit import Flags, Floats, Ints, ThreadPool, kernel
from treejit.data import Dataset
from treejit.methods.pruning.losses import Loss, NodeLosses, loss_exponent
from treejit.model import Output, Tree, apply
from treejit.model.custom_criterion import CustomCriterion, row_statistics


@kernel
def mark_useless(left: Ints, losses: Floats, is_useless: Flags) -> None:
    """Mark the nodes that do as well alone as with any splits below. `losses` is overwritten."""
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            below = losses[left[node]] + losses[left[node] + 1]
            is_useless[node] = losses[node] <= below + 1e-12 * abs(below)
            losses[node] = min(losses[node], below)


def least_loss(tree: Tree, output: Output, data: Dataset, loss: Loss, pool: ThreadPool) -> Tree:
    """The smallest of the subtrees with the least loss on `data`."""
    if loss == "poisson" and min(data.weighted_targets.min(), tree.value.min()) < 0.0:
        raise ValueError("loss='poisson' needs y and predictions that are never negative.")
    if loss == "cost" and output.has_costs:
        data = data.without_class_weights()
    targets = data.targets
    exponent = 0
    if isinstance(loss, CustomCriterion):
        targets = row_statistics(loss, targets, data.weights)
    elif not data.n_classes:
        exponent = loss_exponent(np.append(data.weighted_targets, tree.value[0]), False)
    rows = apply(tree, data.matrix, None, pool), targets, data.relative_weights
    losses = NodeLosses(tree, output, loss, rows, exponent).by_node()[0]
    is_useless = np.zeros(tree.node_count, np.bool_)
    mark_useless(tree.left.astype(np.int64), losses, is_useless)
    return tree.collapsed(is_useless & ~tree.is_protected)


def without_redundant(tree: Tree, output: Output) -> Tree:
    """The smallest subtree that predicts the same for every row."""
    codes = output.codes_at(output.deciding(tree), range(tree.node_count))
    changes = np.zeros(tree.node_count)
    is_unlike_parent = (codes[1:] != codes[tree.parent[1:]]).any(axis=1)
    changes[tree.split_nodes] = is_unlike_parent[::2] | is_unlike_parent[1::2]
    return tree.collapsed((tree.sums_below(changes) == 0.0) & ~tree.is_protected)
