"""Coding numeric features as bytes. Any edges give the same tree; even bins give it sooner."""

import functools
from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, ThreadPool, helper, inlined, kernel
from treejit._jit.arrays import Codes, Flags, Floats, Indices, Ints, Record, Records
from treejit._jit.intrinsics import prefetch
from treejit.data.columns import value_at
from treejit.data.matrix import Matrix, spread_rows

_SAMPLE_ROWS = 1_024, 4_096
_BLOCK_ROWS = 768
_CELLS_PER_TASK = 200_000
_Block = tuple[Floats, Indices]  # scratch space for some rows of one feature


@dataclass(frozen=True, eq=False)
class Bins(Bundle):
    """The numeric features, and those of few levels, as bytes.

    A feature's last bin holds its missing values.
    """

    by_row: Codes  # (rows, features), for histograms
    by_feature: Codes  # (features, rows), for finding the rows of a bin
    starts: Indices  # each feature's first bin in a histogram, then the number of bins
    edges: Floats  # by bin: the largest value that the bin may hold
    is_mixed: Flags  # by bin: whether it may hold other values too


#: A feature's range is cut into this many equal cells, each of which knows its first bin.
N_CELLS = 2048

#: How to find a value's bin: its cell, then a binary search among the edges in that cell.
BIN_MAPPER = np.dtype(
    [
        ("n_edges", "i8"),
        ("origin", "f8"),
        ("scale", "f8"),
        ("n_steps", "i8"),
        ("edges", "f8", 512),  # padded with infinity, so that the search needs no end test
        ("first_bin", "u1", N_CELLS + 8),  # the cell after the range is for missing values
    ]
)


@inlined
def _cell(value: float, origin: float, scale: float) -> int:
    offset = (value - origin) * scale
    offset = offset if offset > 0.0 else 0.0  # NaN too
    offset = offset if offset < N_CELLS - 1.0 else N_CELLS - 1.0
    return np.int32(offset if value == value else N_CELLS)


@helper
def _place_edges(ordered: Floats, stops: Ints, max_edges: int, edges: Floats) -> int:
    """Write at most `max_edges` finite edges for a sorted sample, and return their number."""
    n_values = len(ordered)
    n_distinct = np.uint64(0)
    n_lone = 0
    while n_values and not ordered[n_values - 1] < np.inf:
        n_values -= 1
    for i in range(n_values):  # `ordered` becomes the distinct values, and `stops` where they end
        value = ordered[i]
        is_last = i + 1 == n_values or ordered[i] != ordered[i + 1]
        ordered[n_distinct] = value
        stops[n_distinct] = i + 1
        n_distinct += np.uint64(is_last)
    # rows whose values could not fill a bin
    n_rare = 0
    run_start = 0
    for run in range(n_distinct):
        n_rows = stops[run] - run_start
        run_start = stops[run]
        n_lone = n_lone + (n_rows == 1)
        n_rare = n_rare + n_rows * (n_rows * max_edges < n_values)
    quota = (n_rare if n_distinct > max_edges else 0) / (max_edges + 0.01)
    while True:
        n_edges = run_start = bin_start = 0
        for run in range(n_distinct):
            value = ordered[run]
            stop = stops[run]
            if value > -np.inf and stop - bin_start >= quota and n_edges <= max_edges:
                # Lone values hint at unsampled ones, which must stay out of a frequent value's bin.
                if n_lone and stop - run_start >= max(quota, n_values / 32):
                    edges[n_edges] = np.nextafter(value, -np.inf)
                    n_edges += 1
                edges[n_edges] = value
                n_edges += 1
                bin_start = stop
            run_start = stop
        if n_edges <= max_edges:
            return n_edges
        quota = max(quota, 1.0) * 1.2


@helper
def _index_edges(mapper: Record) -> None:
    edges = mapper["edges"]
    n_edges = mapper["n_edges"]
    for i in range(n_edges, len(edges)):
        edges[i] = np.inf
    # The edge just below zero is subnormal, and arithmetic on those is ten times slower.
    origin = mapper["origin"] = edges[0] if abs(edges[0]) > 1e-300 else 0.0
    scale = (N_CELLS - 1) / (edges[max(n_edges - 1, 0)] - origin)
    scale = mapper["scale"] = scale if 0.0 < scale < np.inf else 0.0
    first_bin = mapper["first_bin"]
    n_done = 0
    first = 0
    n_steps = 0
    for i in range(n_edges + 1):
        last = _cell(edges[i], origin, scale) if i < n_edges else N_CELLS - 1
        first = i if last >= n_done else first
        for cell in range(n_done, last + 1):
            first_bin[np.uint64(cell)] = i
        n_done = last + 1
        while (min(i + 1, n_edges) - first) >> n_steps:
            n_steps += 1
    mapper["n_steps"] = n_steps
    first_bin[N_CELLS] = n_edges + 1


@kernel
def _make_mappers(
    columns: Records, samples: Floats, stops: Ints, max_bins: int, mappers: Records
) -> None:
    """Choose each feature's edges from a sorted sample of its values. A level is its own bin."""
    for feature in range(len(mappers)):
        mapper = mappers[feature]
        mapper["n_edges"] = columns[feature]["n_levels"]
        for code in range(mapper["n_edges"]):
            mapper["edges"][code] = code
        if not mapper["n_edges"]:
            # Two bins have no finite edge: values above the last one, and missing values.
            mapper["n_edges"] = _place_edges(samples[feature], stops, max_bins - 2, mapper["edges"])
        _index_edges(mapper)


