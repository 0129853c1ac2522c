import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import fit, frame
from treejit.data import cells

Y = [0, 0, 1, 1]


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.Series(["b", "d", "a", "c"], dtype=dtype)
            for dtype in (str, object, "string", "string[pyarrow]", "category")
        ),
        pd.cut([1, 2, 8, 9], 2),
        pd.Series(["東京", "Київ", "القاهرة", "🐧"]),
        pd.Series([1, "one", b"two", ("a", 2)]),
        pd.Categorical([10, 30, 20, 40]),
    ],
)
def test_levels_need_no_encoding(column):
    assert fit(frame(column), Y, max_depth=1).predict(frame(column)).tolist() == Y


def test_levels_are_matched_by_value():
    tree = fit(frame(pd.Categorical(list("abcd"))), Y)
    for column in (pd.Categorical(list("abcd"), list("xdcba")), list("abcd")):
        assert tree.predict(frame(column)).tolist() == Y
    ordered = fit(frame(pd.Categorical(list("abcd"), ordered=True)), Y)
    assert ordered.predict(frame(pd.Categorical(list("abcd"), list("dcba"), True))).tolist() == Y


def test_the_word_nan_and_empty_text_are_not_missing():
    X = frame(["nan", "", None])
    assert fit(X, [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


def test_unseen_levels_follow_missing_values_and_warn():
    tree = fit(frame(["male", "male", "female", None]), [0, 0, 1, 2])
    message = r"'x' has 2 unseen levels in 3 rows: 'ZZ', 'male ' \(did you mean 'male'\?\)"
    with pytest.warns(tj.TreejitWarning, match=message) as caught:
        assert tree.predict(frame(["ZZ", "male ", "ZZ", "male"])).tolist() == [2, 2, 2, 0]
    assert len(caught) == 1


def test_a_change_of_type_is_an_error():
    with pytest.raises(ValueError, match="'x' held numbers at fit, but now holds text"):
        fit(frame(range(4)), Y).predict(frame(["1", "2"]))
    with pytest.raises(ValueError, match="'x' held text at fit, but now holds numbers"):
        fit(frame(list("abcd")), Y).predict(frame([1, 2]))


def test_a_thousand_levels_split_at_once():
    labels = np.random.default_rng(0).integers(0, 2, 1_000)
    X, y = frame(np.repeat([f"level{i}" for i in range(1_000)], 5)), labels.repeat(5)
    assert fit(X, y, max_depth=1).score(X, y) == 1.0


def test_identifiers_warn():
    with pytest.warns(tj.TreejitWarning, match="'x' looks like an identifier"):
        fit(frame([f"id{i}" for i in range(40)]), Y * 10)


def test_variant_spellings_warn():
    with pytest.warns(tj.TreejitWarning, match="spelled in several ways.*'Male', 'male'"):
        fit(frame(["male", "Male", "female", "female"]), Y)


@pytest.mark.parametrize("declared", [["x"], [0], [True], np.array([True])])
def test_declared_categories(declared):
    X = frame([1, 3, 2, 4])
    assert fit(X, Y, max_depth=1, categorical_features=declared).predict(X).tolist() == Y


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]"])
@pytest.mark.parametrize("n_levels", [3, 9_000])
def test_text_is_numbered_by_its_value_and_not_by_its_object(dtype, n_levels):
    numbers = np.random.default_rng(0).integers(n_levels, size=20_000).tolist()
    shared = {number: f"level {number}" for number in numbers}
    texts = [shared[x] if i % 2 else f"level {x}" for i, x in enumerate(numbers)]
    column = pd.Series([None, *texts, np.nan], dtype=dtype)[::-1]
    indices, distinct = cells.factorize_text(column)
    assert len(distinct) == len(shared)
    assert [distinct[i] if i >= 0 else None for i in indices] == [None, *texts[::-1], None]
    assert cells.factorize_text(pd.Series([*texts, 1], dtype=object)) is None
