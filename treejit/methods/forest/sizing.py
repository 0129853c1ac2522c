"""Choosing a forest's `min_samples_split`, by the out-of-bag rows of a few *pilot* trees.

A node's random draws follow from its path. So the tree with a larger `min_samples_split` is the
top of the fully grown tree, and one pass over some fully grown pilots scores every *size*.

A row is out of bag for only about six pilots. The mean of so few votes is noisier than a forest's,
which would favour small trees. But the loss from that noise falls as one over the number of votes.
So the loss is measured for each half of the pilots, and for all, and extrapolated to a forest.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treejit._jit import Flags, Floats, Ints, kernel
from treejit._jit.arrays import times_power_of_two
from treejit.data import Dataset
from treejit.data.matrix import spread_rows
from treejit.methods.forest.size_runs import NodeVotes, PackedPilots, add_votes_by_size
from treejit.methods.pruning.node_losses import loss_exponent, weights_for
from treejit.model import Model, Tree
from treejit.model.leaves import Loss
from treejit.model.sampler import balanced

N_PILOTS = 16
FULLY_GROWN = 2  # as a `min_samples_split`
#: The size suits a forest of so many trees. It must not depend on `n_estimators`.
_USUAL_TREES = 100
#: A half's loss is measured this share of the way from the whole's mean, and scaled up as a square.
#: The half's own mean may be a rate near 0, whose deviance would overstate the noise. A loss that
#: jumps, as the cost of a decision does, is measured the whole way.
_SMOOTH_STEP = 0.5
_LEAST_LEAVES = 4  # a size is at most this fraction of a pilot's rows, so the trees still split
_MOST_JUDGED_ROWS = 65_536
_LEAST_JUDGED_ROWS = 2_048
_MOST_JUDGED_CELLS = 2**24  # of the judged rows' features, or of their votes
_VOTES_AT_A_TIME = 2**20
_N_MEANS = 3  # of a row's votes: that of all the pilots, and one towards that of each half


class JudgedRows(NamedTuple):
    """The training rows, or a sample of them, on which the sizes are compared."""

    data: Dataset
    is_left_out: Flags  # (pilots, rows)


def rows_to_judge(model: Model, n_rows: int) -> Ints:
    """Return the positions of the rows on which the sizes are compared."""
    n_votes = len(model.targets) * max(model.n_classes, 1) * n_rows.bit_length()
    affordable = _MOST_JUDGED_CELLS // max(len(model.schema.features), n_votes)
    return spread_rows(n_rows, min(max(affordable, _LEAST_JUDGED_ROWS), _MOST_JUDGED_ROWS))


def choose_size(
    model: Model, pilots: Sequence[Tree], rows: JudgedRows, balances_classes: bool
) -> int:
    """Return the power of two that has the least loss, as the `min_samples_split` of a forest.

    With `balances_classes`, each pilot gave its classes equal weight, and so does the loss.
    """
    model = model.with_trees(pilots, model.origin)
    loss = model.leaves.sizing_loss
    assert loss is not None
    most_rows = max(int(tree.n_rows[0]) for tree in pilots)
    n_sizes = (most_rows // _LEAST_LEAVES).bit_length() - 1
    if n_sizes < 2 or not len(rows.data.weighted_targets):
        return FULLY_GROWN
    weights = weights_for(loss, rows.data)
    if balances_classes and loss.uses_class_weight:
        has_weight = weights > 0.0
        weights[has_weight] = balanced(weights[has_weight], rows.data.outputs[has_weight])
    totals = _PilotVotes(model, loss, n_sizes, rows).total_losses(weights)
    return FULLY_GROWN << int(np.where(np.isnan(totals), np.inf, totals).argmin())


def cut_back(tree: Tree, size: int) -> Tree:
    """Return the tree that would have grown with a larger `min_samples_split`."""
    if size == FULLY_GROWN:
        return tree
    return tree.collapsed(tree.n_rows < size)


class _PilotVotes:
    """What the pilots, cut back to each size, say of the rows that they left out."""

    def __init__(self, model: Model, loss: Loss, n_sizes: int, rows: JudgedRows) -> None:
        self._model = model
        self._loss = loss
        self._n_sizes = n_sizes
        self._trees = loss.voting_trees(model.leaves)
        self._is_left_out = rows.is_left_out
        self._matrix = rows.data.matrix
        self._pilots = PackedPilots.of(model.trees, n_sizes)
        self._step = _SMOOTH_STEP if loss.is_continuous else 1.0
        # Numbers get units of a power of two, which keeps their losses finite.
        self._exponent = loss_exponent(loss, rows.data.weighted_targets)
        self._outcomes = np.ldexp(loss.outcomes(rows.data), -self._exponent)
        self._width = self._trees[0].n_outputs * self._trees[0].max_n_classes

    def total_losses(self, weights: Floats) -> Floats:
        """Return for each size the weighted sum of the losses that a whole forest would have."""
        counts = self._is_left_out.reshape(2, N_PILOTS // 2, -1).sum(axis=1, dtype=np.uint8)
        rows = np.flatnonzero(counts.all(axis=0) & (weights > 0.0))  # with votes from both halves
        block_rows = max(_VOTES_AT_A_TIME // (self._n_sizes * self._width), 16)
        totals = np.zeros(self._n_sizes)
        for start in range(0, len(rows), block_rows):
            block = rows[start : start + block_rows]
            own_counts = counts.take(block, axis=1).astype(np.float64)
            totals += self._total_losses_of(block, own_counts, weights.take(block))
        return totals

    def _total_losses_of(self, rows: Ints, counts: Floats, weights: Floats) -> Floats:
        """Do as `total_losses` does, for some rows that have `counts` votes from each half."""
        runs = self._pilots.runs_of(self._matrix, rows, self._is_left_out.take(rows, axis=1))
        has_many_classes = self._trees[0].leaf_classes is not None
        votes = self._votes_at(runs.end_nodes()) if has_many_classes else self._all_votes
        sums = np.zeros((self._n_sizes, 2, len(rows), self._width))
        add_votes_by_size(runs, votes, sums)

        factors = (_factors_of_losses(counts, self._step) * weights).ravel()
        outcomes = np.concatenate([self._outcomes[rows]] * _N_MEANS)
        counts_by_vote = counts.repeat(self._width, axis=1)
        means = np.empty((_N_MEANS * len(rows), self._width))
        totals = np.empty(self._n_sizes)
        for size, own_sums in enumerate(sums.reshape(self._n_sizes, 2, -1)):
            _write_means(own_sums, counts_by_vote, self._step, means.reshape(_N_MEANS, -1))
            losses = self._loss.of_votes(self._model.leaves, means, outcomes)
            totals[size] = np.einsum("i,i", factors, losses)  # BLAS would round by its threads
        return totals

    @cached_property
    def _all_votes(self) -> NodeVotes:
        lines = np.arange(self._pilots.n_nodes, dtype=np.int64)
        return NodeVotes(self._table_of([tree.value for tree in self._trees]), lines)

    def _votes_at(self, nodes: Ints) -> NodeVotes:
        """Return the votes of just some nodes, which are in rising order."""
        roots = self._pilots.roots
        by_tree = np.split(nodes, np.searchsorted(nodes, roots[1:]))
        triples = zip(self._trees, by_tree, roots, strict=True)
        values = [tree.value_at(tree_nodes - root) for tree, tree_nodes, root in triples]
        lines = np.zeros(self._pilots.n_nodes, np.int64)
        lines[nodes] = np.arange(len(nodes), dtype=np.int64)
        return NodeVotes(self._table_of(values), lines)

    def _table_of(self, values: list[Floats]) -> Floats:
        """Join the values of some nodes of each pilot, in the units of the outcomes."""
        table = np.concatenate(values).reshape(-1, self._width)
        times_power_of_two(table, -self._exponent)
        return table


def _factors_of_losses(counts: Floats, step: float) -> Floats:
    """Return how much the loss of each of a row's means adds to the row's loss in a whole forest.

    `counts` are the rows' numbers of votes from each half of the pilots.
    """
    # If noise adds c / m to the loss of a mean of m votes, then the halves lose c / m more
    # than the whole, and the forest loses c / m - c / _USUAL_TREES less than the whole.
    n_votes = counts[0] + counts[1]
    noise = (1.0 / n_votes - 1.0 / _USUAL_TREES) / step**2
    return np.array([1.0 + noise * n_votes, -noise * counts[0], -noise * counts[1]])


@kernel
def _write_means(sums: Floats, counts: Floats, step: float, means: Floats) -> None:
    """Write the mean of all the pilots' votes, and the points a `step` towards each half's mean.

    `sums` and `counts` are those of each half's votes.
    """
    for i in range(means.shape[1]):
        mean = (sums[0, i] + sums[1, i]) / (counts[0, i] + counts[1, i])
        means[0, i] = mean
        means[1, i] = (1.0 - step) * mean + step * sums[0, i] / counts[0, i]
        means[2, i] = (1.0 - step) * mean + step * sums[1, i] / counts[1, i]
