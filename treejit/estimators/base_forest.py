"""What all forests share: growing many trees, holding them, and averaging their votes."""

import inspect
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import hstack

from treejit._docstrings import NEW_ROWS, TRAINING_ROWS, documented
from treejit._jit import Floats, Ints, ThreadPool
from treejit.data import Dataset, Matrix, Table, as_table, is_dask
from treejit.data.messages import CollectWarnings
from treejit.data.row_values import read_groups
from treejit.data.weights import are_uneven
from treejit.display.report.description import is_always_shown
from treejit.display.report.findings import ForestFindings
from treejit.display.summary import Summary
from treejit.engine import Settings
from treejit.estimators.base_tree import BaseTree
from treejit.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from treejit.estimators.dependence import dependence
from treejit.estimators.greedy import GreedyEstimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import ALLOWED, draw_seed, one_of, real
from treejit.estimators.reporting import ReportRows
from treejit.estimators.tree_list import TreeList
from treejit.explain.importances import out_of_bag_importances
from treejit.explain.own_rows import with_rows_left_out
from treejit.explain.paths import explain_forest
from treejit.methods.dask import forest as dask_forest
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.summary import TableSummary
from treejit.methods.forest.draws import NO_DRAWS
from treejit.methods.forest.growing import add_trees, check_warm_start, fit_forest
from treejit.methods.forest.members import forest_of, members_of
from treejit.methods.forest.plan import ForestPlan
from treejit.methods.forest.sizing import FULLY_GROWN
from treejit.model import Model
from treejit.model.prediction import apply_all, path_matrix
from treejit.model.records import OutOfBag
from treejit.model.row_reader import RowReader

#: Parameters that do not shape a forest, or that other parts of its report give.
_NOT_REPORTED = "n_estimators", "n_jobs", "verbose", "oob_score", "warm_start", "costs", "pos_label"

#: So that `estimators_` gives the same objects for as long as a model lives.
_members: weakref.WeakKeyDictionary[Model, list[Any]] = weakref.WeakKeyDictionary()


