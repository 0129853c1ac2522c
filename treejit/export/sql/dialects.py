"""How each engine's SQL differs from the standard. `docs/exports.md` says what users must know."""

import decimal
import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from treejit.data import Feature
from treejit.data.messages import quote
from treejit.export.expressions import Inexpressible
from treejit.export.sql.dialect import Dialect, checked_name, may_be_float

_INT64 = range(-(2**63), 2**63)


class Ansi(Dialect):
    """Some engines read "name" as a string, and would give every row one answer."""

    # it may meet any parser
    MAX_DEPTH = 8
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

    def missing(self, feature: Feature) -> str:
        if not may_be_float(feature):
            return super().missing(feature)
        return f"{self.name(feature.name)} IS NULL OR NOT ({self.present(feature)})"

    def present(self, feature: Feature) -> str:
        """The standard has no NaN. Where an engine has one, it is never less than a number."""
        if not may_be_float(feature):
            return super().present(feature)
        return f"-ABS({self.name(feature.name)} * 1e0) < 1"  # the least integer has no ABS

    def _passes_nan(self, feature: Feature) -> bool:
        return may_be_float(feature)


class DuckDB(Dialect):
    NAN = "'NaN'::float8"
    IGNORES_CASE = True
    PARSES_TEXT = True
    AS_EXACT_TEXT = '{}::text COLLATE "C"'
    BYTES = "from_hex('{}')"

    def compare_time(self, feature: Feature, operator: str, microseconds: int) -> str:
        if feature.kind == "duration":
            return f"{self._duration(feature)} {operator} INTERVAL '{microseconds} microseconds'"
        return super().compare_time(feature, operator, microseconds)

    def _duration(self, feature: Feature) -> str:
        """An interval, as long as clients take it to be."""
        return self.name(feature.name)


class Postgres(DuckDB):
    IGNORES_CASE = False
    MAX_NAME_BYTES = 63
    FENCE = "OFFSET 0"
    BYTES = "decode('{}', 'hex')"
    # A literal with no type takes the column's, so the session's time zone plays no part. Adding
    # nothing makes a date a timestamp, and text an error.
    TIMES = Dialect.TIMES | dict.fromkeys(
        ["time", "zoned time"], ("{} + INTERVAL '0'", "'{}+00:00'")
    )

    def text(self, text: str) -> str:
        """It means the same under every server setting."""
        return "E" * ("\\" in text) + super().text(text.replace("\\", "\\\\"))

    def number(self, value: float) -> str:
        return f"{value!r}::float8"

    def exceeds(self, feature: Feature, threshold: float) -> str:
        """-NaN is still above all numbers. A second test would double the time to compile it."""
        if not may_be_float(feature) or math.isinf(threshold):
            return super().exceeds(feature, threshold)
        _, operator, bound = self._comparison(feature, "<", -threshold)
        return f"-{self.name(feature.name)}::float8 {operator} {bound}"  # no integer overflows

    def compare_number(self, feature: Feature, operator: str, threshold: float) -> str:
        return " ".join(self._comparison(feature, operator, threshold))

    def _comparison(
        self, feature: Feature, operator: str, threshold: float
    ) -> tuple[str, str, str]:
        """A comparison's column, operator and bound, true to the value that a client reads.

        Clients read a REAL as its shortest decimal, 14.65, but it compares as 14.6499996. Where the
        threshold lies between the two, it is rounded to the column's own type.
        """
        name = self.name(feature.name)
        is_strict = operator in ("<", ">=")
        is_below, is_read_below = _are_below(_as_real(threshold), operator, threshold)
        if is_below == is_read_below or feature.float_type is not np.float64:
            return name, operator, self.number(threshold)
        if is_read_below == is_strict:  # the same test of a double, with the other kind of end
            threshold = math.nextafter(threshold, -math.inf if is_strict else math.inf)
            operator = {"<=": "<", ">": ">=", "<": "<=", ">=": ">"}[operator]
        return f"{name}::float8", operator, self._in_own_type(feature, threshold)

    def member(self, feature: Feature, levels: Sequence[Any]) -> str:
        listed = (
            self._in_own_type(feature, x) if _is_inexact_real(x) else self.literal(x)
            for x in levels
        )
        return f"{self.name(feature.name)} IN ({', '.join(listed)})"

    def member_of_texts(self, feature: Feature, levels: Sequence[str]) -> str:
        """Clients read a CHAR(n) with its padding, which a cast drops and `concat` keeps."""
        if not any(level.endswith(" ") for level in levels):
            return super().member_of_texts(feature, levels)
        test = self._in(f'concat({self.name(feature.name)}) COLLATE "C"', levels)
        return f"{test} AND {self.present(feature)}" if "" in levels else test

    def _duration(self, feature: Feature) -> str:
        """Clients read a year as 365 days, but it compares as 360."""
        name = self.name(feature.name)
        return f"{name} + date_part('year', {name}) * INTERVAL '5 days'"

    def _in_own_type(self, feature: Feature, value: float) -> str:
        return f"COALESCE({value!r}, {self.name(feature.name)})"  # the planner makes it a constant


