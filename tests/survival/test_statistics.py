"""Splits, risks, curves and concordance, against their definitions and against known laws."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import treejit as tj
from tests.problems import r_table
from tests.reference import assert_is_cart, assert_same_tree
from tests.survival import naive
from tests.survival.naive import random_follow_up, two_groups
from treejit.engine.criteria import log_rank
from treejit.model.survival.concordance import Concordance
from treejit.model.survival.curves import SurvivalCurves

each_seed = pytest.mark.parametrize("seed", range(6))


@each_seed
def test_the_splits_are_carts_on_the_log_rank_scores(seed):
    X, y, w = random_follow_up(seed)
    limits = {"max_depth": 3, "min_samples_leaf": 3, "category_penalty": 0}
    scores = y[:, 1] - naive.expected_events(y, w, y[:, 0])
    regressor = tj.DecisionTreeRegressor(**limits).fit(X, scores, w)
    assert_is_cart(regressor, X, scores, w)
    tree = tj.SurvivalTree(**limits).fit(X, y, w)
    assert tree.get_n_leaves() > 3
    np.testing.assert_array_equal(tree.apply(X), regressor.apply(X))
    np.testing.assert_allclose(tree.tree_.impurity, regressor.tree_.impurity, atol=1e-12)


def assert_leaves_are_of_their_rows(tree, X, y, w):
    times = np.r_[0, np.quantile(y[:, 0], [0.1, 0.5, 0.8, 0.97], method="lower"), 0.37]
    leaves, curves = tree.apply(X), tree.predict_survival(X, times).to_numpy()
    expected, medians = naive.expected_events(y, w, y[:, 0]), tree.predict_median(X)
    for leaf, line in tree.rules().iterrows():
        rows = np.flatnonzero((leaves == leaf) & (w > 0))
        assert line["n"] == len(rows) and line["events"] == pytest.approx(w[rows] @ y[rows, 1])
        if expected[rows].any():
            assert line["risk"] == pytest.approx(line["events"] / (w[rows] @ expected[rows]))
        assert line["median"] == medians[rows[0]] == naive.median(y[rows], w[rows])
        curve = naive.kaplan_meier(y[rows], w[rows], times)
        curve[(times > y[rows, 0].max()) & (curve > 1e-12)] = np.nan
        np.testing.assert_allclose(curves[rows[0]], curve, atol=1e-12)


@each_seed
def test_a_leaf_has_the_risk_and_the_curve_of_its_rows_after_any_change(seed):
    X, y, w = random_follow_up(seed)
    tree = tj.SurvivalTree(max_leaf_nodes=9, category_penalty=0).fit(X, y, w)
    edited = tree.split_node(X, y, 0, "smooth", 0.0, sample_weight=w)
    changed = [
        tree,
        tree.prune(n_leaves=4),
        edited.grow(X, y, sample_weight=w),
        tree.round_thresholds(X, y, tolerance=0, sample_weight=w),
        tj.SurvivalTree(ccp_alpha="cv", min_samples_leaf=5).fit(X, y, w),
    ]
    for each in changed:
        assert_leaves_are_of_their_rows(each, X, y, w)
    assert_leaves_are_of_their_rows(
        edited.refit(X[::2], y[::2], sample_weight=1), X[::2], y[::2], np.ones(60)
    )


def test_the_curves_of_a_tree_on_an_id_hold_for_new_rows():
    rng = np.random.default_rng(0)
    codes = np.arange(4_000) % 1_000
    X = pd.DataFrame({"ward": [f"ward {code}" for code in codes]})
    scales = rng.lognormal(0, 0.7, 1_000)[codes]
    y, new_y = (np.c_[rng.exponential(scales), np.ones(4_000)] for _ in range(2))
    tree = tj.SurvivalTree(max_leaf_nodes=4, min_samples_leaf=400).fit(X, y)
    for each in tree, pickle.loads(pickle.dumps(tree.prune(n_leaves=2))):
        rules = each.rules(X, new_y)
        assert "cross-fitted" in each.to_text() and rules["events"].equals(1.0 * rules["n"])
        np.testing.assert_allclose(rules["median"], rules["held_out_median"], rtol=0.2)


def neighbour_weights(forest, X, new_X):
    """What each training row counts for in each new row's curve."""
    weights = np.zeros((len(new_X), len(X)))
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        shared = (tree.apply(new_X)[:, None] == tree.apply(X)) * np.bincount(drawn, None, len(X))
        weights += shared / shared.sum(axis=1, keepdims=True)
    return weights


