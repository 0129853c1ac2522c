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

from treejit._jit import Flags, Floats, Ints, inlined, kernel
from treejit._jit.arrays import times_power_of_two
from treejit.data import Dataset
from treejit.data.matrix import spread_rows
from treejit.methods.pruning.node_losses import loss_exponent, weights_for
from treejit.model import LEAF, Model, Tree
from treejit.model.leaves import Loss
from treejit.model.prediction import row_router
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
    sizes = FULLY_GROWN << np.arange(n_sizes, dtype=np.int64)
    totals = _PilotVotes(model, loss, sizes, rows).total_losses(weights)
    return int(sizes[np.nan_to_num(totals, nan=np.inf).argmin()])


def cut_back(tree: Tree, size: int) -> Tree:
    """Return the tree that would have grown with a larger `min_samples_split`."""
    if size == FULLY_GROWN:
        return tree
    return tree.collapsed(tree.n_rows < size)


class _SizeCuts(NamedTuple):
    """What each size does to the pilots' nodes, which are numbered end to end."""

    sizes: Ints  # rising powers of two
    parent_rows: Ints  # by node; a larger size cuts the node off
    next_ends: Ints  # by node: where its rows end at the first size that cuts it off

    def ends_of(self, leaves: Ints) -> Ints:
        """Return the nodes at which rows that reach some leaves end, at any size."""
        is_end = np.zeros(len(self.next_ends), np.bool_)
        nodes = leaves
        for size in self.sizes:
            nodes = np.where(self.parent_rows[nodes] < size, self.next_ends[nodes], nodes)
            is_end[nodes] = True
        return np.flatnonzero(is_end)


class _NodeVotes(NamedTuple):
    """The votes of the pilots' nodes, or of those that are needed."""

    table: Floats
    lines: Ints  # by node: its line in the table


