import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests import reference
from tests.problems import CRITERIA, make_tree
from treejit._jit import kernel
from treejit.engine.criteria import CRITERIA as CODES
from treejit.engine.criteria.criterion import level_penalty
from treejit.engine.search import Search


def level_problem(rng, n_levels, n_classes, n_rows):
    codes = rng.integers(0, n_levels, n_rows)
    shares = rng.dirichlet(np.ones(n_classes), n_levels).cumsum(axis=1)
    X = pd.DataFrame({"level": pd.Categorical(codes)})
    return X, (rng.random((n_rows, 1)) > shares[codes]).sum(axis=1)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("n_classes", "min_rows"), [(2, 1), (2, 140), (4, 1)])
def test_twelve_levels_get_the_best_subset(criterion, n_classes, min_rows):
    X, y = level_problem(np.random.default_rng(n_classes), 12, n_classes, 300)
    model = make_tree(criterion, max_depth=1, min_samples_leaf=min_rows, category_penalty=0)
    reference.assert_is_cart(model.fit(X, y), X, y)


@pytest.mark.parametrize("seed", range(2))
def test_the_heuristic_for_many_levels_comes_close(seed):
    X, y = level_problem(np.random.default_rng(seed), 14, 5, 400)
    tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)._model.tree
    columns = [reference.as_numbers(X["level"])]
    best = max(s.gain for s in reference.allowed_splits(columns, [True], y, np.ones(400), "gini"))
    assert 400 * (tree.cost[0] - tree.cost[1:].sum()) >= 0.97 * best


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_penalty_prefers_a_real_signal_to_many_meaningless_levels(criterion):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": pd.Categorical(rng.integers(0, 300, 1_200)), "x": rng.random(1_200)})
    y = (rng.random(1_200) < np.where(X["x"] > 0.5, 0.68, 0.32)).astype(int)
    roots = [make_tree(criterion, category_penalty=p).fit(X, y).tree_.feature[0] for p in (0, 2)]
    assert roots == [0, 1]
    assert make_tree(criterion, category_penalty=1e6).fit(X[["noise"]], y).get_n_leaves() > 1


@kernel
def _chance_gain(search, n_levels):
    return level_penalty(search, n_levels, 1.0)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
@pytest.mark.parametrize("sizes", [(300, 300), (360, 240), (220, 200, 180)])
def test_the_charge_is_what_a_shuffled_level_gains(criterion, sizes):
    rng, y, n_levels = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes), 20
    whole, gains = reference.cost(y, np.ones(600), criterion), []
    for _ in range(60):
        parts = rng.permutation(y).reshape(n_levels, -1)
        gains.append(whole - sum(reference.cost(p, np.ones(len(p)), criterion) for p in parts))
    search = Search.empty(CODES[criterion], 2 + len(sizes))
    search.total[:], search.node["cost"] = (600, 600, *sizes), whole
    charge = _chance_gain(search, n_levels)
    assert charge == pytest.approx(np.mean(gains) / (n_levels - 1), rel=0.25)


def test_a_level_that_a_node_never_saw_goes_with_most_of_its_levels():
    X = pd.DataFrame(
        {"x": [0] * 5 + [1] * 5, "c": ["a", "a", "a", "b", None] + ["z", "a"] * 2 + ["b"]}
    )
    tree = tj.DecisionTreeRegressor().fit(X, [0, 0, 0, 1, 1] + [50] * 5)
    assert tree.predict(pd.DataFrame({"x": 0, "c": ["a", "b", None, "z"]})).tolist() == [0, 1, 1, 0]


def test_ordered_levels_split_in_their_order():
    grades = pd.Categorical(["low", "mid", "high"] * 2, ["low", "mid", "high"], ordered=True)
    y = [0, 1, 0] * 2
    assert tj.DecisionTreeClassifier().fit(pd.DataFrame({"g": grades}), y).get_n_leaves() == 3
    assert tj.DecisionTreeClassifier().fit(pd.DataFrame({"g": list(grades)}), y).get_n_leaves() == 2


@pytest.mark.parametrize("named", [["zip"], [1], [-1], [False, True], np.array([False, True])])
def test_numbers_can_be_declared_categories(named):
    X = pd.DataFrame({"x": 0.0, "zip": [10, 20, 30, 40]})
    tree = tj.DecisionTreeClassifier(max_depth=1, categorical_features=named).fit(X, [0, 1, 0, 1])
    assert tree.predict(X.astype(float)).tolist() == [0, 1, 0, 1]
