"""A row's *neighbours* in a forest: the training rows that share its leaves.

Each tree gives the row one unit of weight, which the rows of its leaf share. The neighbours'
weighted targets give the row's quantiles, or its survival curve.
"""

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, vstack

from treejit._jit import SERIAL, Floats, Ints, ThreadPool
from treejit.data import Matrix
from treejit.model import LEAF, Model, Tree
from treejit.model.kept_targets import KeptTargets, coded_alike, weights_by_code
from treejit.model.prediction import apply_all

_CELLS_AT_A_TIME = 5_000_000
_MOST_ROWS_AT_A_TIME = 1_024


class Neighbours:
    """The distribution of the kept targets in every leaf of a forest."""

    def __init__(self, trees: tuple[Tree, ...]) -> None:
        records = coded_alike([tree.kept_targets for tree in trees])
        #: The values that the targets' codes stand for.
        self.distinct = records[0].distinct
        #: A sparse matrix, shaped (the nodes of all the trees, codes). Only leaves have entries.
        self._shares = vstack(list(map(_shares_by_node, trees, records)), "csr")
        self._node_shares = np.concatenate([tree.weight / tree.weight[0] for tree in trees])
        n_nodes = np.array([tree.node_count for tree in trees], np.int64)
        self._roots = n_nodes.cumsum() - n_nodes
        #: The most codes that one row's neighbours can have.
        self.most_codes = int(np.maximum.reduceat(np.diff(self._shares.indptr), self._roots).sum())

    @cached_property
    def overall_shares(self) -> Floats:
        """Each code's share of the weight of all the trees' rows."""
        weights = self._shares.T @ self._node_shares
        return weights / weights.sum()

    def pooled(self, row_leaves: Ints) -> Any:
        """Return a sparse matrix, shaped (rows, codes), given each row's leaf in each tree."""
        n_rows, n_trees = row_leaves.shape
        nodes = (row_leaves + self._roots).ravel()
        starts = np.arange(0, len(nodes) + 1, n_trees, dtype=np.int64)
        shape = n_rows, self._shares.shape[0]
        reached = csr_matrix((np.full(len(nodes), 1.0 / n_trees), nodes, starts), shape)
        return reached @ self._shares


_neighbours: weakref.WeakKeyDictionary[Model, Neighbours] = weakref.WeakKeyDictionary()


def neighbours_of(model: Model) -> Neighbours:
    """Return the `Neighbours` of a forest whose trees keep their targets. They are made once."""
    if model not in _neighbours:
        _neighbours[model] = Neighbours(model.trees)
    return _neighbours[model]


def for_each_block(
    model: Model,
    matrix: Matrix,
    row_cells: int,
    use: Callable[[slice, Any], None],
    pool: ThreadPool,
) -> None:
    """Call `use` with each block of a table's rows, and with those rows' pooled neighbours.

    A block is small enough for `use` to need `row_cells` numbers for each row.
    """
    neighbours = neighbours_of(model)

    def pool_range(start: int, stop: int) -> None:
        row_leaves = apply_all(model, matrix.rows(start, stop), SERIAL)
        use(slice(start, stop), neighbours.pooled(row_leaves))

    block_rows = min(max(_CELLS_AT_A_TIME // row_cells, 1), _MOST_ROWS_AT_A_TIME)
    pool.share_range(pool_range, matrix.n_rows, block_rows)


def _shares_by_node(tree: Tree, kept: KeptTargets) -> Any:
    """Return each code's share of each leaf's weight, in a sparse matrix shaped (nodes, codes)."""
    starts, lengths = tree.kept_runs
    shares = weights_by_code(kept, starts, np.where(tree.left == LEAF, lengths, 0))
    leaf_weights = shares @ np.ones(shares.shape[1])
    shares.data /= leaf_weights.repeat(np.diff(shares.indptr))
    return shares
