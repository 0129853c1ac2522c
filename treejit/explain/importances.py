"""How much each column matters: by the impurity that its splits remove, or by permutation.

Permutation importance is what a model loses when one column is shuffled. All the features of the
column, such as a date and its weekday, are shuffled together.
"""

from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Ints, Threads
from treejit.data import Dataset, Matrix, relative
from treejit.data.dataset import systematic_sample
from treejit.methods.forest.draws import NO_DRAWS
from treejit.methods.forest.out_of_bag import left_out_rows
from treejit.model import Model, apply
from treejit.model.leaves.losses import ImportanceLoss
from treejit.model.prediction import mean_votes
from treejit.model.raw_predictions import raw_predictions
from treejit.model.sampler import GroupSampler

_NOT_TRAINING_ROWS = (
    "oob=True needs the training table, with its rows in the same order, and with the y and any "
    "sample_weight of the fit."
)


class _Rises(NamedTuple):
    """What shuffling does to a summed loss."""

    rises: Floats  # shaped (columns, repeats)
    baseline: float  # which the rises are to be divided by


def impurity_importances(model: Model) -> Floats:
    """Each column's share of the impurity that the splits or the gates remove."""
    n_features = len(model.schema.features)
    if model.gates is None:
        totals = np.sum([tree.importances(n_features) for tree in model.trees], axis=0)
    else:
        totals = model.tree.gains @ model.gates.shares(n_features)
    by_column = np.bincount(model.schema.column_of, totals).astype(np.float64)
    return by_column / by_column.sum() if by_column.any() else by_column


def permutation_importances(
    model: Model, data: Dataset, n_repeats: int, seed: int, threads: Threads
) -> Floats:
    """The importance of each column in each shuffle, shaped (columns, repeats)."""
    loss = model.leaves.importance_loss(data)
    rises, baseline = _rises_in_loss(model, loss, data, n_repeats, seed, threads)
    return rises / (baseline or data.relative_weights.sum())


def out_of_bag_importances(
    model: Model, data: Dataset, n_repeats: int, seed: int, threads: Threads
) -> Floats:
    """Permutation importance pooled over a forest's trees, each on the rows that it left out."""
    samplers = model.forest.samplers
    if samplers is None or not all(sampler.is_bootstrap for sampler in samplers):
        raise ValueError(f"oob=True needs a fit with bootstrap=True, and its draws. {NO_DRAWS}")
    loss = model.leaves.importance_loss(data)
    by_tree = []
    for number, is_left_out in enumerate(left_out_rows(model, data.matrix.n_rows, "oob=True")):
        member = model.with_tree(model.trees[number])
        if number == 0:  # by now the number of rows has been checked
            grown_on = as_drawn_from(model, data)
            if grown_on is None:
                raise ValueError(_NOT_TRAINING_ROWS)
            data = grown_on
        left_out = replace(data, weights=np.where(is_left_out, data.relative_weights, 0.0))
        if data.observed_weights is not None:
            observed_weights = np.where(is_left_out, data.observed_weights, 0.0)
            left_out = replace(left_out, observed_weights=observed_weights)
        if np.any(left_out.weights):
            by_tree.append(
                _rises_in_loss(member, loss, left_out, n_repeats, seed + number, threads)
            )
    if not by_tree:
        raise ValueError("No row was left out of any tree, so there is nothing to shuffle.")
    rises = np.sum([tree.rises for tree in by_tree], axis=0)
    baseline = sum(tree.baseline for tree in by_tree)
    return rises / (baseline or len(by_tree) * data.relative_weights.sum())


def as_drawn_from(model: Model, data: Dataset) -> Dataset | None:
    """A forest's training rows as its trees drew from them; None if the rows are others.

    The forest must have its draws, from so many rows. In the result, no row's scores of levels
    follow from the row's own target.
    """
    assert model.forest.samplers
    sampler = model.forest.samplers[0]
    if not set(model.schema.scored).isdisjoint(model.used_features):
        if data.cross_fitting is None:
            return None
        if isinstance(sampler, GroupSampler):
            data = replace(data, cross_fitting=replace(data.cross_fitting, groups=sampler.groups))
        data = data.for_growth()
    is_drawn = ~sampler.left_out_by(sampler.draw(0))
    drawn_leaves = apply(model.trees[0], data.matrix, None, SERIAL)[is_drawn]
    return data if model.trees[0].is_filled_by(drawn_leaves) else None


