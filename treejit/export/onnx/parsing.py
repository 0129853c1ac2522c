"""Operators that read text as numbers or dates. A pattern finds the strays, which become NaN."""

import re

import numpy as np

from treejit.data import Feature
from treejit.data.parsing import DECIMAL_COMMA, GROUPED, ISO_8601, NUMBER_FORMATS, PLAIN
from treejit.data.readings.calendar import Month
from treejit.export import patterns
from treejit.export.onnx import calendar, texts
from treejit.export.onnx.graph import Graph

_MOST_BLANKS = 3  # of each of those in one cell
_MOST_GROUPS = 10  # of three digits
_MICROSECONDS = {"%H": 3.6e9, "%I": 3.6e9, "%M": 6e7, "%S": 1e6, "%f": 1e6}


def parse(graph: Graph, column: str, feature: Feature) -> str:
    """Add the operators that give the numbers or the times in a column of text."""
    text = column
    for blank in patterns.OTHER_BLANKS:
        text = texts.replaced(graph, text, blank, " ", _MOST_BLANKS)
    text_format = feature.text_format
    if text_format in NUMBER_FORMATS:
        pattern = patterns.NUMBERS[text_format]
        if text_format == PLAIN:
            pattern += f"|[-+]?(?i:{'|'.join(patterns.INFINITIES)})"
    elif text_format == ISO_8601 and feature.kind == "zoned time":
        pattern = patterns.iso_dates(is_zoned=True)
    elif text_format == ISO_8601:
        shorter = patterns.compact_dates(), patterns.ISO_MONTH, patterns.YEAR
        pattern = "|".join([patterns.iso_dates(is_zoned=False), *shorter])
    elif _can_split(text_format):
        pattern = f"(?i:{patterns.dates(text_format)})"
    else:
        raise patterns.unparsable(text_format, "ONNX")
    is_readable = texts.matches(graph, text, f" *({pattern}) *")
    text = graph.add("Where", is_readable, text, texts.constant("0"))
    if text_format in NUMBER_FORMATS:
        values = _number(graph, text, text_format)
    elif text_format == ISO_8601:
        values = _iso_time(graph, text)
    else:
        values = _formatted_time(graph, text, text_format)
    return graph.add("Where", is_readable, values, np.nan)


def _can_split(text_format: str) -> bool:
    """Return whether a mark follows each field of a format but the last, and no zone is named."""
    return patterns.has_pattern(text_format) and not re.search("%.%|%[zZ]", text_format)


def _number(graph: Graph, text: str, text_format: str) -> str:
    text, _ = texts.split(graph, text, "", 2)
    if text_format == GROUPED:
        text = texts.replaced(graph, text, ",", "", _MOST_GROUPS)
    elif text_format == DECIMAL_COMMA:
        text = texts.replaced(graph, text, ".", "", _MOST_GROUPS)
        text = texts.replaced(graph, text, ",", ".", 1)
    return graph.cast(text, float)


def _digits(graph: Graph, text: str, start: str = "0") -> str:
    """Add the operators that give the number of some digits, or 0 if there are none."""
    return graph.cast(texts.joined(graph, [texts.constant(start), text]), float)


def _iso_time(graph: Graph, text: str) -> str:
    text = texts.replaced(graph, text, "T", " ", 1)
    date, clock, zone, _ = texts.split(graph, text, "", 4)
    for mark in "/.":
        date = texts.replaced(graph, date, mark, "-", 2)
    time = calendar.midnight(graph, *_iso_date(graph, date))

    clock, _ = texts.split(graph, texts.joined(graph, [clock, zone]), "Z", 2)
    for sign, direction in ("+", "Sub"), ("-", "Add"):
        clock, offset = texts.split(graph, clock, sign, 2)
        time = graph.add(direction, time, _offset(graph, offset))
    for field, digits in zip(["%H", "%M", "%S"], texts.split(graph, clock, ":", 3), strict=True):
        time = _later(graph, time, _digits(graph, digits), field)
    return time


def _iso_date(graph: Graph, date: str) -> list[str]:
    """Add the operators that give the year, month and day of "2024-01-31", or of "20240131"."""
    first, month, day, _ = texts.split(graph, date, "-", 4)
    number = _digits(graph, first)
    parted = [number, *(graph.add("Max", _digits(graph, text), 1.0) for text in (month, day))]
    hundreds = graph.add("Floor", graph.add("Div", number, 100.0))
    compact = [
        graph.add("Floor", graph.add("Div", hundreds, 100.0)),
        graph.add("Mod", hundreds, 100.0, fmod=1),
        graph.add("Mod", number, 100.0, fmod=1),
    ]
    is_compact = graph.add("Greater", number, 9999.0)
    return [graph.add("Where", is_compact, *pair) for pair in zip(compact, parted, strict=True)]


def _offset(graph: Graph, text: str) -> str:
    """Add the operators that give the microseconds of "05", "0530" or "05:30", or else 0."""
    digits = texts.replaced(graph, text, ":", "", 1)
    number = _digits(graph, digits)
    is_hours = texts.matches(graph, digits, "..")
    hhmm = graph.add("Where", is_hours, graph.add("Mul", number, 100.0), number)
    minutes = graph.add("Mod", hhmm, 100.0, fmod=1)
    from_hours = graph.add("Mul", graph.add("Sub", hhmm, minutes), _MICROSECONDS["%H"] / 100)
    return _later(graph, from_hours, minutes, "%M")


def _later(graph: Graph, time: str, number: str, field: str) -> str:
    span = graph.add("Round", graph.add("Mul", number, _MICROSECONDS[field]))
    return graph.add("Add", time, span)


def _formatted_time(graph: Graph, text: str, text_format: str) -> str:
    fields = _fields(graph, text, text_format)
    if "%Y" in fields:
        year = _digits(graph, fields["%Y"])
    else:  # from 1969 to 2068
        since_1969 = graph.add("Add", _digits(graph, fields["%y"]), 31.0)
        year = graph.add("Add", graph.add("Mod", since_1969, 100.0, fmod=1), 1969.0)
    if "%m" in fields:
        month = _digits(graph, fields["%m"])
    else:
        names = [(f"(?i:{name[:3]}).*", number) for number, name in enumerate(Month.names, 1)]
        month = texts.number_of_match(graph, fields.get("%b") or fields["%B"], names)
    day: str | float = _digits(graph, fields["%d"]) if "%d" in fields else 1.0
    time = calendar.midnight(graph, year, month, day)

    for field in _MICROSECONDS:
        if field in fields:
            number = _digits(graph, fields[field], "0." if field == "%f" else "0")
            if field == "%I":
                number = graph.add("Mod", number, 12.0, fmod=1)
            time = _later(graph, time, number, field)
    if "%I" in fields and "%p" in fields:
        is_afternoon = graph.cast(texts.matches(graph, fields["%p"], "[pP]."), float)
        time = _later(graph, time, graph.add("Mul", is_afternoon, 12.0), "%H")
    return time


def _fields(graph: Graph, text: str, text_format: str) -> dict[str, str]:
    """Add the operators that cut a text into its format's fields, and return those by name."""
    word_formats = text_format.split()
    words = texts.split(graph, text, "", len(word_formats) + 1)
    fields = {}
    for word_format, rest in zip(word_formats, words, strict=False):
        field = ""
        for piece in patterns.pieces_of(word_format):
            if piece.startswith("%"):
                field = piece
                fields[field] = rest
            else:
                fields[field], rest = texts.split(graph, rest, piece, 2)
                field = ""
    return fields
