"""Coding features as bytes, for histograms.

Bins only direct the search, which is exact: any edges give the same tree, and bins of even size
give that tree sooner. A value's *code* is the index of its bin among its feature's bins.
"""

import functools
from dataclasses import dataclass

import numpy as np

from treejit._jit import Bundle, ThreadPool, helper, inlined, kernel
from treejit._jit.arrays import Codes, Flags, Floats, Indices, Ints, Record, Records
from treejit._jit.intrinsics import prefetch
from treejit.data.columns import value_at
from treejit.data.matrix import Matrix, spread_rows

_MIN_SAMPLE_ROWS = 1_024  # edges are chosen from an eighth of the rows, within these limits
_MAX_SAMPLE_ROWS = 4_096
_BLOCK_ROWS = 768  # coded at a time, in cache
_CELLS_PER_TASK = 200_000


@dataclass(frozen=True, eq=False)
class Bins(Bundle):
    """The numeric features, and the categories of few levels, as bytes.

    A feature's last bin holds its missing values.
    """

    by_row: Codes  # (rows, features), for histograms
    by_feature: Codes  # (features, rows), for finding the rows of a bin
    starts: Indices  # each feature's first bin in a histogram, then the number of bins
    edges: Floats  # by bin: the largest value that the bin may hold
    is_mixed: Flags  # by bin: whether the bin may hold more than one value

    def continued(self, n_kept: int, others: "Bins") -> "Bins":
        """Return the bins of the first `n_kept` features, and after those some others."""
        n_bins = self.starts[n_kept]
        return Bins(
            by_row=np.concatenate([self.by_row[:, :n_kept], others.by_row], axis=1),
            by_feature=np.concatenate([self.by_feature[:n_kept], others.by_feature]),
            starts=np.concatenate([self.starts[:n_kept], n_bins + others.starts]),
            edges=np.concatenate([self.edges[:n_bins], others.edges]),
            is_mixed=np.concatenate([self.is_mixed[:n_bins], others.is_mixed]),
        )


#: A feature's range is cut into this many equal cells, each of which knows its first bin.
N_CELLS = 2048

#: How to find a value's bin: its cell, then a binary search among the edges in that cell.
BIN_MAPPER = np.dtype(
    [
        ("n_edges", "i8"),
        ("origin", "f8"),  # where the first cell begins
        ("scale", "f8"),  # cells to a unit of the feature
        ("n_steps", "i8"),  # of the binary search, in the cell that has the most edges
        ("edges", "f8", 512),  # padded with infinity, so that the search needs no end test
        ("first_bin", "u1", N_CELLS + 8),  # by cell; the cell after the range is for missing values
    ]
)


@inlined
def _cell(value: float, origin: float, scale: float) -> int:
    """Return a value's cell: the nearest one if it is out of range, and N_CELLS if it is NaN."""
    offset = (value - origin) * scale
    offset = offset if offset > 0.0 else 0.0  # unlike `max`, this turns NaN into 0
    offset = offset if offset < N_CELLS - 1.0 else N_CELLS - 1.0
    return np.int32(offset if value == value else N_CELLS)


