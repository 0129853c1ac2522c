"""Path-dependent TreeSHAP, in one depth-first walk of the tree for each row.

A Shapley value is a column's mean effect on the prediction, over all the orders in which the
columns could become known. A split on a known column sends the row its own way. A split on an
unknown one sends the row both ways, in proportion to the training weight.

So two numbers say all that a path from the root does with one column:

- z, the *zero fraction*: the share of the weight that passes the path's tests of the column;
- o, the *one fraction*: 1 if the row passes all those tests, and otherwise 0.

Let each column be known with probability t. The row then passes a column's tests with probability
z + (o - z) t, which is called its *factor* here. A leaf gives column j the leaf's value, times
(o_j - z_j), times the integral from 0 to 1 of the product of all the other columns' factors. That
product is a polynomial in t, so a few Gauss-Legendre points give the integral exactly.

On the way down, the walk keeps the product of all the factors at each point. On the way up, it sums
value times product over the leaves below an edge, and credits the edge's column from that sum.
Only a column's last edge on a path should count, so each edge adds its own term, and takes away
the term of the column's previous edge.

All the features of a column, such as a date and its weekday, become known together.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import roots_sh_legendre

from treejit._jit import (
    Bundle,
    CompileCost,
    Floats,
    Ints,
    Records,
    ThreadPool,
    check_cancelled,
    inlined,
    kernel,
)
from treejit.data import Matrix
from treejit.model import Model, Tree
from treejit.model.fractions import contributions_to_quotient, quotient
from treejit.model.predictor import predictor_of
from treejit.model.traversal import FEATURE_SHIFT, PackedTrees, next_node

_SHAPLEY = CompileCost("SHAP values", compile_seconds=3.0, step_seconds=1.2e-5)
_VISITS_PER_CALL = 1_000_000  # of nodes, between checks for Ctrl-C
_gauss_points = functools.cache(roots_sh_legendre)


@dataclass(frozen=True, eq=False)
class ShapleyWalk(Bundle):
    """A tree's weights and values, and the state of a depth-first walk through it."""

    weights: Floats
    values: Floats  # (nodes, outputs x classes)
    points: Floats  # the values of t
    point_weights: Floats
    column_of: Ints  # by feature
    fractions: Floats  # (columns, 2): z and o on the current path, which start as 1
    # The rest are by depth, along the current path.
    nodes: Ints
    earlier_fractions: Floats  # (depths, 2): the z and o that the edge into the node replaced
    products: Floats  # (depths, points): of all the columns' factors
    multipliers: Floats  # (depths, points): what turns the sums below an edge into its term
    sums: Floats  # (depths, outputs x classes, points): of value times product, over leaves below


@inlined
def _enter(
    walk: ShapleyWalk, depth: int, node: int, column: int, is_taken: bool, is_leaf: bool
) -> None:
    """Go down the edge into `node`, which tests `column`. The row itself takes it or does not."""
    old_z = walk.fractions[column, 0]
    old_o = walk.fractions[column, 1]
    parent = walk.nodes[depth - 1]
    z = old_z * (walk.weights[node] / walk.weights[parent])
    o = old_o * is_taken  # an `if` here would be unpredictable
    walk.nodes[depth] = node
    walk.earlier_fractions[depth, 0] = old_z
    walk.earlier_fractions[depth, 1] = old_o
    walk.fractions[column, 0] = z
    walk.fractions[column, 1] = o

    parent_products = walk.products[depth - 1]
    products = walk.products[depth]
    multipliers = walk.multipliers[depth]
    for q in range(len(products)):
        factor = z + (o - z) * walk.points[q]
        old_factor = old_z + (old_o - old_z) * walk.points[q]
        # One division gives both factor / old_factor, and the edge's term less the previous one:
        # (o - z) / factor - (old_o - old_z) / old_factor.
        inverse = 1.0 / (factor * old_factor)
        products[q] = parent_products[q] * (factor * factor * inverse)
        difference = (o - z) * old_factor - (old_o - old_z) * factor
        multipliers[q] = walk.point_weights[q] * difference * inverse

    # A split's sums start at zero, and its children add to them as they are left.
    for k in range(walk.values.shape[1]):
        value = walk.values[node, k] if is_leaf else 0.0
        sums = walk.sums[depth, k]
        for q in range(len(products)):
            sums[q] = value * products[q]


