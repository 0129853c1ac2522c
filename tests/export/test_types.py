"""Columns and classes of the types that databases hand out: bytes, decimals, UUIDs and the like."""

import datetime
import enum
import functools
import tracemalloc
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treejit as tj
from tests.export import servers
from tests.export.databases import DATABASES, in_sqlite, in_zetasql
from tests.export.engines import assert_agrees
from tests.problems import fit, frame

pytestmark = pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")

REAL_ENGINES = ["sqlite", "duckdb", "ansi", "postgres", "mariadb", "spark", "bigquery"]
BYTES = [b"", b"\x00", b"\x00\x00", b"a", b"A", b"a ", b"'`\\", b"\xff"]
DECIMALS = [Decimal(text) for text in ("-0.3", "0.1", "0.30", "0.6", "2")]
UUIDS = [uuid.UUID(int=number) for number in (0xABC, 0xDEF, 2**128 - 1)]
DURATIONS = [datetime.timedelta(hours=hours) for hours in (-1, 0, 30)]


class Plan(str, enum.Enum):  # noqa: UP042 (a StrEnum's text is its value already)
    FREE = "free"
    PRO = "pro"


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


def objects(values):
    return frame(pd.Series(values, dtype=object))


def telling_apart(levels):
    """A tree with a class for each level and another for gaps, and its table."""
    X = objects([*levels, None])
    return fit(X, range(len(X)), categorical_features=["x"]), X


def answers(database, model, rows):
    """The model's SQL on some rows that are written in SQL."""
    dialect, store = DATABASES[database]
    return np.ravel(
        store(frame([0]))(f"SELECT {model.to_sql(dialect=dialect)} FROM {rows}")
    ).tolist()


def selecting(expressions):
    return f"({' UNION ALL '.join(f'SELECT {x} AS x' for x in expressions)}) AS given"


def assert_queries_agree(tree, X):
    leaves = tree.apply(X)
    for leaf, query in tree.rules()["query"].items():
        assert X.query(query).index.tolist() == X.index[leaves == leaf].tolist(), query


@pytest.mark.parametrize("engine", [*REAL_ENGINES, "snowflake", "python", "onnx"])
def test_bytes_as_levels(engine):
    tree, X = telling_apart(BYTES)
    assert_agrees(engine, tree, pd.concat([X, objects([b"new"])], ignore_index=True))


def test_sql_server_keeps_the_trailing_zeros_of_bytes():
    query = fit(objects([b"a", b"a\0", None]), [0, 1, 1]).to_sql(dialect="sqlserver")
    assert "CAST([x] AS VARBINARY(MAX)) + 0x01 IN (0x6101)" in query


@pytest.mark.parametrize(
    "engine", ["sqlite", "duckdb", "postgres", "mariadb", "bigquery", "python"]
)
def test_bytes_as_classes(engine):
    X, y = frame(np.arange(9.0)), pd.Series([b"\x00", b"a", b"\xff"]).repeat(3).to_numpy()
    for model in tj.DecisionTreeClassifier(), tj.RandomForestClassifier(2, random_state=0):
        assert_agrees(engine, model.fit(X, y), X)


@pytest.mark.parametrize("engine", [*REAL_ENGINES, "python"])
def test_decimals_on_thresholds(engine):
    X = objects([Decimal(cents) / 100 for cents in range(0, 200, 10)])
    rows = objects([*(Decimal(cents) / 100 for cents in range(0, 200, 5)), None])
    stored = rows.map(str, na_action="ignore") if engine == "sqlite" else rows
    assert_agrees(engine, fit(X, np.arange(20) % 2), rows, stored=stored)


@pytest.mark.parametrize("engine", [*REAL_ENGINES, "python", "onnx"])
def test_decimals_as_levels(engine):
    tree, X = telling_apart(DECIMALS)
    stored = X.map(str, na_action="ignore") if engine == "sqlite" else X
    assert_agrees(engine, tree, X, stored=stored)


@pytest.mark.parametrize("engine", ["postgres", "mariadb", "bigquery", "python"])
@pytest.mark.parametrize("ending", ["", ".5"])
def test_decimal_levels_keep_all_their_digits(engine, ending):
    tree, X = telling_apart([Decimal(f"{10**20 + i}{ending}") for i in range(3)])
    assert_agrees(engine, tree, X)


