"""How each engine's SQL differs from the standard. `docs/exports.md` says what users must know."""

import decimal
import math
import re
import string
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from treejit.data.messages import quote
from treejit.export.expressions import Inexpressible
from treejit.export.sql import calendars, parsers
from treejit.export.sql.dialect import Dialect, Operand, checked_name

_INT64 = range(-(2**63), 2**63)
_TRANSLATED = f"TRANSLATE({{}}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')"


class Ansi(Dialect):
    """Standard SQL, made to fail on the engines that would silently misread it.

    Some engines read "name" as a string, and would give every row one answer.
    """

    MAX_DEPTH = 8  # since it may meet any parser
    IGNORES_CASE = True
    PARSES_TEXT = True
    # Spark takes the first comment for a misplaced hint. MySQL runs the second, which is an error
    # unless the server is set to read "name" as a name. BigQuery has no '' within a string, and
    # SQL Server, which would ignore the case of levels, has no LENGTH.
    NOTICE = (
        " /*+ Standard SQL. Do not run it on MySQL, MariaDB or Spark. */"
        ' /*! WHEN (SELECT 0 FROM (SELECT 1) "export it in the mysql dialect") THEN NULL */'
        " WHEN LENGTH('BigQuery and SQL Server can''t run this') = 0 THEN NULL"
    )

    def missing(self, operand: Operand) -> str:
        if not operand.may_be_float:
            return super().missing(operand)
        return f"{operand.text} IS NULL OR NOT ({self.present(operand)})"

    def present(self, operand: Operand) -> str:
        """Test for NaN without its literal, which the standard lacks: NaN is below no number."""
        if not operand.may_be_float:
            return super().present(operand)
        return f"-ABS({operand.text} * 1e0) < 1"  # the least integer has no ABS

    def _sorts_nan_last(self, operand: Operand) -> bool:
        return operand.may_be_float


class DuckDB(Dialect):
    """DuckDB's SQL."""

    NAN = "'NaN'::float8"
    IGNORES_CASE = True
    PARSES_TEXT = True
    AS_EXACT_TEXT = '{}::text COLLATE "C"'
    BYTES = "from_hex('{}')"
    TRIMMED = "trim({}::text, ' ')"
    LOWERED = "lower(encode({})::text)"  # a blob's text has escapes for all but plain ASCII
    CALENDAR: calendars.Calendar = calendars.DuckDBCalendar()
    PARSER: parsers.Parser = parsers.DuckDBParser()

    def _recodes(self, key: str) -> bool:
        return re.search(r"""[^ -~]|['"\\]""", key) is not None

    def compare_time(self, operand: Operand, operator: str, microseconds: int) -> str:
        if operand.type == "duration":
            return f"{self._duration(operand)} {operator} INTERVAL '{microseconds} microseconds'"
        return super().compare_time(operand, operator, microseconds)

    def _duration(self, operand: Operand) -> str:
        """Return an interval as long as clients take it to be."""
        return operand.text


