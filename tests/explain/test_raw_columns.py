"""Explanations speak of the user's columns, though splits use calendar parts and levels' scores."""

import itertools
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.explain.test_dependence import each_row_at_each_point
from tests.explain.test_what_if import applied
from tests.problems import fit, frame
from treejit.model.rows import read_features

pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen|is missing in):treejit.TreejitWarning")

ALL_PARTS = ["weekday", "month", "day", "time"]
MODELS = {
    "tree": tj.DecisionTreeRegressor(max_leaf_nodes=24, calendar=ALL_PARTS, random_state=0),
    "forest": tj.RandomForestRegressor(4, max_depth=5, calendar=ALL_PARTS, random_state=0),
    "optimal": tj.OptimalTreeRegressor(max_depth=2),
    "soft": tj.SoftTreeRegressor(max_depth=2, max_iter=5, random_state=0),
}


@cache
def sales(n_rows=800, seed=0):
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(3 * 365 * 24, size=n_rows), "h")
    opened = (pd.Timestamp("2021-01-01", tz="UTC") + hours).tz_convert("America/New_York")
    shop = rng.integers(60, size=n_rows)
    X = pd.DataFrame({"opened": opened, "shop": [f"shop {i}" for i in shop]})
    X["price"] = rng.random(n_rows)
    y = 3.0 * (opened.day_of_week >= 5) + 2.0 * (opened.hour >= 18) + 1.5 * (opened.month > 9)
    y = y + 2.0 * (opened.year == 2023) + shop % 3 + X["price"] + rng.normal(0, 0.3, n_rows)
    return X, y


@cache
def fitted(name):
    X, y = sales()
    n_rows = 150 if name == "optimal" else len(X)
    model = MODELS[name].fit(X[:n_rows], y[:n_rows])
    kinds = {model._model.schema.features[i].kind for i in model._model.used_features}
    assert kinds >= ({"weekday", "clock", "scored"} if name in ("tree", "forest") else {"weekday"})
    return model


def odd_rows():
    X = sales()[0][:12].copy()
    X.loc[0, "shop"] = "new"
    X.loc[1, "shop"] = None
    X.loc[2, "opened"] = pd.NaT
    return X


@pytest.mark.parametrize("name", MODELS)
def test_a_shuffle_moves_the_whole_column(name):
    model, (X, y) = fitted(name), sales(200, 1)
    table = model.importances(X, y, n_repeats=1, random_state=3)
    assert model.feature_importances_.shape == (3,)
    assert model.feature_importances_.sum() == pytest.approx(1)
    np.testing.assert_array_equal(table["impurity"][X.columns], model.feature_importances_)
    rng = np.random.default_rng(tj.estimators.parameters.draw_seed(3))
    for column in X:
        shuffled = X.assign(**{column: X[column].array[rng.permutation(len(X))]})
        fall = model.score(X, y) - model.score(shuffled, y)
        assert table["permutation_mean"][column] == pytest.approx(fall)


@pytest.mark.parametrize("has_groups", [False, True])
def test_out_of_bag_importances_do_not_flatter_an_id(has_groups):
    rng = np.random.default_rng(0)
    ids = np.arange(1_200) // 4
    X = pd.DataFrame({"id": ids.astype(str), "x": rng.normal(size=1_200)})
    y = 0.6 * rng.normal(size=300)[ids] + X["x"] + rng.normal(size=1_200)
    groups = np.arange(1_200) // 2 if has_groups else None
    forest = tj.RandomForestRegressor(8, max_depth=4, random_state=0).fit(X, y, groups=groups)
    honest = forest.importances(X, y, oob=True)["permutation_mean"]["id"]
    assert 0 < honest < 0.6 * forest.importances(X, y, oob=False)["permutation_mean"]["id"]
    for other_X, other_y in (X[::-1], y[::-1]), (X, rng.normal(size=1_200)):
        with pytest.raises(ValueError, match="needs the training table"):
            forest.importances(other_X, other_y, oob=True)
    with pytest.raises(ValueError, match="same rows"):
        forest.importances(X[:600], y[:600], oob=True)


def worth(tree, row, known_features, node=0):
    if tree.left[node] < 0:
        return tree.value[node, 0, 0]
    children = tree.left[node], tree.right[node]
    if tree.feature[node] in known_features:
        children = [children[int(not tree.split_at(node).goes_left(row[[tree.feature[node]]])[0])]]
    worths = [worth(tree, row, known_features, child) for child in children]
    return np.average(worths, weights=tree.weight[list(children)])


