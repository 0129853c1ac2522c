"""A subtree as the growth loop holds it: its nodes, and what is left to do."""

from collections.abc import Sequence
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

_FIRST_BYTES = 2**25  # the most that a new subtree reserves; only the pages in use take memory
_RECENT_NODES = 64  # among many classes, only this many of the newest nodes keep their statistics

#: Where the growth loop stands, between its calls.
PROGRESS = record(
    n_roots="i8",  # the first nodes are the roots of this many trees, which grow one after another
    n_started="i8",  # how many of those roots have been taken up
    n_nodes="i8",  # how much of `Subtree.nodes` is in use
    n_open="i8",  # how much of `Subtree.frontier`
    n_levels="i8",  # how much of `Subtree.levels`
    unfilled="i8",  # a node whose histogram is to be filled next, or NONE
    is_filled="?",  # Python has been asked to fill that histogram
    sibling="i8",  # that node's sibling, if the sibling holds their parent's histogram; else NONE
    row_mask="i8",  # `index & row_mask` is a node's row of `Subtree.statistics`
    fork="i8",  # a node to hand to another thread, or NONE
)


@dataclass(frozen=True, eq=False)
class Subtree(Bundle):
    """A subtree under construction, or a batch of whole trees."""

    progress: Record
    nodes: Records  # in the order in which they were made; see `node.py`
    statistics: Floats  # by node; or among many classes, of the newest nodes alone
    levels: NDArray[np.int32]  # for each split of a category: 2 * code + goes left, in code order
    frontier: Indices  # a heap of the open nodes; see `frontier.py`

    @property
    def used_nodes(self) -> Records:
        """The nodes made so far."""
        return self.nodes[: self.progress["n_nodes"]]

    def start_from(self, roots: Records) -> None:
        """Forget any nodes, and take copies of some roots as the first."""
        progress = self.progress
        progress["n_roots"] = len(roots)
        progress["n_nodes"] = len(roots)
        for name in "n_started", "n_open", "n_levels", "is_filled":
            progress[name] = 0
        for name in "unfilled", "sibling", "fork":
            progress[name] = NONE
        first_nodes = self.nodes[: len(roots)]
        first_nodes.view(np.uint8)[:] = roots.view(np.uint8)  # records copy slowly, by field
        first_nodes["slot"] = NONE


def new_roots(starts: Sequence[int], seeds: Sequence[int]) -> Records:
    """Return the roots of trees whose samples lie end to end. `starts` ends with their total."""
    roots = np.zeros(len(seeds), NODE)
    roots["start"] = starts[:-1]
    roots["stop"] = starts[1:]
    roots["seed"] = np.array(seeds, np.uint64)
    roots["low"] = -np.inf
    roots["high"] = np.inf
    return roots


@inlined
def stats_row(subtree: Subtree, index: int) -> np.uint64:
    """Return a node's row of `subtree.statistics`, which a newer node may have overwritten."""
    return np.uint64(index & subtree.progress["row_mask"])


