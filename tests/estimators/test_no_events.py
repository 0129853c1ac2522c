"""Groups, draws and folds that have no events, or lack an arm of a trial."""

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import frame

each_deviance = pytest.mark.parametrize(
    "criterion", ["poisson", tj.criteria.tweedie(1), tj.criteria.tweedie(1.5)], ids=str
)


def covers():
    X = frame(np.repeat(["none", "basic", "full"], 4))
    return X, np.array([0, 0, 0, 0, 0, 1, 2, 1, 0, 8, 8, 4.0])


@each_deviance
def test_a_group_without_events_gets_a_floor_and_the_others_their_mean(criterion, tmp_path):
    X, y = covers()
    tj.DecisionTreeRegressor(criterion=criterion).fit(X, y).save(tmp_path / "tree.tj")
    tree = tj.load(tmp_path / "tree.tj")
    none, basic, full = tree.predict(X[::4])
    leaf = tree.apply(X[:1])[0]
    above = tree.tree_.value[tree._model.tree.path_to(leaf)[:-1], 0, 0]
    assert (none, basic, full) == (pytest.approx(above.min() / 100), 1, 5)
    assert tree.rules().loc[leaf, ["prediction", "mean"]].tolist() == [none, 0]
    assert "floored, 0 observed" in tree.to_text() and "Floored: " in tree.plot().to_svg()
    assert tree.prune(n_leaves=1).predict(X[:1]) == y.mean()


@each_deviance
def test_the_floor_follows_the_units_of_y_and_of_no_weights(criterion):
    X, y = covers()
    tree, weights = tj.DecisionTreeRegressor(criterion=criterion), np.arange(12) % 3 + 1
    expected = tree.fit(X, y, weights).predict(X)
    np.testing.assert_allclose(tree.fit(X, y * 1e-6, weights * 365).predict(X), expected * 1e-6)
    repeated = X.index.repeat(weights)
    np.testing.assert_allclose(tree.fit(X.loc[repeated], y[repeated]).predict(X), expected)


@each_deviance
def test_a_forced_split_may_leave_a_side_without_events(criterion):
    X, y = covers()
    tree = tj.DecisionTreeRegressor(criterion=criterion).split_node(X, y, on="x", at=["none"])
    assert tree.predict(X[::4]).tolist() == pytest.approx([0.02, 3, 3])


def test_a_floor_keeps_a_constraint_and_serves_each_output():
    X, y = frame(range(6)), np.array([0, 0, 1e-4, 1e-4, 50, 90])
    rising = tj.DecisionTreeRegressor(criterion="poisson", monotonic_cst=[1]).fit(X, y).predict(X)
    assert 0 < rising[0] < rising[2] == 1e-4
    both = tj.DecisionTreeRegressor(criterion="poisson").fit(X, np.c_[y, y[::-1]]).predict(X)
    assert (both > 0).all() and both[0].tolist() == pytest.approx([y.mean() / 100, 90])


@each_deviance
def test_draws_and_folds_without_events(criterion):
    X, y = frame(np.arange(60.0)), np.arange(60) == 0
    forest = tj.RandomForestRegressor(20, criterion=criterion, random_state=0).fit(X, y)
    empty = [tree for tree in forest if tree.get_n_leaves() == 1]
    assert empty and empty[0].predict(X[:1]) == pytest.approx(1 / 60 / 100)
    tree = tj.DecisionTreeRegressor(criterion=criterion, ccp_alpha="cv").fit(X, y)
    assert np.isfinite(tree.cv_results_).all(axis=None)


def test_a_draw_without_a_treated_row_gives_the_overall_effect():
    X = frame(np.arange(60.0))
    y = pd.DataFrame({"spend": [5.0] * 2 + [1.0] * 58, "arm": [1] * 2 + [0] * 58})
    forest = tj.RandomForestRegressor(30, criterion=tj.criteria.uplift(), random_state=0).fit(X, y)
    assert any(rows.min() > 1 for rows in forest.estimators_samples_)
    np.testing.assert_allclose(forest.predict(X), 4.0)
    assert np.isfinite(forest.importances(X, y, oob=True)).all(axis=None)
