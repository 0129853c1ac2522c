import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.base import is_classifier

import treejit as tj
from tests.problems import answers, fit, frame, random_problem


@pytest.mark.parametrize("weighted", [False, True])
def test_gains_are_those_of_sorting_the_rows(estimator, weighted):
    X, y = random_problem(0, "squared_error", 400)
    y = y > 0.5 if is_classifier(estimator) else np.abs(y)
    model, X, y = estimator.set_params(max_depth=2).fit(X[:200], y[:200]), X[200:], y[200:]
    weights = np.arange(200) % 4 if weighted else np.ones(200)
    table = model.gains(X, y, 7, sample_weight=weights if weighted else None)
    scores = answers(model, X).reshape(200, -1)[:, -1]
    assert table["prediction"].is_monotonic_decreasing and len(table) <= 7
    ranked = np.argsort(-scores[weights > 0], kind="stable")
    scores, y, weights = (x[weights > 0][ranked] for x in (scores, y, weights))
    table = table[table["n"] > 0].drop_duplicates("prediction", keep=False)
    for line in table.itertuples():
        stop = np.searchsorted(weights.cumsum() / weights.sum(), line.cum_share - 1e-9) + 1
        own = slice(stop - line.n, stop)
        assert stop == len(y) or scores[stop] < scores[stop - 1]
        assert line[3] == pytest.approx(np.average(y[own], weights=weights[own]))
        assert line.lift == pytest.approx(line[3] / np.average(y, weights=weights))
        assert line.cum_capture == pytest.approx(y[:stop] @ weights[:stop] / (y @ weights))
    assert len(table) > 1


def test_bands_are_even_unless_rows_tie():
    X, y = frame(np.arange(100.0)), np.arange(100.0)
    forest = tj.ExtraTreesRegressor(2, min_samples_split=2).fit(X, y)
    assert forest.gains(X, y)["n"].tolist() == [10] * 10
    assert forest.gains(X.clip(lower=69), y)["n"].tolist() == [10, 10, 10, 70]


def test_gains_are_about_pos_label_and_ignore_class_weight(penguins):
    X, y = penguins
    table = fit(X, y, max_depth=2, pos_label="Chinstrap", class_weight="balanced").gains(X, y)
    assert table["n"] @ table["rate"] == pytest.approx(68) and table["lift"].iloc[0] > 3
    with pytest.raises(ValueError, match="pos_label='Gentoo'"):
        fit(X, y).gains(X, y)


def test_the_plot_joins_leaves_that_tie():
    X = frame([0, 1, 2, 3])
    ax = tj.plot_gains(fit(X, [1, 0, 1, 0]), X, [1, 0, 0, 1])
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [0.5, 0.5], [1, 1]]


@pytest.mark.parametrize("mean", [-20.0, -1.0, 0.0])
def test_a_total_that_is_not_positive_has_no_shares(mean):
    X = frame(np.repeat([-1.0, 1.0], 5))
    tree = tj.DecisionTreeRegressor().fit(X, profit := 10 * X["x"] + mean)
    table = tree.gains(X, profit)
    assert table["mean"].tolist() == [10 + mean, mean - 10]
    assert table[["lift", "cum_capture"]].isna().all(axis=None)
    with pytest.raises(ValueError, match="must be positive"):
        tj.plot_gains(tree, X, profit)


def test_drift_by_hand():
    X, y = frame(([0] * 6 + [1] * 2 + [2] * 2) * 100), list("aaaaabbbab") * 100
    tree = fit(X, y, class_weight="balanced")
    table = tree.drift(frame([0, 0, 1, 1] * 50), list("abbb") * 50)
    assert table.index.equals(tree.rules().index) and table["n"].tolist() == [100, 100, 0]
    np.testing.assert_allclose(table["expected_share"], [0.6, 0.2, 0.2])
    psi = [-0.1 * np.log(0.5 / 0.6), 0.3 * np.log(0.5 / 0.2), -0.2 * np.log(0.5 / 200 / 0.2)]
    np.testing.assert_allclose(table["psi"], psi)
    np.testing.assert_allclose(
        table[["expected", "observed"]], [[1 / 6, 0.5], [1, 1], [0.5, np.nan]]
    )
    assert (table["low"] < table["observed"])[:2].all()


