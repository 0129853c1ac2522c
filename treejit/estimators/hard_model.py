"""What single trees and forests of yes-or-no splits both offer."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from treejit._jit import Floats, ThreadPool
from treejit.data import Matrix, Table, as_table
from treejit.data.messages import examples, quote
from treejit.display.report.document import Report
from treejit.display.tables import WholeFrame
from treejit.estimators import reporting
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import FLAG, checked, one_of
from treejit.estimators.saving import class_name
from treejit.estimators.tasks import one_or_list
from treejit.explain import shap, shap_explanation
from treejit.export import sql
from treejit.export.onnx import to_onnx
from treejit.export.python import to_python
from treejit.model import Model


class HardModel(Estimator):
    """A model whose prediction is the mean over its trees of one leaf each."""

    _explain: Callable[[Model, Table, Matrix, ThreadPool], pd.DataFrame]

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        total = np.sum([tree.importances(self.n_features_in_) for tree in self._model.trees], 0)
        return total / total.sum() if total.any() else total

    @property
    def expected_value_(self) -> Any:
        """The base that `shap_values` add to: the mean prediction over the training rows.

        The rows are weighted as at fit, by `class_weight` too.
        """
        return self._as_shap_does(shap.expected_value(self._model))

    def shap_values(self, X: Any) -> Any:
        """Each column's Shapley value for each row, by path-dependent TreeSHAP.

        The shape is (rows, columns), with a last axis for classes or for several numbers. Several
        outputs of classes give a list.
        """
        matrix = self._read_used(X)
        with self._pool(matrix.n_rows * sum(t.node_count for t in self._model.trees)) as pool:
            return self._as_shap_does(shap.shap_values(self._model, matrix, pool))

    def shap_explanation(self, X: Any) -> Any:
        """`shap_values` in the form that the shap package's plots take. Needs the `shap` extra.

        Parameters
        ----------
        X : table
            The rows to explain, as for `predict`.

        Returns
        -------
        shap.Explanation
            With the columns' names and raw values; levels and times are text. For classes its last
            axis is by class, so plot `explanation[:, :, "yes"]`. Several outputs of classes give a
            list.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier().fit(X, y).shap_explanation(X)[:, :, "Gentoo"].shape
        (344, 7)
        """
        model, table = self._model, as_table(X)
        values, base = self.shap_values(table), self.expected_value_
        shared = shap_explanation.raw_values(model.schema, table), model.schema
        if not isinstance(values, list):
            return shap_explanation.explanation(values, base, *shared, model.targets)
        parts = zip(values, base, model.targets, strict=True)
        return [shap_explanation.explanation(x, own, *shared, (t,)) for x, own, t in parts]

    def _as_shap_does(self, values: Floats) -> Any:
        if self._model.n_classes:
            return one_or_list(self._model.output.by_target(values))
        return values if values.shape[-1] > 1 else values[..., 0][()]

    def explain(self, X: Any) -> pd.DataFrame:
        """Why each row gets its prediction, as contributions that sum to it.

        A tree has one line for each step of the row's path, and a forest one for each column. For
        classes, the prediction is the probability of `class`: `pos_label`, or the second of two, or
        else the one predicted. `note` marks a value that was missing or unseen. If class weights or
        a monotonic constraint changed the values, `observed` is what `prediction` would be without.
        """
        table, outputs = as_table(X), self._model.each_output
        matrix = self._read_used(table)
        with self._pool(table.n_rows // 2) as pool:
            parts = [self._explain(output, table, matrix, pool) for output in outputs]
        if len(parts) == 1:
            return WholeFrame(parts[0])
        names = [output.target.name for output in outputs for _ in range(len(parts[0]))]
        return WholeFrame(pd.concat(parts, ignore_index=True).assign(output=names))

    def report(
        self,
        X: Any = None,
        y: Any = None,
        title: str | None = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Report:
        """One page, in plain words, from which someone without Python can judge the model.

        It has what is predicted and from what data; any warnings; the tree, every rule, the splits
        set by hand and how the size was chosen; errors, costs and gains; importances; and the SQL.
        A forest's has dependence in place of the tree.

        Parameters
        ----------
        X, y : held-out rows and their targets, optional
            Without them it can give no errors or gains, and says so.
        title : str, optional
        sample_weight, exposure : one non-negative number for each held-out row, optional

        Returns
        -------
        Report
            It shows itself in a notebook, and `.save(path)` writes it as one HTML file.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.RandomForestClassifier(5).fit(X, y).report()
        <Report: What is predicted, Warnings, Which columns matter, SQL>
        """
        return reporting.report(self, X, y, title, sample_weight, exposure)

    def for_output(self, name: Any) -> Self:
        """A model with the same splits that predicts one of the outputs, by name or position."""
        names = [target.name for target in self._model.targets]
        if name not in names and name not in range(len(names)):
            raise ValueError(f"The outputs are {examples(names, 10)}; {quote(name)} is not one.")
        index = names.index(name) if name in names else name
        twin = self._with(self._model.for_output(index))
        if isinstance(weights := self.class_weight, list):
            twin.set_params(class_weight=weights[index])
        return twin

    def to_sql(
        self,
        output: str = "predict",
        dialect: str = "ansi",
        table: str | Sequence[str] | None = None,
        raw_cuts: Iterable[Hashable] = (),
    ) -> str:
        """SQL that gives the same answers, gaps and unseen levels included.

        Parameters
        ----------
        output : {"predict", "proba", "node"}
            "proba" gives a named expression for each class, and "node" one for each tree, with
            commas between.
        dialect : str
            "ansi", "sqlite", "duckdb", "postgres", "mysql" (MariaDB too), "spark", "bigquery",
            "snowflake" or "sqlserver". Name yours: on some, the standard's quotes mean text.
        table : str, or its parts as in (schema, table), optional
            Gives a whole SELECT statement on this table, in place of an expression. For a forest
            of several classes that is far shorter and quicker.
        raw_cuts : column names, optional
            Columns made by `pd.cut`, for which the database holds the values before they were cut.
            They are compared with the ends of the intervals, as those are labelled.

        Returns
        -------
        str
            Nested CASE expressions. What the dialect cannot express raises ValueError.

        Examples
        --------
        >>> import treejit as tj
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(*tj.datasets.load_penguins())
        >>> print(tree.to_sql(dialect="mysql"))
        CASE
          WHEN `flipper_length_mm` > 206.5e0 THEN 'Gentoo'
          ELSE 'Adelie'
        END
        """
        checked("output", output, [one_of(*sql.OUTPUTS)])
        checked("dialect", dialect, [one_of(*sql.DIALECTS)])
        return sql.to_sql(self._model, output, dialect, table, raw_cuts)

    def to_python(self) -> str:
        """The source of a module with `predict(row: dict)`, which needs no other package."""
        return to_python(self._model)

    def to_onnx(self, single_input: bool = False) -> Any:
        """An ONNX model that gives the same answers. Needs the `onnx` extra.

        Parameters
        ----------
        single_input : bool
            False gives an input for each column, shaped (rows, 1). Text levels are strings; all
            else is float64, with times in UTC microseconds since 1970, and times of day in
            microseconds since midnight. True, for a table of numbers, gives one float32 input "X",
            shaped (rows, columns). Its answers are those of `predict` on that float32 table.

        Returns
        -------
        onnx.ModelProto
            With the outputs "prediction" and, for classes, "probabilities".

        Examples
        --------
        >>> import treejit as tj
        >>> tree = tj.DecisionTreeRegressor().fit([[1, 5], [2, 7]], [0.0, 1.0])
        >>> [port.name for port in tree.to_onnx(single_input=True).graph.input]
        ['X']
        """
        return to_onnx(self._model, checked("single_input", single_input, [FLAG]))

    def to_sklearn(self) -> Any:
        """The same model in scikit-learn's own classes, for tools that accept no others.

        Returns
        -------
        sklearn.pipeline.Pipeline
            It predicts from the raw table as this model does. Step `[0]` turns that table into
            named float32 columns, with a 0/1 column for each subset of levels that a split uses.
            Step `[-1]` is a scikit-learn tree or forest on those, with the same node ids.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> pipeline = tj.DecisionTreeClassifier(max_depth=2).fit(X, y).to_sklearn()
        >>> type(pipeline[-1]).__module__, pipeline[0].transform(X).shape
        ('sklearn.tree._classes', (344, 7))
        """
        from treejit.export.sklearn import to_sklearn  # whose imports are slow

        return to_sklearn(self._model, class_name(self), self.get_params())
