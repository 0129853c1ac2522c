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
from treejit.engine.splitters.parts import Parts, new_parts
from treejit.engine.store import FeatureStore, SparseStore

_USUAL_HISTOGRAM_BYTES = 8 * 2**20  # for each thread, if that holds 16 histograms
_MOST_HISTOGRAM_BYTES = 64 * 2**20  # unless two histograms need more
#: To collect a sparse value through its row, and sort it, costs as much as to filter this many.
COST_BY_ROW = 10

SPARSE_STATE = record(
    stamp="i8",  # counts the nodes searched, so that old marks need no clearing
    is_collected="?",  # the node's values are in `Sorter.entries`, and `runs` says where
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


def _count_slots(search: Search, n_bins: int) -> int:
    """Return how many histograms a thread keeps."""
    subtracts_histograms = type(search) is Search
    if not n_bins or not subtracts_histograms:
        return 1
    histogram_bytes = 8 * search.bin_width * n_bins
    wanted = max(_USUAL_HISTOGRAM_BYTES // histogram_bytes, 16)
    affordable = min(_MOST_HISTOGRAM_BYTES // histogram_bytes, 1_024)
    return max(min(wanted, affordable), 2)


def new_workspace(
    store: FeatureStore, search: Search, n_rows: int, list_rows: int, settings: Settings
) -> Workspace:
    """Return a workspace for nodes of up to `n_rows`, with sorted lists of up to `list_rows`.

    The class of the workspace chooses the splitter (see `splitters/choice.py`).
    """
    width = len(search.total)
    n_levels = store.columns["n_levels"]
    n_features = len(n_levels)
    n_bins = int(store.bins.starts[-1])
    n_slots = _count_slots(search, n_bins)
    histogram_shape = (n_slots, n_bins, search.bin_width)
    n_sorted = n_rows
    if isinstance(store, SparseStore):
        n_sorted = max(n_rows, len(store.values) // COST_BY_ROW) + 1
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
        search.node["is_by_class"] = True
        return RankWorkspace(**space.members(), keys=new_keys(n_rows, n_features, width))
    if isinstance(store, SparseStore):
        return SparseWorkspace(
            **space.members(),
            state=np.zeros(1, SPARSE_STATE)[0],
            positions=np.zeros(len(store.row_starts) - 1, np.int64),
            runs=np.zeros((n_features, 3), np.int64),
        )
    if settings.splitter == "random":
        return RandomWorkspace(**space.members())
    return space
