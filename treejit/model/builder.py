"""The one way from splits to a `Tree`.

A tree may be grown in *parts*, such as one subtree for each thread. A `TreeBuilder` starts from the
top part, and grafts each further part in place of a leaf. Until the tree is built, a node is known
by its *number*: its place when the parts are laid end to end. Building gives each node its *id*,
which is its place breadth-first, and has each part write its nodes at their ids.

The top part may hold a batch of trees, whose roots are its first nodes. Ids then run through the
trees in turn, and each finished tree's arrays are views of the batch's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Flags, Floats, Ints, inlined, kernel
from treejit._jit.arrays import times_power_of_two
from treejit.model.node_arrays import NODE_ARRAYS, tree_fields
from treejit.model.split import Split, decimals_for
from treejit.model.topology import LEAF, list_breadth_first
from treejit.model.tree import Tree

_HEAVIER = 1.0 + 2.0**-40  # weights in a smaller ratio than this differ only by rounding


class NodeArrays(NamedTuple):
    """The arrays of a `Tree` while they are written, in the units of whatever grew it."""

    feature: NDArray[np.int32]
    threshold: Floats
    missing_left: Flags
    saw_missing: Flags
    unlisted_left: Flags
    neighbours: Floats  # (nodes, 2)
    n_rows: NDArray[np.int32]
    weight: Floats
    scaled_impurity: Floats
    value: Floats  # (nodes, outputs x classes), or no columns if `LeafClasses` will follow
    level_start: Ints  # in the `levels` of the node's part
    n_levels: Ints

    @classmethod
    def empty(cls, n_nodes: int, value_shape: tuple[int, int]) -> Self:
        """Return unwritten arrays for some nodes, whose values are shaped (outputs, classes)."""
        return cls(
            **{name: np.empty(n_nodes, NODE_ARRAYS[name]) for name in _SCALAR_FIELDS},
            neighbours=np.empty((n_nodes, 2)),
            value=np.empty((n_nodes, math.prod(value_shape))),
            level_start=np.empty(n_nodes, np.int64),
            n_levels=np.empty(n_nodes, np.int64),
        )


#: The arrays of a `Tree` that the parts write as they are, with one number for each node.
_SCALAR_FIELDS = [name for name in NODE_ARRAYS if name not in ("left", "value", "decimals")]


@inlined
def is_heavier(left: float, right: float) -> bool:
    """Whether a left child outweighs its sibling by more than rounding."""
    return left > right * _HEAVIER


@kernel
def _finish_splits(
    is_leaf: Flags,
    tree_starts: Ints,
    threshold: Floats,
    neighbours: Floats,
    weight: Floats,
    saw_missing: Flags,
    keeps_gap_sides: bool,
    missing_left: Flags,
    decimals: NDArray[np.int16],
) -> None:
    """Write each split's `decimals`, and send to the heavier child the gaps that it never met."""
    for tree in range(len(tree_starts) - 1):
        left = tree_starts[tree] + 1
        for node in range(np.uint64(tree_starts[tree]), np.uint64(tree_starts[tree + 1])):
            if is_leaf[node]:
                continue
            decimals[node] = decimals_for(threshold[node], neighbours[node, 0], neighbours[node, 1])
            if not keeps_gap_sides:
                is_left_heavier = is_heavier(weight[left], weight[left + 1])
                missing_left[node] = missing_left[node] if saw_missing[node] else is_left_heavier
            left += 2


class _Order(NamedTuple):
    """The nodes of some trees in their final order: tree by tree, and breadth-first in each."""

    numbers: Ints  # by id
    ids: Ints  # by number
    is_leaf: Flags  # by id
    tree_starts: Ints  # the id of each root, and last the number of nodes


