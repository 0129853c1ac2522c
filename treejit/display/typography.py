"""Fitting text into a width without a font at hand. Text is shortened or wrapped, never shrunk."""

import functools
import unicodedata

FONT_SIZE = 12
LINE_HEIGHT = 15
FONTS = "Helvetica,Arial,'Liberation Sans',sans-serif"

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


def shorten(text: str, width: float, bold: bool = False) -> str:
    """The text, without its middle if need be: long names tend to differ at their ends."""
    if _n_fitting(text, width, bold) == len(text):
        return text
    room = width - width_of("…", bold)
    head, tail = _n_fitting(text, 0.6 * room, bold), _n_fitting(text[::-1], 0.4 * room, bold)
    return f"{text[:head]}…{text[len(text) - tail :]}"


def wrap(text: str, width: float, most_lines: int, bold: bool = False) -> list[str]:
    """The text on several lines, broken after a space or underscore where there is one."""
    lines: list[str] = []
    while len(lines) + 1 < most_lines and (stop := _n_fitting(text, width, bold)) < len(text):
        stop = text.rfind(" ", 0, stop + 1) + 1 or text.rfind("_", 0, stop) + 1 or max(stop, 1)
        lines.append(text[:stop].rstrip())
        text = text[stop:]
    return [*lines, shorten(text, width, bold)]
