"""Fits on Dask frames against fits in memory."""

import itertools
import logging
import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import treejit as tj
from tests.problems import (
    CRITERIA,
    answers,
    awkward_table,
    make_tree,
    random_limits,
    random_problem,
    random_weights,
)


def partitioned(X, y, weights=None, cuts=(0.1, 0.1, 0.6)):
    """Uneven partitions, one of them empty."""
    frame = X.assign(y=y, weight=1.0 if weights is None else weights)
    stops = [0, *(int(cut * len(X)) for cut in cuts), len(X)]
    parts = [frame.iloc[start:stop] for start, stop in itertools.pairwise(stops)]
    with dask.config.set({"dataframe.convert-string": False}):
        whole = dd.from_map(lambda i: parts[i], range(len(parts)), meta=frame.iloc[:0])
    return whole[list(X)], whole["y"], None if weights is None else whole["weight"]


def tasks_of(n_bytes):
    return dask.config.set({"treejit.task-bytes": n_bytes})


def assert_same_tree(ours, expected):
    exact = "left feature threshold missing_left saw_missing n_rows decimals levels level_starts"
    for name in [*exact.split(), "unlisted_left"]:
        np.testing.assert_array_equal(getattr(ours, name), getattr(expected, name), name)
    for name in ("value", "weight", "impurity", "observed", "observed_weight"):
        scale = np.abs(getattr(expected, name)).max()
        np.testing.assert_allclose(
            getattr(ours, name), getattr(expected, name), 1e-9, 1e-12 * scale
        )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(10))
def test_the_tree_is_the_in_memory_tree(criterion, seed):
    rng = np.random.default_rng([seed, len(criterion)])
    X, y = random_problem(seed, criterion, 600)
    order = np.argsort([y, X["smooth"], X["text"].factorize()[0]][seed % 3], kind="stable")
    X, y, weights = X.iloc[order], y[order], random_weights(rng, len(X))
    limits = {"max_depth": 7} | random_limits(rng) | {"max_bins": int(rng.choice([16, 256]))}
    if criterion != "squared_error" and seed % 4 == 0:
        limits["class_weight"] = "balanced"
    with tasks_of(int(rng.choice([8_000, 16_000]))):
        ours = make_tree(criterion, **limits).fit(*partitioned(X, y, weights))
    assert_same_tree(ours.tree_, make_tree(criterion, **limits).fit(X, y, weights).tree_)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("is_persisted", [False, True])
def test_many_partitions_in_runs_or_one_by_one(criterion, is_persisted, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    X, y = random_problem(1, criterion, 900)
    order = np.argsort(y, kind="stable")
    X, y, weights = X.iloc[order], y[order], np.arange(len(X)) % 3 / 2
    frames = partitioned(X, y, weights, cuts=np.linspace(0, 0.9, 11))
    tree = make_tree(criterion, max_depth=4, max_bins=8)
    with tasks_of(20_000):
        tree.fit(*(dask.persist(*frames) if is_persisted else frames))
    assert_same_tree(tree.tree_, clone(tree).fit(X, y, weights).tree_)


def raw_sales(n_rows=900):
    """An id, a useless id, times and amounts as text, and a level in several spellings."""
    rng = np.random.default_rng(0)
    shop = np.sort(rng.integers(120, size=n_rows))
    times = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(n_rows) * 23, "h")
    amounts = rng.uniform(1, 99, n_rows).round(2)
    X = pd.DataFrame(
        {
            "shop": [f"shop {code}" for code in shop],
            "till": [f"till {code}" for code in rng.integers(200, size=n_rows)],
            "sold": times.strftime("%d/%m/%Y %H:%M"),
            "amount": np.where(np.arange(n_rows) == 800, "?", amounts.astype(str)),
            "plan": rng.choice(["Pro", "pro ", "Free", "FREE", None], n_rows),
        }
    )
    y = rng.normal(size=120)[shop] + 2 * (times.day_of_week >= 5) + amounts / 50 + X["plan"].isna()
    return X, y.to_numpy()


