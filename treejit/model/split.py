"""One split, and the rules that place it, for every way of growing a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treejit._jit import Flags, Floats, inlined

MOST_DECIMALS = 400  # more than any float has


@inlined
def midpoint(low: float, high: float) -> float:
    """The threshold between two neighbouring values: `low` goes left, and `high` right."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inlined
def threshold_between(low: float, high: float) -> float:
    """The threshold that follows `low`. If `high` is NaN, no value goes right."""
    return midpoint(low, high) if high == high else np.inf


@np.errstate(over="ignore", invalid="ignore")
def decimals_for(thresholds: Floats, neighbours: Floats) -> np.ndarray:
    """To how many places thresholds may be rounded, without passing the values next to them."""
    margins = np.fmin(thresholds - neighbours[:, 0], neighbours[:, 1] - thresholds)
    digits = np.log10(np.fmax(margins, 5e-324))
    digits[~(margins > 0.0)] = -MOST_DECIMALS
    return np.ceil(-np.minimum(digits, MOST_DECIMALS)).astype(np.int16)


@dataclass(frozen=True)
class Split:
    """A test on one feature, with the fields of `Tree`."""

    feature: int
    threshold: float = 0.0
    missing_left: bool = False
    saw_missing: bool = False
    levels: tuple[int, ...] = ()
    neighbours: tuple[float, float] = (np.nan, np.nan)

    @classmethod
    def of_levels(cls, feature: int, entries: Sequence[int], n_levels: int) -> Self:
        """A split on a set: `entries` are as in `Tree.levels`, with missing as code `n_levels`."""
        saw_missing = entries[-1] >> 1 == n_levels
        levels = tuple(entries[: len(entries) - saw_missing])
        return cls(feature, np.nan, saw_missing and bool(entries[-1] & 1), saw_missing, levels)

    def goes_left(self, values: Floats) -> Flags:
        """Which of some values go left. A level that it does not list follows the missing ones."""
        if not self.levels:
            return ~(values > self.threshold) if self.missing_left else values <= self.threshold
        entries = np.array(self.levels)
        sides = np.full(entries[-1] // 2 + 2, self.missing_left)
        sides[entries >> 1] = entries & 1
        return sides[np.fmin(values, len(sides) - 1).astype(np.intp)]

    def between(self, low: float, high: float) -> Self:
        """With its threshold between two neighbours. If `high` is NaN, no value goes right."""
        return replace(self, threshold=threshold_between(low, high), neighbours=(low, high))
