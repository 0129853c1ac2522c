"""How the nodes of a tree hang together: children, parents, depths and paths."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints, inlined, kernel
from treejit._jit.arrays import read_only
from treejit.model.leaf_classes import add_to_ancestors

LEAF = -1


class Topology:
    """All that follows from each node's left child, in a tree that is numbered breadth-first."""

    left: NDArray[np.int32]

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.left)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self.left) + 1) // 2

    @property
    def max_depth(self) -> int:
        """The depth of the deepest leaf. The root's depth is 0."""
        return int(self.depth[-1])

    @cached_property
    def right(self) -> NDArray[np.int32]:
        """Each node's right child, which follows the left one; -1 at a leaf."""
        return read_only(np.where(self.left == LEAF, self.left, self.left + 1))

    @property
    def split_nodes(self) -> Ints:
        """The ids of the nodes that split. Their children, in turn, are nodes 1, 2, 3, ..."""
        return np.flatnonzero(self.left != LEAF)

    @property
    def leaf_nodes(self) -> Ints:
        """The ids of the leaves."""
        return np.flatnonzero(self.left == LEAF)

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent; -1 at the root."""
        return read_only(np.concatenate([[-1], self.split_nodes.repeat(2)]))

    @cached_property
    def depth(self) -> Ints:
        """Each node's distance from the root."""
        _, depths = breadth_first(self.left)
        return read_only(depths.copy())

    def checked_node(self, node: Any) -> int:
        """Check a node id from the user, and return it as an int."""
        is_whole = isinstance(node, int | np.integer) and not isinstance(node, bool)
        if not is_whole or not 0 <= node < self.node_count:
            shown = repr(node) if np.ndim(node) == 0 else f"a {type(node).__name__}"
            raise ValueError(f"Node ids run from 0 to {self.node_count - 1}; {shown} is not one.")
        return int(node)

    def path_to(self, node: int) -> list[int]:
        """The nodes from the root down to `node`."""
        path = [int(node)]
        while path[-1] != 0:
            path.append(int(self.parent[path[-1]]))
        return path[::-1]

    def below(self, node: int) -> Ints:
        """The ids of a node and of all the nodes under it."""
        nodes, _ = breadth_first(self.left, node)
        return nodes

    def are_below(self, leaves: Ints, node: int) -> NDArray[np.bool_]:
        """Flag the `leaves` that are `node` or lie under it."""
        is_below = np.zeros(self.node_count, np.bool_)
        is_below[self.below(node)] = True
        return is_below.take(leaves)

    def sums_below(self, amounts: NDArray[Any]) -> Floats:
        """Each node's amount, plus the amounts of all the nodes under it."""
        sums = np.array(amounts, np.float64, order="C")
        add_to_ancestors(self.parent.copy(), sums.reshape(self.node_count, -1))
        return sums

    def least_above(self, amounts: Floats) -> Floats:
        """The least amount on the path from the root to each node."""
        least = np.array(amounts, np.float64, order="C")
        _cap_by_ancestors(self.parent.copy(), least)
        return least


def breadth_first(left: NDArray[Any], root: int = 0) -> tuple[Ints, Ints]:
    """The nodes that `root` leads to, level by level, and their depths. Siblings are adjacent."""
    order, depth = np.empty((2, len(left) + 2), np.int64)  # the kernel writes two past the end
    order[0] = root
    n_nodes = _number_breadth_first(np.array(left, np.int64), order, depth)
    return order[:n_nodes], depth[:n_nodes]


@kernel
def _number_breadth_first(left: Ints, order: Ints, depth: Ints) -> int:
    """Run `list_breadth_first` for a caller in Python."""
    return list_breadth_first(left, order, depth)


@inlined
def list_breadth_first(left: Ints, order: Ints, depth: Ints) -> int:
    """List the nodes under `order[0]`, level by level, with their depths. Return their number.

    A right child follows its sibling, both in `left` and in `order`. A negative `left` is a leaf.
    """
    depth[0] = 0
    n_done = 0
    n_listed = 1
    while n_done < n_listed:
        child = left[np.uint64(order[n_done])]
        child_depth = depth[n_done] + 1
        # Whether a node is a leaf is unpredictable. So two children are always written, but they
        # are counted only for a split, and otherwise the next pair overwrites them.
        place = np.uint64(n_listed)
        order[place] = child
        order[place + np.uint64(1)] = child + 1
        depth[place] = child_depth
        depth[place + np.uint64(1)] = child_depth
        n_listed += 2 * (child >= 0)
        n_done += 1
    return n_listed


@kernel
def _cap_by_ancestors(parent: Ints, values: Floats) -> None:
    """Lower each node's value to the least on its path from the root."""
    for node in range(1, len(parent)):
        values[node] = min(values[node], values[parent[node]])
