"""The texts that an export looks a cell up among, to find its level as `LevelKeys` does."""

import re
import string
from collections.abc import Iterable
from typing import NamedTuple

from treejit.data import Feature
from treejit.data.messages import quote
from treejit.data.spellings import is_number
from treejit.export.expressions import Inexpressible, portable, text_spellings


class TextKeys(NamedTuple):
    """By code, the texts that spell each level once a cell has lost its outer spaces."""

    lowered: list[list[str]]  # for a cell whose ASCII letters have been lowered too
    trimmed: list[list[str]]

    def of(self, codes: Iterable[int]) -> tuple[list[str], list[str]]:
        """Return some levels' lowered and trimmed texts. A text without letters suits either."""
        codes = sorted(codes)
        lowered = [key for code in codes for key in self.lowered[code]]
        trimmed = [key for code in codes for key in self.trimmed[code]]
        if not letters_in(lowered):
            return [], trimmed + lowered
        if not letters_in(trimmed):
            return lowered + trimmed, []
        return lowered, trimmed


def letters_in(texts: Iterable[str]) -> str:
    """Return the distinct ASCII letters of some texts, in order."""
    return "".join(sorted(set(string.ascii_letters).intersection("".join(texts))))


def is_folded(feature: Feature) -> bool:
    """Return whether a feature has levels of text, which a cell may spell in several ways."""
    return bool(feature.folding) and any(isinstance(cell, str) for cell, _ in feature.seen_cells)


def text_keys(feature: Feature) -> TextKeys:
    """Return the keys of a feature that `is_folded`. A level that is no text counts as its text."""
    portable(feature.levels)  # refuses levels that would become one
    level_keys = feature.level_keys
    trimmed = dict(level_keys.by_trimmed)
    for cell, code in feature.seen_cells:
        if isinstance(cell, str):
            continue
        texts = text_spellings(cell)
        if level_keys.code_of(texts[0]) not in (None, code):
            raise Inexpressible(
                f"its value {quote(cell)} and some text would become one. Convert them to distinct "
                "texts and refit."
            )
        if is_number(cell) and re.fullmatch(r"-?\d+(\.0)?", texts[0]):
            digits = texts[0].removesuffix(".0")
            texts = [digits, f"{digits}.0"]
        for text in texts:
            if text not in level_keys.by_lowered:
                trimmed.setdefault(text, code)
    keys = TextKeys([[] for _ in feature.levels], [[] for _ in feature.levels])
    for text, code in level_keys.by_lowered.items():
        keys.lowered[code].append(text)
    for text, code in trimmed.items():
        keys.trimmed[code].append(text)
    return keys
