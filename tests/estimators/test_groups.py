"""Forests on repeated measurements, and importance out of bag."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_val_score

import treejit as tj


@pytest.fixture
def visits():
    """Each patient has a level of their own, which `marker` gives away and no column predicts."""
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.arange(80).repeat(rng.integers(4, 12, 80)))
    dose = rng.normal(size=len(patients))
    X = pd.DataFrame({"marker": rng.normal(size=80)[patients], "dose": dose})
    return X, dose + rng.normal(size=80)[patients], pd.Series(patients).map("p{}".format)


def test_the_out_of_bag_score_is_that_on_new_groups(visits):
    X, y, groups = visits
    forest = tj.RandomForestRegressor(60, min_samples_split=2, oob_score=True, random_state=0)
    honest = r2_score(y, cross_val_predict(forest, X, y, groups=groups, cv=GroupKFold(20)))
    assert forest.fit(X, y).oob_score_ > honest + 0.3
    assert forest.fit(X, y, groups=groups).oob_score_ == pytest.approx(honest, abs=0.05)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_tree_is_that_of_whole_groups(visits, weighted, tmp_path):
    X, y, groups = visits
    weights = np.arange(len(X)) % 4 if weighted else np.ones(len(X))
    forest = tj.RandomForestRegressor(3, max_samples=0.5, max_depth=3, keep_targets=True)
    forest.fit(X, y, weights if weighted else None, groups=groups).save(tmp_path / "forest")
    for tree, drawn in zip(forest, tj.load(tmp_path / "forest").estimators_samples_, strict=True):
        counts = np.bincount(drawn, minlength=len(X))
        by_group = pd.Series(counts)[weights > 0].groupby(groups)
        assert (by_group.nunique() == 1).all() and by_group.first().sum() == 40
        alone = tj.DecisionTreeRegressor(max_depth=3, min_samples_split=forest.min_samples_split_)
        alone.fit(X, y, counts * weights)
        np.testing.assert_allclose(tree.tree_.value, alone.tree_.value)
    assert np.isin(forest.predict_quantiles(X[:5], [0.5]), y).all()


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_class_weights(visits, class_weight):
    X, y, groups = visits
    forest = tj.RandomForestClassifier(2, class_weight=class_weight, random_state=0)
    tree, drawn = forest.fit(X, y > 1, groups=groups)[0].tree_, forest.estimators_samples_[0]
    assert tree.observed[0, 0, 1] == pytest.approx((y > 1)[drawn].mean())
    assert tree.value[0, 0, 1] == pytest.approx(0.5, abs=0.1)


def test_a_search_by_groups_need_not_route_them_to_the_forest(visits):
    X, y, groups = visits
    forest, folds = tj.RandomForestRegressor(3, random_state=0), GroupKFold(3)
    expected = cross_val_score(forest, X, y, groups=groups, cv=folds)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(forest, X, y, params={"groups": groups}, cv=folds)
    np.testing.assert_array_equal(scores, expected)


def test_groups_are_routed_to_a_tree_only_if_it_asks(visits):
    X, y, groups = visits
    tree, folds = tj.DecisionTreeRegressor(max_depth=2), GroupKFold(3)
    expected = cross_val_score(tree, X, y, groups=groups, cv=folds)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(tree, X, y, params={"groups": groups}, cv=folds)
        tree.set_params(ccp_alpha="cv", cv=folds).set_fit_request(groups=True)
        sized = cross_val_score(tree, X, y, params={"groups": groups}, cv=folds)
    np.testing.assert_array_equal(scores, expected)
    assert np.isfinite(sized).all()


def test_groups_that_cannot_be_drawn(visits):
    X, y, groups = visits
    with pytest.raises(ValueError, match="bootstrap=True"):
        tj.ExtraTreesRegressor().fit(X, y, groups=groups)
    for own, message in (groups.mask(y > 2), "missing values"), (np.zeros(len(X)), "two groups"):
        with pytest.raises(ValueError, match=message):
            tj.RandomForestRegressor().fit(X, y, groups=own)


def test_importance_out_of_bag_is_each_trees_on_the_rows_that_it_left_out(visits):
    X, y, groups = visits
    forest = tj.RandomForestRegressor(8, min_samples_split=2, random_state=0)
    forest.fit(X, y, groups=groups)
    falls, baselines = [], []
    for i, (tree, drawn) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        is_out = ~np.isin(np.arange(len(X)), drawn)
        baselines.append(y[is_out].var() * is_out.sum())
        own = tree.importances(X[is_out], y[is_out], random_state=i)["permutation_mean"]
        falls.append(own * baselines[-1])
    ours = forest.importances(X, y, oob=True)["permutation_mean"]
    np.testing.assert_allclose(ours, (sum(falls) / sum(baselines))[ours.index])
    flattered = forest.importances(X, y, oob=False)["permutation_mean"]
    assert ours["marker"] < 0.2 < 0.4 < flattered["marker"]


def test_importance_out_of_bag_where_some_trees_leave_out_no_event():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = 0.1 + 0.1 * (X[:, 0] > np.sort(X[:, 0])[-4])
    table = tj.RandomForestRegressor(30, random_state=0).fit(X, y).importances(X, y, oob=True)
    assert table.index[0] == "x0" and table["permutation_mean"].abs().max() < 3


def test_a_warm_start_must_keep_the_groups(visits):
    X, y, groups = visits
    forest = tj.RandomForestRegressor(2, warm_start=True).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="groups in every fit"):
        forest.set_params(n_estimators=4).fit(X, y)
    assert len(forest.fit(X, y, groups=groups)) == 4


def test_importance_out_of_bag_needs_the_training_rows_of_a_forest(visits):
    X, y, _ = visits
    forest = tj.RandomForestRegressor(2, min_samples_split=2).fit(X, y)
    for model, rows, message in (
        (forest, (X[1:], y[1:]), "same rows"),
        (forest, (X[::-1], y[::-1]), "same order"),
        (forest, (), "training X and y"),
        (forest[0], (X, y), "is for a forest"),
        (tj.ExtraTreesRegressor(2).fit(X, y), (X, y), "bootstrap=True"),
    ):
        with pytest.raises(ValueError, match=message):
            model.importances(*rows, oob=True)
