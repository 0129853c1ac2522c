"""What a row must satisfy to reach a node. All text, pictures and exports are written from this.

Each edge of a tree is a `Condition` on one feature. The conditions along a path, merged feature by
feature, are the node's `Rule`.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from treejit.data import Feature, Schema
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
    it if their codes are in `codes`; but when it takes the levels that `fit` did not see, `codes`
    lists the levels that do *not*. Ordered and scored levels have bounds as well as `codes`.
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
    takes_unseen: bool = False
    _texts: dict[object, str] = field(default_factory=dict, compare=False, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled picture's condition. Before format 3, unseen levels were missing."""
        vars(self).update({"takes_unseen": state["takes_missing"]} | state)

    @property
    def possible(self) -> Collection[int]:
        """The codes of the levels that the condition chooses among."""
        return range(len(self.feature.levels)) if self.reaching is None else self.reaching

    @property
    def takes_all_present(self) -> bool:
        """Whether every value that is not missing satisfies the condition."""
        if self.codes is None:
            return self.low is None and self.high is None
        if self.takes_unseen:
            return not self.codes
        return len(self.codes) == len(self.possible)

    @property
    def takes_none_present(self) -> bool:
        """Whether only a missing value can satisfy the condition."""
        if self.codes is None:
            return self.low is not None and self.low.value == np.inf
        if self.takes_unseen:
            return self.takes_missing and len(self.codes) == len(self.possible)
        return self.takes_missing and not self.codes

    @property
    def levels(self) -> list[object]:
        """The levels that `codes` stand for, in order."""
        return [self.feature.levels[code] for code in sorted(self.codes or ())]

    def holds(self, value: float) -> bool:
        """Whether a value in the tree's units satisfies the condition."""
        if value != value:
            return self.takes_missing
        if self.codes is not None and not self.feature.has_level_values:
            is_listed = int(value) in self.codes
            return not is_listed if self.takes_unseen else is_listed
        is_above = self.low is None or value > self.low.value
        is_below = self.high is None or value <= self.high.value
        return is_above and is_below

    def written_by(self, writer: Callable[["Condition"], str]) -> str:
        """The writer's text, made once: many leaves' rules share each condition."""
        if writer not in self._texts:
            self._texts[writer] = writer(self)
        return self._texts[writer]

    def __and__(self, later: "Condition") -> "Condition":
        """The condition that a value satisfies both of two conditions on one feature."""
        return Condition(
            self.position,
            self.feature,
            takes_missing=self.takes_missing and later.takes_missing,
            saw_missing=self.saw_missing or later.saw_missing,
            low=_tighter(max, self.low, later.low),
            high=_tighter(min, self.high, later.high),
            codes=_codes_of_both(self, later),
            takes_unseen=self.takes_unseen and later.takes_unseen,
        )


def _tighter(
    choose: Callable[[Bound, Bound], Bound], first: Bound | None, second: Bound | None
) -> Bound | None:
    """One of two bounds, by `min` or `max`. None is no limit."""
    if first is None or second is None:
        return first or second
    return choose(first, second)


def _codes_of_both(first: Condition, second: Condition) -> frozenset[int] | None:
    """The `codes` of `first & second`. A condition that takes unseen levels lists exclusions."""
    if first.codes is None or second.codes is None:
        return None
    if first.takes_unseen and second.takes_unseen:
        return first.codes | second.codes
    if first.takes_unseen:
        return second.codes - first.codes
    if second.takes_unseen:
        return first.codes - second.codes
    return first.codes & second.codes


def listed_levels(tree: Tree, feature: Feature, node: int) -> tuple[list[int], bool]:
    """The codes that a split parts from the unseen levels, and whether the unseen go left."""
    split = tree.split_at(node)
    unseen_left = bool(split.goes_left(np.array([feature.unseen_or_missing]))[0])
    if split.levels and split.unlisted_left == unseen_left:  # so only the node's own levels differ
        return [entry >> 1 for entry in split.levels if entry & 1 != unseen_left], unseen_left
    goes_left = split.goes_left(feature.level_values)
    return np.flatnonzero(goes_left != unseen_left).tolist(), unseen_left