@pytest.mark.parametrize("exposure_column", [None, "depth"])
def test_the_training_rows_have_not_drifted(diamonds, exposure_column):
    X, y = diamonds
    for given in {}, {"sample_weight": X["carat"]}:
        tree = tj.DecisionTreeRegressor(max_depth=5, exposure_column=exposure_column)
        table = tree.fit(X, y, **given).drift(X, y, **given)
        assert table["psi"].sum() < 1e-20
        np.testing.assert_allclose(table["expected"], table["observed"])
    assert tree.drift(X)["psi"].sum() < 1e-20 < 0.25 < tree.drift(X[:30])["psi"].sum() < np.inf
    with pytest.warns(tj.TreejitWarning, match="no unweighted rates"):
        assert tree.drift(X, y)["expected"].isna().all()


def customers(rng, n_rows):
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "gappy": rng.random(n_rows)})
    X["gappy"] = X["gappy"].mask(rng.random(n_rows) < 0.03)
    X["channel"] = rng.choice(["web", "shop", "phone"], n_rows, p=[0.6, 0.3, 0.1])
    X["town"] = pd.Series(rng.zipf(1.5, n_rows)).map("town {}".format)
    return X, rng.random(n_rows) < 0.1 + 0.3 * (X["channel"] != "web") + 0.2 * (X["x"] > 0)


@pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
@pytest.mark.parametrize("max_depth", [3, None])
def test_the_same_population_seldom_raises_an_alarm_and_a_shift_does(max_depth):
    rng = np.random.default_rng(0)
    tree = fit(*customers(rng, 2_000), max_depth=max_depth)
    for n_rows in 30, 200, 3_000:
        sums = [tree.drift(customers(rng, n_rows)[0])["psi"].sum() for _ in range(20)]
        assert np.count_nonzero(np.array(sums) >= 0.1) <= 1
    X = customers(rng, 500)[0]
    assert tree.drift(X.assign(x=X["x"] + 1.5))["psi"].sum() > 0.25


@pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
@pytest.mark.parametrize("max_depth", [2, None])
@pytest.mark.parametrize("becomes", ["app", None])
def test_gaps_and_new_levels_are_drift_though_no_row_changes_its_leaf(max_depth, becomes):
    X, y = customers(np.random.default_rng(0), 2_000)
    tree = fit(X := X[["x", "channel"]], y, max_depth=max_depth)
    table = tree.drift(X.replace({"web": becomes}))
    np.testing.assert_allclose(table["share"], table["expected_share"])
    assert table["psi"].sum() > 1
    assert (table["psi"][table.index.isin(tree.apply(X[X["channel"] == "web"]))] > 0).all()


def test_a_dask_frame_is_refused(penguins):
    tree, parts = fit(*penguins, pos_label="Gentoo"), dd.from_pandas(pd.concat(penguins, axis=1), 2)
    for method in tree.gains, tree.drift:
        with pytest.raises(TypeError, match=r"X.compute\(\)"):
            method(parts, parts["species"])


def test_medians_are_compared_with_medians():
    rng = np.random.default_rng(0)
    X, weights = pd.DataFrame({"x": rng.random(900)}), rng.integers(0, 4, 900)
    y = rng.lognormal(3 * X["x"])
    tree = tj.DecisionTreeRegressor(criterion="absolute_error", max_depth=3, min_samples_leaf=30)
    table = tree.fit(X, y, weights).drift(X, y, sample_weight=weights)
    np.testing.assert_allclose(table["observed"], table["expected"])
    assert (table["low"] < table["expected"]).all() and (table["expected"] < table["high"]).all()
    shown = tree.plot(held_out=(X, y, weights))._scene.held_out.values
    np.testing.assert_allclose(shown, tree.tree_.value[:, 0, 0])
    for leaf, rule in tree.rules(X, y).iterrows():
        own = np.sort(y[tree.apply(X) == leaf])
        assert rule["held_out_median"] == pytest.approx(np.median(own))
        ranks = np.searchsorted(own, rule[["held_out_median_low", "held_out_median_high"]].tolist())
        assert ranks == pytest.approx(binom.interval(0.95, len(own), 0.5), abs=1)
