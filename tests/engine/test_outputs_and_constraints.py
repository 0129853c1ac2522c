"""Medians, counts, several outputs, monotonic constraints, sparse input and random splits."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import treejit as tj
from tests import reference
from tests.problems import (
    CRITERIA,
    answers,
    make_tree,
    mixed_table,
    random_limits,
    random_problem,
    random_target,
    random_weights,
)
from tests.processes import run_python
from tests.reference import assert_is_cart, assert_same_tree
from treejit.engine.splitters import choice

MULTI_OUTPUT_CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


def large(*values):
    return [pytest.param(value, marks=pytest.mark.large) for value in values]


@pytest.mark.parametrize("criterion", MULTI_OUTPUT_CRITERIA)
@pytest.mark.parametrize("seed", range(10))
def test_every_node_has_the_best_split(criterion, seed):
    rng = np.random.default_rng([seed, MULTI_OUTPUT_CRITERIA.index(criterion)])
    X, n_outputs = mixed_table(rng, 70), rng.integers(2 if criterion in CRITERIA else 1, 4)
    y = np.column_stack([random_target(rng, X, criterion) for _ in range(n_outputs)]).squeeze()
    weights = random_weights(rng, len(X))
    model = make_tree(criterion, category_penalty=0, **random_limits(rng))
    assert_is_cart(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", ["absolute_error", "poisson"])
@pytest.mark.large
def test_threads_and_scale_do_not_change_the_tree(criterion):
    X, y = random_problem(0, criterion, n_rows=20_000)
    first, second = (make_tree(criterion, n_jobs=n, max_depth=8).fit(X, y) for n in (1, 3))
    assert_same_tree(first, second)
    scaled = make_tree(criterion, max_depth=8).fit(X, y * 2.0**600)
    np.testing.assert_array_equal(scaled.predict(X), first.predict(X) * 2.0**600)


def test_the_charge_for_medians_is_what_a_meaningless_level_gains():
    rng, gains, charges = np.random.default_rng(0), [], []
    for _ in range(30):
        X, y = pd.DataFrame({"x": rng.choice(list("abcdefghij"), 600)}), rng.normal(size=600)
        tree = make_tree("absolute_error", max_depth=1, category_penalty=1).fit(X, y)
        split = tree.splits(X, y).iloc[0]
        gains.append(np.abs(y - np.median(y)).mean())
        gains[-1] -= (y - pd.Series(y).groupby(X["x"]).transform("median")).abs().mean()
        charges.append(split["gain"] - split["score"])
    assert np.mean(charges) / 8 == pytest.approx(np.mean(gains) / 9, rel=0.25)


@pytest.mark.parametrize("criterion", MULTI_OUTPUT_CRITERIA)
@pytest.mark.parametrize("seed", [0, 3, *large(1, 2, 4, 5)])  # the large ones are forests
def test_predictions_are_monotone(criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = random_problem(rng, criterion, n_rows=400)
    task = "Regressor" if criterion in reference.NUMBER_CRITERIA else "Classifier"
    kind = getattr(tj, ["DecisionTree", "RandomForest", "ExtraTrees"][seed % 3] + task)
    signs = {"smooth": rng.choice([-1, 1]), "lumpy": rng.choice([-1, 1])}
    model = kind(criterion=criterion, monotonic_cst=signs, random_state=seed)
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=20)
    model.fit(X, y if task == "Regressor" else y > 0, random_weights(rng, len(X)))
    for name, sign in signs.items():
        rows = [X.assign(**{name: value}) for value in np.linspace(-3, 3, 25)]
        curves = answers(model, pd.concat(rows)).reshape(25, len(X), -1)[..., -1]
        assert (sign * np.diff(curves, axis=0) >= -1e-12).all()
    assert np.ptp(curves) > 0


def test_constraints_that_make_no_sense_are_refused(penguins):
    X, y = penguins
    for constraint, target, complaint in [
        ({"year": 1}, y, "two classes"),
        ({"island": 1}, y == "Adelie", "no order"),
        ({"Year": 1}, y == "Adelie", "did you mean 'year'"),
        ([1, 0], y == "Adelie", "for each of X's 7 columns"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            tj.DecisionTreeClassifier(monotonic_cst=constraint).fit(X, target)


@pytest.mark.parametrize("criterion", [*CRITERIA, "absolute_error", "poisson"])
@pytest.mark.parametrize("seed", [1, 3, *large(0, 2, 4, 5, 6, 7)])
def test_sparse_input_gives_the_dense_tree(criterion, seed):
    rng = np.random.default_rng(seed)
    shape = 400, rng.choice([4, 60])
    X = rng.normal(size=shape).round(1) * (rng.random(shape) < rng.choice([0.03, 0.4, 1], shape[1]))
    y, weights = random_target(rng, pd.DataFrame(X[:, :4]), criterion), random_weights(rng, len(X))
    stored = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array][seed % 3](X)
    options = random_limits(rng) | {"random_state": 0, "splitter": ["best", "random"][seed % 4 > 2]}
    options["max_features"] = 3 if seed % 2 else None
    dense, other = (make_tree(criterion, **options).fit(x, y, weights) for x in (X, stored))
    assert_same_tree(other, dense, rtol=1e-10)
    np.testing.assert_array_equal(dense.apply(stored), dense.apply(X))


@pytest.mark.large
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("squared_error", 0), ("gini", 2), ("gini", 5), ("entropy", 3), ("misclassification", 2)],
)
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 60}, {"min_samples_leaf": 4}])
def test_screens_and_excerpts_of_a_wide_sparse_table_keep_the_dense_tree(
    criterion, n_classes, options
):
    rng = np.random.default_rng(n_classes)
    shape = 1_500, 150
    X = rng.normal(size=shape).round(1) * (rng.random(shape) < 1 / np.arange(1, 151))
    X[:, ::3] = X[:, ::3] != 0
    y = X @ rng.normal(size=150)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    weights = rng.random(len(X)) + 0.1 if options else None
    tables = X, sparse.csr_array(X)
    dense, other = (make_tree(criterion, **options).fit(x, y, weights) for x in tables)
    assert_same_tree(other, dense, rtol=1e-10)


LARGE_SPARSE = """
import pathlib, numpy as np, scipy.sparse, treejit as tj
rng = np.random.default_rng(0)
places = rng.integers(0, 100_000, 2_000_000), rng.integers(0, 20_000, 2_000_000)
X = scipy.sparse.csr_array((rng.random(2_000_000), places), (100_000, 20_000))
y = X[:, :30].sum(axis=1) > 0
print(tj.DecisionTreeClassifier().fit(X, y).score(X, y))
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.ci_only
@pytest.mark.large
def test_a_large_sparse_matrix_takes_under_a_gigabyte():
    score, kilobytes = map(float, run_python(LARGE_SPARSE).stdout.split())
    assert score == 1.0
    assert kilobytes < 1e6


