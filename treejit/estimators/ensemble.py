"""What all forests share: growing many trees, holding them, and averaging their answers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import hstack

from treejit._docstrings import NEW_ROWS, TRAINING_ROWS, documented
from treejit._jit import Floats, Ints
from treejit.data import Matrix, Table, as_table, is_dask
from treejit.data.messages import OneWarning
from treejit.data.row_values import read_groups
from treejit.data.weights import are_uneven
from treejit.display.summary import Summary
from treejit.engine import Grower, Progress, growth_job
from treejit.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from treejit.estimators.evaluation import Evaluable
from treejit.estimators.exports import Exportable
from treejit.estimators.greedy import Greedy
from treejit.estimators.hard_model import HardModel
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.members import TreeList, forest_of, members_of
from treejit.estimators.parameters import ALLOWED, draw_seed, one_of, real
from treejit.explain.paths import explain_forest
from treejit.methods.dask.forest import fit_forest
from treejit.methods.dask.partitions import Partitions
from treejit.methods.forest import bagging
from treejit.methods.forest.extending import add_trees, check_warm_start
from treejit.methods.scoring import score_name
from treejit.model import Model, prediction

_NOT_ON_DASK = "oob_score", "warm_start", "keep_targets"
WITH_OOB = "after a fit with oob_score=True, and until estimators_ is assigned"


@dataclass(kw_only=True, eq=False, repr=False)
class Forest(Greedy, HardModel, Exportable, Evaluable):
    """Trees whose answers are averaged.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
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
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    ccp_alpha: float = 0.0

    _splitter: ClassVar = "best"
    _allowed: ClassVar = {
        "ccp_alpha": [real()],
        "class_weight": [one_of("balanced_subsample"), *ALLOWED["class_weight"]],
    }
    _explain = staticmethod(explain_forest)

    # So that a search which splits by groups need not say what the forest does with them.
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
        if not parameters["bootstrap"] and (parameters["oob_score"] or parameters["max_samples"]):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        if groups is not None and (is_dask(X) or not parameters["bootstrap"]):
            raise ValueError("groups needs bootstrap=True, and a table in memory.")
        with OneWarning() as remarks:
            if is_dask(X):
                model = self._on_partitions(self._grow_on_partitions, X, y, sample_weight)
            else:
                model = self._grow(as_table(X), y, sample_weight, groups)
        return self._keep(model, remarks)

    def _grow(self, X: Table, y: Any, sample_weight: Any, groups: Any) -> Model:
        given = self._parameters()
        if given["warm_start"] and self.__sklearn_is_fitted__():
            model = self._model
            data = self._read_labelled(X, y, sample_weight)
            check_warm_start(model, X, data, given["n_estimators"], groups)
            model = self._as_now_described(model, are_uneven(data.sample_weights))
        else:
            schema, targets, data, _ = self._learn(X, y, sample_weight)
            model = Model(schema, targets, (), {"batches": []})
        settings = self._settings(given, model.schema, model.targets[0], data)
        seed = draw_seed(given["random_state"])
        batch = bagging.new_batch(given, len(model.trees), seed, data, read_groups(groups, X))
        n_cells = batch.n_drawn_rows * len(model.schema.features) * batch.stop
        n_new = batch.stop - batch.start
        bar = Progress(self.verbose, n_new or 1)
        with growth_job(data, settings, n_new), self._pool(n_cells) as pool, bar:
            grower = Grower(data, settings, pool, bar, batch.n_draws and batch.n_drawn_rows, n_new)
            return add_trees(model, grower, batch, given, pool)

    def _grow_on_partitions(self, parts: Partitions) -> Model:
        given = self._parameters()
        summary, settings = self._summarise(parts, **{x: given.get(x) for x in _NOT_ON_DASK})
        with Progress(self.verbose, given["n_estimators"]) as bar:
            return fit_forest(parts, summary, settings, given, draw_seed(self.random_state), bar)

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | {"splitter": self._splitter}

    @property
    def _class_weight(self) -> Any:
        return None if bagging.balances_samples(self._parameters()) else self.class_weight

    @property
    def _tree_type(self) -> Any:
        return DecisionTreeClassifier if self._for_classes else DecisionTreeRegressor

    @property
    def oob_score_(self) -> float:
        """float: With `oob_score`, the `score` of each row by the trees that did not draw it."""
        return self._fit_result("oob_score", WITH_OOB)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """tuple: The parameters that the trees take from the forest."""
        shared = self._tree_type().get_params().keys() & vars(self).keys()
        return tuple(sorted(shared - {"class_weight"}))

    @property
    def estimator(self) -> Any:
        """estimator: An unfitted tree like those of the forest."""
        shared = {name: getattr(self, name) for name in self.estimator_params}
        return self._tree_type(splitter=self._splitter, **shared)

    @property
    def estimator_(self) -> Any:
        """estimator: That tree, once the forest is fitted."""
        return self._model and self.estimator

    @property
    def estimators_(self) -> list[Any]:
        """list: The trees, each an ordinary fitted estimator.

        The list is a copy. Assign a list of fitted trees to thin this forest or to merge it with
        another, as in `forest.estimators_ += other.estimators_`. They must have its columns,
        levels and classes. The out-of-bag results and `estimators_samples_` are then dropped.
        """
        return TreeList(members_of(self._model, lambda: self.estimator))

    @estimators_.setter
    def estimators_(self, trees: Iterable[Any]) -> None:
        model = forest_of(trees, vars(self).get("_fitted"), self._for_classes)
        self._fitted = model if self.__sklearn_is_fitted__() else self._as_now_described(model)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """list: The positions of the rows that each tree drew, with repeats."""
        batches = bagging.batches_of(self._model)
        return [batch.draw(i)[0] for batch in batches for i in range(batch.start, batch.stop)]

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
        model = self._model
        with self._pool(matrix.n_rows // 2) as pool:
            return prediction.apply_all(model, matrix, pool)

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
        paths = list(map(prediction.path_matrix, self._model.trees, self.apply(as_table(X)).T))
        return hstack(paths).tocsr(), np.cumsum(
            [0, *(path.shape[1] for path in paths)], dtype=np.int64
        )

    def _answers(self, matrix: Matrix) -> Floats:
        with self._pool(matrix.n_rows * len(self) // 2) as pool:
            return prediction.mean_votes(self._model, matrix, pool)

    def _oob_score_name(self) -> str:
        return "score" if callable(self.oob_score) else score_name(self._model)

    def _display(self) -> Summary:
        return Summary(self._model, self.feature_importances_, self._oob_score_name())
