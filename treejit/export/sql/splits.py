"""A tree's splits as SQL tests. None repeats what the splits above it have settled."""

import datetime
import functools
import math
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from treejit.data import Feature, Schema
from treejit.data.cells import TIME_KINDS
from treejit.data.feature import learn_feature
from treejit.data.messages import examples, quote
from treejit.data.schema import find_columns
from treejit.export.expressions import (
    Inexpressible,
    balanced,
    exporting,
    levels_as_times,
    spellings,
)
from treejit.export.sql.cases import Fork, Forks
from treejit.export.sql.dialect import Dialect
from treejit.model import Tree
from treejit.model.conditions import Branching, branchings

_TIMES = datetime.date, datetime.time, datetime.timedelta
#: In microseconds, the times that have no earlier one to be compared with.
_LEAST_TIMES = {"time of day": 0, "time": -62_135_596_800 * 10**6}  # midnight, and the year 1

#: Writes the test that a column holds one of some levels, given their codes.
_Membership = Callable[[Sequence[int]], str]


class _Reach(NamedTuple):
    """The values of a feature that get as far as a node."""

    codes: range  # of ordered levels
    has_missing: bool


class Splits:
    """Writes the tests of trees that share a schema."""

    def __init__(self, schema: Schema, sql: Dialect, raw_cuts: Any) -> None:
        self._schema = schema
        self._sql = sql
        self.features = list(schema.features)
        self._memberships: dict[int, _Membership] = {}
        self.cuts = {i: _cut_of(schema.features[i]) for i in find_columns(schema.names, raw_cuts)}

    def rank(self, position: int) -> str:
        """An ordered level's code, which the tests then expect in the column's place."""
        feature = self.features[position]
        whens = [
            f"  WHEN {self._member(position, [i])} THEN {i}" for i in range(len(feature.levels))
        ]
        self.features[position] = Feature(feature.name, "integer")
        return "\n".join(["CASE", *whens, "END"])

    def forks(self, tree: Tree) -> Forks:
        """Each split's tests."""
        forks: Forks = {}
        reaches: dict[int, dict[int, _Reach]] = {0: {}}
        for node, split in branchings(tree, self._schema).items():
            known = reaches.pop(node)
            feature = self.features[split.position]
            codes, has_missing = known.get(split.position, (range(len(feature.levels)), True))
            n_left = (
                max(math.floor(min(split.threshold, codes.stop)) + 1 - codes.start, 0)
                if codes
                else 0
            )
            sides = {
                child: _Reach(own, has_missing and child == split.if_missing)
                for child, own in (
                    (split.if_true, codes[:n_left]),
                    (split.if_false, codes[n_left:]),
                )
            }
            reaches |= {child: known | {split.position: side} for child, side in sides.items()}
            if split.codes is not None:
                forks[node] = self._among(split.position, split.codes, *sides)
            elif feature.kind == "ordered":
                listed, other = sorted(
                    sides, key=lambda x: (sides[x].has_missing, len(sides[x].codes))
                )
                forks[node] = self._among(split.position, sides[listed].codes, listed, other)
            else:
                with exporting(feature):
                    forks[node] = self._up_to(feature, split, has_missing)
        return forks

    def _up_to(self, feature: Feature, split: Branching, has_missing: bool) -> Fork:
        sql = self._sql
        left = split.if_true
        right = split.if_false
        if split.threshold == math.inf:
            low = sql.present(feature)
            high = "1 = 0"
        else:
            low, high = (sql.compare(feature, sign, split.threshold) for sign in ("<=", ">"))
        if not has_missing:
            return Fork(low, left, high, right)
        if split.if_missing == right:
            return Fork(low, left, f"({high} OR {sql.missing(feature)})", right)
        if split.threshold < math.inf:
            high = sql.exceeds(feature, split.threshold)
        return Fork(high, right, f"({low} OR {sql.missing(feature)})", left)

    def _among(self, position: int, codes: Sequence[int], node: int, other_node: int) -> Fork:
        test = self._member(position, codes)
        name = self._sql.name(self.features[position].name)
        return Fork(test, node, f"({name} IS NULL OR NOT ({test}))", other_node)

    def _member(self, position: int, codes: Sequence[int]) -> str:
        if not codes:
            return "1 = 0"
        with exporting(self._schema.features[position]):
            if position not in self._memberships:
                self._memberships[position] = self._membership(position)
            return self._memberships[position](codes)

    def _membership(self, position: int) -> _Membership:
        """Choose how to compare a column with its levels, by what the levels are."""
        sql = self._sql
        feature = self._schema.features[position]
        if position in self.cuts:
            return functools.partial(self.cuts[position].member, sql)
        if times := levels_as_times(feature):
            kind, microseconds = times
            if kind == "duration" or not sql.PARSES_TEXT:
                points = _Cut(
                    Feature(feature.name, kind), [[x, x] for x in microseconds], (True, True)
                )
                return functools.partial(points.member, sql)
        elif all(isinstance(level, _TIMES) for level in feature.levels):
            raise Inexpressible(
                f"SQL cannot match its times ({examples(feature.levels)}) as pandas does. Convert "
                "them to text and refit."
            )
        forms = spellings(feature)
        has_text = any(isinstance(level, str) for level in feature.levels)
        member: Callable[[Feature, Sequence[Any]], str] = sql.member
        if all(isinstance(level, uuid.UUID) for level in feature.levels):
            member = sql.member_of_uuids
        elif isinstance(forms[0][0], bytes):
            member = sql.member_of_bytes
        elif isinstance(forms[0][0], str) and (has_text or not sql.PARSES_TEXT):
            member = sql.member_of_texts
        return lambda codes: member(feature, [x for code in codes for x in forms[code]])


