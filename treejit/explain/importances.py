"""Permutation importance: what a model loses when one column is shuffled."""

from collections.abc import Callable

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Matrix, relative


def permutation_falls(
    answer: Callable[[Matrix], Floats], data: Dataset, n_repeats: int, seed: int
) -> Floats:
    """The fall in R², shaped (features, repeats). Classes count as one 0/1 target each."""
    truth, weights, matrix = data.truth, data.relative_weights, data.matrix
    unit = np.abs(truth).max() or 1.0  # keeps the squares finite

    def loss(answers: Floats) -> float:
        return float(weights @ (((answers - truth) / unit) ** 2).sum(axis=1))

    given = data.weights if data.observed_weights is None else data.observed_weights
    rows, donors = _resampled(relative(given, matrix.n_rows))
    rng, falls = np.random.default_rng(seed), np.empty((len(matrix.columns), n_repeats))
    before, sources = loss(answer(data.matrix)), np.arange(matrix.n_rows)
    for feature, repeat in np.ndindex(falls.shape):
        sources[rows] = donors[rng.permutation(len(rows))]
        shuffled = matrix.take(sources, [feature])[0]
        falls[feature, repeat] = loss(answer(matrix.replaced(feature, shuffled))) - before
    return falls / (loss(np.average(truth, 0, weights)) or weights.sum())


def _resampled(weights: Floats) -> tuple[Ints, Ints]:
    """The rows that have weight; and as many again, each as often as its weight makes it due.

    So a shuffled column keeps its weighted distribution. With even weights the two are the same.
    """
    rows = np.flatnonzero(weights)
    edges = weights[rows].cumsum()
    return rows, rows[np.searchsorted(edges, (np.arange(len(rows)) + 0.5) * edges[-1] / len(rows))]
