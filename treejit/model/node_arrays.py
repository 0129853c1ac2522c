"""The arrays that a `Tree` has for its nodes, and the last step in making those arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Flags, Floats, Ints, kernel
from treejit.model.topology import LEAF

#: The `feature` and the `threshold` of a leaf, as in scikit-learn.
NO_FEATURE = -2
_NO_THRESHOLD = -2.0
#: The marks in `Tree.by_hand`, which say how much of a split a person chose.
COLUMN_BY_HAND = 1  # at most the column
ALL_BY_HAND = 2  # the threshold or the levels too

#: The arrays with one entry for each node.
NODE_ARRAYS: dict[str, Any] = {
    "feature": np.int32,
    "threshold": np.float64,
    "left": np.int32,
    "value": np.float64,
    "missing_left": np.bool_,
    "saw_missing": np.bool_,
    "unlisted_left": np.bool_,
    "decimals": np.int16,
    "n_rows": np.int32,
    "weight": np.float64,
    "scaled_impurity": np.float64,
}
#: The arrays that only some trees have. `optional_shape` gives their shapes.
OPTIONAL_ARRAYS: dict[str, Any] = {
    "unclipped": np.float64,
    "class_counts": np.float64,
    "by_hand": np.int8,
    "lacks_events": np.bool_,
    "neighbours": np.float64,
    "cross_fitted_cost": np.float64,
    "vote_weight": np.float64,
    "n_kept": np.int32,
}
ALL_ARRAYS = *NODE_ARRAYS, *OPTIONAL_ARRAYS


def optional_shape(name: str, value_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of one of the `OPTIONAL_ARRAYS`, given the shape of the tree's `value`."""
    n_nodes = value_shape[0]
    if name in ("unclipped", "class_counts"):
        return value_shape
    if name == "neighbours":
        return n_nodes, 2
    return (n_nodes,)


@kernel
def _mark_leaves(
    is_leaf: Flags,
    tree_starts: Ints,
    left: Ints,
    feature: Ints,
    threshold: Floats,
    missing_left: Flags,
    saw_missing: Flags,
    unlisted_left: Flags,
    decimals: Ints,
) -> None:
    """Fill `left` for nodes in breadth-first order, and erase the split of each leaf.

    Both loops use arithmetic in place of a branch, because a processor cannot guess which nodes
    are leaves.
    """
    for tree in range(len(tree_starts) - 1):
        next_child = 1
        for node in range(np.uint64(tree_starts[tree]), np.uint64(tree_starts[tree + 1])):
            is_split = not is_leaf[node]
            left[node] = LEAF + (next_child - LEAF) * is_split
            next_child += 2 * is_split
    for node in range(len(is_leaf)):
        is_split = not is_leaf[node]
        feature[node] = feature[node] if is_split else NO_FEATURE
        threshold[node] = threshold[node] if is_split else _NO_THRESHOLD
        missing_left[node] = missing_left[node] & is_split
        saw_missing[node] = saw_missing[node] & is_split
        unlisted_left[node] = unlisted_left[node] & is_split
        decimals[node] *= is_split


def tree_fields(
    arrays: Mapping[str, Any], is_leaf: Flags, tree_starts: Ints, subsets: tuple[Ints, Ints, Any]
) -> dict[str, Any]:
    """Return the arrays of a `Tree`, for the breadth-first nodes of some trees that lie end to end.

    The result takes over and changes `arrays`. `tree_starts` ends with the number of nodes.
    `subsets` holds each node's start and length in an array of levels, and that array.
    """
    fields = {name: arrays[name] for name in ALL_ARRAYS if name in arrays}
    fields["stored_value"] = fields.pop("value")
    fields["left"] = np.empty(len(is_leaf), np.int32)
    _mark_leaves(
        is_leaf,
        tree_starts,
        fields["left"],
        fields["feature"],
        fields["threshold"],
        fields["missing_left"],
        fields["saw_missing"],
        fields["unlisted_left"],
        fields["decimals"],
    )
    if "by_hand" in fields:
        marks = np.where(is_leaf, np.int8(0), fields["by_hand"])
        fields["by_hand"] = marks if marks.any() else None
    starts, lengths, levels = subsets
    if len(levels):
        lengths = np.where(is_leaf, 0, lengths)
    return fields | packed_levels(starts, lengths, levels)


def packed_levels(starts: Ints, lengths: Ints, levels: Any) -> dict[str, Any]:
    """Return a tree's `level_starts` and `levels`, given each node's range of a longer array."""
    if not len(levels):
        zeros = np.ndarray(len(starts) + 1, np.int64, bytes(8), strides=(0,))  # all in one place
        return {"level_starts": zeros, "levels": levels}
    level_starts = np.empty(len(starts) + 1, np.int64)
    packed = np.empty(lengths.sum(dtype=np.int64), np.int32)
    _copy_levels(starts, lengths, levels.astype(np.int32), level_starts, packed)
    return {"level_starts": level_starts, "levels": packed}


@kernel
def _copy_levels(
    starts: Ints,
    lengths: Ints,
    levels: NDArray[np.int32],
    new_starts: Ints,
    packed: NDArray[np.int32],
) -> None:
    """Copy each node's range of `levels` into `packed`, end to end, and write where each starts."""
    n_copied = 0
    for node in range(len(starts)):
        new_starts[node] = n_copied
        for k in range(lengths[node]):
            packed[n_copied + k] = levels[starts[node] + k]
        n_copied += lengths[node]
    new_starts[len(starts)] = n_copied
