"""How each engine reads text as numbers or dates. A stray is NULL, and never an error."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, ClassVar

from treejit.data.parsing import DECIMAL_COMMA, GROUPED, ISO_8601, PLAIN
from treejit.export import patterns

if TYPE_CHECKING:
    from treejit.export.sql.dialect import Dialect

_FIELDS = "%Y", "%y", "%m", "%b", "%B", "%d", "%a", "%A", "%H", "%I", "%M", "%S", "%f", "%p"


class Parser:
    """The standard's spelling. A pattern finds the texts that the engine can safely convert."""

    #: Whether all of a text, {0}, matches a pattern, {1}.
    MATCHES = "{0} SIMILAR TO '{1}'"
    #: The character that has a number.
    CHARACTER = "CHR({})"
    #: What a text of a number, of a time and of a zoned time in ISO 8601 stands for.
    NUMBER = "CAST({} AS DOUBLE PRECISION)"
    TIME = "CAST({} AS TIMESTAMP)"
    ZONED_TIME = "CAST({} AS TIMESTAMP WITH TIME ZONE)"
    #: The time that a text has in a format, and the engine's spelling of the format's pieces.
    FORMATTED_TIME = ""
    FIELDS: ClassVar[dict[str, str]] = {}
    CENTURY = "INTERVAL '100' YEAR"

    def stripped(self, sql: Dialect, column: str, text_format: str) -> str:
        """Return a column as text without outer blanks.

        If the format also reads the text of a converted column, the column may have been converted.
        """
        text = sql.AS_TEXT.format(column) if text_format in (PLAIN, GROUPED, ISO_8601) else column
        for blank in patterns.OTHER_BLANKS:
            text = f"REPLACE({text}, {self._character(blank)}, ' ')"
        return f"TRIM({text})"

    def _character(self, character: str) -> str:
        return self.CHARACTER.format(ord(character))

    def number(self, sql: Dialect, text: str, text_format: str) -> str:
        """Return the number that a `stripped` text spells."""
        is_number = self._is_number(sql, text, text_format)
        whens = [f"WHEN {is_number} THEN {self.NUMBER.format(_as_plain(text, text_format))}"]
        if text_format == PLAIN:  # infinity has no literal, but no threshold lies before this one
            for signs, value in (("", "+"), sys.float_info.max), (("-",), -sys.float_info.max):
                words = [sql.text(sign + word) for sign in signs for word in patterns.INFINITIES]
                whens.append(f"WHEN LOWER({text}) IN ({', '.join(words)}) THEN {sql.number(value)}")
        return f"(CASE {' '.join(whens)} END)"

    def _is_number(self, sql: Dialect, text: str, text_format: str) -> str:
        return self.MATCHES.format(text, patterns.NUMBERS[text_format])

    def time(self, sql: Dialect, text: str, text_format: str, is_zoned: bool) -> str:
        """Return the time that a `stripped` text spells."""
        if text_format == ISO_8601:
            return self._iso_time(text, is_zoned)
        pieces = patterns.pieces_of(text_format)
        has_fields = all(piece in self.FIELDS for piece in pieces if len(piece) > 1)
        if not has_fields or not patterns.has_pattern(text_format):
            raise patterns.unparsable(text_format, sql.TITLE)
        own_format = "".join(self.FIELDS.get(piece, piece) for piece in pieces)
        time = self.FORMATTED_TIME.format(text, sql.text(own_format))
        if "%y" in pieces:  # engines differ in the century that they give to 69 and later
            is_late = f"EXTRACT(YEAR FROM {time}) > 2068"
            time = f"CASE WHEN {is_late} THEN {time} - {self.CENTURY} ELSE {time} END"
        is_time = self.MATCHES.format(f"UPPER({text})", patterns.dates(text_format))
        return f"(CASE WHEN {is_time} THEN {time} END)"

    def _iso_time(self, text: str, is_zoned: bool) -> str:
        start = f"REPLACE(REPLACE(SUBSTR({text}, 1, 8), '/', '-'), '.', '-')"
        whole_texts = {patterns.iso_dates(is_zoned): f"CONCAT({start}, SUBSTR({text}, 9))"}
        if not is_zoned:
            whole_texts[patterns.ISO_MONTH] = f"CONCAT({start}, '-01')"
            fields = f"SUBSTR({text}, 1, 4), '-', SUBSTR({text}, 5, 2), '-', SUBSTR({text}, 7, 2)"
            whole_texts[patterns.compact_dates()] = f"CONCAT({fields})"
            whole_texts[patterns.YEAR] = f"CONCAT({text}, '-01-01')"
        whens = []
        for pattern, whole_text in whole_texts.items():
            whens.append(f"WHEN {self.MATCHES.format(text, pattern)} THEN {whole_text}")
        template = self.ZONED_TIME if is_zoned else self.TIME
        return template.format(f"CASE {' '.join(whens)} END")


