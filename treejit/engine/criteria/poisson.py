"""Poisson deviance, for counts."""

import numpy as np

from treejit._jit import Floats
from treejit.engine.criteria.entropy import MultiOutputEntropy
from treejit.engine.criteria.excess import deviance, set_scales
from treejit.engine.criteria.floors import with_floors
from treejit.engine.criteria.multi_output import MeanLoss, MultiOutputSearch
from treejit.engine.search import Search
from treejit.model import Tree


class Poisson(MeanLoss):
    """Half the mean deviance, as in scikit-learn. A leaf without events gets a floor."""

    power = 1
    held_out_loss = "poisson"
    leaf_kind = "rate"

    @classmethod
    def check_targets(cls, targets: Floats) -> None:
        if targets.min() < 0 or not targets.any():
            raise ValueError(
                "criterion='poisson' needs y that is never negative, and not all zero."
            )

    def finished(self, tree: Tree) -> Tree:
        data = self.data
        return with_floors(tree, lambda: np.average(data.outputs, 0, data.relative_weights))

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        return deviance(target, value)

    @staticmethod
    def prepare(search: MultiOutputSearch) -> None:
        set_scales(search, 1.0 / search.outputs.shape[1], True)

    gain = staticmethod(MultiOutputEntropy.gain)
    bound = staticmethod(MultiOutputEntropy.bound)
