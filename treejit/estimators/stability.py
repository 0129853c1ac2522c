"""Would I get the same model again? Refitting on perturbed data, to find out."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from treejit._docstrings import HELD_OUT_ROWS, documented
from treejit.data import Table
from treejit.data.messages import OneWarning, TreejitWarning, count, warn
from treejit.data.row_values import as_column
from treejit.data.targets import output_columns
from treejit.data.weights import read_weights
from treejit.display.stability import Stability
from treejit.display.tables import WholeFrame
from treejit.engine import Progress
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import ALLOWED, NONE, checked, draw_seed, one_of, real, whole
from treejit.explain.perturbations import TrainingRows, perturbed
from treejit.explain.recurrence import Comparison

#: Each perturbation's usual `amount`.
_AMOUNTS = {"bootstrap": 1.0, "subsample": 0.2, "noise": 0.1, "labels": 0.05}
_EDITED = (
    "This tree was edited or pruned, but refits start afresh from its parameters. So the report "
    "shows what fit would find, and not how stable this tree is. Judge that on held-out rows."
)


@documented(HELD_OUT_ROWS)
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
    model : estimator
        A treejit model, which is never changed. If it is not fitted, a copy is fitted on the rows.
    X : table
        The training rows.
    perturb : {"bootstrap", "subsample", "noise", "labels"}
        Redraw the rows with replacement; drop a share of them (0.2); add normal noise to numeric
        columns (0.1 standard deviations); or shuffle the targets of a share of the rows (0.05).
    n_repeats : int
        The number of refits.
    random_state : int, RandomState or None
        The seed for the perturbations, and for the refits.
    amount : float
        In place of the number in brackets under `perturb`. The bootstrap has none.
    sample_weight : array-like
        One non-negative weight for each row, for the refits and for the measures in the summary.

    Returns
    -------
    Stability
        Tables of what recurs. In a notebook it draws the tree, with each split's stability on it.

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
    rng = np.random.default_rng(seed)
    table = Table(X)
    weights = read_weights(sample_weight, table)
    with OneWarning():
        if not model.__sklearn_is_fitted__():
            model = _copy(model, rng).fit(X, y, sample_weight)
        _ = model._model.target  # which refuses several
        if "is_edited" in model._model.fit_info:
            warn([_EDITED])
        outcomes = model._read_outcomes(table, y, sample_weight)
        comparison = Comparison(model, table, outcomes.relative_weights)
    columns = [as_column(x, "y", table) for x in output_columns(model._model.targets, y)]
    labels = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
    labels = labels.set_axis(table.index if table.index is not None else labels.index)
    positions = model._model.schema.locate(table, "the model", [])
    if positions != list(range(table.n_columns)):  # refits must see just the model's columns
        table = Table(pd.concat(map(table.column, positions), axis=1))
    is_number = [x.kind in ("number", "integer") for x in model._model.schema.features]
    with warnings.catch_warnings(), Progress(model.get_params()["verbose"], n_repeats) as bar:
        warnings.simplefilter("ignore", TreejitWarning)  # the model's own fit has given them
        for _ in range(n_repeats):
            sample = TrainingRows(table, labels, weights, outcomes.units)
            rows, own, counts = perturbed(perturb, amount, sample, is_number, rng)
            comparison.add(_copy(model, rng).fit(rows, own.squeeze(axis=1), counts))
            bar.advance(1.0)
    method = f"{count(n_repeats, 'refit')} ({perturb})"
    summary, features, splits, rows = map(WholeFrame, comparison.tables())
    return Stability(summary, features, splits, rows, model._model, method)


def _copy(model: Any, rng: np.random.Generator) -> Any:
    seed = {"random_state": int(rng.integers(2**32))} if "random_state" in vars(model) else {}
    return clone(model).set_params(verbose=0, **seed)
