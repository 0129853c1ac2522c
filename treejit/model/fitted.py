"""Everything that fitting learns, in one immutable object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.kernels.layout import Floats
from treejit.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Model:
    """What the columns and the target were, and the trees whose answers are averaged."""

    schema: Schema
    target: Target
    trees: tuple[Tree, ...]
    #: Further results of the fit, as plain values and arrays. `docs/saving.md` lists them.
    notes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def tree(self) -> Tree:
        """The tree of a one-tree model."""
        (tree,) = self.trees
        return tree

    @property
    def used_features(self) -> list[int]:
        """The positions of the features that some split reads."""
        return np.unique(np.concatenate([t.feature[t.inner] for t in self.trees])).tolist()

    def votes(self, tree: Tree) -> Floats:
        """What each of a tree's nodes adds to the sum over trees, shaped (nodes, classes or 1)."""
        return tree.value[:, 0] + self.vote_rounding - self.vote_rounding

    @property
    def vote_rounding(self) -> float:
        """Adding and subtracting this rounds a class share so that sums over trees are exact.

        Then the order of adding cannot decide a tie, here or in an export.
        """
        is_needed = self.target.n_classes and len(self.trees) > 1
        return 2.0 ** len(self.trees).bit_length() if is_needed else 0.0
