"""The gates of a soft tree, and sending rows through them.

A *gate* is a split that sends each row both ways, with probabilities from a logistic function of
the row's inputs. Its *lean* is twice the probability of right, less 1. A row's *mass* at a node is
its weight times its probability of reaching the node.

The tree is complete: node i has children 2i + 1 and 2i + 2, so the gates come before the leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treejit._jit import Floats, Ints, kernel
from treejit.data import Matrix
from treejit.data.inputs import Inputs

_CELLS_AT_A_TIME = 250_000
_MOST_LOGIT = 24.0  # no path's probability may become a slow subnormal float


def flow(weights: Floats, inputs: Floats, row_weights: Floats | float) -> tuple[Floats, Floats]:
    """Each gate's lean and each node's mass, shaped (gates, rows) and (nodes, rows)."""
    # 2 sigmoid(x) - 1 is tanh(x / 2). It is worked out in place.
    leans = (weights / 2) @ inputs
    leans.clip(-_MOST_LOGIT / 2, _MOST_LOGIT / 2, out=leans)
    np.tanh(leans, out=leans)
    masses = np.empty((2 * len(leans) + 1, inputs.shape[1]))
    masses[0] = row_weights
    flow_down(leans, masses)
    return leans, masses


@dataclass(frozen=True, eq=False)
class Gates:
    """Gate i sends a row right with probability sigmoid(`weights[i]` times its inputs)."""

    inputs: Inputs
    weights: Floats  # (gates, inputs + 1), with the inverse temperature multiplied in

    def blocks(self, matrix: Matrix, rows: Ints | None = None) -> Iterator[tuple[slice, Floats]]:
        """The probability that each row reaches each node, for a slice of the rows at a time."""
        if rows is None:
            rows = np.arange(matrix.n_rows, dtype=np.int64)
        cells_per_row = sum(self.weights.shape) + len(matrix.columns)
        block_rows = max(_CELLS_AT_A_TIME // cells_per_row, 16)
        for start in range(0, len(rows), block_rows):
            block = slice(start, start + block_rows)
            _, masses = flow(self.weights, self.inputs.read(matrix, rows[block]), 1.0)
            yield block, masses

    def likeliest_leaves(self, matrix: Matrix) -> Ints:
        """The end of each row's most probable path."""
        leaves = np.empty(matrix.n_rows, np.int64)
        first_leaf = len(self.weights)
        for block, masses in self.blocks(matrix):
            leaves[block] = first_leaf + masses[first_leaf:].argmax(axis=0)
        return leaves

    def average(self, matrix: Matrix, values: Floats) -> Floats:
        """The leaves' `values`, weighted by each row's probability of reaching them."""
        raw_predictions = np.empty((matrix.n_rows, values.shape[1]))
        first_leaf = len(self.weights)
        for block, masses in self.blocks(matrix):
            raw_predictions[block] = masses[first_leaf:].T @ values[first_leaf:]
        return raw_predictions

    @cached_property
    def strengths(self) -> Floats:
        """The weights without the bias, per standard deviation of each input."""
        return self.weights[:, :-1] * (self.inputs.spread / self.inputs.scale)

    def shares(self, n_features: int) -> Floats:
        """Each feature's share of each gate's squared strength."""
        squares = np.zeros((n_features, len(self.weights)))
        np.add.at(squares, self.inputs.feature, self.strengths.T**2)
        return (squares / np.maximum(squares.sum(axis=0), 1e-300)).T


@kernel
def flow_down(leans: Floats, masses: Floats) -> None:
    """Share the root's `masses` out to all nodes. A gate sends (1 + lean) / 2 right."""
    for node in range(len(leans)):
        lean = leans[node]
        here = masses[node]
        left = masses[2 * node + 1]
        right = masses[2 * node + 2]
        for i in range(len(here)):
            mass = here[i]
            half_lean = 0.5 * lean[i]
            left[i] = mass * (0.5 - half_lean)
            right[i] = mass * (0.5 + half_lean)
