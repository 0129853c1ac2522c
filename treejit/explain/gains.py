"""Gains tables: how much of the outcome lies in the rows that a model ranks highest."""

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints, Threads
from treejit.data import Dataset
from treejit.model import Model
from treejit.model.raw_predictions import raw_predictions, row_leaves

_ROUNDING = 1e-12


def gains_by_leaf(model: Model, data: Dataset, threads: Threads) -> pd.DataFrame:
    """A line for each leaf. Equal predictions go by id, never by how these rows turned out."""
    tree = model.tree
    predictions = tree.value_of(tree.leaf_nodes, model.ranking_column)
    order = np.argsort(-predictions, kind="stable")
    line_by_node = np.empty(tree.node_count, np.int64)
    line_by_node[tree.leaf_nodes[order]] = np.arange(tree.n_leaves, dtype=np.int64)
    lines = line_by_node[row_leaves(model, data.matrix, threads)]
    index = pd.Index(tree.leaf_nodes[order], name="node")
    return _table(model, index, predictions[order], lines, data.targets, data.relative_weights)


def gains_by_band(model: Model, data: Dataset, n_bins: int, threads: Threads) -> pd.DataFrame:
    """A line for each band of the predictions."""
    predictions = np.empty(data.matrix.n_rows)
    for rows, block in model.leaves.row_blocks(data.matrix):
        predictions[rows] = raw_predictions(model, block, threads)[:, model.ranking_column]
    has_weight = data.relative_weights > 0.0
    predictions = predictions[has_weight]
    weights = data.relative_weights[has_weight]
    bands = bands_of(predictions, weights, n_bins)
    band_means = np.bincount(bands, weights * predictions) / np.bincount(bands, weights)
    index = pd.RangeIndex(1, len(band_means) + 1, name="band")
    return _table(model, index, band_means, bands, data.targets[has_weight], weights)


def bands_of(predictions: Floats, weights: Floats, n_bins: int) -> Ints:
    """Each row's band, from the highest predictions down. The bands have about equal weight.

    Rows that tie all go where the middle of them falls.
    """
    ranks = np.unique(-predictions, return_inverse=True)[1]
    tied_weights = np.bincount(ranks, weights)
    middles = (tied_weights.cumsum() - tied_weights / 2) / tied_weights.sum()
    bins = np.floor(middles * n_bins).clip(0, n_bins - 1)
    band_by_rank = np.unique(bins, return_inverse=True)[1]  # without the empty bins
    return band_by_rank[ranks]


@np.errstate(divide="ignore", invalid="ignore")  # a leaf without rows has no rate
def _table(
    model: Model, index: pd.Index, predictions: Floats, lines: Ints, y: Floats, weights: Floats
) -> pd.DataFrame:
    """The table, given each line's prediction and each row's line."""
    outcomes = model.leaves.outcomes(y, weights, model.ranking_column)
    n_rows = np.bincount(lines if weights.all() else lines[weights > 0.0], minlength=len(index))
    line_weights = np.bincount(lines, weights, len(index))
    line_totals = np.bincount(lines, weights * outcomes, len(index))
    weight_so_far = line_weights.cumsum()
    total_so_far = line_totals.cumsum()
    total = total_so_far[-1]
    if total <= _ROUNDING * np.abs(line_totals).sum():
        total = np.nan  # there can be no share of a total that is negative, or mere rounding
    averages = line_totals / line_weights
    columns = {
        "prediction": predictions,
        "n": n_rows.astype(np.int64),
        model.leaves.average_name: averages,
        "lift": averages / (total / weight_so_far[-1]),
        "cum_share": weight_so_far / weight_so_far[-1],
        "cum_capture": total_so_far / total,
    }
    return pd.DataFrame(columns, index)
