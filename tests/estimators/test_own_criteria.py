"""A user's criterion through the estimators: what works with it, and how mistakes are told."""

import functools
import pickle
import types

import dask.dataframe
import numba
import numpy as np
import pandas as pd
import pytest
from numba.core import event
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

import treejit as tj
from tests.display.test_editor import assert_code_rebuilds, click_about
from tests.export.engines import assert_agrees
from tests.problems import HAZARD, random_problem
from tests.reference import assert_same_tree

UPLIFT = tj.criteria.uplift()
SQUARED_ERROR = {
    "statistics": lambda y: np.c_[y, y * y],
    "cost": lambda weight, sums: sums[1] - sums[0] ** 2 / weight,
    "value": lambda weight, sums: sums[0] / weight,
    "loss": lambda weight, sums, value: sums[1] - 2 * value * sums[0] + weight * value**2,
}


def tree_of(criterion=None, **parameters):
    criterion = criterion or tj.Criterion(**SQUARED_ERROR)
    return tj.DecisionTreeRegressor(criterion=criterion, **parameters)


def people(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, n_rows), "noise": rng.normal(size=n_rows)})
    X["town"] = pd.Series(rng.choice(list("abcd"), n_rows)).mask(rng.random(n_rows) < 0.05)
    return X, rng


def lifetimes(n_rows=3_000, seed=0):
    """The hazard is 0.1, or 0.4 over 60."""
    X, rng = people(n_rows, seed)
    times, ends = rng.exponential(np.where(X["age"] > 60, 2.5, 10)), rng.exponential(8, n_rows)
    return X, pd.DataFrame({"years": np.minimum(times, ends), "died": times < ends})


def trial(n_rows=6_000, seed=0):
    """The treatment adds 1 in towns a and c. Age moves the outcome more, but not the effect."""
    X, rng = people(n_rows, seed)
    is_treated = rng.random(n_rows) < 0.4
    outcome = X["age"] / 20 + is_treated * X["town"].isin(["a", "c"]) + rng.normal(size=n_rows)
    return X, pd.DataFrame({"sales": outcome, "offer": is_treated})


@pytest.mark.parametrize("power", [1.5, 2])
def test_tweedie_recovers_a_planted_mean(power):
    X, rng = people(4_000, 0)
    y = rng.gamma(2, np.where(X["age"] > 45, 150, 50)) * (power == 2 or rng.poisson(1, len(X)))
    tree = tree_of(tj.criteria.tweedie(power), ccp_alpha="1se", min_samples_leaf=20).fit(X, y)
    np.testing.assert_allclose(tree.rules()["mean"], [100, 300], rtol=0.1)
    assert tree.tree_.threshold[0] == pytest.approx(45, abs=1)


def test_survival_recovers_a_planted_hazard():
    X, y = lifetimes()
    tree = tree_of(HAZARD, ccp_alpha="1se", min_samples_leaf=20).fit(X, y)
    np.testing.assert_allclose(tree.rules()["hazard"], [0.1, 0.4], rtol=0.1)
    assert (tree.n_outputs_, tree.predict(X).shape) == (1, (len(X),))
    assert tree.to_text().startswith("[0] hazard (years, died)")


def test_uplift_recovers_a_planted_effect():
    tree = tree_of(UPLIFT, ccp_alpha="cv", min_samples_leaf=300).fit(*trial())
    rules = tree.prune(n_leaves=2).rules()
    assert rules["rule"].iloc[0] == "town in {a, c}"
    np.testing.assert_allclose(rules["effect"], [1, 0], atol=0.15)
    assert tree.get_n_leaves() <= 4


def test_a_constant_added_to_the_effect_changes_no_split():
    X, y = trial(1_000)
    tree, raised = tree_of(UPLIFT, min_samples_leaf=50), y.assign(sales=y["sales"] + 9 * y["offer"])
    np.testing.assert_allclose(tree.fit(X, y).predict(X) + 9, tree.fit(X, raised).predict(X))


def test_a_power_within_rounding_of_two_is_gamma():
    assert repr(tj.criteria.tweedie(sum([0.1] * 20))) == "tweedie(2)"


def test_a_value_that_is_named_as_something_else_is_judged_by_its_loss():
    X, y = random_problem(0, "squared_error")
    logarithms = SQUARED_ERROR | {"statistics": lambda y: np.c_[np.log(y), np.log(y) ** 2]}
    tree = tree_of(tj.Criterion(**logarithms, predicts="log"), max_depth=2).fit(X, np.exp(y))
    assert tree.score(X, np.exp(y)) == pytest.approx(-np.mean((tree.predict(X) - y) ** 2))
    drift = tree.drift(X, np.exp(y))
    np.testing.assert_allclose(drift["observed"], drift["expected"])
    with pytest.raises(ValueError, match="does not predict what the model was fitted to"):
        tree.set_params(criterion=tj.Criterion(**SQUARED_ERROR)).refit(X, y)


