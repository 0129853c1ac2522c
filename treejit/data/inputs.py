"""Features as the inputs of linear gates: centred numbers, and flags for levels and gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from treejit._jit import Flags, Floats, Ints
from treejit.data.matrix import Matrix

#: The commonest levels get flags, and up to the most, so do others that have some rows.
_FIRST_FLAGS = 64
_MOST_FLAGS = 1_024
_ROWS_FOR_A_FLAG = 5
_TAIL = 0.001  # a number is clipped to its range without this share at each end
_FENCE = 2.0  # and to this many times the width of its middle 90%, beyond that middle
_LEAST_SPREAD = 0.25  # of half the range, so that a column which rarely varies is not magnified


@dataclass(frozen=True, eq=False)
class Inputs:
    """Parallel arrays, with one entry for each input.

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

    @classmethod
    def learn(cls, matrix: Matrix, rows: Ints, weights: Floats) -> Self:
        """The inputs that tell some training rows apart."""
        found: list[tuple[Any, ...]] = []
        for feature, n_levels in enumerate(matrix.columns["n_levels"]):
            values = matrix.take(rows, [feature])[0]
            flags = [np.nan]
            is_present = ~np.isnan(values)
            if n_levels:
                sizes = np.bincount(values[is_present].astype(np.intp), minlength=n_levels)
                common = np.argsort(-sizes, kind="stable")[:_MOST_FLAGS]
                is_first = np.arange(len(common), dtype=np.int64) < _FIRST_FLAGS
                least = np.where(is_first, n_levels > _FIRST_FLAGS, _ROWS_FOR_A_FLAG - 1)
                flags += np.sort(common[sizes[common] > least]).tolist()
            elif (ends := _range_of(values[is_present])) is not None:
                unit = _to_unit(values[is_present], *ends)
                centre = np.average(unit, weights=weights[is_present])
                spread = np.sqrt(np.average((unit - centre) ** 2, weights=weights[is_present]))
                found.append((feature, False, *ends, centre, max(spread, _LEAST_SPREAD), spread))
            for code in flags:
                is_set = ~is_present if code != code else values == code
                if is_set.any() and not is_set.all():
                    share = min(weights[is_set].sum() / weights.sum(), 1.0)
                    found.append((feature, True, code, code, share, 0.5, np.sqrt(share - share**2)))
        found = found or [(0, False, -1.0, 1.0, 0.0, np.inf, 0.0)]  # always zero
        features, is_flag, *numbers = zip(*found, strict=True)
        return cls(np.array(features, np.int64), np.array(is_flag), *np.array(numbers, np.float64))

    def read(self, matrix: Matrix, rows: Ints) -> Floats:
        """Some rows' inputs, shaped (inputs + 1, rows). The last is 1, for the bias."""
        values = matrix.take(rows)
        inputs = np.ones((len(self.feature) + 1, len(rows)))
        flags = np.flatnonzero(self.is_flag)
        numbers = np.flatnonzero(~self.is_flag)
        own = values[self.feature[flags]]
        codes = self.low[flags, None]
        inputs[flags] = (own == codes) | (np.isnan(own) & np.isnan(codes))
        ends = self.low[numbers, None], self.high[numbers, None]
        inputs[numbers] = _to_unit(values[self.feature[numbers]], *ends)
        inputs[:-1] -= self.centre[:, None]
        inputs[:-1] /= self.scale[:, None]
        inputs[np.isnan(inputs)] = 0.0
        return inputs


def _range_of(values: Floats) -> tuple[float, float] | None:
    """The ends of a range that holds nearly all the values, unless they are all one."""
    finite = np.sort(values[np.isfinite(values)])
    if not len(values) or values.min() == values.max():
        return None
    for n_outside in (int(_TAIL * len(finite)), 0) if len(finite) else ():
        if (low := finite[n_outside]) / 2 < (high := finite[-1 - n_outside]) / 2:
            n_tail = min(len(finite) // 20 + 1, (len(finite) - 1) // 2)
            first = float(finite[n_tail])
            last = float(finite[-1 - n_tail])
            fence = _FENCE * (last - first) if first / 2 < last / 2 else np.inf
            return max(low, first - fence), min(high, last + fence)
    only = finite[0] / 2 if len(finite) else 0.0  # beside infinities
    return min(only, -1.0) * 2 - 1.0, max(only, 1.0) * 2 + 1.0


def _to_unit(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    return (values.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2) * 2 - 1  # cannot overflow
