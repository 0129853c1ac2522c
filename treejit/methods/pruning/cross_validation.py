"""Choosing `ccp_alpha`: one tree is grown for each fold, and every alpha is scored from it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from treejit._jit import Floats, Indices, Ints, ThreadPool
from treejit.data import Dataset
from treejit.data.messages import warn
from treejit.engine import Grower, Grown
from treejit.engine.criteria import Custom
from treejit.engine.criteria.functions import require_loss
from treejit.methods.observed import observe
from treejit.methods.pruning import cost_complexity, held_out
from treejit.model import Tree, apply

Fold = tuple[Ints, Ints]
Grow = Callable[[Indices, Floats | None], Grown]  # from some rows and their weights

_ONE_LEAF = (
    'ccp_alpha="1se" gave one leaf, which predicts the same for every row. A tree of {:,} leaves '
    'has a lower held-out loss, though by less than a standard error. Use ccp_alpha="cv" for that '
    "one; plot_pruning shows the curve."
)


def make_folds(cv: Any, data: Dataset, codes: Ints | None, seed: int) -> list[Fold]:
    """The training and test rows of each fold, without those of no weight. `codes` are groups."""
    rows, is_used = np.arange(data.matrix.n_rows), data.relative_weights > 0.0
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
    can_stratify = labels is not None and np.bincount(labels.astype(int)).max() >= n_folds
    kind = GroupKFold if groups is not None else StratifiedKFold if can_stratify else KFold
    return kind(n_folds, shuffle=True, random_state=seed % 2**32)


def grow_and_prune(
    grower: Grower, grow: Grow, alpha: float | str, folds: list[Fold], pool: ThreadPool
) -> tuple[Tree, dict[str, Any]]:
    """The tree of all the rows, pruned as `ccp_alpha` says, and the `fit_info` of that."""
    if isinstance(alpha, str) and isinstance(grower.criterion, Custom):
        require_loss(grower.criterion.functions, f"ccp_alpha={alpha!r}")
    grown, data = grow(*grower.data.sample()), grower.data
    if isinstance(alpha, str):
        tree, fit_info = _to_best_size(grown.tree, grower, grow, folds, alpha, pool)
    else:
        tree = cost_complexity.at_alpha(grown.tree, alpha)
        fit_info = grower.settings.fit_info(alpha) | {"ccp_alpha": float(alpha)}
    return observe(tree, data, pool, grown.rows), fit_info


def _to_best_size(
    tree: Tree, grower: Grower, grow: Grow, folds: list[Fold], rule: str, pool: ThreadPool
) -> tuple[Tree, dict[str, Any]]:
    data = grower.data
    criterion = grower.criterion
    exponent = held_out.loss_exponent(data.targets, data.n_classes) * criterion.is_cost_positive
    loss = criterion.held_out_loss
    alpha_exponent = criterion.power * exponent
    alphas = cost_complexity.collapse_alphas(tree, alpha_exponent)
    path = cost_complexity.path_of(tree, alphas)
    # As in rpart, each tree of the path stands for the geometric middle of its range of alphas.
    roots = np.sqrt(path["ccp_alphas"])
    probes = np.append(roots[:-1] * roots[1:], np.inf)
    sums = np.zeros((3, len(probes)))
    for train, test in folds:
        grown = grow(*data.sample_of(train)).tree
        leaves, weights = apply(grown, data.matrix, None, pool)[test], data.relative_weights[test]
        if isinstance(criterion, Custom):
            statistics = criterion.outputs[test]
            losses = held_out.own_losses(grown, leaves, statistics, weights, criterion.functions)
        else:
            losses = held_out.node_losses(
                grown, leaves, data.targets[test], weights, loss, exponent
            )
        own_alphas = cost_complexity.collapse_alphas(grown, alpha_exponent)
        pruned = _pruned_losses(probes, grown, own_alphas, losses)
        sums += np.maximum(pruned, 0.0) if criterion.is_cost_positive else pruned
    tested = np.concatenate([test for _, test in folds])
    mean, error = _mean_and_error(sums, data.relative_weights, tested)

    best = np.flatnonzero(mean <= mean.min() + 1e-12 * abs(mean[-1]))[-1]
    if rule == "1se":
        least, best = best, np.flatnonzero(mean <= mean[best] + error[best])[-1]
        if path["n_leaves"][best] == 1 < path["n_leaves"][least]:
            warn([_ONE_LEAF.format(path["n_leaves"][least])])
    tree = tree.collapsed(tree.inner[alphas <= path["ccp_alphas"][best]])
    with np.errstate(over="ignore"):
        unit = exponent * held_out.POWERS.get(loss, 0)
        path["ccp_alphas"] = np.ldexp(path["ccp_alphas"], alpha_exponent)
        path |= {"mean_loss": np.ldexp(mean, unit), "std_error": np.ldexp(error, unit)}
    path["ccp_alphas"][1:] = np.maximum(path["ccp_alphas"][1:], np.finfo(float).tiny)
    how = f"{len(folds)}-fold cross-validation" + " (1-SE rule)" * (rule == "1se")
    fit_info = {"ccp_alpha": float(path["ccp_alphas"][best]), "cv_results": path}
    return tree, grower.settings.fit_info(0.0) | fit_info | {"sizing": f"sized by {how}"}


def _mean_and_error(sums: Floats, weights: Floats, tested: Ints) -> tuple[Floats, Floats]:
    """The weighted mean loss m, and its standard error: sqrt(sum of w² (loss - m)²) / sum of w.

    A row that several folds test tells no more for that, so it counts once in the sample's size.
    """
    each, distinct = weights[tested], weights[np.unique(tested)]
    mean = sums[0] / each.sum()
    variance = (sums[2] - 2.0 * mean * sums[1]) / (each @ each) + mean * mean
    return mean, np.sqrt(np.maximum(variance, 0.0) * (distinct @ distinct)) / distinct.sum()


def _pruned_losses(probes: Floats, tree: Tree, alphas: Floats, sums: Floats) -> Floats:
    """The nodes' `sums`, added over the leaves of the tree pruned at each of the rising probes."""
    changes = sums[:, 1::2] + sums[:, 2::2] - sums[:, tree.inner]
    first_without = np.searchsorted(probes, alphas)
    by_probe = np.array([np.bincount(first_without, c, len(probes) + 1) for c in changes])
    return sums[:, :1] + by_probe[:, :0:-1].cumsum(axis=1)[:, ::-1]
