"""A small record of the rows that shaped a model, to notice when they are given as held out.

The record holds short hashes of a sample of the rows' features, and nothing of their targets. The
hashes are so short that one in 1,024 of all possible rows matches by chance. So no row can be found
by trying values, while many matches in one table still show an overlap.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Indices, Ints, Records, kernel
from treejit.data.columns import value_at
from treejit.data.matrix import Matrix, SparseMatrix
from treejit.data.schema import Schema

Hashes = NDArray[np.uint64]

#: What the rows were used for.
TRAINING = "training"
PRUNING = "pruning"

_CODES_PER_ROW = 1_024  # a short hash, or *code*, is one of so many for each distinct row
_LEAST_ROWS = 512
_MOST_ROWS = 4_096
_CELLS = 2**16  # between those limits, the sample has about so many
_INFINITY_BITS = np.uint32(0x7F800000)  # in single precision
_STANDARD_ERRORS = 4.5  # by which the matches must exceed those expected of new rows


def _scrambled(numbers: Hashes) -> Hashes:
    """Return numbers whose every bit depends on every input bit, by SplitMix64's last step."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))


@lru_cache(16)
def _multipliers(n_columns: int) -> Hashes:
    """Return an odd number for each column, by which its bits enter a row's hash."""
    return _scrambled(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)


