"""The kernels that send rows down finished trees.

A row that walks down alone waits at every node: for memory, and for a branch that the processor
cannot predict. So a *block* of rows descends together, a *step* (one level) at a time. No row's
step depends on another's, and the child is found by arithmetic, so the processor overlaps many.

The kernels read the user's values by *packed nodes*, which `predictor.py` makes. A forest's many
rows are first turned into small codes, and then go by the *coded nodes* of `coding.py`.

Indices are unsigned where that spares Numba's check for a negative index.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treejit._jit import (
    Bundle,
    Floats,
    Indices,
    Ints,
    Record,
    Records,
    by_type,
    inlined,
    kernel,
    record,
)
from treejit._jit.intrinsics import (
    float_bits,
    load_double,
    load_index,
    load_single,
    load_word,
    prefetch,
)
from treejit.data.columns import value_at
from treejit.model.coding import CodedTrees, RowCodes

#: One node as prediction reads it. A leaf is its own left child, and sends everything left.
PACKED_NODE = record(
    threshold="f8",  # for a subset split, a NaN whose low bits are a *mask* of levels
    left="u4",  # counted through all the trees; the right child is the next node
    test="u4",  # the feature, above the bit below
)
MISSING_RIGHT = 1  # the bit of a `test` that sends missing values right
FEATURE_SHIFT = 1
#: A mask has a bit for each level's code, which is set if the level goes right. The last bit that a
#: NaN can spare is for all higher codes, as levels that the split does not list. If a split does
#: list so high a code, its NaN is negative, and its levels are looked up in `PackedTrees.levels`.
UNLISTED_BIT = 50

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
_CACHED_NODES = 2**15  # as many packed nodes as the processor's second cache may hold

Subsets = tuple[Ints, NDArray[np.int32]]  # `PackedTrees.level_starts` and `PackedTrees.levels`


@dataclass(frozen=True, eq=False)
class PackedTrees(Bundle):
    """The packed nodes of some trees, end to end."""

    nodes: Records
    level_starts: Ints  # as in `Tree`; just [0] if there are no subset splits
    levels: NDArray[np.int32]


Trees = PackedTrees | CodedTrees


class TableColumns(NamedTuple):
    """A table's columns, as packed nodes read them."""

    columns: Records
    #: Of the first row's values, by feature. Empty unless the columns in use are laid out alike.
    addresses: Ints
    stride: int  # the bytes from one row's value to the next row's
    is_single: bool  # whether the values are float32


class DescentWorkspace(NamedTuple):
    """One thread's block of rows."""

    rows: Indices  # the rows of the block that may still be on their way
    nodes: Indices  # where each of those rows is
    chosen_rows: Indices  # the only rows that are to descend; empty if all are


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
def goes_right(
    nodes: Records, subsets: Subsets, node: int, value: float, has_subsets: bool
) -> bool:
    """Whether a value goes right at a packed node."""
    threshold = nodes[node]["threshold"]
    test = nodes[node]["test"]
    is_missing = value != value
    # `|` and `&` do not branch, as `or` and `and` would.
    is_right = (value > threshold) | (is_missing & (test & np.uint32(MISSING_RIGHT) != 0))
    if has_subsets and threshold != threshold and not is_missing:
        mask = float_bits(threshold)
        is_right = (mask >> min(int(value), UNLISTED_BIT)) & 1 != 0
        if mask < 0:
            level_starts, levels = subsets
            unlisted_right = (mask >> UNLISTED_BIT) & 1 != 0
            start = level_starts[node]
            stop = level_starts[node + 1]
            is_right = _level_goes_right(levels, start, stop, int(value), unlisted_right)
    return is_right


@inlined
def next_node(
    columns: Records, nodes: Records, subsets: Subsets, node: int, row: int, has_subsets: bool
) -> np.uint32:
    """The child that a row goes to. A leaf leads to itself."""
    feature = nodes[node]["test"] >> np.uint32(FEATURE_SHIFT)
    value = value_at(columns[feature], row)
    is_right = goes_right(nodes, subsets, node, value, has_subsets)
    return np.uint32(nodes[node]["left"] + np.uint32(is_right))


@inlined
def _two_steps_by_column(
    packed: PackedTrees, columns: Records, rows: Indices, nodes: Indices, has_subsets: bool
) -> None:
    """Move each row down two levels of packed nodes."""
    packed_nodes = packed.nodes
    subsets = (packed.level_starts, packed.levels)
    for _ in range(2):
        for i in range(len(rows)):
            nodes[i] = next_node(columns, packed_nodes, subsets, nodes[i], rows[i], has_subsets)


