"""How SQL gets each feature from its column."""

from collections.abc import Callable
from typing import NamedTuple

from treejit.data import Feature
from treejit.data.parsing import NUMBER_FORMATS
from treejit.data.readings.calendar import CalendarPart
from treejit.export.expressions import reading_in
from treejit.export.sql.dialect import Dialect, Operand, SqlType
from treejit.export.sql.subqueries import Once, in_place


class SqlReading(NamedTuple):
    """The SQL for one way to read a column."""

    type: SqlType  # of the result, which decides how each dialect compares it
    #: Given the dialect and the column, writes an expression that needs no brackets around it. A
    #: calendar part is given the column in local time. None takes the column as it is.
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
    "scored": SqlReading("level"),
    "weekday": SqlReading("ordinal", lambda sql, time: sql.CALENDAR.WEEKDAY.format(time)),
    "month": SqlReading("ordinal", lambda sql, time: sql.CALENDAR.MONTH.format(time)),
    "day of month": SqlReading("ordinal", lambda sql, time: sql.CALENDAR.DAY.format(time)),
    "clock": SqlReading("time of day", lambda sql, time: sql.CALENDAR.CLOCK.format(time)),
}


def operand_of(feature: Feature, sql: Dialect, once: Once = in_place) -> Operand:
    """Return the expression that a dialect's tests of a feature compare."""
    sql_type, formula = reading_in(READINGS, feature, "SQL")
    main = feature.main or feature
    column = sql.name(feature.name)
    if main.text_format:
        column = once("parsed", _parsed(main, sql, once))
    if isinstance(feature.reading, CalendarPart):
        column = once("local", sql.CALENDAR.local_time(sql, column, main.zone))
    return Operand(column if formula is None else formula(sql, column), sql_type, feature)


def _parsed(feature: Feature, sql: Dialect, once: Once) -> str:
    """Return the number or the time that a column of text holds."""
    text_format = feature.text_format
    text = once("stripped", sql.PARSER.stripped(sql, sql.name(feature.name), text_format))
    if text_format in NUMBER_FORMATS:
        return sql.PARSER.number(sql, text, text_format)
    return sql.PARSER.time(sql, text, text_format, feature.kind == "zoned time")