@helper
def place_edges(ordered: Floats, stops: Ints, max_edges: int, edges: Floats) -> int:
    """Write at most `max_edges` finite edges for a sorted sample, and return their number."""
    n_values = len(ordered)
    while n_values and not ordered[n_values - 1] < np.inf:  # leave out infinity and NaN
        n_values -= 1

    # Turn `ordered` into the distinct values, and write in `stops` where each one's run ends.
    n_distinct = np.uint64(0)
    for i in range(n_values):
        value = ordered[i]
        is_last = i + 1 == n_values or ordered[i] != ordered[i + 1]
        ordered[n_distinct] = value
        stops[n_distinct] = i + 1
        n_distinct += np.uint64(is_last)

    n_lone = 0  # values that occur once
    n_rare = 0  # rows whose value is too rare to fill a bin
    run_start = 0
    for run in range(n_distinct):
        n_rows = stops[run] - run_start
        run_start = stops[run]
        n_lone += n_rows == 1
        n_rare += n_rows if n_rows * max_edges < n_values else 0

    # End a bin once it has its quota of rows. If that makes too many bins, raise the quota.
    quota = n_rare / (max_edges + 0.01) if n_distinct > max_edges else 0.0
    while True:
        n_edges = 0
        run_start = 0
        bin_start = 0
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
    """Complete a mapper whose edges are set: lay cells over their range, and index the cells."""
    edges = mapper["edges"]
    n_edges = mapper["n_edges"]
    for i in range(n_edges, len(edges)):
        edges[i] = np.inf
    # The edge just below zero is subnormal, and arithmetic on such numbers is ten times slower.
    origin = edges[0] if abs(edges[0]) > 1e-300 else 0.0
    scale = (N_CELLS - 1) / (edges[max(n_edges - 1, 0)] - origin)
    if not 0.0 < scale < np.inf:
        scale = 0.0
    mapper["origin"] = origin
    mapper["scale"] = scale

    first_bin = mapper["first_bin"]
    n_cells_done = 0
    first_in_cell = 0  # the first edge in the current cell
    n_steps = 0
    for i in range(n_edges + 1):
        edge_cell = _cell(edges[i], origin, scale) if i < n_edges else N_CELLS - 1
        if edge_cell >= n_cells_done:
            first_in_cell = i
        for cell in range(n_cells_done, edge_cell + 1):
            first_bin[np.uint64(cell)] = i
        n_cells_done = edge_cell + 1
        n_in_cell = min(i + 1, n_edges) - first_in_cell
        while n_in_cell >> n_steps:
            n_steps += 1
    mapper["n_steps"] = n_steps
    first_bin[N_CELLS] = n_edges + 1


@kernel
def _make_mappers(
    columns: Records, samples: Floats, stops: Ints, max_bins: int, mappers: Records
) -> None:
    """Choose each feature's edges from a sorted sample of its values. Each level gets a bin."""
    for feature in range(len(mappers)):
        mapper = mappers[feature]
        n_levels = columns[feature]["n_levels"]
        if n_levels:
            mapper["n_edges"] = n_levels
            for code in range(n_levels):
                mapper["edges"][code] = code
        else:
            # Two bins have no finite edge: values above the last edge, and missing values.
            mapper["n_edges"] = place_edges(samples[feature], stops, max_bins - 2, mapper["edges"])
        _index_edges(mapper)


@inlined
def _code_block(
    mapper: Record, values: Floats, scratch: Indices, codes: Codes, is_mixed: Flags
) -> None:
    """Write the codes of some values of one feature, and mark the bins that turn out mixed.

    Several short loops without branches keep the processor fuller than one long loop would.
    """
    edges = mapper["edges"]
    first_bin = mapper["first_bin"]
    origin = mapper["origin"]
    scale = mapper["scale"]
    # `scratch` holds each value's cell, and then the lowest bin that the value could be in.
    for i in range(len(values)):
        scratch[i] = _cell(values[i], origin, scale)
    for i in range(len(values)):
        scratch[i] = first_bin[scratch[i]]
    for level in range(mapper["n_steps"] - 1, 0, -1):
        shift = np.uint64(level)
        later_edges = edges[(1 << level) - 1 :]
        for i in range(len(values)):  # a product in place of the shift would become a branch
            scratch[i] += np.uint64(values[i] > later_edges[scratch[i]]) << shift
    for i in range(len(values)):
        codes[i] = scratch[i] + np.uint32(values[i] > edges[scratch[i]])

    n_unmixed = 0
    for code in range(mapper["n_edges"]):
        n_unmixed += not is_mixed[code]
    if n_unmixed:
        for i in range(len(values)):
            is_below_edge = values[i] < edges[codes[i]]
            if is_below_edge > is_mixed[codes[i]]:  # "and not", as one rare branch instead of two
                is_mixed[codes[i]] = True


