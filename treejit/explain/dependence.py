"""Partial dependence: the mean prediction if every row had some value in one or two columns.

The values to try are the *points* of a *grid*, and all the features of those columns are *varied*.
`by_predicting` follows the definition, and predicts the whole table at each point. `by_descending`
gives the same result for trees with thresholds, in one pass down each tree.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treejit._jit import (
    CompileCost,
    Flags,
    Floats,
    Indices,
    Ints,
    Records,
    ThreadPool,
    inlined,
    kernel,
)
from treejit.data import Matrix
from treejit.data.columns import value_at
from treejit.data.dataset import systematic_sample
from treejit.model import Model, Tree
from treejit.model.predictor import predictor_of
from treejit.model.traversal import FEATURE_SHIFT, PackedTrees, goes_right

_MOST_CURVES = 500  # rows whose own curves are kept, to show the spread about the mean
_BLOCK_ROWS = 65_536
_N_TASKS = 8  # whatever the number of threads, so that the sums are always added in one order
_DEPENDENCE = CompileCost("partial dependence", compile_seconds=2.0, step_seconds=1e-5)

#: The columns of `_add_tree`'s stack: a node, and its ranges of the rows and of the points.
_NODE, _ROW_START, _ROW_STOP, _POINT_START, _POINT_STOP = range(5)


class Curves(NamedTuple):
    """The predictions at each point of a grid: their mean, and their values for some rows."""

    mean: Floats
    sampled: Floats  # (rows, points)


class _DescendingRows(NamedTuple):
    """A block of the table's rows, on its way down a tree."""

    columns: Records
    order: Indices  # the rows of the block, which the descent reorders
    shares: Floats  # by row: its share of all the weight
    curves: Indices  # by row: the index of its own curve, or 0 if it has none


class _DescendingPoints(NamedTuple):
    """The points of the grid, on their way down a tree."""

    columns: Records
    order: Indices  # the points, which the descent reorders
    is_varied: Flags  # by feature


def _rows_with_curves(weights: Floats) -> Ints:
    """Sample the rows whose own curves are kept. A heavy row may be drawn several times."""
    n_with_weight = int(np.count_nonzero(weights))
    return systematic_sample(weights, min(n_with_weight, _MOST_CURVES))


def by_predicting(
    predict: Callable[[Matrix], Floats], matrix: Matrix, weights: Floats, grid: dict[int, Floats]
) -> Curves:
    """Return any model's curves. `grid` has each varied feature's value at every point."""
    sample = _rows_with_curves(weights)
    means = []
    sampled = []
    for point in zip(*grid.values(), strict=True):
        with contextlib.ExitStack() as swaps:
            for feature, value in zip(grid, point, strict=True):
                swaps.enter_context(matrix.swapped(feature, np.full(matrix.n_rows, value)))
            predictions = predict(matrix)
        means.append(np.average(predictions, weights=weights))
        sampled.append(predictions[sample])
    return Curves(np.array(means), np.array(sampled).T)


def by_descending(
    model: Model, matrix: Matrix, weights: Floats, grid: dict[int, Floats], pool: ThreadPool
) -> Curves:
    """Return the curves of a tree or forest, by sending all rows and points down together."""
    packed = predictor_of(model).packed
    headers = predictor_of(model).headers
    n_trees = len(model.trees)
    n_features = len(matrix.columns)

    grid_values = np.column_stack(list(grid.values()))
    n_points = len(grid_values)
    grid_matrix = Matrix(n_points, n_features)
    grid_matrix.put(list(grid), grid_values)
    is_varied = np.zeros(n_features, np.bool_)
    is_varied[list(grid)] = True

    # Curve 0 is the mean, and each sampled row has one of the others.
    sampled_rows, draws = np.unique(_rows_with_curves(weights), return_inverse=True)
    curve_of_row = np.zeros(matrix.n_rows, np.uint32)
    curve_of_row[sampled_rows] = np.arange(1, len(sampled_rows) + 1, dtype=np.int64)
    n_tasks = min(_N_TASKS, n_trees)
    sums = np.zeros((n_tasks, 1 + len(sampled_rows), n_points))
    rows_with_weight = np.flatnonzero(weights).astype(np.uint32)
    shares = weights / weights.sum()

    def add_trees(task: int) -> None:
        point_order = np.arange(n_points, dtype=np.uint32)
        points = _DescendingPoints(grid_matrix.columns, point_order, is_varied)
        for index in range(task, n_trees, n_tasks):
            tree = model.trees[index]
            root = int(headers[index]["root"])
            votes = _leaf_votes(model, tree)
            stack = np.empty((tree.max_depth + 2, 5), np.int64)
            for start in range(0, len(rows_with_weight), _BLOCK_ROWS):
                block = rows_with_weight[start : start + _BLOCK_ROWS].copy()
                rows = _DescendingRows(matrix.columns, block, shares, curve_of_row)
                _add_tree(packed, root, votes, rows, points, stack, sums[task])

    steps_per_row = 4.0 * headers["first_steps"].sum()
    with _DEPENDENCE.job(len(rows_with_weight) * steps_per_row + sums.size):
        pool.share(add_trees, range(n_tasks))
    curves = sums.sum(axis=0) / n_trees
    return Curves(curves[0], curves[1:][draws])


