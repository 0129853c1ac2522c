"""Whatever chooses a model minimises its `costs`, in which `class_weight` never counts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import treejit as tj
from tests.display.test_picture import words_of
from tests.problems import fit, frame

COSTS = {("fraud", "ok"): 30}


def mean_cost(model, X, y, costs=COSTS, weights=None):
    pairs = zip(y, model.predict(X).tolist(), strict=True)
    return np.average([costs.get((a, b), float(a != b)) for a, b in pairs], weights=weights)


def payments(seed, n_rows):
    """No row is likelier to be fraud than not, but those with a high x are worth stopping."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "noise": rng.normal(size=n_rows)})
    return X, np.where(rng.random(n_rows) < np.where(X["x"] > 1, 0.2, 0.01), "fraud", "ok")


def three_groups():
    """Fraud is 1%, 5% and 20% of them, so the last two are worth stopping."""
    X = frame(np.repeat([0, 1, 2], 400))
    return X, np.where(np.arange(1_200) % 400 < np.repeat([4, 20, 80], 400), "fraud", "ok")


@pytest.mark.parametrize(
    "model",
    [
        tj.DecisionTreeClassifier(class_weight="balanced"),
        tj.DecisionTreeClassifier(class_weight={"ok": 20}, monotonic_cst=[-1]),
        tj.DecisionTreeClassifier(class_weight="balanced", ccp_alpha="1se"),
        tj.OptimalTreeClassifier(class_weight="balanced"),
        tj.RandomForestClassifier(30, class_weight="balanced", random_state=0),
        tj.RandomForestClassifier(30, class_weight="balanced_subsample", random_state=0),
        tj.ExtraTreesClassifier(3, class_weight="balanced", random_state=0),
        tj.SoftTreeClassifier(max_depth=2, class_weight="balanced", random_state=0),
    ],
    ids=repr,
)
def test_class_weights_are_undone_in_the_decision(model):
    X, y = three_groups()
    model = clone(model).set_params(costs=COSTS).fit(X, y)
    groups, least = frame([0, 1, 2]), (4 * 30 + 380 + 320) / 1_200
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.predict(groups).tolist() == ["ok", "fraud", "fraud"]
    assert model.score(X, y) == pytest.approx(-least)
    if hasattr(model, "rules"):
        leaves = model.apply(groups)
        assert model.rules().loc[leaves, "prediction"].tolist() == ["ok", "fraud", "fraud"]
        assert model.to_text().count("→ ok") == model.plot().to_svg().count("→ ok") == 1
        assert model.what_if({"x": 2}, "ok")["suggestion"].tolist() == [0]
        assert model.prune(X, y).score(X, y) == pytest.approx(-least)


def test_the_probabilities_keep_their_class_weights():
    X, y = three_groups()
    plain, costed = (fit(X, y, class_weight="balanced", costs=costs) for costs in (None, COSTS))
    np.testing.assert_array_equal(plain.predict_proba(X), costed.predict_proba(X))


def test_a_fully_grown_forest_decides_about_as_well_with_class_weights_as_without():
    shared = {"costs": COSTS, "min_samples_split": 2, "oob_score": True, "random_state": 0}
    forests = [tj.RandomForestClassifier(40, class_weight=x, **shared) for x in (None, "balanced")]
    new = payments(1, 10_000)
    plain, weighted = (mean_cost(forest.fit(*payments(0, 3_000)), *new) for forest in forests)
    assert weighted < 1.1 * plain
    assert -forests[1].oob_score_ == pytest.approx(weighted, rel=0.25)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("rule", ["cv", "1se"])
def test_cross_validation_goes_by_cost(rule, class_weight):
    X, y = payments(0, 2_000)
    train, test = np.arange(1_400), np.arange(1_400, 2_000)
    tree = tj.DecisionTreeClassifier(costs=COSTS, class_weight=class_weight)
    sized = clone(tree).set_params(ccp_alpha=rule, cv=[(train, test)]).fit(X, y)
    root = clone(tree).fit(X[:1_400], y[:1_400]).prune(nodes=0)
    assert sized.cv_results_["mean_loss"].iloc[-1] == pytest.approx(
        mean_cost(root, X[1_400:], y[1_400:])
    )
    new = payments(1, 10_000)
    assert mean_cost(sized, *new) < 1.1 * mean_cost(fit(X, y, max_depth=1, costs=COSTS), *new)
    assert tj.plot_pruning(sized).get_ylabel() == "mean cost"


def test_a_search_goes_by_cost():
    tree = tj.DecisionTreeClassifier(costs=COSTS)
    search = GridSearchCV(tree, {"max_depth": [None, 1]}).fit(*payments(0, 2_000))
    assert search.best_params_ == {"max_depth": 1} and search.best_score_ < 0