@inlined
def _step_by_address(
    packed: PackedTrees, table: TableColumns, node: int, row: int, is_single: bool
) -> np.uint32:
    """Do as `next_node` does, in a table whose columns are alike."""
    packed_node = packed.nodes[node]
    test = packed_node["test"]
    address = table.addresses[test >> np.uint32(FEATURE_SHIFT)] + table.stride * np.int64(row)
    value = np.float64(load_single(address)) if is_single else load_double(address)
    is_right = np.uint32(value > packed_node["threshold"])
    is_right |= np.uint32(value != value) & test & np.uint32(MISSING_RIGHT)
    return np.uint32(packed_node["left"] + is_right)


@inlined
def _two_steps_by_address(
    packed: PackedTrees, table: TableColumns, rows: Indices, nodes: Indices, is_single: bool
) -> None:
    """Move each row down two levels of packed nodes, in a table whose columns are alike."""
    if len(packed.nodes) <= _CACHED_NODES:
        for i in range(len(rows)):
            child = _step_by_address(packed, table, nodes[i], rows[i], is_single)
            nodes[i] = _step_by_address(packed, table, child, rows[i], is_single)
        return
    # Each row's next node is prefetched while the other rows take their step.
    first_address = np.int64(packed.nodes.ctypes.data)
    for _ in range(2):
        for i in range(len(rows)):
            child = _step_by_address(packed, table, nodes[i], rows[i], is_single)
            nodes[i] = child
            prefetch(first_address + packed.nodes.itemsize * np.int64(child))


@inlined
def _two_steps_by_code(
    coded: CodedTrees, codes: RowCodes, root: int, rows: Indices, nodes: Indices, has_chunks: bool
) -> None:
    """Move each row down two levels of coded nodes."""
    coded_nodes = coded.nodes[root:]
    masks = coded.masks[root:]
    slot_bits = np.uint64(coded.slot_bits[0] & 31)
    slot_mask = (np.uint64(1) << slot_bits) - np.uint64(1)
    for i in range(len(rows)):
        row_codes = codes[rows[i]]
        node = np.uint64(nodes[i])
        for _ in range(2):
            coded_node = coded_nodes[node]
            link = np.uint64(coded_node["link"])
            place = link & slot_mask
            mask = (
                masks[node, row_codes[place + np.uint64(1)]] if has_chunks else coded_node["mask"]
            )
            is_right = np.uint16(row_codes[place] & mask) > coded_node["cut"]
            node = (link >> slot_bits) + np.uint64(is_right)
        nodes[i] = node


# In each of these two, constant flags give each case a loop with no test of the flag.


def _two_packed_steps(
    packed: PackedTrees, table: TableColumns, root: int, rows: Indices, nodes: Indices
) -> None:
    if len(packed.levels):
        _two_steps_by_column(packed, table.columns, rows, nodes, True)
    elif not len(table.addresses):
        _two_steps_by_column(packed, table.columns, rows, nodes, False)
    elif table.is_single:
        _two_steps_by_address(packed, table, rows, nodes, True)
    else:
        _two_steps_by_address(packed, table, rows, nodes, False)


def _two_coded_steps(
    coded: CodedTrees, codes: RowCodes, root: int, rows: Indices, nodes: Indices
) -> None:
    if len(coded.masks):
        _two_steps_by_code(coded, codes, root, rows, nodes, True)
    else:
        _two_steps_by_code(coded, codes, root, rows, nodes, False)


def _packed_left(packed: PackedTrees, root: int, node: int) -> int:
    return np.int64(packed.nodes[node]["left"])


def _coded_left(coded: CodedTrees, root: int, node: int) -> int:
    link = np.int64(coded.nodes[np.uint64(root + node)]["link"])
    return link >> (coded.slot_bits[0] & 31)


def _packed_origin(packed: PackedTrees, root: int) -> int:
    return root


def _coded_origin(coded: CodedTrees, root: int) -> int:
    return 0


def _by_form(for_packed: Any, for_coded: Any) -> Any:
    """Return the helper that runs one of two functions, by the form of the trees that it gets."""
    return by_type(lambda form: for_coded if form is CodedTrees else for_packed)


