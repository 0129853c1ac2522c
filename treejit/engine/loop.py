"""The growth loop: take the first open node, find its split, and open its children.

A node is *open* while it waits to be split, and the open nodes are the *frontier*. A large node is
searched by a histogram, which lies in one of a few *slots* (see `slots.py`). Only the smaller child
of such a node has its histogram filled from the rows. The larger child takes over the parent's
slot, and subtracts its sibling's histogram.

Compiled code cannot allocate, start threads or see Ctrl-C. So `grow` returns to Python whenever one
of those is called for, and carries on from `Subtree.progress` when it is called again.
"""

import numpy as np

from treejit._jit import NONE, Record, inlined, kernel
from treejit.engine.constraints import divide_range
from treejit.engine.frontier import pop, push
from treejit.engine.histograms import fill_histogram, subtract_histogram
from treejit.engine.node_search import find_split, start_search
from treejit.engine.partition import move_rows, route_by_level, start_node
from treejit.engine.sample import Sample, sample_at
from treejit.engine.search import Search
from treejit.engine.seeds import derive_seed, draw_between, gap_seed
from treejit.engine.settings import GrowthParams
from treejit.engine.slots import SCRATCH_SLOT, is_precise, release_slot, take_slot
from treejit.engine.splitters import choice
from treejit.engine.splitters.choice import wants_histogram
from treejit.engine.splitters.presorted import split_lists
from treejit.engine.subtree import Subtree, stats_row
from treejit.engine.workspace import Workspace

# Why `grow` returned:
DONE = 0  # the subtree is complete
PAUSED = 1  # it is time to advance the progress bar and look for Ctrl-C
NEEDS_ROOM = 2  # the subtree's arrays are full
NEEDS_FILL = 3  # the histogram of node `progress["unfilled"]` is worth filling on threads
FORKED = 4  # node `progress["fork"]` is set aside, to be grown as a task of its own
DATA_CHANGED = 5  # the user's table was edited during the fit

_CELLS_PER_CALL = 5_000_000  # rows times features: some tens of milliseconds
_CACHED_ROWS = 4_096  # a subtree of this many rows stays in the processor's cache


@kernel
def grow(space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree) -> int:
    """Grow a subtree, or each tree of a batch in turn, and return why growth stopped."""
    progress = subtree.progress
    nodes = subtree.nodes
    frontier = subtree.frontier
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if progress["unfilled"] != NONE:
            is_filled = _make_histograms(space, sample, params, subtree)
            if not is_filled:
                return NEEDS_FILL
        if progress["fork"] != NONE:
            return FORKED
        if progress["n_open"] == 0 and progress["n_started"] < progress["n_roots"]:
            _start_next_root(space, sample, params, subtree)
            continue
        if progress["n_open"] == 0 or progress["n_nodes"] == 2 * params.max_leaves - 1:
            return DONE
        most_levels = progress["n_levels"] + len(space.levels.codes)
        if progress["n_nodes"] + 2 > len(nodes) or most_levels > len(subtree.levels):
            return NEEDS_ROOM

        index = np.int64(frontier[0])
        node = nodes[index]
        is_searched = node["feature"] != NONE
        lacks_histogram = not is_searched and node["slot"] == NONE
        if lacks_histogram and params.subtracts_histograms and wants_histogram(node, params):
            # The node stays first in line, while the top of the loop fills its histogram.
            stats = subtree.statistics[stats_row(subtree, index)]
            take_slot(space.slots, node, stats, node["centre"])
            progress["unfilled"] = index
            continue

        pop(frontier, progress, nodes)
        n_rows = node["stop"] - node["start"]
        n_cells += (n_rows + 8) * (len(space.features) + params.n_classes)
        if not is_searched:
            node["priority"] = _search(space, sample, params, subtree, index)
            if node["feature"] == NONE:  # a leaf
                continue
            if params.max_leaves != NONE:  # best-first: the split waits for its turn by gain
                push(frontier, progress, nodes, index)
                continue
        is_split = _split(space, sample, params, subtree, node)
        if not is_split:
            return DATA_CHANGED
    return PAUSED


