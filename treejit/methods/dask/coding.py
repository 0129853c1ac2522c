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
from treejit.methods.dask.reader import Reader
from treejit.model import Tree, apply

CHANGED = "The rows changed between two passes. Write the frame to Parquet, and fit on that."


@dataclass(frozen=True, eq=False)
class Coding:
    """How every partition is read, binned and scaled.

    A node's histogram has the bins of the numeric features, then a bin for each level of each
    category, and last the statistics of the whole node. A numeric feature's *place* is its index
    in `numeric`.
    """

    reader: Reader
    criterion: type[Criterion]
    params: GrowthParams
    numeric: list[int]  # the features that are split at a threshold
    mappers: Records  # by place: how a value finds its bin
    level_bins: dict[int, slice]  # by category: its bins, of which the last is for missing values
    histogram_size: int
    target_exponent: int  # kernels see the targets divided by 2 ** this
    weight_unit: float  # kernels see the weights divided by this

    def new_search(self) -> Search:
        """Return scratch space to sum up or search one node."""
        return Search.empty(self.criterion, stats_width(self.params.n_classes))

    def bins_of(self, matrix: Matrix, places: Sequence[int] | None = None) -> Bins:
        """Return each row's bin in every numeric feature, or in the features at some places."""
        places = list(range(len(self.numeric)) if places is None else places)
        features = [self.numeric[place] for place in places]
        return code_bins(matrix.select(features), self.mappers[places], SERIAL)

    def samples_at(
        self, data: Dataset, tree: Tree, nodes: Sequence[int]
    ) -> Iterator[tuple[int, Sample]]:
        """Yield each of some leaves that has rows in a partition, with those rows, scaled."""
        rows, weights = data.rows_with_weight()
        # A row's key is its leaf's index in `nodes`, or len(nodes) at any other leaf. The keys have
        # the smallest type that holds them, which NumPy sorts fastest.
        key_by_node = np.full(tree.node_count, len(nodes), np.min_scalar_type(len(nodes)))
        key_by_node[list(nodes)] = np.arange(len(nodes), dtype=np.int64)
        keys = apply(tree, data.matrix, key_by_node, SERIAL)[rows]
        order = np.argsort(keys, kind="stable")
        stops = np.bincount(keys, minlength=len(nodes)).cumsum()
        for node, positions in zip(nodes, np.split(order, stops), strict=False):
            if not len(positions):
                continue
            node_rows = rows[positions]
            targets = np.ldexp(data.targets[node_rows], -self.target_exponent)
            node_weights = np.empty(0) if weights is None else weights[positions]
            yield node, Sample(node_rows, targets, scale_weights(node_weights, self.weight_unit))
