"""Provably optimal shallow trees."""

import math
from typing import Any, ClassVar, Self

from treejit.data.dataset import Dataset
from treejit.data.schema import Schema
from treejit.estimators.hard_tree import HardTree, HardTreeClassifier, HardTreeRegressor
from treejit.estimators.parameters import real, whole
from treejit.model.fitted import Model
from treejit.training.observed import observe
from treejit.training.optimal.improve import fit_optimal
from treejit.training.progress import Progress
from treejit.training.settings import Settings

_ALLOWED = {"max_depth": [whole(1, 10)], "ccp_alpha": [real()]}
_AS_FITTED = "on an optimal tree as it was fitted"


class OptimalTree(HardTree):
    """Fitting by a search of all trees up to some depth."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the best tree. `X` and `y` are as for `DecisionTreeClassifier.fit`."""
        parameters = self._parameters()
        schema, targets, data, _ = self._learn(X, y, sample_weight)
        settings, seconds = self._settings(schema, data), parameters["time_limit"] or math.inf
        n_cells = data.matrix.n_rows * len(schema.features) * 4 ** parameters["max_depth"] // 4
        with self._team(n_cells) as team, Progress(parameters["verbose"]) as bar:
            tree, notes = fit_optimal(data, settings, parameters["ccp_alpha"], seconds, team, bar)
            tree = observe(tree, data, team)
        criterion = "misclassification" if data.n_classes else "squared_error"
        self._fitted = Model(schema, targets, (tree,), notes | {"criterion": criterion})
        return self

    def _settings(self, schema: Schema, data: Dataset) -> Settings:
        criterion = "gini" if data.n_classes else "squared_error"
        return Settings.of(self._parameters() | {"criterion": criterion})

    @property
    def is_optimal_(self) -> bool:
        """Whether it was proved that no tree within the limits has a lower objective."""
        return self._note("is_optimal", _AS_FITTED)

    @property
    def objective_(self) -> float:
        """The weighted mean loss on the training rows, plus `ccp_alpha` for each leaf."""
        return self._note("objective", _AS_FITTED)

    @property
    def lower_bound_(self) -> float:
        """No tree within the limits has an objective below this."""
        return self._note("lower_bound", _AS_FITTED)


class OptimalTreeClassifier(HardTreeClassifier, OptimalTree):
    """The tree of a given depth that makes the fewest training errors, over every threshold.

    Every subset is searched of categories that have at most 8 levels, counting missing as one.
    Parameters that are not listed are those of `DecisionTreeClassifier`.

    Parameters
    ----------
    max_depth : int from 1 to 10
        The cost of a proof grows steeply with it.
    ccp_alpha : float
        What each leaf adds to the objective, which is otherwise the weighted error rate.
    time_limit : float or None
        After this many seconds of search, take the best tree so far. It is never worse than the
        greedy tree.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.OptimalTreeClassifier(max_depth=2).fit(X, y)
    >>> tree.is_optimal_, tree.score(X, y) > 0.96
    (True, True)
    """

    _allowed: ClassVar = _ALLOWED

    def __init__(
        self,
        *,
        max_depth: int = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float = 0.0,
        time_limit: float | None = 60.0,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())


class OptimalTreeRegressor(HardTreeRegressor, OptimalTree):
    """The tree of a given depth with the least squared error. See `OptimalTreeClassifier`."""

    _allowed: ClassVar = _ALLOWED

    def __init__(
        self,
        *,
        max_depth: int = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float = 0.0,
        time_limit: float | None = 60.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())
