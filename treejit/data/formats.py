"""Deciding at fit whether a column of text holds numbers or dates, and in what format.

The decision rests on the distinct cells alone, so a table in partitions gives the same one.
`parsing.py` then reads every batch in the chosen format.
"""

import itertools
import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pandas.tseries.api import guess_datetime_format

from treejit._jit import Floats
from treejit.data.messages import count, quote
from treejit.data.parsing import (
    DIGIT,
    ISO_8601,
    NUMBER_FORMATS,
    PLAIN,
    by_shape,
    is_gap_word,
    parse,
)

#: From so many distinct values on, a column is unlikely to be a short list of options.
_MANY_VALUES = 20
_FIRST_CELLS = 64  # which show at once that most text is neither numbers nor dates
_GUESSES = 5  # cells from which pandas guesses the format of dates
_MOST_UNITS = 3
_CURRENCIES = "$€£¥₹"
_COMMA_REMEDY = "pd.read_csv(..., thousands=',') or decimal=','"
#: What `astype(str)` makes of a missing value.
_GAPS_AS_TEXT = {"nan", "<NA>", "None"}

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?([-/])\d\d?\4\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d{{4}}-(0[1-9]|1[0-2])|{_MONTH} \d{{4}}|(0?[1-9]|1[0-2])/(19|20)\d\d"
    rf"|\d\d{_MONTH}\d{{4}}"
    rf"|(\w+,? )?(\d\d?[-./ ]*{_MONTH}|{_MONTH} \d\d?(st|nd|rd|th)?)[-,/ ]+\d{{2,4}})"
    r"([ t,]+\d{1,2}:\d\d.*)?",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)(?![\d:])")
#: A number as people type it, perhaps with a currency, grouped digits or a unit. But not "1st".
_AMOUNT = re.compile(
    r"\(?[-+−]?[$€£¥₹]? ?-?(\d{1,3}([,.' \xa0\u202f]\d{3})+|\d+|(?=[.,]\d))([.,]\d+)?(e[-+]?\d+)?"
    r"(?P<unit>\s?[%$€£¥°][cf]?|\s[^\W\d][\w/]{0,7}|(?-i:(?!st|nd|rd|th)[a-z]{2,3})|(?<=\.\d)[a-z])?\)?",
    re.IGNORECASE,
)
#: A leading zero, or more digits than a float holds.
_CODE = re.compile(r"^(?:0\d+(?:\.\d+)?|\d{16,}(?:\.0)?)$", re.MULTILINE)
_NETWORK_ADDRESS = re.compile(r"(?:(?:[01]?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}")
_TWELVE_HOURS = re.compile(r"([ ,]+)\d\d?:\d\d(:\d\d)?( ?)[ap]m$", re.IGNORECASE)
#: Dates that pandas reads, but whose format it does not guess.
_UNGUESSED = {
    re.compile(rf"{_MONTH} \d{{4}}", re.IGNORECASE): ["%b %Y", "%B %Y"],
    re.compile(r"\d\d?/\d{4}"): ["%m/%Y"],
    re.compile(rf"\d\d{_MONTH}\d{{4}}", re.IGNORECASE): ["%d%b%Y"],
}
_YEAR_2050 = 2.524608e15  # in microseconds from 1970


class ParsedText(NamedTuple):
    """A column's format, and the value of each distinct cell in that format."""

    text_format: str
    values: Floats


def choose_format(name: Hashable, distinct: Sequence[Any], notes: list[str]) -> ParsedText | None:
    """Return how to read a column's distinct cells, or None if they are levels.

    Cells that can be read in two ways, or that carry units, are an error if they are many. If they
    are few, they may well be options, so they are levels, and get a warning in `notes`.
    """
    first_cells = [str(cell).strip() for cell in distinct[:_FIRST_CELLS]]
    if not DIGIT.search("".join(first_cells)):
        return None
    if _are_digits(first_cells) and _are_digits(distinct):  # ids
        return None
    if _are_mostly(_DATE, first_cells):
        return _Cells(name, distinct, notes).as_dates()
    if _are_mostly(_AMOUNT, first_cells):
        return _Cells(name, distinct, notes).as_numbers()
    return None


def _are_digits(distinct: Sequence[Any]) -> bool:
    """Return whether all cells are texts of digits, perhaps with ".0" after those."""
    if set(map(type, distinct)) != {str}:
        return False
    return all(map(str.isdigit, map(str.removesuffix, distinct, itertools.repeat(".0"))))


def _are_mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    """Return whether over half of the texts that have digits match a pattern."""
    with_digits = list(filter(DIGIT.search, texts))
    return 2 * len(list(filter(pattern.fullmatch, with_digits))) > len(with_digits)


