"""The loss of a soft tree, its gradients, and the optimiser's step.

A row's loss is its loss at each leaf, weighted by its probability of reaching the leaf. At a leaf
that is the cross-entropy or the squared error. Backpropagation takes two passes:

- Down, `model.gates.flow` finds each row's *mass* at each node: its weight times its probability of
  getting there.
- Up, `flow_up` finds each row's expected loss from each node on. A gate that sends a share p right
  then has the gradient mass * p * (1 - p) * (right's loss - left's loss) in its logit.

A *balance penalty* keeps a gate from sending all rows one way, after which it would stop learning.

The tree is complete: node i has children 2i + 1 and 2i + 2. Arrays are shaped (nodes, rows).
"""

import math

import numpy as np

from treejit._jit import Floats, kernel
from treejit.model.gates import flow

_MEAN_DECAY = 0.9  # Adam's beta 1
_SQUARE_DECAY = 0.999  # Adam's beta 2


@kernel
def flow_up(leans: Floats, masses: Floats, penalties: Floats, losses: Floats) -> None:
    """Replace each gate's lean by the gradient of the expected loss in that gate's logit.

    The leaves' `losses` are given, and the gates' are written. `penalties` is what the balance
    penalty charges a row for entering each node.
    """
    for node in range(len(leans) - 1, -1, -1):
        lean = leans[node]
        mass = masses[node]
        loss = losses[node]
        left_loss = losses[2 * node + 1]
        right_loss = losses[2 * node + 2]
        left_penalty = penalties[2 * node + 1]
        right_penalty = penalties[2 * node + 2]
        for i in range(len(loss)):
            right_share = 0.5 + 0.5 * lean[i]
            difference = right_loss[i] + right_penalty - left_loss[i] - left_penalty
            loss[i] = left_loss[i] + left_penalty + right_share * difference
            lean[i] = mass[i] * right_share * (1.0 - right_share) * difference


@kernel
def _adam_step(
    values: Floats, gradients: Floats, moments: Floats, n_steps: int, rate: float, decay: float
) -> None:
    """Move flat `values` down their gradients, and update the running `moments` of those."""
    means = moments[0]
    squares = moments[1]
    # Both moments start at zero, and this makes up for that bias.
    corrected_rate = rate * math.sqrt(1.0 - _SQUARE_DECAY**n_steps) / (1.0 - _MEAN_DECAY**n_steps)
    for i in range(len(values)):
        gradient = gradients[i] + 1e-100  # keeps the moments clear of the slow subnormal floats
        means[i] += (1.0 - _MEAN_DECAY) * (gradient - means[i])
        squares[i] += (1.0 - _SQUARE_DECAY) * (gradient * gradient - squares[i])
        step = corrected_rate * means[i] / (math.sqrt(squares[i]) + 1e-9)
        values[i] = values[i] * (1.0 - rate * decay) - step


class Adam:
    """The Adam optimiser with decoupled weight decay, which changes one array in place."""

    def __init__(self, parameters: Floats, weight_decay: float) -> None:
        self._values = parameters.ravel()  # a view
        self._weight_decay = weight_decay
        self._moments = np.zeros((2, parameters.size))
        self._n_steps = 0

    def step(self, gradients: Floats, rate: float) -> None:
        """Take one step, at some learning rate."""
        self._n_steps += 1
        _adam_step(
            self._values, gradients.ravel(), self._moments, self._n_steps, rate, self._weight_decay
        )


class Learner:
    """A soft tree's parameters, and the gradients of its loss on a batch."""

    def __init__(
        self, depth: int, n_inputs: int, truth: Floats, is_classes: bool, rng: np.random.Generator
    ) -> None:
        self.is_classes = is_classes
        n_gates = 2**depth - 1
        #: Each gate's weight for each input, and then its bias.
        self.weights = rng.normal(0.0, 0.3 / math.sqrt(n_inputs), (n_gates, n_inputs + 1))
        prior = np.log(truth.mean(axis=0) + 1e-3) if is_classes else 0.0
        #: Each leaf's logits of the classes, or its number.
        self.leaves = prior + rng.normal(0.0, 0.1, (n_gates + 1, truth.shape[1]))
        #: The depth of each gate.
        self.depths = np.log2(np.arange(n_gates, dtype=np.int64) + 1).astype(np.int64)
        #: A running mean of the share of a batch that reaches each node. It starts as even.
        self.usage = np.append(1.0, 0.5 ** (self.depths + 1.0).repeat(2))

    @property
    def values(self) -> Floats:
        """The leaves' class distributions, or their numbers."""
        return np.exp(self._log_shares()) if self.is_classes else self.leaves

    def _log_shares(self) -> Floats:
        """Return the log of the softmax of each leaf's logits."""
        logits = self.leaves - self.leaves.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def gradients(
        self,
        inputs: Floats,
        truth: Floats,
        row_weights: Floats,
        inverse_temperature: float,
        penalty: float,
        usage_rate: Floats | float,
    ) -> tuple[float, Floats, Floats]:
        """Return a batch's loss, and the gradients in `weights` and in `leaves`.

        The gradients include the balance penalty, and the loss does not. For that penalty, `usage`
        first moves by `usage_rate` towards the batch's.
        """
        n_gates = len(self.weights)
        leans, masses = flow(inverse_temperature * self.weights, inputs, row_weights)
        batch_usage = masses.sum(axis=1)
        leaf_masses = masses[n_gates:]
        leaf_usage = batch_usage[n_gates:, None]
        truth_sums = leaf_masses @ truth

        losses = np.empty_like(masses)
        leaf_losses = losses[n_gates:]
        if self.is_classes:
            log_shares = self._log_shares()
            np.matmul(-log_shares, truth.T, out=leaf_losses)
            leaf_gradients = leaf_usage * np.exp(log_shares) - truth_sums
        else:
            np.square(self.leaves - truth.T, out=leaf_losses)
            leaf_gradients = 2 * (leaf_usage * self.leaves - truth_sums)
        loss = float(np.vdot(leaf_masses, leaf_losses))

        self.usage[1:] += usage_rate * (batch_usage[1:] - self.usage[1:])
        flow_up(leans, masses, self._balance_penalties(penalty), losses)
        logit_gradients = leans  # `flow_up` has overwritten them
        return loss, inverse_temperature * (logit_gradients @ inputs.T), leaf_gradients

    def _balance_penalties(self, penalty: float) -> Floats:
        """Return the gradient of the balance penalty in each node's usage.

        A gate that sends a share a of its rows right pays `penalty` times
        -(log a + log(1 - a)) / 2, halved for each level of its depth.
        """
        children = self.usage[1:].reshape(-1, 2) + 1e-12  # (gates, 2)
        totals = children.sum(axis=1, keepdims=True)
        strengths = (penalty * 0.5**self.depths)[:, None]
        penalties = np.zeros(len(self.usage))
        penalties[1:] = (strengths * (1.0 / totals - 0.5 / children)).ravel()
        return penalties