@kernel
def _order_nodes(left: Ints, depths: Ints, order: _Order) -> None:
    """Fill in an order, for trees whose roots are the first nodes. `depths` is scratch space."""
    n_listed = 0
    for tree in range(len(order.tree_starts) - 1):
        order.numbers[n_listed] = tree
        n_listed += list_breadth_first(left, order.numbers[n_listed:], depths)
        order.tree_starts[tree + 1] = n_listed
    for node in range(n_listed):
        number = np.uint64(order.numbers[node])
        order.ids[number] = node
        order.is_leaf[node] = left[number] < 0


class TreePart(NamedTuple):
    """A subtree in any form. Its root is its first node, and a right child follows its sibling."""

    left: NDArray[Any]  # negative at leaves
    levels: NDArray[np.int32]
    write: Callable[[NodeArrays, Ints], None]  # writes the part's nodes at the given ids

    @classmethod
    def of_tree(cls, tree: Tree) -> Self:
        """A finished tree as a part of another."""
        columns = {name: getattr(tree, name) for name in _SCALAR_FIELDS}
        columns["scaled_impurity"] = tree.impurity
        columns["neighbours"] = tree.neighbours
        n_levels = np.diff(tree.level_starts)
        return cls.of_columns(tree.left, tree.value, n_levels, tree.levels, columns)

    @classmethod
    def of_columns(
        cls, left: Any, values: Floats, n_levels: Ints, levels: Any, columns: dict[str, Any]
    ) -> Self:
        """A part whose nodes are given as one array for each field of `NodeArrays`."""
        columns = columns | {
            "n_levels": n_levels,
            "level_start": n_levels.cumsum(dtype=np.int64) - n_levels,
            "value": values.reshape(len(left), -1),
        }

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
        """List the node and all the nodes under it, breadth-first."""
        nodes = [self]
        for node in nodes:  # the list grows as it is read
            nodes += node.children
        return nodes

    def as_part(self) -> TreePart:
        """The subtree under this node, as a part for a `TreeBuilder`."""
        nodes = self.listed()
        splits = [node.split for node in nodes]
        columns = {}
        for name in ("n_rows", "weight", "scaled_impurity"):
            columns[name] = np.array([getattr(node, name) for node in nodes])
        for name in ("feature", "threshold", "missing_left", "saw_missing", "unlisted_left"):
            columns[name] = np.array([getattr(split, name) for split in splits])
        columns["neighbours"] = np.array([split.neighbours for split in splits], np.float64)

        # Breadth-first, the children of the k-th split are nodes 2k - 1 and 2k.
        is_split = [bool(node.children) for node in nodes]
        left = np.where(is_split, 2 * np.cumsum(is_split, dtype=np.int64) - 1, LEAF)
        values = np.array([node.value for node in nodes])
        n_levels = np.array([len(split.levels) for split in splits], np.int64)
        levels = np.array([entry for split in splits for entry in split.levels], np.int32)
        return TreePart.of_columns(left, values, n_levels, levels, columns)

    def to_tree(self, impurity_exponent: int) -> Tree:
        """The subtree under this node, as a finished tree of one output."""
        builder = TreeBuilder((1, len(self.value)), self.as_part())
        [(tree, _)] = builder.build(impurity_exponent)
        return tree


