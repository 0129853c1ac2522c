"""Edits name columns, whatever calendar parts and scores the columns have."""

import datetime

import numpy as np
import pytest

import treejit as tj
from tests.display.raw_table import sales

X, y = sales()
OPENED = X["opened"].dt


@pytest.fixture(scope="module")
def tree():
    return tj.DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=30).fit(X, y)


def assert_counts_meet_rules(tree, X=X, y=y):
    by_leaf = y.groupby(tree.apply(X))
    rules = tree.rules().sort_index()
    assert rules["n"].tolist() == by_leaf.size().tolist()
    np.testing.assert_allclose(rules["mean"], by_leaf.mean())


@pytest.mark.parametrize(
    ("options", "goes_left", "rule"),
    [
        ({}, OPENED.day_of_week < 5, "opened is not a Saturday or Sunday"),
        ({"at": ["saturday", "Sunday"]}, OPENED.day_of_week >= 5, "opened is a Saturday or Sunday"),
        ({"at": "June"}, OPENED.month == 6, "opened is in June"),
        ({"at": "2023-01-01"}, OPENED.year < 2023, "opened <= 2023-01-01 00:00:00"),
        ({"at": "17:59"}, OPENED.hour < 18, "time of day of opened <= 17:59:00"),
        ({"at": datetime.time(5, 59)}, OPENED.hour < 6, "time of day of opened <= 05:59:00"),
        ({"at": 15, "part": "day"}, OPENED.day <= 15, "day of the month of opened <= 15"),
    ],
)
def test_at_picks_the_part_of_a_time(tree, options, goes_left, rule):
    stump = tree.split_node(X, y, on="opened", **options)
    assert np.array_equal(stump.apply(X) == 1, goes_left)
    assert stump.rules()["rule"][1] == rule


def test_a_part_that_is_not_offered_is_refused_with_the_reason(tree):
    early = OPENED.year == 2022
    with pytest.raises(ValueError, match="no month of 'opened'.*span 24 months"):
        tj.DecisionTreeRegressor().split_node(X[early], y[early], on="opened", at="June")
    with pytest.raises(ValueError, match="only if calendar is True or lists 'time'"):
        tj.DecisionTreeRegressor(calendar=False).split_node(X, y, on="opened", at="18:30")
    with pytest.raises(ValueError, match="add part='day'"):
        tree.split_node(X, y, on="opened", at=15)
    with pytest.raises(ValueError, match="weekday of 'opened' has no level 'Sundy'"):
        tree.split_node(X, y, on="opened", at=["Saturday", "Sundy"])
    with pytest.raises(ValueError, match="'amount' has no part 'day'"):
        tree.split_node(X, y, on="amount", part="day")


def test_an_id_is_split_out_of_sample_unless_its_levels_are_given(tree):
    best = tree.split_node(X, y, on="shop")
    assert best.to_text().replace(" (set by hand)", "") == tree.prune(n_leaves=2).to_text()
    given = tree.split_node(X, y, on="shop", at=["SHOP 3 ", "shop 7"])
    is_given = X["shop"].isin(["Shop 3", "Shop 7"])
    assert np.array_equal(given.apply(X) == 1, is_given)
    assert given.rules()["prediction"][1] == pytest.approx(y[is_given].mean())
    assert_counts_meet_rules(tree.split_node(X, y, on="ticket"))


def test_splits_has_a_line_for_each_useful_column_with_the_rows_that_meet_it(tree):
    table = tree.splits(X, y, node=1).set_index("feature")
    assert sorted(table.index) == ["amount", "opened", "shop"]
    assert np.isnan(table["threshold"]["shop"])
    for name, line in table.iterrows():
        sizes = tree.split_node(X, y, node=1, on=name).rules()["n"][[3, 4]]
        assert sizes.tolist() == [line["n_left"], line["n_right"]]


def test_excluding_a_column_excludes_its_parts_and_scores(tree):
    grown = tree.grow(X, y, node=0, exclude=["shop", "opened"])
    assert not grown.rules()["rule"].str.contains("shop|opened|ticket").any()
    assert tree.grow(X, y, node=0, exclude=["shop", "opened", "amount"]).get_n_leaves() == 1


def test_rounding_leaves_scores_alone_and_keeps_the_limits_by_rule(tree):
    rounded = tree.round_thresholds(X, y, tolerance=0.5)
    assert rounded.tree_.threshold[0] == tree.tree_.threshold[0]  # which is on the shops' scores
    assert rounded.rules()["n"].min() >= 30
    assert_counts_meet_rules(rounded)
    hourly = tree.split_node(X, y, on="opened", part="time")
    hourly = hourly.round_thresholds(X, y, to={"opened": "hour"})
    assert hourly.rules()["rule"][1] == "time of day of opened <= 18:00:00"


@pytest.mark.parametrize("groups", [None, np.arange(len(X)) // 3])
def test_a_refit_and_regrowth_on_the_same_rows_give_the_fitted_tree(groups):
    fitted = tj.DecisionTreeRegressor(max_depth=3).fit(X, y, groups=groups)
    assert "cross-fitted" in fitted.to_text()
    assert fitted.refit(X, y, groups=groups).to_text() == fitted.to_text()
    pruned = fitted.prune(n_leaves=3)
    assert_counts_meet_rules(pruned)
    assert pruned.grow(X, y, groups=groups).to_text() == fitted.to_text()


def test_other_rows_need_no_cross_fitting_and_do_not_hide_the_rows_of_the_scores(tree):
    X_new, y_new = sales(seed=1)
    refitted = tree.refit(X_new, y_new)
    assert "cross-fitted" not in refitted.to_text()
    assert_counts_meet_rules(refitted, X_new, y_new)
    assert_counts_meet_rules(tree.prune(X_new, y_new))
    assert tree.grow(X_new, y_new, node=0).grow(X, y, node=0).to_text() == tree.to_text()
