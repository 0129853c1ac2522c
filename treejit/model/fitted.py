"""Everything that fitting learns, in one immutable object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Schema, Target
from treejit.data.fingerprint import TRAINING, Fingerprint
from treejit.data.messages import quote
from treejit.model.counts import Counts, dispersion_of
from treejit.model.gates import Gates
from treejit.model.output import Output
from treejit.model.tree import Tree

#: The name of a user's criterion in `fit_info`, and its stand-in in a model that was saved.
CUSTOM = "custom"
_LASTING = (
    "sizing", "size_steps", "criterion", "statistic", "spread", "shares_impurity", "is_drawn",
    "is_edited", "warnings",
)  # fmt: skip


def fit_info_of_format_1(fit_info: Mapping[str, Any]) -> dict[str, Any]:
    """With what its criterion's leaves hold, which that format did not record."""
    leaves: dict[Any, dict[str, Any]] = {
        "absolute_error": {"statistic": "median", "spread": "deviation"},
        "poisson": {"spread": None},
    }
    return {**fit_info, **leaves.get(fit_info.get("criterion"), {})}


@dataclass(frozen=True, eq=False)
class Model:
    """What the columns and the targets were, and the trees whose answers are averaged."""

    schema: Schema
    targets: tuple[Target, ...]
    trees: tuple[Tree, ...]
    #: Further results of the fit, as plain values and arrays. `docs/saving.md` lists them.
    fit_info: Mapping[str, Any] = field(default_factory=dict)
    gates: Gates | None = None  # of a soft tree, in place of its thresholds
    #: Of each table that shaped the model. Models of formats 1 and 2 have none.
    fingerprints: tuple[Fingerprint, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled picture or report holds a model as it is, and one of format 1 has "notes"."""
        if "notes" in state:
            state["fit_info"] = fit_info_of_format_1(state.pop("notes"))
        vars(self).update(state)

    def shaped_by(self, data: Dataset, use: str = TRAINING) -> "Model":
        """The same model, which remembers that these rows went into it."""
        return self.with_fingerprints(Fingerprint.of(self.schema, data.matrix, data.weights, use))

    def with_fingerprints(self, *fingerprints: Fingerprint) -> "Model":
        """The same model, which remembers these tables too."""
        distinct = {x.identity: x for x in (*self.fingerprints, *fingerprints)}
        return replace(self, fingerprints=tuple(distinct.values()))

    def showing_gaps_at(self, nodes: Sequence[int]) -> "Model":
        """The same one-tree model, whose rules say "or missing" at these splits too."""
        if not len(nodes):
            return self
        saw_missing = self.tree.saw_missing.copy()
        saw_missing[list(nodes)] = True
        return replace(self, trees=(replace(self.tree, saw_missing=saw_missing),))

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

    @cached_property
    def output(self) -> Output:
        """The rule from leaf values to predictions."""
        return Output(self.targets, len(self.trees))

    @property
    def deciding(self) -> "Model":
        """The model whose answers are turned into predictions: see `Output.deciding`."""
        return self._without_class_weights or self

    @cached_property
    def _without_class_weights(self) -> "Model | None":
        trees = tuple(map(self.output.deciding, self.trees))
        if trees == self.trees:
            return None
        targets = tuple(replace(target, undoes_class_weight=False) for target in self.targets)
        return replace(self, targets=targets, trees=trees)

    def predicted_at(self, nodes: Any) -> NDArray[Any]:
        """What some nodes of a one-tree model predict: `Output.codes`, shaped (nodes, targets)."""
        return self.output.codes_at(self.deciding.tree, nodes)

    @cached_property
    def leaf_predictions(self) -> Ints:
        """By node, the class that each leaf predicts for the first target; 0 at a split."""
        predicted = np.zeros(self.tree.node_count, np.intp)
        predicted[self.tree.leaf_nodes] = self.predicted_at(self.tree.leaf_nodes)[:, 0]
        return predicted

    def shown_classes(self, nodes: Any) -> Ints:
        """The class whose rate some nodes show: the event, or else the one that each predicts."""
        if self.n_classes and self.target.event is None:
            return self.predicted_at(nodes)[:, 0]
        return np.full(len(nodes), self.event, np.int64)

    @property
    def n_classes(self) -> int:
        """The most classes of any output; 0 for regression."""
        return max(target.n_classes for target in self.targets)

    @property
    def lasting_info(self) -> dict[str, Any]:
        """What of `fit_info` holds for a part of the model too."""
        return {name: self.fit_info[name] for name in _LASTING if name in self.fit_info}

    def for_output(self, index: int) -> "Model":
        """The same splits, predicting one output. Its impurities are still those of all."""
        if len(self.targets) == 1:
            return self
        target = self.targets[index]
        trees = tuple(tree.for_output(index, target.n_classes) for tree in self.trees)
        fit_info = self.lasting_info | {"shares_impurity": True}
        return replace(self, targets=(target,), trees=trees, fit_info=fit_info)

    @property
    def each_output(self) -> list["Model"]:
        """A model for each output."""
        return [self.for_output(index) for index in range(len(self.targets))]

    @property
    def statistic(self) -> str:
        """What a regression tree's values are."""
        return self.fit_info.get("statistic", "mean")

    @property
    def is_custom(self) -> bool:
        """Whether a user's own criterion grew it. Its impurities may then be negative."""
        return self.fit_info.get("criterion") == CUSTOM

    @cached_property
    def spread(self) -> Floats | None:
        """Each node's standard deviation, or mean distance from the median, if that is known."""
        if not (kind := self.fit_info.get("spread", "std")) or "shares_impurity" in self.fit_info:
            return None
        tree = self.tree
        if kind == "deviation":
            return tree.impurity
        return np.ldexp(np.sqrt(tree.scaled_impurity), tree.impurity_exponent // 2)

    @cached_property
    def counts(self) -> Counts | None:
        """Each node's events and exposure, if this is one Poisson tree whose weights are those."""
        is_poisson = self.fit_info.get("criterion") == "poisson" and len(self.targets) == 1
        if not is_poisson or len(self.trees) > 1 or "is_drawn" in self.fit_info:
            return None
        tree = self.tree
        with np.errstate(over="ignore"):
            deviances = 2.0 * tree.impurity * tree.weight
        dispersion = dispersion_of(deviances, tree.n_rows)
        return Counts.of(tree.observed[:, 0, 0] * tree.weight, tree.weight, dispersion)

    @property
    def event(self) -> int:
        """Which of a row's answers ranks it: its number, or one class's share."""
        if self.n_classes and self.target.event is None:
            raise ValueError(
                f"This is about one class, and the model has {self.n_classes:,}. Name it, as in "
                f"pos_label={quote(self.target.labels[-1])}, and refit."
            )
        return self.target.event or 0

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
        return sorted(set().union(*(tree.used_features for tree in self.trees)))
