"""A new way to read a column is one class, and one entry in each export."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import treejit as tj
from tests.export.engines import assert_agrees
from treejit.data.readings import READINGS
from treejit.data.readings.calendar import PARTS, CalendarPart
from treejit.export import python, query, sklearn_columns
from treejit.export.onnx import inputs as onnx_inputs
from treejit.export.sql import readings as sql_readings


class Minute(CalendarPart):
    """One more feature from each column of times."""

    kind = "minute"
    part = "minute"

    def derived_values(self, feature, source):
        return source.times_of_day() // 6e7 % 60

    def is_offered(self, coverage):
        return True

    def title(self, column_name):
        return f"minute of {column_name}"


def minute_in_onnx(graph, time, feature):
    within_hour = graph.add("Mod", time, 3.6e9, fmod=1)
    return graph.add("Floor", graph.add("Div", within_hour, 6e7))


#: By the export's name in its errors: its table of readings, the new entry, and a call of it.
EXPORTS = {
    "SQL": (
        sql_readings.READINGS,
        sql_readings.SqlReading("ordinal", lambda sql, time: f"EXTRACT(MINUTE FROM {time})"),
        lambda tree: tree.to_sql(dialect="duckdb"),
    ),
    "Python": (
        python.READINGS,
        python.PythonReading(formula="{0}.minute"),
        lambda tree: tree.to_python(),
    ),
    "DataFrame.query": (
        query.READINGS,
        query.QueryReading(query.compare_number, "{0}.dt.minute"),
        lambda tree: tree.rules(),
    ),
    "ONNX": (
        onnx_inputs.READINGS,
        onnx_inputs.OnnxReading(compute=minute_in_onnx),
        lambda tree: tree.to_onnx(),
    ),
    "scikit-learn": (
        sklearn_columns.READINGS,
        sklearn_columns.SklearnReading(),
        lambda tree: tree.to_sklearn(),
    ),
}


@pytest.fixture
def X():
    random = np.random.default_rng(0)
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 1_440, 300), "min")
    opened = opened.where(random.random(300) > 0.1)
    shop = random.choice(["a", "b"], 300)
    return pd.DataFrame({"opened": opened, "shop": shop, "price": random.random(300)})


@pytest.fixture
def y(X):
    is_late_in_hour = X["opened"].dt.minute >= 30
    return 1 * is_late_in_hour + (is_late_in_hour & (X["opened"].dt.hour >= 20))


@pytest.fixture
def tree(monkeypatch, X, y):
    """A tree that splits on both features of the column "opened"."""
    monkeypatch.setitem(READINGS, Minute.kind, Minute())
    monkeypatch.setitem(PARTS, Minute.part, Minute())
    return tj.DecisionTreeClassifier(random_state=0).fit(X, y)


@pytest.fixture
def entries(monkeypatch):
    for table, entry, _ in EXPORTS.values():
        monkeypatch.setitem(table, Minute.kind, entry)


def test_a_column_gives_a_second_feature(tree, X, y):
    schema = tree._model.schema
    assert [feature.kind for feature in schema.features[2:]] == ["number", "minute"]
    assert schema.column_names == ["opened", "shop", "price"]
    assert schema.column_of == [0, 1, 2, 0]
    assert tree._model.used_features == [0, 3]
    assert tree.get_n_leaves() == 3
    assert tree.score(X, y) == 1.0


def test_the_second_feature_finds_its_column_in_any_table(tree, X, y):
    np.testing.assert_array_equal(tree.predict(X[["price", "shop", "opened"]]), y)
    with pytest.warns(tj.TreejitWarning, match="same order"):
        np.testing.assert_array_equal(tree.predict(X.to_numpy()), y)
    with pytest.raises(ValueError, match="X lacks 1 column seen at fit: 'opened'"):
        tree.predict(X.drop(columns="opened"))


def test_rules_name_the_second_feature(tree):
    assert "[1] minute of opened <= " in tree.to_text()


def test_the_second_feature_is_saved(tree, X, y, tmp_path):
    tree.save(tmp_path / "tree.tj")
    np.testing.assert_array_equal(tj.load(tmp_path / "tree.tj").predict(X), y)


@pytest.mark.usefixtures("entries")
@pytest.mark.parametrize("engine", ["duckdb", "ansi", "python", "onnx", "sklearn"])
def test_an_export_computes_the_feature(engine, tree, X):
    assert_agrees(engine, tree, X)


@pytest.mark.usefixtures("entries")
def test_onnx_has_one_input_for_the_column(tree, X):
    session = onnxruntime.InferenceSession(tree.to_onnx().SerializeToString())
    assert [port.name for port in session.get_inputs()] == list(X)


@pytest.mark.usefixtures("entries")
def test_a_query_computes_the_feature(tree, X):
    leaves = tree.apply(X)
    for leaf, text in tree.rules()["query"].items():
        assert X.query(text).index.tolist() == X.index[leaves == leaf].tolist()


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_refuses_a_reading_that_it_does_not_know(export, tree):
    _, _, write = EXPORTS[export]
    message = f"column 'opened': the model reads it as 'minute', which the export to {export} "
    with pytest.raises(ValueError, match=message):
        write(tree)


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_knows_every_reading_that_can_split(export):
    table, _, _ = EXPORTS[export]
    splitting = {kind for kind, reading in READINGS.items() if not reading.is_unused}
    assert splitting <= table.keys() <= READINGS.keys()
