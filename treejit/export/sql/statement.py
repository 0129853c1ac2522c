"""From the trees' CASEs to the columns of the result, and the SELECT around them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit.data.messages import quote
from treejit.export.expressions import balanced, exporting, portable_classes
from treejit.export.sql.cases import Case, binary_search
from treejit.export.sql.dialects import DIALECTS
from treejit.export.sql.splits import Splits
from treejit.model import Model

OUTPUTS = "predict", "proba", "node"

_MOST_COLUMNS = 1_000  # of a subquery; PostgreSQL allows 1,664
_MANY = 32  # ordered levels, and splits of them, at which a subquery ranks the levels

#: Names and expressions.
Columns = list[tuple[str, str]]


def to_sql(
    model: Model,
    output: str,
    dialect: str,
    table: str | Sequence[str] | None,
    raw_cuts: Any,
) -> str:
    """An expression; or a list of named ones, where there are several; or a whole SELECT."""
    if output == "proba" and not model.n_classes:
        raise ValueError("output='proba' needs a classifier.")
    _refuse_ambiguous_names(model, dialect)
    query = _Query(model.deciding if output == "predict" else model, dialect, table, raw_cuts)
    columns = query.nodes() if output == "node" else query.answers(output)
    return columns[0][1] if table is None and len(columns) == 1 else query.select(columns)


def _refuse_ambiguous_names(model: Model, dialect: str) -> None:
    sql = DIALECTS[dialect]
    names = [sql.name_key(str(name)) for name in model.schema.names]
    counts = Counter(names)
    for position in *model.used_features, *model.schema.excluded:
        if counts[names[position]] > 1 or not names[position]:
            raise ValueError(
                f"The {dialect} dialect cannot tell column {quote(model.schema.names[position])} "
                "from the others by its name. Rename it and refit."
            )


class _Query:
    """Given a table, whatever is needed more than once is worked out in a subquery."""

    def __init__(
        self,
        model: Model,
        dialect: str,
        table: str | Sequence[str] | None,
        raw_cuts: Any,
    ) -> None:
        self._model = model
        self._sql = DIALECTS[dialect]
        self._notice = self._sql.NOTICE
        self._source = ""
        if table is not None:
            parts = [table] if isinstance(table, str) else table
            if not parts or not all(parts):
                raise ValueError(
                    f"table must be a name, or a list of its parts, not {quote(table)}."
                )
            self._source = "\nFROM " + ".".join(map(self._sql.name, parts))
            own_name = str(parts[-1]).rpartition(".")[2]  # BigQuery reads dots within quotes too
            if (alias := self._table_alias(own_name)) != own_name:
                self._source += f" AS {self._sql.name(alias)}"
        #: The name under which the present source has any exposure.
        self._exposure: str | None = None
        if model.schema.exposure is not None:
            self._exposure = self._sql.name(model.schema.names[model.schema.exposure])
        splits = Splits(model.schema, self._sql, raw_cuts)
        self._rank_levels(splits)
        self._forks = [splits.forks(tree) for tree in model.trees]
        self._leaves = [tree.leaf_nodes.tolist() for tree in model.trees]

    def select(self, columns: Columns) -> str:
        """The columns, under names that the engine keeps apart, and from the table if any."""
        sql = self._sql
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
        return "SELECT " * bool(self._source) + ",\n".join(listed) + self._source

    def nodes(self) -> Columns:
        """Each tree's leaf."""
        cases = [self._case(i, leaves) for i, leaves in enumerate(self._leaves)]
        return [("node" + f"_{i}" * (len(cases) > 1), case) for i, case in enumerate(cases)]

    def answers(self, output: str) -> Columns:
        """Each target's prediction, or its classes' probabilities."""
        model = self._model
        parts = self._model.each_output
        terms = [_terms(part, output) for part in parts]
        by_tree = [np.hstack(own) for own in zip(*terms, strict=True)]
        if by_tree[0].shape[1] > 1 and self._can_nest(len(by_tree)):
            by_tree = self._find_leaves_once(by_tree)
        sums = []
        columns = []
        start = 0
        for part, own in zip(parts, terms, strict=True):
            width = own[0].shape[1]
            sums.append([self._sum(part, output, by_tree, start + k) for k in range(width)])
            start += width
        is_vote = output == "predict" and len(model.trees) > 1 and model.n_classes > 2
        if is_vote and self._can_nest(start):
            flat = [x for own in sums for x in own]
            names = iter(self._subquery("votes", [(f"votes_{k}", x) for k, x in enumerate(flat)]))
            sums = [[next(names) for _ in own] for own in sums]
        for part, totals in zip(parts, sums, strict=True):
            suffix = f"_{part.target.name}" * (len(parts) > 1)
            columns += [(name + suffix, x) for name, x in self._finish(part, output, totals)]
        return columns

    def _finish(self, model: Model, output: str, sums: list[str]) -> Columns:
        sql = self._sql
        n_trees = len(model.trees)
        means = sums if n_trees == 1 else [f"({total}) / {n_trees}" for total in sums]
        if self._exposure is not None:
            return [("prediction", f"({means[0]}) * {self._exposure}")]
        if not model.n_classes or (output == "predict" and n_trees == 1):
            return [("prediction", means[0])]
        if output == "proba":
            labels = portable_classes(model.target)
            return [(f"proba_{label}", x) for label, x in zip(labels, means, strict=True)]
        first, *others = literals = self._class_literals(model)
        if len(others) < 2:
            choice = f"CASE WHEN {sums[0]} > 0 THEN {literals[-1]} ELSE {first} END"
        else:
            whens = "".join(f"\nWHEN {x} THEN {y}" for x, y in zip(sums, literals, strict=True))
            choice = f"CASE {sql.greatest(sums)}{whens}\nEND"
        return [("prediction", choice)]

    def _class_literals(self, model: Model) -> list[str]:
        with exporting(model.target):
            return [self._sql.literal(label) for label in portable_classes(model.target)]

    def _sum(self, model: Model, output: str, by_tree: list[NDArray[Any]], term: int) -> str:
        if model.n_classes and output == "predict" and len(by_tree) == 1:
            literals = self._class_literals(model)
            return self._case_of(0, [literals[int(code)] for code in by_tree[0][:, term]])
        cases = [self._case(i, own[:, term].tolist()) for i, own in enumerate(by_tree)]
        return balanced(cases, " + ")

    def _case(self, index: int, by_leaf: Sequence[float]) -> str:
        """The CASE that gives a number for each leaf of a tree."""
        return self._case_of(index, [self._sql.literal(number) for number in by_leaf])

    def _case_of(self, index: int, literals: Sequence[str]) -> str:
        """The CASE that gives a literal for each leaf of a tree."""
        values = dict(zip(self._leaves[index], literals, strict=True))
        case = Case(self._forks[index], values)
        text = case.text(self._sql, self._notice)
        self._notice *= case.is_constant
        return text

    def _table_alias(self, name: str) -> str:
        """A name for a table that no column has, since BigQuery would read it as the whole row."""
        sql = self._sql
        taken = {sql.name_key(str(column)) for column in self._model.schema.names}
        alias = name
        number = 0
        while sql.name_key(alias) in taken:
            number += 1
            alias = f"table_{number}"
        return alias

    def _can_nest(self, n_columns: int) -> bool:
        return bool(self._source) and n_columns <= _MOST_COLUMNS

    def _subquery(self, name: str, columns: Columns) -> list[str]:
        """Select from these columns from now on."""
        carried: Columns = []
        if self._exposure is not None:
            alias = self._table_alias("exposure")  # which no column has
            carried = [(alias, self._exposure)]
            self._exposure = self._sql.name(alias)
        inner = f"{self.select(columns + carried)}\n{self._sql.FENCE}".rstrip()
        self._source = f"\nFROM (\n{inner}\n) AS {self._sql.name(self._table_alias(name))}"
        return [self._sql.name(name) for name, _ in columns]

    def _find_leaves_once(self, by_tree: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Number each tree's distinct leaves in a subquery, and search that number from now on."""
        found = [np.unique(terms, axis=0, return_inverse=True) for terms in by_tree]
        cases = [self._case(i, numbers.ravel().tolist()) for i, (_, numbers) in enumerate(found)]
        names = self._subquery("leaves", [(f"leaf_{i}", case) for i, case in enumerate(cases)])
        for i, (distinct, _) in enumerate(found):
            self._forks[i], self._leaves[i] = binary_search(names[i], len(distinct))
        return [distinct for distinct, _ in found]

    def _rank_levels(self, splits: Splits) -> None:
        """Where many splits would each list many ordered levels, list them once."""
        used = self._model.used_features
        features = self._model.schema.features
        sql = self._sql
        n_splits = Counter(i for tree in self._model.trees for i in tree.feature.tolist())
        ranked = {
            i
            for i in set(used) - splits.cuts.keys()
            if features[i].kind == "ordered" and min(len(features[i].levels), n_splits[i]) > _MANY
        }
        names = [str(features[i].name) for i in used]
        if ranked and self._can_nest(len(used)) and all(sql.alias(x) == x for x in names):
            pairs = zip(used, names, strict=True)
            self._subquery(
                "ranks", [(x, splits.rank(i) if i in ranked else sql.name(x)) for i, x in pairs]
            )


def _terms(model: Model, output: str) -> list[NDArray[Any]]:
    """For each tree, what each leaf adds to each of the sums that one target's answer needs."""
    if output == "predict" and model.n_classes and len(model.trees) == 1:
        return [model.class_shares.code_by_leaf[model.tree.leaf_nodes, None]]
    votes = [model.leaves.votes(tree, tree.leaf_nodes) for tree in model.trees]
    if output == "proba" or not model.n_classes:
        return votes
    votes = list(map(model.class_shares.expected_utility, votes))
    # Sums of votes are exact, so of two classes the difference decides.
    return votes if model.n_classes > 2 else [own[:, -1:] - own[:, :1] for own in votes]
