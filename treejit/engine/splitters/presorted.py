"""Small nodes: each feature's rows are sorted once, and kept in order as the subtree splits."""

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

_SHORT_LIST = 64  # setting up a general scan would take longer than the scan


@helper
def sort_node(space: Workspace, column: Record, rows: Indices, start: int, entries: Ints) -> None:
    """Fill `entries` with the sorted list of the node that begins at position `start`."""
    bins = space.store.bins
    sorter = space.sorter
    for i in range(len(entries)):
        entries[i] = start + i
    if not (len(bins.by_row) and rank_by_bin(bins, column["binned"], rows, entries, sorter)):
        read_values(column, rows[start : start + len(entries)], sorter.values)
        rank_values(entries, sorter)


@inlined
def is_constant(entries: Ints) -> bool:
    """Whether a sorted list holds one value."""
    return not differ(entries[0], entries[len(entries) - 1])


@helper
def search_list(entries: Ints, sample: Sample, search: Search, order: int, spare: Floats) -> None:
    """Consider every cut of a whole node's list, with its missing rows on each side in turn."""
    best = search.best
    n_present = len(entries)
    criterion.clear_left(search)
    for missing_left in range(1 + (entries[n_present - 1] >> RANK_SHIFT == MISSING_RANK)):
        if missing_left:
            criterion.clear_left(search)
            while entries[n_present - 1] >> RANK_SHIFT == MISSING_RANK:
                n_present -= 1
                criterion.move_left(search, sample, entries[n_present] & POSITION_MASK)
        if best["has_extreme_weights"]:
            scan_both_ends(entries[:n_present], sample, search, order + missing_left, spare)
        else:
            scan(search, entries[:n_present], sample, order + missing_left)


@inlined
def prepare_node(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    """Sort a node's lists, if it is the first of a small subtree."""
    n_rows = node["stop"] - node["start"]
    columns = space.store.columns
    if n_rows <= space.lists.shape[1] and not node["is_sorted"] and node["slot"] == NONE:
        node["is_sorted"], node["list_origin"] = True, node["start"]
        for feature in range(len(columns)):
            if not columns[feature]["n_levels"]:
                entries = space.lists[columns[feature]["place"]][:n_rows]
                sort_node(space, columns[feature], sample.rows, node["start"], entries)


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider every cut of a numeric feature, sorting its rows unless its list is kept."""
    sorter = space.sorter
    n_rows = node["stop"] - node["start"]
    entries = sorter.entries[:n_rows]
    if node["is_sorted"]:
        first = node["start"] - node["list_origin"]
        entries = space.lists[column["place"]][first : first + n_rows]
    else:
        sort_node(space, column, sample.rows, node["start"], entries)
    if is_constant(entries):
        return
    best = space.search.best
    has_missing = entries[n_rows - 1] >> RANK_SHIFT == MISSING_RANK
    if (
        best["mean_factor"]
        and n_rows <= _SHORT_LIST
        and not has_missing | best["has_extreme_weights"]
    ):
        scan_means(entries, sample, space.search, order, (0.0, 0.0, 0.0))
    else:
        search_list(entries, sample, space.search, order, sorter.values)


@helper
def split_lists(space: Workspace, node: Record, middle: int) -> None:
    """After `move_rows`: split a node's range of each list, keeping both halves sorted."""
    lists = space.lists
    moves = space.sorter.flags
    spare = space.sorter.spare_entries
    first = node["start"] - node["list_origin"]
    start = node["start"]
    n_rows = node["stop"] - node["start"]
    n_left = middle - node["start"]
    n_gone_left = 0
    for i in range(n_rows):  # each flag becomes its row's new position
        goes_left = np.int64(moves[i])
        moves[i] = middle + i - n_gone_left + goes_left * (2 * n_gone_left - i - n_left)
        n_gone_left += goes_left
    for feature in range(len(lists)):
        entries = lists[feature][first : first + n_rows]
        if is_constant(entries):  # and so it will look in both children, untouched
            continue
        left = 0
        n_whole = n_rows - n_rows % N_LANES
        for i in range(0, n_whole, N_LANES):
            own = load(entries, i)
            old = own & POSITION_MASK
            new = take(moves, old - start)
            bits = bits_of(new < middle)
            own = own - old + cast(new, np.int64)
            store_chosen(entries, left, own, bits)
            store_chosen(spare, i - left, own, ~bits)
            left += count_bits(bits)
        for i in range(n_whole, n_rows):  # writing to both sides avoids an unpredictable branch
            entry = entries[np.uint64(i)]
            position = np.int64(moves[np.uint64((entry & POSITION_MASK) - start)])
            entries[np.uint64(left)] = spare[np.uint64(i - left)] = (
                entry & ~POSITION_MASK | position
            )
            left += position < middle
        copy_into(entries[n_left:], spare)
