"""Growing and editing a tree on rows that are already read, as `fit` and the editor have them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from treejit._jit import Flags, Ints
from treejit.data import Dataset, Schema, Target, as_table
from treejit.data.feature import refuse_exposure
from treejit.data.messages import OneWarning, quote, suggestion
from treejit.data.row_values import read_groups
from treejit.data.schema import find_columns
from treejit.data.targets import refuse_new_classes
from treejit.data.thresholds import read_step
from treejit.data.weights import are_uneven
from treejit.engine import Grower, Progress, Settings, growth_job
from treejit.estimators.parameters import (
    ALLOWED,
    FLAG,
    NONE,
    checked,
    draw_seed,
    one_of,
    real,
    whole,
)
from treejit.methods.editing import regrowing, rounding
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.splitting import check_sides, choose_split
from treejit.methods.editing.structure import bare, cut_for_growth, one_leaf, with_split
from treejit.methods.pruning.cross_validation import grow_and_prune, make_folds
from treejit.model import Model, Output, Tree
from treejit.model.size_steps import followed_by, step
from treejit.model.tree import ALL_BY_HAND, COLUMN_BY_HAND

_LIMITS = (
    "max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf",
    "min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha",
)  # fmt: skip


class Rows(NamedTuple):
    """The rows that a tree is fitted or edited on, already read."""

    data: Dataset
    groups: Ints | None = None


def grow_tree(
    estimator: Any,
    schema: Schema,
    targets: tuple[Target, ...],
    rows: Rows,
    parameters: dict[str, Any],
    excluded: frozenset[int] = frozenset(),
    start: tuple[Tree, Flags] | None = None,
) -> tuple[Tree, dict[str, Any]]:
    """A tree and its `fit_info`: from one leaf, or from some of the leaves of a `start`."""
    data = rows.data
    alpha = parameters["ccp_alpha"]
    source = parameters.get("random_state")
    settings = estimator._settings(parameters, schema, targets[0], data)
    settings = replace(settings, excluded=settings.excluded | excluded)
    output = Output(targets, 1)
    folds = []
    if isinstance(alpha, str):
        folds = make_folds(parameters.get("cv", 5), data, rows.groups, draw_seed(source or 0))
    seed = draw_seed(source) if settings.is_random else 0
    n_cells = data.matrix.n_rows * len(schema.features) // 4  # a root is one thread's work
    bar = Progress(parameters["verbose"], n_trees := 1 + len(folds))
    with growth_job(data, settings, n_trees), estimator._pool(n_cells) as pool, bar:
        grower = Grower(data, settings, pool, bar)
        if start is None:
            grow = partial(grower.grow, seed=seed, pool=pool)
            return grow_and_prune(grower, grow, output, alpha, folds, pool)
        tree = regrowing.grow_under(*start, grower, output, alpha, folds, seed, pool)
    return tree, settings.fit_info(0.0) | {"sizing": "edited"}


@dataclass(frozen=True)
class Edits:
    """The methods of `Steerable`, for a fitted estimator and its rows. Each gives a new one."""

    estimator: Any
    rows: Rows

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        """Read the rows. An unfitted estimator gets one leaf, whose counts are yet to be taken."""
        estimator._parameters()
        if not estimator.__sklearn_is_fitted__():
            with OneWarning() as remarks:
                schema, targets, data, table = estimator._learn(X, y, sample_weight)
            model = Model(schema, targets, (one_leaf(),), {"size_steps": []})
            start = copy(estimator)._keep(model, remarks)
            return cls(start, Rows(data, read_groups(groups, table)))
        table = as_table(X)
        model = estimator._model
        has_same_size = model.tree.n_rows[0] == table.n_rows
        refuse_new_classes(data := estimator._read_labelled(table, y, sample_weight))
        if model.targets[0].is_weighted and has_same_size and sample_weight is None:
            raise ValueError(
                "The tree was fitted with weights, and an edit takes its counts and values from "
                "the rows again. Pass the same sample_weight, or sample_weight=1 for none."
            )
        estimator = estimator._with(
            estimator._as_now_described(model, are_uneven(data.sample_weights))
        )
        return cls(estimator, Rows(data, read_groups(groups, table)))

    @property
    def model(self) -> Model:
        """The estimator's."""
        return self.estimator._model

    @cached_property
    def settings(self) -> Settings:
        """Its parameters of growth."""
        parameters = self.estimator._parameters()
        model = self.model
        return self.estimator._settings(parameters, model.schema, model.targets[0], self.rows.data)

    def split_node(
        self,
        node: int = 0,
        on: Any = None,
        at: Any = None,
        missing: str | None = None,
        by_hand: bool | str = True,
    ) -> Any:
        """One split in place of all that is under a node."""
        tree = self.model.tree
        schema = self.model.schema
        if isinstance(node, str):
            raise ValueError(f"node is an id. Name a column with on={quote(node)}.")
        node = tree.checked_node(node)
        missing = checked("missing", missing, [one_of("left", "right"), NONE])
        by_hand = checked("by_hand", by_hand, [FLAG, one_of("column")])
        if on is None and at is not None:
            raise ValueError(f"at={quote(at)} needs its column. Name that with on=.")
        if on is not None and len(find_columns(schema.names, on)) != 1:
            raise ValueError(f"on must be one column, not {quote(on)}.")
        position = None if on is None else find_columns(schema.names, on)[0]
        if position is not None:
            refuse_exposure(schema.features[position])
        here = NodeRows.at(tree, node, self.rows.data, self.settings)
        split = choose_split(here, schema, position, at, missing and missing == "left")
        check_sides(here, self.model, split, keeps_order=bool(by_hand))
        mark = ALL_BY_HAND if by_hand is True and at is not None else COLUMN_BY_HAND * bool(by_hand)
        return self.refit(with_split(tree, node, split, mark))

    def grow(self, node: Any = None, exclude: Any = (), **limits: Any) -> Any:
        """Growth under one node or several, or under every leaf."""
        for name in set(limits).difference(_LIMITS):
            raise TypeError(
                f"grow takes no {quote(name)}{suggestion(name, _LIMITS)}. Its limits are "
                f"{', '.join(_LIMITS)}."
            )
        tree = bare(self.model.tree)
        schema = self.model.schema
        rules = ALLOWED | {"max_leaf_nodes": [whole(1), NONE]}
        own = {name: checked(name, limit, rules[name]) for name, limit in limits.items()}
        excluded = frozenset(find_columns(schema.names, () if exclude is None else exclude))
        if len(excluded | schema.excluded) == len(schema.names):
            raise ValueError("exclude names every column, which leaves nothing to split on.")
        may_grow = tree.left < 0
        if node is not None:
            tree, may_grow = cut_for_growth(
                tree, node if isinstance(node, list | tuple) else [node]
            )
        start = (tree, may_grow) if tree.node_count > 1 else None
        parameters = self.estimator._parameters() | own
        tree, fit_info = grow_tree(
            self.estimator, schema, self.model.targets, self.rows, parameters, excluded, start
        )
        if start:
            fit_info["size_steps"] = followed_by(self.model, step("edited", tree.n_leaves))
        if start or own or excluded:
            fit_info["is_edited"] = True
        return self._holding(tree, fit_info, is_afresh=start is None)

    def round_thresholds(self, to: Any = None, tolerance: float = 0.01) -> Any:
        """Rounder thresholds."""
        if not isinstance(to, Mapping | None):
            raise ValueError(f"to must be a dict of columns and their steps, not {quote(to)}.")
        schema = self.model.schema
        tolerance = checked("tolerance", tolerance, [real(1)])
        given = zip(find_columns(schema.names, list(to or {})), (to or {}).values(), strict=True)
        steps = {position: read_step(schema.features[position], step) for position, step in given}
        root = NodeRows.at_root(self.rows.data, self.settings)
        with self.estimator._pool(len(root.rows) // 2) as pool:
            tree = rounding.round_thresholds(self.model, root, steps, tolerance, pool)
        return self.refit(tree, "rounded")

    def prune(self, nodes: list[int]) -> Any:
        """Leaves in place of some nodes."""
        return self.estimator.prune(nodes=nodes)

    def refit(self, tree: Tree, how: str = "edited") -> Any:
        """These splits, measured on the rows. `how` is the step in the account of its size."""
        with self.estimator._pool(self.rows.data.matrix.n_rows // 2) as pool:
            tree = regrowing.refit(tree, self.rows.data, self.settings, pool)
        fit_info = self.settings.fit_info(0.0) | {"is_edited": True}
        fit_info["sizing"] = "refitted" if how == "refitted" else "edited"
        fit_info["size_steps"] = followed_by(self.model, step(how, tree.n_leaves))
        return self._holding(tree, fit_info)

    def _holding(self, tree: Tree, fit_info: dict[str, Any], is_afresh: bool = False) -> Any:
        earlier = () if is_afresh else self.model.fingerprints
        model = replace(self.model, trees=(tree,), fit_info=fit_info, fingerprints=earlier)
        model = model.shaped_by(self.rows.data)
        return self.estimator._with(model)._keep(model, self.model.fit_info.get("warnings", []))
