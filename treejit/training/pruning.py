"""Making a tree smaller: by the price of a leaf, by a number of leaves, or by held-out loss."""

from typing import Any

import numpy as np

from treejit.data.dataset import Dataset
from treejit.kernels import pruning as kernels
from treejit.kernels.layout import NONE, Floats, Ints
from treejit.kernels.threads import Team
from treejit.kernels.traversal import cap_by_ancestors
from treejit.model.prediction import look_up
from treejit.model.tree import Tree

CLASS_LOSSES = {
    "brier": kernels.BRIER_LOSS,
    "misclassification": kernels.ERROR_LOSS,
    "log_loss": kernels.LOG_LOSS,
}
NUMBER_LOSSES = {"squared_error": kernels.SQUARED_LOSS, "absolute_error": kernels.ABSOLUTE_LOSS}
_LOSSES = CLASS_LOSSES | NUMBER_LOSSES
_SAME_ALPHA = 1e-9  # alphas this close, relatively, differ only by rounding


def _no_links(tree: Tree) -> Ints:
    return np.full((tree.node_count, 2), NONE, np.int64)


def _strengths(tree: Tree) -> Floats:
    gains, sizes, strengths = np.zeros((3, tree.node_count))
    gains[tree.inner] = tree.gains
    kernels.rate_splits(tree.left.astype(np.int64), gains, _no_links(tree), sizes, strengths)
    return strengths


def strongest_splits(tree: Tree, n_splits: int, root: int = 0) -> Ints:
    """The splits under `root` that cost-complexity pruning keeps longest; parents come first."""
    order = np.full(min(n_splits, len(tree.below(root)) // 2), root, np.int64)
    kernels.order_splits(tree.left.astype(np.int64), _strengths(tree), _no_links(tree), order)
    return order


def collapse_alphas(tree: Tree, exponent: int = 0) -> Floats:
    """The least alpha that removes each of the inner nodes' splits, in units of 2 ** `exponent`."""
    strengths = _strengths(tree)
    cap_by_ancestors(tree.parent.copy(), strengths)
    distinct, places = np.unique(strengths[tree.inner], return_inverse=True)
    distinct[1:][distinct[1:] <= distinct[:-1] * (1.0 + _SAME_ALPHA)] = 0.0
    with np.errstate(over="ignore"):
        alphas = np.ldexp(np.maximum.accumulate(distinct), tree.impurity_exponent - exponent)
    return np.maximum(alphas, np.finfo(float).tiny)[places]  # alpha 0 keeps even a useless split


def path_of(tree: Tree, alphas: Floats) -> dict[str, Any]:
    """The nested trees that rising alphas give, from `collapse_alphas`."""
    distinct, places, counts = np.unique(alphas, return_inverse=True, return_counts=True)
    costs = np.concatenate([[tree.cost[tree.leaves].sum()], np.bincount(places, tree.gains)])
    with np.errstate(over="ignore"):
        impurities = np.ldexp(costs.cumsum(), tree.impurity_exponent)
    return {
        "ccp_alphas": np.concatenate([[0.0], distinct]),
        "impurities": impurities,
        "n_leaves": tree.n_leaves - np.concatenate([[0], counts.cumsum()]),
    }


def at_alpha(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree with the least impurity plus `alpha` for each leaf."""
    if not alpha:
        return tree
    return tree.collapsed(tree.inner[collapse_alphas(tree) <= alpha * (1.0 + _SAME_ALPHA / 8)])


def to_size(tree: Tree, n_leaves: int) -> Tree:
    """The subtree of the strongest splits. At a size on the pruning path, it is the path's tree."""
    is_dropped = np.ones(tree.node_count, np.bool_)
    is_dropped[strongest_splits(tree, n_leaves - 1)] = False
    return tree.collapsed(is_dropped)


def usual_loss(criterion: str, is_classes: int) -> str:
    """The loss that a tree grown by this criterion is pruned by."""
    return "brier" if is_classes else criterion if criterion in NUMBER_LOSSES else "squared_error"


def loss_exponent(targets: Floats, is_classes: int) -> int:
    """Dividing targets by 2 to this power keeps even the squares of their losses finite."""
    return 0 if is_classes else int(np.frexp(np.abs(targets).max())[1])


def node_losses(
    tree: Tree, leaves: Ints, targets: Floats, weights: Floats, loss: str, exponent: int = 0
) -> Floats:
    """The rows' sums of w x loss, w² x loss and w² x loss², if each node were a leaf."""
    values, sums = np.ldexp(tree.value, -exponent), np.zeros((3, tree.node_count))
    summaries = (values**2).sum(axis=2) if loss == "brier" else values.argmax(axis=2).astype(float)
    rows = leaves, np.ldexp(targets.reshape(len(leaves), -1), -exponent, order="C"), weights
    kernels.add_losses(tree.parent.copy(), values, summaries, _LOSSES[loss], rows, sums)
    return sums


def _least_loss(tree: Tree, leaves: Ints, targets: Floats, weights: Floats, loss: str) -> Tree:
    exponent = loss_exponent(np.append(targets, tree.value[0]), loss in CLASS_LOSSES)
    losses = node_losses(tree, leaves, targets, weights, loss, exponent)[0]
    is_useless = np.zeros(tree.node_count, np.bool_)
    kernels.mark_useless(tree.left.astype(np.int64), losses, is_useless)
    return tree.collapsed(is_useless)


def on_held_out(tree: Tree, data: Dataset, loss: str, team: Team) -> Tree:
    """The smallest of the subtrees with the least loss on `data`."""
    rows = look_up(tree, data.matrix, None, team), data.targets, data.relative_weights
    return _least_loss(tree, *rows, loss)


def without_redundant(tree: Tree, is_classes: bool) -> Tree:
    """The smallest subtree that predicts the same for every row."""
    leaves = tree.leaves  # stand in for rows, each with its own prediction as its target
    values = tree.value[leaves]
    answers = values.argmax(axis=2).astype(float) if is_classes else values[:, :, 0]
    loss = "misclassification" if is_classes else "squared_error"
    return _least_loss(tree, leaves, answers, np.ones(len(leaves)), loss)
