import pickle

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from treejit.explain.node_matching import match_nodes


def problem(is_stable):
    """A step in `a`; or a faint slope in `a`, whose near copy is `b`."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 500))
    X = pd.DataFrame({"a": a, "b": b if is_stable else a + 0.05 * b})
    return X, (a + 0.05 * noise if is_stable else a + 2 * noise) > 0


@pytest.mark.parametrize("perturb", ["bootstrap", "subsample", "noise", "labels"])
def test_a_stable_problem_is_told_from_an_unstable_one(perturb):
    stable, unstable = (
        tj.stability(
            tj.DecisionTreeClassifier(max_depth=depth),
            *problem(depth == 1),
            perturb=perturb,
            random_state=0,
        )
        for depth in (1, 3)
    )
    root = stable.splits.loc[0]
    assert (root["feature"], root["recurs"], root["rivals"]) == ("a", 1.0, {})
    assert -0.15 < root["low"] <= root["high"] < 0.15
    assert stable.features["used"].to_dict() == {"a": 1.0, "b": 0.0}
    assert unstable.splits["recurs"].min() < 0.8
    assert any(unstable.splits["rivals"]) and unstable.features["used"].min() > 0.8
    assert unstable.rows["std"].median() > 2 * stable.rows["std"].median()
    measure = "splits that recur, by rows"
    assert stable.summary.loc[measure, "mean"] == 1.0 > unstable.summary.loc[measure, "mean"]


def test_any_model_is_left_as_it_was(estimator, penguins):
    X, y = penguins[0].set_axis(penguins[0].index + 7), penguins[1].factorize()[0]
    report = tj.stability(estimator, X, y, n_repeats=2, random_state=0)
    assert not estimator.__sklearn_is_fitted__()
    assert report.rows.index.equals(X.index)
    assert "<table" in report._repr_mimebundle_()["text/html"]
    before = pickle.dumps(estimator.fit(X, y))
    first, second = (
        tj.stability(estimator, X.iloc[:, ::-1], y, n_repeats=2, random_state=0) for _ in "ab"
    )
    pd.testing.assert_frame_equal(first.rows, second.rows)
    assert pickle.dumps(estimator) == before


def test_the_picture_shows_each_splits_stability(penguins):
    report = tj.stability(tj.DecisionTreeClassifier(max_depth=2), *penguins, random_state=0)
    assert all(f"recurs {share:.0%}" in report.plot().to_svg() for share in report.splits["recurs"])


def test_rows_are_ranked_within_each_of_several_classes(penguins):
    tree = tj.DecisionTreeClassifier(max_depth=2)
    low = tj.stability(tree, *penguins, n_repeats=30, random_state=0).summary["low"]
    assert low["rank correlation"] > 0.6 and low["overlap of the top tenth"] > 0.6


@pytest.mark.parametrize("seed", range(6))
def test_counterparts_share_the_most_rows(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(200, 3)), rng.integers(1, 2 + seed % 2 * 3, 200).astype(float)
    models = [
        tj.DecisionTreeClassifier().fit(X, X[:, 0] + rng.normal(size=200) / 2 > 0) for _ in "ab"
    ]
    (tree, other), leaves = (m._model.tree for m in models), [m.apply(X) for m in models]
    own, others = (m.decision_path(X).toarray().T for m in models)
    shared = (own[tree.split_nodes] * weights) @ others.T
    overlaps = shared / ((own[tree.split_nodes] @ weights)[:, None] + others @ weights - shared)
    best, is_matched = overlaps.argmax(axis=1), overlaps.max(axis=1) >= 0.5
    features, thresholds = match_nodes(tree, leaves[0], other, leaves[1], weights)
    assert 0 < is_matched.sum() < len(is_matched)
    np.testing.assert_array_equal(features, np.where(is_matched, other.feature[best], -2))
    np.testing.assert_array_equal(thresholds[is_matched], other.threshold[best][is_matched])


def test_several_outputs_are_studied_one_at_a_time(penguins):
    X, y = penguins[0].drop(columns="island"), penguins[0][["island"]].assign(kind=penguins[1])
    tree = tj.DecisionTreeClassifier(max_depth=2).fit(X, y)
    with pytest.raises(ValueError, match="for_output"):
        tj.stability(tree, X, y)
    assert len(tj.stability(tree.for_output("kind"), X, y["kind"], n_repeats=2).rows) == len(X)


def test_noise_spares_categories_that_are_coded_as_numbers():
    X = pd.DataFrame({"code": np.arange(200) % 8})
    tree = tj.DecisionTreeClassifier(categorical_features=["code"])
    report = tj.stability(tree, X, X["code"] % 2, perturb="noise", n_repeats=3, random_state=0)
    assert report.summary.loc["label agreement", "mean"] == 1


def test_refits_draw_as_many_rows_as_a_fit_with_exposure(monkeypatch):
    rng, sizes, fit = np.random.default_rng(0), [], tj.RandomForestRegressor.fit
    X, years = rng.random((200, 2)), rng.uniform(50, 150, 200)

    def counting(forest, *arguments, **options):
        sizes.append(len(fit(forest, *arguments, **options).estimators_samples_[0]))
        return forest

    monkeypatch.setattr(tj.RandomForestRegressor, "fit", counting)
    forest = tj.RandomForestRegressor(2, max_samples=0.5, exposure_column=2)
    tj.stability(forest, np.c_[X, years], rng.poisson(years), n_repeats=2)
    assert sizes == [100] * 3


def test_refits_of_a_pruned_tree_are_said_to_start_afresh(penguins):
    tree = tj.DecisionTreeClassifier().fit(*penguins).prune(n_leaves=3)
    with pytest.warns(tj.TreejitWarning, match="edited or pruned"):
        report = tj.stability(tree, *penguins, n_repeats=2)
    assert repr(report.plot(max_leaves=None)) == repr(report.plot())
    with pytest.raises(ValueError, match="layout must be"):
        report.plot(layout="diagrm")
