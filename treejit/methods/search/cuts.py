"""Cutting a large tree back to the tree that tighter limits on its size would have given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import Flags, Floats
from treejit.engine import Settings
from treejit.engine.settings import in_rows
from treejit.methods.pruning import cost_complexity
from treejit.methods.pruning.best_first import best_first
from treejit.model import LEAF, Tree

#: The parameters that nest. The others, such as `min_samples_leaf`, can change a node's split.
NESTING = frozenset(
    {"max_depth", "min_samples_split", "max_leaf_nodes", "ccp_alpha", "n_estimators"}
)


class Cut(NamedTuple):
    """The limits that give a top of a tree. The default keeps the whole tree."""

    max_depth: int | None = None
    min_samples_split: float = 2
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0

    @classmethod
    def of(cls, settings: Settings, ccp_alpha: float = 0.0) -> "Cut":
        """Return the cut that gives the tree of some settings, pruned at a price."""
        return cls(
            settings.max_depth, settings.min_samples_split, settings.max_leaf_nodes, ccp_alpha
        )


def loosest(family: Sequence[Settings]) -> Settings:
    """Return settings whose tree has the tree of each of some nesting settings as a top."""
    depths = {settings.max_depth for settings in family}
    sizes = {settings.min_samples_split for settings in family}
    leaf_limits = [settings.max_leaf_nodes for settings in family]
    if len(depths) == len(sizes) == 1 and None not in leaf_limits:
        # With the same nodes to choose from, best-first growth takes them in the same order.
        return replace(family[0], max_leaf_nodes=max(filter(None, leaf_limits)))

    deepest = [_most_depth(settings) for settings in family]
    mixes_shares_and_counts = len(set(map(type, sizes))) > 1
    return replace(
        family[0],
        max_depth=None if None in deepest else max(filter(None, deepest)),
        min_samples_split=2 if mixes_shares_and_counts else min(sizes),
        max_leaf_nodes=None,
    )


def _most_depth(settings: Settings) -> int | None:
    """Return the depth that some settings' tree cannot pass; None if there is no such depth."""
    limits = [settings.max_depth, settings.max_leaf_nodes and settings.max_leaf_nodes - 1]
    return min(filter(None, limits), default=None)


class Cutter:
    """Cuts one tree in many ways. A step that several cuts share is taken once."""

    def __init__(self, tree: Tree, scores: Floats | None) -> None:
        """Take a tree, and its `Grown.scores` if any cut will limit the leaves."""
        self._tree = tree
        self._scores = scores
        self._splits: dict[Cut, Flags] = {}
        self._alphas: dict[Cut, Floats] = {}

    def top(self, cut: Cut) -> Tree:
        """Return the tree that a cut gives."""
        return self._tree.collapsed(~self.splits(cut))

    def splits(self, cut: Cut) -> Flags:
        """Flag the nodes that split in the tree that a cut gives."""
        if cut not in self._splits:
            if cut.ccp_alpha:
                self._splits[cut] = self._pruned(cut)
            elif cut.max_leaf_nodes:
                self._splits[cut] = self._best(cut)
            else:
                self._splits[cut] = self._within_limits(cut)
        return self._splits[cut]

    def _within_limits(self, cut: Cut) -> Flags:
        """Flag the splits that `max_depth` and `min_samples_split` allow."""
        tree = self._tree
        if cut.max_depth is not None:
            return self.splits(Cut(None, cut.min_samples_split)) & (tree.depth < cut.max_depth)
        least_rows = in_rows(cut.min_samples_split, int(tree.n_rows[0]))
        return (tree.left != LEAF) & (tree.n_rows >= least_rows)

    def _best(self, cut: Cut) -> Flags:
        """Flag the splits that best-first growth makes, among those within the other limits."""
        assert self._scores is not None
        assert cut.max_leaf_nodes is not None
        may_split = self.splits(cut._replace(max_leaf_nodes=None))
        left = np.where(may_split, self._tree.left, LEAF)
        is_split = np.zeros(len(left), np.bool_)
        is_split[best_first(left, self._scores, cut.max_leaf_nodes - 1)] = True
        return is_split

    def _pruned(self, cut: Cut) -> Flags:
        """Flag the splits of the grown tree that are worth their price."""
        grown = cut._replace(ccp_alpha=0.0)
        if grown not in self._alphas:
            self._alphas[grown] = cost_complexity.collapse_alphas(self.top(grown))
        is_split = self.splits(grown).copy()
        # A top's splits are in the order that they have in the whole tree.
        is_split[is_split] = ~cost_complexity.is_removed_at(self._alphas[grown], cut.ccp_alpha)
        return is_split
