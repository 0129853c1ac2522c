"""Round numbers: the steps between them, and the digits that a threshold shows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats

_FLOAT_DIGITS = 16
_LEAST_SHOWN_DIGITS = 4


class Step(NamedTuple):
    """The distance between round thresholds: a number, or microseconds, or months."""

    size: float
    is_months: bool = False

    def around(self, values: Floats) -> Floats:
        """Return, in order, the multiples that are next to some value on either side."""
        if self.is_months:
            moments = np.floor(values[np.abs(values) < 2.0**62]).astype("M8[us]")
            months = self._multiples_around(moments.astype("M8[M]").astype(np.float64))
            return months.astype("M8[M]").astype("M8[us]").astype(np.float64)
        multiples = self._multiples_around(values[np.isfinite(values)])
        if self._is_inexact:
            multiples = np.unique([_without_noise(value) for value in multiples.tolist()])
        return multiples[np.isfinite(multiples)] + 0.0  # the sum turns -0.0 into 0.0

    def next_to(self, value: float) -> list[float]:
        """Return the multiples on either side of one value, mostly without the cost of arrays."""
        if self.is_months or not abs(value / self.size) < 2.0**53:
            return self.around(np.array([value])).tolist()
        n_steps = math.floor(value / self.size)
        multiples = [n_steps * self.size, (n_steps + 1) * self.size]
        if self._is_inexact:
            return [_without_noise(multiple) for multiple in multiples]
        return multiples

    def _multiples_around(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            n_steps = np.unique(np.floor(values / self.size))
            return np.union1d(n_steps, n_steps + 1.0) * self.size

    @property
    def _is_inexact(self) -> bool:
        """Whether multiples may miss the round number, as 3 * 0.1 misses 0.3."""
        return bool(self.size % 1.0) or self.size > 2.0**53


def _without_noise(value: float) -> float:
    return float(f"{value:.15g}")


def tens_and_fives(size: float, unit: float = 1.0, least: float = 0.0) -> Iterator[Step]:
    """Yield steps such as 100, 50, 10, 5, 1 and 0.5, for as many digits as a float has.

    The first step is the power of ten above `size`, and none is below `least`. Both of these are
    counted in `unit`s.
    """
    first_exponent = leading_digit(max(abs(size), least)) + 1
    for exponent in range(first_exponent, first_exponent - _FLOAT_DIGITS, -1):
        for step in float(f"1e{exponent}"), float(f"5e{exponent - 1}"):
            if step > 0.0 and least <= step < math.inf:
                yield Step(step * unit)


def leading_digit(value: float) -> int:
    """Return the power of ten of a number's first digit, or 0 for zero."""
    return math.floor(math.log10(abs(value))) if value else 0


def shown_decimals(threshold: float, needed: int) -> int:
    """Return the decimals to show of a threshold that needs so many to part the training rows."""
    return max(needed, _LEAST_SHOWN_DIGITS - 1 - leading_digit(threshold))
