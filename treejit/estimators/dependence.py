"""How the prediction depends on one or two raw columns."""

from typing import Any

import pandas as pd

from treejit._docstrings import NEW_ROWS, PLOT, documented
from treejit.data import as_table, relative
from treejit.data.feature import refuse_exposure
from treejit.data.messages import quote
from treejit.data.schema import find_columns
from treejit.display.dependence import draw_dependence
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import NONE, checked, whole
from treejit.explain.dependence_table import dependence_table
from treejit.model.rows import read_features, read_row_weights

_USUAL_POINTS = {1: 100, 2: 25}
_GRID = """
X : table
    The rows to average over, with the columns of the fit.
features : column name, or list of one or two
    The columns to vary.
n_points : int from 2 to 1,000
    The most values to try of each column: by default 100, or 25 each of two. They are values
    of `X`: all of them, or else quantiles, in which no one value takes more than a point; or the
    commonest levels. A gap is one more, and so is a level that the fit did not see.
"""


@documented(_GRID, NEW_ROWS, PLOT)
def dependence(
    model: Any,
    X: Any,
    features: Any,
    *,
    n_points: int | None = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Partial dependence: the mean prediction if every row had each value of one or two columns.

    Returns
    -------
    DataFrame
        A column for each feature, and `prediction`: the number, which with an `exposure_column` is
        the rate; or the probability of the event. `prediction_low` and `prediction_high` hold the
        middle 80% of the rows' own predictions, in a sample of 500.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(pos_label="Gentoo").fit(X, y)
    >>> tj.dependence(tree, X, "island")["island"].tolist()
    ['Biscoe', 'Dream', 'Torgersen']
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"dependence needs a treejit estimator, not a {type(model).__name__}.")
    fitted = model._model
    table = as_table(X)
    schema = fitted.schema
    _ = fitted.ranking_column  # which refuses a model that has none
    positions = find_columns(schema.column_names, features)
    if len(set(positions)) != len(positions) or len(positions) not in _USUAL_POINTS:
        raise ValueError(
            f"features must be one column or two different ones, not {quote(features)}."
        )
    n_points = checked("n_points", n_points, [whole(2, 1_000), NONE])
    if n_points is None:
        n_points = _USUAL_POINTS[len(positions)]
    for position in positions:
        refuse_exposure(schema.features[position])
    weights = relative(read_row_weights(fitted, table, sample_weight), table.n_rows)
    matrix = read_features(fitted, table, type(model).__name__)
    lines = dependence_table(fitted, table, matrix, weights, positions, n_points, model._threads)
    if lines is None:
        raise ValueError(f"X holds no value of {quote(features)} that the model knows.")
    return lines


@documented(_GRID, NEW_ROWS, PLOT)
def plot_dependence(
    model: Any,
    X: Any,
    features: Any,
    ax: Any = None,
    *,
    n_points: int | None = None,
    sample_weight: Any = None,
) -> Any:
    """Draw `dependence`: a line for numbers and times, bars for levels, and a map for two columns.

    By default, at most 20 levels of a category are drawn. A model of more than two classes needs
    a `pos_label`.

    Returns
    -------
    matplotlib.axes.Axes
        Missing values are drawn apart. A band or whisker holds the middle 80% of the rows.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(pos_label="Gentoo").fit(X, y)
    >>> tj.plot_dependence(tree, X, "flipper_length_mm").get_ylabel()
    'mean P(species = Gentoo)'
    """
    chosen = []
    if isinstance(model, Estimator):  # otherwise `dependence` raises the error
        schema = model._model.schema
        chosen = [schema.features[i] for i in find_columns(schema.column_names, features)]
    if n_points is None and any(feature.reading.splits_by_subset for feature in chosen):
        n_points = 20
    table = dependence(model, X, features, n_points=n_points, sample_weight=sample_weight)
    return draw_dependence(model._model, chosen, table, ax)