@inlined
def _code_if_on_edges(mapper: Record, values: Floats, cells: Indices, codes: Codes) -> bool:
    """Give each value its cell's first bin, and say whether all are that bin's edge or missing."""
    edges = mapper["edges"]
    first_bin = mapper["first_bin"]
    n_off = 0
    for i in range(len(values)):
        value = values[i]
        code = first_bin[cells[i]]
        codes[i] = code
        n_off += (value < edges[code]) | (value > edges[code])
    return n_off == 0


@inlined
def _code_block(
    mapper: Record, values: Floats, work: Indices, codes: Codes, is_mixed: Flags
) -> None:
    """Short loops without branches keep the processor fuller than one long one would."""
    edges = mapper["edges"]
    first_bin = mapper["first_bin"]
    n_pure = 0
    origin = mapper["origin"]
    scale = mapper["scale"]
    for i in range(len(values)):
        work[i] = _cell(values[i], origin, scale)
    for code in range(mapper["n_edges"]):
        n_pure += not is_mixed[code]
    is_discrete = n_pure == mapper["n_edges"] and mapper["n_steps"] <= 1
    if is_discrete and _code_if_on_edges(mapper, values, work, codes):
        return
    for i in range(len(values)):
        work[i] = first_bin[work[i]]
    for level in range(mapper["n_steps"] - 1, 0, -1):
        shift = np.uint64(level)
        later = edges[(1 << level) - 1 :]
        for i in range(len(values)):  # a product in place of the shift would become a branch
            work[i] += np.uint64(values[i] > later[work[i]]) << shift
    for i in range(len(values)):
        codes[i] = work[i] + np.uint32(values[i] > edges[work[i]])
    for i in range(len(values) if n_pure else 0):
        if (values[i] < edges[codes[i]]) > is_mixed[codes[i]]:  # one rare branch, not two
            is_mixed[codes[i]] = True


@kernel
def _code_rows(
    columns: Records, mappers: Records, start: int, stop: int, bins: Bins, scratch: _Block
) -> None:
    """Write the bin of every value in rows `start` to `stop`, and note which bins are mixed.

    Rows go a block at a time, so that both layouts are written in cache.
    """
    block_rows = len(scratch[0])
    work = scratch[1]
    for first in range(start, stop, block_rows):
        last = min(first + block_rows, stop)
        values = scratch[0][: last - first]
        by_row = bins.by_row[first:last]
        for feature in range(len(columns)):
            column = columns[feature]
            by_feature = bins.by_feature[feature][first:last]
            coming = columns[(feature + 1) % len(columns)]
            coming_row = first if feature + 1 < len(columns) else last
            ahead = coming["address"] + coming["stride"] * coming_row
            for i in range(len(values)):
                values[i] = value_at(column, first + i)
            for i in range(0, len(values), 8):
                prefetch(ahead + coming["stride"] * i)
            is_mixed = bins.is_mixed[bins.starts[feature] :]
            _code_block(mappers[feature], values, work, by_feature, is_mixed)
            for i in range(len(values)):
                by_row[i, feature] = by_feature[i]


@functools.cache
def no_bins() -> Bins:
    """Bins for a search that needs none. The one edge is the zero of sparse features."""
    codes = np.empty((0, 0), np.uint8)
    return Bins(codes, codes, np.zeros(1, np.uint32), np.zeros(1), np.empty(0, np.bool_))


def can_bin(columns: Records) -> Flags:
    """Which features fit in a byte: numbers, and categories of few levels."""
    return columns["n_levels"] <= 256 - 2


def make_bins(matrix: Matrix, max_bins: int, pool: ThreadPool) -> Bins:
    """Bin the features that fit in a byte."""
    matrix = matrix.select(np.flatnonzero(can_bin(matrix.columns)))
    return code_bins(matrix, choose_mappers(matrix, max_bins, pool), pool)


def choose_mappers(matrix: Matrix, max_bins: int, pool: ThreadPool) -> Records:
    """Each feature's edges, from a sample of the rows."""
    columns = matrix.columns
    mappers = np.empty(len(matrix.columns), BIN_MAPPER)
    rows = spread_rows(
        matrix.n_rows, min(max(matrix.n_rows // 8, _SAMPLE_ROWS[0]), _SAMPLE_ROWS[1])
    )

    def measure(start: int, stop: int) -> None:
        samples = matrix.take(rows, slice(start, stop))
        samples.sort(axis=1)
        stops = np.empty(len(rows), np.int64)
        _make_mappers(columns[start:stop], samples, stops, max_bins, mappers[start:stop])

    pool.share_range(measure, len(columns), _CELLS_PER_TASK // len(rows))
    return mappers


def code_bins(matrix: Matrix, mappers: Records, pool: ThreadPool) -> Bins:
    """Every value's bin."""
    columns = matrix.columns
    n_rows = matrix.n_rows
    histogram_size = mappers["n_edges"] + 2
    bins = Bins(
        by_row=np.empty((n_rows, len(columns)), np.uint8),
        by_feature=np.empty((len(columns), n_rows), np.uint8),
        starts=np.concatenate([[0], histogram_size.cumsum()]).astype(np.uint32),
        edges=mappers["edges"][:, :256][np.arange(256, dtype=np.int64) < histogram_size[:, None]],
        is_mixed=np.zeros(histogram_size.sum(), np.bool_),
    )
    bins.is_mixed[bins.starts[1:] - 2] = True  # the values above the last finite edge

    def code(start: int, stop: int) -> None:
        scratch = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.uint32)
        _code_rows(columns, mappers, start, stop, bins, scratch)

    pool.share_range(code, n_rows, max(_CELLS_PER_TASK // max(len(columns), 1), _BLOCK_ROWS))
    return bins
