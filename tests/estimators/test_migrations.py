"""Models of format 1 keep their answers, and say what they cannot know."""

import datetime
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.display.test_picture import words_of
from tests.export.engines import assert_agrees
from tests.saved.make import WAYS_TO_LOAD, load_sample, saved_problem

FOLDER = Path(__file__).parents[1] / "saved/format1"


@pytest.fixture(params=WAYS_TO_LOAD)
def load(request, tmp_path):
    return partial(load_sample, FOLDER, request.param, tmp_path)


def test_rates_without_counts_are_called_weighted(load):
    for tree in (load("weighted_tree"), load("weighted_forest")[0]):
        for text in (tree.to_text(), tree.prune(n_leaves=2).to_dot(), words_of(tree.plot())):
            assert "weighted" in text.lower() and "observed" not in text.lower()
        rules = tree.rules()
        assert rules.filter(like="observed").isna().all(axis=None)
        assert rules["rate"].notna().all()


def test_a_plain_tree_observed_what_it_shows(load):
    tree = load("DecisionTreeClassifier")
    assert tree.rules()["observed_rate"].equals(tree.rules()["rate"])
    assert "weighted" not in tree.to_text()


def test_means_that_may_be_clipped_are_called_constrained(load):
    tree = load("monotonic_tree")
    assert "(constrained)" in tree.to_text() and "observed" not in tree.to_text()
    assert tree.rules()["mean"].equals(tree.rules()["prediction"])


def test_leaves_keep_the_statistic_of_their_criterion(load):
    for name, criterion in ("median_tree", "absolute_error"), ("poisson_tree", "poisson"):
        X, _, length = saved_problem()
        tree = tj.DecisionTreeRegressor(criterion=criterion, max_depth=2).fit(X, length)
        assert list(load(name).rules()) == list(tree.rules())
    assert {"median", "deviation"} < set(load("median_tree").rules())
    assert "std" not in load("poisson_tree").rules()


def test_times_of_day_that_were_levels_stay_levels(load):
    tree, X = load("clock_tree"), saved_problem()[0]
    assert "clock in {" in tree.to_text()
    with pytest.warns(tj.TreejitWarning, match="unseen level"):
        unseen = tree.predict(X.assign(clock=datetime.time(9, 31)))
    np.testing.assert_array_equal(unseen, tree.predict(X.assign(clock=None)))
    assert_agrees("python", tree, X)
    assert_agrees("duckdb", tree, X)


def test_forests_keep_their_results_and_grow_on(load):
    X, species, _ = saved_problem()
    quantiles = load("quantile_forest").predict_quantiles(X, [0.1, 0.9])
    assert quantiles.sum(axis=0) == pytest.approx([13_636.1, 16_337.5])  # as version 0.2 gives
    forest = load("weighted_forest")
    is_scored = ~np.isnan(forest.oob_decision_function_[:, 0])
    hits = forest.classes_[forest.oob_decision_function_.argmax(axis=1)] == species
    assert forest.oob_score_ == hits[is_scored].mean()
    assert "without" in forest._repr_mimebundle_()["text/plain"]
    forest.set_params(n_estimators=40, warm_start=True).fit(X, species)
    assert ["observed" in tree.to_text() for tree in forest] == [False] * 3 + [True] * 37


@pytest.mark.skipif(pd.__version__ < "3", reason="It holds frames that pandas 3 pickled.")
def test_pickled_trees_pictures_and_reports_open():
    tree, picture, report = pickle.loads((FOLDER / "results.pickle").read_bytes())
    np.testing.assert_array_equal(tree.observed, tree.value)
    assert "Gentoo" in words_of(picture) and "Gentoo" in repr(picture)
    assert "recurs" in words_of(report.plot())