@inlined
def _start_next_root(
    space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree
) -> None:
    """Sum the rows of the next root, and put the root on the empty frontier unless it is a leaf."""
    progress = subtree.progress
    index = progress["n_started"]
    root = subtree.nodes[index]
    stats = subtree.statistics[stats_row(subtree, index)]
    slot = root["slot"]  # a forked root brings its histogram, which `start_node` forgets
    start_node(sample_at(sample, root), root, stats, params, space.search)
    root["slot"] = slot
    progress["n_started"] += 1
    progress["n_open"] = root["is_open"]
    subtree.frontier[0] = index


@inlined
def _search(
    space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree, index: int
) -> float:
    """Find a node's split, if it has one, and return the split's priority."""
    progress = subtree.progress
    node = subtree.nodes[index]
    columns = space.store.columns
    slot = node["slot"]
    centre = node["centre"] if slot == NONE else space.slots[slot]["centre"]
    stats = subtree.statistics[stats_row(subtree, index)]
    if index + len(subtree.statistics) < progress["n_nodes"]:
        # Among many classes, newer nodes have overwritten these statistics. Sum them again.
        stats = space.search.saved
        start_node(sample_at(sample, node), node, stats, params, space.search)
        node["slot"] = slot

    start_search(space.search, sample, node, stats, centre, params)
    choice.prepare_node(space, sample, params, node)
    priority = find_split(space, sample, params, node)

    if node["feature"] != NONE and columns[node["feature"]]["n_levels"]:
        # Copy the winning subset of levels out of the scratch space. Its length comes first.
        subset = space.levels.subsets[columns[node["feature"]]["place"] :]
        n_levels = subset[0]
        node["unlisted_left"] = subset[1 + n_levels] != 0
        node["level_start"] = progress["n_levels"]
        node["n_levels"] = n_levels
        for k in range(n_levels):
            subtree.levels[progress["n_levels"] + k] = subset[1 + k]
        progress["n_levels"] += n_levels
    if node["feature"] == NONE or node["slot"] == SCRATCH_SLOT:
        release_slot(space.slots, node)
    return priority


@inlined
def _split(
    space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree, node: Record
) -> bool:
    """Carry out the split found for a node, and open its children.

    Returns False if a side would be empty, which means that the user's table has been edited.
    """
    progress = subtree.progress
    nodes = subtree.nodes
    column = space.store.columns[node["feature"]]
    node_sample = sample_at(sample, node)
    if column["n_levels"]:
        subset = subtree.levels[node["level_start"] : node["level_start"] + node["n_levels"]]
        route_by_level(space, column, node_sample.rows, node, subset)
    else:
        choice.route(space, column, node_sample.rows, node)
    # The left child will own sample[start:middle], and the right child sample[middle:stop].
    middle = node["start"] + move_rows(node_sample, space.sorter)
    if middle == node["start"] or middle == node["stop"]:
        return False

    left = add_children(sample, params, subtree, node, middle, space.search, column["direction"])
    right = left + 1
    if params.draws_gap_sides and not node["saw_missing"]:
        _draw_gap_side(node, nodes[left]["weight"])
    if node["is_sorted"] and (nodes[left]["is_open"] or nodes[right]["is_open"]):
        split_lists(space, node, middle)

    is_right_smaller = node["stop"] - middle < middle - node["start"]
    smaller = right if is_right_smaller else left
    larger = left if is_right_smaller else right
    slot = node["slot"]
    if slot != NONE and _can_use(space.slots[slot], sample, params, nodes[larger]):
        # The larger child's histogram will be its parent's less the smaller child's.
        nodes[larger]["slot"] = slot
        node["slot"] = NONE
        stats = subtree.statistics[stats_row(subtree, smaller)]
        take_slot(space.slots, nodes[smaller], stats, space.slots[slot]["centre"])
        progress["unfilled"] = smaller
        progress["sibling"] = larger
    release_slot(space.slots, node)
    for child in range(left, right + 1):
        open_node(subtree, params, child, child == smaller)
    return True


