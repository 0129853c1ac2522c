"""Pruning by the price of a leaf, or to a number of leaves. A child's id is above its parent's.

Splits set by hand, and those above them, are infinitely strong: no alpha removes them.
"""

from typing import Any

import numpy as np

from treejit._jit import NONE, Floats, Ints, helper, kernel
from treejit.data.messages import warn
from treejit.model import Tree

_SAME_ALPHA = 1e-9  # alphas this close, relatively, differ only by rounding


@helper
def _merge(links: Ints, keys: Floats, a: int, b: int) -> int:
    """Join two skew heaps of nodes, highest key first. `links` holds each node's two branches."""
    root = last = NONE
    while a != NONE or b != NONE:
        if a == NONE or (b != NONE and (keys[b] > keys[a] or (keys[b] == keys[a] and b < a))):
            a, b = b, a
        if last == NONE:
            root = a
        else:
            links[last, 0] = a
        if b == NONE:
            break
        last = a
        a = links[a, 1]
        links[last, 1] = links[last, 0]
    return root


@kernel
def rate_splits(left: Ints, gains: Floats, links: Ints, sizes: Floats, strengths: Floats) -> None:
    """Give each split its strength: the best gain per split of any subtree that starts there.

    A split absorbs the strongest groups below it for as long as they raise its mean, so the whole
    takes n log n. `gains` is overwritten, and `links` starts as NONE.
    """
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child < 0:
            continue
        first = child if left[child] >= 0 else NONE
        second = child + 1 if left[child + 1] >= 0 else NONE
        top = _merge(links, strengths, first, second)
        sizes[node] = 1.0
        while top != NONE and strengths[top] * sizes[node] >= gains[node]:
            gains[node] += gains[top]
            sizes[node] += sizes[top]
            top = _merge(links, strengths, links[top, 0], links[top, 1])
        strengths[node] = gains[node] / sizes[node]
        links[node, 0] = top


@kernel
def order_splits(left: Ints, strengths: Floats, links: Ints, order: Ints) -> None:
    """List splits from `order[0]` on: always the strongest one whose parent is already listed."""
    top = order[0] if len(order) else NONE
    for i in range(len(order)):
        order[i] = node = top
        top = _merge(links, strengths, links[node, 0], links[node, 1])
        for child in range(left[node], left[node] + 2):
            if left[child] >= 0:
                top = _merge(links, strengths, top, child)


def _no_links(tree: Tree) -> Ints:
    return np.full((tree.node_count, 2), NONE, np.int64)


def _strengths(tree: Tree) -> Floats:
    gains, sizes, strengths = np.zeros((3, tree.node_count))
    gains[tree.split_nodes] = tree.gains
    rate_splits(tree.left.astype(np.int64), gains, _no_links(tree), sizes, strengths)
    strengths[tree.is_protected] = np.inf
    return strengths


def strongest_splits(tree: Tree, n_splits: int, root: int = 0) -> Ints:
    """The splits under `root` that cost-complexity pruning keeps longest; parents come first."""
    order = np.full(min(n_splits, len(tree.below(root)) // 2), root, np.int64)
    order_splits(tree.left.astype(np.int64), _strengths(tree), _no_links(tree), order)
    return order


def collapse_alphas(tree: Tree, exponent: int = 0) -> Floats:
    """The least alpha that removes each of the inner nodes' splits, in units of 2 ** `exponent`.

    It is NaN where none does.
    """
    strengths = tree.least_above(_strengths(tree))
    distinct, places = np.unique(strengths[tree.split_nodes], return_inverse=True)
    distinct[1:][distinct[1:] <= distinct[:-1] * (1.0 + _SAME_ALPHA)] = 0.0
    with np.errstate(over="ignore"):
        alphas = np.ldexp(np.maximum.accumulate(distinct), tree.impurity_exponent - exponent)
    alphas = np.maximum(alphas, np.finfo(float).tiny)  # alpha 0 keeps even a useless split
    return np.where(tree.is_protected[tree.split_nodes], np.nan, alphas[places])


def path_of(tree: Tree, alphas: Floats) -> dict[str, Any]:
    """The nested trees that rising alphas give, from `collapse_alphas`."""
    is_free = ~np.isnan(alphas)
    distinct, places, counts = np.unique(alphas[is_free], return_inverse=True, return_counts=True)
    rises = np.bincount(places, tree.gains[is_free])
    costs = np.concatenate([[tree.cost[tree.leaf_nodes].sum()], rises])
    with np.errstate(over="ignore"):
        impurities = np.ldexp(costs.cumsum(), tree.impurity_exponent)
    return {
        "ccp_alphas": np.concatenate([[0.0], distinct]),
        "impurities": impurities,
        "n_leaves": tree.n_leaves - np.concatenate([[0], counts.cumsum()]),
    }


def at_alpha(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree with the least impurity plus `alpha` for each leaf."""
    if not alpha:
        return tree
    return tree.collapsed(
        tree.split_nodes[collapse_alphas(tree) <= alpha * (1.0 + _SAME_ALPHA / 8)]
    )


def warn_if_too_few(tree: Tree, n_leaves: int) -> None:
    """Warn if the splits set by hand need more leaves than are asked for."""
    if (least := np.count_nonzero(tree.is_protected) + 1) > n_leaves:
        warn([
            f"The splits set by hand need {least:,} leaves, so the pruned tree has that many. To "
            "remove one of them, name its node in prune(nodes=...)."
        ])  # fmt: skip


def to_size(tree: Tree, n_leaves: int) -> Tree:
    """The subtree of the strongest splits. At a size on the pruning path, it is the path's tree."""
    warn_if_too_few(tree, n_leaves)
    is_dropped = ~tree.is_protected
    is_dropped[strongest_splits(tree, n_leaves - 1)] = False
    return tree.collapsed(is_dropped)
