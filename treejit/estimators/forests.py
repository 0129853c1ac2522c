"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from treejit._docstrings import NEW_ROWS, documented
from treejit._jit import Floats
from treejit.data import as_table
from treejit.data.exposure import as_totals
from treejit.data.messages import quote
from treejit.estimators.base_forest import BaseForest
from treejit.estimators.tasks import Classifier, Regressor
from treejit.methods.forest.quantiles import quantiles_of
from treejit.model.custom_criterion import CustomCriterion


@dataclass(kw_only=True, eq=False, repr=False)
class ForestClassifier(Classifier, BaseForest):
    """A forest that predicts classes.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None
        Weights by class, which multiply `sample_weight`. A list has one dict for each output.
        "balanced_subsample" balances the classes within each tree's sample.
    """

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    @property
    def oob_decision_function_(self) -> Floats:
        """ndarray: With `oob_score`, each row's probabilities by the trees that left it out.

        A row that every tree drew has NaN.
        """
        shares = self._out_of_bag("oob_decision_function_").raw_predictions.copy()
        if self.n_outputs_ == 1:
            return shares
        return np.dstack(np.split(shares, self.n_outputs_, axis=1))


@dataclass(kw_only=True, eq=False, repr=False)
class ForestRegressor(Regressor, BaseForest):
    """A forest that predicts numbers.

    Parameters
    ----------
    keep_targets : bool
        Whether to store the training targets in each leaf, which `predict_quantiles` needs.
    """

    criterion: str | CustomCriterion = "squared_error"
    max_features: float | str | None = 1.0
    keep_targets: bool = False

    @property
    def oob_prediction_(self) -> Floats:
        """ndarray: With `oob_score`, each row's prediction by the trees that left it out.

        A row that every tree drew has NaN.
        """
        numbers = self._out_of_bag("oob_prediction_").raw_predictions.copy()
        return self._model.leaves.decode(numbers)

    @documented(NEW_ROWS)
    def predict_quantiles(self, X: Any, quantiles: Any) -> Floats:
        """Quantiles of each row's target. The fit needs `keep_targets=True`.

        They are those of the training targets that share the row's leaves, as in the quantile
        regression forest of Meinshausen (2006). Leaves of several rows give better intervals. With
        an `exposure_column` they are quantiles of the rate, times the row's exposure.

        Parameters
        ----------
        quantiles : float or list of float
            Numbers from 0 to 1.

        Returns
        -------
        ndarray
            Shaped (rows, quantiles).

        Examples
        --------
        >>> import treejit as tj
        >>> X = tj.datasets.load_penguins()[0].dropna(subset="body_mass_g")
        >>> y = X.pop("body_mass_g")
        >>> forest = tj.RandomForestRegressor(min_samples_leaf=5, keep_targets=True, random_state=0)
        >>> forest.fit(X, y).predict_quantiles(X[:1], [0.05, 0.95]).tolist()
        [[3425.0, 4450.0]]
        """
        model = self._model
        if any(tree.kept is None for tree in model.trees):
            raise ValueError(
                "predict_quantiles needs every tree to be fitted with keep_targets=True."
            )
        levels = np.array(quantiles, np.float64, ndmin=1)
        if levels.ndim > 1 or not ((levels >= 0.0) & (levels <= 1.0)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quote(quantiles)}.")
        table = as_table(X)
        matrix = self._read_used(table)
        with self._threads.pool(matrix.n_rows * len(model.trees)) as pool:
            rates = quantiles_of(model, matrix, levels, pool)
        return as_totals(rates, model.schema.read_exposure(table))


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(ForestClassifier):
    """A random forest, which averages the class probabilities of many trees.

    Each tree is exact, and grown on a random sample of the rows. Each of its nodes tries
    `max_features` columns. The table may hold text, gaps and dates.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.97
    True
    """

    bootstrap: bool = True


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(ForestRegressor):
    """A random forest, which averages the predictions of many regression trees.

    Each tree is exact, and grown on a random sample of the rows. Each of its nodes tries
    `max_features` columns. The table may hold text, gaps and dates.

    Examples
    --------
    >>> import treejit as tj
    >>> X = tj.datasets.load_penguins()[0].dropna(subset="body_mass_g")
    >>> y = X.pop("body_mass_g")
    >>> tj.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.8
    True
    """

    bootstrap: bool = True


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees, whose class probabilities are averaged.

    Each node draws one random split for each of `max_features` columns, and takes the best. The
    table may hold text, gaps and dates.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> forest = tj.ExtraTreesClassifier(random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.9
    True
    """

    bootstrap: bool = False

    _splitter: ClassVar = "random"


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised trees, whose predictions are averaged.

    Each node draws one random split for each of `max_features` columns, and takes the best. The
    table may hold text, gaps and dates.

    Examples
    --------
    >>> import treejit as tj
    >>> X = tj.datasets.load_penguins()[0].dropna(subset="body_mass_g")
    >>> y = X.pop("body_mass_g")
    >>> forest = tj.ExtraTreesRegressor(random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.5
    True
    """

    bootstrap: bool = False

    _splitter: ClassVar = "random"
