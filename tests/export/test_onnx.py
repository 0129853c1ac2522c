import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import treejit as tj
from tests.export.engines import (
    assert_agrees,
    in_newest_runtime,
    in_oldest_runtime,
    in_reference_evaluator,
)
from tests.problems import fit, frame
from treejit.export import onnx


@pytest.mark.parametrize("engine", ["onnx", "old onnx"])
def test_a_single_input(engine):
    runtime = in_newest_runtime if engine == "onnx" else in_oldest_runtime
    X, y = load_breast_cancer(return_X_y=True)
    X[::7, 20:] = np.nan
    forest, rows = tj.ExtraTreesClassifier(9, random_state=0).fit(X, y), X.astype(np.float32)
    labels, shares = runtime(forest.to_onnx(single_input=True).SerializeToString(), {"X": rows})
    np.testing.assert_array_equal(labels, forest.predict(rows))
    np.testing.assert_array_equal(shares, forest.predict_proba(rows))


@pytest.mark.parametrize("n_trees", [1, 4])
def test_the_reference_evaluator_gives_each_split_its_own_levels(n_trees):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice([*"abcde", None], (150, 3)), columns=["p", "q", "r"])
    X["number"] = rng.random(150)
    forest = tj.RandomForestClassifier(n_trees, random_state=0).fit(X, rng.integers(0, 3, 150))
    assert_agrees("onnx", forest, X, runtime=in_reference_evaluator)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
def test_a_level_that_a_gap_would_be_taken_for(gap, is_ordered):
    X = frame(pd.Categorical([str(gap), "some", None], [str(gap), "some"], is_ordered))
    with pytest.raises(ValueError, match=f"column 'x'.* level '{gap}'. Rename"):
        fit(X, list("abc")).to_onnx()
    exported = fit(X, list("aba")).to_onnx().SerializeToString()  # the two go the same way
    feed = {"x": np.array([[str(gap)], ["some"], [gap]], object)}
    assert in_newest_runtime(exported, feed)[0].tolist() == list("aba")


def test_bytes_are_fed_as_they_are_or_decoded():
    levels = [b"\x00", "é".encode(), b"\xff"]
    exported = fit(frame([*levels, None]), list("abcd")).to_onnx().SerializeToString()
    feed = {"x": np.array([*levels, None, "\0", "é"], object)[:, None]}
    assert in_newest_runtime(exported, feed)[0].tolist() == list("abcdab")


@pytest.mark.parametrize("name", ["prediction", "probabilities"])
def test_a_column_may_not_take_the_name_of_an_output(name):
    tree = fit(pd.DataFrame({name: [0.0, 1.0]}), [0, 1])
    with pytest.raises(ValueError, match=f"name '{name}' for an output.* Rename"):
        tree.to_onnx()
    outputs = tree.to_onnx(single_input=True).graph.output
    assert [port.name for port in outputs] == ["prediction", "probabilities"]


def test_a_single_input_needs_numbers(penguins):
    with pytest.raises(ValueError, match="levels or times in 'island', 'sex'"):
        tj.DecisionTreeClassifier().fit(*penguins).to_onnx(single_input=True)


def test_a_model_too_large_for_a_file_is_refused(monkeypatch, diamonds):
    forest = tj.RandomForestRegressor(2, random_state=0).fit(*diamonds)
    size = forest.to_onnx().ByteSize()
    monkeypatch.setattr(onnx, "_MOST_BYTES", 2 * size)
    forest.to_onnx()
    monkeypatch.setattr(onnx, "_MOST_BYTES", size)
    with pytest.raises(ValueError, match="whose files hold 2 GB"):
        forest.to_onnx()
