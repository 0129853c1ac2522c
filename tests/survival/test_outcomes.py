"""The forms of a survival model's y, awkward outcomes, and the errors for bad ones."""

import datetime

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest

import treejit as tj

X = pd.DataFrame({"x": np.arange(40.0)}, index=np.arange(40) + 100)
DAYS = np.r_[1:21, 101:121].astype(float)
DIED = np.arange(40) % 5 > 0
Y = pd.DataFrame({"days": DAYS, "died": DIED}, X.index)
SPANS = pd.to_timedelta(DAYS, unit="D")
each_model = pytest.mark.parametrize(
    "model",
    [tj.SurvivalTree(ccp_alpha="cv"), tj.RandomSurvivalForest(20, random_state=0)],
    ids=["tree", "forest"],
)


def stump(y=Y):
    return tj.SurvivalTree(max_depth=1, min_samples_leaf=20).fit(X, y)


@pytest.mark.parametrize(
    "y",
    [
        np.c_[DAYS, DIED],
        list(zip(DAYS, DIED, strict=True)),
        Y.astype(int),
        Y.astype(object),
        Y.assign(died=np.where(DIED, " True", "FALSE ")),
        Y.assign(died=np.where(DIED, "1", " 0")),
        Y.convert_dtypes(),
        Y.convert_dtypes(dtype_backend="pyarrow"),
        Y.astype({"died": "category"}),
        pl.DataFrame({"days": DAYS, "died": DIED}),
        np.rec.fromarrays([DIED, DAYS], names="status,days"),
        np.rec.fromarrays([DAYS, DIED], names="days,status"),
    ],
)
def test_every_form_of_y_gives_the_same_tree(y):
    tree = stump(y)
    assert tree.rules().equals(stump().rules())
    assert tree.score(X, y) == tree.score(X, Y) == stump().score(X, Y[["died", "days"]])


@pytest.mark.parametrize("spans", [SPANS, SPANS.as_unit("s"), SPANS.to_pytimedelta()])
def test_durations_come_back_as_durations(spans):
    tree = stump(Y.assign(days=pd.Series(spans, X.index, spans.dtype), died=DIED & (DAYS < 105)))
    assert pd.Series(tree.predict_median(X[::39])).dt.days.tolist() == [13, 106_751]
    assert tree.rules()["median"].iloc[0] == pd.Timedelta(days=13)
    assert "median 13 days" in tree.to_text() and "median not reached" in tree.to_text()
    curves = tree.predict_survival(X[:1], [datetime.timedelta(days=2)])
    assert curves.loc[100, pd.Timedelta(days=2)] == pytest.approx(18 / 19)
    with pytest.raises(ValueError, match="fitted on durations.*pd.to_timedelta"):
        tree.predict_survival(X, [2])
    with pytest.raises(ValueError, match="are numbers, but were durations"):
        tree.score(X, Y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        (Y["days"], "two columns.*has 1 column"),
        (Y.assign(more=1), "has 3 columns"),
        (Y.assign(days=DAYS - 3), r"'days' has 2 negative times \(the first in row 100"),
        (Y.assign(days=-SPANS), "negative times"),
        (Y.assign(days=np.where(DIED, DAYS, np.nan)), "8 missing values"),
        (Y.assign(days=np.where(DIED, DAYS, np.inf)), "infinite"),
        (Y.assign(days=pd.Timestamp(0) + SPANS), "holds dates.*end - start"),
        (Y.assign(days="soon"), "must hold numbers"),
        (Y.assign(died=DIED + 1), "holds 1, 2.*column == 2"),
        (Y.assign(died=np.where(DIED, "Dead", "Alive")), "holds 'Alive', 'Dead'.*column == code"),
        (Y.assign(died=DAYS + 1), "looks like times.*end - start"),
        ((DAYS, DIED), "two columns.*np.column_stack"),
        ({"days": DAYS, "died": DIED}, "two columns.*np.column_stack"),
        (Y.assign(died=np.where(DIED, 1, np.nan)), "8 missing values"),
        (Y[["died", "days"]], "other order"),
        (np.c_[DIED, DAYS], "other order"),
        (np.c_[DIED + 1, DAYS], "other order"),
        (Y.assign(died=False), "no event"),
    ],
)
def test_a_bad_outcome_is_named_and_leaves_the_model_as_it_was(y, message):
    tree = stump()
    with pytest.raises(ValueError, match=message):
        tree.fit(X, y)
    assert tree.to_text() == stump().to_text()


def test_other_mistakes_are_named():
    tree = stump()
    mistakes = {
        "no event": lambda: tj.RandomSurvivalForest().fit(X, Y, 1.0 * ~DIED),
        "these rows have none": lambda: tree.score(X, Y.assign(died=False)),
        "negative or missing": lambda: tree.predict_survival(X, [1, np.nan]),
        "same unit": lambda: tree.predict_survival(X, SPANS),
        "one time, or a list": lambda: tree.predict_survival(X, [[1, 2]]),
        "'log_rank'": lambda: tj.SurvivalTree(criterion="poisson").fit(X, Y),
        "criterion must be": lambda: tj.DecisionTreeRegressor(criterion="log_rank").fit(X, Y),
        "Dask": lambda: tree.fit(dask.dataframe.from_pandas(X, 2), Y),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()


def test_curves_keep_the_rows_labels_and_the_order_of_the_times():
    assert stump().predict_survival(X, np.array(2.0)).shape == (40, 1)
    curves = stump().predict_survival(X[::39], [120, 2, 121, 0, 2, np.inf])
    assert curves.index.tolist() == [100, 139] and curves.columns[:3].tolist() == [120, 2, 121]
    np.testing.assert_allclose(curves.iloc[0], [0, 18 / 19, np.nan, 1, 18 / 19, np.nan])


@each_model
@pytest.mark.parametrize(
    "y",
    [
        Y.assign(died=np.arange(40) == 3),
        Y.assign(died=np.arange(40) == 39),
        Y.assign(died=True),
        Y.assign(days=0.0),
        Y.assign(days=DAYS * 1e300),
    ],
    ids=["one event", "one event at the end", "no censoring", "one time", "huge times"],
)
def test_extreme_outcomes_give_finite_risks_and_falling_curves(model, y):
    risks = model.fit(X, y).predict(X)
    assert np.isfinite(risks).all() and risks.min() >= 0 and risks.max() > 0
    curves = model.predict_survival(X, np.unique(y["days"])).to_numpy()
    assert not (np.diff(curves) > 0).any() and ((curves[:, 0] >= 0) & (curves[:, 0] <= 1)).all()
    assert "Does it beat" in repr(model.report(X + 0.5, y))


@each_model
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_weights_does_not_matter(model, unit):
    weights = 1.0 + np.arange(40) % 3
    risks, medians = model.fit(X, Y, weights).predict(X), model.predict_median(X)
    np.testing.assert_allclose(model.fit(X, Y, weights * unit).predict(X), risks)
    np.testing.assert_array_equal(model.predict_median(X), medians)


def test_a_group_without_events_lasts_and_has_a_small_risk():
    tree = stump(Y.assign(days=np.minimum(DAYS, 20), died=DAYS < 50))
    assert tree.predict_survival(X[39:], 20).iloc[0, 0] == 1
    assert tree.rules()["risk"].iloc[1] == 0 < tree.predict(X)[39] < 0.02


def test_rows_that_left_before_any_event_have_their_parents_risk():
    y = Y.assign(died=DAYS > 50)
    assert tj.SurvivalTree().split_node(X, y, on="x", at=9).predict(X)[0] == pytest.approx(1)
