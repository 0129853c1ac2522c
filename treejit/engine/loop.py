"""The growth loop: take the first open node, find its split, open its children.

It returns to Python whenever threads, memory or a look at Ctrl-C are called for, and carries on
from `Subtree.progress` when called again.
"""

import numpy as np

from treejit._jit import NONE, Record, inlined, kernel
from treejit.engine.constraints import divide_range
from treejit.engine.frontier import pop, push
from treejit.engine.histograms import fill_histogram, subtract_histogram
from treejit.engine.node_search import find_split, start_search
from treejit.engine.partition import move_rows, route_by_level, start_node
from treejit.engine.sample import Sample, part_of
from treejit.engine.search import Search
from treejit.engine.seeds import derive_seed
from treejit.engine.settings import GrowthParams
from treejit.engine.slots import SCRATCH_SLOT, is_precise, release_slot, take_slot
from treejit.engine.splitters import choice
from treejit.engine.splitters.choice import wants_histogram
from treejit.engine.splitters.presorted import split_lists
from treejit.engine.subtree import Subtree, stats_row
from treejit.engine.workspace import Workspace

#: Why `grow` returned.
DONE, PAUSED, NEEDS_ROOM, NEEDS_FILL, FORKED, DATA_CHANGED = range(6)

_CELLS_PER_CALL = 5_000_000  # some tens of milliseconds
_CACHED_ROWS = 4_096


@kernel
def grow(space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree) -> int:
    """Grow a subtree from its root, and say why growth stopped."""
    progress = subtree.progress
    nodes = subtree.nodes
    frontier = subtree.frontier
    if progress["n_nodes"] == 0:
        progress["n_nodes"], slot = 1, nodes[0]["slot"]
        start_node(part_of(sample, nodes[0]), nodes[0], subtree.statistics[0], params, space.search)
        progress["n_open"] = nodes[0]["is_open"]
        frontier[0] = 0
        nodes[0]["slot"] = slot
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if progress["unfilled"] != NONE and not _make_histograms(space, sample, params, subtree):
            return NEEDS_FILL
        if progress["fork"] != NONE:
            return FORKED
        if progress["n_open"] == 0 or progress["n_nodes"] == 2 * params.max_leaves - 1:
            return DONE
        most_levels = progress["n_levels"] + len(space.levels.codes)
        if progress["n_nodes"] + 2 > len(nodes) or most_levels > len(subtree.levels):
            return NEEDS_ROOM

        index = np.int64(frontier[0])
        node = nodes[index]
        is_searched = node["feature"] != NONE
        lacks_histogram = not is_searched and node["slot"] == NONE
        if lacks_histogram and params.subtracts and wants_histogram(node, params):
            take_slot(
                space.slots, node, subtree.statistics[stats_row(subtree, index)], node["centre"]
            )
            progress["unfilled"] = index
            continue
        pop(frontier, progress, nodes)
        n_cells += (node["stop"] - node["start"] + 8) * (len(space.features) + params.n_classes)
        if not is_searched:
            node["priority"] = _search(space, sample, params, subtree, index)
            if node["feature"] == NONE:
                continue
            if params.max_leaves != NONE:  # its split must wait for its turn by gain
                push(frontier, progress, nodes, index)
                continue
        if not _split(space, sample, params, subtree, node):
            return DATA_CHANGED
    return PAUSED


@inlined
def _search(space: Workspace, sample: Sample, params: GrowthParams, tree: Subtree, i: int) -> float:
    """Find node `i`'s split, if it has one, and return its priority."""
    progress = tree.progress
    node = tree.nodes[i]
    columns = space.store.columns
    centre = node["centre"] if node["slot"] == NONE else space.slots[node["slot"]]["centre"]
    stats = tree.statistics[stats_row(tree, i)]
    if i + len(tree.statistics) < progress["n_nodes"]:  # newer nodes have taken their place
        stats = space.search.saved
        slot = node["slot"]
        start_node(part_of(sample, node), node, stats, params, space.search)
        node["slot"] = slot
    start_search(space.search, sample, node, stats, centre, params)
    choice.prepare_node(space, sample, params, node)
    priority = find_split(space, sample, params, node)
    if node["feature"] != NONE and columns[node["feature"]]["n_levels"]:
        found = space.levels.found[columns[node["feature"]]["place"] :]
        node["level_start"], node["n_levels"] = progress["n_levels"], found[0]
        for k in range(found[0]):
            tree.levels[progress["n_levels"] + k] = found[1 + k]
        progress["n_levels"] += found[0]
    if node["feature"] == NONE or node["slot"] == SCRATCH_SLOT:
        release_slot(space.slots, node)
    return priority