def test_refit_on_other_rows_is_honest_and_the_intervals_cover():
    tree = tree_of(UPLIFT, min_samples_leaf=60).fit(*trial(4_000))
    X, y = trial(20_000, seed=1)
    truth = X["town"].isin(["a", "c"]).groupby(tree.apply(X)).mean()
    rules, honest = tree.rules(X, y).sort_index(), tree.refit(X, y).rules().sort_index()
    np.testing.assert_allclose(honest["effect"], rules["held_out_effect"], atol=1e-12)
    assert (honest["effect"] - truth).std() < 0.5 * (rules["effect"] - truth).std()
    assert truth.between(rules["held_out_low"], rules["held_out_high"]).mean() > 0.87
    arms = y["sales"].groupby([tree.apply(X), y["offer"]])
    errors = np.sqrt((arms.var(ddof=0) / arms.size()).groupby(level=0).sum())
    np.testing.assert_allclose(rules["held_out_high"] - honest["effect"], 1.96 * errors, rtol=1e-3)
    pd.testing.assert_series_equal(
        tree.drift(X, y)["observed"].sort_index(), rules["held_out_effect"], check_names=False
    )


def test_a_side_that_the_criterion_forbids_is_refused_or_merged():
    X, y = trial(400)
    tree, kept = tree_of(UPLIFT).split_node(X, y, on="age", at=50), (X["age"] > 50) | y["offer"]
    with pytest.warns(tj.TreejitWarning, match="loses 1 split"):
        assert tree.refit(X[kept], y[kept]).get_n_leaves() == 1
    with pytest.raises(ValueError, match="forbids that split"):
        tree.split_node(X[kept], y[kept], on="age", at=50)


def test_pruning_and_editing_match_the_built_in_criterion():
    X, y = random_problem(1, "squared_error", 500)
    w = np.random.default_rng(0).random(500)
    found = []
    for model in tree_of(), tree_of("squared_error"):
        full = clone(model).fit(X[:300], y[:300])
        edited = model.split_node(X, y, on="tied", at=3).grow(X, y, max_leaf_nodes=9)
        found.append([
            full.prune(X[300:], y[300:], sample_weight=w[300:]),
            full.prune(ccp_alpha=0.02),
            edited.round_thresholds(X, y),
            model.set_params(ccp_alpha="1se").fit(X, y, w),
        ])  # fmt: skip
    for own, built_in in zip(*found, strict=True):
        assert_same_tree(own, built_in, rtol=1e-10)
    pd.testing.assert_frame_equal(own.cv_results_, built_in.cv_results_, atol=1e-9)
    pd.testing.assert_frame_equal(own.splits(X, y), built_in.splits(X, y))
    assert own.score(X, y) == pytest.approx(built_in.score(X, y))


def test_a_sparse_table():
    X = np.random.default_rng(0).normal(size=(300, 5)).clip(0.0)
    assert_same_tree(*(tree_of().fit(x, X[:, 0] - X[:, 1]) for x in (X, csr_array(X))))


def test_scores_on_several_columns_are_minus_the_mean_loss():
    X, y = lifetimes(800)
    forest = tj.RandomForestRegressor(
        30, criterion=HAZARD, min_samples_leaf=30, oob_score=True, random_state=0
    ).fit(X, y)

    def losses(hazards):
        return hazards * y["years"] - y["died"] * np.log(hazards)

    weights = np.linspace(1, 2, len(X))
    expected = -np.average(losses(forest.predict(X)), weights=weights)
    assert forest.score(X, y[["died", "years"]], weights) == pytest.approx(expected)
    assert forest.oob_score_ == pytest.approx(-losses(forest.oob_prediction_).mean())
    order = np.random.default_rng(0).permutation(len(X))
    fall = forest.score(X, y) - forest.score(X.assign(age=X["age"].to_numpy()[order]), y)
    falls = forest.importances(X, y, n_repeats=1, oob=False)["permutation_mean"]
    assert falls["age"] == pytest.approx(fall)
    assert forest.importances(X, y, oob=True).index[0] == "age"
    assert "minus the mean loss" in repr(forest._display())


def test_it_is_read_drawn_and_exported_like_any_tree():
    X, y = lifetimes(600)
    tree = tree_of(HAZARD, max_leaf_nodes=12, min_samples_leaf=9).fit(X, y)
    for engine in "duckdb", "python", "onnx", "sklearn":
        assert_agrees(engine, tree, X)
    np.testing.assert_allclose(tree.shap_values(X).sum(1) + tree.expected_value_, tree.predict(X))
    np.testing.assert_allclose(
        tree.explain(X).groupby("row")["contribution"].sum(), tree.predict(X)
    )
    assert "Hazard:" in tree.plot().to_svg()
    assert tj.stability(tree, X, y, n_repeats=3, perturb="labels").splits["recurs"][0] == 1.0
    assert tj.plot_partition(tree, X, y, ["age", "noise"]).patches
    assert tree.drift(X, y.assign(died=False))["observed"].eq(0.0).all()
    curve = tj.plot_splits(tree, X, y).lines[0].get_ydata()
    assert np.nanmax(curve) == pytest.approx(tree.splits(X, y)["gain"][0])