@inlined
def _leave(walk: ShapleyWalk, depth: int, column: int, contributions: Floats) -> None:
    """Go back up an edge: credit its column's `contributions`, and pass the sums to the parent."""
    walk.fractions[column, 0] = walk.earlier_fractions[depth, 0]
    walk.fractions[column, 1] = walk.earlier_fractions[depth, 1]
    multipliers = walk.multipliers[depth]
    for k in range(len(contributions)):
        sums = walk.sums[depth, k]
        parent_sums = walk.sums[depth - 1, k]
        term = 0.0
        for q in range(len(multipliers)):
            term += sums[q] * multipliers[q]
            parent_sums[q] += sums[q]
        contributions[k] += term


@kernel
def _add_shapley_values(
    features: Records,
    packed: PackedTrees,
    root: int,
    first_row: int,
    walk: ShapleyWalk,
    contributions: Floats,
) -> None:
    """Add one tree's Shapley values to `contributions`, shaped (rows, columns, outputs x classes).

    The tree must have a split.
    """
    nodes = packed.nodes
    subsets = (packed.level_starts, packed.levels)
    for i in range(len(contributions)):
        walk.nodes[0] = 0
        node = 1
        depth = 1
        while depth:
            parent = root + walk.nodes[depth - 1]
            column = walk.column_of[nodes[parent]["test"] >> np.uint32(FEATURE_SHIFT)]
            taken = next_node(features, nodes, subsets, parent, first_row + i, True)
            left = np.int64(nodes[root + node]["left"]) - root
            is_leaf = left == node
            _enter(walk, depth, node, column, taken == root + node, is_leaf)
            if not is_leaf:
                node = left
                depth += 1
                continue

            # Climb to the nearest left child, whose id is odd. Its sibling is next.
            while depth:
                node = walk.nodes[depth]
                parent = root + walk.nodes[depth - 1]
                column = walk.column_of[nodes[parent]["test"] >> np.uint32(FEATURE_SHIFT)]
                _leave(walk, depth, column, contributions[i, column])
                if node % 2 == 1:
                    node += 1
                    break
                depth -= 1


def expected_value(model: Model) -> Floats:
    """Return the prediction when no column is known: the leaves' values, averaged by weight."""
    if model.fraction is not None:
        return quotient(expected_value(model.fraction))
    tree_means = []
    for tree in model.trees:
        leaves = tree.leaf_nodes
        mean = np.average(tree.value[leaves], axis=0, weights=tree.weight[leaves])
        tree_means.append(mean.ravel())
    return np.mean(tree_means, axis=0)


def shap_values(model: Model, matrix: Matrix, pool: ThreadPool) -> Floats:
    """Return the Shapley values, shaped (rows, columns, outputs x classes)."""
    if model.fraction is not None:
        parts = shap_values(model.fraction, matrix, pool)
        return contributions_to_quotient(expected_value(model.fraction), parts)
    n_columns = model.schema.n_columns
    column_of = np.array(model.schema.column_of, np.int64)
    width = model.trees[0].value[0].size
    packed = predictor_of(model).packed
    roots = predictor_of(model).headers["root"].tolist()
    contributions = np.zeros((matrix.n_rows, n_columns, width))

    def add_range(start: int, stop: int) -> None:
        task_contributions = contributions[start:stop]
        for root, tree in zip(roots, model.trees, strict=True):
            if tree.n_leaves > 1:
                check_cancelled()
                walk = _new_walk(tree, column_of, n_columns)
                _add_shapley_values(matrix.columns, packed, root, start, walk, task_contributions)

    tree_sizes = [tree.node_count for tree in model.trees]
    rows_per_thread = math.ceil(matrix.n_rows / pool.n_threads)
    task_rows = min(_VISITS_PER_CALL // max(tree_sizes), rows_per_thread)
    with _SHAPLEY.job(matrix.n_rows * sum(tree_sizes) * (width + 2)):
        pool.share_range(add_range, matrix.n_rows, task_rows)
    return contributions / len(model.trees)


def _new_walk(tree: Tree, column_of: Ints, n_columns: int) -> ShapleyWalk:
    """Return a walk that stands at a tree's root."""
    values = tree.value.reshape(tree.node_count, -1)
    n_depths = tree.max_depth + 1
    # The degree is below the number of columns on a path, and n points are exact up to 2n - 1.
    n_points = (min(tree.max_depth, n_columns) + 1) // 2
    points, point_weights = _gauss_points(n_points)
    return ShapleyWalk(
        tree.weight,
        values,
        points,
        point_weights,
        column_of,
        fractions=np.ones((n_columns, 2)),
        nodes=np.empty(n_depths, np.int64),
        earlier_fractions=np.empty((n_depths, 2)),
        products=np.ones((n_depths, n_points)),
        multipliers=np.empty((n_depths, n_points)),
        sums=np.zeros((n_depths, values.shape[1], n_points)),
    )
