"""The rows that one tree grows on, in the units that compiled code works in."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import Floats, Indices, Record, inlined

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
    start, stop = node["start"], node["stop"]
    return Sample(sample.rows[start:stop], sample.targets[start:stop], sample.weights[start:stop])


@inlined
def weight_at(sample: Sample, position: int) -> float:
    """The weight of the row at a position of the sample."""
    return sample.weights[np.uint64(position)] if len(sample.weights) else 1.0


def scale_targets(targets: Floats, size: int = _TARGET_EXPONENT) -> int:
    """Bring regression targets to about 2 ** `size`, in place; return the exponent taken out."""
    exponent = math.frexp(max(targets.max(), -targets.min()))[1] - size
    for half in (exponent // 2, exponent - exponent // 2):  # the whole might overflow
        targets *= 2.0**-half
    return exponent


def scale_weights(weights: Floats, unit: float) -> Floats:
    """Weights in some unit, none so small that its products could vanish."""
    return np.maximum(weights / unit, 2.0**-200)


@dataclass(frozen=True, eq=False)
class ScaledSample:
    """One tree's rows in the kernels' units, and the way back to the user's."""

    sample: Sample
    target_exponent: int  # a target is the sample's times 2 to this power
    impurity_exponent: int
    weight_unit: float  # a weight is the sample's times this
    weight: float  # the sample's total

    @classmethod
    def of(
        cls, rows: Indices, weights: Floats | None, targets: Floats, exponent: int, power: int
    ) -> Self:
        """Take `rows`, which are in order and have these positive `weights` and scaled targets."""
        unit, scaled = 1.0, np.empty(0)
        if weights is not None:
            unit = float(weights.max())
            if weights.min() < unit:
                size = math.frexp(unit)[1] - 1
                unit = 1.0 if abs(size) <= 20 else 2.0**size
                scaled = scale_weights(weights, unit)
        total = float(scaled.sum()) if len(scaled) else float(len(rows))
        return cls(Sample(rows.copy(), targets, scaled), exponent, power * exponent, unit, total)