@pytest.mark.parametrize(("criterion", "make"), [(HAZARD, lifetimes), (UPLIFT, trial)])
def test_the_editor(criterion, make):
    X, y = make(600)
    editor = tj.editor(tree_of(criterion, min_samples_leaf=15), X, y, make(300, seed=1))
    click_about(editor, np.random.default_rng(0), 8)
    assert editor._panel["title"] == criterion.predicts.capitalize()
    assert ("criterion=tj.criteria.uplift()" in editor.code) == (criterion is UPLIFT)
    assert_code_rebuilds(editor, X, y, criterion=HAZARD)


def test_the_editors_code_names_a_criterion_of_ones_own():
    X, y = random_problem(0, "squared_error")
    editor = tj.editor(tree := tree_of(max_depth=2).fit(X, y), X, y)
    assert_code_rebuilds(editor, X, y, criterion=tree.criterion)


@pytest.mark.parametrize("model", [tree_of(UPLIFT), tj.ExtraTreesRegressor(3, criterion=UPLIFT)])
def test_a_saved_model_works_without_its_functions(model, tmp_path):
    X, y = trial(300)
    model.set_params(max_depth=3).fit(X, y).save(tmp_path / "model.tj")
    loaded = tj.load(tmp_path / "model.tj")
    assert loaded.criterion == "custom"
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.to_sql(dialect="ansi"), loaded._repr_html_()) == (
        model.to_sql(dialect="ansi"),
        model._repr_html_(),
    )
    np.testing.assert_array_equal(loaded.shap_values(X), model.shap_values(X))
    for name in "fit", "score", "importances", "prune", "grow", "refit", "split_node", "rules":
        with pytest.raises((ValueError, AttributeError), match="does not hold|no attribute"):
            getattr(loaded, name)(X, y)
    assert loaded.set_params(criterion=UPLIFT).score(X, y) == model.score(X, y)


def test_pickle_clone_and_a_parallel_search():
    X, y = lifetimes(600)
    tree = tree_of(HAZARD, min_samples_leaf=20)
    assert clone(tree).criterion is HAZARD
    copy = pickle.loads(pickle.dumps(tree.fit(X, y)))
    assert_same_tree(copy.fit(X, y), tree)
    search = GridSearchCV(tree, {"max_depth": [1, 6]}, cv=KFold(2), n_jobs=2).fit(X, y)
    assert search.best_params_ == {"max_depth": 1}


OFFSET = 0.0


def test_only_the_functions_are_compiled_and_again_only_when_they_change(monkeypatch):
    X, y = random_problem(0, "squared_error")
    tree_of().fit(X, y)
    tree = tree_of(tj.Criterion(**SQUARED_ERROR | {"value": lambda w, sums: sums[0] / w + OFFSET}))
    with event.install_recorder("numba:compile") as compiles:
        before = tree.fit(X, y).predict(X)
        n_compiles = len(compiles.buffer)
        pickle.loads(pickle.dumps(tree)).fit(X, y)
    modules = {record.data["dispatcher"].py_func.__module__ for _, record in compiles.buffer}
    assert len(compiles.buffer) == n_compiles > 0
    assert not [name for name in modules if name.startswith("treejit.engine")]
    monkeypatch.setitem(globals(), "OFFSET", 5.0)
    np.testing.assert_allclose(tree.fit(X, y).predict(X), before + 5.0)


def raises(weight, sums):
    if weight < 20:
        raise ZeroDivisionError("too few")
    return sums[1]


