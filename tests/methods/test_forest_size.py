"""`min_samples_split="auto"`, and the sides that a forest draws for gaps that it never met."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone

import treejit as tj
from tests.problems import mixed_table, noisy_target
from tests.reference import assert_same_tree
from treejit.data import Dataset
from treejit.methods.forest import growing, sizing

Classifier, Regressor = tj.RandomForestClassifier, tj.RandomForestRegressor


def noisy_problem(n_rows=600, seed=0):
    """A step of height 1 under noise, which large leaves suit."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return X, (X["a"] > 0).to_numpy() + rng.normal(size=n_rows)


def assert_same_forest(first, second):
    for ours, theirs in zip(first.estimators_, second.estimators_, strict=True):
        assert_same_tree(ours, theirs)
        np.testing.assert_allclose(ours.tree_.observed, theirs.tree_.observed, rtol=1e-14)


@pytest.mark.parametrize("n_classes", [0, 2, 3, 12])
@pytest.mark.parametrize("votes_at_a_time", [1, 2**20])
def test_the_losses_are_those_of_forests_that_were_grown_to_each_size(
    monkeypatch, n_classes, votes_at_a_time
):
    monkeypatch.setattr(sizing, "_VOTES_AT_A_TIME", votes_at_a_time)
    rng = np.random.default_rng(n_classes)
    X = mixed_table(rng, 200)
    y = noisy_target(rng, X, n_classes)
    kind = Classifier if n_classes else Regressor
    truth = np.eye(n_classes)[y.astype(int)] if n_classes else y[:, None]
    weights = rng.random(200)
    sizes = np.array([2, 4, 8, 16])
    forests = [kind(16, min_samples_split=int(size), random_state=0).fit(X, y) for size in sizes]
    is_left_out = np.array([~np.isin(range(200), rows) for rows in forests[0].estimators_samples_])

    expected = np.zeros(len(sizes))
    for place, forest in enumerate(forests):
        votes = np.array([tree.tree_.value[tree.apply(X), 0] for tree in forest])
        for row, trees in enumerate(map(np.flatnonzero, is_left_out.T)):
            halves = trees[trees < 8], trees[trees >= 8]
            if all(map(len, halves)):
                mean = votes[trees, row].mean(axis=0)
                variance = sum(len(x) * (votes[x, row].mean(axis=0) - mean) ** 2 for x in halves)
                losses = (mean - truth[row]) ** 2 - variance * (1 / len(trees) - 1 / 100)
                expected[place] += weights[row] * losses.sum()

    model = forests[0]._model
    data = Dataset(forests[0]._read_used(X), y.astype(float), None, n_classes)
    rows = sizing.JudgedRows(data, is_left_out)
    found = sizing._PilotVotes(model, model.leaves.loss, len(sizes), rows)
    totals = found.total_losses(weights)
    np.testing.assert_allclose(totals / totals[0], expected / expected[0], rtol=1e-9)


def test_noise_gets_large_leaves_and_a_clean_signal_small_ones():
    X, y = noisy_problem(1_200)
    for kind in Regressor, tj.ExtraTreesRegressor:
        sized = kind(20, random_state=0).fit(X[:600], y[:600])
        full = kind(20, min_samples_split=2, random_state=0).fit(X[:600], y[:600])
        assert sized.min_samples_split_ >= 16 and full.min_samples_split_ == 2
        assert sized.score(X[600:], y[600:]) > full.score(X[600:], y[600:]) + 0.02
        assert kind(1, random_state=0).fit(X, X["a"] * X["b"]).min_samples_split_ <= 4


def test_a_poisson_forest_is_not_misled_by_rates_near_zero():
    X, _ = noisy_problem(3_000)
    y = np.random.default_rng(1).poisson(np.exp(np.sin(2 * X["a"])))
    assert Regressor(1, criterion="poisson", random_state=0).fit(X, y).min_samples_split_ >= 32


def test_a_size_at_which_a_criterions_loss_is_infinite_is_passed_over():
    X, _ = noisy_problem()
    y = np.random.default_rng(1).poisson(0.3, len(X))
    counts = tj.Criterion(
        statistics=lambda y: y,
        cost=lambda weight, sums: -(sums[0] ** 2) / weight,
        value=lambda weight, sums: sums[0] / weight,
        loss=lambda weight, sums, value: weight * value - sums[0] * np.log(value),
    )
    assert Regressor(2, criterion=counts, random_state=0).fit(X, y).min_samples_split_ >= 8


def test_a_criterion_without_a_loss_is_sized_only_if_it_predicts_y():
    functions = lambda y: y, lambda w, sums: -(sums[0] ** 2) / w, lambda w, sums: sums[0] / w
    sizes = []
    for predicts in "mean", "level":
        criterion = tj.Criterion(*functions, predicts=predicts)
        forest = Regressor(2, criterion=criterion, random_state=0).fit(*noisy_problem())
        sizes.append(forest.min_samples_split_)
    assert sizes[0] >= 8 and sizes[1] == 2


