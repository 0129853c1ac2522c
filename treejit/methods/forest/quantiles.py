"""Quantile regression forests (Meinshausen, 2006): each leaf keeps the targets it grew from."""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Floats, ThreadPool
from treejit.data import Dataset, Matrix
from treejit.methods.forest.neighbours import for_each_block, neighbours_of
from treejit.model import Model, Tree, apply
from treejit.model.kept_targets import KeptTargets
from treejit.model.sampler import Sampler


def keep_targets(
    trees: list[Tree], sampler: Sampler, data: Dataset, pool: ThreadPool
) -> list[Tree]:
    """A sampler's new trees, each with the targets of the rows that it drew."""
    distinct = np.unique(data.weighted_targets)
    codes = 2 * np.searchsorted(distinct, data.targets)
    keeping = []
    for tree, tree_number in zip(trees, sampler.tree_numbers, strict=True):
        rows, weights = sampler.sample(sampler.draw(tree_number), data)
        if weights is None:
            weights = np.ones(len(rows))
        leaf_starts = apply(tree, data.matrix, tree.row_starts(), pool)[rows]
        by_leaf = np.argsort(leaf_starts, kind="stable")
        kept = KeptTargets.of(distinct, codes[rows[by_leaf]], weights[by_leaf])
        keeping.append(replace(tree, kept=kept))
    return keeping


def quantiles_of(model: Model, matrix: Matrix, levels: Floats, pool: ThreadPool) -> Floats:
    """For each row and level, the least target whose cumulative share reaches that level."""
    neighbours = neighbours_of(model)
    quantiles = np.empty((matrix.n_rows, len(levels)))

    def find_quantiles(rows: slice, shares: Any) -> None:
        shares.sort_indices()
        # The rows' distributions lie end to end, so one cumulative sum serves them all.
        firsts = shares.indptr[:-1, None]
        lasts = shares.indptr[1:, None] - 1
        cumulative = np.concatenate([[0.0], shares.data.cumsum()])
        places = np.searchsorted(cumulative[1:], cumulative[firsts] + levels - 1e-9)
        codes = shares.indices[places.clip(firsts, lasts)]
        quantiles[rows] = neighbours.distinct[codes // 2]

    row_cells = min(neighbours.most_codes, len(neighbours.distinct))
    for_each_block(model, matrix, row_cells, find_quantiles, pool)
    return quantiles
