"""A tree as nested CASEs, whose size follows its nodes, and whose time for a row its depth."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from treejit.export.sql.dialect import Dialect


class Fork(NamedTuple):
    """A split as two tests, of which just one holds for each row. The first costs no more."""

    test: str
    node: int
    other_test: str
    other_node: int

    def swapped(self) -> "Fork":
        """The same with the other test first."""
        return Fork(self.other_test, self.other_node, self.test, self.node)


#: By node, parents before their children. The root is 0.
Forks = dict[int, Fork]


def binary_search(column: str, n_values: int) -> tuple[Forks, list[int]]:
    """The forks that find a whole number from 0 up in a column, and each number's leaf."""
    forks = {}
    leaves = [0] * n_values
    spans = [(0, n_values - 1)]
    for node, (low, high) in enumerate(spans):
        if low == high:
            leaves[low] = node
            continue
        middle = (low + high) // 2
        left = len(spans)
        forks[node] = Fork(f"{column} <= {middle}", left, f"{column} > {middle}", left + 1)
        spans += (low, middle), (middle + 1, high)
    return forks, leaves


class Case:
    """The expression that gives each leaf's value.

    One child of a split is a nested CASE, and the other goes on with more WHENs. If the shallower
    is nested, the depth is at most log2 of the leaves. Where even that is too deep, its WHENs join
    its parent's, each with the parent's test.
    """

    def __init__(self, forks: Forks, values: Mapping[int, str]) -> None:
        self._forks = forks
        self._values = dict(values)
        self._depths = dict.fromkeys(values, 0)  # the least that each node needs
        for node, fork in reversed(forks.items()):
            less, more = sorted(self._depths[child] for child in (fork.node, fork.other_node))
            self._depths[node] = max(less + 1, more)
            if not more and self._values[fork.node] == self._values[fork.other_node]:
                self._depths[node], self._values[node] = 0, self._values[fork.node]

    @property
    def is_constant(self) -> bool:
        """Whether all the leaves have one value."""
        return not self._depths[0]

    def text(self, sql: Dialect, notice: str) -> str:
        """The SQL, with a `notice` after its first CASE."""
        return self._text(0, sql.MAX_DEPTH, sql.MAX_WHENS, "\n", notice)

    def _text(
        self, node: int, max_depth: int, max_whens: int, indent: str, notice: str = ""
    ) -> str:
        if not self._depths[node]:
            return self._values[node]
        lines = []
        inner = indent + "  "
        for tests, child in self._branches(node, (), max_depth):
            opening = f"WHEN {' AND '.join(tests)} THEN" if tests else "ELSE"
            lines.append(f"{inner}{opening} {self._text(child, max_depth - 1, max_whens, inner)}")
        *whens, otherwise = lines
        parts = ["".join(whens[i : i + max_whens]) for i in range(0, len(whens), max_whens)]
        text = f"CASE{notice}" + f"{indent}END, CASE".join(parts) + f"{otherwise}{indent}END"
        return text if len(parts) == 1 else f"COALESCE({text})"

    def _branches(
        self, node: int, tests: tuple[str, ...], max_depth: int
    ) -> Iterator[tuple[tuple[str, ...], int]]:
        depths = self._depths
        while depths[node] >= (max_depth if tests else 1):
            fork = self._forks[node]
            is_free = len(fork.other_test) <= len(fork.test)
            if depths[fork.other_node] < depths[fork.node] and (
                is_free or depths[fork.node] >= max_depth
            ):
                fork = fork.swapped()
            if depths[fork.node] < max_depth:
                yield (*tests, fork.test), fork.node
            else:
                yield from self._branches(fork.node, (*tests, fork.test), max_depth)
            node = fork.other_node
        yield tests, node
