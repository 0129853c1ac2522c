"""A tree's splits as SQL tests. None repeats what the splits above it have settled."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from treejit.data import Feature, Schema
from treejit.data.schema import find_columns
from treejit.export.expressions import exporting
from treejit.export.sql.cases import Fork, Forks
from treejit.export.sql.dialect import Dialect, Operand
from treejit.export.sql.levels import Intervals, Listed, level_matcher, raw_intervals
from treejit.export.sql.readings import operand_of
from treejit.model import Tree
from treejit.model.conditions import Branching, branchings

_NEVER = "1 = 0"


class _Reach(NamedTuple):
    """The values of a feature that get as far as a node."""

    codes: range  # of ordered levels
    has_missing: bool

    def divided(self, split: Branching) -> tuple["_Reach", "_Reach"]:
        """Return the values that go on to a split's true side, and to its false side."""
        n_true = 0
        if self.codes:
            last_true = math.floor(min(split.threshold, self.codes.stop))
            n_true = max(last_true + 1 - self.codes.start, 0)
        return (
            _Reach(self.codes[:n_true], self.has_missing and split.if_missing == split.if_true),
            _Reach(self.codes[n_true:], self.has_missing and split.if_missing == split.if_false),
        )


class Splits:
    """Writes the tests of trees that share a schema."""

    def __init__(self, schema: Schema, sql: Dialect, raw_cuts: Any) -> None:
        self._schema = schema
        self._sql = sql
        #: The positions of the features whose levels are intervals of the database's values.
        self.raw_cuts = find_columns(schema.names, raw_cuts)
        # Both of these are by the feature's position, and are filled as the features are met.
        self._operands: dict[int, Operand] = {}
        self._matchers: dict[int, Listed | Intervals] = {}
        for position in self.raw_cuts:
            self._matchers[position] = raw_intervals(schema.features[position], sql)

    def rank(self, position: int) -> str:
        """Return the SQL for an ordered level's code. Later tests expect that in the column."""
        feature = self._schema.features[position]
        lines = ["CASE"]
        for code in range(len(feature.levels)):
            lines.append(f"  WHEN {self._member(position, [code])} THEN {code}")
        lines.append("END")
        self._operands[position] = operand_of(Feature(feature.name, "integer"), self._sql)
        return "\n".join(lines)

    def forks(self, tree: Tree) -> Forks:
        """Return each split's tests."""
        forks: Forks = {}
        #: By node, and then by the position of each feature that a split above has tested.
        reaches: dict[int, dict[int, _Reach]] = {0: {}}
        for node, split in branchings(tree, self._schema).items():
            position = split.position
            operand = self._operand(position)
            known = reaches.pop(node)
            every_value = _Reach(range(len(operand.feature.levels)), has_missing=True)
            reach = known.get(position, every_value)
            true_reach, false_reach = reach.divided(split)
            reaches[split.if_true] = known | {position: true_reach}
            reaches[split.if_false] = known | {position: false_reach}
            if split.codes is not None:
                forks[node] = self._among(position, split.codes, split.if_true, split.if_false)
            elif operand.type == "level":
                forks[node] = self._among_ordered(split, true_reach, false_reach)
            else:
                with exporting(operand.feature):
                    forks[node] = self._up_to(operand, split, reach.has_missing)
        return forks

    def _operand(self, position: int) -> Operand:
        if position not in self._operands:
            feature = self._schema.features[position]
            with exporting(feature):
                self._operands[position] = operand_of(feature, self._sql)
        return self._operands[position]

    def _up_to(self, operand: Operand, split: Branching, has_missing: bool) -> Fork:
        """Return the fork of a threshold. `has_missing` is whether gaps get as far as the split."""
        sql = self._sql
        left = split.if_true
        right = split.if_false
        if split.threshold == math.inf:
            at_most = sql.present(operand)
            above = _NEVER
        else:
            at_most = sql.compare(operand, "<=", split.threshold)
            above = sql.compare(operand, ">", split.threshold)
        if not has_missing:
            return Fork(at_most, left, above, right)
        if split.if_missing == right:
            return Fork(at_most, left, f"({above} OR {sql.missing(operand)})", right)
        if split.threshold < math.inf:
            above = sql.exceeds(operand, split.threshold)
        return Fork(above, right, f"({at_most} OR {sql.missing(operand)})", left)

    def _among_ordered(self, split: Branching, true_reach: _Reach, false_reach: _Reach) -> Fork:
        """Return a fork that lists the levels of the side without gaps, or else the fewer."""
        if true_reach.has_missing or false_reach.has_missing:
            lists_true_side = false_reach.has_missing
        else:
            lists_true_side = len(true_reach.codes) <= len(false_reach.codes)
        if lists_true_side:
            return self._among(split.position, true_reach.codes, split.if_true, split.if_false)
        return self._among(split.position, false_reach.codes, split.if_false, split.if_true)

    def _among(self, position: int, codes: Sequence[int], node: int, other_node: int) -> Fork:
        """Return the fork that sends some levels to `node`, and all else to `other_node`."""
        test = self._member(position, codes)
        other_test = f"({self._operand(position).text} IS NULL OR NOT ({test}))"
        return Fork(test, node, other_test, other_node)

    def _member(self, position: int, codes: Sequence[int]) -> str:
        if not codes:
            return _NEVER
        with exporting(self._schema.features[position]):
            if position not in self._matchers:
                self._matchers[position] = level_matcher(self._operand(position), self._sql)
            return self._matchers[position].test(codes)
