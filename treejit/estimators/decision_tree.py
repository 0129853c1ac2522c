"""Greedy (CART) trees."""

from dataclasses import fields
from typing import Any, Self

from treejit.estimators.hard_tree import HardTree, HardTreeClassifier, HardTreeRegressor
from treejit.estimators.parameters import draw_seed
from treejit.model.fitted import Model
from treejit.training.growth import Grower
from treejit.training.progress import Progress
from treejit.training.settings import Settings


class DecisionTree(HardTree):
    """Fitting by the best split at each node."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : DataFrame, array, Polars frame, Arrow table or list of rows
            Numbers, text, categories, times and gaps need no preparation.
        y : one target for each row
        sample_weight : one non-negative weight for each row, optional
        """
        parameters = self._parameters()
        settings = Settings(**{field.name: parameters[field.name] for field in fields(Settings)})
        schema, target, data, _ = self._learn(X, y, sample_weight)
        seed = 0 if settings.max_features is None else draw_seed(parameters["random_state"])
        n_cells = data.matrix.n_rows * len(schema.features)
        with self._team(n_cells) as team, Progress(parameters["verbose"]) as progress:
            tree = Grower(data, settings, team, progress).grow(*data.sample(), seed, team)
        self._fitted = Model(schema, target, (tree,))
        return self


class DecisionTreeClassifier(HardTreeClassifier, DecisionTree):
    """The exact CART classification tree.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}
        The impurity that splits reduce. "log_loss" is another name for "entropy".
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
    class_weight : dict, "balanced" or None
        Weights by class, which multiply `sample_weight`.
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
        The seed for `max_features`. Ties need none.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y)
    >>> tree.predict(X.iloc[[0, 200]]).tolist()
    ['Adelie', 'Gentoo']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        max_bins: int = 256,
        n_jobs: int | None = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


class DecisionTreeRegressor(HardTreeRegressor, DecisionTree):
    """The exact CART regression tree.

    Its parameters are those of `DecisionTreeClassifier`, without `class_weight`, and its
    `criterion` is "squared_error".

    Examples
    --------
    >>> import treejit as tj
    >>> tree = tj.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1, 2, 8, 9])
    >>> tree.predict([[0], [5]]).tolist()
    [1.5, 8.5]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        max_bins: int = 256,
        n_jobs: int | None = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())
