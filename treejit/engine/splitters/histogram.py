"""The splitter for large nodes, which is exact although it works on bins.

`search_feature` tries the cuts between a feature's bins, and bounds the gain of the cuts inside
each bin. Once every feature has been through that, `refine_feature` sorts and scans the rows of
just the bins whose bounds reach the best gain. A feature's last bin holds its missing values.
"""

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
def bound_inside(search: Search, bin_stats: Floats, to_beat: float) -> float:
    """Return a gain that no allowed cut passes inside the bin that follows `search.left`."""
    n_rows = search.total[ROWS]
    n_before = search.left[ROWS]
    n_after = n_rows - n_before - bin_stats[ROWS]
    if min(n_before, n_after) + bin_stats[ROWS] <= search.limits["min_rows"]:
        return -np.inf  # every cut inside leaves a side too small
    if bin_stats[ROWS] == n_rows:
        return np.inf
    return criterion.bound(search, bin_stats, to_beat)


@inlined
def _could_win(bound: float, to_beat: float) -> bool:
    """Whether a bin must be looked into. A bound of -inf means that the bin has no cut to offer."""
    return bound >= to_beat and bound > -np.inf


def _scan_bins(
    histogram: Floats, bins: Bins, place: int, search: Search, order: int, bounds: Floats
) -> None:
    """Consider the cut after each bin of one feature, and write each bin's bound in `bounds`.

    The missing bin has no cuts inside, so its place in `bounds` takes the feature's highest bound.
    """
    best = search.best
    left = search.left
    first_bin = np.int64(bins.starts[place])
    missing_bin = np.int64(bins.starts[place + 1]) - 1
    for bin_ in range(first_bin, missing_bin):
        bounds[bin_] = -np.inf
    highest_bound = -np.inf
    n_sides = 2 if histogram[missing_bin, ROWS] > 0.0 else 1  # that missing values can take
    for missing_left in range(n_sides):
        set_stats(left, histogram[missing_bin], float(missing_left))  # no rows, or the missing ones
        n_missing_left = left[ROWS]
        to_beat = gain_to_beat(best, order)
        bin_ = first_bin - 1
        while bin_ + 1 < missing_bin:
            bin_ = criterion.skip_bins(search, histogram, bin_ + 1, missing_bin - 1, to_beat)
            bin_stats = histogram[np.uint64(bin_)]
            if bin_stats[ROWS] == 0.0:
                continue
            if bins.is_mixed[np.uint64(bin_)] and bin_stats[ROWS] > 1.0:
                bound = bound_inside(search, bin_stats, to_beat)
                if bound >= to_beat:
                    bounds[bin_] = max(bounds[bin_], bound)
                    highest_bound = max(highest_bound, bound)
            add_stats(left, bin_stats, 1.0)
            gain = criterion.gain(search, to_beat)
            if gain >= to_beat and criterion.is_allowed(search):
                cut_order = order + missing_left + ORDER_PER_ROW * int(left[ROWS] - n_missing_left)
                consider(best, gain, cut_order, ~bin_)
                to_beat = gain_to_beat(best, order)
    bounds[missing_bin] = highest_bound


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
    """Sort the rows of one feature's bins whose bounds reach the best gain, and scan those rows."""
    place = column["binned"]
    first_bin = np.int64(bins.starts[place])
    missing_bin = np.int64(bins.starts[place + 1]) - 1
    to_beat = gain_to_beat(search.best, order)
    is_chosen = sorter.counts  # by code
    for bin_ in range(first_bin, missing_bin):
        is_chosen[bin_ - first_bin] = _could_win(bounds[bin_], to_beat)
    is_chosen[missing_bin - first_bin] = False

    # List the rows of the chosen bins, without a branch, and sort them all together.
    codes = bins.by_feature[place]
    rows = sample.rows[node["start"] : node["stop"]]
    entries = sorter.entries
    n_chosen = np.uint64(0)
    for i in range(len(rows)):
        entries[n_chosen] = node["start"] + i
        n_chosen += np.uint64(is_chosen[codes[rows[i]]])
    rank_rows(column, sample.rows, entries[:n_chosen], sorter)

    # Scan each chosen bin's part of that list, starting from the sum of the bins before it.
    n_sides = 2 if histogram[missing_bin, ROWS] > 0.0 else 1
    for missing_left in range(n_sides):
        before = search.saved  # a scan changes `search.left`
        set_stats(before, histogram[missing_bin], float(missing_left))
        n_scanned = 0
        bin_order = order + missing_left
        for bin_ in range(first_bin, missing_bin):
            n_rows = int(histogram[bin_, ROWS])
            if _could_win(bounds[bin_], to_beat):
                set_stats(search.left, before, 1.0)
                scan(search, entries[n_scanned : n_scanned + n_rows], sample, bin_order)
                n_scanned += n_rows
            if n_scanned == n_chosen:
                break
            if n_rows:  # an empty bin may hold rounding noise
                add_stats(before, histogram[bin_], 1.0)
                bin_order += ORDER_PER_ROW * n_rows


@helper
def record_near_bins(space: Workspace, place: int, cut: int, row: int, node: Record) -> None:
    """Give a node the bins on each side of its cut, which follows `row` or else bin `~cut`."""
    histogram = space.histograms[node["slot"]]
    bins = space.store.bins
    first_bin = np.int64(bins.starts[place])
    missing_bin = np.int64(bins.starts[place + 1]) - 1
    if cut >= 0:  # inside a bin
        below = np.int64(bins.by_feature[place, row])
        above = below
    else:  # between a bin and the next one that has rows
        below = ~cut - first_bin
        above = below
        while first_bin + above + 1 < missing_bin:
            above += 1
            if histogram[first_bin + above, ROWS] > 0.0:
                break
    node["bin_below"] = below
    node["bin_above"] = above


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
    """Consider the cuts inside those bins of a feature that could hold the best split."""
    search = space.search
    bounds = space.bounds
    bins = space.store.bins
    highest_bound = bounds[bins.starts[column["binned"] + 1] - 1]
    if _could_win(highest_bound, gain_to_beat(search.best, order)):
        histogram = space.histograms[node["slot"]]
        refine_bins(histogram, bins, column, node, sample, search, order, bounds, space.sorter)
