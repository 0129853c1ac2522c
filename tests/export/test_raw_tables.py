"""Exports read ids, spellings, calendar parts and parsed text as `predict` does."""

import contextlib
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treejit as tj
from tests.export.engines import ENGINES, assert_agrees, in_reference_evaluator
from tests.export.raw_tables import COLUMNS, fitted
from tests.problems import fit, frame
from tests.saved.make import saved_problem

pytestmark = pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
_IN_CI = [pytest.mark.ci_only, pytest.mark.slow]
_SLOW_ENGINES = "ansi", "snowflake", "sqlserver"  # whose queries are long, or are translated
each_engine = pytest.mark.parametrize(
    "engine", [pytest.param(x, marks=_IN_CI if x in _SLOW_ENGINES else []) for x in ENGINES]
)


def used_kinds(model):
    return {model._model.schema.features[i].kind for i in model._model.used_features}


def test_the_trees_split_on_what_their_tables_are_for():
    assert used_kinds(fitted("ids")[0]) == {"scored"}
    for name in "times", "named zone", "offset", "iso times", "zoned text", "twelve hours":
        assert used_kinds(fitted(name)[0]) >= {"weekday", "month", "day of month", "clock"}


def assert_queries_agree(tree, X, step=1):
    leaves = tree.apply(X)
    for leaf, query in tree.rules()["query"].iloc[::step].items():
        assert X.query(query).index.tolist() == X.index[leaves == leaf].tolist(), query


@pytest.mark.parametrize("name", COLUMNS)
def test_a_query_selects_the_rows_of_its_leaf(name):
    assert_queries_agree(*fitted(name), step=1 if name in ("spellings", "ordered", "codes") else 4)


@pytest.mark.parametrize(
    "name, dtype",
    [
        ("spellings", object),
        ("spellings", "category"),
        ("spellings", pd.ArrowDtype(pa.string())),
        ("spellings", pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))),
        ("decimal commas", "string"),
        ("day first", "string"),
        ("times", object),
        ("times", pd.ArrowDtype(pa.timestamp("us"))),
        ("named zone", object),
        ("named zone", pd.ArrowDtype(pa.timestamp("us", "America/New_York"))),
    ],
    ids=str,
)
def test_a_query_suits_the_dtype(name, dtype):
    tree, X = fitted(name)
    y, X = tree.predict(X), X.astype(dtype)
    assert_queries_agree(tj.DecisionTreeRegressor(max_leaf_nodes=4).fit(X, y), X)


_FORMATTED = {"day first", "month names", "twelve hours", "short years"}
#: By engine, the columns of text that it cannot parse.
REFUSED = {
    "ansi": _FORMATTED,
    "sqlite": _FORMATTED - {"day first"},
    "sqlserver": _FORMATTED | {"grouped numbers", "decimal commas"},
}


@pytest.mark.parametrize("name", COLUMNS)
@each_engine
def test_an_export_reads_a_raw_column(engine, name):
    tree, X = fitted(name)
    if name in REFUSED.get(engine, ()):
        with pytest.raises(
            ValueError, match="column 'x': .* cannot read text in the format.*pd.to_"
        ):
            assert_agrees(engine, tree, X)
    else:
        assert_agrees(engine, tree, X)


@each_engine
def test_a_forest_reads_ids(engine):
    forest, X = fitted("ids", is_forest=True)
    assert_agrees(engine, forest, X)


def test_a_forest_names_each_id_once():
    forest, _ = fitted("ids", is_forest=True)
    assert forest.to_sql(dialect="duckdb", table="t").count("'shop11'") == 1
    assert forest.to_python().count("Shop11") == 2  # for its spellings, and for its rank


def test_a_converted_tree_lists_its_ids():
    names = fitted("ids")[0].to_sklearn()[0].get_feature_names_out()
    assert all(name.startswith(("x in {Shop", "x = Shop", "x in {}")) for name in names)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "python", "onnx", "sklearn"])
def test_one_column_of_ids_gives_a_feature_for_each_class(engine):
    _, X = fitted("ids")
    X = pd.concat([X] * 4, ignore_index=True).assign(rank_1=1.0)
    y = pd.factorize(X["x"])[0] % 3
    forest = tj.RandomForestClassifier(2, max_features=None, random_state=0).fit(X, y)
    assert len(set(forest._model.used_features) & set(forest._model.schema.scored)) > 1
    assert_agrees(engine, forest, X[::4])


