"""Walking finished trees, without recursion."""

import numpy as np

from treejit.kernels.columns import value_at
from treejit.kernels.compiler import helper, kernel
from treejit.kernels.layout import Indices, Ints, Records

BLOCK_ROWS = 256


@kernel
def number_breadth_first(left: Ints, order: Ints, depth: Ints) -> int:
    """List the nodes reachable from node 0, level by level, with their depths. Return their number.

    A right child follows its sibling, before and after; a negative `left` marks a leaf.
    """
    order[0] = depth[0] = n_done = 0
    n_listed = 1
    while n_done < n_listed:
        child = left[order[n_done]]
        if child >= 0:
            order[n_listed], order[n_listed + 1] = child, child + 1
            depth[n_listed] = depth[n_listed + 1] = depth[n_done] + 1
            n_listed += 2
        n_done += 1
    return n_listed


@helper
def _level_goes_right(levels: Ints, start: int, stop: int, code: int, otherwise: bool) -> bool:
    if start == stop:
        return otherwise
    n_left = stop - start
    while n_left > 1:  # a binary search without branches
        half = n_left >> 1
        start += half if levels[start + half] >> 1 <= code else 0
        n_left -= half
    return not levels[start] & 1 if levels[start] >> 1 == code else otherwise


@kernel
def find_leaves(
    columns: Records,
    steps: Records,
    level_starts: Ints,
    levels: Ints,
    first_row: int,
    leaves: Ints,
    active: Indices,
) -> None:
    """Write the leaf of each row from `first_row` on. `active` is room for `BLOCK_ROWS` rows.

    A block of rows descends a level at a time. No step depends on the one before it, and none
    branches on a comparison, so the processor overlaps many.
    """
    for start in range(0, len(leaves), BLOCK_ROWS):
        n_active = np.uint64(min(BLOCK_ROWS, len(leaves) - start))
        for i in range(np.int64(n_active)):
            active[i], leaves[start + i] = start + i, 0
        while n_active and steps[0]["is_inner"]:
            n_rows, n_active = np.int64(n_active), np.uint64(0)
            for i in range(n_rows):
                row = active[i]
                node = np.uint64(leaves[row])
                step = steps[node]
                value = value_at(columns[step["feature"]], first_row + np.int64(row))
                goes_right = (value > step["threshold"]) | (
                    (value != value) & step["missing_right"]
                )
                if step["threshold"] != step["threshold"] and value == value:
                    first, last = level_starts[node], level_starts[node + np.uint64(1)]
                    goes_right = _level_goes_right(
                        levels, first, last, int(value), step["missing_right"]
                    )
                child = np.uint64(step["left"]) + np.uint64(goes_right)
                leaves[row], active[n_active] = child, row
                n_active += np.uint64(steps[child]["is_inner"])
