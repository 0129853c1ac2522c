"""Reading and assigning a forest's `estimators_`."""

import pickle

import numpy as np
import pytest
import sklearn.tree

import treejit as tj
from tests.export.engines import assert_agrees
from tests.problems import answers, fit
from tests.reference import assert_same_tree


@pytest.fixture
def forest(penguins):
    return tj.RandomForestClassifier(30, oob_score=True, random_state=0).fit(*penguins)


def test_merging_and_thinning_average_the_trees_given(forest, penguins, tmp_path):
    X, y = penguins
    others = [*tj.ExtraTreesClassifier(2).fit(X, y), tj.OptimalTreeClassifier().fit(X, y)]
    trees = forest.estimators_[::10] + others
    forest.estimators_ = forest.estimators_[::10]
    forest.estimators_ += others
    forest.save(tmp_path / "merged.tj")
    for model in (forest, tj.load(tmp_path / "merged.tj"), pickle.loads(pickle.dumps(forest))):
        np.testing.assert_allclose(answers(model, X), np.mean([answers(t, X) for t in trees], 0))
        assert [tree.to_text() for tree in model] == [tree.to_text() for tree in trees]
    assert_agrees("python", forest, X)
    total = forest.shap_values(X[:9]).sum(axis=1) + forest.expected_value_
    np.testing.assert_allclose(total, answers(forest, X[:9]), atol=1e-12)


def test_results_that_no_longer_hold_are_dropped(forest, penguins):
    forest.estimators_ = forest.estimators_
    assert forest.oob_score_ > 0.9
    forest.estimators_ = forest.estimators_[:5]
    for name in ("oob_score_", "oob_decision_function_", "estimators_samples_"):
        with pytest.raises(AttributeError, match="estimators_"):
            getattr(forest, name)
    with pytest.raises(ValueError, match="needs every tree's draw"):
        forest.set_params(warm_start=True).fit(*penguins)


def test_quantiles_survive_thinning_and_merging_if_every_tree_keeps_targets(diamonds):
    X, y = diamonds[0][::50], diamonds[1][::50]
    large, small = (
        tj.RandomForestRegressor(n, keep_targets=True, random_state=0).fit(X, y) for n in (6, 3)
    )
    large.estimators_ = large.estimators_[2::-1]
    np.testing.assert_array_equal(*(x.predict_quantiles(X, [0.11, 0.87]) for x in (large, small)))
    # Three more trees give half the weight to targets that are all higher.
    higher = tj.RandomForestRegressor(3, keep_targets=True, random_state=0).fit(X, y + 10**6)
    large.estimators_ += higher.estimators_
    expected = np.c_[small.predict_quantiles(X, 0.22), higher.predict_quantiles(X, 0.74)]
    np.testing.assert_array_equal(large.predict_quantiles(X, [0.11, 0.87]), expected)
    large.estimators_ += tj.RandomForestRegressor(1).fit(X, y).estimators_
    with pytest.raises(ValueError, match="every tree to be fitted with keep_targets"):
        large.predict_quantiles(X, [0.5])


def test_a_warm_start_after_thinning_repeats_no_tree(penguins):
    forest = tj.RandomForestClassifier(4, warm_start=True, random_state=0).fit(*penguins)
    forest.estimators_ = kept = forest.estimators_[2:]
    assert len({tree.to_text() for tree in forest.fit(*penguins)}) == 4
    assert_same_tree(forest[0], kept[0])


def test_an_unfitted_forest_takes_trees(penguins):
    forest, tree = tj.RandomForestClassifier(), fit(*penguins, max_depth=2)
    forest.estimators_ = [tree]
    assert forest.score(*penguins) == tree.score(*penguins)


@pytest.mark.parametrize(
    "edit",
    ["trees.pop()", "trees.append(1)", "del trees[1:]", "trees[0] = 1", "trees.reverse()"],
)
def test_an_edit_in_place_warns_and_leaves_the_forest(forest, edit):
    before, trees = list(forest), forest.estimators_
    with pytest.warns(tj.TreejitWarning, match="gives a copy.*assign"):
        exec(edit, {"trees": trees})
    assert trees != before == forest.estimators_


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda X, y: fit(X.drop(columns="year"), y), "its columns are"),
        (lambda X, y: fit(X.iloc[:, ::-1], y), "its columns are"),
        (lambda X, y: fit(X.replace("Dream", "Anvers"), y), "'island' has other levels"),
        (lambda X, y: fit(X, y, categorical_features=["year"]), "'year' has the kind 'category'"),
        (lambda X, y: fit(X, y.replace("Gentoo", "King")), "its classes are"),
        (lambda X, y: fit(X, y.rename("genus")), "predicts 'genus', not 'species'"),
        (lambda X, y: tj.DecisionTreeRegressor().fit(X, X["year"]), "predicts numbers"),
        (lambda X, y: tj.DecisionTreeClassifier(), "not fitted"),
        (lambda X, y: sklearn.tree.DecisionTreeClassifier(), "is a sklearn DecisionTree"),
        (lambda X, y: tj.SoftTreeClassifier(), "is a treejit SoftTree"),
    ],
)
def test_trees_that_do_not_belong_are_refused(forest, penguins, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        forest.estimators_ += [make(*penguins)]
    with pytest.raises(ValueError, match="at least one"):
        forest.estimators_ = []
    assert len(forest) == 30 and forest.oob_score_ > 0.9
