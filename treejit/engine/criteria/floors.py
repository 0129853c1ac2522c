"""A small positive rate for the nodes without events, under a deviance that forbids zero."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treejit._jit import Floats
from treejit.model import Tree

#: A floor is this share of the lowest rate among the node's ancestors. So floors add at most this
#: share to a tree's total.
FLOOR_SHARE = 0.01


def with_floors(tree: Tree, overall_rates: Callable[[], Floats]) -> Tree:
    """Return the tree with each zero value raised to a share of its ancestors' lowest rate.

    The floor is a ratio of rates, so it follows the units of y and is free of those of the weights.
    A root without events, as a forest may draw, goes by the whole table's rate in each output.
    """
    is_zero = tree.value[:, :, 0] == 0.0
    if not is_zero.any():
        return tree
    rates = np.where(is_zero, np.inf, tree.value[:, :, 0])
    if is_zero[0].any():
        rates[0] = np.where(is_zero[0], overall_rates(), rates[0])
    lowest = np.column_stack([tree.least_above(output) for output in rates.T])
    values = np.where(is_zero, FLOOR_SHARE * lowest, rates)[:, :, None]
    return replace(
        tree,
        stored_value=np.ascontiguousarray(values),
        unclipped=tree.value,
        lacks_events=is_zero.any(axis=1),
    )
