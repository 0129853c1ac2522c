"""The steps of the engine's search as kernels, for when a node's rows lie in many places."""

from treejit._jit import Floats, Indices, Ints, Record, Records, kernel
from treejit.data.bins import Bins
from treejit.engine import Sample, node_search, ties
from treejit.engine.criteria import criterion
from treejit.engine.frontier import pop, priority_of, push
from treejit.engine.search import Search
from treejit.engine.splitters import histogram, subset
from treejit.engine.workspace import Levels

search_levels = kernel(subset.search_levels)
refine_bins = kernel(histogram.refine_bins)
start_search = kernel(node_search.start_search)
start_tie_break = kernel(node_search.start_tie_break)
consider = kernel(ties.consider)


@kernel
def sum_levels(values: Floats, part: Sample, search: Search, levels: Levels) -> None:
    """The statistics of each level of a feature, and then of its missing values."""
    subset.levels_from_rows(values, len(levels.statistics) - 1, part, search, levels)


@kernel
def scan_bins(
    sums: Floats, bins: Bins, place: int, search: Search, order: int, bounds: Floats
) -> None:
    """Consider the cuts between one feature's bins."""
    histogram.scan_bins(sums, bins, place, search, order, bounds)


@kernel
def measure(search: Search, part: Sample, record: Record, stats: Floats) -> None:
    """The statistics of some rows."""
    criterion.summarise(search, part, record, stats)


@kernel
def describe(search: Search, record: Record, stats: Floats, value: Floats) -> None:
    """A node's cost and value, from its summed statistics."""
    record["cost"] = criterion.cost(search, stats)
    criterion.leaf_value(search, record, stats, value)


@kernel
def best_first(
    left: Ints, scores: Floats, heap: Indices, progress: Record, nodes: Records, chosen: Ints
) -> int:
    """List the splits that growth under a leaf budget takes, of those known. Return their number.

    The other arguments are scratch for the engine's own frontier. A node's `start` holds its id.
    """
    progress["n_open"] = left[0] >= 0
    n_nodes = 1
    n_chosen = 0
    while progress["n_open"] and n_chosen < len(chosen):
        parent = chosen[n_chosen] = nodes[heap[0]]["start"]
        n_chosen += 1
        pop(heap, progress, nodes)
        for child in range(left[parent], left[parent] + 2):
            if left[child] >= 0:
                nodes[n_nodes]["start"] = child
                nodes[n_nodes]["priority"] = priority_of(scores[child], 0.0)
                push(heap, progress, nodes, n_nodes)
                n_nodes += 1
    return n_chosen
