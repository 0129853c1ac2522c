"""Permutation importance: what a model loses when one column is shuffled."""

from collections.abc import Callable

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Matrix, relative
from treejit.model import Model


def permutation_falls(
    model: Model, answer: Callable[[Matrix], Floats], data: Dataset, n_repeats: int, seed: int
) -> Floats:
    """The fall in R², shaped (features, repeats). Classes count as one 0/1 target each."""
    weights, matrix = data.relative_weights, data.matrix
    unit = 1.0 if data.n_classes else np.abs(data.targets).max() or 1.0  # keeps the squares finite

    def loss(answer: Callable[[Matrix], Floats], features: Matrix) -> float:
        total = 0.0
        for part, block in model.output.blocks(features):
            truth = Dataset(block, data.targets[part], None, data.n_classes).truth
            total += weights[part] @ (((answer(block) - truth) / unit) ** 2).sum(axis=1)
        return total

    given = data.weights if data.observed_weights is None else data.observed_weights
    rows, donors = _resampled(relative(given, matrix.n_rows))
    rng, falls = np.random.default_rng(seed), np.zeros((len(matrix.columns), n_repeats))
    before, sources, used = loss(answer, matrix), np.arange(matrix.n_rows), set(model.used_features)
    for feature, repeat in np.ndindex(falls.shape):
        order = rng.permutation(len(rows))  # drawn in any case, so that a seed keeps its meaning
        if feature in used:
            sources[rows] = donors[order]
            shuffled = matrix.take(sources, [feature])[0]
            falls[feature, repeat] = loss(answer, matrix.replaced(feature, shuffled)) - before
    mean = _mean_truth(data)
    return falls / (loss(lambda _: mean, matrix) or weights.sum())


def _mean_truth(data: Dataset) -> Floats:
    weights = data.relative_weights
    if not data.n_classes:
        return np.average(data.outputs, 0, weights)
    sums = [np.bincount(y.astype(int) + 1, weights, data.n_classes + 1)[1:] for y in data.outputs.T]
    return np.concatenate(sums) / weights.sum()


def _resampled(weights: Floats) -> tuple[Ints, Ints]:
    """The rows that have weight; and as many again, each as often as its weight makes it due.

    So a shuffled column keeps its weighted distribution. With even weights the two are the same.
    """
    rows = np.flatnonzero(weights)
    edges = weights[rows].cumsum()
    return rows, rows[np.searchsorted(edges, (np.arange(len(rows)) + 0.5) * edges[-1] / len(rows))]
