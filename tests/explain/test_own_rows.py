"""A forest's permutation importances on its own training rows."""

import numpy as np
import pandas as pd
import pytest

import treejit as tj

FULL = {"n_estimators": 10, "min_samples_split": 2, "random_state": 0}


def problem(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"signal": rng.random(600) < 0.5, "noise": rng.normal(size=600)})
    X["id"] = [f"id {number}" for number in rng.integers(100, size=600)]
    effects = X["id"].str[3:].astype(int) % 2
    return X, 1.5 * X["signal"] + 1.5 * effects + rng.normal(size=600)


def falls(model, X, y, **options):
    return model.importances(X, y, n_repeats=2, **options)["permutation_mean"]


def test_its_own_rows_are_used_out_of_bag_and_other_rows_are_not():
    X, y = problem()
    forest = tj.RandomForestRegressor(**FULL).fit(X, y)
    pd.testing.assert_series_equal(falls(forest, X, y), falls(forest, X, y, oob=True))
    assert abs(falls(forest, X, y)["noise"]) < 0.1 < 0.3 < falls(forest, X, y, oob=False)["noise"]
    new = problem(1)
    pd.testing.assert_series_equal(falls(forest, *new), falls(forest, *new, oob=False))


@pytest.mark.parametrize("kind", [tj.RandomForestRegressor, tj.ExtraTreesRegressor])
def test_rows_in_another_order_or_trees_without_draws_still_give_noise_no_importance(kind):
    X, y = problem()
    forest = kind(**FULL).fit(X, y)
    found = falls(forest, X[::-1], y[::-1])
    assert abs(found["noise"]) < 0.1 < 0.25 < min(found["signal"], found["id"])


def test_so_does_a_sample_of_the_training_rows():
    X, y = problem()
    found = falls(tj.RandomForestRegressor(**FULL).fit(X, y), X[::2], y[::2])
    assert abs(found["noise"]) < 0.15 < 0.25 < found["signal"]


@pytest.mark.filterwarnings("ignore:.*unseen level")
@pytest.mark.parametrize("n_training", [200, 450])
def test_so_does_a_mixture_with_new_rows(n_training):
    X, y = problem()
    X = X.drop(columns="id")
    forest = tj.RandomForestRegressor(**FULL).fit(X[:n_training], y[:n_training])
    assert abs(falls(forest, X, y)["noise"]) < 0.12 < 0.25 < falls(forest, X, y, oob=False)["noise"]


def test_so_do_the_rows_of_a_merged_forest():
    X, y = problem()
    X = X.drop(columns="id")
    forest, other = (tj.RandomForestRegressor(**FULL).fit(X[i::2], y[i::2]) for i in (0, 1))
    forest.estimators_ += other.estimators_
    assert abs(falls(forest, X, y)["noise"]) < 0.12 < 0.25 < falls(forest, X, y, oob=False)["noise"]


def test_one_tree_warns_of_its_training_rows():
    X, y = problem()
    tree = tj.DecisionTreeRegressor(max_depth=2).fit(X, y)
    with pytest.warns(tj.TreejitWarning, match="About 100% of these rows are training rows"):
        found = falls(tree, X, y)
    pd.testing.assert_series_equal(found, falls(tree, X, y, oob=False))


def test_a_sample_of_a_forest_with_large_leaves_still_shows_the_signal():
    X, y = problem()
    forest = tj.RandomForestRegressor(10, min_samples_split=128, random_state=0).fit(X, y)
    assert falls(forest, X[:150], y[:150])["signal"] > 0.2


def test_like_trees_are_not_grown_for_another_y_or_other_limits():
    X, y = problem()
    X = X.drop(columns="id")
    forest = tj.ExtraTreesRegressor(**FULL).fit(X, y)
    other_y = X["noise"]
    pd.testing.assert_series_equal(falls(forest, X, other_y), falls(forest, X, other_y, oob=False))
    with pytest.raises(ValueError, match="are training rows.*oob=False"):
        falls(forest.set_params(max_depth=1), X, y)
    assert "Fall when shuffled" not in forest.report(X, y)._repr_html_()
