"""The kernels that send rows down finished trees.

A row that walks down alone waits at every node: for memory, and for a branch that the processor
cannot predict. So a *block* of rows descends together, a *step* (one level) at a time. No row's
step depends on another's, and the child is found by arithmetic, so the processor overlaps many.

The kernels read *packed nodes*, which `predictor.py` makes. On a large table of numbers they read
*compact nodes* of half the size instead, and turn to the packed node only for a tie or a gap.

Indices are unsigned where that spares Numba's check for a negative index.
"""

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
    left="u4",  # counted through all the trees; the right child is the next node
    test="u4",  # the feature, above the two bits below
)
MISSING_RIGHT = 1  # the bit of a `test` that sends missing values right
UNLISTED_RIGHT = 2  # and the bit that sends there the levels which a subset split does not list
FEATURE_SHIFT = 2

#: A node in eight bytes. Rounding keeps order, so only a tie in float32 needs the `PACKED_NODE`.
COMPACT_NODE = record(
    threshold="f4",
    link="u4",  # the left child's id in its tree, above the bits of the feature
)

#: Where one tree's packed nodes and leaf values lie.
TREE_HEADER = record(
    root="i8",
    n_nodes="i8",
    first_steps="i8",  # taken before any row is checked for arrival: about the mean depth
    values_address="i8",  # of `Tree.value`, or else of `LeafClasses.shares`
    starts_address="i8",  # of `LeafClasses.starts`, or 0
    classes_address="i8",  # of `LeafClasses.classes`, or 0
)

_STEPS_AT_A_TIME = 4  # after the first steps
_LINE_BYTES = 64
_STEPS_PER_SLOW_STEP = 8  # compact nodes pay while at most one step in so many meets a tie or gap

Subsets = tuple[Ints, Ints]  # `PackedTrees.level_starts` and `PackedTrees.levels`


@dataclass(frozen=True, eq=False)
class PackedTrees(Bundle):
    """The packed nodes of some trees, end to end."""

    headers: Records  # by tree
    nodes: Records
    level_starts: Ints  # as in `Tree`; just [0] if there are no subset splits
    levels: NDArray[np.int32]


class DescentWorkspace(NamedTuple):
    """One thread's block of rows, and what it needs to use compact nodes."""

    rows: Indices  # the rows of the block that may still be on their way
    nodes: Indices  # where each of those rows is
    compact_nodes: Records  # empty if they do not apply, and then the fields below mean nothing
    addresses: Ints  # of the first row's values, for as many features as a link's bits can name
    stride: int  # the bytes from one row's value to the next row's
    is_single: bool  # whether the values are float32
    chosen_rows: Indices  # the only rows that are to descend; empty if all are


@kernel
def place_rows(left: NDArray[np.int32], n_rows: NDArray[np.int32], starts: Ints) -> None:
    """Write where each node's rows start, if they are listed leaf by leaf from left to right."""
    starts[0] = 0
    for node in range(len(left)):
        child = left[node]
        if child >= 0:
            start = starts[node]
            starts[child] = start
            starts[child + 1] = start + n_rows[child]


@inlined
def _level_goes_right(levels: Ints, start: int, stop: int, code: int, unlisted_right: bool) -> bool:
    """Look a level up in `levels[start:stop]`, whose entries are 2 * code + (1 if it goes left)."""
    # A binary search in arithmetic, because its branches would be unpredictable.
    place = np.uint64(start)
    n_remaining = np.uint64(stop - start)
    while n_remaining > 1:
        half = n_remaining >> np.uint64(1)
        place += half * np.uint64(levels[place + half] >> 1 <= code)
        n_remaining -= half
    is_seen = levels[place] >> 1 == code
    is_listed_right = levels[place] & 1 == 0
    return (is_seen & is_listed_right) | ((not is_seen) & unlisted_right)


