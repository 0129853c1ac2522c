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

#: Groups of characters and their widths in ems, a little above Helvetica's.
_EMS_BY_GROUP = {
    "ijl'|": 0.25,
    " .,:;!Ift/[]\\": 0.3,
    'r-(){}"`*': 0.37,
    "cksvxyzJ": 0.52,
    "abdeghnopqu0123456789_#$?L": 0.58,
    "mwMW%@…→": 0.98,
}
_EMS = {character: ems for group, ems in _EMS_BY_GROUP.items() for character in group}


def _ems(character: str) -> float:
    """Return about how wide a character is, as a multiple of the font's size."""
    if character in _EMS:
        return _EMS[character]
    if unicodedata.combining(character):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF":  # wide or full-width
        is_emoji = ord(character) > 0x1F000
        return 1.3 if is_emoji else 1.02
    return 0.76 if character.isupper() else 0.66


@functools.lru_cache(4_096)
def width_of(text: str, bold: bool = False) -> float:
    """Return about how many pixels wide some text is; rather more than less."""
    width = FONT_SIZE * sum(map(_ems, text))
    return width * 1.08 if bold else float(width)


def _n_fitting(text: str, width: float, bold: bool) -> int:
    """Return how many of a text's first characters fit in a width."""
    if len(text) < width and width_of(text, bold) < width:  # a long text is not measured whole
        return len(text)
    room = width
    for i, character in enumerate(text):
        room -= width_of(character, bold)
        if room < -1e-9:
            return i
    return len(text)


def _number_around(text: str, place: int) -> tuple[int, int]:
    """Return the ends of the number that a cut at a place would break, or else the place twice."""
    search_start = max(place - _LONGEST_NUMBER, 0)
    for number in _NUMBER.finditer(text, search_start, place + _LONGEST_NUMBER):
        if number.start() < place < number.end() and len(number[0]) < _LONGEST_NUMBER:
            return number.span()
    return place, place


def widest_number(text: str) -> float:
    """Return the width of the widest number in a text. Wrapping never breaks a number."""
    numbers = [number for number in _NUMBER.findall(text) if len(number) < _LONGEST_NUMBER]
    return max(map(width_of, numbers), default=0.0)


def shorten(text: str, width: float, bold: bool = False) -> str:
    """Fit a text in a width by leaving out its middle, since long names differ at their ends.

    A number is kept whole, or left out whole.
    """
    if _n_fitting(text, width, bold) == len(text):
        return text
    room = width - width_of("…", bold)
    n_head = _n_fitting(text, 0.6 * room, bold)
    n_tail = _n_fitting(text[::-1], 0.4 * room, bold)
    head_stop, _ = _number_around(text, n_head)
    _, tail_start = _number_around(text, len(text) - n_tail)
    return f"{text[:head_stop]}…{text[tail_start:]}"


def _line_end(text: str, n_fitting: int) -> int:
    """Return where to break a line: at a space if possible, and never within a number."""
    space = text.rfind(" ", 0, n_fitting + 1)
    if space >= 0:
        comparison = _LAST_COMPARISON.search(text, 0, space + 1)
        if comparison:
            return comparison.start() + 1
        return space + 1
    underscore = text.rfind("_", 0, n_fitting)
    if underscore >= 0:
        return underscore + 1
    number_start, number_stop = _number_around(text, max(n_fitting, 1))
    return number_start if number_start > 0 else number_stop  # a line must not be empty


def wrap(text: str, width: float, most_lines: int, bold: bool = False) -> list[str]:
    """Break a text into lines, after a space or an underscore where there is one.

    If the text needs more than `most_lines`, the last line is shortened.
    """
    lines: list[str] = []
    rest = text
    while len(lines) < most_lines - 1:
        n_fitting = _n_fitting(rest, width, bold)
        if n_fitting == len(rest):
            break
        line_end = _line_end(rest, n_fitting)
        lines.append(rest[:line_end].rstrip())
        rest = rest[line_end:]
    if rest or not lines:
        lines.append(shorten(rest, width, bold))
    return lines