@pytest.mark.parametrize(
    "name", ["spellings", "ids", "named zone", "grouped numbers", "zoned text"]
)
def test_the_reference_evaluator_reads_a_raw_column(name):
    tree, X = fitted(name)
    assert_agrees("onnx", tree, X[-60:], runtime=in_reference_evaluator)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "python", "onnx"])
def test_a_code_may_be_a_number_or_its_text(engine):
    tree = fit(frame(["1", "2", "3"]), list("abc"))
    assert_agrees(engine, tree, frame([3, 1, 2, 7]))
    if engine != "onnx":  # whose inputs have one type
        tree = fit(frame([1, 2, 3]), list("abc"), categorical_features=["x"])
        if engine != "duckdb":  # which would need a cast
            assert_agrees(engine, tree, frame(["3", "1", "2", "7"]))


def test_a_column_may_mix_numbers_and_text():
    X = frame(pd.Series([1, "1", 2.5, "low", "LOW", "high", "odd", "even", None], dtype=object))
    tree = fit(X, list("aabccdefg"))
    assert_queries_agree(tree, X)
    assert_agrees("python", tree, X)
    assert_agrees("onnx", tree, X)
    assert_agrees("duckdb", tree, X, stored=X.astype("string"))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "python"])
@pytest.mark.parametrize("name", ["plain numbers", "iso times"])
def test_a_parsed_column_may_come_converted(engine, name):
    tree, X = fitted(name)
    convert = pd.to_numeric if name == "plain numbers" else pd.to_datetime
    assert_agrees(engine, tree, frame(convert(X["x"][4:200], errors="coerce")))


@pytest.mark.parametrize("column", ["text", "day", "rest", "utc"])
def test_sqlites_own_names_do_not_hide_a_column(column):
    tree, X = fitted("named zone" if column == "utc" else "iso dates")
    y, X = tree.predict(X), X.rename(columns={"x": column})
    assert_agrees("sqlite", tj.DecisionTreeRegressor(max_depth=1).fit(X, y), X)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "ansi", "python", "onnx"])
@pytest.mark.parametrize("part", ["weekday", "month", "day"])
def test_every_value_of_a_part_over_the_centuries(engine, part):
    days = pd.Series(pd.date_range("1999-01-01", "2001-03-31"))
    y = days.dt.day_of_week if part == "weekday" else getattr(days.dt, part)
    tree = tj.DecisionTreeRegressor(calendar=[part]).fit(frame(days), y)
    around = np.arange(-2, 3).astype("m8[D]")
    marches = np.array(["1700-03-01", "1900-03-01", "1968-03-01", "2100-03-01"], "M8[us]")
    others = np.datetime64("1803-01-01T23:59:59.999999") + np.arange(0, 99_000, 499).astype("m8[D]")
    assert_agrees(engine, tree, frame(np.append(marches[:, None] + around, others)))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "python", "onnx", "sklearn"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_model_still_takes_other_spellings_for_gaps(engine, version):
    tree = tj.load(Path(__file__).parents[1] / f"saved/format{version}/DecisionTreeRegressor.tj")
    features = tree._model.schema.features
    names = [features[i].name for i in tree._model.used_features if features[i].levels]
    X = saved_problem()[0][::5]
    respelled = X.assign(**{name: X[name].astype("str") + " " for name in names})
    assert (tree.predict(respelled) != tree.predict(X)).any()
    assert_agrees(engine, tree, respelled)


def test_a_deep_tree_on_zoned_text_fits_in_sqlites_parser():
    X = frame(pd.date_range("2020", periods=1_000, freq="23h").strftime("%Y-%m-%dT%H:%M:%SZ"))
    tree = tj.DecisionTreeRegressor(max_depth=9, calendar=["weekday", "month", "day", "time"])
    tree.fit(X, np.random.default_rng(0).normal(size=1_000))
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        X[::9].to_sql("t", database)
        found = database.execute(f"SELECT {tree.to_sql(dialect='sqlite')} FROM t").fetchall()
    np.testing.assert_allclose(np.ravel(found), tree.predict(X[::9]))