@pytest.mark.parametrize("criterion", [*CRITERIA, "absolute_error"])
@pytest.mark.parametrize("seed", range(4))
def test_random_splits_have_true_statistics_and_keep_the_limits(criterion, seed):
    X, y = random_problem(seed, criterion, n_rows=300)
    weights = np.random.default_rng(seed).random(len(X))
    model = make_tree(criterion, splitter="random", min_samples_leaf=3, random_state=seed)
    tree, columns = (
        model.fit(X, y, weights)._model.tree,
        [reference.as_numbers(X[name]) for name in X],
    )
    for node, rows in reference.rows_by_node(tree, columns, np.arange(len(X))).items():
        assert tree.n_rows[node] == len(rows) >= 3
        cost = reference.cost(y[rows], weights[rows], criterion)
        assert tree.impurity[node] * tree.weight[node] == pytest.approx(cost)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_random_thresholds_are_uniform_and_the_best_of_them_wins(criterion):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(400), rng.random(400) ** 4]
    y = X[:, 1] > np.median(X[:, 1])
    stumps = [
        make_tree(criterion, splitter="random", max_depth=1, random_state=s) for s in range(200)
    ]
    cuts = np.sort([stump.fit(X[:, 1:], y).tree_.threshold[0] for stump in stumps])
    assert np.abs(cuts - np.linspace(0, 1, 200)).max() < 0.12
    assert np.mean([stump.fit(X, y).tree_.feature[0] for stump in stumps]) > 0.8


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("seed", [0, 1, *large(*range(2, 16))])
def test_bins_do_not_change_a_tree_of_several_outputs(monkeypatch, criterion, seed):
    rng = np.random.default_rng([seed, MULTI_OUTPUT_CRITERIA.index(criterion), 1])
    X, n_outputs = mixed_table(rng, 150 if seed < 2 else 3_000), 1 + seed % 3
    y = np.column_stack([random_target(rng, X, criterion) for _ in range(n_outputs)]).squeeze()
    limits, weights = random_limits(rng), random_weights(rng, len(X))
    if n_outputs == 1 and criterion != "poisson":
        y = y > np.median(y) if criterion != "squared_error" else y
        limits["monotonic_cst"] = {"smooth": 1, "tailed": -1}
    max_bins = 4 if seed < 2 else rng.choice([8, 40, 256])
    binned = make_tree(criterion, max_bins=max_bins, **limits).fit(X, y, weights)
    monkeypatch.setattr(choice, "_BINS_PAY", 0)
    assert_same_tree(binned, make_tree(criterion, **limits).fit(X, y, weights))