#: A forest, what it makes of a noisy number as its y, and the names of its arguments to `fit`.
CASES = {
    "numbers": (Regressor(), lambda y: y, ""),
    "huge numbers": (Regressor(), lambda y: 1e200 * y, ""),
    "weights": (Regressor(), lambda y: y, "sample_weight"),
    "groups": (Regressor(), lambda y: y, "sample_weight groups"),
    "two outputs": (Regressor(), lambda y: np.c_[y, y**2], ""),
    "medians": (Regressor(criterion="absolute_error"), lambda y: y, ""),
    "counts": (Regressor(criterion="poisson"), lambda y: np.maximum(y, 0) // 1, ""),
    "constrained": (Regressor(monotonic_cst={"a": 1}, keep_targets=True), lambda y: y, ""),
    "own criterion": (Regressor(criterion=tj.criteria.tweedie(1.5)), lambda y: abs(y) // 1, ""),
    "sparse": (Regressor(max_samples=0.5), lambda y: y, ""),
    "extra trees": (tj.ExtraTreesClassifier(), lambda y: y > 1, "sample_weight"),
    "two labels": (Classifier(), lambda y: np.c_[y > 0, y > 1], ""),
    "balanced": (Classifier(class_weight="balanced_subsample"), lambda y: y > 1, ""),
    "costs": (Classifier(costs={(1, 0): 2}, class_weight="balanced"), lambda y: 1 * (y > 1), ""),
    "many classes": (Classifier(), lambda y: np.argsort(np.argsort(y)) // 4, ""),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_with_the_chosen_size_gives_the_same_forest(case):
    template, make_y, names = CASES[case]
    X, y = noisy_problem()
    X = csr_array(X) if case == "sparse" else X
    given = {"sample_weight": np.arange(600) % 4, "groups": np.arange(600) // 3}
    arguments = {name: given[name] for name in names.split()}
    template = clone(template).set_params(n_estimators=3, random_state=0)
    sized = clone(template).fit(X, make_y(y), **arguments)
    assert sized.min_samples_split_ >= 8
    template.set_params(min_samples_split=sized.min_samples_split_)
    assert_same_forest(sized, template.fit(X, make_y(y), **arguments))


def test_the_size_is_the_same_for_any_number_of_trees_or_threads_and_a_warm_start_keeps_it(
    tmp_path,
):
    X, y = noisy_problem()
    whole = Regressor(20, n_jobs=2, random_state=0).fit(X, y)
    Regressor(2, n_jobs=1, random_state=0, warm_start=True).fit(X, y).save(tmp_path / "two.tj")
    grown = tj.load(tmp_path / "two.tj").set_params(n_estimators=20).fit(X, y)
    assert_same_forest(whole, grown)
    size = whole.min_samples_split_
    assert grown.set_params(n_estimators=21).fit(X, X["a"]).min_samples_split_ == size
    assert whole[0].min_samples_split == whole.estimator.min_samples_split == size


@pytest.mark.parametrize("kind", [Regressor, tj.ExtraTreesRegressor])
@pytest.mark.parametrize("n_trees", [2, 33, 45])
def test_threads_that_reach_the_sized_trees_early_wait_for_the_size(monkeypatch, kind, n_trees):
    X, y = noisy_problem()
    choose = growing.choose_size
    monkeypatch.setattr(growing, "choose_size", lambda *args: time.sleep(0.2) or choose(*args))
    sized = kind(n_trees, n_jobs=3, random_state=0).fit(X, y)
    assert sized.min_samples_split_ >= 8
    given = kind(n_trees, min_samples_split=sized.min_samples_split_, n_jobs=1, random_state=0)
    assert_same_forest(sized, given.fit(X, y))


def test_an_error_in_choosing_the_size_stops_the_threads_that_wait_for_it(monkeypatch):
    monkeypatch.setattr(growing, "choose_size", lambda *args: time.sleep(0.2) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Regressor(45, n_jobs=3).fit(*noisy_problem())


def test_the_pilots_are_not_grown_twice(monkeypatch):
    grown = []
    grow = growing.grow_members
    monkeypatch.setattr(
        growing,
        "grow_members",
        lambda *args: grown.extend(args[2]) or grow(*args),
    )
    Regressor(45).fit(*noisy_problem())
    assert len(grown) == len(set(grown)) == 45


@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 50}, {"ccp_alpha": 1e-4}])
def test_beside_another_size_auto_means_two(limit):
    assert Regressor(2, **limit).fit(*noisy_problem()).min_samples_split_ == 2


def test_a_tiny_table_is_still_fitted():
    X = pd.DataFrame({"x": [1, 2, 3, 4]})
    assert Classifier(random_state=0).fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]
    assert Regressor(2).fit(X[:1], [3.0]).min_samples_split_ == 2


@pytest.mark.filterwarnings("ignore:.*is missing in")
@pytest.mark.parametrize("kind", [Classifier, tj.ExtraTreesClassifier])
@pytest.mark.parametrize("column", ["number", "level"])
def test_a_blank_column_leaves_the_mean_risk_as_it_was(kind, column):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"number": rng.normal(size=1_000), "level": rng.choice(list("abcde"), 1_000)})
    is_risky = X["number"] > 1 if column == "number" else X["level"] == "a"
    y = rng.random(1_000) < np.where(is_risky, 0.6, 0.02)
    forest = kind(150, max_depth=3, max_features=None, min_samples_split=50, random_state=0)
    risks = forest.fit(X, y).predict_proba(X.assign(**{column: None}))[:, 1]
    assert risks.mean() == pytest.approx(y.mean(), rel=0.4)  # the heavier children give a sixth


def test_a_side_that_training_rows_decided_is_not_drawn():
    X = pd.DataFrame({"x": [*range(90), *[np.nan] * 30]})
    y = (X["x"] > 70) | X["x"].isna()
    assert Classifier(30, random_state=0).fit(X, y).predict_proba(X[-1:]).tolist() == [[0, 1]]
