"""Sending rows down a tree."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treejit._jit import Floats, Ints, Records, ThreadPool
from treejit.data import Matrix
from treejit.model.fitted import Model
from treejit.model.traversal import (
    COMPACT_STEP,
    ROUTED_TREE,
    STEP,
    Routes,
    Scratch,
    add_votes,
    find_leaves,
)
from treejit.model.tree import LEAF, Tree

_BLOCK_ROWS = 1_024
_CACHED_BYTES = 2**15, 2**20  # of a copy's rows: for one tree, and for all
_ROWS_PER_TASK = 32_768
_STEPS_TO_COPY = 3  # a row's steps through a forest, for each of its values
_NO_STEPS = np.empty(0, COMPACT_STEP)
_compact: weakref.WeakKeyDictionary[Routes, Records] = weakref.WeakKeyDictionary()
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
        held = tree.leaf_classes
        arrays = (held.shares, held.starts, held.classes) if held else (tree.value,)
        addresses = *(array.ctypes.data for array in arrays), 0, 0
        heads[i] = roots[i], 2 * round(min(mean_depth, 64) / 2), *addresses[:3]
    levels = np.concatenate([tree.levels for tree in trees])
    lengths = [np.diff(tree.level_starts) for tree in trees if len(levels)]
    return Routes(heads, all_steps, np.concatenate([[0], *lengths]).cumsum(dtype=np.int64), levels)


def _compact_steps(routes: Routes, n_bits: int) -> Records:
    """The same with so many bits for a feature; or none, if they do not fit."""
    if routes not in _compact:
        steps, roots = routes.steps, routes.trees["root"]
        sizes, compact = np.diff(roots, append=len(steps)), _NO_STEPS
        if not len(routes.levels) and int(sizes.max()) << n_bits <= 2**32:
            compact, left = (
                np.empty(len(steps), COMPACT_STEP),
                steps["left"] - roots.astype(np.uint32).repeat(sizes),
            )
            with np.errstate(over="ignore"):
                compact["threshold"], compact["link"] = (
                    steps["threshold"],
                    left << n_bits | steps["test"] >> 1,
                )
        _compact[routes] = compact
    return _compact[routes]


def _used(owner: Tree | Model) -> Ints:
    return np.array(owner.used_features or [0])


def _scratch(owner: Tree | Model, matrix: Matrix, copy: Any = None, first_row: int = 0) -> Scratch:
    """With compact steps if they pay: on a `copy` of the used features, or on like columns."""
    n_rows, compact, addresses, layout = _BLOCK_ROWS, _NO_STEPS, np.zeros(1, np.int64), (0, False)
    if type(matrix) is Matrix and matrix.n_rows > max(_BLOCK_ROWS, len(matrix.columns)):
        used, columns = _used(owner), matrix.columns[_used(owner)]
        starts, layouts = columns["address"], set(columns[["stride", "is_single"]].tolist())
        if copy is not None:
            stride, n_rows = (
                copy.strides[0],
                min(max(_CACHED_BYTES[0] // copy.strides[0], 256), n_rows),
            )
            starts, layouts = (
                copy.ctypes.data - stride * first_row + 4 * np.arange(len(used)),
                {(stride, True)},
            )
        if len(layouts) == 1:
            n_bits, (layout,) = int(used[-1]).bit_length(), layouts
            compact, addresses = (
                _compact_steps(routes_of(owner), n_bits),
                np.full(2**n_bits, starts[0]),
            )
            addresses[used] = starts
    return Scratch(*np.empty((2, n_rows), np.uint32), compact, addresses, *layout)


def _with_own_block(scratch: Scratch) -> Scratch:
    return Scratch(np.empty_like(scratch.rows), np.empty_like(scratch.nodes), *scratch[2:])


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

    shared = _scratch(owner, matrix)

    def answer(start: int, stop: int) -> None:
        found, scratch = np.empty(stop - start, np.int64), _with_own_block(shared)
        find_leaves(matrix.columns, routes, index, start, found, scratch)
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
    routes, used = routes_of(model), _used(model)
    sums = np.zeros((matrix.n_rows, math.prod(model.trees[0].value_shape[1:])))
    is_copied = type(matrix) is Matrix and matrix.n_rows > max(_BLOCK_ROWS, len(matrix.columns))
    is_copied &= routes.trees["first_steps"].sum() > _STEPS_TO_COPY * len(used)
    is_copied = is_copied and len(_compact_steps(routes, int(used[-1]).bit_length())) > 0

    def add(start: int, stop: int) -> None:
        copy = matrix.select(used).by_row(np.float32, start, stop) if is_copied else None
        scratch = np.empty(stop - start, np.int64), _scratch(model, matrix, copy, start)
        add_votes(matrix.columns, routes, model.output.rounding, start, sums[start:stop], *scratch)

    task_rows = max(_CACHED_BYTES[1] // (4 * len(used) + sums[:1].nbytes), 4 * _BLOCK_ROWS)
    n_tasks = pool.n_threads * (matrix.n_rows // (pool.n_threads * task_rows) + 1)
    pool.share_range(add, matrix.n_rows, -(-matrix.n_rows // n_tasks))
    sums /= len(model.trees)
    return sums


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
