"""Editing a tree on rows that are already read, as an estimator's methods and the editor do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from treejit.data import as_table
from treejit.data.feature import refuse_exposure
from treejit.data.messages import CollectWarnings, quote, suggestion
from treejit.data.row_values import read_groups
from treejit.data.schema import find_columns
from treejit.data.targets import refuse_new_classes
from treejit.data.thresholds import read_step
from treejit.data.weights import are_uneven
from treejit.engine import Settings
from treejit.estimators.parameters import ALLOWED, FLAG, NONE, checked, one_of, real, whole
from treejit.methods.editing import regrowing, rounding
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.parts import features_meant
from treejit.methods.editing.splitting import check_sides, choose_split
from treejit.methods.editing.structure import bare, cut_for_growth, one_leaf, with_split
from treejit.methods.fitting import fit_tree
from treejit.methods.origin import origin_of
from treejit.model import LEAF, Model, Tree
from treejit.model.node_arrays import ALL_BY_HAND, COLUMN_BY_HAND
from treejit.model.records import SizeStep
from treejit.model.row_reader import TrainingRows

if TYPE_CHECKING:
    from treejit.estimators.editable_tree import EditableTree

#: The parameters that a call of `grow` may replace.
_LIMITS = (
    "max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf",
    "min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha",
)  # fmt: skip
_ALLOWED_LIMITS = ALLOWED | {"max_leaf_nodes": [whole(1), NONE]}


@dataclass(frozen=True)
class Edits:
    """The editing methods of `EditableTree`, without the rows as arguments. Each gives a model."""

    estimator: "EditableTree"  # for its parameters
    model: Model  # which is to be edited
    rows: TrainingRows

    @classmethod
    def read(
        cls, estimator: "EditableTree", X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> Self:
        """Read the rows. An unfitted estimator starts from one leaf, which has no counts yet."""
        parameters = estimator._parameters()
        row_reader = estimator._row_reader
        table = as_table(X)
        if not estimator.__sklearn_is_fitted__():
            with CollectWarnings() as warnings:
                rows = row_reader.read_training_rows(table, y, sample_weight, groups)
            settings = estimator._settings(parameters, rows.schema, rows.targets[0], rows.data)
            origin = replace(origin_of(settings, rows.targets[0]), size_steps=())
            model = rows.empty_model(origin).with_tree(one_leaf()).with_warnings(warnings)
            return cls(estimator, model, rows)

        groups = read_groups(groups, table)
        data = estimator._read_like_training(table, y, sample_weight, groups)
        refuse_new_classes(data)
        model = estimator._judged_model
        has_same_size = model.tree.n_rows[0] == table.n_rows
        if model.targets[0].is_weighted and has_same_size and sample_weight is None:
            raise ValueError(
                "The tree was fitted with weights, and an edit takes its counts and values from "
                "the rows again. Pass the same sample_weight, or sample_weight=1 for none."
            )
        needs_groups = any(feature.is_grouped for feature in model.schema.features)
        if needs_groups and data.cross_fitting is not None and groups is None:
            raise ValueError(
                "The tree was fitted with groups, which decide how its ids are judged on these "
                "rows. Pass the same groups."
            )
        model = row_reader.applied_to(model, are_uneven(data.sample_weights))
        rows = TrainingRows(model.schema, model.targets, data, row_reader.custom_criterion, groups)
        return cls(estimator, model, rows)

    @cached_property
    def settings(self) -> Settings:
        """The estimator's parameters of growth."""
        return self._settings_of(self.estimator._parameters())

    def _settings_of(self, parameters: dict[str, Any]) -> Settings:
        rows = self.rows
        return self.estimator._settings(parameters, rows.schema, rows.targets[0], rows.data)

    def split_node(
        self,
        node: int = 0,
        on: Any = None,
        at: Any = None,
        missing: str | None = None,
        by_hand: bool | str = True,
        part: str | None = None,
    ) -> Model:
        """Put one split in place of all that is under a node."""
        tree = self.model.tree
        if isinstance(node, str):
            raise ValueError(f"node is an id. Name a column with on={quote(node)}.")
        node = tree.checked_node(node)
        missing = checked("missing", missing, [one_of("left", "right"), NONE])
        by_hand = checked("by_hand", by_hand, [FLAG, one_of("column")])
        if on is None and at is not None:
            raise ValueError(f"at={quote(at)} needs its column. Name that with on=.")
        if on is None and part is not None:
            raise ValueError(f"part={quote(part)} needs its column. Name that with on=.")
        positions = None if on is None else self._features_meant(on, part, at)
        missing_left = None if missing is None else missing == "left"

        here = NodeRows.at(tree, node, self.rows.data, self.settings)
        split = choose_split(here, self.model.schema, positions, at, missing_left)
        check_sides(here, self.model, split, keeps_order=bool(by_hand))
        if not by_hand:
            mark = 0
        elif by_hand is True and at is not None:
            mark = ALL_BY_HAND
        else:
            mark = COLUMN_BY_HAND
        return self.refit(with_split(tree, node, split, mark))

    def _features_meant(self, on: Any, part: Any, at: Any) -> list[int]:
        schema = self.model.schema
        columns = find_columns(schema.column_names, on)
        if len(columns) != 1:
            raise ValueError(f"on must be one column, not {quote(on)}.")
        (column,) = columns
        refuse_exposure(schema.features[column])
        allowed_parts = self.estimator._row_reader.calendar_parts(schema).get(column, ())
        return features_meant(schema, column, part, at, allowed_parts)

    def grow(self, node: Any = None, exclude: Any = (), **limits: Any) -> Model:
        """Grow under one node or several, or under every leaf."""
        for name, limit in limits.items():
            if name not in _LIMITS:
                raise TypeError(
                    f"grow takes no {quote(name)}{suggestion(name, _LIMITS)}. Its limits are "
                    f"{', '.join(_LIMITS)}."
                )
            limits[name] = checked(name, limit, _ALLOWED_LIMITS[name])
        schema = self.model.schema
        columns = set(find_columns(schema.column_names, () if exclude is None else exclude))
        if len(columns | schema.excluded) == schema.n_columns:
            raise ValueError("exclude names every column, which leaves nothing to split on.")
        excluded = {position for column in columns for position in schema.features_of(column)}

        tree = bare(self.model.tree)
        may_grow = tree.left == LEAF
        if node is not None:
            nodes = node if isinstance(node, list | tuple) else [node]
            tree, may_grow = cut_for_growth(tree, nodes)
        parameters = self.estimator._parameters() | limits
        settings = self._settings_of(parameters)
        settings = replace(settings, excluded=settings.excluded | excluded)
        plan = self.estimator._tree_plan(parameters, settings)
        if tree.node_count > 1:
            return self._edited(regrowing.grow_under(tree, may_grow, self.rows, plan), "edited")

        # From one leaf, this is a new fit.
        model = fit_tree(self.rows, plan).with_warnings(self.model.origin.warnings)
        if schema.scored:  # the rows that gave the scores must still be known, and come first
            known = self.model.with_fingerprints(self.rows.fingerprint)
            model = replace(model, fingerprints=known.fingerprints)
        return replace(model, origin=replace(model.origin, is_edited=bool(limits or excluded)))

    def round_thresholds(self, to: Any = None, tolerance: float = 0.01) -> Model:
        """Move the thresholds to rounder values."""
        if not isinstance(to, Mapping | None):
            raise ValueError(f"to must be a dict of columns and their steps, not {quote(to)}.")
        schema = self.model.schema
        tolerance = checked("tolerance", tolerance, [real(1)])
        to = to or {}
        steps = {}
        columns = find_columns(schema.column_names, list(to))
        for column, step in zip(columns, to.values(), strict=True):
            steps[column] = read_step(schema.features[column], step)
        root = NodeRows.at_root(self.rows.data, self.settings)
        with self.estimator._threads.pool(len(root.rows) // 2) as pool:
            tree = rounding.round_thresholds(self.model, root, steps, tolerance, pool)
        return self.refit(tree, "rounded")

    def prune(self, nodes: list[int]) -> Model:
        """Make some nodes leaves."""
        return self.estimator._with(self.model).prune(nodes=nodes)._model

    def refit(self, tree: Tree, how: str = "edited") -> Model:
        """Take a tree's counts and values from the rows. `how` names the size step."""
        with self.estimator._threads.pool(self.rows.data.matrix.n_rows // 2) as pool:
            refitted = regrowing.refit(tree, self.rows.data, self.settings, pool)
        return self._edited(refitted, how)

    def _edited(self, tree: Tree, how: str) -> Model:
        """The model with an edited tree, and a record of the edit."""
        origin = replace(
            origin_of(self.settings, self.model.targets[0]),
            sizing="refitted" if how == "refitted" else "edited",
            size_steps=self.model.steps_after(SizeStep(how, tree.n_leaves)),
            is_edited=True,
            warnings=self.model.origin.warnings,
        )
        return self.rows.recorded_in(self.model.with_trees([tree], origin))
