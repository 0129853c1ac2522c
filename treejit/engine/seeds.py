"""Random numbers that depend on a node's place in the tree, and not on when it is grown."""

import numpy as np

from treejit._jit import inlined


@inlined
def derive_seed(seed: int, index: int) -> np.uint64:
    """Return number `index` of the SplitMix64 sequence that starts at `seed`."""
    z = np.uint64(seed) + np.uint64(np.int64(index + 1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def feature_seed(seed: int, order: int) -> np.uint64:
    """Return a node's seed for one drawn feature, unrelated to its children's and its shuffle's."""
    return derive_seed(derive_seed(seed, -2), order)


@inlined
def gap_seed(seed: int) -> np.uint64:
    """Return a node's seed for the side of missing values, unrelated to its other seeds."""
    return derive_seed(feature_seed(seed, -3), 0)


@inlined
def draw_between(low: float, high: float, seed: int) -> float:
    """Return a uniform threshold, from `low` up to but not including `high`."""
    share = float(seed >> np.uint64(11)) * 2.0**-53  # the top 53 bits, as a fraction
    drawn = (1.0 - share) * low + share * high
    return drawn if low <= drawn < high else low
