"""Packing trees into the form that the kernels of `traversal.py` read.

A `Tree` has one array for each field of a node. Prediction needs a few fields of one node at a
time, so a `Predictor` copies those side by side, into *packed nodes*. Each model's predictor is
made when the model first predicts, and makes each form of the nodes when that is first needed.
"""

import copy
import weakref
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from treejit._jit import Flags, Ints, Records
from treejit._jit.arrays import address_of
from treejit.data import Matrix
from treejit.model.coding import CodedTrees, code_trees, coding_steps
from treejit.model.fitted import Model
from treejit.model.topology import LEAF
from treejit.model.traversal import (
    FEATURE_SHIFT,
    MISSING_RIGHT,
    PACKED_NODE,
    TREE_HEADER,
    UNLISTED_BIT,
    DescentWorkspace,
    PackedTrees,
    TableColumns,
)
from treejit.model.tree import Tree

BLOCK_ROWS = 1_024  # rows that descend a tree together
_MOST_FIRST_STEPS = 64
_LEAST_CODED_ROWS = 32
_ONE = np.ones(1, np.int64)  # as an array, which widens a shift under every version of NumPy
_ALL_LEVELS = 2 ** (UNLISTED_BIT + 1) - 1  # as a mask
_NAN_BITS = 0x7FF8 << 48
_NODES_AT_A_TIME = 2**14
_ALL_ROWS = np.empty(0, np.uint32)
NO_FEATURES = np.empty(0, np.int64)
#: What a coded step saves, and what it takes to code a node, in steps of the coding of a row.
_SAVED_PER_STEP = 1.5
_STEPS_TO_CODE_A_NODE = 6
_LEAST_STEPS_TO_CODE_A_VALUE = 4


class Predictor:
    """The nodes of some trees, in the forms in which rows descend them."""

    def __init__(self, trees: Sequence[Tree], used_features: list[int]) -> None:
        self._trees = trees
        self._used_features = np.array(used_features, np.int64)
        # The headers hold only the addresses of these arrays, so the arrays are kept alive here.
        self._value_arrays = [_value_arrays_of(tree) for tree in trees]
        self.headers = _headers_of(trees, self._value_arrays)
        self._n_nodes = int(self.headers["n_nodes"].sum())
        self._n_steps_taken = 0  # by the large tables so far

    @cached_property
    def packed(self) -> PackedTrees:
        """The trees as they read the user's own values."""
        return pack_trees(self._trees)

    @cached_property
    def _coded(self) -> CodedTrees | None:
        return code_trees(self._trees)

    def coded_for(self, matrix: Matrix, steps_per_row: int) -> CodedTrees | None:
        """The coded trees, if it pays to code a table whose rows will each take so many steps."""
        if type(matrix) is not Matrix or matrix.n_rows < _LEAST_CODED_ROWS:
            return None
        saving = _SAVED_PER_STEP * steps_per_row
        if saving <= _LEAST_STEPS_TO_CODE_A_VALUE * len(self._used_features):
            return None
        # The nodes are coded once enough rows have come to repay that.
        self._n_steps_taken += matrix.n_rows * steps_per_row
        if self._n_steps_taken < _STEPS_TO_CODE_A_NODE * self._n_nodes:
            return None
        coded = self._coded
        return coded if coded is not None and coding_steps(coded) < saving else None

    def columns_of(self, matrix: Matrix) -> TableColumns:
        """A table as packed nodes read it. A large one may be read by addresses alone."""
        if _is_large(matrix) and len(self._used_features):
            used = matrix.columns.take(self._used_features)
            strides = used["stride"]
            is_single = used["is_single"]
            if (strides == strides[0]).all() and (is_single == is_single[0]).all():
                # A leaf reads feature 0 even if no split does, so every address must be valid.
                addresses = np.full(len(matrix.columns), used["address"][0], np.int64)
                addresses[self._used_features] = used["address"]
                return TableColumns(matrix.columns, addresses, int(strides[0]), bool(is_single[0]))
        return TableColumns(matrix.columns, NO_FEATURES, 0, False)

    def streamed_features(self, matrix: Matrix, steps_per_row: int) -> Ints:
        """The features worth prefetching: all in use, if each is contiguous and most are read."""
        features = self._used_features
        if not _is_large(matrix) or len(features) > 4 * steps_per_row:
            return NO_FEATURES
        strides = matrix.columns["stride"].take(features)
        return features if ((strides > 0) & (strides <= 8)).all() else NO_FEATURES


def _is_large(matrix: Matrix) -> bool:
    """Whether a table is dense, and has enough rows to repay a look at each column."""
    return type(matrix) is Matrix and matrix.n_rows > max(BLOCK_ROWS, len(matrix.columns))


