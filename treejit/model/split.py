"""One split, and the rules that place it, for every way of growing a tree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treejit._jit import Flags, Floats, inlined

MOST_DECIMALS = 400  # more than any float has


@inlined
def midpoint(low: float, high: float) -> float:
    """The threshold between two neighbouring values: `low` goes left, and `high` right."""
    middle = low / 2 + high / 2  # halved first, so that the sum cannot overflow
    return middle if low <= middle < high else low


@inlined
def threshold_between(low: float, high: float) -> float:
    """The threshold that follows `low`. If `high` is NaN, no value goes right."""
    return midpoint(low, high) if high == high else np.inf


@inlined
def decimals_for(threshold: float, below: float, above: float) -> int:
    """To how many places a threshold may be rounded, without passing the values next to it."""
    margin = threshold - below
    if above - threshold < margin or margin != margin:  # either neighbour may be NaN
        margin = above - threshold
    if not margin > 0.0:  # with no margin, or an unknown one, keep all
        return MOST_DECIMALS
    return math.ceil(-min(math.log10(margin), float(MOST_DECIMALS)))


@dataclass(frozen=True)
class Split:
    """A test on one feature, with the fields of `Tree`."""

    feature: int
    threshold: float = 0.0
    missing_left: bool = False
    saw_missing: bool = False
    levels: tuple[int, ...] = ()
    neighbours: tuple[float, float] = (np.nan, np.nan)
    unlisted_left: bool = False

    @classmethod
    def of_levels(
        cls, feature: int, entries: Sequence[int], n_levels: int, unlisted_left: bool
    ) -> Self:
        """A split on a set: `entries` are as in `Tree.levels`, with missing as code `n_levels`."""
        split = cls(feature, np.nan, levels=tuple(entries), unlisted_left=unlisted_left)
        last = entries[-1]
        if last >> 1 != n_levels:
            return split
        return replace(
            split, missing_left=bool(last & 1), saw_missing=True, levels=split.levels[:-1]
        )

    def goes_left(self, values: Floats) -> Flags:
        """Flag the values that go left."""
        if not self.levels:
            if self.missing_left:
                return ~(values > self.threshold)  # any comparison with NaN is false
            return values <= self.threshold
        entries = np.array(self.levels)
        codes = entries >> 1
        other = codes[-1] + 1  # stands for every higher code
        is_left_by_code = np.full(other + 1, self.unlisted_left)
        is_left_by_code[codes] = entries & 1
        is_left = is_left_by_code[np.fmin(values, other).astype(np.intp)]
        return np.where(np.isnan(values), self.missing_left, is_left)

    def between(self, low: float, high: float) -> Self:
        """A copy with its threshold between two neighbours. If `high` is NaN, none goes right."""
        return replace(self, threshold=threshold_between(low, high), neighbours=(low, high))
