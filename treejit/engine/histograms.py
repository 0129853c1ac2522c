"""Histograms: the statistics of every bin of every binned feature."""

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
    bins: Bins, part: Sample, centre: float, n_classes: int, first: int, last: int, out: Floats
) -> None:
    rows = part.rows
    starts = bins.starts[first:last]
    address = np.int64(bins.by_row.ctypes.data) + first
    stride = bins.by_row.shape[1]
    for i in range(len(rows)):
        ahead = address + stride * np.int64(rows[min(i + LOOKAHEAD, len(rows) - 1)])
        prefetch(ahead)
        prefetch(ahead + len(starts) - 1)
        codes = bins.by_row[rows[i]]
        target = part.targets[i] - centre
        weight = weight_at(part, i)
        if n_classes <= 2:
            total = weight * target
            other = weight - total if n_classes else total * target
            for j in range(len(starts)):
                add_four(out, starts[j] + codes[np.uint64(first + j)], 1.0, weight, other, total)
            continue
        label = np.uint64(FIRST_SUM + target)
        for j in range(len(starts)):
            out[starts[j] + codes[np.uint64(first + j)], label] += weight
        if len(part.weights):
            for j in range(len(starts)):
                out[starts[j] + codes[np.uint64(first + j)], ROWS] += 1.0


@kernel
def fill_histogram(
    bins: Bins, part: Sample, centre: float, n_classes: int, start: int, stop: int, out: Floats
) -> None:
    """Sum the rows of `part` into the bins of features `start` to `stop`.

    Each bin is summed in row order, so it does not matter how features are shared out.
    """
    width = out.shape[1]
    while start < stop:
        last = start + 1
        while last < stop and (bins.starts[last] - bins.starts[start]) * width < _CACHED_NUMBERS:
            last += 1
        block = out[bins.starts[start] : bins.starts[last]]
        for i in range(block.size):
            block.flat[i] = 0.0
        _add_rows(bins, part, centre, n_classes, start, last, out)
        if n_classes > 2:
            for bin_ in range(len(block)):
                weight = 0.0
                for k in range(FIRST_SUM, width):
                    weight += block[bin_, k]
                block[bin_, WEIGHT] = weight
                if not len(part.weights):
                    block[bin_, ROWS] = weight
        start = last


def _fill_by_criterion(bins: Bins, part: Sample, search: MultiOutputSearch, out: Floats) -> None:
    """The same for any statistics of the node being searched, and their scaled squares."""
    row = search.row
    width = len(search.total)
    rows = part.rows
    for i in range(out.size):
        out.flat[i] = 0.0
    address = np.int64(bins.by_row.ctypes.data)
    stride = bins.by_row.shape[1]
    for i in range(len(rows)):
        prefetch(address + stride * np.int64(rows[min(i + LOOKAHEAD, len(rows) - 1)]))
        for k in range(width):
            row[k] = 0.0
        criterion.add_row(search, row, part, i, 1.0)
        squares = 0.0
        codes = bins.by_row[rows[i]]
        for k in range(FIRST_SUM, width):
            excess = row[k] - row[WEIGHT] * search.shares[k]
            squares += search.scales[k] * excess * excess
        row[width] = squares / row[WEIGHT]
        for k in range(0, len(row), N_LANES):
            terms = load(row, k)
            for j in range(len(codes)):
                bin_ = out[bins.starts[j] + codes[j]]
                store(bin_, k, load(bin_, k) + terms)


def _fill_nothing(bins: Bins, part: Sample, search: Search, out: Floats) -> None:
    pass


#: For a criterion whose histograms cannot be subtracted, so that each node fills its own.
fill_by_criterion = criterion.specialised(
    _fill_by_criterion,
    lambda kind: (
        _fill_nothing if kind.adds_histograms() or not kind.has_bound() else _fill_by_criterion
    ),
    bins=no_bins(),
    out=np.empty((0, 0)),
)


@kernel
def subtract_histogram(parent: Floats, child: Floats) -> None:
    """Turn a parent's histogram into that of its other child."""
    for i in range(parent.size):
        parent.flat[i] -= child.flat[i]