class Postgres(DuckDB):
    """PostgreSQL's SQL."""

    IGNORES_CASE = False
    MAX_NAME_BYTES = 63
    FENCE = "OFFSET 0"
    BYTES = "decode('{}', 'hex')"
    TRIMMED = "trim({}::text)"
    LOWERED = 'lower({} COLLATE "C")'
    CALENDAR = calendars.PostgresCalendar()
    PARSER = parsers.PostgresParser()
    # A literal with no type takes the column's, so the session's time zone plays no part. Adding
    # nothing makes a date a timestamp, and text an error.
    TIMES = Dialect.TIMES | dict.fromkeys(
        ["time", "zoned time"], ("{} + INTERVAL '0'", "'{}+00:00'")
    )

    def text(self, text: str) -> str:
        """Return a string literal that means the same under every server setting."""
        if "\\" not in text:
            return super().text(text)
        return "E" + super().text(text.replace("\\", "\\\\"))

    def _recodes(self, key: str) -> bool:
        return False

    def number(self, value: float) -> str:
        return f"{value!r}::float8"

    def exceeds(self, operand: Operand, threshold: float) -> str:
        """Compare the negated value, which leaves out NaN, as -NaN is still above all numbers.

        A second test for NaN would double the time to compile the query.
        """
        if not operand.may_be_float or math.isinf(threshold):
            return super().exceeds(operand, threshold)
        _, operator, bound = self._comparison(operand, "<", -threshold)
        return f"-{operand.text}::float8 {operator} {bound}"  # no integer overflows

    def compare_number(self, operand: Operand, operator: str, threshold: float) -> str:
        return " ".join(self._comparison(operand, operator, threshold))

    def _comparison(
        self, operand: Operand, operator: str, threshold: float
    ) -> tuple[str, str, str]:
        """Return a comparison's operand, operator and bound, true to the value that clients read.

        Clients read a REAL as its shortest decimal, 14.65, but it compares as 14.6499996. Where the
        threshold lies between the two, it is rounded to the column's own type.
        """
        is_strict = operator in ("<", ">=")
        is_below, is_read_below = _are_below(_as_real(threshold), operator, threshold)
        if is_below == is_read_below or operand.is_narrow:
            return operand.text, operator, self.number(threshold)
        if is_read_below == is_strict:  # the same test of a double, with the other kind of end
            threshold = math.nextafter(threshold, -math.inf if is_strict else math.inf)
            operator = {"<=": "<", ">": ">=", "<": "<=", ">=": ">"}[operator]
        return f"{operand.text}::float8", operator, self._in_own_type(operand, threshold)

    def member(self, operand: Operand, levels: Sequence[Any]) -> str:
        listed = []
        for level in levels:
            if _is_inexact_real(level):
                listed.append(self._in_own_type(operand, level))
            else:
                listed.append(self.literal(level))
        return f"{operand.text} IN ({', '.join(listed)})"

    def member_of_texts(self, operand: Operand, levels: Sequence[str]) -> str:
        """Match a CHAR(n) with the padding that clients read, which `concat` alone keeps."""
        if not any(level.endswith(" ") for level in levels):
            return super().member_of_texts(operand, levels)
        test = self._in(f'concat({operand.text}) COLLATE "C"', levels)
        return f"{test} AND {self.present(operand)}" if "" in levels else test

    def _duration(self, operand: Operand) -> str:
        """Return an interval whose years have 365 days, as for clients. They compare as 360."""
        return f"{operand.text} + date_part('year', {operand.text}) * INTERVAL '5 days'"

    def _in_own_type(self, operand: Operand, value: float) -> str:
        """Return a number that is rounded to the operand's type."""
        return f"COALESCE({value!r}, {operand.text})"  # the planner makes it a constant


def _as_real(value: float) -> tuple[float, float]:
    """Return the nearest float32, and its shortest decimal."""
    with np.errstate(over="ignore"):
        nearest = np.float32(value)
    return float(nearest), float(str(nearest))


def _is_inexact_real(level: Any) -> bool:
    """Return whether a client could have read a level from a float32 that only comes near it."""
    if not isinstance(level, float):
        return False
    widened, as_read = _as_real(level)
    return widened != level and as_read == level


def _are_below(values: Sequence[float], operator: str, threshold: float) -> list[bool]:
    """Return whether each value lies on the lower side of a comparison."""
    if operator in ("<", ">="):
        return [value < threshold for value in values]
    return [value <= threshold for value in values]