def condition_into(tree: Tree, schema: Schema, node: int) -> Condition:
    """The condition that sends a row from `node`'s parent to `node`."""
    parent = int(tree.parent[node])
    is_left = node % 2 == 1
    position = int(tree.feature[parent])
    threshold = float(tree.threshold[parent])
    feature = schema.features[position]
    missing_left = bool(tree.missing_left[parent])
    takes_missing = missing_left == is_left
    saw_missing = bool(tree.saw_missing[parent])
    low = None
    high = None
    codes = None
    takes_unseen = False
    if feature.levels:
        listed, unseen_left = listed_levels(tree, feature, parent)  # the same for both children
        codes = frozenset(listed)
        takes_unseen = unseen_left == is_left
    if not feature.reading.splits_by_subset:
        bound = Bound(threshold, int(tree.decimals[parent]))
        if not is_left:
            low = bound
        elif threshold != np.inf:
            high = bound
    return Condition(
        position, feature, takes_missing, saw_missing, low, high, codes, takes_unseen=takes_unseen
    )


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
        """The condition that sends a row from `node`'s parent to `node`."""
        parent = int(self._tree.parent[node])
        return self.at(parent, condition_into(self._tree, self._schema, node))

    def at(self, node: int, condition: Condition) -> Condition:
        """Narrow a condition to the levels that can reach a node."""
        if condition.codes is None:
            return condition
        levels = self._levels_reaching(node, condition)
        if levels is None:
            return condition
        return replace(condition, codes=condition.codes & levels, reaching=levels, _texts={})

    def _levels_reaching(self, node: int, condition: Condition) -> frozenset[int] | None:
        """The levels of the condition's feature that reach a node; None if no split uses it."""
        # Climb through the splits on the feature, as far as one whose levels are known.
        tree = self._tree
        unknown_steps = []
        levels = None
        while node != 0 and levels is None:
            parent = int(tree.parent[node])
            if tree.feature[parent] == condition.position:
                levels = self._reaching.get(node)
                if levels is None:
                    unknown_steps.append(node)
            node = parent
        if levels is None:
            if not unknown_steps:
                return None
            levels = frozenset(condition.possible)

        # Come down again, and drop the levels that each split sends elsewhere.
        for step in reversed(unknown_steps):
            earlier = condition_into(tree, self._schema, step)
            codes = earlier.codes or frozenset()
            levels = levels - codes if earlier.takes_unseen else levels & codes
            self._reaching[step] = levels
        return levels


class Branching(NamedTuple):
    """A split as a test and its three ways on, for exports that walk the tree."""

    position: int
    threshold: float  # the test is ``value <= threshold``, for `Feature.level_values` too
    codes: list[int] | None  # unless it is ``code in codes``, which no unseen level is
    if_true: int
    if_false: int
    if_missing: int


def branchings(tree: Tree, schema: Schema) -> dict[int, Branching]:
    """Each inner node's split."""
    by_node = {}
    for node, left in zip(tree.split_nodes.tolist(), range(1, tree.node_count, 2), strict=True):
        right = left + 1
        position = int(tree.feature[node])
        missing_left = bool(tree.missing_left[node])
        if_missing = left if missing_left else right
        feature = schema.features[position]
        if not feature.reading.splits_by_subset:
            threshold = float(tree.threshold[node])
            by_node[node] = Branching(position, threshold, None, left, right, if_missing)
            continue
        listed, unseen_left = listed_levels(tree, feature, node)
        if unseen_left:
            by_node[node] = Branching(position, 0.0, listed, right, left, if_missing)
        else:
            by_node[node] = Branching(position, 0.0, listed, left, right, if_missing)
    return by_node


#: All that a row satisfies on its way to a node: one merged condition for each feature's position.
Rule = dict[int, Condition]


def extended(rule: Rule, step: Condition) -> Rule:
    """A node's rule, from its parent's and the condition between them."""
    earlier = rule.get(step.position)
    merged = step if earlier is None else earlier & step
    return {**rule, step.position: merged}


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
            for child in (left + 1, left):  # the left child is popped first
                stack.append((child, extended(rule, condition_into(tree, schema, child))))
