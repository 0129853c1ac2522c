"""Fitting text into a width without a font at hand. Text is shortened or wrapped, never shrunk."""

import functools
import re
import unicodedata

FONT_SIZE = 12
LINE_HEIGHT = 15
FONTS = "Helvetica,Arial,'Liberation Sans',sans-serif"

_NUMBER = re.compile(r"-?\d+(?:[.,:-]\d+)*(?:e[+-]?\d+)?%?")
_LONGEST_NUMBER = 28  # a longer run of digits is a code, which may be broken like any name
_LAST_COMPARISON = re.compile(" [≤>] $")  # which stays on the line of its number

#: Widths in ems, a little above Helvetica's.
_EMS = {
    character: width
    for characters, width in (
        ("ijl'|", 0.25),
        (" .,:;!Ift/[]\\", 0.3),
        ('r-(){}"`*', 0.37),
        ("cksvxyzJ", 0.52),
        ("abdeghnopqu0123456789_#$?L", 0.58),
        ("mwMW%@…→", 0.98),
    )
    for character in characters
}


def _ems(character: str) -> float:
    if character in _EMS:
        return _EMS[character]
    if unicodedata.combining(character):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.3 if ord(character) > 0x1F000 else 1.02
    return 0.76 if character.isupper() else 0.66


@functools.lru_cache(4_096)
def width_of(text: str, bold: bool = False) -> float:
    """About how many pixels wide some text is; rather more than less."""
    return FONT_SIZE * sum(map(_ems, text)) * (1.08 if bold else 1.0)


def _n_fitting(text: str, width: float, bold: bool) -> int:
    if len(text) < width and width_of(text, bold) < width:
        return len(text)
    for i, character in enumerate(text):
        if (width := width - width_of(character, bold)) < -1e-9:
            return i
    return len(text)


def _number_around(text: str, place: int) -> tuple[int, int]:
    """The ends of the number that a cut at this place would break; or else the place, twice."""
    for number in _NUMBER.finditer(text, max(place - _LONGEST_NUMBER, 0), place + _LONGEST_NUMBER):
        if number.start() < place < number.end() and len(number[0]) < _LONGEST_NUMBER:
            return number.span()
    return place, place


def widest_number(text: str) -> float:
    """The width below which some text could not be wrapped without overflowing."""
    numbers = [x for x in _NUMBER.findall(text) if len(x) < _LONGEST_NUMBER]
    return max(map(width_of, numbers), default=0.0)


def shorten(text: str, width: float, bold: bool = False) -> str:
    """The text, without its middle if need be: long names tend to differ at their ends.

    A number is kept whole, or left out whole.
    """
    if _n_fitting(text, width, bold) == len(text):
        return text
    room = width - width_of("…", bold)
    head = _number_around(text, _n_fitting(text, 0.6 * room, bold))[0]
    tail = _number_around(text, len(text) - _n_fitting(text[::-1], 0.4 * room, bold))[1]
    return f"{text[:head]}…{text[tail:]}"


def _line_end(text: str, n_fitting: int) -> int:
    """Where to break a line: at a space if possible, and never within a number."""
    if stop := text.rfind(" ", 0, n_fitting + 1) + 1:
        comparison = _LAST_COMPARISON.search(text, 0, stop)
        return comparison.start() + 1 if comparison else stop
    if stop := text.rfind("_", 0, n_fitting) + 1:
        return stop
    start, stop = _number_around(text, max(n_fitting, 1))
    return start or stop


def wrap(text: str, width: float, most_lines: int, bold: bool = False) -> list[str]:
    """The text on several lines, broken after a space or underscore where there is one."""
    lines: list[str] = []
    while len(lines) + 1 < most_lines and (stop := _n_fitting(text, width, bold)) < len(text):
        stop = _line_end(text, stop)
        lines.append(text[:stop].rstrip())
        text = text[stop:]
    return [*lines, shorten(text, width, bold)] if text or not lines else lines
