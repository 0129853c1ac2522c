"""Monotonic constraints, as scikit-learn keeps them: each node has a range for its value."""

from dataclasses import replace

import numpy as np

from treejit._jit import Floats, Record, Records, inlined
from treejit.model import Tree


@inlined
def is_monotonic(best: Record, centre: float, left: float, right: float) -> bool:
    """Whether two children's values, less `centre`, are in order and within the node's range."""
    lower = centre + min(left, right)
    upper = centre + max(left, right)
    is_in_order = (right - left) * best["direction"] >= 0.0
    return is_in_order and best["low"] <= lower and upper <= best["high"]


@inlined
def divide_range(
    parent: Record, children: Records, values: tuple[float, float], direction: int
) -> None:
    """Give two children their ranges, which part midway between their values if they must."""
    for side in range(2):
        children[side]["low"], children[side]["high"] = parent["low"], parent["high"]
    if direction:
        middle = min(max(values[0] / 2 + values[1] / 2, parent["low"]), parent["high"])
        lower = int(direction < 0)
        children[lower]["high"] = children[1 - lower]["low"] = middle


def clipped(tree: Tree, lows: Floats, highs: Floats) -> Tree:
    """The tree with each node's number, or share of the second class, brought within its range."""
    free = tree.observed.copy()
    kept = tree.value.copy()
    kept[:, 0, -1] = kept[:, 0, -1].clip(lows, highs)
    for values in (free, kept) if tree.max_n_classes == 2 else ():
        values[:, 0, 0] = 1.0 - values[:, 0, 1]
    return replace(tree, stored_value=kept, unclipped=None if np.array_equal(free, kept) else free)
