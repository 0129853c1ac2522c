"""Would I get the same model again? Refitting on perturbed data, to find out."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from treejit._docstrings import HELD_OUT_ROWS, documented
from treejit.data import Table
from treejit.data.messages import CollectWarnings, TreejitWarning, count, warn
from treejit.data.parsing import NUMBER_FORMATS
from treejit.data.row_values import as_column
from treejit.data.targets import output_columns
from treejit.data.weights import read_weights
from treejit.display.stability import Stability
from treejit.display.tables import WholeFrame
from treejit.engine import Progress
from treejit.estimators.base import Estimator
from treejit.estimators.base_tree import BaseTree
from treejit.estimators.parameters import ALLOWED, NONE, checked, draw_seed, one_of, real, whole
from treejit.explain.perturbations import OriginalRows, perturbed
from treejit.explain.stability import Comparison
from treejit.model import Model
from treejit.model.rows import read_outcomes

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
    estimator = model
    perturb = checked("perturb", perturb, [one_of(*_AMOUNTS)])
    n_repeats = checked("n_repeats", n_repeats, [whole(2)])
    amount = checked("amount", amount, [real() if perturb == "noise" else real(1), NONE])
    amount = _AMOUNTS[perturb] if amount is None else amount
    seed = draw_seed(checked("random_state", random_state, ALLOWED["random_state"]))
    rng = np.random.default_rng(seed)
    table = Table(X)
    weights = read_weights(sample_weight, table)

    with CollectWarnings():
        if not estimator.__sklearn_is_fitted__():
            estimator = _reseeded_copy(estimator, rng).fit(X, y, sample_weight)
        fitted = estimator._model
        fitted.require_one_output()
        if fitted.origin.is_edited:
            warn([_EDITED])
        outcomes = read_outcomes(estimator._judged_model, table, y, sample_weight)
        table = _model_columns(fitted, table)
        is_one_tree = isinstance(estimator, BaseTree)
        comparison = Comparison(
            fitted, table, outcomes.relative_weights, is_one_tree, estimator._threads
        )

    sample = OriginalRows(table, _y_frame(fitted, table, y), weights, outcomes.units)
    is_number = [feature.kind in ("number", "integer") for feature in fitted.schema.features]
    with warnings.catch_warnings(), Progress(estimator.get_params()["verbose"], n_repeats) as bar:
        warnings.simplefilter("ignore", TreejitWarning)  # the model's own fit has given them
        for _ in range(n_repeats):
            new_X, new_y, new_weights = perturbed(perturb, amount, sample, is_number, rng)
            refit = _reseeded_copy(estimator, rng).fit(new_X, new_y.squeeze(axis=1), new_weights)
            comparison.add(refit._model)
            bar.advance(1.0)
    return Stability(
        WholeFrame(comparison.summary_table()),
        WholeFrame(comparison.features_table()),
        WholeFrame(comparison.splits_table()),
        WholeFrame(comparison.rows_table()),
        fitted,
        f"{count(n_repeats, 'refit')} ({perturb})",
    )


def _model_columns(model: Model, table: Table) -> Table:
    """A table with just the model's columns, in their order, which is all that refits may see.

    Text that the model reads as numbers becomes numbers, so that noise can be added to it.
    """
    schema = model.schema
    positions = schema.locate_columns(table, "the model", [])
    parsed = [i for i, main in enumerate(schema.features) if main.text_format in NUMBER_FORMATS]
    if not parsed and positions == list(range(table.n_columns)):
        return table
    columns = list(map(table.column, positions))
    for i in parsed:
        values = schema.features[i].read(columns[i], [])
        columns[i] = pd.Series(values, columns[i].index, name=columns[i].name)
    return Table(pd.concat(columns, axis=1))


def _y_frame(model: Model, table: Table, y: Any) -> pd.DataFrame:
    """The columns of y, with the table's row labels."""
    columns = [as_column(column, "y", table) for column in output_columns(model.targets, y)]
    frame = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
    return frame if table.index is None else frame.set_axis(table.index)


def _reseeded_copy(estimator: Estimator, rng: np.random.Generator) -> Any:
    """An unfitted copy that shows no progress bar, with a new seed if the estimator takes one."""
    copy = clone(estimator).set_params(verbose=0)
    if "random_state" in vars(estimator):
        copy.set_params(random_state=int(rng.integers(2**32)))
    return copy
