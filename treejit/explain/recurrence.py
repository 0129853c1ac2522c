"""Comparing a model with its refits: which splits come back, and how far predictions move."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.stats import rankdata

from treejit.kernels.layout import Floats, Ints
from treejit.model import words
from treejit.model.conditions import condition_into
from treejit.model.fitted import Model
from treejit.model.prediction import path_matrix
from treejit.model.tree import NO_FEATURE, Tree

#: Two nodes are counterparts if they share at least this much of the rows that reach either.
_LEAST_OVERLAP = 0.5
_INTERVAL = 0.05, 0.95


def counterparts(tree: Tree, leaves: Ints, other: Tree, other_leaves: Ints) -> tuple[Ints, Floats]:
    """For each split of `tree`: the feature and threshold of the node most like it in `other`."""
    shape = tree.node_count, other.node_count
    together = csr_matrix((np.ones(len(leaves)), (leaves, other_leaves)), shape)
    above, other_above = (path_matrix(t, np.arange(t.node_count)) for t in (tree, other))
    shared = (above.T.tocsr()[tree.inner] @ together @ other_above).tocoo()
    sizes = (above.T @ np.bincount(leaves, minlength=shape[0]))[tree.inner]
    other_sizes = other_above.T @ np.bincount(other_leaves, minlength=shape[1])
    overlap = shared.data / (sizes[shared.row] + other_sizes[shared.col] - shared.data)
    order = np.lexsort((-shared.col, overlap))
    order = order[overlap[order] >= _LEAST_OVERLAP]
    match = np.full(len(sizes), -1)
    match[shared.row[order]] = shared.col[order]  # the best comes last
    return np.where(match < 0, NO_FEATURE, other.feature[match]), other.threshold[match]


def splits_table(model: Model, features: Ints, thresholds: Floats) -> pd.DataFrame:
    """One line for each split, from `counterparts` shaped (repeats, splits)."""
    tree, names, lines = model.tree, model.schema.names, []
    for node, found, cuts in zip(tree.inner, features.T, thresholds.T, strict=True):
        own = tree.feature[node]
        cuts = cuts[(found == own) & np.isfinite(cuts)]
        interval = np.quantile(cuts, _INTERVAL, method="nearest") if len(cuts) else [np.nan] * 2
        others = Counter(found[(found != own) & (found >= 0)].tolist()).most_common(3)
        rivals = {names[feature]: n / len(found) for feature, n in others}
        condition = words.describe(condition_into(tree, model.schema, tree.left[node]))
        shares = np.mean(found == own), np.mean(found < 0)
        lines.append((names[own], condition, tree.n_rows[node], *shares, *interval, rivals))
    columns = ["feature", "condition", "n", "recurs", "absent", "low", "high", "rivals"]
    return pd.DataFrame(lines, pd.Index(tree.inner, name="node"), columns)


def rows_table(own: Floats, refits: Floats, index: Any) -> pd.DataFrame:
    """Each row's prediction, and its spread over refits shaped (repeats, rows)."""
    unit = np.abs(own).max() or 1.0  # keeps the squares finite
    low, high = np.quantile(refits, _INTERVAL, axis=0)
    spread = {"mean": refits.mean(axis=0), "std": (refits / unit).std(axis=0) * unit}
    return pd.DataFrame({"prediction": own, **spread, "low": low, "high": high}, index)


def compare_rankings(own: Floats, refit: Floats) -> dict[str, float]:
    """How alike two models rank the rows, on average over the columns of their answers."""
    ranks, others = (rankdata(x, axis=0) - (len(x) + 1) / 2 for x in (own, refit))
    scales = np.sqrt((ranks**2).sum(axis=0) * (others**2).sum(axis=0))
    correlations = (ranks * others).sum(axis=0)[scales > 0.0] / scales[scales > 0.0]
    top, other_top = (np.apply_along_axis(_top_tenth, 0, x) for x in (own, refit))
    return {
        "rank correlation": correlations.mean() if len(correlations) else np.nan,
        "overlap of the top tenth": np.minimum(top, other_top).sum() / top.sum(),
    }


def _top_tenth(values: Floats) -> Floats:
    """Each row's membership of the highest tenth. Rows that tie at its edge share what is left."""
    size = max(len(values) // 10, 1)
    edge = np.partition(values, -size)[-size]
    is_above, is_tied = values > edge, values == edge
    return is_above + is_tied * ((size - is_above.sum()) / is_tied.sum())
