"""The tree is the CART tree, whichever path through the engine finds it."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

import treejit as tj
from tests import reference
from tests.problems import CRITERIA, make_tree, random_limits, random_problem, random_weights
from tests.reference import assert_is_cart, assert_same_tree


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(20))
def test_every_node_has_the_best_split(criterion, seed):
    rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
    X, y = random_problem(rng, criterion, n_rows=120)
    weights, max_bins = random_weights(rng, len(X)), rng.choice([3, 4, 8, 16, 256])
    model = make_tree(criterion, category_penalty=0, max_bins=max_bins, **random_limits(rng))
    assert_is_cart(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(30))
@pytest.mark.large
def test_bin_count_does_not_change_the_tree(criterion, seed):
    """256 bins on 500 rows sort everything; fewer bins rely on the bounds."""
    rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
    X, y = random_problem(rng, criterion, n_rows=rng.choice([500, 6_000]))
    weights, limits = random_weights(rng, len(X)), random_limits(rng)
    fine = make_tree(criterion, **limits).fit(X, y, weights)
    for max_bins in (2, 5, 32):
        coarse = make_tree(criterion, max_bins=max_bins, **limits).fit(X, y, weights)
        assert_same_tree(coarse, fine)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification", "squared_error"])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.large
def test_noise_in_wide_bins_is_searched_exactly_by_their_parts(criterion, seed):
    rng = np.random.default_rng(seed)
    n_rows = 1_500
    X = pd.DataFrame(
        {
            "even": rng.random(n_rows),
            # Each of these values has a part to itself, so every cut lies between two parts.
            "steps": rng.integers(30, size=n_rows).astype(float),
            "gaps": np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows)),
            "huge": rng.choice([-1e308, 1e308, -np.inf, np.inf], n_rows) * rng.random(n_rows),
        }
    )
    y = rng.normal(size=n_rows) + 0.2 * (X["steps"] > 10 + seed)
    if criterion != "squared_error":
        y = np.digitize(y, [0.0] if seed % 2 else [-0.5, 0.5])
    weights = rng.random(n_rows) if seed % 3 else None
    model = make_tree(criterion, max_bins=6, max_depth=2, min_samples_leaf=1 + 40 * (seed % 2))
    assert_is_cart(model.fit(X, y, weights), X, np.asarray(y), weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 50}, {"max_features": 2}])
@pytest.mark.large
def test_thread_count_does_not_change_a_bit(criterion, limits):
    X, y = random_problem(1, criterion, n_rows=200_000)
    weights = np.random.default_rng(0).random(len(X))
    first, *others = (
        make_tree(criterion, max_depth=9, n_jobs=n_jobs, random_state=0, **limits).fit(
            X, y, weights
        )
        for n_jobs in (1, 2, 5)
    )
    for other in others:
        assert_same_tree(first, other)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 6},
        {"max_leaf_nodes": 40},
        {"min_samples_leaf": 0.01, "min_samples_split": 0.05},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.002},
    ],
)
@pytest.mark.large
def test_without_ties_the_tree_is_scikit_learns(criterion, limits):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(20_000, 6)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=len(X))
    weights, limits = rng.random(len(X)), {"min_samples_leaf": 20, **limits}
    kind = "DecisionTreeRegressor"
    if criterion != "squared_error":
        kind, y = "DecisionTreeClassifier", np.digitize(y, [-1, 0, 1])
    ours, theirs = (
        getattr(library, kind)(criterion=criterion, **limits).fit(X, y, weights)
        for library in (tj, sklearn.tree)
    )
    order = [0]
    for node in order:
        if theirs.tree_.children_left[node] >= 0:
            order += [theirs.tree_.children_left[node], theirs.tree_.children_right[node]]
    assert ours.tree_.node_count == len(order) > 10
    for name in (
        "feature",
        "threshold",
        "value",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
    ):
        expected = getattr(theirs.tree_, name)[order]
        np.testing.assert_allclose(getattr(ours.tree_, name), expected, rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert (ours.decision_path(X) != theirs.decision_path(X)[:, order]).nnz == 0


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_budget_splits_the_leaf_with_most_to_gain(criterion):
    X, y = random_problem(5, criterion, n_rows=2_000)
    full = make_tree(criterion, category_penalty=0).fit(X, y)._model.tree
    gains = np.full(full.node_count, -np.inf)
    gains[full.split_nodes] = full.cost[full.split_nodes] - full.cost[1::2] - full.cost[2::2]
    leaves = [0]
    while len(leaves) < 15:
        best = next(
            leaf for leaf in leaves if gains[leaf] >= gains[leaves].max() - 1e-12 * full.cost[0]
        )
        leaves.remove(best)
        leaves += [full.left[best], full.right[best]]
    tree = make_tree(criterion, category_penalty=0, max_leaf_nodes=15).fit(X, y)._model.tree
    assert sorted(tree.n_rows[tree.leaf_nodes]) == sorted(full.n_rows[leaves])


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.large
def test_an_integer_weight_is_a_repeated_row(criterion, seed):
    X, y = random_problem(seed, criterion, n_rows=2_000)
    counts = np.random.default_rng(seed).integers(0, 4, len(X))
    counts[np.unique(y, return_index=True)[1]] += 1
    rows = np.arange(len(X)).repeat(counts)
    weighted = make_tree(criterion, category_penalty=0).fit(X, y, counts)
    repeated = make_tree(criterion, category_penalty=0).fit(X.iloc[rows], y[rows])
    assert_same_tree(weighted, repeated, rtol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_light_rows_are_split_exactly_beside_heavy_ones(criterion):
    X, y = random_problem(2, criterion, n_rows=100, categories=False)
    weights = np.random.default_rng(0).random(len(X))
    weights[:2] = 1e15
    assert_is_cart(make_tree(criterion, max_bins=4).fit(X, y, weights), X, y, weights)


def test_a_split_with_no_gain_is_made():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert tj.DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_ties_go_to_the_first_column_and_the_lowest_threshold():
    values = np.arange(3_000.0)
    X, y = pd.DataFrame({"a": values, "b": -values}), values // 1_000 == 1
    tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
    assert (tree.feature[0], tree.threshold[0]) == (0, 999.5)


@pytest.mark.large
def test_max_features_draws_by_seed_until_a_column_can_split():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.zeros((900, 5)), rng.normal(size=(900, 3))], rng.normal(size=900)
    trees = [tj.DecisionTreeRegressor(max_features=1, random_state=s).fit(X, y) for s in range(20)]
    assert {tree.tree_.feature[0] for tree in trees} == {5, 6, 7}
    assert all(np.array_equal(tree.predict(X), y) for tree in trees)
    assert_same_tree(trees[3], tj.DecisionTreeRegressor(max_features=1, random_state=3).fit(X, y))


def test_the_reference_notices_a_second_best_split():
    X, y = random_problem(0, "gini", categories=False)
    model = tj.DecisionTreeClassifier(max_depth=2).fit(X, y)
    X["oracle"] = y
    with pytest.raises(AssertionError, match="not best"):
        reference.assert_is_cart(model, X, y)
