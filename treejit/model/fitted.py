"""`Model`: everything that fitting learns, in one immutable object."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data import Dataset, Schema, Target
from treejit.data.fingerprint import TRAINING, Fingerprint
from treejit.data.messages import quote
from treejit.data.profiles import Profiles, profiles_of
from treejit.model import words
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.gates import Gates
from treejit.model.leaves import LEAF_KINDS, ClassShares, Leaves, Mean, Survival
from treejit.model.notes import fields_from_notes
from treejit.model.records import (
    CrossValidation,
    ForestRecord,
    Origin,
    Proof,
    SizeStep,
    TrainingCurves,
)
from treejit.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model: its columns, its targets, and the trees whose votes are averaged."""

    schema: Schema
    targets: tuple[Target, ...]
    trees: tuple[Tree, ...]
    origin: Origin
    gates: Gates | None = None  # of a soft tree, in place of its thresholds
    #: One for each table that shaped the model. Models of formats 1 and 2 have none.
    fingerprints: tuple[Fingerprint, ...] = ()
    #: How each column in use spread in training. Models of formats 1 and 2 have none.
    profiles: Profiles = field(default_factory=dict)

    # The results of one kind of fit. `with_trees` drops them.
    ccp_alpha: float | None = None  # the price of a leaf that gives this tree
    cross_validation: CrossValidation | None = None
    forest: ForestRecord = ForestRecord()  # noqa: RUF009, since a tuple cannot change
    proof: Proof | None = None
    training_curves: TrainingCurves | None = None

    # These follow the estimator's parameters, and are not saved with the model.
    custom_criterion: CustomCriterion | None = None
    takes_best_path: bool = False  # whether a soft tree predicts by the likeliest leaf alone

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"custom_criterion": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the model of a pickled picture. Formats 1 and 2 held a dictionary of notes."""
        if "origin" not in state:
            notes = state["notes"] if "notes" in state else state["fit_info"]
            kept = {name: state[name] for name in ("schema", "targets", "trees", "gates")}
            state = kept | fields_from_notes(notes, state["targets"])
        vars(self).update({"profiles": {}} | state)

    @cached_property
    def leaves(self) -> Leaves:
        """What the leaves hold, and all that follows from that."""
        kind = LEAF_KINDS[self.origin.leaf_kind]
        return kind(self.targets, self.trees, self.origin, self.custom_criterion)

    @property
    def class_shares(self) -> ClassShares:
        """The `leaves` of a classifier, for work that only a classifier has."""
        assert isinstance(self.leaves, ClassShares)
        return self.leaves

    @property
    def survival(self) -> Survival:
        """The `leaves` of a survival model, for work that only such a model has."""
        assert isinstance(self.leaves, Survival)
        return self.leaves

    @property
    def tree(self) -> Tree:
        """The tree of a one-tree model."""
        (tree,) = self.trees
        return tree

    @property
    def target(self) -> Target:
        """The target of a one-output model."""
        self.require_one_output()
        return self.targets[0]

    def require_one_output(self) -> None:
        """Raise ValueError if the model has several outputs."""
        if len(self.targets) > 1:
            raise ValueError(
                f"This needs one output, and the model has {len(self.targets)}. Choose one, as in "
                f"model.for_output({quote(self.targets[0].name)})."
            )

    @property
    def target_names(self) -> str:
        """What the model predicts, as text."""
        return ", ".join(words.label(target.name) for target in self.targets)

    @property
    def ranking_column(self) -> int:
        """The column of a one-output model's raw predictions by which rows are ranked."""
        self.require_one_output()
        return self.leaves.ranking_column

    @property
    def n_classes(self) -> int:
        """The most classes of any output; 0 for regression."""
        return max(target.n_classes for target in self.targets)

    @property
    def soft(self) -> Gates:
        """The gates of a soft tree."""
        assert self.gates is not None
        return self.gates

    @cached_property
    def used_features(self) -> list[int]:
        """The positions of the features that some split or gate reads."""
        if self.gates is not None:
            inputs = self.gates.inputs
            return np.unique(inputs.feature[inputs.spread > 0.0]).tolist()
        return sorted(set().union(*(tree.used_features for tree in self.trees)))

    @property
    def deciding(self) -> "Model":
        """The model whose raw predictions decide: this one, unless costs undo `class_weight`."""
        return self._without_class_weights or self

    @cached_property
    def _without_class_weights(self) -> "Model | None":
        if self.leaves.deciding_trees == self.trees:
            return None  # to cache the model in itself would keep it alive
        targets = tuple(replace(target, undoes_class_weight=False) for target in self.targets)
        return replace(self, targets=targets, trees=self.leaves.deciding_trees)

    @cached_property
    def fraction(self) -> "Model | None":
        """If a forest's votes have weights: the forest as two plain means, whose ratio it predicts.

        The first output is the vote times its weight, and the second the weight. So a survival
        forest pools its leaves' events and their expected events, and never averages their ratios.
        """
        if len(self.trees) == 1 or self.trees[0].vote_weight is None:
            return None
        targets = Target("numerator"), Target("denominator")
        trees = tuple(tree.as_fraction() for tree in self.trees)
        return Model(self.schema, targets, trees, Origin(Mean.name, self.origin.criterion))

    def judged_by(self, criterion: CustomCriterion | None) -> "Model":
        """Return the model with an estimator's custom criterion, which must suit the leaves."""
        self.leaves.check_criterion(criterion)
        if criterion is self.custom_criterion:
            return self
        return replace(self, custom_criterion=criterion)

    def with_tree(self, tree: Tree) -> "Model":
        """Return the model with one other tree, and with all its records."""
        return replace(self, trees=(tree,))

    def with_trees(self, trees: Sequence[Tree], origin: Origin) -> "Model":
        """A model of other trees on the same columns, without the results of this model's fit."""
        return Model(
            self.schema,
            self.targets,
            tuple(trees),
            origin,
            self.gates,
            self.fingerprints,
            self.profiles,
            custom_criterion=self.custom_criterion,
            takes_best_path=self.takes_best_path,
        )

    def with_warnings(self, warnings: Sequence[str]) -> "Model":
        """Return the model with the distinct warnings that were given as its rows were read."""
        if not warnings:
            return self
        return replace(self, origin=replace(self.origin, warnings=tuple(dict.fromkeys(warnings))))

    def steps_after(self, *steps: SizeStep) -> tuple[SizeStep, ...] | None:
        """The steps that gave this tree its size, followed by some more."""
        origin = self.origin
        if origin.size_steps is None:
            origin = origin.after(SizeStep("unknown", self.tree.n_leaves))
        return origin.after(*steps).size_steps

    def for_output(self, output: int) -> "Model":
        """Return a model of one output. The impurities are still those of all the outputs."""
        if len(self.targets) == 1:
            return self
        target = self.targets[output]
        trees = [tree.for_output(output, target.n_classes) for tree in self.trees]
        model = self.with_trees(trees, replace(self.origin, shares_impurity=True))
        return replace(model, targets=(target,))

    @property
    def each_output(self) -> list["Model"]:
        """A model for each output."""
        return [self.for_output(output) for output in range(len(self.targets))]

    def y_of_output(self, data: Dataset, output: int) -> Floats:
        """The part of some rows' targets that `for_output(output)` is about."""
        if not self.leaves.predicts_y:
            return data.targets  # all the columns of y together give the one output
        return data.outputs[:, output]

    def shaped_by(self, data: Dataset, use: str = TRAINING) -> "Model":
        """Return the model with a fingerprint of some rows that went into it."""
        return self.with_fingerprints(Fingerprint.of(self.schema, data.matrix, data.weights, use))

    @property
    def used_columns(self) -> list[int]:
        """The positions of the columns that some split or gate reads."""
        return self.schema.columns_of(self.used_features)

    @property
    def profiled_features(self) -> list[int]:
        """The positions of the columns in use, and of their calendar parts that are in use."""
        derived = [i for i in self.used_features if i >= self.schema.n_columns]
        return [*self.used_columns, *(i for i in derived if i not in self.schema.scored)]

    def profiled_on(self, data: Dataset) -> "Model":
        """Return the model with the profiles that its columns have in its training rows."""
        return replace(
            self, profiles=profiles_of(data.matrix, self.profiled_features, data.sample_weights)
        )

    def with_fingerprints(self, *fingerprints: Fingerprint) -> "Model":
        """Return the model with the fingerprints of some more tables."""
        distinct = {}
        for fingerprint in (*self.fingerprints, *fingerprints):
            distinct[fingerprint.identity] = fingerprint
        return replace(self, fingerprints=tuple(distinct.values()))

    def showing_gaps_at(self, nodes: Sequence[int]) -> "Model":
        """Return a one-tree model whose rules say "or missing" at some more splits."""
        if not len(nodes):
            return self
        saw_missing = self.tree.saw_missing.copy()
        saw_missing[list(nodes)] = True
        return self.with_tree(replace(self.tree, saw_missing=saw_missing))
