"""What all estimators share: reading data, holding a fitted model, and scikit-learn's protocol."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit._jit import Floats, ThreadPool
from treejit.data import Dataset, Matrix, Schema, Table, Target, as_table, targets
from treejit.data.decisions import class_sizes, with_decisions, with_usual_event
from treejit.data.exposure import as_rates, as_totals, exposed_weights
from treejit.data.messages import OneWarning, quote, warn
from treejit.data.schema import find_exposure, learn_schema
from treejit.data.totals import on_totals
from treejit.data.weights import are_uneven, read_weights, refuse_weightless_classes, weigh_classes
from treejit.estimators import parameters, saving
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import Allowed
from treejit.explain.given_rows import GivenRows, overlap_in_words
from treejit.methods.scoring import judging_functions, score_of
from treejit.model import Model
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.fitted import CUSTOM

_CELLS_TO_SHARE = 30_000


class Estimator(BaseEstimator):
    """An estimator whose whole fitted state is one `Model`, so a failed refit changes nothing.

    Each public class is a task (`Classifier` or `Regressor`) and a family, such as `Forest`.

    Parameters
    ----------
    categorical_features : "from_dtype", or list of names, positions or bools
        Columns to treat as categories, as well as those that hold text or a category dtype.
    n_jobs : int or None
        Threads, which never change the model. None is Numba's thread count, and -1 all cores.
    verbose : int or None
        None shows a progress bar after two seconds in a notebook or terminal; 0 never; 1 at once.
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
    exposure_column: Any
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
        """int: The number of columns at fit."""
        return len(self._model.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """ndarray: The columns' names at fit, if they had names and all were strings."""
        schema = self._model.schema
        if not schema.has_labels or not all(isinstance(name, str) for name in schema.names):
            raise AttributeError("feature_names_in_ needs a fit on columns with string names.")
        return np.array(schema.names, dtype=object)

    @property
    def n_outputs_(self) -> int:
        """int: The number of targets."""
        return len(self._model.targets)

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """ndarray or None: Which columns are categories; None if none is."""
        mask = np.array([bool(feature.levels) for feature in self._model.schema.features])
        return mask if mask.any() else None

    @lazy_on_dask
    @documented(NEW_ROWS)
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, or with `costs` its least costly; or its predicted number.

        Returns
        -------
        ndarray
            One answer for each row, with a column for each output if there are several. Classes are
            as they were given. With an `exposure_column`, a number is the row's expected total. A
            Dask `X` gives a lazy Series.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.RandomForestClassifier(random_state=0).fit(X, y).predict(X.iloc[[0, 200]]).tolist()
        ['Adelie', 'Gentoo']
        """
        table = as_table(X)
        codes = self._codes(self._read_used(table))
        return self._model.output.decode(as_totals(codes, self._model.schema.read_exposure(table)))

    @documented(HELD_OUT_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The (weighted) share of rows that are classed rightly in every output, or R².

        With `costs` it is minus the mean cost of the decisions. If a criterion of your own predicts
        something other than `y`, such as a hazard, it is minus the mean loss.

        Returns
        -------
        float
            Higher is better.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X[::2], y[::2])
        >>> round(tree.score(X[1::2], y[1::2]), 2)
        0.87
        """
        table = as_table(X)
        outcomes = self._read_outcomes(table, y, sample_weight)
        return score_of(self._model, self._criterion, self._codes(self._read_used(table)), outcomes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, for `treejit.load`.

        The file holds no pickle and no rows, and every later version of treejit opens it.

        Parameters
        ----------
        path : str or path
            By custom it ends in .tj. A save that fails leaves any old file as it was.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_depth=2).fit(X, y).save("penguins.tj")
        >>> tj.load("penguins.tj").get_n_leaves()
        4
        """
        saving.save(self, self._model, path)

    def _deciding_answers(self, matrix: Matrix) -> Floats:
        """The `_answers` from which predictions are made: see `Output.deciding`."""
        return self._with(self._model.deciding)._answers(matrix)

    def _codes(self, matrix: Matrix) -> NDArray[Any]:
        """Each row's predicted class codes, or its numbers per unit of any exposure."""
        return self._model.output.codes_by_block(self._deciding_answers, matrix)

    def _check_restored(self) -> None:
        """Raise ValueError if a model from a file does not suit this estimator."""

    @property
    def _criterion(self) -> Any:
        return getattr(self, "criterion", None)

    @property
    def _is_custom(self) -> bool:
        """Whether the criterion is the user's own, or was before the model was saved."""
        return isinstance(self._criterion, CustomCriterion) or self._criterion == CUSTOM

    def _parameters(self) -> dict[str, Any]:
        """The parameters that have rules, checked and as Python values."""
        return parameters.checked_all(vars(self), self._for_classes, self._allowed)

    def _learn(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Schema, tuple[Target, ...], Dataset, Table]:
        """Read the training data."""
        table = as_table(X)
        if table.sparse is not None and not self._takes_anything:
            raise TypeError(f"{type(self).__name__} takes no sparse X. Pass X.toarray().")
        with table.reading():
            return *self._learn_from(table, y, sample_weight), table

    def _learn_from(
        self, table: Table, y: Any, sample_weight: Any
    ) -> tuple[Schema, tuple[Target, ...], Dataset]:
        remarks: list[str] = []
        schema, matrix = learn_schema(
            table, self.categorical_features, remarks, self.exposure_column
        )
        try:
            columns = self._as_numbers(
                targets.split_outputs(y) if self._takes_anything else [y], table
            )
            found = [targets.learn_target(x, table, self._regressor_name, remarks) for x in columns]
            weights = read_weights(sample_weight, table)
            learned = targets.named_apart([
                with_usual_event(target, class_sizes(target, codes, weights))
                for target, codes in found
            ])  # fmt: skip
            learned = self._described(schema, learned, are_uneven(weights))
            codes = targets.stack_outputs([codes for _, codes in found])
            data = Dataset(matrix, codes, weights, max(target.n_classes for target in learned))
            remarks += on_totals(table, schema, learned, data)
            if isinstance(own := self._criterion, CustomCriterion) and not own._predicts_y(
                len(learned)
            ):
                if schema.exposure is not None:
                    raise ValueError(
                        f"exposure_column needs a criterion that predicts y, and {own!r} does not."
                    )
                learned = (targets.joined(learned, own.predicts),)
            data = as_rates(data, schema.read_exposure(table), table)
            return schema, learned, self._weigh(learned, data)
        finally:  # a remark on X can be the cause of an error in y
            warn(remarks)

    def _as_numbers(self, columns: list[Any], table: Table) -> list[Any]:
        """The columns of y, with any labels coded that only the user's criterion can read."""
        criterion = self._criterion
        return (
            criterion._as_numbers(columns, table)
            if isinstance(criterion, CustomCriterion)
            else columns
        )

    def _described(
        self, schema: Schema, learned: tuple[Target, ...], is_weighted: bool
    ) -> tuple[Target, ...]:
        """The targets, with what this estimator's parameters say of them."""
        remarks: list[str] = []
        decided = with_decisions(learned, self.pos_label, self.costs, remarks)
        warn(remarks)
        refuse_weightless_classes(self.class_weight, decided)
        is_rate = schema.exposure is not None or learned[0].is_rate
        return tuple(replace(x, is_rate=is_rate, is_weighted=is_weighted) for x in decided)

    def _as_now_described(self, model: Model, is_weighted: bool | None = None) -> Model:
        """A model that is to be changed, with the `pos_label` and `costs` that are now set."""
        schema = model.schema
        if find_exposure(schema.names, self.exposure_column) != schema.exposure:
            raise ValueError(
                f"exposure_column={quote(self.exposure_column)} is not what the model was fitted "
                "with. Set it back, or fit afresh."
            )
        is_weighted = model.targets[0].is_weighted if is_weighted is None else is_weighted
        return replace(model, targets=self._described(schema, model.targets, is_weighted))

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
        weights = weigh_classes(rule, learned, data.targets, data.weights)
        return data.with_class_weights(weights)

    def _read(self, X: Any, reads_all: bool = True) -> Matrix:
        model = self._model
        table = as_table(X)
        with table.reading():
            return model.schema.read(table, type(self).__name__, model.used_features, reads_all)

    def _read_used(self, X: Any) -> Matrix:
        """The same for a prediction. Columns that the model never looks at are left as gaps."""
        return self._read(X, reads_all=self._model.gates is not None)

    def _read_weights(self, table: Table, sample_weight: Any) -> Floats | None:
        """What more rows count for: their `sample_weight`, times any exposure."""
        if not table.n_rows:
            raise ValueError("X has no rows.")
        units = self._model.schema.read_exposure(table)
        return exposed_weights(read_weights(sample_weight, table), units)

    def _read_outcomes(self, table: Table, y: Any, sample_weight: Any) -> Dataset:
        """More rows' targets and weights, without their features and without `class_weight`."""
        model = self._model
        if model.targets[0].is_rate and model.schema.exposure is None and sample_weight is None:
            raise ValueError(
                "This model was fitted with the exposure= of treejit 0.2, so it predicts rates. "
                "Pass y / exposure with sample_weight=exposure, or refit with exposure_column."
            )
        judging_functions(model, self._criterion)
        columns = self._as_numbers(targets.output_columns(model.targets, y), table)
        codes = targets.read_outputs(model.targets, columns, table)
        if not table.n_rows:
            raise ValueError("X has no rows.")
        weights = read_weights(sample_weight, table)
        data = Dataset(Matrix(table.n_rows, 0), codes, weights, model.n_classes)
        return as_rates(data, model.schema.read_exposure(table), table)

    def _read_labelled(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        """Read more rows and their targets, weighted as at fit."""
        table = as_table(X)
        matrix = self._read(table)
        data = replace(self._read_outcomes(table, y, sample_weight), matrix=matrix)
        return self._weigh(self._model.targets, data)

    def _given_rows(self, table: Table, outcomes: Dataset) -> GivenRows:
        """What a page must say of some rows, given their `_read_outcomes`."""
        with OneWarning() as remarks:
            try:
                matrix = self._read(table)
            except ValueError:  # an unused column has another type, so no row is a training row
                matrix = self._read_used(table)
            remarks.clear()  # those on the columns in use are given as the rows are predicted
        overlap = overlap_in_words(self._model, matrix, outcomes.weights)
        return GivenRows(overlap, are_uneven(outcomes.sample_weights))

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
