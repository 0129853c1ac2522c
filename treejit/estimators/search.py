"""A grid search that shares its fits. scikit-learn's class provides all but the fitting."""

import copy
import logging
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import sklearn.model_selection
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import indexable

from treejit._jit import Floats, Threads
from treejit.data import as_table, is_dask
from treejit.data.messages import warn
from treejit.data.row_values import complete_column
from treejit.data.targets import split_outputs
from treejit.display.search import SearchSummary
from treejit.estimators.shared_fits import FoldResult, Scoring, SharedFits, can_share
from treejit.methods.search.metrics import METRICS

_log = logging.getLogger("treejit")
_FIT_PARAMETERS = {"sample_weight", "groups"}


class GridSearchCV(sklearn.model_selection.GridSearchCV):
    """A grid search with scikit-learn's results, in the time of a few fits.

    The parameters, attributes, scores and choice are those of scikit-learn's class. For treejit's
    decision trees and forests, each fold is read once. Settings that differ only in `max_depth`,
    `min_samples_split`, `max_leaf_nodes`, `ccp_alpha` and `n_estimators` are cut from one large
    model. Any other estimator, such as a pipeline, is fitted once for each setting and fold.

    Parameters
    ----------
    estimator : estimator
        The model whose parameters are searched.
    param_grid : dict, or list of dicts
        The values to try, by the name of the parameter. Every combination is one setting.
    scoring : str, callable, list, dict or None
        One scorer or several, as scikit-learn takes them. None is the estimator's `score`.
    n_jobs : int or None
        For shared fits, the number of threads; None is the estimator's `n_jobs`. For other fits,
        the number of processes, as in scikit-learn.
    refit : bool, str or callable
        Whether to fit the best setting on all the rows. With several scorers, the name of the one
        that chooses. A function is given `cv_results_`, and returns the index of its choice.
    cv : int, scikit-learn splitter, iterable of (train, test) positions, or None
        The folds. None is five, which are not shuffled, and are stratified for classes.
    verbose : int
        With 0, shared fits show a progress bar after two seconds in a notebook or terminal. With
        more, the bar appears at once, and other fits print what scikit-learn's search prints.
    pre_dispatch : int or str
        How many fits are handed to processes ahead of time. Shared fits ignore it.
    error_score : "raise" or float
        The score of a fit that fails.
    return_train_score : bool
        Whether `cv_results_` also has the scores on the training rows.

    Attributes
    ----------
    cv_results_ : dict of arrays
        Each setting's parameters, scores and times. The time of a shared fit is divided equally
        among its settings.
    best_params_ : dict
        The chosen setting.
    best_score_ : float
        The mean test score of the chosen setting.
    best_estimator_ : estimator
        With `refit`, the chosen setting's fit on all the rows, which `predict` and `score` use.
    n_leaves_ : ndarray or None
        For each setting, its model's number of leaves, on average over the folds. A forest's is
        that of all its trees. None if the fits were not shared.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> grid = {"max_depth": [1, 2, 3], "min_samples_split": [2, 40]}
    >>> tj.GridSearchCV(tj.DecisionTreeClassifier(), grid).fit(X, y).best_params_
    {'max_depth': 3, 'min_samples_split': 2}
    """

    cv: Any
    n_leaves_: Floats | None

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every setting on every fold, and choose the best.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows, as the estimator takes them.
        y : array-like
            The targets.
        **params : dict
            For the estimator's `fit`, the scorer and the splitter, as in scikit-learn: such as
            `sample_weight` and `groups`.

        Returns
        -------
        self
            The fitted search.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> search = tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_leaf_nodes": [2, 3]})
        >>> search.fit(X, y).n_leaves_.tolist()
        [2.0, 3.0]
        """
        has_callbacks = hasattr(self, "_skl_callbacks")  # which expect a call for each fit
        if not can_share(self.estimator) or y is None or is_dask(X) or has_callbacks:
            return self._fit_plainly(self.cv, X, y, params)
        self._validate_params()
        scorer, choosing_metric = self._get_scorers()
        X, y = indexable(X, y)
        _check_targets(X, y)
        routed = self._get_routed_params_for_fit(params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        unspent = copy.deepcopy(splitter)  # in case it draws from a generator of random numbers
        folds = list(splitter.split(X, y, **routed.splitter.split))
        settings = list(ParameterGrid(self.param_grid))
        if not (folds and settings and routed.estimator.fit.keys() <= _FIT_PARAMETERS):
            return self._fit_plainly(unspent, X, y, params)

        score_parameters = routed.scorer.score
        metrics = _metrics_of(self.scoring, score_parameters)
        scoring = Scoring(scorer, score_parameters, metrics, self.return_train_score)
        try:
            fits = SharedFits(self.estimator, settings, X, y, routed.estimator.fit, scoring)
            outcomes = fits.run(folds, self._threads, self.verbose or None)
        except Exception:
            _log.debug("The search cannot share its fits.", exc_info=True)
            outcomes = None
        if outcomes is None:
            # scikit-learn finds which fits fail, and reports them as `error_score` says.
            return self._fit_plainly(unspent, X, y, params)
        fitted = self._results(settings, outcomes, scorer, choosing_metric)
        if self.refit:
            fitted |= self._refitted(fitted["best_params_"], X, y, routed.estimator.fit)
        else:  # or the last fit has said what is doubtful in the data
            warn(list(dict.fromkeys(fits.warnings)))
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        for name, value in fitted.items():
            setattr(self, name, value)
        return self

    @property
    def _threads(self) -> Threads:
        return self.estimator._threads if self.n_jobs is None else Threads(int(self.n_jobs))

    def _fit_plainly(self, cv: Any, X: Any, y: Any, params: dict[str, Any]) -> Self:
        """Run scikit-learn's search, with a `cv` that stands in for one that has been used up."""
        given = self.cv
        self.cv = cv
        try:
            super().fit(X, y, **params)
        finally:
            self.cv = given
        self.n_leaves_ = None
        return self

    def _results(
        self,
        settings: list[dict[str, Any]],
        outcomes: list[list[FoldResult]],
        scorer: Any,
        metric: Any,
    ) -> dict[str, Any]:
        """Return the attributes that follow from the outcomes. The scorer `metric` chooses."""
        n_folds = len(outcomes[0])
        all_outcomes = [vars(outcome) for by_fold in outcomes for outcome in by_fold]
        results = self._format_results(settings, n_folds, all_outcomes)
        first_scores = outcomes[0][0].test_scores
        has_several = isinstance(first_scores, dict)
        if has_several and callable(self.scoring):
            self._check_refit_for_multimetric(first_scores)
            metric = self.refit
        n_leaves = [[outcome.n_leaves for outcome in by_fold] for by_fold in outcomes]
        fitted = {
            "cv_results_": results,
            "n_splits_": n_folds,
            "multimetric_": has_several,
            "scorer_": getattr(scorer, "_scorers", scorer),
            "n_leaves_": np.mean(n_leaves, axis=1),
        }
        if self.refit or not has_several:
            best = self._select_best_index(self.refit, metric, results)
            fitted |= {"best_index_": best, "best_params_": settings[best]}
            if not callable(self.refit):
                fitted["best_score_"] = results[f"mean_test_{metric}"][best]
        return fitted

    def _refitted(
        self, setting: dict[str, Any], X: Any, y: Any, fit_parameters: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the attributes that follow from fitting the chosen setting on all the rows."""
        best = clone(self.estimator).set_params(**clone(setting, safe=False))
        started = time.perf_counter()
        best.fit(X, y, **fit_parameters)
        fitted = {"best_estimator_": best, "refit_time_": time.perf_counter() - started}
        if hasattr(best, "feature_names_in_"):
            fitted["feature_names_in_"] = best.feature_names_in_
        return fitted

    def _summary(self) -> SearchSummary | None:
        """What a notebook shows; None if the search has no sizes to draw."""
        if not hasattr(self, "n_leaves_") or self.n_leaves_ is None:
            return None
        names = [key.removeprefix("mean_test_") for key in self.cv_results_ if "mean_test_" in key]
        name = self.refit if self.refit in names else names[0]
        if self.multimetric_:
            title = name
        else:
            title = self.scoring if isinstance(self.scoring, str) else "score"
        best = getattr(self, "best_estimator_", None)
        if self.scoring is None and best is not None:
            title = best._model.leaves.score_name
        return SearchSummary(
            score_name=title,
            settings=self.cv_results_["params"],
            n_leaves=self.n_leaves_,
            scores=self.cv_results_[f"mean_test_{name}"],
            n_folds=self.n_splits_,
            chosen=getattr(self, "best_index_", None),
            best_model=None if best is None else best._display(),
        )

    def _repr_html_inner(self) -> str:
        summary = self._summary()
        return super()._repr_html_inner() if summary is None else summary._repr_html_()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        summary = self._summary() if get_config()["display"] == "diagram" else None
        if summary is None:
            return super()._repr_mimebundle_(**options)
        return {"text/html": summary._repr_html_(), "text/plain": f"{self!r}\n{summary!r}"}


def _check_targets(X: Any, y: Any) -> None:
    """Raise the error that a fit would for a gap in y, before a splitter fails on it obscurely."""
    table = as_table(X)
    for column in split_outputs(y):
        complete_column(column, table)


def _metrics_of(scoring: Any, parameters: Mapping[str, Any]) -> dict[str | None, str | None]:
    """Return `Scoring.metrics` for a search's `scoring`, whose scorer is given some parameters."""
    metrics: dict[str | None, str | None]
    if scoring is None or isinstance(scoring, str):
        metrics = {None: scoring}
    elif callable(scoring) or (parameters and get_config()["enable_metadata_routing"]):
        return {}  # with routing, each of several scorers may get other parameters
    elif isinstance(scoring, Mapping):
        metrics = dict(scoring)
    else:
        metrics = {name: name for name in scoring}
    are_known = all(
        (key is None or isinstance(key, str)) and key in METRICS for key in metrics.values()
    )
    return metrics if are_known and parameters.keys() <= {"sample_weight"} else {}
