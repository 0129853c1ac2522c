"""Would I get the same model again? Refitting on perturbed data, to find out."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from treejit.data.dataset import relative
from treejit.data.messages import OneWarning, TreejitWarning, count
from treejit.data.table import Table
from treejit.data.targets import as_column, read_weights
from treejit.display.stability import Stability
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import ALLOWED, NONE, checked, draw_seed, one_of, real, whole
from treejit.explain import recurrence
from treejit.kernels.layout import Floats
from treejit.training.progress import Progress

#: Each perturbation's usual `amount`.
_AMOUNTS = {"bootstrap": 1.0, "subsample": 0.2, "noise": 0.1, "labels": 0.05}
_MOST_RANKED = 10


def stability(
    model: Any,
    X: Any,
    y: Any,
    *,
    perturb: str = "bootstrap",
    n_repeats: int = 50,
    random_state: Any = None,
    amount: float | None = None,
    sample_weight: Any = None,
) -> Stability:
    """Refit a model on perturbed data, and report what stays the same.

    Parameters
    ----------
    model : a treejit estimator, which is never changed
        If it is not fitted, a copy is fitted on `X` and `y`.
    perturb : {"bootstrap", "subsample", "noise", "labels"}
        Redraw the rows with replacement; drop a share of them (0.2); add normal noise to numeric
        columns (0.1 standard deviations); or shuffle the targets of a share of the rows (0.05).
    amount : float, optional
        In place of the number in brackets.
    sample_weight : one non-negative weight for each row, optional
        For the refits, and for the measures in the summary.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> report = tj.stability(tj.DecisionTreeClassifier(max_depth=2), X, y, random_state=0)
    >>> report.splits.loc[0, "feature"]
    'flipper_length_mm'
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"stability needs a treejit estimator, not a {type(model).__name__}.")
    perturb = checked("perturb", perturb, [one_of(*_AMOUNTS)])
    n_repeats = checked("n_repeats", n_repeats, [whole(2)])
    amount = checked("amount", amount, [real() if perturb == "noise" else real(1), NONE])
    amount = _AMOUNTS[perturb] if amount is None else amount
    seed = draw_seed(checked("random_state", random_state, ALLOWED["random_state"]))
    rng, table = np.random.default_rng(seed), Table(X)
    weights = read_weights(sample_weight, table)
    with OneWarning():
        if not model.__sklearn_is_fitted__():
            model = _copy(model, rng).fit(X, y, weights)
        comparison = _Comparison(model, table, relative(weights, table.n_rows))
    labels = as_column(y, "y", table)
    positions = model._model.schema.locate(table, "the model", [])
    if positions != list(range(table.n_columns)):  # refits must see just the model's columns
        table = Table(pd.concat(map(table.column, positions), axis=1))
    with warnings.catch_warnings(), Progress(model.get_params()["verbose"], n_repeats) as bar:
        warnings.simplefilter("ignore", TreejitWarning)  # the model's own fit has given them
        for _ in range(n_repeats):
            data = _perturbed(perturb, amount, table, labels, weights, rng)
            comparison.add(_copy(model, rng).fit(*data))
            bar.advance(1.0)
    return comparison.report(f"{count(n_repeats, 'refit')} ({perturb})")


def _copy(model: Any, rng: np.random.Generator) -> Any:
    seed = {"random_state": int(rng.integers(2**32))} if "random_state" in vars(model) else {}
    return clone(model).set_params(verbose=0, **seed)


def _perturbed(
    how: str, amount: float, table: Table, y: pd.Series, weights: Any, rng: np.random.Generator
) -> tuple[Any, Any, Any]:
    """Rows are redrawn through their weights, so every refit knows the same levels and classes."""
    n_rows, shares = table.n_rows, relative(weights, table.n_rows)
    rows = np.flatnonzero(shares)  # a row without weight is no row
    chosen = rng.permutation(rows)[: round(min(amount, 1.0) * len(rows))]
    if how == "labels":
        order = np.arange(n_rows)
        order[chosen] = rng.permutation(chosen)
        return table, y.take(order).array, weights
    if how == "noise":
        return _with_noise(table, amount, shares, rng), y.array, weights
    counts = np.bincount(rows[rng.integers(len(rows), size=len(rows))], minlength=n_rows)
    if how == "subsample":
        counts = np.ones(n_rows)
        counts[chosen[: len(rows) - 1]] = 0.0
    return table, y.array, counts if weights is None else counts * weights


