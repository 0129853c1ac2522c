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
    targets, weights, features = (
        data.targets,
        data.relative_weights,
        range(len(data.matrix.columns)),
    )
    truth = targets[:, None] == np.arange(data.n_classes) if data.n_classes else targets[:, None]
    unit = np.abs(targets).max() or 1.0  # keeps the squares finite

    def loss(answers: Floats) -> float:
        return weights @ (((answers - truth) / unit) ** 2).sum(axis=1)

    rng, falls = np.random.default_rng(seed), np.empty((len(features), n_repeats))
    before = loss(answer(data.matrix))
    for feature, repeat in np.ndindex(falls.shape):
        shuffled = data.matrix.select(features)
        shuffled.put([feature], data.matrix.take(rng.permutation(len(targets)), [feature]).T)
        falls[feature, repeat] = loss(answer(shuffled)) - before
    return falls / (loss(np.average(truth, 0, weights)) or weights.sum())
