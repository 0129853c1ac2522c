"""Choosing `ccp_alpha`: each fold grows one tree, from which every alpha is scored."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Ints, ThreadPool
from treejit.data import Dataset, Matrix
from treejit.engine import Grower
from treejit.methods.observed import counts_at_leaves, with_counts
from treejit.methods.pruning import cost_complexity
from treejit.methods.pruning.folds import Fold
from treejit.methods.pruning.node_losses import NodeLosses, loss_exponent, weights_for
from treejit.model import LEAF, Model, Tree, apply
from treejit.model.prediction import row_router
from treejit.model.records import CrossValidation, SizeStep

#: Grows a tree on a fold's training rows. Gives also the whole table, as that tree must read it.
Grow = Callable[[Ints], tuple[Tree, Matrix]]


class _FoldTree(NamedTuple):
    """The tree of one fold's training rows."""

    losses: NodeLosses  # of the fold's test rows
    first_probe_without: Ints  # by split: the first of the probes that prunes the split away


def prune_by_cross_validation(
    model: Model, rule: str, folds: list[Fold], grower: Grower, grow: Grow, pool: ThreadPool
) -> Model:
    """A model whose tree has just been grown, pruned to the size that "cv" or "1se" chooses."""
    data = grower.data
    tree = model.tree
    loss = model.leaves.loss
    # Losses and alphas are in units of a power of two, which keeps them finite for any y.
    exponent = loss_exponent(loss, data.weighted_targets)
    alpha_exponent = exponent * grower.criterion.power

    alphas = cost_complexity.collapse_alphas(tree, alpha_exponent)
    path = cost_complexity.path_of(tree, alphas)
    # As in rpart, each tree of the path stands for the geometric middle of its range of alphas.
    roots = np.sqrt(path["ccp_alphas"])
    probes = np.append(roots[:-1] * roots[1:], np.inf)
    tests = _FoldTests(model, data, folds, grow, pool, exponent, alpha_exponent, probes)
    mean_loss, std_error = tests.mean_losses()

    # The path runs from the largest tree to the smallest, so the last of equals is the smallest.
    rounding = 1e-12 * abs(mean_loss[-1])
    best = np.flatnonzero(mean_loss <= mean_loss.min() + rounding)[-1]
    # Every size is tested on the same rows, so most of the noise cancels in a difference.
    _, paired_error = tests.mean_losses(baseline_probe=best)
    paired_error[best] = 0.0
    chosen = best
    if rule == "1se":
        chosen = np.flatnonzero(mean_loss <= mean_loss[best] + paired_error + rounding)[-1]
    tree = tree.collapsed(tree.split_nodes[alphas <= path["ccp_alphas"][chosen]])

    if not loss.can_be_negative:
        mean_loss = np.maximum(mean_loss, 0.0)  # which only rounding could have made negative
    with np.errstate(over="ignore"):
        path["ccp_alphas"] = np.ldexp(path["ccp_alphas"], alpha_exponent)
        path["mean_loss"] = np.ldexp(mean_loss, exponent * loss.power)
        path["std_error"] = np.ldexp(std_error, exponent * loss.power)
        path["paired_error"] = np.ldexp(paired_error, exponent * loss.power)
    path["ccp_alphas"][1:] = np.maximum(path["ccp_alphas"][1:], np.finfo(float).tiny)

    sizing = f"sized by {len(folds)}-fold cross-validation"
    if rule == "1se":
        sizing += " (1-SE rule)"
    origin = model.origin.after(SizeStep("cross-validated", tree.n_leaves, rule))
    return replace(
        model,
        trees=(tree,),
        origin=replace(origin, sizing=sizing),
        ccp_alpha=float(path["ccp_alphas"][chosen]),
        cross_validation=CrossValidation(path, loss.name),
    )


