"""The one way from splits to a `Tree`: its parts are joined and numbered breadth-first."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Bundle, Flags, Floats, Ints, inlined, kernel
from treejit._jit.arrays import times_power_of_two
from treejit.model.split import Split, decimals_for
from treejit.model.topology import LEAF, breadth_first
from treejit.model.tree import NODE_ARRAYS, Tree, make_tree

_HEAVIER = 1.0 + 2.0**-40


@dataclass(frozen=True, eq=False)
class NodeArrays(Bundle):
    """The arrays of a `Tree` while they are written, in the units of whatever grew it."""

    feature: NDArray[np.int32]
    threshold: Floats
    missing_left: Flags
    saw_missing: Flags
    neighbours: Floats  # (nodes, 2)
    n_rows: NDArray[np.int32]
    weight: Floats
    scaled_impurity: Floats
    value: Floats  # (nodes, outputs x classes), or no columns if `LeafClasses` will follow
    level_start: Ints  # in the `levels` of the node's part
    n_levels: Ints


_NUMBERS = [name for name in NODE_ARRAYS if name not in ("left", "value", "decimals")]


@inlined
def is_heavier(left: float, right: float) -> bool:
    """Whether a left child outweighs its sibling by more than rounding."""
    return left > right * _HEAVIER


@kernel
def _send_missing_to_heavier(
    weight: Floats, saw_missing: Flags, missing_left: Flags, is_leaf: Flags
) -> None:
    """Where no training value was missing, missing values go to the heavier child."""
    left = 1
    for node in range(len(is_leaf) - 2):
        is_left_heavier = is_heavier(weight[left], weight[left + 1])
        was_seen = saw_missing[node]
        went_left = missing_left[node]
        missing_left[node] = (was_seen & went_left) | (is_left_heavier > was_seen)
        left = min(left + 2 * (not is_leaf[node]), len(is_leaf) - 2)


class TreePart(NamedTuple):
    """A subtree in any form. Its root is its first node, and a right child follows its sibling."""

    left: NDArray[Any]  # negative at leaves
    levels: NDArray[np.int32]
    write: Callable[[NodeArrays, Ints], None]  # its nodes, at these ids

    @classmethod
    def of_tree(cls, tree: Tree) -> Self:
        """A finished tree."""
        columns = {name: getattr(tree, name) for name in _NUMBERS}
        columns["scaled_impurity"] = tree.impurity
        columns["neighbours"] = tree.neighbours
        n_levels = np.diff(tree.level_starts)
        return cls.of_columns(tree.left, tree.value, n_levels, tree.levels, columns)

    @classmethod
    def of_columns(
        cls, left: Any, values: Floats, n_levels: Ints, levels: Any, columns: dict[str, Any]
    ) -> Self:
        """Nodes that are given as an array for each field."""
        columns = columns | {
            "n_levels": n_levels,
            "level_start": n_levels.cumsum(dtype=np.int64) - n_levels,
        }
        columns["value"] = values.reshape(len(left), -1)

        def write(arrays: NodeArrays, ids: Ints) -> None:
            for name, column in columns.items():
                getattr(arrays, name)[ids] = column

        return cls(left, levels, write)


@dataclass(eq=False)
class LinkedNode:
    """A node of a tree that Python grows. It is a leaf until it has a split and two children."""

    n_rows: int = 0
    weight: float = 0.0
    scaled_impurity: float = 0.0
    value: Floats = field(default_factory=lambda: np.zeros(1))
    split: Split = Split(0)  # noqa: RUF009
    children: list[Any] = field(default_factory=list)

    def listed(self) -> list[Any]:
        """This node and all under it, breadth-first."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def as_part(self) -> TreePart:
        """The subtree that starts here."""
        nodes = self.listed()
        splits = [node.split for node in nodes]
        is_split = [bool(node.children) for node in nodes]
        records = [vars(node) | vars(node.split) for node in nodes]
        columns = {k: np.array([x[k] for x in records]) for k in _NUMBERS if k in records[0]}
        columns["neighbours"] = np.array([split.neighbours for split in splits], np.float64)
        left = np.where(is_split, 2 * np.cumsum(is_split, dtype=np.int64) - 1, LEAF)
        n_levels = np.array([len(split.levels) for split in splits], np.int64)
        levels = np.array([entry for split in splits for entry in split.levels], np.int32)
        return TreePart.of_columns(
            left, np.array([x.value for x in nodes]), n_levels, levels, columns
        )

    def to_tree(self, impurity_exponent: int) -> Tree:
        """The same as a tree of one output."""
        return TreeBuilder((1, len(self.value)), self.as_part()).build(impurity_exponent)[0]


class TreeBuilder:
    """Joins parts into a tree. Until then, nodes are numbered through the parts, end to end."""

    def __init__(self, value_shape: tuple[int, int], top: TreePart) -> None:
        self._shape = value_shape
        self._parts = [top]
        self._starts = [0, len(top.left)]
        self._replaced = list[int]()

    def graft(self, leaf: int, part: TreePart) -> int:
        """Put a part in place of a leaf, and return the number of its root."""
        self._parts.append(part)
        self._replaced.append(leaf)
        self._starts.append(self._starts[-1] + len(part.left))
        return self._starts[-2]

    def build(
        self, impurity_exponent: int, value_exponent: int = 0, weight_unit: float = 1.0
    ) -> tuple[Tree, Ints]:
        """The tree in the user's units, and each of its nodes' numbers among the parts."""
        sources, ids, is_leaf = self._number_nodes()
        arrays = NodeArrays(
            **{name: np.empty(len(sources), NODE_ARRAYS[name]) for name in _NUMBERS},
            neighbours=np.empty((len(sources), 2)),
            value=np.empty((len(sources), math.prod(self._shape))),
            level_start=np.empty(len(sources), np.int64),
            n_levels=np.empty(len(sources), np.int64),
        )
        n_levels = 0
        for part, (start, stop) in zip(self._parts, pairwise(self._starts), strict=True):
            part.write(arrays, ids[start:stop])  # its root overwrites the leaf that it replaces
            if n_levels:
                arrays.level_start[ids[start:stop]] += n_levels
            n_levels += len(part.levels)
        _send_missing_to_heavier(arrays.weight, arrays.saw_missing, arrays.missing_left, is_leaf)
        times_power_of_two(arrays.value, value_exponent)
        finished = {
            "decimals": decimals_for(arrays.threshold, arrays.neighbours),
            "value": arrays.value.reshape(len(sources), *self._shape),
            "weight": arrays.weight * weight_unit,
        }
        levels = np.concatenate([part.levels for part in self._parts])
        subsets = arrays.level_start, arrays.n_levels, levels
        tree = make_tree(vars(arrays) | finished, is_leaf, subsets, impurity_exponent)
        return tree, sources

    def _number_nodes(self) -> tuple[Ints, Ints, Flags]:
        """By id, each node's number and whether it is a leaf; and by number, its id."""
        left = np.concatenate([part.left for part in self._parts], dtype=np.int64)
        for start, stop in pairwise(self._starts[1:]):
            left[start:stop] += start * (left[start:stop] >= 0)
        roots = self._starts[1:-1]
        left[self._replaced] = left[roots]
        sources = breadth_first(left)[0]
        ids = np.empty(len(left), np.int64)
        ids[sources] = np.arange(len(sources), dtype=np.int64)
        ids[roots] = ids[self._replaced]
        sources[ids[roots]] = roots
        return sources, ids, left[sources] < 0
