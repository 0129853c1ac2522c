"""The splitter for large nodes, which is exact although it works on bins.

`search_feature` tries the cuts between a feature's bins, and bounds the gain of the cuts inside
each bin. Once every feature has been through that, `refine_feature` sorts and scans the rows of
just the bins whose bounds reach the best gain. If those rows are many, it first cuts their bins
into parts (`parts.py`), and bounds those. A feature's last bin holds its missing values.
"""

import numpy as np

from treejit._jit import Floats, Indices, Ints, Record, helper, inlined
from treejit._jit.arrays import Codes
from treejit._jit.lanes import first_bit
from treejit.data.bins import Bins, no_bins
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.sorting import MISSING_RANK, RANK_SHIFT, Sorter, rank_rows
from treejit.engine.splitters.parts import (
    INNER,
    Parts,
    bound_inside,
    bound_parts,
    count_parts_per_bin,
    find_parts,
    lay_out_parts,
    mark_last_parts,
    sum_parts,
)
from treejit.engine.splitters.scans import scan
from treejit.engine.statistics import ROWS, add_stats, set_stats
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import Workspace

_WORD_ROWS = 63  # whose flags fit in one integer


@inlined
def _could_win(bound: float, to_beat: float) -> bool:
    """Whether a bin must be looked into. A bound of -inf means that the bin has no cut to offer."""
    return bound >= to_beat and bound > -np.inf


@inlined
def _count_sides(missing: Floats) -> int:
    """Return how many sides the missing values can take."""
    return 2 if missing[ROWS] > 0.0 else 1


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
    for missing_left in range(_count_sides(histogram[missing_bin])):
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
def _list_rows(
    codes: Codes, is_listed: Indices, sample: Sample, node: Record, entries: Ints
) -> int:
    """Write the positions of a node's rows whose codes are listed, and return their number.

    Flags are first collected as bits, since a store whose place waits for a flag holds up the loads
    that follow it.
    """
    n_listed = np.uint64(0)
    for first in range(node["start"], node["stop"], _WORD_ROWS):
        rows = sample.rows[first : min(first + _WORD_ROWS, node["stop"])]
        bits = 0
        for i in range(len(rows)):
            bits |= int(is_listed[codes[rows[i]]]) << i
        while bits:
            entries[n_listed] = first + first_bit(bits)
            n_listed += np.uint64(1)
            bits &= bits - 1
    return np.int64(n_listed)


@helper
def _scan_listed(
    statistics: Floats,
    bounds: Floats,
    kinds: Codes,
    missing: Floats,
    entries: Ints,
    sample: Sample,
    search: Search,
    order: int,
    to_beat: float,
) -> None:
    """Scan the bins or parts that could win, each from the sum of those before it.

    `entries` is the sorted list of their rows, and then one more entry. Bins have no `kinds`.
    """
    for missing_left in range(_count_sides(missing)):
        before = search.saved  # a scan changes `search.left`
        set_stats(before, missing, float(missing_left))
        n_scanned = 0
        own_order = order + missing_left
        for place in range(len(statistics)):
            n_rows = int(statistics[place, ROWS])
            if _could_win(bounds[place], to_beat):
                stop = n_scanned + n_rows
                if len(kinds) and kinds[place] == INNER:
                    stop += 1  # a scan tries no cut after its last entry
                set_stats(search.left, before, 1.0)
                scan(search, entries[n_scanned:stop], sample, own_order)
                n_scanned += n_rows
            if n_scanned == len(entries) - 1:
                break
            if n_rows:  # an empty bin may hold rounding noise
                add_stats(before, statistics[place], 1.0)
                own_order += ORDER_PER_ROW * n_rows


@helper
def _keep_rows_that_could_win(
    parts: Parts,
    n_parts: int,
    missing: Floats,
    positions: Ints,
    part_by_row: Indices,
    search: Search,
    to_beat: float,
) -> int:
    """Bound the parts, and move to the front the rows of those that could win. Return the count."""
    for part in range(n_parts):
        parts.bounds[part] = -np.inf
    for missing_left in range(_count_sides(missing)):
        set_stats(search.left, missing, float(missing_left))
        bound_parts(search, parts, n_parts, to_beat)
    n_kept = 0
    for i in range(len(positions)):
        if _could_win(parts.bounds[part_by_row[i]], to_beat):
            positions[n_kept] = positions[i]
            n_kept += 1
    return n_kept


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
    parts: Parts,
) -> None:
    """Sort the rows of one feature's bins whose bounds reach the best gain, and scan those rows."""
    place = column["binned"]
    first_bin = np.int64(bins.starts[place])
    missing_bin = np.int64(bins.starts[place + 1]) - 1
    missing = histogram[missing_bin]
    statistics = histogram[first_bin:missing_bin]
    bounds = bounds[first_bin:missing_bin]
    to_beat = gain_to_beat(search.best, order)
    is_listed = sorter.counts  # by code
    n_listed_bins = 0
    for code in range(len(bounds)):
        is_listed[code] = _could_win(bounds[code], to_beat)
        n_listed_bins += np.int64(is_listed[code])
    is_listed[len(bounds)] = False

    entries = sorter.entries
    codes = bins.by_feature[place]
    n_rows = _list_rows(codes, is_listed, sample, node, entries)

    kinds = parts.kinds[:0]
    parts_per_bin = count_parts_per_bin(parts, n_rows, max(n_listed_bins, 1))
    if parts_per_bin:
        positions = entries[:n_rows]
        part_by_row = sorter.buckets
        edges = bins.edges[first_bin:]
        n_parts = lay_out_parts(parts, statistics, edges, is_listed, parts_per_bin)
        find_parts(parts, column, codes, sample.rows, positions, parts_per_bin, sorter)
        sum_parts(search, parts.statistics, sample, positions, part_by_row)
        mark_last_parts(parts, is_listed[: len(bounds)], parts_per_bin)
        n_rows = _keep_rows_that_could_win(
            parts, n_parts, missing, positions, part_by_row, search, to_beat
        )
        statistics = parts.statistics[:n_parts]
        bounds = parts.bounds
        kinds = parts.kinds

    rank_rows(column, sample.rows, entries[:n_rows], sorter)
    entries[n_rows] = (MISSING_RANK << RANK_SHIFT) | int(node["start"])  # above every value
    entries = entries[: n_rows + 1]
    _scan_listed(statistics, bounds, kinds, missing, entries, sample, search, order, to_beat)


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
        sorter = space.sorter
        parts = space.parts
        refine_bins(histogram, bins, column, node, sample, search, order, bounds, sorter, parts)