class SQLite(Dialect):
    """SQLite's SQL.

    Times are compared as ISO 8601 text, since SQLite's functions would round them to milliseconds.
    """

    TITLE = "SQLite"
    # In double quotes, a misspelled column would silently be read as a string.
    QUOTES = "``"
    IGNORES_CASE = True
    MAX_DEPTH = 8
    FENCE = "LIMIT -1 OFFSET 0"
    AS_EXACT_TEXT = "{} COLLATE BINARY"
    AS_BYTES = "CAST({} AS BLOB)"
    TRIMMED = "trim({})"
    LOWERED = "lower({})"
    CALENDAR = calendars.SQLiteCalendar()
    PARSER = parsers.SQLiteParser()
    # With nine decimals, a bound sorts after every shorter spelling of the same time.
    TIMES: ClassVar = {
        "time": ("rtrim(replace({}, 'T', ' '), 'Z')", "'{}000'"),
        "time of day": ("{}", "'{}000'"),
    }

    def number(self, value: float) -> str:
        """Return a literal with digits to spare, as SQLite can misread the shortest by a bit."""
        if 0.0 < abs(value) < 1e-280:  # it can misread any form of a number this small
            return f"({value * 2.0**300:.18e} / {2.0**300:.18e})"
        is_short = abs(value) < 1e9 and round(value, 4) == value
        return repr(value) if is_short else f"{value:.18e}"

    def exact_number(self, value: int | decimal.Decimal) -> str:
        """Return a 64-bit integer or else a double, as SQLite has no other numbers."""
        if isinstance(value, int) and value in _INT64:
            return str(value)
        if decimal.Decimal(repr(float(value))) != value:
            raise Inexpressible(f"SQLite would round {value}. Convert it to text and refit.")
        return self.number(float(value))

    def compare_number(self, operand: Operand, operator: str, threshold: float) -> str:
        """Cast decimals, which may be stored as text, and integers that `predict` would round."""
        if operand.feature.dtype.startswith(("object", "decimal")) or abs(threshold) >= 2.0**53:
            return f"CAST({operand.text} AS REAL) {operator} {self.number(threshold)}"
        return super().compare_number(operand, operator, threshold)

    def member(self, operand: Operand, levels: Sequence[Any]) -> str:
        if isinstance(operand.feature.levels[0], decimal.Decimal):
            return self._in(f"CAST({operand.text} AS NUMERIC)", levels)
        return super().member(operand, levels)

    def compare_time(self, operand: Operand, operator: str, microseconds: int) -> str:
        if operand.type != "zoned time":
            return super().compare_time(operand, operator, microseconds)
        minute, seconds = calendars.split_zoned_text(operand.text)
        return f"{minute} * 1e6 + round({seconds} * 1e6) {operator} {microseconds}"

    def greatest(self, terms: Sequence[str]) -> str:
        if len(terms) > 100:  # a function takes 127 arguments
            terms = [self.greatest(part) for part in (terms[::2], terms[1::2])]
        return f"max({', '.join(terms)})"


class MySQL(Dialect):
    """The SQL of MySQL and MariaDB."""

    TITLE = "MySQL"
    QUOTES = "``"
    IGNORES_CASE = True
    MAX_NAME_BYTES = 255
    FENCE = f"LIMIT {2**64 - 1}"
    AS_TEXT = "CONVERT({} USING utf8mb4)"
    AS_BYTES = "CAST({} AS BINARY)"
    # The usual collations ignore case, accents and trailing spaces.
    AS_EXACT_TEXT = AS_BYTES.format(AS_TEXT)
    TRIMMED = f"TRIM({AS_TEXT})"
    # Read as Latin-1, any other letter changes only its first byte, and equals no other letter.
    LOWERED = AS_BYTES.format(f"LOWER(CONVERT({AS_BYTES} USING latin1))")
    CALENDAR = calendars.MySQLCalendar()
    PARSER = parsers.MySQLParser()
    TIMES: ClassVar = {
        **dict.fromkeys(["time", "zoned time"], Dialect.TIMES["time"]),
        "time of day": Dialect.TIMES["time of day"],
    }

    def _recodes(self, key: str) -> bool:
        return not key.isascii()

    def alias(self, name: str) -> str:
        return super().alias(re.sub("[^\0-\uffff]", "_", name))  # no name holds later characters

    def text(self, text: str) -> str:
        """Spell unusual text as bytes, which no SQL mode or client character set changes."""
        is_plain = text.isascii() and "\\" not in text
        return super().text(text) if is_plain else f"_utf8mb4 X'{text.encode().hex()}'"

    def compare_number(self, operand: Operand, operator: str, threshold: float) -> str:
        """Return a comparison that is true to the value that clients read.

        Clients read a FLOAT as six digits, 14.65, but it compares as 14.6499996. Where the
        threshold lies between the two, the column is read through its text.
        """
        widened, _ = _as_real(threshold)
        is_below, is_read_below = _are_below([widened, _six_digits(widened)], operator, threshold)
        if is_below == is_read_below or operand.is_narrow:
            return super().compare_number(operand, operator, threshold)
        return f"{self._as_read(operand)} {operator} {self.number(threshold)}"

    def member(self, operand: Operand, levels: Sequence[Any]) -> str:
        if any(map(_is_inexact_real, levels)):
            return self._in(self._as_read(operand), levels)
        return super().member(operand, levels)

    def _as_read(self, operand: Operand) -> str:
        return f"CONCAT({operand.text}) + 0e0"


def _six_digits(value: float) -> float:
    return float(f"{value:.6g}")


