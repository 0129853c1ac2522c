"""Replaying best-first growth in a larger tree, which gives the tree of any `max_leaf_nodes`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Indices, Ints, Record, Records, kernel
from treejit.engine.frontier import pop, priority_of, push
from treejit.engine.node import NODE
from treejit.engine.subtree import PROGRESS


def best_first(left: NDArray[Any], scores: Floats, n_splits: int) -> Ints:
    """Return the nodes that best-first growth would split, in order, if it may make `n_splits`.

    `left` is negative at each node that may not split, and `scores` are those of `Grown`.
    """
    n_leaves = (len(left) + 1) // 2
    heap = np.zeros(n_leaves, np.uint32)
    progress = np.zeros(1, PROGRESS)[0]
    chosen = np.empty(min(n_splits, n_leaves), np.int64)
    nodes = np.zeros(min(2 * len(chosen) + 1, n_leaves), NODE)
    n_chosen = _replay(left.astype(np.int64), scores, heap, progress, nodes, chosen)
    return chosen[:n_chosen]


@kernel
def _replay(
    left: Ints, scores: Floats, heap: Indices, progress: Record, nodes: Records, chosen: Ints
) -> int:
    """Fill `chosen` with a tree's splits in the order of best-first growth. Return their number.

    `heap`, `progress` and `nodes` are zeroed scratch space for the engine's own frontier. The
    `start` of a record in `nodes` holds the node's id in the tree.
    """
    # Being zeroed, the heap already has the root at its top.
    progress["n_open"] = 1 if left[0] >= 0 else 0
    n_nodes = 1
    n_chosen = 0
    while progress["n_open"] and n_chosen < len(chosen):
        parent = nodes[heap[0]]["start"]
        chosen[n_chosen] = parent
        n_chosen += 1
        pop(heap, progress, nodes)
        for child in range(left[parent], left[parent] + 2):
            if left[child] >= 0:
                nodes[n_nodes]["start"] = child
                nodes[n_nodes]["priority"] = priority_of(scores[child], 0.0)
                push(heap, progress, nodes, n_nodes)
                n_nodes += 1
    return n_chosen
