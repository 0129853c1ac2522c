"""A tree's splits as SQL tests. None repeats what the splits above it have settled."""

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats
from treejit.data import Feature, Schema
from treejit.data.schema import find_columns
from treejit.export.expressions import exporting
from treejit.export.sql.cases import Fork, Forks, first_answer
from treejit.export.sql.dialect import Dialect, Operand
from treejit.export.sql.levels import Matcher, level_matcher, raw_intervals
from treejit.export.sql.readings import operand_of
from treejit.export.sql.subqueries import Once, in_place
from treejit.model import Tree
from treejit.model.conditions import Branching, branchings

_NEVER = "1 = 0"


class _Reach(NamedTuple):
    """The values of a feature that get as far as a node: those in (low, high], and perhaps gaps."""

    low: float = -math.inf
    high: float = math.inf
    has_missing: bool = True

    def divided(self, split: Branching) -> tuple["_Reach", "_Reach"]:
        """Return the values that go on to a split's true side, and to its false side."""
        gaps_go_true = split.if_missing == split.if_true
        true_reach = self._replace(has_missing=self.has_missing and gaps_go_true)
        false_reach = self._replace(has_missing=self.has_missing and not gaps_go_true)
        if split.codes is None:
            true_reach = true_reach._replace(high=min(self.high, split.threshold))
            false_reach = false_reach._replace(low=max(self.low, split.threshold))
        return true_reach, false_reach

    def holds(self, values: Any) -> Any:
        """Return whether a value, or each of an array of them, gets this far."""
        return (self.low < values) & (values <= self.high)