def _escaped(text: str, mark: str) -> str:
    """Return text between quotation marks, for an engine that reads backslashes."""
    escapes = {"\\": "\\\\", mark: "\\" + mark, "\n": "\\n", "\r": "\\r"}
    return mark + text.translate(str.maketrans(escapes)) + mark


class Spark(Dialect):
    """Spark's SQL. Spark replaces ${...} anywhere in a query, before it parses the query."""

    QUOTES = "``"
    IGNORES_CASE = True
    NAN = "CAST('NaN' AS DOUBLE)"
    MAX_WHENS = 50  # it runs out of memory as it compiles thousands
    AS_TEXT = "CAST({} AS STRING)"
    AS_BYTES = "CAST({} AS BINARY)"
    AS_EXACT_TEXT = AS_TEXT.format(AS_BYTES.format(AS_TEXT))  # COLLATE came only in Spark 4
    TRIMMED = f"trim({AS_EXACT_TEXT})"
    LOWERED = _TRANSLATED
    CALENDAR = calendars.SparkCalendar()
    PARSER = parsers.SparkParser()
    TIMES = Dialect.TIMES | {
        "time": ("CAST({} AS TIMESTAMP_NTZ)", "TIMESTAMP_NTZ '{}'"),
        "zoned time": ("{}", "TIMESTAMP '{}+00:00'"),
        "time of day": ("CAST({} AS STRING)", "'{}'"),
    }

    def name(self, name: Any) -> str:
        if "${" in str(name):
            raise ValueError(f"Spark would take the name {quote(name)} for a variable. Rename it.")
        return super().name(name)

    def alias(self, name: str) -> str:
        return name.replace("${", "_{")

    def text(self, text: str) -> str:
        return _escaped(text, "'").replace("${", "$' '{")  # it joins adjacent strings


class BigQuery(Dialect):
    """BigQuery's SQL, in which no comparison holds for NaN."""

    TITLE = "BigQuery"
    IGNORES_CASE = True
    MAX_NAME_BYTES = 300
    MAX_WHENS = 200  # its reference engine recurses for each one, and runs out of stack
    AS_TEXT = "CAST({} AS STRING)"
    AS_BYTES = "CAST({} AS BYTES)"
    BYTES = "FROM_HEX('{}')"
    AS_EXACT_TEXT = AS_TEXT.format(AS_BYTES)  # bytes have no collation
    TRIMMED = f"TRIM({AS_EXACT_TEXT}, ' ')"
    LOWERED = AS_TEXT.format(f"LOWER({AS_BYTES})")
    CALENDAR = calendars.BigQueryCalendar()
    PARSER = parsers.BigQueryParser()
    TIMES: ClassVar = {
        "time": ("CAST({} AS DATETIME)", "DATETIME '{}'"),
        "zoned time": ("CAST({} AS TIMESTAMP)", "TIMESTAMP '{}+00:00'"),
        "time of day": Dialect.TIMES["time of day"],
    }

    def name(self, name: Any) -> str:
        return _escaped(checked_name(name), "`")

    def alias(self, name: str) -> str:
        return super().alias(re.sub(r"\W", "_", name))  # it refuses most punctuation

    def exact_number(self, value: int | decimal.Decimal) -> str:
        """Return a BIGNUMERIC where a bare literal would be read as a double."""
        digits = super().exact_number(value)
        return digits if isinstance(value, int) and value in _INT64 else f"BIGNUMERIC '{digits}'"

    def compare_number(self, operand: Operand, operator: str, threshold: float) -> str:
        return f"{self._as_double(operand)} {operator} {self.number(threshold)}"

    def member(self, operand: Operand, levels: Sequence[Any]) -> str:
        if any(isinstance(level, float) for level in levels):
            return self._in(self._as_double(operand), levels)
        return super().member(operand, levels)

    def _as_double(self, operand: Operand) -> str:
        """Cast a column, since a literal beside a NUMERIC would be rounded to nine decimals."""
        return f"CAST({operand.text} AS FLOAT64)"

    def text(self, text: str) -> str:
        return _escaped(text, "'")

    def missing(self, operand: Operand) -> str:
        if operand.may_be_float:
            return f"{operand.text} IS NULL OR IS_NAN({operand.text})"
        return super().missing(operand)

    def present(self, operand: Operand) -> str:
        if operand.may_be_float:
            return f"NOT IS_NAN({operand.text})"
        return super().present(operand)


