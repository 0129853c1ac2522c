"""Greedy (CART) trees."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from treejit.data import is_dask
from treejit.data.messages import OneWarning
from treejit.data.targets import read_groups
from treejit.engine import CRITERIA, Progress
from treejit.engine.criteria import Functions
from treejit.estimators.drawing import Drawable
from treejit.estimators.edits import Rows, grow_tree
from treejit.estimators.greedy import Greedy
from treejit.estimators.hard_model import HardModel
from treejit.estimators.hard_tree import HardTree
from treejit.estimators.parameters import thread_count
from treejit.estimators.steering import Steerable
from treejit.estimators.tasks import Classifier, Regressor
from treejit.methods.dask import growth
from treejit.methods.dask.observed import observe_partitions
from treejit.methods.dask.partitions import Partitions
from treejit.methods.pruning import cost_complexity
from treejit.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTree(Greedy, HardTree, Steerable, Drawable, HardModel):
    """Fitting by the best split at each node."""

    splitter: str = "best"
    ccp_alpha: float | str = 0.0
    cv: Any = 5

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` says so.

        Parameters
        ----------
        X : DataFrame, array, Polars frame, Arrow table, sparse matrix or list of rows
            Numbers, text, categories, times and gaps need no preparation. With a Dask
            DataFrame, `y` and `sample_weight` are Dask Series from the same frame.
        y : one target for each row, or a table of several
        sample_weight : one non-negative weight for each row, optional
        groups : one group for each row, optional
            For `cv`. With a number of folds, each group stays within one fold.
        exposure : one non-negative number for each row, optional
            For a regressor. `y` is then a count or total over this exposure, such as years insured,
            and predictions are per unit of it: the fit is that of `y / exposure`, weighted by it.
        """
        with OneWarning() as remarks:
            if is_dask(X):
                model = self._on_partitions(self._grow_on_partitions, X, y, sample_weight, exposure)
            else:
                model = self._fit_in_memory(X, y, sample_weight, groups, exposure)
        return self._keep(model, remarks)

    def _fit_in_memory(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any
    ) -> Model:
        parameters = self._parameters()
        schema, targets, data, table = self._learn(X, y, sample_weight, exposure)
        codes = read_groups(groups, table) if isinstance(parameters["ccp_alpha"], str) else None
        tree, fit_info = grow_tree(self, schema, Rows(data, codes), parameters)
        return Model(schema, targets, (tree,), fit_info)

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
        tree = observe_partitions(cost_complexity.at_alpha(tree, alpha), parts, reader)
        fit_info = settings.fit_info(alpha) | {"ccp_alpha": float(alpha)}
        return Model(reader.schema, (reader.target,), (tree,), fit_info)

    @property
    def ccp_alpha_(self) -> float:
        """The `ccp_alpha` that gives this tree: the one given, or the one chosen."""
        return self._fit_result("ccp_alpha", "on a tree whose size an alpha decided")

    @property
    def cv_results_(self) -> pd.DataFrame:
        """The pruning path, with each size's cross-validated `mean_loss` and its `std_error`."""
        path = self._fit_result("cv_results", "after a fit with ccp_alpha='cv' or '1se'")
        return pd.DataFrame(path)


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, DecisionTree):
    """The exact CART classification tree.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    splitter : {"best", "random"}
        With "random", each column offers one threshold or set of levels, drawn at random.
    max_depth, max_leaf_nodes : int or None
        Limits on the tree's size. Under `max_leaf_nodes`, the leaf with most to gain splits next.
    min_samples_split, min_samples_leaf : int, or float for a fraction of the rows
        The fewest rows that a node needs to split, and that a leaf may have.
    min_weight_fraction_leaf : float
        The least share of the total weight that a leaf may have.
    min_impurity_decrease : float
        The least that a split must take off the whole tree's mean impurity.
    max_features : int, float, "sqrt", "log2" or None
        How many columns, drawn at random, each node tries. None is all.
    class_weight : dict, list of dicts, "balanced" or None
        Weights by class, which multiply `sample_weight`. A list has one dict for each output.
        Text, pictures and `rules` then give the observed rates beside the weighted ones.
    pos_label : a class, optional
        The one that rates, explanations, pictures and `gains` are about. By default it is the
        second of two. `classes_`, `predict_proba` and `monotonic_cst` do not follow it.
    costs : {(true class, predicted class): cost}, optional
        `predict` then gives the class of least expected cost. Other mistakes cost 1, and right
        answers 0. The splits and the probabilities do not change.
    monotonic_cst : list, or dict by column, of 1, 0 and -1
        Makes the prediction (of two classes, the second's probability) rise or fall with a column.
    ccp_alpha : float, "cv" or "1se"
        The price of a leaf in cost-complexity pruning. "cv" takes the one with the least
        cross-validated loss, and "1se" the smallest tree within one standard error of that.
    cv : int, scikit-learn splitter, or list of (train, test) positions
        A number means shuffled folds, stratified for classes.
    categorical_features : "from_dtype", or a list of names, positions or booleans
        Columns to treat as categories, as well as those that hold text or a category dtype.
    category_penalty : float
        How much to discount splits on columns of many levels, which gain by chance. 0 is the
        textbook rule.
    max_bins : int from 2 to 256
        Affects the speed, never the tree.
    n_jobs : int or None
        Threads, which never change the tree. None is Numba's thread count.
    verbose : int or None
        None shows a progress bar after two seconds in a notebook or terminal; 0 never; 1 at once.
    random_state : int, RandomState or None
        The seed for `max_features`, random splits and the folds. Ties need none.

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

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each row's class probabilities, in the order of `classes_`."""
        return super().predict_proba(X)


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, DecisionTree):
    """The exact CART regression tree.

    Its parameters are those of `DecisionTreeClassifier`, without `class_weight`, `pos_label` and
    `costs`. Its `criterion` is "squared_error", "absolute_error" (leaves hold medians) or
    "poisson" (for counts, and with `exposure` at `fit` for rates); or a `treejit.Criterion`.

    Examples
    --------
    >>> import treejit as tj
    >>> tree = tj.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1, 2, 8, 9])
    >>> tree.predict([[0], [5]]).tolist()
    [1.5, 8.5]
    """

    criterion: str | Functions = "squared_error"
