"""The calendar parts of dates and times."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treejit as tj
from tests.problems import answers, fit, frame
from treejit.data import seasons

DAYS = pd.Series(pd.date_range("2021-01-01", "2022-12-31"))


def parts_of(column, **parameters):
    tree = tj.DecisionTreeRegressor(**parameters).fit(frame(column), np.zeros(len(column)))
    return [feature.reading.part for feature in tree._model.schema.features[1:]]


@pytest.mark.parametrize(
    "zone", [None, "UTC", "America/New_York", "dateutil/Australia/Lord_Howe", "-03:30"]
)
@pytest.mark.parametrize("years", [3, 150])
def test_parts_are_those_that_pandas_gives_in_the_zone_of_the_fit(zone, years):
    seconds = np.random.default_rng(0).integers(-years * 31_557_600, 0, 3_000) + 12 * 10**8
    times = pd.Series(seconds.astype("M8[s]")).mask(lambda x: x.index == 5)
    later = times
    if zone:
        times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
        later = times.dt.tz_convert("Asia/Tokyo")
    schema = fit(frame(times), seconds % 2, max_depth=1)._model.schema
    found = schema.read(tj.data.Table(frame(later))).take()[1:]
    if zone:  # pandas 2.2 cannot read the clock of a dateutil zone at this unit
        times = times.dt.tz_convert(zone.removeprefix("dateutil/"))
    clock = (times.dt.hour * 3_600 + times.dt.minute * 60 + times.dt.second) * 1e6
    np.testing.assert_array_equal(
        found, [times.dt.day_of_week, times.dt.month - 1, times.dt.day, clock]
    )


@pytest.mark.parametrize(
    "column, expected",
    [
        (DAYS[:13], ""),
        (DAYS[:14], "weekday"),
        (DAYS[:59], "weekday day"),
        (DAYS[:-31], "weekday day"),
        (DAYS, "weekday month day"),
        (DAYS[::7], "month day"),
        (DAYS[DAYS.dt.is_month_end], "month"),
        (DAYS.dt.to_period("M"), "month"),
        ([*DAYS[:365].dt.date, datetime.date(1900, 1, 1)], "weekday day"),
        (pd.date_range("2021-01-01", periods=30, freq="h"), ""),
        (pd.date_range("2021-01-01", periods=48, freq="h"), "time"),
    ],
)
def test_a_part_needs_two_cycles_and_must_vary(column, expected):
    assert parts_of(column) == expected.split()


def test_the_parameter_chooses_among_the_parts():
    assert parts_of(DAYS, calendar=["day", "weekday", "time"]) == ["weekday", "day"]
    assert parts_of(DAYS, calendar=False) == parts_of(DAYS, monotonic_cst={"x": 1}) == []
    with pytest.raises(ValueError, match="calendar must be .*'weekday'"):
        parts_of(DAYS, calendar=["hour"])


def test_every_estimator_carries_a_weekday_to_later_dates(estimator, tmp_path):
    is_weekend = DAYS.dt.day_of_week >= 5
    estimator.fit(frame(DAYS[:400]), 1 * is_weekend[:400]).save(tmp_path / "model.tj")
    model = tj.load(tmp_path / "model.tj")
    later = answers(model, frame(DAYS[400:])).reshape(330, -1)[:, -1]
    assert ((later > 0.5) == is_weekend[400:]).mean() > 0.97
    assert model.n_features_in_ == len(model.feature_importances_) == 1


def test_rules_name_the_days_and_the_months():
    X = pd.DataFrame({"opened": DAYS})
    assert "opened is a Saturday or Sunday" in fit(X, DAYS.dt.day_of_week >= 5).to_text()
    assert "opened is in June or July" in fit(X, DAYS.dt.month.isin([6, 7])).to_text()


@pytest.mark.parametrize(
    "model", [tj.DecisionTreeRegressor(), tj.ExtraTreesRegressor(3, random_state=0)]
)
@pytest.mark.parametrize("noise", [0.0, 30.0])
def test_a_pure_trend_is_split_as_a_number_line(model, noise):
    X, y = frame(DAYS), np.arange(730.0) + noise * np.random.default_rng(0).normal(size=730)
    plain = clone(model).set_params(calendar=False).fit(X, y)
    later = frame(DAYS + pd.Timedelta(days=300))
    np.testing.assert_array_equal(clone(model).fit(X, y).predict(later), plain.predict(later))


def searched_parts(times, y, **parameters):
    tree = tj.DecisionTreeRegressor(max_depth=1, **parameters).fit(frame(times), y)
    return {x.reading.part for x in tree._model.schema.features[1:] if not x.is_idle}


def test_a_part_is_searched_if_it_shows_an_effect_beside_the_trend_or_is_named():
    times = pd.Series(pd.date_range("2021-01-01", periods=2_000, freq="13h"))
    y = np.arange(2_000) / 20 + np.random.default_rng(0).normal(size=2_000)
    effects = {
        "weekday": times.dt.day_of_week == 2,
        "month": times.dt.month == 12,
        "day": times.dt.day > 25,
        "time": times.dt.hour < 6,
    }
    for part, is_raised in effects.items():
        assert searched_parts(times, y + 0.7 * is_raised) == {part}
    assert searched_parts(times, y, calendar=["day"]) == {"day"}


def test_about_one_part_in_a_hundred_shows_an_effect_by_chance():
    rng = np.random.default_rng(0)
    weekly = seasons._EffectTest(np.arange(300) / 7, np.arange(300.0) % 7, rng.random(300))
    chances = np.array([weekly.chance(rng.normal(size=300)) for _ in range(1_000)])
    assert (chances < 0.01).mean() < 0.025 and 0.4 < np.median(chances) < 0.6


def test_a_date_is_drawn_as_often_as_any_other_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": DAYS, "a": rng.random(730), "b": rng.random(730)})
    forest = tj.RandomForestRegressor(150, max_features=1, max_depth=1, random_state=0)
    forest.set_params(calendar=["weekday", "month", "day"])
    roots = [tree.tree_.feature[0] for tree in forest.fit(X, rng.random(730))]
    assert np.isin(roots, [1, 2]).mean() == pytest.approx(2 / 3, abs=0.1)
    assert forest.set_params(max_features=1.0).max_features_ == 3