class TreeBuilder:
    """Joins parts into a tree. Until then, nodes are numbered through the parts, end to end."""

    def __init__(self, value_shape: tuple[int, int], top: TreePart, n_trees: int = 1) -> None:
        self._n_trees = n_trees
        self._value_shape = value_shape  # (outputs, classes)
        self._parts = [top]
        self._starts = [0, len(top.left)]  # the number of each part's root, and then the total
        self._replaced_leaves: list[int] = []  # one for each part after the top

    def graft(self, leaf: int, part: TreePart) -> int:
        """Put a part in place of the leaf with this number, and return the number of its root."""
        root = self._starts[-1]
        self._parts.append(part)
        self._replaced_leaves.append(leaf)
        self._starts.append(root + len(part.left))
        return root

    def build(
        self,
        impurity_exponent: int,
        value_exponent: int = 0,
        weight_unit: float = 1.0,
        keeps_gap_sides: bool = False,
    ) -> list[tuple[Tree, Ints]]:
        """Each tree in the user's units, and the number that each of its nodes had in the parts.

        Unless `keeps_gap_sides`, a split that met no missing value sends any to the heavier child.
        """
        numbers, ids, is_leaf, tree_starts = self._assign_ids()
        n_nodes = len(numbers)
        arrays = self._write_parts(ids, n_nodes)
        decimals = np.zeros(n_nodes, np.int16)
        _finish_splits(
            is_leaf,
            tree_starts,
            arrays.threshold,
            arrays.neighbours,
            arrays.weight,
            arrays.saw_missing,
            keeps_gap_sides,
            arrays.missing_left,
            decimals,
        )
        times_power_of_two(arrays.value, value_exponent)
        if weight_unit != 1.0:
            arrays.weight[:] *= weight_unit
        finished = arrays._asdict() | {
            "decimals": decimals,
            "value": arrays.value.reshape(n_nodes, *self._value_shape),
        }
        levels = np.concatenate([part.levels for part in self._parts])
        subsets = (arrays.level_start, arrays.n_levels, levels)
        fields = tree_fields(finished, is_leaf, tree_starts, subsets)
        built = []
        for start, stop in pairwise(tree_starts.tolist()):
            own_fields = fields if self._n_trees == 1 else _fields_between(fields, start, stop)
            tree = Tree(**own_fields, impurity_exponent=impurity_exponent)
            built.append((tree, numbers[start:stop]))
        return built

    def _assign_ids(self) -> _Order:
        """Put the nodes in their final order."""
        # Each part counts its children from its root. Count them through all the parts.
        left = np.concatenate([part.left for part in self._parts], dtype=np.int64)
        for start, stop in pairwise(self._starts[1:]):
            part_left = left[start:stop]
            part_left += np.where(part_left >= 0, start, 0)

        # A replaced leaf stands in for the grafted root, and so stays next to its sibling.
        roots = self._starts[1:-1]
        if roots:
            left[self._replaced_leaves] = left[roots]
        n_nodes = len(left) - len(roots)
        size = len(left) + 2  # two entries are written past the end
        numbers, ids, depths = np.empty((3, size), np.int64)
        is_leaf = np.empty(n_nodes, np.bool_)
        order = _Order(numbers, ids, is_leaf, np.zeros(self._n_trees + 1, np.int64))
        _order_nodes(left, depths, order)

        # Each grafted root then takes the id of its stand-in.
        if roots:
            ids[roots] = ids[self._replaced_leaves]
            numbers[ids[roots]] = roots
        return order._replace(numbers=numbers[:n_nodes])

    def _write_parts(self, ids: Ints, n_nodes: int) -> NodeArrays:
        """New arrays, in which every part has written its nodes."""
        arrays = NodeArrays.empty(n_nodes, self._value_shape)
        n_earlier_levels = 0
        for part, (start, stop) in zip(self._parts, pairwise(self._starts), strict=True):
            part_ids = ids[start:stop]
            part.write(arrays, part_ids)  # the part's root overwrites the leaf that it replaces
            if n_earlier_levels:
                arrays.level_start[part_ids] += n_earlier_levels
            n_earlier_levels += len(part.levels)
        return arrays


def _fields_between(fields: dict[str, Any], start: int, stop: int) -> dict[str, Any]:
    """Return one tree's share of a batch's `tree_fields`, given the range of the tree's ids."""
    own = {name: array[start:stop] for name, array in fields.items()}
    level_starts = fields["level_starts"][start : stop + 1]
    own["levels"] = fields["levels"][level_starts[0] : level_starts[-1]]
    own["level_starts"] = level_starts - level_starts[0] if level_starts[0] else level_starts
    return own
