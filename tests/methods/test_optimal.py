"""Optimal trees against a search of every tree."""

import functools
import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import treejit as tj
from tests.reference import assert_same_tree
from treejit.engine import progress
from treejit.methods.optimal import improve, orderings
from treejit.methods.optimal.orderings import covering_orders


def as_bits(is_in):
    """Return a set of rows as an integer with a bit for each, which is quick to intersect."""
    return sum(1 << int(row) for row in np.flatnonzero(is_in))


def every_split(X):
    """Yield each way of parting the rows, as the set that goes left."""
    for name in X:
        column = X[name]
        gaps = as_bits(column.isna())
        groups = [as_bits(column == value) for value in sorted(set(column.dropna()))]
        if name == "text":
            chosen = itertools.chain(*(itertools.combinations(groups, k) for k in range(9)))
        else:
            chosen = (groups[:k] for k in range(len(groups) + 1))
        for some in chosen:
            yield sum(some)
            yield sum(some) | gaps


def least_cost(
    X, y, weights, is_classes, max_depth, min_samples_leaf, ccp_alpha, min_weight_fraction_leaf
):
    """Return the least objective of any tree."""
    splits = set(every_split(X))

    @functools.cache
    def parts(rows):
        """List the two sides of each allowed split of these rows."""
        lefts = {rows & split for split in splits}
        most = rows.bit_count() - min_samples_leaf
        allowed = [left for left in lefts if min_samples_leaf <= left.bit_count() <= most]
        return [(left, rows ^ left) for left in allowed]

    root = as_bits(weights)
    nodes = {root}
    for _ in range(max_depth):
        nodes |= {side for rows in nodes for sides in parts(rows) for side in sides}
    nodes = list(nodes)
    is_in = (np.array(nodes, np.int64)[:, None] >> np.arange(len(y))) & 1
    node_weights = is_in * weights
    costs = leaf_losses(y, node_weights, is_classes) / weights.sum() + ccp_alpha
    costs[node_weights.sum(axis=1) < min_weight_fraction_leaf * weights.sum() - 1e-9] = np.inf
    leaf_costs = dict(zip(nodes, costs.tolist(), strict=True))

    @functools.cache
    def best(rows, depth):
        if not depth:
            return leaf_costs[rows]
        as_splits = [best(left, depth - 1) + best(right, depth - 1) for left, right in parts(rows)]
        return min([leaf_costs[rows], *as_splits])

    return best(root, max_depth)


def leaf_losses(y, node_weights, is_classes):
    """Return the loss of each node as a leaf. A row has weight 0 in a node that lacks it."""
    if is_classes:
        return (node_weights @ (y[:, None] != np.unique(y))).min(axis=1)
    means = node_weights @ y / node_weights.sum(axis=1)
    return (node_weights * (y - means[:, None]) ** 2).sum(axis=1)


def small_problem(rng, n_rows, is_classes):
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n_rows),
            "tied": rng.integers(0, 4, n_rows).astype(float),
            "text": rng.choice(list("abcd"), n_rows),
        }
    )
    X = X.mask(rng.random(X.shape) < rng.choice([0.0, 0.2], 3))
    y = rng.integers(0, rng.choice([2, 4]), n_rows) if is_classes else rng.normal(size=n_rows) ** 3
    weights = [np.ones(n_rows), rng.random(n_rows), rng.integers(0, 4, n_rows) * 1.0]
    return X, y, weights[rng.integers(3)]


def objective(model, X, y, weights):
    predicted = model.predict(X)
    losses = predicted != y if hasattr(model, "classes_") else (predicted - y) ** 2
    return np.average(losses, weights=weights) + model.ccp_alpha * model.get_n_leaves()


@pytest.mark.parametrize("kind", [tj.OptimalTreeClassifier, tj.OptimalTreeRegressor])
@pytest.mark.parametrize(
    "depth, n_rows, n_problems", [(1, 40, 20), (2, 45, 80), (3, 22, 60), (4, 18, 15)]
)
def test_the_objective_is_that_of_brute_force(kind, depth, n_rows, n_problems):
    is_classes = kind is tj.OptimalTreeClassifier
    for seed in range(n_problems):
        rng = np.random.default_rng([seed, depth])
        X, y, weights = small_problem(rng, n_rows, is_classes)
        limits = {
            "max_depth": depth,
            "min_samples_leaf": int(rng.choice([1, 1, 2, 4])),
            "min_weight_fraction_leaf": rng.choice([0.0, 0.0, 0.0, 0.125]),
            "ccp_alpha": rng.choice([0.0, 0.0, 0.01, 0.06]),
        }
        model = kind(**limits).fit(X, y, weights)
        expected = pytest.approx(least_cost(X, y, weights, is_classes, **limits), abs=1e-9)
        assert objective(model, X, y, weights) == expected
        assert model.objective_ == expected and model.lower_bound_ == expected
        assert model.is_optimal_ or 0.0 < model.objective_ < 1e-6 * y.var()  # lost in rounding
        assert model.get_depth() <= depth
        assert model.tree_.n_rows.min() >= limits["min_samples_leaf"]


@pytest.mark.parametrize("n_levels", range(2, 9))
def test_the_orders_of_levels_cover_every_subset(n_levels):
    cuts = {tuple(order < rank) for order in covering_orders(n_levels) for rank in order}
    assert len({cut for cut in cuts if any(cut) and not cut[-1]}) == 2 ** (n_levels - 1) - 1