def new_subtree(
    n_rows: int, width: int, max_leaves: int, keeps_stats: bool, min_nodes: int = 1
) -> Subtree:
    """Return room for a subtree of some rows, with statistics of `width` numbers."""
    most_nodes = 2 * min(n_rows, max_leaves) + 1
    node_bytes = NODE.itemsize + (8 * width if keeps_stats else 0)
    capacity = max(min(most_nodes, _FIRST_BYTES // node_bytes + 3), min_nodes)
    progress = np.zeros(1, PROGRESS)[0]
    progress["row_mask"] = -1 if keeps_stats else _RECENT_NODES - 1
    return Subtree(
        progress=progress,
        nodes=np.empty(capacity, NODE),
        statistics=np.empty((capacity if keeps_stats else _RECENT_NODES, width)),
        levels=np.empty(256, np.int32),
        frontier=np.empty(capacity, np.uint32),
    )


def enlarged(subtree: Subtree, n_codes: int) -> Subtree:
    """Return the subtree with room for at least two more nodes and `n_codes` more levels."""
    progress = subtree.progress
    levels = subtree.levels
    nodes = subtree.nodes
    statistics = subtree.statistics
    frontier = subtree.frontier
    if progress["n_nodes"] + 2 > len(nodes):
        n_rows = int(nodes[progress["n_roots"] - 1]["stop"] - nodes[0]["start"])
        capacity = min(3 * len(nodes), 2 * n_rows + 1)
        nodes = _extended(nodes, capacity)
        frontier = _extended(frontier, capacity)
        keeps_stats = progress["row_mask"] == -1
        if keeps_stats:
            statistics = _extended(statistics, capacity)
    if progress["n_levels"] + n_codes > len(levels):
        levels = _extended(levels, 3 * len(levels) + n_codes)
    return Subtree(progress, nodes, statistics, levels, frontier)


def _extended(array: np.ndarray, size: int) -> np.ndarray:
    """Return a copy of an array, with unset items up to this length."""
    longer = np.empty((size, *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # records copy slowly, by field
    return longer


@kernel
def _write_nodes(
    search: Search, subtree: Subtree, arrays: NodeArrays, ids: Ints, order: Indices
) -> None:
    """Copy each node of a subtree into the tree's arrays, at the place that `ids` gives it.

    `order` is scratch space, with a place for each node.
    """
    # A dozen arrays are filled three times as fast from start to end as in the order of growth.
    is_whole = len(ids) == len(arrays.feature)
    for index in range(len(ids)):
        order[ids[index] if is_whole else index] = index
    for index in order:
        node = subtree.nodes[index]
        i = np.uint64(ids[index])
        arrays.feature[i] = node["feature"]
        arrays.threshold[i] = node["threshold"]
        arrays.missing_left[i] = node["missing_left"]
        arrays.saw_missing[i] = node["saw_missing"]
        arrays.unlisted_left[i] = node["unlisted_left"]
        arrays.level_start[i] = node["level_start"]
        arrays.n_levels[i] = node["n_levels"]
        arrays.n_rows[i] = node["stop"] - node["start"]
        arrays.weight[i] = node["weight"]
        arrays.scaled_impurity[i] = node["cost"] / node["weight"]
        arrays.neighbours[i, 0] = node["below"]
        arrays.neighbours[i, 1] = node["above"]
        if arrays.value.shape[1]:  # among many classes, `leaf_classes` gives the values
            criterion.leaf_value(search, node, subtree.statistics[index], arrays.value[i])


def as_part(subtree: Subtree, search: Search) -> TreePart:
    """Return a grown subtree in the form that a `TreeBuilder` takes."""
    nodes = subtree.used_nodes

    def write(arrays: NodeArrays, ids: Ints) -> None:
        _write_nodes(search, subtree, arrays, ids, np.empty(len(ids), np.uint32))

    return TreePart(nodes["left"], subtree.levels[: subtree.progress["n_levels"]], write)


@kernel
def _list_classes(
    first_positions: Ints,
    n_rows: Ints,
    sample: Sample,
    sums: Floats,
    starts: Ints,
    classes: Ints,
    weights: Floats,
) -> None:
    """List the classes among each node's rows, with their weights. `sums` is zero scratch."""
    n_listed = 0
    for node in range(len(first_positions)):
        starts[node] = n_listed
        first = first_positions[node]
        for position in range(first, first + n_rows[node]):
            label = np.int32(sample.targets[position])
            classes[n_listed] = label
            n_listed += sums[label] == 0.0  # keeps a new class, without an unpredictable branch
            sums[label] += weight_at(sample, position)
        for entry in range(starts[node], n_listed):
            weights[entry] = sums[classes[entry]]
            sums[classes[entry]] = 0.0
    starts[len(first_positions)] = n_listed


def leaf_classes(tree: Tree, sample: Sample, n_classes: int) -> LeafClasses:
    """Return the classes in a tree's leaves, from the sample as the tree's growth left it."""
    starts = np.empty(tree.node_count + 1, np.int64)
    classes = np.empty(len(sample.rows) + 1, np.int32)
    weights = np.empty(len(sample.rows))
    leaf_rows = np.where(tree.left < 0, tree.n_rows, 0)
    sums = np.zeros(n_classes)
    _list_classes(tree.row_starts(), leaf_rows, sample, sums, starts, classes, weights)
    n_listed = starts[-1]
    return LeafClasses(n_classes, starts, classes[:n_listed].copy(), weights[:n_listed].copy())
