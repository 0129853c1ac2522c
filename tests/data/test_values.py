"""Awkward feature values, on four rows and on thousands, where histograms are in play."""

import datetime
import decimal
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treejit as tj
from tests.problems import fit, frame
from tests.reference import assert_same_tree

Y = [0, 0, 1, 1]
DAYS = pd.Series(pd.date_range("2020-01-01", periods=4))


@pytest.fixture(params=[1, 1_500], ids=["few", "many"])
def repeats(request):
    return request.param


@pytest.mark.parametrize(
    "values",
    [
        1_700_000_000 + np.arange(4),
        np.arange(1, 5) * 1e-9,
        1.0 + np.arange(4) * 2.0**-52,
        np.array([1e308, 1e308, 1.7e308, 1.7e308]),
        np.array([-1.7e308, -1.7e308, 1.7e308, 1.7e308]),
        np.arange(4) * 5e-324,
    ],
)
def test_close_and_extreme_values_split(values, repeats):
    X, y = frame(values.repeat(repeats)), np.repeat(Y, repeats)
    tree = fit(X, y)
    assert (tree.predict(X) == y).all()
    assert values[1] <= tree.tree_.threshold[0] < values[2]


@pytest.mark.parametrize("origin, step", [(1.7e9, 1), (0, 1e-9), (1, 2.0**-52), (1e308, 1e300)])
def test_thousands_of_close_values_split(origin, step):
    x = origin + step * np.random.default_rng(0).permutation(6_000)
    y = x > np.sort(x)[3_333]
    tree = fit(frame(x), y)
    assert tree.get_n_leaves() == 2
    assert (tree.predict(frame(x)) == y).all()


def test_infinities_are_values_and_nan_is_missing(repeats):
    X, y = frame(np.repeat([-np.inf, 0, np.inf, np.nan], repeats)), np.arange(4).repeat(repeats)
    tree = fit(X, y)
    assert tree.get_n_leaves() == 4
    assert (tree.predict(X) == y).all()


def test_both_zeros_are_one_value(repeats):
    X = frame(np.repeat([0.0, 0.0, -0.0, -0.0], repeats))
    assert fit(X, np.repeat(Y, repeats)).get_n_leaves() == 1


@pytest.mark.parametrize(
    "values",
    [
        2**53 + np.arange(4),
        pd.array(2**60 + np.arange(4), "Int64"),
        pd.Series([10**30 + i for i in range(4)], dtype=object),
        pd.to_datetime(1_700_000_000 * 10**9 + np.arange(4), unit="ns"),
    ],
)
def test_values_that_merge_as_floats_warn(values):
    with pytest.warns(tj.TreejitWarning, match="'x' has .* float64 cannot tell"):
        fit(frame(values), Y)


def test_a_constant_with_gaps_splits_on_being_missing(repeats):
    X, y = frame(np.repeat([5, 5, np.nan, np.nan], repeats)), np.repeat(Y, repeats)
    tree = fit(X, y)
    assert (tree.predict(X) == y).all()
    assert "x is missing" in tree.to_text()


@pytest.mark.parametrize(
    "times",
    [
        *(DAYS.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.astype(object),
        DAYS.astype("timestamp[us][pyarrow]"),
        DAYS.dt.date.astype("date32[pyarrow]"),
    ],
    ids=lambda times: str(times.dtype),
)
def test_times_of_any_type_give_the_same_answers(times):
    tree = fit(frame(times), Y)
    assert_same_tree(tree, fit(frame(DAYS), Y))
    assert tree.predict(frame(DAYS.dt.as_unit("ms"))).tolist() == Y
    assert "x <= 2020-01-02" in tree.to_text()


@pytest.mark.parametrize(
    "times",
    [
        [datetime.date(1, 1, 1), datetime.date(2020, 1, 1), datetime.date(9999, 12, 31)],
        [datetime.datetime(year, 12, 31, 23, 59, 59) for year in (1, 2020, 9999)],
        [datetime.datetime(year, 6, 1, tzinfo=datetime.UTC) for year in (1, 2020, 9999)],
        pd.PeriodIndex([pd.Period(year=year, month=1, freq="M") for year in (1, 2020, 9999)]),
    ],
    ids=["dates", "times", "zoned", "periods"],
)
def test_the_first_and_the_last_year(times):
    tree = fit(X := frame(times), [0, 1, 2])
    assert tree.predict(X).tolist() == [0, 1, 2] and "x > 6010-" in tree.to_text().replace(
        "6009", "6010"
    )
    assert "9999" in str(tree.what_if(X[:1], 2)["suggestion"][0])
    assert tree.round_thresholds(X, [0, 1, 2], {"x": "year"}).score(X, [0, 1, 2]) == 1
    assert len(tree.rules()) == 3


def test_zoned_times_are_instants():
    zoned = DAYS.dt.tz_localize("Asia/Tokyo")
    tree = fit(frame(zoned), Y)
    assert tree.predict(frame(zoned.dt.tz_convert("America/Lima").dt.as_unit("s"))).tolist() == Y
    with pytest.raises(ValueError, match="'x' held times with a time zone at fit"):
        tree.predict(frame(DAYS))
    with pytest.raises(ValueError, match="'x' held times without a time zone at fit"):
        fit(frame(DAYS), Y).predict(frame(zoned))


def test_durations_and_nat():
    spans = pd.Series(pd.to_timedelta([1, 2, 30, None], unit="h"))
    tree = fit(frame(spans), [0, 0, 1, 2])
    assert tree.predict(frame(spans.dt.as_unit("s"))).tolist() == [0, 0, 1, 2]
    assert tree.predict(frame([datetime.timedelta(days=3), None])).tolist() == [1, 2]
    assert "0 days 16:00:00" in tree.to_text()
    dates = frame([DAYS[0], DAYS[0], pd.NaT, pd.NaT])
    assert fit(dates, Y).predict(dates).tolist() == Y


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda x, t=t: x.astype(t) for t in ("Int64", "Float32", "int64[pyarrow]", "float16")),
        lambda x: x.astype(object),
        lambda x: x.astype(object).where(x.notna(), None),
        lambda x: x.astype(object).where(x.notna(), pd.NA),
        lambda x: x.map(decimal.Decimal, na_action="ignore"),
        lambda x: x.astype("Sparse[float]"),
    ],
)
def test_other_number_types_act_as_the_plain_column(convert, repeats):
    x, y = pd.Series([1.0, 2, 3, np.nan]).repeat(repeats), np.repeat([0, 0, 1, 2], repeats)
    tree = fit(frame(convert(x)), y)
    assert_same_tree(tree, fit(frame(x), y))
    assert (tree.predict(frame(convert(x))) == y).all()


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans(dtype):
    X = frame(pd.Series([False, False, True, True], dtype=dtype))
    assert fit(X, Y).predict(X).tolist() == Y
    assert "x is True" in fit(X, Y).to_text()


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA, pd.NaT])
def test_an_empty_column_is_ignored(gap):
    tree = fit(pd.DataFrame({"empty": [gap] * 4, "x": range(4)}), Y)
    assert tree.predict(pd.DataFrame({"empty": list("abcd"), "x": range(4)})).tolist() == Y