@inlined
def next_node(
    columns: Records, nodes: Records, subsets: Subsets, node: int, row: int, has_subsets: bool
) -> np.uint32:
    """The child that a row goes to. A leaf leads to itself."""
    packed_node = nodes[node]
    level_starts, levels = subsets
    threshold = packed_node["threshold"]
    test = packed_node["test"]
    missing_right = test & np.uint32(MISSING_RIGHT) != 0
    feature = test >> np.uint32(FEATURE_SHIFT)
    value = value_at(columns[feature], row)
    is_missing = value != value
    # `|` and `&` do not branch, as `or` and `and` would.
    goes_right = (value > threshold) | (is_missing & missing_right)
    if has_subsets and threshold != threshold and not is_missing:
        start = level_starts[node]
        stop = level_starts[node + 1]
        unlisted_right = test & np.uint32(UNLISTED_RIGHT) != 0
        goes_right = _level_goes_right(levels, start, stop, int(value), unlisted_right)
    return np.uint32(packed_node["left"] + np.uint32(goes_right))


@inlined
def _two_steps(
    columns: Records, packed: PackedTrees, rows: Indices, nodes: Indices, has_subsets: bool
) -> None:
    """Move each row down two levels of packed nodes."""
    packed_nodes = packed.nodes
    subsets = (packed.level_starts, packed.levels)
    for i in range(len(rows)):
        child = next_node(columns, packed_nodes, subsets, nodes[i], rows[i], has_subsets)
        nodes[i] = next_node(columns, packed_nodes, subsets, child, rows[i], has_subsets)


@helper
def _slow_step(columns: Records, packed: PackedTrees, root: int, node: int, row: int) -> np.uint32:
    """The child that a row goes to by the exact threshold, with ids counted from `root`."""
    subsets = (packed.level_starts, packed.levels)
    child = next_node(columns, packed.nodes, subsets, np.uint32(root + node), row, False)
    return np.uint32(child - root)


@inlined
def _two_compact_steps(
    columns: Records,
    packed: PackedTrees,
    root: int,
    rows: Indices,
    workspace: DescentWorkspace,
    is_single: bool,
) -> int:
    """Move each row down two levels of compact nodes, and return the number of slow steps."""
    compact_nodes = workspace.compact_nodes[root:]
    nodes = workspace.nodes
    addresses = workspace.addresses
    feature_mask = np.uint64(len(addresses) - 1)
    feature_bits = np.uint64(count_bits(len(addresses) - 1))
    n_slow = 0
    for i in range(len(rows)):
        row_offset = workspace.stride * np.int64(rows[i])
        node = np.uint64(nodes[i])
        for _ in range(2):
            threshold = compact_nodes[node]["threshold"]
            link = np.uint64(compact_nodes[node]["link"])
            address = addresses[link & feature_mask] + row_offset
            value = load_single(address) if is_single else np.float32(load_double(address))
            if (threshold < value) | (threshold > value):  # nearly always, so it is predictable
                node = (link >> feature_bits) + np.uint64(threshold < value)
            else:  # a tie in float32, or a missing value
                node = np.uint64(_slow_step(columns, packed, root, np.int64(node), rows[i]))
                n_slow += 1
        nodes[i] = node
    return n_slow


