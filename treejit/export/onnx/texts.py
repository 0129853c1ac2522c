"""Operators on text. ONNX can match, split and join strings, but cannot trim or lower them."""

import string
from collections.abc import Sequence

import numpy as np

from treejit.export.onnx.graph import Graph

_LONGEST_PATTERN = 50_000  # in characters; RE2 limits the memory of one


def constant(text: str) -> np.ndarray:
    """Return a text as an operator's input, since a plain string would be taken for a name."""
    return np.array(text, object)


def pattern_of(text: str, ignores_case: bool) -> str:
    """Return the pattern of a text. The flag (?i) would ignore the case of more than ASCII."""
    pieces = []
    for character in text:
        if ignores_case and character in string.ascii_letters:
            pieces.append(f"[{character.lower()}{character.upper()}]")
        elif character.isalnum() or not character.isascii():
            pieces.append(character)
        else:
            pieces.append(rf"\x{ord(character):02x}")
    return "".join(pieces)


def matches(graph: Graph, text: str, pattern: str) -> str:
    """Add the test that all of a text matches a pattern."""
    return graph.add("RegexFullMatch", text, pattern=pattern)


def number_of_match(graph: Graph, text: str, patterns: Sequence[tuple[str, int]]) -> str:
    """Add the operators that give the number of the pattern that a text matches, or else 0.

    The text may have outer spaces. The number is found bit by bit, so that the tests are few.
    """
    total = graph.cast(matches(graph, text, r"[^\s\S]"), float)  # 0 for each row
    for bit in range(max(number for _, number in patterns).bit_length()):
        choices = [pattern for pattern, number in patterns if number >> bit & 1]
        for group in _short_groups(choices):
            is_set = graph.cast(matches(graph, text, f" *(?:{'|'.join(group)}) *"), float)
            total = graph.add("Add", total, graph.add("Mul", is_set, 2.0**bit))
    return total


def _short_groups(patterns: list[str]) -> list[list[str]]:
    groups: list[list[str]] = []
    room = 0
    for pattern in patterns:
        if room <= 0:
            groups.append([])
            room = _LONGEST_PATTERN
        groups[-1].append(pattern)
        room -= len(pattern) + 1
    return groups


def split(graph: Graph, text: str, mark: str, n_pieces: int) -> list[str]:
    """Add the operators that cut a text at its first marks. The pieces that it lacks are empty.

    An empty mark stands for any run of spaces, and drops the outer ones.
    """
    # The result is as wide as the row with the most pieces, so one row with all of them is added.
    full_row = np.array([[(mark or " ").join("x" * n_pieces)]], object)
    rows = graph.add("Concat", full_row, text, axis=0)
    pieces = graph.add(
        "StringSplit", rows, n_results=2, delimiter=mark or None, maxsplit=n_pieces - 1
    )
    pieces = graph.add("Slice", pieces, np.array([1], np.int64), np.array([2**62], np.int64))
    return [graph.add("Gather", pieces, np.int64(i), axis=2) for i in range(n_pieces)]


def joined(graph: Graph, pieces: Sequence[str | np.ndarray]) -> str:
    """Add the operators that join two or more texts."""
    text = graph.add("StringConcat", pieces[0], pieces[1])
    for piece in pieces[2:]:
        text = graph.add("StringConcat", text, piece)
    return text


def replaced(graph: Graph, text: str, mark: str, new_mark: str, most: int) -> str:
    """Add the operators that replace a text's first marks, and add any that it lacks at its end."""
    first, *others = split(graph, text, mark, most + 1)
    pieces: list[str | np.ndarray] = [first]
    for piece in others:
        pieces += [constant(new_mark), piece] if new_mark else [piece]
    return joined(graph, pieces)
