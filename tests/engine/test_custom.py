"""A user's criterion in the engine: against the built-in one, and against a naive search."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy
from sklearn.metrics import mean_tweedie_deviance

import treejit as tj
from tests import reference
from tests.problems import HAZARD, frame, random_limits, random_problem
from tests.reference import assert_same_tree


def mean(weight, sums):
    return sums[0] / weight


SQUARED_ERRORS = {
    "less a constant": tj.Criterion(
        lambda y: y, lambda weight, sums: -(sums[0] ** 2) / weight, mean
    ),
    "whole": tj.Criterion(
        lambda y: np.c_[y, y * y], lambda weight, sums: sums[1] - sums[0] ** 2 / weight, mean
    ),
}


@pytest.mark.parametrize("form", SQUARED_ERRORS)
@pytest.mark.parametrize("seed", range(18))
def test_squared_error_gives_the_built_in_tree(form, seed):
    rng = np.random.default_rng(seed)
    X, y = random_problem(seed, "squared_error")
    X["many"] = pd.Categorical(rng.integers(20, size=len(X)))
    y, limits = np.round(y) if seed % 3 == 0 else y, random_limits(rng)  # whole numbers tie often
    weights = [None, rng.integers(0, 4, len(y)), rng.random(len(y))][seed // 6]
    own, built_in = (
        tj.DecisionTreeRegressor(criterion=criterion, **limits).fit(X, y, weights)
        for criterion in (SQUARED_ERRORS[form], "squared_error")
    )
    assert_same_tree(own, built_in, rtol=1e-10)
    np.testing.assert_allclose(own.feature_importances_, built_in.feature_importances_, atol=1e-9)


@pytest.mark.large
@pytest.mark.parametrize("kind", [tj.RandomForestRegressor, tj.ExtraTreesRegressor])
def test_and_the_built_in_forests(kind):
    X, y = random_problem(0, "squared_error", 20_000)
    own, built_in = (
        kind(3, criterion=criterion, max_depth=9, max_features=3, random_state=0).fit(X, y)
        for criterion in (SQUARED_ERRORS["whole"], "squared_error")
    )
    np.testing.assert_allclose(own.predict(X), built_in.predict(X), atol=1e-10)


def half_deviances(y, mean, power):
    """Return half of Tweedie's unit deviance for each target."""
    if power == 1:
        return xlogy(y, y / mean) - y + mean
    if power == 2:
        return np.log(mean / y) + y / mean - 1
    return (
        y ** (2 - power) / ((1 - power) * (2 - power))
        - y * mean ** (1 - power) / (1 - power)
        + mean ** (2 - power) / (2 - power)
    )


def tweedie_by_definition(y, w, power):
    value = w @ y / w.sum()
    if power and not value:
        return 0.0, value
    return w @ half_deviances(y, value, power), value


@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 3])
def test_the_definition_of_tweedies_cost_is_scikit_learns(power):
    """The naive search uses the definition, since scikit-learn checks its input at each call."""
    rng = np.random.default_rng(0)
    y = rng.gamma(2, size=50)
    if power < 2:
        y[::3] = 0
    w = rng.random(50)
    cost, value = tweedie_by_definition(y, w, power)
    deviance = mean_tweedie_deviance(y, np.full(50, value), sample_weight=w, power=power)
    assert cost == pytest.approx(deviance * w.sum() / 2, rel=1e-12)


def survival_by_definition(y, w):
    hazard = w @ y[:, 1] / (w @ y[:, 0])
    return w @ (hazard * y[:, 0] - xlogy(y[:, 1], hazard)) if hazard else np.inf, hazard


def uplift_by_definition(y, w, overall):
    arms = [y[:, 1] == arm for arm in (1, 0)]
    if not all(map(np.any, arms)):
        return np.inf, np.nan
    treated, control = (np.average(y[arm, 0], weights=w[arm]) for arm in arms)
    return -w.sum() * (treated - control - overall) ** 2, treated - control


def ready_problem(name, rng, signal, w):
    means = np.exp(signal / 3)
    if name == "survival":
        times, ends = rng.exponential(means), rng.exponential(2, len(means))
        y = np.c_[np.minimum(times, ends), times < ends]
        return HAZARD, survival_by_definition, y
    if name == "uplift":
        is_treated = rng.random(len(means)) < 0.4
        y = np.c_[signal * is_treated + rng.normal(size=len(means)), is_treated]
        overall = uplift_by_definition(y, w, 0.0)[1]
        return tj.criteria.uplift(), partial(uplift_by_definition, overall=overall), y
    y = rng.gamma(2, means) * (name >= 2 or rng.random(len(means)) < 0.6)
    return tj.criteria.tweedie(name), partial(tweedie_by_definition, power=name), y