class _Cut:
    """Levels that stand for intervals of the values in the database, or for single times."""

    def __init__(self, raw: Feature, ends: list[list[float]], is_closed: tuple[bool, bool]) -> None:
        self._raw = raw
        self._ends = ends
        self._is_closed = is_closed

    def member(self, sql: Dialect, codes: Sequence[int]) -> str:
        runs: list[list[float]] = []
        for low, high in sorted(self._ends[code] for code in codes):
            if runs and runs[-1][1] == low and any(self._is_closed):
                runs[-1][1] = high
            else:
                runs.append([low, high])
        tests = [
            f"{self._bound(sql, low, 0)} AND {self._bound(sql, high, 1)}" for low, high in runs
        ]
        return tests[0] if len(tests) == 1 else f"({balanced(tests, ' OR ')})"

    def _bound(self, sql: Dialect, end: float, is_upper: int) -> str:
        is_closed = self._is_closed[is_upper]
        is_least = not is_upper and end == _LEAST_TIMES.get(self._raw.kind)
        if is_closed and (math.isinf(end) or is_least):
            return sql.present(self._raw)
        if math.isinf(end):
            end = math.copysign(sys.float_info.max, end)
            is_closed = True
        if self._raw.kind in TIME_KINDS and is_closed != is_upper:
            end = math.ceil(end) - 1
            is_closed = not is_closed
        return sql.compare(self._raw, "><"[is_upper] + "=" * is_closed, end)


def _cut_of(feature: Feature) -> _Cut:
    if not feature.levels or not all(isinstance(x, pd.Interval) for x in feature.levels):
        raise ValueError(
            f"raw_cuts names {quote(feature.name)}, whose levels at fit were not intervals. Make "
            "it with pd.cut or pd.qcut, without labels."
        )
    ends = [end for x in feature.levels for end in (x.left, x.right)]
    first = feature.levels[0]
    raw, values = learn_feature(feature.name, pd.Series(ends), False)
    if raw.kind not in TIME_KINDS:  # whole ends do not make the values whole
        raw = Feature(feature.name, "number")
    return _Cut(raw, values.reshape(-1, 2).tolist(), (first.closed_left, first.closed_right))
