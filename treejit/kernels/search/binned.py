"""Large nodes: try the cuts between bins, then sort only the bins that could hold a better one."""

import numpy as np

from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    FIRST_CLASS,
    ROWS,
    SUM,
    WEIGHT,
    Bins,
    Floats,
    Record,
    Sample,
    Search,
    Sorter,
)
from treejit.kernels.search.bounds import bound_inside
from treejit.kernels.search.contest import ORDER_PER_ROW, gain_to_beat, offer
from treejit.kernels.search.criteria import (
    add_tally,
    gain_of,
    is_allowed,
    is_two_class_gini,
    set_tally,
)
from treejit.kernels.search.scans import scan
from treejit.kernels.sorting import rank_rows


@inlined
def _pass_hopeless_bins(lines: Floats, line: int, stop: int, search: Search, bar: float) -> int:
    """Send bins left while no cut in or after them can reach `bar`. Return the first that might.

    This is the bound of Gini for any number of classes, worked out for two in registers.
    """
    left, total, share = search.left, search.total[WEIGHT], search.shares[SUM]
    n_rows, weight, zeros, ones = left[ROWS], left[WEIGHT], left[FIRST_CLASS], left[SUM]
    limit = (bar - search.contest["grain"]) / (2.0 * total)
    while line < stop:
        inside = lines[np.uint64(line)]
        excess, after = ones - weight * share, weight + inside[WEIGHT]
        most = max(inside[FIRST_CLASS] * share - excess, excess + inside[SUM] * (1.0 - share))
        least_balance = max(min(weight * (total - weight), after * (total - after)), 0.0)
        if not (most * most < limit * least_balance) | (inside[ROWS] == 0.0):
            break
        keep = min(inside[ROWS], 1.0)  # an empty bin may hold rounding noise
        n_rows, weight = n_rows + inside[ROWS], weight + keep * inside[WEIGHT]
        zeros, ones = zeros + keep * inside[FIRST_CLASS], ones + keep * inside[SUM]
        line += 1
    left[ROWS], left[WEIGHT], left[FIRST_CLASS], left[SUM] = n_rows, weight, zeros, ones
    return line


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
    highest, is_screened = -np.inf, is_two_class_gini(search)
    for missing_left in range(1 + (lines[missing, ROWS] > 0.0)):
        set_tally(left, lines[missing], float(missing_left))
        bar, n_missing, line = gain_to_beat(contest, order), left[ROWS], first - 1
        while line + 1 < missing:
            line += 1
            if is_screened:
                line = _pass_hopeless_bins(lines, line, missing - 1, search, bar)
            inside = lines[np.uint64(line)]
            if inside[ROWS] == 0.0:
                continue
            if bins.is_mixed[np.uint64(line)] and inside[ROWS] > 1.0:
                bound = bound_inside(search, inside, bar)
                if bound >= bar:
                    bounds[line], highest = max(bounds[line], bound), max(highest, bound)
            add_tally(left, inside, 1.0)
            gain = gain_of(search, bar)
            if gain >= bar and is_allowed(search):
                here = order + missing_left + ORDER_PER_ROW * int(left[ROWS] - n_missing)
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
