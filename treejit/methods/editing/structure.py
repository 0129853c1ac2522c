"""Changes to a tree's splits alone. The grower then works out its nodes' values afresh."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Flags, Indices, Ints, ThreadPool
from treejit.data import Matrix
from treejit.data.messages import count, examples, warn
from treejit.engine import GivenSplits
from treejit.model import LEAF, LinkedNode, Split, Tree, apply
from treejit.model.node_arrays import ALL_BY_HAND
from treejit.model.split import MOST_DECIMALS
from treejit.model.topology import breadth_first

#: The arrays of a `Tree` that say which way rows go.
_SPLIT_ARRAYS = (
    "left",
    "feature",
    "threshold",
    "missing_left",
    "saw_missing",
    "unlisted_left",
    "level_starts",
    "levels",
)


def bare(tree: Tree) -> Tree:
    """Return a tree without its values, which can be large."""
    return tree.with_only_values(np.empty((tree.node_count, 1, 0)))


def one_leaf() -> Tree:
    """Return a tree with no split, whose counts and value mean nothing."""
    return LinkedNode(n_rows=1, weight=1.0).to_tree(0)


def with_split(tree: Tree, node: int, split: Split, by_hand: int) -> Tree:
    """Return the bare tree with one split in place of a node's subtree. The node keeps its id."""
    # The node's children become two new leaves, which start as copies of it.
    left = np.append(tree.left, [LEAF, LEAF])
    left[node] = tree.node_count
    sources = np.append(np.arange(tree.node_count, dtype=np.int64), [node, node])
    tree = bare(tree).rearranged(left, sources)

    is_exact = by_hand == ALL_BY_HAND or split.levels  # else the rows decide the digits shown
    new_entries = {
        "feature": split.feature,
        "threshold": split.threshold,
        "missing_left": split.missing_left,
        "saw_missing": split.saw_missing,
        "unlisted_left": split.unlisted_left,
        "decimals": MOST_DECIMALS if is_exact else -MOST_DECIMALS,
        "by_hand": by_hand,
    }
    old_arrays = {"by_hand": np.zeros(tree.node_count, np.int8)} | tree.node_arrays
    arrays: dict[str, Any] = {}
    for name, entry in new_entries.items():
        arrays[name] = old_arrays[name].copy()
        arrays[name][node] = entry
    levels = np.array(split.levels, np.int32)
    return replace(tree, **arrays, **tree.levels_with(node, 0, len(levels), levels))


def cut_for_growth(tree: Tree, nodes: Sequence[Any]) -> tuple[Tree, Flags]:
    """Return the tree with leaves in place of some nodes, and flags on those new leaves."""
    is_chosen = np.zeros(tree.node_count, np.bool_)
    is_chosen[[tree.checked_node(node) for node in nodes]] = True
    kept_nodes, _ = breadth_first(np.where(is_chosen, LEAF, tree.left))
    return tree.collapsed(np.flatnonzero(is_chosen)), is_chosen[kept_nodes]


def under_splits_by_hand(tree: Tree, node: int) -> list[int]:
    """Return the highest nodes, from `node` down, that can regrow and lose no split set by hand."""
    must_stay = tree.is_protected
    if not must_stay[node]:
        return [node]
    descendants = tree.below(node)[1:]
    is_highest_free = must_stay[tree.parent[descendants]] & ~must_stay[descendants]
    return descendants[is_highest_free].tolist()


def n_by_hand_below(tree: Tree, node: int) -> int:
    """Return how many splits at a node and under it were set by hand."""
    if tree.by_hand is None:
        return 0
    return int(np.count_nonzero(tree.by_hand[tree.below(node)]))


def has_same_splits(first: Tree, second: Tree) -> bool:
    """Return whether two trees have the same splits, and the same ones were set by hand."""
    for name in _SPLIT_ARRAYS:
        if not np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True):
            return False
    if first.by_hand is None or second.by_hand is None:
        return first.by_hand is second.by_hand
    return np.array_equal(first.by_hand, second.by_hand)


def without_branches(tree: Tree, is_cut: Flags, is_end: Flags) -> tuple[Tree, Ints]:
    """Return a tree in which some nodes are leaves, and others are cut off with all below them.

    The sibling of a node that is cut off takes the place of their parent. The second result has
    each old node's new id, or -1 if the node is gone.
    """
    is_highest_cut = is_cut & ~is_cut[tree.parent] & ~is_end[tree.parent]
    cut_nodes = np.flatnonzero(is_highest_cut)
    sources = np.arange(tree.node_count, dtype=np.int64)
    sources[tree.parent[cut_nodes]] = np.where(cut_nodes % 2 == 1, cut_nodes + 1, cut_nodes - 1)
    while not np.array_equal(sources[sources], sources):  # a sibling may itself be replaced
        sources = sources[sources]
    left = np.where(is_end, LEAF, tree.left)[sources]
    reached, _ = breadth_first(left)
    new_ids = np.full(tree.node_count, -1, np.int64)
    new_ids[sources[reached]] = np.arange(len(reached), dtype=np.int64)
    return tree.rearranged(left, sources), new_ids


def given_splits(
    tree: Tree, may_grow: Flags, matrix: Matrix, rows: Indices, pool: ThreadPool, warns: bool
) -> GivenSplits:
    """Return a tree's splits as the grower takes them, for some rows of a table.

    A branch that none of the rows reaches is cut off, and its sibling replaces their parent.
    """
    leaves = apply(tree, matrix, None, pool)
    tree = bare(tree)
    n_rows = tree.rows_by_node(leaves.take(rows))
    if n_rows.all():
        return GivenSplits(tree, leaves, n_rows, may_grow)

    if warns:
        empty_branches = np.flatnonzero((n_rows == 0) & (n_rows[tree.parent] > 0)).tolist()
        message = (
            f"No row reaches {count(len(empty_branches), 'branch', 'branches')} of the tree (at "
            f"node {examples(empty_branches)}). Each is cut off, and its sibling takes the place "
            "of their split. Node ids have changed."
        )
        warn([message])
    tree, _ = without_branches(tree, n_rows == 0, np.zeros(tree.node_count, np.bool_))

    new_leaves = apply(tree, matrix, None, pool)
    new_n_rows = tree.rows_by_node(new_leaves[rows])
    new_may_grow = np.zeros(tree.node_count, np.bool_)
    new_may_grow[new_leaves[rows]] = may_grow[leaves[rows]]
    return GivenSplits(tree, new_leaves, new_n_rows, new_may_grow)
