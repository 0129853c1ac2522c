"""Weights in a criterion of one's own, and the arms of an uplift tree."""

import pickle

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import frame


def trial(arms=(0, 1)):
    rng = np.random.default_rng(0)
    X, is_treated = frame(rng.integers(0, 4, 2_000)), rng.random(2_000) < 0.8
    bought = rng.random(2_000) < 0.1 + 0.4 * is_treated * (X["x"] > 1)
    return X, pd.DataFrame({"bought": bought, "arm": np.array(arms)[is_treated.astype(int)]})


def uplift_tree(control=0, **parameters):
    return tj.DecisionTreeRegressor(criterion=tj.criteria.uplift(control), **parameters)


@pytest.mark.parametrize(
    "ask",
    [
        lambda tree, X, y, **given: tree.score(X, y, **given),
        lambda tree, X, y, **given: tree.rules(X, y, **given)["held_out_effect"],
        lambda tree, X, y, **given: tree.prune(X, y, **given).predict(frame(range(4))),
        lambda tree, X, y, **given: tree.refit(X, y, **given).tree_.impurity,
    ],
)
def test_a_weight_is_a_repeated_row(ask):
    X, y = trial()
    counted, tree = X.join(y).value_counts().reset_index(), uplift_tree().fit(X, y)
    found = ask(tree, counted[["x"]], counted[list(y)], sample_weight=counted["count"])
    np.testing.assert_allclose(found, ask(tree, X, y), atol=1e-12)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, X, y, w: model.score(X, y, w),
        lambda model, X, y, w: model.importances(X, y, sample_weight=w, oob=False),
        lambda model, X, y, w: model.rules(X, y, sample_weight=w),
        lambda model, X, y, w: model.drift(X, y, sample_weight=w),
        lambda model, X, y, w: model.prune(X, y, sample_weight=w),
        lambda model, X, y, w: model.plot(held_out=(X, y, w)),
        lambda model, X, y, w: model.split_node(X, y, on="x", at=9, sample_weight=w),
        lambda model, X, y, w: tj.editor(model, X, y, (X, y, w), sample_weight=w),
    ],
)
def test_statistics_never_sees_a_row_without_weight(ask):
    least = []

    def statistics(y):
        least.append(y.min())
        return np.log(y)

    geometric = tj.Criterion(statistics, log_cost, log_mean, log_loss, predicts="log")
    X, y = frame(range(30)), np.arange(30) % 3 * np.arange(30.0)
    tree = tj.DecisionTreeRegressor(criterion=geometric, ccp_alpha="cv").fit(X, y, y > 0)
    ask(tree, X, y, y > 0)
    assert len(least) > 1 and min(least) > 0


def log_cost(weight, sums):
    return -(sums[0] ** 2) / weight


def log_mean(weight, sums):
    return sums[0] / weight


def log_loss(weight, sums, value):
    return weight * value**2 - 2 * value * sums[0]


def test_a_built_in_criterion_does_not_check_a_row_without_weight():
    tree = tj.DecisionTreeRegressor(criterion="poisson").fit(frame([0, 1]), [-1, 3], [0, 1])
    assert tree.predict(frame([0])) == 3


@pytest.mark.parametrize("arms", [("none", "coupon"), (2, 1), (False, True)])
def test_the_arms_may_have_any_labels(arms):
    (X, y), expected = trial(arms), uplift_tree(max_depth=1).fit(*trial())
    tree = pickle.loads(pickle.dumps(uplift_tree(arms[0], max_depth=1).fit(X, y)))
    assert tree.to_text() == expected.to_text()
    assert tree.score(X, y) == expected.score(*trial())
    assert tj.stability(tree, X, y, n_repeats=2, perturb="labels").splits["recurs"][0] == 1
    names = {"X": X, "y": y}
    exec(tj.editor(tree, X, y).code, names)
    assert names["tree"].to_text() == tree.to_text()


def test_arms_that_are_not_a_control_and_one_treatment_are_refused():
    X, y = trial(("none", "coupon"))
    with pytest.raises(ValueError, match="control='None' .did you mean 'none'"):
        uplift_tree("None").fit(X, y)
    with pytest.raises(ValueError, match="keep one treatment"):
        uplift_tree("none").fit(X, y.assign(arm=y["arm"].mask(X["x"] == 0, "email")))
