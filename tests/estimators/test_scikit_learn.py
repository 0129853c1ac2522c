"""Our estimators inside scikit-learn's tools."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import treejit as tj
from tests.problems import every_estimator


def equivalent_only_on_average(estimator):
    """Where rows are drawn at random, a weight equals repeated rows only in expectation."""
    is_drawn = getattr(estimator, "bootstrap", False) or hasattr(estimator, "batch_size")
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names * is_drawn, "rows are drawn at random")


@pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")
@parametrize_with_checks(every_estimator(), expected_failed_checks=equivalent_only_on_average)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_and_parallel_search(penguins):
    steps = FunctionTransformer(lambda X: X.drop(columns="year")), tj.DecisionTreeClassifier()
    grid = {"decisiontreeclassifier__max_depth": [1, 4]}
    search = GridSearchCV(make_pipeline(*steps), grid, n_jobs=2).fit(*penguins)
    assert search.best_params_ == {"decisiontreeclassifier__max_depth": 4}
    assert search.best_score_ > 0.93


def test_cross_validation_and_clone(penguins):
    tree = tj.DecisionTreeClassifier(max_depth=4).fit(*penguins)
    assert clone(tree).get_params() == tree.get_params()
    assert not hasattr(clone(tree), "tree_")
    assert cross_val_score(tree, *penguins).mean() > 0.93


def test_inspection_on_raw_columns(penguins):
    X, y = penguins[0].drop(columns="body_mass_g"), penguins[0]["body_mass_g"].fillna(4_000)
    tree = tj.DecisionTreeRegressor(max_depth=3).fit(X, y)
    importances = permutation_importance(tree, X, y, random_state=0).importances_mean
    assert X.columns[importances.argmax()] == "flipper_length_mm"
    display = PartialDependenceDisplay.from_estimator(tree, X.dropna(), ["flipper_length_mm"])
    curve = display.pd_results[0]["average"][0]
    assert curve[-1] > curve[0] + 500


def test_calibration_on_raw_columns(penguins):
    calibrated = CalibratedClassifierCV(tj.DecisionTreeClassifier(max_depth=3)).fit(*penguins)
    np.testing.assert_allclose(calibrated.predict_proba(penguins[0]).sum(axis=1), 1.0)
    assert calibrated.score(*penguins) > 0.93


@pytest.mark.parametrize("ensemble, depth", [(AdaBoostClassifier, 1), (BaggingClassifier, None)])
def test_ensembles_improve_on_one_tree(ensemble, depth):
    data, tree = load_breast_cancer(return_X_y=True), tj.DecisionTreeClassifier(max_depth=depth)
    many = ensemble(tree, n_estimators=25, random_state=0)
    assert cross_val_score(many, *data).mean() > cross_val_score(tree, *data).mean() + 0.02
