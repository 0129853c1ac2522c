"""A subtree as the growth loop holds it: its nodes, and what is left to do."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treejit._jit import (
    NONE,
    Bundle,
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    inlined,
    kernel,
    record,
)
from treejit.engine.criteria import criterion
from treejit.engine.node import NODE
from treejit.engine.sample import Sample, weight_at
from treejit.engine.search import Search
from treejit.model import Tree
from treejit.model.builder import NodeArrays, TreePart
from treejit.model.leaf_classes import LeafClasses

_FIRST_BYTES = 2**25  # of which only what is used takes memory
_RECENT_NODES = 64

PROGRESS = record(
    n_nodes="i8",
    n_open="i8",
    n_levels="i8",
    unfilled="i8",  # a node whose slot awaits its rows, or NONE
    is_filled="?",
    sibling="i8",  # its sibling, holding their parent's histogram, or NONE
    row_mask="i8",  # a node's row of the statistics is its index and this
    fork="i8",  # a node to hand to another thread, or NONE
)


@dataclass(frozen=True, eq=False)
class Subtree(Bundle):
    """A subtree under construction."""

    progress: Record
    nodes: Records
    statistics: Floats  # by node; or among many classes, of the newest nodes alone
    levels: NDArray[np.int32]  # for each subset split, 2 * code + goes left, in code order
    frontier: Indices  # a heap of open nodes


def new_root(n_rows: int, seed: int) -> Record:
    """The node that holds a whole sample."""
    root = np.zeros(1, NODE)[0]
    root["stop"], root["seed"], root["low"], root["high"] = n_rows, seed, -np.inf, np.inf
    return root


@inlined
def stats_row(subtree: Subtree, index: int) -> np.uint64:
    """Where a node's statistics lie, unless newer nodes have taken their place."""
    return np.uint64(index & subtree.progress["row_mask"])


def new_subtree(
    root: Record, width: int, most_leaves: int, keeps_stats: bool, least_nodes: int = 1
) -> Subtree:
    """A subtree that starts from a copy of this node, whose statistics have `width` numbers."""
    n_nodes = 2 * min(int(root["stop"] - root["start"]), most_leaves) + 1
    n_nodes = min(n_nodes, _FIRST_BYTES // (NODE.itemsize + 8 * width * keeps_stats) + 3)
    n_nodes = max(n_nodes, least_nodes)
    progress = np.zeros(1, PROGRESS)[0]
    nodes = np.empty(n_nodes, NODE)
    progress["unfilled"] = progress["sibling"] = progress["fork"] = NONE
    progress["row_mask"] = -1 if keeps_stats else _RECENT_NODES - 1
    nodes[0] = root
    nodes["slot"][0] = NONE
    statistics = np.empty((n_nodes if keeps_stats else _RECENT_NODES, width))
    return Subtree(
        progress, nodes, statistics, np.empty(256, np.int32), np.empty(n_nodes, np.uint32)
    )


def enlarged(subtree: Subtree, n_codes: int) -> Subtree:
    """The subtree with room for two more nodes and `n_codes` more levels, and then some."""
    progress = subtree.progress
    levels = subtree.levels
    nodes = subtree.nodes
    statistics = subtree.statistics
    frontier = subtree.frontier
    if progress["n_nodes"] + 2 > len(nodes):
        size = min(3 * len(nodes), 2 * int(nodes[0]["stop"] - nodes[0]["start"]) + 1)
        nodes = _extended(nodes, size)
        frontier = _extended(frontier, size)
        statistics = _extended(statistics, size) if progress["row_mask"] < 0 else statistics
    if progress["n_levels"] + n_codes > len(levels):
        levels = _extended(levels, 3 * len(levels) + n_codes)
    return Subtree(progress, nodes, statistics, levels, frontier)


def _extended(array: np.ndarray, size: int) -> np.ndarray:
    longer = np.empty((size, *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # records copy slowly, by field
    return longer


@kernel
def _finalise(search: Search, subtree: Subtree, arrays: NodeArrays, ids: Ints) -> None:
    for index in range(len(ids)):
        node = subtree.nodes[index]
        i = np.uint64(ids[index])
        arrays.feature[i], arrays.threshold[i] = node["feature"], node["threshold"]
        arrays.missing_left[i], arrays.saw_missing[i] = node["missing_left"], node["saw_missing"]
        arrays.level_start[i], arrays.n_levels[i] = node["level_start"], node["n_levels"]
        arrays.n_rows[i], arrays.weight[i] = node["stop"] - node["start"], node["weight"]
        arrays.scaled_impurity[i] = node["cost"] / node["weight"]
        arrays.neighbours[i, 0] = node["below"]
        arrays.neighbours[i, 1] = node["above"]
        if arrays.value.shape[1]:
            criterion.leaf_value(search, node, subtree.statistics[index], arrays.value[i])


def as_part(subtree: Subtree, search: Search) -> TreePart:
    """A grown subtree, for a `TreeBuilder`."""
    nodes = subtree.nodes[: subtree.progress["n_nodes"]]

    def write(arrays: NodeArrays, ids: Ints) -> None:
        _finalise(search, subtree, arrays, ids)

    return TreePart(nodes["left"], subtree.levels[: subtree.progress["n_levels"]], write)


@kernel
def _list_classes(
    ranges: tuple[Ints, Ints],
    sample: Sample,
    sums: Floats,
    starts: Ints,
    classes: Ints,
    weights: Floats,
) -> None:
    (firsts, n_rows) = ranges
    n_listed = 0
    for node in range(len(firsts)):
        starts[node] = n_listed
        for position in range(firsts[node], firsts[node] + n_rows[node]):
            label = classes[n_listed] = np.int32(sample.targets[position])
            n_listed += sums[label] == 0.0
            sums[label] += weight_at(sample, position)
        for entry in range(starts[node], n_listed):
            weights[entry] = sums[classes[entry]]
            sums[classes[entry]] = 0.0
    starts[len(firsts)] = n_listed


def leaf_classes(tree: Tree, sample: Sample, n_classes: int) -> LeafClasses:
    """The classes in a tree's leaves, from the sample as its growth left it."""
    starts = np.empty(tree.node_count + 1, np.int64)
    n_rows = len(sample.rows)
    classes = np.empty(n_rows + 1, np.int32)
    weights = np.empty(n_rows)
    ranges = tree.row_starts(), tree.n_rows * (tree.left < 0)
    _list_classes(ranges, sample, np.zeros(n_classes), starts, classes, weights)
    return LeafClasses(
        n_classes, starts, classes[: starts[-1]].copy(), weights[: starts[-1]].copy()
    )
