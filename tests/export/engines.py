"""Each export, run for real. An engine returns the predictions, and the class shares if any."""

import functools
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnx.reference import ReferenceEvaluator
from sklearn.base import is_classifier

from tests.export.databases import DATABASES
from tests.programs import NotInstalled, skipped_if_not_installed
from treejit.data.cells import LEVEL_KINDS

_MOST_ZETASQL_CHARACTERS = 15_000  # of a forest's expression, which repeats each tree


def run_sql(name, model, X, **options):
    """The expression and the whole statement must agree, since they are written differently."""
    dialect, store = DATABASES[name]
    run, write = store(X), functools.partial(model.to_sql, dialect=dialect, **options)
    predictions, nodes = (np.array(run(write(x, table="t")), object) for x in ("predict", "node"))
    expression = f"SELECT {write()}\nFROM "
    is_too_slow = name == "bigquery" and len(expression) > _MOST_ZETASQL_CHARACTERS
    if expression not in write(table="t") and not is_too_slow:
        assert np.array(run(f"{expression}t"), object).tolist() == predictions.tolist()
    shares = run(write("proba", table="t")) if is_classifier(model) else None
    return predictions[:, 0], shares, nodes


def run_sklearn(model, X):
    pipeline = model.to_sklearn()
    shares = pipeline.predict_proba(X) if is_classifier(model) else None
    return pipeline.predict(X), shares, pipeline[-1].apply(pipeline[0].transform(X))


def run_python(model, X):
    module, rows = {}, X.to_dict("records")
    exec(model.to_python(), module)
    shares = list(map(module["predict_proba"], rows)) if is_classifier(model) else None
    return list(map(module["predict"], rows)), shares, None


def in_newest_runtime(serialized, feed):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(serialized, options).run(None, feed)


def in_reference_evaluator(serialized, feed):
    return ReferenceEvaluator(onnx.load_from_string(serialized)).run(None, feed)


def in_oldest_runtime(serialized, feed):
    """The onnxruntime in the folder that TREEJIT_OLD_ONNXRUNTIME names."""
    with skipped_if_not_installed():
        if not (folder := os.environ.get("TREEJIT_OLD_ONNXRUNTIME")):
            raise NotInstalled("TREEJIT_OLD_ONNXRUNTIME is not set")
    script = f"""
import pickle, sys
sys.path.insert(0, {folder!r})
import onnxruntime
assert onnxruntime.__version__ < {onnxruntime.__version__!r}
model, feed = pickle.load(sys.stdin.buffer)
pickle.dump(onnxruntime.InferenceSession(model).run(None, feed), sys.stdout.buffer)
"""
    question = pickle.dumps((serialized, feed))
    return pickle.loads(subprocess.check_output([sys.executable, "-c", script], input=question))


def run_onnx(model, X, runtime=in_newest_runtime):
    exported, feed = model.to_onnx(), {}
    onnx.checker.check_model(exported, full_check=True)
    schema = model._model.schema
    for port, feature in zip(
        exported.graph.input, schema.features[: schema.n_columns], strict=True
    ):
        column = X[feature.name]
        if port.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            values = np.array(["nan" if pd.isna(x) else str(x) for x in column], object)
        elif feature.kind == "time of day":
            spans = pd.to_timedelta(column.map(str, na_action="ignore"))
            values = (spans / pd.Timedelta(1, "us")).to_numpy()
        elif column.dtype.kind in "Mm" and feature.kind not in LEVEL_KINDS:
            values = np.where(column.isna(), np.nan, column.dt.as_unit("us").array.asi8)
        else:
            values = column.astype("Float64").to_numpy(float, na_value=np.nan)
        feed[port.name] = values[:, None]
    answers = runtime(exported.SerializeToString(), feed)
    return answers[0], answers[1] if is_classifier(model) else None, None


ENGINES = {name: functools.partial(run_sql, name) for name in DATABASES} | {
    "python": run_python,
    "onnx": run_onnx,
    "old onnx": functools.partial(run_onnx, runtime=in_oldest_runtime),
    "sklearn": run_sklearn,
}


def assert_agrees(engine, model, X, stored=None, **options):
    """`stored` is the table as the engine has it, if that is not `X`."""
    predictions, shares, nodes = ENGINES[engine](model, X if stored is None else stored, **options)
    expected = model.predict(X)
    if is_classifier(model):
        assert list(predictions) == expected.tolist()
        np.testing.assert_array_equal(np.array(shares, float), model.predict_proba(X))
    else:  # only a forest's sum depends on the order of adding
        slack = 1e-13 * np.abs(expected).max() * hasattr(model, "estimators_")
        np.testing.assert_allclose(np.array(predictions, float), expected, rtol=0, atol=slack)
    if nodes is not None:
        np.testing.assert_array_equal(np.ravel(nodes), np.ravel(model.apply(X)))