@pytest.mark.parametrize("engine", [*DATABASES, "python", "onnx"])
def test_uuids_as_levels(engine):
    tree, X = telling_apart(UUIDS)
    stored = X
    if engine in DATABASES:
        stored = frame([str(UUIDS[0]), str(UUIDS[1]).upper(), UUIDS[2].hex, None])
    assert_agrees(engine, tree, X, stored=stored)


@pytest.mark.parametrize("database", ["duckdb", "ansi", "postgres", "mariadb"])
def test_a_type_for_uuids(database):
    rows = selecting(f"CAST('{level}' AS UUID)" for level in UUIDS[:2])
    assert answers(database, telling_apart(UUIDS)[0], rows) == [0, 1]


@pytest.mark.parametrize("engine", ["duckdb", "ansi", "postgres", "spark", "python"])
def test_durations_as_levels(engine):
    tree, X = telling_apart(DURATIONS)
    assert_agrees(engine, tree, frame(pd.to_timedelta(X["x"])))


@pytest.mark.parametrize("engine", [*DATABASES, "python"])
def test_zoned_times_as_levels_match_in_any_zone(engine):
    X = frame(pd.date_range("2021-03-14", periods=3, freq="h", tz="Asia/Tokyo"))
    tree = fit(X, range(3), categorical_features=["x"])
    assert_agrees(engine, tree, frame(X["x"].dt.tz_convert("UTC")))


@pytest.mark.parametrize("as_levels", [None, ["x"]])
@pytest.mark.parametrize("database", ["duckdb", "postgres"])
def test_intervals_of_years_and_months(database, as_levels):
    spans = [
        "-13 months",
        "-392 days",
        "360 days",
        "362 days",
        "1 year",
        "1 year -1 day",
        "400 days",
    ]
    rows = selecting(f"INTERVAL '{span}'" for span in spans)
    X = frame(np.ravel(DATABASES[database][1](frame([0]))(f"SELECT x FROM {rows}")))
    tree = fit(X, range(len(X)), categorical_features=as_levels)
    assert answers(database, tree, rows) == tree.predict(X).tolist()


@pytest.mark.parametrize("as_levels", [None, ["x"]])
def test_sqlite_reads_each_spelling_of_an_offset(as_levels):
    zones = ["Z", "+02", "+0200", "+02:00", "-03", "-0330", "-00:30", " +05:45", "+00:19:32"]
    clocks = ["T10:00", "T10:00:07", " 10:00:07.5", "T10:00:07.5000010"]
    texts = [f"2020-01-01{clock}{zone}" for clock in clocks for zone in zones]
    X = objects([datetime.datetime.fromisoformat(x.replace(" +", "+")) for x in texts])
    tree = fit(X, np.arange(len(X)), categorical_features=as_levels)
    assert_agrees("sqlite", tree, X, stored=frame(texts))


def test_sqlite_reads_each_spelling_of_a_time_on_a_threshold():
    tree = fit(frame(pd.to_datetime(["2020-01-01 09:00", "2020-01-01 11:00"])), [0, 1])
    endings = ["", ":00Z", ":00.0000000", ":00.000000000Z", ":00.000001Z"]
    rows = selecting(f"'2020-01-01T10:00{ending}'" for ending in endings)
    assert answers("sqlite", tree, rows) == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "bigquery", "python"])
@pytest.mark.parametrize(
    "levels",
    [
        [datetime.time.min, datetime.time.max],
        [datetime.date.min, datetime.date.max],
        [datetime.datetime(2020, 1, 1), datetime.datetime(9999, 12, 31, 23, 59, 59, 997_000)],
    ],
    ids=["clock", "date", "time"],
)
def test_the_ends_of_time_as_levels(engine, levels):
    assert_agrees(engine, *telling_apart(levels))


def test_python_keeps_nanoseconds():
    for X in frame(pd.to_datetime([100, 300, 900])), frame(pd.to_timedelta([-100, 300, 900])):
        assert_agrees("python", fit(X, range(3)), X)


@pytest.mark.parametrize("engine", [*DATABASES, "python", "onnx"])
def test_the_ends_of_the_integers(engine):
    X = frame([-(2**63), 1, 2, 2**53, 2**53 + 2, 2**63 - 1])
    rows = frame([*X["x"], 2**53 + 1])
    assert_agrees(engine, fit(X, list("aaabcd")), rows)
    assert_agrees(engine, fit(X, X["x"], categorical_features=["x"]), X)


