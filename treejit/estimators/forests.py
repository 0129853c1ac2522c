"""The four forests, which differ only in their parameters."""

from typing import Any, ClassVar

from treejit.estimators.forest import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """The mean of many exact trees, each grown on a random sample of the rows.

    Parameters that are not listed are those of `DecisionTreeClassifier`.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Whether each tree draws its rows, with replacement and in proportion to their weights.
    max_samples : int, float or None
        How many rows each tree draws. A float is a share of the rows, or of their total weight.
    oob_score : bool, or a function of true and predicted values
        Whether to score each row by the trees that did not draw it.
    warm_start : bool
        Whether `fit` keeps the trees that it has, and adds more.
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None
        "balanced_subsample" balances the classes within each tree's sample.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.97
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        max_bins: int = 256,
        n_jobs: int | None = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


class RandomForestRegressor(ForestRegressor):
    """A random forest for numbers. See `RandomForestClassifier` and `DecisionTreeRegressor`.

    Parameters
    ----------
    keep_targets : bool
        Whether to store the training targets in each leaf, which `predict_quantiles` needs.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        keep_targets: bool = False,
        monotonic_cst: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        max_bins: int = 256,
        n_jobs: int | None = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesClassifier(ForestClassifier):
    """A forest whose nodes choose among random splits. See `RandomForestClassifier`."""

    _splitter: ClassVar = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        max_bins: int = 256,
        n_jobs: int | None = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesRegressor(ForestRegressor):
    """A forest whose nodes choose among random splits. See `RandomForestRegressor`."""

    _splitter: ClassVar = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        keep_targets: bool = False,
        monotonic_cst: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        max_bins: int = 256,
        n_jobs: int | None = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())
