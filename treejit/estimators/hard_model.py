"""What single trees and forests of yes-or-no splits both offer."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit._jit import SERIAL, Floats, ThreadPool
from treejit.data import Matrix, Table, as_table
from treejit.data.exposure import as_totals
from treejit.data.messages import examples, quote
from treejit.display.report.document import Report
from treejit.display.tables import WholeFrame
from treejit.estimators import reporting
from treejit.estimators.base import Estimator
from treejit.estimators.tasks import one_or_list
from treejit.explain import shap, shap_explanation
from treejit.explain.paths import with_exposure_lines
from treejit.model import Model


class HardModel(Estimator):
    """A model whose prediction is the mean over its trees of one leaf each.

    Parameters
    ----------
    min_samples_leaf : int or float
        The fewest rows that a leaf may have. A float is a share of all the rows.
    min_weight_fraction_leaf : float
        The least share of the total weight that a leaf may have.
    """

    _explain: Callable[[Model, Table, Matrix, ThreadPool], pd.DataFrame]

    @property
    def feature_importances_(self) -> Floats:
        """ndarray: Each column's share of the impurity that the splits remove."""
        total = np.sum([tree.importances(self.n_features_in_) for tree in self._model.trees], 0)
        return total / total.sum() if total.any() else total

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

        Returns
        -------
        ndarray
            Shaped (rows, columns), with a last axis for classes or for several numbers. Several
            outputs of classes give a list. A row's values and `expected_value_` sum to its answer.
            With an `exposure_column`, the features' values lead to the row's rate, and that
            column's value leads from the rate to the total.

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
        with self._pool(matrix.n_rows * sum(t.node_count for t in model.trees)) as pool:
            values = shap.shap_values(model, matrix, pool)
        if (units := model.schema.read_exposure(table)) is not None:
            rates = self._answers(matrix)
            values[:, model.schema.exposure] = as_totals(rates, units) - rates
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
        model = self._model
        table = as_table(X)
        values = self.shap_values(table)
        base = self.expected_value_
        shared = shap_explanation.raw_values(model.schema, table), model.schema
        if not isinstance(values, list):
            return shap_explanation.explanation(values, base, *shared, model.targets)
        parts = zip(values, base, model.targets, strict=True)
        return [shap_explanation.explanation(x, own, *shared, (t,)) for x, own, t in parts]

    def _as_shap_does(self, values: Floats) -> Any:
        if self._model.n_classes:
            return one_or_list(self._model.output.by_target(values))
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
            monotonic constraint or a floor changed the values, `observed` is what `prediction`
            would be without. With an `exposure_column`, a last line leads from the row's rate to
            its total.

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
        outputs = self._model.each_output
        matrix = self._read_used(table)
        with self._pool(table.n_rows // 2) as pool:
            parts = [self._explain(output, table, matrix, pool) for output in outputs]
        parts = [with_exposure_lines(part, self._model.schema, table) for part in parts]
        if len(parts) == 1:
            return WholeFrame(parts[0])
        names = [output.target.name for output in outputs for _ in range(len(parts[0]))]
        return WholeFrame(pd.concat(parts, ignore_index=True).assign(output=names))

    def _explain_rates(self, table: Table) -> pd.DataFrame:
        """`explain` of a model of one output, without the lines for any exposure."""
        return self._explain(self._model, table, self._read_used(table), SERIAL)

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
        index = names.index(name) if name in names else name
        twin = self._with(self._model.for_output(index))
        if isinstance(weights := self.class_weight, list):
            twin.set_params(class_weight=weights[index])
        return twin
