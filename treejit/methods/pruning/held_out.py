"""Pruning by the loss on rows that the tree has not seen."""

import math
from dataclasses import replace

import numpy as np

from treejit._jit import Flags, Floats, Ints, ThreadPool, helper, kernel
from treejit.data import Dataset
from treejit.engine.criteria.excess import deviance
from treejit.engine.criteria.functions import Functions, row_losses, row_statistics
from treejit.model import Output, Tree, apply

SQUARED_LOSS, ABSOLUTE_LOSS, DEVIANCE, BRIER_LOSS, COST, LOG_LOSS = range(6)
CLASS_LOSSES = {"brier": BRIER_LOSS, "misclassification": COST, "log_loss": LOG_LOSS, "cost": COST}
NUMBER_LOSSES = {
    "squared_error": SQUARED_LOSS,
    "absolute_error": ABSOLUTE_LOSS,
    "poisson": DEVIANCE,
}
#: A loss of numbers grows as this power of their scale.
POWERS = {"squared_error": 2, "absolute_error": 1, "poisson": 1}
_LOSSES = CLASS_LOSSES | NUMBER_LOSSES
Loss = str | Functions  # one of those names, or a criterion that has its own
PRUNING = "Pruning on held-out rows, or by cross-validation,"
_Rows = tuple[Ints, Floats, Floats]  # their leaves, targets and weights
_LEAST_SHARE = 2.0**-52  # keeps the log loss and the deviance finite


@helper
def _loss_of(value: Floats, summary: float, loss: int, target: float) -> float:
    if loss <= ABSOLUTE_LOSS:
        error = abs(value[0] - target)
        return error * error if loss == SQUARED_LOSS else error
    if loss == DEVIANCE:
        return 2.0 * deviance(target, max(value[0], _LEAST_SHARE))
    if loss == COST:  # a class that the model lacks is one more mistake
        return value[int(target)] if target >= 0.0 else 1.0
    share = value[int(target)] if target >= 0.0 else 0.0
    if loss == BRIER_LOSS:
        return max(1.0 - 2.0 * share + summary, 0.0)
    return -math.log(max(share, _LEAST_SHARE))


@kernel
def add_losses(
    parent: Ints, values: Floats, summaries: Floats, loss: int, rows: _Rows, sums: Floats
) -> None:
    """Add each row's w x loss, w² x loss and w² x loss² to every node above its leaf.

    `summaries` holds each node's sum of squared `values`. For COST, the `values` are what the
    node's prediction costs a row of each class.
    """
    leaves, targets, weights = rows
    for i in range(len(leaves)):
        node, n_outputs = leaves[i], targets.shape[1]
        while node >= 0:
            amount = 0.0
            for k in range(n_outputs):
                own = _loss_of(values[node, k], summaries[node, k], loss, targets[i, k])
                amount += own / n_outputs
            sums[0, node] += weights[i] * amount
            sums[1, node] += weights[i] * weights[i] * amount
            sums[2, node] += weights[i] * weights[i] * amount * amount
            node = parent[node]


@kernel
def mark_useless(left: Ints, losses: Floats, is_useless: Flags) -> None:
    """Mark the nodes that do as well alone as with any splits below. `losses` is overwritten."""
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            below = losses[left[node]] + losses[left[node] + 1]
            is_useless[node] = losses[node] <= below + 1e-12 * abs(below)
            losses[node] = min(losses[node], below)


def loss_exponent(targets: Floats, is_classes: int) -> int:
    """Dividing targets by 2 to this power keeps even the squares of their losses finite."""
    return 0 if is_classes else int(np.frexp(np.abs(targets).max())[1])


def node_losses(
    tree: Tree, leaves: Ints, targets: Floats, weights: Floats, loss: str, exponent: int
) -> Floats:
    """The rows' sums of w x loss, w² x loss and w² x loss², if each node were a leaf."""
    values, sums = np.ldexp(tree.value, -exponent), np.zeros((3, tree.node_count))
    summaries = (values**2).sum(axis=2)
    rows = leaves, np.ldexp(targets.reshape(len(leaves), -1), -exponent, order="C"), weights
    add_losses(tree.parent.copy(), values, summaries, _LOSSES[loss], rows, sums)
    return sums


def own_losses(
    tree: Tree, leaves: Ints, statistics: Floats, weights: Floats, functions: Functions
) -> Floats:
    """The same by the loss of a user's criterion, from the rows' statistics."""
    sums, rows = np.zeros((3, tree.node_count)), np.flatnonzero(weights)
    nodes = leaves[rows]
    while len(rows):
        losses = row_losses(functions, statistics[rows], tree.value[nodes, 0, 0], PRUNING)
        weighted = weights[rows] * losses
        for own, terms in zip(sums, (weighted, weights[rows] * weighted, weighted**2), strict=True):
            np.add.at(own, nodes, terms)
        rows, nodes = rows[nodes > 0], tree.parent[nodes[nodes > 0]]
    return sums


def _useless_nodes(tree: Tree, leaves: Ints, targets: Floats, weights: Floats, loss: Loss) -> Flags:
    if isinstance(loss, Functions):
        losses = own_losses(tree, leaves, row_statistics(loss, targets), weights, loss)[0]
    else:
        exponent = loss_exponent(np.append(targets, tree.value[0]), loss in CLASS_LOSSES)
        losses = node_losses(tree, leaves, targets, weights, loss, exponent)[0]
    is_useless = np.zeros(tree.node_count, np.bool_)
    mark_useless(tree.left.astype(np.int64), losses, is_useless)
    return is_useless & ~tree.is_protected


def least_loss(tree: Tree, output: Output, data: Dataset, loss: Loss, pool: ThreadPool) -> Tree:
    """The smallest of the subtrees with the least loss on `data`."""
    if loss == "poisson" and min(data.targets.min(), tree.value.min()) < 0.0:
        raise ValueError("loss='poisson' needs y and predictions that are never negative.")
    rows, judged = (apply(tree, data.matrix, None, pool), data.targets, data.relative_weights), tree
    if loss in ("misclassification", "cost"):
        codes = output.codes(output.votes(tree))
        costs = (codes[..., None] != np.arange(tree.max_n_classes)).astype(np.float64)
        for i, target in enumerate(output.targets):
            if loss == "cost" and target.costs:
                costs[:, i, : target.n_classes] = target.regrets.T[codes[:, i]]
        judged = replace(tree, stored_value=costs)
    return tree.collapsed(_useless_nodes(judged, *rows, loss))


def without_redundant(tree: Tree, output: Output) -> Tree:
    """The smallest subtree that predicts the same for every row."""
    codes = output.codes(output.votes(tree)).astype(np.float64)
    # The leaves stand in for rows, each with its own prediction as its target.
    rows = tree.leaves, codes[tree.leaves], np.ones(tree.n_leaves)
    as_numbers = replace(tree, stored_value=codes[..., None])
    return tree.collapsed(_useless_nodes(as_numbers, *rows, "squared_error"))