def _as_plain(text: str, text_format: str) -> str:
    """Return a number's text without the marks between groups, and with a decimal point."""
    if text_format == DECIMAL_COMMA:
        return f"REPLACE(REPLACE({text}, '.', ''), ',', '.')"
    return f"REPLACE({text}, ',', '')" if text_format == GROUPED else text


def _fields(spellings: str) -> dict[str, str]:
    """Return an engine's spellings, given in the order of `_FIELDS`, with - for any it lacks."""
    pairs = zip(_FIELDS, spellings.split(), strict=True)
    return {field: spelling for field, spelling in pairs if spelling != "-"}


class DuckDBParser(Parser):
    """DuckDB's parser."""

    MATCHES = "regexp_full_match({0}, '{1}')"
    # It needs the seconds before a zone, and no space.
    ZONED_TIME = Parser.ZONED_TIME.format(
        r"regexp_replace(regexp_replace({}, ' ([-+Z])', '\1'), '([T ]\d+:\d+)([-+Z])', '\1:00\2')"
    )
    FORMATTED_TIME = "try_strptime({}, {})"
    FIELDS = _fields("%Y %y %m %b %B %d %a %A %H %I %M %S %n %p")


class PostgresParser(Parser):
    """PostgreSQL's parser."""

    # The offset keeps the session's zone out, which may lack the hour at which its clocks change.
    FORMATTED_TIME = "timezone('UTC', to_timestamp({} || ' +00', {} || ' TZH'))"
    FIELDS = _fields("YYYY YY MM Mon FMMonth DD Dy FMDay HH24 HH12 MI SS US AM") | {"T": '"T"'}


class MySQLParser(Parser):
    """The parser of MySQL and MariaDB."""

    MATCHES = "{0} REGEXP '^({1})$'"
    NUMBER = "({} + 0e0)"
    TIME = "CAST({} AS DATETIME(6))"
    ZONED_TIME = (
        "SUBTIME(CAST(REGEXP_SUBSTR({0}, '^[-0-9]+[T ][0-9:.]+') AS DATETIME(6)), "
        "CAST(RPAD(REPLACE(REGEXP_SUBSTR(REPLACE({0}, 'Z', '+00'), '[-+][0-9:]+$'), ':', ''), "
        "7, '0') AS DECIMAL))"
    )
    FORMATTED_TIME = "CAST(STR_TO_DATE({}, {}) AS DATETIME(6))"
    FIELDS = _fields("%Y %y %m %b %M %d %a %W %H %I %i %s %f %p")

    def _character(self, character: str) -> str:
        return f"_utf8mb4 X'{character.encode().hex()}'"

    def time(self, sql: Dialect, text: str, text_format: str, is_zoned: bool) -> str:
        if text_format != ISO_8601 and "%d" not in text_format:  # it would give the day 0
            return super().time(sql, f"CONCAT('1 ', {text})", f"%d {text_format}", is_zoned)
        return super().time(sql, text, text_format, is_zoned)


