"""Features as the inputs of linear gates: centred numbers, and flags for levels and gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import Flags, Floats, Ints
from treejit.data.matrix import Matrix

#: The commonest levels get flags, and up to the most, so do others that have some rows.
_FIRST_FLAGS = 64
_MOST_FLAGS = 1_024
_ROWS_FOR_A_FLAG = 5
_FLAG_SCALE = 0.5
_TAIL = 0.001  # a number is clipped to its range without this share at each end
_FENCE = 2.0  # and to this many times the width of its middle 90%, beyond that middle
_LEAST_SPREAD = 0.25  # of half the range, so that a column which rarely varies is not magnified


class _Input(NamedTuple):
    """One entry of each array in `Inputs`."""

    feature: int
    is_flag: bool
    low: float
    high: float
    centre: float
    scale: float
    spread: float


#: The one input of a table in which nothing varies.
_ALWAYS_ZERO = _Input(0, False, low=-1.0, high=1.0, centre=0.0, scale=np.inf, spread=0.0)


@dataclass(frozen=True, eq=False)
class Inputs:
    """The inputs of a soft tree's gates, as parallel arrays with one entry for each input.

    A number is clipped to its range, which is mapped to -1 to 1, and a gap takes its mean. A flag
    says whether the value is `low`, or missing if that is NaN. Both are then centred and scaled.
    """

    feature: Ints
    is_flag: Flags
    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    spread: Floats  # the standard deviation, before scaling
    #: For the flag of a level: the code of an unseen level; else NaN. Formats 1 and 2 have none.
    unseen_code: Floats | None = None

    @classmethod
    def learn(cls, matrix: Matrix, rows: Ints, weights: Floats) -> Self:
        """Return the inputs that tell some training rows apart."""
        inputs = []
        for feature, n_levels in enumerate(matrix.columns["n_levels"]):
            values = matrix.take(rows, [feature])[0]
            is_present = ~np.isnan(values)
            flagged_codes = [np.nan]
            if n_levels:
                flagged_codes += _common_codes(values[is_present], n_levels)
            else:
                inputs.append(_number_input(feature, values[is_present], weights[is_present]))
            for code in flagged_codes:
                is_set = ~is_present if np.isnan(code) else values == code
                inputs.append(_flag_input(feature, code, is_set, weights))
        varying = [one for one in inputs if one is not None] or [_ALWAYS_ZERO]
        features, is_flag, *numbers = zip(*varying, strict=True)
        positions = np.array(features, np.int64)
        low, high, centre, scale, spread = np.array(numbers, np.float64)
        is_level = np.array(is_flag) & ~np.isnan(low)
        unseen_code = np.where(is_level, matrix.columns["n_levels"][positions], np.nan)
        return cls(positions, np.array(is_flag), low, high, centre, scale, spread, unseen_code)

    @cached_property
    def _shares_of_present(self) -> Floats:
        """For the flag of each level: the level's share of the rows that have a value."""
        is_gap_flag = self.is_flag & np.isnan(self.low)
        gap_shares = np.bincount(self.feature, np.where(is_gap_flag, self.centre, 0.0))
        return self.centre / np.maximum(1.0 - gap_shares[self.feature], 1e-12)

    def read(self, matrix: Matrix, rows: Ints) -> Floats:
        """Return some rows' inputs, shaped (inputs + 1, rows). The last is 1, for the bias."""
        values = matrix.take(rows)
        inputs = np.ones((len(self.feature) + 1, len(rows)))

        flags = np.flatnonzero(self.is_flag)
        flagged_values = values[self.feature[flags]]
        codes = self.low[flags, None]
        inputs[flags] = (flagged_values == codes) | (np.isnan(flagged_values) & np.isnan(codes))
        if self.unseen_code is not None:  # an unseen level is the average of the levels
            is_unseen = flagged_values == self.unseen_code[flags, None]
            inputs[flags] += is_unseen * self._shares_of_present[flags, None]

        numbers = np.flatnonzero(~self.is_flag)
        lows = self.low[numbers, None]
        highs = self.high[numbers, None]
        inputs[numbers] = _to_unit_range(values[self.feature[numbers]], lows, highs)

        inputs[:-1] -= self.centre[:, None]
        inputs[:-1] /= self.scale[:, None]
        inputs[np.isnan(inputs)] = 0.0
        return inputs


def _common_codes(codes: Floats, n_levels: int) -> list[float]:
    """Return, in order, the codes of the levels that have enough rows for a flag."""
    sizes = np.bincount(codes.astype(np.intp), minlength=n_levels)
    commonest = np.argsort(-sizes, kind="stable")[:_MOST_FLAGS]
    least_rows = np.full(len(commonest), _ROWS_FOR_A_FLAG, np.int64)
    least_rows[:_FIRST_FLAGS] = 2 if n_levels > _FIRST_FLAGS else 1
    return np.sort(commonest[sizes[commonest] >= least_rows]).tolist()


def _flag_input(feature: int, code: float, is_set: Flags, weights: Floats) -> _Input | None:
    """Return the input that flags a code, or None if it is the same in every row."""
    if is_set.all() or not is_set.any():
        return None
    share = min(weights[is_set].sum() / weights.sum(), 1.0)
    return _Input(feature, True, code, code, share, _FLAG_SCALE, np.sqrt(share - share**2))


def _number_input(feature: int, values: Floats, weights: Floats) -> _Input | None:
    """Return the input for a feature's present values, or None if they are all equal."""
    if not len(values) or values.min() == values.max():
        return None
    low, high = _range_of(values)
    scaled = _to_unit_range(values, low, high)
    centre = np.average(scaled, weights=weights)
    spread = np.sqrt(np.average((scaled - centre) ** 2, weights=weights))
    return _Input(feature, False, low, high, centre, max(spread, _LEAST_SPREAD), spread)


def _range_of(values: Floats) -> tuple[float, float]:
    """Return the ends of a range that holds nearly all the values.

    Ends are compared by their halves, since `_to_unit_range` divides by the difference of those.
    """
    finite = np.sort(values[np.isfinite(values)])
    if not len(finite):
        return _range_around(0.0)
    for n_outside in int(_TAIL * len(finite)), 0:
        low = finite[n_outside]
        high = finite[-1 - n_outside]
        if low / 2 < high / 2:
            n_tail = min(len(finite) // 20 + 1, (len(finite) - 1) // 2)
            middle_low = float(finite[n_tail])
            middle_high = float(finite[-1 - n_tail])
            fence = np.inf
            if middle_low / 2 < middle_high / 2:
                fence = _FENCE * (middle_high - middle_low)
            return max(low, middle_low - fence), min(high, middle_high + fence)
    return _range_around(finite[0])


def _range_around(value: float) -> tuple[float, float]:
    """Return a range that parts a column's only finite value from its infinities."""
    return min(value / 2, -1.0) * 2 - 1.0, max(value / 2, 1.0) * 2 + 1.0


def _to_unit_range(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Clip values to a range, and map the range to -1 to 1. Halving first prevents an overflow."""
    return (values.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2) * 2 - 1
