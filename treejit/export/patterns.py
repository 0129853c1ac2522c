"""Regular expressions for the texts that `parsing.py` reads as numbers or dates.

They hold no backslash, anchor or flag, so that they mean the same to every engine. A pattern of
dates matches only days that exist, since many engines stop at one that does not.
"""

import re
from collections.abc import Iterable

from treejit.data import parsing
from treejit.data.messages import quote
from treejit.data.readings.calendar import Month, Weekday
from treejit.export.expressions import Inexpressible

NUMBERS = {
    parsing.PLAIN: "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-2]?[0-9]{1,2})?",
    **{name: pattern.replace(r"\.", "[.]") for name, pattern in parsing.COMMA_PATTERNS.items()},
}
#: The texts of infinity in the plain format, in lower case and without a sign.
INFINITIES = "inf", "infinity"
#: The blanks that an export turns into spaces, before it trims a text.
OTHER_BLANKS = "\t\n\r\xa0"

YEAR = "[1-9][0-9]{3}"
_HOUR = "([01]?[0-9]|2[0-3])"
_SIXTY = "[0-5]?[0-9]"
_ZONE = "(Z|[-+][01][0-9](:?[0-5][0-9])?)"
_ISO_MARK = "[-/.]"
_ISO_CLOCK = f"[T ]{_HOUR}:{_SIXTY}(:{_SIXTY}([.][0-9]+)?)?"
ISO_MONTH = f"{YEAR}{_ISO_MARK}(0?[1-9]|1[0-2])"

_MONTH_NAMES = [name.upper() for name in Month.names]
_WEEKDAY_NAMES = [name.upper() for name in Weekday.names]
_FOURTH_YEAR = "(0[48]|[2468][048]|[13579][26])"
#: The fields that do not depend on the others. Names are in upper case.
_FIELDS = {
    "%Y": YEAR,
    "%y": "[0-9]{2}",
    "%H": _HOUR,
    "%I": "(0?[1-9]|1[0-2])",
    "%M": _SIXTY,
    "%S": _SIXTY,
    "%f": "[0-9]{1,9}",
    "%p": "[AP]M",
    "%a": f"({'|'.join(name[:3] for name in _WEEKDAY_NAMES)})",
    "%A": f"({'|'.join(_WEEKDAY_NAMES)})",
    "%z": _ZONE,
    "%Z": "(UTC|GMT)",
}
_LEAP_YEARS = {"%Y": f"([1-9][0-9]{_FOURTH_YEAR}|{_FOURTH_YEAR}00)", "%y": f"(00|{_FOURTH_YEAR})"}
#: Some days, the months that have them, and the years in which those do.
_DAYS: list[tuple[str, Iterable[int], dict[str, str]]] = [
    ("(0?[1-9]|1[0-9]|2[0-8])", range(1, 13), {}),
    ("(29|30)", [1, *range(3, 13)], {}),
    ("31", [1, 3, 5, 7, 8, 10, 12], {}),
    ("29", [2], _LEAP_YEARS),
]


def unparsable(text_format: str, language: str) -> Inexpressible:
    """Return the refusal of a format that a target cannot read."""
    converter = "pd.to_numeric" if text_format in parsing.NUMBER_FORMATS else "pd.to_datetime"
    return Inexpressible(
        f"{language} cannot read text in the format {quote(text_format)}. Convert the column with "
        f"{converter} and refit."
    )


def pieces_of(text_format: str) -> list[str]:
    """Return the fields of a format of dates, such as "%d", and the single marks between them."""
    return re.findall("%.|.", text_format)


def has_pattern(text_format: str) -> bool:
    """Return whether `dates` knows every piece of a format."""
    known = {*_FIELDS, "%d", "%m", "%b", "%B", *" -/.,:T"}
    return known.issuperset(pieces_of(text_format))


def dates(text_format: str) -> str:
    """Return the pattern of the dates in a format that `has_pattern`, once in upper case."""
    pieces = pieces_of(text_format)
    last_of_date = max(i for i, piece in enumerate(pieces) if piece[1:] in {*"dmbBYy"})
    marks = {" ": " +", ".": "[.]"}
    date = _existing_days(pieces[: last_of_date + 1], marks)
    return date + _joined(pieces[last_of_date + 1 :], _FIELDS | marks)


def iso_dates(is_zoned: bool) -> str:
    """Return the pattern of whole dates in ISO 8601, which may go on with a time."""
    date = _existing_days(pieces_of("%Y-%m-%d"), {"-": _ISO_MARK})
    return f"{date}{_ISO_CLOCK} ?{_ZONE}" if is_zoned else f"{date}({_ISO_CLOCK})?"


def compact_dates() -> str:
    """Return the pattern of dates such as 20240131."""
    return _existing_days(pieces_of("%Y%m%d"), {}).replace("0?", "0")


def _existing_days(pieces: list[str], marks: dict[str, str]) -> str:
    choices = []
    for days, months, years in _DAYS if "%d" in pieces else _DAYS[:1]:
        fields = {
            "%d": days,
            "%m": f"(0?[{''.join(str(month) for month in months if month < 10)}]"
            + "".join(f"|{month}" for month in months if month >= 10)
            + ")",
            "%b": f"({'|'.join(_MONTH_NAMES[month - 1][:3] for month in months)})",
            "%B": f"({'|'.join(_MONTH_NAMES[month - 1] for month in months)})",
        }
        choices.append(_joined(pieces, _FIELDS | marks | fields | years))
    return f"({'|'.join(choices)})"


def _joined(pieces: list[str], patterns: dict[str, str]) -> str:
    return "".join(patterns.get(piece, piece) for piece in pieces)