class SparkParser(Parser):
    """Spark's parser."""

    MATCHES = "{0} RLIKE '^({1})$'"
    NUMBER = "CAST({} AS DOUBLE)"
    TIME = "CAST({} AS TIMESTAMP_NTZ)"
    # It needs the seconds before a zone.
    ZONED_TIME = (
        "CAST(regexp_replace({}, '([T ][0-9]+:[0-9]+) ?([-+Z])', '$1:00$2') AS TIMESTAMP_LTZ)"
    )
    FORMATTED_TIME = "to_timestamp_ntz(regexp_replace({}, ' +', ' '), {})"
    FIELDS = _fields("yyyy yy M MMM MMMM d - - H h m s SSSSSSSSS a") | {"T": "'T'"}


class BigQueryParser(Parser):
    """BigQuery's parser."""

    MATCHES = "REGEXP_CONTAINS({0}, '^({1})$')"
    NUMBER = "CAST({} AS FLOAT64)"
    # It needs the seconds, with at most six decimals, and a colon in an offset.
    _TIDY = (
        r"REGEXP_REPLACE(REGEXP_REPLACE({}, r'([T ]\d+:\d+) ?($|[-+Z])', r'\1:00\2'), "
        r"r'(\.\d\d\d\d\d\d)\d+', r'\1')"
    )
    TIME = f"CAST({_TIDY} AS DATETIME)"
    ZONED_TIME = rf"CAST(REGEXP_REPLACE({_TIDY}, r'([-+]\d\d)(\d\d)$', r'\1:\2') AS TIMESTAMP)"
    FORMATTED_TIME = "PARSE_DATETIME({1}, {0})"
    FIELDS = _fields("%Y %y %m %b %B %d %a %A %H %I %M %S - %p")


class SnowflakeParser(Parser):
    """Snowflake's parser."""

    MATCHES = "REGEXP_LIKE({0}, '^({1})$')"
    NUMBER = "CAST({} AS DOUBLE)"
    TIME = "CAST({} AS TIMESTAMP_NTZ)"
    ZONED_TIME = "CAST({} AS TIMESTAMP_TZ)"
    FORMATTED_TIME = "TO_TIMESTAMP({}, {})::TIMESTAMP_NTZ"
    FIELDS = _fields("YYYY YY MM MON MMMM DD DY - HH24 HH12 MI SS FF AM") | {"T": '"T"'}
    CENTURY = "INTERVAL '100 YEAR'"


class SQLServerParser(Parser):
    """SQL Server's parser, which has no patterns."""

    NUMBER = "TRY_CAST({} AS FLOAT)"

    def _character(self, character: str) -> str:
        return f"CHAR({ord(character)})" if character.isascii() else f"N'{character}'"

    def _is_number(self, sql: Dialect, text: str, text_format: str) -> str:
        if text_format != PLAIN:
            raise patterns.unparsable(text_format, sql.TITLE)
        return f"LOWER({text}) NOT LIKE '%inf%' AND {text} <> ''"  # which it would read as 0

    def _iso_time(self, text: str, is_zoned: bool) -> str:
        start = f"REPLACE(REPLACE(LEFT({text}, 8), '/', '-'), '.', '-')"
        rest = f"REPLACE(SUBSTRING({text}, 9, 64), 'T', ' ')"
        first_day = f"CASE LEN({text}) WHEN 4 THEN '-01-01' WHEN 7 THEN '-01' ELSE '' END"
        has_year = f"TRY_CAST(LEFT({text}, 4) AS INT) >= 1000"
        fields = f"LEFT({text}, 4), '-', SUBSTRING({text}, 5, 2), '-', RIGHT({text}, 2)"
        is_compact = f"LEN({text}) = 8 AND TRY_CAST({text} AS INT) >= 10000000"
        whole_text = (
            f"CASE WHEN {is_compact} THEN CONCAT({fields}) "
            f"WHEN {has_year} THEN CONCAT({start}, {rest}, {first_day}) END"
        )
        return f"TRY_CAST({whole_text} AS {'DATETIMEOFFSET' if is_zoned else 'DATETIME2'})"


