"""What was observed at a node, beside what class weights or a constraint made of it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import treejit as tj
from tests.display.test_picture import words_of
from tests.problems import fit, frame, make_tree, random_problem, random_weights

DEFAULTS = frame([0] * 50 + [1] * 50), pd.Series([1] + [0] * 49 + [1] * 10 + [0] * 40, name="bad")


def naive_rates(paths, y, weights):
    """Each node's weight and class rates, from a (rows, nodes) matrix of the nodes passed."""
    counts = paths.T @ (pd.get_dummies(y).to_numpy() * weights[:, None])
    return counts.sum(axis=1), counts / counts.sum(axis=1, keepdims=True)


def assert_observes(tree, X, y, weights):
    sizes, rates = naive_rates(tree.decision_path(X), y, weights)
    rules = tree.rules()
    np.testing.assert_allclose(tree.tree_.observed[:, 0], rates, atol=1e-12)
    np.testing.assert_allclose(rules.filter(like="observed_rate_"), rates[rules.index], atol=1e-12)
    np.testing.assert_allclose(rules["observed_share"], sizes[rules.index] / sizes[0])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "model",
    [
        tj.DecisionTreeClassifier(class_weight="balanced"),
        tj.DecisionTreeClassifier(class_weight={1: 7.5}, ccp_alpha="cv"),
        tj.DecisionTreeClassifier(class_weight={1: 0.0}, max_depth=3),
        tj.DecisionTreeClassifier(class_weight={1: 3}, ccp_alpha=0.004, max_leaf_nodes=20),
        tj.DecisionTreeClassifier(),
        tj.OptimalTreeClassifier(max_depth=2, class_weight="balanced"),
    ],
    ids=repr,
)
def test_observed_rates_are_those_of_the_rows(model, seed):
    X, y = random_problem(seed, "gini", 200)
    y[:20], weights = np.arange(20) % 3, random_weights(np.random.default_rng(seed), 200)
    y = np.unique(y, return_inverse=True)[1]
    model.fit(X, y, weights)
    for tree in (model, model.prune(n_leaves=3), pickle.loads(pickle.dumps(model))):
        assert_observes(tree, X, y, np.ones(200) if weights is None else weights)


@pytest.mark.parametrize("max_samples", [None, 0.1])
@pytest.mark.parametrize("class_weight", [{"Chinstrap": 2.5}, "balanced_subsample"])
def test_a_forests_tree_observes_its_draw_without_class_weights(
    penguins, class_weight, max_samples
):
    X, y = penguins
    forest = tj.RandomForestClassifier(
        3, class_weight=class_weight, max_samples=max_samples, max_depth=3, random_state=0
    ).fit(X, y)
    oversampling = 1 + 1.5 * (y == "Chinstrap").to_numpy() * isinstance(class_weight, dict)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert_observes(tree, X, y, np.bincount(rows, minlength=len(X)) / oversampling)


@pytest.mark.parametrize("convert", [np.asarray, csr_matrix])
def test_trees_that_were_grown_in_parts(convert):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40_000, 4)).clip(0.0), rng.integers(0, 3, 40_000)
    tree = fit(convert(X), y, class_weight={0: 2}, min_samples_leaf=50, n_jobs=2)
    assert_observes(tree, X, y, np.ones(len(y)))


def test_trees_on_all_rows_and_of_several_outputs(penguins):
    X, y = penguins
    Y = pd.DataFrame({"species": y, "late": X.pop("year") > 2008})
    for tree in tj.ExtraTreesClassifier(2, class_weight="balanced", max_depth=3).fit(X, Y):
        for name in Y:
            assert_observes(tree.for_output(name), X, Y[name], np.ones(len(X)))
            own = tree.for_output(name).rules()["observed_rate"]
            assert tree.rules()[f"observed_rate_{name}"].equals(own)


def test_a_soft_tree_observes_the_rows_on_their_likeliest_paths(penguins):
    X, y = penguins
    soft = tj.SoftTreeClassifier(max_depth=1, class_weight="balanced", random_state=0).fit(X, y)
    steps = soft.explain(X).query("step == 1")
    rates = pd.crosstab(steps["node"].to_numpy(), y.to_numpy(), normalize="index")
    expected = [
        rates.loc[step.node, label]
        for step, label in zip(steps.itertuples(), steps["class"], strict=True)
    ]
    np.testing.assert_allclose(steps["observed"], expected)
    assert "weighted" in words_of(soft.plot())


def test_every_view_of_a_weighted_tree_has_both_rates():
    tree = fit(*DEFAULTS, class_weight="balanced")
    rules, weighted = tree.rules(*DEFAULTS), (10 / 11) / (10 / 11 + 40 / 89)
    assert rules.loc[2, ["rate", "rate_1"]].tolist() == pytest.approx([weighted] * 2)
    assert rules.loc[2, ["observed_rate", "held_out_rate"]].tolist() == pytest.approx([0.2] * 2)
    assert rules["share"][2] > rules["observed_share"][2] == 0.5
    for text in (tree.to_text(), tree.to_dot(), repr(tree.plot())):
        assert "1 (67% weighted, 20% observed with bad = 1)" in text
    for layout in ("diagram", "outline"):
        shown = words_of(tree.plot(layout=layout))
        assert all(part in shown for part in ("Observed share", "20%", "67%", "Weighted: "))
    steps = tree.explain(frame([1]))
    np.testing.assert_allclose(steps[["prediction", "observed"]], [[0.5, 0.11], [weighted, 0.2]])


def test_a_plain_tree_has_no_such_words():
    tree = fit(*DEFAULTS)
    shown = tree.to_text() + words_of(tree.plot()) + " ".join(tree.explain(frame([1])))
    assert "observed" not in shown.lower() and "weighted" not in shown.lower()


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error", "poisson"])
def test_a_clipped_leaf_keeps_its_prediction_and_shows_its_rows(criterion):
    X, y = random_problem(0, "squared_error", 400, categories=False)
    y = 1 * (y > 0) if criterion == "gini" else y - y.min()
    model = make_tree(criterion, monotonic_cst=[1, -1, 0, 0], min_samples_leaf=5).fit(X, y)
    rules, statistic = model.rules(), "median" if criterion == "absolute_error" else "mean"
    truth = pd.Series(y).groupby(model.apply(X)).agg(statistic)[rules.index]
    np.testing.assert_allclose(rules["rate" if criterion == "gini" else statistic], truth)
    answer = rules["rate_1" if criterion == "gini" else "prediction"]
    np.testing.assert_array_equal(answer, model.tree_.value[rules.index, 0, -1])
    is_clipped = ~np.isclose(answer, truth)
    lines = [line for line in model.to_text().splitlines() if "→" in line]
    assert ["constrained" in line for line in lines] == is_clipped.tolist()
    assert 0 < is_clipped.sum() < len(rules)
    assert "Constrained: " in words_of(model.plot())


@pytest.mark.parametrize("options", [{"class_weight": {True: 9}}, {"monotonic_cst": [1, 0]}, {}])
def test_a_forest_explains_what_its_leaves_observed(options):
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    y = rng.random(400) < 0.1 + 0.5 * np.sin(5 * X[:, 0]) ** 2
    forest = tj.RandomForestClassifier(5, max_depth=4, random_state=0, **options).fit(X, y)
    ends = forest.explain(X).groupby("row").last()
    assert ("observed" in ends) == bool(options)
    if options:
        rates = np.mean([tree.tree_.observed[tree.apply(X), 0, 1] for tree in forest], axis=0)
        np.testing.assert_allclose(ends["observed"], rates, atol=1e-12)
        assert not np.allclose(ends["prediction"], rates)