def _as_real(value: float) -> tuple[float, float]:
    """The nearest float32, and its shortest decimal."""
    with np.errstate(over="ignore"):
        nearest = np.float32(value)
    return float(nearest), float(str(nearest))


def _is_inexact_real(level: Any) -> bool:
    """Whether a client could have read the level from a four-byte float that only comes near it."""
    if not isinstance(level, float):
        return False
    widened, as_read = _as_real(level)
    return widened != level and as_read == level


def _are_below(values: Sequence[float], operator: str, threshold: float) -> list[bool]:
    """Whether each value lies on the lower side of a comparison."""
    if operator in ("<", ">="):
        return [value < threshold for value in values]
    return [value <= threshold for value in values]


class SQLite(Dialect):
    """Times are ISO 8601 text. SQLite's own functions would round them to milliseconds."""

    # In double quotes, a misspelled column would silently be read as a string.
    TITLE = "SQLite"
    QUOTES = "``"
    IGNORES_CASE = True
    MAX_DEPTH = 8
    FENCE = "LIMIT -1 OFFSET 0"
    AS_EXACT_TEXT = "{} COLLATE BINARY"
    AS_BYTES = "CAST({} AS BLOB)"
    # With nine decimals, a bound sorts after every shorter spelling of the same time.
    TIMES: ClassVar = {
        "time": ("rtrim(replace({}, 'T', ' '), 'Z')", "'{}000'"),
        "time of day": ("{}", "'{}000'"),
    }

    def number(self, value: float) -> str:
        """SQLite can misread the shortest form by a bit, but not one with digits to spare."""
        if 0.0 < abs(value) < 1e-280:  # or any form of a number this small
            return f"({value * 2.0**300:.18e} / {2.0**300:.18e})"
        return repr(value) if abs(value) < 1e9 and round(value, 4) == value else f"{value:.18e}"

    def exact_number(self, value: int | decimal.Decimal) -> str:
        """Any number but a 64-bit integer is a double."""
        if isinstance(value, int) and value in _INT64:
            return str(value)
        if decimal.Decimal(repr(float(value))) != value:
            raise Inexpressible(f"SQLite would round {value}. Convert it to text and refit.")
        return self.number(float(value))

    def compare_number(self, feature: Feature, operator: str, threshold: float) -> str:
        """Decimals may be stored as text, and large integers must round as they do in `predict`."""
        if feature.dtype.startswith(("object", "decimal")) or abs(threshold) >= 2.0**53:
            return f"CAST({self.name(feature.name)} AS REAL) {operator} {self.number(threshold)}"
        return super().compare_number(feature, operator, threshold)

    def member(self, feature: Feature, levels: Sequence[Any]) -> str:
        if isinstance(feature.levels[0], decimal.Decimal):
            return self._in(f"CAST({self.name(feature.name)} AS NUMERIC)", levels)
        return super().member(feature, levels)

    def compare_time(self, feature: Feature, operator: str, microseconds: int) -> str:
        """SQLite reads the offset +02:00, but neither +02 nor +0200, so the text is taken apart."""
        if feature.kind != "zoned time":
            return super().compare_time(feature, operator, microseconds)
        name = self.name(feature.name)
        to_the_minute = f"strftime('%s', substr({name}, 1, 16))"
        seconds = f"('0' || ltrim(substr({name}, 17), ':'))"  # a number ends where the zone starts
        zone = f"replace(ltrim(substr({name}, 17), ':.0123456789 '), ':', '')"
        hhmmss = f"substr({zone} || '000000', 1, 7)"  # with its sign
        offset = f"{hhmmss} / 10000 * 3600 + {hhmmss} / 100 % 100 * 60 + {hhmmss} % 100"
        since_1970 = f"({to_the_minute} - ({offset})) * 1e6 + round({seconds} * 1e6)"
        return f"{since_1970} {operator} {microseconds}"

    def greatest(self, terms: Sequence[str]) -> str:
        if len(terms) > 100:  # a function takes 127 arguments
            terms = [self.greatest(part) for part in (terms[::2], terms[1::2])]
        return f"max({', '.join(terms)})"


