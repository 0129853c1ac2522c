"""The loss of some rows at each node of a tree, as if that node were a leaf."""

import math

import numpy as np

from treejit._jit import Floats, Ints, helper, kernel
from treejit._jit.arrays import runs
from treejit.data import Dataset
from treejit.engine.criteria.residuals import deviance
from treejit.model.leaves import Leaves, Loss, losses

_SQUARED, _ABSOLUTE, _DEVIANCE, _BRIER, _COST, _LOG = range(6)
#: The losses that `add_losses` computes. Any other loss is computed by its own `of_rows`.
_KERNEL_CODES: dict[type[Loss], int] = {
    losses.SquaredLoss: _SQUARED,
    losses.AbsoluteLoss: _ABSOLUTE,
    losses.DevianceLoss: _DEVIANCE,
    losses.BrierLoss: _BRIER,
    losses.MisclassificationLoss: _COST,
    losses.CostLoss: _COST,
    losses.LogLoss: _LOG,
}
_LEAST_SHARE = 2.0**-52  # keeps the log loss and the deviance finite
_PAIRS_AT_A_TIME = 2**18  # of a row and a node, for a loss that has no kernel


@helper
def _loss_of(value: Floats, squared_shares: float, code: int, target: float) -> float:
    """One row's loss in one output. A negative class is one that the model lacks."""
    if code <= _ABSOLUTE:
        error = abs(value[0] - target)
        return error * error if code == _SQUARED else error
    if code == _DEVIANCE:
        return 2.0 * deviance(target, max(value[0], _LEAST_SHARE))
    if code == _COST:
        return value[int(target)] if target >= 0.0 else value[len(value) - 1]
    share = value[int(target)] if target >= 0.0 else 0.0
    if code == _BRIER:
        return losses.brier_score(share, squared_shares)
    return -math.log(max(share, _LEAST_SHARE))


@kernel
def add_losses(
    starts: Ints,
    sizes: Ints,
    values: Floats,
    squared_shares: Floats,
    code: int,
    rows: tuple[Floats, Floats, Floats, Floats],
    sums: Floats,
) -> None:
    """Sum w x loss, w² x loss and w² x loss² over each node's run of the rows.

    `values` are the nodes' `Loss.values_at`, and `squared_shares` the sums of their squares. `rows`
    holds the targets, the weights, the baselines to subtract, and a place for each row's loss.
    """
    targets, weights, baselines, row_losses = rows
    n_outputs = targets.shape[1]
    for node in range(len(starts)):
        for i in range(starts[node], starts[node] + sizes[node]):
            row_loss = 0.0
            for k in range(n_outputs):
                loss = _loss_of(values[node, k], squared_shares[node, k], code, targets[i, k])
                row_loss += loss / n_outputs
            row_losses[i] = row_loss
            weighted = weights[i] * (row_loss - baselines[i])
            sums[node, 0] += weighted
            sums[node, 1] += weighted * weights[i]
            sums[node, 2] += weighted * weighted


def loss_exponent(loss: Loss, targets: Floats) -> int:
    """A power of two to divide targets by, so that even the squares of their losses are finite."""
    if not loss.power:
        return 0
    return int(np.frexp(np.abs(targets).max())[1])


def weights_for(loss: Loss, data: Dataset) -> Floats:
    """The weights by which a loss counts the rows."""
    if loss.uses_class_weight:
        return data.relative_weights
    return data.without_class_weights().relative_weights


class NodeLosses:
    """Some rows in a tree. The rows are kept leaf by leaf, so that each node's rows are one run."""

    def __init__(
        self,
        leaves: Leaves,
        loss: Loss,
        row_leaves: Ints,
        outcomes: Floats,
        weights: Floats,
        exponent: int = 0,
    ) -> None:
        """Sort the rows, whose `outcomes` are the loss's. Numbers get units of 2 ** `exponent`."""
        self.tree = leaves.tree
        self._leaves = leaves
        self._loss = loss
        self._exponent = exponent
        rows = np.flatnonzero(weights)
        self._sizes = self.tree.rows_by_node(row_leaves[rows])
        self._starts = self.tree.row_starts(self._sizes)
        rows = rows[np.argsort(self._starts[row_leaves[rows]], kind="stable")]
        self._outcomes = np.ldexp(outcomes[rows], -exponent, order="C")
        self._weights = weights[rows]

    def by_node(self, baseline_nodes: Ints | None = None) -> Floats:
        """Each node's sums of w x loss, w² x loss and w² x loss², shaped (3, nodes).

        Given the leaves of a subtree, each row's loss at its leaf of that subtree is subtracted.
        """
        baselines = np.zeros(len(self._weights))
        if baseline_nodes is not None:
            _, baselines = self._sum_at(baseline_nodes, baselines)
        sums, _ = self._sum_at(np.arange(self.tree.node_count, dtype=np.int64), baselines)
        return sums.T.copy()

    def _sum_at(self, nodes: Ints, baselines: Floats) -> tuple[Floats, Floats]:
        """The sums at some nodes, and each row's loss at the last of the nodes that it reaches."""
        sums = np.zeros((len(nodes), 3))
        row_losses = np.zeros(len(baselines))
        if type(self._loss) in _KERNEL_CODES:
            for block in self.tree.blocks_of(nodes):
                self._add_by_kernel(nodes[block], baselines, row_losses, sums[block])
        else:
            blocks = self._sizes[nodes].cumsum(dtype=np.int64) // _PAIRS_AT_A_TIME
            for number in np.unique(blocks):
                is_in_block = blocks == number
                sums[is_in_block] = self._sum_by_numpy(nodes[is_in_block], baselines, row_losses)
        return sums, row_losses

    def _values_at(self, nodes: Ints) -> Floats:
        return np.ldexp(self._loss.values_at(self._leaves, nodes), -self._exponent, order="C")

    def _add_by_kernel(
        self, nodes: Ints, baselines: Floats, row_losses: Floats, sums: Floats
    ) -> None:
        values = self._values_at(nodes)
        squared_shares = np.einsum("ijk,ijk->ij", values, values)
        targets = self._outcomes.reshape(len(self._outcomes), -1)
        rows = targets, self._weights, baselines, row_losses
        code = _KERNEL_CODES[type(self._loss)]
        add_losses(
            self._starts[nodes], self._sizes[nodes], values, squared_shares, code, rows, sums
        )

    def _sum_by_numpy(self, nodes: Ints, baselines: Floats, row_losses: Floats) -> Floats:
        sizes = self._sizes[nodes]
        rows = runs(self._starts[nodes], sizes)
        predicted = self._values_at(nodes)[:, 0, 0].repeat(sizes)
        pair_losses = self._loss.of_rows(predicted, self._outcomes[rows])
        row_losses[rows] = pair_losses
        weighted = self._weights[rows] * (pair_losses - baselines[rows])
        places = np.arange(len(nodes), dtype=np.int64).repeat(sizes)
        terms = weighted, weighted * self._weights[rows], weighted**2
        return np.column_stack([np.bincount(places, term, len(nodes)) for term in terms])
