"""Path-dependent TreeSHAP, in one depth-first walk of the tree for each row.

A Shapley value is a feature's mean effect on the prediction, over all the orders in which the
features could become known. A split on a known feature sends the row its own way. A split on an
unknown one sends the row both ways, in proportion to the training weight.

So two numbers say all that a path from the root does with one feature:

- z, the *zero fraction*: the share of the weight that passes the path's tests of the feature;
- o, the *one fraction*: 1 if the row passes all those tests, and otherwise 0.

Let each feature be known with probability t. The row then passes a feature's tests with probability
z + (o - z) t, which is called its *factor* here. A leaf gives feature j the leaf's value, times
(o_j - z_j), times the integral from 0 to 1 of the product of all the other features' factors. That
product is a polynomial in t, so a few Gauss-Legendre points give the integral exactly.

On the way down, the walk keeps the product of all the factors at each point. On the way up, it sums
value times product over the leaves below an edge, and credits the edge's feature from that sum.
Only a feature's last edge on a path should count, so each edge adds its own term, and takes away
the term of the feature's previous edge.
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
    fractions: Floats  # (features, 2): z and o on the current path, which start as 1
    # The rest are by depth, along the current path.
    nodes: Ints
    earlier_fractions: Floats  # (depths, 2): the z and o that the edge into the node replaced
    products: Floats  # (depths, points): of all the features' factors
    multipliers: Floats  # (depths, points): what turns the sums below an edge into its term
    sums: Floats  # (depths, outputs x classes, points): of value times product, over leaves below


@inlined
def _enter(
    walk: ShapleyWalk, depth: int, node: int, feature: int, is_taken: bool, is_leaf: bool
) -> None:
    """Go down the edge into `node`, which tests `feature`. The row itself takes it or does not."""
    old_z = walk.fractions[feature, 0]
    old_o = walk.fractions[feature, 1]
    parent = walk.nodes[depth - 1]
    z = old_z * (walk.weights[node] / walk.weights[parent])
    o = old_o * is_taken  # an `if` here would be unpredictable
    walk.nodes[depth] = node
    walk.earlier_fractions[depth, 0] = old_z
    walk.earlier_fractions[depth, 1] = old_o
    walk.fractions[feature, 0] = z
    walk.fractions[feature, 1] = o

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
def _leave(walk: ShapleyWalk, depth: int, feature: int, contributions: Floats) -> None:
    """Go back up an edge: credit its feature's `contributions`, and pass the sums to the parent."""
    walk.fractions[feature, 0] = walk.earlier_fractions[depth, 0]
    walk.fractions[feature, 1] = walk.earlier_fractions[depth, 1]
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
    columns: Records,
    packed: PackedTrees,
    tree_index: int,
    first_row: int,
    walk: ShapleyWalk,
    contributions: Floats,
) -> None:
    """Add one tree's Shapley values to `contributions`, shaped (rows, features, outputs x classes).

    The tree must have a split.
    """
    nodes = packed.nodes
    root = packed.headers[tree_index]["root"]
    subsets = (packed.level_starts, packed.levels)
    for i in range(len(contributions)):
        walk.nodes[0] = 0
        node = 1
        depth = 1
        while depth:
            parent = root + walk.nodes[depth - 1]
            feature = nodes[parent]["test"] >> np.uint32(FEATURE_SHIFT)
            taken = next_node(columns, nodes, subsets, parent, first_row + i, True)
            left = np.int64(nodes[root + node]["left"]) - root
            is_leaf = left == node
            _enter(walk, depth, node, feature, taken == root + node, is_leaf)
            if not is_leaf:
                node = left
                depth += 1
                continue

            # Climb to the nearest left child, whose id is odd. Its sibling is next.
            while depth:
                node = walk.nodes[depth]
                parent = root + walk.nodes[depth - 1]
                feature = nodes[parent]["test"] >> np.uint32(FEATURE_SHIFT)
                _leave(walk, depth, feature, contributions[i, feature])
                if node % 2 == 1:
                    node += 1
                    break
                depth -= 1


def expected_value(model: Model) -> Floats:
    """Return the prediction when no feature is known: the leaves' values, averaged by weight."""
    tree_means = []
    for tree in model.trees:
        leaves = tree.leaf_nodes
        mean = np.average(tree.value[leaves], axis=0, weights=tree.weight[leaves])
        tree_means.append(mean.ravel())
    return np.mean(tree_means, axis=0)


def shap_values(model: Model, matrix: Matrix, pool: ThreadPool) -> Floats:
    """Return the Shapley values, shaped (rows, features, outputs x classes)."""
    n_features = len(matrix.columns)
    width = model.trees[0].value[0].size
    packed = predictor_of(model).packed
    contributions = np.zeros((matrix.n_rows, n_features, width))

    def add_range(start: int, stop: int) -> None:
        task_contributions = contributions[start:stop]
        for index, tree in enumerate(model.trees):
            if tree.n_leaves > 1:
                check_cancelled()
                walk = _new_walk(tree, n_features)
                _add_shapley_values(matrix.columns, packed, index, start, walk, task_contributions)

    tree_sizes = [tree.node_count for tree in model.trees]
    rows_per_thread = math.ceil(matrix.n_rows / pool.n_threads)
    task_rows = min(_VISITS_PER_CALL // max(tree_sizes), rows_per_thread)
    with _SHAPLEY.job(matrix.n_rows * sum(tree_sizes) * (width + 2)):
        pool.share_range(add_range, matrix.n_rows, task_rows)
    return contributions / len(model.trees)


def _new_walk(tree: Tree, n_features: int) -> ShapleyWalk:
    """Return a walk that stands at a tree's root."""
    values = tree.value.reshape(tree.node_count, -1)
    n_depths = tree.max_depth + 1
    # The degree is below the number of features on a path, and n points are exact up to 2n - 1.
    n_points = (min(tree.max_depth, n_features) + 1) // 2
    points, point_weights = _gauss_points(n_points)
    return ShapleyWalk(
        tree.weight,
        values,
        points,
        point_weights,
        fractions=np.ones((n_features, 2)),
        nodes=np.empty(n_depths, np.int64),
        earlier_fractions=np.empty((n_depths, 2)),
        products=np.ones((n_depths, n_points)),
        multipliers=np.empty((n_depths, n_points)),
        sums=np.zeros((n_depths, values.shape[1], n_points)),
    )
