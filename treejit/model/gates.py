"""The gates of a soft tree, and sending rows through them."""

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
    """Each gate's lean (twice its probability of right, less 1), and the mass at every node."""
    leans = (weights / 2) @ inputs
    np.tanh(leans.clip(-_MOST_LOGIT / 2, _MOST_LOGIT / 2, leans), leans)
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
        rows = np.arange(matrix.n_rows, dtype=np.int64) if rows is None else rows
        step = max(_CELLS_AT_A_TIME // (sum(self.weights.shape) + len(matrix.columns)), 16)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            yield part, flow(self.weights, self.inputs.read(matrix, rows[part]), 1.0)[1]

    def likeliest_leaves(self, matrix: Matrix) -> Ints:
        """The end of each row's most probable path."""
        leaves = np.empty(matrix.n_rows, np.int64)
        first = len(self.weights)
        for part, masses in self.blocks(matrix):
            leaves[part] = first + masses[first:].argmax(axis=0)
        return leaves

    def average(self, matrix: Matrix, values: Floats) -> Floats:
        """The leaves' `values`, weighted by each row's probability of reaching them."""
        answers = np.empty((matrix.n_rows, values.shape[1]))
        first = len(self.weights)
        for part, masses in self.blocks(matrix):
            answers[part] = masses[first:].T @ values[first:]
        return answers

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
            left[i], right[i] = here[i] * (0.5 - 0.5 * lean[i]), here[i] * (0.5 + 0.5 * lean[i])
