"""Matching one tree's nodes with another's, by the rows that they share.

The rows of a node are those of its larger child and a few more. So the weight that it shares with
each node of the other tree is carried up from that child, and no table of all pairs is made.
"""

from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, Floats, Ints, helper, kernel
from treejit.model import NO_FEATURE, Tree
from treejit.model.leaf_classes import add_to_ancestors

#: Two nodes are counterparts if they share at least this much of the rows that reach either.
_LEAST_OVERLAP = 0.5


class _Nodes(NamedTuple):
    left: Ints
    parent: Ints
    sizes: Floats  # by node: the number and the weight of its rows


def _nodes_of(tree: Tree, leaves: Ints, weights: Floats) -> _Nodes:
    sums = [np.bincount(leaves, w, tree.node_count) for w in (None, weights)]
    nodes = _Nodes(tree.left.astype(np.int64), tree.parent.copy(), np.column_stack(sums))
    add_to_ancestors(nodes.parent, nodes.sizes)
    return nodes


@helper
def _best_match(weight: float, other: _Nodes, shared: Floats, stack: Ints) -> int:
    """Only a node that has half of the weight can match, and those lie on a path or two."""
    best = NONE
    most = _LEAST_OVERLAP
    n_open = 1
    stack[0] = 0
    while n_open:
        node = stack[n_open - 1]
        n_open = n_open - 1
        overlap = shared[node] / (weight + other.sizes[node, 1] - shared[node])
        if overlap > most or (overlap == most and (best == NONE or node < best)):
            best = node
            most = overlap
        for child in range(other.left[node], other.left[node] + 2 * (other.left[node] >= 0)):
            stack[n_open] = child
            n_open += shared[child] > 0.99 * _LEAST_OVERLAP * weight
    return best


@helper
def _heavier_child(own: _Nodes, node: int) -> int:
    return own.left[node] + (own.sizes[own.left[node] + 1, 0] > own.sizes[own.left[node], 0])


@kernel
def _match(
    own: _Nodes,
    other: _Nodes,
    starts: Ints,
    rows: tuple[Ints, Floats],
    scratch: tuple[Floats, Ints],
    matches: Ints,
) -> None:
    """`rows` has each row's other leaf and its weight, in the order of `starts`."""
    (other_leaves, weights) = rows
    (shared, stack) = scratch
    for top in range(len(starts)):
        if own.left[top] < 0 or (top and _heavier_child(own, own.parent[top]) == top):
            continue
        node = top
        while own.left[node] >= 0:
            node = _heavier_child(own, node)
        added = node
        while True:
            for row in range(starts[added], starts[added] + int(own.sizes[added, 0])):
                above = other_leaves[row]
                while above >= 0:
                    shared[above] += weights[row]
                    above = other.parent[above]
            if own.left[node] >= 0 and own.sizes[node, 0]:
                matches[node] = _best_match(own.sizes[node, 1], other, shared, stack)
            if node == top:
                break
            added = (node - 1 ^ 1) + 1
            node = own.parent[node]
        for above in other_leaves[starts[top] : starts[top] + int(own.sizes[top, 0])]:
            while above >= 0 and shared[above]:
                shared[above], above = 0.0, other.parent[above]


def match_nodes(
    tree: Tree, leaves: Ints, other: Tree, other_leaves: Ints, weights: Floats
) -> tuple[Ints, Floats]:
    """For each split of `tree`: the feature and threshold of the node most like it in `other`."""
    own = _nodes_of(tree, leaves, weights)
    others = _nodes_of(other, other_leaves, weights)
    starts = tree.row_starts(own.sizes[:, 0])
    matches = np.full(tree.node_count, NONE, np.int64)
    order = np.argsort(starts[leaves])
    scratch = np.zeros(other.node_count), np.empty(other.node_count + 1, np.int64)
    rows = other_leaves[order].astype(np.int64), weights[order]
    _match(own, others, starts, rows, scratch, matches)
    match = matches[tree.split_nodes]
    return np.where(match < 0, NO_FEATURE, other.feature[match]), other.threshold[match]
