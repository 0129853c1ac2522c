"""Large nodes: try the cuts between bins, then sort only the bins that could hold a better one."""

import numpy as np

from treejit._jit import Floats, Record, helper, inlined
from treejit.data.bins import Bins, no_bins
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.sorting import Sorter, rank_rows
from treejit.engine.splitters.scans import scan
from treejit.engine.statistics import ROWS, add_stats, set_stats
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import Workspace


@inlined
def bound_inside(search: Search, inside: Floats, to_beat: float) -> float:
    """A gain that no allowed cut inside a bin passes, given the rows before it in `search.left`."""
    n_before = search.left[ROWS]
    n_rows = search.total[ROWS]
    if min(n_before, n_rows - n_before - inside[ROWS]) + inside[ROWS] <= search.best["min_rows"]:
        return -np.inf
    return np.inf if inside[ROWS] == n_rows else criterion.bound(search, inside, to_beat)


def _scan_bins(
    histogram: Floats, bins: Bins, place: int, search: Search, order: int, bounds: Floats
) -> None:
    """Consider the cut after each bin of one feature, and bound the cuts inside it.

    Such a cut is named `~bin_`. The missing bin has no inside, so its place in `bounds` takes
    the feature's highest bound.
    """
    best = search.best
    left = search.left
    first = np.int64(bins.starts[place])
    missing = np.int64(bins.starts[place + 1]) - 1
    for bin_ in range(first, missing):
        bounds[bin_] = -np.inf
    highest = -np.inf
    for missing_left in range(1 + (histogram[missing, ROWS] > 0.0)):
        set_stats(left, histogram[missing], float(missing_left))
        to_beat = gain_to_beat(best, order)
        n_missing = left[ROWS]
        bin_ = first - 1
        while bin_ + 1 < missing:
            bin_ += 1
            bin_ = criterion.skip_bins(search, histogram, bin_, missing - 1, to_beat)
            bin_stats = histogram[np.uint64(bin_)]
            if bin_stats[ROWS] == 0.0:
                continue
            if bins.is_mixed[np.uint64(bin_)] and bin_stats[ROWS] > 1.0:
                bound = bound_inside(search, bin_stats, to_beat)
                if bound >= to_beat:
                    bounds[bin_], highest = max(bounds[bin_], bound), max(highest, bound)
            add_stats(left, bin_stats, 1.0)
            gain = criterion.gain(search, to_beat)
            if gain >= to_beat and criterion.is_allowed(search):
                here = order + missing_left + ORDER_PER_ROW * int(left[ROWS] - n_missing)
                consider(best, gain, here, ~bin_)
                to_beat = gain_to_beat(best, order)
    bounds[missing] = highest


scan_bins = criterion.specialised(_scan_bins, histogram=np.empty((0, 0)), bins=no_bins())


@helper
def refine_bins(
    histogram: Floats,
    bins: Bins,
    column: Record,
    node: Record,
    sample: Sample,
    search: Search,
    order: int,
    bounds: Floats,
    sorter: Sorter,
) -> None:
    """Sort the rows of one feature's bins whose bounds reach the best gain, and scan them."""
    place = column["binned"]
    to_beat = gain_to_beat(search.best, order)
    first = np.int64(bins.starts[place])
    missing = np.int64(bins.starts[place + 1]) - 1
    is_chosen = sorter.counts
    codes = bins.by_feature[place]
    entries = sorter.entries
    for bin_ in range(first, missing + 1):
        is_promising = bounds[bin_] >= to_beat and bounds[bin_] > -np.inf
        is_chosen[bin_ - first] = is_promising and bin_ < missing
    n_chosen = np.uint64(0)
    rows = sample.rows[node["start"] : node["stop"]]
    for i in range(len(rows)):
        entries[n_chosen] = node["start"] + i
        n_chosen += np.uint64(is_chosen[codes[rows[i]]])
    rank_rows(column, sample.rows, entries[:n_chosen], sorter)
    for missing_left in range(1 + (histogram[missing, ROWS] > 0.0)):
        before = search.saved  # scans change `search.left`
        set_stats(before, histogram[missing], float(missing_left))
        n_scanned = 0
        here = order + missing_left
        for bin_ in range(first, missing):
            n_rows = int(histogram[bin_, ROWS])
            if bounds[bin_] >= to_beat and bounds[bin_] > -np.inf:
                set_stats(search.left, before, 1.0)
                scan(search, entries[n_scanned : n_scanned + n_rows], sample, here)
                n_scanned += n_rows
            if n_scanned == n_chosen:
                break
            if n_rows:
                add_stats(before, histogram[bin_], 1.0)
                here += ORDER_PER_ROW * n_rows


@helper
def note_near_bins(space: Workspace, place: int, cut: int, row: int, node: Record) -> None:
    """Record the bins of the values next to a cut, which follows `row` or else bin `~cut`."""
    histogram = space.histograms[node["slot"]]
    bins = space.store.bins
    first = np.int64(bins.starts[place])
    missing = np.int64(bins.starts[place + 1]) - 1
    low = high = ~cut - first if cut < 0 else np.int64(bins.by_feature[place, row])
    while cut < 0 and first + high + 1 < missing:
        high += 1
        if histogram[first + high, ROWS] > 0.0:
            break
    node["near_bins"][0] = low
    node["near_bins"][1] = high


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider the cuts between a feature's bins. `refine_feature` must follow."""
    histogram = space.histograms[node["slot"]]
    bins = space.store.bins
    scan_bins(histogram, bins, column["binned"], space.search, order, space.bounds)


@inlined
def refine_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Look inside the bins. This waits until all features are scanned, as fewer then remain."""
    search = space.search
    bounds = space.bounds
    bins = space.store.bins
    highest = bounds[bins.starts[column["binned"] + 1] - 1]
    if highest >= gain_to_beat(search.best, order) and highest > -np.inf:
        histogram = space.histograms[node["slot"]]
        refine_bins(histogram, bins, column, node, sample, search, order, bounds, space.sorter)