class MySQL(Dialect):
    """MariaDB too."""

    TITLE = "MySQL"
    QUOTES = "``"
    IGNORES_CASE = True
    MAX_NAME_BYTES = 255
    FENCE = f"LIMIT {2**64 - 1}"
    AS_TEXT = "CONVERT({} USING utf8mb4)"
    AS_BYTES = "CAST({} AS BINARY)"
    # The usual collations ignore case, accents and trailing spaces.
    AS_EXACT_TEXT = AS_BYTES.format(AS_TEXT)
    TIMES: ClassVar = {
        **dict.fromkeys(["time", "zoned time"], Dialect.TIMES["time"]),
        "time of day": Dialect.TIMES["time of day"],
    }

    def alias(self, name: str) -> str:
        return super().alias(re.sub("[^\0-\uffff]", "_", name))

    def text(self, text: str) -> str:
        """Bytes mean the same under every SQL mode and client character set."""
        is_plain = text.isascii() and "\\" not in text
        return super().text(text) if is_plain else f"_utf8mb4 X'{text.encode().hex()}'"

    def compare_number(self, feature: Feature, operator: str, threshold: float) -> str:
        """Clients read a FLOAT as six digits, 14.65, but it compares as 14.6499996.

        Where the threshold lies between the two, the column is read as clients read it.
        """
        widened, _ = _as_real(threshold)
        is_below, is_read_below = _are_below([widened, _six_digits(widened)], operator, threshold)
        if is_below == is_read_below or feature.float_type is not np.float64:
            return super().compare_number(feature, operator, threshold)
        return f"{self._as_read(feature)} {operator} {self.number(threshold)}"

    def member(self, feature: Feature, levels: Sequence[Any]) -> str:
        if any(map(_is_inexact_real, levels)):
            return self._in(self._as_read(feature), levels)
        return super().member(feature, levels)

    def _as_read(self, feature: Feature) -> str:
        return f"CONCAT({self.name(feature.name)}) + 0e0"


def _six_digits(value: float) -> float:
    return float(f"{value:.6g}")


def _escaped(text: str, mark: str) -> str:
    """Between quotation marks, for an engine that reads backslashes."""
    escapes = {"\\": "\\\\", mark: "\\" + mark, "\n": "\\n", "\r": "\\r"}
    return mark + text.translate(str.maketrans(escapes)) + mark


class Spark(Dialect):
    """It replaces ${...} anywhere in a query, before it reads it."""

    QUOTES = "``"
    IGNORES_CASE = True
    NAN = "CAST('NaN' AS DOUBLE)"
    MAX_WHENS = 50  # it runs out of memory as it compiles thousands
    AS_TEXT = "CAST({} AS STRING)"
    AS_BYTES = "CAST({} AS BINARY)"
    AS_EXACT_TEXT = AS_TEXT.format(AS_BYTES.format(AS_TEXT))  # COLLATE came only in Spark 4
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
    """No comparison holds for NaN."""

    TITLE = "BigQuery"
    IGNORES_CASE = True
    MAX_NAME_BYTES = 300
    MAX_WHENS = 200  # its reference engine recurses for each one, and runs out of stack
    AS_TEXT = "CAST({} AS STRING)"
    AS_BYTES = "CAST({} AS BYTES)"
    BYTES = "FROM_HEX('{}')"
    AS_EXACT_TEXT = AS_TEXT.format(AS_BYTES)  # bytes have no collation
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
        """A bare literal is a 64-bit integer or a double."""
        digits = super().exact_number(value)
        return digits if isinstance(value, int) and value in _INT64 else f"BIGNUMERIC '{digits}'"

    def compare_number(self, feature: Feature, operator: str, threshold: float) -> str:
        return f"{self._as_double(feature)} {operator} {self.number(threshold)}"

    def member(self, feature: Feature, levels: Sequence[Any]) -> str:
        if any(isinstance(level, float) for level in levels):
            return self._in(self._as_double(feature), levels)
        return super().member(feature, levels)

    def _as_double(self, feature: Feature) -> str:
        """Beside a NUMERIC column, a literal would be rounded to nine decimals."""
        return f"CAST({self.name(feature.name)} AS FLOAT64)"

    def text(self, text: str) -> str:
        return _escaped(text, "'")

    def missing(self, feature: Feature) -> str:
        is_nan = f" OR IS_NAN({self.name(feature.name)})"
        return super().missing(feature) + is_nan * may_be_float(feature)

    def present(self, feature: Feature) -> str:
        is_number = may_be_float(feature)
        return f"NOT IS_NAN({self.name(feature.name)})" if is_number else super().present(feature)