@pytest.mark.filterwarnings("ignore:.*read as numbers")
@pytest.mark.parametrize(
    "model",
    [
        tj.DecisionTreeRegressor(min_samples_leaf=3, max_depth=6),
        tj.DecisionTreeClassifier(max_leaf_nodes=12, class_weight="balanced"),
        tj.RandomForestRegressor(2, max_features=2, random_state=0),
    ],
)
def test_a_raw_frame_gives_the_in_memory_model(model):
    X, y = raw_sales()
    y = np.digitize(y, [1, 3]) if hasattr(model, "predict_proba") else y
    weights = None if hasattr(model, "n_estimators") else np.arange(len(X)) % 4 / 2
    with tasks_of(200_000 if weights is None else 30_000):
        ours = clone(model).fit(*partitioned(X, y, weights, cuts=(0.01, 0.01, 0.5)))
    expected = clone(model).fit(X, y, weights)
    assert ours._model.schema.features == expected._model.schema.features
    assert {"scored", "weekday", "clock"} <= {x.kind for x in ours._model.schema.features}
    for first, second in zip(ours._model.trees, expected._model.trees, strict=True):
        assert_same_tree(first, second)


@pytest.mark.filterwarnings("ignore:.*is missing in")
def test_a_partition_may_be_blank_in_a_column():
    X = pd.DataFrame({"rate": np.arange(100.0)})
    tree = tj.DecisionTreeRegressor().fit(X, X["rate"] > 70)
    half_blank = X.mask(X < 50)
    found = tree.predict(dd.from_pandas(half_blank, 2)).compute()
    np.testing.assert_array_equal(found, tree.predict(half_blank))


def test_more_nodes_and_values_than_one_pass_holds(caplog):
    X = pd.DataFrame(np.random.default_rng(0).random((3_000, 2)), columns=["a", "b"])
    y, tree = X["a"] + X["b"], tj.DecisionTreeRegressor(max_depth=6, max_bins=16)
    with tasks_of(1_000), caplog.at_level(logging.INFO, "treejit"):
        tree.fit(*partitioned(X, y, cuts=[0.5]))
    depths, n_searched, n_fetched, _ = zip(*(line.args for line in caplog.records), strict=True)
    assert max(n_searched) == 16 and depths.count(5) + depths.count(6) > 2
    assert max(n_fetched) > 1_000
    assert_same_tree(tree.tree_, clone(tree).fit(X, y).tree_)


def test_passes_read_only_the_columns_that_they_need():
    X = pd.DataFrame(np.random.default_rng(0).random((2_000, 6))).add_prefix("x")
    table, reads = X.assign(y=X["x4"] > 0.3), []

    def read(half, columns=None):
        reads.append(set(columns or table))
        return table.iloc[half::2][columns or list(table)]

    frame = dd.from_map(read, range(2), meta=table.iloc[:0])
    with tasks_of(8_000):
        tj.DecisionTreeClassifier(max_depth=1).fit(frame[list(X)], frame["y"])
    assert reads == [set(table)] * 4 + [{"x4", "y"}] * 4


@pytest.mark.parametrize("n_bytes", [8_000, 10**9])
def test_every_kind_of_column(n_bytes):
    X = awkward_table().sort_values("R&D <5")
    X.iloc[:40, [0, 8]] = None
    y = 1e9 + np.random.default_rng(0).normal(size=len(X))
    with tasks_of(n_bytes):
        ours = tj.DecisionTreeRegressor(ccp_alpha=0.002).fit(*partitioned(X, y))
    assert ours.to_text() == clone(ours).fit(X, y).to_text()


@pytest.mark.parametrize("columns", [["island", "sex"], ["year"]])
def test_only_text_or_only_numbers(penguins, columns):
    X, y = penguins[0][columns], penguins[1]
    with tasks_of(1_000):
        ours = tj.DecisionTreeClassifier().fit(*partitioned(X, y))
    assert ours.to_text().split(":", 1)[1] == clone(ours).fit(X, y).to_text().split(":", 1)[1]


@pytest.mark.parametrize(
    "forest, is_weighted",
    [
        (tj.RandomForestClassifier(5, max_samples=90, class_weight="balanced_subsample"), False),
        (tj.RandomForestRegressor(5, max_samples=90, criterion="absolute_error"), True),
        (tj.ExtraTreesRegressor(3), True),
    ],
)
def test_a_forest_is_the_in_memory_forest(forest, is_weighted, penguins):
    X, y = penguins[0], penguins[1].factorize()[0]
    weights = np.arange(len(X)) % 4 * 1.0 if is_weighted else None
    with tasks_of(30_000):
        ours = clone(forest).set_params(random_state=0).fit(*partitioned(X, y, weights))
    for tree, expected in zip(ours, clone(ours).fit(X, y, weights), strict=True):
        assert_same_tree(tree.tree_, expected.tree_)


