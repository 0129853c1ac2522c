"""The split that is being tried at a node, as the arguments of `split_node`."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from treejit.data import Feature, Schema
from treejit.data.thresholds import levels_of, read_threshold
from treejit.methods.editing.arguments import (
    BY_HAND_ARGUMENTS,
    at_argument,
    feature_arguments,
    level_argument,
    threshold_argument,
)
from treejit.model import Model
from treejit.model.node_arrays import COLUMN_BY_HAND


def shown_feature(schema: Schema, position: int) -> int:
    """Return the feature by which the page shows a split on one. Scores are shown as levels."""
    return schema.column_of[position] if schema.features[position].scores else position


@dataclass(frozen=True)
class Trial:
    """A split that is being tried: a column at a node, its cut, and the side for its gaps."""

    schema: Schema
    node: int
    position: int  # of the feature that the page shows; see `shown_feature`
    #: The argument `at`, with `by_hand` unless a person gave the cut, and with the `part` of any
    #: score. Empty for the best cut.
    cut: dict[str, Any] = field(default_factory=dict)
    #: "left" or "right"; or None, to leave the side to `split_node`.
    missing: str | None = None

    @classmethod
    def start(cls, model: Model, node: int, position: int) -> Self:
        """Return the node's present split if that is on a feature, and else the feature's best."""
        trial = cls(model.schema, node, position)
        tree = model.tree
        if not trial._is_split_in(model):
            return trial
        trial = trial.at_split_of(model)
        if not tree.saw_missing[node]:
            return trial
        return replace(trial, missing="left" if tree.missing_left[node] else "right")

    @property
    def _feature(self) -> Feature:
        return self.schema.features[self.position]

    def _is_split_in(self, model: Model) -> bool:
        """Whether a model's tree splits the node on this trial's feature."""
        position = int(model.tree.feature[self.node])
        return position >= 0 and shown_feature(self.schema, position) == self.position

    def at_split_of(self, model: Model) -> Self:
        """Return this trial, cut where a model's tree cuts the node.

        Rounding will spare the threshold only if a person typed it.
        """
        tree = model.tree
        split = tree.split_at(self.node)
        feature = self.schema.features[split.feature]
        cut = feature_arguments(self.schema, split.feature, has_at=True)
        cut["at"] = at_argument(split, feature, feature)
        mark = 0 if tree.by_hand is None else int(tree.by_hand[self.node])
        return replace(self, cut=cut | BY_HAND_ARGUMENTS[mark or COLUMN_BY_HAND])

    def at_text(self, text: str) -> Self:
        """Return this trial, cut at a threshold that was typed or dragged to."""
        threshold = read_threshold(self._feature, text)
        return replace(self, cut={"at": threshold_argument(self._feature, threshold)})

    def at_levels(self, codes: list[int]) -> Self:
        """Return this trial, with some levels going left."""
        levels = levels_of(self._feature)
        left_levels = [level_argument(levels[code]) for code in sorted(codes)]
        is_ordered = not self._feature.reading.splits_by_subset
        if is_ordered and left_levels:  # the highest level on the left is the threshold
            return replace(self, cut={"at": left_levels[-1]})
        return replace(self, cut={"at": left_levels})

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `split_node`."""
        subject = feature_arguments(self.schema, self.position, has_at=bool(self.cut))
        arguments = {"node": self.node, **subject, **self.cut}
        if self.missing:
            arguments["missing"] = self.missing
        return arguments

    def changes_nothing(self, tried: Model, current: Model) -> bool:
        """Whether a person has already given the node the split that this trial gives it."""
        node = self.node
        if not self._is_split_in(current) or not current.tree.is_by_hand(node):
            return False
        if current.tree.missing_left[node] != tried.tree.missing_left[node]:
            return False
        return self.at_split_of(tried).cut == self.at_split_of(current).cut
