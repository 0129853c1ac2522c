"""Quantile regression forests (Meinshausen, 2006): each leaf keeps the targets it grew from."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from treejit._jit import Floats, ThreadPool
from treejit.data import Dataset, Matrix
from treejit.model import LEAF, Model, Tree, apply
from treejit.model.prediction import apply_all
from treejit.model.records import KeptTargets
from treejit.model.sampler import Sampler

_TARGETS_AT_A_TIME = 5_000_000


class _LeafDistributions(NamedTuple):
    """The distribution of the training targets in every leaf of a forest."""

    distinct_targets: Floats  # in rising order
    shares: Any  # a sparse matrix, shaped (the nodes of all the trees, distinct targets)


_distributions: weakref.WeakKeyDictionary[Model, _LeafDistributions] = weakref.WeakKeyDictionary()


def keep_targets(
    model: Model, earlier: KeptTargets | None, sampler: Sampler, data: Dataset, pool: ThreadPool
) -> KeptTargets:
    """The kept targets of a forest's earlier trees, and then those of a sampler's new trees."""
    targets = [] if earlier is None else [earlier.targets]
    weights = [] if earlier is None else [earlier.weights]
    for tree_number in sampler.tree_numbers:
        rows, row_weights = sampler.sample(sampler.draw(tree_number), data)
        row_leaves = apply(model, data.matrix, None, pool, index=tree_number)[rows]
        by_leaf = np.argsort(row_leaves, kind="stable")
        targets.append(data.targets[rows[by_leaf]])
        weights.append(np.ones(len(rows)) if row_weights is None else row_weights[by_leaf])
    return KeptTargets(np.concatenate(targets), np.concatenate(weights))


def kept_targets_of(model: Model, kept: KeptTargets, trees: Sequence[Tree]) -> KeptTargets:
    """The part of a forest's kept targets that belongs to some of its trees."""
    ranges = {}
    start = 0
    for tree in model.trees:
        stop = start + int(tree.n_rows[0])
        ranges[tree] = slice(start, stop)
        start = stop
    targets = np.concatenate([kept.targets[ranges[tree]] for tree in trees])
    weights = np.concatenate([kept.weights[ranges[tree]] for tree in trees])
    return KeptTargets(targets, weights)


def quantiles_of(
    model: Model, kept: KeptTargets, matrix: Matrix, levels: Floats, pool: ThreadPool
) -> Floats:
    """For each row and level, the least target whose cumulative share reaches that level."""
    if model not in _distributions:
        _distributions[model] = _leaf_distributions(model, kept)
    distinct_targets, leaf_shares = _distributions[model]
    n_trees = len(model.trees)
    roots = np.cumsum([0, *(tree.node_count for tree in model.trees)], dtype=np.int64)
    row_nodes = apply_all(model, matrix, pool) + roots[:-1]
    quantiles = np.empty((matrix.n_rows, len(levels)))

    def find_quantiles(start: int, stop: int) -> None:
        nodes = row_nodes[start:stop].ravel()
        row_starts = np.arange(0, len(nodes) + 1, n_trees, dtype=np.int64)
        reached = csr_matrix((np.ones(len(nodes)), nodes, row_starts), (stop - start, roots[-1]))
        shares = (reached @ leaf_shares).sorted_indices()
        # The rows' distributions lie end to end, so one cumulative sum serves them all.
        firsts = shares.indptr[:-1, None]
        lasts = shares.indptr[1:, None] - 1
        cumulative = np.concatenate([[0.0], (shares.data / n_trees).cumsum()])
        places = np.searchsorted(cumulative[1:], cumulative[firsts] + levels - 1e-9)
        quantiles[start:stop] = distinct_targets[shares.indices[places.clip(firsts, lasts)]]

    largest_leaves = [tree.n_rows[tree.leaf_nodes].max().item() for tree in model.trees]
    targets_per_row = min(len(distinct_targets), sum(largest_leaves))
    block_rows = min(_TARGETS_AT_A_TIME // targets_per_row, 1_024)
    pool.share_range(find_quantiles, matrix.n_rows, block_rows)
    return quantiles


def _leaf_distributions(model: Model, kept: KeptTargets) -> _LeafDistributions:
    distinct_targets, ranks = np.unique(kept.targets, return_inverse=True)
    leaf_sizes = [np.where(tree.left == LEAF, tree.n_rows, 0) for tree in model.trees]
    sizes = np.concatenate(leaf_sizes, dtype=np.int64)
    node_weights = np.concatenate([tree.weight for tree in model.trees])
    shares = kept.weights / node_weights.repeat(sizes)
    starts = np.concatenate([[0], sizes.cumsum()])
    shape = len(sizes), len(distinct_targets)
    return _LeafDistributions(distinct_targets, csr_matrix((shares, ranks, starts), shape))