class _PilotVotes:
    """What the pilots, cut back to each size, say of the rows that they left out."""

    def __init__(self, model: Model, loss: Loss, sizes: Ints, rows: JudgedRows) -> None:
        self._model = model
        self._loss = loss
        self._sizes = sizes
        self._trees = loss.voting_trees(model.leaves)
        self._is_left_out = rows.is_left_out
        self._descend = row_router(model, rows.data.matrix)
        self._step = _SMOOTH_STEP if loss.is_continuous else 1.0
        # Numbers get units of a power of two, which keeps their losses finite.
        self._exponent = loss_exponent(loss, rows.data.weighted_targets)
        self._outcomes = np.ldexp(loss.outcomes(rows.data), -self._exponent)
        self._width = self._trees[0].n_outputs * self._trees[0].max_n_classes

        # The pilots' nodes are numbered end to end. No size cuts above a root.
        n_nodes = np.array([tree.node_count for tree in self._trees], np.int64)
        self._roots = n_nodes.cumsum() - n_nodes
        is_child = np.ones(n_nodes.sum(), np.bool_)
        is_child[self._roots] = False
        left = np.concatenate([tree.left for tree in self._trees])
        parents = np.zeros(len(left), np.int64)
        parents[is_child] = np.flatnonzero(left != LEAF).repeat(2)
        n_rows = np.concatenate([tree.n_rows for tree in self._trees], dtype=np.int64)
        parent_rows = np.where(is_child, n_rows.take(parents), sizes[-1])
        _skip_to_next_ends(parent_rows, parents)
        self._cuts = _SizeCuts(sizes, parent_rows, parents)

    def total_losses(self, weights: Floats) -> Floats:
        """Return for each size the weighted sum of the losses that a whole forest would have."""
        counts = self._is_left_out.reshape(2, N_PILOTS // 2, -1).sum(axis=1, dtype=np.uint8)
        rows = np.flatnonzero(counts.all(axis=0) & (weights > 0.0))  # with votes from both halves
        block_rows = max(_VOTES_AT_A_TIME // (len(self._sizes) * self._width), 16)
        totals = np.zeros(len(self._sizes))
        for start in range(0, len(rows), block_rows):
            block = rows[start : start + block_rows]
            own_counts = counts.take(block, axis=1).astype(np.float64)
            totals += self._total_losses_of(block, own_counts, weights.take(block))
        return totals

    def _total_losses_of(self, rows: Ints, counts: Floats, weights: Floats) -> Floats:
        """Do as `total_losses` does, for some rows that have `counts` votes from each half."""
        nodes, places = self._leaves_of(rows)
        has_many_classes = self._trees[0].leaf_classes is not None
        votes = self._votes_above(nodes) if has_many_classes else self._all_votes
        factors = (_factors_of_losses(counts, self._step) * weights).ravel()
        outcomes = np.concatenate([self._outcomes[rows]] * _N_MEANS)
        counts_by_vote = counts.repeat(self._width, axis=1)
        means = np.empty((_N_MEANS * len(rows), self._width))
        sums = means[len(rows) :]
        totals = np.empty(len(self._sizes))
        for k, size in enumerate(self._sizes.tolist()):
            sums.fill(0.0)
            _add_votes(self._cuts, size, votes, nodes, places, sums)
            _turn_sums_into_means(means.reshape(_N_MEANS, -1), counts_by_vote, self._step)
            losses = self._loss.of_votes(self._model.leaves, means, outcomes)
            totals[k] = np.einsum("i,i", factors, losses)  # BLAS would round by its threads
        return totals

    def _leaves_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the leaf of each pair of a pilot and one of some rows that the pilot left out.

        Also returns each pair's place among those rows, which come once for each half.
        """
        row_leaves = np.empty(self._is_left_out.shape[1], np.int64)
        leaves = []
        places = []
        for number, is_left_out in enumerate(self._is_left_out.take(rows, axis=1)):
            own_places = np.flatnonzero(is_left_out)
            own_rows = rows.take(own_places)
            self._descend(number, own_rows, row_leaves)
            leaves.append(self._roots[number] + row_leaves.take(own_rows))
            places.append(own_places + len(rows) * (2 * number // N_PILOTS))
        return np.concatenate(leaves), np.concatenate(places)

    @cached_property
    def _all_votes(self) -> _NodeVotes:
        lines = np.arange(len(self._cuts.next_ends), dtype=np.int64)
        return _NodeVotes(self._table_of([tree.value for tree in self._trees]), lines)

    def _votes_above(self, leaves: Ints) -> _NodeVotes:
        """Return the votes of just the nodes where the rows that reach some leaves can end."""
        nodes = self._cuts.ends_of(leaves)
        by_tree = np.split(nodes, np.searchsorted(nodes, self._roots[1:]))
        triples = zip(self._trees, by_tree, self._roots, strict=True)
        values = [tree.value_at(tree_nodes - root) for tree, tree_nodes, root in triples]
        lines = np.zeros(len(self._cuts.next_ends), np.int64)
        lines[nodes] = np.arange(len(nodes), dtype=np.int64)
        return _NodeVotes(self._table_of(values), lines)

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
def _skip_to_next_ends(parent_rows: Ints, next_ends: Ints) -> None:
    """Turn each node's parent into the node where its rows end at the first size that cuts it off.

    The sizes are powers of two, so one size cuts off all the nodes whose `parent_rows` have the
    same highest bit.
    """
    for node in range(len(next_ends)):  # a parent comes before its children
        parent = np.uint64(next_ends[node])
        has_same_highest_bit = (parent_rows[parent] ^ parent_rows[node]) < parent_rows[node]
        next_ends[node] = next_ends[parent] if has_same_highest_bit else next_ends[node]


@inlined
def _add_votes_of_width(
    cuts: _SizeCuts,
    size: int,
    votes: _NodeVotes,
    nodes: Ints,
    places: Ints,
    sums: Floats,
    width: int,
) -> None:
    """Do as `_add_votes` does, for votes of so many numbers."""
    for i in range(len(nodes)):
        node = nodes[i]
        # The mask has all its bits set if the node is cut off. A branch would be unpredictable.
        mask = (cuts.parent_rows[np.uint64(node)] - size) >> 63
        node += mask & (cuts.next_ends[np.uint64(node)] - node)
        nodes[i] = node
        line = np.uint64(votes.lines[np.uint64(node)])
        place = np.uint64(places[i])
        for column in range(width):
            sums[place, column] += votes.table[line, column]


@kernel
def _add_votes(
    cuts: _SizeCuts, size: int, votes: _NodeVotes, nodes: Ints, places: Ints, sums: Floats
) -> None:
    """Add to the sums at each row's place the votes of the node where the row ends at some size.

    `nodes` holds where the rows ended at the size before, and is brought up to this size.
    """
    # For a number or for two classes, a constant width spares a loop that costs more than its work.
    width = sums.shape[1]
    if width == 1:
        _add_votes_of_width(cuts, size, votes, nodes, places, sums, 1)
    elif width == 2:
        _add_votes_of_width(cuts, size, votes, nodes, places, sums, 2)
    else:
        _add_votes_of_width(cuts, size, votes, nodes, places, sums, width)


@kernel
def _turn_sums_into_means(means: Floats, counts: Floats, step: float) -> None:
    """Write the mean of all the pilots' votes, and the points a `step` towards each half's mean.

    At first `means[1:]` holds the sums of each half's votes, and `counts` their numbers.
    """
    for i in range(means.shape[1]):
        first_sum = means[1, i]
        second_sum = means[2, i]
        mean = (first_sum + second_sum) / (counts[0, i] + counts[1, i])
        means[0, i] = mean
        means[1, i] = (1.0 - step) * mean + step * first_sum / counts[0, i]
        means[2, i] = (1.0 - step) * mean + step * second_sum / counts[1, i]
