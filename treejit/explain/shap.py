"""Path-dependent TreeSHAP in one walk of the tree for each row.

Let z be the share of the weight that passes a path's tests of a feature, and o be 1 if the row
does. A leaf gives feature j its value times (o_j - z_j) times the integral from 0 to 1 of the
product, over the other features, of z + (o - z) t. That is a polynomial, so a few Gauss-Legendre
points give it exactly. Each edge adds its own term, less that of the feature's previous edge.
"""

import functools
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
from treejit.model.traversal import PackedTrees, next_node

_SHAPLEY = CompileCost("SHAP values", compile_seconds=3.0, step_seconds=1.2e-5)
_VISITS_PER_CALL = 1_000_000
_gauss_points = functools.cache(roots_sh_legendre)


@dataclass(frozen=True, eq=False)
class Walk(Bundle):
    """A tree's weights and values, and the state of a depth-first walk."""

    weights: Floats
    values: Floats  # (nodes, width)
    points: Floats
    point_weights: Floats
    passes: Floats  # by feature: z and o, which start as 1
    nodes: Ints  # by depth, as are the rest
    earlier: Floats  # the z and o that the edge into the node replaced
    products: Floats  # (depths, points)
    factors: Floats  # (depths, points): what turns the sums below an edge into its term
    sums: Floats  # (depths, width, points): of value times product, over the leaves below


@inlined
def _enter(walk: Walk, depth: int, node: int, feature: int, is_taken: bool, is_leaf: bool) -> None:
    z0 = walk.passes[feature, 0]
    o0 = walk.passes[feature, 1]
    z = z0 * (walk.weights[node] / walk.weights[walk.nodes[depth - 1]])
    o = o0 * is_taken
    walk.nodes[depth] = node
    walk.earlier[depth, 0] = z0
    walk.earlier[depth, 1] = o0
    walk.passes[feature, 0] = z
    walk.passes[feature, 1] = o
    above = walk.products[depth - 1]
    product = walk.products[depth]
    factor = walk.factors[depth]
    for q in range(len(product)):
        new = z + (o - z) * walk.points[q]
        old = z0 + (o0 - z0) * walk.points[q]
        inverse = 1.0 / (new * old)
        product[q] = above[q] * (new * new * inverse)
        factor[q] = walk.point_weights[q] * ((o - z) * old - (o0 - z0) * new) * inverse
    for k in range(walk.values.shape[1]):
        value = walk.values[node, k] * is_leaf
        sums = walk.sums[depth, k]
        for q in range(len(product)):
            sums[q] = value * product[q]


@inlined
def _leave(walk: Walk, depth: int, feature: int, shares: Floats) -> None:
    walk.passes[feature, 0] = walk.earlier[depth, 0]
    walk.passes[feature, 1] = walk.earlier[depth, 1]
    factor = walk.factors[depth]
    for k in range(len(shares)):
        sums = walk.sums[depth, k]
        above = walk.sums[depth - 1, k]
        term = 0.0
        for q in range(len(factor)):
            term += sums[q] * factor[q]
            above[q] += sums[q]
        shares[k] += term


@kernel
def _add_shapley_values(
    columns: Records, routes: PackedTrees, index: int, first_row: int, walk: Walk, shares: Floats
) -> None:
    """Add one tree's values, which has splits, to `shares`, shaped (rows, features, width)."""
    steps = routes.steps
    root = routes.trees[index]["root"]
    subsets = routes.level_starts, routes.levels
    for i in range(len(shares)):
        depth = 1
        node = 1
        walk.nodes[0] = 0
        while depth:
            parent = root + walk.nodes[depth - 1]
            taken = next_node(columns, steps, subsets, parent, first_row + i, True)
            left = np.int64(steps[root + node]["left"]) - root
            feature = steps[parent]["test"] >> np.uint32(1)
            _enter(walk, depth, node, feature, taken == root + node, left == node)
            if left != node:
                depth = depth + 1
                node = left
                continue
            while depth:
                node = walk.nodes[depth]
                feature = steps[root + walk.nodes[depth - 1]]["test"] >> np.uint32(1)
                _leave(walk, depth, feature, shares[i, feature])
                if node % 2:  # a left child, whose sibling is next
                    node += 1
                    break
                depth -= 1


def expected_value(model: Model) -> Floats:
    """The mean over the trees of their leaves' values, by weight."""
    means = [
        np.average(t.value[t.leaf_nodes], 0, t.weight[t.leaf_nodes]).ravel() for t in model.trees
    ]
    return np.mean(means, axis=0)


def shap_values(model: Model, matrix: Matrix, pool: ThreadPool) -> Floats:
    """The values, shaped (rows, features, outputs x classes)."""
    n_features = len(matrix.columns)
    routes = predictor_of(model).routes
    shares = np.zeros((matrix.n_rows, n_features, model.trees[0].value[0].size))

    def add(start: int, stop: int) -> None:
        for index, tree in enumerate(model.trees):
            if tree.n_leaves > 1:
                check_cancelled()
                walk = _new_walk(tree, n_features)
                _add_shapley_values(matrix.columns, routes, index, start, walk, shares[start:stop])

    step = _VISITS_PER_CALL // max(tree.node_count for tree in model.trees)
    n_nodes = sum(tree.node_count for tree in model.trees)
    with _SHAPLEY.job(matrix.n_rows * n_nodes * (shares.shape[2] + 2)):
        pool.share_range(add, matrix.n_rows, min(step, -(-matrix.n_rows // pool.n_threads)))
    return shares / len(model.trees)


def _new_walk(tree: Tree, n_features: int) -> Walk:
    values = tree.value.reshape(tree.node_count, -1)
    n_depths = tree.max_depth + 1
    n_points = (min(tree.max_depth, n_features) + 1) // 2
    points, point_weights = _gauss_points(n_points)
    return Walk(
        tree.weight,
        values,
        points,
        point_weights,
        passes=np.ones((n_features, 2)),
        nodes=np.empty(n_depths, np.int64),
        earlier=np.empty((n_depths, 2)),
        products=np.ones((n_depths, n_points)),
        factors=np.empty((n_depths, n_points)),
        sums=np.zeros((n_depths, values.shape[1], n_points)),
    )
