"""The steps of the engine's search as kernels, for when a node's rows lie in many places.

In memory, one kernel runs a whole search. Here Python runs the search, so each step is a kernel.
"""

from treejit._jit import Floats, Record, kernel
from treejit.data.bins import Bins
from treejit.engine import Sample, node_search, ties
from treejit.engine.criteria import criterion
from treejit.engine.search import Search
from treejit.engine.splitters import histogram, subset
from treejit.engine.workspace import Levels

search_levels = kernel(subset.search_levels)
refine_bins = kernel(histogram.refine_bins)
start_search = kernel(node_search.start_search)
start_tie_break = kernel(node_search.start_tie_break)
consider = kernel(ties.consider)


@kernel
def sum_levels(values: Floats, sample: Sample, search: Search, levels: Levels) -> None:
    """Fill `levels.statistics` for each level of a feature, and then for its missing values."""
    n_levels = len(levels.statistics) - 1
    subset.levels_from_rows(values, n_levels, sample, search, levels)


@kernel
def scan_bins(
    sums: Floats, bins: Bins, place: int, search: Search, order: int, bounds: Floats
) -> None:
    """Consider the cuts between one feature's bins, and fill `bounds` for the cuts inside them."""
    histogram.scan_bins(sums, bins, place, search, order, bounds)


@kernel
def summarise(search: Search, sample: Sample, record: Record, totals: Floats) -> None:
    """Fill `totals` with the statistics of some rows, and note their centre in a node's record."""
    criterion.summarise(search, sample, record, totals)


@kernel
def describe(search: Search, record: Record, totals: Floats, value: Floats) -> None:
    """Fill in a node's cost and `value`, from the statistics of all its rows."""
    record["cost"] = criterion.cost(search, totals)
    criterion.leaf_value(search, record, totals, value)
