"""Walking finished trees, without recursion."""

import numpy as np

from treejit.kernels.columns import value_at
from treejit.kernels.compiler import inlined, kernel
from treejit.kernels.layout import Floats, Indices, Ints, Records

BLOCK_ROWS = 1024
_LEVELS_AT_A_TIME = 4


@kernel
def number_breadth_first(left: Ints, order: Ints, depth: Ints) -> int:
    """List the nodes under `order[0]`, level by level, with their depths. Return their number.

    A right child follows its sibling, before and after; a negative `left` marks a leaf.
    """
    depth[0] = n_done = 0
    n_listed = 1
    while n_done < n_listed:
        child = left[order[n_done]]
        if child >= 0:
            order[n_listed], order[n_listed + 1] = child, child + 1
            depth[n_listed] = depth[n_listed + 1] = depth[n_done] + 1
            n_listed += 2
        n_done += 1
    return n_listed


@kernel
def cap_by_ancestors(parent: Ints, values: Floats) -> None:
    """Lower each node's value to the least on its path from the root."""
    for node in range(1, len(parent)):
        values[node] = min(values[node], values[parent[node]])


@inlined
def _level_goes_right(levels: Ints, start: int, stop: int, code: int, otherwise: bool) -> bool:
    place, n_left = np.uint64(start), np.uint64(stop - start)
    while n_left > 1:  # a binary search without branches
        half = n_left >> np.uint64(1)
        place += half * np.uint64(levels[place + half] >> 1 <= code)
        n_left -= half
    is_seen = levels[place] >> 1 == code
    return (is_seen & (levels[place] & 1 == 0)) | ((not is_seen) & otherwise)


@inlined
def _step_down(
    columns: Records,
    steps: Records,
    subsets: tuple[Ints, Ints],
    rows: Indices,
    nodes: Indices,
    has_subsets: bool,
) -> None:
    """Move each row down two levels. A leaf leads to itself."""
    level_starts, levels = subsets
    for i in range(len(rows)):
        row, node = rows[i], nodes[i]
        for _ in range(2):
            step = steps[node]
            threshold, missing_right = step["threshold"], step["test"] & np.uint32(1) != 0
            value = value_at(columns[step["test"] >> np.uint32(1)], row)
            goes_right = (value > threshold) | ((value != value) & missing_right)
            if has_subsets and threshold != threshold and value == value:
                first, last = level_starts[node], level_starts[node + 1]
                goes_right = _level_goes_right(levels, first, last, int(value), missing_right)
            node = np.uint32(step["left"] + np.uint32(goes_right))
        nodes[i] = node


@kernel
def find_leaves(
    columns: Records,
    steps: Records,
    subsets: tuple[Ints, Ints],
    first_levels: int,
    first_row: int,
    leaves: Ints,
    room: Indices,
) -> None:
    """Write the leaf of each row from `first_row` on. `room` is shaped (2, `BLOCK_ROWS`).

    A block of rows descends a level at a time. No step depends on the one before it, and none
    branches on a comparison, so the processor overlaps many. After `first_levels`, and every few
    levels from there, the rows that have arrived leave the block.
    """
    rows, nodes = room[0], room[1]
    for start in range(0, len(leaves), BLOCK_ROWS):
        n_active = min(BLOCK_ROWS, len(leaves) - start)
        for i in range(n_active):
            rows[i], nodes[i] = first_row + start + i, 0
        n_levels = first_levels
        while n_active:
            for _ in range(n_levels // 2):
                if len(subsets[1]):  # two copies of the loop, so that the usual one is shorter
                    _step_down(columns, steps, subsets, rows[:n_active], nodes, True)
                else:
                    _step_down(columns, steps, subsets, rows[:n_active], nodes, False)
            n_kept = np.uint64(0)
            for i in range(n_active):
                row, node = rows[i], nodes[i]
                leaves[np.uint64(row - first_row)], rows[n_kept], nodes[n_kept] = node, row, node
                n_kept += np.uint64(steps[node]["left"] != node)
            n_active, n_levels = np.int64(n_kept), _LEVELS_AT_A_TIME