@inlined
def _descend(
    columns: Records,
    packed: PackedTrees,
    header: Record,
    first_row: int,
    leaves: Ints,
    workspace: DescentWorkspace,
) -> None:
    """Write the `leaves` of the rows from `first_row` on, a block at a time.

    After the tree's `first_steps`, and every few steps from there, the rows that have arrived
    leave the block.
    """
    rows = workspace.rows
    nodes = workspace.nodes
    root = header["root"]
    feature_bits = count_bits(len(workspace.addresses) - 1)
    n_slow = 0
    chosen_rows = workspace.chosen_rows
    n_rows = len(chosen_rows) or len(leaves)
    for start in range(0, n_rows, len(rows)):
        n_steps = header["first_steps"]
        are_few_slow = _STEPS_PER_SLOW_STEP * n_slow <= start * n_steps
        is_compact = len(workspace.compact_nodes) > 0 and are_few_slow
        origin = 0 if is_compact else root  # compact nodes are numbered within their tree
        n_active = min(len(rows), n_rows - start)
        for i in range(n_active):
            rows[i] = chosen_rows[start + i] if len(chosen_rows) else first_row + start + i
            nodes[i] = origin

        while n_active:
            active = rows[:n_active]
            for _ in range(n_steps // 2):
                # Constant flags give each case a copy of the loop with no test of the flag.
                if is_compact and workspace.is_single:
                    n_slow += _two_compact_steps(columns, packed, root, active, workspace, True)
                elif is_compact:
                    n_slow += _two_compact_steps(columns, packed, root, active, workspace, False)
                elif len(packed.levels):
                    _two_steps(columns, packed, active, nodes, True)
                else:
                    _two_steps(columns, packed, active, nodes, False)

            # Whether a row has arrived is unpredictable. So every row is written down both as
            # arrived and as kept, and only the count of the kept depends on which it is.
            n_kept = np.uint64(0)
            for i in range(n_active):
                row = rows[i]
                node = nodes[i]
                id_in_tree = np.int64(node) - origin
                leaves[np.uint64(row - first_row)] = id_in_tree
                rows[n_kept] = row
                nodes[n_kept] = node
                place = np.uint64(root + id_in_tree)
                if is_compact:
                    left = workspace.compact_nodes[place]["link"] >> feature_bits
                else:
                    left = packed.nodes[place]["left"]
                n_kept += np.uint64(left != id_in_tree + origin)
            n_active = np.int64(n_kept)
            n_steps = _STEPS_AT_A_TIME


@inlined
def _stream(address: int, n_bytes: int) -> None:
    """Prefetch a range of memory that is about to be read in no particular order."""
    # Memory arrives sooner in order than one missed cache line at a time. Prefetching saves 9 to
    # 18% of the prediction time of fully grown trees and forests.
    for offset in range(0, n_bytes, _LINE_BYTES):
        prefetch(address + offset)


@kernel
def find_leaves(
    columns: Records,
    packed: PackedTrees,
    tree_index: int,
    first_row: int,
    leaves: Ints,
    workspace: DescentWorkspace,
) -> None:
    """Write each row's leaf in one tree, from `first_row` on."""
    header = packed.headers[tree_index]
    stride = workspace.stride
    # Prefetching a block's values pays if each column is contiguous, and a row reads many of them.
    is_streamed = 0 < stride <= 8 and len(workspace.addresses) <= 4 * header["first_steps"]
    is_streamed &= len(workspace.chosen_rows) == 0
    piece_rows = len(workspace.rows) if is_streamed else len(leaves)
    for start in range(0, len(leaves), piece_rows):
        piece = leaves[start : start + piece_rows]
        row = first_row + start
        if is_streamed:
            for address in workspace.addresses:
                _stream(address + stride * row, stride * len(piece))
        _descend(columns, packed, header, row, piece, workspace)


@inlined
def _add_dense_votes(header: Record, leaves: Ints, rounding: float, sums: Floats) -> None:
    """Add each row's entry of `Tree.value` to its sums."""
    width = sums.shape[1]
    values = header["values_address"]
    value_bytes = 8 * width * header["n_nodes"]
    if value_bytes <= 2 * _LINE_BYTES * len(sums):  # the rows will read much of the array
        _stream(values, value_bytes)
    for i in range(len(sums)):
        address = values + 8 * width * leaves[i]
        for k in range(width):
            sums[i, k] += load_double(address + 8 * k) + rounding - rounding


@inlined
def _add_sparse_votes(header: Record, leaves: Ints, rounding: float, sums: Floats) -> None:
    """Add the shares in each row's entries of `LeafClasses` to its sums."""
    shares = header["values_address"]
    starts = header["starts_address"]
    classes = header["classes_address"]
    for i in range(len(sums)):
        address = starts + 8 * leaves[i]
        for entry in range(load_word(address), load_word(address + 8)):
            k = load_index(classes + 4 * entry)
            sums[i, k] += load_double(shares + 8 * entry) + rounding - rounding


@kernel
def add_votes(
    columns: Records,
    packed: PackedTrees,
    headers: Records,
    rounding: float,
    first_row: int,
    sums: Floats,
    leaves: Ints,
    workspace: DescentWorkspace,
) -> None:
    """Add the values of each row's leaves to `sums`, tree by tree.

    Adding and subtracting `rounding` rounds each value as `Leaves.votes` does.
    """
    compact_nodes = workspace.compact_nodes
    for header in headers:
        node_bytes = 8 * header["n_nodes"]
        if len(compact_nodes) and node_bytes <= _LINE_BYTES * len(sums):  # a row for each line
            _stream(np.int64(compact_nodes.ctypes.data) + 8 * header["root"], node_bytes)
        _descend(columns, packed, header, first_row, leaves, workspace)
        if header["starts_address"]:
            _add_sparse_votes(header, leaves, rounding, sums)
        else:
            _add_dense_votes(header, leaves, rounding, sums)