def _with_noise(table: Table, amount: float, weights: Floats, rng: np.random.Generator) -> Any:
    if table.sparse is not None:
        raise ValueError("perturb='noise' would make a sparse X dense. Choose another way.")
    columns = [table.column(position) for position in range(table.n_columns)]
    for position, column in enumerate(columns):
        if column.dtype.kind in "iuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
            is_used, spread = np.isfinite(values) & (weights > 0.0), 0.0
            if is_used.any():
                spread = float(np.cov(values[is_used], aweights=weights[is_used], ddof=0)) ** 0.5
            noise = rng.normal(0.0, amount * spread, len(values))
            columns[position] = pd.Series(values + noise, column.index, name=column.name)
    return pd.concat(columns, axis=1)


class _Comparison:
    """What each refit has in common with the model, on the unperturbed rows."""

    def __init__(self, model: Any, table: Table, weights: Floats) -> None:
        self.model, self.table, self.is_tree = model, table, hasattr(model, "rules")
        self.rows = np.flatnonzero(weights)
        self.weights, answers = weights[self.rows], model._answers(model._read(table))
        self.best = answers.argmax(axis=1)
        self.cells = np.arange(table.n_rows), model._model.target.focus(self.best)
        self.own = answers[self.cells]
        #: The answers by which rows are ranked: of several classes, the commonest.
        self.ranked = np.argsort(-(weights @ answers), kind="stable")[:_MOST_RANKED]
        if answers.shape[1] <= 2:
            self.ranked = np.ravel(self.cells[1])[:1]
        self.rankings = answers[np.ix_(self.rows, self.ranked)]
        self.leaves: Any = model.apply(table)[self.rows] if self.is_tree else None
        self.refits: list[dict[str, Any]] = []
        self.measures: list[dict[str, float]] = []

    def _answers_of(self, refit: Any) -> Floats:
        """A refit's answers, by the model's classes: these rows may lack some, or have others."""
        answers, target = refit._answers(refit._read(self.table)), self.model._model.target
        if not target.n_classes:
            return answers
        places = pd.Index(refit._model.target.labels).get_indexer(target.labels)
        return np.where(places < 0, 0.0, answers[:, places])

    def _mean(self, by_row: Any) -> float:
        return float(np.average(by_row[self.rows], weights=self.weights))

    def add(self, refit: Any) -> None:
        answers, measures = self._answers_of(refit), dict[str, Any]()
        found = {"numbers": answers[self.cells], "importances": refit.feature_importances_}
        found["agrees"] = answers.argmax(1) == self.best
        if refit._model.n_classes:
            measures["label agreement"] = self._mean(found["agrees"])
        measures["mean change of prediction"] = self._mean(np.abs(self.own - found["numbers"]))
        rankings = answers[np.ix_(self.rows, self.ranked)]
        measures |= recurrence.compare_rankings(self.rankings, rankings, self.weights)
        if self.is_tree:
            tree, other = self.model.tree_, refit.tree_
            leaves = refit.apply(self.table)[self.rows]
            matches = recurrence.counterparts(tree, self.leaves, other, leaves, self.weights)
            found["features"], found["thresholds"] = matches
            if tree.n_leaves > 1:
                recurs = matches[0] == tree.feature[tree.inner]
                measures["splits that recur, by rows"] = np.average(
                    recurs, 0, tree.weight[tree.inner]
                )
            measures["leaves"] = other.n_leaves
        self.refits.append(found)
        self.measures.append(measures)

    def report(self, method: str) -> Stability:
        model, each = self.model._model, {k: [r[k] for r in self.refits] for k in self.refits[0]}
        shares = np.array(each["importances"])
        features = pd.DataFrame(
            {
                "used": (shares > 0.0).mean(axis=0),
                "importance": self.model.feature_importances_,
                "mean": shares.mean(axis=0),
                "std": shares.std(axis=0),
            },
            pd.Index(model.schema.names, name="feature", tupleize_cols=False),
        ).sort_values("mean", ascending=False, kind="stable")
        splits = pd.DataFrame()
        if self.is_tree:
            matches = np.array(each["features"]), np.array(each["thresholds"])
            splits = recurrence.splits_table(model, *matches)
        rows = recurrence.rows_table(self.own, np.array(each["numbers"]), self.table.index)
        if model.n_classes:
            rows["agreement"] = np.mean(each["agrees"], axis=0)
        measures = pd.DataFrame(self.measures)
        ends = {"low": measures.quantile(0.05), "high": measures.quantile(0.95)}
        summary = pd.DataFrame({"mean": measures.mean(), **ends})
        return Stability(summary, features, splits, rows, model, method)
