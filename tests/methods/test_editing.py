"""split_node, grow and refit."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import treejit as tj
from tests import reference
from tests.export.engines import assert_agrees
from tests.problems import (
    CRITERIA,
    awkward_table,
    frame,
    make_tree,
    random_limits,
    random_problem,
    random_weights,
    trying_rows,
)
from tests.reference import assert_is_cart, assert_same_tree

EVERY_CRITERION = [*CRITERIA, "absolute_error", "poisson"]
each_criterion = pytest.mark.parametrize("criterion", EVERY_CRITERION)


def assert_counts_hold(model, X, y, weights=None):
    assert_is_cart(model, X, y, weights, given=range(model.tree_.node_count))


def problem(seed, criterion, n_rows=150):
    rng = np.random.default_rng(seed)
    X, y = random_problem(seed, criterion, n_rows)
    model = make_tree(criterion, category_penalty=0.0, **random_limits(rng))
    return model, X, y, random_weights(rng, n_rows)


@pytest.fixture
def steered(penguins):
    tree = tj.DecisionTreeClassifier().split_node(*penguins, on="island", at=["Dream"])
    return tree.split_node(*penguins, 2, "year", 2008).grow(*penguins, max_leaf_nodes=8)


@each_criterion
@pytest.mark.parametrize("seed", range(8))
def test_growing_in_steps_or_refitting_gives_the_tree_of_fit(criterion, seed):
    model, X, y, weights = problem(seed, criterion, [150, 4_000][seed % 2])
    fitted = clone(model).fit(X, y, weights)
    assert_same_tree(model.grow(X, y, sample_weight=weights), fitted)
    assert_same_tree(fitted.refit(X, y, sample_weight=weights), fitted)
    top = model.grow(X, y, sample_weight=weights, max_leaf_nodes=3)
    assert_same_tree(top.grow(X, y, sample_weight=weights), fitted, rtol=1e-12)


@pytest.mark.parametrize(
    "parameters",
    [
        {"splitter": "random", "random_state": 1},
        {"max_features": 2, "random_state": 1},
        {"monotonic_cst": {"smooth": 1, "tied": -1}},
        {"class_weight": "balanced"},
        {"ccp_alpha": 0.002},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_seeds_and_constraints_pass_through_given_splits(parameters):
    X, y = random_problem(3, "squared_error", 3_000)
    model, y = tj.DecisionTreeClassifier(max_depth=7, **parameters), y > np.median(y)
    fitted, regrown = clone(model).fit(X, y), model.grow(X, y, max_depth=2).grow(X, y)
    assert_same_tree(regrown, fitted)
    assert_same_tree(fitted.grow(X, y, node=2), fitted)
    assert regrown.to_text() == fitted.to_text()


@pytest.mark.parametrize("kind", ["sparse", "wide", "many classes", "outputs", "large"])
def test_every_kind_of_search_starts_from_given_splits(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size={"wide": (200, 600), "large": (120_000, 10)}.get(kind, (900, 6)))
    y = (X[:, 0] + X[:, 1] + rng.normal(size=len(X))).astype(int)
    y = {"many classes": (9 * X[:, 0]).astype(int), "outputs": np.c_[y, y % 2]}.get(kind, y)
    X = csr_array(X * (X > 0)) if kind == "sparse" else X
    model = tj.DecisionTreeClassifier(max_depth=9)
    fitted = clone(model).fit(X, y)
    assert_same_tree(model.grow(X, y, max_depth=6).grow(X, y), fitted)
    assert_same_tree(model.split_node(X, y, by_hand=False).grow(X, y), fitted)
    rounded = fitted.round_thresholds(X, y, tolerance=0.0)
    assert rounded.score(X, y) == pytest.approx(fitted.score(X, y), abs=0.01)


@each_criterion
@pytest.mark.parametrize("seed", range(5))
def test_growth_under_a_forced_split_is_cart(criterion, seed):
    model, X, y, weights = problem(seed, criterion)
    forced = model.split_node(X, y, on="tied", at=3, sample_weight=weights)
    assert (forced.tree_.feature[0], forced.tree_.threshold[0]) == (2, 3.0)
    assert_is_cart(forced.grow(X, y, sample_weight=weights), X, y, weights, given=[0])


@each_criterion
@pytest.mark.parametrize("name", ["smooth", "lumpy", "text", "grade"])
@pytest.mark.parametrize("missing", [None, "left", "right"])
def test_the_best_split_on_a_column(criterion, name, missing):
    X, y = random_problem(4, criterion)
    X[name] = X[name].mask(np.arange(len(X)) % 7 == 0)
    tree = make_tree(criterion).split_node(X, y, on=name, missing=missing)
    values, is_unordered = reference.as_numbers(X[name]), name == "text"
    splits = reference.allowed_splits([values], [is_unordered], y, np.ones(len(y)), criterion)
    if missing and not is_unordered:
        splits = [x for x in splits if x.goes_left[0] == (missing == "left")]
    gain = reference.gain(tree.apply(X) == 1, y, np.ones(len(y)), criterion)
    assert gain == pytest.approx(max(split.gain for split in splits), abs=1e-9)
    assert not missing or tree.tree_.missing_left[0] == (missing == "left")


@each_criterion
@pytest.mark.parametrize("seed", range(4))
def test_missing_values_take_the_better_side(criterion, seed):
    X, y = random_problem(seed, criterion)
    X["smooth"] = X["smooth"].mask(np.arange(len(X)) % 5 == 0)
    goes_left = make_tree(criterion).split_node(X, y, on="smooth", at=0.1).apply(X) == 1
    sides = goes_left, goes_left ^ X["smooth"].isna().to_numpy()
    chosen, other = (reference.gain(side, y, np.ones(len(y)), criterion) for side in sides)
    assert chosen >= other - 1e-9


def test_without_gaps_they_take_the_heavier_side_or_the_one_given():
    X, y, gap = frame(np.arange(10.0)), np.arange(10.0), frame([np.nan])
    split = tj.DecisionTreeRegressor().split_node
    assert [split(X, y, 0, "x", at).apply(gap)[0] for at in (2, 7)] == [2, 1]
    given = split(X, y, 0, "x", 2, missing="left").grow(X, y, max_depth=2).refit(X, y)
    assert given.tree_.missing_left[0]
    assert "x <= 2 or missing" in given.to_text()


@pytest.mark.parametrize(
    ("name", "at", "query"),
    [
        ("a b", 20, "`a b` <= 20"),
        ("a b", "20", "`a b` <= 20"),
        ("a_b", 0.3, "a_b <= 0.3"),
        ("R&D <5", ["it's", "東京"], """`R&D <5` in ["it's", '東京']"""),
        ("R&D <5", "nan", "`R&D <5` == 'nan'"),
        ("grade", "m", "grade <= 'm'"),
        ("grade", {"l", "m"}, "grade <= 'm'"),
        ("select", False, "select == False"),
        ("day", "2020-02-03", "day <= '2020-02-03'"),
        ("day", "3 Feb 2020", "day <= '2020-02-03'"),
        ("day", "13/02/2020", "day <= '2020-02-13'"),
        ("day", datetime.date(2020, 2, 3), "day <= '2020-02-03'"),
        ("moment", np.datetime64("2020-02-03T12:30"), "moment <= '2020-02-03 12:30'"),
        ("zoned", "2020-03-17 12:00", "zoned <= '2020-03-17 12:00+09:00'"),
        ("zoned", "2020-03-17 03:00 UTC", "zoned <= '2020-03-17 12:00+09:00'"),
        ("span", "5h", "span <= '5h'"),
        ("span", datetime.timedelta(hours=5), "span <= '5h'"),
    ],
)
def test_at_is_read_in_the_columns_own_terms(name, at, query):
    X = awkward_table()[["plain", name]]
    if name == "a_b":
        X.loc[:9, name] = np.float32(0.3)
    tree = tj.DecisionTreeRegressor().split_node(X, X.index, on=name, at=at, missing="right")
    assert list(X.index[tree.apply(X) == 1]) == list(X.dropna(subset=name).query(query).index)
    assert name != "a_b" or "a_b <= 0.3 " in tree.to_text()


def test_a_gap_among_the_levels_sends_missing_values_left(penguins):
    X, y = penguins
    tree = tj.DecisionTreeClassifier().split_node(X, y, on="sex", at=["male", None])
    np.testing.assert_array_equal(tree.apply(X) == 1, X["sex"] != "female")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "Plain"}, "no column 'Plain' .did you mean 'plain'"),
        ({"on": ["plain", "day"]}, "on must be one column"),
        ({"at": 3}, "needs its column"),
        ({"node": 1}, "Node ids run from 0 to 0"),
        ({"on": "a b", "at": 99}, "right side empty.*runs from -5 to 49.*missing to 'right'"),
        ({"on": "a_b", "at": -99, "missing": "left"}, "left side empty"),
        ({"on": "grade", "at": "h"}, "right side empty.*holds only {l, m, h}"),
        ({"on": "grade", "at": ["h"]}, "have an order"),
        ({"on": "grade", "at": "M"}, "no level 'M' .did you mean 'm'"),
        ({"on": "R&D <5", "at": []}, "left side empty"),
        ({"on": "R&D <5", "at": ["", None], "missing": "right"}, "Leave one out"),
        ({"on": "plain", "at": "1,5"}, "is a number, such as 1234.5; not '1,5'"),
        ({"on": "plain", "at": [1, 2]}, "is a number"),
        ({"on": "plain", "at": np.nan}, "is a number"),
        ({"on": "day", "at": 5}, "is at a date.*add part='day'"),
        ({"on": "day", "at": 50}, "is a date"),
        ({"on": "day", "at": "02/03/2020"}, "either number could be the month"),
        ({"on": "moment", "at": "2020-02-03 00:00 UTC"}, "without a time zone"),
        ({"on": "day", "at": "1 2 2020"}, "either number could be the month"),
        ({"on": "moment", "at": "18:30", "part": "timeline"}, "is a time without"),
        ({"on": "select", "at": True}, "the last level that goes left"),
        ({"node": "plain"}, "with on='plain'"),
        ({"on": "span", "at": "5"}, "is a duration"),
        ({"on": "plain", "missing": "Left"}, "did you mean 'left'"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(options, message):
    X = awkward_table()
    with pytest.raises(ValueError, match=message):
        tj.DecisionTreeRegressor().split_node(X, X.index, **options)


def test_a_node_without_a_best_split_says_why():
    X, model = frame([1, 2, 3]).assign(same=7), tj.DecisionTreeRegressor()
    with pytest.raises(ValueError, match="same value of it"):
        model.split_node(X, [1, 2, 3], on="same")
    with pytest.raises(ValueError, match="same y"):
        model.split_node(X, [5, 5, 5])
    assert model.split_node(X, [5, 5, 5], on="x", at=1).get_n_leaves() == 2


def test_a_forced_split_may_break_a_size_limit():
    X, y = frame(np.arange(10)), np.arange(10) > 0
    model = tj.DecisionTreeClassifier(min_samples_leaf=3, max_depth=1)
    assert model.split_node(X, y).tree_.n_rows.tolist() == [10, 3, 7]
    tree = model.split_node(X, y, on="x", at=3).split_node(X, y, node=1)
    assert tree.tree_.n_rows.tolist() == [10, 4, 6, 1, 3]


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_edits_keep_a_monotonic_constraint(criterion):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400, 2)), columns=["x", "z"])
    y = rng.poisson(3 + 3 * np.sin(6 * X["x"]) + 9 * (X["x"] > 0.9) + 4 * X["z"])
    model = make_tree(criterion, monotonic_cst={"x": 1}, min_samples_leaf=9)
    with pytest.raises(ValueError, match="must rise with 'x', but its sides give"):
        model.split_node(X, y, on="x", at=0.5)
    tree = model.split_node(X, y, on="z", at=0.5).grow(X, y)
    grid = pd.MultiIndex.from_product([np.linspace(0, 1, 50)] * 2, names=["z", "x"]).to_frame()
    for edited in tree, tree.refit(X, y[::-1]), tree.round_thresholds(X, y, tolerance=0.5):
        assert (np.diff(edited.predict(grid).reshape(50, 50)) >= 0).all()
    assert 0 in tree.tree_.feature


def test_grow_leaves_out_columns_only_where_it_grows(diamonds):
    X, y = (part[::10] for part in diamonds)
    model, out = tj.DecisionTreeRegressor(max_depth=4), ["carat", "y"]
    without = clone(model).fit(X.drop(columns=out), y)
    assert model.grow(X, y, exclude=out).to_text() == without.to_text()
    fitted = clone(model).fit(X, y)
    tree, is_left = fitted.grow(X, y, 2, exclude=out), fitted.decision_path(X)[:, 1].toarray()[:, 0]
    assert not set(X.columns[tree.tree_.feature[tree._model.tree.below(2)[:7]]]) & set(out)
    np.testing.assert_array_equal(tree.predict(X)[is_left > 0], fitted.predict(X)[is_left > 0])
    with pytest.raises(ValueError, match="names every column"):
        model.grow(X, y, exclude=X.columns)


def test_limits_count_the_whole_tree_and_last_for_one_call(steered, penguins):
    assert steered.get_n_leaves() == 8
    assert steered.max_leaf_nodes is None
    assert_same_tree(steered.grow(*penguins, max_leaf_nodes=4), steered)
    assert steered.grow(*penguins, 1, max_depth=1).tree_.left[1] == -1
    with pytest.raises(TypeError, match="did you mean 'max_depth'"):
        steered.grow(*penguins, maxdepth=3)
    with pytest.raises(ValueError, match="max_depth must be"):
        steered.grow(*penguins, max_depth=-1)


def test_cross_validation_sizes_only_the_new_splits():
    X, y = random_problem(1, "squared_error", 600)
    folds = list(KFold(3).split(X))
    model = tj.DecisionTreeRegressor(ccp_alpha="1se", cv=folds)
    pd.testing.assert_frame_equal(model.grow(X, y).cv_results_, clone(model).fit(X, y).cv_results_)
    noise = np.random.default_rng(0).normal(size=len(X))
    top = tj.DecisionTreeRegressor(max_depth=3, cv=folds).fit(X, y)
    sized = top.grow(X, noise, max_depth=9, ccp_alpha="1se")
    assert_same_tree(sized, top.refit(X, noise))
    assert sized.tree_.by_hand is None


@each_criterion
def test_refit_keeps_every_route_and_counts_the_new_rows(criterion):
    X, y = random_problem(2, criterion, 1_500)
    X["smooth"] = X["smooth"].fillna(0.0).mask((X.index > 600) & (X.index % 9 == 0))
    tree = make_tree(criterion, min_samples_leaf=40).fit(X[:600], y[:600])
    weights = np.random.default_rng(0).random(len(X))
    refitted = tree.refit(X, y, sample_weight=weights)
    np.testing.assert_array_equal(refitted.apply(X), tree.apply(X))
    assert_counts_hold(refitted, X, y, weights)


def test_after_a_refit_the_rules_still_tell_the_rows_apart():
    tree = tj.DecisionTreeRegressor().fit(frame([1.0, 1.24689]), [0, 1])
    assert tree.rules()["rule"].iloc[0] == "x <= 1.123"
    refitted = tree.refit(frame([1.1234, 2.0, np.nan]), [0, 1, 1])
    assert refitted.rules()["rule"].tolist() == ["x <= 1.12345", "x > 1.12345 or missing"]


def test_a_branch_that_no_row_reaches_is_cut_off():
    X, y = frame(np.arange(8.0)), np.arange(8.0)
    tree, kept = tj.DecisionTreeRegressor().fit(X, y), [4, 5, 7]
    with pytest.warns(tj.TreejitWarning, match="No row reaches 2 branches"):
        refitted = tree.refit(X.iloc[kept], y[kept])
    assert refitted.rules()["rule"].tolist() == ["x <= 4.5", "4.5 < x <= 5.5", "x > 5.5"]
    assert refitted.predict(X).tolist() == [4] * 5 + [5, 7, 7]


def test_edits_check_their_rows(penguins):
    X, y = penguins
    tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y, np.linspace(1, 2, len(X)))
    with pytest.raises(ValueError, match="classes that were not seen"):
        tree.refit(X[1:], y[1:].replace("Gentoo", "gentoo"))
    for method in "refit", "round_thresholds":
        with pytest.raises(NotFittedError):
            getattr(clone(tree), method)(X, y)


def test_an_edit_never_forgets_the_weights_of_the_fit():
    X, y = frame([1, 2, 3, 4]), [0, 0, 3, 5]
    tree = make_tree("squared_error", max_depth=1).fit(X, y, [1, 1, 1, 3])
    assert tree.refit(X, y, sample_weight=1).predict(X).tolist() == [0, 0, 4, 4]
    with pytest.raises(ValueError, match="Pass the same sample_weight"):
        tree.grow(X, y)


def test_automatic_pruning_keeps_splits_set_by_hand(penguins):
    X, y = penguins
    tree = tj.DecisionTreeClassifier(max_depth=2).fit(X, y).split_node(X, y, 3, "year", 2008)
    tree = tree.grow(X, y, max_depth=6)
    useless = X, np.full(len(X), "Adelie")
    for pruned in tree.prune(ccp_alpha=9.0), tree.prune(n_leaves=4):
        assert pruned.tree_.by_hand.tolist() == [0, 0, 0, 2, 0, 0, 0]
    for pruned in tree.prune(*useless), tree.prune(ccp_alpha=9.0).prune(redundant=True):
        assert pruned.tree_.by_hand.sum() == 2
    with pytest.warns(tj.TreejitWarning, match="need 4 leaves"):
        assert tree.prune(n_leaves=2).get_n_leaves() == 4
    assert tree.prune(nodes=[3]).tree_.by_hand is None


def test_marks_are_shown_and_saved(steered, tmp_path):
    steered.save(tmp_path / "tree.tj")
    for tree in steered, tj.load(tmp_path / "tree.tj"), pickle.loads(pickle.dumps(steered)):
        assert np.flatnonzero(tree.tree_.by_hand).tolist() == [0, 2]
        assert tree.to_text().count("(set by hand)") == 4
        assert tree.to_dot().count("set by hand") == 2
        assert tree.plot(layout="diagram").to_svg().count("set by hand") == 2
        assert tree.plot(layout="outline").to_svg().count("set by hand") == 4


@pytest.mark.parametrize("engine", ["duckdb", "python", "onnx", "sklearn"])
def test_an_edited_tree_is_an_ordinary_tree(engine):
    X = awkward_table()
    y = np.random.default_rng(0).integers(3, size=len(X))
    tree = tj.DecisionTreeClassifier().split_node(X, y, on="R&D <5", at=["", "東京", "nan"])
    tree = tree.split_node(X, y, 1, "day", "2020-02-01").split_node(X, y, 2, "a_b", 0.3)
    tree = tree.grow(X, y, max_leaf_nodes=30, min_samples_leaf=4).round_thresholds(X, y, None, 0)
    with pytest.warns(tj.TreejitWarning, match="unseen"):
        assert_agrees(engine, tree, trying_rows(tree, X))
    totals = tree.shap_values(X).sum(axis=1) + tree.expected_value_
    np.testing.assert_allclose(totals, tree.predict_proba(X), atol=1e-12)
    if pd.__version__ >= "3":  # before that, a query cannot name some of these columns
        rules = tree.rules()
        assert [len(X.query(query)) for query in rules["query"]] == rules["n"].tolist()


def test_results_that_no_longer_hold_are_dropped(penguins):
    sized = tj.DecisionTreeClassifier(ccp_alpha="cv").fit(*penguins)
    optimal = tj.OptimalTreeClassifier().fit(*penguins)
    for tree, name in (sized, "cv_results_"), (sized, "ccp_alpha_"), (optimal, "is_optimal_"):
        text = tree.to_text()
        for method in tree.split_node, tree.grow, tree.refit, tree.round_thresholds:
            assert not hasattr(method(*penguins), name)
        assert hasattr(tree, name)
        assert tree.to_text() == text


def test_fit_discards_edits_and_stability_says_so(steered, penguins):
    with pytest.warns(tj.TreejitWarning, match="was edited"):
        tj.stability(steered.prune(n_leaves=5), *penguins, n_repeats=2)
    assert steered.fit(*penguins).tree_.by_hand is None
    tj.stability(steered, *penguins, n_repeats=2)
