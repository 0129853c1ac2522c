"""The shared search, held to scikit-learn's plain search over the same models."""

import logging
import pickle
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import treejit as tj
from tests.problems import HAZARD, mixed_table, noisy_target, random_problem, random_weights
from tests.reference import assert_same_tree
from treejit.engine import Grower, Progress
from treejit.estimators import shared_fits
from treejit.model.row_reader import RowReader

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NESTING = {
    "max_depth": [1, 2, 4, 7, None],
    "min_samples_split": [2, 9, 40, 0.1, 1.0],
    "max_leaf_nodes": [2, 5, 11, None],
    "ccp_alpha": [0.0, 0.002, 0.02],
}
OTHERS = {
    "min_samples_leaf": [1, 5],
    "min_impurity_decrease": [0.0, 0.004],
    "max_features": [2, None],
    "category_penalty": [0, "auto"],
}
CLASS_SCORERS = [None, "accuracy", "roc_auc", "neg_log_loss", "neg_brier_score"]
NUMBER_SCORERS = [
    None,
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
]


def pick(rng, values):
    return values[rng.integers(len(values))]


def both(estimator, grid, X, y, parameters=None, is_shared=True, **options):
    """Our search and scikit-learn's, checked to agree."""
    ours, plain = (
        library.GridSearchCV(estimator, grid, **options).fit(X, y, **parameters or {})
        for library in (tj, model_selection)
    )
    assert (ours.n_leaves_ is not None) == is_shared
    assert list(ours.cv_results_) == list(plain.cv_results_)
    for name, expected in plain.cv_results_.items():
        found = ours.cv_results_[name]
        if name.startswith("param"):
            assert repr(found) == repr(expected)
        elif name.endswith("_time"):
            assert (found >= 0).all()
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14, err_msg=name)
    fitted = {name for name in vars(plain) if name.endswith("_")}
    assert {name for name in vars(ours) if name.endswith("_")} == fitted | {"n_leaves_"}
    for name in fitted & {"best_index_", "best_params_", "multimetric_", "n_splits_"}:
        assert getattr(ours, name) == getattr(plain, name)
    return ours, plain


def random_grid(rng, is_forest):
    nesting = dict(NESTING)
    if is_forest:
        nesting |= {"n_estimators": [1, 3, 8, 18], "min_samples_split": [2, 9, 0.1, "auto", "auto"]}
    grid = {}
    for name in rng.permutation(list(nesting))[: 2 if is_forest else 3]:
        grid[str(name)] = [pick(rng, nesting[name]) for _ in range(2)]
    if rng.random() < 0.4:
        name = pick(rng, list(OTHERS))
        grid[name] = OTHERS[name]
    return grid


