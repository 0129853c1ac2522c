"""Coded rows, the reading of a lone row and unread columns change no prediction."""

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import random_problem
from tests.reference import as_numbers, rows_by_node
from treejit.model.predictor import Predictor


def naive_leaves(tree, columns):
    leaves = np.empty(columns.shape[1], int)
    for node, rows in rows_by_node(tree, columns, np.arange(len(leaves))).items():
        leaves[rows] = node if tree.left[node] < 0 else leaves[rows]
    return leaves


@pytest.fixture
def coded_forms(monkeypatch):
    """What each of a forest's predictions went by: its coded trees, or None for packed ones."""
    forms = []
    coded_for = Predictor.coded_for

    def recorded(*args):
        forms.append(coded_for(*args))
        return forms[-1]

    monkeypatch.setattr(Predictor, "coded_for", recorded)
    return forms


def tables(rng, n_rows):
    plain = rng.normal(size=(n_rows, 5))
    yield "plain", plain
    yield "float32", plain.astype(np.float32)
    yield "equal in float32", 1.0 + plain * 1e-9
    yield "past float32", plain * [1e300, 1e-300, 1e39, 1.0, 1e-46]
    yield "a few gaps", np.where(rng.random(plain.shape) < 0.02, np.nan, plain)
    yield "many gaps", np.where(rng.random(plain.shape) < 0.5, np.nan, plain)
    yield "infinite", np.where(abs(plain) > 1.5, plain * np.inf, plain)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("name", "X"),
    dict(tables(np.random.default_rng(0), 5_000)).items(),
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_large_tables_descend_as_the_arrays_say(name, X, order, coded_forms):
    X, y = np.array(X, order=order), np.random.default_rng(1).normal(size=400)
    forest = tj.RandomForestRegressor(8, min_samples_split=2, random_state=0).fit(X[:400], y)
    for i, node in enumerate(
        forest[0]._model.tree.split_nodes[:200]
    ):  # rows that lie just on a threshold
        X[-1 - i, forest[0].tree_.feature[node]] = forest[0].tree_.threshold[node]
    leaves = [naive_leaves(member._model.tree, X.T.astype(float)) for member in forest]
    np.testing.assert_array_equal(forest[0].apply(X), leaves[0])
    np.testing.assert_array_equal(forest.apply(X).T, leaves)
    votes = [member.tree_.value[own, 0, 0] for member, own in zip(forest, leaves, strict=True)]
    np.testing.assert_array_equal(forest.predict(X), sum(votes) / 8)
    assert coded_forms[-1] is not None


def test_a_forest_with_subset_splits_on_a_large_table(coded_forms):
    X, y = random_problem(0, "squared_error", n_rows=3_000)
    forest = tj.RandomForestRegressor(6, random_state=0).fit(X, y)
    columns = np.array([as_numbers(X[name]) for name in X])
    votes = [t._model.tree.value[naive_leaves(t._model.tree, columns), 0, 0] for t in forest]
    assert any(len(t.tree_.levels) for t in forest)
    np.testing.assert_array_equal(forest.predict(X), sum(votes) / 6)
    assert coded_forms[-1] is not None


@pytest.mark.parametrize("n_levels", [3, 14, 15, 16, 31, 49, 50, 51, 52, 200, 510, 511])
@pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
def test_levels_gaps_and_unseen_levels_go_one_way_in_coded_and_packed_trees(n_levels, coded_forms):
    rng = np.random.default_rng(n_levels)
    names = np.array([f"level {i:03}" for i in range(n_levels + 2)], object)

    def table(n_known):
        codes = rng.permutation(3_000) % n_known
        X = pd.DataFrame({"level": names[codes], "few": rng.choice(list("abc"), len(codes))})
        X["x"] = rng.normal(size=len(X))
        y = np.sin(codes**2) + X["x"] * (X["few"] == "b")
        return X.mask(rng.random(X.shape) < 0.05), y

    forest = tj.RandomForestRegressor(8, min_samples_split=2, category_penalty=0, random_state=0)
    forest.fit(*table(n_levels))
    X, _ = table(n_levels + 2)
    found = forest.predict(X)
    assert (coded_forms[-1] is not None) == (n_levels <= 510)
    votes = [t._model.tree.value[t.apply(X), 0, 0] for t in forest]
    np.testing.assert_array_equal(found, sum(votes) / 8)


