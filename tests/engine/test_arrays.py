"""Binning, histograms and sorting, against NumPy."""

import numpy as np
import pytest

from treejit._jit import kernel
from treejit._jit.threads import ThreadPool
from treejit.data.bins import make_bins, no_bins
from treejit.data.matrix import Matrix
from treejit.engine import CRITERIA, Settings
from treejit.engine.histograms import fill_histogram
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.sorting import MISSING_RANK, POSITION_MASK, RANK_SHIFT
from treejit.engine.splitters.presorted import sort_node
from treejit.engine.statistics import stats_width
from treejit.engine.store import place_columns, plain_store
from treejit.engine.workspace import new_workspace


def awkward_columns(rng, n_rows):
    normal = rng.normal(size=n_rows)
    columns = [
        normal,
        np.exp(100 * normal) * rng.choice([-1, 1], n_rows),
        rng.integers(0, 5, n_rows),
        np.where(rng.random(n_rows) < 0.999, 0.0, normal),
        rng.choice([-np.inf, -1.7e308, -0.0, 0.0, 5e-324, 1.7e308, np.inf, np.nan], n_rows),
        1.0 + rng.integers(0, 400, n_rows) * 2.0**-52,
        np.full(n_rows, np.nan),
        np.arange(n_rows),
    ]
    values = np.column_stack(columns)
    matrix = Matrix(*values.shape)
    matrix.put(range(len(columns)), values)
    return values.T, matrix


@pytest.mark.parametrize("max_bins", [2, 3, 17, 256])
@pytest.mark.parametrize("n_rows", [40, 30_000])
def test_codes_are_those_of_a_binary_search(max_bins, n_rows):
    columns, matrix = awkward_columns(np.random.default_rng(max_bins), n_rows)
    bins = make_bins(matrix, max_bins, ThreadPool(1))
    np.testing.assert_array_equal(bins.by_row.T, bins.by_feature)
    for feature, (values, codes) in enumerate(zip(columns, bins.by_feature, strict=True)):
        histogram = slice(bins.starts[feature], bins.starts[feature + 1] - 1)
        edges = bins.edges[histogram]
        assert len(edges) < max_bins
        np.testing.assert_array_equal(codes, np.searchsorted(edges, values))
        for code in np.flatnonzero(~bins.is_mixed[histogram]):
            assert len(np.unique(values[codes == code])) <= 1


@pytest.mark.parametrize("changed", [[0], [3], [5, 7], []])
def test_the_bins_that_a_store_lends_are_those_made_afresh(changed):
    rng = np.random.default_rng(0)
    pool = ThreadPool(1)
    _, matrix = awkward_columns(rng, 900)
    matrix.put_feature(1, rng.integers(300, size=900).astype(float), n_levels=300)  # has no bins
    store = plain_store(place_columns(matrix.columns), make_bins(matrix, 64, pool))

    view = matrix.with_values({feature: rng.integers(9, size=900) / 2 for feature in changed})
    n_kept = store.n_binned_alike(view.columns)
    assert n_kept == sum(feature != 1 for feature in range(min(changed, default=8)))
    bins = store.bins.continued(n_kept, make_bins(view, 64, pool, n_skipped=n_kept))
    for name, expected in make_bins(view, 64, pool).members().items():
        np.testing.assert_array_equal(getattr(bins, name), expected, strict=True)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_histogram_is_a_tally_by_bin(n_classes, is_weighted):
    rng = np.random.default_rng(0)
    bins = make_bins(awkward_columns(rng, 900)[1], 16, ThreadPool(1))
    rows = np.flatnonzero(rng.random(900) < 0.5).astype(np.uint32)
    y = rng.integers(0, n_classes or 50, len(rows)).astype(float)
    w = rng.random(len(rows)) if is_weighted else np.ones(len(rows))
    histogram = np.full((len(bins.edges), stats_width(n_classes)), np.nan)
    fill_histogram(
        bins, Sample(rows, y, w if is_weighted else w[:0]), 0.0, n_classes, 0, 8, histogram
    )
    terms = [w * (y == k) for k in range(n_classes)] or [w * y * y, w * y]
    expected = np.zeros_like(histogram)
    for start, codes in zip(bins.starts, bins.by_feature, strict=False):
        np.add.at(expected, start + codes[rows], np.column_stack([np.ones(len(y)), w, *terms]))
    np.testing.assert_allclose(histogram, expected, rtol=1e-13)


@kernel
def _rank(space, column, rows, entries):
    sort_node(space, column, rows, 0, entries)


@pytest.mark.parametrize("n_rows", [1, 20, 700, 50_000])
@pytest.mark.parametrize("has_bins", [False, True])
def test_ranks_are_those_of_a_stable_sort(n_rows, has_bins):
    columns, matrix = awkward_columns(np.random.default_rng(n_rows), n_rows)
    bins = make_bins(matrix, 256, ThreadPool(1)) if has_bins else no_bins()
    for values, column in zip(columns, place_columns(matrix.columns), strict=True):
        entries = np.arange(n_rows)
        space = new_workspace(
            plain_store(matrix.columns, bins),
            Search.empty(CRITERIA["gini"], 4),
            n_rows,
            0,
            0,
            Settings("gini"),
        )
        _rank(space, column, np.arange(n_rows, dtype=np.uint32), entries)
        order = np.argsort(values, kind="stable")
        ranks = np.where(np.isnan(values), MISSING_RANK, np.searchsorted(values[order], values))
        np.testing.assert_array_equal(entries & POSITION_MASK, order)
        np.testing.assert_array_equal(entries >> RANK_SHIFT, ranks[order])
