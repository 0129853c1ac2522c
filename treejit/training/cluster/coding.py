"""How workers see a partition: as bins, and as the scaled rows at each leaf of the tree so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treejit.data.bins import code_bins
from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.data.survey import Reader
from treejit.kernels.layout import Bins, Records, Rules, Sample
from treejit.kernels.threads import ALONE
from treejit.model.prediction import look_up
from treejit.model.tree import Tree

CHANGED = "The rows changed between two passes. Write the frame to Parquet, and fit on that."


@dataclass(frozen=True, eq=False)
class Coding:
    """How every partition is read, binned and scaled.

    A node's *lines* are the histogram of its numeric features, then a tally for each level of each
    other feature, then the node's own tally.
    """

    reader: Reader
    rules: Rules
    numeric: list[int]
    rulers: Records
    level_lines: dict[int, slice]
    n_lines: int
    target_exponent: int
    weight_unit: float

    def bins_of(self, matrix: Matrix, places: Sequence[int] | None = None) -> Bins:
        """The numeric features, or those at some places among them, as bytes."""
        places = list(range(len(self.numeric)) if places is None else places)
        features = [self.numeric[place] for place in places]
        return code_bins(matrix.select(features), self.rulers[places], ALONE)

    def samples_at(
        self, data: Dataset, tree: Tree, nodes: Sequence[int]
    ) -> Iterator[tuple[int, Sample]]:
        """Each of some leaves that has rows here, and those rows."""
        rows, weights = data.sample()
        turns = np.full(tree.node_count, len(nodes), np.min_scalar_type(len(nodes)))
        turns[list(nodes)] = np.arange(len(nodes))
        keys = look_up(tree, data.matrix, turns, ALONE)[rows]
        order, sizes = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=len(nodes))
        for node, chosen in zip(nodes, np.split(order, sizes.cumsum()), strict=False):
            if len(chosen):
                own = np.empty(0) if weights is None else weights[chosen] / self.weight_unit
                targets = np.ldexp(data.targets[rows[chosen]], -self.target_exponent)
                yield node, Sample(rows[chosen], targets, np.maximum(own, 2.0**-200))
