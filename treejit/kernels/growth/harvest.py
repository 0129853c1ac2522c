"""Copying a grown branch into a tree's parallel arrays."""

from treejit.kernels.compiler import kernel
from treejit.kernels.layout import FIRST_CLASS, SUM, TIED_SHARE, WEIGHT, Branch, Ints, NodeArrays


@kernel
def harvest(
    branch: Branch, ids: Ints, level_offset: int, n_classes: int, arrays: NodeArrays
) -> None:
    """Write each node of the branch at its id in the whole tree."""
    for index in range(len(ids)):
        node, tally, i = branch.nodes[index], branch.tallies[index], ids[index]
        arrays.feature[i], arrays.threshold[i] = node["feature"], node["threshold"]
        arrays.margin[i], arrays.n_rows[i] = node["margin"], node["stop"] - node["start"]
        arrays.missing_left[i], arrays.saw_missing[i] = node["missing_left"], node["saw_missing"]
        arrays.weight[i], arrays.scaled_impurity[i] = tally[WEIGHT], node["cost"] / tally[WEIGHT]
        arrays.level_start[i] = level_offset + node["level_start"]
        arrays.n_levels[i], arrays.merit[i] = node["n_levels"], node["priority"]
        arrays.value[i, 0] = node["centre"] + tally[SUM] / tally[WEIGHT]
        most = 0.0
        for k in range(n_classes):
            most = max(most, tally[FIRST_CLASS + k])
        for k in range(n_classes):
            weight = tally[FIRST_CLASS + k]
            arrays.value[i, k] = (most if weight >= most * TIED_SHARE else weight) / tally[WEIGHT]
