"""Sending the rows of a table down trees, on several threads: their leaves, votes and paths."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treejit._jit import CompileCost, Floats, Ints, ThreadPool
from treejit.data import Matrix
from treejit.model.coding import coded_rows
from treejit.model.fitted import Model
from treejit.model.predictor import BLOCK_ROWS, NO_FEATURES, new_workspace, predictor_of
from treejit.model.traversal import add_votes, find_leaves
from treejit.model.tree import Tree

_ROWS_PER_TASK = 32_768
_BYTES_PER_TASK = 2**20  # of a forest's rows and sums, which then stay in cache from tree to tree
_BLOCK_BYTES = 2**14  # of the codes of the rows that descend together: half the nearest cache
_LEAST_BLOCK_ROWS = 128
_PREDICTION = CompileCost("prediction", compile_seconds=3.0, step_seconds=1e-5)


def apply(
    owner: Tree | Model,
    matrix: Matrix,
    by_node: NDArray[Any] | None,
    pool: ThreadPool,
    labels: Any = None,
    index: int = 0,
) -> NDArray[Any]:
    """Each row's leaf in tree `index`, or what some tables hold for that leaf.

    With `by_node` the result is `by_node[leaves]`, and with `labels` too it is
    `labels[by_node[leaves]]`. Each thread looks up its rows while their leaves are in cache.
    """
    predictor = predictor_of(owner)
    tables = [table for table in (by_node, labels) if table is not None]
    if len(tables) == 2 and matrix.n_rows > len(tables[0]):
        tables = [labels.take(by_node)]  # there are fewer nodes to label than rows
    if tables:
        results = np.empty((matrix.n_rows, *tables[-1].shape[1:]), tables[-1].dtype)
    else:
        results = np.empty(matrix.n_rows, np.intp)

    packed = predictor.packed
    columns = predictor.columns_of(matrix)
    header = predictor.headers[index]
    steps_per_row = int(header["first_steps"])
    streamed = predictor.streamed_features(matrix, steps_per_row)

    def apply_to_range(start: int, stop: int) -> None:
        leaves = np.empty(stop - start, np.int64)
        find_leaves(packed, columns, header, start, streamed, leaves, new_workspace())
        if not tables:
            results[start:stop] = leaves
            return
        keys = tables[0].take(leaves) if len(tables) == 2 else leaves
        tables[-1].take(keys, 0, results[start:stop], "clip")  # this mode needs no buffer

    with _PREDICTION.job(matrix.n_rows * (steps_per_row + 2)):
        pool.share_range(apply_to_range, matrix.n_rows, _ROWS_PER_TASK)
    return results


def row_router(owner: Tree | Model, matrix: Matrix) -> Callable[[int, Ints, Ints], None]:
    """Return a function that sends just some rows down the tree of some index, on one thread.

    The function writes those rows' entries of its `leaves`, which has a place for every row.
    """
    predictor = predictor_of(owner)
    columns = predictor.columns_of(matrix)
    workspace = new_workspace()

    def descend(index: int, rows: Ints, leaves: Ints) -> None:
        if not len(rows):
            return
        chosen = workspace._replace(chosen_rows=rows.astype(np.uint32))
        header = predictor.headers[index]
        with _PREDICTION.job(len(rows) * (int(header["first_steps"]) + 2)):
            find_leaves(predictor.packed, columns, header, 0, NO_FEATURES, leaves, chosen)

    return descend


def apply_all(model: Model, matrix: Matrix, pool: ThreadPool) -> Ints:
    """Each row's leaf in each tree, shaped (rows, trees)."""
    indices = range(len(model.trees))
    return np.column_stack([apply(model, matrix, None, pool, index=index) for index in indices])


def mean_votes(
    model: Model, matrix: Matrix, pool: ThreadPool, indices: list[int] | None = None
) -> Floats:
    """The raw predictions: the mean of each row's leaf values, shaped (rows, outputs x classes).

    With `indices` only those trees are summed, but the sum is still divided by the number of all.
    """
    predictor = predictor_of(model)
    rounding = model.leaves.rounding
    headers = predictor.headers if indices is None else predictor.headers.take(indices)
    width = math.prod(model.trees[0].value_shape[1:])
    sums = np.zeros((matrix.n_rows, width))
    steps_per_row = int(headers["first_steps"].sum())
    coded = predictor.coded_for(matrix, steps_per_row)
    if coded is None:
        packed = predictor.packed
        columns = predictor.columns_of(matrix)
        value_bytes = 8 * len(model.used_features)
    else:
        value_bytes = 2 * coded.n_codes

    def add_range(start: int, stop: int) -> None:
        leaves = np.empty(stop - start, np.int64)
        own_sums = sums[start:stop]
        if coded is None:
            add_votes(packed, columns, headers, rounding, start, own_sums, leaves, new_workspace())
            return
        codes = coded_rows(coded, matrix.columns, start, stop)
        block_rows = min(max(_BLOCK_BYTES // value_bytes, _LEAST_BLOCK_ROWS), BLOCK_ROWS)
        add_votes(coded, codes, headers, rounding, 0, own_sums, leaves, new_workspace(block_rows))

    row_bytes = value_bytes + 8 * width  # a row's values, and its sums
    task_rows = _rows_per_task(matrix.n_rows, row_bytes, pool.n_threads)
    with _PREDICTION.job(matrix.n_rows * (steps_per_row + 2 * len(headers))):
        pool.share_range(add_range, matrix.n_rows, task_rows)
    sums /= len(model.trees)
    return sums


def _rows_per_task(n_rows: int, row_bytes: int, n_threads: int) -> int:
    """A size of task that fits in cache, and gives every thread the same number of tasks."""
    most_rows = max(_BYTES_PER_TASK // row_bytes, 4 * BLOCK_ROWS)
    tasks_per_thread = n_rows // (n_threads * most_rows) + 1
    return math.ceil(n_rows / (n_threads * tasks_per_thread))


def paths_to(tree: Tree, leaves: Ints) -> tuple[Ints, Ints]:
    """The nodes from the root to each leaf, end to end, and where each leaf's path starts."""
    lengths = tree.depth[leaves] + 1
    starts = np.concatenate([[0], lengths.cumsum()])
    paths = np.empty(starts[-1], np.int64)
    # All the paths are written together, from their leaves upwards.
    nodes = leaves
    places = starts[1:] - 1
    while len(nodes):
        paths[places] = nodes
        has_parent = nodes > 0
        nodes = tree.parent[nodes[has_parent]]
        places = places[has_parent] - 1
    return paths, starts


def path_matrix(tree: Tree, leaves: Ints) -> Any:
    """A sparse matrix, shaped (leaves, nodes), with 1 on the path from the root to each leaf."""
    nodes, starts = paths_to(tree, leaves)
    shape = (len(leaves), tree.node_count)
    return csr_matrix((np.ones(len(nodes), np.int64), nodes, starts), shape)
