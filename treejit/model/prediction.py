"""Sending rows down a tree."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treejit._jit import Floats, Ints, ThreadPool
from treejit.data import Matrix
from treejit.model.fitted import Model
from treejit.model.traversal import ROUTED_TREE, STEP, Routes, Scratch, add_votes, find_leaves
from treejit.model.tree import LEAF, Tree

_BLOCK_ROWS = 1_024
_ROWS_PER_TASK = 32_768
_STEPS_TO_COPY = 12  # a row's steps through a forest, for each of its values
_routes: weakref.WeakKeyDictionary[Tree | Model, Routes] = weakref.WeakKeyDictionary()


def routes_of(owner: Tree | Model) -> Routes:
    """A tree, or all of a model's, with what a step needs side by side."""
    if owner not in _routes:
        _routes[owner] = _make_routes(owner.trees if isinstance(owner, Model) else [owner])
    return _routes[owner]


def _make_routes(trees: Sequence[Tree]) -> Routes:
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    heads, all_steps = np.empty(len(trees), ROUTED_TREE), np.empty(roots[-1], STEP)
    for i, tree in enumerate(trees):
        steps, is_leaf = all_steps[roots[i] : roots[i + 1]], tree.left == LEAF
        steps["threshold"] = np.where(is_leaf, np.inf, tree.threshold)
        steps["left"] = roots[i] + np.where(is_leaf, np.arange(len(steps)), tree.left)
        steps["test"] = np.where(is_leaf, 0, 2 * tree.feature + ~tree.missing_left)
        mean_depth = tree.n_rows[~is_leaf].sum(dtype=np.int64) / tree.n_rows[0]
        heads[i] = roots[i], 2 * round(min(mean_depth, 64) / 2), tree.value.ctypes.data
    levels = np.concatenate([tree.levels for tree in trees])
    lengths = [np.diff(tree.level_starts) for tree in trees if len(levels)]
    return Routes(heads, all_steps, np.concatenate([[0], *lengths]).cumsum(dtype=np.int64), levels)


def _scratch(matrix: Matrix, routes: Routes) -> Scratch:
    columns, addresses = matrix.columns, np.empty(0, np.int64)
    if matrix.n_rows > max(_BLOCK_ROWS, len(columns)) and not len(routes.levels):
        strides, is_single = columns["stride"], columns["is_single"]
        if strides[0] and (strides == strides[0]).all() and (is_single == is_single[0]).all():
            addresses = columns["address"].repeat(2)
    return np.empty(_BLOCK_ROWS, np.uint32), np.empty(_BLOCK_ROWS, np.uint32), addresses


def apply(
    owner: Tree | Model,
    matrix: Matrix,
    by_node: NDArray[Any] | None,
    pool: ThreadPool,
    labels: Any = None,
    index: int = 0,
) -> NDArray[Any]:
    """Each row's leaf in tree `index`; or its entry in `by_node`; or that entry's in `labels`."""
    tables, routes = [x for x in (by_node, labels) if x is not None], routes_of(owner)
    if len(tables) == 2 and matrix.n_rows > len(tables[0]):
        tables = [labels.take(by_node)]
    like = tables[-1] if tables else np.empty(0, np.intp)
    answers = np.empty((matrix.n_rows, *like.shape[1:]), like.dtype)

    def answer(start: int, stop: int) -> None:
        found = np.empty(stop - start, np.int64)
        find_leaves(matrix.columns, routes, index, start, found, _scratch(matrix, routes))
        for table in tables[:-1]:
            found = table.take(found)
        if tables:
            tables[-1].take(found, 0, answers[start:stop], "clip")  # this mode needs no buffer
        else:
            answers[start:stop] = found

    pool.share_range(answer, matrix.n_rows, _ROWS_PER_TASK)
    return answers


def apply_all(model: Model, matrix: Matrix, pool: ThreadPool) -> Ints:
    """Each row's leaf in each tree, shaped (rows, trees)."""
    indices = range(len(model.trees))
    return np.column_stack([apply(model, matrix, None, pool, index=index) for index in indices])


def mean_votes(model: Model, matrix: Matrix, pool: ThreadPool) -> Floats:
    """The mean over the trees of each row's leaf values, shaped (rows, outputs x classes)."""
    sums, routes = np.zeros((matrix.n_rows, model.trees[0].value[0].size)), routes_of(model)

    n_steps = routes.trees["first_steps"].sum()
    is_copied = type(matrix) is Matrix and n_steps > _STEPS_TO_COPY * len(matrix.columns)

    def add(start: int, stop: int) -> None:
        own, first = matrix, start
        if is_copied and stop - start > _BLOCK_ROWS:  # a row's values then share cache lines
            own, first = matrix.rows(start, stop).copied(by_row=True), 0
        scratch = np.empty(stop - start, np.int64), _scratch(own, routes)
        add_votes(own.columns, routes, model.output.rounding, first, sums[start:stop], *scratch)

    n_tasks = pool.n_threads * (matrix.n_rows // (pool.n_threads * _ROWS_PER_TASK) + 1)
    pool.share_range(add, matrix.n_rows, -(-matrix.n_rows // n_tasks))
    return sums / len(model.trees)


def paths_to(tree: Tree, leaves: Ints) -> tuple[Ints, Ints]:
    """The nodes from the root to each leaf, end to end, and where each leaf's run starts."""
    starts = np.concatenate([[0], (tree.depth[leaves] + 1).cumsum()])
    paths, nodes, places = np.empty(starts[-1], np.int64), leaves, starts[1:] - 1
    while len(nodes):
        paths[places] = nodes
        nodes, places = tree.parent[nodes[nodes > 0]], places[nodes > 0] - 1
    return paths, starts


def path_matrix(tree: Tree, leaves: Ints) -> Any:
    """The same as a sparse matrix, shaped (leaves, nodes), with 1 on each path."""
    nodes, starts = paths_to(tree, leaves)
    shape = len(leaves), tree.node_count
    return csr_matrix((np.ones(len(nodes), np.int64), nodes, starts), shape)
