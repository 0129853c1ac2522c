"""Permutation importance: what a model loses when one column is shuffled."""

from collections.abc import Callable

import numpy as np

from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.kernels.layout import Floats


def permutation_falls(
    answer: Callable[[Matrix], Floats], data: Dataset, n_repeats: int, seed: int
) -> Floats:
    """The fall in R², shaped (features, repeats). Classes count as one 0/1 target each."""
    truth, weights, matrix = data.truth, data.relative_weights, data.matrix
    unit = np.abs(truth).max() or 1.0  # keeps the squares finite

    def loss(answers: Floats) -> float:
        return float(weights @ (((answers - truth) / unit) ** 2).sum(axis=1))

    rng, falls = np.random.default_rng(seed), np.empty((len(matrix.columns), n_repeats))
    before = loss(answer(data.matrix))
    for feature, repeat in np.ndindex(falls.shape):
        shuffled = matrix.take(rng.permutation(len(truth)), [feature])[0]
        falls[feature, repeat] = loss(answer(matrix.replaced(feature, shuffled))) - before
    return falls / (loss(np.average(truth, 0, weights)) or weights.sum())
