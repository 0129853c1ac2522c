"""Overruling a tree: forcing a split, growing again, refitting, and rounding thresholds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import Flags, Ints
from treejit.data import Dataset, Schema, as_table
from treejit.data.messages import OneWarning, quote, suggestion, warn
from treejit.data.schema import find_columns
from treejit.data.targets import read_groups, refuse_new_classes
from treejit.data.thresholds import read_step
from treejit.engine import Grower, Progress, Settings, growth_job
from treejit.estimators.base import Estimator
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
from treejit.methods.editing.structure import bare, one_leaf, with_split
from treejit.methods.pruning.cross_validation import grow_and_prune, make_folds
from treejit.model import Model, Tree
from treejit.model.tree import ALL_BY_HAND, COLUMN_BY_HAND

_LIMITS = (
    "max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf",
    "min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha",
)  # fmt: skip


class Rows(NamedTuple):
    """The rows that a tree is fitted or edited on, already read."""

    data: Dataset
    groups: Ints | None = None


class Steerable(Estimator):
    """Edits to one tree. Each has a private twin that takes `Rows`, for the editor."""

    _settings: Callable[[dict[str, Any], Schema, Dataset], Settings]

    def split_node(
        self,
        X: Any,
        y: Any,
        node: int = 0,
        on: Any = None,
        at: Any = None,
        *,
        missing: str | None = None,
        by_hand: bool | str = True,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Replace what is under a node by one split. An unfitted tree starts as one leaf.

        The split may break a size limit. An empty side or a broken `monotonic_cst` is an error.

        Parameters
        ----------
        X, y : the training rows and their targets
            Every node's counts and values are taken from them.
        node : int
            Its id, as in `to_text` and the picture.
        on : a column's name or position, optional
            By default the column with the best split.
        at : a number, time or ordered level; or a collection of unordered levels, optional
            Values up to it go left, or those levels do. By default the column's best split.
        missing : {"left", "right"}, optional
            The side for missing values and unseen levels. By default it is the one that gains
            more or, if no value is missing at the node, the heavier.
        by_hand : True, False or "column"
            True marks the split, so that automatic pruning keeps it and `round_thresholds` leaves a
            given `at` alone. "column" lets that be rounded. False makes an ordinary split,
            whose values are clipped if they break `monotonic_cst`.
        sample_weight, exposure : as for `fit`

        Returns
        -------
        A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().split_node(X, y, on="island", at=["Biscoe"])
        >>> tree.rules()["rule"].tolist()
        ['island is Biscoe', 'island in {Dream, Torgersen}']
        """
        with OneWarning():
            start, rows = self._to_edit(X, y, sample_weight, exposure)
            return start._split_node(rows, node, on, at, missing, by_hand)

    def grow(
        self,
        X: Any,
        y: Any,
        node: int | None = None,
        *,
        exclude: Any = (),
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
        **limits: Any,
    ) -> Self:
        """Grow greedily under a node, or under every leaf. From one leaf, that is what `fit` does.

        Parameters
        ----------
        X, y : the training rows and their targets
            Every node's counts and values are taken from them.
        node : int, optional
            All that is under it is grown afresh.
        exclude : columns' names or positions
            The new splits do not use these.
        sample_weight, groups, exposure : as for `fit`
        **limits
            In place of the estimator's, for this call: `max_depth` and `max_leaf_nodes`, which
            count the whole tree; `min_samples_split`, `min_samples_leaf`,
            `min_weight_fraction_leaf` and `min_impurity_decrease`; and `ccp_alpha`, which prunes
            only the new splits.

        Returns
        -------
        A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().split_node(X, y, on="island", at=["Biscoe"])
        >>> tree.grow(X, y, exclude=["sex"], max_leaf_nodes=4).get_n_leaves()
        4
        """
        with OneWarning():
            start, rows = self._to_edit(X, y, sample_weight, exposure, groups)
            return start._grow(rows, node, exclude, **limits)

    def refit(self, X: Any, y: Any, *, sample_weight: Any = None, exposure: Any = None) -> Self:
        """The same splits, with every count and value taken from other rows.

        On rows that did not choose the splits, the leaves' values are honest estimates.

        Parameters
        ----------
        X, y : rows and their targets
            A branch that none of them reaches is cut off, with a warning.
        sample_weight, exposure : as for `fit`

        Returns
        -------
        A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X[::2], y[::2])
        >>> tree.refit(X[1::2], y[1::2]).rules()["n"].tolist()
        [53, 119]
        """
        with OneWarning():
            tree = self._model.tree
            return self._refit(self._to_edit(X, y, sample_weight, exposure)[1], tree, "refitted")

    def round_thresholds(
        self,
        X: Any,
        y: Any,
        to: Mapping[Any, Any] | None = None,
        tolerance: float = 0.01,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Move thresholds to round numbers and dates, from the root down. Those set by hand stay.

        Parameters
        ----------
        X, y : the training rows and their targets
            Every node's counts and values are taken from them. A leaf that loses all its rows is
            cut off, with a warning.
        to : dict by column, optional
            A threshold on such a column moves to the multiple of this that gains most. For times it
            is a duration such as "15min"; or "month", "quarter" or "year".
        tolerance : float from 0 to 1
            Any other is rounded, up or down, as far as loses at most this share of its gain and
            takes no leaf below `min_samples_leaf` or `min_weight_fraction_leaf`. 0 moves no row.
        sample_weight, exposure : as for `fit`

        Returns
        -------
        A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.round_thresholds(X, y, to={"flipper_length_mm": 5}).rules()["rule"].iloc[1]
        'flipper_length_mm > 205'
        """
        with OneWarning():
            _ = self._model  # which refuses an unfitted tree
            rows = self._to_edit(X, y, sample_weight, exposure)[1]
            return self._round_thresholds(rows, to, tolerance)

    def _to_edit(
        self, X: Any, y: Any, sample_weight: Any, exposure: Any, groups: Any = None
    ) -> tuple[Self, Rows]:
        """This tree, or else one leaf whose counts are yet to be taken; and the rows."""
        self._parameters()
        if not self.__sklearn_is_fitted__():
            schema, targets, data, table = self._learn(X, y, sample_weight, exposure)
            start = self._with(Model(schema, targets, (one_leaf(),)))
            return start, Rows(data, read_groups(groups, table))
        data, model = (
            self._read_labelled(table := as_table(X), y, sample_weight, exposure),
            self._model,
        )
        refuse_new_classes(data)
        weight, n_rows = model.tree.observed_weight[0], model.tree.n_rows[0]
        lacks_weights = sample_weight is None and exposure is None and n_rows == table.n_rows
        if lacks_weights and abs(weight - n_rows) > 1e-9 * n_rows:
            warn([
                "The tree was fitted with weights, but its counts and values are now taken "
                "without. Pass the same sample_weight."
            ])  # fmt: skip
        return self, Rows(data, read_groups(groups, table))

    def _own_settings(self, data: Dataset) -> Settings:
        return self._settings(self._parameters(), self._model.schema, data)

    def _split_node(
        self,
        rows: Rows,
        node: int = 0,
        on: Any = None,
        at: Any = None,
        missing: str | None = None,
        by_hand: bool | str = True,
    ) -> Self:
        tree, schema = self._model.tree, self._model.schema
        if isinstance(node, str):
            raise ValueError(f"node is an id. Name a column with on={quote(node)}.")
        missing = checked("missing", missing, [one_of("left", "right"), NONE])
        by_hand, node = (
            checked("by_hand", by_hand, [FLAG, one_of("column")]),
            tree.checked_node(node),
        )
        if on is None and at is not None:
            raise ValueError(f"at={quote(at)} needs its column. Name that with on=.")
        if on is not None and len(find_columns(schema.names, on)) != 1:
            raise ValueError(f"on must be one column, not {quote(on)}.")
        position = None if on is None else find_columns(schema.names, on)[0]
        here = NodeRows.at(tree, node, rows.data, self._own_settings(rows.data))
        split = choose_split(here, schema, position, at, missing and missing == "left")
        check_sides(here, schema.features[split.feature], split, keeps_order=bool(by_hand))
        mark = ALL_BY_HAND if by_hand is True and at is not None else COLUMN_BY_HAND * bool(by_hand)
        return self._refit(rows, with_split(tree, node, split, mark))

    def _grow(self, rows: Rows, node: int | None = None, exclude: Any = (), **limits: Any) -> Self:
        for name in set(limits).difference(_LIMITS):
            raise TypeError(
                f"grow takes no {quote(name)}{suggestion(name, _LIMITS)}. Its limits are "
                f"{', '.join(_LIMITS)}."
            )
        tree, schema = bare(self._model.tree), self._model.schema
        rules = ALLOWED | {"max_leaf_nodes": [whole(1), NONE]}
        own = {name: checked(name, limit, rules[name]) for name, limit in limits.items()}
        excluded = frozenset(find_columns(schema.names, () if exclude is None else exclude))
        if len(excluded) == len(schema.names):
            raise ValueError("exclude names every column, which leaves nothing to split on.")
        if node is not None:
            tree = tree.collapsed([tree.checked_node(node)])
        may_grow = np.arange(tree.node_count) == node if node else tree.left < 0
        start = (tree, may_grow) if tree.node_count > 1 else None
        tree, fit_info = self._grow_tree(schema, rows, self._parameters() | own, excluded, start)
        fit_info |= {"is_edited": True} if start or own or excluded else {}
        return self._with(replace(self._model, trees=(tree,), fit_info=fit_info))

    def _grow_tree(
        self,
        schema: Schema,
        rows: Rows,
        parameters: dict[str, Any],
        excluded: frozenset[int] = frozenset(),
        start: tuple[Tree, Flags] | None = None,
    ) -> tuple[Tree, dict[str, Any]]:
        """A tree and its `fit_info`: from one leaf, or from some of the leaves of a `start`."""
        data, alpha, source = rows.data, parameters["ccp_alpha"], parameters.get("random_state")
        settings, folds = replace(self._settings(parameters, schema, data), excluded=excluded), []
        if isinstance(alpha, str):
            folds = make_folds(parameters.get("cv", 5), data, rows.groups, draw_seed(source or 0))
        seed = draw_seed(source) if settings.is_random else 0
        n_cells = data.matrix.n_rows * len(schema.features) // 4  # a root is one thread's work
        bar = Progress(parameters["verbose"], n_trees := 1 + len(folds))
        with growth_job(data, settings, n_trees), self._pool(n_cells) as pool, bar:
            grower = Grower(data, settings, pool, bar)
            if start is None:
                grow = partial(grower.grow, seed=seed, pool=pool)
                return grow_and_prune(grower, grow, alpha, folds, pool)
            tree = regrowing.grow_under(*start, grower, alpha, folds, seed, pool)
        return tree, settings.fit_info(0.0) | {"sizing": "edited"}

    def _round_thresholds(self, rows: Rows, to: Any = None, tolerance: float = 0.01) -> Self:
        if not isinstance(to, Mapping | None):
            raise ValueError(f"to must be a dict of columns and their steps, not {quote(to)}.")
        schema, tolerance = self._model.schema, checked("tolerance", tolerance, [real(1)])
        given = zip(find_columns(schema.names, list(to or {})), (to or {}).values(), strict=True)
        steps = {position: read_step(schema.features[position], step) for position, step in given}
        root = NodeRows.at_root(rows.data, self._own_settings(rows.data))
        tree = rounding.round_thresholds(self._model.tree, schema, root, steps, tolerance)
        return self._refit(rows, tree)

    def _refit(self, rows: Rows, tree: Tree, sizing: str = "edited") -> Self:
        """A copy that has these splits, measured on the rows."""
        settings = self._own_settings(rows.data)
        fit_info = settings.fit_info(0.0) | {"sizing": sizing, "is_edited": True}
        with self._pool(rows.data.matrix.n_rows // 2) as pool:
            tree = regrowing.refit(tree, rows.data, settings, pool)
        return self._with(replace(self._model, trees=(tree,), fit_info=fit_info))