def random_search(seed, families):
    """An estimator, a grid, a table, the parameters of `fit`, and the options of the search."""
    rng = np.random.default_rng(seed)
    family = families[seed % len(families)]
    X = mixed_table(rng, pick(rng, [60, 240, 1_500 if family == "DecisionTree" else 240]))
    if rng.random() < 0.3:  # few distinct rows, so that gains and scores tie
        X = X[["tied", "text", "grade"]]
    n_classes = pick(rng, [0, 0, 2, 2, 3, 10])
    y = noisy_target(rng, X)
    if rng.random() < 0.25:
        X["id"] = [f"n{number}" for number in rng.integers(0, len(X) // 5, len(X))]
        y += 2 * np.sin(pd.factorize(X["id"])[0])

    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
        own = {"criterion": pick(rng, ["gini", "gini", "entropy", "misclassification"])}
        own["class_weight"] = pick(rng, [None, None, "balanced"])
        own["costs"] = pick(rng, [None, None, {(1, 0): 3}])
        scorers = CLASS_SCORERS if n_classes == 2 else [None, "accuracy", "neg_log_loss"]
        estimator = getattr(tj, family + "Classifier")(**own, random_state=seed)
    else:
        criterion = pick(rng, ["squared_error", "squared_error", "poisson", "absolute_error"])
        scorers = NUMBER_SCORERS
        if criterion == "poisson":
            y = rng.poisson(np.exp(y / y.std()))
            scorers = [None, "neg_mean_poisson_deviance"]
        estimator = getattr(tj, family + "Regressor")(criterion=criterion, random_state=seed)
    if family != "DecisionTree":
        estimator.set_params(n_estimators=5)

    weights = random_weights(rng, len(X))
    options = {"scoring": pick(rng, scorers), "cv": 2, "return_train_score": rng.random() < 0.3}
    if rng.random() < 0.25:  # a scorer that needs each setting's own model
        options["scoring"] = get_scorer(options["scoring"] or scorers[1])
    parameters = {} if weights is None else {"sample_weight": weights}
    return estimator, random_grid(rng, family != "DecisionTree"), X, y, parameters, options


@pytest.mark.parametrize("seed", range(40))
def test_a_search_of_trees_equals_the_plain_search(seed):
    *problem, options = random_search(seed, ["DecisionTree"])
    both(*problem, **options)


@pytest.mark.parametrize("seed", range(100, 124))
def test_a_search_of_forests_equals_the_plain_search(seed):
    *problem, options = random_search(seed, ["RandomForest", "ExtraTrees"])
    both(*problem, **options)


@pytest.mark.parametrize("kind", [tj.DecisionTreeClassifier, tj.RandomForestClassifier])
def test_a_scorer_sees_the_model_that_a_fit_gives(kind):
    X, y = random_problem(0, "gini", 300)
    estimator = kind(random_state=0, class_weight="balanced")
    if kind is tj.RandomForestClassifier:
        estimator.set_params(n_estimators=20, oob_score=True)
    seen = []

    def keep(model, X, y):
        seen.append(model)
        return 0.0

    grid = {"max_depth": [3, None], "max_leaf_nodes": [6, None], "ccp_alpha": [0.0, 0.01]}
    folds = [(np.arange(200), np.arange(200, 300))]
    search = tj.GridSearchCV(estimator, grid, scoring=keep, cv=folds, refit=False).fit(X, y)
    assert len(seen) == 8
    for model, n_leaves in zip(seen, search.n_leaves_, strict=True):
        fresh = clone(model).fit(X[:200], y[:200])
        assert model._model.origin == fresh._model.origin
        assert getattr(model, "oob_score_", None) == getattr(fresh, "oob_score_", None)
        trees = [getattr(each, "estimators_", [each]) for each in (model, fresh)]
        for ours, expected in zip(*trees, strict=True):
            assert_same_tree(ours, expected)
        assert n_leaves == sum(tree.get_n_leaves() for tree in trees[1])


def count_calls(monkeypatch, owner, name):
    calls = []
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


@pytest.mark.parametrize("scoring", CLASS_SCORERS)
def test_each_fold_is_read_once_and_each_family_grown_once(scoring, monkeypatch):
    X, y = random_problem(0, "squared_error", 400)
    readings = count_calls(monkeypatch, RowReader, "read_training_rows")
    growths = count_calls(monkeypatch, Grower, "grow")
    models = count_calls(monkeypatch, shared_fits._Part, "_scores_by_scorer")
    grid = NESTING | {"criterion": ["gini", "entropy"]}
    search = tj.GridSearchCV(tj.DecisionTreeClassifier(), grid, scoring=scoring, cv=3, refit=False)
    search.fit(X, y > np.median(y))
    assert (len(readings), len(growths), len(models)) == (3, 6, 0)


def test_each_depth_of_a_forest_chooses_its_own_size():
    X, y = random_problem(3, "squared_error", 800)
    forest = tj.RandomForestRegressor(20, random_state=0)
    sizes = lambda model, X, y: model.min_samples_split_  # noqa: E731
    ours, _ = both(forest, {"max_depth": [2, None]}, X, y, scoring=sizes, cv=2)
    assert len(set(ours.cv_results_["mean_test_score"])) == 2


def test_several_scorers_and_each_way_to_choose(penguins):
    tree = tj.DecisionTreeClassifier()
    grid = [{"max_depth": [1, 3]}, {"ccp_alpha": ["1se", 0.01], "min_samples_leaf": [4]}]
    for scoring, refit in (
        (["accuracy", "neg_log_loss"], "neg_log_loss"),
        ({"right": "accuracy", "f1": "f1_macro"}, False),
        (lambda model, X, y: {"a": model.score(X, y), "size": -model.get_n_leaves()}, "size"),
        ("accuracy", lambda results: 2),
    ):
        ours, plain = both(tree, grid, *penguins, scoring=scoring, refit=refit, cv=3)
        assert repr(ours.scorer_) == repr(plain.scorer_)
        if refit:
            np.testing.assert_array_equal(ours.predict(penguins[0]), plain.predict(penguins[0]))


@pytest.mark.parametrize("cv", [GroupKFold(3), TimeSeriesSplit(2), ShuffleSplit(2, random_state=0)])
def test_any_splitter(cv):
    X, y = random_problem(0, "squared_error")
    groups = {"groups": np.arange(len(X)) // 10}
    both(tj.DecisionTreeRegressor(), {"max_depth": [1, 4]}, X, y, groups, cv=cv)


def test_routed_metadata():
    X, y = random_problem(0, "squared_error")
    parameters = {"groups": np.arange(len(X)) // 5, "sample_weight": 1.0 + np.arange(len(X)) % 3}
    grid = {"max_depth": [1, 4], "n_estimators": [2, 4]}
    with sklearn.config_context(enable_metadata_routing=True):
        forest = tj.RandomForestRegressor(random_state=0)
        forest.set_fit_request(sample_weight=True, groups=True)
        for is_weighted in True, False:
            forest.set_score_request(sample_weight=is_weighted)
            scorer = get_scorer("r2").set_score_request(sample_weight=is_weighted)
            for scoring in None, scorer:
                both(forest, grid, X, y, parameters, cv=GroupKFold(2), scoring=scoring)


def test_other_kinds_of_table_and_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.5)
    y = X[:, 0] + rng.normal(size=200)
    grid = {"max_depth": [1, 5], "min_samples_split": [2, 30]}
    tree = tj.DecisionTreeRegressor()
    for table in X.tolist(), scipy.sparse.csc_array(X):
        both(tree, grid, table, y, cv=2)
    both(tree, grid, X, np.c_[y, y**2], cv=2)
    both(tj.DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0]), grid, X, y, cv=2)
    both(
        tj.DecisionTreeRegressor(splitter="random", random_state=np.random.RandomState(0)),
        grid,
        X,
        y,
    )
    follow_up = np.c_[np.exp(y), rng.random(200) < 0.7]
    both(tj.DecisionTreeRegressor(criterion=HAZARD), grid, X, follow_up, cv=2)
    both(tj.SurvivalTree(), grid, X, follow_up, cv=2)
    both(tj.RandomSurvivalForest(4, random_state=0), grid, X, follow_up, cv=2)

    policies = pd.DataFrame({"x": X[:, 0], "years": rng.uniform(0.1, 2, 200)})
    claims = rng.poisson(policies["years"] * np.exp(policies["x"]))
    rates = tj.DecisionTreeRegressor(criterion="poisson", exposure_column="years")
    for scoring in None, "neg_mean_poisson_deviance":
        both(rates, grid, policies, claims, scoring=scoring, cv=2)


@pytest.mark.parametrize("scoring", ["roc_auc", "accuracy", None])
def test_labels_of_text_and_a_class_that_a_fold_lacks(scoring):
    X, y = random_problem(0, "squared_error")
    labels = np.where(y > np.median(y), "no", "yes").astype(object)
    if scoring != "roc_auc":
        labels[:2] = "maybe"
    both(
        tj.DecisionTreeClassifier(), {"max_depth": [1, 4]}, X, labels, scoring=scoring, cv=KFold(3)
    )


def test_other_estimators_are_fitted_plainly():
    X, y = random_problem(0, "squared_error", categories=False)
    both(Ridge(), {"alpha": [1, 9]}, X.fillna(0).clip(-9, 9), y, is_shared=False)
    pipeline = make_pipeline(tj.DecisionTreeRegressor())
    both(pipeline, {"decisiontreeregressor__max_depth": [1, 2]}, X, y, is_shared=False)


def test_failed_fits_are_reported_as_scikit_learn_does(penguins, caplog):
    tree = tj.DecisionTreeClassifier()
    grid = {"max_depth": [0, 2]}
    with pytest.warns(FitFailedWarning), caplog.at_level(logging.DEBUG, "treejit"):
        ours, _ = both(tree, grid, *penguins, is_shared=False, error_score=-1)
    assert ours.cv_results_["mean_test_score"][0] == -1
    assert "max_depth must be" in caplog.text
    with pytest.raises(ValueError, match="max_depth must be"):
        tj.GridSearchCV(tree, grid, error_score="raise").fit(*penguins)
    with pytest.raises(ValueError, match="Invalid parameter 'depth'"):
        tj.GridSearchCV(tree, {"depth": [1]}).fit(*penguins)
    with pytest.warns(FitFailedWarning):
        searches = [
            library.GridSearchCV(
                tree, grid, cv=KFold(3, shuffle=True, random_state=np.random.RandomState(0))
            )
            for library in (tj, model_selection)
        ]
        assert len({search.fit(*penguins).best_score_ for search in searches}) == 1
    once = KFold(3).split(penguins[0])
    with pytest.warns(FitFailedWarning):
        assert tj.GridSearchCV(tree, grid, cv=once).fit(*penguins).n_splits_ == 3


def test_an_empty_row_is_named_as_the_cause(penguins):
    X, y = penguins
    search = tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_depth": [1]})
    with pytest.raises(ValueError, match=r"1 missing value \(the first in row 7\)"):
        search.fit(X, y.astype(object).mask(y.index == 7))


def test_a_column_that_is_blank_in_a_test_fold_fails_as_predict_does():
    X = pd.DataFrame({"x": np.r_[np.arange(60.0), np.full(30, np.nan)]})
    folds = [(np.arange(60), np.arange(60, 90))]
    tree = tj.DecisionTreeRegressor()
    ours, _ = both(tree, {"max_depth": [1]}, X, np.arange(90), is_shared=False, cv=folds)
    assert np.isnan(ours.best_score_)


def test_threads_leave_the_warning_filters_alone():
    X, y = random_problem(0, "gini", 300)
    X["day"] = pd.date_range("2020-01-01", periods=len(X)).strftime("%d/%m/%Y")
    filters = list(warnings.filters)
    for _ in range(8):
        tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_depth": [1]}, n_jobs=3).fit(X, y)
    assert warnings.filters == filters


@pytest.mark.parametrize("refit", [True, False])
def test_a_warning_about_the_data_is_given_once(penguins, refit):
    X, y = penguins
    search = tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_depth": [1, 2]}, refit=refit)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search.fit(X, y.mask((y == "Adelie") & (X.index % 2 == 0), "adelie"))
    assert [warning.category for warning in caught] == [tj.TreejitWarning]


def test_threads_do_not_change_the_scores_of_an_unseeded_forest(penguins):
    scores = []
    for n_jobs in 1, 3:
        np.random.seed(0)  # noqa: NPY002, since an unseeded fit draws from this generator
        search = tj.GridSearchCV(
            tj.RandomForestClassifier(5), {"max_features": [1, 2]}, n_jobs=n_jobs
        )
        scores.append(search.set_params(scoring="neg_log_loss").fit(*penguins).cv_results_)
    np.testing.assert_array_equal(*(each["mean_test_score"] for each in scores))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_search_and_keeps_the_last_result(penguins, n_jobs):
    search = tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_depth": [1, 3]}, n_jobs=n_jobs)
    results = search.fit(*penguins).cv_results_
    calls = []

    def interrupt(model, X, y):
        calls.append(model)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=interrupt).fit(*penguins)
    assert len(calls) <= n_jobs
    assert search.cv_results_ is results


