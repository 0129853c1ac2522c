"""The splitter for small nodes, which scans a sorted list of each feature's rows.

At the root of a small subtree every numeric feature is sorted once, into `space.lists`. Each split
then divides those lists between the children, still in order, so no node below sorts again. A node
that has no such lists sorts each feature as it comes. `sorting.py` describes a list's entries.
"""

import numpy as np

from treejit._jit import NONE, Floats, Indices, Ints, Record, helper, inlined
from treejit._jit.lanes import N_LANES, bits_of, cast, count_bits
from treejit._jit.vectors import copy_into, load, store_chosen, take
from treejit.data.columns import read_values
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import (
    MISSING_RANK,
    POSITION_MASK,
    RANK_SHIFT,
    differ,
    rank_by_bin,
    rank_values,
)
from treejit.engine.splitters.scans import scan, scan_both_ends, scan_means
from treejit.engine.workspace import Workspace

#: A list of up to this many rows goes straight to `scan_means`, since setting up a general scan
#: would take longer than the scan. That saves up to 9% of a fully grown regression tree's time.
_SHORT_LIST = 64


@inlined
def _is_missing(entry: int) -> bool:
    """Whether an entry's row lacks the feature."""
    return entry >> RANK_SHIFT == MISSING_RANK


@inlined
def _is_constant(entries: Ints) -> bool:
    """Whether a sorted list holds only one value."""
    return not differ(entries[0], entries[len(entries) - 1])


@helper
def sort_node(space: Workspace, column: Record, rows: Indices, start: int, entries: Ints) -> None:
    """Fill `entries` with a feature's sorted list, for the node that begins at position `start`."""
    bins = space.store.bins
    sorter = space.sorter
    for i in range(len(entries)):
        entries[i] = start + i
    is_sorted = len(bins.by_row) > 0 and rank_by_bin(bins, column["binned"], rows, entries, sorter)
    if not is_sorted:
        read_values(column, rows[start : start + len(entries)], sorter.values)
        rank_values(entries, sorter)


@helper
def search_list(entries: Ints, sample: Sample, search: Search, order: int, spare: Floats) -> None:
    """Consider every cut of a whole node's list, with any missing rows right and then left.

    The list must hold more than one value.
    """
    n_scanned = len(entries)
    n_sides = 2 if _is_missing(entries[n_scanned - 1]) else 1
    for missing_left in range(n_sides):
        criterion.clear_left(search)
        if missing_left:
            while _is_missing(entries[n_scanned - 1]):
                n_scanned -= 1
                criterion.move_left(search, sample, entries[n_scanned] & POSITION_MASK)
        if search.node["has_extreme_weights"]:
            scan_both_ends(entries[:n_scanned], sample, search, order + missing_left, spare)
        else:
            scan(search, entries[:n_scanned], sample, order + missing_left)


@inlined
def prepare_node(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    """Sort every numeric feature into `space.lists`, if the node is the root of a small subtree."""
    n_rows = node["stop"] - node["start"]
    columns = space.store.columns
    if n_rows <= space.lists.shape[1] and not node["is_sorted"] and node["slot"] == NONE:
        node["is_sorted"] = True
        node["list_origin"] = node["start"]
        for feature in range(len(columns)):
            column = columns[feature]
            if not column["n_levels"]:
                entries = space.lists[column["place"]][:n_rows]
                sort_node(space, column, sample.rows, node["start"], entries)


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider every cut of a numeric feature, sorting its rows unless its list is kept."""
    search = space.search
    sorter = space.sorter
    n_rows = node["stop"] - node["start"]
    if node["is_sorted"]:
        first = node["start"] - node["list_origin"]
        entries = space.lists[column["place"]][first : first + n_rows]
    else:
        entries = sorter.entries[:n_rows]
        sort_node(space, column, sample.rows, node["start"], entries)
    if _is_constant(entries):
        return
    needs_general_scan = _is_missing(entries[n_rows - 1]) | search.node["has_extreme_weights"]
    if search.traits["mean_factor"] and n_rows <= _SHORT_LIST and not needs_general_scan:
        scan_means(entries, sample, search, order, (0.0, 0.0, 0.0))
    else:
        search_list(entries, sample, search, order, sorter.values)


@helper
def split_lists(space: Workspace, node: Record, middle: int) -> None:
    """Divide a node's range of each sorted list between its children, keeping both parts sorted.

    Call this after `move_rows`, which has put the right child's rows at position `middle`.
    """
    lists = space.lists
    spare = space.sorter.spare_entries
    start = node["start"]
    first = start - node["list_origin"]
    n_rows = node["stop"] - start
    n_left = middle - start

    # Turn each row's flag into the position that `move_rows` has given the row.
    new_positions = space.sorter.flags
    n_gone_left = 0
    for i in range(n_rows):
        goes_left = np.int64(new_positions[i])
        if_right = middle + i - n_gone_left
        if_left = start + n_gone_left
        new_positions[i] = if_right + goes_left * (if_left - if_right)  # a branch would mispredict
        n_gone_left += goes_left

    n_in_lanes = n_rows - n_rows % N_LANES
    for feature in range(len(lists)):
        entries = lists[feature][first : first + n_rows]
        if _is_constant(entries):  # untouched, it will look constant in both children too
            continue
        # Left-going entries close up in place. The others wait in `spare`, and are copied back.
        n_kept = 0
        for i in range(0, n_in_lanes, N_LANES):
            block = load(entries, i)
            old = block & POSITION_MASK
            new = take(new_positions, old - start)
            left_bits = bits_of(new < middle)
            moved = block - old + cast(new, np.int64)
            store_chosen(entries, n_kept, moved, left_bits)
            store_chosen(spare, i - n_kept, moved, ~left_bits)
            n_kept += count_bits(left_bits)
        for i in range(n_in_lanes, n_rows):  # writing to both sides avoids an unpredictable branch
            entry = entries[np.uint64(i)]
            position = np.int64(new_positions[np.uint64((entry & POSITION_MASK) - start)])
            moved_entry = (entry & ~POSITION_MASK) | position
            entries[np.uint64(n_kept)] = moved_entry
            spare[np.uint64(i - n_kept)] = moved_entry
            n_kept += position < middle
        copy_into(entries[n_left:], spare)
