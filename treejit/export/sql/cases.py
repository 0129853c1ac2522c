"""A tree as nested CASEs, whose size follows its nodes, and whose time for a row its depth."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from treejit.export.sql.dialect import Dialect

_USUAL_BRACKETS = 5
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|`[^`]*`")  # a text or a name, whose brackets do not count


class Fork(NamedTuple):
    """A split as two tests, of which just one holds for each row. The first costs no more."""

    test: str
    node: int
    other_test: str
    other_node: int

    def swapped(self) -> "Fork":
        """Return this fork with the other test first."""
        return Fork(self.other_test, self.other_node, self.test, self.node)


#: A tree's forks by node, parents before their children. The root is 0.
Forks = dict[int, Fork]


def binary_search(column: str, n_values: int) -> tuple[Forks, list[int]]:
    """Return the forks that find a whole number from 0 up in a column, and each number's leaf."""
    forks = {}
    leaves = [0] * n_values
    ranges = [(0, n_values - 1)]  # by node; the list grows as the loop runs
    for node, (low, high) in enumerate(ranges):
        if low == high:
            leaves[low] = node
            continue
        middle = (low + high) // 2
        left = len(ranges)
        forks[node] = Fork(f"{column} <= {middle}", left, f"{column} > {middle}", left + 1)
        ranges.append((low, middle))
        ranges.append((middle + 1, high))
    return forks, leaves


def first_answer(
    whens: list[str], otherwise: str, max_whens: int, indent: str, notice: str = ""
) -> str:
    """Return the CASE of some lines, or several CASEs if one would have too many WHENs."""
    # A CASE without an ELSE gives NULL, so COALESCE goes on to the next group of WHENs.
    groups = ["".join(whens[i : i + max_whens]) for i in range(0, len(whens), max_whens)]
    text = f"CASE{notice}" + f"{indent}END, CASE".join(groups) + f"{otherwise}{indent}END"
    return text if len(groups) == 1 else f"COALESCE({text})"


class Case:
    """The expression that gives the value of the leaf that a row reaches.

    One child of a split is a nested CASE, and the other goes on with more WHENs. If the shallower
    child is nested, the depth is at most log2 of the leaves. Where even that is too deep, the
    child's WHENs join its parent's, each with the parent's test.
    """

    def __init__(self, forks: Forks, leaf_values: Mapping[int, str]) -> None:
        self._forks = forks
        #: The literal of each leaf, and of each split whose leaves all have one value.
        self._values = dict(leaf_values)
        #: By node, the least depth of CASEs that it needs; 0 if it has one of the `_values`.
        self._depths = dict.fromkeys(leaf_values, 0)
        for node, fork in reversed(forks.items()):
            shallower, deeper = sorted([self._depths[fork.node], self._depths[fork.other_node]])
            if deeper == 0 and self._values[fork.node] == self._values[fork.other_node]:
                self._depths[node] = 0
                self._values[node] = self._values[fork.node]
            else:
                self._depths[node] = max(shallower + 1, deeper)

    @property
    def is_constant(self) -> bool:
        """Whether all the leaves have one value."""
        return self._depths[0] == 0

    def text(self, sql: Dialect, notice: str) -> str:
        """Return the SQL, with a `notice` after its first CASE."""
        # A test that parses a text uses some of the depth that the engine allows.
        used_depth = max(self._deepest_brackets() - _USUAL_BRACKETS, 0)
        return self._text(0, max(sql.MAX_DEPTH - used_depth, 1), sql.MAX_WHENS, "\n", notice)

    def _deepest_brackets(self) -> int:
        """Return how deeply the brackets of the tests nest."""
        tests = "".join(_QUOTED.sub("", fork.test) for fork in self._forks.values())
        marks = np.frombuffer(tests.encode(errors="replace"), np.uint8)
        steps = (marks == ord("(")).astype(np.int64) - (marks == ord(")"))
        return int(steps.cumsum().max(initial=0))

    def _text(
        self, node: int, max_depth: int, max_whens: int, indent: str, notice: str = ""
    ) -> str:
        if self._depths[node] == 0:
            return self._values[node]
        lines = []
        inner_indent = indent + "  "
        for tests, child in self._branches(node, (), max_depth):
            opening = f"WHEN {' AND '.join(tests)} THEN" if tests else "ELSE"
            value = self._text(child, max_depth - 1, max_whens, inner_indent)
            lines.append(f"{inner_indent}{opening} {value}")
        *whens, otherwise = lines
        return first_answer(whens, otherwise, max_whens, indent, notice)

    def _branches(
        self, node: int, tests: tuple[str, ...], max_depth: int
    ) -> Iterator[tuple[tuple[str, ...], int]]:
        """Yield the tests of each WHEN of one CASE, and the node that its THEN leads to.

        `tests` are those of the splits above that could not be nested. Without any, the last
        branch has no tests, and is the ELSE.
        """
        depths = self._depths
        least_depth_to_unfold = max_depth if tests else 1
        while depths[node] >= least_depth_to_unfold:
            fork = self._forks[node]
            is_other_shallower = depths[fork.other_node] < depths[fork.node]
            is_swap_free = len(fork.other_test) <= len(fork.test)
            if is_other_shallower and (is_swap_free or depths[fork.node] >= max_depth):
                fork = fork.swapped()
            if depths[fork.node] < max_depth:
                yield (*tests, fork.test), fork.node
            else:
                yield from self._branches(fork.node, (*tests, fork.test), max_depth)
            node = fork.other_node
        yield tests, node
