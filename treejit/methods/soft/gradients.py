"""The loss of a soft tree, its gradients, and the optimiser's step.

The tree is complete: node i has children 2i + 1 and 2i + 2. Arrays are shaped (nodes, rows).
"""

import math
from typing import Any

import numpy as np

from treejit._jit import Floats, kernel
from treejit.model.gates import flow

_MOMENTUM = 0.9
_MEMORY = 0.999


@kernel
def flow_up(leans: Floats, masses: Floats, penalties: Floats, costs: Floats) -> None:
    """Replace each lean by the gradient of the expected cost in that gate's logit.

    The leaves' `costs` are given, and the rest are overwritten. `penalties` is what the balance
    term charges a row for entering each node.
    """
    for node in range(len(leans) - 1, -1, -1):
        lean = leans[node]
        mass = masses[node]
        here = costs[node]
        left = costs[2 * node + 1]
        right = costs[2 * node + 2]
        left_penalty = penalties[2 * node + 1]
        right_penalty = penalties[2 * node + 2]
        for i in range(len(here)):
            share = 0.5 + 0.5 * lean[i]
            step = right[i] + right_penalty - left[i] - left_penalty
            here[i] = left[i] + left_penalty + share * step
            lean[i] = mass[i] * share * (1.0 - share) * step


@kernel
def adam_step(
    values: Floats, gradients: Floats, moments: Floats, n_steps: int, rate: float, decay: float
) -> None:
    """Move flat `values` down their gradients by Adam, with decoupled weight decay."""
    means = moments[0]
    squares = moments[1]
    stride = rate * math.sqrt(1.0 - _MEMORY**n_steps) / (1.0 - _MOMENTUM**n_steps)
    for i in range(len(values)):
        gradient = gradients[i] + 1e-100  # keeps the moments clear of the slow subnormal floats
        means[i] += (1.0 - _MOMENTUM) * (gradient - means[i])
        squares[i] += (1.0 - _MEMORY) * (gradient * gradient - squares[i])
        step = stride * means[i] / (math.sqrt(squares[i]) + 1e-9)
        values[i] = values[i] * (1.0 - rate * decay) - step


class Learner:
    """A soft tree's parameters, and the gradients of its loss on a batch."""

    def __init__(
        self, depth: int, n_inputs: int, truth: Floats, is_classes: bool, rng: Any
    ) -> None:
        self.is_classes = is_classes
        n_gates = 2**depth - 1
        self.weights = rng.normal(0.0, 0.3 / math.sqrt(n_inputs), (n_gates, n_inputs + 1))
        prior = np.log(truth.mean(axis=0) + 1e-3) if is_classes else 0.0
        self.leaves = prior + rng.normal(0.0, 0.1, (n_gates + 1, truth.shape[1]))
        self.depths = np.log2(np.arange(n_gates, dtype=np.int64) + 1).astype(np.int64)
        #: A running mean of the share of a batch that reaches each node.
        self.usage = np.append(1.0, 0.5 ** (self.depths + 1.0).repeat(2))

    @property
    def values(self) -> Floats:
        """The leaves' class distributions, or their numbers."""
        return np.exp(self._log_shares()) if self.is_classes else self.leaves

    def _log_shares(self) -> Floats:
        logits = self.leaves - self.leaves.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def gradients(
        self, inputs: Floats, truth: Floats, shares: Floats, beta: float, penalty: float, pace: Any
    ) -> tuple[float, Floats, Floats]:
        """A batch's loss, and the gradients of that plus the penalty in the weights and the leaves.

        `shares` are the rows' weights. The running usage first moves by `pace` towards the batch's.
        """
        leans, masses = flow(beta * self.weights, inputs, shares)
        at_leaves = masses[len(leans) :]
        costs = np.empty_like(masses)
        batch_usage = masses.sum(axis=1)
        seen = at_leaves @ truth
        if self.is_classes:
            logs = self._log_shares()
            np.matmul(-logs, truth.T, costs[len(leans) :])
        else:
            np.square(self.leaves - truth.T, costs[len(leans) :])
        loss = float(np.vdot(at_leaves, costs[len(leans) :]))
        values = np.exp(logs) if self.is_classes else self.leaves
        leaf_gradients = (batch_usage[len(leans) :, None] * values - seen) * (2 - self.is_classes)
        # A gate that sends a share a right pays -(log a + log(1 - a)) / 2, halved for each level.
        self.usage[1:] += pace * (batch_usage[1:] - self.usage[1:])
        pairs = self.usage[1:].reshape(-1, 2) + 1e-12
        penalties = np.zeros(len(masses))
        strength = (penalty * 0.5**self.depths)[:, None]
        penalties[1:] = (strength * (1.0 / pairs.sum(axis=1, keepdims=True) - 0.5 / pairs)).ravel()
        flow_up(leans, masses, penalties, costs)
        return loss, beta * (leans @ inputs.T), leaf_gradients
