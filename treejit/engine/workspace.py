"""The memory that one thread grows trees in. Kernels never allocate."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Bundle, Flags, Floats, Indices, Ints, Record, Records, record
from treejit._jit.arrays import aligned
from treejit.engine.ranks import RankStore
from treejit.engine.search import Search
from treejit.engine.settings import Settings
from treejit.engine.slots import SLOT, free_all
from treejit.engine.sorting import Sorter, new_sorter
from treejit.engine.sparse_store import SparseStore
from treejit.engine.splitters.excerpts import Excerpts, most_excerpted, new_excerpts
from treejit.engine.splitters.keys import Keys, new_keys
from treejit.engine.splitters.parts import Parts, new_parts
from treejit.engine.store import FeatureStore

_USUAL_HISTOGRAM_BYTES = 8 * 2**20  # for each thread, if that holds 16 histograms
_MOST_HISTOGRAM_BYTES = 64 * 2**20  # unless two histograms need more

SPARSE_STATE = record(
    n_marked="i8",  # how much of `SparseWorkspace.marked_rows` is in use
    is_screened="?",  # the marks hold what a screen needs (see `splitters/sparse.py`)
)


@dataclass(frozen=True, eq=False)
class Levels(Bundle):
    """Scratch space to search the subsets of one feature's levels."""

    statistics: Floats  # by code, with the missing level last; all zero between searches
    codes: Ints  # the levels that are present in the node
    sides: Flags  # by index into `codes`: whether the level is on the left
    #: From each category's `place` on: its best subset, as `splitters/subset.py` writes it.
    subsets: NDArray[np.int32]

    @classmethod
    def empty(cls, n_levels: Ints, width: int) -> Self:
        """Return space for features with these numbers of levels, and statistics of this width."""
        size = int(n_levels.max()) + 1
        return cls(
            statistics=np.zeros((size, width)),
            codes=np.empty(size, np.int64),
            sides=np.empty(size, bool),
            subsets=np.empty((n_levels + 3).sum(), np.int32),
        )


@dataclass(frozen=True, eq=False)
class Workspace(Bundle):
    """The features, which all threads share, and this thread's scratch space."""

    store: FeatureStore
    search: Search
    sorter: Sorter
    levels: Levels
    features: Ints  # those that a split may use, in the order of the node's draw
    #: The same features, column by column. A node draws columns, and tries all their features.
    by_column: Ints
    column_starts: Ints  # where each column's features begin in `by_column`, and last the end
    drawn_columns: Ints  # indices into `column_starts`, in the order of the node's draw
    draws: Floats  # by feature: its random threshold
    slots: Records  # by histogram; see `slots.py`
    histograms: Floats  # (slots, bins, statistics)
    bounds: Floats  # by bin: the most that a cut inside it can gain
    parts: Parts
    lists: Ints  # (numeric features, rows): the sorted entries of a small subtree

    def forget_nodes(self) -> None:
        """Clear what the nodes of an earlier subtree have left."""
        free_all(self.slots)


@dataclass(frozen=True, eq=False)
class SparseWorkspace(Workspace):
    """A workspace for the sparse splitter, in which the rows of one node are marked."""

    store: SparseStore
    state: Record
    excerpts: Excerpts
    marks: Floats  # by row: its weight and a term of its target; zero for an unmarked row
    positions: Indices  # by marked row: its position in the sample
    marked_rows: Indices

    def forget_nodes(self) -> None:
        self.excerpts.state["n_excerpts"] = 0


@dataclass(frozen=True, eq=False)
class RandomWorkspace(Workspace):
    """A workspace for random thresholds in dense columns."""

    keys: Keys

    def forget_nodes(self) -> None:
        self.keys.constant_in[:] = 0


@dataclass(frozen=True, eq=False)
class RankWorkspace(RandomWorkspace):
    """A workspace for the rank splitter, which needs the same scratch space."""

    store: RankStore


def _count_slots(search: Search, n_bins: int, most_large_nodes: int) -> int:
    """Return how many histograms a thread keeps, if so many open nodes at most can have one."""
    subtracts_histograms = type(search) is Search
    if not n_bins or not subtracts_histograms:
        return 1
    histogram_bytes = 8 * search.bin_width * n_bins
    wanted = max(_USUAL_HISTOGRAM_BYTES // histogram_bytes, 16)
    affordable = min(_MOST_HISTOGRAM_BYTES // histogram_bytes, 1_024)
    needed = most_large_nodes + 2  # with the scratch slot, and one for a small sibling
    return max(min(wanted, affordable, needed), 2)


def new_workspace(
    store: FeatureStore,
    search: Search,
    n_rows: int,
    small_rows: int,
    list_rows: int,
    settings: Settings,
) -> Workspace:
    """Return a workspace for nodes of up to `n_rows`, with sorted lists of up to `list_rows`.

    Nodes of up to `small_rows` have no histogram. The class of the workspace chooses the splitter
    (see `splitters/choice.py`).
    """
    width = len(search.total)
    n_levels = store.columns["n_levels"]
    n_features = len(n_levels)
    n_bins = int(store.bins.starts[-1])
    n_slots = _count_slots(search, n_bins, n_rows // (small_rows + 1))
    histogram_shape = (n_slots, n_bins, search.bin_width)
    n_sorted = n_rows
    if isinstance(store, SparseStore):
        n_sorted = max(len(store.row_starts), most_excerpted(store))
    features, by_column, column_starts = settings.searched_features(n_features)
    space = Workspace(
        store=store,
        search=search,
        sorter=new_sorter(max(n_sorted, int(n_levels.max()) + 1)),
        levels=Levels.empty(n_levels, width),
        features=features,
        by_column=by_column,
        column_starts=column_starts,
        drawn_columns=np.arange(len(column_starts) - 1, dtype=np.int64),
        draws=np.empty(n_features),
        slots=np.zeros(n_slots, SLOT),
        histograms=aligned(math.prod(histogram_shape)).reshape(histogram_shape),
        bounds=np.empty(n_bins),
        parts=new_parts(n_rows if n_bins else 0, search),
        lists=np.empty((np.count_nonzero(n_levels == 0), list_rows), np.int64),
    )
    if isinstance(store, RankStore):
        return RankWorkspace(**space.members(), keys=new_keys(n_rows, n_features, width))
    if isinstance(store, SparseStore):
        n_all_rows = len(store.row_starts) - 1
        return SparseWorkspace(
            **space.members(),
            state=np.zeros(1, SPARSE_STATE)[0],
            excerpts=new_excerpts(store),
            marks=aligned(2 * n_all_rows, np.zeros).reshape(n_all_rows, 2),
            positions=np.zeros(n_all_rows, np.uint32),
            marked_rows=np.empty(n_rows, np.uint32),
        )
    if settings.splitter == "random":
        return RandomWorkspace(**space.members(), keys=new_keys(n_rows, n_features, width))
    return space
