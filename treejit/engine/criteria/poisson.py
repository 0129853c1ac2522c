"""Poisson deviance, for counts."""

import numpy as np

from treejit._jit import Floats
from treejit.engine.criteria.entropy import MultiOutputEntropy
from treejit.engine.criteria.floors import with_floors
from treejit.engine.criteria.multi_output import MeanLoss, MultiOutputSearch
from treejit.engine.criteria.residuals import deviance, set_scales
from treejit.engine.sample import ScaledSample
from treejit.engine.search import Search
from treejit.model import Tree


class Poisson(MeanLoss):
    """Half the mean Poisson deviance, as in scikit-learn. A leaf without events gets a floor."""

    power = 1
    leaf_kind = "rate"

    @classmethod
    def check_targets(cls, targets: Floats) -> None:
        if targets.min() < 0 or not targets.any():
            raise ValueError(
                "criterion='poisson' needs y that is never negative, and not all zero."
            )

    def finished(self, tree: Tree, scaled: ScaledSample) -> Tree:
        def overall_rates() -> Floats:
            return np.average(self.data.outputs, axis=0, weights=self.data.relative_weights)

        return with_floors(tree, overall_rates)

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return deviance(target, value)

    @staticmethod
    def prepare(search: MultiOutputSearch) -> None:
        set_scales(search, 1.0 / search.outputs.shape[1], True)

    # Entropy is the Poisson deviance of the class counts, so the formulas are the same.
    gain = staticmethod(MultiOutputEntropy.gain)
    bound = staticmethod(MultiOutputEntropy.bound)
