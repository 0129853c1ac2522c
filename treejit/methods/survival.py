"""The survival curves that a tree or a forest predicts for some rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from treejit._jit import Floats, Threads
from treejit.data import Matrix
from treejit.methods.forest.neighbours import for_each_block, neighbours_of
from treejit.model import Model
from treejit.model.raw_predictions import row_leaves
from treejit.model.survival.curves import SurvivalCurves

#: The weight of all the training rows among a row's neighbours. They count only from the time at
#: which no true neighbour is left, and then keep the curve falling at the table's own rate.
_TABLE_WEIGHT = 2.0**-70


def predict_curves(
    model: Model, matrix: Matrix, times: Floats, is_forest: bool, threads: Threads
) -> tuple[Floats, Floats]:
    """Return each row's chance of lasting past each of some times, and its median time."""
    if is_forest:
        survival, medians = _curves_of_neighbours(model, matrix, times, threads)
    else:
        leaves, places = np.unique(row_leaves(model, matrix, threads), return_inverse=True)
        curves = model.survival.curves_at(leaves, times)
        survival = curves.survival[places]
        medians = curves.medians[places]
    survival[:, times > model.survival.last_time] = np.nan
    return survival, medians


def _curves_of_neighbours(
    model: Model, matrix: Matrix, times: Floats, threads: Threads
) -> tuple[Floats, Floats]:
    """Return the results of one Kaplan-Meier curve for each row, of its pooled neighbours.

    A mean of the leaves' own curves would be wrong, since a small leaf's curve ends early.
    """
    neighbours = neighbours_of(model)
    table_weights = _TABLE_WEIGHT * neighbours.overall_shares
    survival = np.empty((matrix.n_rows, len(times)))
    medians = np.empty(matrix.n_rows)

    codes = np.flatnonzero(table_weights)  # every code that any row has

    def find_curves(rows: slice, shares: Any) -> None:
        weights = shares.toarray().take(codes, axis=1) + table_weights[codes]
        starts = np.arange(0, weights.size + 1, len(codes), dtype=np.int64)
        by_code = csr_matrix((weights.ravel(), np.tile(codes, len(weights)), starts), shares.shape)
        survival[rows], _, medians[rows] = SurvivalCurves.of(by_code, neighbours.distinct, times)

    row_cells = 8 * len(table_weights) + 4 * len(times)
    with threads.pool(matrix.n_rows * len(model.trees) * 16) as pool:
        for_each_block(model, matrix, row_cells, find_curves, pool)
    return survival, medians
