"""The growth loop: take the first open node, find its split, open its children.

It returns to Python whenever threads, memory or a look at Ctrl-C are called for, and carries on
from `Branch.progress` when called again.
"""

import numpy as np

from treejit.kernels.columns import part_of
from treejit.kernels.compiler import inlined, kernel
from treejit.kernels.growth.frontier import pop, push
from treejit.kernels.growth.partition import (
    hand_down_limits,
    move_rows,
    route_by_level,
    route_by_value,
    sum_up,
)
from treejit.kernels.growth.slots import (
    PASSING_SLOT,
    is_sound,
    release_slot,
    take_slot,
    wants_histogram,
)
from treejit.kernels.histogram import fill_histogram, subtract_histogram
from treejit.kernels.layout import (
    NONE,
    WEIGHT,
    Bins,
    Branch,
    Record,
    Records,
    Rules,
    Sample,
    Workspace,
)
from treejit.kernels.search.node import find_split, open_contest
from treejit.kernels.search.sorted_lists import prepare_rows, split_lists
from treejit.kernels.seeds import derive_seed

#: Why `grow` returned.
DONE, PAUSED, NEEDS_ROOM, NEEDS_FILL, FORKED, DATA_CHANGED = range(6)

_CELLS_PER_CALL = 5_000_000  # some tens of milliseconds
_CACHED_ROWS = 1_024


@inlined
def _hand_down_histogram(
    parent: Record,
    branch: Branch,
    slots: Records,
    smaller: int,
    larger: int,
    rules: Rules,
    is_weighted: bool,
) -> None:
    """Arrange for the larger child to get its parent's histogram less the smaller's, if it can."""
    heir, progress = branch.nodes[larger], branch.progress
    if (
        parent["slot"] != NONE
        and wants_histogram(heir, branch.tallies[larger], rules)
        and is_sound(slots[parent["slot"]], heir, rules, is_weighted)
    ):
        heir["slot"], parent["slot"] = parent["slot"], NONE
        take_slot(
            slots, branch.nodes[smaller], branch.tallies[smaller], slots[heir["slot"]]["centre"]
        )
        progress["unfilled"], progress["heir"] = smaller, larger
    release_slot(slots, parent)


@inlined
def _needs_lists(node: Record) -> bool:
    return node["is_sorted"] and node["is_open"]


@inlined
def _split(
    columns: Records,
    bins: Bins,
    sample: Sample,
    rules: Rules,
    branch: Branch,
    space: Workspace,
    parent: int,
) -> bool:
    """Carry out the split found for a node, and open its children.

    False if a side would be empty, which only an edit to the user's table since the search causes.
    """
    node = branch.nodes[parent]
    progress, nodes, tallies, sorter = branch.progress, branch.nodes, branch.tallies, space.sorter
    column, part = columns[node["feature"]], part_of(sample, node)
    if column["n_levels"]:
        subset = branch.levels[node["level_start"] : node["level_start"] + node["n_levels"]]
        saw_missing = route_by_level(
            column, part.rows, node, subset, space.levels.sides, sorter.buckets
        )
        node["n_levels"] -= saw_missing
    else:
        saw_missing = route_by_value(column, bins, part.rows, node, rules.is_random, sorter)
    middle = move_rows(part, node["start"], sorter)
    if middle == node["start"] or middle == node["stop"]:
        return False

    left = node["left"] = progress["n_nodes"]
    progress["n_nodes"] += 2
    for side in range(2):
        child = nodes[left + side]
        child["start"] = middle if side else node["start"]
        child["stop"] = node["stop"] if side else middle
        child["depth"], child["seed"] = node["depth"] + 1, derive_seed(node["seed"], side)
        child["is_sorted"] = node["is_sorted"]
        sum_up(part_of(sample, child), child, tallies[left + side], rules, space.search)
    hand_down_limits(space.search, column["direction"], tallies[parent], tallies[left : left + 2])
    node["saw_missing"] = saw_missing
    if not saw_missing:
        node["missing_left"] = tallies[left, WEIGHT] > tallies[left + 1, WEIGHT] * (1.0 + 2.0**-40)
    if _needs_lists(nodes[left]) or _needs_lists(nodes[left + 1]):
        first = node["start"] - progress["list_origin"]
        split_lists(space.lists, first, node, middle, sorter.buckets, sorter.spare_entries)

    is_right_smaller = node["stop"] - middle < middle - node["start"]
    smaller, larger = left + is_right_smaller, left + 1 - is_right_smaller
    _hand_down_histogram(node, branch, space.slots, smaller, larger, rules, len(sample.weights) > 0)
    for index in range(left, left + 2):
        child = nodes[index]
        # Under a budget, a node is searched at once so that its gain can rank it. Otherwise all
        # are equal, except that a small subtree is finished while it is in cache.
        n_rows = child["stop"] - child["start"]
        haste = 2.0 if child["is_sorted"] else 1.0 * (n_rows <= _CACHED_ROWS)
        child["priority"] = np.inf if rules.max_leaves != NONE else haste
        is_large = n_rows >= rules.fork_rows and not child["is_sorted"]
        if child["is_open"] and index == smaller and is_large:
            progress["fork"] = index
        elif child["is_open"]:
            push(branch.frontier, progress, nodes, index)
    return True


