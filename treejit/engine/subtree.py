"""A subtree as the growth loop holds it: its nodes, and what is left to do."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treejit._jit import NONE, Bundle, Floats, Indices, Ints, Record, Records, kernel, record
from treejit.engine.criteria import criterion
from treejit.engine.search import Search
from treejit.engine.statistics import WEIGHT
from treejit.model.builder import NodeArrays, Part
from treejit.model.split import decimals_for

FIRST_NODES = 3_072

NODE = record(
    start="i4",
    stop="i4",
    depth="i4",
    left="i4",  # the right child follows it
    feature="i4",  # NONE until a split is found
    slot="i4",  # where its histogram is, or NONE
    level_start="i8",
    n_levels="i4",
    missing_left="?",
    saw_missing="?",
    is_sorted="?",  # its rows are in the sorted lists
    list_origin="i4",  # if so, the sample position at which those lists begin
    is_open="?",  # the limits let it be split
    near_bins=("i2", 2),  # those of the values on each side of the threshold, or NONE
    near_rows=("u4", 2),  # or, after a search by ranks, the rows that hold those values
    threshold="f8",
    margin="f8",  # from the threshold to the nearest value
    cost="f8",  # weight times impurity
    centre="f8",  # its mean target, to rounding
    squared_range="f8",  # of its targets, which scales rounding; if that is unknown 1, if pure 0
    low="f8",  # the range that monotonic constraints leave for its value
    high="f8",
    priority="f8",
    seed="u8",
)

PROGRESS = record(
    n_nodes="i8",
    n_open="i8",
    n_levels="i8",
    unfilled="i8",  # a node whose slot awaits its rows, or NONE
    is_filled="?",
    sibling="i8",  # its sibling, holding their parent's histogram, or NONE
    fork="i8",  # a node to hand to another thread, or NONE
)


@dataclass(frozen=True, eq=False)
class Subtree(Bundle):
    """A subtree under construction."""

    progress: Record
    nodes: Records
    statistics: Floats  # by node
    levels: NDArray[np.int32]  # for each subset split, 2 * code + goes left, in code order
    frontier: Indices  # a heap of open nodes


def new_root(n_rows: int, seed: int) -> Record:
    """The node that holds a whole sample."""
    root = np.zeros(1, NODE)[0]
    root["stop"], root["seed"], root["low"], root["high"] = n_rows, seed, -np.inf, np.inf
    return root


def new_subtree(root: Record, width: int, n_nodes: int = FIRST_NODES) -> Subtree:
    """A subtree that starts from a copy of this node, whose statistics have `width` numbers."""
    n_nodes = min(2 * int(root["stop"] - root["start"]) + 1, n_nodes)
    progress, nodes = np.zeros(1, PROGRESS)[0], np.zeros(n_nodes, NODE)
    progress["unfilled"] = progress["sibling"] = progress["fork"] = NONE
    nodes[0], nodes["slot"][0] = root, NONE
    levels, frontier = np.empty(256, np.int32), np.empty(n_nodes, np.uint32)
    return Subtree(progress, nodes, np.empty((n_nodes, width)), levels, frontier)


def enlarged(subtree: Subtree, n_codes: int) -> Subtree:
    """The subtree with room for two more nodes and `n_codes` more levels, and then some."""
    progress, levels = subtree.progress, subtree.levels
    nodes, statistics, frontier = subtree.nodes, subtree.statistics, subtree.frontier
    if progress["n_nodes"] + 2 > len(nodes):
        size = min(3 * len(nodes), 2 * int(nodes[0]["stop"] - nodes[0]["start"]) + 1)
        nodes, statistics, frontier = (_extended(x, size) for x in (nodes, statistics, frontier))
    if progress["n_levels"] + n_codes > len(levels):
        levels = _extended(levels, 3 * len(levels) + n_codes)
    return Subtree(progress, nodes, statistics, levels, frontier)


def _extended(array: np.ndarray, size: int) -> np.ndarray:
    longer = np.zeros((size, *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # records copy slowly, by field
    return longer


@kernel
def _finalise(search: Search, subtree: Subtree, arrays: NodeArrays, ids: Ints) -> None:
    for index in range(len(ids)):
        node, stats, i = subtree.nodes[index], subtree.statistics[index], ids[index]
        arrays.feature[i], arrays.threshold[i] = node["feature"], node["threshold"]
        arrays.missing_left[i], arrays.saw_missing[i] = node["missing_left"], node["saw_missing"]
        arrays.level_start[i], arrays.n_levels[i] = node["level_start"], node["n_levels"]
        arrays.n_rows[i], arrays.weight[i] = node["stop"] - node["start"], stats[WEIGHT]
        arrays.scaled_impurity[i] = node["cost"] / stats[WEIGHT]
        criterion.leaf_value(search, node, stats, arrays.value[i])


def as_part(subtree: Subtree, search: Search) -> Part:
    """A grown subtree, for a `TreeBuilder`."""
    nodes = subtree.nodes[: subtree.progress["n_nodes"]]

    def write(arrays: NodeArrays, ids: Ints) -> None:
        _finalise(search, subtree, arrays, ids)
        arrays.decimals[ids] = decimals_for(nodes["margin"])

    return Part(nodes["left"], subtree.levels[: subtree.progress["n_levels"]], write)
