import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import mean_absolute_error

import treejit as tj
from tests import reference
from tests.problems import answers, make_tree, random_problem
from tests.reference import assert_same_tree
from treejit.engine import Grower

FORESTS = {
    tj.RandomForestClassifier: "gini",
    tj.ExtraTreesClassifier: "gini",
    tj.RandomForestRegressor: "squared_error",
    tj.ExtraTreesRegressor: "squared_error",
}


@pytest.mark.parametrize("kind", FORESTS)
def test_threads_and_warm_starts_do_not_change_a_bit(kind):
    X, y = random_problem(0, FORESTS[kind], n_rows=5_000)
    first = kind(6, random_state=0, n_jobs=1).fit(X, y)
    second = kind(2, random_state=0, n_jobs=3, warm_start=True).fit(X, y)
    for ours, other in zip(first, second.set_params(n_estimators=6).fit(X, y), strict=True):
        assert_same_tree(ours, other)
    np.testing.assert_array_equal(answers(first, X), answers(second, X))
    np.testing.assert_allclose(
        answers(first, X), np.mean([answers(t, X) for t in first], 0), atol=1e-12
    )


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("seed", range(6))
def test_a_tree_grown_in_a_batch_is_the_tree_grown_alone(kind, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X, y = random_problem(seed, FORESTS[kind], n_rows=[4, 60, 400][seed % 3])
    if seed > 3 and FORESTS[kind] == "gini":
        y = rng.integers(0, 12, len(X))  # so many classes that only leaves keep their values
    weights = rng.lognormal(0, 2, len(X)) if seed % 2 else None
    options = {"min_samples_split": 2, "min_samples_leaf": [1, 0.02][seed == 2], "random_state": 0}
    in_batches = kind(70, n_jobs=1, **options).fit(X, y, weights)
    monkeypatch.setattr(Grower, "trees_per_batch", 1)
    alone = kind(70, **options).fit(X, y, weights)
    for ours, other in zip(in_batches._model.trees, alone._model.trees, strict=True):
        assert ours.impurity_exponent == other.impurity_exponent
        for name in *ours.node_arrays, "levels", "level_starts":
            np.testing.assert_array_equal(getattr(ours, name), getattr(other, name), name)


@pytest.mark.parametrize("kind", [tj.RandomForestClassifier, tj.RandomForestRegressor])
@pytest.mark.parametrize("max_samples", [None, 0.1])
def test_each_tree_is_the_exact_tree_of_its_sample(kind, max_samples):
    X, y = random_problem(1, FORESTS[kind], n_rows=3_000)
    forest = kind(3, max_features=None, max_samples=max_samples, random_state=0).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == len(X) * (max_samples or 1)
        counts = np.bincount(rows, minlength=len(X))
        expected = make_tree(FORESTS[kind], min_samples_split=forest.min_samples_split_)
        assert_same_tree(tree, expected.fit(X, y, counts), rtol=1e-12, draws_gap_sides=True)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("n_drawn", [1, 2, 5, 12])
def test_a_drawn_column_is_split_at_its_best(criterion, n_drawn):
    """Each share of the 30 columns takes another way through the splitters."""
    rng = np.random.default_rng(n_drawn)
    X = rng.normal(size=(1_500, 30)).round(2)
    y = np.sin(2 * X).sum(axis=1) + rng.normal(size=len(X))
    y = y if criterion == "squared_error" else np.digitize(y, [-2, 1])
    options = {"max_features": n_drawn, "max_depth": 5, "max_bins": 32, "random_state": 0}
    tree = make_tree(criterion, **options).fit(X, y)._model.tree
    reached = reference.rows_by_node(tree, X.T, np.arange(len(X)))
    for node in tree.split_nodes:
        values, here = X[reached[node], tree.feature[node]], y[reached[node]]
        splits = reference.allowed_splits([values], [False], here, np.ones(len(here)), criterion)
        gain = reference.gain(values <= tree.threshold[node], here, np.ones(len(here)), criterion)
        assert gain >= max(split.gain for split in splits) - 1e-9
    assert len(set(tree.feature[tree.split_nodes])) > 8


@pytest.mark.parametrize("kind", FORESTS)
def test_out_of_bag_answers_come_from_trees_that_did_not_see_the_row(kind):
    X, y = random_problem(3, FORESTS[kind], n_rows=200)
    with pytest.warns(tj.TreejitWarning, match="leaves out .* of 200, .*more trees") as caught:
        forest = kind(3, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    is_out = np.array([~np.isin(np.arange(200), rows) for rows in forest.estimators_samples_])
    each = np.array([answers(tree, X).reshape(200, -1) for tree in forest])
    is_scored = is_out.any(axis=0)
    expected = (each * is_out[..., None]).sum(0)[is_scored] / is_out.sum(0)[is_scored, None]
    is_classes = hasattr(forest, "classes_")
    found = forest.oob_decision_function_ if is_classes else forest.oob_prediction_[:, None]
    assert np.isnan(found[~is_scored]).all() and not is_scored.all()
    assert f"leaves out {(~is_scored).sum()} rows" in str(caught[0].message)
    np.testing.assert_allclose(found[is_scored], expected, atol=1e-12)
    predicted = found[is_scored].argmax(axis=1) if is_classes else expected[:, 0]
    truth = y[is_scored]
    score = (
        np.mean(predicted == truth)
        if is_classes
        else 1 - np.mean((predicted - truth) ** 2) / truth.var()
    )
    assert forest.oob_score_ == pytest.approx(score)
    with pytest.warns(tj.TreejitWarning, match="leaves out"):
        forest.set_params(oob_score=mean_absolute_error).fit(X, y)
    assert forest.oob_score_ == pytest.approx(np.abs(predicted - truth).mean())


def test_balanced_subsample_evens_each_root(penguins):
    forest = tj.RandomForestClassifier(4, class_weight="balanced_subsample").fit(*penguins)
    np.testing.assert_allclose([tree.tree_.value[0] for tree in forest], 1 / 3)


def test_quantiles_are_those_of_the_leaves_rows():
    X, y = random_problem(4, "squared_error", n_rows=300)
    forest = tj.RandomForestRegressor(7, min_samples_leaf=5, keep_targets=True, random_state=0)
    leaves, levels = forest.fit(X, y).apply(X), [0.0, 0.13, 0.51, 1.0]
    counts = np.column_stack(
        [np.bincount(rows, minlength=300) for rows in forest.estimators_samples_]
    )
    for row, found in enumerate(
        pickle.loads(pickle.dumps(forest)).predict_quantiles(X[:40], levels)
    ):
        shared = counts * (leaves == leaves[row])
        weights = (shared / shared.sum(axis=0)).mean(axis=1)
        order = np.argsort(np.where(weights > 0, y, np.inf))
        assert found.tolist() == [
            y[order][(weights[order].cumsum() >= q - 1e-9).argmax()] for q in levels
        ]
    with pytest.raises(ValueError, match="keep_targets=True"):
        forest.set_params(keep_targets=False).fit(X, y).predict_quantiles(X, [0.5])


def test_intervals_cover_held_out_prices(diamonds):
    rows = np.random.default_rng(0).permutation(len(diamonds[1]))
    (X, y), (new_X, new_y) = ([part.iloc[rows[i::5]] for part in diamonds] for i in (0, 1))
    forest = tj.RandomForestRegressor(min_samples_leaf=5, keep_targets=True, random_state=0)
    low, high = forest.fit(X, y).predict_quantiles(new_X, [0.05, 0.95]).T
    assert 0.87 < ((low <= new_y) & (new_y <= high)).mean() < 0.95
    assert np.median(high - low) < 0.3 * y.std()


def test_an_identifier_has_no_held_out_importance(diamonds):
    X, y = (
        diamonds[0][::9].assign(ident=lambda X: np.random.default_rng(0).permutation(len(X))),
        diamonds[1][::9],
    )
    forest = tj.RandomForestClassifier(40, random_state=0).fit(X[::2], y[::2] > 2_400)
    table = forest.importances(X[1::2], y[1::2] > 2_400)
    assert table.loc["ident", "impurity"] > 0.002
    assert (
        abs(table.loc["ident", "permutation_mean"]) < 0.002 < 0.03 < table["permutation_mean"].max()
    )


def test_a_forest_and_its_trees_explain_and_show_themselves(penguins):
    X, y = penguins
    forest = tj.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    for model in (forest, forest.estimators_[3]):
        sums = model.explain(X[:9]).groupby("row")["contribution"].sum()
        np.testing.assert_allclose(sums, model.predict_proba(X[:9]).max(axis=1))
        assert "<img" in model._repr_mimebundle_()["text/html"]
    assert (
        f"Out-of-bag accuracy: {forest.oob_score_:.3f}" in forest._repr_mimebundle_()["text/plain"]
    )
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != forest[3].decision_path(X)).nnz == 0


@pytest.mark.parametrize("is_sparse", [False, True])
def test_many_classes_are_answered_in_blocks(is_sparse):
    X, y = np.random.default_rng(0).random((30_000, 3)), np.arange(30_000) % 500
    forest = tj.RandomForestClassifier(2, max_depth=3, random_state=0).fit(X, y)
    shares, truth = forest.predict_proba(X), np.eye(500)[y]
    rows = scipy.sparse.csr_array(X) if is_sparse else X
    forest.predict(rows[:9])  # may compile
    tracemalloc.start()
    labels, score = forest.predict(rows), forest.score(rows, y)
    falls = forest.importances(rows, y, n_repeats=1, oob=False)["permutation_mean"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < shares.nbytes / 2
    np.testing.assert_array_equal(labels, shares.argmax(axis=1))
    assert score == np.mean(labels == y)
    X[:, 0] = X[np.random.default_rng(0).permutation(len(X)), 0]
    fall = ((forest.predict_proba(X) - truth) ** 2).sum() - ((shares - truth) ** 2).sum()
    assert falls["x0"] == pytest.approx(fall / ((truth - truth.mean(axis=0)) ** 2).sum())


def test_a_large_forest_reads_its_rows_from_a_copy():
    X, y = random_problem(0, "squared_error", n_rows=5_000)
    forest = tj.RandomForestRegressor(12, random_state=0).fit(X, y)
    np.testing.assert_allclose(forest.predict(X), np.mean([t.predict(X) for t in forest], axis=0))
