"""Each numeric value's rank among its feature's distinct values, made once for a forest."""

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

_PADDING = 4  # four bytes are read for a rank of any size
MOST_RANKS = 2**29  # so that 32 bits can hold where each lies
_BLOCK_ROWS = 64
_ROUNDER = 1.5 * 2.0**52  # adding it leaves no bits for a fraction


@dataclass(frozen=True, eq=False)
class RankStore(FeatureStore):
    """The ranks as well, as bytes of the narrowest type that holds them. Missing ones come last."""

    by_feature: Codes  # for large nodes, whose rows lie close together
    by_row: Codes  # for small ones, whose features then share cache lines
    n_distinct: Ints  # by numeric feature, and so the rank of its missing values
    shape: Ints  # rows, and bytes to a rank


def rank_store(all_columns: Records, n_rows: int, pool: ThreadPool) -> RankStore:
    """Rank the numeric columns, of which there is at least one."""
    columns = all_columns[all_columns["n_levels"] == 0]
    wide = np.empty((len(columns), n_rows), np.uint32)
    n_distinct = np.empty(len(columns), np.int64)

    def rank(start: int, stop: int) -> None:
        own = slice(start, stop)
        _rank_columns(columns[own], new_sorter(n_rows), wide[own], n_distinct[own])

    pool.share_range(rank, len(columns), -(-len(columns) // (4 * pool.n_threads)))
    dtype = np.min_scalar_type(int(n_distinct.max()))
    by_feature, by_row = np.zeros((2, wide.size + _PADDING), dtype)
    narrow = by_feature[: wide.size].reshape(wide.shape)
    across = by_row[: wide.size].reshape(n_rows, -1)

    def copy(start: int, stop: int) -> None:
        narrow[:, start:stop] = wide[:, start:stop]
        _transpose(narrow, start, across[start:stop])

    pool.share_range(copy, n_rows, -(-n_rows // pool.n_threads))
    shape = np.array([n_rows, dtype.itemsize], np.int64)
    as_bytes = {"by_feature": by_feature.view(np.uint8), "by_row": by_row.view(np.uint8)}
    return RankStore(
        **plain_store(all_columns).members(), **as_bytes, n_distinct=n_distinct, shape=shape
    )


@inlined
def _rank_whole_numbers(sorter: Sorter, low: float, n_slots: int, ranks: Indices) -> int:
    """Whole numbers in a short range need no sort."""
    values = sorter.values
    slots = sorter.counts
    n_distinct = 0
    for slot in range(n_slots):
        slots[slot] = 0
    for row in range(len(ranks)):
        ranks[row] = np.int32(values[row] - low)
    for slot in ranks:
        slots[slot] = 1
    for slot in range(n_slots):
        slots[slot], n_distinct = n_distinct, n_distinct + np.int64(slots[slot])
    for row in range(len(ranks) if n_distinct < n_slots else 0):
        ranks[row] = slots[ranks[row]]
    return n_distinct


@inlined
def _rank_by_sorting(sorter: Sorter, ranks: Indices) -> int:
    values = sorter.values
    rows = sorter.entries
    n_present = 0
    n_distinct = 0
    for row in range(len(ranks)):
        value = values[np.uint64(n_present)] = values[row]
        rows[np.uint64(n_present)], ranks[row] = row, len(ranks)
        n_present += value == value
    sort_entries(sorter, rows[:n_present])
    for i in range(n_present):
        n_distinct += i == 0 or values[i] != values[i - 1]
        ranks[np.uint64(rows[i])] = n_distinct - 1
    for row in range(len(ranks)):
        ranks[row] = min(ranks[row], n_distinct)
    return n_distinct


@kernel
def _rank_columns(columns: Records, sorter: Sorter, ranks: Indices, n_distinct: Ints) -> None:
    for feature in range(len(columns)):
        column = columns[feature]
        values = sorter.values[: ranks.shape[1]]
        for row in range(len(values)):
            values[row] = value_at(column, row)
        lows = splat(np.inf)
        highs = splat(-np.inf)
        has_fractions = 0
        for row in range(0, len(values), N_LANES):
            own = load_or(values, row, values[0])
            lows = smaller(lows, own)
            highs = larger(highs, own)
            has_fractions |= bits_of(own + _ROUNDER - _ROUNDER != own)  # or gaps
        low = lowest(lows)
        high = highest(highs)
        if (
            not has_fractions
            and max(-low, high) < 2.0**51
            and high - low < min(ranks.shape[1], len(sorter.counts))
        ):
            n_slots = int(high - low) + 1
            n_distinct[feature] = _rank_whole_numbers(sorter, low, n_slots, ranks[feature])
        else:
            n_distinct[feature] = _rank_by_sorting(sorter, ranks[feature])


@kernel
def _transpose(ranks: Indices, start: int, by_row: Indices) -> None:
    for first in range(0, len(by_row), _BLOCK_ROWS):
        block = by_row[first : first + _BLOCK_ROWS]
        for feature in range(len(ranks)):
            own = ranks[feature, start + first :]
            for row in range(len(block)):
                block[row, feature] = own[row]


@inlined
def rank_reader(ranks: RankStore, column: Record, n_rows: int) -> tuple[int, int, int]:
    """For `rank_at`: the address, stride and mask of a feature's ranks, for a node of this size."""
    n_all = ranks.shape[0]
    size = ranks.shape[1]
    place = column["place"]
    mask = (1 << 8 * size) - 1
    if n_rows * BY_ROW_BELOW < n_all:
        return np.int64(ranks.by_row.ctypes.data) + place * size, size * len(ranks.n_distinct), mask
    return np.int64(ranks.by_feature.ctypes.data) + place * size * n_all, size, mask


@inlined
def rank_at(reader: tuple[int, int, int], row: int) -> int:
    """One row's rank."""
    return np.int64(load_index(reader[0] + reader[1] * np.int64(row))) & reader[2]
