"""Greedy (CART) trees."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pandas as pd

from treejit._docstrings import TRAINING_ROWS, documented
from treejit.data import as_table, is_dask
from treejit.data.messages import CollectWarnings
from treejit.engine import CRITERIA, Settings
from treejit.estimators import tasks
from treejit.estimators.editable_tree import EditableTree
from treejit.estimators.greedy import GreedyEstimator
from treejit.estimators.tasks import Classifier, Regressor
from treejit.methods.dask import growth
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.summary import TableSummary
from treejit.methods.fitting import fit_tree
from treejit.model import Model
from treejit.model.custom_criterion import CustomCriterion


@dataclass(kw_only=True, eq=False, repr=False)
class BaseDecisionTree(GreedyEstimator, EditableTree):
    """A tree that is fitted by taking the best split at each node.

    Parameters
    ----------
    splitter : {"best", "random"}
        With "random", each column offers one threshold or set of levels, drawn at random.
    ccp_alpha : float, "cv" or "1se"
        The price of a leaf in cost-complexity pruning. "cv" takes the one with the least
        cross-validated loss, and "1se" the smallest tree whose loss exceeds that by no more than
        one standard error of the difference. With `costs`, the loss is the cost.
    cv : int, scikit-learn splitter, or list of (train, test) positions
        The folds for "cv" and "1se". A number means shuffled folds, stratified for classes.
    random_state : int, RandomState or None
        The seed for `max_features`, random splits and the folds. Ties need none.
    """

    splitter: str = "best"
    ccp_alpha: float | str = 0.0
    cv: Any = 5

    # Lets GridSearchCV pass `groups` to its splitter without a call of `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": False}

    @documented(TRAINING_ROWS)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
    ) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` says so.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, it keeps any model that it had.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(ccp_alpha="1se").fit(X, y).get_n_leaves()
        5
        """
        with CollectWarnings() as warnings:
            if is_dask(X):
                model = self._fit_on_dask(X, y, sample_weight)
            else:
                model = self._fit_in_memory(X, y, sample_weight, groups)
        return self._keep(model, warnings)

    def _fit_in_memory(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Model:
        """Read the rows, and then grow and prune the tree.

        `_parameters` and `_row_reader` are in `base.py`, `_settings` is in `greedy.py`, and
        `_tree_plan` is in `editable_tree.py`, since edits grow trees too.
        """
        parameters = self._parameters()
        rows = self._row_reader.read_training_rows(as_table(X), y, sample_weight, groups)
        settings = self._settings(parameters, rows.schema, rows.targets[0], rows.data)
        return fit_tree(rows, self._tree_plan(parameters, settings))

    def _unsupported_on_dask(self, parameters: dict[str, Any]) -> dict[str, bool]:
        return {
            "criterion": not CRITERIA[parameters["criterion"]].adds_histograms(),
            "splitter": parameters["splitter"] == "random",
            "max_features": parameters["max_features"] is not None,
            "monotonic_cst": parameters["monotonic_cst"] is not None,
            "ccp_alpha": isinstance(parameters["ccp_alpha"], str),
        }

    def _grow_on_dask(
        self,
        parts: Partitions,
        summary: TableSummary,
        parameters: dict[str, Any],
        settings: Settings,
    ) -> Model:
        return growth.fit_tree(parts, summary, self._tree_plan(parameters, settings))

    @property
    def ccp_alpha_(self) -> float:
        """float: The `ccp_alpha` that gives this tree: the one given, or the one chosen."""
        if self._model.ccp_alpha is None:
            raise AttributeError("ccp_alpha_ exists only on a tree whose size an alpha decided.")
        return self._model.ccp_alpha

    @property
    def cv_results_(self) -> pd.DataFrame:
        """DataFrame: The pruning path, after a fit with `ccp_alpha` "cv" or "1se".

        It has each size's `n_leaves`, its cross-validated `mean_loss`, and the `std_error` of that.
        `paired_error` is the standard error of the difference from the least loss.
        """
        if self._model.cross_validation is None:
            raise AttributeError(
                "cv_results_ exists only after a fit with ccp_alpha='cv' or '1se'."
            )
        return pd.DataFrame(self._model.cross_validation.results)


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """The exact CART classification tree.

    Each node takes the best split of any column, at any threshold. The table may hold text, gaps
    and dates. A fitted tree draws itself in a notebook.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y)
    >>> tree.predict(X.iloc[[0, 200]]).tolist()
    ['Adelie', 'Gentoo']
    """

    criterion: str = "gini"
    class_weight: Any = None

    predict_proba = tasks.predict_proba


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """The exact CART regression tree.

    Each node takes the best split of any column, at any threshold. The table may hold text, gaps
    and dates. A fitted tree draws itself in a notebook.

    Examples
    --------
    >>> import treejit as tj
    >>> tree = tj.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1, 2, 8, 9])
    >>> tree.predict([[0], [5]]).tolist()
    [1.5, 8.5]
    """

    criterion: str | CustomCriterion = "squared_error"
