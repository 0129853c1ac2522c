"""Soft trees, which are complete: node i has children 2i + 1 and 2i + 2. Rows run along axis 1."""

import math

from treejit.kernels.compiler import kernel
from treejit.kernels.layout import Floats

_MOMENTUM, _MEMORY = 0.9, 0.999


@kernel
def flow_down(leans: Floats, masses: Floats) -> None:
    """Share the root's line of `masses` out to all nodes. A gate sends (1 + lean) / 2 right."""
    for node in range(len(leans)):
        lean, here = leans[node], masses[node]
        left, right = masses[2 * node + 1], masses[2 * node + 2]
        for i in range(len(here)):
            left[i], right[i] = here[i] * (0.5 - 0.5 * lean[i]), here[i] * (0.5 + 0.5 * lean[i])


@kernel
def flow_up(leans: Floats, masses: Floats, tolls: Floats, costs: Floats) -> None:
    """Replace each lean by the slope of the expected cost in that gate's logit.

    The leaves' lines of `costs` are given, and the rest are overwritten. Entering a node costs its
    toll.
    """
    for node in range(len(leans) - 1, -1, -1):
        lean, mass, here = leans[node], masses[node], costs[node]
        left, right = costs[2 * node + 1], costs[2 * node + 2]
        left_toll, right_toll = tolls[2 * node + 1], tolls[2 * node + 2]
        for i in range(len(here)):
            share, step = 0.5 + 0.5 * lean[i], right[i] + right_toll - left[i] - left_toll
            here[i] = left[i] + left_toll + share * step
            lean[i] = mass[i] * share * (1.0 - share) * step


@kernel
def adam_step(
    values: Floats, slopes: Floats, moments: Floats, n_steps: int, rate: float, decay: float
) -> None:
    """Move flat `values` down their slopes by Adam, with decoupled weight decay."""
    means, squares = moments[0], moments[1]
    stride = rate * math.sqrt(1.0 - _MEMORY**n_steps) / (1.0 - _MOMENTUM**n_steps)
    for i in range(len(values)):
        slope = slopes[i] + 1e-100  # keeps the moments clear of the slow subnormal floats
        means[i] += (1.0 - _MOMENTUM) * (slope - means[i])
        squares[i] += (1.0 - _MEMORY) * (slope * slope - squares[i])
        step = stride * means[i] / (math.sqrt(squares[i]) + 1e-9)
        values[i] = values[i] * (1.0 - rate * decay) - step