def _leaf_votes(model: Model, tree: Tree) -> Floats:
    """Return by node what each leaf adds to the prediction, rounded as it is in predicting."""
    rounding = model.leaves.rounding
    leaves = tree.leaf_nodes
    votes = np.zeros(tree.node_count)
    votes[leaves] = tree.value_of(leaves, model.ranking_column) + rounding - rounding
    return votes


@inlined
def _partition(columns: Records, packed: PackedTrees, node: int, items: Indices) -> int:
    """Put first the rows or points that go left at a node, and return their number."""
    nodes = packed.nodes
    subsets = (packed.level_starts, packed.levels)
    column = columns[nodes[node]["test"] >> FEATURE_SHIFT]
    is_subset = np.isnan(nodes[node]["threshold"])
    n_left = np.uint64(0)
    for i in range(len(items)):
        item = items[i]
        goes_left = not goes_right(nodes, subsets, node, value_at(column, item), is_subset)
        # The side is unpredictable, so every item is swapped, and only the count depends on it.
        items[i] = items[n_left]
        items[n_left] = item
        n_left += np.uint64(goes_left)
    return np.int64(n_left)


@kernel
def _add_tree(
    packed: PackedTrees,
    root: int,
    votes: Floats,
    rows: _DescendingRows,
    points: _DescendingPoints,
    stack: Ints,
    curves: Floats,
) -> None:
    """Add one tree's votes to the `curves`, for every pair of a row and a point.

    A split on a varied feature divides the points, and sends all the rows both ways. Any other
    split divides the rows, and sends all the points both ways. A child only reorders its own range
    of either, so its sibling finds the same items there.
    """
    node = root
    row_start = np.int64(0)
    row_stop = len(rows.order)
    point_start = np.int64(0)
    point_stop = len(points.order)
    n_waiting = 0
    while True:
        if row_start < row_stop and point_start < point_stop:
            node_rows = rows.order[row_start:row_stop]
            node_points = points.order[point_start:point_stop]
            left = np.int64(packed.nodes[node]["left"])
            if left != node:
                # Go on to the left child, and leave the right one on the stack.
                right = stack[n_waiting]
                n_waiting += 1
                right[_NODE] = left + 1
                right[_ROW_START] = row_start
                right[_ROW_STOP] = row_stop
                right[_POINT_START] = point_start
                right[_POINT_STOP] = point_stop
                if points.is_varied[packed.nodes[node]["test"] >> FEATURE_SHIFT]:
                    point_stop = point_start + _partition(points.columns, packed, node, node_points)
                    right[_POINT_START] = point_stop
                else:
                    row_stop = row_start + _partition(rows.columns, packed, node, node_rows)
                    right[_ROW_START] = row_stop
                node = left
                continue

            vote = votes[node - root]
            leaf_share = 0.0
            for row in node_rows:
                leaf_share += rows.shares[row]
                if rows.curves[row]:
                    _add_at(curves[rows.curves[row]], node_points, vote)
            _add_at(curves[0], node_points, leaf_share * vote)

        if n_waiting == 0:
            return
        n_waiting -= 1
        waiting = stack[n_waiting]
        node = waiting[_NODE]
        row_start = waiting[_ROW_START]
        row_stop = waiting[_ROW_STOP]
        point_start = waiting[_POINT_START]
        point_stop = waiting[_POINT_STOP]


@inlined
def _add_at(curve: Floats, points: Indices, amount: float) -> None:
    for point in points:
        curve[point] += amount
