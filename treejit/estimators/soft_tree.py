"""Soft decision trees."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pandas as pd

from treejit._docstrings import NEW_ROWS, TRAINING_ROWS, documented
from treejit._jit import Floats, Ints, Threads
from treejit.data import as_table
from treejit.data.messages import CollectWarnings
from treejit.display.picture import Picture
from treejit.display.tables import WholeFrame
from treejit.engine import Progress
from treejit.estimators import drawing
from treejit.estimators.base import Estimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import ALLOWED, checked, draw_seed, whole
from treejit.estimators.tasks import Classifier, Regressor
from treejit.explain.gates import explain_soft, input_name
from treejit.explain.importances import impurity_importances
from treejit.explain.paths import columns_at, with_exposure_lines
from treejit.methods.soft.teacher import ask
from treejit.methods.soft.training import TrainingParams, fit_soft
from treejit.model import Model
from treejit.model.leaves import ClassShares, Mean
from treejit.model.public_tree import TreeArrays
from treejit.model.records import Origin, TrainingCurves


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSoftTree(Estimator):
    """A complete tree of linear gates, which send each row both ways.

    Parameters
    ----------
    max_depth : int from 1 to 12
        The tree is complete, with 2 ** `max_depth` leaves.
    max_iter : int or None
        The number of epochs. None is about 6,000 batches, but from 10 to 300 epochs.
    learning_rate : float
        Adam's first step size, which falls linearly to zero.
    batch_size : int
        The rows in each step.
    weight_decay : float
        How strongly each step shrinks the gates' weights.
    balance_penalty : float
        Keeps each gate using both its children. It halves with each level.
    inverse_temperature : float
        The gates' sharpness, which moves from 1 to this during training.
    routing : {"average", "best_path"}
        Predict by all leaves, weighted by their probabilities, or by the most probable one. It may
        be changed after fitting.
    teacher : estimator
        Any model with `predict_proba`, or for numbers `predict`. Its predictions are mixed into the
        targets. If it is not fitted, a copy is fitted on the same data. `clone` unfits it,
        unless it is wrapped in scikit-learn's `FrozenEstimator`.
    teacher_weight : float from 0 to 1
        The teacher's share of the targets.
    early_stopping : bool
        Whether to hold out some rows, and keep the epoch that does best on them.
    validation_fraction : float
        The share of the rows that `early_stopping` holds out.
    n_iter_no_change : int
        With `early_stopping`, stop after this many epochs that do no better.
    random_state : int, RandomState or None
        The seed for the first weights, the batches and the held-out rows.
    category_penalty : "auto" or float
        "auto" judges a column of many levels out of sample, so that a useful id is used and a
        useless one is not. With any number, such a column is treated like other categories.
    """

    max_depth: int = 4
    max_iter: int | None = None
    learning_rate: float = 0.02
    batch_size: int = 128
    weight_decay: float = 0.2
    balance_penalty: float = 0.01
    inverse_temperature: float = 5.0
    routing: str = "average"
    teacher: Any = None
    teacher_weight: float = 0.5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    categorical_features: Any = "from_dtype"
    verbose: int | None = None
    random_state: Any = None
    calendar: Any = True
    category_penalty: float | str = "auto"

    _allowed: ClassVar = {"max_depth": [whole(1, 12)]}
    #: What the leaves of this task hold.
    _origin: ClassVar[Origin]

    @documented(TRAINING_ROWS)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the tree by gradient descent.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, it keeps any model that it had.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.SoftTreeClassifier(max_depth=2, max_iter=20).fit(X, y).n_iter_
        20
        """
        parameters = self._parameters()
        with CollectWarnings():  # a treejit teacher reads the same table
            rows = self._row_reader.read_training_rows(as_table(X), y, sample_weight)
            targets = rows.data.truth
            if self.teacher is not None:
                taught = ask(self.teacher, X, y, sample_weight, rows.targets[0], rows.data)
                teacher_weight = parameters["teacher_weight"]
                targets = (1.0 - teacher_weight) * targets + teacher_weight * taught
        params = TrainingParams(*(parameters[name] for name in TrainingParams._fields))
        with Progress(parameters["verbose"]) as bar:
            seed = draw_seed(parameters["random_state"])
            data = rows.data.without_features(rows.schema.unsearched)
            tree, gates, curves = fit_soft(data, targets, params, seed, bar)
        origin = replace(self._origin, sizing=f"soft, max_depth={params.max_depth}")
        model = replace(
            rows.empty_model(origin), trees=(tree,), gates=gates, training_curves=curves
        )
        self._fitted = rows.recorded_in(model)
        return self

    @property
    def _model(self) -> Model:
        """The fitted model with the present `routing`, which may be changed after a fit."""
        model = super()._model
        takes_best_path = checked("routing", self.routing, ALLOWED["routing"]) == "best_path"
        if takes_best_path == model.takes_best_path:
            return model
        return replace(model, takes_best_path=takes_best_path)

    @property
    def _threads(self) -> Threads:
        return Threads(1)

    @property
    def _curves(self) -> TrainingCurves:
        assert self._model.training_curves is not None
        return self._model.training_curves

    @property
    def tree_(self) -> TreeArrays:
        """TreeArrays: The nodes. `feature` is a gate's strongest column; `threshold` is unused."""
        tree = self._model.tree
        columns = columns_at(self._model.schema, tree.feature).astype(tree.feature.dtype)
        return TreeArrays(replace(tree, feature=columns))

    @property
    def gates_(self) -> pd.DataFrame:
        """DataFrame: Each gate's log-odds of going right, per standard deviation of each input."""
        strengths = self._model.soft.strengths
        names = [input_name(self._model, index) for index in range(strengths.shape[1])]
        return pd.DataFrame(strengths, columns=names, copy=True).rename_axis("node")

    @property
    def feature_importances_(self) -> Floats:
        """ndarray: The impurity that each gate removes, shared among its columns by strength."""
        return impurity_importances(self._model)

    @property
    def loss_curve_(self) -> list[float]:
        """list: Each epoch's mean cross-entropy, or squared error as a share of the variance."""
        return self._curves.training.tolist()

    @property
    def validation_curve_(self) -> list[float]:
        """list: With `early_stopping`, each epoch's held-out Brier score or relative error."""
        if self._curves.validation is None:
            raise AttributeError(
                "validation_curve_ exists only after a fit with early_stopping=True."
            )
        return self._curves.validation.tolist()

    @property
    def n_iter_(self) -> int:
        """int: The number of epochs that were run."""
        return len(self.loss_curve_)

    @lazy_on_dask
    @documented(NEW_ROWS)
    def apply(self, X: Any) -> Ints:
        """The id of each row's most probable leaf.

        Returns
        -------
        ndarray
            Node ids, as in the picture.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.SoftTreeClassifier(max_depth=1, random_state=0).fit(X, y)
        >>> sorted(set(tree.apply(X).tolist()))
        [1, 2]
        """
        return self._model.soft.likeliest_leaves(self._read_used(X))

    @documented(NEW_ROWS)
    def explain(self, X: Any) -> pd.DataFrame:
        """Each row's most probable path, as contributions that sum to its prediction.

        Returns
        -------
        DataFrame
            A line for each `row` and `step`, with the step's `probability`, the `prediction` there
            and the `contribution` to it. `feature` is the column that pushed the row hardest that
            way. A last line adds the effect of all other paths. With an `exposure_column`, one more
            leads from the row's rate to its total.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.SoftTreeClassifier(max_depth=2, random_state=0).fit(X, y)
        >>> tree.explain(X[:1])["step"].tolist()
        [0, 1, 2, 3]
        """
        table = as_table(X)
        lines = explain_soft(self._model, table, self._read_used(table))
        return WholeFrame(with_exposure_lines(lines, self._model.schema, table))

    plot = drawing.plot

    def _display(self) -> Picture:
        return self.plot()

    def _check_splits(self, model: Model) -> None:
        if model.gates is None:
            raise ValueError("its splits do not fit its estimator")


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class SoftTreeClassifier(Classifier, BaseSoftTree):
    """The soft decision tree of Frosst and Hinton (2017), trained by gradient descent.

    Each gate weighs all the columns, and sends a share of the row each way. Each leaf holds class
    probabilities. Scaling, text and gaps are handled inside.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.SoftTreeClassifier(max_depth=2, random_state=0).fit(X, y).score(X, y) > 0.98
    True
    """

    class_weight: Any = None

    _origin: ClassVar = Origin(ClassShares.name)


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class SoftTreeRegressor(Regressor, BaseSoftTree):
    """A soft decision tree for numbers, trained by gradient descent.

    Each gate weighs all the columns, and sends a share of the row each way. Each leaf holds a
    number. Scaling, text and gaps are handled inside.

    Examples
    --------
    >>> import treejit as tj
    >>> X = tj.datasets.load_penguins()[0].dropna(subset="body_mass_g")
    >>> y = X.pop("body_mass_g")
    >>> tj.SoftTreeRegressor(max_depth=3, random_state=0).fit(X, y).score(X, y) > 0.8
    True
    """

    _origin: ClassVar = Origin(Mean.name, has_spread=True)