@pytest.mark.parametrize("seed", range(2))
def test_a_forest_pools_the_events_and_the_rows_of_its_leaves(seed):
    X, y, _ = random_follow_up(seed)
    forest = tj.RandomSurvivalForest(7, min_samples_leaf=4, random_state=0).fit(X, y)
    expected = naive.expected_events(y, np.ones(len(y)), y[:, 0])
    times = np.quantile(y[:, 0], [0.05, 0.3, 0.6])
    risks, medians = forest.predict(X[:15]), forest.predict_median(X[:15])
    curves = forest.predict_survival(X[:15], times).to_numpy()
    for row, w in enumerate(neighbour_weights(forest, X, X[:15])):
        assert risks[row] == pytest.approx(w @ y[:, 1] / (w @ expected), rel=1e-7)
        np.testing.assert_allclose(curves[row], naive.kaplan_meier(y, w, times), atol=1e-12)
        assert medians[row] == naive.median(y, w) or medians[row] > y[w > 0, 0].max()


def test_a_forest_rounds_many_times_to_fewer(monkeypatch):
    monkeypatch.setattr(log_rank, "MOST_FOREST_TIMES", 100)
    X, y = two_groups(0, 2_000, [1, 1], [1, 1])
    forest = tj.RandomSurvivalForest(1, bootstrap=False, min_samples_split=9_999).fit(X, y)
    times = np.linspace(0, 3, 400)
    (curve,) = forest.predict_survival(X[:1], times).to_numpy()
    assert 70 < len(set(curve)) <= 101
    exact = naive.kaplan_meier(y.to_numpy(float), np.ones(2_000), times)
    np.testing.assert_allclose(curve, exact, atol=0.025)


def test_rounded_times_neither_end_a_cohorts_curve_nor_flatten_a_rare_groups():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": rng.integers(1, 7, 6_000)})
    lives = rng.exponential(5, 6_000)
    forest = tj.RandomSurvivalForest(10, min_samples_split=2, random_state=0)
    forest.fit(X, np.c_[np.minimum(lives, X["years"]), lives <= X["years"]])
    np.testing.assert_allclose(forest.predict_survival(X, 5.9), np.exp(-5.9 / 5), atol=0.05)

    X = pd.DataFrame({"is_rare": np.arange(6_000) < 60})
    y = np.c_[rng.exponential(np.where(X["is_rare"], 100, 1)), np.ones(6_000)]
    times = np.array([50, 100, 200])
    (curve,) = forest.set_params(bootstrap=False).fit(X, y).predict_survival(X[:1], times).values
    np.testing.assert_allclose(curve, (y[:60, :1] > times).mean(axis=0), atol=0.04)


@each_seed
def test_concordance_and_its_error_are_those_of_the_pairs(seed):
    _, y, w = random_follow_up(seed)
    risks = np.random.default_rng(seed).integers(9, size=len(y)) - y[:, 0].round()
    found = naive.concordance(y, w, risks)
    assert Concordance(y, w).of(risks) == pytest.approx(found, rel=1e-12)
    weights, in_order = naive.pairs(y, w, risks)
    influences = weights * (in_order - found) / weights.sum()
    error = np.linalg.norm(influences.sum(axis=0) + influences.sum(axis=1))
    assert Concordance(y, w).standard_error(risks) == pytest.approx(error, rel=1e-9)


def test_intervals_cover_the_truth():
    """Lives of hazard 1 and 3, so a pair from the two groups is in order three times in four."""
    rng = np.random.default_rng(0)
    hazard = np.tile([1.0, 3.0], 100)
    n_concordances = n_curves = 0
    for _ in range(300):
        y = np.c_[rng.exponential(1 / hazard), np.ones(200)]
        pairs = Concordance(y, None)
        miss = abs(pairs.of(hazard) - (0.5 + 0.25 * 100 / 199))
        n_concordances += miss < norm.ppf(0.975) * pairs.standard_error(hazard)
        w = rng.choice([1.0, 4.0], 100)
        curves = SurvivalCurves.of_rows(np.zeros(100, int), 1, y[::2], w, np.array([0.7]))
        low, high = curves.band(np.array([w @ w / w.sum()]))
        n_curves += low.item() < np.exp(-0.7) < high.item()
    assert 0.91 < n_concordances / 300 < 0.98 and 0.91 < n_curves / 300 < 0.98


def test_a_tree_finds_a_known_ratio_of_hazards_and_medians():
    X, y = two_groups(0, 6_000, [1, 1], [2, 0.5])
    tree = tj.SurvivalTree(ccp_alpha="1se", min_samples_leaf=20).fit(X, y)
    assert tree.rules()["rule"].tolist() == ["group <= 0", "group > 0"]
    assert tree.predict_median(X[:2]) == pytest.approx(np.log(2) * np.array([2, 0.5]), rel=0.06)
    low, high = tree.predict(X[:2])
    assert 3 < high / low < 4  # a ratio of observed over expected events understates the true 4


