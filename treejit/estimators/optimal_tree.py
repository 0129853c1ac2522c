"""Provably optimal shallow trees."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from treejit._docstrings import TRAINING_ROWS, documented
from treejit.data import Dataset, Schema, Target
from treejit.data.messages import OneWarning
from treejit.engine import Progress, Settings
from treejit.estimators.drawing import Drawable
from treejit.estimators.evaluation import Evaluable
from treejit.estimators.exports import Exportable
from treejit.estimators.hard_model import HardModel
from treejit.estimators.hard_tree import HardTree
from treejit.estimators.parameters import real, whole
from treejit.estimators.pruning import Prunable
from treejit.estimators.reading import Readable
from treejit.estimators.steering import Steerable
from treejit.estimators.tasks import Classifier, Regressor, TreeClassifier
from treejit.methods.observed import observe
from treejit.methods.optimal.improve import fit_optimal, search_job
from treejit.model import Model

_AS_FITTED = "on an optimal tree as it was fitted"


@dataclass(kw_only=True, eq=False, repr=False)
class OptimalTree(
    HardTree, Readable, Prunable, Steerable, Drawable, HardModel, Exportable, Evaluable
):
    """Fitting by a search of all trees up to some depth.

    Parameters
    ----------
    max_depth : int from 1 to 10
        The most splits on any path from the root. The cost of a proof grows steeply with it.
    ccp_alpha : float
        What each leaf adds to the objective, which is otherwise the weighted error rate, the mean
        cost if there are `costs`, or the mean squared error.
    time_limit : float or None
        After this many seconds of search, take the best tree so far. It is never worse than the
        greedy tree.
    """

    max_depth: int = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    ccp_alpha: float = 0.0
    time_limit: float | None = 60.0
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    verbose: int | None = None

    _allowed: ClassVar = {"max_depth": [whole(1, 10)], "ccp_alpha": [real()]}

    @documented(TRAINING_ROWS)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the best tree.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, it keeps any model that it had.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.OptimalTreeClassifier(max_depth=2).fit(X, y).is_optimal_
        True
        """
        parameters = self._parameters()
        with OneWarning() as remarks:
            schema, targets, data, _ = self._learn(X, y, sample_weight)
        settings = self._settings(parameters, schema, targets[0], data)
        alpha = parameters["ccp_alpha"]
        seconds = parameters["time_limit"] or math.inf
        n_cells = data.matrix.n_rows * len(schema.features) * 4 ** parameters["max_depth"] // 4
        job = search_job(data, parameters["max_depth"], seconds)
        with job, self._pool(n_cells) as pool, Progress(parameters["verbose"]) as bar:
            tree, fit_info = fit_optimal(data, targets[0], settings, alpha, seconds, pool, bar)
            tree = observe(tree, data, pool)
        criterion = "misclassification" if data.n_classes else "squared_error"
        fit_info |= {"criterion": criterion}
        model = Model(schema, targets, (tree,), fit_info).shaped_by(data)
        return self._keep(model, remarks)

    def _settings(
        self, parameters: dict[str, Any], schema: Schema, target: Target, data: Dataset
    ) -> Settings:
        criterion = "gini" if data.n_classes else "squared_error"
        return Settings.of(parameters | {"criterion": criterion, "excluded": schema.excluded})

    @property
    def is_optimal_(self) -> bool:
        """bool: Whether it was proved that no tree within the limits has a lower objective."""
        return self._fit_result("is_optimal", _AS_FITTED)

    @property
    def objective_(self) -> float:
        """float: The weighted mean loss on the training rows, plus `ccp_alpha` for each leaf."""
        return self._fit_result("objective", _AS_FITTED)

    @property
    def lower_bound_(self) -> float:
        """float: No tree within the limits has an objective below this."""
        return self._fit_result("lower_bound", _AS_FITTED)


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class OptimalTreeClassifier(TreeClassifier, Classifier, OptimalTree):
    """The tree of a given depth that makes the fewest training errors, over every threshold.

    With `costs` it is the tree whose decisions cost the least. Every subset is searched of
    categories that have at most 8 levels, counting missing as one.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.OptimalTreeClassifier(max_depth=2).fit(X, y)
    >>> tree.is_optimal_, tree.score(X, y) > 0.96
    (True, True)
    """

    class_weight: Any = None


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class OptimalTreeRegressor(Regressor, OptimalTree):
    """The tree of a given depth that has the least squared error, over every threshold.

    Every subset is searched of categories that have at most 8 levels, counting missing as one.

    Examples
    --------
    >>> import treejit as tj
    >>> X = tj.datasets.load_penguins()[0].dropna(subset="body_mass_g")
    >>> y = X.pop("body_mass_g")
    >>> tree = tj.OptimalTreeRegressor(max_depth=2).fit(X, y)
    >>> tree.is_optimal_, round(tree.score(X, y), 2)
    (True, 0.83)
    """
