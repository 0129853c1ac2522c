"""What is particular to SQL, and to each engine. `test_exports.py` holds them all to `predict`."""

import re

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits

import treejit as tj
from tests.export import servers
from tests.export.databases import DATABASES, POSTGRES_TYPES, in_mariadb, in_postgres
from tests.export.engines import assert_agrees
from tests.problems import fit, frame, random_problem
from treejit.export.sql import DIALECTS

each_database = pytest.mark.parametrize("database", DATABASES)


def nesting(query):
    return np.cumsum([word == "CASE" or -1 for word in re.findall(r"\b(CASE|END)\b", query)]).max()


@pytest.mark.parametrize("max_depth", [1, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_any_tree_fits_any_limit_on_nesting(monkeypatch, max_depth, seed):
    X, y = random_problem(seed, "squared_error", 300)
    tree = tj.DecisionTreeRegressor().fit(X, y)
    monkeypatch.setattr(type(DIALECTS["sqlite"]), "MAX_DEPTH", max_depth)
    assert nesting(tree.to_sql(dialect="sqlite")) == max_depth
    assert_agrees("sqlite", tree, X)


def test_a_large_tree_nests_within_sql_servers_limit_and_names_each_split_about_once(diamonds):
    tree = tj.DecisionTreeRegressor().fit(*diamonds)
    query = tree.to_sql("node", dialect="sqlserver")
    assert nesting(query) < 10 and query.count("WHEN") == tree.get_n_leaves() - 1
    assert len(query) < 60 * tree.tree_.node_count


@pytest.mark.parametrize("output", ["predict", "proba"])
def test_with_a_table_a_forest_finds_each_leaf_once(output):
    forest = tj.RandomForestClassifier(20, min_samples_split=2, random_state=0)
    forest.fit(*load_digits(return_X_y=True))
    query = forest.to_sql(output, dialect="sqlite", table="digits")
    assert query.count("WHEN `x") + query.count("WHEN (`x") == sum(
        tree.get_n_leaves() - 1 for tree in forest
    )


@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_works_out_each_leaf_once(penguins):
    forest = tj.RandomForestClassifier(3, random_state=0).fit(*penguins)
    query = forest.to_sql(dialect="postgres", table="t")
    plan = str(in_postgres(penguins[0])(f"EXPLAIN VERBOSE {query}"))
    assert 0 < plan.count("CASE") == query.count("CASE")


@each_database
def test_several_outputs(database, penguins):
    X, y = penguins[0].drop(columns="island"), penguins[0][["island"]].assign(kind=penguins[1])
    dialect, store = DATABASES[database]
    run = store(X)
    for model in tj.DecisionTreeClassifier(), tj.RandomForestClassifier(3, random_state=0):
        rows = run(model.fit(X, y).to_sql(dialect=dialect, table="t"))
        assert list(map(list, rows)) == model.predict(X).tolist()


@each_database
@pytest.mark.parametrize(
    "bins",
    [
        pd.IntervalIndex.from_breaks([-np.inf, 1, 2.5, 4, 7, np.inf]),
        pd.IntervalIndex.from_breaks([-np.inf, 1, 2.5, 4, 7, np.inf], "left"),
        pd.IntervalIndex.from_breaks(range(1, 8), "neither"),
        pd.IntervalIndex.from_tuples([(0, 1), (2, 3), (5, 8)], "both"),
        pd.interval_range(pd.Timestamp("1970-01-02"), periods=5, closed="left"),
    ],
    ids=lambda bins: str(bins.dtype),
)
def test_raw_cuts(database, bins):
    raw = pd.Series([*np.arange(-1, 10, 0.5), np.nan])
    raw = pd.to_datetime(raw, unit="D") if bins.left.dtype.kind == "M" else raw
    X = frame(pd.cut(raw, bins))
    for own in X, frame(X["x"].cat.as_unordered()):
        tree = fit(own, X["x"].cat.codes % 3)
        assert_agrees(database, tree, own, stored=frame(raw), raw_cuts=["x"])


@each_database
def test_times_as_levels(database):
    X = frame(pd.to_datetime(["2020-01-01 00:00", "2020-02-01 00:00", "2020-03-01 12:30", None]))
    assert_agrees(database, fit(X, [0, 1, 2, 0], categorical_features=["x"]), X)


def test_nan_in_a_column_that_was_whole_at_fit():
    tree, rows = fit(frame([1, 2, 3, 9]), list("aaab")), "(SELECT 'NaN'::float8 AS x) AS rows"
    assert duckdb.sql(f"SELECT {tree.to_sql(dialect='duckdb')} FROM {rows}").fetchall() == [("a",)]


def test_raw_cuts_that_are_not_cuts():
    tree = fit(pd.DataFrame({"band": pd.cut([1, 2], 2, labels=["low", "high"])}), [0, 1])
    with pytest.raises(ValueError, match="did you mean 'band'"):
        tree.to_sql(dialect="ansi", raw_cuts=["Band"])
    with pytest.raises(ValueError, match="without labels"):
        tree.to_sql(dialect="ansi", raw_cuts="band")


NAN_AND_NULL = pa.table({"x": pa.array([1.0, 2.0, np.nan, None], from_pandas=False)})
each_side_for_gaps = pytest.mark.parametrize("y", [[0, 1, 0, 0], [0, 1, 1, 1], [0, 1, 2, 2]])


@each_side_for_gaps
def test_nan_in_an_arrow_table_is_missing(y):
    tree = fit(NAN_AND_NULL, y)
    database = duckdb.connect().register("t", NAN_AND_NULL)
    for dialect in "duckdb", "ansi":
        query = tree.to_sql(dialect=dialect, table="t")
        assert database.sql(query).df()["prediction"].tolist() == y


@each_side_for_gaps
@pytest.mark.parametrize(
    "database, dialect",
    [("bigquery", "bigquery"), ("postgres", "postgres"), ("postgres", "ansi"), ("spark", "spark")],
)
def test_nan_in_a_database_is_missing(database, dialect, y):
    if database == "bigquery":
        rows = "UNNEST([1.0, 2.0, CAST('NaN' AS FLOAT64), NULL]) AS x"
    else:
        rows = "(VALUES (1.0), (2.0), (CAST('NaN' AS FLOAT)), (NULL)) AS rows (x)"
    _, store = DATABASES[database]
    query = fit(NAN_AND_NULL, y).to_sql(dialect=dialect)
    answers = store(frame([0]))(f"SELECT {query} FROM {rows}")
    assert np.ravel(answers).tolist() == y


@pytest.mark.parametrize("database", ["mariadb", "spark", "bigquery"])
def test_standard_sql_fails_where_its_names_would_be_text(database, penguins):
    _, store = DATABASES[database]
    query, run = fit(*penguins).to_sql(dialect="ansi"), store(penguins[0])
    assert "Do not run it on MySQL, MariaDB or Spark" in query
    with pytest.raises(Exception, match="(?i)syntax"):
        run(f"SELECT {query} FROM t")


@pytest.mark.ci_only
@pytest.mark.slow
def test_mariadb_in_other_modes():
    X = frame(["a\\", "b'", "é"])
    tree, run = fit(X, ["\\", "ü", '"']), in_mariadb(X)
    try:
        run("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
        for dialect in "mysql", "ansi":
            assert np.ravel(run(tree.to_sql(dialect=dialect, table="t"))).tolist() == [
                "\\",
                "ü",
                '"',
            ]
    finally:
        run("SET sql_mode = DEFAULT")


@pytest.mark.parametrize("kind", ["REAL", "DOUBLE PRECISION", "NUMERIC"])
@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_columns_of_decimals_at_thresholds(kind):
    X = frame(np.arange(1_000, 1_600, 10) / 100)
    rows = frame(np.arange(1_000, 1_600, 5) / 100)
    run = in_postgres(rows, POSTGRES_TYPES | {"double": kind})
    levels = pytest.warns(tj.TreejitWarning, match="unseen")
    y = np.arange(60) % 2
    for tree in fit(X, y), fit(X, y, categorical_features=["x"], category_penalty=2):
        answers = np.ravel(run(tree.to_sql(dialect="postgres", table="t")))
        with levels if tree.categorical_features == ["x"] else np.errstate():
            assert answers.tolist() == tree.predict(rows).tolist()


@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_whole_numbers_that_pandas_held_as_floats():
    X = frame([1.0, 2.0, np.nan, 2.0**25 + 1, 2.0**25 + 4])
    assert_agrees("postgres", fit(X, range(5)), X, stored=X.astype("Int64"))


@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_reads_a_time_without_a_zone_as_utc():
    naive = frame(pd.date_range("2021-03-14", periods=12, freq="h"))
    zoned = frame(naive["x"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for X, stored in (naive, zoned), (zoned, naive):
        assert_agrees("postgres", fit(X, range(12)), X, stored=stored)


@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_keeps_long_names_apart():
    X, start = frame([0, 1, 2]), "é" * 40
    query = fit(X, [start + end for end in "abc"]).to_sql("proba", dialect="postgres", table="t")
    in_postgres(X)
    assert len({column.name for column in servers.postgres().execute(query).description}) == 3
    with pytest.raises(ValueError, match="cannot tell column"):
        fit(pd.DataFrame({start + "a": [0, 1], start: 0}), [0, 1]).to_sql(dialect="postgres")


def test_names_that_bigquery_or_spark_would_misread():
    query = fit(frame([0, 1, 2]), ["a.b", "A b", "c"]).to_sql("proba", dialect="bigquery")
    assert re.findall("AS `(.*)`", query) == ["proba_A_b", "proba_a_b_1", "proba_c"]
    with pytest.raises(ValueError, match="for a variable"):
        fit(pd.DataFrame({"${env:HOME}": [0, 1]}), [0, 1]).to_sql(dialect="spark")
