"""Class shares from class weights, and their sparse form for a tree of many classes.

A leaf of a large tree holds few of many classes. `LeafClasses` keeps one *entry*, a class and its
weight, for each class that a leaf holds. An inner node's weights are summed from the entries of the
leaves under it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from treejit._jit import Flags, Floats, Ints, inlined, kernel
from treejit._jit.arrays import runs

#: With more classes than this, a greedy tree of one output keeps `LeafClasses`.
MOST_DENSE_CLASSES = 8
_TIED_SHARE = 1.0 - 2.0**-44  # a weight of at least this share of the largest ties with it


@inlined
def class_shares(weights: Floats, total: float, shares: Floats) -> None:
    """Write each class's share of `total`.

    A class that ties with the largest gets exactly the same share, so rounding picks no label.
    """
    largest = 0.0
    for k in range(len(shares)):
        largest = max(largest, weights[k])
    for k in range(len(shares)):
        weight = largest if weights[k] >= largest * _TIED_SHARE else weights[k]
        shares[k] = weight / total


def _shares_of_entries(starts: Ints, weights: Floats) -> Floats:
    """`class_shares` of each leaf's entries. In NumPy, so that a loaded model needs no compiler."""
    lengths = np.diff(starts)
    is_leaf = lengths > 0
    starts = starts[:-1][is_leaf]
    lengths = lengths[is_leaf]
    largest = np.maximum.reduceat(weights, starts).repeat(lengths)
    leaf_of_entry = np.arange(len(starts), dtype=np.int64).repeat(lengths)
    totals = np.bincount(leaf_of_entry, weights)  # summed in order, as in the kernels
    return np.where(weights >= largest * _TIED_SHARE, largest, weights) / totals.repeat(lengths)


def shares_of_weights(weights: Floats) -> Floats:
    """`class_shares` of a table of weights, shaped (nodes, classes)."""
    largest = weights.max(axis=1, keepdims=True)
    totals = weights.cumsum(axis=1)[:, -1:]  # summed in order, as in the kernels
    return np.where(weights >= largest * _TIED_SHARE, largest, weights) / totals


@kernel
def add_to_ancestors(parent: Ints, sums: Floats) -> None:
    """Add each node's `sums` to those of all the nodes above it."""
    for node in range(len(parent) - 1, 0, -1):
        for k in range(sums.shape[1]):
            sums[parent[node], k] += sums[node, k]


@kernel
def _to_shares(weights: Floats) -> None:
    """Replace each node's class weights by its class shares."""
    for node_weights in weights:
        total = 0.0
        for weight in node_weights:
            total += weight
        class_shares(node_weights, total, node_weights)


@dataclass(frozen=True, eq=False)
class LeafClasses:
    """A sparse table of weights, by node and class. An inner node's row is empty."""

    n_classes: int
    starts: Ints  # by node, and then the number of entries
    classes: NDArray[np.int32]
    weights: Floats  # in any unit

    @classmethod
    def of_weights(cls, blocks: Iterable[Floats], is_leaf: Flags) -> Self:
        """The table of a tree's leaves, whose weights come as blocks of (leaves, classes)."""
        table = vstack([csr_array(block) for block in blocks], "csr")
        lengths = np.zeros(len(is_leaf) + 1, np.int64)
        lengths[1:][is_leaf] = np.diff(table.indptr)
        return cls(table.shape[1], lengths.cumsum(), table.indices.astype(np.int32), table.data)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of `Tree.value`: (nodes, outputs, classes)."""
        return len(self.starts) - 1, 1, self.n_classes

    @cached_property
    def shares(self) -> Floats:
        """Each entry's share of its leaf."""
        return _shares_of_entries(self.starts, self.weights)

    def at(self, leaves: Ints) -> Floats:
        """`Tree.value` at some leaves."""
        return self._table(self.shares)[leaves].toarray()[:, None]

    def at_every_node(self, parent: Ints) -> Floats:
        """The whole of `Tree.value`, summed up from the leaves."""
        sums = self._table(self.weights).toarray()
        add_to_ancestors(parent.copy(), sums)
        _to_shares(sums)
        return sums[:, None]

    def _table(self, entries: Floats) -> csr_array:
        """One number for each entry, as a sparse array shaped (nodes, classes)."""
        return csr_array((entries, self.classes, self.starts), (self.shape[0], self.n_classes))


class ClassRuns(NamedTuple):
    """The entries of `LeafClasses` from left to right, so that those under a node are one run."""

    n_classes: int
    classes: NDArray[np.int32]
    weights: Floats
    starts: Ints  # by node
    lengths: Ints

    @classmethod
    def of(cls, table: LeafClasses, starts: Ints, lengths: Ints) -> Self:
        """The entries in the order that gives each node's run this start and length."""
        run_starts = starts.repeat(np.diff(table.starts))  # by entry
        order = np.argsort(run_starts, kind="stable")
        return cls(table.n_classes, table.classes[order], table.weights[order], starts, lengths)

    def weights_at(self, nodes: Ints) -> Floats:
        """Each class's weight under some nodes, shaped (nodes, classes)."""
        lengths = self.lengths[nodes]
        entries = runs(self.starts[nodes], lengths)
        first_cells = np.arange(len(nodes), dtype=np.int64) * self.n_classes
        cells = first_cells.repeat(lengths) + self.classes[entries]
        weights = np.bincount(cells, self.weights[entries], len(nodes) * self.n_classes)
        return np.asarray(weights, np.float64).reshape(len(nodes), self.n_classes)