def test_a_feature_may_have_more_thresholds_than_one_code_counts(coded_forms):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 1))
    X[::50] = np.nan
    forest = tj.ExtraTreesRegressor(3, min_samples_split=2, random_state=0)
    forest.fit(X, rng.normal(size=len(X)))
    found = forest.predict(X)
    assert len(coded_forms[-1].slots) == 3
    votes = [t._model.tree.value[t.apply(X), 0, 0] for t in forest]
    np.testing.assert_array_equal(found, sum(votes) / 3)


def test_a_forest_with_no_split_predicts_a_large_table():
    X = np.random.default_rng(0).normal(size=(2_000, 2))
    forest = tj.RandomForestRegressor(4).fit(X, np.full(len(X), 2.5))
    np.testing.assert_array_equal(forest.predict(X), 2.5)


@pytest.mark.parametrize("only_numbers", [False, True])
@pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
def test_a_lone_row_is_read_as_it_is_among_others(only_numbers):
    rng = np.random.default_rng(0)
    n_rows = 400
    X = pd.DataFrame(
        {
            "single": rng.normal(size=n_rows).astype(np.float32),
            "small": rng.integers(9, size=n_rows).astype(np.int8),
            "codes": pd.Categorical(rng.integers(4, size=n_rows)),
            "flag": rng.random(n_rows) < 0.5,
            "nullable": pd.array(rng.choice([1, 2, None], n_rows), "Int64"),
            "text": rng.choice(["Red", "green", "blue", None], n_rows),
            "digits": rng.choice(["1.5", "20", "3"], n_rows),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows), ["S", "M", "L"], True),
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
        }
    )
    if only_numbers:
        X = X[["single", "small", "codes"]]
    forest = tj.RandomForestRegressor(8, min_samples_split=2, random_state=0)
    forest.fit(X, rng.normal(size=n_rows))
    new = X[:12].assign(unused=1j)
    if not only_numbers:
        new["text"] = ["Red", " red", "GREEN", "purple", None, ""] * 2
    alone = [forest.predict(new[i : i + 1])[0] for i in range(len(new))]
    np.testing.assert_array_equal(alone, forest.predict(new))


@pytest.mark.parametrize("kind", [tj.DecisionTreeClassifier, tj.RandomForestClassifier])
def test_columns_that_no_split_uses_must_be_present_but_are_not_read(kind):
    X = pd.DataFrame({"idle": 1.0, "note": "same", "x": np.arange(40.0)})
    model = kind().fit(X, y := X["x"] > 19)
    changed = X.assign(idle="text", note=[["a list"]] * 40)
    np.testing.assert_array_equal(model.predict_proba(changed), model.predict_proba(X))
    assert model.score(changed, y) == model.score(X, y)
    np.testing.assert_array_equal(model.shap_values(changed), model.shap_values(X))
    pd.testing.assert_frame_equal(model.explain(changed), model.explain(X))
    with pytest.raises(ValueError, match="lacks 1 column seen at fit: 'idle'"):
        model.predict(X.drop(columns="idle"))
    with pytest.raises(ValueError, match="'x' held numbers at fit"):
        model.predict(X.assign(x="text"))


@pytest.mark.parametrize("n_classes", [0, 2, 700])
def test_importances_are_those_of_shuffling_and_predicting_in_full(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_100, 30))
    y = (X[:, 0] + X[:, 1]).argsort().argsort() * n_classes // len(X) if n_classes else X[:, 0]
    kind = tj.RandomForestClassifier if n_classes else tj.RandomForestRegressor
    forest = kind(6, max_depth=3, max_features=3, random_state=0).fit(X, y)
    answer, truth = (
        (forest.predict_proba, np.eye(n_classes)[y]) if n_classes else (forest.predict, y)
    )
    rng, expected = np.random.default_rng(5), []
    for feature in range(X.shape[1]):
        shuffled = X.copy()
        shuffled[:, feature] = X[rng.permutation(len(X)), feature]
        expected.append(((answer(shuffled) - truth) ** 2 - (answer(X) - truth) ** 2).sum())
    table = forest.importances(X, y, n_repeats=1, random_state=5, oob=False)
    found = table.loc[[f"x{i}" for i in range(30)], "permutation_mean"]
    np.testing.assert_allclose(
        found * ((truth - truth.mean(axis=0)) ** 2).sum(), expected, atol=1e-9
    )
