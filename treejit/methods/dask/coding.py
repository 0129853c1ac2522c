"""How workers see a partition: as bins, and as the scaled rows at each leaf of the tree so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treejit._jit import SERIAL, Records
from treejit.data import Dataset, Matrix
from treejit.data.bins import Bins, code_bins
from treejit.engine import Sample
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.sample import scale_weights
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.statistics import stats_width
from treejit.methods.dask.summary import Reader
from treejit.model import Tree, apply

CHANGED = "The rows changed between two passes. Write the frame to Parquet, and fit on that."


@dataclass(frozen=True, eq=False)
class Coding:
    """How every partition is read, binned and scaled.

    A node's histogram has the bins of its numeric features, then one for each level of each other
    feature, and last the node's own statistics.
    """

    reader: Reader
    criterion: type[Criterion]
    params: GrowthParams
    numeric: list[int]
    mappers: Records
    level_bins: dict[int, slice]
    histogram_size: int
    target_exponent: int
    weight_unit: float

    def new_search(self) -> Search:
        """Scratch space to measure or search one node."""
        return Search.empty(self.criterion, stats_width(self.params.n_classes))

    def bins_of(self, matrix: Matrix, places: Sequence[int] | None = None) -> Bins:
        """The numeric features, or those at some places among them, as bytes."""
        places = list(range(len(self.numeric)) if places is None else places)
        features = [self.numeric[place] for place in places]
        return code_bins(matrix.select(features), self.mappers[places], SERIAL)

    def samples_at(
        self, data: Dataset, tree: Tree, nodes: Sequence[int]
    ) -> Iterator[tuple[int, Sample]]:
        """Each of some leaves that has rows here, and those rows."""
        rows, weights = data.sample()
        turns = np.full(tree.node_count, len(nodes), np.min_scalar_type(len(nodes)))
        turns[list(nodes)] = np.arange(len(nodes), dtype=np.int64)
        keys = apply(tree, data.matrix, turns, SERIAL)[rows]
        order = np.argsort(keys, kind="stable")
        sizes = np.bincount(keys, minlength=len(nodes))
        for node, chosen in zip(nodes, np.split(order, sizes.cumsum()), strict=False):
            if len(chosen):
                own = np.empty(0) if weights is None else weights[chosen]
                own = scale_weights(own, self.weight_unit)
                targets = np.ldexp(data.targets[rows[chosen]], -self.target_exponent)
                yield node, Sample(rows[chosen], targets, own)
