"""Columns of many levels, as `category_penalty="auto"` judges them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treejit as tj
from tests.problems import answers
from tests.reference import assert_same_tree
from treejit.data import level_scores

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen level")
Tree, Regressor = tj.DecisionTreeClassifier, tj.DecisionTreeRegressor


def shops(n_rows=1_500, n_shops=250, seed=0):
    """A table with a few gaps, and each row's shop's effect, whose variance is 1."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_shops, size=n_rows)
    effects = np.random.default_rng(99).normal(size=n_shops)[codes]
    X = pd.DataFrame({"shop": [f"shop {code}" for code in codes], "x": rng.normal(size=n_rows)})
    X.loc[::50, "shop"] = None
    return X, effects, rng


def test_scores_are_shrunken_means_and_a_rows_own_fold_is_left_out(monkeypatch):
    monkeypatch.setattr(level_scores._Column, "_resolution", lambda *_: 2.0**-16)
    rng = np.random.default_rng(0)
    codes = rng.integers(2_000, size=12_000)
    y = rng.normal(size=2_000)[codes] + 2 * rng.normal(size=12_000)
    groups = rng.integers(40, size=12_000)
    column = level_scores._Column(codes.astype(float), 2_000, np.ones(12_000), groups)
    scored = column.score(y)

    z = (y - y.mean()) / y.std()
    level = codes[0]
    rows = codes == level
    prior_weight = z[rows].sum() / scored.scores[level] - rows.sum()
    assert prior_weight == pytest.approx(4.0, rel=0.15)  # the noise's variance over the levels'
    for row in range(30):
        others = (codes == codes[row]) & (groups % 5 != groups[row] % 5)
        expected = z[others].sum() / (others.sum() + prior_weight)
        assert scored.values[row] == pytest.approx(expected, abs=1e-3)


def classes_of(effects, n_classes):
    return np.digitize(effects, np.quantile(effects, np.arange(1, n_classes) / n_classes))


