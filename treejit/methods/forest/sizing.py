"""Choosing a forest's `min_samples_split`, by the out-of-bag rows of a few *pilot* trees.

A node's random draws follow from its path. So the tree with a larger `min_samples_split` is the
top of the fully grown tree, and one pass over some fully grown pilots scores every *size*.

A row is out of bag for only about six pilots. The mean of so few votes is noisier than a forest's,
which would favour small trees. But the loss from that noise falls as one over the number of votes.
So the loss is measured for each half of the pilots, and for all, and extrapolated to a forest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treejit._jit import SERIAL, Flags, Floats, Ints, ThreadPool, kernel
from treejit.data import Dataset
from treejit.data.matrix import spread_rows
from treejit.methods.pruning.node_losses import loss_exponent, weights_for
from treejit.model import Model, Tree, apply
from treejit.model.leaves import Leaves, Loss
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
    model: Model, pilots: Sequence[Tree], rows: JudgedRows, balances_classes: bool, pool: ThreadPool
) -> int:
    """Return the power of two that has the least loss, as the `min_samples_split` of a forest.

    With `balances_classes`, each pilot gave its classes equal weight, and so does the loss.
    """
    leaves = model.with_trees(pilots, model.origin).leaves
    loss = leaves.sizing_loss
    assert loss is not None
    most_rows = max(int(tree.n_rows[0]) for tree in pilots)
    n_sizes = (most_rows // _LEAST_LEAVES).bit_length() - 1
    if n_sizes < 2 or not len(rows.data.weighted_targets):
        return FULLY_GROWN
    weights = weights_for(loss, rows.data)
    if balances_classes and loss.uses_class_weight:
        has_weight = weights > 0.0
        weights[has_weight] = balanced(weights[has_weight], rows.data.outputs[has_weight])
    sizes = FULLY_GROWN << np.arange(n_sizes, dtype=np.int64)
    totals = _PilotVotes(leaves, loss, sizes, rows, pool).total_losses(weights)
    return int(sizes[np.nan_to_num(totals, nan=np.inf).argmin()])


def cut_back(tree: Tree, size: int) -> Tree:
    """Return the tree that would have grown with a larger `min_samples_split`."""
    if size == FULLY_GROWN:
        return tree
    return tree.collapsed(tree.n_rows < size)


class _PilotVotes:
    """What the pilots, cut back to each size, say of the rows that they left out."""

    def __init__(
        self, leaves: Leaves, loss: Loss, sizes: Ints, rows: JudgedRows, pool: ThreadPool
    ) -> None:
        self._leaves = leaves
        self._loss = loss
        self._sizes = sizes
        self._trees = leaves.trees if loss.uses_class_weight else leaves.deciding_trees
        self._is_left_out = rows.is_left_out
        self._pool = pool
        self._matrix = rows.data.matrix
        # Numbers get units of a power of two, which keeps their losses finite.
        self._exponent = loss_exponent(loss, rows.data.weighted_targets)
        self._outcomes = np.ldexp(loss.outcomes(rows.data), -self._exponent)
        self._width = leaves.trees[0].n_outputs * leaves.trees[0].max_n_classes

    def total_losses(self, weights: Floats) -> Floats:
        """Return for each size the weighted sum of the losses that a whole forest would have."""
        n_rows = len(weights)
        block_rows = max(_VOTES_AT_A_TIME // (len(self._sizes) * self._width), 16)
        totals = np.zeros(len(self._sizes))
        for start in range(0, n_rows, block_rows):
            totals += self._total_losses_of(slice(start, start + block_rows), weights)
        return totals

    def _total_losses_of(self, block: slice, weights: Floats) -> Floats:
        counts = self._is_left_out[:, block].reshape(2, N_PILOTS // 2, -1).sum(axis=1)
        sums = np.zeros((2, counts.shape[1], len(self._sizes), self._width))
        self._pool.share(lambda half: self._add_half(half, block, sums[half]), range(2))
        kept = np.flatnonzero(counts.all(axis=0) & (weights[block] > 0.0))
        if not len(kept):
            return np.zeros(len(self._sizes))
        outcomes = self._outcomes[block][kept].repeat(len(self._sizes), axis=0)

        def losses_of(means: Floats) -> Floats:
            raw_predictions = means.reshape(-1, self._width)
            losses = self._loss.of_votes(self._leaves, raw_predictions, outcomes)
            return losses.reshape(len(kept), -1)

        sums = np.ldexp(sums.take(kept, axis=1), -self._exponent)
        counts = counts.take(kept, axis=1)
        n_votes = counts.sum(axis=0)
        means = (sums[0] + sums[1]) / n_votes[:, None, None]
        losses = losses_of(means)
        row_weights = weights[block][kept]
        totals = _sum(row_weights, losses)
        # If noise adds c / m to the loss of a mean of m votes, then the halves lose c / m more
        # than the whole, and the forest loses c / m - c / _USUAL_TREES less than the whole.
        step = _SMOOTH_STEP if self._loss.is_continuous else 1.0
        noise_weights = row_weights * (1.0 / n_votes - 1.0 / _USUAL_TREES) / step**2
        for half_sums, n_in_half in zip(sums, counts, strict=True):
            toward_half = (1.0 - step) * means + half_sums * (step / n_in_half[:, None, None])
            with np.errstate(invalid="ignore"):  # a custom loss may be infinite
                totals -= _sum(noise_weights * n_in_half, losses_of(toward_half) - losses)
        return totals

    def _add_half(self, half: int, block: slice, sums: Floats) -> None:
        """Add the votes of half the pilots to `sums`, which is shaped (rows, sizes, votes)."""
        matrix = self._matrix
        if len(sums) < matrix.n_rows:
            matrix = matrix.rows(block.start, block.stop)
        for number in range(half * N_PILOTS // 2, (half + 1) * N_PILOTS // 2):
            tree = self._trees[number]
            rows = np.flatnonzero(self._is_left_out[number, block])
            row_leaves = apply(tree, matrix, None, SERIAL).take(rows)
            ends = np.empty((len(rows), len(self._sizes)), np.int64)
            _find_ends(
                tree.parent.copy(), tree.n_rows.astype(np.int64), self._sizes, row_leaves, ends
            )
            if tree.leaf_classes is None:
                votes = tree.value.reshape(tree.node_count, -1).copy()
            else:  # among many classes, only the values of the nodes that are reached are made
                nodes, places = np.unique(ends, return_inverse=True)
                votes = tree.value_at(nodes).reshape(len(nodes), self._width)
                ends = places.reshape(ends.shape)
            _add_votes(rows, ends, votes, sums)


def _sum(weights: Floats, losses: Floats) -> Floats:
    """Return the weighted sum over the rows. BLAS would round it by the number of threads."""
    return np.einsum("i,ij->j", weights, losses)


@kernel
def _find_ends(parent: Ints, n_rows: Ints, sizes: Ints, row_leaves: Ints, ends: Ints) -> None:
    """Write the node at which each row ends, in the tree of each of some rising sizes."""
    for i in range(len(row_leaves)):
        node = row_leaves[i]
        for k in range(len(sizes)):
            while node > 0 and n_rows[parent[node]] < sizes[k]:
                node = parent[node]
            ends[i, k] = node


@kernel
def _add_votes(rows: Ints, ends: Ints, votes: Floats, sums: Floats) -> None:
    """Add to some rows' sums, for each size, the votes of the node at which the row ends."""
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for k in range(ends.shape[1]):
            node = np.uint64(ends[i, k])
            for column in range(votes.shape[1]):
                sums[row, k, column] += votes[node, column]
