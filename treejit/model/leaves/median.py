"""Leaves that hold the median of y."""

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset
from treejit.model.leaves import intervals
from treejit.model.leaves.base import Leaves
from treejit.model.leaves.intervals import Estimate
from treejit.model.leaves.losses import AbsoluteLoss, Loss


class Median(Leaves):
    """Leaves that hold the weighted median of their rows' targets, as under absolute error."""

    name = "median"
    spread_column = "deviation"
    spread_name = "mean absolute deviation"

    @property
    def value_name(self) -> str:
        return "median"

    @property
    def loss(self) -> Loss:
        return AbsoluteLoss()

    def _spread_from_impurity(self) -> Floats:
        return self.tree.impurity

    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        return intervals.medians(groups, n_groups, outcomes, weights)

    def estimate_columns(
        self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats
    ) -> dict[str, Floats]:
        mean = intervals.means(groups, n_groups, outcomes, weights)
        median = self.estimate(groups, n_groups, outcomes, weights)
        return {
            "mean": mean.value,
            "low": mean.low,
            "high": mean.high,
            "median": median.value,
            "median_low": median.low,
            "median_high": median.high,
        }

    def best_constants(self, data: Dataset) -> dict[str, float]:
        one_group = np.zeros(len(data.targets), np.int64)
        median = self.estimate(one_group, 1, data.targets, data.relative_weights).value[0]
        return super().best_constants(data) | {"median": float(median)}
