"""A new way to read a column is one class, and one entry in each export."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import treejit as tj
from tests.export.engines import assert_agrees
from treejit.data import cells
from treejit.data.readings import READINGS, Reading
from treejit.export import python, query, sklearn_columns
from treejit.export.onnx import inputs as onnx_inputs
from treejit.export.sql import readings as sql_readings


class Magnitude(Reading):
    """A second feature from each column of floats that has negative values."""

    kind = "magnitude"
    derives_from = ("number",)

    def derive(self, main, column):
        return super().derive(main, column) if (column < 0).any() else None

    def read(self, feature, column, warnings):
        return np.abs(cells.read_as(column, "number", feature.name))

    def title(self, column_name):
        return f"|{column_name}|"


#: By the export's name in its errors: its table of readings, the new entry, and a call of it.
EXPORTS = {
    "SQL": (
        sql_readings.READINGS,
        sql_readings.SqlReading("number", lambda sql, column: f"ABS({column})"),
        lambda tree: tree.to_sql(dialect="sqlite"),
    ),
    "Python": (
        python.READINGS,
        python.PythonReading("number", "abs({0})"),
        lambda tree: tree.to_python(),
    ),
    "DataFrame.query": (
        query.READINGS,
        query.QueryReading(query.compare_number, "{0}.abs()"),
        lambda tree: tree.rules(),
    ),
    "ONNX": (
        onnx_inputs.READINGS,
        onnx_inputs.OnnxReading(compute=lambda graph, column, feature: graph.add("Abs", column)),
        lambda tree: tree.to_onnx(),
    ),
    "scikit-learn": (
        sklearn_columns.READINGS,
        sklearn_columns.SklearnReading(suffix=" (magnitude)"),
        lambda tree: tree.to_sklearn(),
    ),
}


@pytest.fixture
def X():
    random = np.random.default_rng(0)
    change = np.where(random.random(300) < 0.1, np.nan, random.normal(size=300))
    shop = random.choice(["a", "b"], 300)
    return pd.DataFrame({"change": change, "shop": shop, "price": random.random(300)})


@pytest.fixture
def y(X):
    return 2 * (X["change"].abs() > 1.0) + (X["change"] > 1.5)


@pytest.fixture
def tree(monkeypatch, X, y):
    """A tree that splits on both features of the column "change"."""
    monkeypatch.setitem(READINGS, Magnitude.kind, Magnitude())
    return tj.DecisionTreeClassifier(random_state=0).fit(X, y)


@pytest.fixture
def entries(monkeypatch):
    for table, entry, _ in EXPORTS.values():
        monkeypatch.setitem(table, Magnitude.kind, entry)


def test_a_column_gives_a_second_feature(tree, X, y):
    schema = tree._model.schema
    assert [feature.kind for feature in schema.features[2:]] == ["number", "magnitude"]
    assert schema.column_names == ["change", "shop", "price"]
    assert schema.column_of == [0, 1, 2, 0]
    assert tree._model.used_features == [0, 3]
    assert tree.get_n_leaves() == 3
    assert tree.score(X, y) == 1.0


def test_the_second_feature_finds_its_column_in_any_table(tree, X, y):
    np.testing.assert_array_equal(tree.predict(X[["price", "shop", "change"]]), y)
    with pytest.warns(tj.TreejitWarning, match="same order"):
        np.testing.assert_array_equal(tree.predict(X.to_numpy()), y)
    with pytest.raises(ValueError, match="X lacks 1 column seen at fit: 'change'"):
        tree.predict(X.drop(columns="change"))


def test_rules_name_the_second_feature(tree):
    assert "[1] |change| <= " in tree.to_text()


def test_the_second_feature_is_saved(tree, X, y, tmp_path):
    tree.save(tmp_path / "tree.tj")
    np.testing.assert_array_equal(tj.load(tmp_path / "tree.tj").predict(X), y)


@pytest.mark.usefixtures("entries")
@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "ansi", "python", "sklearn"])
def test_an_export_computes_the_feature(engine, tree, X):
    assert_agrees(engine, tree, X)


@pytest.mark.usefixtures("entries")
def test_onnx_computes_the_feature_from_the_input_of_its_column(tree, X, y):
    session = onnxruntime.InferenceSession(tree.to_onnx().SerializeToString())
    assert [port.name for port in session.get_inputs()] == list(X)
    predictions, _ = session.run(None, {name: X[[name]].to_numpy() for name in X})
    np.testing.assert_array_equal(predictions, y)


@pytest.mark.usefixtures("entries")
def test_a_query_computes_the_feature(tree, X):
    leaves = tree.apply(X)
    for leaf, text in tree.rules()["query"].items():
        assert X.query(text).index.tolist() == X.index[leaves == leaf].tolist()


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_refuses_a_reading_that_it_does_not_know(export, tree):
    _, _, write = EXPORTS[export]
    message = f"column 'change': the model reads it as 'magnitude', which the export to {export} "
    with pytest.raises(ValueError, match=message):
        write(tree)


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_knows_every_reading_that_can_split(export):
    table, _, _ = EXPORTS[export]
    splitting = {kind for kind, reading in READINGS.items() if not reading.is_unused}
    assert splitting <= table.keys() <= READINGS.keys()
