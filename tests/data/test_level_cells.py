"""The passes over the rows of a column of many levels, against plain loops."""

import numpy as np
import pytest

from treejit.data.level_cells import N_FOLDS, LevelCells, standardised

N_LEVELS = 7


def naive_folds(codes, weights, groups):
    """The fold of each row that counts."""
    rows = [row for row in range(len(codes)) if weights[row] > 0 and codes[row] < N_LEVELS]
    if groups is None:
        lined_up = sorted(rows, key=lambda row: codes[row])
        return {row: place % N_FOLDS for place, row in enumerate(lined_up)}
    met = sorted({groups[row] for row in rows})
    return {row: met.index(groups[row]) % N_FOLDS for row in rows}


@pytest.mark.parametrize("has_groups", [False, True])
def test_each_row_is_summed_in_the_cell_of_its_fold_and_level(has_groups):
    rng = np.random.default_rng(0)
    codes = rng.choice([*range(N_LEVELS + 1), np.nan], 200)  # with unseen levels and gaps
    weights = rng.choice([0.0, 0.5, 1.0], 200)
    groups = rng.integers(150, size=200) if has_groups else None
    amounts = rng.normal(size=200)
    of_folds = rng.integers(1, 99, (N_FOLDS, N_LEVELS))
    out_of_sample = np.arange(100, 100 + N_LEVELS)

    expected_sums = np.zeros((3, N_FOLDS, N_LEVELS))
    expected_by_row = np.array([*out_of_sample, 0, -1])[np.fmin(codes, N_LEVELS + 1).astype(int)]
    for row, fold in naive_folds(codes, weights, groups).items():
        expected_sums[:, fold, int(codes[row])] += 1, amounts[row], amounts[row] ** 2
        expected_by_row[row] = of_folds[fold, int(codes[row])]

    cells = LevelCells(codes, N_LEVELS, weights, groups)
    np.testing.assert_allclose(cells.sums(amounts), expected_sums, rtol=1e-13)
    np.testing.assert_array_equal(cells.by_row(of_folds, out_of_sample, -1), expected_by_row)


@pytest.mark.parametrize("unit", [1e-300, 1.0, 1e300])
def test_a_standardised_response_has_a_mean_of_0_and_a_variance_of_1(unit):
    response = np.array([1.0, 1.0, 5.0, np.inf]) * unit
    weights = np.array([0.25, 0.25, 0.5, 0.0])
    np.testing.assert_allclose(standardised(response, weights)[:3], [-1, -1, 1])


@pytest.mark.parametrize("weights", [[1.0, 1.0, 0.0], [0.0, 0.0, 0.0]])
def test_a_response_that_is_constant_where_it_has_weight_becomes_zeros(weights):
    assert standardised(np.array([0.1, 0.1, 9.0]), np.array(weights)).tolist() == [0, 0, 0]
