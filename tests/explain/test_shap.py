import itertools
import math

import numpy as np
import pytest

import treejit as tj
from tests import reference
from tests.problems import answers, deep_problem, make_tree, random_problem


def worth(tree, row, known, node=0):
    """The expected value when only some features are known."""
    if tree.left[node] < 0:
        return tree.value[node, 0]
    children = tree.left[node], tree.right[node]
    if tree.feature[node] in known:
        is_left = reference.goes_left(tree, node, row[[tree.feature[node]]])[0]
        return worth(tree, row, known, children[int(not is_left)])
    return sum(tree.weight[c] / tree.weight[node] * worth(tree, row, known, c) for c in children)


def by_enumeration(tree, row):
    n, values = len(row), np.zeros((len(row), tree.value.shape[2]))
    sets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    worths = {known: worth(tree, row, known) for known in sets}
    for known, feature in itertools.product(sets, range(n)):
        if feature not in known:
            values[feature] += (
                (worths[known | {feature}] - worths[known]) / n / math.comb(n - 1, len(known))
            )
    return values


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("seed", range(4))
def test_values_are_shapleys_with_categories_and_gaps(criterion, seed):
    X, y = random_problem(seed, criterion, n_rows=150)
    model = make_tree(criterion, category_penalty=0).fit(X, y, np.random.default_rng(0).random(150))
    rows = np.column_stack([reference.as_numbers(X[name]) for name in X])[:5]
    expected = np.array([by_enumeration(model._model.tree, row) for row in rows])
    np.testing.assert_allclose(model.shap_values(X[:5]), expected.squeeze(), atol=1e-10)


@pytest.mark.parametrize("kind", [tj.RandomForestClassifier, tj.ExtraTreesRegressor])
def test_values_are_those_of_the_shap_package(kind):
    import shap

    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 14)).astype(np.float32)
    forest = kind(4, random_state=0).fit(X, np.digitize(X[:, :8].sum(axis=1), [-1, 1]))
    trees = [as_shap_tree(tree.tree_, len(forest)) for tree in forest]
    peer = shap.TreeExplainer(
        {"trees": trees, "input_dtype": np.float64, "internal_dtype": np.float64}
    )
    values = forest.shap_values(X[:50])
    np.testing.assert_allclose(values, peer.shap_values(X[:50].astype(float)), atol=1e-9)
    np.testing.assert_allclose(
        values.sum(1) + forest.expected_value_, answers(forest, X[:50]), atol=1e-9
    )


def as_shap_tree(tree, n_trees):
    return {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": tree.left,
        "features": tree.feature,
        "thresholds": tree.threshold,
        "values": tree.value[:, 0] / n_trees,
        "node_sample_weight": tree.weight.copy(),
    }


def test_a_very_deep_tree_and_a_lone_leaf(deep_tree):
    X = deep_problem()[0][::499]
    for tree in (deep_tree, deep_tree.prune(n_leaves=1)):
        total = tree.shap_values(X).sum(axis=1) + tree.expected_value_
        np.testing.assert_allclose(total, tree.predict_proba(X), atol=1e-8)
