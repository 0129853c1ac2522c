"""Expressions that many splits need, and that subqueries therefore work out once for each row."""

from collections.abc import Callable, Hashable, Iterable

from treejit.export.sql.dialect import Dialect

#: Pairs of a name and an expression.
Columns = list[tuple[str, str]]
#: Given a word for an expression, and the expression, returns the text to write in its place.
Once = Callable[[str, str], str]


def in_place(word: str, expression: str) -> str:
    """Return an expression itself. This is the `Once` of a query that has no subqueries."""
    return expression


class Subqueries:
    """The columns of nested subqueries, of which each may use those of the ones inside it."""

    def __init__(self, sql: Dialect, column_names: Iterable[Hashable]) -> None:
        self._sql = sql
        self._taken = {sql.name_key(str(name)) for name in column_names}
        self._names: dict[str, str] = {}  # by expression
        #: Each subquery's new columns, from the innermost.
        self.columns: list[Columns] = []

    def once(self, word: str, expression: str) -> str:
        """Return the quoted name of the column that holds an expression."""
        if expression not in self._names:
            name = f"{word}_{len(self._names)}"
            while self._sql.name_key(name) in self._taken:
                name += "_"
            self._names[expression] = name
            depth = self._least_depth(expression)
            if depth == len(self.columns):
                self.columns.append([])
            self.columns[depth].append((name, expression))
        return self._sql.name(self._names[expression])

    def _least_depth(self, expression: str) -> int:
        """Return the place of the first subquery that has all the columns which it needs."""
        for depth in range(len(self.columns), 0, -1):
            if any(self._sql.name(name) in expression for name, _ in self.columns[depth - 1]):
                return depth
        return 0
