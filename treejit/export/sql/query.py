"""A query under construction: the trees' CASEs, and the table or subquery that they read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit.data.messages import quote
from treejit.export.sql.cases import Case, binary_search
from treejit.export.sql.dialect import Dialect
from treejit.export.sql.splits import Splits
from treejit.export.sql.subqueries import Columns, Subqueries
from treejit.model import Model

_MOST_COLUMNS = 1_000  # of a subquery; PostgreSQL allows 1,664
_MANY = 32  # splits of a column, or levels, beyond which subqueries prepare the column
_MOST_STEPS = 4  # that subqueries compute for one feature


class SqlQuery:
    """Writes a model's trees. Given a table, what is needed twice is worked out in a subquery."""

    def __init__(
        self, model: Model, sql: Dialect, table: str | Sequence[str] | None, raw_cuts: Any
    ) -> None:
        self.model = model
        self.sql = sql
        self._notice = sql.NOTICE  # until some CASE has carried it
        #: The FROM clause, or "" if there is no table.
        self._source = "" if table is None else self._from_table(table)
        #: The name under which the source has any exposure.
        self.exposure: str | None = None
        if model.schema.exposure is not None:
            self.exposure = sql.name(model.schema.names[model.schema.exposure])
        splits = Splits(model.schema, sql, raw_cuts)
        subqueries = Subqueries(sql, model.schema.column_names)
        self._share_work(splits, subqueries)
        # Both of these are by tree.
        self._forks = [splits.forks(tree) for tree in model.trees]
        self._leaves = [tree.leaf_nodes.tolist() for tree in model.trees]
        carried = self._used_names()
        for columns in subqueries.columns:
            self.nest("prepared", [(name, sql.name(name)) for name in carried] + columns)
            carried += [name for name, _ in columns]

    def case(self, tree_index: int, literals: Sequence[str]) -> str:
        """Return the CASE that gives a literal for each leaf of a tree."""
        leaf_values = dict(zip(self._leaves[tree_index], literals, strict=True))
        case = Case(self._forks[tree_index], leaf_values)
        text = case.text(self.sql, self._notice)
        if not case.is_constant:
            self._notice = ""
        return text

    def case_of_numbers(self, tree_index: int, numbers: NDArray[Any]) -> str:
        """Return the CASE that gives a number for each leaf of a tree."""
        return self.case(tree_index, [self.sql.literal(number) for number in numbers.tolist()])

    def select(self, columns: Columns) -> str:
        """Return the columns, under names that the engine keeps apart, and from any table."""
        sql = self.sql
        taken = set()
        listed = []
        for place, (name, expression) in enumerate(columns):
            name = sql.alias(name)
            suffix = ""
            while sql.name_key(name) in taken:
                suffix += f"_{place}"
                name = sql.shortened(name, len(suffix)) + suffix
            taken.add(sql.name_key(name))
            listed.append(f"{expression} AS {sql.name(name)}")
        text = ",\n".join(listed)
        return f"SELECT {text}{self._source}" if self._source else text

    def can_nest(self, n_columns: int) -> bool:
        """Return whether a subquery of so many columns is possible."""
        return bool(self._source) and n_columns <= _MOST_COLUMNS

    def nest(self, name: str, columns: Columns) -> list[str]:
        """Make a subquery of some columns the source, and return their quoted names."""
        sql = self.sql
        carried: Columns = []
        if self.exposure is not None:
            alias = self._unlike_any_column("exposure")
            carried = [(alias, self.exposure)]
            self.exposure = sql.name(alias)
        subquery = f"{self.select(columns + carried)}\n{sql.FENCE}".rstrip()
        self._source = f"\nFROM (\n{subquery}\n) AS {sql.name(self._unlike_any_column(name))}"
        return [sql.name(column_name) for column_name, _ in columns]

    def find_leaves_once(self, values_by_tree: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Number each tree's distinct leaves in a subquery, so that later CASEs search the number.

        Each tree's values are shaped (leaves, values). Return the values of the distinct leaves.
        """
        distinct_by_tree = []
        columns = []
        for i, values in enumerate(values_by_tree):
            distinct, numbers = np.unique(values, axis=0, return_inverse=True)
            distinct_by_tree.append(distinct)
            columns.append((f"leaf_{i}", self.case_of_numbers(i, numbers.ravel())))
        for i, name in enumerate(self.nest("leaves", columns)):
            self._forks[i], self._leaves[i] = binary_search(name, len(distinct_by_tree[i]))
        return distinct_by_tree

    def _from_table(self, table: str | Sequence[str]) -> str:
        parts = [table] if isinstance(table, str) else table
        if not parts or not all(parts):
            raise ValueError(f"table must be a name, or a list of its parts, not {quote(table)}.")
        source = "\nFROM " + ".".join(map(self.sql.name, parts))
        _, _, table_name = str(parts[-1]).rpartition(".")  # BigQuery reads dots within quotes too
        alias = self._unlike_any_column(table_name)
        if alias != table_name:
            source += f" AS {self.sql.name(alias)}"
        return source

    def _unlike_any_column(self, name: str) -> str:
        """Return a name, or another if some column has it.

        BigQuery would read a column that is named like its table as the whole row.
        """
        taken = {self.sql.name_key(str(column)) for column in self.model.schema.column_names}
        number = 0
        while self.sql.name_key(name) in taken:
            number += 1
            name = f"table_{number}"
        return name

    def _used_names(self) -> list[str]:
        schema = self.model.schema
        return [str(schema.names[column]) for column in schema.columns_of(self.model.used_features)]

    def _share_work(self, splits: Splits, subqueries: Subqueries) -> None:
        """Have subqueries compute what many splits would repeat, such as long lists of levels."""
        model = self.model
        schema = model.schema
        names = self._used_names()
        keeps_names = all(self.sql.alias(name) == name for name in names)
        prepared = [schema.features[i] for i in model.used_features]
        n_new = sum(
            _MOST_STEPS for each in prepared if each.main or each.levels or each.text_format
        )
        if not keeps_names or not self.can_nest(len(names) + n_new):
            return
        positions = np.concatenate([tree.feature[tree.split_nodes] for tree in model.trees])
        thresholds = np.concatenate([tree.threshold[tree.split_nodes] for tree in model.trees])
        n_splits = np.bincount(positions, minlength=len(schema.features))
        shared = set()
        for column in schema.columns_of(model.used_features):
            main = schema.features[column]
            is_costly = main.text_format or main.zone
            is_repeated = n_splits[schema.features_of(column)].sum() > _MANY
            if (is_costly or is_repeated) and column not in splits.raw_cuts:
                shared.add(column)
        splits.share(shared, subqueries.once)
        for i in model.used_features:
            feature = schema.features[i]
            is_long = feature.has_level_values and min(len(feature.levels), n_splits[i]) > _MANY
            if is_long and schema.column_of[i] in shared:
                splits.rank(i, thresholds[positions == i])
