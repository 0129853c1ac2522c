"""Statistics: the array of sums by which a criterion knows a set of rows.

The number of rows and their weight come first. What follows depends on the targets:

    classes          ROWS  WEIGHT  weight of class 0   weight of class 1  ...
    one number       ROWS  WEIGHT  SQUARES             SUM
    several numbers  ROWS  WEIGHT  sum of output 0     sum of output 1    ...

SUM and SQUARES are the weighted sums of (target - centre) and of its square. With two classes SUM
is the place of class 1, whose weight is also the sum of the labels.
"""

from treejit._jit import Floats, Record, inlined

ROWS = 0
WEIGHT = 1
SQUARES = 2
SUM = 3
FIRST_SUM = 2  # the place of the first class or output


def stats_width(n_classes: int) -> int:
    """Return how many numbers the statistics of one output have."""
    return FIRST_SUM + max(n_classes, 2)


@inlined
def add_stats(stats: Floats, other: Floats, factor: float) -> None:
    """Add `factor` times `other` to `stats`."""
    for k in range(len(stats)):
        stats[k] += factor * other[k]


@inlined
def set_stats(stats: Floats, other: Floats, factor: float) -> None:
    """Overwrite `stats` with `factor` times `other`."""
    for k in range(len(stats)):
        stats[k] = factor * other[k]


@inlined
def size_factor(left_weight: float, weight: float) -> float:
    """Return 1 / left weight + 1 / right weight, kept finite where rounding has emptied a side."""
    right_share = (weight - left_weight) / weight
    return 1.0 / max(left_weight * right_share, 2.0**-53 * weight)


@inlined
def count_classes(stats: Floats) -> int:
    """Return how many classes have any weight."""
    n_classes = 0
    for k in range(FIRST_SUM, len(stats)):
        n_classes += stats[k] > 0.0
    return n_classes


@inlined
def next_class(total: Floats, previous: int) -> int:
    """Return the place of the class that follows `previous`, in order of falling weight.

    Pass WEIGHT to get the heaviest class. After the lightest class, WEIGHT is returned.
    """
    chosen = WEIGHT
    chosen_weight = 0.0
    for k in range(FIRST_SUM, len(total)):
        is_after = total[k] < total[previous] or (total[k] == total[previous] and k > previous)
        if is_after and total[k] > chosen_weight:
            chosen = k
            chosen_weight = total[k]
    return chosen


@inlined
def loses_precision(weight: float, node: Record) -> bool:
    """Whether rounding in sums of this much weight could pass the node's tolerance for ties."""
    n_rows = node["stop"] - node["start"]
    return weight * node["squared_range"] > (2.0**18 + 8.0 * n_rows) * node["cost"]