@inlined
def _draw_gap_side(node: Record, left_weight: float) -> None:
    """At a split that met no missing value, draw the side of such values by the children's weights.

    Over a forest, such rows then spread as the training rows did. If all went to the heavier child,
    a blank column would shift the mean prediction.
    """
    point = draw_between(0.0, node["weight"], gap_seed(node["seed"]))
    node["missing_left"] = point < left_weight


@inlined
def add_children(
    sample: Sample,
    params: GrowthParams,
    subtree: Subtree,
    node: Record,
    middle: int,
    search: Search,
    direction: int,
) -> int:
    """Start the children of a node whose rows part at `middle`, and return the left one's index."""
    left = subtree.progress["n_nodes"]
    node["left"] = left
    subtree.progress["n_nodes"] += 2
    for is_right in range(2):
        child = subtree.nodes[left + is_right]
        stats = subtree.statistics[stats_row(subtree, left + is_right)]
        child["start"] = middle if is_right else node["start"]
        child["stop"] = node["stop"] if is_right else middle
        child["depth"] = node["depth"] + 1
        child["seed"] = derive_seed(node["seed"], is_right)
        child["is_sorted"] = node["is_sorted"]
        child["list_origin"] = node["list_origin"]
        start_node(sample_at(sample, child), child, stats, params, search)
    # Under monotonic constraints, a node's last statistic is its value.
    left_value = subtree.statistics[stats_row(subtree, left), -1]
    right_value = subtree.statistics[stats_row(subtree, left + 1), -1]
    divide_range(node, subtree.nodes[left:], left_value, right_value, direction)
    return left


@inlined
def open_node(subtree: Subtree, params: GrowthParams, index: int, may_fork: bool) -> None:
    """Put a new node on the frontier, or set it aside for another thread, unless it is a leaf."""
    node = subtree.nodes[index]
    n_rows = node["stop"] - node["start"]
    if params.max_leaves != NONE:  # search the node at once, so that its gain can rank it
        node["priority"] = np.inf
    elif node["is_sorted"]:  # finish this subtree before any other node needs the sorted lists
        node["priority"] = 2.0**32 + 1.0 + node["depth"]
    elif n_rows <= _CACHED_ROWS:  # finish a small subtree, depth first, while it is in cache
        node["priority"] = 1.0 + node["depth"]
    else:
        node["priority"] = 0.0

    if not node["is_open"]:
        return
    if may_fork and n_rows >= params.fork_rows and not node["is_sorted"]:
        subtree.progress["fork"] = index
    else:
        push(subtree.frontier, subtree.progress, subtree.nodes, index)


@inlined
def _can_use(slot: Record, sample: Sample, params: GrowthParams, node: Record) -> bool:
    """Whether a node is to be searched by a histogram that has this slot's rounding noise."""
    is_weighted = len(sample.weights) > 0
    return wants_histogram(node, params) and is_precise(slot, node, params, is_weighted)


@inlined
def _make_histograms(
    space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree
) -> bool:
    """Fill the waiting node's histogram, and find its sibling's by subtraction.

    Returns False if the node is so large that Python is to fill its histogram first, on threads.
    """
    progress = subtree.progress
    bins = space.store.bins
    node = subtree.nodes[progress["unfilled"]]
    slot = space.slots[node["slot"]]
    histogram = space.histograms[node["slot"]]
    if not progress["is_filled"]:
        progress["is_filled"] = True  # here, or by Python before the next call
        if node["stop"] - node["start"] >= params.shared_rows:
            return False
        node_sample = sample_at(sample, node)
        start = np.int64(0)  # a literal 0 would compile `fill_histogram` a second time
        stop = len(bins.by_feature)
        fill_histogram(bins, node_sample, slot["centre"], params.n_classes, start, stop, histogram)
    if progress["sibling"] != NONE:
        sibling = subtree.nodes[progress["sibling"]]
        subtract_histogram(space.histograms[sibling["slot"]], histogram)
        if node["slot"] == SCRATCH_SLOT or not _can_use(slot, sample, params, node):
            release_slot(space.slots, node)
    progress["unfilled"] = NONE
    progress["sibling"] = NONE
    progress["is_filled"] = False
    return True
