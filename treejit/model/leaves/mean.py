"""Leaves that hold the mean of y."""

import numpy as np

from treejit._jit import Floats, Ints
from treejit.model.leaves import intervals
from treejit.model.leaves.base import Leaves
from treejit.model.leaves.intervals import Estimate


class Mean(Leaves):
    """Leaves that hold the weighted mean of their rows' targets."""

    name = "mean"

    @property
    def value_name(self) -> str:
        return "mean"

    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        return intervals.means(groups, n_groups, outcomes, weights)

    def values_at_nodes(self, row_leaves: Ints, y: Floats, weights: Floats) -> Floats:
        totals = self.tree.sums_by_node(row_leaves, weights * y)
        node_weights = self.tree.sums_by_node(row_leaves, weights)
        return totals / np.where(node_weights, node_weights, np.nan)

    def training_estimate(self, nodes: Ints) -> Estimate:
        estimate = super().training_estimate(nodes)
        if self.spread is None or not self.tree.is_unweighted_at(nodes):
            return estimate
        n_rows = self.tree.n_rows[nodes].astype(np.float64)
        return intervals.student(estimate.value, self.spread[nodes] / n_rows**0.5, n_rows)
