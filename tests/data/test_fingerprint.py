"""A fingerprint finds the rows that it was taken of, cries no wolf, and gives no row away."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import treejit as tj
from treejit.data import Feature, Schema
from treejit.data.fingerprint import Fingerprint, hash_rows
from treejit.data.matrix import Matrix, SparseMatrix


def matrix_of(values):
    matrix = Matrix(*values.shape)
    matrix.put(range(values.shape[1]), values.astype(np.float64))
    return matrix


def numbers(n_columns):
    return Schema(tuple(Feature(i, "number") for i in range(n_columns)), False)


def share(training, given, weights=None):
    schema = numbers(training.shape[1])
    fingerprint = Fingerprint.of(schema, matrix_of(training), weights)
    return fingerprint.share_in(schema, matrix_of(given), None)


@pytest.mark.parametrize(("n_training", "tolerance"), [(300, 0.02), (3_000, 0.01), (100_000, 0.1)])
@pytest.mark.parametrize("overlap", [0.0, 0.2, 0.5, 1.0])
def test_the_share_of_training_rows_is_found(n_training, tolerance, overlap):
    rng, n_given = np.random.default_rng(0), n_training // 3
    rows = rng.normal(size=(n_training + n_given, 6))
    start = n_training - round(overlap * n_given)
    given = rng.permutation(rows[start : start + n_given])
    found = share(rows[:n_training], given)
    assert found == pytest.approx(overlap, abs=tolerance) and bool(found) == bool(overlap)


@pytest.mark.parametrize("n_values", [2, 8, 30, 100, 400])
@pytest.mark.parametrize("sizes", [(150, 150), (3_000, 1_000), (500, 20_000), (30_000, 8_000)])
def test_rows_that_repeat_by_nature_are_no_overlap(n_values, sizes):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        draw = rng.integers if seed % 2 else lambda n, size, rng=rng: rng.geometric(2 / n, size)
        training, given = (draw(n_values + 1, size=(n, 3)) for n in sizes)
        assert share(training[np.lexsort(training.T)], given) == 0.0


def test_a_table_of_common_rows_is_still_known_as_a_whole():
    rows = np.random.default_rng(0).integers(2, size=(10_000, 3))
    assert (share(rows, rows), share(rows[:5_000], rows[5_000:])) == (1.0, 0.0)


def test_rows_without_weight_shaped_nothing():
    rows = np.random.default_rng(0).normal(size=(400, 3))
    weights = np.repeat([1.0, 0.0], 200)
    assert (share(rows, rows[:100], weights), share(rows, rows[200:], weights)) == (1.0, 0.0)


def test_a_hash_ignores_how_the_values_are_stored():
    values = np.random.default_rng(0).integers(-1, 2, size=(40, 150)) / 3
    rows = np.arange(40)
    expected = hash_rows(numbers(150), matrix_of(values), rows)
    assert len(set(expected)) == 40
    others = np.where(values, values, -0.0), values.astype(np.float32), np.asfortranarray(values)
    for matrix in SparseMatrix(csr_array(values)), *map(matrix_of, others):
        np.testing.assert_array_equal(hash_rows(numbers(150), matrix, rows), expected)


def test_trying_every_possible_row_finds_mostly_false_ones():
    everyone = np.array(list(itertools.product(range(100), range(366), range(20))))
    chosen = np.random.default_rng(0).choice(len(everyone), 50, replace=False)
    steps = Fingerprint.of(numbers(3), matrix_of(everyone[chosen]), None).steps
    codes = hash_rows(numbers(3), matrix_of(everyone), np.arange(len(everyone))) % np.uint64(
        1_024 * len(steps)
    )
    matches = np.flatnonzero(np.isin(codes, steps.cumsum()))
    assert set(chosen) <= set(matches)
    assert len(matches) == pytest.approx(50 + len(everyone) / 1_024, rel=0.15)


def test_it_adds_little_to_a_model_of_any_size():
    X = np.random.default_rng(0).random((100_000, 3))
    for model in tj.DecisionTreeRegressor(max_depth=1), tj.ExtraTreesRegressor(20, max_depth=1):
        model.fit(X, X[:, 0])
        if hasattr(model, "estimators_"):
            model.estimators_ = model.estimators_[:10]
        assert len(pickle.dumps(model._model.fingerprints)) < 9_000
