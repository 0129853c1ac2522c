import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import CRITERIA, fit, frame, make_tree, random_problem
from tests.reference import allowed_splits, as_numbers, is_unordered


def test_contributions_add_up_to_the_prediction(estimator, penguins):
    X, y = penguins[0].set_axis(range(1_000, 1_344)), penguins[1].factorize()[0]
    model = estimator.fit(X, y)
    sums = model.explain(X).groupby("row")["contribution"].sum()
    expected = (
        model.predict_proba(X).max(axis=1) if hasattr(model, "classes_") else model.predict(X)
    )
    np.testing.assert_allclose(sums[X.index], expected, atol=1e-12)
    assert model.explain(X[:0]).empty


def test_a_path_in_words(penguins):
    X, y = penguins
    path = fit(X, y, max_leaf_nodes=3).explain(X.iloc[[0]])
    assert path["node"].tolist() == [0, 1, 3]
    assert path["feature"].tolist() == [None, "flipper_length_mm", "bill_length_mm"]
    assert path["value"].tolist() == [None, 181.0, 39.1]
    assert path["condition"][2] == "bill_length_mm <= 43.35 or missing"
    assert set(path["class"]) == {"Adelie"}


def test_gaps_and_new_levels_are_marked():
    X = pd.DataFrame({"a": [0, 0, 1, 1, 1], "b": list("pqrrr")})
    tree = fit(X, [0, 1, 2, 2, 2])
    with pytest.warns(tj.TreejitWarning, match="unseen"):
        path = tree.explain(pd.DataFrame({"a": 0, "b": ["p", None, "new", "r"]}))
    assert path.query("step == 2")["note"].tolist() == [
        "",
        "missing",
        "unseen",
        "unseen at this node",
    ]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("node", [0, 2])
def test_splits_are_each_columns_best(criterion, node):
    X, y = random_problem(3, criterion)
    model = make_tree(criterion, min_samples_leaf=5, category_penalty=0).fit(X, y)
    rows = model.decision_path(X).toarray()[:, node] == 1
    columns, unordered = [as_numbers(X[n])[rows] for n in X], [is_unordered(X[n]) for n in X]
    naive = allowed_splits(columns, unordered, y[rows], np.ones(rows.sum()), criterion, 5)
    best = pd.DataFrame(naive).groupby("feature")["gain"].max() / rows.sum()
    table = model.splits(X, y, node)
    np.testing.assert_allclose(table["gain"], np.sort(best)[::-1], atol=1e-9)
    np.testing.assert_allclose(
        table["gain"], best[X.columns.get_indexer(table["feature"])], atol=1e-9
    )


def test_the_first_split_is_the_trees_own(flights):
    X, y = flights[0][["tailnum", "hour", "month"]][::30], flights[1][::30] > 15
    tree = fit(X, y, max_depth=1, category_penalty=2)
    table = tree.splits(X, y).set_index("feature")
    assert table["gain"].idxmax() == "tailnum"
    assert table.index[0] == "hour"
    assert table["condition"].iloc[0] == tree.rules()["rule"].iloc[0]
    with pytest.raises(ValueError, match="No row of X reaches node 2"):
        fit(frame([0, 1]), [0, 1]).splits(frame([0]), [0], node=2)
