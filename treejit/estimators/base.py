"""What all estimators share: reading data, holding a fitted model, and scikit-learn's protocol."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from treejit.data import targets
from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.data.messages import warn
from treejit.data.schema import Schema, learn_schema
from treejit.data.table import Table, as_table
from treejit.data.targets import Target
from treejit.estimators import saving
from treejit.estimators.parameters import (
    ALLOWED,
    Allowed,
    checked,
    draw_seed,
    one_of,
    thread_count,
    whole,
)
from treejit.explain.importances import permutation_falls
from treejit.kernels.layout import Floats
from treejit.kernels.threads import Team
from treejit.model.fitted import Model

_CELLS_FOR_THREADS = 30_000


class Estimator(BaseEstimator):
    """An estimator whose whole fitted state is one `Model`, so a failed refit changes nothing."""

    _allowed: ClassVar[dict[str, list[Allowed]]] = {}
    _fitted: Model
    categorical_features: Any
    n_jobs: int | None
    feature_importances_: Any
    #: Each row's class shares or one number, shaped (rows, classes or 1).
    _answers: Callable[[Matrix], Floats]
    #: What a notebook shows for the fitted model: an object with `_repr_html_`.
    _display: Callable[[], Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("treejit."):
            saving.ESTIMATORS[cls.__name__] = cls

    @property
    def _model(self) -> Model:
        if "_fitted" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def n_features_in_(self) -> int:
        """The number of columns at fit."""
        return len(self._model.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns' names at fit, if they had names and all were strings."""
        schema = self._model.schema
        if not schema.has_labels or not all(isinstance(name, str) for name in schema.names):
            raise AttributeError("feature_names_in_ needs a fit on columns with string names.")
        return np.array(schema.names, dtype=object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, for `treejit.load`. It holds no pickle or rows."""
        saving.save(self, self._model, path)

    def importances(
        self, X: Any = None, y: Any = None, *, n_repeats: int = 5, random_state: Any = 0
    ) -> pd.DataFrame:
        """How much each column matters, most first.

        `impurity` is `feature_importances_`, which favours columns of many values. With held-out
        `X` and `y`, `permutation_mean` and `permutation_std` say how much R² falls when the column
        is shuffled. For classes that is the R² of the probabilities: the Brier skill score.
        """
        names = pd.Index(self._model.schema.names, name="feature", tupleize_cols=False)
        table = pd.DataFrame({"impurity": self.feature_importances_}, names)
        if X is None and y is None:
            return table.sort_values("impurity", ascending=False, kind="stable")
        data, n_repeats = self._read_labelled(X, y), checked("n_repeats", n_repeats, [whole(1)])
        falls = permutation_falls(self._answers, data, n_repeats, draw_seed(random_state))
        table = table.assign(permutation_mean=falls.mean(axis=1), permutation_std=falls.std(axis=1))
        return table.sort_values("permutation_mean", ascending=False, kind="stable")

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _parameters(self) -> dict[str, Any]:
        """The parameters that have rules, checked and as Python values."""
        rules = ALLOWED | self._allowed
        given = vars(self).items()
        return {name: checked(name, value, rules[name]) for name, value in given if name in rules}

    def _learn(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Target, Dataset, Table]:
        """Read the training data."""
        table, remarks = as_table(X), list[str]()
        schema, matrix = learn_schema(table, self.categorical_features, remarks)
        try:
            target, codes = self._learn_target(y, table, remarks)
            weights = self._weigh(target, codes, targets.read_weights(sample_weight, table))
        finally:  # a remark on X can be the cause of an error in y
            warn(remarks)
        return schema, target, Dataset(matrix, codes, weights, target.n_classes), table

    def _learn_target(self, y: Any, table: Table, remarks: list[str]) -> tuple[Target, Floats]:
        return targets.learn_numbers(y, table)

    def _weigh(self, target: Target, codes: Floats, weights: Floats | None) -> Floats | None:
        return weights

    def _read(self, X: Any) -> Matrix:
        return self._model.schema.read(as_table(X), type(self).__name__)

    def _read_labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Dataset:
        """Read more rows and their targets, weighted as at fit."""
        table, target = as_table(X), self._model.target
        matrix, codes = self._read(table), target.read(y, table)
        if not table.n_rows:
            raise ValueError("X has no rows.")
        weights = self._weigh(target, codes, targets.read_weights(sample_weight, table))
        return Dataset(matrix, codes, weights, target.n_classes)

    def _note(self, name: str, condition: str) -> Any:
        """A result that only some fits have."""
        if name not in self._model.notes:
            raise AttributeError(f"{name}_ exists only {condition}.")
        return self._model.notes[name]

    def _team(self, n_cells: int) -> Team:
        """Threads for work of this size; a small job is over before they could start."""
        return Team(thread_count(self.n_jobs) if n_cells >= _CELLS_FOR_THREADS else 1)

    def _with(self, model: Model) -> Self:
        """A copy of this estimator that holds another model."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), _fitted=model)
        return twin

    def _repr_html_inner(self) -> str:
        is_fitted = self.__sklearn_is_fitted__()
        return self._display()._repr_html_() if is_fitted else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__() or get_config()["display"] != "diagram":
            return super()._repr_mimebundle_(**options)
        shown = self._display()
        return {"text/html": shown._repr_html_(), "text/plain": f"{self!r}\n{shown!r}"}

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        return saving.pack(attributes, attributes.pop("_fitted", None))

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            self.__dict__.update(saving.unpack(type(self), state))
        except ValueError as error:
            raise ValueError(f"Cannot restore this {type(self).__name__}: {error}.") from error


class Classifier(ClassifierMixin, Estimator):
    """What estimators of classes share."""

    _allowed: ClassVar = {"criterion": [one_of("gini", "entropy", "log_loss", "misclassification")]}
    class_weight: Any

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, in the order of `predict_proba`'s columns."""
        return np.array(self._model.target.classes)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most likely class, as it was labelled at fit."""
        return self.classes_.take(self.predict_proba(X).argmax(axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """Each row's class probabilities, in the order of `classes_`."""
        return self._answers(self._read(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The (weighted) share of rows whose class is predicted."""
        table = as_table(X)
        is_right = self.predict_proba(table).argmax(axis=1) == self._model.target.read(y, table)
        return float(np.average(is_right, weights=targets.read_weights(sample_weight, table)))

    def _learn_target(self, y: Any, table: Table, remarks: list[str]) -> tuple[Target, Floats]:
        regressor = type(self).__name__.replace("Classifier", "Regressor")
        return targets.learn_classes(y, table, regressor, remarks)

    def _weigh(self, target: Target, codes: Floats, weights: Floats | None) -> Floats | None:
        if self.class_weight is None:
            return weights
        return targets.weigh_classes(self.class_weight, target, codes, weights)


class Regressor(RegressorMixin, Estimator):
    """What estimators of numbers share."""

    _allowed: ClassVar = {"criterion": [one_of("squared_error")]}

    def predict(self, X: Any) -> Floats:
        """Each row's predicted number."""
        return self._answers(self._read(X))[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's (weighted) variance that the predictions explain."""
        table = as_table(X)
        truth, weights = (
            self._model.target.read(y, table),
            targets.read_weights(sample_weight, table),
        )
        exponent = -np.frexp(np.abs(truth).max(initial=0.0))[1]  # keeps the squares finite
        predicted = np.ldexp(self.predict(table), exponent)
        return float(r2_score(np.ldexp(truth, exponent), predicted, sample_weight=weights))
