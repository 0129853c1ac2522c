"""What a row must satisfy to reach a node. All text, pictures and exports are written from this."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from treejit.data import Feature, Schema
from treejit.data.cells import LEVEL_KINDS
from treejit.model.topology import LEAF
from treejit.model.tree import Tree


class Bound(NamedTuple):
    """A threshold, and the decimal places that it takes to tell its neighbours apart."""

    value: float
    decimals: int


@dataclass(frozen=True)
class Condition:
    """A set of one feature's values.

    Numbers and times satisfy it if ``low < value <= high``, where None is no limit. Levels satisfy
    it if their codes are in `codes`; but when it takes missing values, which unseen levels follow,
    `codes` lists the levels that do *not*.
    """

    position: int
    feature: Feature
    takes_missing: bool
    saw_missing: bool  # whether training rows decided `takes_missing`
    low: Bound | None = None
    high: Bound | None = None
    codes: frozenset[int] | None = None
    #: For one step of a path: the codes of the levels that get as far as its parent.
    reaching: frozenset[int] | None = None
    _texts: dict[object, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def possible(self) -> Collection[int]:
        """The codes that it chooses among."""
        return range(len(self.feature.levels)) if self.reaching is None else self.reaching

    @property
    def takes_all_present(self) -> bool:
        """Whether it means 'is not missing'."""
        if self.codes is not None:
            return len(self.codes) == (0 if self.takes_missing else len(self.possible))
        return self.low is None and self.high is None

    @property
    def takes_none_present(self) -> bool:
        """Whether it means 'is missing'."""
        if self.codes is not None:
            return len(self.codes) == (len(self.possible) if self.takes_missing else 0)
        return self.low is not None and self.low.value == np.inf

    @property
    def levels(self) -> list[object]:
        """The levels that `codes` stand for, in order."""
        return [self.feature.levels[code] for code in sorted(self.codes or ())]

    def holds(self, value: float) -> bool:
        """Whether a value in the tree's units satisfies it."""
        if value != value:
            return self.takes_missing
        if self.codes is not None:
            return (int(value) in self.codes) != self.takes_missing
        is_above = self.low is None or value > self.low.value
        return is_above and (self.high is None or value <= self.high.value)

    def written_by(self, writer: Callable[["Condition"], str]) -> str:
        """The writer's text, made once: many leaves' rules share each condition."""
        if writer not in self._texts:
            self._texts[writer] = writer(self)
        return self._texts[writer]

    def __and__(self, later: "Condition") -> "Condition":
        codes = None
        if self.codes is not None and later.codes is not None:
            if self.takes_missing == later.takes_missing:
                codes = self.codes | later.codes if self.takes_missing else self.codes & later.codes
            else:
                codes = later.codes - self.codes if self.takes_missing else self.codes - later.codes
        return Condition(
            self.position,
            self.feature,
            self.takes_missing and later.takes_missing,
            self.saw_missing or later.saw_missing,
            max(filter(None, (self.low, later.low)), default=None),
            min(filter(None, (self.high, later.high)), default=None),
            codes,
        )


def condition_into(tree: Tree, schema: Schema, node: int) -> Condition:
    """What sends a row from `node`'s parent to `node`."""
    parent = int(tree.parent[node])
    is_left = node % 2 == 1
    position = int(tree.feature[parent])
    threshold = float(tree.threshold[parent])
    feature = schema.features[position]
    missing_left = bool(tree.missing_left[parent])
    shared = position, feature, missing_left == is_left, bool(tree.saw_missing[parent])
    if feature.kind in LEVEL_KINDS:  # both children list the levels that part from missing values
        if feature.kind == "ordered":
            every: Any = np.arange(len(feature.levels), dtype=np.int64)
            left = every[every <= threshold]
            right = every[every > threshold]
        else:
            left, right = tree.level_sides(parent)
        return Condition(*shared, codes=frozenset((right if missing_left else left).tolist()))
    bound = Bound(threshold, int(tree.decimals[parent]))
    if is_left:
        return Condition(*shared, high=None if threshold == np.inf else bound)
    return Condition(*shared, low=bound)


class Steps:
    """The conditions into a tree's nodes, as a reader who came down from the root needs them.

    They name no level that an earlier split has already sent elsewhere.
    """

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self._tree = tree
        self._schema = schema
        #: By node: the levels that reach it, of the feature that its parent splits.
        self._reaching: dict[int, frozenset[int]] = {}

    def into(self, node: int) -> Condition:
        """What sends a row from `node`'s parent to `node`."""
        return self.at(int(self._tree.parent[node]), condition_into(self._tree, self._schema, node))

    def at(self, node: int, condition: Condition) -> Condition:
        """A condition on the rows that reach a node."""
        if condition.codes is None:
            return condition
        tree = self._tree
        steps = []
        levels = None
        while node and levels is None:
            if tree.feature[parent := int(tree.parent[node])] == condition.position:
                levels = self._reaching.get(node)
                steps += [node] * (levels is None)
            node = parent
        if levels is None and not steps:
            return condition
        levels = frozenset(condition.possible) if levels is None else levels
        for step in reversed(steps):
            earlier = condition_into(tree, self._schema, step)
            codes = earlier.codes or frozenset()
            levels = levels - codes if earlier.takes_missing else levels & codes
            self._reaching[step] = levels
        return replace(condition, codes=condition.codes & levels, reaching=levels, _texts={})


class Branching(NamedTuple):
    """A split as a test and its three ways on, for exports that walk the tree."""

    position: int
    threshold: float  # the test is ``value <= threshold``, for an ordered level's code too
    codes: list[int] | None  # unless it is ``code in codes``
    if_true: int
    if_false: int
    if_missing: int


def branchings(tree: Tree, schema: Schema) -> dict[int, Branching]:
    """Each inner node's split."""
    found = {}
    for node, left in zip(tree.split_nodes.tolist(), range(1, tree.node_count, 2), strict=True):
        position = int(tree.feature[node])
        missing_left = bool(tree.missing_left[node])
        missing, other = (left, left + 1) if missing_left else (left + 1, left)
        if schema.features[position].kind == "category":
            codes = tree.level_sides(node)[missing_left].tolist()
            found[node] = Branching(position, 0.0, codes, other, missing, missing)
        else:
            threshold = float(tree.threshold[node])
            found[node] = Branching(position, threshold, None, left, left + 1, missing)
    return found


#: All that a row satisfies on its way to a node: one merged condition for each feature's position.
Rule = dict[int, Condition]


def extended(rule: Rule, step: Condition) -> Rule:
    """A node's rule, from its parent's and the condition between them."""
    earlier = rule.get(step.position)
    return {**rule, step.position: earlier & step if earlier else step}


def rule_of(tree: Tree, schema: Schema, node: int) -> Rule:
    """The rule of one node."""
    rule: Rule = {}
    for step in tree.path_to(node)[1:]:
        rule = extended(rule, condition_into(tree, schema, step))
    return rule


def leaf_rules(tree: Tree, schema: Schema) -> Iterator[tuple[int, Rule]]:
    """Every leaf and its rule, from left to right."""
    stack: list[tuple[int, Rule]] = [(0, {})]
    while stack:
        node, rule = stack.pop()
        left = int(tree.left[node])
        if left == LEAF:
            yield node, rule
        else:
            for child in (left + 1, left):
                stack.append((child, extended(rule, condition_into(tree, schema, child))))
