"""The losses by which a node's value is judged on some rows, in pruning and in the report."""

from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np
from scipy.special import kl_div

from treejit._jit import Floats, Ints, inlined, kernel
from treejit.data import Dataset, Matrix
from treejit.model.tree import Tree

if TYPE_CHECKING:
    from treejit.model.leaves.base import Leaves
    from treejit.model.leaves.class_shares import ClassShares


class Loss:
    """A loss that adds over rows. A subclass gives its `name` and writes `of_rows`.

    Pruning has a kernel for each of the built-in losses, and calls `of_rows` for any other.
    """

    #: As `prune(loss=...)` takes it.
    name: ClassVar[str]
    #: What the report calls a typical loss.
    plain_name: ClassVar[str] = "mean loss"
    #: The loss grows as this power of the scale of y. With 0, y is never rescaled.
    power: ClassVar[int] = 0
    can_be_negative: ClassVar[bool] = False
    #: Whether a small change in the prediction makes only a small change in the loss.
    is_continuous: ClassVar[bool] = True
    #: Whether rows count by `class_weight` too, as they did in growing the tree.
    uses_class_weight: ClassVar[bool] = True

    @property
    def title(self) -> str:
        """What a plot's axis calls the mean of this loss."""
        return self.plain_name

    def require(self, purpose: str) -> None:
        """Raise ValueError if this loss, which some purpose needs, cannot be computed at all."""

    def check(self, data: Dataset, tree: Tree) -> None:
        """Raise ValueError if this loss is not defined for some rows, or for a tree's values."""

    def outcomes(self, data: Dataset) -> Floats:
        """The rows' targets in the form that `of_rows` reads."""
        return data.targets

    def values_at(self, leaves: "Leaves", nodes: Ints) -> Floats:
        """What is judged at some nodes of one tree, shaped (nodes, outputs, values)."""
        return leaves.tree.value_at(nodes)

    def voting_trees(self, leaves: "Leaves") -> tuple[Tree, ...]:
        """The trees whose mean votes `of_votes` judges."""
        return leaves.trees if self.uses_class_weight else leaves.deciding_trees

    def of_rows(self, predicted: Floats, outcomes: Floats) -> Floats:
        """Each row's loss from its prediction, for one unit of weight."""
        raise NotImplementedError

    def of_votes(self, leaves: "Leaves", raw_predictions: Floats, outcomes: Floats) -> Floats:
        """Each row's loss from a mean of some trees' votes, on average over the outputs."""
        if len(leaves.targets) == 1:
            return self.of_rows(raw_predictions[:, 0], outcomes)
        return self.of_rows(raw_predictions, outcomes).mean(axis=1)


class SquaredLoss(Loss):
    """The squared error."""

    name = "squared_error"
    plain_name = "root mean square miss"
    title = "mean squared error"
    power = 2

    def of_rows(self, predicted: Floats, outcomes: Floats) -> Floats:
        return (outcomes - predicted) ** 2


class AbsoluteLoss(Loss):
    """The absolute error."""

    name = "absolute_error"
    plain_name = "average miss"
    title = "mean absolute error"
    power = 1

    def of_rows(self, predicted: Floats, outcomes: Floats) -> Floats:
        return np.abs(outcomes - predicted)


class DevianceLoss(Loss):
    """The Poisson deviance."""

    name = "poisson"
    plain_name = "error by Poisson deviance"
    title = "mean Poisson deviance"
    power = 1

    def check(self, data: Dataset, tree: Tree) -> None:
        if min(data.weighted_targets.min(), tree.value.min()) < 0.0:
            raise ValueError("loss='poisson' needs y and predictions that are never negative.")

    def of_rows(self, predicted: Floats, outcomes: Floats) -> Floats:
        return 2.0 * kl_div(outcomes, predicted)


#: The losses by which any prediction of a number can be judged.
NUMBER_LOSSES: dict[str, Loss] = {
    loss.name: loss for loss in (SquaredLoss(), AbsoluteLoss(), DevianceLoss())
}


