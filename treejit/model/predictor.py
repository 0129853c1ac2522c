"""Packing trees into the form that the kernels of `traversal.py` read.

A `Tree` has one array for each field of a node. Prediction needs a few fields of one node at a
time, so a `Predictor` copies those side by side, into *packed nodes*. Each model's predictor is
made when the model first predicts.
"""

import weakref
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from treejit._jit import Ints, Records
from treejit._jit.arrays import address_of
from treejit.data import Matrix
from treejit.model.fitted import Model
from treejit.model.topology import LEAF
from treejit.model.traversal import (
    COMPACT_NODE,
    FEATURE_SHIFT,
    MISSING_RIGHT,
    PACKED_NODE,
    TREE_HEADER,
    UNLISTED_RIGHT,
    DescentWorkspace,
    PackedTrees,
)
from treejit.model.tree import Tree

BLOCK_ROWS = 1_024  # rows that descend a tree together
_BLOCK_BYTES = 2**15  # of copied rows: what the nearest cache holds
_MOST_FIRST_STEPS = 64
_NODES_AT_A_TIME = 2**14
_ALL_ROWS = np.empty(0, np.uint32)
_NO_COMPACT_NODES = np.empty(0, COMPACT_NODE)


class Predictor:
    """The packed nodes of some trees, and the workspaces in which rows descend them."""

    def __init__(self, trees: Sequence[Tree], used_features: list[int]) -> None:
        # The headers hold only the addresses of these arrays, so the arrays are kept alive here.
        self._value_arrays = [_value_arrays_of(tree) for tree in trees]
        self.packed = _pack_trees(trees, self._value_arrays)
        self.used_features = np.array(used_features or [0], np.int64)
        self._feature_bits = int(self.used_features[-1]).bit_length()

    @cached_property
    def _compact_nodes(self) -> Records:
        """The nodes in eight bytes each. Empty if they do not fit, or a split is on a subset."""
        nodes = self.packed.nodes
        roots = self.packed.headers["root"]
        tree_sizes = np.diff(roots, append=len(nodes))
        links_fit = int(tree_sizes.max()) << self._feature_bits <= 2**32
        if len(self.packed.levels) or not links_fit:
            return _NO_COMPACT_NODES
        compact = np.empty(len(nodes), COMPACT_NODE)
        with np.errstate(over="ignore"):
            compact["threshold"] = nodes["threshold"]
        left_in_tree = nodes["left"] - roots.astype(np.uint32).repeat(tree_sizes)
        features = nodes["test"] >> FEATURE_SHIFT
        compact["link"] = (left_in_tree << self._feature_bits) | features
        return compact

    def is_large(self, matrix: Matrix) -> bool:
        """Whether a table is dense, and has enough rows to repay a look at each column."""
        return type(matrix) is Matrix and matrix.n_rows > max(BLOCK_ROWS, len(matrix.columns))

    def new_workspace(self, matrix: Matrix, block_rows: int = BLOCK_ROWS) -> DescentWorkspace:
        """A workspace for one thread to send the rows of `matrix` down the trees.

        It offers the compact nodes if the table is large, and its used columns all have the same
        stride and the same type of float.
        """
        rows, nodes = np.empty((2, block_rows), np.uint32)
        if self.is_large(matrix):
            columns = matrix.columns.take(self.used_features)
            strides = columns["stride"]
            is_single = columns["is_single"]
            if (strides == strides[0]).all() and (is_single == is_single[0]).all():
                # A leaf reads feature 0 even if no split does, so every address must be valid.
                addresses = np.full(2**self._feature_bits, columns["address"][0], np.int64)
                addresses[self.used_features] = columns["address"]
                return DescentWorkspace(
                    rows,
                    nodes,
                    self._compact_nodes,
                    addresses,
                    int(strides[0]),
                    bool(is_single[0]),
                    _ALL_ROWS,
                )
        return DescentWorkspace(
            rows, nodes, _NO_COMPACT_NODES, np.zeros(1, np.int64), 0, False, _ALL_ROWS
        )

    def copy_by_row(self, matrix: Matrix) -> tuple[Matrix, DescentWorkspace]:
        """Copy the used columns row by row, so that a row's values share cache lines.

        Returns the matrix for the packed nodes to read, which keeps the copy alive, and a
        workspace that points at the copy.
        """
        is_compact = len(self._compact_nodes) > 0
        values = matrix.select(self.used_features).by_row(np.float32 if is_compact else np.float64)
        copy = matrix.select(np.arange(len(matrix.columns), dtype=np.int64))
        copy.put(self.used_features, values)
        rows_in_cache = _BLOCK_BYTES // values.strides[0]
        block_rows = min(max(rows_in_cache, BLOCK_ROWS // 4), BLOCK_ROWS)
        workspace = self.new_workspace(copy, block_rows)
        if is_compact:  # ties in float32 are settled by the user's original values
            copy.columns = matrix.columns
        return copy, workspace


_predictors: weakref.WeakKeyDictionary[Tree | Model, Predictor] = weakref.WeakKeyDictionary()


def predictor_of(owner: Tree | Model) -> Predictor:
    """The predictor of a tree, or of all a model's trees. It is kept while its owner lives."""
    if owner not in _predictors:
        trees = owner.trees if isinstance(owner, Model) else [owner]
        _predictors[owner] = Predictor(trees, owner.used_features)
    return _predictors[owner]


def _value_arrays_of(tree: Tree) -> tuple[np.ndarray, ...]:
    """The arrays that hold a tree's leaf values, in the order of the addresses in its header."""
    leaf_classes = tree.leaf_classes
    if leaf_classes:
        return leaf_classes.shares, leaf_classes.starts, leaf_classes.classes
    return (tree.value,)


def _pack_trees(trees: Sequence[Tree], value_arrays: list[tuple[np.ndarray, ...]]) -> PackedTrees:
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes], dtype=np.int64)
    headers = np.empty(len(trees), TREE_HEADER)
    nodes = np.empty(roots[-1], PACKED_NODE)
    # Small trees are packed several at a time, since the calls would cost more than the work.
    firsts = np.flatnonzero(np.diff(roots[:-1] // _NODES_AT_A_TIME, prepend=-1)).tolist()
    for first, stop in pairwise([*firsts, len(trees)]):
        _pack_nodes(trees[first:stop], roots[first : stop + 1], nodes[roots[first] : roots[stop]])
    for i, tree in enumerate(trees):
        addresses = [0, 0, 0]
        for k, array in enumerate(value_arrays[i]):
            addresses[k] = address_of(array)
        headers[i] = (roots[i], sizes[i], _first_steps(tree), *addresses)

    levels = np.concatenate([tree.levels for tree in trees])
    level_starts = [np.zeros(1, np.int64)]
    if len(levels):
        for tree in trees:
            level_starts.append(level_starts[-1][-1] + tree.level_starts[1:])
    return PackedTrees(headers, nodes, np.concatenate(level_starts), levels)


def _pack_nodes(trees: Sequence[Tree], roots: Ints, nodes: Records) -> None:
    """Write some trees' packed nodes. `roots` has each tree's start, and last the end."""

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    left = joined("left")
    is_leaf = left == LEAF
    ids = np.arange(roots[0], roots[-1], dtype=np.int64)
    sides = np.where(joined("missing_left"), 0, MISSING_RIGHT)
    sides |= np.where(joined("unlisted_left"), 0, UNLISTED_RIGHT)
    nodes["threshold"] = np.where(is_leaf, np.inf, joined("threshold"))
    nodes["left"] = np.where(is_leaf, ids, roots[:-1].repeat(np.diff(roots)) + left)
    nodes["test"] = np.where(is_leaf, 0, (joined("feature") << FEATURE_SHIFT) | sides)


def _first_steps(tree: Tree) -> int:
    """The mean depth of the training rows, made even because rows descend two steps at a time."""
    mean_depth = tree.n_rows.sum(dtype=np.int64) / tree.n_rows[0] - 1.0  # a path has one more node
    return 2 * round(min(mean_depth, _MOST_FIRST_STEPS) / 2)
