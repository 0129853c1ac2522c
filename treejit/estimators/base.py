"""What all estimators share: reading data, holding a fitted model, and scikit-learn's protocol."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from treejit._jit import Floats, ThreadPool
from treejit.data import (
    Dataset,
    Matrix,
    Schema,
    Table,
    Target,
    as_table,
    is_dask,
    relative,
    targets,
)
from treejit.data.decisions import with_decisions
from treejit.data.messages import warn
from treejit.data.schema import learn_schema
from treejit.data.totals import on_totals
from treejit.display.tables import WholeFrame
from treejit.engine.criteria.functions import Functions
from treejit.estimators import parameters, saving
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import FLAG, Allowed, checked, draw_seed, has_held_out, whole
from treejit.explain.gains import gains_by_band
from treejit.explain.importances import out_of_bag_falls, permutation_falls
from treejit.methods.scoring import judging_functions, score_of
from treejit.model import Model
from treejit.model.fitted import CUSTOM

_CELLS_TO_SHARE = 30_000


class Estimator(BaseEstimator):
    """An estimator whose whole fitted state is one `Model`, so a failed refit changes nothing.

    Each public class is a task (`Classifier` or `Regressor`) and a family, such as `Forest`.
    """

    _allowed: ClassVar[dict[str, list[Allowed]]] = {}
    #: Whether it takes sparse features, and several outputs.
    _takes_anything: ClassVar = False
    _for_classes: ClassVar[bool]
    _fitted: Model
    categorical_features: Any
    class_weight: Any
    pos_label: Any
    costs: Any
    n_jobs: int | None
    feature_importances_: Any
    #: Each row's class shares or one number, shaped (rows, outputs x classes).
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

    @property
    def n_outputs_(self) -> int:
        """The number of targets."""
        return len(self._model.targets)

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which columns are categories; None if none is."""
        mask = np.array([bool(feature.levels) for feature in self._model.schema.features])
        return mask if mask.any() else None

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, or with `costs` its least costly; or its predicted number."""
        output = self._model.output
        return output.decode(output.codes_by_block(self._answers, self._read_used(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """The (weighted) share of rows that are classed rightly in every output, or R².

        With `exposure` it is the R² of the rates, weighted by it. If a criterion of your own
        predicts something other than `y`, such as a hazard, it is minus the mean loss.
        """
        truth, weights = self._read_outcomes(table := as_table(X), y, sample_weight, exposure)
        codes = self._model.output.codes_by_block(self._answers, self._read_used(table))
        return score_of(self._model, self._criterion, codes, truth, weights)

    def gains(
        self, X: Any, y: Any, n_bins: int = 10, *, sample_weight: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """How much of the outcome lies in the rows that are ranked highest.

        Parameters
        ----------
        X, y : held-out rows and their targets
        n_bins : int
            The most bands, of about equal weight. Rows with equal predictions stay in one band.
            A hard tree has a line for each leaf instead.
        sample_weight : one non-negative weight for each row, optional
            `class_weight` never applies.
        exposure : one non-negative number for each row, optional
            For numbers: `y` is then a total over it, as at fit.

        Returns
        -------
        DataFrame
            From the highest `prediction` down: `n` rows; their `mean`, or their `rate` of
            `pos_label` or of the second of two classes; `lift`, that over the overall one; and the
            shares so far of the weight, `cum_share`, and of the outcome, `cum_capture`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1, pos_label="Gentoo").fit(X, y)
        >>> tree.gains(X, y)["cum_capture"].round(2).tolist()
        [0.98, 1.0]
        """
        table, n_bins = as_table(X), checked("n_bins", n_bins, [whole(1)])
        _ = self._model.event  # which refuses a model that has none
        if self._model.target.columns:
            raise ValueError("gains needs a model that predicts y of one column. Use rules(X, y).")
        truth, weights = self._read_outcomes(table, y, sample_weight, exposure)
        return self._gains(table, truth, relative(weights, table.n_rows), n_bins)

    def _gains(self, table: Table, truth: Floats, weights: Floats, n_bins: int) -> pd.DataFrame:
        model, blocks = self._model, self._model.output.blocks(self._read_used(table))
        ranked = np.concatenate(
            [self._answers(block)[:, model.event].copy() for _, block in blocks]
        )
        return gains_by_band(model, ranked, truth, weights, n_bins)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, for `treejit.load`. It holds no pickle or rows."""
        saving.save(self, self._model, path)

    def importances(
        self,
        X: Any = None,
        y: Any = None,
        *,
        n_repeats: int = 5,
        random_state: Any = 0,
        sample_weight: Any = None,
        exposure: Any = None,
        oob: bool = False,
    ) -> pd.DataFrame:
        """How much each column matters, most first.

        Parameters
        ----------
        X, y : held-out rows and their targets, optional
        n_repeats : int
            How many times each column is shuffled.
        random_state : int, RandomState or None
            The seed of the shuffles.
        sample_weight : one non-negative weight for each held-out row, optional
            A row counts by its weight in the score, and gives its values to other rows in
            proportion to it. Any `class_weight` applies to the score too, as it did at fit.
        exposure : one non-negative number for each row, optional
            For numbers: `y` is then a total over it, as at fit.
        oob : bool
            For a forest, given its training rows: shuffle for each tree the rows that it did not
            draw, and average the trees' falls. That needs no held-out rows.

        Returns
        -------
        DataFrame
            `impurity` is `feature_importances_`, which favours columns of many values. With `X`
            and `y`, `permutation_mean` and `permutation_std` say how much R² falls when the column
            is shuffled. For classes that is the R² of the probabilities: the Brier skill score. If
            `score` is minus a criterion's mean loss, they say how much that falls.
        """
        table = WholeFrame({"impurity": self.feature_importances_}, self._model.schema.index)
        if checked("oob", oob, [FLAG]) and (y is None or not hasattr(type(self), "oob_score_")):
            raise ValueError("oob=True is for a forest, and needs its training X and y.")
        if not has_held_out(X, y, sample_weight, exposure):
            return table.sort_values("impurity", ascending=False, kind="stable")
        data = self._read_labelled(X, y, sample_weight, exposure)
        n_repeats = checked("n_repeats", n_repeats, [whole(1)])
        seed, functions = draw_seed(random_state), judging_functions(self._model, self._criterion)
        if oob:
            with self._pool(data.matrix.n_rows // 2) as pool:
                falls = out_of_bag_falls(self._model, functions, data, n_repeats, seed, pool)
        else:
            falls = permutation_falls(self._model, functions, self._answers, data, n_repeats, seed)
        table = table.assign(permutation_mean=falls.mean(axis=1), permutation_std=falls.std(axis=1))
        return table.sort_values("permutation_mean", ascending=False, kind="stable")

    def _check_restored(self) -> None:
        """Raise ValueError if a model from a file does not suit this estimator."""

    @property
    def _criterion(self) -> Any:
        return getattr(self, "criterion", None)

    @property
    def _is_custom(self) -> bool:
        """Whether the criterion is the user's own, or was before the model was saved."""
        return isinstance(self._criterion, Functions) or self._criterion == CUSTOM

    def _parameters(self) -> dict[str, Any]:
        """The parameters that have rules, checked and as Python values."""
        return parameters.checked_all(vars(self), self._for_classes, self._allowed)

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, exposure: Any
    ) -> tuple[Schema, tuple[Target, ...], Dataset, Table]:
        """Read the training data."""
        table = as_table(X)
        if table.sparse is not None and not self._takes_anything:
            raise TypeError(f"{type(self).__name__} takes no sparse X. Pass X.toarray().")
        with table.reading():
            if exposure is not None:
                y, sample_weight = self._per_unit(table, y, sample_weight, exposure)
            return *self._learn_from(table, y, sample_weight, exposure is not None), table

    def _learn_from(
        self, table: Table, y: Any, sample_weight: Any, is_rate: bool
    ) -> tuple[Schema, tuple[Target, ...], Dataset]:
        remarks: list[str] = []
        schema, matrix = learn_schema(table, self.categorical_features, remarks)
        try:
            columns = targets.split_outputs(y) if self._takes_anything else [y]
            found = [targets.learn_target(x, table, self._regressor_name, remarks) for x in columns]
            learned = targets.named_apart([target for target, _ in found])
            learned = self._described(learned, is_rate, remarks)
            codes = targets.stack_outputs([codes for _, codes in found])
            n_classes = max(target.n_classes for target in learned)
            data = Dataset(matrix, codes, targets.read_weights(sample_weight, table), n_classes)
            remarks += on_totals(table, schema, learned, data)
            if isinstance(self._criterion, Functions) and not self._criterion.predicts_y(
                len(learned)
            ):
                learned = (targets.joined(learned, self._criterion.predicts),)
            return schema, learned, self._weigh(learned, data)
        finally:  # a remark on X can be the cause of an error in y
            warn(remarks)

    def _described(
        self, learned: tuple[Target, ...], is_rate: bool, remarks: list[str]
    ) -> tuple[Target, ...]:
        """The targets, with what the user has said of them."""
        if is_rate:
            return tuple(replace(target, is_rate=True) for target in learned)
        return with_decisions(learned, self.pos_label, self.costs, remarks)

    def _per_unit(self, X: Any, y: Any, sample_weight: Any, exposure: Any) -> tuple[Any, Any]:
        """`y` and the weights, in the units of the predictions."""
        if exposure is None:
            is_rate = self.__sklearn_is_fitted__() and self._model.targets[0].is_rate
            if is_rate and y is not None and sample_weight is None:
                raise ValueError(
                    "This model was fitted with exposure, so it predicts rates. Pass exposure= "
                    "with totals in y, or sample_weight= with rates. In a search, fit on "
                    "y / exposure with sample_weight=exposure."
                )
            return y, sample_weight
        if self._for_classes:
            raise ValueError("exposure is for regressors. To weigh rows, use sample_weight.")
        if self._is_custom and len(targets.split_outputs(y)) > 1:
            raise ValueError("With a criterion of your own, exposure needs y of one column.")
        if is_dask(y):  # what is impossible becomes infinite or negative, and is refused as that
            rates = (y / exposure).mask((exposure == 0) & (y == 0), 0.0).rename(y.name)
            return rates, exposure if sample_weight is None else exposure * sample_weight
        return targets.per_unit(y, sample_weight, exposure, as_table(X))

    @property
    def _regressor_name(self) -> str:
        """What to suggest if the classes turn out to be numbers; empty for a regressor."""
        return type(self).__name__.replace("Classifier", "Regressor") * self._for_classes

    @property
    def _class_weight(self) -> Any:
        """The `class_weight` that applies to the whole table."""
        return self.class_weight

    def _weigh(self, learned: tuple[Target, ...], data: Dataset) -> Dataset:
        """The rows with any class weights applied."""
        if (rule := self._class_weight) is None:
            return data
        weights = targets.weigh_classes(rule, learned, data.targets, data.weights)
        return data.with_class_weights(weights)

    def _read(self, X: Any, reads_all: bool = True) -> Matrix:
        model, table = self._model, as_table(X)
        with table.reading():
            return model.schema.read(table, type(self).__name__, model.used_features, reads_all)

    def _read_used(self, X: Any) -> Matrix:
        """The same for a prediction. Columns that the model never looks at are left as gaps."""
        return self._read(X, reads_all=self._model.gates is not None)

    def _read_outcomes(
        self, table: Table, y: Any, sample_weight: Any, exposure: Any
    ) -> tuple[Floats, Floats | None]:
        """More rows' targets, and their weights without `class_weight`."""
        model = self._model
        y, sample_weight = self._per_unit(table, y, sample_weight, exposure)
        codes = targets.read_outputs(model.targets, y, table)
        if not table.n_rows:
            raise ValueError("X has no rows.")
        return codes, targets.read_weights(sample_weight, table)

    def _read_labelled(self, X: Any, y: Any, sample_weight: Any, exposure: Any) -> Dataset:
        """Read more rows and their targets, weighted as at fit."""
        table, model = as_table(X), self._model
        judging_functions(model, self._criterion)
        matrix, outcomes = self._read(table), self._read_outcomes(table, y, sample_weight, exposure)
        return self._weigh(model.targets, Dataset(matrix, *outcomes, model.n_classes))

    def _keep(self, model: Model, remarks: list[str]) -> Self:
        """End a fit. The model keeps the warnings that were given, for its report."""
        own = {"warnings": list(dict.fromkeys(remarks))} if remarks else {}
        self._fitted = replace(model, fit_info={**model.fit_info, **own})
        return self

    def _fit_result(self, name: str, condition: str) -> Any:
        """A result that only some fits have."""
        if name not in self._model.fit_info:
            raise AttributeError(f"{name}_ exists only {condition}.")
        return self._model.fit_info[name]

    def _pool(self, n_cells: int) -> ThreadPool:
        """Threads for work of this size; a small job is over before they could start."""
        return ThreadPool(parameters.thread_count(self.n_jobs) if n_cells >= _CELLS_TO_SHARE else 1)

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
        tags.input_tags.sparse = tags.target_tags.multi_output = self._takes_anything
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        return saving.pack(attributes, attributes.pop("_fitted", None))

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            self.__dict__.update(saving.unpack(type(self), state))
        except ValueError as error:
            raise ValueError(f"Cannot restore this {type(self).__name__}: {error}.") from error