class Snowflake(Dialect):
    TITLE = "Snowflake"
    MAX_NAME_BYTES = 255
    NAN = "'NaN'::DOUBLE"
    AS_EXACT_TEXT = "COLLATE({}::VARCHAR, 'utf8')"
    TIMES: ClassVar = {
        "time": ("{}::TIMESTAMP_NTZ", "'{}'::TIMESTAMP_NTZ"),
        "zoned time": ("{}", "'{}+00:00'::TIMESTAMP_TZ"),
        "time of day": ("{}", "'{}'::TIME"),
    }

    def text(self, text: str) -> str:
        return _escaped(text, "'")

    def number(self, value: float) -> str:
        """Even with an exponent, a bare number may be read as a decimal."""
        return f"'{value!r}'::DOUBLE"


class SQLServer(Dialect):
    TITLE = "SQL Server"
    QUOTES = "[]"
    TRUTHS = ("0", "1")
    IGNORES_CASE = True
    MAX_DEPTH = 8
    MAX_NAME_BYTES = 128
    BYTES = "0x{}"
    TIMES: ClassVar = {
        "time": ("{}", "CAST('{}' AS DATETIME2)"),
        "zoned time": ("{}", "CAST('{}+00:00' AS DATETIMEOFFSET)"),
        "time of day": ("{}", "CAST('{}' AS TIME)"),
    }

    def text(self, text: str) -> str:
        """A backslash before a line break would remove both."""
        parts = [f"N{Dialect.text(self, x)}" for x in re.split(r"(?<=\\)(?=[\r\n])", text)]
        return parts[0] if len(parts) == 1 else f"CONCAT({', '.join(parts)})"

    def compare_time(self, feature: Feature, operator: str, microseconds: int) -> str:
        """Clients read a DATETIME as .003 or .007, but it compares as .003333 or .006667.

        Where the threshold lies between the two, the column is read through its text.
        """
        within = microseconds % 10_000
        is_between = 3_000 <= within <= 3_333 or 6_666 <= within < 7_000
        if feature.kind not in ("date", "time") or not is_between:
            return super().compare_time(feature, operator, microseconds)
        as_read = f"CAST(CONVERT(VARCHAR(27), {self.name(feature.name)}, 121) AS DATETIME2)"
        return f"{as_read} {operator} {self.time('time', microseconds)}"

    def member_of_texts(self, feature: Feature, levels: Sequence[str]) -> str:
        """The usual collations ignore case, and all ignore trailing spaces: hence the last mark."""
        exact = f"CONCAT({self.name(feature.name)}, N'|') COLLATE Latin1_General_BIN2"
        test = self._in(exact, [level + "|" for level in levels])
        return f"{test} AND {self.present(feature)}" if "" in levels else test

    def member_of_bytes(self, feature: Feature, levels: Sequence[bytes]) -> str:
        """A comparison ignores trailing zeros: hence the last byte."""
        exact = f"CAST({self.name(feature.name)} AS VARBINARY(MAX)) + 0x01"
        return self._in(exact, [level + b"\x01" for level in levels])

    def greatest(self, terms: Sequence[str]) -> str:
        """GREATEST came only in 2022."""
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
