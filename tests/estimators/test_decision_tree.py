import numpy as np
import pytest
import sklearn.tree
from sklearn.exceptions import NotFittedError

import treejit as tj
from tests.problems import fit, make_tree, random_problem
from tests.reference import as_numbers, rows_by_node


@pytest.mark.parametrize("seed", range(8))
def test_rows_descend_as_the_arrays_say(seed):
    X, y = random_problem(seed, "gini", n_rows=3_000)
    model = make_tree("gini").fit(X[:1_000], y[:1_000])
    columns = np.array([as_numbers(X[name]) for name in X])
    expected = np.zeros((len(X), model.tree_.node_count), int)
    for node, rows in rows_by_node(model._model.tree, columns, np.arange(len(X))).items():
        expected[rows, node] = 1
    np.testing.assert_array_equal(model.decision_path(X).toarray(), expected)
    leaves = model._model.tree.leaf_nodes[expected[:, model._model.tree.leaf_nodes].argmax(axis=1)]
    np.testing.assert_array_equal(model.apply(X), leaves)
    np.testing.assert_array_equal(model.predict_proba(X), model.tree_.value[leaves, 0])
    assert (model.predict(X) == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()


def test_threads_share_a_large_prediction(flights):
    X, delay = flights
    tree = tj.DecisionTreeRegressor(max_depth=9, n_jobs=3).fit(X.drop(columns="tailnum"), delay)
    assert tree.score(X, delay) > 0.8
    np.testing.assert_array_equal(tree.predict(X), tree.set_params(n_jobs=1).predict(X))


def test_raw_diamonds(diamonds):
    X, y = diamonds
    assert tj.DecisionTreeRegressor(max_depth=10).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.96


def test_importances_are_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)).astype(np.float32)
    y = X @ [3, 2, 1, 0] + rng.normal(size=500)
    ours, theirs = (m.DecisionTreeRegressor(max_depth=4).fit(X, y) for m in (tj, sklearn.tree))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_the_arrays_are_read_only(penguins):
    tree = fit(*penguins).tree_
    for name in ("feature", "threshold", "left", "right", "value", "impurity", "n_node_samples"):
        assert len(getattr(tree, name)) == tree.node_count
        with pytest.raises(ValueError, match="read-only"):
            getattr(tree, name)[0] = 0


def test_text(penguins):
    assert fit(*penguins, max_leaf_nodes=3).to_text().splitlines() == [
        "[0] species: 344 rows, Adelie (44%)",
        "├─ [1] flipper_length_mm <= 206.5 or missing: 215 rows, Adelie (70%)",
        "│  ├─ [3] bill_length_mm <= 43.35 or missing: 152 rows → Adelie (96%)",
        "│  └─ [4] bill_length_mm > 43.35: 63 rows → Chinstrap (92%)",
        "└─ [2] flipper_length_mm > 206.5: 129 rows → Gentoo (95%)",
    ]


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("criterion", "Gini", "did you mean 'gini'"),
        ("max_depth", 0, "an integer of at least 1 or None"),
        ("max_depth", 2.5, "not 2.5"),
        ("max_leaf_nodes", 1, "at least 2"),
        ("min_samples_leaf", 1.0, "between 0 and 1"),
        ("min_impurity_decrease", np.nan, "finite"),
        ("max_features", "auto", "'sqrt', 'log2'"),
        ("max_bins", 257, "from 2 to 256"),
        ("n_jobs", 0, "non-zero"),
        ("class_weight", {"Adelie": -1}, "non-negative"),
        ("categorical_features", ["Year"], "did you mean 'year'"),
        ("categorical_features", "year", "list of column names"),
    ],
)
def test_bad_parameters_are_named(penguins, name, value, message):
    with pytest.raises(ValueError, match=f"{name} .*{message}"):
        fit(*penguins, **{name: value})


def test_use_before_fit(estimator, penguins):
    with pytest.raises(NotFittedError, match="Call fit first"):
        estimator.predict(penguins[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_long_tables_are_routed_like_short_ones(dtype, order):
    """They take a shorter loop, until it meets a gap."""
    rng = np.random.default_rng(0)
    X = np.array(rng.normal(size=(5_000, 4)), dtype, order=order)
    X[3_000::7, 1], X[2_500, :2] = np.nan, [np.inf, -np.inf]
    tree = tj.DecisionTreeRegressor().fit(X, rng.normal(size=5_000))
    expected = np.concatenate([tree.apply(part) for part in np.split(X, 50)])
    np.testing.assert_array_equal(tree.apply(X), expected)
    assert len(set(expected)) == 5_000
