"""Node statistics: the sums by which a criterion knows a set of rows."""

from treejit._jit import Floats, Record, inlined

# The *statistics* of some rows are their number and weight, then sums: the weight of each class, or
# the weighted squares and sum of (target - centre), or one sum for each output. With two classes,
# SUM is the weight of the second, which is also the sum of the labels.
ROWS, WEIGHT, SQUARES, SUM = range(4)
FIRST_SUM = 2


def stats_width(n_classes: int) -> int:
    """How many numbers the statistics of one output have."""
    return FIRST_SUM + max(n_classes, 2)


@inlined
def add_stats(stats: Floats, other: Floats, factor: float) -> None:
    """Add `factor` times other statistics."""
    for k in range(len(stats)):
        stats[k] += factor * other[k]


@inlined
def set_stats(stats: Floats, other: Floats, factor: float) -> None:
    """Overwrite with `factor` times other statistics."""
    for k in range(len(stats)):
        stats[k] = factor * other[k]


@inlined
def size_factor(left_weight: float, weight: float) -> float:
    """1 / left weight + 1 / right weight, kept finite where subtraction has eaten a side."""
    return 1.0 / max(left_weight * ((weight - left_weight) / weight), 2.0**-53 * weight)


@inlined
def count_classes(stats: Floats) -> int:
    """How many classes have weight."""
    n_classes = 0
    for k in range(FIRST_SUM, len(stats)):
        n_classes += stats[k] > 0.0
    return n_classes


@inlined
def next_class(total: Floats, previous: int) -> int:
    """The class after `previous` in order of falling weight; WEIGHT starts and ends the series."""
    chosen = WEIGHT
    for k in range(FIRST_SUM, len(total)):
        is_after = total[k] < total[previous] or (total[k] == total[previous] and k > previous)
        if is_after and total[k] > (0.0 if chosen == WEIGHT else total[chosen]):
            chosen = k
    return chosen


@inlined
def loses_precision(weight: float, node: Record) -> bool:
    """Whether rounding in sums of this much weight could pass the node's tie tolerance."""
    n_rows = node["stop"] - node["start"]
    return weight * node["squared_range"] > (2.0**18 + 8.0 * n_rows) * node["cost"]
