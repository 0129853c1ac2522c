"""Minimal cost-complexity pruning: by the price of a leaf, *alpha*, or to a number of leaves.

Weakest-link pruning collapses, again and again, the subtree that gains least for each of its
splits. Done so, it passes over the tree once for each collapse. Here one pass from the leaves up
gives every split its *strength*: the best mean gain of any connected group of splits that starts
there. A split survives an alpha if its strength, and that of every split above it, is greater.

Splits set by hand, and those above them, are infinitely strong: no alpha removes them.

The kernels keep splits in skew heaps, strongest first, because two such heaps merge quickly. A heap
is known by the node at its top, or NONE, and `links` holds each node's two branches in its heap.
"""

from typing import Any

import numpy as np

from treejit._jit import NONE, Flags, Floats, Ints, helper, kernel
from treejit.data.messages import warn
from treejit.model import Tree

_SAME_ALPHA = 1e-9  # alphas this close, relatively, differ only by rounding


@helper
def _comes_first(strengths: Floats, a: int, b: int) -> bool:
    """Return whether split `a` is stronger than `b`, or as strong and of a lower id."""
    return strengths[a] > strengths[b] or (strengths[a] == strengths[b] and a < b)


@helper
def _merge(links: Ints, strengths: Floats, a: int, b: int) -> int:
    """Join two heaps, and return the top of the result."""
    top = NONE
    last = NONE
    while a != NONE or b != NONE:
        if a == NONE or (b != NONE and _comes_first(strengths, b, a)):
            a, b = b, a
        if last == NONE:
            top = a
        else:
            links[last, 0] = a
        if b == NONE:
            break
        # Merge on down the second branch, and swap the branches, which keeps such paths short.
        last = a
        a = links[last, 1]
        links[last, 1] = links[last, 0]
    return top


@kernel
def _rate_splits(left: Ints, gains: Floats, links: Ints, sizes: Floats, strengths: Floats) -> None:
    """Write each split's strength, in n log n steps. `links` must start as NONE.

    A split starts as a group of one. It absorbs the strongest of the groups just below it, for as
    long as they do not lower its mean gain. `gains` and `sizes` end as the totals of each group.
    """
    for node in range(len(left) - 1, -1, -1):  # a child's id is above its parent's
        child = left[node]
        if child < 0:
            continue
        left_group = child if left[child] >= 0 else NONE
        right_group = child + 1 if left[child + 1] >= 0 else NONE
        strongest = _merge(links, strengths, left_group, right_group)
        sizes[node] = 1.0
        while strongest != NONE and strengths[strongest] * sizes[node] >= gains[node]:
            gains[node] += gains[strongest]
            sizes[node] += sizes[strongest]
            strongest = _merge(links, strengths, links[strongest, 0], links[strongest, 1])
        strengths[node] = gains[node] / sizes[node]
        links[node, 0] = strongest  # the groups that remain are all weaker than this one


@kernel
def _order_splits(left: Ints, strengths: Floats, links: Ints, order: Ints) -> None:
    """List splits from `order[0]` on: always the strongest one whose parent is already listed."""
    strongest = order[0] if len(order) else NONE
    for i in range(len(order)):
        node = strongest
        order[i] = node
        strongest = _merge(links, strengths, links[node, 0], links[node, 1])
        for child in range(left[node], left[node] + 2):
            if left[child] >= 0:
                strongest = _merge(links, strengths, strongest, child)


def _no_links(tree: Tree) -> Ints:
    """Return `links` in which every node is a heap by itself."""
    return np.full((tree.node_count, 2), NONE, np.int64)


def _strengths(tree: Tree) -> Floats:
    """Return each node's strength, in the units of `Tree.cost`. A leaf's is 0."""
    gains = np.zeros(tree.node_count)
    gains[tree.split_nodes] = tree.gains
    sizes = np.zeros(tree.node_count)
    strengths = np.zeros(tree.node_count)
    _rate_splits(tree.left.astype(np.int64), gains, _no_links(tree), sizes, strengths)
    strengths[tree.is_protected] = np.inf
    return strengths


