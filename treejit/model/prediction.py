"""Sending rows down a tree."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treejit._jit import CompileCost, Floats, Ints, ThreadPool
from treejit.data import Matrix
from treejit.model.fitted import Model
from treejit.model.predictor import BLOCK_ROWS, predictor_of
from treejit.model.traversal import add_votes, find_leaves
from treejit.model.tree import Tree

_ROWS_PER_TASK = 32_768
_BYTES_PER_TASK = 2**20  # of a forest's rows and sums, which then stay in cache from tree to tree
_STEPS_TO_COPY = 3  # a row's steps through a forest, for each of its values
_PREDICTION = CompileCost("prediction", compile_seconds=3.0, step_seconds=1e-5)


def apply(
    owner: Tree | Model,
    matrix: Matrix,
    by_node: NDArray[Any] | None,
    pool: ThreadPool,
    labels: Any = None,
    index: int = 0,
) -> NDArray[Any]:
    """Each row's leaf in tree `index`; or its entry in `by_node`; or that entry's in `labels`."""
    tables = [x for x in (by_node, labels) if x is not None]
    layout = predictor_of(owner)
    if len(tables) == 2 and matrix.n_rows > len(tables[0]):
        tables = [labels.take(by_node)]
    like = tables[-1] if tables else np.empty(0, np.intp)
    answers = np.empty((matrix.n_rows, *like.shape[1:]), like.dtype)

    def answer(start: int, stop: int) -> None:
        found = np.empty(stop - start, np.int64)
        scratch = layout.scratch_for(matrix)
        find_leaves(matrix.columns, layout.routes, index, start, found, scratch)
        for table in tables[:-1]:
            found = table.take(found)
        if tables:
            tables[-1].take(found, 0, answers[start:stop], "clip")  # this mode needs no buffer
        else:
            answers[start:stop] = found

    with _PREDICTION.job(matrix.n_rows * (int(layout.routes.trees[index]["first_steps"]) + 2)):
        pool.share_range(answer, matrix.n_rows, _ROWS_PER_TASK)
    return answers


def apply_all(model: Model, matrix: Matrix, pool: ThreadPool) -> Ints:
    """Each row's leaf in each tree, shaped (rows, trees)."""
    indices = range(len(model.trees))
    return np.column_stack([apply(model, matrix, None, pool, index=index) for index in indices])


def mean_votes(
    model: Model, matrix: Matrix, pool: ThreadPool, indices: list[int] | None = None
) -> Floats:
    """The mean of each row's leaf values, shaped (rows, outputs x classes); or some trees' part."""
    layout = predictor_of(model)
    rounding = model.leaves.rounding
    trees = layout.routes.trees if indices is None else layout.routes.trees.take(indices)
    sums = np.zeros((matrix.n_rows, math.prod(model.trees[0].value_shape[1:])))
    n_steps = trees["first_steps"].sum()
    is_long = layout.is_large(matrix) and n_steps > _STEPS_TO_COPY * len(layout.used)

    def add(start: int, stop: int) -> None:
        if is_long:
            (own, scratch) = layout.side_by_side(matrix.rows(start, stop))
            first = 0
        else:
            own = matrix
            scratch = layout.scratch_for(matrix)
            first = start
        leaves = np.empty(stop - start, np.int64)
        add_votes(
            own.columns, layout.routes, trees, rounding, first, sums[start:stop], leaves, scratch
        )

    task_rows = max(_BYTES_PER_TASK // (4 * len(layout.used) + sums[:1].nbytes), 4 * BLOCK_ROWS)
    n_tasks = pool.n_threads * (matrix.n_rows // (pool.n_threads * task_rows) + 1)
    with _PREDICTION.job(matrix.n_rows * (n_steps + 2 * len(trees))):
        pool.share_range(add, matrix.n_rows, -(-matrix.n_rows // n_tasks))
    sums /= len(model.trees)
    return sums


def paths_to(tree: Tree, leaves: Ints) -> tuple[Ints, Ints]:
    """The nodes from the root to each leaf, end to end, and where each leaf's run starts."""
    starts = np.concatenate([[0], (tree.depth[leaves] + 1).cumsum()])
    paths = np.empty(starts[-1], np.int64)
    nodes = leaves
    places = starts[1:] - 1
    while len(nodes):
        paths[places] = nodes
        nodes, places = tree.parent[nodes[nodes > 0]], places[nodes > 0] - 1
    return paths, starts


def path_matrix(tree: Tree, leaves: Ints) -> Any:
    """The same as a sparse matrix, shaped (leaves, nodes), with 1 on each path."""
    nodes, starts = paths_to(tree, leaves)
    shape = len(leaves), tree.node_count
    return csr_matrix((np.ones(len(nodes), np.int64), nodes, starts), shape)