class Snowflake(Dialect):
    """Snowflake's SQL."""

    TITLE = "Snowflake"
    MAX_NAME_BYTES = 255
    NAN = "'NaN'::DOUBLE"
    AS_EXACT_TEXT = "COLLATE({}::VARCHAR, 'utf8')"
    TRIMMED = "TRIM(COLLATE({}::VARCHAR, ''), ' ')"
    LOWERED = _TRANSLATED
    CALENDAR = calendars.SnowflakeCalendar()
    PARSER = parsers.SnowflakeParser()
    TIMES: ClassVar = {
        "time": ("{}::TIMESTAMP_NTZ", "'{}'::TIMESTAMP_NTZ"),
        "zoned time": ("{}", "'{}+00:00'::TIMESTAMP_TZ"),
        "time of day": ("{}", "'{}'::TIME"),
    }

    def text(self, text: str) -> str:
        return _escaped(text, "'")

    def number(self, value: float) -> str:
        """Return a cast, since even with an exponent a bare number may be read as a decimal."""
        return f"'{value!r}'::DOUBLE"


class SQLServer(Dialect):
    """The SQL of Microsoft's SQL Server."""

    TITLE = "SQL Server"
    QUOTES = "[]"
    FALSE = "0"
    TRUE = "1"
    IGNORES_CASE = True
    MAX_DEPTH = 8
    MAX_NAME_BYTES = 128
    BYTES = "0x{}"
    TRIMMED = "TRIM(N' ' FROM CAST({} AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2)"
    LOWERED = _TRANSLATED
    CALENDAR = calendars.SQLServerCalendar()
    PARSER = parsers.SQLServerParser()
    TIMES: ClassVar = {
        "time": ("{}", "CAST('{}' AS DATETIME2)"),
        "zoned time": ("{}", "CAST('{}+00:00' AS DATETIMEOFFSET)"),
        "time of day": ("{}", "CAST('{}' AS TIME)"),
    }

    def text(self, text: str) -> str:
        """Cut the text between a backslash and a line break, which together would vanish."""
        pieces = re.split(r"(?<=\\)(?=[\r\n])", text)
        parts = [f"N{Dialect.text(self, piece)}" for piece in pieces]
        return parts[0] if len(parts) == 1 else f"CONCAT({', '.join(parts)})"

    def compare_time(self, operand: Operand, operator: str, microseconds: int) -> str:
        """Return a comparison that is true to the time that clients read.

        Clients read a DATETIME as .003 or .007, but it compares as .003333 or .006667. Where the
        threshold lies between the two, the column is read through its text.
        """
        within = microseconds % 10_000
        is_between = 3_000 <= within <= 3_333 or 6_666 <= within < 7_000
        if operand.type != "time" or not is_between:
            return super().compare_time(operand, operator, microseconds)
        as_read = f"CAST(CONVERT(VARCHAR(27), {operand.text}, 121) AS DATETIME2)"
        return f"{as_read} {operator} {self.time('time', microseconds)}"

    def member_of_texts(self, operand: Operand, levels: Sequence[str]) -> str:
        """Append a mark, as every collation ignores trailing spaces. The usual ignore case too."""
        exact = f"CONCAT({operand.text}, N'|') COLLATE Latin1_General_BIN2"
        test = self._in(exact, [level + "|" for level in levels])
        return f"{test} AND {self.present(operand)}" if "" in levels else test

    def member_of_bytes(self, operand: Operand, levels: Sequence[bytes]) -> str:
        """Append a byte, since a comparison ignores trailing zeros."""
        exact = f"CAST({operand.text} AS VARBINARY(MAX)) + 0x01"
        return self._in(exact, [level + b"\x01" for level in levels])

    def greatest(self, terms: Sequence[str]) -> str:
        """Take the maximum in a subquery, since GREATEST came only in 2022."""
        return f"(SELECT MAX(x) FROM (VALUES ({'), ('.join(terms)})) AS terms (x))"


DIALECTS: dict[str, Dialect] = {
    "ansi": Ansi(),
    "sqlite": SQLite(),
    "duckdb": DuckDB(),
    "postgres": Postgres(),
    "mysql": MySQL(),
    "mariadb": MySQL(),
    "spark": Spark(),
    "bigquery": BigQuery(),
    "snowflake": Snowflake(),
    "sqlserver": SQLServer(),
}