#: A tree, and its y given the shops' effects.
CASES = {
    "numbers": (Regressor(), lambda effects, rng: effects + rng.normal(size=len(effects)) / 2),
    "huge": (Regressor(), lambda effects, rng: 1e150 * effects),
    "medians": (
        Regressor(criterion="absolute_error"),
        lambda effects, rng: effects + rng.standard_cauchy(len(effects)) / 20,
    ),
    "counts": (Regressor(criterion="poisson"), lambda effects, rng: rng.poisson(np.exp(effects))),
    "own criterion": (
        Regressor(criterion=tj.criteria.tweedie(1.5)),
        lambda effects, rng: rng.poisson(np.exp(effects)),
    ),
    "two outputs": (Regressor(), lambda effects, rng: np.c_[effects, np.cos(9 * effects)]),
    "constrained": (Regressor(monotonic_cst={"x": 1}), lambda effects, rng: effects),
    "weighted classes": (Tree(class_weight="balanced"), lambda effects, rng: effects > 0.8),
    "4 classes": (Tree(), lambda effects, rng: classes_of(np.cos(9 * effects), 4)),
    "20 classes": (Tree(), lambda effects, rng: classes_of(effects, 20)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_useful_id_is_used_and_the_rules_hold_the_rows_that_meet_them(case, tmp_path):
    template, make_y = CASES[case]
    X, effects, rng = shops(3_000)
    y = make_y(effects, rng)
    weights = rng.integers(4, size=1_500) if len(case) % 2 else np.ones(1_500)
    X_new, y_new, X, y = X[1_500:], y[1_500:], X[:1_500], y[:1_500]
    limits = {"min_samples_leaf": 6, "min_samples_split": 15, "min_weight_fraction_leaf": 0.004}
    fitted = clone(template).set_params(**limits).fit(X, y, weights)
    fitted.save(tmp_path / "tree.tj")
    tree = tj.load(tmp_path / "tree.tj")
    if case == "medians":
        assert np.median(np.abs(tree.predict(X_new) - y_new)) < 0.25  # of 0.67 with no split
    else:
        assert tree.score(X_new, y_new) > 0.35  # and about 0 without the id

    nodes = tree.tree_
    reaches = tree.decision_path(X).toarray().T
    np.testing.assert_array_equal(nodes.n_rows, reaches @ (weights > 0))
    np.testing.assert_allclose(nodes.observed_weight, reaches @ weights)
    assert nodes.n_rows.min() >= 6 and nodes.n_rows[nodes.left >= 0].min() >= 15
    assert nodes.weight.min() >= 0.004 * nodes.weight[0]
    if case != "medians":
        truth = y[:, None] == tree.classes_ if hasattr(tree, "classes_") else y.reshape(1_500, -1)
        means = reaches @ (weights[:, None] * truth) / nodes.observed_weight[:, None]
        observed = nodes.observed.reshape(means.shape)
        np.testing.assert_allclose(observed, means, atol=1e-9 * np.abs(means).max())
    refitted = fitted.refit(X, y, sample_weight=weights)
    np.testing.assert_array_equal(answers(refitted, X_new), answers(tree, X_new))


@pytest.mark.parametrize("model", [Regressor(), tj.RandomForestClassifier(5, random_state=0)])
def test_a_useless_id_changes_nothing(model):
    X, _, rng = shops()
    X = X.fillna("none").assign(z=rng.normal(size=1_500), w=rng.normal(size=1_500))
    y = 1 * (X["x"] + rng.normal(size=1_500) > 0)
    without = clone(model).fit(X.drop(columns="shop"), y)
    np.testing.assert_array_equal(answers(clone(model).fit(X, y), X), answers(without, X))


def test_a_useless_id_can_still_be_missing():
    X, _, rng = shops()
    tree = Regressor(max_depth=1).fit(X, 5 * X["shop"].isna() + rng.normal(size=1_500))
    assert set(tree.rules()["rule"]) == {"shop is missing", "shop is not missing"}


@pytest.mark.parametrize("rows_per_level", [2, 5, 14])
def test_a_deep_forest_of_classes_does_not_learn_the_folds(rows_per_level):
    rng = np.random.default_rng(0)
    codes = rng.integers(3_000 // rows_per_level, size=3_000)
    y, fresh = rng.normal(size=3_000)[codes] + rng.normal(size=(2, 3_000)) > 0
    X = pd.DataFrame({"id": codes.astype(str)})
    forest = tj.RandomForestClassifier(20, oob_score=True, random_state=0).fit(X, y)
    by_majority = (pd.Series(y).groupby(codes).transform("mean") > 0.5) == fresh
    assert forest.score(X, fresh) > by_majority.mean() - 0.02
    assert forest.oob_score_ < forest.score(X, fresh) + 0.03


def test_few_levels_or_many_rows_for_each_keep_the_search_among_subsets():
    for n_rows, n_shops in (300, 32), (4_000, 40):
        X, effects, _ = shops(n_rows, n_shops)
        expected = Regressor(max_depth=4, category_penalty=2).fit(X, effects)
        assert_same_tree(Regressor(max_depth=4).fit(X, effects), expected)


def test_a_new_id_is_an_average_one():
    X, effects, _ = shops()
    y = np.where(X["shop"].isna(), 50.0, 10.0 + effects)
    tree = Regressor(min_samples_leaf=10).fit(X, y)
    assert tree.predict(X.assign(shop="new")).mean() == pytest.approx(10.0, abs=0.3)


def test_out_of_bag_and_cross_validated_scores_are_honest():
    X, effects, rng = shops(12_000, 750)
    y = effects + 2 * rng.normal(size=12_000)
    train, test = slice(3_000), slice(3_000, None)
    forest = tj.RandomForestRegressor(40, min_samples_leaf=5, oob_score=True, random_state=0)
    forest.fit(X[train], y[train])
    assert forest.oob_score_ == pytest.approx(forest.score(X[test], y[test]), abs=0.05)
    tree = Regressor(ccp_alpha="cv", min_samples_leaf=20).fit(X[train], y[train])
    estimate = 1.0 - tree.cv_results_["mean_loss"].min() / y[train].var()
    assert 0.03 < estimate < tree.score(X[test], y[test]) + 0.03


def test_with_groups_an_id_must_tell_of_other_groups():
    X, effects, rng = shops()
    X = X.fillna("none")
    for model in Regressor(max_depth=3), tj.RandomForestRegressor(3, random_state=0):
        assert model.fit(X, effects, groups=X["shop"]).feature_importances_[0] == 0.0
        assert (
            model.fit(X, effects, groups=rng.integers(9, size=1_500)).feature_importances_[0] > 0.8
        )


def test_an_edit_needs_the_groups_of_the_fit():
    X, effects, rng = shops()
    groups = rng.integers(9, size=1_500)
    tree = Regressor(max_depth=3).fit(X, effects, groups=groups)
    assert_same_tree(tree.refit(X, effects, groups=groups), tree)
    with pytest.raises(ValueError, match="Pass the same groups"):
        tree.refit(X, effects)


def test_an_uplift_is_found_among_shops_whose_mean_outcomes_are_alike():
    X, effects, rng = shops(4_000, 100)
    arm = rng.integers(2, size=4_000)
    y = pd.DataFrame({"outcome": (arm - 0.5) * effects + rng.normal(size=4_000) / 3, "arm": arm})
    tree = Regressor(criterion=tj.criteria.uplift(), min_samples_leaf=4).fit(X, y)
    assert np.corrcoef(tree.predict(X), effects)[0, 1] > 0.8
    assert pd.Series(arm).groupby(tree.apply(X)).nunique().min() == 2


def test_a_row_without_weight_is_as_good_as_dropped():
    X, effects, rng = shops()
    is_kept = (rng.random(1_500) < 0.8) | ~X["shop"].duplicated().to_numpy()
    weighted = Regressor(max_depth=5).fit(X, effects, 1.0 * is_kept)
    dropped = Regressor(max_depth=5).fit(X[is_kept], effects[is_kept])
    np.testing.assert_allclose(weighted.predict(X), dropped.predict(X))


def test_pruning_later_is_pruning_at_fit():
    X, effects, rng = shops()
    y = effects + rng.normal(size=1_500)
    chosen = Regressor(ccp_alpha="cv").fit(X, y)
    assert_same_tree(Regressor().fit(X, y).prune(ccp_alpha=chosen.ccp_alpha_), chosen)


def test_a_refit_on_new_rows_gives_their_own_means():
    X, effects, _ = shops()
    X_new, effects_new, _ = shops(seed=1)
    refitted = Regressor(max_depth=2).fit(X, effects).refit(X_new, effects_new)
    means = pd.Series(effects_new).groupby(refitted.apply(X_new)).transform("mean")
    np.testing.assert_allclose(refitted.predict(X_new), means)


def test_a_warm_start_gives_the_forest_of_one_fit():
    X, effects, _ = shops()
    forest = tj.RandomForestRegressor(2, warm_start=True, random_state=0).fit(X, effects)
    forest.set_params(n_estimators=4).fit(X, effects)
    np.testing.assert_array_equal(forest.predict(X), clone(forest).fit(X, effects).predict(X))


@pytest.mark.parametrize(
    "model",
    [
        tj.OptimalTreeRegressor(min_samples_leaf=60),
        tj.OptimalTreeClassifier(class_weight="balanced", min_samples_leaf=60),
        tj.SoftTreeRegressor(max_depth=2, max_iter=20, random_state=0),
    ],
)
def test_optimal_and_soft_trees_judge_ids_too(model, tmp_path):
    X, effects, rng = shops(3_000)
    X["noise"] = [f"n{code}" for code in rng.integers(300, size=3_000)]
    is_classes = isinstance(model, tj.OptimalTreeClassifier)
    y = effects > 0 if is_classes else effects + rng.normal(size=3_000) / 2
    X_new, y_new, X, y = X[1_500:], y[1_500:], X[:1_500], y[:1_500]
    clone(model).fit(X, y).save(tmp_path / "tree.tj")
    tree = tj.load(tmp_path / "tree.tj")

    assert tree.score(X_new, y_new) > (0.9 if is_classes else 0.6)
    assert tree.feature_importances_[2] == 0
    is_leaf = tree.tree_.left < 0
    sizes = np.bincount(tree.apply(X), minlength=len(is_leaf))[is_leaf]
    np.testing.assert_array_equal(tree.tree_.n_rows[is_leaf], sizes)
    if hasattr(tree, "gates_"):
        assert tree.gates_.columns.tolist() == ["x", "score of shop", "shop is missing"]
    else:
        assert sizes.min() >= 60 and not tree.is_optimal_
    unjudged = clone(model).set_params(category_penalty=0).fit(X[["noise"]], y)
    assert unjudged.feature_importances_[0] == 1