_two_steps = _by_form(_two_packed_steps, _two_coded_steps)
_left_child = _by_form(_packed_left, _coded_left)
#: The id that a tree's root has: packed nodes are counted through all the trees.
_origin = _by_form(_packed_origin, _coded_origin)


@inlined
def _descend(
    trees: Trees,
    table: Any,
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
    origin = _origin(trees, root)
    chosen_rows = workspace.chosen_rows
    n_rows = len(chosen_rows) or len(leaves)
    for start in range(0, n_rows, len(rows)):
        n_steps = header["first_steps"]
        n_active = min(len(rows), n_rows - start)
        for i in range(n_active):
            rows[i] = chosen_rows[start + i] if len(chosen_rows) else first_row + start + i
            nodes[i] = origin

        while n_active:
            for _ in range(n_steps // 2):
                _two_steps(trees, table, root, rows[:n_active], nodes)

            # Whether a row has arrived is unpredictable. So every row is written down both as
            # arrived and as kept, and only the count of the kept depends on which it is.
            n_kept = np.uint64(0)
            for i in range(n_active):
                row = rows[i]
                node = nodes[i]
                leaves[np.uint64(row - first_row)] = np.int64(node) - origin
                rows[n_kept] = row
                nodes[n_kept] = node
                n_kept += np.uint64(_left_child(trees, root, node) != np.int64(node))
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
    packed: PackedTrees,
    table: TableColumns,
    header: Record,
    first_row: int,
    streamed_features: Ints,
    leaves: Ints,
    workspace: DescentWorkspace,
) -> None:
    """Write each row's leaf in one tree, from `first_row` on.

    The values of the `streamed_features` are prefetched, a block of rows at a time.
    """
    piece_rows = len(workspace.rows) if len(streamed_features) else len(leaves)
    for start in range(0, len(leaves), piece_rows):
        piece = leaves[start : start + piece_rows]
        row = first_row + start
        for feature in streamed_features:
            column = table.columns[feature]
            stride = column["stride"]
            _stream(column["address"] + stride * row, stride * len(piece))
        _descend(packed, table, header, row, piece, workspace)


@inlined
def _add_columns(
    values: int, first: int, n_columns: int, leaves: Ints, rounding: float, sums: Floats
) -> None:
    """Add some columns of each row's leaf to its sums, from the array at the address `values`."""
    leaf_bytes = 8 * sums.shape[1]
    for i in range(len(sums)):
        address = values + leaf_bytes * leaves[i] + 8 * first
        # Both are read before either is written, so that the pair can go in one vector.
        vote = load_double(address) + rounding - rounding
        if n_columns == 2:
            next_vote = load_double(address + 8) + rounding - rounding
            sums[i, np.uint64(first + 1)] += next_vote
        sums[i, np.uint64(first)] += vote


@inlined
def _add_dense_votes(header: Record, leaves: Ints, rounding: float, sums: Floats) -> None:
    """Add each row's entry of `Tree.value` to its sums."""
    width = sums.shape[1]
    values = header["values_address"]
    value_bytes = 8 * width * header["n_nodes"]
    if value_bytes <= 2 * _LINE_BYTES * len(sums):  # the rows will read much of the array
        _stream(values, value_bytes)
    # A short loop inside the loop over the rows would cost more than its work.
    for first in range(0, width - 1, 2):
        _add_columns(values, first, 2, leaves, rounding, sums)
    if width % 2:
        _add_columns(values, width - 1, 1, leaves, rounding, sums)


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
    trees: Trees,
    table: Any,
    headers: Records,
    rounding: float,
    first_row: int,
    sums: Floats,
    leaves: Ints,
    workspace: DescentWorkspace,
) -> None:
    """Add the values of each row's leaves to `sums`, tree by tree.

    `table` is a `TableColumns` for packed trees, and the rows' codes for coded trees. Adding and
    subtracting `rounding` rounds each value as `Leaves.votes` does.
    """
    for header in headers:
        node_bytes = trees.nodes.itemsize * header["n_nodes"]
        if node_bytes <= _LINE_BYTES * len(sums):  # there is a row for each line of the cache
            _stream(np.int64(trees.nodes[header["root"] :].ctypes.data), node_bytes)
        _descend(trees, table, header, first_row, leaves, workspace)
        if header["starts_address"]:
            _add_sparse_votes(header, leaves, rounding, sums)
        else:
            _add_dense_votes(header, leaves, rounding, sums)
