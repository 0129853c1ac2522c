"""Each SQL engine, as a function that stores a frame as table t and returns one to run queries."""

import datetime
import sqlite3
import tempfile

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import sqlglot

from tests.export import servers
from tests.programs import skipped_if_not_installed


def with_text_intervals(X):
    """As a table reaches a database."""
    is_cut = [isinstance(getattr(t, "categories", None), pd.IntervalIndex) for t in X.dtypes]
    return X.assign(**{name: X[name].astype("string") for name in X.columns[is_cut]})


def as_arrow(X):
    """With plain types, and times in microseconds."""

    def plain(kind):
        if pa.types.is_timestamp(kind):
            return pa.timestamp("us", kind.tz and "UTC")
        if pa.types.is_duration(kind):
            return pa.duration("us")
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.string() if pa.types.is_large_string(kind) else kind

    table = pa.Table.from_pandas(with_text_intervals(X), preserve_index=False)
    return table.cast(pa.schema([(field.name, plain(field.type)) for field in table.schema]))


def _definitions(table, mark, types):
    names = [mark + name.replace(mark, 2 * mark) + mark for name in table.column_names]
    return ", ".join(f"{x} {types[str(y)]}" for x, y in zip(names, table.schema.types, strict=True))


def _rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


_TYPES = {"double": "DOUBLE PRECISION", "int64": "BIGINT", "bool": "BOOLEAN", "string": "TEXT"}
POSTGRES_TYPES = _TYPES | {
    "float": "REAL",
    "timestamp[us]": "TIMESTAMP",
    "timestamp[us, tz=UTC]": "TIMESTAMPTZ",
    "duration[us]": "INTERVAL",
    "time64[us]": "TIME",
}
_MARIADB_TYPES = _TYPES | {
    "float": "FLOAT",
    **dict.fromkeys(["timestamp[us]", "timestamp[us, tz=UTC]"], "DATETIME(6)"),
    "time64[us]": "TIME(6)",
}


def in_sqlite(X):
    database = sqlite3.connect(":memory:")
    with_text_intervals(X).to_sql("t", database, index=False)
    return lambda query: database.execute(query).fetchall()


def in_duckdb(X):
    database = duckdb.connect()
    database.register("t", with_text_intervals(X))
    return lambda query: database.execute(query).fetchall()


def in_postgres(X, types=POSTGRES_TYPES):
    with skipped_if_not_installed():
        database, table = servers.postgres(), as_arrow(X)
    database.execute("SET TIME ZONE 'America/New_York'; DROP TABLE IF EXISTS t")
    database.execute(f"CREATE TABLE t ({_definitions(table, chr(34), types)}); ANALYZE t")
    with database.cursor().copy("COPY t FROM STDIN") as copy:
        for row in _rows(table):
            copy.write_row(row)
    return lambda query: database.execute(query).fetchall()


def in_mariadb(X):
    with skipped_if_not_installed():
        cursor, table = servers.mariadb().cursor(), as_arrow(X)
    cursor.execute(f"CREATE OR REPLACE TABLE t ({_definitions(table, '`', _MARIADB_TYPES)})")
    cursor.executemany(f"INSERT INTO t VALUES ({', '.join(['%s'] * X.shape[1])})", _rows(table))
    return lambda query: (cursor.execute(query), cursor.fetchall())[1]


def in_spark(X):
    with skipped_if_not_installed():
        session, table = servers.spark(), as_arrow(X)
    folder, casts = tempfile.TemporaryDirectory(), []
    for i, column in enumerate(table.columns):
        name, cast = f"`{table.column_names[i].replace('`', '``')}`", f"c{i}"
        if pa.types.is_time(column.type):
            texts = [x and datetime.time.isoformat(x) for x in column.to_pylist()]
            table = table.set_column(i, table.column_names[i], pa.array(texts))
        elif pa.types.is_duration(column.type):
            cast = f"c{i} * INTERVAL '0.000001' SECOND"
        casts.append(f"{cast} AS {name}")
    pq.write_table(table.rename_columns([f"c{i}" for i in range(len(casts))]), f"{folder.name}/t")
    session.read.parquet(f"{folder.name}/t").selectExpr(*casts).createOrReplaceTempView("t")
    return lambda query, _kept=folder: list(map(tuple, session.sql(query).collect()))


def through_sqlglot(dialect):
    """Parsed as that dialect, and run on DuckDB, which compares text exactly unless told not to."""

    def without_collation(node):
        return node.this if isinstance(node, sqlglot.exp.Collate) else node

    def translate(query):
        parsed = sqlglot.parse_one(query, read=dialect)
        return parsed.transform(without_collation, copy=False).sql("duckdb", copy=False)

    def store(X):
        run = in_duckdb(X)
        run("SET TimeZone = 'UTC'")
        return lambda query: run(translate(query))

    return store


#: By name: the dialect, and the way to store a table.
DATABASES = {
    "sqlite": ("sqlite", in_sqlite),
    "duckdb": ("duckdb", in_duckdb),
    "ansi": ("ansi", in_duckdb),
    "postgres": ("postgres", in_postgres),
    "mariadb": ("mysql", in_mariadb),
    "spark": ("spark", in_spark),
    "bigquery": ("bigquery", through_sqlglot("bigquery")),
    "snowflake": ("snowflake", through_sqlglot("snowflake")),
    "sqlserver": ("sqlserver", through_sqlglot("tsql")),
}