def subtrees(tree, node=0):
    """Every way to end the tree under a node, as lists of the nodes that become leaves."""
    yield [node]
    if (left := tree.left[node]) >= 0:
        yield from (a + b for a in subtrees(tree, left) for b in subtrees(tree, left + 1))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_pruning_to_a_size_keeps_the_cheapest_subtree(class_weight):
    X, y = payments(2, 300)
    tree = fit(X, y, max_leaf_nodes=9, costs=COSTS, class_weight=class_weight)
    costs = [(len(x), mean_cost(tree.prune(nodes=x), X, y)) for x in subtrees(tree.tree_)]
    for size in range(1, 10):
        pruned = tree.prune(n_leaves=size)
        least = min(cost for n_leaves, cost in costs if n_leaves == size)
        assert (pruned.get_n_leaves(), mean_cost(pruned, X, y)) == (size, pytest.approx(least))


def least_cost(values, charges, depth, price, min_rows):
    """Of any tree. `charges` holds each row's weighted cost of each decision."""
    least = charges.sum(axis=0).min() + price
    for column in values.T if depth else ():
        for cut in np.unique(column)[:-1]:
            sides = column <= cut, column > cut
            if min(map(np.count_nonzero, sides)) >= min_rows:
                below = (
                    least_cost(values[x], charges[x], depth - 1, price, min_rows) for x in sides
                )
                least = min(least, sum(below))
    return least


@pytest.mark.parametrize("seed", range(18))
def test_an_optimal_tree_is_the_cheapest_of_all(seed):
    rng = np.random.default_rng(seed)
    n_classes, depth = 2 + seed % 3, 1 + seed // 6
    X, y = rng.integers(0, 9 - 2 * depth, (50, 3)), rng.permutation(50) % n_classes
    matrix = rng.integers(-2, 9, (n_classes, n_classes))
    costs = {pair: int(cost) for pair, cost in np.ndenumerate(matrix)}
    weights, alpha, min_rows = rng.random(50) + 0.1, rng.choice([0, 0.05]), rng.choice([1, 4])
    tree = tj.OptimalTreeClassifier(
        max_depth=depth,
        costs=costs,
        ccp_alpha=alpha,
        min_samples_leaf=min_rows,
        class_weight={0: 7.0} if seed % 2 else None,
    ).fit(X, y, weights)
    least = least_cost(X, matrix[y] * (weights / weights.sum())[:, None], depth, alpha, min_rows)
    found = mean_cost(tree, X, y, costs, weights) + alpha * tree.get_n_leaves()
    assert tree.is_optimal_
    assert [found, tree.objective_] == pytest.approx([least, least])


@pytest.mark.parametrize(
    "edit",
    [
        lambda tree, X, y: tree.grow(X, y, 0),
        lambda tree, X, y: tree.refit(X, y),
        lambda tree, X, y: tree.round_thresholds(X, y),
        lambda tree, X, y: tree.split_node(X, y, on="x", at=0.5),
        lambda tree, X, y: tree.prune(X, y),
    ],
)
def test_an_edit_follows_the_costs_that_are_now_set(edit):
    X, y = three_groups()
    edited = edit(fit(X, y).set_params(costs=COSTS, pos_label="ok"), X, y)
    assert edited.predict(frame([0, 1, 2])).tolist() == ["ok", "fraud", "fraud"]
    assert set(edited.explain(X[:1])["class"]) == {"ok"}


def test_rounding_gives_up_no_saving():
    """A threshold of 100 gains as much, but lets one dear row through."""
    X = frame(np.arange(200.0))
    y = np.where((X["x"] > 100) | (X["x"] == 98), "fraud", "ok")
    costs = {("fraud", "ok"): 500}
    tree = tj.DecisionTreeClassifier().split_node(X, y, on="x", at=97.5, by_hand=False)
    assert tree.round_thresholds(X, y).tree_.threshold[0] == 100
    assert tree.round_thresholds(X, y, to={"x": 10}).tree_.threshold[0] == 100
    tree.set_params(costs=costs)
    assert 97 <= tree.round_thresholds(X, y).tree_.threshold[0] < 98
    assert tree.round_thresholds(X, y, to={"x": 10}).tree_.threshold[0] == 90


@pytest.mark.parametrize("costs", [None, COSTS])
def test_a_picture_says_whether_decisions_follow_the_class_weights(costs):
    tree = tj.DecisionTreeClassifier(max_depth=1, class_weight="balanced", costs=costs)
    shown = words_of(tree.fit(*payments(0, 500)).plot())
    assert ("Predictions follow it" in shown) == (costs is None)
    assert ("Decisions follow the costs" in shown) == (costs is not None)
