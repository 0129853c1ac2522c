"""Provably optimal shallow trees."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from treejit._docstrings import TRAINING_ROWS, documented
from treejit.data import Dataset, Schema, Target, as_table
from treejit.data.messages import CollectWarnings
from treejit.engine import Progress, Settings
from treejit.estimators import tasks
from treejit.estimators.editable_tree import EditableTree
from treejit.estimators.parameters import real, whole
from treejit.estimators.tasks import Classifier, Regressor
from treejit.methods.editing.regrowing import refit
from treejit.methods.observed import with_observed_counts
from treejit.methods.optimal.improve import fit_optimal, search_job
from treejit.methods.origin import origin_of
from treejit.methods.recounting import needs_recount
from treejit.model.records import Proof, SizeStep


@dataclass(kw_only=True, eq=False, repr=False)
class BaseOptimalTree(EditableTree):
    """A tree that is fitted by a search of all the trees up to some depth.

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
    category_penalty : "auto" or float
        "auto" judges a column of many levels out of sample, so that a useful id is used and a
        useless one is not. With any number, such a column is treated like other categories.
    """

    max_depth: int = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    ccp_alpha: float = 0.0
    time_limit: float | None = 60.0
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    verbose: int | None = None
    calendar: Any = True
    category_penalty: float | str = "auto"

    _allowed: ClassVar = {"max_depth": [whole(1, 10)], "ccp_alpha": [real()]}
    #: What the search minimises; and what edits, and the greedy tree that starts the search, use.
    _searched_criterion: ClassVar[str]
    _greedy_criterion: ClassVar[str]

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
        with CollectWarnings() as warnings:
            rows = self._row_reader.read_training_rows(as_table(X), y, sample_weight)
        data = rows.data
        target = rows.targets[0]
        settings = self._settings(parameters, rows.schema, target, data)
        searched = replace(settings, criterion=self._searched_criterion)
        depth = parameters["max_depth"]
        alpha = parameters["ccp_alpha"]
        seconds = parameters["time_limit"] or math.inf
        n_cells = data.matrix.n_rows * len(rows.schema.features) * 4**depth // 4
        with (
            search_job(data, depth, seconds),
            self._threads.pool(n_cells) as pool,
            Progress(parameters["verbose"]) as bar,
        ):
            tree, proof, verdict = fit_optimal(data, target, settings, alpha, seconds, pool, bar)
            if needs_recount(tree, rows.schema):
                tree = refit(tree, data, searched, pool, warns=False, keeps_limits=True)
            else:
                tree = with_observed_counts(tree, data, pool)

        origin = replace(
            origin_of(searched, target),
            sizing=f"{verdict} at {settings.in_words(alpha)}",
            size_steps=(SizeStep("searched", tree.n_leaves, settings.size_limits(alpha)),),
        )
        model = replace(rows.empty_model(origin), trees=(tree,), proof=proof)
        return self._keep(rows.recorded_in(model), warnings)

    def _settings(
        self, parameters: dict[str, Any], schema: Schema, target: Target, data: Dataset
    ) -> Settings:
        criterion = self._greedy_criterion
        greedy = {"criterion": criterion, "category_penalty": "auto"}
        return Settings.of(parameters | greedy, schema)

    def _proof(self, attribute: str) -> Proof:
        """What was proved, or an AttributeError that names the attribute which needs the proof."""
        if self._model.proof is None:
            raise AttributeError(f"{attribute} exists only on an optimal tree as it was fitted.")
        return self._model.proof

    @property
    def is_optimal_(self) -> bool:
        """bool: Whether it was proved that no tree within the limits has a lower objective."""
        return self._proof("is_optimal_").is_optimal

    @property
    def objective_(self) -> float:
        """float: The weighted mean loss on the training rows, plus `ccp_alpha` for each leaf."""
        return self._proof("objective_").objective

    @property
    def lower_bound_(self) -> float:
        """float: No tree within the limits has an objective below this."""
        return self._proof("lower_bound_").lower_bound


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class OptimalTreeClassifier(Classifier, BaseOptimalTree):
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

    _searched_criterion: ClassVar = "misclassification"
    _greedy_criterion: ClassVar = "gini"
    predict_proba = tasks.predict_proba


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class OptimalTreeRegressor(Regressor, BaseOptimalTree):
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

    _searched_criterion: ClassVar = "squared_error"
    _greedy_criterion: ClassVar = "squared_error"
