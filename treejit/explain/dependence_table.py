"""The table of partial dependence: the values that are tried, and the predictions at each."""

import numpy as np
import pandas as pd

from treejit._jit import Floats, Threads
from treejit.data import Matrix, Table
from treejit.data.messages import quote
from treejit.explain.dependence import Curves, by_descending, by_predicting
from treejit.explain.grids import grid_rows
from treejit.model import Model
from treejit.model.raw_predictions import raw_predictions

_RESULT_COLUMNS = "prediction", "prediction_low", "prediction_high"


def dependence_table(
    model: Model,
    table: Table,
    matrix: Matrix,
    weights: Floats,
    positions: list[int],
    n_points: int,
    threads: Threads,
) -> pd.DataFrame | None:
    """A line for each point of a grid over some columns; None if a column has no known value.

    The grid's values are those of some rows of the table, so they keep the user's own types.
    """
    schema = model.schema
    names = [schema.names[position] for position in positions]
    for name in names:
        if name in _RESULT_COLUMNS:
            raise ValueError(f"The result has a column {quote(name)} of its own. Rename yours.")
    places = schema.locate(table, "the model", [])
    columns = [table.column(places[position]) for position in positions]
    coded_columns = matrix.take(None, positions)

    rows_by_axis = []
    for position, column, coded in zip(positions, columns, coded_columns, strict=True):
        rows_by_axis.append(grid_rows(schema, position, column, coded, weights, n_points))
    if not all(map(len, rows_by_axis)):
        return None
    grid: dict[int, Floats] = {}
    lines = {}
    for axis, mesh in enumerate(np.meshgrid(*rows_by_axis, indexing="ij")):
        rows = mesh.ravel()
        features = schema.features_of(positions[axis])
        grid.update(zip(features, matrix.take(rows, features), strict=True))
        lines[names[axis]] = _cells(columns[axis].iloc[rows], coded_columns[axis][rows])

    curves = _curves(model, matrix, weights, grid, threads)
    low, high = np.quantile(curves.sampled, [0.1, 0.9], axis=0)
    return pd.DataFrame(lines | dict(zip(_RESULT_COLUMNS, (curves.mean, low, high), strict=True)))


def _cells(column: pd.Series, values: Floats) -> pd.Series:
    """Return a grid's cells, with a gap in place of any other text that was read as missing."""
    cells = column.reset_index(drop=True)
    is_stray = np.isnan(values) & cells.notna()
    return cells.mask(is_stray) if is_stray.any() else cells


def _curves(
    model: Model, matrix: Matrix, weights: Floats, grid: dict[int, Floats], threads: Threads
) -> Curves:
    if model.gates is None and model.fraction is None:  # the prediction is a sum over the trees
        with threads.pool(matrix.n_rows * len(model.trees)) as pool:
            return by_descending(model, matrix, weights, grid, pool)

    def predict(rows: Matrix) -> Floats:
        return raw_predictions(model, rows, threads)[:, model.ranking_column]

    return by_predicting(predict, matrix, weights, grid)
