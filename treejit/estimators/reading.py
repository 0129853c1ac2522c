"""Reading one tree of yes-or-no splits, as text and as tables."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit.data import Dataset, Schema, Target, as_table
from treejit.data.messages import OneWarning
from treejit.data.schema import find_columns
from treejit.data.table import one_row
from treejit.data.targets import refuse_new_classes
from treejit.display.tables import WholeFrame
from treejit.engine import Settings
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import FLAG, checked, has_held_out, whole
from treejit.explain import competitors
from treejit.explain.drift import NewRows, drift_table
from treejit.explain.rules import HeldOut, rules_table
from treejit.explain.what_if import what_if
from treejit.export.dot import to_dot
from treejit.export.text import to_text
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.methods.scoring import judging_functions


class Readable(Estimator):
    """An estimator whose leaves are rules. Node ids are the same in all its methods."""

    apply: Any
    _held_out: Callable[..., HeldOut]
    _settings: Callable[[dict[str, Any], Schema, Target, Dataset], Settings]

    @documented()
    def to_text(self, max_depth: int | None = None, *, ascii: bool = False) -> str:
        """The tree as an outline: each node's id, condition, rows and prediction.

        Where class weights, a monotonic constraint or a floor changed a value, it says so, and
        gives the observed one beside it.

        Parameters
        ----------
        max_depth : int or None
            Show only this many levels under the root.
        ascii : bool
            Draw with ASCII alone, which every Windows code page can print. Your own names and
            levels stay as they are.

        Returns
        -------
        str
            A line for each node. An arrow marks a leaf.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> print(tj.DecisionTreeClassifier(max_depth=1).fit(X, y).to_text())
        [0] species: 344 rows, Adelie (44%)
        ├─ [1] flipper_length_mm <= 206.5 or missing: 215 rows → Adelie (70%)
        └─ [2] flipper_length_mm > 206.5: 129 rows → Gentoo (95%)
        """
        return to_text(self._model, max_depth, checked("ascii", ascii, [FLAG]))

    def to_dot(self) -> str:
        """The tree in Graphviz's DOT language.

        Returns
        -------
        str
            The source of a directed graph, for the `dot` program or `graphviz.Source`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_depth=1).fit(X, y).to_dot().split()[0]
        'digraph'
        """
        return to_dot(self._model)

    @documented(HELD_OUT_ROWS)
    def rules(self, X: Any = None, y: Any = None, *, sample_weight: Any = None) -> pd.DataFrame:
        """One line for each leaf, indexed by its id.

        Parameters
        ----------
        X : table
            Held-out rows, since training rates flatter small leaves. They add each leaf's
            `held_out_n`, its `held_out_rate` or `held_out_mean`, and a 95% interval. If a criterion
            of your own predicts something other than `y`, its value takes the mean's place.
        sample_weight : array-like
            One weight for each held-out row. The interval allows for it. `class_weight` never
            applies to held-out rates.

        Returns
        -------
        DataFrame
            `rule` is the leaf in words, and `query` selects its rows in `DataFrame.query`. `rate`
            is that of the event, or else of the predicted class.
            `rate` and `share` follow `class_weight`; `observed_rate` and `observed_share` do not. A
            monotonic constraint changes only `prediction` and `rate_<class>`, which are the model's
            answers. A Poisson tree adds `events`, `exposure`, their `rate`, and its 95% interval.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X[::2], y[::2])
        >>> tree.rules(X[1::2], y[1::2])[["prediction", "rate", "held_out_rate"]].round(2)
             prediction  rate  held_out_rate
        node
        1        Adelie  0.97           1.00
        2        Gentoo  0.65           0.52
        """
        given = X, y, sample_weight
        rows = self._held_out(*given) if has_held_out(*given) else None
        return WholeFrame(rules_table(self._model, rows))

    @documented(NEW_ROWS)
    def drift(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> pd.DataFrame:
        """How new rows differ from the training rows, leaf by leaf.

        Parameters
        ----------
        y : array-like
            Their targets, if those are known yet.
        sample_weight : array-like
            With weights, their shares are compared with those of the training weights; without,
            rows are compared with rows. `class_weight` never applies.

        Returns
        -------
        DataFrame
            By leaf: `n` rows, their `share`, the `expected_share` from training, and `psi`, whose
            sum is the population stability index. Small leaves are pooled for that sum, and it
            counts new gaps and levels, though they end in a leaf with other rows.
            With `y`: the `expected` and `observed` rate, mean or median, as in `rules`, and the
            latter's 95% interval from `low` to `high`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X, y)
        >>> print(tree.drift(X)["psi"].sum())
        0.0
        """
        model = self._model
        table = as_table(X)
        with OneWarning():
            weights = self._read_weights(table, sample_weight)
            truth = functions = None
            if y is not None:
                _ = model.target  # which refuses several
                truth = self._read_outcomes(table, y, sample_weight).targets
                functions = judging_functions(model, self._criterion)
            rows = NewRows(table, self._read_used(table), weights, sample_weight is not None)
            with self._pool(table.n_rows // 2) as pool:
                return drift_table(model, rows, truth, functions, pool)

    @documented()
    def what_if(self, row: Any, to: Any, fixed: Any = (), n: int = 3) -> pd.DataFrame:
        """The smallest changes to a row that would give it another prediction.

        They change the tree's answer. Whether they would change the outcome, it cannot say.

        Parameters
        ----------
        row : one-row table, Series, dict or list
            The row to change.
        to : class label, or (low, high)
            The prediction that is wanted. A range holds its ends, of which one may be None. For a
            classifier it is a range of the probability of the event.
        fixed : list of column names
            Columns that cannot change.
        n : int
            The most options. Each is a leaf. Those that change the fewest columns come first; then
            those that need no value to go missing, and those with the most training rows.

        Returns
        -------
        DataFrame
            A line for each change: its `option` and that leaf's `node`; the `feature`, its present
            `value`, what it `needs`, and a `suggestion`, the nearest training value that does it
            (NaN only if no value will); and the new `prediction`. It is empty if there is no way,
            or no need.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.what_if(X.iloc[0], to="Gentoo")["needs"].tolist()
        ['flipper_length_mm > 206.5']
        """
        model = self._model
        table = one_row(row)
        n = checked("n", n, [whole(1)])
        coded = self._read_used(table).take()[:, 0]
        fixed = find_columns(model.schema.names, fixed)
        cells = [x.iloc[0] for x in table.columns(model.schema.locate(table, "the model", []))]
        units = model.schema.read_exposure(table)
        return WholeFrame(what_if(model, cells, coded, units, to, set(fixed), n))

    @documented(HELD_OUT_ROWS)
    def splits(self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None) -> pd.DataFrame:
        """Each column's best split of the rows that reach a node, best first.

        Parameters
        ----------
        X : table
            The training rows, or others with their columns.
        node : int
            Its id, as in `to_text` and the picture.

        Returns
        -------
        DataFrame
            The `feature`, the `condition` that sends a row left, any `threshold`, and the rows on
            each side, `n_left` and `n_right`. `gain` is the fall in the node's impurity, and
            `score` that less any `category_penalty`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().fit(X, y)
        >>> tree.splits(X, y)[["feature", "gain"]][:2].round(3)
                     feature   gain
        0  flipper_length_mm  0.330
        1     bill_length_mm  0.308
        """
        found = self._competitors(self._rows_at(X, y, node, sample_weight))
        return WholeFrame(competitors.splits_table(self._model, int(node), found))

    def _competitors(self, here: NodeRows) -> list[Competitor]:
        with self._pool(len(here.rows) * self.n_features_in_ // 4) as pool:
            return here.competitors(pool)

    def _rows_at(self, X: Any, y: Any, node: int, sample_weight: Any) -> NodeRows:
        data = self._read_labelled(X, y, sample_weight)
        model = self._model
        settings = self._settings(self._parameters(), model.schema, model.targets[0], data)
        here = NodeRows.at(model.tree, model.tree.checked_node(node), data, settings)
        refuse_new_classes(data, here.rows)
        return here
