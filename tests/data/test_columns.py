import io

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import fit, frame

Y = [0, 0, 1, 1]


def test_columns_are_selected_by_label(estimator, penguins):
    X, y = penguins
    model = estimator.fit(X, y.factorize()[0])
    shuffled = X[X.columns[::-1]].assign(extra=[[]] * len(X))
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X))
    with pytest.raises(ValueError, match=r"lacks 1 column .*'sex' \(did you mean 'Sex'\?\)"):
        model.predict(X.rename(columns={"sex": "Sex"}))


def test_no_rows_and_a_row_of_gaps(estimator, penguins):
    X, y = penguins
    model = estimator.fit(X, y.factorize()[0])
    assert model.predict(X.iloc[:0]).shape == (0,)
    assert np.isfinite(model.predict(pd.DataFrame([dict.fromkeys(X)]))).all()
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(X.iloc[:0]).shape == (0, 3)


def test_arrays_after_a_fit_on_names_warn():
    with pytest.warns(tj.TreejitWarning, match="taken to be in the same order"):
        assert fit(frame(range(4)), Y).predict(np.array([[3]])).tolist() == [1]


def test_duplicate_names():
    twice = pd.DataFrame(np.eye(4)[:, :2], columns=["x", "x"])
    for call in (lambda: fit(twice, Y), lambda: fit(frame(range(4)), Y).predict(twice)):
        with pytest.raises(ValueError, match="duplicate column name: 'x'"):
            call()


@pytest.mark.parametrize(
    "names",
    [[1, 0], [("a", 1), ("a", 2)], [0, "0"], ["a b", "a_b"], ["R&D <5", 'it\'s "x"']],
    ids=str,
)
def test_any_names_work(names):
    X = pd.DataFrame([[5, 0], [5, 1], [5, 2], [5, 3]], columns=pd.Index(names))
    tree = fit(X, Y)
    assert tree.predict(X.iloc[:, ::-1]).tolist() == Y
    assert f"{names[1]} <= 1" in tree.to_text()


def test_rows_in_another_order_are_refused():
    X, y = frame(range(4)), pd.Series(Y)
    with pytest.raises(ValueError, match=r"y.loc\[X.index\] .* y.to_numpy\(\)"):
        fit(X, y[::-1])
    with pytest.raises(ValueError, match=r"sample_weight.loc\[X.index\]"):
        tj.DecisionTreeClassifier().fit(X, y, sample_weight=(y + 1)[::-1])
    with pytest.raises(ValueError, match="another order"):
        fit(X, y).score(X, y[::-1])


@pytest.mark.parametrize("x, y", [([1], [1]), ([1, 2], [1, 1]), ([1, 1], [0, 1])])
def test_nothing_to_split_gives_one_leaf(x, y):
    for tree in (tj.DecisionTreeClassifier(), tj.DecisionTreeRegressor()):
        assert tree.fit(frame(x), y).get_n_leaves() == 1
        assert tree.feature_importances_.tolist() == [0.0]


@pytest.mark.parametrize(
    "text, remedy",
    [("a;b\n1;2\n3;4\n", "sep=';'"), ("Report,,\na,b,c\n1,2,3\n", "skiprows=")],
)
def test_a_misread_file_is_named(text, remedy):
    X = pd.read_csv(io.StringIO(text))
    with pytest.warns(tj.TreejitWarning, match=remedy):
        fit(X, [0, 1])
    with pytest.raises(ValueError, match=remedy):
        fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), [0, 1]).predict(X)
