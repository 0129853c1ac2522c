"""Partial dependence: the mean answer if every row had some value in one or two columns."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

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
from treejit.data import Feature, Matrix
from treejit.data.columns import value_at
from treejit.data.dataset import systematic_sample
from treejit.data.weights import split_weights, weight_cap
from treejit.model import Model
from treejit.model.predictor import predictor_of
from treejit.model.traversal import PackedTrees, next_node

_MOST_CURVES = 500  # of the rows from which the spread is taken
_BLOCK_ROWS = 65_536
_LAST_BIT = 63  # of a mask of levels; it stands for all later ones, and for missing values
_N_TASKS = 8  # whatever the threads, so that the sums have one order
_DEPENDENCE = CompileCost("partial dependence", compile_seconds=2.0, step_seconds=1e-5)


class Curves(NamedTuple):
    """The answers at each point of a grid: their mean, and those of a sample of the rows."""

    mean: Floats
    sampled: Floats  # (rows, points)


def grid_rows(
    feature: Feature, column: pd.Series, values: Floats, weights: Floats, n_points: int
) -> Ints:
    """A row for each value to try, in order, and last a row with a gap if there is one."""
    has_weight = weights > 0.0
    present = np.flatnonzero(~np.isnan(values) & has_weight)
    _, firsts, places = np.unique(values[present], return_index=True, return_inverse=True)
    masses = np.bincount(places, weights[present])
    if len(firsts) > n_points and feature.kind == "category":
        firsts = firsts[np.sort(np.argsort(-masses, kind="stable")[:n_points])]
    elif len(firsts) > n_points:
        # A value that most rows share would otherwise take nearly all the points.
        cap = weight_cap(partial(split_weights, masses), masses.max(), 1.0 / n_points)
        edges = np.minimum(masses, cap).cumsum()
        chosen = np.searchsorted(edges, np.linspace(edges[0], edges[-1], n_points))
        chosen[-1] = len(firsts) - 1  # even if its weight is lost in the sum
        firsts = firsts[np.unique(chosen)]
    return np.append(present[firsts], np.flatnonzero(column.isna().to_numpy() & has_weight)[:1])


def _curve_rows(weights: Floats) -> Ints:
    return systematic_sample(weights, min(int(np.count_nonzero(weights)), _MOST_CURVES))


def by_predicting(
    answer: Callable[[Matrix], Floats], matrix: Matrix, weights: Floats, grid: dict[int, Floats]
) -> Curves:
    """For any model. `grid` has each of its features' values at every point."""
    sample = _curve_rows(weights)
    means = []
    sampled = []
    for point in zip(*grid.values(), strict=True):
        with contextlib.ExitStack() as swaps:
            for feature, value in zip(grid, point, strict=True):
                swaps.enter_context(matrix.swapped(feature, np.full(matrix.n_rows, value)))
            answers = answer(matrix)
        means.append(np.average(answers, weights=weights))
        sampled.append(answers[sample])
    return Curves(np.array(means), np.array(sampled).T)


def by_descending(
    model: Model, matrix: Matrix, weights: Floats, grid: dict[int, Floats], pool: ThreadPool
) -> Curves:
    """The same for hard trees, down each of which all rows and all points go together."""
    routes = predictor_of(model).routes
    n_trees = len(model.trees)
    points = Matrix(len(next(iter(grid.values()))), len(matrix.columns))
    points.put(list(grid), np.column_stack(list(grid.values())))
    is_varied = np.isin(np.arange(len(matrix.columns), dtype=np.int64), list(grid))
    distinct, sample = np.unique(_curve_rows(weights), return_inverse=True)
    lines = np.zeros(matrix.n_rows, np.uint32)  # of `sums`, whose first is for the mean
    lines[distinct] = np.arange(1, len(distinct) + 1, dtype=np.int64)
    sums = np.zeros((min(_N_TASKS, n_trees), 1 + len(distinct), points.n_rows))
    used = np.flatnonzero(weights).astype(np.uint32)
    shares = weights / weights.sum()

    def add(task: int) -> None:
        order = np.arange(points.n_rows, dtype=np.uint32)
        for index in range(task, n_trees, len(sums)):
            tree = model.trees[index]
            root = int(routes.trees[index]["root"])
            values = np.zeros(tree.node_count)
            stack = np.empty((tree.max_depth + 2, 5), np.int64)
            rounding = model.leaves.rounding  # as in `Leaves.votes`
            values[tree.leaf_nodes] = (
                tree.value_of(tree.leaf_nodes, model.ranking_column) + rounding - rounding
            )
            for start in range(0, len(used), _BLOCK_ROWS):
                rows = matrix.columns, used[start : start + _BLOCK_ROWS].copy(), shares, lines
                varied = points.columns, order, is_varied
                _add_tree(routes, root, values, rows, varied, stack, sums[task])

    with _DEPENDENCE.job(len(used) * 4.0 * routes.trees["first_steps"].sum() + sums.size):
        pool.share(add, range(len(sums)))
    total = sums.sum(axis=0) / n_trees
    return Curves(total[0], total[1:][sample])


