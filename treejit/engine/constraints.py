"""Monotonic constraints, as scikit-learn keeps them: each node has a range for its value."""

from dataclasses import replace

import numpy as np

from treejit._jit import Floats, Record, Records, inlined
from treejit.model import Tree


@inlined
def is_monotonic(limits: Record, centre: float, left: float, right: float) -> bool:
    """Whether two children's values, given less `centre`, are in order and in the node's range."""
    lower = centre + min(left, right)
    upper = centre + max(left, right)
    is_in_order = (right - left) * limits["direction"] >= 0.0
    return is_in_order and limits["low"] <= lower and upper <= limits["high"]


@inlined
def divide_range(
    parent: Record, children: Records, left_value: float, right_value: float, direction: int
) -> None:
    """Give two children their parent's range, cut midway between their values if constrained."""
    for side in range(2):
        children[side]["low"] = parent["low"]
        children[side]["high"] = parent["high"]
    if direction:
        middle = left_value / 2 + right_value / 2
        middle = min(max(middle, parent["low"]), parent["high"])
        lower_side = 1 if direction < 0 else 0
        children[lower_side]["high"] = middle
        children[1 - lower_side]["low"] = middle


def clipped(tree: Tree, lows: Floats, highs: Floats) -> Tree:
    """Return the tree with each node's value, or share of the second class, within its range."""
    unclipped = tree.observed.copy()
    values = tree.value.copy()
    values[:, 0, -1] = values[:, 0, -1].clip(lows, highs)
    if tree.max_n_classes == 2:
        unclipped[:, 0, 0] = 1.0 - unclipped[:, 0, 1]
        values[:, 0, 0] = 1.0 - values[:, 0, 1]
    is_unchanged = np.array_equal(unclipped, values)
    return replace(tree, stored_value=values, unclipped=None if is_unchanged else unclipped)