def strongest_splits(tree: Tree, n_splits: int, root: int = 0) -> Ints:
    """Return the splits from `root` down that pruning keeps longest. Parents come first."""
    n_available = len(tree.below(root)) // 2
    order = np.full(min(n_splits, n_available), root, np.int64)
    _order_splits(tree.left.astype(np.int64), _strengths(tree), _no_links(tree), order)
    return order


def collapse_alphas(tree: Tree, exponent: int = 0) -> Floats:
    """Return the least alpha that removes each of the tree's splits, or NaN if none does.

    The alphas are in units of 2 ** `exponent`.
    """
    splits = tree.split_nodes
    weakest_above = tree.least_above(_strengths(tree))[splits]
    distinct, places = np.unique(weakest_above, return_inverse=True)

    # A run of strengths that differ only by rounding all take the value of the first.
    repeats_previous = distinct[1:] <= distinct[:-1] * (1.0 + _SAME_ALPHA)
    distinct[1:][repeats_previous] = 0.0
    distinct = np.maximum.accumulate(distinct)

    with np.errstate(over="ignore"):
        alphas = np.ldexp(distinct, tree.impurity_exponent - exponent)
    alphas = np.maximum(alphas, np.finfo(float).tiny)  # alpha 0 keeps even a useless split
    return np.where(tree.is_protected[splits], np.nan, alphas[places])


def path_of(tree: Tree, alphas: Floats) -> dict[str, Any]:
    """Return the pruning path: the alpha, impurity and size of each tree that rising alphas give.

    `alphas` are the tree's `collapse_alphas`.
    """
    is_removable = ~np.isnan(alphas)
    distinct, places, n_removed = np.unique(
        alphas[is_removable], return_inverse=True, return_counts=True
    )
    full_cost = tree.cost[tree.leaf_nodes].sum()
    lost_gains = np.bincount(places, tree.gains[is_removable])
    costs = np.concatenate([[full_cost], lost_gains]).cumsum()
    with np.errstate(over="ignore"):
        impurities = np.ldexp(costs, tree.impurity_exponent)
    return {
        "ccp_alphas": np.concatenate([[0.0], distinct]),
        "impurities": impurities,
        "n_leaves": tree.n_leaves - np.concatenate([[0], n_removed.cumsum()]),
    }


def at_alpha(tree: Tree, alpha: float) -> Tree:
    """Return the smallest subtree with the least impurity plus `alpha` for each leaf."""
    if not alpha:
        return tree
    is_removed = is_removed_at(collapse_alphas(tree), alpha)
    return tree.collapsed(tree.split_nodes[is_removed])


def is_removed_at(alphas: Floats, alpha: float) -> Flags:
    """Flag the splits that an alpha removes, given their `collapse_alphas`."""
    # The slack lets an alpha from the path give its own tree, even after some rounding.
    return alphas <= alpha * (1.0 + _SAME_ALPHA / 8)


def warn_if_too_few(tree: Tree, n_leaves: int) -> None:
    """Warn if the splits set by hand need more leaves than are asked for."""
    n_needed = np.count_nonzero(tree.is_protected) + 1
    if n_needed > n_leaves:
        message = (
            f"The splits set by hand need {n_needed:,} leaves, so the pruned tree has that many. "
            "To remove one of them, name its node in prune(nodes=...)."
        )
        warn([message])


def to_size(tree: Tree, n_leaves: int) -> Tree:
    """Return the subtree of the strongest splits: the pruning path's, if it has this size."""
    warn_if_too_few(tree, n_leaves)
    is_removed = ~tree.is_protected
    is_removed[strongest_splits(tree, n_leaves - 1)] = False
    return tree.collapsed(is_removed)