@pytest.mark.parametrize("dialect", ["postgres", "ansi"])
@pytest.mark.parametrize("kind, n_bits", [("smallint", 16), ("integer", 32), ("bigint", 64)])
@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_never_negates_the_least_integer(dialect, kind, n_bits):
    run = DATABASES["postgres"][1](frame([-(2 ** (n_bits - 1))]))
    for last in 50.0, 26.3:  # a REAL holds the first midpoint exactly, but not the second
        query = fit(frame([1.0, 2.0, 3.0, last]), list("aaab")).to_sql(dialect=dialect)
        assert run(f"SELECT {query} FROM (SELECT x::{kind} FROM t) AS narrow") == [("a",)]


@pytest.mark.ci_only
@pytest.mark.slow
def test_mariadb_reads_a_float_as_its_clients_do():
    X = frame(np.arange(1_000, 1_600, 10) / 100)
    rows = frame(np.arange(1_000, 1_600, 5) / 100)
    for as_levels in None, ["x"]:
        tree = fit(X, np.arange(60) % 2, categorical_features=as_levels)
        assert_agrees("mariadb", tree, rows, stored=rows.astype(np.float32))


def test_sql_server_reads_a_datetime_as_its_clients_do():
    X = frame(pd.to_datetime(["2020-01-01 00:00:00.003", "2020-01-01 00:00:00.007"]))
    tree = fit(X, [0, 1], categorical_features=["x"])
    assert "CONVERT(VARCHAR(27), [x], 121)" in tree.to_sql(dialect="sqlserver")
    assert_agrees("sqlserver", tree, X)


@pytest.mark.parametrize(
    "database, setup, column",
    [
        ("sqlite", "", "x COLLATE NOCASE"),
        ("sqlite", "", "x COLLATE RTRIM"),
        ("duckdb", "", "x COLLATE NOCASE"),
        ("spark", "", "x COLLATE UTF8_LCASE"),
        ("postgres", "CREATE EXTENSION IF NOT EXISTS citext", "x::citext"),
        (
            "postgres",
            "CREATE COLLATION IF NOT EXISTS caseless "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
            "x COLLATE caseless",
        ),
    ],
)
def test_a_collation_plays_no_part(database, setup, column):
    tree, X = telling_apart(["a", "A", "a ", "b", "B"])
    dialect, store = DATABASES[database]
    run = store(X)
    query = f"SELECT {tree.to_sql(dialect=dialect)} FROM (SELECT {column} AS x FROM t) AS collated"
    if setup:
        servers.postgres().execute(setup)
    assert np.ravel(run(query)).tolist() == tree.predict(X).tolist()


@pytest.mark.parametrize("levels", [["a  ", "abc"], ["a", "abc"]])
@pytest.mark.ci_only
@pytest.mark.slow
def test_postgres_text_of_a_fixed_width(levels):
    rows = selecting(["'a'::char(3)", "'abc'::char(3)", "NULL"])
    assert answers("postgres", telling_apart(levels)[0], rows) == [0, 1, 2]


@pytest.mark.parametrize("engine", ["sqlite", "python", "onnx"])
@pytest.mark.parametrize("levels, values", [(Plan, ["free", "pro"]), (Size, [1, 2])])
def test_members_of_enumerations_stand_for_their_values(engine, levels, values):
    tree, X = telling_apart(levels)
    assert_agrees(engine, tree, X, stored=objects([*values, None]))


@pytest.mark.parametrize(
    "levels",
    [
        BYTES,
        DECIMALS,
        [Decimal(10**20), Decimal(10**20 + 1)],
        UUIDS,
        DURATIONS,
        list(Plan),
        list(Size),
        [1, "1", "nan", "None"],
        [UUIDS[0], "nan", "None"],
        [-(2**63), 2**64],
        pd.interval_range(0, 3).tolist(),
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
def test_queries_on_levels(levels):
    tree, X = telling_apart(levels)
    assert_queries_agree(tree, X)
    X = X.astype("category")
    assert_queries_agree(fit(X, range(len(X))), X)


def test_there_is_no_query_for_levels_with_the_same_text():
    tree, _ = telling_apart([UUIDS[0], str(UUIDS[0])])
    assert tree.rules()["query"].isna().all()


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.decimal128(9, 2))])
def test_queries_on_decimals_at_thresholds(dtype):
    rows = frame(
        pd.Series([*(Decimal(cents) / 100 for cents in range(0, 200, 5)), None], dtype=dtype)
    )
    assert_queries_agree(fit(rows[::2], np.arange(21) % 2), rows)
    assert_queries_agree(fit(rows[::2], np.arange(21) % 2, categorical_features=["x"]), rows)


