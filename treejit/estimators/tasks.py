"""What estimators of classes share, and what estimators of numbers do."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from treejit.data import targets
from treejit.data.dataset import Dataset
from treejit.data.table import Table, as_table
from treejit.data.targets import Target
from treejit.estimators.base import Estimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import one_of
from treejit.kernels.layout import Floats


def one_or_list(items: list[Any]) -> Any:
    """A result for each output, as scikit-learn gives them."""
    return items[0] if len(items) == 1 else items


class Task(Estimator):
    """An estimator whose answers become predictions and scores."""

    _predictions: Callable[[Floats], NDArray[Any]]
    _score: Callable[[Floats, Floats, Floats | None], float]

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most likely class, as it was labelled at fit, or its predicted number."""
        return self._predictions(self._answers(self._read(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The (weighted) share of rows that are classed rightly in every output, or R²."""
        table = as_table(X)
        truth = targets.read_outputs(self._model.targets, y, table)
        weights = targets.read_weights(sample_weight, table)
        return self._score(self._answers(self._read(table)), truth, weights)


class Classifier(ClassifierMixin, Task):
    """An estimator of classes. With several outputs, its results are lists with one for each."""

    _allowed: ClassVar = {"criterion": [one_of("gini", "entropy", "log_loss", "misclassification")]}
    class_weight: Any
    score = Task.score

    @property
    def classes_(self) -> Any:
        """The class labels, in the order of `predict_proba`'s columns."""
        return one_or_list([np.array(target.classes) for target in self._model.targets])

    @property
    def n_classes_(self) -> Any:
        """The number of classes."""
        return one_or_list([target.n_classes for target in self._model.targets])

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """Each row's class probabilities, in the order of `classes_`."""
        shares = self._answers(self._read(X))
        return one_or_list(self._model.by_output(shares))

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            logs = np.log(self._answers(self._read(X)))
        return one_or_list(self._model.by_output(logs))

    def _predictions(self, answers: Floats) -> NDArray[Any]:
        parts = zip(self._model.targets, self._model.by_output(answers), strict=True)
        return targets.stack_outputs([np.asarray(t.classes).take(p.argmax(1)) for t, p in parts])

    def _score(self, answers: Floats, codes: Floats, weights: Floats | None) -> float:
        best = np.column_stack([shares.argmax(axis=1) for shares in self._model.by_output(answers)])
        return float(np.average((best == codes.reshape(best.shape)).all(axis=1), weights=weights))

    @property
    def _regressor_name(self) -> str:
        return type(self).__name__.replace("Classifier", "Regressor")

    def _learn_target(self, y: Any, table: Table, remarks: list[str]) -> tuple[Target, Floats]:
        return targets.learn_classes(y, table, self._regressor_name, remarks)

    def _weigh(self, learned: tuple[Target, ...], data: Dataset) -> Dataset:
        if self.class_weight is None:
            return data
        weights = targets.weigh_classes(self.class_weight, learned, data.targets, data.weights)
        return data.with_class_weights(weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_anything
        return tags


class Regressor(RegressorMixin, Task):
    """An estimator of numbers."""

    _allowed: ClassVar = {
        "criterion": [one_of("squared_error", "friedman_mse", "absolute_error", "poisson")]
    }
    class_weight = None
    score = Task.score

    def _predictions(self, answers: Floats) -> Floats:
        return answers[:, 0] if answers.shape[1] == 1 else answers

    def _score(self, answers: Floats, truth: Floats, weights: Floats | None) -> float:
        exponent = -np.frexp(np.abs(truth).max(initial=0.0))[1]  # keeps the squares finite
        scaled = (np.ldexp(x, exponent) for x in (truth, answers))
        return float(r2_score(*scaled, sample_weight=weights))