class BrierLoss(Loss):
    """The squared error of the class shares."""

    name = "brier"
    title = "Brier score"

    def of_votes(self, leaves: "Leaves", raw_predictions: Floats, outcomes: Floats) -> Floats:
        n_outputs = len(leaves.targets)
        shares = raw_predictions.reshape(outcomes.size, -1)
        losses = np.empty(len(shares))
        _write_brier_losses(np.ascontiguousarray(shares), outcomes.astype(np.int64).ravel(), losses)
        return losses if n_outputs == 1 else losses.reshape(-1, n_outputs).mean(axis=1)


@inlined
def brier_score(true_share: float, squared_shares: float) -> float:
    """One row's Brier score, from its true class's share and the sum of all shares' squares."""
    return max(1.0 - 2.0 * true_share + squared_shares, 0.0)


@kernel
def _write_brier_losses(shares: Floats, classes: Ints, losses: Floats) -> None:
    """Write each row's Brier score, given its predicted shares and its true class."""
    for row in range(len(shares)):
        squares = 0.0
        for k in range(shares.shape[1]):
            squares += shares[row, k] * shares[row, k]
        losses[row] = brier_score(shares[row, classes[row]], squares)


class LogLoss(Loss):
    """Minus the logarithm of the true class's share. Only pruning's kernel computes it."""

    name = "log_loss"


class MisclassificationLoss(Loss):
    """A loss of 1 for each wrong decision. Only pruning's kernel computes it."""

    name = "misclassification"
    is_continuous = False

    def values_at(self, leaves: "Leaves", nodes: Ints) -> Floats:
        """What each node's decision costs a row of each class, and last a row of a new class."""
        classes = np.arange(leaves.tree.max_n_classes + 1, dtype=np.int64)
        return (leaves.predicted_at(nodes)[..., None] != classes).astype(np.float64)


class CostLoss(MisclassificationLoss):
    """What each decision costs, by the user's `costs`."""

    name = "cost"
    title = "mean cost"
    can_be_negative = True
    uses_class_weight = False  # or the costs would count twice

    def values_at(self, leaves: "Leaves", nodes: Ints) -> Floats:
        costs = super().values_at(leaves, nodes)
        decisions = leaves.predicted_at(nodes)
        for output, target in enumerate(leaves.targets):
            if target.costs:
                by_true_class = target.cost_matrix.T[decisions[:, output]]
                costs[:, output, : target.n_classes] = by_true_class[:, :-1]
                costs[:, output, -1] = by_true_class[:, -1]
        return costs

    def of_votes(self, leaves: "Leaves", raw_predictions: Floats, outcomes: Floats) -> Floats:
        shares = cast("ClassShares", leaves)
        return shares.costs_of(shares.codes(raw_predictions), outcomes)


class ImportanceLoss:
    """What permutation importance measures on some rows: by default, a fall in R².

    A column's importance is the rise in `total` when the column is shuffled, over `baseline`.
    Classes count as one 0/1 target each.
    """

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._unit = np.abs(data.targets).max() or 1.0  # keeps the squares finite
        if data.n_classes:
            self._unit = 1.0

    def outcomes(self, rows: slice) -> Floats:
        """The targets of a range of the rows, in the form that `total` reads."""
        targets = self._data.targets[rows]
        return Dataset(Matrix(len(targets), 0), targets, None, self._data.n_classes).truth

    def total(self, raw_predictions: Floats, outcomes: Floats, weights: Floats) -> float:
        """The weighted sum of some rows' losses."""
        errors = (raw_predictions - outcomes) / self._unit
        return np.einsum("i,ij,ij", weights, errors, errors)

    def baseline(self, outcomes: Floats, weights: Floats, mean_outcome: Floats) -> float:
        """Some rows' part of what a rise in `total` is divided by."""
        return self.total(mean_outcome, outcomes, weights)
