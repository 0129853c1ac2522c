"""Sending rows down a tree."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit.data.matrix import Matrix
from treejit.kernels.layout import STEP, Ints, Records
from treejit.kernels.threads import Team
from treejit.kernels.traversal import BLOCK_ROWS, find_leaves
from treejit.model.tree import LEAF, Tree

_ROWS_PER_TASK = 32_768
_routes: weakref.WeakKeyDictionary[Tree, tuple[Records, Any, int]] = weakref.WeakKeyDictionary()


def _route(tree: Tree) -> tuple[Records, Any, int]:
    """The tree as the kernel reads it, with all that a step needs side by side."""
    if tree not in _routes:
        steps, is_leaf = np.empty(tree.node_count, STEP), tree.left == LEAF
        steps["threshold"] = np.where(is_leaf, np.inf, tree.threshold)
        steps["left"] = np.where(is_leaf, np.arange(len(steps)), tree.left)
        steps["test"] = np.where(is_leaf, 0, 2 * tree.feature + ~tree.missing_left)
        level_starts = tree.level_starts[: None if len(tree.levels) else 0]
        mean_depth = tree.n_rows[~is_leaf].sum() / tree.n_rows[0]
        first_levels = 2 * round(min(mean_depth, 64) / 2)
        _routes[tree] = steps, (level_starts.copy(), tree.levels.copy()), first_levels
    return _routes[tree]


def leaves_of(tree: Tree, matrix: Matrix, start: int, stop: int) -> Ints:
    """The leaf of each row in a range."""
    leaves, room = np.empty(stop - start, np.int64), np.empty((2, BLOCK_ROWS), np.uint32)
    find_leaves(matrix.columns, *_route(tree), start, leaves, room)
    return leaves


def look_up(
    tree: Tree, matrix: Matrix, by_node: NDArray[Any] | None, team: Team, labels: Any = None
) -> NDArray[Any]:
    """Each row's leaf; or its entry in `by_node`; or that entry's in `labels`."""
    tables = [table for table in (by_node, labels) if table is not None]
    like = tables[-1] if tables else np.empty(0, np.intp)
    answers = np.empty((matrix.n_rows, *like.shape[1:]), like.dtype)

    def answer(start: int, stop: int) -> None:
        found = leaves_of(tree, matrix, start, stop)
        for table in tables:
            found = table.take(found, axis=0)
        answers[start:stop] = found

    team.share_range(answer, matrix.n_rows, _ROWS_PER_TASK)
    return answers


def paths_to(tree: Tree, leaves: Ints) -> tuple[Ints, Ints]:
    """The nodes from the root to each leaf, end to end, and where each leaf's run starts."""
    starts = np.concatenate([[0], (tree.depth[leaves] + 1).cumsum()])
    paths, nodes, places = np.empty(starts[-1], np.int64), leaves, starts[1:] - 1
    while len(nodes):
        paths[places] = nodes
        nodes, places = tree.parent[nodes[nodes > 0]], places[nodes > 0] - 1
    return paths, starts
