"""Each numeric value's rank among its feature's distinct values, made once for a forest."""

import math
from dataclasses import dataclass

import numpy as np

from treejit._jit import Indices, Ints, Record, Records, ThreadPool, inlined, kernel
from treejit._jit.arrays import Codes
from treejit._jit.intrinsics import load_index
from treejit._jit.lanes import N_LANES, bits_of, highest, larger, lowest, smaller, splat
from treejit._jit.vectors import load_or
from treejit.data.columns import value_at
from treejit.engine.sorting import Sorter, new_sorter, sort_entries
from treejit.engine.store import BY_ROW_BELOW, FeatureStore, plain_store

MOST_RANKS = 2**29  # so that 32 bits can hold the byte offset of any rank
_PADDING = 4  # four bytes are read for a rank of any size
_BLOCK_ROWS = 64  # transposed at a time, in cache
_ROUNDER = 1.5 * 2.0**52  # a sum with this number has no bits left for a fraction


@dataclass(frozen=True, eq=False)
class RankStore(FeatureStore):
    """A feature store with ranks, as bytes of the narrowest integer type that holds them."""

    by_feature: Codes  # for large nodes, whose rows lie close together
    by_row: Codes  # for small nodes, whose features then share cache lines
    n_distinct: Ints  # by numeric feature; this is also the rank of its missing values
    shape: Ints  # the number of rows, and the bytes in a rank


def rank_store(all_columns: Records, n_rows: int, pool: ThreadPool) -> RankStore:
    """Rank the numeric columns, of which there is at least one."""
    columns = all_columns[all_columns["n_levels"] == 0]
    wide_ranks = np.empty((len(columns), n_rows), np.uint32)
    n_distinct = np.empty(len(columns), np.int64)

    def rank(start: int, stop: int) -> None:
        block = slice(start, stop)
        _rank_columns(columns[block], new_sorter(n_rows), wide_ranks[block], n_distinct[block])

    pool.share_range(rank, len(columns), math.ceil(len(columns) / (4 * pool.n_threads)))

    dtype = np.min_scalar_type(int(n_distinct.max()))
    n_ranks = wide_ranks.size
    flat_by_feature, flat_by_row = np.zeros((2, n_ranks + _PADDING), dtype)
    by_feature = flat_by_feature[:n_ranks].reshape(wide_ranks.shape)
    by_row = flat_by_row[:n_ranks].reshape(n_rows, -1)

    def narrow(start: int, stop: int) -> None:
        by_feature[:, start:stop] = wide_ranks[:, start:stop]
        _transpose(by_feature, start, by_row[start:stop])

    pool.share_range(narrow, n_rows, math.ceil(n_rows / pool.n_threads))
    return RankStore(
        **plain_store(all_columns).members(),
        by_feature=flat_by_feature.view(np.uint8),
        by_row=flat_by_row.view(np.uint8),
        n_distinct=n_distinct,
        shape=np.array([n_rows, dtype.itemsize], np.int64),
    )


@inlined
def _rank_whole_numbers(sorter: Sorter, low: float, span: int, ranks: Indices) -> int:
    """Rank the whole numbers in `sorter.values` without a sort, and count the distinct ones.

    They lie among the `span` whole numbers from `low` up.
    """
    values = sorter.values
    table = sorter.counts  # by value less `low`: first whether the value occurs, then its rank
    for offset in range(span):
        table[offset] = 0
    for row in range(len(ranks)):
        ranks[row] = np.int32(values[row] - low)
    for row in range(len(ranks)):
        table[ranks[row]] = 1
    n_distinct = 0
    for offset in range(span):
        occurs = np.int64(table[offset])
        table[offset] = n_distinct
        n_distinct += occurs
    if n_distinct < span:  # else each offset is its own rank
        for row in range(len(ranks)):
            ranks[row] = table[ranks[row]]
    return n_distinct


@inlined
def _rank_by_sorting(sorter: Sorter, ranks: Indices) -> int:
    """Rank any numbers in `sorter.values`, and count the distinct ones. NaN ranks last."""
    values = sorter.values
    rows = sorter.entries
    n_present = 0
    for row in range(len(ranks)):  # without a branch: the next row overwrites a missing value
        value = values[row]
        values[np.uint64(n_present)] = value
        rows[np.uint64(n_present)] = row
        ranks[row] = len(ranks)  # only missing values keep this, until the last loop
        n_present += value == value
    sort_entries(sorter, rows[:n_present])
    n_distinct = 0
    for i in range(n_present):
        is_new = i == 0 or values[i] != values[i - 1]
        n_distinct += is_new
        ranks[np.uint64(rows[i])] = n_distinct - 1
    for row in range(len(ranks)):
        ranks[row] = min(ranks[row], n_distinct)
    return n_distinct


@kernel
def _rank_columns(columns: Records, sorter: Sorter, ranks: Indices, n_distinct: Ints) -> None:
    """Write each column's ranks, and its number of distinct values."""
    n_rows = ranks.shape[1]
    for feature in range(len(columns)):
        column = columns[feature]
        values = sorter.values[:n_rows]
        for row in range(len(values)):
            values[row] = value_at(column, row)

        lows = splat(np.inf)
        highs = splat(-np.inf)
        has_fractions = 0  # or missing values
        for row in range(0, len(values), N_LANES):
            block = load_or(values, row, values[0])
            lows = smaller(lows, block)
            highs = larger(highs, block)
            rounded = block + _ROUNDER - _ROUNDER
            has_fractions |= bits_of(rounded != block)
        low = lowest(lows)
        high = highest(highs)

        is_whole = not has_fractions and max(-low, high) < 2.0**51  # the rounder fails beyond
        if is_whole and high - low < min(n_rows, len(sorter.counts)):
            span = int(high - low) + 1
            n_distinct[feature] = _rank_whole_numbers(sorter, low, span, ranks[feature])
        else:
            n_distinct[feature] = _rank_by_sorting(sorter, ranks[feature])


@kernel
def _transpose(by_feature: Indices, start: int, by_row: Indices) -> None:
    """Fill `by_row` with the ranks of the rows from `start` on."""
    for first in range(0, len(by_row), _BLOCK_ROWS):
        block = by_row[first : first + _BLOCK_ROWS]
        for feature in range(len(by_feature)):
            feature_ranks = by_feature[feature, start + first :]
            for row in range(len(block)):
                block[row, feature] = feature_ranks[row]


@inlined
def rank_reader(store: RankStore, column: Record, n_rows: int) -> tuple[int, int, int]:
    """Return the address, stride and bit mask by which a node of `n_rows` reads a feature."""
    n_all_rows = store.shape[0]
    rank_bytes = store.shape[1]
    place = column["place"]
    mask = (1 << (8 * rank_bytes)) - 1
    if n_rows * BY_ROW_BELOW < n_all_rows:
        address = np.int64(store.by_row.ctypes.data) + place * rank_bytes
        return address, rank_bytes * len(store.n_distinct), mask
    address = np.int64(store.by_feature.ctypes.data) + place * rank_bytes * n_all_rows
    return address, rank_bytes, mask


@inlined
def rank_at(reader: tuple[int, int, int], row: int) -> int:
    """Return one row's rank, given what `rank_reader` returned."""
    address, stride, mask = reader
    return np.int64(load_index(address + stride * np.int64(row))) & mask
