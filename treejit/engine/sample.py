"""The rows that one tree grows on, in the units that compiled code works in.

A *row* is an index into the user's table. A *position* is an index into the sample's arrays.
"""

import math
from collections.abc import Sequence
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
def sample_at(sample: Sample, node: Record) -> Sample:
    """Return a view of the range of the sample that a node owns."""
    start = node["start"]
    stop = node["stop"]
    return Sample(sample.rows[start:stop], sample.targets[start:stop], sample.weights[start:stop])


@inlined
def weight_at(sample: Sample, position: int) -> float:
    """Return the weight of the row at a position of the sample."""
    return sample.weights[np.uint64(position)] if len(sample.weights) else 1.0


@inlined
def weights_from(sample: Sample, position: int) -> Lanes:
    """Return the weights of the eight rows from a position on, with 0 past the sample's end."""
    if len(sample.weights):
        return load_or(sample.weights, position, 0.0)
    return where(lane_numbers() < len(sample.rows) - position, splat(1.0), 0.0)


@inlined
def class_from(sample: Sample, start: int) -> tuple[int, Lanes]:
    """Return where the class that begins at `start` ends, and lanes that sum to its weight.

    The rows must lie class by class.
    """
    label = sample.targets[start]
    weights = splat(0.0)
    n_found = N_LANES
    while n_found == N_LANES:
        is_same = load_or(sample.targets, start, -1.0) == label
        weights = where(is_same, weights + weights_from(sample, start), weights)
        n_found = count_bits(bits_of(is_same))
        start += n_found
    return start, weights


def scale_targets(targets: Floats, size: int = _TARGET_EXPONENT) -> int:
    """Bring regression targets to about 2 ** `size`, in place; return the exponent taken out."""
    largest = max(targets.max(), -targets.min())
    exponent = math.frexp(largest)[1] - size
    times_power_of_two(targets, -exponent)
    return exponent


def scale_weights(weights: Floats, unit: float) -> Floats:
    """Return weights in some unit, none so small that its products could vanish."""
    return np.maximum(weights / unit, 2.0**-200)


def _weights_and_unit(weights: Floats) -> tuple[Floats, float]:
    """Return weights in a unit that is safe from overflow, and that unit.

    Equal weights become an empty array. Weights of an ordinary size are kept, so that whole numbers
    stay whole.
    """
    largest = float(weights.max())
    if weights.min() == largest:
        return np.empty(0), largest
    exponent = math.frexp(largest)[1] - 1
    unit = 1.0 if abs(exponent) <= 20 else 2.0**exponent
    return scale_weights(weights, unit), unit


@kernel
def _sort_by_class(sample: Sample, starts: Ints, out: Sample) -> None:
    """Copy a sample class by class, with a counting sort. `starts` begins at zero."""
    for label in sample.targets:
        starts[np.uint64(np.int64(label) + 2)] += 1
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    for i in range(len(sample.rows)):  # `starts[label + 1]` is where a class's next row goes
        k = np.uint64(np.int64(sample.targets[i]) + 1)
        position = np.uint64(starts[k])
        starts[k] += 1
        out.rows[position] = sample.rows[i]
        out.targets[position] = sample.targets[i]
        if len(sample.weights):
            out.weights[position] = sample.weights[i]


def by_class(sample: Sample, n_classes: int) -> Sample:
    """Return a copy of a sample whose rows lie class by class."""
    ordered = Sample(*map(np.empty_like, sample))
    _sort_by_class(sample, np.zeros(n_classes + 2, np.int64), ordered)
    return ordered


def joined(samples: Sequence[Sample]) -> Sample:
    """Return some samples end to end. Either all of them have weights, or none."""
    if len(samples) == 1:
        return samples[0]
    return Sample(*map(np.concatenate, zip(*samples, strict=True)))


class ScaledSample(NamedTuple):
    """One tree's rows in the kernels' units, and the factors that give the user's units back."""

    sample: Sample
    target_exponent: int  # the user's target is the sample's times 2 to this power
    impurity_exponent: int  # likewise for an impurity
    weight_unit: float  # the user's weight is the sample's times this
    weight: float  # the total of the sample's weights
    is_whole: bool  # all the sample's weights are whole numbers

    @property
    def given_weights(self) -> Floats:
        """The weight of the row at each position, in the user's units."""
        if not len(self.sample.weights):
            return np.full(len(self.sample.rows), self.weight_unit, np.float64)
        return self.sample.weights * self.weight_unit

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
        """Make the sample of `rows`, which are in rising order and have positive `weights`.

        The `targets` are already divided by 2 ** `exponent`. `power` and `keeps_weights` are the
        criterion's attributes of those names.
        """
        unit = 1.0
        if weights is None:
            scaled = np.empty(0)
        elif keeps_weights:
            scaled = weights.copy()
        else:
            scaled, unit = _weights_and_unit(weights)
        return cls(
            sample=Sample(rows.copy(), targets, scaled),
            target_exponent=exponent,
            impurity_exponent=power * exponent,
            weight_unit=unit,
            weight=float(scaled.sum()) if len(scaled) else float(len(rows)),
            is_whole=bool((np.floor(scaled) == scaled).all()),
        )
