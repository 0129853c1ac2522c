"""round_thresholds, and the gains of given cuts that it rests on."""

import math
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests import reference
from tests.problems import CRITERIA, frame, make_tree, random_problem, random_weights

each_criterion = pytest.mark.parametrize("criterion", [*CRITERIA, "absolute_error", "poisson"])


def naive_gain(values, threshold, missing_left, y, w, criterion):
    left = np.where(np.isnan(values), missing_left, values <= threshold)
    return reference.gain(left, y, w, criterion) if 0 < left.sum() < len(left) else -np.inf


@each_criterion
@pytest.mark.parametrize("seed", range(4))
def test_the_gains_of_given_cuts(criterion, seed):
    X, y = random_problem(seed, criterion)
    weights, values = random_weights(np.random.default_rng(seed), len(X)), X["smooth"].to_numpy()
    here = make_tree(criterion).fit(X, y, weights)._rows_at(X, y, 0, weights)
    w, thresholds = np.ones(len(y)) if weights is None else weights, np.linspace(-4, 4, 23)
    values, y, w = (array[here.rows] for array in (values, y, w))
    for missing_left in False, True:
        gains = [naive_gain(values, x, missing_left, y, w, criterion) for x in thresholds]
        found = np.nan_to_num(here.cuts(values, thresholds, missing_left, 0).gains, nan=-np.inf)
        np.testing.assert_allclose(found * reference.cost(y, w, criterion), gains, atol=1e-8)


def neighbours(threshold):
    """Its multiples of 100, 50, 10, 5 and so on, a pair at a time."""
    first = math.floor(math.log10(abs(threshold))) + 1
    for step in (Decimal(f"{x}e{k}") for k in range(first, first - 9, -1) for x in (1, 0.5)):
        below = math.floor(Decimal(threshold) / step)
        yield float(below * step), float((below + 1) * step)


@pytest.mark.parametrize("criterion", [*CRITERIA, "absolute_error"])
@pytest.mark.parametrize("tolerance", [0.002, 0.01, 0.05])
def test_each_threshold_is_the_roundest_that_loses_little_enough(criterion, tolerance):
    X, y = random_problem(5, criterion, 300)
    X, w = X[["smooth", "tailed", "lumpy", "text"]], np.ones(len(y))
    fitted = make_tree(criterion, max_depth=2, min_samples_leaf=30).fit(X, y)
    rounded = fitted.set_params(min_samples_leaf=1).round_thresholds(X, y, tolerance=tolerance)
    reference.assert_is_cart(rounded, X, y, given=range(7))
    columns, tree = np.array([reference.as_numbers(X[name]) for name in X]), rounded._model.tree
    reached = reference.rows_by_node(tree, columns, np.arange(len(y)))
    for node in tree.split_nodes[np.isfinite(tree.threshold[tree.split_nodes])]:
        rows, before = reached[node], fitted.tree_.threshold[node]
        rest = tree.missing_left[node], y[rows], w[rows], criterion

        def gain(threshold, values=columns[tree.feature[node], rows], rest=rest):
            return naive_gain(values, threshold, *rest)

        least = (1 - tolerance) * gain(before) - 1e-9
        pair = next(pair for pair in neighbours(before) if max(map(gain, pair)) >= least)
        assert tree.threshold[node] in pair
        assert gain(tree.threshold[node]) >= max(map(gain, pair)) - 1e-9


def test_a_planted_threshold_is_found_and_reads_the_same_everywhere():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"age": rng.uniform(18, 70, 900), "rate": rng.random(900)})
    y = (X["age"] > 29.9) + 0.4 * (X["rate"] > 0.3) + rng.normal(0, 0.02, 900)
    tree = tj.DecisionTreeRegressor(max_depth=2).fit(X, y).round_thresholds(X, y, tolerance=0.05)
    for text in tree.to_text(), tree.to_sql(dialect="ansi"), " ".join(tree.rules()["query"]):
        assert set(map(float, re.findall(r"(?:<=|>) (\d[\d.]*)", text))) == {30.0, 0.3}


def test_a_float32_threshold_reads_the_same_in_sql():
    X = frame(np.linspace(0, 1, 101, dtype=np.float32))
    y = X["x"] > np.float32(0.3)
    tree = tj.DecisionTreeClassifier().fit(X, y).round_thresholds(X, y, tolerance=0.0)
    (number,) = set(
        re.findall(r"x\"? (?:<=|>) ([\d.]+)", tree.to_text() + tree.to_sql(dialect="ansi"))
    )
    assert len(number) <= 5
    assert tree.score(X, y) == tree.round_thresholds(X, y, {"x": 0.1}).score(X, y) == 1.0


@each_criterion
def test_the_best_multiple(criterion):
    X, y = random_problem(6, criterion)
    X, w = frame(X["smooth"] * 10), np.ones(len(y))
    tree = make_tree(criterion, max_depth=1).fit(X, y).round_thresholds(X, y, to={"x": 0.7}).tree_
    rest = tree.missing_left[0], y, w, criterion
    gains = {round(0.7 * k, 1): naive_gain(X["x"], 0.7 * k, *rest) for k in range(-60, 60)}
    assert gains[tree.threshold[0]] == pytest.approx(max(gains.values()))


START = pd.Timestamp("2019-01-01")


