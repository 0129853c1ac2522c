"""`sample_weight` in whatever scores, summarises or shuffles rows."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import treejit as tj
from tests.problems import fit, frame, make_tree, random_problem
from treejit.explain.stability import compare_rankings


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_held_out_figures_are_weighted_means(criterion):
    X, y = random_problem(0, "squared_error", 600)
    y, weights = (y > 0 if criterion == "gini" else y), np.arange(600) % 5 * 1e200
    tree = make_tree(criterion, max_depth=2).fit(X, y)
    rules, leaves = tree.rules(X, y, sample_weight=weights), tree.apply(X)
    for leaf, (n, mean, low, high) in rules.filter(like="held_out").iterrows():
        assert n == np.count_nonzero(weights[leaves == leaf])
        assert low < mean == pytest.approx(np.average(y, weights=weights * (leaves == leaf)))
        assert high > mean
    even = tree.rules(X, y, sample_weight=np.full(600, 1e-7))
    pd.testing.assert_frame_equal(even, tree.rules(X, y))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_intervals_cover_the_truth_under_uneven_weights(criterion):
    """500 leaves are 500 trials. Intervals that counted rows would cover about two in three."""
    rng, groups = np.random.default_rng(0), np.arange(100_000) % 500
    tree = tj.DecisionTreeRegressor().fit(frame(range(500)), range(500))
    y = rng.normal(0.3, 1.0, len(groups))
    if criterion == "gini":
        tree, y = fit(frame(range(500)), np.arange(500) % 2), 1 * (rng.random(len(groups)) < 0.3)
    rules = tree.rules(frame(groups), y, sample_weight=rng.lognormal(0.0, 1.3, len(groups)))
    assert 0.93 < ((rules["held_out_low"] < 0.3) & (rules["held_out_high"] > 0.3)).mean() < 0.985


@pytest.mark.filterwarnings("ignore:.*are training rows")
def test_importances_follow_the_rows_that_have_the_weight():
    """`a` decides in one half of the rows, and `b` in the other."""
    X = pd.DataFrame(np.random.default_rng(0).random((2_000, 3)), columns=["half", "a", "b"])
    is_first = X["half"] < 0.5
    y = X["a"].where(is_first, X["b"])
    tree = tj.DecisionTreeRegressor().fit(X, y)
    masked = tree.importances(X, y, sample_weight=3.0 * is_first)
    pd.testing.assert_frame_equal(masked, tree.importances(X[is_first], y[is_first]))
    weights = np.where(is_first, 9, 1)
    weighted = tree.importances(X, y, sample_weight=weights, n_repeats=20)["permutation_mean"]
    repeated = tree.importances(X.loc[X.index.repeat(weights)], y.repeat(weights).to_numpy())
    np.testing.assert_allclose(weighted, repeated["permutation_mean"][weighted.index], atol=0.05)
    bars = tj.plot_importances(tree, X, y, sample_weight=3.0 * is_first).patches
    assert [bar.get_width() for bar in bars] == masked["permutation_mean"][::-1].tolist()
    plt.close("all")


def test_weights_without_rows_are_refused(penguins):
    for method in (fit(*penguins).rules, fit(*penguins).importances):
        with pytest.raises(ValueError, match="needs X and y"):
            method(sample_weight=np.ones(344))


@pytest.mark.parametrize("perturb", ["bootstrap", "subsample", "noise", "labels"])
def test_rows_without_weight_do_not_move_stability(perturb):
    X, y = random_problem(0, "squared_error", 300, categories=False)
    weights, tree = 1.0 * (np.arange(300) < 200), tj.DecisionTreeRegressor(max_depth=3)
    options = {"perturb": perturb, "n_repeats": 3, "random_state": 0, "sample_weight": weights}
    other = X.copy()
    other[200:] = X[:100].to_numpy() * 50
    first, second = (
        tj.stability(tree, *rows, **options) for rows in [(X, y), (other, y * weights)]
    )
    pd.testing.assert_frame_equal(first.summary, second.summary)
    pd.testing.assert_frame_equal(first.splits, second.splits)


def test_weighted_ranks_are_those_of_repeated_rows():
    rng = np.random.default_rng(0)
    own, times = rng.integers(0, 30, (100, 1)).astype(float), rng.integers(1, 6, 100)
    refit = own + rng.integers(0, 15, own.shape)
    found = compare_rankings(own, refit, times.astype(float))["rank correlation"]
    assert found == pytest.approx(spearmanr(own.repeat(times), refit.repeat(times))[0])


def test_plots_weigh_their_rows(penguins):
    X, y = penguins
    weights = np.where(y == "Gentoo", 9.0, 1.0)
    tree = tj.DecisionTreeClassifier(max_depth=2).fit(X, y, weights)
    gains = tj.plot_splits(tree, X, y, sample_weight=weights).lines[0].get_ydata()
    assert gains.max() == pytest.approx(tree._model.tree.gains[0])
    shown, only = ["bill_length_mm", "bill_depth_mm"], 1.0 * (y == "Gentoo")
    for plot, rows in [(tj.plot_partition, (X, y)), (tj.plot_surface, (X,))]:
        masked = plot(tree, *rows, shown, sample_weight=only).get_title()
        assert masked == plot(tree, *(x[only > 0] for x in rows), shown).get_title()
        assert masked != plot(tree, *rows, shown).get_title()
    plt.close("all")
