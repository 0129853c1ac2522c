"""The tools that take only scikit-learn's classes, through `to_sklearn`; and shap's plots."""

import pickle
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
import sklearn.tree
from scipy.sparse import csr_array
from sklearn.base import is_classifier
from sklearn.datasets import load_diabetes, load_linnerud

import treejit as tj
from tests.export.engines import assert_agrees
from tests.problems import answers, awkward_table, fit, frame, make_tree, random_problem
from tests.programs import NotInstalled, skipped_if_not_installed
from treejit.engine import CRITERIA


@pytest.fixture
def fitted(exportable, penguins):
    X, y = penguins
    return exportable.fit(X, y if is_classifier(exportable) else y.factorize()[0]), X


def test_the_pipeline_applies_the_costs_and_its_last_step_does_not():
    X, y = frame([0] * 10 + [1] * 10), [1] * 3 + [0] * 17
    model = fit(X, y, costs={(1, 0): 9})
    pipeline = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert pipeline.predict(X).tolist() == [1] * 10 + [0] * 10
    assert pipeline.score(X, y) == model.score(X, y) == -0.35
    assert type(pipeline[-1]) is sklearn.tree.DecisionTreeClassifier
    columns = pipeline[:-1].transform(X)
    np.testing.assert_array_equal(pipeline[-1].predict_proba(columns), model.predict_proba(X))


def test_the_last_step_is_genuine_and_the_whole_can_be_pickled(fitted):
    model, X = fitted
    pipeline = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(pipeline[-1]).__module__.startswith("sklearn.")
    assert type(pipeline[-1]).__name__ == type(model).__name__.replace("Optimal", "Decision")
    np.testing.assert_allclose(answers(pipeline, X[X.columns[::-1]]), answers(model, X))
    assert pipeline[0].transform(X[5:9]).index.tolist() == [5, 6, 7, 8]


def test_shaps_tree_explainer(fitted):
    model, X = fitted
    pipeline = model.to_sklearn()
    explained = shap.TreeExplainer(pipeline[-1])(pipeline[0].transform(X))
    totals = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(totals, answers(model, X), atol=1e-9)


def test_skl2onnx(fitted):
    with skipped_if_not_installed():
        try:
            import skl2onnx
        except ImportError as error:  # it can lag behind scikit-learn
            raise NotInstalled(error) from None
    model, X = fitted
    pipeline = model.to_sklearn()
    rows = pipeline[0].transform(X.dropna()).to_numpy()
    options = {"zipmap": False} if is_classifier(model) else None
    exported = skl2onnx.to_onnx(pipeline[-1], rows[:1], options=options, target_opset=18)
    found = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": rows})[-1]
    np.testing.assert_allclose(found.squeeze(), answers(model, X.dropna()), atol=1e-6)


def test_export_text_and_plot_tree_name_the_columns(penguins):
    last = fit(*penguins, max_depth=3).to_sklearn()[-1]
    text = sklearn.tree.export_text(last, feature_names=last.feature_names_in_)
    assert "flipper_length_mm <= 206.50" in text and re.search(
        r"island (in {.*}|= \w+) >  0.50", text
    )
    assert "class: Gentoo" in text
    assert "gini = 0.636" in sklearn.tree.plot_tree(last)[0].get_text()
    plt.close("all")


@pytest.mark.parametrize("criterion", sorted(set(CRITERIA) - {"log_loss", "friedman_mse"}))
def test_every_criterion_takes_gaps(criterion):
    X, y = random_problem(3, criterion)
    assert X.isna().any(axis=None)
    assert_agrees("sklearn", make_tree(criterion).fit(X, y), X)


def test_a_column_keeps_its_values_unless_float32_cannot_part_its_thresholds():
    X = pd.DataFrame({"price": [0.1, 0.1, 0.1, 0.2], "id": 2**40 + np.array([0, 1, 2, 3])})
    coded = fit(X, [0, 1, 0, 2]).to_sklearn()[0].transform(X)
    assert coded["id (rank)"].tolist() == [0, 1, 2, 2]
    np.testing.assert_array_equal(coded["price"], X["price"].astype(np.float32))


