"""Matching one tree's nodes with another's, by the rows that they share.

The *overlap* of two nodes is the weight of the rows that reach both, over that of the rows that
reach either. A node's match is the node of the other tree with which it overlaps most.

No table of all pairs is made. The rows of a node are those of its larger child and a few more. So
the tree is cut into *chains* that always follow the larger child. Climbing a chain adds only the
smaller child's rows to the weight that is shared with each node of the other tree.
"""

from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, Floats, Ints, helper, kernel
from treejit.model import NO_FEATURE, Tree
from treejit.model.leaf_classes import add_to_ancestors

_LEAST_OVERLAP = 0.5  # of two nodes that match
_ROWS, _WEIGHT = range(2)  # the columns of `_FilledTree.sizes`


class _FilledTree(NamedTuple):
    """A tree's shape, and how much of some table reaches each node."""

    left: Ints
    parent: Ints
    sizes: Floats  # (nodes, 2)


def _filled(tree: Tree, leaves: Ints, weights: Floats) -> _FilledTree:
    """Count and weigh the rows at each node, given their leaves."""
    n_rows = np.bincount(leaves, minlength=tree.node_count)
    weight = np.bincount(leaves, weights, minlength=tree.node_count)
    sizes = np.column_stack([n_rows, weight]).astype(np.float64)
    parent = tree.parent.copy()
    add_to_ancestors(parent, sizes)
    return _FilledTree(tree.left.astype(np.int64), parent, sizes)


@helper
def _best_match(weight: float, other: _FilledTree, shared: Floats, stack: Ints) -> int:
    """Return the match of a node of this `weight`, or NONE. Of equals, the lowest id wins.

    `shared` is the weight that the node shares with each node of the other tree. Only a node that
    shares half of the weight can match, and such nodes lie on a path or two from the root.
    """
    best = NONE
    best_overlap = _LEAST_OVERLAP
    least_shared = 0.99 * _LEAST_OVERLAP * weight  # with room for rounding
    stack[0] = 0
    n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        node = stack[n_waiting]
        overlap = shared[node] / (weight + other.sizes[node, _WEIGHT] - shared[node])
        wins_tie = overlap == best_overlap and (best == NONE or node < best)
        if overlap > best_overlap or wins_tie:
            best = node
            best_overlap = overlap
        left = other.left[node]
        if left >= 0:
            for child in range(left, left + 2):
                if shared[child] > least_shared:
                    stack[n_waiting] = child
                    n_waiting += 1
    return best


@helper
def _larger_child(tree: _FilledTree, node: int) -> int:
    """Return the child with more rows, or the left one if they have as many."""
    left = tree.left[node]
    if tree.sizes[left + 1, _ROWS] > tree.sizes[left, _ROWS]:
        return left + 1
    return left


@kernel
def _match(
    tree: _FilledTree,
    other: _FilledTree,
    starts: Ints,
    other_leaves: Ints,
    weights: Floats,
    shared: Floats,
    stack: Ints,
    matches: Ints,
) -> None:
    """Write the match of each split of `tree`.

    `other_leaves` and `weights` list the rows so that each node's are one run, from its entry in
    `starts`. `shared` starts as zeros.
    """
    for top in range(len(starts)):
        is_inside_chain = top > 0 and _larger_child(tree, tree.parent[top]) == top
        if tree.left[top] < 0 or is_inside_chain:
            continue
        node = top
        while tree.left[node] >= 0:
            node = _larger_child(tree, node)

        # Climb from the chain's leaf. `joining` has the rows of `node` that are not yet counted.
        joining = node
        while True:
            start = starts[joining]
            for row in range(start, start + int(tree.sizes[joining, _ROWS])):
                ancestor = other_leaves[row]
                while ancestor >= 0:
                    shared[ancestor] += weights[row]
                    ancestor = other.parent[ancestor]
            if tree.left[node] >= 0 and tree.sizes[node, _ROWS] > 0:
                matches[node] = _best_match(tree.sizes[node, _WEIGHT], other, shared, stack)
            if node == top:
                break
            joining = node + 1 if node % 2 == 1 else node - 1  # the sibling
            node = tree.parent[node]

        # Clear just the entries that this chain has touched.
        start = starts[top]
        for row in range(start, start + int(tree.sizes[top, _ROWS])):
            ancestor = other_leaves[row]
            while ancestor >= 0 and shared[ancestor] != 0.0:
                shared[ancestor] = 0.0
                ancestor = other.parent[ancestor]


def match_nodes(
    tree: Tree, leaves: Ints, other: Tree, other_leaves: Ints, weights: Floats
) -> tuple[Ints, Floats]:
    """Return, for each split of `tree`, the feature and threshold of its match in `other`.

    `leaves` and `other_leaves` are where the same rows end in the two trees. The feature is
    NO_FEATURE if there is no match, or if the match is a leaf.
    """
    filled = _filled(tree, leaves, weights)
    other_filled = _filled(other, other_leaves, weights)
    starts = tree.row_starts(filled.sizes[:, _ROWS])
    order = np.argsort(starts[leaves])
    sorted_leaves = other_leaves[order].astype(np.int64)
    shared = np.zeros(other.node_count)
    stack = np.empty(other.node_count + 1, np.int64)
    matches = np.full(tree.node_count, NONE, np.int64)
    _match(filled, other_filled, starts, sorted_leaves, weights[order], shared, stack, matches)
    matches = matches[tree.split_nodes]
    features = np.where(matches < 0, NO_FEATURE, other.feature[matches])
    return features, other.threshold[matches]
