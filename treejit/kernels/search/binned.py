"""Large nodes: try the cuts between bins, then sort only the bins that could hold a better one."""

import numpy as np

from treejit.kernels.compiler import helper
from treejit.kernels.layout import ROWS, Bins, Floats, Record, Sample, Search, Sorter
from treejit.kernels.search.bounds import bound_inside
from treejit.kernels.search.contest import ORDER_PER_ROW, gain_to_beat, offer
from treejit.kernels.search.criteria import add_tally, gain_of, is_allowed, set_tally
from treejit.kernels.search.scans import scan
from treejit.kernels.sorting import rank_rows


@helper
def scan_bins(
    lines: Floats, bins: Bins, place: int, search: Search, order: int, bounds: Floats
) -> None:
    """Offer the cut after each bin of one feature, as `~line`, and bound the cuts inside it.

    The missing bin has no inside, so its place in `bounds` takes the feature's highest bound.
    """
    contest, left = search.contest, search.left
    first, missing = np.int64(bins.starts[place]), np.int64(bins.starts[place + 1]) - 1
    for line in range(first, missing):
        bounds[line] = -np.inf
    highest = -np.inf
    for missing_left in range(1 + (lines[missing, ROWS] > 0.0)):
        set_tally(left, lines[missing], float(missing_left))
        bar, here = gain_to_beat(contest, order), order + missing_left
        for line in range(first, missing):
            inside = lines[np.uint64(line)]
            if inside[ROWS] == 0.0:
                continue
            if bins.is_mixed[np.uint64(line)] and inside[ROWS] > 1.0:
                bound = bound_inside(search, inside, bar)
                if bound >= bar:
                    bounds[line], highest = max(bounds[line], bound), max(highest, bound)
            add_tally(left, inside, 1.0)
            here += ORDER_PER_ROW * int(inside[ROWS])
            gain = gain_of(search, bar)
            if gain >= bar and is_allowed(search):
                offer(contest, gain, here, ~line)
                bar = gain_to_beat(contest, order)
    bounds[missing] = highest


@helper
def refine_bins(
    lines: Floats,
    bins: Bins,
    column: Record,
    node: Record,
    sample: Sample,
    search: Search,
    order: int,
    bounds: Floats,
    sorter: Sorter,
) -> None:
    """Sort the rows of one feature's bins whose bounds reach the best gain; offer their cuts."""
    place, bar = column["binned"], gain_to_beat(search.contest, order)
    first, missing = np.int64(bins.starts[place]), np.int64(bins.starts[place + 1]) - 1
    is_chosen, codes, entries = sorter.counts, bins.by_feature[place], sorter.entries
    for line in range(first, missing + 1):
        is_chosen[line - first] = line < missing and bounds[line] >= bar and bounds[line] > -np.inf
    n_chosen, rows = np.uint64(0), sample.rows[node["start"] : node["stop"]]
    for i in range(len(rows)):
        entries[n_chosen] = node["start"] + i
        n_chosen += np.uint64(is_chosen[codes[rows[i]]])
    rank_rows(column, sample.rows, entries[:n_chosen], sorter)
    for missing_left in range(1 + (lines[missing, ROWS] > 0.0)):
        before = search.right  # scans change `search.left`
        set_tally(before, lines[missing], float(missing_left))
        n_scanned, here = 0, order + missing_left
        for line in range(first, missing):
            n_rows = int(lines[line, ROWS])
            if bounds[line] >= bar and bounds[line] > -np.inf:
                set_tally(search.left, before, 1.0)
                scan(entries[n_scanned : n_scanned + n_rows], sample, search, here)
                n_scanned += n_rows
            if n_scanned == n_chosen:
                break
            if n_rows:
                add_tally(before, lines[line], 1.0)
                here += ORDER_PER_ROW * n_rows


@helper
def note_near_bins(lines: Floats, bins: Bins, place: int, cut: int, row: int, node: Record) -> None:
    """Record the bins of the values next to a cut, which follows `row` or else line `~cut`."""
    first, missing = np.int64(bins.starts[place]), np.int64(bins.starts[place + 1]) - 1
    low = high = ~cut - first if cut < 0 else np.int64(bins.by_feature[place, row])
    while cut < 0 and first + high + 1 < missing:
        high += 1
        if lines[first + high, ROWS] > 0.0:
            break
    node["near_bins"][0], node["near_bins"][1] = low, high