def test_several_outputs_and_sparse_tables():
    X, y = load_linnerud(return_X_y=True)
    for kind in tj.DecisionTreeClassifier, tj.RandomForestClassifier, tj.RandomForestRegressor:
        model = kind().fit(csr_array(X), y // 10)
        np.testing.assert_allclose(model.to_sklearn().predict(csr_array(X)), model.predict(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("n_classes", [0, 3])
def test_shaps_plots_take_an_explanation_of_raw_columns(n_classes):
    X = awkward_table(120)[["plain", "a b", "grade", "select", "day", "span"]]
    y = np.random.default_rng(0).integers(0, 3, len(X))
    model = (tj.DecisionTreeClassifier if n_classes else tj.DecisionTreeRegressor)().fit(X, y)
    explained = model.shap_explanation(X[X.columns[::-1]])
    np.testing.assert_array_equal(explained.values, model.shap_values(X))
    np.testing.assert_allclose(
        explained.values.sum(1) + explained.base_values, answers(model, X), atol=1e-9
    )
    assert explained.feature_names == list(X) and set(explained.data[:, 2]) == {*"lmh", "missing"}
    one = explained[:, :, "2"] if n_classes else explained
    for plot, part in (
        ("beeswarm", one),
        ("bar", one),
        ("waterfall", one[0]),
        ("scatter", one[:, "grade"]),
    ):
        getattr(shap.plots, plot)(part, show=False)
        plt.close("all")


def test_the_tree_has_scikit_learns_members():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model, rows = tj.DecisionTreeRegressor(max_depth=4).fit(X, y), X.to_numpy(np.float32)
    ours, theirs = model.tree_, model.to_sklearn()[-1].tree_
    for name in [name for name in dir(theirs) if not name.startswith("_")]:
        mine, expected = getattr(ours, name), getattr(theirs, name)
        if not callable(expected):
            np.testing.assert_array_equal(mine, expected, name)
    for name, *arguments in (
        ("apply", rows), ("predict", rows), ("compute_node_depths",),
        ("compute_feature_importances",), ("compute_feature_importances", False),
    ):  # fmt: skip
        mine, expected = (getattr(tree, name)(*arguments) for tree in (ours, theirs))
        np.testing.assert_allclose(mine, expected)
        assert (mine.shape, mine.dtype) == (expected.shape, expected.dtype)
    assert not (ours.decision_path(rows) != theirs.decision_path(rows)).nnz
    sums = np.zeros((2, len(rows)))
    for tree, out in zip((ours, theirs), sums, strict=True):
        tree.compute_partial_dependence(rows[:, [2, 8]].copy(), np.array([2, 8], np.intp), out)
    np.testing.assert_allclose(*sums)


def test_the_tree_takes_raw_tables_and_counts_each_outputs_classes(penguins):
    X, y = penguins
    model = fit(X, np.column_stack([y, y == "Gentoo"]).astype(str))
    assert model.tree_ is model.tree_ and model.tree_.n_classes.tolist() == [3, 2]
    np.testing.assert_array_equal(model.tree_.apply(X), model.apply(X))
    assert model.tree_.predict(X).shape == (344, 2, 3)
    assert fit(frame([0]), [0]).tree_.compute_feature_importances().tolist() == [0.0]


def test_no_other_module_imports_scikit_learns_trees():
    package, pattern = (
        Path(tj.__file__).parent,
        r"(?m)^\s*(from|import) sklearn\b.*\b(tree|ensemble)\b",
    )
    found = [path for path in package.rglob("*.py") if re.search(pattern, path.read_text("utf-8"))]
    assert found == [package / "export/sklearn.py"]
