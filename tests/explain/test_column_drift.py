"""`drift` by column."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import norm

import treejit as tj
from tests.problems import every_estimator
from tests.saved.make import saved_problem
from treejit.data import Table
from treejit.data.profiles import profiles_of
from treejit.data.schema_learning import learn_schema

pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen level|is missing in)")


def orders(n_rows, seed):
    rng = np.random.default_rng(seed)
    shops = rng.integers(400, size=n_rows)
    X = pd.DataFrame({
        "price": rng.lognormal(size=n_rows),
        "refund": np.where(rng.random(n_rows) < 0.9, 0.0, rng.uniform(10, 20, n_rows)),
        "is_paid": rng.random(n_rows) < 0.95,
        "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 80, n_rows)),
        "channel": rng.choice(["web", "app", "phone"], n_rows, p=[0.6, 0.3, 0.1]),
        "shop": [f"shop {shop}" for shop in shops],
    })  # fmt: skip
    y = X["price"] + X["refund"] / 5 + 3 * X["is_paid"] + 2 * (X["channel"] == "app") + shops % 4
    return X, y + X["age"].fillna(0) / 20


@pytest.fixture(scope="module")
def forest():
    return tj.RandomForestRegressor(3, min_samples_split=10, random_state=0).fit(*orders(2_000, 0))


def test_a_profile_counts_its_bands():
    X, _ = orders(700, 0)
    X.loc[:4, "price"] = [np.inf, -np.inf, 1e308, -1e308, np.nan]
    _, matrix = learn_schema(Table(X), None, [])
    for column, profile in profiles_of(matrix, range(6), None).items():
        (values,) = matrix.take(None, [column])
        edges = profile.by_rows.edges
        up_to = [(values <= edge).mean() for edge in [*edges, np.inf]]
        expected = [*np.diff(up_to, prepend=0.0), np.isnan(values).mean()]
        np.testing.assert_allclose(profile.by_rows.shares, expected, atol=1e-12)
        assert len(edges) <= 14


def test_the_psi_of_a_shifted_normal_is_about_the_square_of_the_shift():
    X = pd.DataFrame({"x": norm.ppf((np.arange(1_000) + 0.5) / 1_000)})
    tree = tj.DecisionTreeRegressor(max_depth=1).fit(X, X["x"])
    assert tree.drift(X + 0.5, by="column")["psi"]["x"] == pytest.approx(0.25, rel=0.06)


@pytest.mark.parametrize("n_rows", [1, 30, 300, 5_000])
def test_rows_of_the_same_population_raise_no_alarm(forest, n_rows):
    tables = [forest.drift(orders(n_rows, seed)[0]) for seed in range(1, 6)]
    assert sorted(tables[0].index) == sorted(orders(1, 0)[0])
    assert sum((table["psi"] >= 0.1).sum() for table in tables) <= 1  # of 30, at 1% each


CHANGES = [
    ("price", lambda x: x * 100, "higher values"),
    ("price", lambda x: x / 100, "lower values"),
    ("price", lambda x: x**3, "other spread"),
    ("refund", lambda x: x / 100, "lower values"),
    ("refund", lambda x: x * 100, "higher values"),
    ("age", lambda x: x.mask((x.index % 12 == 0) & x.notna(), -999), "lower values"),
    ("is_paid", lambda x: x & (x.index % 2 == 0), "lower values"),
    ("price", lambda x: x.mask(x.index % 5 == 0), "more missing"),
    ("channel", lambda x: None, "more missing"),
    ("age", lambda x: x.ffill().bfill(), "fewer missing"),
    ("channel", lambda x: x.mask(x.index % 10 == 0, "kiosk"), "new levels"),
    ("shop", lambda x: x.mask(x.index % 5 == 0, x + " new"), "new levels"),
    ("channel", lambda x: x.replace("web", "phone"), "other mix of levels"),
]


@pytest.mark.parametrize("column, change, words", CHANGES)
def test_the_column_that_changed_is_named(forest, column, change, words):
    X, _ = orders(1_500, 1)
    X[column] = change(X[column])
    table = forest.drift(X)
    assert table.index[0] == column and table["psi"].iloc[0] > 0.25
    assert table["change"].tolist() == [words, *[""] * 5]
    np.testing.assert_allclose(table["missing"], X.isna().mean()[table.index])
    is_new = X[column].astype(str).str.contains("kiosk|new", na=False)
    assert table["unseen"].iloc[0] == pytest.approx(is_new.mean(), abs=0.01)


@pytest.mark.parametrize("model", every_estimator(), ids=lambda model: type(model).__name__)
def test_every_model_has_it_and_keeps_it_when_saved(model, tmp_path):
    X, species, lengths = saved_problem()
    model.fit(X, species if "Classifier" in type(model).__name__ else lengths)
    model.save(tmp_path / "model.tj")
    assert model.drift(X, by="column")["psi"].max() < 1e-9
    expected = model.drift(X[:100], by="column")
    assert expected["psi"].max() > 0.25
    for loaded in tj.load(tmp_path / "model.tj"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(loaded.drift(X[:100], by="column"), expected)
    assert ("share" in model.drift(X)) == hasattr(model, "rules")


def test_weights_are_compared_with_weights():
    X, y = orders(2_000, 0)
    weights = np.where(X["channel"] == "phone", 20.0, 1.0) * (X["price"] < 3)
    weighted = tj.DecisionTreeRegressor(max_depth=6).fit(X, y, weights)
    assert weighted.drift(X, sample_weight=weights, by="column")["psi"].max() < 0.1
    assert weighted.drift(X[weights > 0], by="column")["psi"].max() < 0.1
    even = weighted.drift(X[weights > 0], sample_weight=1, by="column")
    assert even.index[even["psi"] > 0.25].tolist() == ["channel"]


def test_edits_members_and_sparse_tables_have_it(forest):
    X, y = orders(500, 2)
    stump = tj.DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert stump.split_node(X, y, on="age").drift(X, by="column")["psi"]["age"] < 1e-9
    thinned = pickle.loads(pickle.dumps(forest))
    thinned.estimators_ = thinned.estimators_[:2]
    pd.testing.assert_frame_equal(thinned.drift(X), forest[0].drift(X, by="column"))
    numbers = csr_array(X[["price", "refund"]])
    sparse = tj.RandomForestRegressor(2, min_samples_split=2).fit(numbers, y)
    assert sparse.drift(numbers * 100)["change"]["x0"] == "higher values"


def test_the_summary_does_not_grow_with_the_rows():
    sizes = []
    for n_rows in 1_000, 20_000:
        X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=n_rows)})
        model = tj.DecisionTreeRegressor(max_depth=1).fit(X, X["x"])._model
        sizes.append(len(pickle.dumps(model.profiles)))
    assert max(sizes) < 1_000


def test_what_cannot_be_done_is_said(forest):
    X, y = orders(100, 1)
    with pytest.raises(ValueError, match="by='leaf' needs one decision tree"):
        forest.drift(X, by="leaf")
    with pytest.raises(ValueError, match="no rows"):
        forest.drift(X[:0])
    with pytest.warns(tj.TreejitWarning, match="does not use y"):
        forest.drift(X, y)
    old = tj.load(Path(__file__).parents[1] / "saved/format2/RandomForestRegressor.tj")
    with pytest.warns(tj.TreejitWarning, match="keeps no summary"):
        assert old.drift(saved_problem()[0])["psi"].isna().all()


@pytest.mark.parametrize("before, after", [("float64", "float32"), ("float32", "float64")])
def test_another_precision_is_no_drift(before, after):
    X = pd.DataFrame({"x": np.resize([0.1, 0.19, 0.3, 0.72], 400)})
    tree = tj.DecisionTreeRegressor().fit(X.astype(before), X["x"])
    assert tree.drift(X.astype(after), by="column")["psi"]["x"] < 1e-9


def test_a_time_that_loses_its_time_of_day_is_named():
    hours = np.random.default_rng(0).integers(700 * 24, size=1_000)
    X = pd.DataFrame({"at": pd.Timestamp("2020") + pd.to_timedelta(hours, "h")})
    tree = tj.DecisionTreeRegressor(max_depth=1).fit(X, 1.0 * (hours % 24 > 12))
    dates = X.assign(at=X["at"].dt.normalize())
    assert tree.drift(dates, by="column")["change"]["at"] == "other time of day"
