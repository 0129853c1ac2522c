"""Forests whose draws, or out-of-bag scores, miss rows that the user expects them to cover."""

import numpy as np
import pandas as pd
import pytest

import treejit as tj

X = pd.DataFrame(np.random.default_rng(0).random((1_500, 3)), columns=list("abc"))


def test_rows_that_all_of_a_few_trees_drew_are_counted_at_fit_and_in_the_summary():
    forest = tj.RandomForestRegressor(3, max_depth=1, oob_score=True, random_state=0)
    with pytest.warns(tj.TreejitWarning, match="Use more trees") as caught:
        forest.fit(X, X["a"])
    n_unscored = np.isnan(forest.oob_prediction_).sum()
    assert f"leaves out {n_unscored} rows of 1,500" in str(caught[0].message)
    assert f"without {n_unscored} of 1,500 rows" in forest._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize(
    "max_samples, weights, cause",
    [
        (1, None, "about 1 of the 1,500 rows.* an integer is a number of rows"),
        (0.5, np.full(1_500, 1 / 1_500), "share of the total weight.*Rescale"),
        (0.5, np.full(1_500, 0.05), "share of the total weight.*Rescale"),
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