class _FoldTests:
    """A tree for each fold, with that fold's test rows sent down the tree.

    The trees are tested as they would be if pruned at each of some rising alphas, the *probes*.
    """

    def __init__(
        self,
        model: Model,
        data: Dataset,
        folds: list[Fold],
        grow: Grow,
        pool: ThreadPool,
        exponent: int,
        alpha_exponent: int,
        probes: Floats,
    ) -> None:
        loss = model.leaves.loss
        outcomes = loss.outcomes(data)
        self._weights = weights_for(loss, data)
        all_test_rows = np.concatenate([fold.test_rows for fold in folds])
        self._n_tests = np.bincount(all_test_rows, minlength=len(self._weights))  # by row
        self._n_probes = len(probes)
        self._trees = []
        for training_rows, test_rows in folds:
            tree, matrix = grow(training_rows)
            if loss.uses_class_weight or data.observed_weights is None:
                row_leaves = np.empty(matrix.n_rows, np.int64)
                row_router(tree, matrix)(0, test_rows, row_leaves)
            else:
                row_leaves = apply(tree, matrix, None, pool)
                counts = counts_at_leaves(
                    tree,
                    row_leaves[training_rows],
                    data.outputs[training_rows],
                    data.observed_weights[training_rows],
                )
                tree = with_counts(tree, counts)  # so that its decisions can undo `class_weight`
            losses = NodeLosses(
                model.with_tree(tree).leaves,
                loss,
                row_leaves[test_rows],
                outcomes[test_rows],
                self._weights[test_rows],
                exponent,
            )
            alphas = cost_complexity.collapse_alphas(tree, alpha_exponent)
            self._trees.append(_FoldTree(losses, np.searchsorted(probes, alphas)))

    def mean_losses(self, baseline_probe: int | None = None) -> tuple[Floats, Floats]:
        """The mean test loss at each probe, and its standard error.

        Given the number of a `baseline_probe`, each row's loss at that probe is subtracted first.
        """
        sums = np.zeros((3, self._n_probes))
        for fold in self._trees:
            baseline_nodes = None if baseline_probe is None else _leaves_at(fold, baseline_probe)
            sums += _sums_when_pruned(fold, fold.losses.by_node(baseline_nodes), self._n_probes)
        return _mean_and_error(sums, self._weights, self._n_tests)


def _leaves_at(fold: _FoldTree, probe: int) -> Ints:
    """The nodes that are leaves once a fold's tree is pruned at the probe of some number."""
    tree = fold.losses.tree
    is_end = tree.left == LEAF
    is_end[tree.split_nodes] = fold.first_probe_without <= probe
    is_reached = np.append(True, ~is_end[tree.parent[1:]])
    return np.flatnonzero(is_end & is_reached)


def _sums_when_pruned(fold: _FoldTree, node_sums: Floats, n_probes: int) -> Floats:
    """The nodes' sums, added over the leaves that pruning at each probe leaves.

    That total is the root's sum, plus the change that each remaining split makes.
    """
    split_nodes = fold.losses.tree.split_nodes
    changes = node_sums[:, 1::2] + node_sums[:, 2::2] - node_sums[:, split_nodes]
    lost_at_probe = np.array(
        [np.bincount(fold.first_probe_without, change, n_probes + 1) for change in changes]
    )
    lost_at_later_probes = lost_at_probe[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return node_sums[:, :1] + lost_at_later_probes


def _mean_and_error(sums: Floats, weights: Floats, n_tests: Ints) -> tuple[Floats, Floats]:
    """The weighted mean loss m, and its standard error: sqrt(sum of w² (loss - m)²) / sum of w.

    A row that several folds test tells no more for that, so it counts once in the sample's size.
    """
    tested_weights = n_tests * weights
    distinct_weights = weights[n_tests > 0]
    mean = sums[0] / tested_weights.sum()
    variance = (sums[2] - 2.0 * mean * sums[1]) / (tested_weights @ weights) + mean * mean
    squared_weight = distinct_weights @ distinct_weights
    return mean, np.sqrt(np.maximum(variance, 0.0) * squared_weight) / distinct_weights.sum()
