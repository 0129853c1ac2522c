"""Polars frames and Arrow tables, against the same data in pandas."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treejit as tj
from tests.problems import answers, awkward_table, fit
from tests.processes import run_python
from tests.reference import assert_same_tree

each_library = pytest.mark.parametrize("make", [pl.DataFrame, pa.table], ids=["polars", "arrow"])


def to_polars(X):
    """Polars has only text for categories, and an Enum for ordered ones."""
    return pl.from_pandas(X).with_columns(pl.col("grade").cast(pl.Enum(list("lmh"))))


@pytest.mark.parametrize("convert", [to_polars, pa.table, pa.RecordBatch.from_pandas])
def test_every_kind_of_column_gives_the_same_model(estimator, convert):
    X = awkward_table(150).drop(columns="back\\slash\n")
    y, weights = np.arange(150) % 3, np.arange(150) % 4 + 1.0
    expected = answers(estimator.fit(X, y, weights), X)
    np.testing.assert_array_equal(answers(estimator, convert(X)), expected)
    estimator.fit(convert(X), pl.Series(y), pa.array(weights))
    np.testing.assert_array_equal(answers(estimator, X), expected)


def test_what_pandas_stored_in_an_arrow_table():
    X = pd.DataFrame(
        {
            7: pd.period_range("2020", periods=6, freq="M"),
            8: pd.interval_range(0, 2).take([0, 1] * 3),
        },
        pd.Index(list("uvwxyz"), name="id"),
    )
    tree = fit(pa.table(X), [0, 1, 0, 1, 2, 3])
    assert_same_tree(tree, fit(X, [0, 1, 0, 1, 2, 3]))
    assert tree.predict(X).tolist() == [0, 1, 0, 1, 2, 3]


@each_library
def test_integers_beside_a_null_are_not_rounded(make):
    codes = [2**62 + 1, 2**62 + 2, 2**62 + 3]
    table = make({"code": [*codes, None]})
    tree = fit(table, make({"y": [*codes, 0]})["y"], categorical_features=["code"])
    assert tree.predict(table).tolist() == [*codes, 0]
    with pytest.warns(tj.TreejitWarning, match="'code'"):
        fit(table, range(4))  # as numbers they merge, as in pandas


@each_library
def test_columns_that_the_fit_never_saw_are_not_converted(make, monkeypatch):
    from treejit.data import columnar

    tree, converted = fit(make({"x": ["a", "b"]}), [0, 1]), []
    convert = columnar._to_series
    monkeypatch.setattr(columnar, "_to_series", lambda x: convert(converted.append(x) or x))
    table = make({"tags": [[1], []], "x": ["b", "a"], "owner": [{"id": 1}, None]})
    assert tree.predict(table).tolist() == [1, 0]
    assert [column.to_list() for column in converted] == [["b", "a"]]


@each_library
def test_tables_serve_wherever_rows_are_taken(make):
    table = make({"x": [1, 2, 3, 4], "at": [datetime.time(hour) for hour in (9, 1, 8, 2)]})
    targets = make({"a": [0.0, 1, 0, 1], "b": [1.0, 1, 2, 2]})
    tree = tj.DecisionTreeRegressor().fit(table, targets)
    assert tree.rules(table, targets)["held_out_mean_b"].tolist() == tree.rules()["mean_b"].tolist()
    single = tree.for_output("a")
    assert "this row: 1" in single.plot(row=table[:1]).to_svg()
    assert single.explain(table).groupby("row")["contribution"].sum().tolist() == [0, 1, 0, 1]


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match=r"LazyFrame .* X.collect\(\)"):
        fit(pl.LazyFrame({"x": [0, 1]}), [0, 1])


WITHOUT_PYARROW = """
import sys; sys.modules["pyarrow"] = None
import datetime as dt, polars as pl, treejit as tj
at = pl.Series([dt.datetime(2020, 1, 1, 3), dt.datetime(2021, 1, 1, 9), None])
text = pl.Series(["u", "v", None])
columns = [
    text, text.cast(pl.Categorical), text.cast(pl.Enum(["v", "u"])), pl.Series([True, False, None]),
    at, at.dt.replace_time_zone("Asia/Tokyo"), at.dt.date(), at.dt.time(), at - at[0],
    *(pl.Series([1, 2, None]).cast(x) for x in (pl.Int8, pl.Int128, pl.Float32, pl.Decimal(5, 2))),
]
for column in columns:
    X = column.alias("x").to_frame()
    print(*tj.DecisionTreeClassifier().fit(X, pl.Series(["a", "b", "c"])).predict(X))
"""


def test_polars_needs_no_pyarrow():
    assert run_python(WITHOUT_PYARROW).stdout.splitlines() == ["a b c"] * 13


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b"])])
def test_text_with_no_rows_or_no_values(dtype):
    tree = fit(pl.DataFrame({"x": ["a", "b", None]}), [0, 1, 2])
    for cells, expected in [([], []), ([None], [2]), (["b", "a"], [1, 0])]:
        assert tree.predict(pl.DataFrame({"x": pl.Series(cells, dtype=dtype)})).tolist() == expected


def test_numbers_in_text_are_read_unless_they_are_declared_categories():
    X = pl.DataFrame({"rate": ["1.5", "2.5", "3.5", "4.5"]})
    tree = fit(X, pl.Series(list("abab")))
    assert_same_tree(tree, fit(X.cast(pl.Float64), list("abab")))
    assert tree.predict(X).tolist() == list("abab")
    assert fit(X.cast(pl.Categorical), list("abab")).get_n_leaves() == 2
    assert tree.classes_.dtype == object


def cut_in_arrow():
    X = pd.DataFrame({"x": pd.cut([1, 9, np.nan], [0, 5, 10])})
    return X, pa.Table.from_pandas(X)


def periods_in_arrow():
    """`from_pandas` makes this table too, but not in every version of pyarrow."""
    years = pd.array(["2020", "2021"], "period[Y]")
    X = pd.DataFrame({"x": pd.Categorical.from_codes([0, 1, -1], years)})
    return X, pa.table({"x": pa.DictionaryArray.from_arrays([0, 1, None], pa.array(years))})


@pytest.mark.parametrize("make", [cut_in_arrow, periods_in_arrow])
def test_levels_that_arrow_holds_in_a_type_of_pandas(make):
    X, table = make()
    table, expected = pa.concat_tables([table] * 2), fit(X, [0, 1, 2])
    assert fit(table, [0, 1, 2] * 2).rules()["rule"].equals(expected.rules()["rule"])
    for rows in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert expected.predict(rows).tolist() == [0, 1, 2] * 2


def test_an_arrow_column_names_the_target():
    table = pa.table({"x": [1.0, 2.0, 3.0], "late": [0, 1, 1]})
    tree = tj.DecisionTreeClassifier().fit(table.select(["x"]), table["late"])
    assert tree.to_text().startswith("[0] late:")
