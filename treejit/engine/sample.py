"""The rows that one tree grows on, in the units that compiled code works in."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import Floats, Indices, Ints, Record, inlined, kernel
from treejit._jit.arrays import times_power_of_two
from treejit._jit.lanes import N_LANES, Lanes, bits_of, count_bits, lane_numbers, splat, where
from treejit._jit.vectors import load_or

#: Targets are scaled to about 2**400, so that neither their squares overflow nor those of tiny
#: differences underflow. Scaling by a power of two loses nothing.
_TARGET_EXPONENT = 400


class Sample(NamedTuple):
    """The training rows. Splitting reorders them so that each node owns a range of positions."""

    rows: Indices
    targets: Floats  # class codes, or scaled values
    weights: Floats  # empty if all are 1


@inlined
def part_of(sample: Sample, node: Record) -> Sample:
    """A node's own range of the sample."""
    start = node["start"]
    stop = node["stop"]
    return Sample(sample.rows[start:stop], sample.targets[start:stop], sample.weights[start:stop])


@inlined
def weight_at(sample: Sample, position: int) -> float:
    """The weight of the row at a position of the sample."""
    return sample.weights[np.uint64(position)] if len(sample.weights) else 1.0


@inlined
def weights_from(part: Sample, position: int) -> Lanes:
    """The weights of eight rows, with 0 past the end."""
    if len(part.weights):
        return load_or(part.weights, position, 0.0)
    return where(lane_numbers() < len(part.rows) - position, splat(1.0), 0.0)


@inlined
def class_from(part: Sample, start: int) -> tuple[int, Lanes]:
    """In rows that lie class by class: where one class ends, and lanes that sum to its weight."""
    label = part.targets[start]
    weights = splat(0.0)
    n_found = N_LANES
    while n_found == N_LANES:
        is_same = load_or(part.targets, start, -1.0) == label
        weights = where(is_same, weights + weights_from(part, start), weights)
        n_found = count_bits(bits_of(is_same))
        start += n_found
    return start, weights


def scale_targets(targets: Floats, size: int = _TARGET_EXPONENT) -> int:
    """Bring regression targets to about 2 ** `size`, in place; return the exponent taken out."""
    exponent = math.frexp(max(targets.max(), -targets.min()))[1] - size
    times_power_of_two(targets, -exponent)
    return exponent


def scale_weights(weights: Floats, unit: float) -> Floats:
    """Weights in some unit, none so small that its products could vanish."""
    return np.maximum(weights / unit, 2.0**-200)


@kernel
def _deal_by_class(sample: Sample, starts: Ints, dealt: Sample) -> None:
    for label in sample.targets:
        starts[np.uint64(np.int64(label) + 2)] += 1
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    for i in range(len(sample.rows)):
        k = np.uint64(np.int64(sample.targets[i]) + 1)
        place = np.uint64(starts[k])
        starts[k] = starts[k] + 1
        dealt.rows[place], dealt.targets[place] = sample.rows[i], sample.targets[i]
        if len(sample.weights):
            dealt.weights[place] = sample.weights[i]


def by_class(sample: Sample, n_classes: int) -> Sample:
    """The same rows, class by class."""
    dealt = Sample._make(map(np.empty_like, sample))
    _deal_by_class(sample, np.zeros(n_classes + 2, np.int64), dealt)
    return dealt


@dataclass(frozen=True, eq=False)
class ScaledSample:
    """One tree's rows in the kernels' units, and the way back to the user's."""

    sample: Sample
    target_exponent: int  # a target is the sample's times 2 to this power
    impurity_exponent: int
    weight_unit: float  # a weight is the sample's times this
    weight: float  # the sample's total
    is_whole: bool  # all the sample's weights are

    @classmethod
    def of(
        cls,
        rows: Indices,
        weights: Floats | None,
        targets: Floats,
        exponent: int,
        power: int,
        keeps_weights: bool,
    ) -> Self:
        """Take `rows`, which are in order and have these positive `weights` and scaled targets."""
        unit = 1.0
        scaled = np.empty(0)
        if weights is not None and keeps_weights:
            scaled = weights.copy()
        elif weights is not None:
            unit = float(weights.max())
            if weights.min() < unit:
                size = math.frexp(unit)[1] - 1
                unit = 1.0 if abs(size) <= 20 else 2.0**size
                scaled = scale_weights(weights, unit)
        total = float(scaled.sum()) if len(scaled) else float(len(rows))
        sample = Sample(rows.copy(), targets, scaled)
        is_whole = (np.floor(scaled) == scaled).all()
        return cls(sample, exponent, power * exponent, unit, total, bool(is_whole))