def test_queries_on_times_that_are_objects():
    texts = ["2020-01-01T10:00+02", "2020-01-01T10:00-03", "2020-01-01T08:00Z"]
    for values in DURATIONS, map(datetime.datetime.fromisoformat, texts):
        X = objects([*values, None])
        for as_levels in None, ["x"]:
            assert_queries_agree(fit(X, range(4), categorical_features=as_levels), X)


def test_queries_on_arrows_durations():
    X = frame(pd.array([1, 2, 3, None], "duration[s][pyarrow]"))
    assert_queries_agree(fit(X, range(4)), X)


@pytest.mark.parametrize("table", ["x", "X", "project.x"])
@pytest.mark.ci_only
@pytest.mark.slow
def test_a_bigquery_column_may_have_its_tables_name(table):
    X = frame([1.0, 2.0, np.nan])
    query = fit(X, list("abc")).to_sql(dialect="bigquery", table=table)
    assert np.ravel(in_zetasql(X, table)(query)).tolist() == list("abc")


@pytest.mark.parametrize("database", ["bigquery", "duckdb", "sqlite"])
def test_columns_may_have_the_names_of_our_subqueries(database):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((60, 4)) > 0.5, columns=["t", "table_1", "leaves", "prediction"])
    X["ranks"] = pd.cut(rng.random(60), 40)
    forest = tj.RandomForestClassifier(3, max_features=None, min_samples_split=2, random_state=0)
    forest.fit(X, X["ranks"].cat.codes % 3 + X["t"])
    query = forest.to_sql(dialect=database, table="t")
    assert query.count("FROM (") == 3
    assert np.ravel(DATABASES[database][1](X)(query)).tolist() == forest.predict(X).tolist()


def test_classes_that_differ_in_case_get_names_that_differ():
    X = frame([0, 1])
    query = fit(X, ["A", "a"]).to_sql("proba", dialect="sqlite", table="t")
    assert in_sqlite(X)(f"SELECT proba_A, proba_a_1 FROM ({query})") == [(1.0, 0.0), (0.0, 1.0)]


@pytest.mark.parametrize(
    "levels, export",
    [
        ([b"a", "b"], "python"),
        ([True, "True"], "python"),
        ([Decimal(10**20), Decimal(10**20 + 1)], "onnx"),
        ([Decimal(10**20 + 1), Decimal(10**20 + 2)], "sqlite"),
        (DURATIONS, "mysql"),
        ([np.inf, -np.inf], "postgres"),
        ([datetime.time(hour, tzinfo=datetime.UTC) for hour in (1, 2)], "mysql"),
    ],
)
def test_a_refusal_names_the_column_and_the_remedy(levels, export):
    tree, _ = telling_apart(levels)
    write = getattr(tree, f"to_{export}", functools.partial(tree.to_sql, dialect=export))
    with pytest.raises(ValueError, match="column 'x'.* and refit"):
        write()


def test_onnx_keeps_unsigned_classes():
    X = frame([0, 1])
    assert_agrees("onnx", fit(X, np.array([1, 2**64 - 1], np.uint64)), X)


@pytest.mark.parametrize("classes", [[b"a", b"b"], [-1, 2**64]])
def test_onnx_refuses_classes_that_it_would_change(classes):
    tree = fit(frame([0, 1]), pd.Series(classes, dtype=object, name="kind"))
    with pytest.raises(ValueError, match="the target 'kind'.* and refit"):
        tree.to_onnx()


@pytest.mark.parametrize("output", ["predict", "node"])
def test_sql_makes_no_table_of_all_leaves_and_classes(output):
    n_classes = 3_000
    tree = fit(frame(np.arange(2.0 * n_classes)), np.arange(2 * n_classes) // 2)
    tracemalloc.start()
    try:
        tree.to_sql(output, dialect="duckdb")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < tree.get_n_leaves() * n_classes * 8 / 2


def test_python_needs_the_values_of_the_leaves_alone():
    tree = fit(frame(np.arange(20.0)), np.arange(20))
    tree.to_python()
    assert "value" not in vars(tree._model.tree)
