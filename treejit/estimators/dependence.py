"""How the prediction depends on one or two raw columns."""

from typing import Any

import numpy as np
import pandas as pd

from treejit._docstrings import NEW_ROWS, PLOT, documented
from treejit.data import as_table, relative
from treejit.data.feature import refuse_exposure
from treejit.data.messages import quote
from treejit.data.schema import find_columns
from treejit.display.dependence import draw_dependence
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import NONE, checked, whole
from treejit.explain.dependence import by_descending, by_predicting, grid_rows

_USUAL_POINTS = {1: 100, 2: 25}
_GRID = """
X : table
    The rows to average over, with the columns of the fit.
features : column name, or list of one or two
    The columns to vary.
n_points : int from 2 to 1,000
    The most values to try of each column: by default 100, or 25 each of two. They are values
    of `X`: all of them, or else quantiles, in which no one value takes more than a point; or the
    commonest levels. A gap is one more.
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
    event = fitted.event
    positions = find_columns(schema.names, features)
    if len(set(positions)) != len(positions) or len(positions) not in _USUAL_POINTS:
        raise ValueError(
            f"features must be one column or two different ones, not {quote(features)}."
        )
    n_points = (
        checked("n_points", n_points, [whole(2, 1_000), NONE]) or _USUAL_POINTS[len(positions)]
    )
    for position in positions:
        refuse_exposure(schema.features[position])
    weights = relative(model._read_weights(table, sample_weight), table.n_rows)
    matrix = model._read(table)
    located = schema.locate(table, "the model", [])
    values = matrix.take(None, positions)
    columns = [table.column(located[i]) for i in positions]
    each = zip(positions, columns, values, strict=True)
    tried = [
        grid_rows(schema.features[i], column, own, weights, n_points) for i, column, own in each
    ]
    if not all(map(len, tried)):
        raise ValueError(f"X holds no value of {quote(features)} that the model knows.")
    rows = [own.ravel() for own in np.meshgrid(*tried, indexing="ij")]
    grid = {i: own[at] for i, own, at in zip(positions, values, rows, strict=True)}
    if fitted.gates is None:
        with model._pool(matrix.n_rows * len(fitted.trees)) as pool:
            curves = by_descending(fitted, matrix, weights, grid, pool)
    else:
        curves = by_predicting(lambda x: model._answers(x)[:, event], matrix, weights, grid)
    low, high = np.quantile(curves.sampled, [0.1, 0.9], axis=0)
    found = {"prediction": curves.mean, "prediction_low": low, "prediction_high": high}
    names = [schema.names[i] for i in positions]
    if clashes := found.keys() & names:
        raise ValueError(
            f"The result has a column {quote(clashes.pop())} of its own. Rename yours."
        )
    raw = {
        x: own.iloc[at].reset_index(drop=True)
        for x, own, at in zip(names, columns, rows, strict=True)
    }
    return pd.DataFrame(raw | found)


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
    schema = model._model.schema if isinstance(model, Estimator) else None
    chosen = [schema.features[i] for i in find_columns(schema.names, features)] if schema else []
    if n_points is None and any(feature.kind == "category" for feature in chosen):
        n_points = 20
    table = dependence(model, X, features, n_points=n_points, sample_weight=sample_weight)
    return draw_dependence(model._model, chosen, table, ax)
