"""The gains of given thresholds among one node's rows, by any criterion."""

from typing import NamedTuple

import numpy as np

from treejit._jit import Flags, Floats, Indices, Ints, Records, kernel
from treejit._jit.lanes import count_bits
from treejit.engine.criteria import criterion
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.node_search import start_search
from treejit.engine.partition import start_node
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams, Settings
from treejit.engine.subtree import new_roots
from treejit.engine.ties import tolerance


class Cuts(NamedTuple):
    """What each of some thresholds gains. A threshold with an empty or forbidden side gains NaN."""

    gains: Floats  # as shares of the node's cost; or if that can be negative, per unit of weight
    is_allowed: Flags  # by the leaf limits, any constraint, and the criterion
    tolerance: float  # gains this close are tied


@kernel
def _group_rows(
    values: Floats, edges: Floats, missing_group: int, groups: Indices, stops: Ints, order: Indices
) -> None:
    """Group the rows by the first edge that sends them left.

    `order` receives the rows, group by group, and `stops` where each group ends in `order`.
    `edges` is padded with infinity to a power of two. `groups` and `stops` start at zero.
    """
    for level in range(count_bits(len(edges) - 1) - 1, -1, -1):  # a binary search without branches
        shift = np.uint64(level)
        later_edges = edges[(1 << level) - 1 :]
        for i in range(len(values)):
            groups[i] += np.uint64(values[i] > later_edges[groups[i]]) << shift

    # A counting sort by group.
    for i in range(len(values)):
        is_present = values[i] == values[i]
        groups[i] = groups[i] if is_present else np.uint32(missing_group)
        stops[groups[i] + np.uint64(1)] += 1
    for k in range(1, len(stops)):
        stops[k] += stops[k - 1]
    for i in range(len(values)):
        order[np.uint64(stops[groups[i]])] = i
        stops[groups[i]] += 1


@kernel
def _score(
    search: Search,
    sample: Sample,
    params: GrowthParams,
    nodes: Records,
    stats: Floats,
    order: Indices,
    stops: Ints,
    gains: Floats,
    is_allowed: Flags,
) -> None:
    """Send one group of rows left at a time, and write what each of those splits gains."""
    node = nodes[0]
    start_node(sample, node, stats, params, search)
    start_search(search, sample, node, stats, node["centre"], params)
    criterion.clear_left(search)
    n_left = 0
    for i in range(len(gains)):
        criterion.move_all_left(search, sample, order[n_left : stops[i]])
        n_left = stops[i]
        if 0 < n_left < len(order):
            is_pure = node["squared_range"] == 0.0
            gains[i] = 0.0 if is_pure else criterion.gain(search, -np.inf)
            is_allowed[i] = criterion.is_allowed(search)


class CutScorer:
    """Scores thresholds at nodes of up to `max_rows`, in scratch space that lasts for one job."""

    def __init__(self, criterion: Criterion, settings: Settings, max_rows: int) -> None:
        self._criterion = criterion
        self._settings = settings
        self._search = criterion.new_search(max_rows)
        self._stats = np.zeros(criterion.width)
        self._params = settings.params(criterion, max_rows, (0.0, 0.0))

    def score(
        self,
        sample: tuple[Indices, Floats | None],
        values: Floats,
        thresholds: Floats,
        missing_left: bool,
        direction: int,
    ) -> Cuts:
        """Return the gains of one or more rising thresholds on a feature.

        `sample` holds the node's rows and weights, and `values` the feature's values in those rows.
        `direction` is the feature's monotonic constraint.
        """
        rows, weights = sample
        n_cuts = len(thresholds)
        edges = np.full(2 ** n_cuts.bit_length(), np.inf)
        edges[:n_cuts] = thresholds
        groups = np.zeros(len(rows), np.uint32)
        order = np.zeros(len(rows), np.uint32)
        stops = np.zeros(n_cuts + 2, np.int64)
        _group_rows(values, edges, 0 if missing_left else n_cuts, groups, stops, order)

        scaled = self._criterion.sample_of(rows, weights)
        min_weight, _ = self._settings.min_weight_and_gain_in(scaled)
        params = self._params._replace(min_leaf_weight=min_weight)
        search = self._search
        search.limits["direction"] = direction
        nodes = new_roots([0, len(rows)], [0])
        gains = np.full(n_cuts, np.nan)
        is_allowed = np.zeros(n_cuts, np.bool_)
        _score(search, scaled.sample, params, nodes, self._stats, order, stops, gains, is_allowed)
        self._criterion.raise_fault(search)

        unit = nodes[0]["cost" if self._criterion.is_cost_positive else "weight"] or 1.0
        is_finite = np.isfinite(gains)
        return Cuts(
            gains=np.where(is_finite, gains / unit, np.nan),
            is_allowed=is_allowed & is_finite,
            tolerance=max(tolerance(search.best) / unit, 1e-300),
        )