class Splits:
    """Writes the tests of trees that share a schema."""

    def __init__(self, schema: Schema, sql: Dialect, raw_cuts: Any) -> None:
        self._schema = schema
        self._sql = sql
        #: The positions of the columns whose levels are intervals of the database's values.
        self.raw_cuts = find_columns(schema.column_names, raw_cuts)
        self._once: Once = in_place
        self._shared_columns: Container[int] = ()
        # These are by the feature's position, and are filled as the features are met.
        self._operands: dict[int, Operand] = {}
        self._matchers: dict[int, Matcher] = {}
        self._ranked_thresholds: dict[int, Floats] = {}
        for column in self.raw_cuts:
            intervals = raw_intervals(schema.features[column], sql)
            self._matchers |= dict.fromkeys(schema.features_of(column), intervals)

    def share(self, columns: Container[int], once: Once) -> None:
        """Have `once` hold whatever is computed from some columns."""
        self._shared_columns = columns
        self._once = once

    def rank(self, position: int, thresholds: Floats) -> None:
        """Look up once how many thresholds a row's level passes. Later tests compare that rank."""
        feature = self._schema.features[position]
        thresholds = np.unique(thresholds)
        unseen_rank = None
        if feature.unseen_value is not None:
            unseen_rank = int(np.searchsorted(thresholds, feature.unseen_value))
        codes_by_rank: dict[int, list[int]] = {}
        for code, rank in enumerate(np.searchsorted(thresholds, feature.level_values).tolist()):
            if rank != unseen_rank:
                codes_by_rank.setdefault(rank, []).append(code)
        whens = []
        for rank, codes in sorted(codes_by_rank.items()):
            whens.append(f"\n  WHEN {self._member(position, codes)} THEN {rank}")
        if unseen_rank is not None:
            present = self._sql.present(self._matcher(position).operand)
            whens.append(f"\n  WHEN {present} THEN {unseen_rank}")
        name = self._once("rank", first_answer(whens, "", self._sql.MAX_WHENS, "\n"))
        self._operands[position] = Operand(name, "ordinal", Feature(feature.name, "integer"))
        self._ranked_thresholds[position] = thresholds

    def forks(self, tree: Tree) -> Forks:
        """Return each split's tests."""
        forks: Forks = {}
        #: By node, and then by the position of each feature that a split above has tested.
        reaches: dict[int, dict[int, _Reach]] = {0: {}}
        for node, split in branchings(tree, self._schema).items():
            position = split.position
            if position in self._ranked_thresholds:
                rank = np.searchsorted(self._ranked_thresholds[position], split.threshold)
                split = split._replace(threshold=float(rank))
            operand = self._operand(position)
            known = reaches.pop(node)
            reach = known.get(position, _Reach())
            true_reach, false_reach = reach.divided(split)
            reaches[split.if_true] = known | {position: true_reach}
            reaches[split.if_false] = known | {position: false_reach}
            if split.codes is not None:
                forks[node] = self._among_subset(split, split.codes, true_reach)
            elif operand.type == "level":
                forks[node] = self._among_ordered(split, true_reach, false_reach)
            else:
                with exporting(operand.feature):
                    forks[node] = self._up_to(operand, split, reach.has_missing)
        return forks

    def _once_of(self, position: int) -> Once:
        return self._once if self._schema.column_of[position] in self._shared_columns else in_place

    def _operand(self, position: int) -> Operand:
        if position not in self._operands:
            feature = self._schema.features[position]
            with exporting(feature):
                self._operands[position] = operand_of(feature, self._sql, self._once_of(position))
        return self._operands[position]

    def _matcher(self, position: int) -> Matcher:
        if position not in self._matchers:
            operand = self._operand(position)
            with exporting(operand.feature):
                self._matchers[position] = level_matcher(
                    operand, self._sql, self._once_of(position)
                )
        return self._matchers[position]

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

    def _unseen_value(self, position: int) -> float:
        """Return the value of a level that is none of the feature's; NaN if that is missing."""
        feature = self._schema.features[position]
        is_cut = self._schema.column_of[position] in self.raw_cuts
        is_complete = self._operand(position).type == "ordinal"  # as the weekdays are
        if feature.unseen_value is None or is_cut or is_complete:
            return math.nan
        return feature.unseen_value

    def _among_subset(self, split: Branching, codes: list[int], true_reach: _Reach) -> Fork:
        """Return the fork of a split that lists levels."""
        position = split.position
        if true_reach.has_missing and math.isnan(self._unseen_value(position)):
            n_levels = len(self._schema.features[position].levels)
            others = sorted(set(range(n_levels)).difference(codes))
            return self._among(position, others, False, split.if_false, split.if_true)
        return self._among(position, codes, true_reach.has_missing, split.if_true, split.if_false)

    def _among_ordered(self, split: Branching, true_reach: _Reach, false_reach: _Reach) -> Fork:
        """Return a fork that lists the side without unseen levels, or gaps, or else the fewer."""
        position = split.position
        values = self._schema.features[position].level_values
        unseen_value = self._unseen_value(position)

        def cost(reach: _Reach) -> tuple[bool, bool, int]:
            return reach.holds(unseen_value), reach.has_missing, reach.holds(values).sum()

        sides = [(true_reach, split.if_true), (false_reach, split.if_false)]
        (listed, node), (_, other_node) = sorted(sides, key=lambda side: cost(side[0]))
        codes = np.flatnonzero(listed.holds(values)).tolist()
        return self._among(position, codes, listed.has_missing, node, other_node)

    def _among(
        self, position: int, codes: Sequence[int], takes_missing: bool, node: int, other_node: int
    ) -> Fork:
        """Return the fork that sends some levels, and perhaps gaps, to `node`, and no others."""
        test = self._member(position, codes)
        if not takes_missing:
            other_test = f"({self._operand(position).text} IS NULL OR NOT ({test}))"
            return Fork(test, node, other_test, other_node)
        operand = self._matcher(position).operand
        missing = self._sql.missing(operand)
        present = self._sql.present(operand)
        if not codes:
            return Fork(present, other_node, f"({missing})", node)
        return Fork(f"({test} OR {missing})", node, f"{present} AND NOT ({test})", other_node)

    def _member(self, position: int, codes: Sequence[int]) -> str:
        if not codes:
            return _NEVER
        with exporting(self._schema.features[position]):
            return self._matcher(position).test(codes)
