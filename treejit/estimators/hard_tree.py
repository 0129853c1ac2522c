"""What can be done with one fitted tree of yes-or-no splits, however it was found."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Bunch

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Matrix, Schema, Table, as_table
from treejit.data.schema import find_columns
from treejit.data.table import one_row
from treejit.data.targets import read_weights, refuse_new_classes
from treejit.display.tables import WholeFrame
from treejit.engine import Settings, criterion_class
from treejit.estimators.base import Estimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import FLAG, checked, has_held_out, one_of, real, whole
from treejit.explain import competitors
from treejit.explain.drift import drift_table
from treejit.explain.gains import gains_by_leaf
from treejit.explain.paths import explain_tree
from treejit.explain.rules import HeldOut, rules_table
from treejit.explain.what_if import what_if
from treejit.export.dot import to_dot
from treejit.export.text import to_text
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.methods.pruning import cost_complexity, held_out
from treejit.methods.scoring import functions_of, judging_functions
from treejit.model import prediction
from treejit.model.public_tree import PublicTree, public_tree


class HardTree(Estimator):
    """Methods of a fitted tree. Node ids are the same in all of them.

    `check_input` is accepted as in scikit-learn, but input is always checked.
    """

    _explain = staticmethod(explain_tree)
    _held_out: Callable[..., HeldOut]
    _settings: Callable[[dict[str, Any], Schema, Dataset], Settings]

    @property
    def tree_(self) -> PublicTree:
        """The tree, as read-only parallel arrays, with the members of scikit-learn's."""
        return public_tree(self._model)

    def get_depth(self) -> int:
        """The number of splits on the longest path."""
        return self._model.tree.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self._model.tree.n_leaves

    @lazy_on_dask
    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Each row's likeliest class, or with `costs` its least costly; or its predicted number."""
        model = self._model
        if len(model.targets) > 1 or not model.n_classes:
            return super().predict(X)
        return self._apply(X, model.leaf_predictions, model.target.classes)

    @lazy_on_dask
    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """The id of each row's leaf."""
        return self._apply(X, None)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix, shaped (rows, nodes), with 1 where a row passes through a node."""
        return prediction.path_matrix(self._model.tree, self._apply(X, None))

    def to_text(self, max_depth: int | None = None, *, ascii: bool = False) -> str:
        """The tree as an outline: each node's id, condition, rows and prediction.

        Where class weights or a monotonic constraint changed a value, it says so, and gives the
        observed one beside it.

        Parameters
        ----------
        max_depth : int or None
            Show only this many levels under the root.
        ascii : bool
            Draw with ASCII alone, which every Windows code page can print. Your own names and
            levels stay as they are.
        """
        return to_text(self._model, max_depth, checked("ascii", ascii, [FLAG]))

    def to_dot(self) -> str:
        """The tree in Graphviz's DOT language."""
        return to_dot(self._model)

    def rules(
        self, X: Any = None, y: Any = None, *, sample_weight: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """One line for each leaf, indexed by its id.

        Parameters
        ----------
        X, y : held-out rows and their targets, optional
            Training rates flatter small leaves. These add each leaf's `held_out_n`, its
            `held_out_rate` or `held_out_mean`, and a 95% interval. If a criterion of your own
            predicts something other than `y`, its value on these rows takes the mean's place.
        sample_weight : one non-negative weight for each held-out row, optional
            The interval allows for it. `class_weight` never applies to held-out rates.
        exposure : one non-negative number for each row, optional
            For numbers: `y` is then a total over it, as at fit.

        Returns
        -------
        DataFrame
            `rule` is the leaf in words, and `query` selects its rows in `DataFrame.query`. `rate`
            is that of `pos_label`, or of the second of two classes, or else of the predicted one.
            `rate` and `share` follow `class_weight`; `observed_rate` and `observed_share` do not. A
            monotonic constraint changes only `prediction` and `rate_<class>`, which are the model's
            answers. A Poisson tree adds `events`, `exposure`, their `rate`, and its 95% interval.
        """
        given = X, y, sample_weight, exposure
        rows = self._held_out(*given) if has_held_out(*given) else None
        return WholeFrame(rules_table(self._model, rows))

    def drift(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """How new rows differ from the training rows, leaf by leaf.

        Parameters
        ----------
        X : new rows
        y : their targets, optional
        sample_weight : one non-negative weight for each row, optional
            Give weights if the fit had them. `class_weight` never applies.
        exposure : one non-negative number for each row, optional
            For numbers: `y` is then a total over it, as at fit.

        Returns
        -------
        DataFrame
            By leaf: `n` rows, their `share`, the `expected_share` from training, and `psi`, whose
            sum is the population stability index. An empty leaf counts there as half a row at most.
            With `y`: the `expected` and `observed` rate or mean, as in `rules`, and the latter's
            95% interval from `low` to `high`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X, y)
        >>> print(tree.drift(X)["psi"].sum())
        0.0
        """
        leaves, truth = self.apply(table := as_table(X)), None
        if not table.n_rows:
            raise ValueError("X has no rows.")
        if y is None:
            weights = read_weights(self._per_unit(table, None, sample_weight, exposure)[1], table)
        else:
            _ = self._model.target  # which refuses several
            truth, weights = self._read_outcomes(table, y, sample_weight, exposure)
        functions = None if y is None else judging_functions(self._model, self._criterion)
        return drift_table(self._model, leaves, truth, weights, functions)

    def what_if(self, row: Any, to: Any, fixed: Any = (), n: int = 3) -> pd.DataFrame:
        """The smallest changes to a row that would give it another prediction.

        They change the tree's answer. Whether they would change the outcome, it cannot say.

        Parameters
        ----------
        row : a one-row table, Series, dict or list
        to : a class, or (low, high)
            A range holds its ends, of which one may be None. For a classifier it is a range of the
            probability of `pos_label`, or of the second of two classes.
        fixed : names of columns that cannot change
        n : int
            The most options. Each is a leaf. Those that change the fewest columns come first; then
            those that need no value to go missing, and those with the most training rows.

        Returns
        -------
        DataFrame
            A line for each change: its `option` and that leaf's `node`; the `feature`, its present
            `value`, what it `needs`, and the nearest `suggestion` that does it (NaN only if no
            value will); and the new `prediction`. It is empty if there is no way, or no need.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.what_if(X.iloc[0], to="Gentoo")["needs"].tolist()
        ['flipper_length_mm > 206.5']
        """
        model, table, n = self._model, one_row(row), checked("n", n, [whole(1)])
        coded, fixed = self._read_used(table).take()[:, 0], find_columns(model.schema.names, fixed)
        cells = [x.iloc[0] for x in table.columns(model.schema.locate(table, "the model", []))]
        return WholeFrame(what_if(model, cells, coded, to, set(fixed), n))

    def _gains(self, table: Table, truth: Floats, weights: Floats, n_bins: int) -> pd.DataFrame:
        return gains_by_leaf(self._model, self.apply(table), truth, weights)

    def splits(
        self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """Each column's best split of the rows that reach a node, best first.

        `gain` is the fall in the node's impurity, and `score` that less any `category_penalty`.
        """
        found = self._competitors(self._rows_at(X, y, node, sample_weight, exposure))
        return WholeFrame(competitors.splits_table(self._model, int(node), found))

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
        exposure: Any = None,
    ) -> Self:
        """A new, smaller fitted tree, with its own node ids. Several ways apply in this order.

        Only `nodes` removes a split that was set by hand.

        Parameters
        ----------
        nodes : ids
            Make these nodes leaves.
        X, y, sample_weight, exposure : validation data
            Keep the subtree with the least `loss` on it; of equals, the smallest.
        loss : str
            For classes "brier" (the default), "misclassification", "log_loss", or "cost", which
            uses `costs`. For numbers "squared_error", "absolute_error" or "poisson" (the deviance);
            by default, that of the criterion.
        ccp_alpha : float
            Cost-complexity pruning at this price of a leaf.
        n_leaves : int
            Keep this many leaves, from the splits that cost-complexity pruning keeps longest.
        redundant : bool
            Merge siblings that predict the same.
        """
        tree, ways = self._model.tree, []
        if nodes is not None:
            ids = nodes if isinstance(nodes, Iterable) else [nodes]
            tree = tree.collapsed([tree.checked_node(node) for node in ids])
            ways.append("at chosen nodes")
        if X is not None or y is not None:
            judge = self._held_out_loss(loss)
            data = self._read_labelled(X, y, sample_weight, exposure)
            with self._pool(data.matrix.n_rows // 2) as pool:
                tree = held_out.least_loss(tree, self._model.output, data, judge, pool)
            ways.append(f"on {data.matrix.n_rows:,} held-out rows")
        elif loss is not None or sample_weight is not None or exposure is not None:
            raise ValueError("exposure, loss and sample_weight need validation data: prune(X, y).")
        if ccp_alpha is not None:
            tree = cost_complexity.at_alpha(tree, checked("ccp_alpha", ccp_alpha, [real()]))
            ways.append(f"at ccp_alpha={ccp_alpha:.3g}")
        if n_leaves is not None:
            tree = cost_complexity.to_size(tree, checked("n_leaves", n_leaves, [whole(1)]))
            ways.append("to size")
        if checked("redundant", redundant, [FLAG]):
            tree = held_out.without_redundant(tree, self._model.output)
            ways.append("of redundant splits")
        if not ways:
            raise ValueError("Say how to prune: X and y, n_leaves, ccp_alpha, nodes or redundant.")
        fit_info = self._model.lasting_info | {"sizing": "pruned " + " and ".join(ways)}
        if ccp_alpha is not None and len(ways) == 1 and "ccp_alpha" in self._model.fit_info:
            fit_info["ccp_alpha"] = max(float(ccp_alpha), self._model.fit_info["ccp_alpha"])
        return self._with(replace(self._model, trees=(tree,), fit_info=fit_info))

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None
    ) -> Bunch:
        """The strictly rising `ccp_alphas` at which the unpruned tree shrinks.

        Beside them are the `impurities` and `n_leaves` of each. This estimator is unchanged.
        """
        y, sample_weight = self._per_unit(X, y, sample_weight, exposure)
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
        return Bunch(**cost_complexity.path_of(tree, cost_complexity.collapse_alphas(tree)))

    def _held_out_loss(self, given: str | None) -> held_out.Loss:
        model = self._model
        if model.is_custom and given is None:
            return functions_of(self._criterion)
        if model.targets[0].columns:
            raise ValueError(f"loss={given!r} needs a model that predicts y. Leave it out.")
        losses = held_out.CLASS_LOSSES if model.n_classes else held_out.NUMBER_LOSSES
        usual = criterion_class(model.fit_info["criterion"]).held_out_loss
        return checked("loss", given or usual, [one_of(*losses)])

    def _competitors(self, here: NodeRows) -> list[Competitor]:
        with self._pool(len(here.rows) * self.n_features_in_ // 4) as pool:
            return here.competitors(pool)

    def _rows_at(self, X: Any, y: Any, node: int, sample_weight: Any, exposure: Any) -> NodeRows:
        data, model = self._read_labelled(X, y, sample_weight, exposure), self._model
        settings = self._settings(self._parameters(), model.schema, data)
        here = NodeRows.at(model.tree, model.tree.checked_node(node), data, settings)
        refuse_new_classes(data, here.rows)
        return here

    def _apply(self, X: Any, by_node: NDArray[Any] | None, labels: Any = None) -> NDArray[Any]:
        matrix = self._read_used(X)
        with self._pool(matrix.n_rows // 2) as pool:
            return prediction.apply(self._model.tree, matrix, by_node, pool, labels)

    def _answers(self, matrix: Matrix) -> Floats:
        with self._pool(matrix.n_rows // 2) as pool:
            if self._model.tree.leaf_classes:
                return prediction.mean_votes(self._model, matrix, pool)
            values = self._model.tree.value.reshape(self._model.tree.node_count, -1)
            return prediction.apply(self._model.tree, matrix, values, pool)

    def _check_restored(self) -> None:
        if len(self._model.trees) != 1:
            raise ValueError("it holds several trees")
