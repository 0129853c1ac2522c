"""What every model of yes-or-no splits offers: explanations, a report, and exports."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import pandas as pd

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit._jit import Floats, ThreadPool
from treejit.data import Dataset, Matrix, Schema, Table, Target, as_table
from treejit.data.exposure import as_totals
from treejit.data.messages import examples, quote
from treejit.display.report.document import Report
from treejit.display.report.findings import ForestFindings, TreeFindings
from treejit.display.tables import WholeFrame
from treejit.engine import Settings
from treejit.estimators import reporting
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import FLAG, checked, one_of
from treejit.estimators.saving import class_name
from treejit.estimators.tasks import one_or_list
from treejit.explain import shap, shap_explanation
from treejit.explain.importances import impurity_importances
from treejit.explain.paths import with_exposure_lines
from treejit.export import sql
from treejit.export.onnx import to_onnx
from treejit.export.python import to_python
from treejit.model import Model
from treejit.model.raw_predictions import raw_predictions


class AxisAlignedEstimator(Estimator):
    """A tree or a forest in which each split tests one column, and each row reaches one leaf.

    Parameters
    ----------
    min_samples_leaf : int or float
        The fewest rows that a leaf may have. A float is a share of all the rows.
    min_weight_fraction_leaf : float
        The least share of the total weight that a leaf may have.
    """

    @property
    def feature_importances_(self) -> Floats:
        """ndarray: Each column's share of the impurity that the splits remove."""
        return impurity_importances(self._model)

    @property
    def expected_value_(self) -> Any:
        """float or ndarray: The base that `shap_values` add to.

        It is the mean prediction over the training rows, weighted as at fit, by `class_weight` too.
        With an `exposure_column` it is for one unit of exposure.
        """
        return self._as_shap_does(shap.expected_value(self._model))

    @documented(NEW_ROWS)
    def shap_values(self, X: Any) -> Any:
        """Each column's Shapley value for each row, by path-dependent TreeSHAP.

        A date is one column, whichever of its calendar parts the splits use.

        Returns
        -------
        ndarray
            Shaped (rows, columns), with a last axis for classes or for several numbers. Several
            outputs of classes give a list. A row's values and `expected_value_` sum to its answer.
            With an `exposure_column`, the features' values lead to the row's rate, and that
            column's value leads from the rate to the total. A survival forest's risk is a ratio,
            so its values are those of its events less the expected, over the row's expected events.

        Examples
        --------
        >>> import treejit as tj
        >>> X = tj.datasets.load_penguins()[0].dropna(subset="body_mass_g")
        >>> y = X.pop("body_mass_g")
        >>> tree = tj.DecisionTreeRegressor(max_depth=2).fit(X, y)
        >>> round(tree.expected_value_ + tree.shap_values(X[:1]).sum()), round(tree.predict(X)[0])
        (3996, 3996)
        """
        model = self._model
        table = as_table(X)
        matrix = self._read_used(table)
        n_nodes = sum(tree.node_count for tree in model.trees)
        with self._threads.pool(matrix.n_rows * n_nodes) as pool:
            values = shap.shap_values(model, matrix, pool)
        exposure = model.schema.read_exposure(table)
        if exposure is not None:
            rates = raw_predictions(model, matrix, self._threads)
            values[:, model.schema.exposure] = as_totals(rates, exposure) - rates
        return self._as_shap_does(values)

    @documented(NEW_ROWS)
    def shap_explanation(self, X: Any) -> Any:
        """`shap_values` in the form that the shap package's plots take. Needs the `shap` extra.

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
        schema = self._model.schema
        targets = self._model.targets
        table = as_table(X)
        values = self.shap_values(table)
        cells = shap_explanation.raw_values(schema, table)
        if not isinstance(values, list):
            return shap_explanation.explanation(
                values, self.expected_value_, cells, schema, targets
            )
        by_output = zip(values, self.expected_value_, targets, strict=True)
        return [
            shap_explanation.explanation(output_values, base, cells, schema, (target,))
            for output_values, base, target in by_output
        ]

    def _as_shap_does(self, values: Floats) -> Any:
        """Values whose last axis runs over outputs and classes, as the shap package shapes them."""
        if self._is_classifier:
            return one_or_list(self._model.leaves.by_target(values))
        return values if values.shape[-1] > 1 else values[..., 0][()]

    @documented(NEW_ROWS)
    def explain(self, X: Any) -> pd.DataFrame:
        """Why each row gets its prediction, as contributions that sum to it.

        Returns
        -------
        DataFrame
            A tree has a line for each `row` and `step` of its path, and a forest one for each
            column: the `feature`, its `value`, the `prediction` so far, and the `contribution` to
            it. For classes, that is the probability of `class`: the event, or else the one
            predicted. `note` marks a value that was missing or unseen. If class weights, a
            monotonic constraint, a floor or cross-fitting changed the values, `observed` is what
            `prediction` would be without. With an `exposure_column`, a last line leads from the
            row's rate to its total.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.explain(X[:1])[["condition", "contribution"]].round(2)
                                       condition  contribution
        0                               all rows          0.44
        1  flipper_length_mm <= 206.5 or missing          0.26
        """
        table = as_table(X)
        matrix = self._read_used(table)
        outputs = self._model.each_output
        parts = []
        with self._threads.pool(table.n_rows // 2) as pool:
            for output in outputs:
                lines = self._explain_output(output, table, matrix, pool)
                parts.append(with_exposure_lines(lines, output.schema, table))
        if len(parts) == 1:
            return WholeFrame(parts[0])
        names = [output.target.name for output in outputs for _ in range(len(parts[0]))]
        return WholeFrame(pd.concat(parts, ignore_index=True).assign(output=names))

    @documented(HELD_OUT_ROWS)
    def report(
        self,
        X: Any = None,
        y: Any = None,
        title: str | None = None,
        *,
        names: Mapping[Any, str] | None = None,
        sample_weight: Any = None,
        dialect: str | None = None,
    ) -> Report:
        """One page, in plain words, from which someone without Python can judge the model.

        It opens with the cost or the error, against that of giving every row the same answer. Then
        come AUC, calibration, other cut-offs, gains and accuracy; the tree and every rule, or a
        forest's settings and dependence; gaps; importances; and any SQL.

        Parameters
        ----------
        X : table
            Held-out rows. Without them it can give no results, and says so. If they are rows that
            shaped the model, or overlap those, it says that too, and does not call them held out.
        title : str
            The page's heading. By default it names the target.
        names : dict
            Labels to show in place of the names of some columns, or of the target.
        dialect : str
            The report ends with the model's SQL in this dialect, as `to_sql` names them.

        Returns
        -------
        Report
            It shows itself in a notebook, and `.save(path)` writes it as one HTML file.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> forest = tj.RandomForestClassifier(5, random_state=0).fit(X[::2], y[::2])
        >>> repr(forest.report(X[1::2], y[1::2])).startswith("<Report: Does it beat doing nothing?")
        True
        """
        return reporting.report(self, X, y, title, names, sample_weight, dialect)

    def for_output(self, name: Any) -> Self:
        """A model with the same splits that predicts just one of the outputs.

        Parameters
        ----------
        name : str or int
            The output's name or position.

        Returns
        -------
        estimator
            A fitted copy, which can be drawn and exported.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().fit(X, X[["island"]].assign(species=y))
        >>> tree.for_output("species").predict(X[:1]).tolist()
        ['Adelie']
        """
        names = [target.name for target in self._model.targets]
        if name not in names and name not in range(len(names)):
            raise ValueError(f"The outputs are {examples(names, 10)}; {quote(name)} is not one.")
        output = names.index(name) if name in names else name
        estimator = self._with(self._model.for_output(output))
        if isinstance(self.class_weight, list):
            estimator.set_params(class_weight=self.class_weight[output])
        return estimator

    @documented()
    def to_sql(
        self,
        output: str = "predict",
        dialect: str | None = None,
        table: str | Sequence[str] | None = None,
        raw_cuts: Iterable[Hashable] = (),
    ) -> str:
        """SQL that predicts as the model does, gaps and unseen levels included.

        Parameters
        ----------
        output : {"predict", "proba", "node"}
            What to compute. "proba" gives a named expression for each class, and "node" one for
            each tree, with commas between.
        dialect : str
            One of "ansi", "sqlite", "duckdb", "postgres", "mysql" (MariaDB too), "spark",
            "bigquery", "snowflake" and "sqlserver". It is required, since one engine may run
            another's SQL and answer wrongly.
        table : str, or its parts as in (schema, table)
            Gives a whole SELECT statement on this table, in place of an expression. For a forest
            of several classes that is far shorter and quicker.
        raw_cuts : list of column names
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
        dialect = checked("dialect", dialect, [one_of(*sql.DIALECTS)])
        return sql.to_sql(self._model, output, dialect, table, raw_cuts)

    def to_python(self) -> str:
        """The source of a Python module that predicts as the model does, with no other package.

        Returns
        -------
        str
            It defines `predict(row)` and, for classes, `predict_proba(row)`. A row is a dict, with
            None for a missing value.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> exec(tj.DecisionTreeClassifier(max_depth=1).fit(X, y).to_python(), module := {})
        >>> module["predict"]({"flipper_length_mm": 220})
        'Gentoo'
        """
        return to_python(self._model)

    @documented()
    def to_onnx(self, single_input: bool = False) -> Any:
        """An ONNX graph that predicts as the model does. Needs the `onnx` extra.

        Parameters
        ----------
        single_input : bool
            False gives an input for each column, shaped (rows, 1). Text is strings, with "nan" for
            a missing value. All else is float64, with times in UTC microseconds since 1970, and
            times of day in microseconds since midnight. True, for a table of numbers, gives one
            float32 input "X", shaped (rows, columns). Its results are those of `predict` on that
            float32 table.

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
        """The model in scikit-learn's own classes, for tools that accept no others.

        Returns
        -------
        sklearn.pipeline.Pipeline
            It predicts from the raw table as this model does. Step `[0]` turns that table into
            named float32 columns, with a 0/1 column for each subset of levels that a split uses.
            Step `[-1]` is a scikit-learn tree or forest on those, with the same node ids. That step
            gives probabilities or rates; the Pipeline's `predict` applies any `costs` or exposure.
            For a survival forest the step gives events and expected events, which the Pipeline
            divides.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> pipeline = tj.DecisionTreeClassifier(max_depth=2).fit(X, y).to_sklearn()
        >>> type(pipeline[-1]).__module__, pipeline[0].transform(X).shape
        ('sklearn.tree._classes', (344, 7))
        """
        from treejit.export.sklearn import to_sklearn  # whose imports are slow

        return to_sklearn(self._model, self._sklearn_name, self.get_params())

    @property
    def _sklearn_name(self) -> str:
        """The name of the class that `to_sklearn` gives, if scikit-learn has such a forest."""
        return class_name(self)

    def _check_splits(self, model: Model) -> None:
        if model.gates is not None:
            raise ValueError("its splits do not fit its estimator")

    # What each family supplies

    def _settings(
        self, parameters: dict[str, Any], schema: Schema, target: Target, data: Dataset
    ) -> Settings:
        """The parameters of growth, checked against the rows."""
        raise NotImplementedError

    def _explain_output(
        self, model: Model, table: Table, matrix: Matrix, pool: ThreadPool
    ) -> pd.DataFrame:
        """The lines of `explain` for a model of one output, without those for any exposure."""
        raise NotImplementedError

    def _findings(
        self, renamed: Model, rows: reporting.ReportRows | None
    ) -> TreeFindings | ForestFindings:
        """What only the report of a tree, or of a forest, has."""
        raise NotImplementedError