def skill_on(model: Model, data: Dataset, threads: Threads) -> float:
    """The share of the loss of the rows' mean outcome that a model of y removes."""
    loss = model.leaves.importance_loss(data)
    weights = data.relative_weights
    mean_outcome = _mean_outcome(data)
    total = 0.0
    baseline = 0.0
    for rows, block in model.leaves.row_blocks(data.matrix):
        outcomes = loss.outcomes(rows)
        total += loss.total(raw_predictions(model, block, threads), outcomes, weights[rows])
        baseline += loss.baseline(outcomes, weights[rows], mean_outcome)
    return 1.0 - total / baseline if baseline else 1.0


def _rises_in_loss(
    model: Model, loss: ImportanceLoss, data: Dataset, n_repeats: int, seed: int, threads: Threads
) -> _Rises:
    """Shuffle each column in turn, for one block of the rows at a time."""
    matrix = data.matrix
    all_weights = data.relative_weights
    receivers, donors = _receivers_and_donors(relative(data.own_weights, matrix.n_rows))
    sources = np.arange(matrix.n_rows, dtype=np.int64)  # the row from which each takes its value
    mean_outcome = _mean_outcome(data)
    trees_by_column = _trees_by_column(model)
    rises = np.zeros((len(trees_by_column), n_repeats))
    baseline = 0.0

    def votes(block: Matrix, tree_numbers: list[int] | None) -> Floats:
        """Some trees' part of the raw predictions; with None, the whole."""
        if tree_numbers is None:
            return raw_predictions(model, block, threads)
        return mean_votes(model, block, SERIAL, tree_numbers)

    for rows, block in model.leaves.row_blocks(matrix):
        outcomes = loss.outcomes(rows)
        weights = all_weights[rows]
        unshuffled = votes(block, None)
        unshuffled_loss = loss.total(unshuffled, outcomes, weights)
        baseline += loss.baseline(outcomes, weights, mean_outcome)
        rng = np.random.default_rng(seed)  # so that every block sees the same shuffles
        for column, users in enumerate(trees_by_column):
            features = model.schema.features_of(column)
            # A forest's other trees vote as they did, so if few use the column, only those are run.
            are_few = 0 < 2 * len(users) <= len(model.trees)
            affected = users if are_few and model.fraction is None else None
            old_votes = unshuffled if affected is None else votes(block, affected)
            for repeat in range(n_repeats):
                order = rng.permutation(len(donors))  # always, so that a seed keeps its meaning
                if not users:
                    continue
                sources[receivers] = donors[order]
                donated = matrix.take(sources[rows], features)
                with ExitStack() as swaps:
                    for feature, values in zip(features, donated, strict=True):
                        swaps.enter_context(block.swapped(feature, values))
                    shuffled = unshuffled + (votes(block, affected) - old_votes)
                rises[column, repeat] += loss.total(shuffled, outcomes, weights) - unshuffled_loss
    return _Rises(rises, baseline)


def _trees_by_column(model: Model) -> list[list[int]]:
    """For each column, the numbers of the trees that read the column."""
    users: list[list[int]] = [[] for _ in range(model.schema.n_columns)]
    for number, tree in enumerate(model.trees):
        used_features = tree.used_features if model.gates is None else model.used_features
        for column in model.schema.columns_of(used_features):
            users[column].append(number)
    return users


def _mean_outcome(data: Dataset) -> Floats:
    """The weighted mean of each target, or the weighted share of each class."""
    weights = data.relative_weights
    if not data.n_classes:
        return np.average(data.outputs, 0, weights)
    class_weights = []
    for labels in data.outputs.T:
        # A class that the model lacks has the code -1, and is dropped.
        class_weights.append(
            np.bincount(labels.astype(np.intp) + 1, weights, data.n_classes + 1)[1:]
        )
    return np.concatenate(class_weights) / weights.sum()


def _receivers_and_donors(weights: Floats) -> tuple[Ints, Ints]:
    """The rows that have weight; and as many again, each as often as its weight makes it due.

    So a shuffled column keeps its weighted distribution. With even weights the two are the same.
    """
    rows = np.flatnonzero(weights)
    return rows, systematic_sample(weights, len(rows))
