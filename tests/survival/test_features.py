"""Survival models through the features that all the models share."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import treejit as tj
from tests.display.test_editor import assert_code_rebuilds, click_about
from tests.display.test_picture import assert_nothing_overlaps, narrowed, words_of
from tests.display.test_report import LEAD, table_in, words_in
from tests.estimators.test_saving import members_of, write_members
from tests.problems import r_table
from tests.survival import naive
from tests.survival.naive import two_groups


@pytest.fixture(scope="module")
def patients():
    """Raw rows of a trial on colon cancer: 600 to train on, and 329 held out."""
    table = r_table("survival", "colon").query("etype == 2").sample(frac=1, random_state=0)
    X, y = table[["rx", "age", "nodes", "extent", "surg"]], table[["time", "status"]]
    return (X[:600], y[:600]), (X[600:], y[600:])


@pytest.fixture(scope="module")
def tree(patients):
    return tj.SurvivalTree(max_leaf_nodes=5, min_samples_leaf=30).fit(*patients[0])


@pytest.fixture(scope="module")
def forest(patients):
    return tj.RandomSurvivalForest(12, random_state=0).fit(*patients[0])


@pytest.fixture(params=["tree", "forest"])
def model(request):
    return request.getfixturevalue(request.param)


def test_rules_and_drift_measure_held_out_rows_against_the_training_hazard(tree, patients):
    (_, training_y), (X, y) = patients
    y, training_y, leaves = y.to_numpy(float), training_y.to_numpy(float), tree.apply(X)
    w = 1.0 + np.arange(len(y)) % 2
    expected = naive.expected_events(training_y, np.ones(600), y[:, 0])
    rules = tree.rules(X, y, sample_weight=w)
    for leaf, line in rules.iterrows():
        weights = w * (leaves == leaf)
        assert line["held_out_events"] == weights @ y[:, 1]
        assert line["held_out_risk"] == pytest.approx(weights @ y[:, 1] / (weights @ expected))
        assert line["held_out_low"] < line["held_out_risk"] < line["held_out_high"]
        assert line["held_out_median"] == naive.median(y, weights)
    drift = tree.drift(X, y, sample_weight=w)
    np.testing.assert_allclose(drift[["expected", "observed"]], rules[["risk", "held_out_risk"]])


def test_explanations_sum_to_the_risk(model, patients):
    X = patients[1][0][:20]
    risks = model.predict(X)
    np.testing.assert_allclose(model.expected_value_ + model.shap_values(X).sum(axis=1), risks)
    contributions = model.explain(X).groupby("row", sort=False)["contribution"].sum()
    np.testing.assert_allclose(contributions, risks)
    for _, line in tj.dependence(model, X, "extent").iterrows():
        mean = model.predict(X.assign(extent=line["extent"])).mean()
        assert line["prediction"] == pytest.approx(mean)


def test_importances_and_shap_find_the_one_column_that_matters():
    X, y = two_groups(0, 800, [1, 1], [3, 0.5])
    new_X, new_y = two_groups(1, 400, [1, 1], [3, 0.5])
    forest = tj.RandomSurvivalForest(15, max_features=None, random_state=0).fit(X, y)
    for rows in (X, y), (new_X, new_y):
        falls = forest.importances(*rows, n_repeats=2)["permutation_mean"]
        assert falls["group"] == pytest.approx(forest.score(new_X, new_y) - 0.5, abs=0.04)
        assert falls.drop("group").abs().max() < 0.02
    *noise, group = np.abs(forest.shap_values(new_X[:30])).mean(axis=0)
    assert group > 5 * max(noise)
    assert forest.drift(new_X.assign(group=1)).index[0] == "group"


def test_a_saved_or_pickled_model_has_the_same_curves(model, patients, tmp_path):
    X, y = patients[1]
    model.save(tmp_path / "model.tj")
    for copy in tj.load(tmp_path / "model.tj"), pickle.loads(pickle.dumps(model)):
        assert copy.predict_survival(X, [99, 999]).equals(model.predict_survival(X, [99, 999]))
        assert copy.score(X, y) == model.score(X, y)


@pytest.mark.parametrize(
    "alter",
    [
        lambda header: header["model"].update(kept=None),
        lambda header: header["model"]["kept"].update(trees=[1]),
        lambda header: header["model"]["kept"].update(codes=header["model"]["kept"]["weights"]),
        lambda header: header["model"]["trees"][0].update(vote_weight=None),
        lambda header: header["model"]["targets"][0].update(time_kind="years"),
        lambda header: header["model"]["notes"].update(leaf_kind="custom value"),
        lambda header: header.update(estimator="DecisionTreeRegressor"),
    ],
)
def test_an_altered_file_is_refused(tree, alter, tmp_path):
    tree.save(path := tmp_path / "tree.tj")
    members = members_of(path)
    header = json.loads(members["header.json"]) | {"format": 2}  # which has no hash
    write_members(path, members | {"header.json": json.dumps(header)})
    assert tj.load(path).to_text() == tree.to_text()
    alter(header)
    write_members(path, members | {"header.json": json.dumps(header)})
    with pytest.raises(ValueError, match="Cannot load"):
        tj.load(path)


def test_searches_pipelines_and_stability(model, patients):
    (X, y), held_out = patients
    y = np.rec.fromarrays([y["status"] == 1, y["time"]], names="status,time")
    pipeline = make_pipeline(FunctionTransformer(), clone(model))
    grid = {f"{pipeline.steps[1][0]}__min_samples_leaf": [30, 500]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.cv_results_["mean_test_score"][1] == 0.5 < search.best_score_
    assert search.score(*held_out) > 0.55
    assert model.to_sklearn().score(*held_out) == model.score(*held_out)
    assert len(tj.stability(model, X, y, n_repeats=2, random_state=0).rows) == 600


def test_forests_of_other_times_can_be_merged_and_grown_on():
    X = pd.DataFrame({"x": np.zeros(50)})
    early, late = (np.c_[start + np.arange(50), np.ones(50)] for start in (0.5, 100))
    forest = tj.RandomSurvivalForest(2, bootstrap=False, warm_start=True).fit(X, early)
    forest.set_params(n_estimators=3).fit(X, late)
    assert forest.predict_survival(X[:1], 60).iloc[0, 0] == pytest.approx(1 / 3)
    forest.estimators_ += [tj.SurvivalTree().fit(X, late)]
    copy = pickle.loads(pickle.dumps(forest))
    assert copy.predict_survival(X[:1], [60, 124]).iloc[0].tolist() == pytest.approx([0.5, 0.25])
    with pytest.raises(ValueError, match="it predicts numbers"):
        forest.estimators_ += [tj.DecisionTreeRegressor().fit(X, early)]


def test_the_editor_scores_by_concordance_and_its_code_rebuilds_the_tree(tree, patients):
    (X, y), held_out = patients
    editor = tj.editor(tree, X, y, held_out)
    views = json.dumps(editor._controller.views)
    assert "Concordance" in views and f"{tree.score(*held_out):.3f}" in views
    click_about(editor, np.random.default_rng(0), 3)
    assert_code_rebuilds(editor, X, y)


@pytest.mark.parametrize("layout", ["diagram", "outline"])
def test_the_picture_has_each_leafs_curve_band_events_and_median(tree, layout, patients):
    picture = tree.plot(layout=layout, held_out=patients[1])
    assert_nothing_overlaps(picture)
    assert_nothing_overlaps(narrowed(picture, 340), 360)
    assert picture.to_svg().count("<polygon") == 5
    for _, line in tree.rules().iterrows():
        median = f"{line['median']:,.0f}" if np.isfinite(line["median"]) else "not reached"
        for text in f"{line['events']:.0f} events", f"median {median}", f"{line['risk']:.2f}×":
            assert text in words_of(picture)


def test_the_report_gives_concordance_and_curves_by_band(model, patients):
    X, y = patients[1]
    report = model.report(X, y)
    assert "Yes." in words_in(report, LEAD)
    assert f"concordance is {model.score(X, y):.3f} (95% interval" in words_in(report, LEAD)
    assert "cannot tell" in words_in(model.report(*patients[0]), LEAD)

    band, _, predicted, observed = table_in(report, "Curves by band of risk")[1]
    n_rows = int(band.split()[-2])
    rows = np.argsort(-model.predict(X), kind="stable")[:n_rows]
    time = min(y["time"].max(), patients[0][1]["time"].max()) / 4
    assert predicted == f"{model.predict_survival(X.iloc[rows], time).iloc[:, 0].mean():.0%}"
    (share,) = naive.kaplan_meier(y.to_numpy(float)[rows], np.ones(n_rows), [time])
    assert observed.startswith(f"{share:.0%} (")