@dataclass(kw_only=True, eq=False, repr=False)
class BaseForest(GreedyEstimator):
    """An estimator of many greedy trees, whose votes are averaged.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    min_samples_split : "auto", int or float
        The fewest rows that a node needs to split. A float is a share of a tree's rows. "auto" lets
        the out-of-bag rows of 16 trees choose, so that a noisy table gets larger leaves. With
        `max_leaf_nodes` or `ccp_alpha` it means 2, which grows the trees fully.
    bootstrap : bool
        Whether each tree draws its rows, with replacement and in proportion to their weights. A row
        so heavy that under a tenth of the trees would leave it out is drawn less, and weighs more.
    max_samples : int, float or None
        How many rows each tree draws. A float is a share of the rows, or of their `sample_weight`.
        None is as many as there are, less the draws that very heavy rows lose. A number that would
        leave out under a tenth of the rows is lowered.
    oob_score : bool or function of (true values, predicted values)
        Whether to score each row by the trees that did not draw it, and how. A function that has a
        parameter `sample_weight` is given any weights.
    warm_start : bool
        Whether `fit` keeps the trees that it has, and adds more.
    ccp_alpha : float
        The price of a leaf in the cost-complexity pruning of each tree.
    random_state : int, RandomState or None
        The seed for all draws of rows, columns and random splits.
    """

    n_estimators: int = field(default=100, kw_only=False)
    min_samples_split: float | str = "auto"
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    ccp_alpha: float = 0.0

    _splitter: ClassVar = "best"
    _is_one_tree: ClassVar = False
    _allowed: ClassVar = {
        "min_samples_split": [one_of("auto"), *ALLOWED["min_samples_split"]],
        "ccp_alpha": [real()],
        "class_weight": [one_of("balanced_subsample"), *ALLOWED["class_weight"]],
    }

    # Lets GridSearchCV pass `groups` to its splitter without a call of `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": False}

    @documented(TRAINING_ROWS)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        groups : array-like
            One group for each row, such as the patient. A tree then draws whole groups, each with
            the same chance, and `max_samples` counts groups. So out-of-bag results are for groups
            that the trees have not seen.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, it keeps any model that it had.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> len(tj.RandomForestClassifier(10).fit(X, y).estimators_)
        10
        """
        parameters = self._parameters()
        check_draws(parameters, groups, is_dask(X))
        with CollectWarnings() as warnings:
            if is_dask(X):
                model = self._fit_on_dask(X, y, sample_weight)
            elif parameters["warm_start"] and self.__sklearn_is_fitted__():
                model = self._fit_more_trees(as_table(X), y, sample_weight, groups, parameters)
            else:
                model = self._fit_in_memory(as_table(X), y, sample_weight, groups, parameters)
        return self._keep(model, warnings)

    def _fit_in_memory(
        self, table: Table, y: Any, sample_weight: Any, groups: Any, parameters: dict[str, Any]
    ) -> Model:
        rows = self._row_reader.read_training_rows(table, y, sample_weight, groups)
        settings = self._settings(parameters, rows.schema, rows.targets[0], rows.data)
        return fit_forest(rows, self._forest_plan(parameters, settings))

    def _fit_more_trees(
        self, table: Table, y: Any, sample_weight: Any, groups: Any, parameters: dict[str, Any]
    ) -> Model:
        group_codes = read_groups(groups, table)
        data = self._read_like_training(table, y, sample_weight, group_codes)
        check_warm_start(self._model, table, data, parameters["n_estimators"], groups)
        model = self._row_reader.applied_to(self._judged_model, are_uneven(data.sample_weights))
        settings = self._settings(parameters, model.schema, model.targets[0], data)
        plan = self._forest_plan(parameters, settings)
        if plan.chooses_size:
            plan = plan.with_size(self.min_samples_split_)
        return add_trees(model, data, group_codes, plan)

    def _unsupported_on_dask(self, parameters: dict[str, Any]) -> dict[str, bool]:
        names = "oob_score", "warm_start", "keep_targets"
        return {name: bool(parameters.get(name)) for name in names}

    def _grow_on_dask(
        self,
        parts: Partitions,
        summary: TableSummary,
        parameters: dict[str, Any],
        settings: Settings,
    ) -> Model:
        return dask_forest.fit_forest(parts, summary, self._forest_plan(parameters, settings))

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | {"splitter": self._splitter}

    @property
    def _row_reader(self) -> RowReader:
        row_reader = super()._row_reader
        if _balances_each_draw(self._parameters()):
            return row_reader._replace(class_weight=None)
        return row_reader

    def _forest_plan(self, parameters: dict[str, Any], settings: Settings) -> ForestPlan:
        """How to grow a forest with some checked parameters. This draws the seed."""
        class_weight = parameters.get("class_weight")
        rules = class_weight if isinstance(class_weight, list) else [class_weight]
        weight_tables = [rule for rule in rules if isinstance(rule, Mapping)]
        has_other_size = parameters["max_leaf_nodes"] or parameters["ccp_alpha"]
        return ForestPlan(
            settings=settings,
            chooses_size=parameters["min_samples_split"] == "auto" and not has_other_size,
            n_trees=parameters["n_estimators"],
            bootstrap=parameters["bootstrap"],
            max_samples=parameters["max_samples"],
            balances_classes=_balances_each_draw(parameters),
            has_weightless_class=any(0 in weights.values() for weights in weight_tables),
            ccp_alpha=parameters["ccp_alpha"],
            oob_score=parameters["oob_score"],
            keeps_targets=parameters.get("keep_targets", False),
            seed=draw_seed(parameters["random_state"]),
            threads=self._threads,
            verbose=parameters["verbose"],
        )

    @property
    def min_samples_split_(self) -> float:
        """int or float: The size that "auto" chose, or else the one that was given.

        A fit with this as its `min_samples_split` gives the same forest, and spares the choosing.
        """
        return self._model.origin.min_samples_split or self._given_size

    @property
    def _given_size(self) -> float:
        return FULLY_GROWN if isinstance(self.min_samples_split, str) else self.min_samples_split

    @property
    def oob_score_(self) -> float:
        """float: With `oob_score`, the `score` of each row by the trees that did not draw it."""
        return self._out_of_bag("oob_score_").score

    def _out_of_bag(self, attribute: str) -> OutOfBag:
        """The out-of-bag results, or an AttributeError that names the attribute asked for."""
        out_of_bag = self._model.forest.out_of_bag
        if out_of_bag is None:
            raise AttributeError(
                f"{attribute} exists only after a fit with oob_score=True, and until estimators_ "
                "is assigned."
            )
        return out_of_bag

    @property
    def _tree_class(self) -> Any:
        return DecisionTreeClassifier if self._is_classifier else DecisionTreeRegressor

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """tuple: The parameters that the trees take from the forest."""
        shared = self._tree_class().get_params().keys() & vars(self).keys()
        return tuple(sorted(shared - {"class_weight"}))

    @property
    def estimator(self) -> Any:
        """estimator: An unfitted tree like those of the forest."""
        shared = {name: getattr(self, name) for name in self.estimator_params}
        is_fitted = self.__sklearn_is_fitted__()
        shared["min_samples_split"] = self.min_samples_split_ if is_fitted else self._given_size
        return self._tree_class(splitter=self._splitter, **shared)

    @property
    def estimator_(self) -> Any:
        """estimator: An unfitted tree like those of the forest, once the forest is fitted."""
        _ = self._model  # which refuses an unfitted forest
        return self.estimator

    @property
    def estimators_(self) -> list[Any]:
        """list: The trees, each an ordinary fitted estimator.

        The list is a copy. Assign a list of fitted trees to thin this forest or to merge it with
        another, as in `forest.estimators_ += other.estimators_`. They must have its columns,
        levels and classes. The out-of-bag results and `estimators_samples_` are then dropped.
        """
        model = self._model
        if model not in _members:
            template = self.estimator
            _members[model] = [template._with(member) for member in members_of(model)]
        return TreeList(_members[model])

    @estimators_.setter
    def estimators_(self, trees: Iterable[Any]) -> None:
        members = _models_of(trees)
        if self.__sklearn_is_fitted__():
            self._fitted = forest_of(members, self._model, self._task)
        else:
            self._fitted = self._row_reader.applied_to(forest_of(members, None, self._task))

    @property
    def estimators_samples_(self) -> list[Ints]:
        """list: The positions of the rows that each tree drew, with repeats."""
        samplers = self._model.forest.samplers
        if samplers is None:
            raise AttributeError(NO_DRAWS)
        return [
            sampler.draw(number).rows for sampler in samplers for number in sampler.tree_numbers
        ]

    def __len__(self) -> int:
        return len(self._model.trees)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # or `__len__` would be asked, which needs a fit

    @lazy_on_dask
    @documented(NEW_ROWS)
    def apply(self, X: Any) -> Ints:
        """The id of each row's leaf in each tree.

        Returns
        -------
        ndarray
            Shaped (rows, trees).

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.RandomForestClassifier(10).fit(X, y).apply(X).shape
        (344, 10)
        """
        matrix = self._read_used(X)
        with self._threads.pool(matrix.n_rows // 2) as pool:
            return apply_all(self._model, matrix, pool)

    @documented(NEW_ROWS)
    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """The nodes that each row passes through, in all the trees.

        Returns
        -------
        paths : scipy.sparse.csr_matrix
            The trees' matrices side by side. Each has 1 at the nodes of a row's path.
        starts : ndarray
            The column at which each tree's matrix starts, and last the number of columns.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> paths, starts = tj.RandomForestClassifier(2, max_depth=1).fit(X, y).decision_path(X)
        >>> paths.shape, starts.tolist()
        ((344, 6), [0, 3, 6])
        """
        leaves_by_tree = self.apply(as_table(X)).T
        paths = list(map(path_matrix, self._model.trees, leaves_by_tree))
        starts = np.cumsum([0, *(path.shape[1] for path in paths)], dtype=np.int64)
        return hstack(paths).tocsr(), starts

    def _shuffled_falls(self, data: Dataset, oob: bool | None, n_repeats: int, seed: int) -> Floats:
        model: Model | None = self._judged_model if oob else None
        if oob is None:
            model = with_rows_left_out(
                self._judged_model, data, partial(self._plan_again, data, seed)
            )
        if model is None:
            return super()._shuffled_falls(data, oob, n_repeats, seed)
        return out_of_bag_importances(model, data, n_repeats, seed, self._threads)

    def _plan_again(self, data: Dataset, seed: int) -> ForestPlan:
        """How to grow trees like the fitted ones on some rows, with another seed."""
        model = self._model
        # The plan draws a seed, which must not come from a generator of the user's.
        parameters = self._parameters() | {"random_state": 0}
        settings = self._settings(parameters, model.schema, model.targets[0], data)
        plan = replace(self._forest_plan(parameters, settings), seed=seed)
        return plan.with_size(self.min_samples_split_)

    def _explain_output(
        self, model: Model, table: Table, matrix: Matrix, pool: ThreadPool
    ) -> pd.DataFrame:
        return explain_forest(model, table, matrix, pool)

    @property
    def _oob_score_name(self) -> str:
        return "score" if callable(self.oob_score) else self._model.leaves.score_name

    def _findings(self, renamed: Model, rows: ReportRows | None) -> ForestFindings:
        defaults = inspect.signature(type(self)).parameters
        reported = {}
        for name, value in self.get_params(deep=False).items():
            is_set = repr(value) != repr(defaults[name].default)
            if name not in _NOT_REPORTED and (is_set or is_always_shown(name)):
                reported[name] = value
        if self.min_samples_split == "auto":
            reported["min_samples_split"] = f"{self.min_samples_split_} (auto)"
        if rows is None or renamed.leaves.common_column is None:
            return ForestFindings(reported, self._oob_score_name, None)

        def dependence_on(position: int) -> pd.DataFrame:
            name = self._model.schema.names[position]
            return dependence(self, rows.table, [name], sample_weight=rows.sample_weight)

        return ForestFindings(reported, self._oob_score_name, dependence_on)

    def _display(self) -> Summary:
        return Summary(self._model, self._oob_score_name)


def check_draws(parameters: dict[str, Any], groups: Any, is_on_dask: bool = False) -> None:
    """Raise ValueError if a fit asks for something that only bootstrap draws can give."""
    if not parameters["bootstrap"] and (parameters["oob_score"] or parameters["max_samples"]):
        raise ValueError("oob_score and max_samples need bootstrap=True.")
    if groups is not None and (is_on_dask or not parameters["bootstrap"]):
        raise ValueError("groups needs bootstrap=True, and a table in memory.")


def _balances_each_draw(parameters: dict[str, Any]) -> bool:
    """Whether the classes are weighted within each tree's draw, and not in the whole table."""
    return parameters["bootstrap"] and parameters.get("class_weight") == "balanced_subsample"


def _models_of(trees: Any) -> list[Model]:
    """The models of the trees that are assigned to `estimators_`."""
    trees = list(trees) if isinstance(trees, Iterable) else []
    if not trees:
        raise ValueError("estimators_ must be a list of at least one fitted tree.")
    for place, tree in enumerate(trees):
        if not isinstance(tree, BaseTree):
            raise TypeError(
                f"estimators_ takes treejit's decision trees and optimal trees, but item {place} "
                f"is a {type(tree).__module__.split('.')[0]} {type(tree).__name__}."
            )
    return [tree._model for tree in trees]