@pytest.mark.parametrize("name", [0, 1, 1.5, 2, 3, "survival", "uplift"])
@pytest.mark.parametrize("seed", range(2))
def test_each_ready_criterion_against_a_naive_search(name, seed):
    rng, (X, signal) = np.random.default_rng(seed), random_problem(seed, "squared_error", 70)
    X, w = X.drop(columns="text"), 3 * rng.random(len(X)) if seed else np.ones(len(X))
    criterion, naive, y = ready_problem(name, rng, signal, w)
    model = tj.DecisionTreeRegressor(criterion=criterion, max_depth=3, min_samples_leaf=3)
    tree, columns = (
        model.fit(X, y, w)._model.tree,
        np.array([reference.as_numbers(X[x]) for x in X]),
    )
    assert tree.n_leaves > 3
    for node, rows in reference.rows_by_node(tree, columns, np.arange(len(y))).items():
        cost, value = naive(y[rows], w[rows])
        np.testing.assert_allclose(tree.observed[node, 0, 0], value, rtol=1e-9)
        np.testing.assert_allclose(tree.impurity[node] * tree.weight[node], cost, atol=1e-9)
        if tree.depth[node] < 3:
            masks = (x for values in columns[:, rows] for x in reference.candidates(values, False))
            sides = [(rows[x], rows[~x]) for x in masks if min(x.sum(), (~x).sum()) >= 3]
            least = min([cost, *(sum(naive(y[x], w[x])[0] for x in pair) for pair in sides)])
            ends = tree.below(node)[1:3] if tree.left[node] >= 0 else [node]
            assert tree.impurity[ends] @ tree.weight[ends] == pytest.approx(least, abs=1e-9)


def test_levels_are_ordered_by_their_value():
    rng = np.random.default_rng(0)
    levels, hazards = rng.integers(30, size=900), rng.permutation(np.geomspace(0.1, 10, 30))
    y = np.c_[rng.exponential(1 / hazards[levels]), np.ones(900)]
    tree = tj.DecisionTreeRegressor(criterion=HAZARD, max_depth=1)
    leaves = tree.fit(X := frame(pd.Categorical(levels)), y).apply(X)
    by_level = pd.DataFrame({"time": y[:, 0], "leaf": leaves}).groupby(levels).mean()
    assert np.count_nonzero(np.diff(by_level.sort_values("time")["leaf"])) == 1


def test_the_functions_see_the_weights_as_given():
    shrunk = tj.Criterion(
        lambda y: y,
        lambda weight, sums: -(sums[0] ** 2) / (weight + 1) if weight >= 6 else np.inf,
        lambda weight, sums: sums[0] / (weight + 1),
    )
    X, y = frame([1, 2, 3, 4, 5]), [-8.0, 0, 0, 0, 1]
    tree = tj.DecisionTreeRegressor(criterion=shrunk).fit(X, y, np.full(5, 3.0))
    np.testing.assert_allclose(tree.predict(X), [-24 / 7] * 2 + [0.3] * 3)


def test_a_side_without_events_has_exactly_none():
    def cost(weight, sums):
        if weight - sums[0] < 0 or 0 < weight - sums[0] < 1e-6 or sums[1] < 0:
            return np.nan
        return -(sums[0] ** 2) / weight

    rng = np.random.default_rng(0)
    X, y = frame(np.arange(300)), (np.arange(300) > 90) | (rng.random(300) < 0.3)
    criterion = tj.Criterion(lambda y: np.c_[y, 0.1 * (1 - y)], cost, mean)
    tree = tj.DecisionTreeRegressor(criterion=criterion).fit(X, y, 0.1 + rng.random(300))
    np.testing.assert_allclose(tree.predict(X), y)


def test_the_cost_is_not_asked_about_sides_that_are_too_small():
    criterion = tj.Criterion(
        lambda y: y, lambda weight, sums: -(sums[0] ** 2) / weight if weight >= 9 else np.nan, mean
    )
    X, y = random_problem(0, "squared_error")
    tree = tj.DecisionTreeRegressor(criterion=criterion, min_samples_leaf=9).fit(X, y)
    assert tree.get_n_leaves() > 8
