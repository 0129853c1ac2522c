"""The rank splitter of forests, against the naive tree and against the other splitters."""

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.engine.test_arrays import awkward_columns
from tests.problems import (
    CRITERIA,
    make_tree,
    random_limits,
    random_problem,
    random_target,
    random_weights,
)
from tests.reference import assert_is_cart, assert_same_tree
from treejit._jit import ThreadPool
from treejit.engine import ranks
from treejit.engine.splitters import choice


@pytest.fixture
def by_ranks(monkeypatch):
    """Fits a model with the rank splitter, whatever its size."""

    def fit(model, *data):
        made = []
        with monkeypatch.context() as patch:
            patch.setattr(choice, "_RANKS_PAY", 0)
            patch.setattr(choice, "_COPIES_REPAID", 0)
            patch.setattr(choice, "rank_store", lambda *x: made.append(x) or ranks.rank_store(*x))
            model.fit(*data)
        assert made
        return model

    return fit


@pytest.mark.parametrize("n_rows", [1, 20, 700, pytest.param(70_000, marks=pytest.mark.large)])
def test_ranks_count_the_distinct_values_below(n_rows):
    columns, matrix = awkward_columns(np.random.default_rng(n_rows), n_rows)
    store = ranks.rank_store(matrix.columns, n_rows, ThreadPool(1))
    expected = np.array([np.unique(values, return_inverse=True)[1] for values in columns])
    dtype = np.min_scalar_type(store.n_distinct.max())
    np.testing.assert_array_equal(store.by_feature.view(dtype)[: expected.size], expected.ravel())
    np.testing.assert_array_equal(store.by_row.view(dtype)[: expected.size], expected.T.ravel())
    assert store.n_distinct.tolist() == [pd.Series(values).nunique() for values in columns]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(10))
def test_every_node_has_the_best_split(by_ranks, criterion, seed):
    rng = np.random.default_rng([seed, CRITERIA.index(criterion), 1])
    X, y = random_problem(rng, criterion, n_rows=130)
    weights = random_weights(rng, len(X))
    model = make_tree(criterion, category_penalty=0, **random_limits(rng))
    assert_is_cart(by_ranks(model, X, y, weights), X, y, weights)


@pytest.mark.large
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(30))
def test_ranks_do_not_change_the_tree(by_ranks, criterion, seed):
    rng = np.random.default_rng([seed, CRITERIA.index(criterion), 2])
    X, _ = random_problem(rng, criterion, n_rows=rng.choice([500, 4_000, 20_000]))
    X["few"], X["some"] = X["smooth"].round(1), np.log(X["tailed"]).round(1)
    y = random_target(rng, X, criterion)
    y = rng.permutation(y) if seed % 5 == 0 else y  # noise, where bounds rule out least
    weights = random_weights(rng, len(X))
    limits = random_limits(rng) | {"max_features": rng.choice([2, 8]), "random_state": seed}
    ranked = by_ranks(make_tree(criterion, **limits), X, y, weights)
    assert_same_tree(ranked, make_tree(criterion, **limits).fit(X, y, weights))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_ties_and_splits_without_gain(by_ranks, criterion, has_gaps):
    x = np.arange(150.0).repeat(2)
    X, y = pd.DataFrame({"a": x, "b": -x}), np.arange(300) % 2
    X = X.mask(X.abs() % 7 == 0) if has_gaps else X
    for target in y, (x // 50 == 1) * 1:
        assert_is_cart(by_ranks(make_tree(criterion, max_depth=2), X, target), X, target)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_light_rows_are_split_exactly_beside_heavy_ones(by_ranks, criterion):
    X, y = random_problem(2, criterion, n_rows=100, categories=False)
    weights = np.random.default_rng(0).random(len(X))
    weights[:2] = 1e15
    assert_is_cart(by_ranks(make_tree(criterion), X, y, weights), X, y, weights)


def test_an_edit_between_ranking_and_the_thresholds_is_an_error(monkeypatch):
    X = np.random.default_rng(0).random((50, 4))

    def rank_and_edit(*arguments):
        store, X[:] = ranks.rank_store(*arguments), np.nan
        return store

    monkeypatch.setattr(choice, "rank_store", rank_and_edit)
    with pytest.raises(RuntimeError, match="X changed"):
        tj.RandomForestClassifier(5).fit(X, X[:, 0] > 0.5)
