"""One fitted tree of yes-or-no splits, however it was found: its nodes, and ways to read it."""

from typing import Any, ClassVar

import pandas as pd
from numpy.typing import NDArray

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit._jit import Ints, ThreadPool
from treejit.data import Dataset, Matrix, Table, as_table
from treejit.data.messages import CollectWarnings
from treejit.data.row_values import read_groups
from treejit.data.schema import find_columns
from treejit.data.table import one_row
from treejit.data.targets import refuse_new_classes
from treejit.display.picture import Picture
from treejit.display.report.findings import TreeFindings
from treejit.display.tables import WholeFrame
from treejit.estimators import drawing
from treejit.estimators.axis_aligned import AxisAlignedEstimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import FLAG, checked, has_held_out, whole
from treejit.estimators.reporting import ReportRows
from treejit.explain.competitors import competitors_at, splits_table
from treejit.explain.drift import NewRows, drift_table
from treejit.explain.gains import gains_by_leaf
from treejit.explain.held_out import RoutedRows
from treejit.explain.paths import explain_tree
from treejit.explain.rules import rules_table
from treejit.explain.what_if import what_if
from treejit.export.dot import to_dot
from treejit.export.text import to_text
from treejit.methods.editing.node_rows import NodeRows
from treejit.model import Model
from treejit.model.prediction import path_matrix
from treejit.model.public_tree import PublicTree, public_tree
from treejit.model.raw_predictions import row_leaves
from treejit.model.rows import read_outcomes, read_row_weights


