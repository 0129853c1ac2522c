import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import fit, frame
from tests.reference import assert_is_cart, assert_same_tree

X4 = frame(range(4))


@pytest.fixture(params=[12, 5_000], ids=["few", "many"])
def problem(request):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(request.param, 2)))
    return X, np.round((X[0] + rng.normal(size=len(X))).to_numpy() * 4096) / 4096


@pytest.mark.parametrize("offset, factor", [(1e9, 1), (0, 1e-9), (0, 1e200), (0, 1e-200)])
def test_the_targets_units_do_not_change_the_splits(problem, offset, factor):
    X, y = problem
    plain = tj.DecisionTreeRegressor(max_depth=6).fit(X, y)
    moved = tj.DecisionTreeRegressor(max_depth=6).fit(X, y * factor + offset)
    np.testing.assert_array_equal(moved.tree_.threshold, plain.tree_.threshold)
    np.testing.assert_allclose((moved.predict(X) - offset) / factor, plain.predict(X), atol=1e-6)
    np.testing.assert_allclose(moved.feature_importances_, plain.feature_importances_, atol=1e-6)
    assert moved.score(X, y * factor + offset) == pytest.approx(plain.score(X, y))


def test_one_huge_target_does_not_spoil_other_nodes(problem):
    X, y = problem
    X, y = X[:1_200], y[:1_200].copy()
    y[X[1].argmax()] = 1e17
    assert_is_cart(tj.DecisionTreeRegressor(max_depth=3, max_bins=16).fit(X, y), X, y)


def test_a_constant_target_is_one_node():
    tree = tj.DecisionTreeRegressor().fit(frame(range(1_000)), np.full(1_000, 3.3))
    assert tree.tree_.value.tolist() == [[[3.3]]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, None])
def test_targets_must_be_present_and_finite(estimator, bad):
    X = X4.set_axis(list("abcd"))
    with pytest.raises(ValueError, match=r"y has 2 .*values \(the first in row 'b'\)"):
        estimator.fit(X, pd.Series([0, bad, 1, bad], X.index))


def test_nan_among_text_labels():
    with pytest.raises(ValueError, match=r"1 missing value \(the first in row 2\)"):
        fit(X4, ["a", "b", np.nan, "b"])


@pytest.mark.parametrize(
    "y",
    [
        ["b", "b", "a", "a"],
        [False, False, True, True],
        pd.array([5, 5, 7, 7], "Int64"),
        pd.array([True, True, False, False], "boolean"),
        pd.Categorical(["z", "z", "y", "y"], ["z", "unused", "y"]),
        pd.Categorical([0.5, 0.5, 1.5, 1.5]),
        [2**62, 2**62, 2**62 + 1, 2**62 + 1],
        [10**30, 10**30, 10**30 + 1, 10**30 + 1],
    ],
    ids=str,
)
def test_labels_come_back_as_given(y):
    predicted, given = fit(X4, y).predict(X4).tolist(), pd.Series(y).tolist()
    assert predicted == given
    assert type(predicted[0]) is type(given[0])


def test_a_continuous_target_names_the_regressor():
    with pytest.raises(ValueError, match="Use DecisionTreeRegressor"):
        fit(X4, [0.5, 1, 2, 3])


@pytest.mark.parametrize(
    "weights, message",
    [([1, -1, 1, 1], "1 negative"), ([1, np.nan, 1, 1], "1 NaN"), ([0] * 4, "zero"), ([1], "1d")],
)
def test_bad_weights(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X4, [0, 0, 1, 1], sample_weight=weights)


def test_an_unknown_class_weight_key():
    with pytest.raises(ValueError, match=r"key 'Yes' \(did you mean 'yes'\?\)"):
        fit(X4, ["no", "no", "yes", "yes"], class_weight={"Yes": 2})
    fold = fit(X4, ["no", "no", "yes", "yes"], class_weight={"no": 1, "yes": 3, "maybe": 9})
    assert fold.tree_.value[0, 0].tolist() == [0.25, 0.75]


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_equal_weights_give_the_unweighted_tree(problem, weight):
    X, y = problem
    for kind, target in ((tj.DecisionTreeRegressor, y), (tj.DecisionTreeClassifier, y > 0)):
        weighted = kind().fit(X, target, np.full(len(y), weight))
        assert_same_tree(weighted, kind().fit(X, target), rtol=1e-15)


def test_nested_lists_keep_their_numbers_and_gaps():
    tree = tj.DecisionTreeClassifier().fit([[0], [1]], [[1, "x"], [2, "y"]])
    assert tree.predict([[1]]).tolist() == [[2, "y"]]
    with pytest.raises(ValueError, match="missing value"):
        tree.fit([[0], [1]], [["a", "x"], [np.nan, "y"]])
