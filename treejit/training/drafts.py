"""Trees that Python builds a node at a time, and their conversion to arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treejit.kernels.layout import TIED_SHARE, Floats
from treejit.model.tree import NODE_ARRAYS, Tree, make_tree
from treejit.training.assembly import decimals_for


@dataclass(eq=False)
class Draft:
    """A node, with the fields of `Tree`. It is a leaf until it has children."""

    n_rows: int = 0
    weight: float = 0.0
    scaled_impurity: float = 0.0
    value: Floats = field(default_factory=lambda: np.zeros(1))
    feature: int = 0
    threshold: float = 0.0
    margin: float = 0.0
    missing_left: bool = False
    saw_missing: bool = False
    levels: list[int] = field(default_factory=list)
    children: list[Any] = field(default_factory=list)

    def cut_between(self, low: float, high: float) -> None:
        """Put the threshold between two neighbours. If `high` is NaN, no value goes right."""
        middle = low / 2 + high / 2
        self.threshold = np.inf if high != high else middle if low <= middle < high else low
        self.margin = min(self.threshold - low, high - self.threshold)

    def take_levels(self, entries: Iterable[int], n_levels: int) -> None:
        """Split on a set: `entries` are as in `Tree.levels`, with missing as code `n_levels`."""
        self.levels, self.threshold = list(entries), np.nan
        self.saw_missing = self.levels[-1] >> 1 == n_levels
        self.missing_left = self.saw_missing and bool(self.levels.pop() & 1)

    def settle_missing(self) -> None:
        """If no training row had a gap here, send gaps to the heavier child."""
        if not self.saw_missing:
            left, right = self.children
            self.missing_left = left.weight > right.weight * (1.0 + 2.0**-40)

    def listed(self) -> list[Any]:
        """This node and all under it, breadth-first."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def to_tree(self, impurity_exponent: int) -> Tree:
        """The arrays of the tree that starts here."""
        nodes = self.listed()
        arrays = {
            name: np.array([getattr(node, name) for node in nodes], kind)
            for name, kind in NODE_ARRAYS.items()
            if name not in ("left", "decimals")
        }
        values = arrays["value"].reshape(len(nodes), 1, -1)
        most = values.max(axis=2, keepdims=True)
        arrays["value"] = np.where(values >= most * TIED_SHARE, most, values)
        arrays["decimals"] = decimals_for(np.array([node.margin for node in nodes]))
        lengths = np.array([len(node.levels) for node in nodes])
        levels = np.array([entry for node in nodes for entry in node.levels], np.int32)
        is_leaf = np.array([not node.children for node in nodes])
        subsets = lengths.cumsum() - lengths, lengths, levels
        return make_tree(arrays, is_leaf, subsets, impurity_exponent)
