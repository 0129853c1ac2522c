"""Walking finished trees, without recursion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treejit._jit import (
    Bundle,
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    helper,
    inlined,
    kernel,
    record,
)
from treejit._jit.intrinsics import load_double, load_index, load_single, load_word, prefetch
from treejit._jit.lanes import count_bits
from treejit.data.columns import value_at

#: One node as prediction reads it. A leaf is its own left child, and sends everything left.
PACKED_NODE = record(
    threshold="f8",  # NaN for a subset split
    left="u4",
    test="u4",  # 2 * feature + (1 if missing values go right)
)

#: The same in half the bytes. Rounding keeps order, so only a tie in float32 needs the `PACKED_NODE`.
COMPACT_NODE = record(
    threshold="f4",
    link="u4",  # the left child's place in its own tree, above the bits of the feature
)

ROUTED_TREE = record(
    root="i8",
    n_nodes="i8",
    first_steps="i8",  # about its mean depth
    values_address="i8",  # of `Tree.value`, or else of the shares of its `LeafClasses`
    starts_address="i8",  # of those, or 0
    classes_address="i8",
)


@dataclass(frozen=True, eq=False)
class PackedTrees(Bundle):
    """Trees end to end, as prediction reads them."""

    trees: Records
    steps: Records
    level_starts: Ints  # empty if there are no subset splits
    levels: NDArray[np.int32]


_STEPS_AT_A_TIME = 4
_LINE_BYTES = 64
_SLOW_STEP = 8  # compact steps pay while no more than one in this many meets a tie or a gap

Subsets = tuple[Ints, Ints]  # as `PackedTrees.level_starts` and `PackedTrees.levels`


class Scratch(NamedTuple):
    """A block's rows and nodes; and if compact steps apply, those and where their values lie."""

    rows: Indices
    nodes: Indices
    compact: Records
    addresses: Ints  # of the first row's values, for as many features as a link's bits can name
    stride: int
    is_single: bool


@kernel
def place_rows(left: NDArray[np.int32], n_rows: NDArray[np.int32], starts: Ints) -> None:
    """Write where each node's rows start, if they are listed leaf by leaf from left to right."""
    starts[0] = 0
    for node in range(len(left)):
        child = left[node]
        if child >= 0:
            starts[child], starts[child + 1] = starts[node], starts[node] + n_rows[child]


@inlined
def _level_goes_right(levels: Ints, start: int, stop: int, code: int, otherwise: bool) -> bool:
    place = np.uint64(start)
    n_left = np.uint64(stop - start)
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
    step = steps[node]
    (level_starts, levels) = subsets
    threshold = step["threshold"]
    missing_right = step["test"] & np.uint32(1) != 0
    value = value_at(columns[step["test"] >> np.uint32(1)], row)
    goes_right = (value > threshold) | ((value != value) & missing_right)
    if has_subsets and threshold != threshold and value == value:
        first = level_starts[node]
        last = level_starts[node + 1]
        goes_right = _level_goes_right(levels, first, last, int(value), missing_right)
    return np.uint32(step["left"] + np.uint32(goes_right))


@inlined
def _step_down(
    columns: Records, routes: PackedTrees, rows: Indices, nodes: Indices, has_subsets: bool
) -> None:
    """Move each row down two steps."""
    steps = routes.steps
    subsets = (routes.level_starts, routes.levels)
    for i in range(len(rows)):
        node = next_node(columns, steps, subsets, nodes[i], rows[i], has_subsets)
        nodes[i] = next_node(columns, steps, subsets, node, rows[i], has_subsets)


@helper
def _step_exactly(
    columns: Records, routes: PackedTrees, root: int, node: int, row: int
) -> np.uint32:
    subsets = routes.level_starts, routes.levels
    return np.uint32(
        next_node(columns, routes.steps, subsets, np.uint32(root + node), row, False) - root
    )


@inlined
def _step_down_compactly(
    columns: Records,
    routes: PackedTrees,
    root: int,
    rows: Indices,
    scratch: Scratch,
    is_single: bool,
) -> int:
    """The same with fewer instructions and cache misses. Count the slow steps: ties and gaps."""
    steps = scratch.compact[root:]
    nodes = scratch.nodes
    addresses = scratch.addresses
    n_slow = 0
    mask = np.uint64(len(addresses) - 1)
    n_bits = np.uint64(count_bits(len(addresses) - 1))
    for i in range(len(rows)):
        offset = scratch.stride * np.int64(rows[i])
        node = np.uint64(nodes[i])
        for _ in range(2):
            threshold = steps[node]["threshold"]
            link = np.uint64(steps[node]["link"])
            address = addresses[link & mask] + offset
            value = load_single(address) if is_single else np.float32(load_double(address))
            if (threshold < value) | (threshold > value):
                node = (link >> n_bits) + np.uint64(threshold < value)
            else:
                node = np.uint64(_step_exactly(columns, routes, root, np.int64(node), rows[i]))
                n_slow += 1
        nodes[i] = node
    return n_slow


