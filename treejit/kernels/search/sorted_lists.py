"""Small nodes: each feature's rows are sorted once, and kept in order as the subtree splits."""

import numpy as np

from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    MISSING_RANK,
    NONE,
    POSITION_MASK,
    RANK_SHIFT,
    Bins,
    Indices,
    Ints,
    Record,
    Records,
    Rules,
    Sample,
    Search,
    Sorter,
    Workspace,
)
from treejit.kernels.search.criteria import clear_left, move_left
from treejit.kernels.search.random_cuts import offer_random_cut
from treejit.kernels.search.scans import scan, scan_both_ends
from treejit.kernels.sorting import rank_by_bin, rank_rows


@helper
def sort_node(
    column: Record, bins: Bins, rows: Indices, start: int, entries: Ints, sorter: Sorter
) -> None:
    """Fill `entries` with the sorted list of the node that begins at position `start`."""
    for i in range(len(entries)):
        entries[i] = start + i
    if not (len(bins.by_row) and rank_by_bin(bins, column["binned"], rows, entries, sorter)):
        rank_rows(column, rows, entries, sorter)


@inlined
def is_constant(entries: Ints) -> bool:
    """Whether a sorted list holds one value."""
    return entries[0] >> RANK_SHIFT == entries[len(entries) - 1] >> RANK_SHIFT


@inlined
def search_list(entries: Ints, sample: Sample, search: Search, order: int, sorter: Sorter) -> None:
    """Offer every cut of a whole node's list, with its missing rows on the right, then the left."""
    contest, n_present = search.contest, len(entries)
    clear_left(search)
    for missing_left in range(1 + (entries[n_present - 1] >> RANK_SHIFT == MISSING_RANK)):
        if missing_left:
            clear_left(search)
            while entries[n_present - 1] >> RANK_SHIFT == MISSING_RANK:
                n_present -= 1
                move_left(search, sample, entries[n_present] & POSITION_MASK)
        if contest["is_lopsided"]:
            scan_both_ends(entries[:n_present], sample, search, order + missing_left, sorter.values)
        else:
            scan(entries[:n_present], sample, search, order + missing_left)


@inlined
def prepare_rows(
    columns: Records,
    bins: Bins,
    sample: Sample,
    rules: Rules,
    node: Record,
    progress: Record,
    space: Workspace,
) -> None:
    """Before a node's search: sort its lists, if it is the first of a small subtree."""
    n_rows = node["stop"] - node["start"]
    if n_rows <= space.lists.shape[1] and not node["is_sorted"] and node["slot"] == NONE:
        node["is_sorted"], progress["list_origin"] = True, node["start"]
        for feature in range(len(columns)):
            if not columns[feature]["n_levels"]:
                entries = space.lists[columns[feature]["place"]][:n_rows]
                sort_node(columns[feature], bins, sample.rows, node["start"], entries, space.sorter)


@inlined
def search_rows(
    column: Record,
    bins: Bins,
    sample: Sample,
    node: Record,
    list_start: int,
    order: int,
    space: Workspace,
) -> None:
    """Offer a numeric feature's cuts from the node's rows, with no histogram."""
    sorter, n_rows, place = space.sorter, node["stop"] - node["start"], column["place"]
    entries = sorter.entries[:n_rows]
    if node["is_sorted"]:
        entries = space.lists[place][list_start : list_start + n_rows]
    elif space.search.contest["is_random"]:
        space.draws[place] = offer_random_cut(column, sample, node, space.search, order, sorter)
        return
    else:
        sort_node(column, bins, sample.rows, node["start"], entries, sorter)
    if not is_constant(entries):
        search_list(entries, sample, space.search, order, sorter)


@helper
def split_lists(
    lists: Ints, first: int, node: Record, middle: int, moves: Indices, spare: Ints
) -> None:
    """Split a node's range of each list, which begins at `first`, keeping both halves sorted.

    `moves` gives each row's new position by its old offset in the node; the right child begins at
    position `middle`.
    """
    start, n_rows, n_left = node["start"], node["stop"] - node["start"], middle - node["start"]
    for feature in range(len(lists)):
        entries = lists[feature][first : first + n_rows]
        if is_constant(entries):  # and so it will look in both children, untouched
            continue
        left = np.uint64(0)
        for i in range(n_rows):  # writing to both sides avoids an unpredictable branch
            old = entries[i] & POSITION_MASK
            new = np.int64(moves[np.uint64(old - start)])
            entries[left] = spare[np.uint64(i) - left] = entries[i] - old + new
            left += np.uint64(new < middle)
        for i in range(n_rows - n_left):
            entries[np.uint64(n_left + i)] = spare[i]
