"""Everything that fitting learns, in one immutable object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from treejit.data.messages import quote
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.kernels.layout import Floats
from treejit.model.gates import Gates
from treejit.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Model:
    """What the columns and the targets were, and the trees whose answers are averaged."""

    schema: Schema
    targets: tuple[Target, ...]
    trees: tuple[Tree, ...]
    #: Further results of the fit, as plain values and arrays. `docs/saving.md` lists them.
    notes: Mapping[str, Any] = field(default_factory=dict)
    gates: Gates | None = None  # of a soft tree, in place of its thresholds

    @property
    def soft(self) -> Gates:
        """The gates of a soft tree."""
        if self.gates is None:
            raise ValueError("it has no gates")
        return self.gates

    @property
    def target(self) -> Target:
        """The target of a one-output model."""
        if len(self.targets) > 1:
            raise ValueError(
                f"This needs one output, and the model has {len(self.targets)}. Choose one, as in "
                f"model.for_output({quote(self.targets[0].name)})."
            )
        return self.targets[0]

    @property
    def n_classes(self) -> int:
        """The most classes of any output; 0 for regression."""
        return max(target.n_classes for target in self.targets)

    @property
    def lasting_notes(self) -> dict[str, Any]:
        """The notes that hold for a part of the model too."""
        lasting = "sizing", "criterion", "shares_impurity"
        return {name: self.notes[name] for name in lasting if name in self.notes}

    def output(self, index: int) -> "Model":
        """The same splits, predicting one output. Its impurities are still those of all."""
        if len(self.targets) == 1:
            return self
        target = self.targets[index]
        trees = tuple(tree.for_output(index, target.n_classes) for tree in self.trees)
        return Model(self.schema, (target,), trees, self.lasting_notes | {"shares_impurity": True})

    @property
    def outputs(self) -> list["Model"]:
        """A model for each output."""
        return [self.output(index) for index in range(len(self.targets))]

    def by_output(self, answers: Floats) -> list[Floats]:
        """Answers whose last axis runs over outputs and classes, as an array for each output."""
        parts = np.split(answers, len(self.targets), -1) if len(self.targets) > 1 else [answers]
        return [x[..., : t.n_classes or 1] for x, t in zip(parts, self.targets, strict=True)]

    @property
    def statistic(self) -> str:
        """What a regression tree's values are."""
        return "median" if self.notes.get("criterion") == "absolute_error" else "mean"

    @cached_property
    def spread(self) -> Floats | None:
        """Each node's standard deviation, or mean distance from the median, if that is known."""
        if self.notes.get("criterion") == "poisson" or "shares_impurity" in self.notes:
            return None
        tree = self.tree
        if self.statistic == "median":
            return tree.impurity
        return np.ldexp(np.sqrt(tree.scaled_impurity), tree.impurity_exponent // 2)

    @property
    def tree(self) -> Tree:
        """The tree of a one-tree model."""
        (tree,) = self.trees
        return tree

    @cached_property
    def used_features(self) -> list[int]:
        """The positions of the features that some split or gate reads."""
        if self.gates is not None:
            return np.unique(self.gates.inputs.feature[self.gates.inputs.spread > 0.0]).tolist()
        is_used = np.zeros(len(self.schema.features), np.bool_)
        for tree in self.trees:
            is_used[tree.feature[tree.inner]] = True
        return np.flatnonzero(is_used).tolist()

    def votes(self, tree: Tree) -> Floats:
        """What each of a tree's nodes adds to the sum over trees, by output and class."""
        return tree.value.reshape(tree.node_count, -1) + self.vote_rounding - self.vote_rounding

    @property
    def vote_rounding(self) -> float:
        """Adding and subtracting this rounds a class share so that sums over trees are exact.

        Then the order of adding cannot decide a tie, here or in an export.
        """
        is_needed = self.n_classes and len(self.trees) > 1
        return 2.0 ** len(self.trees).bit_length() if is_needed else 0.0
