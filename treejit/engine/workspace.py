"""The memory that one thread grows trees in. Kernels never allocate."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Bundle, Flags, Floats, Ints, Record, Records, record
from treejit._jit.arrays import aligned
from treejit.engine.ranks import RankStore
from treejit.engine.search import Search
from treejit.engine.settings import Settings
from treejit.engine.slots import SLOT
from treejit.engine.sorting import Sorter, new_sorter
from treejit.engine.splitters.keys import Keys, new_keys
from treejit.engine.store import FeatureStore, SparseStore

#: A thread's histograms take about the first size, and at most the second if two fit in it.
_HISTOGRAM_BYTES = 8 * 2**20, 64 * 2**20
#: Collecting a sparse value through its row, and sorting it, costs as much as passing this many by.
COST_BY_ROW = 10

SPARSE_STATE = record(
    stamp="i8",  # counts the nodes searched, so that old marks need no clearing
    is_collected="?",  # the node's values are in `Sorter.entries`, and `runs` says where
)


@dataclass(frozen=True, eq=False)
class Levels(Bundle):
    """Scratch space to search the subsets of one feature's levels."""

    statistics: Floats  # by code, with missing last; all zero between searches
    codes: Ints  # the levels present
    sides: Flags  # by index into `codes`
    found: NDArray[np.int32]  # by feature: a count, then its best split as in `Subtree.levels`

    @classmethod
    def empty(cls, n_levels: Ints, width: int) -> Self:
        """For features with these numbers of levels, and statistics of `width` numbers."""
        size = int(n_levels.max()) + 1
        found = np.empty((n_levels + 2).sum(), np.int32)
        return cls(np.zeros((size, width)), np.empty(size, np.int64), np.empty(size, bool), found)


@dataclass(frozen=True, eq=False)
class Workspace(Bundle):
    """The features, which all threads share, and this thread's scratch space."""

    store: FeatureStore
    search: Search
    sorter: Sorter
    levels: Levels
    features: Ints  # in the order of the node's draw
    draws: Floats  # by feature: its random threshold
    slots: Records
    histograms: Floats  # (slots, bins, statistics)
    bounds: Floats  # by bin: the most that a cut inside it can gain
    lists: Ints  # (numeric features, rows): the sorted entries of a small subtree


@dataclass(frozen=True, eq=False)
class SparseWorkspace(Workspace):
    """A workspace that can find a node's stored values by feature or by row."""

    store: SparseStore
    state: Record
    positions: Ints  # by row: a node's stamp in the high bits, and the row's position in the low
    runs: Ints  # by feature: a node's stamp, and the start and stop of its collected values


@dataclass(frozen=True, eq=False)
class RankWorkspace(Workspace):
    """A workspace for the rank splitter."""

    store: RankStore
    keys: Keys


@dataclass(frozen=True, eq=False)
class RandomWorkspace(Workspace):
    """A workspace for random thresholds in dense columns, so that only such fits compile them."""


def new_workspace(
    store: FeatureStore, search: Search, n_rows: int, list_rows: int, settings: Settings
) -> Workspace:
    """For nodes of up to `n_rows`, with sorted lists for those of up to `list_rows`."""
    width = len(search.total)
    n_levels = store.columns["n_levels"]
    n_bins = store.bins.starts[-1]
    usual, most = (
        size // (8 * search.bin_width * max(int(n_bins), 1)) for size in _HISTOGRAM_BYTES
    )
    n_slots = max(min(max(usual, 16), most, 1_024), 2) if n_bins else 1
    shape = n_slots if type(search) is Search else 1, int(n_bins), search.bin_width
    if isinstance(store, SparseStore):
        n_rows = max(n_rows, len(store.values) // COST_BY_ROW) + 1
    space = Workspace(
        store=store,
        search=search,
        sorter=new_sorter(max(n_rows, int(n_levels.max()) + 1)),
        levels=Levels.empty(n_levels, width),
        features=np.delete(np.arange(len(n_levels), dtype=np.int64), list(settings.excluded)),
        draws=np.empty(len(n_levels)),
        slots=np.zeros(shape[0], SLOT),
        histograms=aligned(math.prod(shape)).reshape(shape),
        bounds=np.empty(n_bins),
        lists=np.empty((np.count_nonzero(n_levels == 0), list_rows), np.int64),
    )
    if isinstance(store, RankStore):
        search.best["is_by_class"] = True
        return RankWorkspace(**space.members(), keys=new_keys(n_rows, len(n_levels), width))
    if not isinstance(store, SparseStore):
        return RandomWorkspace(**space.members()) if settings.splitter == "random" else space
    state = np.zeros(1, SPARSE_STATE)[0]
    positions = np.zeros(len(store.row_starts) - 1, np.int64)
    runs = np.zeros((len(n_levels), 3), np.int64)
    return SparseWorkspace(**space.members(), state=state, positions=positions, runs=runs)
