"""Leaves that store only the classes which they hold."""

import pickle
import tracemalloc

import numpy as np
import pytest

import treejit as tj
from tests.problems import mixed_table, noisy_target, random_limits, random_weights
from tests.reference import assert_is_cart, assert_same_tree
from treejit.engine import grower
from treejit.model.state import restore, state_of


@pytest.fixture
def problem():
    X = mixed_table(rng := np.random.default_rng(0), 600)
    return X, noisy_target(rng, X, 25)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
@pytest.mark.parametrize("seed", range(4))
def test_every_node_has_the_best_split(criterion, seed):
    X = mixed_table(rng := np.random.default_rng(seed), 150, categories=False)
    y, weights = noisy_target(rng, X, 12), random_weights(rng, 150)
    limits = random_limits(rng) if seed else {}
    model = tj.DecisionTreeClassifier(criterion=criterion, **limits).fit(X, y, weights)
    assert model._model.tree.leaf_classes
    assert_is_cart(model, X, y, weights)


@pytest.mark.parametrize("n_classes", [70, 150])
@pytest.mark.parametrize("seed", range(4))
def test_entropy_by_running_terms_has_the_best_split(n_classes, seed):
    X = mixed_table(rng := np.random.default_rng(seed), 150, categories=False)
    y, weights = rng.permutation(150) % n_classes, random_weights(rng, 150)
    model = tj.DecisionTreeClassifier(criterion="entropy", **(random_limits(rng) if seed else {}))
    assert_is_cart(model.fit(X, y, weights), X, y, weights)


def test_a_forest_by_running_terms_has_the_single_tree(problem):
    X, y = problem[0], noisy_target(np.random.default_rng(0), problem[0], 100)
    options = {"criterion": "entropy", "max_features": None, "min_samples_split": 2}
    forest = tj.RandomForestClassifier(3, bootstrap=False, **options).fit(X, y)
    assert_same_tree(
        forest[0], tj.DecisionTreeClassifier(**options).fit(X, y), draws_gap_sides=True
    )


@pytest.mark.parametrize(
    "limits", [{}, {"max_leaf_nodes": 90}, {"class_weight": "balanced_subsample"}]
)
def test_the_forest_is_the_one_with_dense_values(monkeypatch, problem, limits):
    options = {"n_estimators": 30, "oob_score": True, "random_state": 0, **limits}
    sparse = tj.RandomForestClassifier(**options).fit(*problem)
    monkeypatch.setattr(grower, "MOST_DENSE_CLASSES", 100)
    dense = tj.RandomForestClassifier(**options).fit(*problem)
    np.testing.assert_allclose(sparse.predict_proba(problem[0]), dense.predict_proba(problem[0]))
    np.testing.assert_allclose(sparse.oob_decision_function_, dense.oob_decision_function_)
    for first, second in zip(sparse, dense, strict=True):
        assert first._model.tree.leaf_classes and not second._model.tree.leaf_classes
        assert_same_tree(first, second, rtol=1e-13 * ("class_weight" in limits))
        np.testing.assert_array_equal(first.predict(problem[0]), second.predict(problem[0]))


def test_dense_and_sparse_trees_share_a_forest_and_its_file(problem, tmp_path):
    forest = tj.RandomForestClassifier(3, random_state=0).fit(*problem)
    forest.estimators_ = [forest[0], tj.OptimalTreeClassifier(max_depth=1).fit(*problem), forest[2]]
    expected = np.mean([tree.predict_proba(problem[0]) for tree in forest], axis=0)
    forest.save(tmp_path / "forest.tj")
    for copy in forest, tj.load(tmp_path / "forest.tj"), pickle.loads(pickle.dumps(forest)):
        assert [bool(tree._model.tree.leaf_classes) for tree in copy] == [True, False, True]
        np.testing.assert_allclose(copy.predict_proba(problem[0]), expected, atol=1e-14)
        np.testing.assert_array_equal(copy[2].tree_.value, forest[2].tree_.value)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("classes", 25, "class is unknown"),
        ("classes", -1, "class is unknown"),
        ("weights", np.nan, "impossible"),
        ("lengths", 1, "a split holds some"),
    ],
)
def test_impossible_leaves_are_refused(problem, name, value, message):
    state = state_of(tj.DecisionTreeClassifier().fit(*problem)._model)
    state["trees"][0]["leaf_classes"][name][0] = value
    with pytest.raises(ValueError, match=message):
        restore(state)


def test_memory_follows_the_leaves(tmp_path):
    X, y = np.random.default_rng(0).random((6_000, 3)), np.arange(6_000) % 2_000
    tj.DecisionTreeClassifier().fit(X[:3_000], y[:3_000] % 20).predict(X)  # compiles
    tracemalloc.start()
    model = tj.DecisionTreeClassifier(n_jobs=1).fit(X, y)
    model.save(tmp_path / "tree.tj")
    assert (tj.load(tmp_path / "tree.tj").predict(X) == y).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.tree_.node_count * 2_000 * 8 / 2


@pytest.fixture(scope="module")
def many_classes():
    X, y = np.random.default_rng(0).random((4_000, 3)), np.arange(4_000) // 2
    X[:, 0] += y
    return tj.DecisionTreeClassifier().fit(X, y), X, y


@pytest.mark.parametrize(
    "read",
    [
        lambda tree, X, y: tree.to_text(max_depth=2),
        lambda tree, X, y: tree.plot(row=X[0], held_out=(X, y)).to_svg(),
        lambda tree, X, y: tree.explain(X[:2]),
        lambda tree, X, y: tree.prune(n_leaves=1_500, redundant=True).predict(X),
        lambda tree, X, y: tree.prune(X, y),
        lambda tree, X, y: tree.what_if(X[0], 7),
        lambda tree, X, y: tree.drift(X, y),
        lambda tree, X, y: tree.refit(X, y),
    ],
)
def test_reading_needs_no_table_of_all_nodes_and_classes(many_classes, read):
    tree, X, y = many_classes
    read(tj.DecisionTreeClassifier().fit(X[:40], y[:40]), X[:40], y[:40])  # compiles
    tracemalloc.start()
    read(tree, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tree.tree_.node_count * 2_000 * 8 / 2


def test_values_at_some_nodes_are_those_of_the_whole_table(problem, monkeypatch):
    monkeypatch.setattr("treejit.model.tree._CELLS_AT_A_TIME", 300)
    model, rng = tj.DecisionTreeClassifier().fit(*problem), np.random.default_rng(0)
    tree = model._model.tree
    nodes, classes = rng.integers(tree.node_count, size=500), rng.integers(9, size=500)
    np.testing.assert_allclose(tree.value_at(nodes), tree.value[nodes], rtol=1e-14)
    np.testing.assert_allclose(tree.value_of(nodes, classes), tree.value[nodes, 0, classes])
    pruned = model.prune(nodes=np.flatnonzero(tree.depth == 3))._model.tree
    np.testing.assert_allclose(pruned.value, tree.value[: pruned.node_count], rtol=1e-14)


def test_a_class_for_each_row_gives_the_chain_that_the_tie_rule_asks_for():
    X = np.random.default_rng(0).random((1_000, 3))
    model = tj.DecisionTreeClassifier().fit(X, np.arange(1_000))
    assert (model.get_depth(), model._model.tree.used_features) == (999, [0])
    assert (model.tree_.n_rows[1::2] == 1).all()
