"""Histograms: a tally for every bin of every numeric feature."""

import numpy as np

from treejit.kernels.columns import weight_at
from treejit.kernels.compiler import helper, kernel
from treejit.kernels.intrinsics import add_four, prefetch
from treejit.kernels.layout import FIRST_CLASS, ROWS, WEIGHT, Bins, Floats, Sample

_CACHED_NUMBERS = 65_536  # half a megabyte of histogram at a time stays in cache
_LOOKAHEAD = 24


@helper
def _add_rows(
    bins: Bins, part: Sample, centre: float, n_classes: int, first: int, last: int, lines: Floats
) -> None:
    rows, starts = part.rows, bins.starts[first:last]
    address, stride = np.int64(bins.by_row.ctypes.data) + first, bins.by_row.shape[1]
    for i in range(len(rows)):
        ahead = address + stride * np.int64(rows[min(i + _LOOKAHEAD, len(rows) - 1)])
        prefetch(ahead)
        prefetch(ahead + len(starts) - 1)
        codes = bins.by_row[rows[i]]
        target, weight = part.targets[i] - centre, weight_at(part, i)
        if n_classes <= 2:
            total = weight * target
            other = weight - total if n_classes else total * target
            for j in range(len(starts)):
                add_four(lines, starts[j] + codes[np.uint64(first + j)], 1.0, weight, other, total)
            continue
        label = np.uint64(FIRST_CLASS + target)
        for j in range(len(starts)):
            lines[starts[j] + codes[np.uint64(first + j)], label] += weight
        if len(part.weights):
            for j in range(len(starts)):
                lines[starts[j] + codes[np.uint64(first + j)], ROWS] += 1.0


@kernel
def fill_histogram(
    bins: Bins, part: Sample, centre: float, n_classes: int, start: int, stop: int, lines: Floats
) -> None:
    """Tally the rows of `part` for numeric features `start` to `stop`.

    Each line is summed in row order, so it does not matter how features are shared out.
    """
    width = lines.shape[1]
    while start < stop:
        last = start + 1
        while last < stop and (bins.starts[last] - bins.starts[start]) * width < _CACHED_NUMBERS:
            last += 1
        block = lines[bins.starts[start] : bins.starts[last]]
        for i in range(block.size):
            block.flat[i] = 0.0
        _add_rows(bins, part, centre, n_classes, start, last, lines)
        if n_classes > 2:
            for line in range(len(block)):
                weight = 0.0
                for k in range(FIRST_CLASS, width):
                    weight += block[line, k]
                block[line, WEIGHT] = weight
                if not len(part.weights):
                    block[line, ROWS] = weight
        start = last


@kernel
def subtract_histogram(parent: Floats, child: Floats) -> None:
    """Turn a parent's histogram into that of its other child."""
    for i in range(parent.size):
        parent.flat[i] -= child.flat[i]
