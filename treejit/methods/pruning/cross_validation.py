"""Choosing `ccp_alpha`: one tree is grown for each fold, and every alpha is scored from it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from treejit._jit import Floats, Indices, Ints, ThreadPool
from treejit.data import Dataset
from treejit.engine import Grower, Grown, Settings
from treejit.engine.criteria import Custom
from treejit.methods.observed import counts_at_leaves, observe, with_counts
from treejit.methods.pruning import cost_complexity
from treejit.methods.pruning.losses import POWERS, Loss, NodeLosses, loss_exponent
from treejit.model import LEAF, Output, Tree, apply
from treejit.model.custom_criterion import require_loss
from treejit.model.size_steps import step

Fold = tuple[Ints, Ints]
Grow = Callable[[Indices, Floats | None], Grown]  # from some rows and their weights


def make_folds(cv: Any, data: Dataset, codes: Ints | None, seed: int) -> list[Fold]:
    """The training and test rows of each fold, without those of no weight. `codes` are groups."""
    rows = np.arange(data.matrix.n_rows, dtype=np.int64)
    is_used = data.relative_weights > 0.0
    if isinstance(cv, int):
        rows = rows[is_used]
        codes = None if codes is None else codes[rows]
        labels = data.outputs[rows, 0] if data.n_classes else None
        cv = _shuffled(cv, labels, codes, len(rows), seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(check_cv(cv).split(rows[:, None], data.outputs[rows, 0], codes))
    folds = [(rows[train], rows[test]) for train, test in splits]
    folds = [(train[is_used[train]], test[is_used[test]]) for train, test in folds]
    if not (folds := [fold for fold in folds if all(map(len, fold))]):
        raise ValueError("cv gives no fold that has both training and test rows with weight.")
    return folds


def _shuffled(n_folds: int, labels: Any, groups: Any, n_rows: int, seed: int) -> Any:
    n_units = n_rows if groups is None else len(np.unique(groups))
    if n_units < 2:
        raise ValueError("Choosing ccp_alpha needs at least two rows, in two groups if given.")
    n_folds = min(n_folds, n_units)
    can_stratify = labels is not None and np.bincount(labels.astype(np.intp)).max() >= n_folds
    kind = GroupKFold if groups is not None else StratifiedKFold if can_stratify else KFold
    return kind(n_folds, shuffle=True, random_state=seed % 2**32)


def grow_and_prune(
    grower: Grower,
    grow: Grow,
    output: Output,
    alpha: float | str,
    folds: list[Fold],
    pool: ThreadPool,
) -> tuple[Tree, dict[str, Any]]:
    """The tree of all the rows, pruned as `ccp_alpha` says, and the `fit_info` of that."""
    if isinstance(alpha, str) and isinstance(grower.criterion, Custom):
        require_loss(grower.criterion.functions, f"ccp_alpha={alpha!r}")
    grown = grow(*grower.data.sample())
    data = grower.data
    if isinstance(alpha, str):
        validation = _CrossValidation(grower, grow, output, folds, pool)
        tree, fit_info = validation.to_best_size(grown.tree, alpha)
        fit_info = grower.settings.fit_info(0.0) | fit_info
        fit_info["size_steps"] = [
            step("grown", grown.tree.n_leaves, grower.settings.size_limits()),
            step("cross-validated", tree.n_leaves, alpha),
        ]
    else:
        tree, fit_info = pruned_at(grown.tree, grower.settings, alpha)
    return observe(tree, data, pool, grown.rows), fit_info


def pruned_at(grown: Tree, settings: Settings, alpha: float) -> tuple[Tree, dict[str, Any]]:
    """A tree that has just been grown, pruned at a given `ccp_alpha`; and its `fit_info`."""
    tree = cost_complexity.at_alpha(grown, alpha)
    steps = [step("grown", grown.n_leaves, settings.size_limits())]
    if alpha:
        steps.append(step("pruned at a price", tree.n_leaves, float(alpha)))
    return tree, settings.fit_info(alpha) | {"ccp_alpha": float(alpha), "size_steps": steps}


class _CrossValidation:
    """A tree for each fold, with that fold's test rows in it."""

    def __init__(
        self, grower: Grower, grow: Grow, output: Output, folds: list[Fold], pool: ThreadPool
    ) -> None:
        data = grower.data
        criterion = grower.criterion
        loss: Loss = criterion.held_out_loss
        targets = data.targets
        exponent = loss_exponent(data.weighted_targets, data.n_classes)
        self._weights = data.relative_weights
        if isinstance(criterion, Custom):
            loss = criterion.functions
            targets = criterion.outputs
            exponent = 0
        elif output.has_costs:
            loss = "cost"
            self._weights = data.without_class_weights().relative_weights
        self._name = loss if isinstance(loss, str) else criterion.held_out_loss
        self._loss_exponent = exponent * POWERS.get(self._name, 0)
        self._alpha_exponent = exponent * criterion.power
        self._tested = np.concatenate([test for _, test in folds])
        self._folds = []
        for train, test in folds:
            tree = grow(*data.sample_of(train)).tree
            leaves = apply(tree, data.matrix, None, pool)
            if loss == "cost" and data.observed_weights is not None:
                rows = leaves[train], data.outputs[train], data.observed_weights[train]
                tree = with_counts(tree, counts_at_leaves(tree, *rows))
            tested = leaves[test], targets[test], self._weights[test]
            alphas = cost_complexity.collapse_alphas(tree, self._alpha_exponent)
            self._folds.append((NodeLosses(tree, output, loss, tested, exponent), alphas))

    def to_best_size(self, tree: Tree, rule: str) -> tuple[Tree, dict[str, Any]]:
        """The subtree that "cv" or "1se" chooses, and the `fit_info` of that choice."""
        alphas = cost_complexity.collapse_alphas(tree, self._alpha_exponent)
        path = cost_complexity.path_of(tree, alphas)
        # As in rpart, each tree of the path stands for the geometric middle of its range of alphas.
        roots = np.sqrt(path["ccp_alphas"])
        probes = np.append(roots[:-1] * roots[1:], np.inf)
        mean, error = self._losses(probes, None)
        rounding = 1e-12 * abs(mean[-1])
        chosen = least = np.flatnonzero(mean <= mean.min() + rounding)[-1]
        # Every size is tested on the same rows, so most of the noise cancels in a difference.
        paired_error = self._losses(probes, probes[least])[1]
        paired_error[least] = 0.0
        if rule == "1se":
            chosen = np.flatnonzero(mean <= mean[least] + paired_error + rounding)[-1]
        tree = tree.collapsed(tree.split_nodes[alphas <= path["ccp_alphas"][chosen]])
        if self._name not in ("cost", "loss"):  # which alone can be negative, but for rounding
            mean = np.maximum(mean, 0.0)
        losses = {"mean_loss": mean, "std_error": error, "paired_error": paired_error}
        with np.errstate(over="ignore"):
            path["ccp_alphas"] = np.ldexp(path["ccp_alphas"], self._alpha_exponent)
            path |= {name: np.ldexp(values, self._loss_exponent) for name, values in losses.items()}
        path["ccp_alphas"][1:] = np.maximum(path["ccp_alphas"][1:], np.finfo(float).tiny)
        sizing = f"sized by {len(self._folds)}-fold cross-validation"
        if rule == "1se":
            sizing += " (1-SE rule)"
        alpha = float(path["ccp_alphas"][chosen])
        return tree, {
            "ccp_alpha": alpha,
            "cv_results": path,
            "cv_loss": self._name,
            "sizing": sizing,
        }

    def _losses(self, probes: Floats, baseline: float | None) -> tuple[Floats, Floats]:
        """The mean loss at each alpha, less any at the `baseline` alpha, and its standard error."""
        sums = np.zeros((3, len(probes)))
        for losses, alphas in self._folds:
            nodes = None if baseline is None else _leaves_at(losses.tree, alphas, baseline)
            sums += _pruned_losses(probes, losses.tree, alphas, losses.by_node(nodes))
        return _mean_and_error(sums, self._weights, self._tested)


