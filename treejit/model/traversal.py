"""Walking finished trees, without recursion."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Bundle, Floats, Indices, Ints, Record, Records, inlined, kernel, record
from treejit._jit.intrinsics import load_double, load_single
from treejit.data.columns import value_at

#: One node as prediction reads it. A leaf is its own left child, and sends everything left.
STEP = record(
    threshold="f8",  # NaN for a subset split
    left="u4",
    test="u4",  # 2 * feature + (1 if missing values go right)
)

ROUTED_TREE = record(
    root="i8",
    first_steps="i8",  # about its mean depth
    values_address="i8",
)


@dataclass(frozen=True, eq=False)
class Routes(Bundle):
    """Trees end to end, as prediction reads them."""

    trees: Records
    steps: Records
    level_starts: Ints  # empty if there are no subset splits
    levels: NDArray[np.int32]


_STEPS_AT_A_TIME = 4

Subsets = tuple[Ints, Ints]  # as `Routes.level_starts` and `Routes.levels`
#: A block's rows and nodes; and each column's address twice, if all are alike and hold numbers.
Scratch = tuple[Indices, Indices, Ints]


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
def next_node(
    columns: Records, steps: Records, subsets: Subsets, node: int, row: int, has_subsets: bool
) -> np.uint32:
    """The child that a row goes to. A leaf leads to itself."""
    step, (level_starts, levels) = steps[node], subsets
    threshold, missing_right = step["threshold"], step["test"] & np.uint32(1) != 0
    value = value_at(columns[step["test"] >> np.uint32(1)], row)
    goes_right = (value > threshold) | ((value != value) & missing_right)
    if has_subsets and threshold != threshold and value == value:
        first, last = level_starts[node], level_starts[node + 1]
        goes_right = _level_goes_right(levels, first, last, int(value), missing_right)
    return np.uint32(step["left"] + np.uint32(goes_right))


@inlined
def _step_down(
    columns: Records, routes: Routes, rows: Indices, nodes: Indices, has_subsets: bool
) -> None:
    """Move each row down two steps."""
    steps, subsets = routes.steps, (routes.level_starts, routes.levels)
    for i in range(len(rows)):
        node = next_node(columns, steps, subsets, nodes[i], rows[i], has_subsets)
        nodes[i] = next_node(columns, steps, subsets, node, rows[i], has_subsets)


@inlined
def _step_down_plainly(
    addresses: Ints, stride: int, steps: Records, rows: Indices, nodes: Indices, is_single: bool
) -> bool:
    """The same in half the instructions, for like columns of numbers. False if it met a gap."""
    total = 0.0
    for i in range(len(rows)):
        offset, node = stride * np.int64(rows[i]), nodes[i]
        for _ in range(2):
            step = steps[node]
            address = addresses[step["test"]] + offset
            value = np.float64(load_single(address)) if is_single else load_double(address)
            total += value
            node = np.uint32(step["left"] + np.uint32(step["threshold"] < value))
        nodes[i] = node
    return total == total


@inlined
def _descend(
    columns: Records, routes: Routes, tree: Record, first_row: int, leaves: Ints, scratch: Scratch
) -> None:
    """A block of rows descends a step at a time.

    No step depends on the one before it, and none branches on a comparison, so the processor
    overlaps many. After the tree's `first_steps`, and every few steps from there, the rows that
    have arrived leave the block.
    """
    (rows, nodes, addresses), steps, root = scratch, routes.steps, tree["root"]
    is_plain, stride, start = len(addresses) > 0, columns[0]["stride"], 0
    while start < len(leaves):
        n_active = min(len(rows), len(leaves) - start)
        for i in range(n_active):
            rows[i], nodes[i] = first_row + start + i, root
        n_steps, is_sound = tree["first_steps"], True
        while n_active and is_sound:
            own = rows[:n_active]
            for _ in range(n_steps // 2):  # each case has its own copy of the loop
                if is_plain and columns[0]["is_single"]:
                    is_sound &= _step_down_plainly(addresses, stride, steps, own, nodes, True)
                elif is_plain:
                    is_sound &= _step_down_plainly(addresses, stride, steps, own, nodes, False)
                elif len(routes.levels):
                    _step_down(columns, routes, own, nodes, True)
                else:
                    _step_down(columns, routes, own, nodes, False)
            n_kept = np.uint64(0)
            for i in range(n_active):
                row, node = rows[i], nodes[i]
                leaves[np.uint64(row - first_row)] = np.int64(node) - root
                rows[n_kept], nodes[n_kept] = row, node
                n_kept += np.uint64(steps[node]["left"] != node)
            n_active, n_steps = np.int64(n_kept), _STEPS_AT_A_TIME
        is_plain &= is_sound
        start += len(rows) * is_sound


@kernel
def find_leaves(
    columns: Records, routes: Routes, index: int, first_row: int, leaves: Ints, scratch: Scratch
) -> None:
    """Write each row's leaf in one tree, from `first_row` on."""
    _descend(columns, routes, routes.trees[index], first_row, leaves, scratch)


@kernel
def add_votes(
    columns: Records,
    routes: Routes,
    rounding: float,
    first_row: int,
    sums: Floats,
    leaves: Ints,
    scratch: Scratch,
) -> None:
    """Add the values of each row's leaves, tree by tree, rounded as in `Output.votes`."""
    width = sums.shape[1]
    for tree in routes.trees:
        _descend(columns, routes, tree, first_row, leaves, scratch)
        for i in range(len(sums)):
            address = tree["values_address"] + 8 * width * leaves[i]
            for k in range(width):
                sums[i, k] += load_double(address + 8 * k) + rounding - rounding
