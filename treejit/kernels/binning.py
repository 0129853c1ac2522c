"""Coding numeric features as bytes. Any edges give the same tree; even bins give it sooner."""

import numpy as np

from treejit.kernels.columns import value_at
from treejit.kernels.compiler import helper, inlined, kernel
from treejit.kernels.intrinsics import prefetch
from treejit.kernels.layout import Bins, Codes, Flags, Floats, Indices, Record, Records

#: A feature's range is cut into this many equal cells, each of which knows its first bin.
N_CELLS = 2048

#: How to find a value's bin: its cell, then a binary search among the edges in that cell.
RULER = np.dtype(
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
    return np.int32(offset if value == value else N_CELLS)  # type: ignore[return-value]


@helper
def _place_edges(ordered: Floats, max_edges: int, edges: Floats) -> int:
    """Write at most `max_edges` finite edges for a sorted sample, and return their number."""
    n_values = n_distinct = n_lone = 0
    while n_values < len(ordered) and ordered[n_values] < np.inf:
        is_new = n_values == 0 or ordered[n_values] != ordered[n_values - 1]
        is_last = n_values + 1 == len(ordered) or ordered[n_values] != ordered[n_values + 1]
        n_distinct += is_new
        n_lone += is_new and is_last
        n_values += 1
    quota = n_distinct / (max_edges + 0.01)
    while True:
        n_edges = run_start = bin_start = 0
        for stop in range(1, n_values + 1):
            value = ordered[stop - 1]
            if stop < n_values and ordered[stop] == value:
                continue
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
def _index_edges(ruler: Record) -> None:
    edges, n_edges = ruler["edges"], ruler["n_edges"]
    for i in range(n_edges, len(edges)):
        edges[i] = np.inf
    # The edge just below zero is subnormal, and arithmetic on those is ten times slower.
    origin = ruler["origin"] = edges[0] if abs(edges[0]) > 1e-300 else 0.0
    scale = (N_CELLS - 1) / (edges[max(n_edges - 1, 0)] - origin)
    scale = ruler["scale"] = scale if 0.0 < scale < np.inf else 0.0
    n_before = n_steps = 0
    for cell in range(N_CELLS):
        ruler["first_bin"][cell] = first = n_before
        while n_before < n_edges and _cell(edges[n_before], origin, scale) == cell:
            n_before += 1
        while (n_before - first) >> n_steps:
            n_steps += 1
    ruler["n_steps"], ruler["first_bin"][N_CELLS] = n_steps, n_edges + 1


@kernel
def make_rulers(columns: Records, samples: Floats, max_bins: int, rulers: Records) -> None:
    """Choose each feature's edges from a sorted sample of its values. A level is its own bin."""
    for feature in range(len(rulers)):
        ruler = rulers[feature]
        ruler["n_edges"] = columns[feature]["n_levels"]
        for code in range(ruler["n_edges"]):
            ruler["edges"][code] = code
        if not ruler["n_edges"]:
            # Two bins have no finite edge: values above the last one, and missing values.
            ruler["n_edges"] = _place_edges(samples[feature], max_bins - 2, ruler["edges"])
        _index_edges(ruler)


@inlined
def _code_if_on_edges(ruler: Record, values: Floats, cells: Indices, codes: Codes) -> bool:
    """Give each value its cell's first bin, and say whether all are that bin's edge or missing."""
    edges, first_bin, n_off = ruler["edges"], ruler["first_bin"], 0
    for i in range(len(values)):
        value, code = values[i], first_bin[cells[i]]
        codes[i] = code
        n_off += (value < edges[code]) | (value > edges[code])
    return n_off == 0


@inlined
def _code_block(
    ruler: Record, values: Floats, work: Indices, codes: Codes, is_mixed: Flags
) -> None:
    """Short loops without branches keep the processor fuller than one long one would."""
    edges, first_bin, n_pure = ruler["edges"], ruler["first_bin"], 0
    origin, scale = ruler["origin"], ruler["scale"]
    for i in range(len(values)):
        work[i] = _cell(values[i], origin, scale)
    for code in range(ruler["n_edges"]):
        n_pure += not is_mixed[code]
    is_discrete = n_pure == ruler["n_edges"] and ruler["n_steps"] <= 1
    if is_discrete and _code_if_on_edges(ruler, values, work, codes):
        return
    for i in range(len(values)):
        work[i] = first_bin[work[i]]
    for level in range(ruler["n_steps"] - 1, 0, -1):
        shift, later = np.uint64(level), edges[(1 << level) - 1 :]
        for i in range(len(values)):  # a product in place of the shift would become a branch
            work[i] += np.uint64(values[i] > later[work[i]]) << shift
    for i in range(len(values)):
        codes[i] = work[i] + np.uint32(values[i] > edges[work[i]])
    for i in range(len(values) if n_pure else 0):
        if (values[i] < edges[codes[i]]) > is_mixed[codes[i]]:  # one rare branch, not two
            is_mixed[codes[i]] = True


@kernel
def code_rows(
    columns: Records,
    rulers: Records,
    start: int,
    stop: int,
    bins: Bins,
    room: tuple[Floats, Indices],
) -> None:
    """Write the bin of every value in rows `start` to `stop`, and note which bins are mixed.

    Rows go a block at a time, as many as `room` holds, so that both layouts are written in cache.
    """
    block_rows, work = len(room[0]), room[1]
    for first in range(start, stop, block_rows):
        last = min(first + block_rows, stop)
        values, by_row = room[0][: last - first], bins.by_row[first:last]
        for feature in range(len(columns)):
            column, by_feature = columns[feature], bins.by_feature[feature][first:last]
            coming = columns[(feature + 1) % len(columns)]
            ahead = coming["address"] + coming["stride"] * (
                first if feature + 1 < len(columns) else last
            )
            for i in range(len(values)):
                values[i] = value_at(column, first + i)
            for i in range(0, len(values), 8):
                prefetch(ahead + coming["stride"] * i)
            is_mixed = bins.is_mixed[bins.starts[feature] :]
            _code_block(rulers[feature], values, work, by_feature, is_mixed)
            for i in range(len(values)):
                by_row[i, feature] = by_feature[i]