def _leaves_at(tree: Tree, alphas: Floats, probe: float) -> Ints:
    """The nodes that are leaves once a tree, with these `collapse_alphas`, is pruned at `probe`."""
    is_end = tree.left == LEAF
    is_end[tree.split_nodes] = alphas <= probe
    is_reached = np.append(True, ~is_end[tree.parent[1:]])
    return np.flatnonzero(is_end & is_reached)


def _mean_and_error(sums: Floats, weights: Floats, tested: Ints) -> tuple[Floats, Floats]:
    """The weighted mean loss m, and its standard error: sqrt(sum of w² (loss - m)²) / sum of w.

    A row that several folds test tells no more for that, so it counts once in the sample's size.
    """
    each = weights[tested]
    distinct = weights[np.unique(tested)]
    mean = sums[0] / each.sum()
    variance = (sums[2] - 2.0 * mean * sums[1]) / (each @ each) + mean * mean
    return mean, np.sqrt(np.maximum(variance, 0.0) * (distinct @ distinct)) / distinct.sum()


def _pruned_losses(probes: Floats, tree: Tree, alphas: Floats, sums: Floats) -> Floats:
    """The nodes' `sums`, added over the leaves of the tree pruned at each of the rising probes."""
    changes = sums[:, 1::2] + sums[:, 2::2] - sums[:, tree.split_nodes]
    first_without = np.searchsorted(probes, alphas)
    by_probe = np.array([np.bincount(first_without, c, len(probes) + 1) for c in changes])
    return sums[:, :1] + by_probe[:, :0:-1].cumsum(axis=1)[:, ::-1]
