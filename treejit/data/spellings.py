"""Which cells are the same level: those that differ only in letter case or in outer blanks.

`fit` merges every such variant that it sees. Later, a cell that `fit` did not see is matched only
after its outer spaces are removed and its ASCII letters lowered, since every export can do that.
"""

import numbers
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from treejit.data.messages import folded

#: The values of `Feature.folding`, which say what differences between two texts are ignored.
NOTHING = ""  # as in models of formats 1 and 2
BLANKS = "blanks"  # in a column of identifiers
CASE_AND_BLANKS = "case and blanks"
FOLDINGS = NOTHING, BLANKS, CASE_AND_BLANKS

#: Words that are as short as codes.
SHORT_WORDS = "no", "ok", "on", "up", "ja", "si", "sí"

_SEPARATOR = "\0"
_BLANKS_AND_STOPS = b". \t\n\v\f\r\x1c\x1d\x1e\x1f"  # `folded` leaves no other blank
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_WHOLE = re.compile(r"\s*([-+]?[0-9]{1,40})(\.0*)?\s*")
_FRACTION = re.compile(r"\s*[-+]?[0-9]*\.[0-9]+\s*")


def looks_like_identifiers(n_levels: int, n_rows: int) -> bool:
    """Return whether nearly each of some rows, which all have a value, has a level of its own."""
    return n_rows >= 20 and n_levels >= 0.9 * n_rows


def keeps_case(text: str, folding: str) -> bool:
    """Return whether a text's letter case matters, as in an identifier or a short code."""
    if folding != CASE_AND_BLANKS:
        return True
    core = text.strip()
    return len(core) <= 2 and core.lower() not in SHORT_WORDS


def is_number(cell: Any) -> bool:
    """Return whether a cell is a real number, and no boolean."""
    return isinstance(cell, numbers.Real) and not isinstance(cell, bool)


def look_alikes(cells: Sequence[Any]) -> list[int]:
    """Return the positions of the distinct cells that may be spelled like another of them.

    This is a quick sieve, which works on one long text, and so spares a look at most cells.
    """
    texts = cells
    if set(map(type, cells)) != {str}:
        texts = [str(cell).removesuffix(".0") for cell in cells]
    joined = _SEPARATOR.join(texts)
    if not joined.isascii():
        joined = _SEPARATOR.join([text if text.isascii() else folded(text) for text in texts])
    squeezed = joined.encode("utf-8", "surrogatepass").lower().translate(None, _BLANKS_AND_STOPS)
    keys = squeezed.split(_SEPARATOR.encode())
    if len(keys) != len(cells):  # some cell holds the separator
        return list(range(len(cells)))
    if len(set(keys)) == len(keys):
        return []
    counts = Counter(keys)
    return [position for position, key in enumerate(keys) if counts[key] > 1]


def group_spellings(cells: Sequence[Any], alike: list[int], folding: str) -> list[list[int]]:
    """Return those positions of the `look_alikes` that spell one level, for each such level."""
    groups: dict[Any, list[int]] = {}
    for position in alike:
        cell = cells[position]
        key = cell
        if isinstance(cell, str):
            key = cell.strip() if keeps_case(cell, folding) else cell.strip().lower()
        elif is_number(cell):  # one file may hold a code as 1, and another as "1"
            key = str(cell).removesuffix(".0")
        groups.setdefault(key, []).append(position)
    return [group for group in groups.values() if len(group) > 1]


class LevelKeys:
    """Finds the code of the level that a cell spells.

    A text is looked up in `by_lowered` without its outer spaces and with its ASCII letters lowered,
    and then in `by_trimmed` without its outer spaces. No text is found in both.
    """

    def __init__(self, spellings: Iterable[tuple[Any, int]], folding: str) -> None:
        """Take each spelling that `fit` saw, with its level's code."""
        self._by_cell = dict(spellings)
        self._folding = folding

    @cached_property
    def by_lowered(self) -> dict[str, int]:
        """The codes of the texts whose letter case does not matter."""
        texts = self._texts(keeping_case=False)
        return {text.translate(_ASCII_LOWER): code for text, code in texts}

    @cached_property
    def by_trimmed(self) -> dict[str, int]:
        """The codes of the texts whose letter case matters. Empty if nothing is folded."""
        return dict(self._texts(keeping_case=True))

    def _texts(self, keeping_case: bool) -> list[tuple[str, int]]:
        if self._folding == NOTHING:
            return []
        texts = []
        for cell, code in self._by_cell.items():
            if isinstance(cell, str) and keeps_case(cell, self._folding) == keeping_case:
                texts.append((cell.strip(" "), code))
        return texts

    @cached_property
    def _by_number(self) -> dict[Any, int | None]:
        """The codes of the texts that spell numbers; None where two levels spell one number."""
        codes: dict[Any, int | None] = {}
        for cell, code in self._by_cell.items():
            number = number_in(cell) if isinstance(cell, str) else None
            if number is not None:
                codes[number] = code if codes.get(number, code) == code else None
        return codes

    def codes_of(self, cells: Sequence[Any]) -> list[int | None]:
        """Return `code_of` each cell. Most are spelled as at fit, and are found at once."""
        codes = list(map(self._by_cell.get, cells))
        if None not in codes:
            return codes
        pairs = zip(cells, codes, strict=True)
        return [self.code_of(cell) if code is None else code for cell, code in pairs]

    def code_of(self, cell: Any) -> int | None:
        """Return the code of a cell's level, or None if `fit` saw no such level."""
        code = self._by_cell.get(cell)
        if code is not None or self._folding == NOTHING:
            return code
        if is_number(cell):  # `read_csv` makes numbers of a batch whose codes are all digits
            return self._by_number.get(cell)
        if isinstance(cell, bool):  # and booleans of one that holds only "True" and "False"
            return self.code_of(str(cell))
        if not isinstance(cell, str):
            return None
        trimmed = cell.strip(" ")
        code = self.by_lowered.get(trimmed.translate(_ASCII_LOWER), self.by_trimmed.get(trimmed))
        if code is None and number_in(cell) is not None:
            return self._by_cell.get(number_in(cell))
        return code


def number_in(text: str) -> int | float | None:
    """Return the number that a text spells in plain digits, or None."""
    whole = _WHOLE.fullmatch(text)
    if whole:
        return int(whole[1])
    return float(text) if _FRACTION.fullmatch(text) else None