@kernel
def _code_rows(
    columns: Records,
    mappers: Records,
    start: int,
    stop: int,
    bins: Bins,
    block_values: Floats,
    scratch: Indices,
) -> None:
    """Write the code of every value in rows `start` to `stop - 1`, and mark the mixed bins.

    Rows go a block at a time, so that both layouts are written in cache.
    """
    block_rows = len(block_values)
    for first in range(start, stop, block_rows):
        end = min(first + block_rows, stop)
        values = block_values[: end - first]
        by_row = bins.by_row[first:end]
        for feature in range(len(columns)):
            column = columns[feature]
            for i in range(len(values)):
                values[i] = value_at(column, first + i)

            # The values that come next can load while these are coded.
            next_column = columns[(feature + 1) % len(columns)]
            next_row = first if feature + 1 < len(columns) else end
            next_address = next_column["address"] + next_column["stride"] * next_row
            for i in range(0, len(values), 8):
                prefetch(next_address + next_column["stride"] * i)

            codes = bins.by_feature[feature][first:end]
            is_mixed = bins.is_mixed[bins.starts[feature] :]
            _code_block(mappers[feature], values, scratch, codes, is_mixed)
            for i in range(len(values)):
                by_row[i, feature] = codes[i]


@functools.cache
def no_bins() -> Bins:
    """Return empty bins, for a search that needs none. The one edge is sparse features' zero."""
    codes = np.empty((0, 0), np.uint8)
    return Bins(codes, codes, np.zeros(1, np.uint32), np.zeros(1), np.empty(0, np.bool_))


def can_bin(columns: Records) -> Flags:
    """Return which features fit in a byte: numbers, and categories of few levels."""
    return columns["n_levels"] <= 256 - 2


def make_bins(matrix: Matrix, max_bins: int, pool: ThreadPool, n_skipped: int = 0) -> Bins:
    """Bin the features that fit in a byte, but for the first `n_skipped` of those."""
    matrix = matrix.select(np.flatnonzero(can_bin(matrix.columns))[n_skipped:])
    return code_bins(matrix, choose_mappers(matrix, max_bins, pool), pool)


def choose_mappers(matrix: Matrix, max_bins: int, pool: ThreadPool) -> Records:
    """Return a `BIN_MAPPER` for each feature, with edges chosen from a sample of the rows."""
    columns = matrix.columns
    mappers = np.empty(len(columns), BIN_MAPPER)
    n_sampled = min(max(matrix.n_rows // 8, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    rows = spread_rows(matrix.n_rows, n_sampled)

    def choose(start: int, stop: int) -> None:
        samples = matrix.take(rows, slice(start, stop))
        samples.sort(axis=1)
        stops = np.empty(len(rows), np.int64)
        _make_mappers(columns[start:stop], samples, stops, max_bins, mappers[start:stop])

    pool.share_range(choose, len(columns), _CELLS_PER_TASK // len(rows))
    return mappers


def code_bins(matrix: Matrix, mappers: Records, pool: ThreadPool) -> Bins:
    """Return the bins that the mappers describe, with every value's code."""
    columns = matrix.columns
    n_rows = matrix.n_rows
    n_bins = mappers["n_edges"] + 2
    is_used = np.arange(256, dtype=np.int64) < n_bins[:, None]
    bins = Bins(
        by_row=np.empty((n_rows, len(columns)), np.uint8),
        by_feature=np.empty((len(columns), n_rows), np.uint8),
        starts=np.concatenate([[0], n_bins.cumsum()]).astype(np.uint32),
        edges=mappers["edges"][:, :256][is_used],
        is_mixed=np.zeros(n_bins.sum(), np.bool_),
    )
    bins.is_mixed[bins.starts[1:] - 2] = True  # the values above the last finite edge

    def code(start: int, stop: int) -> None:
        block_values = np.empty(_BLOCK_ROWS)
        scratch = np.empty(_BLOCK_ROWS, np.uint32)
        _code_rows(columns, mappers, start, stop, bins, block_values, scratch)

    rows_per_task = max(_CELLS_PER_TASK // max(len(columns), 1), _BLOCK_ROWS)
    pool.share_range(code, n_rows, rows_per_task)
    return bins
