"""Each export, run for real. An engine returns the predictions, and the class shares if any."""

import sqlite3

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
from sklearn.base import is_classifier

from treejit.data.cells import LEVEL_KINDS


def with_text_intervals(X):
    """As a table reaches a database."""
    is_cut = [isinstance(getattr(t, "categories", None), pd.IntervalIndex) for t in X.dtypes]
    return X.assign(**{name: X[name].astype("string") for name in X.columns[is_cut]})


def _ask(database, model, dialect):
    def rows(query):
        return np.array(database.execute(query).fetchall(), object)

    predictions = rows(f"SELECT {model.to_sql(dialect=dialect)} FROM t")[:, 0]
    nodes = rows(model.to_sql("node", dialect, table="t"))
    return (
        predictions,
        rows(model.to_sql("proba", dialect, "t")) if is_classifier(model) else None,
        nodes,
    )


def run_sqlite(model, X, dialect="sqlite"):
    database = sqlite3.connect(":memory:")
    with_text_intervals(X).select_dtypes(exclude="timedelta").to_sql("t", database, index=False)
    try:
        return _ask(database, model, dialect)
    finally:
        database.close()


def run_duckdb(model, X, dialect="duckdb"):
    database = duckdb.connect()
    database.register("t", with_text_intervals(X))
    return _ask(database, model, dialect)


def run_ansi(model, X):
    return run_duckdb(model, X, "ansi")


def run_python(model, X):
    module, rows = {}, X.to_dict("records")
    exec(model.to_python(), module)
    shares = list(map(module["predict_proba"], rows)) if is_classifier(model) else None
    return list(map(module["predict"], rows)), shares, None


def run_onnx(model, X):
    exported, feed = model.to_onnx(), {}
    onnx.checker.check_model(exported, full_check=True)
    for port, feature in zip(exported.graph.input, model._model.schema.features, strict=True):
        column = X[feature.name]
        if port.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            values = np.array(["<gap>" if pd.isna(x) else str(x) for x in column], object)
        elif feature.kind == "time of day":
            spans = pd.to_timedelta(column.map(str, na_action="ignore"))
            values = (spans / pd.Timedelta(1, "us")).to_numpy()
        elif column.dtype.kind in "Mm" and feature.kind not in LEVEL_KINDS:
            values = np.where(column.isna(), np.nan, column.dt.as_unit("us").array.asi8)
        else:
            values = column.astype("Float64").to_numpy(float, na_value=np.nan)
        feed[port.name] = values[:, None]
    answers = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, feed)
    return answers[0], answers[1] if is_classifier(model) else None, None


ENGINES = [run_sqlite, run_duckdb, run_ansi, run_python, run_onnx]


def assert_agrees(engine, model, X):
    predictions, shares, nodes = engine(model, X)
    expected = model.predict(X)
    if is_classifier(model):
        assert list(predictions) == expected.tolist()
        np.testing.assert_array_equal(np.array(shares, float), model.predict_proba(X))
    else:  # only a forest's sum depends on the order of adding
        slack = 1e-13 * np.abs(expected).max() * hasattr(model, "estimators_")
        np.testing.assert_allclose(np.array(predictions, float), expected, rtol=0, atol=slack)
    if nodes is not None:
        np.testing.assert_array_equal(nodes, model.apply(X).reshape(len(X), -1))
