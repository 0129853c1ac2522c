"""The tasks of predicting classes and of predicting numbers. `survival.py` has a third."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from treejit._docstrings import NEW_ROWS, documented
from treejit.estimators.base import Estimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.model.raw_predictions import raw_predictions


def one_or_list(by_output: list[Any]) -> Any:
    """Results as scikit-learn gives them: a list only if there are several outputs."""
    return by_output[0] if len(by_output) == 1 else by_output


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, Estimator):
    """An estimator of classes. With several outputs, its results are lists with one for each.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    pos_label : class label
        The class that rates, explanations, pictures and `gains` are about, and that
        `monotonic_cst` concerns. Of two classes it is by default the higher, if they are numbers,
        booleans or ordered levels; or else the rarer, if that has under a third of the rows; or
        else the second. `classes_` and `predict_proba` do not follow it.
    costs : dict of {(true class, predicted class): cost}
        `predict` then gives the class of least expected cost. Other mistakes cost 1, and right
        answers 0. `score`, cross-validated sizing, `prune` and optimal trees minimise the cost too.
        The greedy splits and the probabilities do not change.
    class_weight : dict, list of dicts, "balanced" or None
        Weights by class, which multiply `sample_weight`. A list has one dict for each output.
        Text, pictures and tables then give the observed rates beside the weighted ones. With
        `costs`, these weights shape the splits and draws, and are undone in the decisions.
    """

    pos_label: Any = None
    costs: Any = None

    _task: ClassVar = "classes"
    exposure_column = None
    score = Estimator.score  # and not that of scikit-learn's mixin

    @property
    def classes_(self) -> Any:
        """ndarray: The labels, in the order of `predict_proba`; a list for several outputs."""
        return one_or_list([np.array(target.classes) for target in self._model.targets])

    @property
    def n_classes_(self) -> Any:
        """int: The number of classes; a list for several outputs."""
        return one_or_list([target.n_classes for target in self._model.targets])

    @lazy_on_dask
    @documented(NEW_ROWS)
    def predict_proba(self, X: Any) -> Any:
        """Each row's class probabilities, in the order of `classes_`.

        Returns
        -------
        ndarray
            Shaped (rows, classes); a list of them for several outputs. A Dask `X` gives a lazy
            DataFrame.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> forest = tj.RandomForestClassifier(random_state=0).fit(X, y)
        >>> forest.predict_proba(X[:1]).round(2).tolist()
        [[1.0, 0.0, 0.0]]
        """
        shares = raw_predictions(self._model, self._read_to_predict(X), self._threads)
        return one_or_list(self._model.leaves.by_target(shares))

    @lazy_on_dask
    @documented(NEW_ROWS)
    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`.

        Returns
        -------
        ndarray
            Shaped like `predict_proba`. A class with no chance has minus infinity.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().fit(X, y)
        >>> tree.predict_log_proba(X[:1]).tolist()
        [[0.0, -inf, -inf]]
        """
        shares = raw_predictions(self._model, self._read_to_predict(X), self._threads)
        with np.errstate(divide="ignore"):
            return one_or_list(self._model.leaves.by_target(np.log(shares)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_sparse_and_outputs
        return tags


# The method of a classifier of one hard tree, which takes `check_input` as scikit-learn's does.
@documented(NEW_ROWS)
def predict_proba(self: Classifier, X: Any, check_input: bool = True) -> Any:
    """Each row's class probabilities, in the order of `classes_`.

    Returns
    -------
    ndarray
        The classes' shares of the weight in the row's leaf, shaped (rows, classes); a list of
        them for several outputs. A Dask `X` gives a lazy DataFrame.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> tree.predict_proba(X[:1]).round(2).tolist()
    [[0.7, 0.29, 0.01]]
    """
    return Classifier.predict_proba(self, X)


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, Estimator):
    """An estimator of numbers.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"} or Criterion
        The loss that splits reduce. Under "absolute_error", leaves hold medians. "poisson" is for
        counts. A `treejit.Criterion` is one of your own.
    exposure_column : column name or position
        The column of `X` that holds each row's exposure, such as years insured. It is no feature,
        and `y` is a count or total over it. Leaves, rules and pictures hold rates per unit, and
        `predict` gives the rate times the row's exposure.
    """

    exposure_column: Any = None

    _task: ClassVar = "numbers"
    class_weight = None
    pos_label = None
    costs = None
    score = Estimator.score  # and not that of scikit-learn's mixin