def _bits(values: Floats) -> NDArray[np.uint32]:
    """Return the values' bits in single precision, which survive a trip through a text file."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    narrow[np.isnan(narrow)] = np.inf  # NaN has several spellings
    narrow += np.float32(0.0)  # and so has zero
    return narrow.view(np.uint32)


def hash_rows(schema: Schema, matrix: Matrix, rows: Ints) -> Hashes:
    """Return a hash of each of some rows' features.

    The hash is the same for sparse and dense tables, and whatever codes the levels have.
    """
    multipliers = _multipliers(len(matrix.columns))
    if isinstance(matrix, SparseMatrix):
        cells = matrix.sparse[rows]
        cells.data = _bits(cells.data).astype(np.uint64)
        return _scrambled(cells @ multipliers)
    columns = matrix.columns
    level_starts = np.zeros(len(columns) + 1, np.int64)
    level_hashes = [np.empty(0)]
    for position, feature in enumerate(schema.main_features[: len(columns)]):
        if feature.levels:
            level_starts[position + 1] = len(feature.level_hashes)
            level_hashes.append(feature.level_hashes)
    sums = np.zeros(len(rows), np.uint64)
    levels = _LevelHashes(np.concatenate(level_hashes), level_starts.cumsum())
    narrow = np.empty(len(rows), np.float32)
    scratch = narrow, narrow.view(np.uint32)
    _sum_bits(columns, rows.astype(np.uint32), levels, multipliers, scratch, sums)
    return _scrambled(sums)


class _LevelHashes(NamedTuple):
    """The `Feature.level_hashes` of all the columns, end to end."""

    values: Floats
    starts: Ints  # by column; and last the number of values


@kernel
def _sum_bits(
    columns: Records,
    rows: Indices,
    levels: _LevelHashes,
    multipliers: Hashes,
    scratch: tuple[NDArray[np.float32], Indices],
    sums: Hashes,
) -> None:
    """Add to each row's sum the `_bits` of its values, times their columns' multipliers.

    `scratch` is one array of a number for each row, seen as floats and as bits.
    """
    narrow, bits = scratch
    for position in range(len(columns)):
        column = columns[position]
        hashes = levels.values[levels.starts[position] : levels.starts[position + 1]]
        for i in range(len(rows)):
            value = value_at(column, rows[i])
            if len(hashes):
                last = len(hashes) - 1.0  # the hash of a gap
                value = hashes[np.int64(value if value < last else last)]
            narrow[i] = value
        multiplier = multipliers[position]
        for i in range(len(rows)):
            is_zero = narrow[i] == 0.0
            is_missing = narrow[i] != narrow[i]
            value_bits = _INFINITY_BITS if is_missing else bits[i]
            sums[i] += np.uint64(0) if is_zero else multiplier * np.uint64(value_bits)


@lru_cache(16)
def _drawn(n_rows: int, n_columns: int) -> Ints:
    """Return a fixed random sample of rows. Even steps would miss a sorted table's repeats."""
    n_wanted = min(max(_CELLS // n_columns, _LEAST_ROWS), _MOST_ROWS)
    if n_rows <= n_wanted:
        return np.arange(n_rows, dtype=np.int64)
    return np.sort(np.random.default_rng(0).choice(n_rows, n_wanted, replace=False))


def _sample(matrix: Matrix, weights: Floats | None) -> tuple[Ints, int]:
    """Return the sampled rows, and the number of rows with weight from which they were drawn."""
    if weights is None or weights.all():
        return _drawn(matrix.n_rows, len(matrix.columns)), matrix.n_rows
    rows = np.flatnonzero(weights)
    return rows[_drawn(len(rows), len(matrix.columns))], len(rows)


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The short hashes of a sample of one table's rows."""

    use: str  # TRAINING or PRUNING
    n_rows: int
    n_sampled: int
    #: The sampled rows that equal another sampled row. New rows match the sample as often.
    n_repeated: int
    #: A hash of the whole sample, which identifies the table even if all its rows are common.
    checksum: int
    #: The differences between the sorted codes of the distinct rows, which take half the room.
    steps: NDArray[np.uint16]

    @classmethod
    def of(
        cls, schema: Schema, matrix: Matrix, weights: Floats | None, use: str = TRAINING
    ) -> Self:
        """Return the fingerprint of the rows that have weight."""
        matrix = schema.main_features_of(matrix)
        rows, n_rows = _sample(matrix, weights)
        hashes = hash_rows(schema, matrix, rows)
        hashes.sort()
        is_boundary = np.ones(len(rows) + 1, np.bool_)  # between two runs of equal hashes
        is_boundary[1:-1] = hashes[1:] != hashes[:-1]
        distinct = hashes[is_boundary[1:]]
        codes = (distinct % np.uint64(_CODES_PER_ROW * len(distinct))).astype(np.uint32)
        codes.sort()
        steps = np.ediff1d(codes, to_begin=codes[:1]).astype(np.uint16)
        n_repeated = len(rows) - int(np.count_nonzero(is_boundary[1:] & is_boundary[:-1]))
        return cls(use, n_rows, len(rows), n_repeated, _checksum(hashes), steps)

    @property
    def identity(self) -> tuple[Any, ...]:
        """What two fingerprints share only if they are of one table, in one use."""
        return self.use, self.n_rows, self.checksum

    @property
    def is_telling(self) -> bool:
        """Whether every row was sampled and few are repeats, so that any large overlap shows."""
        return self.n_sampled == self.n_rows and 4 * self.n_repeated < self.n_sampled

    def share_in(self, schema: Schema, matrix: Matrix, weights: Floats | None) -> float:
        """Estimate the share of a table's rows that were recorded; 0 if chance explains it."""
        matrix = schema.main_features_of(matrix)
        sampled, n_rows = _sample(matrix, weights)
        rows = np.arange(n_rows, dtype=np.int64) if weights is None else np.flatnonzero(weights)
        checksum = _checksum(hash_rows(schema, matrix, sampled))
        if n_rows == self.n_rows and checksum == self.checksum:
            return 1.0
        distinct, counts = np.unique(hash_rows(schema, matrix, rows), return_counts=True)
        codes = distinct % np.uint64(_CODES_PER_ROW * len(self.steps))
        recorded_codes = self.steps.cumsum(dtype=np.uint64)
        n_matches = counts[np.isin(codes, recorded_codes)].sum()
        expected, error = self._matches_of_new_rows(counts.astype(np.float64))
        if n_matches <= expected + _STANDARD_ERRORS * error:
            return 0.0
        sampled_share = self.n_sampled / self.n_rows
        matching_share = (n_matches - expected) / (n_rows - expected)
        return min(float(matching_share / sampled_share), 1.0)

    def _matches_of_new_rows(self, counts: Floats) -> tuple[float, float]:
        """Return the matches to expect of new rows that repeat so often, and the standard error.

        A row may be in the sample because such rows are common. Its repeats in its own table say
        how common, and so do the repeats within the sample (Good and Turing's estimate).
        """
        n_rows = counts.sum()
        repeated_share = self.n_repeated / self.n_sampled
        chance_sampled = 1.0 - (1.0 - (counts - 1.0) / n_rows) ** self.n_sampled
        n_common = max(float(counts @ chance_sampled), n_rows * repeated_share)
        chances = np.maximum(chance_sampled, repeated_share)
        chances += (1.0 - chances) / _CODES_PER_ROW
        variance = (counts**2) @ (chances * (1.0 - chances)) + 1.0
        # The share of repeats is itself an estimate, and is in doubt even if none was seen. In a
        # table far larger than the sample, the table's own repeats settle the matter.
        doubt = 2.0 * n_rows * repeated_share * (1.0 - repeated_share) + 4.0
        variance += doubt * min(n_rows / self.n_sampled, 4.0)
        return n_common + (n_rows - n_common) / _CODES_PER_ROW, math.sqrt(variance)


def _checksum(hashes: Hashes) -> int:
    return int(hashes.sum(dtype=np.uint64) >> np.uint64(40))