@pytest.mark.parametrize(
    "model, name",
    [
        (tj.RandomForestRegressor(), "max_samples"),
        (tj.RandomForestRegressor(oob_score=True), "oob_score"),
        (tj.DecisionTreeRegressor(ccp_alpha="cv"), "ccp_alpha"),
        (tj.DecisionTreeRegressor(criterion="poisson"), "criterion"),
        (tj.DecisionTreeRegressor(max_features=2), "max_features"),
        (tj.OptimalTreeRegressor(), "compute"),
    ],
)
def test_what_cannot_be_done_is_named(model, name, penguins):
    with tasks_of(8_000), pytest.raises((TypeError, ValueError), match=name):
        model.fit(*partitioned(penguins[0], np.arange(344)))


def test_inputs_that_do_not_line_up(penguins):
    X, y, _ = partitioned(*penguins)
    tree = tj.DecisionTreeClassifier()
    with pytest.raises(TypeError, match="y must be one Dask Series"):
        tree.fit(X, penguins[1])
    with pytest.raises(ValueError, match="4 partitions, but y has 2"):
        tree.fit(X, y.repartition(npartitions=2))
    mixed = pd.DataFrame({"x": pd.Series([1.5] * 10 + ["a"] * 10, dtype=object)})
    with pytest.raises(ValueError, match="'x' differs between partitions"):
        tree.fit(*partitioned(mixed, np.arange(20) % 2, cuts=[0.5]))
    drifting = X.map_partitions(
        lambda part: part.assign(year=np.random.default_rng().random(len(part)))
    )
    with tasks_of(1_000), pytest.raises(ValueError, match="changed between two passes"):
        tree.fit(drifting[["year"]], y)


def test_answers_are_lazy(estimator, penguins):
    X, y = penguins[0], penguins[1].factorize()[0]
    model, frame = estimator.fit(X, y), partitioned(X, y)[0]
    for name in {"predict", "predict_proba", "apply"} & set(dir(model)):
        lazy = getattr(model, name)(frame[list(X)[::-1]])
        assert dask.is_dask_collection(lazy)
        np.testing.assert_allclose(lazy.compute(), getattr(model, name)(X), 1e-12, 1e-15)
    with pytest.raises(ValueError, match="lacks 1 column"):
        model.predict(frame.drop(columns="year"))


def die_once(part, tally, fatal):
    """Count the readings of partitions in a file, and end the worker that makes one of them."""
    with tally.open("ab") as file:
        file.write(b".")
        file.flush()
        if file.tell() == fatal:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return part


@pytest.mark.ci_only
def test_a_cluster_that_loses_workers(diamonds, tmp_path):
    X, y = diamonds
    dd.from_pandas(X.assign(price=y), npartitions=4).to_parquet(tmp_path / "table")
    frame, tree = dd.read_parquet(tmp_path / "table"), tj.DecisionTreeRegressor(max_depth=4)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        forest = tj.RandomForestRegressor(4, max_samples=500, random_state=0)
        predicted = forest.fit(frame[list(X)], frame["price"]).predict(frame).compute()
        np.testing.assert_allclose(predicted, answers(clone(forest).fit(X, y), X))
        for n_bytes, fatal, is_kept in [("2MB", 8, True), ("800kB", 14, False)]:
            client.wait_for_workers(2, timeout=120)
            tally, workers = tmp_path / n_bytes, set(client.nthreads())
            fragile = frame.map_partitions(die_once, tally, fatal, meta=frame._meta)
            with tasks_of(n_bytes):
                tree.fit(fragile[list(X)], fragile["price"])
            assert len(workers - set(client.nthreads())) == 1
            assert (tally.stat().st_size <= 12) == is_kept
            assert_same_tree(tree.tree_, clone(tree).fit(X, y).tree_)