@pytest.mark.parametrize("scales", [[1, 1], [0.7, 1]])
def test_a_forest_is_calibrated_where_hazards_cross(scales):
    X, y = two_groups(0, 4_000, [0.5, 3], scales)
    new_X, _ = two_groups(1, 200, [0.5, 3], scales)
    times = np.array([0.2, 0.5, 1, 1.5, 2])
    curves = tj.RandomSurvivalForest(40, random_state=0).fit(X, y).predict_survival(new_X, times)
    truth = np.exp(-((times / np.c_[scales]) ** np.c_[[0.5, 3]]))[new_X["group"]]
    assert np.sqrt(np.mean((curves.to_numpy() - truth) ** 2)) < 0.04


def test_short_follow_up_is_neither_risk_nor_safety():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"joined": rng.integers(2015, 2025, 4_000)})
    lives, watched = 8 * rng.weibull(0.5, 4_000), 2025 - X["joined"]
    y = np.c_[np.minimum(lives, watched), lives <= watched]
    forest = tj.RandomSurvivalForest(20, min_samples_split=2, random_state=0).fit(X, y)
    years = pd.DataFrame({"joined": [2015, 2024]})
    assert forest.predict(years) == pytest.approx([1, 1], abs=0.15)
    curves = forest.predict_survival(years, [9, 11])
    assert curves[9].tolist() == pytest.approx([np.exp(-((9 / 8) ** 0.5))] * 2, abs=0.06)
    assert curves[11].isna().all()
    assert tj.SurvivalTree().fit(X, y).predict_survival(years, 9)[9].isna().tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("model", [tj.SurvivalTree(ccp_alpha="cv"), tj.RandomSurvivalForest(5)])
def test_only_the_order_of_the_times_matters(model):
    X, y = two_groups(0, 300, [1, 1], [2, 0.5])
    y, w = np.ceil(y.to_numpy(float) * [10, 1]), 1 + np.arange(300) % 3
    model.set_params(random_state=0)
    risks, medians = model.fit(X, y, w).predict(X), model.predict_median(X)
    model.fit(X, np.c_[y[:, 0] ** 3, y[:, 1]], w)
    assert np.ptp(risks) > 0
    np.testing.assert_array_equal(model.predict(X), risks)
    np.testing.assert_array_equal(model.predict_median(X), medians**3)


def test_the_chosen_size_gives_the_same_forest_on_any_threads():
    X, y = two_groups(0, 600, [1, 1], [2, 1])
    forest = tj.RandomSurvivalForest(25, random_state=0, n_jobs=2).fit(X, y)
    assert forest.min_samples_split_ > 2
    size = {"min_samples_split": forest.min_samples_split_}
    again = tj.RandomSurvivalForest(25, random_state=0, n_jobs=1, **size).fit(X, y)
    np.testing.assert_array_equal(forest.predict(X), again.predict(X))
    assert forest.predict_survival(X, [1, 2]).equals(again.predict_survival(X, [1, 2]))
    assert_same_tree(forest[0], again[0], rtol=1e-12)


def test_out_of_bag_risks_pool_the_trees_that_left_a_row_out():
    X, y, _ = random_follow_up(0)
    forest = tj.RandomSurvivalForest(30, min_samples_leaf=5, oob_score=True, random_state=0)
    risks, trees = forest.fit(X, y).oob_prediction_, forest.estimators_
    assert forest.oob_score_ == pytest.approx(naive.concordance(y, np.ones(len(y)), risks))
    forest.estimators_ = [
        x for x, rows in zip(trees, forest.estimators_samples_, strict=True) if 7 not in rows
    ]
    assert risks[7] == pytest.approx(forest.predict(X)[7])


@pytest.mark.ci_only  # .ci/run installs the peer
@pytest.mark.slow
def test_curves_bands_medians_and_concordance_agree_with_scikit_survival():
    from sksurv.metrics import concordance_index_censored
    from sksurv.nonparametric import kaplan_meier_estimator

    X = r_table("survival", "mgus2")
    months, died = X["futime"].to_numpy(float), X["death"].to_numpy(bool)
    X, y = X[["age", "sex", "hgb"]], np.rec.fromarrays([died, months])
    tree = tj.SurvivalTree(max_leaf_nodes=6).fit(X, y)
    theirs = concordance_index_censored(died, months, tree.predict(X))[0]
    assert tree.score(X, y) == pytest.approx(theirs, rel=1e-12)
    for leaf, rows in X.groupby(tree.apply(X)).indices.items():
        times, curve, band = kaplan_meier_estimator(died[rows], months[rows], conf_type="log-log")
        np.testing.assert_allclose(tree.predict_survival(X.iloc[rows[:1]], times).iloc[0], curve)
        assert tree.predict_median(X)[rows[0]] == min(times[curve <= 0.5], default=np.inf)
        ours = np.vstack(tree._model.survival.curves_at([leaf], times).band(np.ones(1)))
        np.testing.assert_allclose(ours[:, curve > 0], band[:, curve > 0])
