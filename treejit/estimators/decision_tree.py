"""Greedy (CART) trees."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pandas as pd

from treejit._docstrings import TRAINING_ROWS, documented
from treejit.data import is_dask
from treejit.data.messages import OneWarning
from treejit.data.row_values import read_groups
from treejit.engine import CRITERIA, Progress
from treejit.engine.criteria import CustomCriterion
from treejit.estimators.drawing import Drawable
from treejit.estimators.edits import Rows, grow_tree
from treejit.estimators.evaluation import Evaluable
from treejit.estimators.exports import Exportable
from treejit.estimators.greedy import Greedy
from treejit.estimators.hard_model import HardModel
from treejit.estimators.hard_tree import HardTree
from treejit.estimators.parameters import thread_count
from treejit.estimators.pruning import Prunable
from treejit.estimators.reading import Readable
from treejit.estimators.steering import Steerable
from treejit.estimators.tasks import Classifier, Regressor, TreeClassifier
from treejit.methods.dask import growth
from treejit.methods.dask.observed import observe_partitions
from treejit.methods.dask.partitions import Partitions
from treejit.methods.pruning.cross_validation import pruned_at
from treejit.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTree(
    Greedy, HardTree, Readable, Prunable, Steerable, Drawable, HardModel, Exportable, Evaluable
):
    """Fitting by the best split at each node.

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

    # So that a search which splits by groups need not say what the tree does with them.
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
        with OneWarning() as remarks:
            if is_dask(X):
                model = self._on_partitions(self._grow_on_partitions, X, y, sample_weight)
            else:
                model = self._fit_in_memory(X, y, sample_weight, groups)
        return self._keep(model, remarks)

    def _fit_in_memory(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Model:
        parameters = self._parameters()
        schema, targets, data, table = self._learn(X, y, sample_weight)
        codes = read_groups(groups, table) if isinstance(parameters["ccp_alpha"], str) else None
        tree, fit_info = grow_tree(self, schema, targets, Rows(data, codes), parameters)
        return Model(schema, targets, (tree,), fit_info).shaped_by(data)

    def _grow_on_partitions(self, parts: Partitions) -> Model:
        given = self._parameters()
        summary, settings = self._summarise(
            parts,
            criterion=not CRITERIA[given["criterion"]].adds_histograms(),
            splitter=given["splitter"] == "random",
            max_features=given["max_features"] is not None,
            monotonic_cst=given["monotonic_cst"] is not None,
            ccp_alpha=isinstance(alpha := given["ccp_alpha"], str),
        )
        with Progress(given["verbose"]) as bar:
            tree = growth.grow_tree(parts, summary, settings, thread_count(self.n_jobs), bar)
        reader = summary.reader
        tree, fit_info = pruned_at(tree, settings, alpha)
        tree = observe_partitions(tree, parts, reader)
        model = Model(reader.schema, (reader.target,), (tree,), fit_info)
        return model.with_fingerprints(summary.fingerprint)

    @property
    def ccp_alpha_(self) -> float:
        """float: The `ccp_alpha` that gives this tree: the one given, or the one chosen."""
        return self._fit_result("ccp_alpha", "on a tree whose size an alpha decided")

    @property
    def cv_results_(self) -> pd.DataFrame:
        """DataFrame: The pruning path, after a fit with `ccp_alpha` "cv" or "1se".

        It has each size's `n_leaves`, its cross-validated `mean_loss`, and the `std_error` of that.
        `paired_error` is the standard error of the difference from the least loss.
        """
        path = self._fit_result("cv_results", "after a fit with ccp_alpha='cv' or '1se'")
        return pd.DataFrame(path)


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(TreeClassifier, Classifier, DecisionTree):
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


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, DecisionTree):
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
