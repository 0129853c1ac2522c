"""Rows sent down a tree, and what they give at its nodes.

The rules, drift, pictures, the editor and the report all take their held-out figures from here.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import Floats, Ints, Threads
from treejit.data import Dataset
from treejit.model import Model
from treejit.model.leaves import Estimate
from treejit.model.raw_predictions import row_leaves


class AtNodes(NamedTuple):
    """For each node, figures on the rows that pass through the node."""

    n_rows: Ints
    weights: Floats
    values: Floats  # as `Leaves.values_at_nodes` gives them; NaN where there is no row


@dataclass(frozen=True, eq=False)
class RoutedRows:
    """Some rows with their targets, and each row's leaf in a one-tree model.

    The figures are for a model of one output, and never follow `class_weight`.
    """

    model: Model
    data: Dataset
    row_leaves: Ints

    @classmethod
    def of(cls, model: Model, data: Dataset, threads: Threads) -> Self:
        """Send rows that have been read down a model's tree."""
        return cls(model, data, row_leaves(model, data.matrix, threads))

    def for_output(self, output: int) -> Self:
        """Return the rows with the model and the targets of one output."""
        if len(self.model.targets) == 1:
            return self
        model = self.model.for_output(output)
        targets = self.model.y_of_output(self.data, output)
        data = replace(self.data, targets=targets, n_classes=model.n_classes)
        return replace(self, model=model, data=data)

    @cached_property
    def weights(self) -> Floats:
        """Each row's `sample_weight`, times any exposure."""
        weights = self.data.own_weights
        return np.ones(len(self.row_leaves)) if weights is None else weights

    @cached_property
    def _with_weight(self) -> tuple[Ints, Floats, Floats]:
        """The leaves, targets and weights of the rows that count."""
        if self.weights.all():
            return self.row_leaves, self.data.targets, self.weights
        rows = np.flatnonzero(self.weights)
        return self.row_leaves[rows], self.data.targets[rows], self.weights[rows]

    def rows_at(self, node: int) -> Ints:
        """The rows that reach a node and have weight."""
        reaches_node = self.model.tree.are_below(self.row_leaves, node)
        if self.data.own_weights is not None:
            reaches_node &= self.data.own_weights > 0.0
        return np.flatnonzero(reaches_node)

    @property
    def n_by_leaf(self) -> Ints:
        """For each node, how many rows with weight end at the node."""
        return np.bincount(self._with_weight[0], minlength=self.model.tree.node_count)

    def estimate_by_leaf(self) -> Estimate:
        """For each node, the value that the rows which end there give, and its interval."""
        return self.model.leaves.estimate(*self._grouped_by_leaf())

    def columns_by_leaf(self) -> dict[str, Any]:
        """For each node, all that `rules(X, y)` says of the rows which end there."""
        columns = self.model.leaves.estimate_columns(*self._grouped_by_leaf())
        return {"n": self.n_by_leaf} | columns

    def _grouped_by_leaf(self) -> tuple[Ints, int, Floats, Floats]:
        """The arguments of `Leaves.estimate`, with a group for each node."""
        tree = self.model.tree
        leaves = self.model.leaves
        groups, y, weights = self._with_weight
        shown = np.zeros(tree.node_count, np.int64)
        shown[tree.leaf_nodes] = leaves.shown_at(tree.leaf_nodes)
        return groups, tree.node_count, leaves.outcomes(y, weights, shown[groups]), weights

    def at_nodes(self) -> AtNodes:
        """The number, the weight and the value of the rows that pass through each node."""
        tree = self.model.tree
        leaves_of_rows, y, weights = self._with_weight
        return AtNodes(
            n_rows=tree.rows_by_node(leaves_of_rows),
            weights=tree.sums_by_node(leaves_of_rows, weights),
            values=self.model.leaves.values_at_nodes(leaves_of_rows, y, weights),
        )

    @cached_property
    def new_gap_splits(self) -> list[int]:
        """The splits at which some of these rows lack the value, though no training row did."""
        if self.model.gates is not None:
            return []
        tree = self.model.tree
        splits = tree.split_nodes[~tree.saw_missing[tree.split_nodes]]
        found = []
        for position in np.unique(tree.feature[splits]).tolist():
            is_missing = np.isnan(self.data.matrix.take(None, [position])[0])
            if is_missing.any():
                n_missing = tree.rows_by_node(self.row_leaves[is_missing])
                meets_gap = (tree.feature[splits] == position) & (n_missing[splits] > 0)
                found += splits[meets_gap].tolist()
        return found
