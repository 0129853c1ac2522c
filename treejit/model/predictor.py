"""Laying out trees, and rows, as prediction reads them. A model's layout is made once."""

import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from treejit._jit import Records
from treejit._jit.arrays import address_of
from treejit.data import Matrix
from treejit.model.fitted import Model
from treejit.model.topology import LEAF
from treejit.model.traversal import COMPACT_NODE, PACKED_NODE, ROUTED_TREE, PackedTrees, Scratch
from treejit.model.tree import Tree

BLOCK_ROWS = 1_024
_BLOCK_BYTES = 2**15  # of copied rows: what the nearest cache holds
_NO_STEPS = np.empty(0, COMPACT_NODE)


class Predictor:
    """Some trees, with what a step needs side by side."""

    def __init__(self, trees: Sequence[Tree], used_features: list[int]) -> None:
        self._values = [_values_of(tree) for tree in trees]  # which the routes point at
        self.routes = _make_routes(trees, self._values)
        self.used = np.array(used_features or [0], np.int64)
        self._n_bits = int(self.used[-1]).bit_length()

    @cached_property
    def _compact(self) -> Records:
        """The compact steps; or none, if they do not fit or some split is on a subset."""
        steps = self.routes.steps
        roots = self.routes.trees["root"]
        sizes = np.diff(roots, append=len(steps))
        if len(self.routes.levels) or int(sizes.max()) << self._n_bits > 2**32:
            return _NO_STEPS
        compact = np.empty(len(steps), COMPACT_NODE)
        left = steps["left"] - roots.astype(np.uint32).repeat(sizes)
        with np.errstate(over="ignore"):
            compact["threshold"] = steps["threshold"]
        compact["link"] = left << self._n_bits | steps["test"] >> 1
        return compact

    def is_large(self, matrix: Matrix) -> bool:
        """Whether a table is dense, and has enough rows to repay a look at each column."""
        return type(matrix) is Matrix and matrix.n_rows > max(BLOCK_ROWS, len(matrix.columns))

    def scratch_for(self, matrix: Matrix, block_rows: int = BLOCK_ROWS) -> Scratch:
        """One thread's. It has compact steps if the used columns of a large table lie alike."""
        rows, nodes = np.empty((2, block_rows), np.uint32)
        if self.is_large(matrix):
            columns = matrix.columns.take(self.used)
            strides = columns["stride"]
            is_single = columns["is_single"]
            if (strides == strides[0]).all() and (is_single == is_single[0]).all():
                addresses = np.full(2**self._n_bits, columns["address"][0], np.int64)
                addresses[self.used] = columns["address"]
                return Scratch(
                    rows, nodes, self._compact, addresses, int(strides[0]), bool(is_single[0])
                )
        return Scratch(rows, nodes, _NO_STEPS, np.zeros(1, np.int64), 0, False)

    def side_by_side(self, matrix: Matrix) -> tuple[Matrix, Scratch]:
        """Copy the used columns, so that a row's values share cache lines.

        Returns the matrix for exact steps, which keeps the copy alive, and the scratch.
        """
        is_compact = len(self._compact) > 0
        values = matrix.select(self.used).by_row(np.float32 if is_compact else np.float64)
        copy = matrix.select(np.arange(len(matrix.columns), dtype=np.int64))
        copy.put(self.used, values)
        block_rows = min(max(_BLOCK_BYTES // values.strides[0], BLOCK_ROWS // 4), BLOCK_ROWS)
        scratch = self.scratch_for(copy, block_rows)
        if is_compact:  # ties in float32 are settled by the user's own values
            copy.columns = matrix.columns
        return copy, scratch


_layouts: weakref.WeakKeyDictionary[Tree | Model, Predictor] = weakref.WeakKeyDictionary()


def predictor_of(owner: Tree | Model) -> Predictor:
    """That of a tree, or of all a model's."""
    if owner not in _layouts:
        trees = owner.trees if isinstance(owner, Model) else [owner]
        _layouts[owner] = Predictor(trees, owner.used_features)
    return _layouts[owner]


def _values_of(tree: Tree) -> tuple[np.ndarray, ...]:
    held = tree.leaf_classes
    return (held.shares, held.starts, held.classes) if held else (tree.value,)


def _make_routes(trees: Sequence[Tree], values: list[tuple[np.ndarray, ...]]) -> PackedTrees:
    roots = np.cumsum([0, *(tree.node_count for tree in trees)], dtype=np.int64)
    heads = np.empty(len(trees), ROUTED_TREE)
    all_steps = np.empty(roots[-1], PACKED_NODE)
    for i, tree in enumerate(trees):
        steps = all_steps[roots[i] : roots[i + 1]]
        is_leaf = tree.left == LEAF
        steps["threshold"] = np.where(is_leaf, np.inf, tree.threshold)
        steps["left"] = roots[i] + np.where(
            is_leaf, np.arange(len(steps), dtype=np.int64), tree.left
        )
        steps["test"] = np.where(is_leaf, 0, 2 * tree.feature + ~tree.missing_left)
        mean_depth = tree.n_rows[~is_leaf].sum(dtype=np.int64) / tree.n_rows[0]
        addresses = *map(address_of, values[i]), 0, 0
        heads[i] = roots[i], len(steps), 2 * round(min(mean_depth, 64) / 2), *addresses[:3]
    levels = np.concatenate([tree.levels for tree in trees])
    lengths = [np.diff(tree.level_starts) for tree in trees if len(levels)]
    return PackedTrees(
        heads, all_steps, np.concatenate([[0], *lengths]).cumsum(dtype=np.int64), levels
    )
