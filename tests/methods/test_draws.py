"""Forests whose draws, or out-of-bag scores, miss rows that the user expects them to cover."""

import numpy as np
import pandas as pd
import pytest

import treejit as tj

X = pd.DataFrame(np.random.default_rng(0).random((1_500, 3)), columns=list("abc"))
RARE = np.where(np.arange(1_500) < 12, "fraud", "fine")


def test_a_class_that_every_tree_drew_is_named_at_fit_and_in_the_summary():
    forest = tj.RandomForestClassifier(40, class_weight="balanced", oob_score=True, random_state=0)
    with pytest.warns(tj.TreejitWarning, match="12 of the 12 of class 'fraud'.*balanced_subsample"):
        forest.fit(X, RARE)
    assert np.isnan(forest.oob_decision_function_[:12]).all()
    assert "12 of the 12 of class 'fraud'" in forest._repr_mimebundle_()["text/plain"]
    forest.set_params(class_weight="balanced_subsample").fit(X, RARE)
    assert not np.isnan(forest.oob_decision_function_).any()


def test_few_rows_with_much_of_the_weight():
    forest = tj.ExtraTreesRegressor(40, bootstrap=True, oob_score=True, random_state=0)
    with pytest.warns(tj.TreejitWarning, match="leaves out 2 rows of 1,500.* have 40% of it"):
        forest.fit(X, X["a"], np.where(X.index < 2, 500, 1))


@pytest.mark.parametrize(
    "max_samples, weights, cause",
    [
        (1, None, "about 1 of the 1,500 rows.* an integer is a number of rows"),
        (0.5, np.full(1_500, 1 / 1_500), "share of the total weight.*Rescale"),
        (0.5, np.full(1_500, 0.05), "share of the total weight.*Rescale"),
        (None, np.where(X.index < 3, 1e9, 1), "about 3 of .* a few have nearly all"),
    ],
)
def test_draws_of_a_few_rows(max_samples, weights, cause):
    forest = tj.RandomForestRegressor(3, max_samples=max_samples, random_state=0)
    with pytest.warns(tj.TreejitWarning, match=cause):
        forest.fit(X, X["a"], weights)


def test_small_draws_that_were_asked_for_are_quiet():
    for rows, max_samples in [(X, 50), (X, 0.02), (X[:6], None)]:
        forest = tj.RandomForestRegressor(3, max_samples=max_samples, random_state=0)
        assert len(forest.fit(rows, rows["a"])) == 3


@pytest.mark.parametrize("first", [X.assign(c=np.nan), X[["a", "b"]]], ids=["empty", "absent"])
def test_a_warm_start_says_which_columns_it_ignores(first):
    forest = tj.RandomForestRegressor(2, warm_start=True).fit(first, X["c"])
    forest.set_params(n_estimators=3).fit(X.assign(c=np.nan), X["c"])
    with pytest.warns(tj.TreejitWarning, match="ignore 1 column .*: 'c'"):
        forest.set_params(n_estimators=4).fit(X, X["c"])
