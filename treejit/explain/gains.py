"""Gains tables: how much of the outcome lies in the rows that a model ranks highest."""

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.model import Model

_ROUNDING = 1e-12


def gains_by_leaf(model: Model, leaves: Ints, targets: Floats, weights: Floats) -> pd.DataFrame:
    """A line for each leaf. Equal predictions go by id, never by how these rows turned out."""
    tree = model.tree
    predictions = tree.value_of(tree.leaf_nodes, model.event)
    order = np.argsort(-predictions, kind="stable")
    lines = np.empty(tree.node_count, np.int64)
    lines[tree.leaf_nodes[order]] = np.arange(tree.n_leaves, dtype=np.int64)
    index = pd.Index(tree.leaf_nodes[order], name="node")
    return _table(model, index, predictions[order], lines[leaves], targets, weights)


def gains_by_band(
    model: Model, predictions: Floats, targets: Floats, weights: Floats, n_bins: int
) -> pd.DataFrame:
    """A line for each band of the predictions."""
    has_weight = weights > 0.0
    predictions, targets, weights = (x[has_weight] for x in (predictions, targets, weights))
    bands = bands_of(predictions, weights, n_bins)
    means = np.bincount(bands, weights * predictions) / np.bincount(bands, weights)
    index = pd.RangeIndex(1, len(means) + 1, name="band")
    return _table(model, index, means, bands, targets, weights)


def bands_of(predictions: Floats, weights: Floats, n_bins: int) -> Ints:
    """Each row's band, from the highest predictions down. The bands have about equal weight.

    Rows that tie all go where the middle of them falls.
    """
    places = np.unique(-predictions, return_inverse=True)[1]
    tied = np.bincount(places, weights)
    middles = (tied.cumsum() - tied / 2) / tied.sum()
    bins = np.floor(middles * n_bins).clip(0, n_bins - 1)
    return np.unique(bins, return_inverse=True)[1][places]


@np.errstate(divide="ignore", invalid="ignore")  # a leaf without rows has no rate
def _table(
    model: Model,
    index: pd.Index,
    predictions: Floats,
    lines: Ints,
    targets: Floats,
    weights: Floats,
) -> pd.DataFrame:
    outcomes = targets == model.event if model.n_classes else targets
    sizes = np.bincount(lines if weights.all() else lines[weights > 0.0], minlength=len(index))
    masses, totals = (np.bincount(lines, x, len(index)) for x in (weights, weights * outcomes))
    so_far = masses.cumsum()
    caught = totals.cumsum()
    # Of a total that is negative, or mere rounding, there can be no share.
    total = caught[-1] if caught[-1] > _ROUNDING * np.abs(totals).sum() else np.nan
    columns = {
        "prediction": predictions,
        "n": sizes.astype(np.int64),
        "rate" if model.n_classes else "mean": totals / masses,
        "lift": totals / masses / (total / so_far[-1]),
        "cum_share": so_far / so_far[-1],
        "cum_capture": caught / total,
    }
    return pd.DataFrame(columns, index)
