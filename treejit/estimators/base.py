"""What all estimators share: a fitted `Model`, predicting, judging, and scikit-learn's protocol."""

import os
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, documented
from treejit._jit import Floats, Ints, Threads
from treejit.data import Dataset, Matrix, Table, as_table
from treejit.data.messages import CollectWarnings, warn
from treejit.data.weights import read_weights
from treejit.display.tables import WholeFrame
from treejit.estimators import saving
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.parameters import (
    ALLOWED,
    FLAG,
    NONE,
    Allowed,
    calendar_parts,
    checked,
    checked_all,
    draw_seed,
    has_held_out,
    one_of,
    whole,
)
from treejit.explain.column_drift import column_drift
from treejit.explain.gains import gains_by_band
from treejit.explain.importances import impurity_importances, permutation_importances
from treejit.explain.own_rows import warn_of_training_rows
from treejit.model import Model
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.raw_predictions import predicted_codes, predictions
from treejit.model.row_reader import RowReader
from treejit.model.rows import read_outcomes, read_used_features


class Estimator(BaseEstimator):
    """An estimator whose whole fitted state is one `Model`, so a failed refit changes nothing.

    Each public class is a task, such as `Classifier`, and a family, such as `BaseForest`.

    Parameters
    ----------
    categorical_features : "from_dtype", or list of names, positions or bools
        Columns to treat as categories, as well as those that hold text or a category dtype.
    calendar : bool, or list of "weekday", "month", "day" and "time"
        The parts of a date or a time that splits may use, beside the time itself. A part is used
        only if the training rows span two of its cycles: two weeks, years, months or days.
        With True, decision trees and forests also pass over a part that shows no effect on y.
    n_jobs : int or None
        Threads, which never change the model. None is Numba's thread count, and -1 all cores.
    verbose : int or None
        None shows a progress bar after two seconds in a notebook or terminal; 0 never; 1 at once.
    """

    #: Rules for parameters, in place of those in `parameters.ALLOWED`.
    _allowed: ClassVar[dict[str, list[Allowed]]] = {}
    #: Whether the family takes a sparse X, and a y of several outputs.
    _takes_sparse_and_outputs: ClassVar[bool] = False
    _usual_drift: ClassVar[str] = "column"
    _is_one_tree: ClassVar[bool] = True
    #: What is predicted, as `Target.task` names it.
    _task: ClassVar[str]

    _fitted: Model

    # Parameters. Those that a task lacks are None.
    categorical_features: Any
    calendar: Any
    category_penalty: float | str
    class_weight: Any
    pos_label: Any
    costs: Any
    exposure_column: Any
    n_jobs: int | None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("treejit."):
            saving.ESTIMATORS[cls.__name__] = cls

    @property
    def _is_classifier(self) -> bool:
        return self._task == "classes"

    @property
    def _model(self) -> Model:
        """The fitted model. Raises NotFittedError if there is none."""
        if "_fitted" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def n_features_in_(self) -> int:
        """int: The number of columns at fit."""
        return len(self._model.schema.column_names)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """ndarray: The columns' names at fit, if they had names and all were strings."""
        schema = self._model.schema
        names = schema.column_names
        if not schema.has_labels or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ needs a fit on columns with string names.")
        return np.array(names, dtype=object)

    @property
    def n_outputs_(self) -> int:
        """int: The number of targets."""
        return len(self._model.targets)

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """ndarray or None: Which columns are categories; None if none is."""
        schema = self._model.schema
        mask = np.array([bool(feature.levels) for feature in schema.main_features])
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
        matrix = self._read_to_predict(table)
        exposure = self._model.schema.read_exposure(table)
        return predictions(self._model, matrix, exposure, self._threads)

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
        data = read_outcomes(self._judged_model, table, y, sample_weight)
        codes = predicted_codes(self._model, self._read_to_predict(table), self._threads)
        return self._judged_model.leaves.score_rows(codes, data)

    @documented(HELD_OUT_ROWS)
    def gains(self, X: Any, y: Any, n_bins: int = 10, *, sample_weight: Any = None) -> pd.DataFrame:
        """How much of the outcome lies in the rows that are ranked highest.

        `class_weight` never applies.

        Parameters
        ----------
        n_bins : int
            The most bands, of about equal weight. Rows with equal predictions stay in one band.
            A hard tree has a line for each leaf instead.

        Returns
        -------
        DataFrame
            From the highest `prediction` down: `n` rows; their `mean`, or their `rate` of the
            event; `lift`, that over the overall one; and the shares so far of the weight,
            `cum_share`, and of the outcome, `cum_capture`. `lift` and `cum_capture` are NaN unless
            the outcomes' total is positive.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1, pos_label="Gentoo").fit(X, y)
        >>> tree.gains(X, y)["cum_capture"].round(2).tolist()
        [0.98, 1.0]
        """
        table = as_table(X)
        n_bins = checked("n_bins", n_bins, [whole(1)])
        _ = self._model.ranking_column  # which refuses a model that has none
        if not self._model.leaves.predicts_y:
            raise ValueError("gains needs a model that predicts y of one column. Use rules(X, y).")
        return self._gains(self._read_held_out(table, y, sample_weight), n_bins)

    def _gains(self, data: Dataset, n_bins: int) -> pd.DataFrame:
        return gains_by_band(self._model, data, n_bins, self._threads)

    @documented(HELD_OUT_ROWS)
    def importances(
        self,
        X: Any = None,
        y: Any = None,
        *,
        n_repeats: int = 5,
        random_state: Any = 0,
        sample_weight: Any = None,
        oob: bool | None = None,
    ) -> pd.DataFrame:
        """How much each column matters, most first.

        Parameters
        ----------
        n_repeats : int
            How many times each column is shuffled.
        random_state : int, RandomState or None
            The seed of the shuffles.
        sample_weight : array-like
            A row counts by its weight in the score, and gives its values to other rows in
            proportion to it. Any `class_weight` applies to the score too, as it did at fit.
        oob : bool or None
            For a forest, given its training rows: shuffle for each tree the rows that it did not
            draw, and average the trees' falls. On all the training rows, noise would look useful.
            None does so whenever a forest recognises training rows. If it cannot tell which of them
            each tree left out, None grows like trees on the given rows, and measures those. One
            tree warns of its training rows instead. False uses every row as it is.

        Returns
        -------
        DataFrame
            `impurity` is `feature_importances_`, which favours columns of many values. With `X`
            and `y`, `permutation_mean` and `permutation_std` say how much R² falls when the column
            is shuffled. For classes that is the R² of the probabilities: the Brier skill score. If
            `score` is a concordance, or minus a criterion's mean loss, they give the fall in that.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X[::2], y[::2])
        >>> tree.importances(X[1::2], y[1::2]).index[:2].tolist()
        ['bill_length_mm', 'island']
        """
        schema = self._model.schema
        columns = [i for i in range(schema.n_columns) if i not in schema.excluded]
        table = WholeFrame({"impurity": impurity_importances(self._model)}, schema.index)
        table = table.iloc[columns]
        oob = checked("oob", oob, [FLAG, NONE])
        if oob and (y is None or self._is_one_tree):
            raise ValueError("oob=True is for a forest, and needs its training X and y.")
        if not has_held_out(X, y, sample_weight):
            return table.sort_values("impurity", ascending=False, kind="stable")

        data = self._read_like_training(X, y, sample_weight)
        n_repeats = checked("n_repeats", n_repeats, [whole(1)])
        shuffles = self._shuffled_falls(data, oob, n_repeats, draw_seed(random_state))
        table = table.assign(
            permutation_mean=shuffles[columns].mean(axis=1),
            permutation_std=shuffles[columns].std(axis=1),
        )
        return table.sort_values("permutation_mean", ascending=False, kind="stable")

    def _shuffled_falls(self, data: Dataset, oob: bool | None, n_repeats: int, seed: int) -> Floats:
        """The permutation importance of each column in each shuffle."""
        if oob is None and self._is_one_tree:
            warn_of_training_rows(self._model, data)
        return permutation_importances(self._judged_model, data, n_repeats, seed, self._threads)

    @documented(NEW_ROWS)
    def drift(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, by: str | None = None
    ) -> pd.DataFrame:
        """How new rows differ from the training rows, by the population stability index (PSI).

        By custom, a PSI under 0.1 is steady, and one over 0.25 is a large shift.

        Parameters
        ----------
        y : array-like
            Their targets, if those are known yet. They are compared leaf by leaf.
        sample_weight : array-like
            With weights, their shares are compared with those of the training weights; without,
            rows are compared with rows. `class_weight` never applies.
        by : "leaf", "column" or None
            None is "leaf" for a decision tree or an optimal tree. Forests and soft trees take only
            "column".

        Returns
        -------
        DataFrame
            By column, for each that the model uses, from the greatest `psi` down: the main `change`
            in words, if `psi` is 0.1 or more; the shares of the rows that are `missing` and that
            have an `unseen` level; and the `expected_missing` from training.

            By leaf: `n` rows, their `share`, the `expected_share` from training, and `psi`, whose
            sum is the tree's PSI. Small leaves are pooled for that sum, and it counts new gaps and
            levels, though they end in a leaf with other rows. With `y`: the `expected` and
            `observed` rate, mean or median, as in `rules`, and the latter's 95% interval from `low`
            to `high`. If the tree's predictions are cross-fitted, they are what is expected.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> forest = tj.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> in_kilograms = X.assign(body_mass_g=X["body_mass_g"] / 1000)
        >>> forest.drift(in_kilograms)["change"].head(1).to_dict()
        {'body_mass_g': 'lower values'}
        """
        by = checked("by", by, [one_of("leaf", "column"), NONE]) or self._usual_drift
        model = self._model
        table = as_table(X)
        if by == "leaf":
            return self._drift_by_leaf(table, y, sample_weight)
        if not table.n_rows:
            raise ValueError("X has no rows.")
        with CollectWarnings():
            if y is not None:
                warn(["Drift by column does not use y. To judge the outcomes, call score(X, y)."])
            weights = read_weights(sample_weight, table)
            return WholeFrame(column_drift(model, table, self._read_used(table), weights))

    def _drift_by_leaf(self, table: Table, y: Any, sample_weight: Any) -> pd.DataFrame:
        raise ValueError(
            f"by='leaf' needs one decision tree or optimal tree, not a {type(self).__name__}. "
            "Use by='column'."
        )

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

    # From the parameters to what the lower layers take

    def _parameters(self) -> dict[str, Any]:
        """The parameters that have rules, checked and as Python values."""
        return checked_all(vars(self), self._is_classifier, self._allowed)

    @property
    def _row_reader(self) -> RowReader:
        """What reads X and y, as the parameters say."""
        name = type(self).__name__
        return RowReader(
            owner=name,
            regressor_name=name.replace("Classifier", "Regressor") if self._is_classifier else "",
            takes_sparse=self._takes_sparse_and_outputs,
            takes_several_outputs=self._takes_sparse_and_outputs,
            categorical_features=self.categorical_features,
            exposure_column=self.exposure_column,
            custom_criterion=self._custom_criterion,
            class_weight=self.class_weight,
            pos_label=self.pos_label,
            costs=self.costs,
            judges_levels=isinstance(self.category_penalty, str),
            calendar=calendar_parts(self.calendar),
        )

    @property
    def _threads(self) -> Threads:
        if self.n_jobs is None:
            return Threads(None)
        return Threads(checked("n_jobs", self.n_jobs, ALLOWED["n_jobs"]))

    @property
    def _custom_criterion(self) -> CustomCriterion | None:
        """The `criterion` parameter, if that is one of the user's own."""
        return None

    @property
    def _judged_model(self) -> Model:
        """The fitted model, with any custom criterion that it needs in order to judge rows."""
        return self._model.judged_by(self._custom_criterion)

    # Reading rows for the fitted model

    def _read_used(self, X: Any) -> Matrix:
        """The features that a prediction needs."""
        return read_used_features(self._model, X, type(self).__name__)

    def _read_to_predict(self, X: Any) -> Matrix:
        """The features that a prediction needs. One tree refuses a column that has gone blank."""
        return read_used_features(self._model, X, type(self).__name__, self._is_one_tree)

    def _read_held_out(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        """Rows on which to judge the model: the features in use, and no `class_weight`."""
        table = as_table(X)
        outcomes = read_outcomes(self._judged_model, table, y, sample_weight)
        return replace(outcomes, matrix=self._read_used(table))

    def _read_like_training(
        self, X: Any, y: Any, sample_weight: Any, groups: Ints | None = None
    ) -> Dataset:
        """Rows as `fit` would have them: all the features, and any `class_weight`."""
        return self._row_reader.read_more_rows(self._model, as_table(X), y, sample_weight, groups)

    # Holding the fitted model

    def _keep(self, model: Model, warnings: list[str]) -> Self:
        """End a fit. The model records the warnings that were given, for its report."""
        self._fitted = model.with_warnings(warnings)
        return self

    def _with(self, model: Model) -> Self:
        """A copy of this estimator that holds another model."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self), _fitted=model)
        return copy

    def _restore(self, model: Model) -> None:
        """Hold a model from a file, or raise ValueError if it does not suit this estimator."""
        if self._task != model.targets[0].task:
            raise ValueError("its target does not fit its estimator")
        self._check_splits(model)
        self._fitted = model

    def _check_splits(self, model: Model) -> None:
        """Raise ValueError if a model's trees are not of this estimator's family."""
        raise NotImplementedError

    # scikit-learn's protocol

    def _display(self) -> Any:
        """What a notebook shows for the fitted model: an object with `_repr_html_`."""
        raise NotImplementedError

    def _repr_html_inner(self) -> str:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        return self._display()._repr_html_()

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
        tags.input_tags.sparse = self._takes_sparse_and_outputs
        tags.target_tags.multi_output = self._takes_sparse_and_outputs
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        model = attributes.pop("_fitted", None)
        return saving.pack(attributes, model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            self.__dict__.update(saving.unpack(type(self), state))
        except ValueError as error:
            raise ValueError(f"Cannot restore this {type(self).__name__}: {error}.") from error