class SQLiteParser(Parser):
    """SQLite's parser, which has no patterns, and gives a time as ISO 8601 text."""

    CHARACTER = "char({})"
    NUMBER = "CAST({} AS REAL)"
    #: The formats that it reads: a date of three numbers, and perhaps a time of 24 hours.
    _READABLE = re.compile(r"(%[dmYy])([-/.])(%[dmYy])\2(%[dmYy])( %H:%M(:%S(\.%f)?)?)?")

    def _is_number(self, sql: Dialect, text: str, text_format: str) -> str:
        plain = _as_plain(text, text_format)
        is_plain = f"CAST({plain} AS REAL) = {plain}"  # it converts only a well-formed right side
        if text_format == PLAIN:
            return is_plain
        group, point = ",." if text_format == GROUPED else ".,"
        digits = f"ltrim({text}, '+-')"
        regrouped = f"replace(printf('%,d', abs(CAST({plain} AS REAL))), ',', '{group}')"
        is_grouped = f"{digits} || '{point}' GLOB {regrouped} || '{point}*'"
        tests = [
            is_plain,
            f"{digits} GLOB '[0-9]*'",
            f"{digits} NOT GLOB '*[^0-9,.]*'",
            f"{digits} NOT GLOB '*{point}'",
            f"{digits} NOT GLOB '*{point}*{group}*'",
            f"({digits} NOT GLOB '*{group}*' OR {is_grouped})",
        ]
        return " AND ".join(tests)

    def time(self, sql: Dialect, text: str, text_format: str, is_zoned: bool) -> str:
        if text_format == ISO_8601:
            first_day = f"CASE length({text}) WHEN 4 THEN '-01-01' WHEN 7 THEN '-01' ELSE '' END"
            shape = "[0-9][0-9][0-9][0-9][-/.][0-9]*[-/.][0-9]*"
            whole_text = text
            if not is_zoned:
                fields = f"substr({text}, 1, 4), substr({text}, 5, 2), substr({text}, 7)"
                is_compact = f"{text} GLOB '{'[0-9]' * 8}'"
                parted = f"printf('%s-%s-%s', {fields})"
                whole_text = f"CASE WHEN {is_compact} THEN {parted} ELSE {text} || {first_day} END"
            return _sqlite_time(whole_text, ("%Y", "%m", "%d"), shape)
        readable = self._READABLE.fullmatch(text_format)
        if readable is None:
            raise patterns.unparsable(text_format, sql.TITLE)
        shapes = {"%Y": "[0-9][0-9][0-9][0-9]", "%y": "[0-9][0-9]", ".": "."}
        pieces = patterns.pieces_of(text_format)
        shape = "".join(shapes.get(x, "[0-9]*" if len(x) > 1 else x) for x in pieces)
        return _sqlite_time(text, readable.group(1, 3, 4), shape)


def _sqlite_time(text: str, fields: tuple[str, ...], shape: str) -> str:
    """Return the ISO 8601 text of a date that has three fields, and matches a GLOB's shape."""
    digits = "'0123456789'"
    second = f"substr(ltrim(text, {digits}), 2)"
    third = f"substr(ltrim({second}, {digits}), 2)"
    numbers = {}
    for field, start in zip(fields, ["text", second, third], strict=True):
        numbers[field] = f"CAST({start} AS INTEGER)"
    year = numbers.get("%Y") or f"({numbers['%y']} + 31) % 100 + 1969"
    day = f"printf('%04d-%02d-%02d', {year}, {numbers['%m']}, {numbers['%d']})"
    rest = f"ltrim(ltrim({third}, {digits}), ' T')"
    parts = f"SELECT {day} AS day, {rest} AS rest FROM (SELECT {text} AS text)"
    clock = "CASE WHEN rest GLOB '[0-9]:*' THEN '0' || rest ELSE rest END"
    is_clock = "(rest = '' OR rest GLOB '[0-9]*:[0-5][0-9]*' AND CAST(rest AS INTEGER) < 24)"
    return (
        f"(SELECT rtrim(day || ' ' || {clock}) FROM ({parts} WHERE text GLOB '{shape}')"
        f" WHERE date(day, '+0 days') = day AND {is_clock})"
    )
