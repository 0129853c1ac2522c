import shutil
import subprocess
import sys
from xml.etree import ElementTree

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import is_classifier

import treejit as tj
from tests.export.engines import ENGINES, assert_agrees, run_python, run_sqlite
from tests.problems import awkward_table, deep_problem, fit, frame, trying_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen level:treejit.TreejitWarning")
each_engine = pytest.mark.parametrize("engine", ENGINES)


@each_engine
def test_exports_equal_predict_on_awkward_rows(engine, estimator):
    if not hasattr(estimator, "to_sql"):
        pytest.skip("has no exports")
    X, rng = awkward_table(), np.random.default_rng(0)
    X = X.drop(columns="span") if engine is run_sqlite else X
    y = (
        rng.choice(["it's", 'a"\\', "c\n"], len(X))
        if is_classifier(estimator)
        else rng.random(len(X))
    )
    model = estimator.fit(X, y)
    assert_agrees(engine, model, trying_rows(model, X))


@each_engine
@pytest.mark.parametrize(
    "x",
    [
        [-np.inf, -1.7e308, 0.0, np.inf, np.nan],
        1.0 + np.arange(5) * 2.0**-52,
        [5.0, 5.0, 5.0, np.nan, np.nan],
        [1.0] * 5,
        ["a", "a", "a", None, None],
        pd.cut([1, 2, 3, 4, np.nan], 4),
        pd.cut([1, 2, 3, 4, np.nan], range(5)),
        pd.cut([1, 2, 3, 4, 5], range(6)),
        pd.Categorical([0.5, 1.5, 2.5, None, 0.1]),
        pd.Categorical([True, False, True, None, False]),
    ],
    ids=[
        "infinite", "close", "missing", "constant", "one level", "cut", "whole cut with a gap",
        "whole cut", "floats", "booleans",
    ],
)  # fmt: skip
def test_edge_columns(engine, x):
    assert_agrees(engine, fit(frame(x), range(5)), frame(x))


@each_engine
def test_a_very_deep_tree(engine, deep_tree):
    assert_agrees(engine, deep_tree, deep_problem()[0][::7])


@each_engine
def test_many_subset_splits(engine, flights):
    X, delay = flights[0][["carrier", "dest", "origin", "hour", "time_hour"]], flights[1]
    assert_agrees(engine, fit(X[::20], delay[::20] > 15, max_depth=9), X[1::200])


def test_nan_in_a_database_is_missing():
    table = pa.table({"x": pa.array([1.0, 2.0, np.nan, None], from_pandas=False)})
    for y in ([0, 1, 0, 0], [0, 1, 1, 1], [0, 1, 2, 2]):
        query = fit(table, y).to_sql(dialect="duckdb", table="t")
        assert duckdb.connect().register("t", table).sql(query).df()["prediction"].tolist() == y


def test_python_takes_any_plain_name():
    X = pd.DataFrame({("a", 1): [0, 0, 1, 1], 7: [0, 1, 0, 1]})
    assert_agrees(run_python, fit(X, range(4)), X)


def test_what_cannot_be_expressed_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="SQLite has no type for the durations"):
        fit(frame(pd.to_timedelta([1, 2], "h")), [0, 1]).to_sql(dialect="sqlite")
    with pytest.raises(ValueError, match="cannot tell column 'a'"):
        fit(pd.DataFrame({"a": [0, 1], "A": [0, 0]}), [0, 1]).to_sql(dialect="duckdb")
    with pytest.raises(ValueError, match="NUL"):
        fit(frame(["a\0", "b\0"]), [0, 1]).to_sql()
    with pytest.raises(ValueError, match="needs a classifier"):
        tj.DecisionTreeRegressor().fit([[0]], [0]).to_sql("proba")
    with pytest.raises(ValueError, match="did you mean 'postgres'"):
        fit([[0]], [0]).to_sql(dialect="PostgreSQL")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        fit([[0]], [0]).to_onnx()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_names_as_they_are():
    name = 'a "b" \\N &lt; <i>'
    source = fit(pd.DataFrame({name: [0, 1]}), ["x\\", '"']).to_dot()
    picture = subprocess.run(
        ["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True
    )
    texts = {item.text for item in ElementTree.fromstring(picture.stdout).findall(".//{*}text")}
    assert {f"{name} <= 0", "x\\ (100%)", '" (100%)'} <= texts


def test_dot_has_every_edge(deep_tree):
    assert deep_tree.to_dot().count(" -> ") == 10_000
