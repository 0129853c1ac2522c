"""Histograms: the statistics of a node's rows in every bin of every binned feature.

A histogram has the shape (bins, statistics). The bins of all the features lie end to end.
"""

from typing import Any

import numpy as np

from treejit._jit import Floats, helper, kernel
from treejit._jit.intrinsics import LOOKAHEAD, add_four, prefetch
from treejit._jit.lanes import N_LANES
from treejit._jit.vectors import load, store
from treejit.data.bins import Bins, no_bins
from treejit.engine.criteria import criterion
from treejit.engine.criteria.multi_output import MultiOutputSearch
from treejit.engine.sample import Sample, weight_at
from treejit.engine.search import Search
from treejit.engine.statistics import FIRST_SUM, ROWS, WEIGHT

_CACHED_NUMBERS = 65_536  # half a megabyte of histogram at a time stays in cache


@helper
def _add_rows(
    bins: Bins,
    node_sample: Sample,
    centre: float,
    n_classes: int,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """Add a node's rows to the bins of features `start` to `stop - 1`.

    With more than two classes WEIGHT is left out, and so is ROWS unless the rows have weights.
    """
    rows = node_sample.rows
    first_bins = bins.starts[start:stop]
    address = np.int64(bins.by_row.ctypes.data) + start
    stride = bins.by_row.shape[1]
    for i in range(len(rows)):
        later_codes = address + stride * np.int64(rows[min(i + LOOKAHEAD, len(rows) - 1)])
        prefetch(later_codes)
        prefetch(later_codes + len(first_bins) - 1)
        codes = bins.by_row[rows[i]]
        target = node_sample.targets[i] - centre
        weight = weight_at(node_sample, i)
        if n_classes <= 2:  # four statistics, which one vector addition updates
            last_sum = weight * target  # the weight of class 1, or the weighted target
            first_sum = weight - last_sum if n_classes else last_sum * target
            for j in range(len(first_bins)):
                bin_ = first_bins[j] + codes[np.uint64(start + j)]
                add_four(out, bin_, 1.0, weight, first_sum, last_sum)
            continue
        class_place = np.uint64(FIRST_SUM + target)
        for j in range(len(first_bins)):
            out[first_bins[j] + codes[np.uint64(start + j)], class_place] += weight
        if len(node_sample.weights):
            for j in range(len(first_bins)):
                out[first_bins[j] + codes[np.uint64(start + j)], ROWS] += 1.0


@kernel
def fill_histogram(
    bins: Bins,
    node_sample: Sample,
    centre: float,
    n_classes: int,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """Sum a node's rows into the bins of features `start` to `stop - 1`.

    Each bin is summed in row order, so it does not matter how threads share out the features.
    """
    width = out.shape[1]
    while start < stop:
        # Take as many features as stay in cache.
        end = start + 1
        while end < stop and (bins.starts[end] - bins.starts[start]) * width < _CACHED_NUMBERS:
            end += 1
        block = out[bins.starts[start] : bins.starts[end]]
        for i in range(block.size):
            block.flat[i] = 0.0
        _add_rows(bins, node_sample, centre, n_classes, start, end, out)

        if n_classes > 2:  # what `_add_rows` left out follows from the classes' weights
            for bin_ in range(len(block)):
                weight = 0.0
                for k in range(FIRST_SUM, width):
                    weight += block[bin_, k]
                block[bin_, WEIGHT] = weight
                if not len(node_sample.weights):
                    block[bin_, ROWS] = weight
        start = end


@kernel
def subtract_histogram(parent: Floats, child: Floats) -> None:
    """Turn a parent's histogram into that of its other child."""
    for i in range(parent.size):
        parent.flat[i] -= child.flat[i]


def _fill_by_criterion(
    bins: Bins, node_sample: Sample, search: MultiOutputSearch, out: Floats
) -> None:
    """Fill the searched node's histogram with whatever statistics its criterion has.

    After its statistics each bin holds its rows' scaled squared residuals, for `scatter_bound`.
    """
    row_stats = search.row
    width = len(search.total)
    rows = node_sample.rows
    for i in range(out.size):
        out.flat[i] = 0.0
    address = np.int64(bins.by_row.ctypes.data)
    stride = bins.by_row.shape[1]
    for i in range(len(rows)):
        prefetch(address + stride * np.int64(rows[min(i + LOOKAHEAD, len(rows) - 1)]))
        for k in range(width):
            row_stats[k] = 0.0
        criterion.add_row(search, row_stats, node_sample, i)
        squares = 0.0
        for k in range(FIRST_SUM, width):
            residual = row_stats[k] - row_stats[WEIGHT] * search.shares[k]
            squares += search.scales[k] * residual * residual
        row_stats[width] = squares / row_stats[WEIGHT]

        codes = bins.by_row[rows[i]]
        for k in range(0, len(row_stats), N_LANES):
            terms = load(row_stats, k)
            for j in range(len(codes)):
                bin_stats = out[bins.starts[j] + codes[j]]
                store(bin_stats, k, load(bin_stats, k) + terms)


def _fill_nothing(bins: Bins, node_sample: Sample, search: Search, out: Floats) -> None:
    pass


def _choose_fill(criterion_class: Any) -> Any:
    """Return the fill to compile with a criterion. Most never call it, and get an empty one."""
    if criterion_class.has_bound() and not criterion_class.adds_histograms():
        return _fill_by_criterion
    return _fill_nothing


#: For a criterion whose histograms cannot be subtracted, so that each node is filled from its rows.
fill_by_criterion = criterion.specialised(
    _fill_by_criterion, _choose_fill, bins=no_bins(), out=np.empty((0, 0))
)