@pytest.mark.parametrize(
    "name, depth, n_errors",
    [
        ("iris", 2, 6),
        ("iris", 3, 1),
        ("breast_cancer", 2, 22),
        ("breast_cancer", 3, 9),
        ("digits", 2, 1_111),
    ],
)
def test_known_optima_on_any_number_of_threads(name, depth, n_errors):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    one, many = (tj.OptimalTreeClassifier(max_depth=depth, n_jobs=n).fit(X, y) for n in (1, 4))
    assert (one.predict(X) != y).sum() == n_errors
    assert one.to_text() == many.to_text()
    assert "proved optimal" in repr(one.plot())


@pytest.mark.parametrize("n_checks", [1, 30, 400])
def test_an_unfinished_search_is_honest(n_checks, monkeypatch):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    monkeypatch.setattr(improve, "working_time", itertools.count().__next__)
    model = tj.OptimalTreeClassifier(max_depth=3, time_limit=n_checks, n_jobs=1).fit(X, y)
    assert not model.is_optimal_ and "gap" in repr(model.plot())
    assert model.lower_bound_ <= 9 / len(X) <= model.objective_ + 1e-12
    assert model.objective_ == pytest.approx(1 - model.score(X, y))
    assert model.score(X, y) >= tj.DecisionTreeClassifier(max_depth=3).fit(X, y).score(X, y)


def test_a_tree_without_errors_is_known_to_be_optimal_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(300, 8))
    is_odd = (X[:, 5] > 1) ^ (X[:, 6] > 1)  # which greedy splits miss, under a root that they find
    y = 2 * (X[:, 7] > 1) + is_odd
    verdicts = set()
    for n_checks in range(1, 60, 4):
        monkeypatch.setattr(improve, "working_time", itertools.count().__next__)
        model = tj.OptimalTreeClassifier(max_depth=3, time_limit=n_checks, n_jobs=1).fit(X, y)
        verdicts.add((model.score(X, y) == 1.0, model.is_optimal_))
    assert verdicts == {(False, False), (True, True)}


def test_ctrl_c_stops_a_search_that_shows_its_gap(monkeypatch):
    def advance(bar, _):
        if bar.remark.startswith("gap"):
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        tj.OptimalTreeClassifier(max_depth=6, time_limit=None).fit(
            *datasets.load_digits(return_X_y=True)
        )


def test_many_levels_are_not_claimed_as_proved():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"text": rng.choice(list("abcdefghijkl"), 300), "x": rng.normal(size=300)})
    y = rng.integers(0, 3, 300)
    model = tj.OptimalTreeClassifier().fit(X, y)
    assert not model.is_optimal_ and model.lower_bound_ == 0.0
    assert "level subsets searched" in repr(model.plot())
    assert model.score(X, y) > tj.DecisionTreeClassifier(max_depth=2).fit(X, y).score(X, y)


def test_class_weights_are_row_weights(penguins):
    X, y = penguins
    by_class = tj.OptimalTreeClassifier(class_weight={"Chinstrap": 9}).fit(X, y)
    by_row = tj.OptimalTreeClassifier().fit(X, y, 1 + 8 * (y == "Chinstrap"))
    assert_same_tree(by_class, by_row)
    assert by_row.to_text() != tj.OptimalTreeClassifier().fit(X, y).to_text()


@pytest.mark.parametrize("offset, scale", [(1e9, 1.0), (0.0, 1e-200), (0.0, 1e150)])
def test_the_scale_of_the_targets_changes_no_split(offset, scale):
    X, y = datasets.load_diabetes(return_X_y=True)
    plain, moved = (tj.OptimalTreeRegressor().fit(X, t) for t in (y, offset + scale * y))
    np.testing.assert_array_equal(plain.apply(X), moved.apply(X))


@pytest.mark.parametrize("outlier", [1e7, 1e17])
def test_a_huge_outlier_costs_no_split_and_makes_no_false_proof(outlier):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = 2.0 * (X[:, 0] > 0) + (X[:, 1] > 0)
    y[X[:, 2].argmax()] = outlier
    exact = tj.OptimalTreeRegressor(max_depth=3).fit(X, y)
    assert exact.is_optimal_ and (exact.predict(X) == y).all()
    short = tj.OptimalTreeRegressor(max_depth=2).fit(X, y)
    assert not short.is_optimal_ and short.lower_bound_ < short.objective_ < 0.3


def test_ranks_survive_a_default_integer_of_32_bits(penguins, monkeypatch):
    """As NumPy 1.26 has on Windows."""
    model, arange = tj.OptimalTreeClassifier(max_depth=2), np.arange
    expected = model.fit(*penguins).tree_

    def narrow_arange(*arguments, dtype=None):
        values = arange(*arguments, dtype=dtype)
        return values.astype(np.int32) if dtype is None and values.dtype == np.int64 else values

    monkeypatch.setattr(orderings, "np", SimpleNamespace(**vars(np) | {"arange": narrow_arange}))
    assert_same_tree(model.fit(*penguins), expected)


def test_a_table_past_the_limit_is_refused_before_any_tree_grows(monkeypatch):
    monkeypatch.setattr(improve, "Grower", None)
    X = np.broadcast_to(np.arange(100_000.0)[:, None], (100_000, 400))
    with pytest.raises(ValueError, match="at most 30,000,000 rows times"):
        tj.OptimalTreeRegressor().fit(X, X[:, 0])


def test_the_time_limit_covers_ordering_the_rows(monkeypatch, penguins):
    monkeypatch.setattr(improve, "working_time", itertools.count().__next__)
    monkeypatch.setattr(improve, "BranchAndBound", None)
    model = tj.OptimalTreeClassifier(time_limit=3).fit(*penguins)
    greedy = tj.DecisionTreeClassifier(max_depth=2).fit(*penguins)
    assert not model.is_optimal_
    assert model.score(*penguins) == greedy.score(*penguins)
