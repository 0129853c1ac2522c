"""Class shares from class weights; and among many classes, keeping only those that a leaf holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from treejit._jit import Floats, Ints, inlined, kernel

#: With more classes than this, a greedy tree of one output keeps `LeafClasses`.
MOST_DENSE_CLASSES = 8
_TIED_SHARE = 1.0 - 2.0**-44


@inlined
def class_shares(weights: Floats, total: float, shares: Floats) -> None:
    """Each class's share. One that ties with the largest equals it, so rounding picks no label."""
    most = 0.0
    for k in range(len(shares)):
        most = max(most, weights[k])
    for k in range(len(shares)):
        shares[k] = (most if weights[k] >= most * _TIED_SHARE else weights[k]) / total


@kernel
def _to_shares(starts: Ints, weights: Floats) -> None:
    for node in range(len(starts) - 1):
        own, total = weights[starts[node] : starts[node + 1]], 0.0
        for weight in own:
            total += weight
        class_shares(own, total, own)


@kernel
def add_to_ancestors(parent: Ints, sums: Floats) -> None:
    """Add each node's `sums` to those of all the nodes above it."""
    for node in range(len(parent) - 1, 0, -1):
        for k in range(sums.shape[1]):
            sums[parent[node], k] += sums[node, k]


@dataclass(frozen=True, eq=False)
class LeafClasses:
    """A sparse table of weights, by node and class. An inner node's row is empty."""

    n_classes: int
    starts: Ints  # by node, and then the number of entries
    classes: NDArray[np.int32]
    weights: Floats  # in any unit

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of `Tree.value`."""
        return len(self.starts) - 1, 1, self.n_classes

    @cached_property
    def shares(self) -> Floats:
        """Each entry's share of its leaf."""
        shares = self.weights.copy()
        _to_shares(self.starts, shares)
        return shares

    def at(self, leaves: Ints) -> Floats:
        """`Tree.value` at some leaves."""
        return self._table(self.shares)[leaves].toarray()[:, None]

    def at_every_node(self, parent: Ints) -> Floats:
        """`Tree.value`."""
        sums = self._table(self.weights).toarray()
        add_to_ancestors(parent.copy(), sums)
        _to_shares(np.arange(0, sums.size + 1, self.n_classes, dtype=np.int64), sums.reshape(-1))
        return sums[:, None]

    def _table(self, entries: Floats) -> csr_array:
        return csr_array((entries, self.classes, self.starts), (self.shape[0], self.n_classes))
