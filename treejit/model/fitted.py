"""Everything that fitting learns, in one immutable object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from treejit.data.schema import Schema
from treejit.data.targets import Target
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
