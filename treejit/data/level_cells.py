"""The passes over the rows that the scores of levels take. `level_scores.py` says what those are.

Each row lies in a *cell* of a table that has a line for each fold, and a column for each level.
After the folds comes a line for the rows that do not count, which are out of sample already.
After the levels come a column for unseen levels, and one for missing values.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints, kernel

N_FOLDS = 5


class LevelCells:
    """One column's rows, dealt into folds. A group stays whole, or else each level is spread."""

    def __init__(self, codes: Floats, n_levels: int, weights: Floats, groups: Ints | None) -> None:
        """Take each row's code, which is `n_levels` if unseen and NaN if missing."""
        self._shape = N_FOLDS + 1, n_levels + 2
        #: Each row's weight, or 0 if the row does not count.
        self.weights = weights * (codes < n_levels)
        self.groups = groups
        self._cells = np.empty(len(codes), np.int64)
        group_folds = np.empty(0, np.int64)
        if groups is not None:
            is_met = np.bincount(groups, self.weights) > 0.0
            group_folds = ((is_met.cumsum(dtype=np.int64) - 1) % N_FOLDS).take(groups)
        next_places = np.zeros(n_levels + 1, np.int64)
        _deal_rows(codes, self.weights, group_folds, next_places, self._cells)

    def sums(self, amounts: Floats) -> Floats:
        """Return the cells' numbers of rows, sums of the amounts, and sums of their squares.

        The result is shaped (3, folds, levels).
        """
        sums = np.zeros((3, math.prod(self._shape)))
        _sum_by_cell(self._cells, amounts, sums)
        return sums.reshape(3, *self._shape)[:, :-1, :-2].copy()

    def sums_by_group_and_level(self, amounts: Floats) -> Floats:
        """Return the sum of the amounts over each level's rows in each group."""
        assert self.groups is not None
        n_columns = self._shape[1]
        pairs = self.groups * n_columns + self._cells % n_columns
        return np.bincount(np.unique(pairs, return_inverse=True)[1], amounts).astype(np.float64)

    def by_row(self, of_folds: Any, out_of_sample: Any, of_gap: float) -> NDArray[np.float32]:
        """Return the number that each row's cell has. That of an unseen level is 0."""
        table = np.zeros(self._shape, np.float32)
        table[:-1, :-2] = of_folds
        table[-1, :-2] = out_of_sample
        table[:, -1] = of_gap
        return table.take(self._cells)


@kernel
def _deal_rows(
    codes: Floats, weights: Floats, group_folds: Ints, next_places: Ints, cells: Ints
) -> None:
    """Write each row's cell. `next_places` begins at zero.

    Without `group_folds`, the rows that have weight are lined up level by level, and dealt in turn.
    """
    n_levels = len(next_places) - 1
    for row in range(len(codes)):
        if weights[row] > 0.0:
            next_places[np.int64(codes[row]) + 1] += 1
    for level in range(n_levels):
        next_places[level + 1] += next_places[level]

    for row in range(len(codes)):
        level = int(codes[row]) if codes[row] <= n_levels else n_levels + 1  # NaN is not less
        if not weights[row] > 0.0:
            fold = N_FOLDS
        elif len(group_folds):
            fold = group_folds[row]
        else:
            fold = next_places[level] % N_FOLDS
            next_places[level] += 1
        cells[row] = fold * (n_levels + 2) + level


@kernel
def _sum_by_cell(cells: Ints, amounts: Floats, sums: Floats) -> None:
    """Add 1, each row's amount, and the square of that amount, to the three sums of its cell."""
    for row in range(len(cells)):
        cell = np.uint64(cells[row])
        sums[0, cell] += 1.0
        sums[1, cell] += amounts[row]
        sums[2, cell] += amounts[row] * amounts[row]


def standardised(response: Floats, weights: Floats) -> Floats:
    """Return a response with a weighted mean of 0 and a variance of 1; or zeros if constant."""
    values = np.array(response, np.float64)
    _standardise(values, weights)
    return values


@kernel
def _standardise(values: Floats, weights: Floats) -> None:
    """Make some values `standardised`, in place. A row without weight may hold any value."""
    least = np.inf
    greatest = -np.inf
    for row in range(len(values)):
        if weights[row] > 0.0:
            least = min(least, values[row])
            greatest = max(greatest, values[row])
    if not least < greatest:
        for row in range(len(values)):
            values[row] = 0.0
        return

    largest = max(greatest, -least)  # in units of which no square overflows
    total_weight = 0.0
    total = 0.0
    for row in range(len(values)):
        values[row] = values[row] / largest if weights[row] > 0.0 else 0.0
        total_weight += weights[row]
        total += weights[row] * values[row]
    mean = total / total_weight
    squares = 0.0
    for row in range(len(values)):
        values[row] -= mean
        squares += weights[row] * values[row] * values[row]
    spread = math.sqrt(squares / total_weight)
    if spread:
        for row in range(len(values)):
            values[row] /= spread
