"""The split that is being tried at a node, as the arguments of `split_node`."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from treejit.data import Schema
from treejit.data.thresholds import levels_of, read_threshold
from treejit.methods.editing.arguments import (
    BY_HAND_ARGUMENTS,
    at_argument,
    column_argument,
    level_argument,
    threshold_argument,
)
from treejit.model import Model
from treejit.model.tree import COLUMN_BY_HAND


@dataclass(frozen=True)
class Trial:
    """A column at a node, where it is cut, and where its missing values go."""

    schema: Schema
    node: int
    position: int
    #: `at`, and `by_hand` unless a person gave it. If this is empty, the column's best is sought.
    cut: dict[str, Any] = field(default_factory=dict)
    missing: str | None = None

    @classmethod
    def start(cls, model: Model, node: int, position: int) -> Self:
        """The node's own split if that is on this column, and else the column's best."""
        trial = cls(model.schema, node, position)
        tree = model.tree
        if tree.feature[node] != position:
            return trial
        side = "left" if tree.missing_left[node] else "right"
        return replace(trial.at_split_of(model), missing=side if tree.saw_missing[node] else None)

    def at_split_of(self, model: Model) -> Self:
        """The same, cut where a tree cuts the node. Rounding spares it only if it was typed."""
        tree = model.tree
        feature = self.schema.features[self.position]
        mark = 0 if tree.by_hand is None else int(tree.by_hand[self.node])
        at = at_argument(tree.split_at(self.node), feature, feature)
        return replace(self, cut={"at": at} | BY_HAND_ARGUMENTS[mark or COLUMN_BY_HAND])

    def at_text(self, text: str) -> Self:
        """The same, cut at a threshold that was typed or dragged to."""
        feature = self.schema.features[self.position]
        return replace(self, cut={"at": threshold_argument(feature, read_threshold(feature, text))})

    def at_levels(self, codes: list[int]) -> Self:
        """The same, with these levels going left."""
        feature = self.schema.features[self.position]
        levels = [level_argument(levels_of(feature)[code]) for code in sorted(codes)]
        at = levels if feature.kind == "category" or not levels else levels[-1]
        return replace(self, cut={"at": at})

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `split_node`."""
        column = {"node": self.node, "on": column_argument(self.schema, self.position)}
        return column | self.cut | ({"missing": self.missing} if self.missing else {})

    def changes_nothing(self, tried: Model, current: Model) -> bool:
        """Whether a person has already given the node the split that this trial gives it."""
        before = current.tree
        node = self.node
        if before.feature[node] != self.position or not before.is_by_hand(node):
            return False
        is_same_side = before.missing_left[node] == tried.tree.missing_left[node]
        return bool(is_same_side) and self.at_split_of(tried).cut == self.at_split_of(current).cut
