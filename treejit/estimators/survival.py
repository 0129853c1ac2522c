"""Survival trees and forests, which predict when an event will come from censored times."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit._jit import Floats
from treejit.data import as_table
from treejit.data.follow_up import as_given, read_times
from treejit.estimators.base import Estimator
from treejit.estimators.base_forest import BaseForest
from treejit.estimators.decision_tree import BaseDecisionTree
from treejit.estimators.greedy import GreedyEstimator
from treejit.estimators.parameters import one_of
from treejit.methods.survival import predict_curves
from treejit.model import Model
from treejit.model.records import LOG_RANK


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalEstimator(GreedyEstimator):
    """An estimator of the time until an event, from rows that may have left before theirs.

    Parameters
    ----------
    criterion : {"log_rank"}
        Splits reduce the variance of the log-rank scores: each row's event, less the events that
        the hazard of all the rows leads one to expect in its time.
    """

    criterion: str = LOG_RANK
    monotonic_cst: ClassVar[Any] = None  # type: ignore[misc]  # so it is no parameter

    _task: ClassVar = "survival"
    class_weight = None
    pos_label = None
    costs = None
    exposure_column = None

    @documented(NEW_ROWS)
    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Each row's relative risk: the events observed in its leaves, over those expected.

        Returns
        -------
        ndarray
            About 1 for an average row, and higher for a row whose event tends to come sooner. A
            Dask `X` gives a lazy Series.

        Examples
        --------
        >>> import treejit as tj
        >>> y = [[1, True], [2, True], [8, True], [9, False]]
        >>> tree = tj.SurvivalTree(min_samples_leaf=2).fit([[1], [2], [3], [4]], y)
        >>> tree.predict([[0], [5]]).round(2).tolist()
        [2.4, 0.46]
        """
        return Estimator.predict(self, X)

    @documented(NEW_ROWS)
    def predict_survival(self, X: Any, times: Any) -> pd.DataFrame:
        """Each row's chance of lasting past each of some times without the event.

        A tree gives the Kaplan-Meier curve of the row's leaf. A forest gives that of the training
        rows which share the row's leaves, pooled over the trees.

        Parameters
        ----------
        times : list of numbers or of durations
            In the form that the times of `y` had. One time alone will do.

        Returns
        -------
        DataFrame
            With the index of `X`, and a column for each time. A time past the last one in training
            has NaN. In a tree, so has a time past the leaf's own last, unless its curve is at 0.

        Examples
        --------
        >>> import treejit as tj
        >>> y = [[1, True], [2, True], [8, True], [9, False]]
        >>> tree = tj.SurvivalTree(min_samples_leaf=2).fit([[1], [2], [3], [4]], y)
        >>> tree.predict_survival([[0], [5]], [1, 8, 10])
            1    8   10
        0  0.5  0.0 NaN
        1  1.0  0.5 NaN
        """
        table = as_table(X)
        labels, values = read_times(times, self._model.target.time_kind)
        survival, _ = self._curves(table, values)
        return pd.DataFrame(survival, table.index, labels)

    @documented(NEW_ROWS)
    def predict_median(self, X: Any) -> NDArray[Any]:
        """Each row's median time: the first at which its curve is a half or less.

        Returns
        -------
        ndarray
            Numbers or durations, as `y` had. If a curve never falls to a half, the number is
            infinite, and the duration is the longest that pandas has, of 292 years.

        Examples
        --------
        >>> import treejit as tj
        >>> y = [[1, True], [2, True], [8, False], [9, False]]
        >>> tree = tj.SurvivalTree(min_samples_leaf=2).fit([[1], [2], [3], [4]], y)
        >>> tree.predict_median([[0], [5]]).tolist()
        [1.0, inf]
        """
        _, medians = self._curves(X, np.empty(0))
        return as_given(medians, self._model.target.time_kind)

    def _curves(self, X: Any, times: Floats) -> tuple[Floats, Floats]:
        matrix = self._read_to_predict(X)
        return predict_curves(self._model, matrix, times, not self._is_one_tree, self._threads)

    @documented(HELD_OUT_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance: how often the row whose event came first had the higher risk.

        Two rows are compared if one had its event while the other was still watched. A pair counts
        by the product of its weights, and a pair of equal risks counts as half right.

        Returns
        -------
        float
            A coin would score 0.5, and a perfect order 1.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = [[1], [2], [3], [4]], [[1, True], [2, True], [8, True], [9, False]]
        >>> round(tj.SurvivalTree(min_samples_leaf=2).fit(X, y).score(X, y), 2)
        0.83
        """
        concordance = Estimator.score(self, X, y, sample_weight)
        if np.isnan(concordance):
            raise ValueError(
                "Concordance needs an event that came while another row was still watched, and "
                "these rows have none."
            )
        return concordance

    def _fit_on_dask(self, X: Any, y: Any, sample_weight: Any) -> Model:
        raise ValueError(
            f"{type(self).__name__} cannot be fitted on a Dask X. Fit in memory on X.compute(), or "
            "on a sample."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.single_output = False
        return tags


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalTree(SurvivalEstimator, BaseDecisionTree):
    """A tree for the time until an event. Each leaf has a risk, and a Kaplan-Meier curve.

    `y` has two columns: how long each row was watched, as numbers or durations; and whether that
    time ended in the event, as booleans or as 1 and 0. scikit-survival's structured array will do
    too. Like the other trees it grows fully unless it is limited, as by `ccp_alpha="1se"`.

    Examples
    --------
    >>> import treejit as tj
    >>> y = [[1, True], [2, True], [8, True], [9, False]]
    >>> tree = tj.SurvivalTree(min_samples_leaf=2).fit([[1], [2], [3], [4]], y)
    >>> tree.rules()[["n", "events", "median"]].to_numpy().tolist()
    [[2.0, 2.0, 1.0], [2.0, 1.0, 8.0]]
    """

    _allowed: ClassVar = {"criterion": [one_of(LOG_RANK)]}


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class RandomSurvivalForest(SurvivalEstimator, BaseForest):
    """A random forest for the time until an event, which predicts risks and survival curves.

    `y` has two columns: how long each row was watched, as numbers or durations; and whether that
    time ended in the event, as booleans or as 1 and 0. scikit-survival's structured array will do
    too. The table may hold text, gaps and dates.

    Examples
    --------
    >>> import numpy as np
    >>> import treejit as tj
    >>> wear = np.linspace(1, 5, 300)
    >>> life = np.random.default_rng(0).exponential(100 / wear**2)
    >>> y = np.column_stack([life.clip(max=30), life <= 30])
    >>> forest = tj.RandomSurvivalForest(oob_score=True, random_state=0).fit(wear[:, None], y)
    >>> forest.oob_score_ > 0.65
    True
    """

    min_samples_split: float | str = "auto"
    max_features: float | str | None = "sqrt"
    bootstrap: bool = True

    _allowed: ClassVar = BaseForest._allowed | SurvivalTree._allowed

    @property
    def oob_prediction_(self) -> Floats:
        """ndarray: With `oob_score`, each row's risk by the trees that left it out.

        A row that every tree drew has NaN.
        """
        return self._out_of_bag("oob_prediction_").raw_predictions[:, 0].copy()

    @property
    def _tree_class(self) -> Any:
        return SurvivalTree

    @property
    def _sklearn_name(self) -> str:
        return "RandomForestRegressor"