@inlined
def _split(
    space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree, node: Record
) -> bool:
    """Carry out the split found for a node, and open its children.

    False if a side would be empty, which only an edit to the user's table since the search causes.
    """
    progress = subtree.progress
    nodes = subtree.nodes
    column = space.store.columns[node["feature"]]
    part = part_of(sample, node)
    if column["n_levels"]:
        subset = subtree.levels[node["level_start"] : node["level_start"] + node["n_levels"]]
        route_by_level(space, column, part.rows, node, subset)
    else:
        choice.route(space, column, part.rows, node)
    middle = node["start"] + move_rows(part, space.sorter)
    if middle == node["start"] or middle == node["stop"]:
        return False

    left = add_children(sample, params, subtree, node, middle, space.search, column["direction"])
    if node["is_sorted"] and (nodes[left]["is_open"] or nodes[left + 1]["is_open"]):
        split_lists(space, node, middle)

    is_right_smaller = node["stop"] - middle < middle - node["start"]
    smaller = left + is_right_smaller
    larger = left + 1 - is_right_smaller
    slot = node["slot"]
    if slot != NONE and _can_use(space.slots[slot], sample, params, subtree, larger):
        # The larger child's histogram will be its parent's less the smaller child's.
        nodes[larger]["slot"] = slot
        node["slot"] = NONE
        take_slot(
            space.slots,
            nodes[smaller],
            subtree.statistics[stats_row(subtree, smaller)],
            space.slots[slot]["centre"],
        )
        progress["unfilled"] = smaller
        progress["sibling"] = larger
    release_slot(space.slots, node)
    for index in range(left, left + 2):
        open_node(subtree, params, index, index == smaller)
    return True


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
    left = node["left"] = subtree.progress["n_nodes"]
    subtree.progress["n_nodes"] += 2
    for side in range(2):
        child = subtree.nodes[left + side]
        stats = subtree.statistics[stats_row(subtree, left + side)]
        child["start"] = middle if side else node["start"]
        child["stop"] = node["stop"] if side else middle
        child["depth"], child["seed"] = node["depth"] + 1, derive_seed(node["seed"], side)
        child["is_sorted"], child["list_origin"] = node["is_sorted"], node["list_origin"]
        start_node(part_of(sample, child), child, stats, params, search)
    rows = stats_row(subtree, left), stats_row(subtree, left + 1)
    values = subtree.statistics[rows[0], -1], subtree.statistics[rows[1], -1]  # under constraints
    divide_range(node, subtree.nodes[left:], values, direction)
    return left


@inlined
def open_node(subtree: Subtree, params: GrowthParams, index: int, may_fork: bool) -> None:
    """Put a new node on the frontier, or set it aside for another thread, unless it is a leaf."""
    node = subtree.nodes[index]
    # Under a budget, a node is searched at once so that its gain can rank it. Otherwise all are
    # equal, except that a small subtree is finished, depth first, while it is in cache.
    n_rows = node["stop"] - node["start"]
    is_small = node["is_sorted"] or n_rows <= _CACHED_ROWS
    urgency = is_small * (1.0 + node["depth"]) + 2.0**32 * node["is_sorted"]
    node["priority"] = np.inf if params.max_leaves != NONE else urgency
    if node["is_open"] and may_fork and n_rows >= params.fork_rows and not node["is_sorted"]:
        subtree.progress["fork"] = index
    elif node["is_open"]:
        push(subtree.frontier, subtree.progress, subtree.nodes, index)


@inlined
def _can_use(slot: Record, sample: Sample, params: GrowthParams, tree: Subtree, i: int) -> bool:
    """Whether node `i` is to be searched by a histogram with this slot's rounding noise."""
    is_wanted = wants_histogram(tree.nodes[i], params)
    return is_wanted and is_precise(slot, tree.nodes[i], params, len(sample.weights) > 0)


@inlined
def _make_histograms(space: Workspace, sample: Sample, params: GrowthParams, tree: Subtree) -> bool:
    """Fill the waiting node's histogram, and derive its sibling's. False if Python must fill it."""
    progress = tree.progress
    index = tree.progress["unfilled"]
    bins = space.store.bins
    node = tree.nodes[index]
    slot = space.slots[node["slot"]]
    histogram = space.histograms[node["slot"]]
    if not progress["is_filled"]:
        progress["is_filled"] = True
        if node["stop"] - node["start"] >= params.shared_rows:
            return False
        # a literal would compile it again
        part = part_of(sample, node)
        first = np.int64(0)
        last = len(bins.by_feature)
        fill_histogram(bins, part, slot["centre"], params.n_classes, first, last, histogram)
    if progress["sibling"] != NONE:
        subtract_histogram(space.histograms[tree.nodes[progress["sibling"]]["slot"]], histogram)
        if node["slot"] == SCRATCH_SLOT or not _can_use(slot, sample, params, tree, index):
            release_slot(space.slots, node)
    progress["unfilled"] = NONE
    progress["sibling"] = NONE
    progress["is_filled"] = False
    return True