class BaseTree(AxisAlignedEstimator):
    """An estimator of one tree, whose leaves are rules. Its methods agree on the node ids."""

    _usual_drift: ClassVar = "leaf"

    @property
    def tree_(self) -> PublicTree:
        """PublicTree: The nodes as read-only parallel arrays, with scikit-learn's members."""
        return public_tree(self._model)

    def get_depth(self) -> int:
        """The number of splits on the longest path.

        Returns
        -------
        int
            The depth of the deepest leaf; 0 for a tree that is one leaf.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y).get_depth()
        2
        """
        return self._model.tree.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
            One more than the number of splits.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y).get_n_leaves()
        3
        """
        return self._model.tree.n_leaves

    @documented(NEW_ROWS)
    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Each row's likeliest class, or with `costs` its least costly; or its predicted number.

        Returns
        -------
        ndarray
            One answer for each row, with a column for each output if there are several. Classes are
            as they were given. With an `exposure_column`, a number is the row's expected total. A
            Dask `X` gives a lazy Series.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier().fit(X, y).predict(X.iloc[[0, 200]]).tolist()
        ['Adelie', 'Gentoo']
        """
        return super().predict(X)

    @lazy_on_dask
    @documented(NEW_ROWS)
    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """The id of each row's leaf.

        Returns
        -------
        ndarray
            Node ids, which are the same in `rules`, the text and the picture.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_depth=1).fit(X, y).apply(X.iloc[[0, 200]]).tolist()
        [1, 2]
        """
        return row_leaves(self._model, self._read_used(X), self._threads)

    @documented(NEW_ROWS)
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """The nodes that each row passes through.

        Returns
        -------
        scipy.sparse.csr_matrix
            Shaped (rows, nodes), with 1 at each node of a row's path.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.decision_path(X.iloc[[0, 200]]).toarray().tolist()
        [[1, 1, 0], [1, 0, 1]]
        """
        return path_matrix(self._model.tree, self.apply(as_table(X)))

    plot = drawing.plot

    @documented()
    def to_text(self, max_depth: int | None = None, *, ascii: bool = False) -> str:
        """The tree as an outline: each node's id, condition, rows and prediction.

        Where class weights, a monotonic constraint, a floor or cross-fitting changed a value, it
        says so, and gives the observed one beside it. A list of over 32 levels is cut short; the
        `query` column of `rules` has them all.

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
        held_out = None
        if has_held_out(X, y, sample_weight):
            data = self._read_held_out(X, y, sample_weight)
            held_out = RoutedRows.of(self._judged_model, data, self._threads)
        return WholeFrame(rules_table(self._model, held_out))

    def _drift_by_leaf(self, table: Table, y: Any, sample_weight: Any) -> pd.DataFrame:
        model = self._model
        with CollectWarnings():
            weights = read_row_weights(model, table, sample_weight)
            outcomes = None
            if y is not None:
                model.require_one_output()
                model = self._judged_model
                outcomes = read_outcomes(model, table, y, sample_weight)
            has_sample_weight = sample_weight is not None
            rows = NewRows(table, self._read_used(table), weights, has_sample_weight, outcomes)
            return drift_table(model, rows, self._threads)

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
            (NaN only if no value will); and the new `prediction`. If a leaf needs some calendar
            part, the suggestion is the nearest time that will do. The table is empty if there is no
            way, or no need.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.what_if(X.iloc[0], to="Gentoo")["needs"].tolist()
        ['flipper_length_mm > 206.5']
        """
        schema = self._model.schema
        table = one_row(row)
        n = checked("n", n, [whole(1)])
        coded = self._read_used(table).take()[:, 0]
        fixed_columns = set(find_columns(schema.column_names, fixed))
        columns = table.columns(schema.locate_columns(table, "the model", []))
        cells = [column.iloc[0] for column in columns]
        exposure = schema.read_exposure(table)
        return WholeFrame(what_if(self._model, cells, coded, exposure, to, fixed_columns, n))

    @documented(HELD_OUT_ROWS)
    def splits(
        self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """Each column's best split of the rows that reach a node, best first.

        Parameters
        ----------
        X : table
            The training rows, or others with their columns.
        node : int
            Its id, as in `to_text` and the picture.
        groups : array-like
            The `groups` of the fit, by which a column of many levels is judged out of sample.

        Returns
        -------
        DataFrame
            The `feature`, the `condition` that sends a row left, any `threshold`, and the rows on
            each side, `n_left` and `n_right`. `gain` is the fall in the node's impurity, and
            `score` that less any `category_penalty`. A column of many levels that the fit found
            of no use has no line.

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
        here = self._rows_at(X, y, node, sample_weight, groups)
        competitors = competitors_at(here, self._threads)
        return WholeFrame(splits_table(self._model, int(node), competitors))

    def _rows_at(
        self, X: Any, y: Any, node: int, sample_weight: Any, groups: Any = None
    ) -> NodeRows:
        """The rows that reach a node, with this estimator's limits on a split of them."""
        model = self._model
        table = as_table(X)
        data = self._read_like_training(table, y, sample_weight, read_groups(groups, table))
        settings = self._settings(self._parameters(), model.schema, model.targets[0], data)
        here = NodeRows.at(model.tree, model.tree.checked_node(node), data, settings)
        refuse_new_classes(data, here.rows)
        return here

    def _gains(self, data: Dataset, n_bins: int) -> pd.DataFrame:
        return gains_by_leaf(self._model, data, self._threads)

    def _explain_output(
        self, model: Model, table: Table, matrix: Matrix, pool: ThreadPool
    ) -> pd.DataFrame:
        return explain_tree(model, table, matrix, pool)

    def _findings(self, renamed: Model, rows: ReportRows | None) -> TreeFindings:
        if rows is None:
            return TreeFindings(Picture(drawing.scene_of(renamed)), None)
        held_out = RoutedRows.of(self._judged_model, rows.data, self._threads)
        scene = drawing.scene_of(renamed, held_out=held_out, given=rows.given)
        return TreeFindings(Picture(scene), held_out)

    def _display(self) -> Picture:
        return self.plot()

    def _check_splits(self, model: Model) -> None:
        super()._check_splits(model)
        if len(model.trees) != 1:
            raise ValueError("it holds several trees")
