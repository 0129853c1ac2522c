"""Changes to a tree's splits alone. The grower then measures its nodes afresh."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Flags, Indices, ThreadPool
from treejit.data import Matrix
from treejit.data.messages import count, examples, warn
from treejit.engine import GivenSplits
from treejit.model import LEAF, LinkedNode, Split, Tree, apply
from treejit.model.split import MOST_DECIMALS
from treejit.model.topology import breadth_first
from treejit.model.tree import ALL_BY_HAND


def bare(tree: Tree) -> Tree:
    """The tree without its values, which can be large."""
    nothing = np.empty((tree.node_count, 1, 0))
    return replace(tree, stored_value=nothing, unclipped=None, class_counts=None, lacks_events=None)


def one_leaf() -> Tree:
    """A tree with no split, and no true counts."""
    return LinkedNode(1, 1.0).to_tree(0)


def with_split(tree: Tree, node: int, split: Split, by_hand: int) -> Tree:
    """The bare tree with one split in place of all that is under a node, which keeps its id."""
    left = np.append(tree.left, [LEAF, LEAF])
    n_nodes = tree.node_count
    left[node] = n_nodes
    tree = bare(tree).rearranged(left, np.append(np.arange(n_nodes, dtype=np.int64), [node, node]))
    own = {name: getattr(split, name) for name in ("feature", "threshold")}
    own |= {"missing_left": split.missing_left, "saw_missing": split.saw_missing}
    is_exact = by_hand == ALL_BY_HAND or split.levels  # else the rows decide the digits shown
    own |= {"decimals": MOST_DECIMALS if is_exact else -MOST_DECIMALS, "by_hand": by_hand}
    before = {"by_hand": np.zeros(tree.node_count, np.int8)} | tree.node_arrays
    arrays: dict[str, Any] = {name: before[name].copy() for name in own}
    for name, array in arrays.items():
        array[node] = own[name]
    levels = np.array(split.levels, np.int32)
    return replace(tree, **arrays, **tree.levels_with(node, 0, len(levels), levels))


def cut_for_growth(tree: Tree, nodes: Sequence[Any]) -> tuple[Tree, Flags]:
    """The tree with leaves in place of some nodes, and which of its nodes those are."""
    is_chosen = np.zeros(tree.node_count, np.bool_)
    is_chosen[[tree.checked_node(node) for node in nodes]] = True
    kept = breadth_first(np.where(is_chosen, LEAF, tree.left))[0]
    return tree.collapsed(np.flatnonzero(is_chosen)), is_chosen[kept]


def under_splits_by_hand(tree: Tree, node: int) -> list[int]:
    """The highest nodes, from `node` down, that can be grown afresh and lose no split by hand."""
    must_stay = tree.is_protected
    if not must_stay[node]:
        return [node]
    below = tree.below(node)[1:]
    return below[must_stay[tree.parent[below]] & ~must_stay[below]].tolist()


def n_by_hand_below(tree: Tree, node: int) -> int:
    """How many splits at a node and under it were set by hand."""
    return 0 if tree.by_hand is None else int(np.count_nonzero(tree.by_hand[tree.below(node)]))


def has_same_splits(first: Tree, second: Tree) -> bool:
    """Whether two trees have the same tests, and the same marks on them."""
    names = "left", "feature", "threshold", "missing_left", "saw_missing", "level_starts", "levels"
    pairs = [(getattr(first, name), getattr(second, name)) for name in names]
    is_same = all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
    return is_same and np.array_equal(first.by_hand, second.by_hand)  # type: ignore[arg-type]


def given_splits(
    tree: Tree, may_grow: Flags, matrix: Matrix, rows: Indices, pool: ThreadPool, warns: bool
) -> GivenSplits:
    """A tree's splits for some rows. The sibling of a node without any replaces their parent."""
    tree, leaves = bare(tree), apply(tree, matrix, None, pool)
    n_rows = tree.rows_by_node(leaves.take(rows))
    if n_rows.all():
        return GivenSplits(tree, leaves, n_rows, may_grow)
    empty = np.flatnonzero((n_rows == 0) & (n_rows[tree.parent] > 0)).tolist()
    sources = np.arange(tree.node_count, dtype=np.int64)
    for node in reversed(empty):
        sources[tree.parent[node]] = sources[node + 1 if node % 2 else node - 1]
    if warns:
        warn([
            f"No row reaches {count(len(empty), 'branch', 'branches')} of the tree (at node "
            f"{examples(empty)}). Each is cut off, and its sibling takes the place of their split. "
            "Node ids have changed."
        ])  # fmt: skip
    tree = tree.rearranged(tree.left[sources], sources)
    new_leaves = apply(tree, matrix, None, pool)
    new_may_grow = np.zeros(tree.node_count, bool)
    new_may_grow[new_leaves[rows]] = may_grow[leaves[rows]]
    return GivenSplits(tree, new_leaves, tree.rows_by_node(new_leaves[rows]), new_may_grow)