def new_workspace(block_rows: int = BLOCK_ROWS) -> DescentWorkspace:
    """Return a workspace for one thread, in which so many rows descend together."""
    rows, nodes = np.empty((2, block_rows), np.uint32)
    return DescentWorkspace(rows, nodes, _ALL_ROWS)


_predictors: weakref.WeakKeyDictionary[Tree | Model, Predictor] = weakref.WeakKeyDictionary()


def predictor_of(owner: Tree | Model) -> Predictor:
    """The predictor of a tree, or of all a model's trees. It is kept while its owner lives."""
    if owner not in _predictors:
        # A predictor must not hold its owner, or neither would ever be freed.
        trees = owner.trees if isinstance(owner, Model) else [copy.copy(owner)]
        _predictors[owner] = Predictor(trees, owner.used_features)
    return _predictors[owner]


def _value_arrays_of(tree: Tree) -> tuple[np.ndarray, ...]:
    """The arrays that hold a tree's leaf values, in the order of the addresses in its header."""
    leaf_classes = tree.leaf_classes
    if leaf_classes:
        return leaf_classes.shares, leaf_classes.starts, leaf_classes.classes
    return (tree.value,)


def _headers_of(trees: Sequence[Tree], value_arrays: list[tuple[np.ndarray, ...]]) -> Records:
    headers = np.empty(len(trees), TREE_HEADER)
    root = 0
    for i, tree in enumerate(trees):
        addresses = [0, 0, 0]
        for k, array in enumerate(value_arrays[i]):
            addresses[k] = address_of(array)
        headers[i] = (root, tree.node_count, _first_steps(tree), *addresses)
        root += tree.node_count
    return headers


def pack_trees(trees: Sequence[Tree]) -> PackedTrees:
    """Return the packed nodes of some trees, end to end."""
    roots = list(accumulate((tree.node_count for tree in trees), initial=0))
    nodes = np.empty(roots[-1], PACKED_NODE)
    # Small trees are packed several at a time, since the calls would cost more than the work.
    firsts = [0]
    for number in range(1, len(trees)):
        if roots[number] - roots[firsts[-1]] >= _NODES_AT_A_TIME:
            firsts.append(number)
    for first, stop in pairwise([*firsts, len(trees)]):
        _pack_nodes(trees[first:stop], roots[first : stop + 1], nodes[roots[first] : roots[stop]])

    levels = np.concatenate([tree.levels for tree in trees])
    level_starts = [np.zeros(1, np.int64)]
    if len(levels):
        for tree in trees:
            level_starts.append(level_starts[-1][-1] + tree.level_starts[1:])
    packed = PackedTrees(nodes, np.concatenate(level_starts), levels)
    if len(levels):
        _write_masks(packed, np.concatenate([tree.unlisted_left for tree in trees]))
    return packed


def _write_masks(packed: PackedTrees, unlisted_left: Flags) -> None:
    """Write the mask of each subset split in place of its threshold."""
    starts = packed.level_starts
    splits = np.flatnonzero(starts[1:] > starts[:-1])
    codes = packed.levels >> 1
    bits = np.where(codes < UNLISTED_BIT, _ONE << np.minimum(codes, UNLISTED_BIT), 0)
    listed = np.bitwise_or.reduceat(bits, starts.take(splits))
    listed_left = np.bitwise_or.reduceat(bits * (packed.levels & 1), starts.take(splits))
    masks = np.where(unlisted_left.take(splits), listed, _ALL_LEVELS) ^ listed_left
    highest_codes = codes.take(starts.take(splits + 1) - 1)
    nan_bits = np.where(highest_codes < UNLISTED_BIT, _NAN_BITS, ~_ALL_LEVELS)  # or a negative NaN
    packed.nodes["threshold"].view(np.int64)[splits] = nan_bits | masks


def _pack_nodes(trees: Sequence[Tree], roots: list[int], nodes: Records) -> None:
    """Write some trees' packed nodes. `roots` has each tree's start, and last the end."""

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    left = joined("left")
    is_leaf = left == LEAF
    ids = np.arange(roots[0], roots[-1], dtype=np.int64)
    sides = np.where(joined("missing_left"), 0, MISSING_RIGHT)
    nodes["threshold"] = np.where(is_leaf, np.inf, joined("threshold"))
    own_roots = np.array(roots[:-1], np.int64).repeat([tree.node_count for tree in trees])
    nodes["left"] = np.where(is_leaf, ids, own_roots + left)
    nodes["test"] = np.where(is_leaf, 0, (joined("feature") << FEATURE_SHIFT) | sides)


def _first_steps(tree: Tree) -> int:
    """The mean depth of the training rows, made even because rows descend two steps at a time."""
    mean_depth = tree.n_rows.sum(dtype=np.int64) / tree.n_rows[0] - 1.0  # a path has one more node
    return 2 * round(min(mean_depth, _MOST_FIRST_STEPS) / 2)
