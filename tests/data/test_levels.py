import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import answers, fit, frame
from treejit.data import cells
from treejit.data.spellings import look_alikes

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


def test_an_unseen_level_is_an_average_one_and_warns():
    tree = fit(frame(["male", "male", "female", None, None, None, None]), [0, 0, 1, 2, 2, 2, 2])
    message = r"'x' has 2 unseen levels in 3 rows: 'ZZ', 'mael' \(did you mean 'male'\?\).*average"
    with pytest.warns(tj.TreejitWarning, match=message) as caught:
        assert tree.predict(frame(["ZZ", "mael", "ZZ", None])).tolist() == [0, 0, 0, 2]
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*unseen level")
@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("missing_share", [0.05, 0.6])
def test_a_new_level_does_not_inherit_the_risk_of_a_gap(estimator, is_ordered, missing_share):
    rng = np.random.default_rng(0)
    is_missing = rng.random(600) < missing_share
    channel = np.where(is_missing, None, rng.choice(["app", "shop", "web"], 600))
    X = frame(pd.Categorical(channel, ordered=is_ordered))
    estimator.fit(X, 1 * (rng.random(600) < np.where(is_missing, 0.9, 0.03)))
    new, gap = answers(estimator, frame(["partner", None])).reshape(2, -1)[:, -1]
    assert new < 0.15 and gap > 0.6


@pytest.mark.filterwarnings("ignore:.*unseen level")
def test_a_tree_grown_on_unseen_levels_counts_the_rows_as_it_predicts_them(tmp_path):
    tree = fit(frame(list("aabb")), [0, 0, 0, 1]).prune(n_leaves=1)
    X, y = frame([*"aaabbbb", "new", "newer", None]), [0] * 7 + [1, 1, 0]
    tree.grow(X, y).save(tmp_path / "tree.tj")
    grown = tj.load(tmp_path / "tree.tj")
    assert grown.predict(X).tolist() == y
    assert [len(X.query(query)) for query in grown.rules()["query"]] == grown.rules()["n"].tolist()


def test_a_change_of_type_is_an_error():
    with pytest.raises(ValueError, match="'x' held numbers at fit, but now holds text"):
        fit(frame(range(4)), Y).predict(frame(["one", "two"]))
    with pytest.raises(ValueError, match="'x' held text at fit, but now holds numbers"):
        fit(frame(list("abcd")), Y).predict(frame([1, 2]))


def test_a_thousand_levels_split_at_once():
    labels = np.random.default_rng(0).integers(0, 2, 1_000)
    X, y = frame(np.repeat([f"level{i}" for i in range(1_000)], 5)), labels.repeat(5)
    assert fit(X, y, max_depth=1).score(X, y) == 1.0


def test_identifiers_warn():
    with pytest.warns(tj.TreejitWarning, match="'x' looks like an identifier"):
        fit(frame([f"id{i}" for i in range(40)]), Y * 10)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_spellings_in_another_case_or_with_outer_blanks_are_one_level(dtype):
    typed = ["Élan", "ÉLAN\t", " élan", "Élan", "Pro", "pro ", "Pro", "no", "No", "no", "a", "A"]
    clean = ["Élan"] * 4 + ["Pro"] * 3 + ["no"] * 3 + ["a", "A"]
    y = np.arange(12.0)
    tree = tj.DecisionTreeRegressor().fit(frame(pd.Series(typed, dtype=dtype)), y)
    assert tree.to_text() == tj.DecisionTreeRegressor().fit(frame(clean), y).to_text()
    new = frame(["  PRO", "ÉlAN ", "élan", "ÉLAN\t", "NO", " a", "A "])
    assert tree.predict(new).tolist() == [5, 1.5, 1.5, 1.5, 8, 10, 11]
    with pytest.warns(tj.TreejitWarning, match="unseen"):  # only what an export can fold
        tree.predict(frame(["Pro\t"]))


@pytest.mark.filterwarnings("ignore:.*identifier")
def test_identifiers_keep_their_case():
    X = frame([f"{stem}{number}" for stem in ("aBc", "Abc") for number in range(10)])
    y = [0] * 10 + [1] * 10
    assert fit(X, y).predict(X["x"].add(" ").to_frame()).tolist() == y


def test_a_batch_of_booleans_matches_their_text():
    tree = fit(frame(["TRUE", "False", "maybe"]), [1, 0, 2])
    assert tree.predict(frame([True, False])).tolist() == [1, 0]


@pytest.mark.parametrize(
    "at_fit, later",
    [
        (["1", "2", "3", "4A"], [1, 2, 3]),
        (["1.0", "2.0", "3.0", "4.0"], [1, 2, 3]),
        (["01", "02", "03", "04"], [1.0, 2.0, 3.0]),
        (pd.Categorical([1, 2, 3, 4]), ["1", " 2", "3.0"]),
        ([1, "1", 2, "2", 3, "4"], ["1", 2, "3"]),
    ],
)
def test_a_code_is_one_level_as_a_number_and_as_text(at_fit, later):
    y = [int(str(code).lstrip("0")[0]) for code in at_fit]
    tree = fit(frame(at_fit), y)
    assert tree.get_n_leaves() == 4
    assert tree.predict(frame(later)).tolist() == [1, 2, 3]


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


def test_levels_look_alike_whatever_blank_parts_them():
    blanks = [character for character in map(chr, range(0x3001)) if character.isspace()]
    for blank in blanks:
        assert look_alikes(["North", "south", f"north{blank}"]) == [0, 2]
