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
from treejit.engine.subtree import new_root
from treejit.engine.ties import tolerance


class Cuts(NamedTuple):
    """Of each of some thresholds. One with an empty or forbidden side gains NaN."""

    gains: Floats  # as shares of the node's cost; or if that can be negative, per unit of weight
    is_allowed: Flags  # by the leaf limits, any constraint, and the criterion
    tolerance: float  # gains this close are tied


@kernel
def _sort_between(
    values: Floats, edges: Floats, for_missing: int, groups: Indices, stops: Ints, order: Indices
) -> None:
    """List the rows by the first edge that sends them left, and say where each run stops.

    `edges` is padded with infinity to a power of two, and `groups` starts at zero.
    """
    for level in range(count_bits(len(edges) - 1) - 1, -1, -1):  # a binary search without branches
        shift = np.uint64(level)
        later = edges[(1 << level) - 1 :]
        for i in range(len(values)):
            groups[i] += np.uint64(values[i] > later[groups[i]]) << shift
    for i in range(len(values)):
        groups[i] = groups[i] if values[i] == values[i] else np.uint32(for_missing)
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
    node = nodes[0]
    start = 0
    start_node(sample, node, stats, params, search)
    start_search(search, sample, node, stats, node["centre"], params)
    criterion.clear_left(search)
    for i in range(len(gains)):
        criterion.move_all_left(search, sample, order[start : stops[i]])
        start = stops[i]
        if 0 < start < len(order):
            gains[i] = criterion.gain(search, -np.inf) if node["squared_range"] else 0.0
            is_allowed[i] = criterion.is_allowed(search)


class CutScorer:
    """Scores thresholds at nodes of up to `max_rows`, in scratch space that lasts for one job."""

    def __init__(self, measure: Criterion, settings: Settings, max_rows: int) -> None:
        self._measure = measure
        self._settings = settings
        self._search = measure.new_search(max_rows)
        self._stats = np.zeros(measure.width)
        self._params = settings.params(measure, max_rows, (0.0, 0.0))

    def score(
        self,
        sample: tuple[Indices, Floats | None],
        values: Floats,
        thresholds: Floats,
        missing_left: bool,
        direction: int,
    ) -> Cuts:
        """Those of one or more rising thresholds on the `values` of a sample's rows."""
        (rows, weights) = sample
        n_cuts = len(thresholds)
        measure = self._measure
        stops = np.zeros(n_cuts + 2, np.int64)
        (groups, order) = np.zeros((2, len(rows)), np.uint32)
        edges = np.full(2 ** n_cuts.bit_length(), np.inf)
        edges[:n_cuts] = thresholds
        _sort_between(values, edges, 0 if missing_left else n_cuts, groups, stops, order)
        scaled = measure.sample_of(rows, weights)
        least_weight, _ = self._settings.min_weight_and_gain_in(scaled)
        params = self._params._replace(min_leaf_weight=least_weight)
        self._search.best["direction"] = direction
        found = gains, is_allowed = np.full(n_cuts, np.nan), np.zeros(n_cuts, np.bool_)
        nodes = np.asarray(new_root(len(rows), 0)).reshape(1)
        _score(self._search, scaled.sample, params, nodes, self._stats, order, stops, *found)
        measure.raise_fault(self._search)
        unit = nodes[0]["cost" if measure.is_cost_positive else "weight"] or 1.0
        is_finite = np.isfinite(gains)
        gains = np.where(is_finite, gains / unit, np.nan)
        return Cuts(gains, is_allowed & is_finite, max(tolerance(self._search.best) / unit, 1e-300))
