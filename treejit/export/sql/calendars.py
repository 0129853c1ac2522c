"""How each engine finds the local time of a moment, and the calendar parts of a local time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treejit.export.zones import offsets_of

if TYPE_CHECKING:
    from treejit.export.sql.dialect import Dialect

# Of a calendar whose years start in March.
_MONTH = "EXTRACT(MONTH FROM {0} - INTERVAL '2' MONTH)"
_YEAR = "EXTRACT(YEAR FROM {0} - INTERVAL '2' MONTH)"


class Calendar:
    """The standard's spelling. It has no weekdays and no named zones, so those are computed."""

    #: A time that has no zone, as the engine's type for such times.
    NAIVE = "CAST({} AS TIMESTAMP)"
    #: A zoned time as a naive one in UTC; and in a named zone, if the engine knows zones.
    IN_UTC = "CAST({} AT TIME ZONE 'UTC' AS TIMESTAMP)"
    IN_ZONE = ""
    #: A naive time, some seconds later.
    LATER = "({} + {} * INTERVAL '1' SECOND)"
    #: From 1 for Monday. This is Zeller's rule.
    WEEKDAY = (
        f"(MOD(EXTRACT(DAY FROM {{0}}) + FLOOR((13 * {_MONTH} - 1) / 5) + {_YEAR} + FLOOR({_YEAR}"
        f" / 4) - FLOOR({_YEAR} / 100) + FLOOR({_YEAR} / 400) + 6, 7) + 1)"
    )
    MONTH = "EXTRACT(MONTH FROM {})"
    DAY = "EXTRACT(DAY FROM {})"
    CLOCK = "CAST({} AS TIME)"

    def local_time(self, sql: Dialect, moment: str, zone: str) -> str:
        """Return a time as a naive one on a zone's clocks. `zone` is empty if the time has none."""
        if not zone:
            return self.NAIVE.format(moment)
        changes, seconds = offsets_of(zone)
        if changes and self._knows(zone):
            return self.IN_ZONE.format(moment, sql.text(zone))
        in_utc = self.IN_UTC.format(moment)
        if not changes:
            return self.LATER.format(in_utc, seconds[0]) if seconds[0] else in_utc
        tests = [f"{moment} < {sql.time('zoned time', change * 10**6)}" for change in changes]
        return self.LATER.format(in_utc, _first_offset(tests, seconds))

    def _knows(self, zone: str) -> bool:
        return bool(self.IN_ZONE)


def _first_offset(tests: list[str], seconds: list[int]) -> str:
    """Return the CASE that gives the offset of the first test that holds, or else the last."""
    pairs = zip(tests, seconds, strict=False)
    whens = "".join(f" WHEN {test} THEN {offset}" for test, offset in pairs)
    return f"CASE{whens} ELSE {seconds[-1]} END"


class DuckDBCalendar(Calendar):
    """DuckDB's calendar. A stored time that lacks the zone which it had at fit counts as UTC."""

    IN_UTC = "make_timestamp(epoch_us({}))"
    IN_ZONE = f"timezone({{1}}, timezone('UTC', {IN_UTC.format('{0}')}))"
    WEEKDAY = "EXTRACT(ISODOW FROM {})"


class PostgresCalendar(Calendar):
    """PostgreSQL's calendar. By way of the epoch, the session's zone plays no part."""

    IN_ZONE = "timezone({1}, to_timestamp(EXTRACT(EPOCH FROM {0})))"
    IN_UTC = IN_ZONE.format("{}", "'UTC'")
    NAIVE = IN_UTC
    WEEKDAY = "EXTRACT(ISODOW FROM {})"

    def _knows(self, zone: str) -> bool:
        return "/" in zone  # it takes a name such as CET for an offset without summer time


