"""Shipping a model to where treejit is not installed."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from treejit._docstrings import documented
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import FLAG, checked, one_of
from treejit.estimators.saving import class_name
from treejit.export import sql
from treejit.export.onnx import to_onnx
from treejit.export.python import to_python


class Exportable(Estimator):
    """An estimator of yes-or-no splits, which other languages can express."""

    @documented()
    def to_sql(
        self,
        output: str = "predict",
        dialect: str | None = None,
        table: str | Sequence[str] | None = None,
        raw_cuts: Iterable[Hashable] = (),
    ) -> str:
        """SQL that gives the same answers, gaps and unseen levels included.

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
        """The source of a Python module that gives the same answers, and needs no other package.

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
            Step `[-1]` is a scikit-learn tree or forest on those, with the same node ids. That step
            gives probabilities or rates; the Pipeline's `predict` applies any `costs` or exposure.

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
