"""How a forest draws rows that have weights, and scores them out of bag."""

import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score, roc_auc_score

import treejit as tj
from tests.problems import frame

N_ROWS = 120
WEIGHTS = {
    "one heavy row": np.append(1e9, np.ones(N_ROWS - 1)),
    "skewed": np.exp(3 * np.random.default_rng(0).normal(size=N_ROWS)),
    "mostly zero": (np.arange(N_ROWS) < 20) * 1.0,
    "tiny": np.where(np.arange(N_ROWS) < 6, 1e-200, 1e-203),
    "counts": np.full(N_ROWS, 100.0),
}


def stumps(n_trees, **parameters):
    return tj.RandomForestRegressor(n_trees, max_depth=1, random_state=0, **parameters)


def shares_left_out(forest):
    draws = [np.bincount(rows, minlength=N_ROWS) for rows in forest.estimators_samples_]
    return np.mean(np.array(draws) == 0, axis=0)


@pytest.mark.parametrize("max_samples", [None, 100, 5_000])
@pytest.mark.parametrize("name", WEIGHTS)
def test_every_row_is_left_out_of_some_trees(name, max_samples):
    X = frame(np.arange(N_ROWS))
    forest = stumps(150, max_samples=max_samples).fit(X, X["x"], WEIGHTS[name])
    assert shares_left_out(forest).min() > 0.1
    assert np.median([tree.tree_.n_rows[0] for tree in forest]) > 10


def test_every_group_is_left_out_of_some_trees():
    X = frame(np.arange(N_ROWS))
    forest = stumps(150, max_samples=1_000).fit(X, X["x"], groups=X["x"] // 10)
    assert shares_left_out(forest).min() > 0.1


def test_a_heavy_row_that_is_drawn_less_weighs_the_more():
    X, weights = frame(np.zeros(N_ROWS)), np.where(np.arange(N_ROWS) < 30, 12.0, 1.0)
    y = weights > 1
    forest = stumps(200, keep_targets=True).fit(X, y, weights)
    assert forest.predict(X[:1]) == pytest.approx(np.average(y, weights=weights), abs=0.01)
    assert forest.predict_quantiles(X[:1], [0.17, 0.23]).tolist() == [[0, 1]]


@pytest.mark.parametrize("name", ["one heavy row", "skewed"])
def test_a_dask_frame_is_drawn_alike(name):
    X = frame(np.arange(N_ROWS)).assign(y=np.sin(np.arange(N_ROWS)), w=WEIGHTS[name])
    parts = dd.from_pandas(X, 3)
    spread = stumps(6).fit(parts[["x"]], parts["y"], parts["w"])
    np.testing.assert_allclose(
        spread.predict(X), stumps(6).fit(X[["x"]], X["y"], X["w"]).predict(X)
    )


def test_a_balanced_forest_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    X, y = rng.random((3_000, 4)), rng.random(3_000) < 0.05
    forest = tj.RandomForestClassifier(class_weight="balanced", oob_score=True, random_state=0)
    chances = forest.fit(X, y).oob_decision_function_[:, 1]
    assert forest.oob_score_ == pytest.approx(accuracy_score(y, chances > 0.5))
    assert forest.oob_score_ <= 1 - y.mean() and roc_auc_score(y, chances) == pytest.approx(
        0.5, abs=0.07
    )


@pytest.mark.parametrize("exposure_column", [None, "years"])
def test_the_out_of_bag_score_is_weighted_as_score_is(exposure_column):
    rng = np.random.default_rng(0)
    X, weights = (
        frame(rng.random(300)).assign(years=rng.integers(0, 4, 300)),
        rng.integers(0, 9, 300),
    )
    y = rng.poisson(5 * X["x"] * X["years"])
    for given, scorer in (True, r2_score), (mean_absolute_error, mean_absolute_error):
        forest = stumps(60, oob_score=given, exposure_column=exposure_column).fit(X, y, weights)
        expected = scorer(y, forest.oob_prediction_, sample_weight=weights)
        assert forest.oob_score_ == pytest.approx(expected)
    forest.set_params(oob_score=lambda truth, predicted: len(truth)).fit(X, y, weights)
    assert forest.oob_score_ == np.count_nonzero(weights)
