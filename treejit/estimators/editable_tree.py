"""Changing a fitted tree: pruning, forcing a split, growing again, refitting and rounding."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from sklearn.base import clone
from sklearn.utils import Bunch

from treejit._docstrings import EDITED_ROWS, HELD_OUT_ROWS, TRAINING_ROWS, documented
from treejit.data.messages import CollectWarnings
from treejit.engine import Settings
from treejit.estimators.base_tree import BaseTree
from treejit.estimators.edits import Edits
from treejit.estimators.parameters import (
    FLAG,
    checked,
    draw_seed,
    has_held_out,
    one_of,
    real,
    whole,
)
from treejit.methods.fitting import TreePlan
from treejit.methods.pruning import cost_complexity
from treejit.methods.pruning.steps import Pruning
from treejit.model import Model
from treejit.model.leaves import Loss


class EditableTree(BaseTree):
    """An estimator of one tree that can be pruned and edited. Each change gives a new estimator."""

    @documented(HELD_OUT_ROWS)
    def prune(
        self,
        X: Any = None,
        y: Any = None,
        *,
        loss: str | None = None,
        n_leaves: int | None = None,
        ccp_alpha: float | None = None,
        nodes: Iterable[int] | int | None = None,
        redundant: bool = False,
        sample_weight: Any = None,
    ) -> Self:
        """Cut the tree back.

        Several ways apply in this order: `nodes`, held-out rows, `ccp_alpha`, `n_leaves` and
        `redundant`. Only `nodes` removes a split that was set by hand.

        Parameters
        ----------
        X : table
            Held-out rows. Keep the subtree with the least `loss` on them; of equals, the smallest.
        loss : str
            For classes "brier", "misclassification", "log_loss" or "cost". The default is "cost" if
            there are `costs`, and else "brier". For numbers "squared_error", "absolute_error" or
            "poisson" (the deviance); by default, that of the criterion.
        n_leaves : int
            Keep this many leaves, from the splits that cost-complexity pruning keeps longest. With
            `costs`, keep those whose decisions cost the least on the training rows.
        ccp_alpha : float
            Cost-complexity pruning at this price of a leaf.
        nodes : int or list of int
            Make these nodes leaves.
        redundant : bool
            Merge siblings that predict the same.

        Returns
        -------
        estimator
            A new fitted tree, with its own node ids. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> full = tj.DecisionTreeClassifier().fit(X[::3], y[::3])
        >>> full.get_n_leaves(), full.prune(X[1::3], y[1::3]).get_n_leaves()
        (9, 6)
        """
        pruning = Pruning(self._row_reader.applied_to(self._model))
        if nodes is not None:
            pruning.at_nodes(nodes if isinstance(nodes, Iterable) else [nodes])
        if has_held_out(X, y, sample_weight):
            held_out_loss = self._held_out_loss(pruning.model, loss)
            data = self._read_like_training(X, y, sample_weight)
            pruning.on_rows(data, held_out_loss, self._threads)
        elif loss is not None:
            raise ValueError("loss needs validation data: prune(X, y).")
        if ccp_alpha is not None:
            pruning.at_price(checked("ccp_alpha", ccp_alpha, [real()]))
        if n_leaves is not None:
            pruning.to_size(checked("n_leaves", n_leaves, [whole(1)]))
        if checked("redundant", redundant, [FLAG]):
            pruning.of_redundant_splits()
        if not pruning.steps:
            raise ValueError("Say how to prune: X and y, n_leaves, ccp_alpha, nodes or redundant.")
        return self._with(pruning.result())

    def _held_out_loss(self, model: Model, name: str | None) -> Loss:
        """The loss that `prune(loss=name)` asks for."""
        if name is None:
            return model.judged_by(self._custom_criterion).leaves.loss
        losses = model.leaves.losses
        if not losses:
            raise ValueError(f"loss={name!r} needs a model that predicts y. Leave it out.")
        return losses[checked("loss", name, [one_of(*losses)])]

    @documented(TRAINING_ROWS)
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The prices of a leaf at which the unpruned tree of these rows shrinks.

        This estimator is unchanged, and need not be fitted.

        Returns
        -------
        Bunch
            The strictly rising `ccp_alphas`, and beside them the `impurities` and `n_leaves`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> path = tj.DecisionTreeClassifier(max_depth=2).cost_complexity_pruning_path(X, y)
        >>> path.n_leaves.tolist()
        [4, 3, 2, 1]
        """
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._model.tree
        return Bunch(**cost_complexity.path_of(tree, cost_complexity.collapse_alphas(tree)))

    @documented(EDITED_ROWS)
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
        part: str | None = None,
        groups: Any = None,
    ) -> Self:
        """Replace what is under a node by one split. An unfitted tree starts as one leaf.

        The split may break a size limit. An empty side or a broken `monotonic_cst` is an error.

        Parameters
        ----------
        node : int
            Its id, as in `to_text` and the picture.
        on : column name or position
            The column to split on. By default it is the one with the best split.
        at : number, time or ordered level; or a collection of unordered levels
            Values up to it go left, or those levels do. By default the column's best split.
            On dates or times it may also be weekdays, months, or a time of day such as "18:30".
        missing : {"left", "right"}
            The side for missing values. By default it is the one that gains more or, if no value
            is missing at the node, the heavier.
        by_hand : bool or "column"
            True marks the split, so that automatic pruning keeps it and `round_thresholds` leaves a
            given `at` alone. "column" lets that be rounded. False makes an ordinary split,
            whose values are clipped if they break `monotonic_cst`.
        part : {"weekday", "month", "day", "time", "timeline"}
            For dates or times: the calendar part to split on, or "timeline" for the dates
            themselves. By default it is the one that `at` is a value of, or else the best. A day
            of the month always needs "day". The editor's code also writes "score", to repeat a
            split on a column of many levels.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().split_node(X, y, on="island", at=["Biscoe"])
        >>> tree.rules()["rule"].tolist()
        ['island is Biscoe', 'island in {Dream, Torgersen}']
        """
        with CollectWarnings():
            edits = Edits.read(self, X, y, sample_weight, groups)
            return self._with(edits.split_node(node, on, at, missing, by_hand, part))

    @documented(EDITED_ROWS)
    def grow(
        self,
        X: Any,
        y: Any,
        node: int | list[int] | None = None,
        *,
        exclude: Any = (),
        sample_weight: Any = None,
        groups: Any = None,
        **limits: Any,
    ) -> Self:
        """Grow greedily under a node, or under every leaf. From one leaf, that is what `fit` does.

        Parameters
        ----------
        node : int or list of int
            All that is under these nodes is grown afresh, splits set by hand included.
        exclude : list of column names or positions
            The new splits do not use these.
        **limits : dict
            In place of the estimator's, for this call: `max_depth` and `max_leaf_nodes`, which
            count the whole tree; `min_samples_split`, `min_samples_leaf`,
            `min_weight_fraction_leaf` and `min_impurity_decrease`; and `ccp_alpha`, which prunes
            only the new splits.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().split_node(X, y, on="island", at=["Biscoe"])
        >>> tree.grow(X, y, exclude=["sex"], max_leaf_nodes=4).get_n_leaves()
        4
        """
        with CollectWarnings():
            edits = Edits.read(self, X, y, sample_weight, groups)
            return self._with(edits.grow(node, exclude, **limits))

    @documented(EDITED_ROWS)
    def refit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Keep the tree's splits, and take every count and value from other rows.

        On rows that did not choose the splits, the leaves' values are honest estimates.

        Parameters
        ----------
        X : table
            The other rows. A branch that none of them reaches is cut off, with a warning.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X[::2], y[::2])
        >>> tree.refit(X[1::2], y[1::2]).rules()["n"].tolist()
        [53, 119]
        """
        tree = self._model.tree
        with CollectWarnings():
            edits = Edits.read(self, X, y, sample_weight, groups)
            return self._with(edits.refit(tree, "refitted"))

    @documented(EDITED_ROWS)
    def round_thresholds(
        self,
        X: Any,
        y: Any,
        to: Mapping[Any, Any] | None = None,
        tolerance: float = 0.01,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Move thresholds to round numbers and dates, from the root down.

        Those set by hand stay. A leaf that loses all its rows is cut off, with a warning.

        Parameters
        ----------
        to : dict by column
            A threshold on such a column moves to the multiple of this that gains most, or with
            `costs` saves most. For times it is a duration such as "15min"; or "month", "quarter" or
            "year". Days and months are kept whole, in the column's own time zone. A duration of
            less than a day also applies to the column's time of day.
        tolerance : float from 0 to 1
            Any other is rounded, up or down, as far as loses at most this share of its gain and
            takes no leaf below `min_samples_leaf` or `min_weight_fraction_leaf`. 0 moves no row.
            With `costs`, it also loses at most this share of what the split's decisions save.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.round_thresholds(X, y, to={"flipper_length_mm": 5}).rules()["rule"].iloc[1]
        'flipper_length_mm > 205'
        """
        _ = self._model  # which refuses an unfitted tree
        with CollectWarnings():
            edits = Edits.read(self, X, y, sample_weight, groups)
            return self._with(edits.round_thresholds(to, tolerance))

    def _tree_plan(self, parameters: dict[str, Any], settings: Settings) -> TreePlan:
        """How to grow and prune a tree with some checked parameters. This draws any seeds."""
        random_state = parameters.get("random_state")
        is_cross_validated = isinstance(parameters["ccp_alpha"], str)
        return TreePlan(
            settings,
            ccp_alpha=parameters["ccp_alpha"],
            cv=parameters.get("cv", 5),
            fold_seed=draw_seed(random_state or 0) if is_cross_validated else 0,
            growth_seed=draw_seed(random_state) if settings.is_random else 0,
            threads=self._threads,
            verbose=parameters["verbose"],
        )
