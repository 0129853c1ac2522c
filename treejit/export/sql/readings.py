"""How SQL gets each feature from its column."""

from collections.abc import Callable
from typing import NamedTuple

from treejit.data import Feature
from treejit.export.expressions import reading_in
from treejit.export.sql.dialect import Dialect, Operand, SqlType


class SqlReading(NamedTuple):
    """The SQL for one way to read a column."""

    type: SqlType  # of the result, which decides how each dialect compares it
    #: Given the dialect and the quoted column, writes an expression that needs no brackets around
    #: it. It raises `Inexpressible` for a dialect that has none. None takes the column as it is.
    formula: Callable[[Dialect, str], str] | None = None


READINGS = {
    "number": SqlReading("number"),
    "integer": SqlReading("number"),
    "bool": SqlReading("bool"),
    "date": SqlReading("time"),
    "time": SqlReading("time"),
    "zoned time": SqlReading("zoned time"),
    "duration": SqlReading("duration"),
    "time of day": SqlReading("time of day"),
    "category": SqlReading("level"),
    "ordered": SqlReading("level"),
}


def operand_of(feature: Feature, sql: Dialect) -> Operand:
    """Return the expression that a dialect's tests of a feature compare."""
    sql_type, formula = reading_in(READINGS, feature, "SQL")
    column = sql.name(feature.name)
    return Operand(column if formula is None else formula(sql, column), sql_type, feature)