@numba.njit
def ninth(sums):
    return sums[9]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (
            {"cost": lambda w, s: pd.Series(s).sum()},
            "cannot compile the criterion's cost:\n.*Series",
        ),
        ({"cost": lambda w, s: no_such_name}, "(?s)cannot compile.*no_such_name"),  # noqa: F821
        ({"value": lambda w, s: s / w}, "criterion's value:\nIt must return one number"),
        ({"cost": lambda w, s: None}, "It must return one number"),
        ({"statistics": lambda y: [y, y]}, r"each of the 150 rows, but its shape is \(2, 150\)"),
        ({"statistics": lambda y: y.sum()}, r"its shape is \(\)"),
        ({"statistics": lambda y: y.astype(str)}, "must give real numbers"),
        ({"statistics": lambda y: np.c_[y, np.log(y)]}, "not finite.*statistic 1 is nan"),
        ({"cost": lambda w, s: s[2]}, "reads past the end.*which is 2"),
        ({"cost": lambda w, s: ninth(s)}, "reads past the end"),
        ({"value": lambda w, s: s[int(w)]}, r"value\(weight=150., sums=\[.*past the end"),
        ({"cost": lambda w, s: np.sqrt(w - 5)}, r"cost\(weight=1., sums=.* gave nan"),
        ({"cost": raises}, r"raised ZeroDivisionError\('too few'\)"),
        ({"cost": lambda w, s: np.inf}, "infinite for all 150 rows"),
        ({"value": lambda w, s: 1 / (w - 150)}, "value.* gave inf"),
        ({"loss": lambda w, s, value: np.nan}, r"loss\(weight=1., .*value=.* gave nan"),
        ({"loss": None}, "ccp_alpha='1se' needs the loss of held-out rows"),
    ],
)
def test_mistakes_are_explained(functions, message):
    X, y = random_problem(0, "squared_error")
    tree = tree_of(ccp_alpha="1se").fit(X, y)
    before = tree.predict(X)
    with pytest.raises(ValueError, match=message):
        tree.set_params(criterion=tj.Criterion(**SQUARED_ERROR | functions)).fit(X, y)
    np.testing.assert_array_equal(tree.predict(X), before)


def test_a_mistake_on_any_thread_of_a_forest_is_raised():
    criterion = tj.Criterion(**SQUARED_ERROR | {"cost": raises})
    with pytest.raises(ValueError, match="too few"):
        tj.RandomForestRegressor(criterion=criterion).fit(
            *random_problem(0, "squared_error", 9_000)
        )


def test_a_function_that_changes_its_sums_changes_nothing_else():
    def cost(weight, sums):
        sums /= weight
        return weight * (sums[1] - sums[0] ** 2)

    X, y = random_problem(0, "squared_error")
    own = tree_of(tj.Criterion(**SQUARED_ERROR | {"cost": cost}), max_depth=4)
    assert_same_tree(own.fit(X, y), tree_of(max_depth=4).fit(X, y), rtol=1e-12)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"cost": lambda sums: 0.0}, r"function of \(weight, sums\), but it takes \(sums\)"),
        ({"loss": lambda weight, sums: 0.0}, r"function of \(weight, sums, value\)"),
        ({"value": functools.partial(max)}, "written with def or lambda"),
        ({"statistics": None}, "statistics must be a function"),
    ],
)
def test_functions_of_the_wrong_form_are_refused_at_once(functions, message):
    with pytest.raises(TypeError, match=message):
        tj.Criterion(**SQUARED_ERROR | functions)


def test_what_cannot_work_is_refused_by_name():
    X, y = lifetimes(200)
    tree, parts = tree_of(HAZARD, max_depth=1), dask.dataframe.from_pandas(X, 2)
    for message, attempt in {
        "cannot be used with a Dask X": lambda: tree.fit(parts, parts["age"]),
        "monotonic_cst cannot": lambda: tree_of(HAZARD, monotonic_cst={"age": 1}).fit(X, y),
        "is for regressors": lambda: tj.DecisionTreeClassifier(criterion=UPLIFT).fit(X, y),
        "criterion": lambda: tj.OptimalTreeRegressor(criterion=UPLIFT),
        "keep_targets needs one": lambda: tj.RandomForestRegressor(
            2, criterion=HAZARD, keep_targets=True
        ).fit(X, y),
        "needs a criterion that predicts y": lambda: tree_of(HAZARD, exposure_column="age").fit(
            X, y
        ),
        "gains needs a model that predicts y": lambda: tree.fit(X, y).gains(X, y),
        "first the outcome": lambda: tree_of(UPLIFT).fit(X, y["years"]),
        "positive numbers": lambda: tree_of(tj.criteria.tweedie(2)).fit(X, y["died"]),
        "Call it if": lambda: tree_of(tj.criteria.uplift).fit(X, y),
        "power must be": lambda: tj.criteria.tweedie(0.5),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            attempt()


SCALE, SETTINGS = 1.0, types.ModuleType("settings")


@pytest.mark.parametrize(
    "value",
    [
        lambda w, s: sum([SCALE * x for x in s]) / w,
        lambda w, s: SETTINGS.scale * s[0] / w,
    ],
)
def test_a_changed_constant_is_compiled_again(value, monkeypatch):
    for scale in 1.0, 100.0:
        monkeypatch.setitem(globals(), "SCALE", scale)
        SETTINGS.scale = scale
        criterion = tj.Criterion(lambda y: y, lambda w, s: -(s[0] ** 2) / w, value)
        tree = tj.DecisionTreeRegressor(criterion=criterion).fit([[0], [1]], [1, 5])
        assert tree.predict([[0], [1]]).tolist() == [scale, 5 * scale]