@inlined
def _search(
    columns: Records,
    bins: Bins,
    sample: Sample,
    rules: Rules,
    branch: Branch,
    space: Workspace,
    index: int,
) -> float:
    """Find a node's split, if it has one, and return its merit."""
    progress, node = branch.progress, branch.nodes[index]
    prepare_rows(columns, bins, sample, rules, node, progress, space)
    centre = node["centre"] if node["slot"] == NONE else space.slots[node["slot"]]["centre"]
    open_contest(space.search, sample, node, branch.tallies[index], centre, rules)
    merit = find_split(
        columns, bins, sample, rules, node, node["start"] - progress["list_origin"], space
    )
    if node["feature"] != NONE and columns[node["feature"]]["n_levels"]:
        found = space.levels.found[columns[node["feature"]]["place"] :]
        node["level_start"], node["n_levels"] = progress["n_levels"], found[0]
        for i in range(found[0]):
            branch.levels[progress["n_levels"] + i] = found[1 + i]
        progress["n_levels"] += found[0]
    if node["feature"] == NONE or node["slot"] == PASSING_SLOT:
        release_slot(space.slots, node)
    return merit


@inlined
def _settle_histograms(branch: Branch, space: Workspace, rules: Rules, is_weighted: bool) -> None:
    """After a fill: subtract it from the heir's histogram, and keep it only if it will be used."""
    progress, index = branch.progress, branch.progress["unfilled"]
    node = branch.nodes[index]
    if progress["heir"] != NONE:
        heir = branch.nodes[progress["heir"]]
        subtract_histogram(space.histograms[heir["slot"]], space.histograms[node["slot"]])
        if not (
            node["slot"] != PASSING_SLOT
            and wants_histogram(node, branch.tallies[index], rules)
            and is_sound(space.slots[node["slot"]], node, rules, is_weighted)
        ):
            release_slot(space.slots, node)
    progress["unfilled"], progress["heir"], progress["is_filled"] = NONE, NONE, False


@kernel
def grow(
    columns: Records, bins: Bins, sample: Sample, rules: Rules, branch: Branch, space: Workspace
) -> int:
    """Grow a branch, whose root has its range, depth and seed set, and say why growth stopped."""
    progress, nodes, frontier = branch.progress, branch.nodes, branch.frontier
    if progress["n_nodes"] == 0:
        progress["n_nodes"], slot = 1, nodes[0]["slot"]
        sum_up(part_of(sample, nodes[0]), nodes[0], branch.tallies[0], rules, space.search)
        progress["n_open"], frontier[0], nodes[0]["slot"] = nodes[0]["is_open"], 0, slot
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if progress["unfilled"] != NONE:
            node = nodes[progress["unfilled"]]
            if not progress["is_filled"]:
                progress["is_filled"] = True
                if node["stop"] - node["start"] >= rules.shared_rows:
                    return NEEDS_FILL
                centre, lines = space.slots[node["slot"]]["centre"], space.histograms[node["slot"]]
                fill_histogram(
                    bins,
                    part_of(sample, node),
                    centre,
                    rules.n_classes,
                    0,
                    len(bins.by_feature),
                    lines,
                )
            _settle_histograms(branch, space, rules, len(sample.weights) > 0)
        if progress["fork"] != NONE:
            return FORKED
        if progress["n_open"] == 0 or progress["n_nodes"] == 2 * rules.max_leaves - 1:
            return DONE
        if progress["n_nodes"] + 2 > len(nodes) or progress["n_levels"] + len(
            space.levels.codes
        ) > len(branch.levels):
            return NEEDS_ROOM

        index = np.int64(frontier[0])
        node, is_searched = nodes[index], nodes[index]["feature"] != NONE
        if (
            not is_searched
            and node["slot"] == NONE
            and wants_histogram(node, branch.tallies[index], rules)
        ):
            take_slot(space.slots, node, branch.tallies[index], node["centre"])
            progress["unfilled"] = index
            continue
        pop(frontier, progress, nodes)
        n_cells += (node["stop"] - node["start"] + 8) * (len(columns) + rules.n_classes)
        if not is_searched:
            node["priority"] = _search(columns, bins, sample, rules, branch, space, index)
            if node["feature"] == NONE:
                continue
            if rules.max_leaves != NONE:
                push(frontier, progress, nodes, index)
                continue
        if not _split(columns, bins, sample, rules, branch, space, index):
            return DATA_CHANGED
    return PAUSED