class SQLiteCalendar(Calendar):
    """SQLite's calendar, in which a time is ISO 8601 text."""

    NAIVE = "{}"
    WEEKDAY = "((strftime('%w', substr({}, 1, 10)) + 6) % 7 + 1)"
    MONTH = "CAST(substr({}, 6, 2) AS INTEGER)"
    DAY = "CAST(substr({}, 9, 2) AS INTEGER)"
    CLOCK = "rtrim(substr({}, 12), 'Z')"

    def local_time(self, sql: Dialect, moment: str, zone: str) -> str:
        if not zone:
            return moment
        minute, rest = split_zoned_text(moment)
        changes, seconds = offsets_of(zone)
        utc = f"{minute} + CAST({rest} AS INTEGER)"
        if changes:
            offset = _first_offset([f"utc < {change}" for change in changes], seconds)
            local = f"(SELECT utc + {offset} FROM (SELECT {utc} AS utc))"
        else:
            local = f"{utc} + {seconds[0]}"
        fraction = f"substr(printf('%.6f', {rest} + 100), 4)"
        return f"(datetime({local}, 'unixepoch') || {fraction})"


def split_zoned_text(text: str) -> tuple[str, str]:
    """Return, in SQLite, the seconds from 1970 UTC to a time's minute, and from there to the time.

    The text is taken apart, as SQLite reads +02:00, but neither +02 nor +0200.
    """
    to_the_minute = f"strftime('%s', substr({text}, 1, 16))"
    seconds = f"('0' || ltrim(substr({text}, 17), ':'))"  # a number ends where the zone starts
    zone = f"replace(ltrim(substr({text}, 17), ':.0123456789 '), ':', '')"
    hhmmss = f"substr({zone} || '000000', 1, 7)"  # with its sign
    offset = f"{hhmmss} / 10000 * 3600 + {hhmmss} / 100 % 100 * 60 + {hhmmss} % 100"
    return f"({to_the_minute} - ({offset}))", seconds


class MySQLCalendar(Calendar):
    """MySQL's calendar. Its CONVERT_TZ gives NULL on a server whose zones were never loaded."""

    NAIVE = "{}"
    IN_UTC = "{}"
    LATER = "({} + INTERVAL {} SECOND)"
    WEEKDAY = "(WEEKDAY({}) + 1)"
    CLOCK = "CAST({} AS TIME(6))"


class SparkCalendar(Calendar):
    """Spark's calendar. A cast of a zoned time would use the session's zone."""

    NAIVE = "CAST({} AS TIMESTAMP_NTZ)"
    IN_UTC = "(TIMESTAMP_NTZ '1970-01-01 00:00:00' + unix_micros({}) * INTERVAL '0.000001' SECOND)"
    IN_ZONE = f"convert_timezone('UTC', {{1}}, {IN_UTC.format('{0}')})"
    WEEKDAY = "(weekday({}) + 1)"
    CLOCK = "date_format({}, 'HH:mm:ss.SSSSSS')"


class BigQueryCalendar(Calendar):
    """BigQuery's calendar."""

    NAIVE = "CAST({} AS DATETIME)"
    IN_ZONE = "DATETIME(CAST({0} AS TIMESTAMP), {1})"
    IN_UTC = IN_ZONE.format("{}", "'UTC'")
    LATER = "DATETIME_ADD({}, INTERVAL {} SECOND)"
    WEEKDAY = "(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)"
    CLOCK = "TIME({})"


class SnowflakeCalendar(Calendar):
    """Snowflake's calendar."""

    NAIVE = "{}::TIMESTAMP_NTZ"
    IN_ZONE = "CONVERT_TIMEZONE({1}, {0})::TIMESTAMP_NTZ"
    IN_UTC = IN_ZONE.format("{}", "'UTC'")
    LATER = "DATEADD(SECOND, {1}, {0})"
    WEEKDAY = "DAYOFWEEKISO({})"


class SQLServerCalendar(Calendar):
    """SQL Server's calendar, whose zones have other names, and whose weeks depend on a setting."""

    NAIVE = "CAST({} AS DATETIME2)"
    IN_UTC = "CAST({} AT TIME ZONE 'UTC' AS DATETIME2)"
    LATER = "DATEADD(SECOND, {1}, {0})"
    WEEKDAY = "(DATEDIFF(DAY, CAST('0001-01-01' AS DATE), {}) % 7 + 1)"
    MONTH = "MONTH({})"
    DAY = "DAY({})"