@inlined
def _descend(
    columns: Records,
    routes: PackedTrees,
    tree: Record,
    first_row: int,
    leaves: Ints,
    scratch: Scratch,
) -> None:
    """A block of rows descends a step at a time.

    No step depends on the one before it, and none branches on a comparison, so the processor
    overlaps many. After the tree's `first_steps`, and every few steps from there, the rows that
    have arrived leave the block.
    """
    rows = scratch.rows
    nodes = scratch.nodes
    root = tree["root"]
    n_slow = 0
    n_bits = count_bits(len(scratch.addresses) - 1)
    for start in range(0, len(leaves), len(rows)):
        is_compact = len(scratch.compact) > 0 and _SLOW_STEP * n_slow <= start * tree["first_steps"]
        n_active = min(len(rows), len(leaves) - start)
        n_steps = tree["first_steps"]
        origin = 0 if is_compact else root
        for i in range(n_active):
            rows[i] = first_row + start + i
            nodes[i] = origin
        while n_active:
            own = rows[:n_active]
            for _ in range(n_steps // 2):  # each case has its own copy of the loop
                if is_compact and scratch.is_single:
                    n_slow += _step_down_compactly(columns, routes, root, own, scratch, True)
                elif is_compact:
                    n_slow += _step_down_compactly(columns, routes, root, own, scratch, False)
                elif len(routes.levels):
                    _step_down(columns, routes, own, nodes, True)
                else:
                    _step_down(columns, routes, own, nodes, False)
            n_kept = np.uint64(0)
            for i in range(n_active):
                row = rows[i]
                leaf = np.int64(nodes[i]) - origin
                leaves[np.uint64(row - first_row)], place = leaf, np.uint64(root + leaf)
                rows[n_kept], nodes[n_kept] = row, nodes[i]
                left = (
                    scratch.compact[place]["link"] >> n_bits
                    if is_compact
                    else routes.steps[place]["left"]
                )
                n_kept += np.uint64(left != leaf + origin)
            n_active = np.int64(n_kept)
            n_steps = _STEPS_AT_A_TIME


@inlined
def _stream(address: int, n_bytes: int) -> None:
    """Memory that is about to be read all over arrives sooner in order than line by line."""
    for offset in range(0, n_bytes, _LINE_BYTES):
        prefetch(address + offset)


@kernel
def find_leaves(
    columns: Records,
    routes: PackedTrees,
    index: int,
    first_row: int,
    leaves: Ints,
    scratch: Scratch,
) -> None:
    """Write each row's leaf in one tree, from `first_row` on."""
    tree = routes.trees[index]
    n_rows = len(scratch.rows)
    stride = scratch.stride
    is_streamed = 0 < stride <= 8 and len(scratch.addresses) <= 4 * tree["first_steps"]
    for start in range(0, len(leaves), n_rows if is_streamed else len(leaves)):
        own = leaves[start : start + n_rows] if is_streamed else leaves
        first = first_row + start
        for address in scratch.addresses[: len(scratch.addresses) * is_streamed]:
            _stream(address + stride * first, stride * len(own))
        _descend(columns, routes, tree, first, own, scratch)


@kernel
def add_votes(
    columns: Records,
    routes: PackedTrees,
    trees: Records,
    rounding: float,
    first_row: int,
    sums: Floats,
    leaves: Ints,
    scratch: Scratch,
) -> None:
    """Add the values of each row's leaves, tree by tree, rounded as in `Output.votes`."""
    width = sums.shape[1]
    for tree in trees:
        values = tree["values_address"]
        starts = tree["starts_address"]
        size = tree["n_nodes"]
        if len(scratch.compact) and 8 * size <= _LINE_BYTES * len(sums):
            _stream(np.int64(scratch.compact.ctypes.data) + 8 * tree["root"], 8 * size)
        _descend(columns, routes, tree, first_row, leaves, scratch)
        if not starts and 8 * width * size <= 2 * _LINE_BYTES * len(sums):
            _stream(values, 8 * width * size)
        for i in range(0 if starts else len(sums)):
            address = values + 8 * width * leaves[i]
            for k in range(width):
                sums[i, k] += load_double(address + 8 * k) + rounding - rounding
        for i in range(len(sums) if starts else 0):
            address = starts + 8 * leaves[i]
            for entry in range(load_word(address), load_word(address + 8)):
                k = load_index(tree["classes_address"] + 4 * entry)
                sums[i, k] += load_double(values + 8 * entry) + rounding - rounding