@inlined
def _partition(columns: Records, routes: PackedTrees, node: int, items: Indices) -> int:
    """Put first those that go left, and count them.

    Many items meet one split here, so its test is prepared once: a few levels become a bit mask.
    """
    steps = routes.steps
    subsets = (routes.level_starts, routes.levels)
    n_left = np.uint64(0)
    left = steps[node]["left"]
    threshold = steps[node]["threshold"]
    test = steps[node]["test"]
    column = columns[test >> 1]
    missing_left = not test & 1
    mask = -np.int64(missing_left)
    is_masked = False
    if threshold != threshold:
        entries = routes.levels[routes.level_starts[node] : routes.level_starts[node + 1]]
        is_masked = entries[len(entries) - 1] >> 1 < _LAST_BIT
        for k in range(len(entries) * is_masked):
            code = np.int64(entries[k] >> 1)
            is_left = np.int64(entries[k] & 1)
            mask = mask & ~(1 << code) | is_left << code
    for i in range(len(items)):
        item = items[i]
        value = value_at(column, item)
        if threshold == threshold:
            goes_left = (value <= threshold) | ((value != value) & missing_left)
        elif is_masked:
            goes_left = mask >> (np.int64(value) if value < _LAST_BIT else _LAST_BIT) & 1 != 0
        else:
            goes_left = next_node(columns, steps, subsets, node, item, True) == left
        items[i] = items[n_left]
        items[n_left] = item
        n_left += np.uint64(goes_left)
    return np.int64(n_left)


@kernel
def _add_tree(
    routes: PackedTrees,
    root: int,
    values: Floats,
    rows: tuple[Records, Indices, Floats, Indices],
    points: tuple[Records, Indices, Flags],
    stack: Ints,
    sums: Floats,
) -> None:
    """A split on a varied feature divides the points, and sends all the rows both ways.

    Any other divides the rows, and sends all the points both ways. A child only reorders its range
    of either, so its sibling finds the same ones there.
    """
    (row_columns, row_order, shares, lines) = rows
    (point_columns, point_order, is_varied) = points
    node = root
    start = np.int64(0)
    stop = len(row_order)
    first = np.int64(0)
    last = len(point_order)
    size = 0
    while True:
        left = np.int64(routes.steps[node]["left"])
        if left != node and start < stop and first < last:
            later = stack[size]
            later[0] = left + 1
            later[1] = start
            later[2] = stop
            later[3] = first
            later[4] = last
            if is_varied[routes.steps[node]["test"] >> 1]:
                last = first + _partition(point_columns, routes, node, point_order[first:last])
                later[3] = last
            else:
                stop = start + _partition(row_columns, routes, node, row_order[start:stop])
                later[1] = stop
            node = left
            size = size + 1
            continue
        if start < stop and first < last:
            share = 0.0
            value = values[node - root]
            reached = point_order[first:last]
            for row in row_order[start:stop]:
                share += shares[row]
                if lines[row]:
                    _add_at(sums[lines[row]], reached, value)
            _add_at(sums[0], reached, share * value)
        if not size:
            return
        size -= 1
        later = stack[size]
        node = later[0]
        start = later[1]
        stop = later[2]
        first = later[3]
        last = later[4]


@inlined
def _add_at(sums: Floats, places: Indices, amount: float) -> None:
    for place in places:
        sums[place] += amount