@pytest.mark.parametrize("name", ["tree", "forest", "optimal"])
def test_a_column_is_one_player(name):
    model, X = fitted(name), odd_rows()[:4]
    schema, trees = model._model.schema, model._model.trees
    expected = np.zeros(X.shape)
    for i, row in enumerate(read_features(model._model, X).take().T):

        @cache
        def mean_worth(columns, row=row):
            known = {feature for column in columns for feature in schema.features_of(column)}
            return np.mean([worth(tree, row, known) for tree in trees])

        for order in itertools.permutations(range(3)):
            for place, column in enumerate(order):
                before, after = frozenset(order[:place]), frozenset(order[: place + 1])
                expected[i, column] += (mean_worth(after) - mean_worth(before)) / math.factorial(3)
    values = model.shap_values(X)
    np.testing.assert_allclose(values, expected, atol=1e-10)
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict(X))


def test_shaps_plots_get_the_columns_and_numbers_from_text():
    X, y = sales()
    X = X.assign(price=(X["price"] * 1e4).map("{:,.2f}".format))
    explanation = tj.DecisionTreeRegressor(max_depth=3).fit(X, y).shap_explanation(X[:5])
    assert explanation.feature_names == list(X) and explanation.data.shape == (5, 3)
    np.testing.assert_allclose(list(explanation.data[:, 2]), sales()[0]["price"][:5] * 1e4, 1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_explanations_name_columns_and_add_up(name):
    model, X = fitted(name), odd_rows()
    lines = model.explain(X)
    np.testing.assert_allclose(lines.groupby("row")["contribution"].sum(), model.predict(X))
    lines = lines.dropna(subset="feature")
    notes = {(0, "shop"): "unseen", (1, "shop"): "missing", (2, "opened"): "missing"}
    for row, column, value, note in lines[["row", "feature", "value", "note"]].to_numpy():
        assert note.replace("unseen at this node", "") == notes.get((row, column), "")
        assert note == "missing" or value == X[column][row]
    if name == "forest":
        assert lines.groupby("row")["feature"].agg(sorted).tolist() == [sorted(X)] * len(X)


def test_an_unseen_ordered_level_is_marked_and_a_stray_is_missing():
    grades = pd.Categorical(["low", "mid", "top"] * 10, ["low", "mid", "top"], ordered=True)
    tree = fit(frame(grades), grades == "top")
    assert tree.explain(frame(["mid", "best"]))["note"].tolist() == ["", "", "", "unseen"]
    assert tj.dependence(tree, frame(["best", "mid"]), "x")["x"].tolist() == ["mid", "best"]
    X = frame(["?", *map("{:.1f}".format, np.arange(60) / 2)])
    with pytest.warns(tj.TreejitWarning, match="other text is missing"):
        tree = fit(X, np.arange(61) > 30)
        assert tree.explain(X[:1])["note"].tolist() == ["", "missing"]
        assert tj.dependence(tree, X, "x", n_points=2)["x"].isna().tolist() == [False, False, True]


def test_gates_name_the_calendar_parts():
    model = fitted("soft")
    names = {"opened", "opened is a Sunday", "opened is in May", "time of day of opened"}
    assert model.gates_.columns.is_unique and names < set(model.gates_)
    assert model.tree_.feature.max() < 3


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("columns", [["opened"], ["shop", "opened"]])
def test_dependence_is_the_average_of_predictions(name, columns):
    model, X = fitted(name), odd_rows()
    table = tj.dependence(model, X, columns, n_points=8 if len(columns) == 1 else 2)
    curves = each_row_at_each_point(model, X, table, columns)
    np.testing.assert_allclose(table["prediction"], curves.mean(axis=1), atol=1e-6)
    assert "shop" not in table or table["shop"].drop_duplicates().tolist()[2] == "new"


def test_a_grid_of_dates_meets_every_weekday():
    X = frame(pd.date_range("2020-01-06", periods=99 * 7 + 1))
    table = tj.dependence(fit(X, X["x"].dt.day_of_week >= 5), X, "x")
    assert table["x"].dt.day_of_week.value_counts().reindex(range(7)).between(11, 18).all()
    assert table["x"].iloc[[0, -1]].tolist() == X["x"].iloc[[0, -1]].tolist()


def test_dates_with_cycles_are_dots_and_text_dates_are_legible():
    days = pd.date_range("2021-01-01 06:00", periods=60)
    X = pd.DataFrame({"day": days.strftime("%Y-%m-%dT%H:%M:%SZ"), "x": np.arange(60) % 2})
    tree = fit(X, days.day_of_week >= 5)
    assert tj.plot_dependence(tree, X, "day").lines[0].get_linestyle() == "None"
    ax = tj.plot_dependence(tree, X, ["day", "x"], n_points=2)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["2021-01-01", "2021-03-01"]


def test_an_unseen_level_is_drawn_apart():
    ax = tj.plot_dependence(fitted("tree"), odd_rows(), "shop")
    assert [tick.get_text() for tick in ax.get_xticklabels()[-2:]] == ["new (unseen)", "missing"]


@pytest.mark.parametrize("column", ["opened", "shop"])
def test_a_blank_column_is_drift_and_no_error(column):
    tree, (X, y) = fitted("tree"), sales(200, 1)
    blank = X.assign(**{column: X[column].where(X["price"] > 1)})
    assert tree.drift(X)["psi"].sum() < 0.1 < 1 < tree.drift(blank, y)["psi"].sum()
    assert tj.dependence(tree, blank, column)[column].isna().tolist() == [True]
    assert len(tj.dependence(tree, blank, "price", n_points=3)) == 3
    assert tree.gains(blank, y)["n"].sum() == 200


def test_new_rows_are_expected_to_give_the_cross_fitted_predictions():
    tree = fitted("tree")
    table = tree.drift(*sales(200, 1))
    np.testing.assert_array_equal(table["expected"], tree.tree_.value[table.index, 0, 0])


@pytest.mark.parametrize("row", range(4))
def test_every_leaf_is_offered_and_predict_bears_it_out(row):
    tree, X = fitted("tree"), odd_rows()[row : row + 1]
    own = tree.predict(X)[0]
    table = pd.concat(tree.what_if(X, to, n=99) for to in [(own + 1e-9, None), (None, own - 1e-9)])
    assert table["node"].nunique() == tree.get_n_leaves() - 1
    assert not table.duplicated(["node", "feature"]).any() and table["suggestion"].notna().all()
    changed = pd.concat(applied(X, changes) for _, changes in table.groupby("node"))
    assert tree.apply(changed).tolist() == sorted(set(table["node"]))
    assert set(tree.what_if(X, (own + 1e-9, None), fixed="opened")["feature"]) <= {"shop", "price"}


@pytest.mark.parametrize(
    "written, nearest",
    [
        (lambda days: days, pd.Timestamp("2021-03-13")),
        (lambda days: days.strftime("%d/%m/%Y"), "13/03/2021"),
        (lambda days: days.strftime("%Y-%m-%dT06:00:00Z"), "2021-03-13T06:00:00Z"),
        (lambda days: days.to_period("D"), pd.Period("2021-03-13")),
        (
            lambda days: (days + pd.Timedelta("23h")).tz_localize("Asia/Tokyo"),
            pd.Timestamp("2021-03-13 23:00", tz="Asia/Tokyo"),
        ),
    ],
    ids=["dates", "text", "ISO text", "periods", "zoned"],
)
def test_a_suggested_date_is_the_nearest_and_is_written_as_the_column_is(written, nearest):
    days = pd.date_range("2021-03-11", periods=40)  # from a Thursday
    X = frame(written(days))
    (line,) = fit(X, days.day_of_week >= 5).what_if(X[:1], True).itertuples()
    assert line.needs == "x is a Saturday or Sunday"
    assert repr(line.suggestion) == repr(nearest)


def test_a_suggested_time_keeps_its_hour_as_the_clocks_change():
    times = pd.date_range("2021-03-11", periods=900, freq="h", tz="America/New_York")
    tree = fit(frame(times), times.day_of_week == 6)
    (suggested,) = tree.what_if({"x": times[24 + 9]}, True)["suggestion"]
    assert str(suggested) == "2021-03-14 09:00:00-04:00"


def test_a_suggested_level_meets_the_conditions_on_all_its_scores():
    ids = np.arange(600) % 60
    X = frame([f"id {i}" for i in ids])
    tree = fit(X, ids % 4, max_leaf_nodes=4)
    assert len(tree._model.used_features) > 1
    for wanted in 1, 2, 3:
        (line,) = tree.what_if(X[:1], wanted).itertuples()
        assert int(line.suggestion[3:]) % 4 == wanted and " and " not in line.needs


def test_stability_matches_splits_though_refits_derive_other_features():
    rng = np.random.default_rng(0)
    ids = rng.integers(60, size=600)
    X = pd.DataFrame({"weak": rng.permutation(ids).astype(str), "shop": ids.astype(str)})
    X["day"] = pd.date_range("2021-01-01", periods=600)
    y = 7.0 * (X["day"].dt.day_of_week >= 5) + 5.0 * (ids % 2) + rng.normal(size=600)
    tree = tj.DecisionTreeRegressor(max_depth=2).fit(X, y + 3.5 * (X["weak"] < "35"))
    assert len(tree._model.schema.scored) == 2  # but the refits' y tells nothing of "weak"
    report = tj.stability(tree, X, y, n_repeats=4, random_state=0)
    assert report.splits["feature"].tolist() == ["day", "shop", "shop"]
    assert (report.splits["recurs"] == 1).all() and report.splits["low"].isna().all()
    assert sorted(report.features.index) == sorted(X) and "recurs 100%" in report.plot().to_svg()


def test_noise_reaches_numbers_that_are_text():
    X = frame([f"{value:,.2f}" for value in np.linspace(900, 1_100, 100)])
    tree = tj.DecisionTreeClassifier(max_depth=1)
    report = tj.stability(
        tree, X, np.arange(100) > 49, perturb="noise", n_repeats=4, random_state=0
    )
    assert 980 < report.splits["low"][0] < report.splits["high"][0] < 1_020
