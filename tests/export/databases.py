"""Each SQL engine, as a function that stores a frame as table t and returns one to run queries."""

import datetime
import functools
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
        if pa.types.is_decimal(kind):
            return pa.decimal128(38, 9)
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
_TYPES |= {"decimal128(38, 9)": "DECIMAL(38, 9)", "date32[day]": "DATE"}
POSTGRES_TYPES = _TYPES | {
    "float": "REAL",
    "timestamp[us]": "TIMESTAMP",
    "timestamp[us, tz=UTC]": "TIMESTAMPTZ",
    "duration[us]": "INTERVAL",
    "binary": "BYTEA",
    "time64[us]": "TIME",
}
_MARIADB_TYPES = _TYPES | {
    "float": "FLOAT",
    "binary": "BLOB",
    **dict.fromkeys(["timestamp[us]", "timestamp[us, tz=UTC]"], "DATETIME(6)"),
    "time64[us]": "TIME(6)",
}


def in_sqlite(X):
    database = sqlite3.connect(":memory:")
    with_text_intervals(X).to_sql("t", database, index=False)
    return lambda query: database.execute(query).fetchall()


@functools.cache
def _duckdb():
    return duckdb.connect()


def in_duckdb(X):
    database = _duckdb().cursor()  # which has its own registered tables and settings
    database.register("t", with_text_intervals(X))
    return lambda query: database.execute(query).fetchall()


def in_postgres(X, types=POSTGRES_TYPES):
    with skipped_if_not_installed():
        database, table = servers.postgres(), as_arrow(X)
    database.execute("SET TIME ZONE 'America/New_York'; DROP TABLE IF EXISTS t")
    with database.transaction():  # in which a new table keeps its rows in order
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


#: The types that ZetaSQL is handed as they are, and the types that it casts from their text.
_ZETASQL_PLAIN = {
    "double": "double",
    "float": "double",
    "int64": "int64",
    "bool": "bool",
    "string": "string",
    "binary": "bytes",
}
_ZETASQL_CAST = {
    "date32[day]": "DATE",
    "timestamp[us]": "DATETIME",
    "timestamp[us, tz=UTC]": "TIMESTAMP",
    "time64[us]": "TIME",
    "decimal128": "NUMERIC",
}


def _zetasql_request(table):
    """A request that holds the table as `cells`, and the SELECT that gives its names and types."""
    from zetasql import types

    language = types.LanguageOptions.maximum_features()
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL  # only the types that BigQuery has
    builtins = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    request = types.EvaluateQueryRequest(
        options=types.AnalyzerOptions(language_options=language),
        simple_catalog=types.SimpleCatalog(name="trees", builtin_function_options=builtins),
    ).to_proto()
    stored = request.simple_catalog.table.add(name="cells")
    rows = [request.table_content["cells"].table_data.row.add() for _ in range(len(table))]
    selected = []
    for i, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        cast = _ZETASQL_CAST.get(str(field.type).partition("(")[0])
        kind = "string" if cast else _ZETASQL_PLAIN[str(field.type)]
        stored.column.add(name=f"c{i}").type.type_kind = types.TypeKind[f"TYPE_{kind.upper()}"]
        for row, value in zip(rows, column.to_pylist(), strict=True):
            cell = row.cell.add()
            if value is not None:
                setattr(cell, f"{kind}_value", str(value) if cast else value)
        name = "".join(f"\\U{ord(character):08x}" for character in field.name)
        selected.append(f"CAST(c{i} AS {cast}) AS `{name}`" if cast else f"c{i} AS `{name}`")
    return request, f"SELECT {', '.join(selected)} FROM cells"


def in_zetasql(X, name="t"):
    """Through its protocol buffers, since its Python classes are slow to copy many rows."""
    with skipped_if_not_installed():
        client = servers.zetasql().wasm_client
    from zetasql.types import EvaluateQueryResponse

    request, select = _zetasql_request(as_arrow(X))
    response_type = type(EvaluateQueryResponse().to_proto())

    def value_of(cell):
        return next((value for _, value in cell.ListFields()), None)

    def run(query):
        request.sql = f"WITH `{name}` AS ({select}) {query}"
        answer = client.call_grpc_func("ZetaSqlLocalService_EvaluateQuery", request, response_type)
        return [tuple(map(value_of, row.cell)) for row in answer.content.table_data.row]

    return run


def through_sqlglot(dialect):
    """Parsed as that dialect, and run on DuckDB, which compares text exactly unless told not to."""

    def translate(query):
        parsed = sqlglot.parse_one(query, read=dialect)
        for collated in reversed(list(parsed.find_all(sqlglot.exp.Collate))):
            collated.replace(collated.this)
        return parsed.sql("duckdb", copy=False)

    def store(X):
        run = in_duckdb(X)
        run("SET SESSION TimeZone = 'UTC'")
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
    "bigquery": ("bigquery", in_zetasql),
    "snowflake": ("snowflake", through_sqlglot("snowflake")),
    "sqlserver": ("sqlserver", through_sqlglot("tsql")),
}