def test_progress_is_shown(penguins, capsys):
    tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_depth": [1, 3]}, verbose=1).fit(*penguins)
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [tj.DecisionTreeClassifier, tj.RandomForestClassifier])
def test_the_bar_moves_while_the_trees_grow_and_ends_full(penguins, kind, monkeypatch):
    steps = count_calls(monkeypatch, Progress, "advance")
    tj.GridSearchCV(kind(), {"max_depth": [1, 3]}, cv=2, refit=False, verbose=1).fit(*penguins)
    bar = steps[0][0]
    amounts = [amount for owner, amount in steps if owner is bar and amount]
    assert sum(amounts) == pytest.approx(bar.total)
    assert len(amounts) > 4  # more than one for each setting and fold


def test_a_notebook_shows_each_setting_the_choice_and_the_best_tree(penguins):
    search = tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_leaf_nodes": [2, 3, 9]})
    assert "GridSearchCV" in search._repr_html_()
    search = pickle.loads(pickle.dumps(search.fit(*penguins)))
    shown = search._repr_mimebundle_()
    assert search.best_estimator_.plot()._repr_html_() in shown["text/html"]
    assert "Held-out accuracy of 3 settings, over 5 folds" in shown["text/plain"]
    assert "Chosen: max_leaf_nodes=9" in shown["text/plain"]
    boxes = ElementTree.fromstring(search._summary().to_svg()).findall("{*}rect")
    dots = [(float(box.get("x")), float(box.get("y"))) for box in boxes if box.get("rx") == "3"]
    xs, ys = np.transpose(dots)
    assert np.corrcoef(xs, np.log(search.n_leaves_))[0, 1] > 0.9999
    assert np.corrcoef(ys, search.cv_results_["mean_test_score"])[0, 1] < -0.9999
    assert (float(boxes[-1].get("x")) + 3, float(boxes[-1].get("y")) + 3) == pytest.approx(dots[2])