@pytest.mark.parametrize("seed", range(4))
def test_balanced_classes_tie_alike(seed):
    X, y = random_problem(seed, "gini", 300)
    tree = tj.DecisionTreeClassifier(class_weight="balanced", min_impurity_decrease=0.9)
    with tasks_of(8_000):
        assert set(tree.fit(*partitioned(X, y)).predict(X)) == {y.min()}
    assert set(tree.fit(X, y).predict(X)) == {y.min()}


def test_parquet_columns_line_up(penguins, tmp_path):
    X, y = penguins
    dd.from_pandas(X.assign(y=y, half=X["year"] / 2), npartitions=6).to_parquet(tmp_path)
    frame, used = dd.read_parquet(tmp_path), ["island", "bill_length_mm"]
    tree = tj.DecisionTreeClassifier().fit(frame[used], frame["y"])
    answered = frame.assign(predicted=tree.predict(frame[used])).compute()
    assert answered["predicted"].tolist() == tree.predict(X).tolist()
    assert (tree.predict(frame) == frame["y"]).mean().compute() == tree.score(X, y)
    assert list(tree.predict_proba(frame).columns) == list(tree.classes_)
    assert tree.fit(frame.drop(columns=["y", "half"]), frame["year"] > 2007).get_n_leaves() == 2
    assert tree.fit(frame[used], frame["half"].astype("category")).classes_[0] == 1003.5
    with pytest.raises(ValueError, match="other row labels"):
        tree.fit(dd.from_pandas(X, 4), dd.from_pandas(y[::-1], 4, sort=False))


def test_x_and_y_from_two_datasets(penguins, tmp_path):
    X, y = penguins
    dd.from_pandas(X, npartitions=6).to_parquet(tmp_path / "X")
    dd.from_pandas(X.assign(y=y), npartitions=6).to_parquet(tmp_path / "y")
    with tasks_of(8_000):
        tree = tj.DecisionTreeClassifier(max_depth=3)
        tree.fit(dd.read_parquet(tmp_path / "X"), dd.read_parquet(tmp_path / "y")["y"])
    assert_same_tree(tree.tree_, clone(tree).fit(X, y).tree_)


def test_a_random_split_keeps_the_rows_that_dask_gives_it(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((500, 5)), columns=list("abcdy"))
    dd.from_pandas(table, npartitions=5).to_parquet(tmp_path)
    train, _ = dd.read_parquet(tmp_path)[["a", "b", "y"]].random_split([0.7, 0.3], random_state=0)
    tree, rows = tj.DecisionTreeRegressor(max_depth=2), train.compute()
    with tasks_of(4_000):
        tree.fit(train[["a", "b"]], train["y"])
    assert_same_tree(tree.tree_, clone(tree).fit(rows[["a", "b"]], rows["y"]).tree_)


def test_a_categorized_frame(penguins):
    X, y = penguins
    frame = dd.from_pandas(X.assign(y=y), npartitions=3).categorize(["island", "y"])
    tree, used = tj.DecisionTreeClassifier(max_depth=2), ["island", "flipper_length_mm"]
    with tasks_of(4_000):
        tree.fit(frame[used], frame["y"])
    assert_same_tree(tree.tree_, clone(tree).fit(X[used], y).tree_)
    assert (tree.predict(frame) == frame["y"]).mean().compute() == tree.score(X, y)


@pytest.mark.parametrize("kind", [tj.RandomForestRegressor, tj.ExtraTreesRegressor])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_forest_chooses_its_size_and_knows_its_columns_as_in_memory(kind, is_weighted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.sort(rng.normal(size=600)), "b": rng.normal(size=600)})
    y = X["a"] + rng.normal(size=600)
    weights = rng.integers(3, size=600) if is_weighted else None
    expected = kind(2, random_state=0).fit(X, y, weights)
    forest = kind(2, random_state=0).fit(*partitioned(X, y, weights))
    assert forest.min_samples_split_ == expected.min_samples_split_ > 4
    np.testing.assert_allclose(forest.predict(X), expected.predict(X))
    assert forest.drift(X, sample_weight=weights)["psi"].max() < 0.02
    assert forest.drift(X.assign(b=X["b"] + 1))["change"].to_dict() == {
        "b": "higher values",
        "a": "",
    }
