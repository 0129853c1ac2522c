"""Permutation importance: what a model loses when one column is shuffled."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from treejit._jit import SERIAL, Floats, Ints, ThreadPool
from treejit.data import Dataset, Matrix, relative
from treejit.data.dataset import systematic_sample
from treejit.methods.forest.bagging import NO_DRAWS, batches_of
from treejit.methods.forest.out_of_bag import draws_of
from treejit.model import Model, apply
from treejit.model.custom_criterion import CustomCriterion, row_losses, row_statistics
from treejit.model.prediction import mean_votes


def permutation_falls(
    model: Model,
    functions: CustomCriterion | None,
    answer: Callable[[Matrix], Floats],
    data: Dataset,
    n_repeats: int,
    seed: int,
) -> Floats:
    """The fall in R², shaped (features, repeats). Classes count as one 0/1 target each.

    Given a user's `functions`, it is the rise in their mean loss.
    """
    data = _with_statistics(functions, data)
    rises, baseline = _rises_in_loss(model, functions, answer, data, n_repeats, seed)
    return rises / (baseline or data.relative_weights.sum())


def _with_statistics(functions: CustomCriterion | None, data: Dataset) -> Dataset:
    """The rows with the statistics of a user's `functions` in place of their targets."""
    if functions is None:
        return data
    return replace(data, targets=row_statistics(functions, data.targets, data.weights))


def _rises_in_loss(
    model: Model,
    functions: CustomCriterion | None,
    answer: Callable[[Matrix], Floats],
    data: Dataset,
    n_repeats: int,
    seed: int,
) -> tuple[Floats, float]:
    """Those in the summed squared error, and that error for predicting the mean; or those in the
    user's summed loss, and the weight."""
    weights = data.relative_weights
    matrix = data.matrix
    unit = 1.0 if data.n_classes else np.abs(data.targets).max() or 1.0  # keeps the squares finite
    rows, donors = _resampled(relative(data.own_weights, matrix.n_rows))
    falls = np.zeros((len(matrix.columns), n_repeats))
    sources = np.arange(matrix.n_rows, dtype=np.int64)
    mean = _mean_truth(data)
    users = _trees_by_feature(model)
    baseline = 0.0

    def loss(answers: Floats, truth: Floats, part: slice) -> float:
        if functions:
            used = weights[part] > 0.0
            losses = row_losses(functions, truth[used], answers[used, 0], "importances(X, y)")
            return np.einsum("i,i", weights[part][used], losses)
        errors = (answers - truth) / unit
        return np.einsum("i,ij,ij", weights[part], errors, errors)

    for part, block in model.output.blocks(matrix):
        truth = Dataset(block, data.targets[part], None, data.n_classes).truth
        before = answer(block)
        rng = np.random.default_rng(seed)
        baseline += weights[part].sum() if functions else loss(mean, truth, part)
        usual = loss(before, truth, part)
        for feature, trees in enumerate(users):
            # A forest's other trees answer as they did.
            is_few = 0 < 2 * len(trees) <= len(model.trees)
            own = partial(mean_votes, model, pool=SERIAL, indices=trees) if is_few else answer
            usual_part = own(block) if is_few else before
            for repeat in range(n_repeats):
                order = rng.permutation(len(rows))  # in any case, so that a seed keeps its meaning
                if trees:
                    sources[rows] = donors[order]
                    with block.swapped(feature, matrix.take(sources[part], [feature])[0]):
                        after = before + (own(block) - usual_part)
                    falls[feature, repeat] += loss(after, truth, part) - usual
    return falls, baseline


def out_of_bag_falls(
    model: Model,
    functions: CustomCriterion | None,
    data: Dataset,
    n_repeats: int,
    seed: int,
    pool: ThreadPool,
) -> Floats:
    """The same, pooled over a forest's trees, each on the rows that it did not draw."""
    if "batches" not in model.fit_info or not all(x.n_draws for x in batches_of(model)):
        raise ValueError(f"oob=True needs a fit with bootstrap=True, and its draws. {NO_DRAWS}")
    data = _with_statistics(functions, data)
    n_rows = data.matrix.n_rows
    found = []
    for index, drawn in enumerate(draws_of(model, n_rows, "oob=True")):
        one = replace(model, trees=(model.trees[index],))
        is_out = np.bincount(drawn, minlength=n_rows) == 0
        if not index and not one.tree.is_filled_by(apply(one, data.matrix, None, pool)[~is_out]):
            raise ValueError("oob=True needs the training table, with its rows in the same order.")
        weights = data.relative_weights * is_out
        observed = data.observed_weights
        if weights.any():
            own = replace(
                data,
                weights=weights,
                observed_weights=None if observed is None else observed * is_out,
            )
            answer = partial(mean_votes, one, pool=pool)
            found.append(_rises_in_loss(one, functions, answer, own, n_repeats, seed + index))
    if not found:
        raise ValueError("No row was left out of any tree, so there is nothing to shuffle.")
    rises, baselines = zip(*found, strict=True)
    return np.sum(rises, axis=0) / (sum(baselines) or len(found) * data.relative_weights.sum())


def _trees_by_feature(model: Model) -> list[list[int]]:
    users: list[list[int]] = [[] for _ in model.schema.features]
    for index, tree in enumerate(model.trees):
        for feature in tree.used_features if model.gates is None else model.used_features:
            users[feature].append(index)
    return users


def _mean_truth(data: Dataset) -> Floats:
    weights = data.relative_weights
    if not data.n_classes:
        return np.average(data.outputs, 0, weights)
    sums = [
        np.bincount(y.astype(np.intp) + 1, weights, data.n_classes + 1)[1:] for y in data.outputs.T
    ]
    return np.concatenate(sums) / weights.sum()


def _resampled(weights: Floats) -> tuple[Ints, Ints]:
    """The rows that have weight; and as many again, each as often as its weight makes it due.

    So a shuffled column keeps its weighted distribution. With even weights the two are the same.
    """
    rows = np.flatnonzero(weights)
    return rows, systematic_sample(weights, len(rows))
