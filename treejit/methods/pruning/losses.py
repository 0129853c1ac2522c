"""The loss of some rows at each node of a tree, as if that node were a leaf."""

import math
from typing import Any

import numpy as np

from treejit._jit import Floats, Ints, helper, kernel
from treejit._jit.arrays import runs
from treejit.engine.criteria.residuals import deviance
from treejit.model import Output, Tree
from treejit.model.custom_criterion import CustomCriterion, row_losses

SQUARED_LOSS, ABSOLUTE_LOSS, DEVIANCE, BRIER_LOSS, COST, LOG_LOSS = range(6)
CLASS_LOSSES = {"brier": BRIER_LOSS, "misclassification": COST, "log_loss": LOG_LOSS, "cost": COST}
NUMBER_LOSSES = {
    "squared_error": SQUARED_LOSS,
    "absolute_error": ABSOLUTE_LOSS,
    "poisson": DEVIANCE,
}
#: A loss of numbers grows as this power of their scale.
POWERS = {"squared_error": 2, "absolute_error": 1, "poisson": 1}
_LOSSES: dict[Any, int] = CLASS_LOSSES | NUMBER_LOSSES
Loss = str | CustomCriterion  # one of those names, or a criterion that has its own
PRUNING = "Pruning on held-out rows, or by cross-validation,"
_LEAST_SHARE = 2.0**-52  # keeps the log loss and the deviance finite
_PAIRS_AT_A_TIME = 2**18  # of a row and a node, for a user's loss
#: By row: its targets, its weight, the loss to take off its own, and a place for its own.
_Rows = tuple[Floats, Floats, Floats, Floats]


@helper
def _loss_of(value: Floats, summary: float, loss: int, target: float) -> float:
    if loss <= ABSOLUTE_LOSS:
        error = abs(value[0] - target)
        return error * error if loss == SQUARED_LOSS else error
    if loss == DEVIANCE:
        return 2.0 * deviance(target, max(value[0], _LEAST_SHARE))
    if loss == COST:
        return value[int(target)] if target >= 0.0 else value[len(value) - 1]
    share = value[int(target)] if target >= 0.0 else 0.0
    if loss == BRIER_LOSS:
        return max(1.0 - 2.0 * share + summary, 0.0)
    return -math.log(max(share, _LEAST_SHARE))


@kernel
def add_losses(
    starts: Ints,
    sizes: Ints,
    values: Floats,
    summaries: Floats,
    loss: int,
    rows: _Rows,
    sums: Floats,
) -> None:
    """Sum w x loss, w² x loss and w² x loss² over each node's run of the rows.

    `summaries` holds each node's sum of squared `values`. For COST, the `values` are what the
    node's prediction costs a row of each class, and last a row of a class that the model lacks.
    """
    targets, weights, baselines, losses = rows
    n_outputs = targets.shape[1]
    for node in range(len(starts)):
        for i in range(starts[node], starts[node] + sizes[node]):
            amount = 0.0
            for k in range(n_outputs):
                own = _loss_of(values[node, k], summaries[node, k], loss, targets[i, k])
                amount += own / n_outputs
            losses[i] = amount
            weighted = weights[i] * (amount - baselines[i])
            sums[node, 0] += weighted
            sums[node, 1] += weighted * weights[i]
            sums[node, 2] += weighted * weighted


def loss_exponent(targets: Floats, is_classes: int) -> int:
    """Dividing targets by 2 to this power keeps even the squares of their losses finite."""
    return 0 if is_classes else int(np.frexp(np.abs(targets).max())[1])


class NodeLosses:
    """Some rows in a tree. They are kept leaf by leaf, so that each node's rows are one run."""

    def __init__(
        self,
        tree: Tree,
        output: Output,
        loss: Loss,
        rows: tuple[Ints, Floats, Floats],
        exponent: int = 0,
    ) -> None:
        """`rows` holds their leaves, their targets and their weights.

        For a user's `loss` the targets are the rows' statistics. Numbers are judged in units of
        2 ** `exponent`.
        """
        leaves, targets, weights = rows
        self.tree = tree
        self._output = output
        self._loss = loss
        self._exponent = exponent
        used = np.flatnonzero(weights)
        sizes = tree.sums_below(np.bincount(leaves[used], minlength=tree.node_count))
        self._sizes = sizes.astype(np.int64)
        self._starts = tree.row_starts(self._sizes)
        order = used[np.argsort(self._starts[leaves[used]], kind="stable")]
        self._targets = np.ldexp(targets[order].reshape(len(order), -1), -exponent, order="C")
        self._weights = weights[order]
        self._deciding = output.deciding(tree) if _LOSSES.get(loss) == COST else tree

    def by_node(self, baseline_nodes: Ints | None = None) -> Floats:
        """Each node's sums of w x loss, w² x loss and w² x loss², shaped (3, nodes).

        Given the leaves of a subtree, each row's loss at its own one of them is taken off first.
        """
        baselines = np.zeros(len(self._weights))
        if baseline_nodes is not None:
            baselines = self._sum(baseline_nodes, baselines)[1]
        return self._sum(np.arange(self.tree.node_count, dtype=np.int64), baselines)[0].T.copy()

    def _sum(self, nodes: Ints, baselines: Floats) -> tuple[Floats, Floats]:
        """The sums at some nodes, and each row's loss at the last of them that it reaches."""
        sums = np.zeros((len(nodes), 3))
        losses = np.zeros(len(baselines))
        if isinstance(self._loss, CustomCriterion):
            blocks = self._sizes[nodes].cumsum(dtype=np.int64) // _PAIRS_AT_A_TIME
            for block in np.unique(blocks):
                is_own = blocks == block
                sums[is_own] = self._sum_users(self._loss, nodes[is_own], baselines, losses)
            return sums, losses
        rows = self._targets, self._weights, baselines, losses
        for part in self.tree.blocks_of(nodes):
            values = self._values_at(nodes[part])
            summaries = np.einsum("ijk,ijk->ij", values, values)
            starts = self._starts[nodes[part]]
            sizes = self._sizes[nodes[part]]
            add_losses(starts, sizes, values, summaries, _LOSSES[self._loss], rows, sums[part])
        return sums, losses

    def _sum_users(
        self, functions: CustomCriterion, nodes: Ints, baselines: Floats, losses: Floats
    ) -> Floats:
        sizes = self._sizes[nodes]
        rows = runs(self._starts[nodes], sizes)
        values = self.tree.value[nodes, 0, 0].repeat(sizes)
        losses[rows] = found = row_losses(functions, self._targets[rows], values, PRUNING)
        weighted = self._weights[rows] * (found - baselines[rows])
        places = np.arange(len(nodes), dtype=np.int64).repeat(sizes)
        terms = weighted, weighted * self._weights[rows], weighted**2
        return np.column_stack([np.bincount(places, term, len(nodes)) for term in terms])

    def _values_at(self, nodes: Ints) -> Floats:
        if _LOSSES[self._loss] != COST:
            return np.ldexp(self.tree.value_at(nodes), -self._exponent, order="C")
        codes = self._output.codes_at(self._deciding, nodes)
        classes = np.arange(self.tree.max_n_classes + 1, dtype=np.int64)
        costs = (codes[..., None] != classes).astype(np.float64)
        for i, target in enumerate(self._output.targets):
            if self._loss == "cost" and target.costs:
                by_class = target.cost_matrix.T[codes[:, i]]
                costs[:, i, : target.n_classes] = by_class[:, :-1]
                costs[:, i, -1] = by_class[:, -1]
        return costs
