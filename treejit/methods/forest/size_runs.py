"""Where the rows that the pilots left out end, at each size.

Prediction finds each row's leaf. Here every node on the way matters, since a larger size makes it a
leaf. So a pilot's rows are divided node by node, as in growth, and each node gets a *run* of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Flags, Floats, Indices, Ints, Records, inlined, kernel, record
from treejit.data import Matrix
from treejit.data.columns import value_at
from treejit.model import LEAF, Tree
from treejit.model.predictor import pack_trees
from treejit.model.traversal import FEATURE_SHIFT, PackedTrees, goes_right

_RUN = record(
    node="u4",  # counted through all the pilots
    start="u4",  # the node's rows are `places[start:stop]`
    stop="u4",
    first_size="u1",  # the node is a leaf at the sizes whose indices are `first_size:stop_size`
    stop_size="u1",
)


class Runs(NamedTuple):
    """The rows that reach each node, for the nodes that some row reaches."""

    records: Records  # in the order of their nodes
    places: Indices  # of the rows, among those that were given
    starts: Ints  # by pilot: its first record; and last the number of records

    def end_nodes(self) -> Ints:
        """Return the nodes at which some row ends at some size, in rising order."""
        records = self.records[: self.starts[-1]]
        return records["node"][records["first_size"] < records["stop_size"]].astype(np.int64)


class NodeVotes(NamedTuple):
    """The votes of the pilots' nodes, or of those that are needed."""

    table: Floats
    lines: Ints  # by node: its line in the table


class PackedPilots(NamedTuple):
    """The pilots' nodes, end to end. The sizes are 2, 4, 8 and so on."""

    packed: PackedTrees
    roots: Ints
    n_splitting: NDArray[np.uint8]  # by node: how many of the sizes let the node split
    n_sizes: int

    @classmethod
    def of(cls, trees: Sequence[Tree], n_sizes: int) -> "PackedPilots":
        """Pack some fully grown trees."""
        n_nodes = np.array([tree.node_count for tree in trees], np.int64)
        is_split = np.concatenate([tree.left for tree in trees]) != LEAF
        _, n_bits = np.frexp(np.concatenate([tree.n_rows for tree in trees]))
        n_splitting = (np.minimum(n_bits - 1, n_sizes) * is_split).astype(np.uint8)
        return cls(pack_trees(trees), n_nodes.cumsum() - n_nodes, n_splitting, n_sizes)

    @property
    def n_nodes(self) -> int:
        """The number of nodes in all the pilots."""
        return len(self.n_splitting)

    def runs_of(self, matrix: Matrix, rows: Ints, is_left_out: Flags) -> Runs:
        """Return the runs of some rows. `is_left_out` is shaped (pilots, those rows)."""
        places = np.empty(np.count_nonzero(is_left_out) + 1, np.uint32)
        records = np.empty(self.n_nodes + 1, _RUN)
        runs = Runs(records, places, np.zeros(len(self.roots) + 1, np.int64))
        _find_runs(self, matrix.columns, rows, is_left_out, np.empty(len(rows), np.bool_), runs)
        return runs


@kernel
def _find_runs(
    pilots: PackedPilots,
    columns: Records,
    rows: Ints,
    is_left_out: Flags,
    is_left: Flags,
    runs: Runs,
) -> None:
    """Fill in the runs, whose records and places each need one entry to spare.

    `is_left` is scratch space, with an entry for each row.
    """
    n_places = 0
    n_runs = 0
    for pilot in range(len(pilots.roots)):
        start = n_places
        for place in range(len(rows)):
            runs.places[np.uint64(n_places)] = place
            n_places += is_left_out[pilot, place]  # keeps the row, without an unpredictable branch
        index = n_runs
        root = pilots.roots[pilot]
        n_runs += _write_run(pilots, runs, n_runs, root, start, n_places, pilots.n_sizes)
        while index < n_runs:  # the records are the queue of the nodes
            run = runs.records[np.uint64(index)]
            index += 1
            left = pilots.packed.nodes[run["node"]]["left"]
            if left == run["node"]:  # a leaf
                continue
            start = run["start"]
            stop = run["stop"]
            places = runs.places[start:stop]
            _write_sides(pilots.packed, run["node"], columns, rows, places, is_left)
            middle = start + _divide(places, is_left)
            n_runs += _write_run(pilots, runs, n_runs, left, start, middle, run["first_size"])
            n_runs += _write_run(pilots, runs, n_runs, left + 1, middle, stop, run["first_size"])
        runs.starts[pilot + 1] = n_runs


@inlined
def _write_run(
    pilots: PackedPilots, runs: Runs, index: int, node: int, start: int, stop: int, stop_size: int
) -> bool:
    """Write a node's record, and return whether the node has any rows."""
    run = runs.records[np.uint64(index)]
    run["node"] = node
    run["start"] = start
    run["stop"] = stop
    run["first_size"] = pilots.n_splitting[np.uint64(node)]
    run["stop_size"] = stop_size
    return start < stop


@inlined
def _write_sides(
    packed: PackedTrees, node: int, columns: Records, rows: Ints, places: Indices, is_left: Flags
) -> None:
    """Write whether the row at each of some places goes left at a node."""
    nodes = packed.nodes
    column = columns[nodes[node]["test"] >> np.uint32(FEATURE_SHIFT)]
    subsets = (packed.level_starts, packed.levels)
    for i in range(len(places)):
        value = value_at(column, rows[places[i]])
        is_left[i] = not goes_right(nodes, subsets, node, value, True)


@inlined
def _divide(places: Indices, is_left: Flags) -> int:
    """Put first the places whose rows go left, and return their number."""
    n_left = np.uint64(0)
    for i in range(len(places)):  # every place is swapped, since a branch would be unpredictable
        place = places[i]
        places[i] = places[n_left]
        places[n_left] = place
        n_left += np.uint64(is_left[i])
    return int(np.int64(n_left))


@inlined
def _add_votes_of_width(runs: Runs, votes: NodeVotes, sums: Floats, width: int) -> None:
    """Do as `add_votes_by_size` does, for votes of so many numbers."""
    n_pilots = len(runs.starts) - 1
    for pilot in range(n_pilots):
        half = 2 * pilot // n_pilots
        for index in range(runs.starts[pilot], runs.starts[pilot + 1]):
            run = runs.records[np.uint64(index)]
            line = np.uint64(votes.lines[run["node"]])
            for size in range(np.uint64(run["first_size"]), np.uint64(run["stop_size"])):
                for i in range(np.uint64(run["start"]), np.uint64(run["stop"])):
                    for column in range(width):
                        sums[size, half, runs.places[i], column] += votes.table[line, column]


@kernel
def add_votes_by_size(runs: Runs, votes: NodeVotes, sums: Floats) -> None:
    """Add the votes of the nodes where the rows end, to sums by size, pilots' half and place."""
    # For a number or for two classes, a constant width spares a loop that costs more than its work.
    width = sums.shape[3]
    if width == 1:
        _add_votes_of_width(runs, votes, sums, 1)
    elif width == 2:
        _add_votes_of_width(runs, votes, sums, 2)
    else:
        _add_votes_of_width(runs, votes, sums, width)