def _mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "mapped": _mapped,
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: X.repeat(2, axis=1).repeat(3, axis=0)[::3, ::2],
    "backwards": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X, _: X.astype(">f8"),
    "float32": lambda X, _: X.astype(np.float32),
    "masked": lambda X, _: np.ma.masked_array(np.nan_to_num(X, nan=9.0), np.isnan(X)),
    "list": lambda X, _: X.tolist(),
    "pandas": lambda X, _: pd.DataFrame(X),
    "polars": lambda X, _: pl.DataFrame(X),
    "arrow": lambda X, _: pa.table(dict(zip("abc", X.T, strict=True))),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_rows", [40, 12_000])
def test_every_container_gives_the_same_tree(container, n_rows, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32).astype(float)
    y = X[:, 0] + rng.normal(size=n_rows) > X[:, 2]
    X[::7, 0] = np.nan
    original, held = X.copy(), CONTAINERS[container](X, tmp_path)
    X.setflags(write=False)
    tree, plain = fit(held, y, max_depth=6), fit(X, y, max_depth=6)
    assert_same_tree(tree, plain)
    assert (tree.predict(held) == plain.predict(X)).all()
    np.testing.assert_array_equal(X, original)


def test_nullable_dtypes_give_the_same_tree(penguins):
    X, y = penguins
    X["hatched"] = pd.date_range("2001-01-01", periods=len(X), freq="7h", tz="UTC")[::-1]
    tree = fit(X.convert_dtypes(), y)
    assert_same_tree(tree, fit(X, y))
    assert (tree.predict(X) == tree.predict(X.convert_dtypes())).all()


def test_times_of_day_are_ordered_and_read_as_times():
    shifts = frame([datetime.time(*at) for at in [(5, 45), (8, 0), (17, 0), (23, 59, 59)]])
    tree = fit(shifts, ["early", "early", "late", "late"])
    assert tree.rules()["rule"].tolist() == ["x <= 12:30:00", "x > 12:30:00"]
    others = frame([datetime.time(0), datetime.time(12, 30), datetime.time(12, 30, 0, 1)])
    assert tree.predict(others).tolist() == ["early", "early", "late"]
    with pytest.raises(ValueError, match=r"held times of day .* now holds text.*\.dt\.time"):
        tree.predict(frame(["08:00"]))


def test_cells_that_are_not_values():
    with pytest.raises(ValueError, match="Complex data not supported: column 'x'"):
        fit(frame([1j, 2, 3, 4]), Y)
    for odd in ([1], {"a": 1}):
        with pytest.raises(TypeError, match="'x' has 1 cell .* argument must be a string"):
            fit(frame([odd, 2, 3, 4]), Y)


@pytest.mark.parametrize(
    "texts, message",
    [
        (["1.5", "2.5", "?", "3.5"], r"read as numbers.*missing: '\?' \(1 row\)"),
        (["1,5", "2,5", "3,5", "4,5"], "numbers with commas.*decimal=','"),
        (["1.5 mm", "2.5 mm", "3 mm", "4.5mm"], "numbers with units"),
        (["$1,000", "$20", "$3", "$4"], "numbers with units or symbols"),
        (["8:30", "09:15:10", "5:05 PM", "23:00"], r"look like times of day.*\.dt\.time"),
        ([f"0{day}/05/2013" for day in "1234"], "dates that could be read two ways.*to_datetime"),
    ],
)
def test_text_that_stands_for_numbers_or_dates_warns(texts, message):
    with pytest.warns(tj.TreejitWarning, match=message) as caught:
        tree = fit(pd.DataFrame({"x": texts, "again": texts}), Y)
    assert len(caught) == 1
    assert caught[0].filename.endswith("problems.py")
    with warnings.catch_warnings(action="ignore"):
        assert tree.predict(pd.DataFrame({"x": texts, "again": texts})).tolist() == Y
