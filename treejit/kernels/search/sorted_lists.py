"""Small nodes: each feature's rows are sorted once, and kept in order as the subtree splits."""

import numpy as np

from treejit.kernels.columns import weight_at
from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    MISSING_RANK,
    POSITION_MASK,
    RANK_SHIFT,
    Indices,
    Ints,
    Record,
    Sample,
    Search,
    Sorter,
)
from treejit.kernels.search.criteria import add_row, set_tally
from treejit.kernels.search.scans import scan, scan_both_ends
from treejit.kernels.sorting import rank_rows


@inlined
def sort_node(column: Record, rows: Indices, start: int, entries: Ints, sorter: Sorter) -> None:
    """Fill `entries` with the sorted list of the node that begins at position `start`."""
    for i in range(len(entries)):
        entries[i] = start + i
    rank_rows(column, rows, entries, sorter)


@inlined
def is_constant(entries: Ints) -> bool:
    """Whether a sorted list holds one value."""
    return entries[0] >> RANK_SHIFT == entries[len(entries) - 1] >> RANK_SHIFT


@inlined
def search_list(entries: Ints, sample: Sample, search: Search, order: int, sorter: Sorter) -> None:
    """Offer every cut of a whole node's list, with its missing rows on the right, then the left."""
    contest, n_present = search.contest, len(entries)
    set_tally(search.left, search.total, 0.0)
    for missing_left in range(1 + (entries[n_present - 1] >> RANK_SHIFT == MISSING_RANK)):
        if missing_left:
            set_tally(search.left, search.total, 0.0)
            while entries[n_present - 1] >> RANK_SHIFT == MISSING_RANK:
                n_present -= 1
                position = entries[n_present] & POSITION_MASK
                target = sample.targets[position] - contest["centre"]
                add_row(search.left, contest["criterion"], target, weight_at(sample, position))
        if contest["is_lopsided"]:
            scan_both_ends(entries[:n_present], sample, search, order + missing_left, sorter.values)
        else:
            scan(entries[:n_present], sample, search, order + missing_left)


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
