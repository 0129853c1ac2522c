"""Allocating what the growth kernel works in. Kernels never allocate."""

import numpy as np

from treejit.data.bins import can_bin
from treejit.kernels import layout
from treejit.kernels.lanes import N_LANES
from treejit.kernels.layout import Branch, Floats, Levels, Records, Search, Sorter, Workspace
from treejit.kernels.sorting import MAX_BUCKETS, SHORT_RUN

#: A thread's histograms take about the first size, and at most the second if two fit in it.
_HISTOGRAM_BYTES = 8 * 2**20, 64 * 2**20
_FIRST_NODES = 3_072


def tally_width(n_classes: int) -> int:
    """The numbers in a tally."""
    return layout.FIRST_CLASS + max(n_classes, 2)


def place_columns(columns: Records) -> Records:
    """A copy of the columns with each one's `place` and `binned` set."""
    placed, n_levels = columns.copy(), columns["n_levels"]
    room = np.where(n_levels > 0, n_levels + 2, 0)
    placed["place"] = np.where(n_levels > 0, room.cumsum() - room, (n_levels == 0).cumsum() - 1)
    placed["binned"] = np.where(can_bin(columns), can_bin(columns).cumsum() - 1, layout.NONE)
    return placed


def new_search(width: int) -> Search:
    """Room to compare splits whose tallies have this many numbers."""
    return Search(np.zeros(1, layout.CONTEST)[0], *np.zeros((5, width)))


def new_sorter(n_items: int) -> Sorter:
    """Room to sort this many items."""
    n_items += N_LANES
    return Sorter(
        values=np.empty(n_items),
        entries=np.empty(n_items, np.int64),
        spare_values=np.empty(n_items),
        spare_entries=np.empty(n_items, np.int64),
        buckets=np.empty(n_items, np.uint32),
        counts=np.empty(MAX_BUCKETS, np.uint32),
        pending=np.empty(n_items // SHORT_RUN + 2, np.int64),
    )


def new_workspace(
    columns: Records, search: Search, n_rows: int, n_lines: int, list_rows: int
) -> Workspace:
    """Room to grow nodes of up to `n_rows`, with sorted lists for those of up to `list_rows`."""
    width, n_levels = len(search.total), columns["n_levels"]
    n_codes = int(n_levels.max()) + 1
    usual, most = (size // (8 * width * max(n_lines, 1)) for size in _HISTOGRAM_BYTES)
    n_slots = max(min(max(usual, 16), most, 1_024), 2) if n_lines else 1
    return Workspace(
        search=search,
        sorter=new_sorter(max(n_rows, n_codes)),
        levels=Levels(
            tallies=np.zeros((n_codes, width)),
            codes=np.empty(n_codes, np.int64),
            sides=np.empty(n_codes, np.bool_),
            found=np.empty(n_levels.sum() + 2 * len(columns), np.int32),
        ),
        features=np.arange(len(columns), dtype=np.int64),
        draws=np.empty(len(columns)),
        slots=np.zeros(n_slots, layout.SLOT),
        histograms=aligned(n_slots * n_lines * width).reshape(n_slots, n_lines, width),
        bounds=np.empty(n_lines),
        lists=np.empty((np.count_nonzero(n_levels == 0), list_rows), np.int64),
    )


def free_all(slots: Records) -> None:
    """Put every slot on the free list."""
    slots["next_free"][:-1], slots["next_free"][-1] = np.arange(1, len(slots)), 0


def aligned(size: int) -> Floats:
    """An array that starts on a cache line, so that no vector add straddles two."""
    room = np.empty(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size]


def new_branch(start: int, stop: int, depth: int, seed: int, tally: Floats) -> Branch:
    """A branch whose root holds a range of the sample, and starts with this tally."""
    n_nodes = min(2 * int(stop - start) + 1, _FIRST_NODES)
    progress, nodes = np.zeros(1, layout.PROGRESS)[0], np.zeros(n_nodes, layout.NODE)
    progress["unfilled"] = progress["heir"] = progress["fork"] = layout.NONE
    root = nodes[0]
    root["start"], root["stop"], root["depth"], root["seed"] = start, stop, depth, seed
    root["slot"] = layout.NONE
    tallies = np.empty((n_nodes, len(tally)))
    tallies[0] = tally
    return Branch(progress, nodes, tallies, np.empty(256, np.int32), np.empty(n_nodes, np.uint32))


def enlarged(branch: Branch, n_codes: int) -> Branch:
    """The branch with room for two more nodes and `n_codes` more levels, and then some."""
    progress, levels = branch.progress, branch.levels
    nodes, tallies, frontier = branch.nodes, branch.tallies, branch.frontier
    if progress["n_nodes"] + 2 > len(nodes):
        size = min(3 * len(nodes), 2 * int(nodes[0]["stop"] - nodes[0]["start"]) + 1)
        nodes, tallies, frontier = (_extended(array, size) for array in (nodes, tallies, frontier))
    if progress["n_levels"] + n_codes > len(levels):
        levels = _extended(levels, 3 * len(levels) + n_codes)
    return Branch(progress, nodes, tallies, levels, frontier)


def _extended(array: np.ndarray, size: int) -> np.ndarray:
    longer = np.zeros((size, *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # records copy slowly, by field
    return longer
