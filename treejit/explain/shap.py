"""Shapley values of trees and forests."""

import functools

import numpy as np
from scipy.special import roots_sh_legendre

from treejit.data.matrix import Matrix
from treejit.kernels.cancellation import check_cancelled
from treejit.kernels.layout import Floats
from treejit.kernels.shapley import Walk, add_shapley_values
from treejit.kernels.threads import Team
from treejit.model.fitted import Model
from treejit.model.prediction import routes_of
from treejit.model.tree import Tree

_VISITS_PER_CALL = 1_000_000
_gauss_points = functools.cache(roots_sh_legendre)


def expected_value(model: Model) -> Floats:
    """The mean over the trees of their leaves' values, by weight."""
    means = [np.average(t.value[t.leaves], 0, t.weight[t.leaves]).ravel() for t in model.trees]
    return np.mean(means, axis=0)


def shap_values(model: Model, matrix: Matrix, team: Team) -> Floats:
    """The values, shaped (rows, features, outputs x classes)."""
    n_features, routes = len(matrix.columns), routes_of(model)
    shares = np.zeros((matrix.n_rows, n_features, model.trees[0].value[0].size))

    def add(start: int, stop: int) -> None:
        for index, tree in enumerate(model.trees):
            if tree.n_leaves > 1:
                check_cancelled()
                walk = _new_walk(tree, n_features)
                add_shapley_values(matrix.columns, routes, index, start, walk, shares[start:stop])

    step = _VISITS_PER_CALL // max(tree.node_count for tree in model.trees)
    team.share_range(add, matrix.n_rows, min(step, -(-matrix.n_rows // team.n_threads)))
    return shares / len(model.trees)


def _new_walk(tree: Tree, n_features: int) -> Walk:
    values, n_depths = tree.value.reshape(tree.node_count, -1), tree.max_depth + 1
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