@pytest.mark.parametrize(
    ("values", "cut", "to", "text"),
    [
        (np.arange(1_000), 498, None, "500"),
        (np.arange(10), 6, None, "6"),
        (np.arange(1_000) * 1e-30, 298.5e-30, None, "3e-28"),
        (np.arange(1_000) * -1e30, -298.5e30, None, "-3e+32"),
        (pd.date_range(START, periods=999), pd.Timestamp("2020-01-02"), None, "2020-01-01"),
        (pd.date_range(START, periods=999), pd.Timestamp("2020-02-27"), None, "2020-02-29"),
        (pd.date_range(START, periods=999), pd.Timestamp("2020-03-12"), "quarter", "2020-03-31"),
        (pd.period_range(START, periods=30, freq="M"), pd.Period("2019-06"), "quarter",
         "2019-06-30"),
        (pd.date_range(START, periods=999, freq="min"), START + pd.Timedelta("362min"), None,
         "2019-01-01 06:00:00"),
        (pd.date_range(START, periods=999, freq="min").time, pd.Timestamp("7:47").time(), "15min",
         "07:45:00"),
        (pd.to_timedelta(np.arange(999), "h"), pd.Timedelta("242h"), None, "10 days 00:00:00"),
    ],
)  # fmt: skip
def test_round_numbers_and_times(values, cut, to, text):
    X = frame(values)
    y = X["x"] > cut
    tree = tj.DecisionTreeClassifier().fit(X, y).round_thresholds(X, y, to and {"x": to}, 0.03)
    assert tree.rules()["rule"].iloc[0] == f"x <= {text}"


@pytest.mark.parametrize("to", [None, "day", "month", "quarter", "year"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "America/Los_Angeles", "+05:30"])
@pytest.mark.parametrize("step", ["h", "D"])
def test_a_split_at_new_year_stays_there(to, zone, step):
    X = frame(pd.date_range("2023-12-20", periods=400, freq=step, tz=zone))
    y = X["x"].dt.year > 2023
    tree = tj.DecisionTreeClassifier().fit(X, y).round_thresholds(X, y, to and {"x": to}, 0.1)
    assert tree.score(X, y) == 1
    if zone or step == "h":
        new_year = pd.Timestamp("2024-01-01", tz=zone)
        assert tree.predict(frame([new_year - pd.Timedelta("1s"), new_year])).tolist() == [0, 1]


def test_a_threshold_set_by_hand_stays_but_one_found_for_a_chosen_column_moves(penguins):
    model = tj.DecisionTreeClassifier()
    for options, threshold in ({"at": 4_321.5}, 4_321.5), ({}, 4_500.0):
        tree = model.split_node(*penguins, on="body_mass_g", **options)
        rounded = tree.round_thresholds(*penguins, to={"body_mass_g": 500})
        assert rounded.tree_.threshold[0] == threshold
        assert rounded.tree_.by_hand[0]


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 20}, {"min_weight_fraction_leaf": 0.01}])
def test_rounding_keeps_the_leaf_limits(limit):
    X, y = random_problem(7, "squared_error", 2_000)
    fitted = tj.DecisionTreeRegressor(**limit).fit(X, y)
    rounded = fitted.round_thresholds(X, y, tolerance=0.1)
    assert rounded.tree_.n_rows.min() == 20
    assert not np.array_equal(rounded.tree_.n_rows, fitted.tree_.n_rows)


def test_rounding_a_full_tree_keeps_its_counts_true():
    X, y = random_problem(8, "gini", 400)
    with warnings.catch_warnings(action="ignore", category=tj.TreejitWarning):  # leaves may empty
        rounded = tj.DecisionTreeClassifier().fit(X, y).round_thresholds(X, y, tolerance=0.3)
    reference.assert_is_cart(rounded, X, y, given=range(rounded.tree_.node_count))


@pytest.mark.parametrize("tolerance", [0.0, 0.01])
def test_a_threshold_does_not_jump_to_a_tied_split_that_would_empty_leaves(tolerance):
    X, y = frame([1.1, 7.3, 8.2, 12.4]), [0, 1, 1, 0]
    tree = tj.DecisionTreeClassifier().fit(X, y).round_thresholds(X, y, tolerance=tolerance)
    assert tree.tree_.threshold[tree._model.tree.split_nodes].tolist() == [5.0, 10.0]


def test_a_step_that_parts_no_rows_warns():
    X, y = frame([11.1, 12.2, 13.3]), [0, 1, 1]
    with pytest.warns(tj.TreejitWarning, match="No multiple of to.'x'."):
        tree = tj.DecisionTreeClassifier().fit(X, y).round_thresholds(X, y, to={"x": 10})
    assert tree.tree_.threshold[0] == 12.0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": 5}, "to must be a dict"),
        ({"to": {"Year": 5}}, "did you mean 'year'"),
        ({"to": {"island": 5}}, "holds no numbers or times"),
        ({"to": {"year": 0}}, "must be a number above 0"),
        ({"to": {"day": 7}}, "must be a duration.*or 'month'"),
        ({"tolerance": 5}, "from 0 to 1"),
    ],
)
def test_bad_arguments(penguins, options, message):
    X, y = penguins[0].assign(day=pd.date_range(START, periods=344)), penguins[1]
    with pytest.raises(ValueError, match=message):
        tj.DecisionTreeClassifier(max_depth=1).fit(X, y).round_thresholds(X, y, **options)