class _Cells:
    """A column's distinct cells, sorted into *figures*, which have digits, and words."""

    def __init__(self, name: Hashable, distinct: Sequence[Any], notes: list[str]) -> None:
        self._notes = notes
        self._name = name
        self._distinct = distinct
        texts = [str(cell).strip() for cell in distinct]
        self._figures = sorted(itertools.compress(texts, by_shape(DIGIT.search, texts)))
        self._words = set(texts).difference(self._figures)
        self._n_odd_words = sum(not is_gap_word(word) for word in self._words)
        self._are_many = len(self._figures) >= _MANY_VALUES

    def as_numbers(self) -> ParsedText | None:
        """Return the cells as numbers, or None if they are levels."""
        joined = "\n".join(self._figures)
        n_codes = len(_CODE.findall(joined))
        most_codes = len(self._figures) // 50 if re.search(r"\.\d*[1-9]", joined) else 0
        if self._has_many_words or n_codes > most_codes or self._share_of(_NETWORK_ADDRESS) > 0.9:
            return None
        has_commas = self._are_many and "," in joined
        readings = self._best_of(NUMBER_FORMATS if has_commas else [PLAIN])
        if not self._reads_enough(readings[0]):
            self._object_to_units()
            return None
        if len(readings) > 1:
            self._object_to_two_ways(readings, _COMMA_REMEDY)
        parsed = readings[0]
        return None if parsed.text_format == PLAIN and self._are_codes(parsed) else parsed

    def _are_codes(self, parsed: ParsedText) -> bool:
        """Return whether plain numbers are better taken as labels."""
        numbers = parsed.values[np.isfinite(parsed.values)]
        if (numbers % 1 == 0).all():
            # Whole numbers are text on purpose, unless a stray cell stopped `read_csv`.
            is_on_purpose = self._words <= _GAPS_AS_TEXT and len(numbers) == len(self._figures)
            return is_on_purpose or (not self._are_many and self._n_odd_words > 0)
        # Among versions, "1.1" and "1.10" differ, and there is no "1.05".
        figures = set(self._figures)
        has_twins = any(f"{figure}0" in figures for figure in figures if figure[-2:] == ".1")
        has_hundredths = any(re.search(r"\.0\d", figure) for figure in self._figures)
        return has_twins and not has_hundredths and not self._words

    def as_dates(self) -> ParsedText | None:
        """Return the cells as times, or None if they are levels."""
        if self._has_many_words:
            return None
        readings = self._best_of([ISO_8601])
        if self._n_read(readings[0]) != len(self._figures):
            readings = self._best_of(self._guessed_formats(), readings)
        remedy = f"pd.to_datetime(X[{quote(self._name)}], format=...)"
        if not self._reads_enough(readings[0]):
            if self._share_of(_DATE) >= 0.9:
                example = self._unread(readings[0])[0]
                # If hardly any are dates, and there is no clock, they may be codes: "20-45-10".
                are_few_read = 4 * self._n_read(readings[0]) < len(self._figures)
                may_be_codes = are_few_read and ":" not in str(example)
                self._object("dates that no one format reads", example, remedy, may_be_codes)
            return None
        if len(readings) == 1:
            text_format, values = readings[0]
            if "%y" not in text_format or np.nanmax(values) < _YEAR_2050:
                return readings[0]
            latest = self._distinct[int(np.nanargmax(values))]  # which pandas puts in the future
            self._object("dates whose century is in doubt", latest, f"{remedy}, and set the years")
            return None
        first, second = (f"format={reading.text_format!r}" for reading in readings[:2])
        remedy = f"pd.to_datetime(X[{quote(self._name)}], {first}) or {second}"
        self._object_to_two_ways(readings, remedy)
        return None

    def _guessed_formats(self) -> list[str]:
        """Return each format that some of the dates could be in."""
        dates = list(filter(_DATE.fullmatch, self._figures))
        formats = []
        for text in dates[:: len(dates) // _GUESSES + 1]:
            formats += _formats_of(text)
        return list(dict.fromkeys(formats))

    def _best_of(
        self, formats: Sequence[str], earlier: Sequence[ParsedText] = ()
    ) -> list[ParsedText]:
        """Return the readings that leave the fewest strays, without any that repeats another."""
        readings = list(earlier)
        for text_format in formats:
            values = parse(self._distinct, text_format)
            if not any(np.array_equal(values, other, equal_nan=True) for _, other in readings):
                readings.append(ParsedText(text_format, values))
        most = max(map(self._n_read, readings))
        return [reading for reading in readings if self._n_read(reading) == most]

    @staticmethod
    def _n_read(parsed: ParsedText) -> int:
        return int(np.isfinite(parsed.values).sum())

    @property
    def _has_many_words(self) -> bool:
        most_words = max(3, len(self._figures) // 20) if self._are_many else 1
        return self._n_odd_words > most_words or self._n_odd_words >= len(self._figures)

    def _reads_enough(self, parsed: ParsedText) -> bool:
        """Return whether nearly all the figures are read. Among few, "4A" shows all to be codes."""
        most_unread = max(2, len(self._figures) // 50) if self._are_many else 0
        return len(self._figures) - self._n_read(parsed) <= most_unread

    def _share_of(self, pattern: re.Pattern[str]) -> float:
        return len(list(filter(pattern.fullmatch, self._figures))) / len(self._figures)

    def _unread(self, parsed: ParsedText) -> list[Any]:
        strays = [self._distinct[i] for i in np.flatnonzero(np.isnan(parsed.values)).tolist()]
        return [cell for cell in strays if DIGIT.search(str(cell))]

    def _first_difference(self, readings: list[ParsedText]) -> Any:
        first = readings[0].values
        second = readings[1].values
        differs = (first != second) & ~(np.isnan(first) & np.isnan(second))
        return self._distinct[int(differs.argmax())]

    def _object_to_units(self) -> None:
        """Object if the cells are amounts with commas, or with a few units or symbols."""
        matches = list(filter(None, map(_AMOUNT.fullmatch, self._figures)))
        units = {match["unit"].strip().lower() for match in matches if match["unit"]}
        unread = self._unread(self._best_of([PLAIN])[0])
        unread = [cell for cell in unread if _AMOUNT.fullmatch(str(cell).strip())]
        are_amounts = len(matches) >= 0.9 * len(self._figures) and len(units) <= _MOST_UNITS
        if not are_amounts or len(unread) < 2:
            return
        if units or any(match[0].lstrip("(-+−")[0] in _CURRENCIES for match in matches):
            remedy = f"pd.to_numeric(X[{quote(self._name)}].str.replace(...)), all in one unit"
            self._object("numbers with units or symbols", unread[0], remedy)
        else:
            self._object("numbers with commas or other marks", unread[0], _COMMA_REMEDY)

    def _object_to_two_ways(self, readings: list[ParsedText], remedy: str) -> None:
        meaning = "numbers" if readings[0].text_format in NUMBER_FORMATS else "dates"
        example = self._first_difference(readings)
        self._object(f"{meaning} that could be read two ways", example, remedy)

    def _object(self, problem: str, example: Any, remedy: str, may_be_codes: bool = False) -> None:
        """Raise ValueError if the figures are many, or else warn that they are used as levels."""
        message = (
            f"Column {quote(self._name)} is text, and its {count(len(self._figures), 'value')} "
            f"look like {problem}, such as {quote(example)}. Convert it with {remedy}. If the "
            "values are labels, name the column in categorical_features."
        )
        if self._are_many and not may_be_codes:
            raise ValueError(message)
        self._notes.append(f"{message} For now it is used as categories.")


def _formats_of(date: str) -> list[str]:
    """Return the formats that one date could be in."""
    for pattern, known_formats in _UNGUESSED.items():
        if pattern.fullmatch(date):
            return known_formats
    clock = _TWELVE_HOURS.search(date)
    if clock:  # pandas guesses "AM" and "PM" only at some hours
        seconds = ":%S" if clock[2] else ""
        ending = f"{clock[1]}%I:%M{seconds}{clock[3]}%p"
        return [day_format + ending for day_format in _formats_of(date[: clock.start()])]
    # pandas guesses no year of two digits, and no month in capitals.
    long_date, has_short_year = _SHORT_YEAR.subn(r"\g<1>20\2", date)
    long_date = re.sub(_MONTH, lambda month: month[0].title(), long_date, flags=re.IGNORECASE)
    formats = []
    for is_day_first in (False, True):
        with warnings.catch_warnings(action="ignore"):  # that a date does not suit `dayfirst`
            guess = guess_datetime_format(long_date, dayfirst=is_day_first)
        if guess is None or re.match("%Y.%d", guess):  # nobody writes the year, day and month
            continue
        if has_short_year:
            guess = guess.replace("%Y", "%y")
            formats.append(re.sub("^%[dm](.)%[dm](.)%y", r"%y\1%m\2%d", guess))
        formats += [guess, guess.replace("%B", "%b"), guess.replace("%b", "%B")]  # "May" is both
    return formats
