"""The arrays and records that kernels share. Python allocates them; see `training/workspace.py`."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treejit.kernels.bundles import Bundle

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.uint32]  # unsigned, so that indexing needs no wrap-around test
Codes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]
Record: TypeAlias = Any  # one element of a structured array, passed by reference
Records: TypeAlias = NDArray[Any]

NONE = -1

GINI, ENTROPY, MISCLASSIFICATION, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(6)

# A *tally* sums up a set of rows: their number and weight, then either the weight of each class or
# the weighted squares and sum of (target - centre). With two classes, SUM is the sum of the labels.
ROWS, WEIGHT, SQUARES, SUM = range(4)
FIRST_CLASS = 2

# An *entry* of a sorted list is a row's rank (the values below it) above its sample position.
RANK_SHIFT = 32
POSITION_MASK = 2**RANK_SHIFT - 1
MISSING_RANK = 2**31 - 1


def record(**fields: Any) -> np.dtype[np.void]:
    """The dtype of a record with these fields."""
    return np.dtype(list(fields.items()), align=True)


#: Where one feature's values lie. Kernels read the user's own memory, so a frame is never copied.
COLUMN = record(
    address="i8",
    stride="i8",
    is_single="?",  # float32, not float64
    direction="i1",  # 1 if predictions must rise with it, -1 if fall, else 0
    n_levels="i8",  # 0 unless the values are codes of unordered levels
    place="i8",  # numeric: its index among the sorted lists; else its start in `Levels.found`
    binned="i8",  # its index in `Bins`, or NONE
)
#: A sparse column: float64 values at `address`, for the rising int32 rows at `rows_address`.
#: Its own fields come first, or Numba would take it for a `COLUMN` with more at the end.
SPARSE_COLUMN = record(
    rows_address="i8", n_stored="i8", **{name: COLUMN[name] for name in COLUMN.names or ()}
)


class Sample(NamedTuple):
    """The training rows. Splitting reorders them so that each node owns a range of positions."""

    rows: Indices
    targets: Floats  # class codes, or scaled values
    weights: Floats  # empty if all are 1


@dataclass(frozen=True, eq=False)
class Bins(Bundle):
    """The numeric features, and those of few levels, as bytes.

    A feature's last bin holds its missing values.
    """

    by_row: Codes  # (rows, features), for histograms
    by_feature: Codes  # (features, rows), for finding the rows of a bin
    starts: Indices  # each feature's first line in a histogram, then the number of lines
    edges: Floats  # by line: the largest value that the bin may hold
    is_mixed: Flags  # by line: whether it may hold other values too


class Rules(NamedTuple):
    """What to grow, in rows and in the units of `Sample`."""

    criterion: int
    n_classes: int  # 0 for regression
    max_depth: int
    max_leaves: int  # NONE: no budget, so breadth-first
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    max_features: int
    is_random: bool  # each feature offers one split, drawn at random
    category_penalty: float
    small_rows: int = 0  # nodes up to this size skip histograms
    shared_rows: int = 0  # histograms from this size are filled by Python, on threads
    fork_rows: int = 0  # children from this size become branches of their own


NODE = record(
    start="i4",
    stop="i4",
    depth="i4",
    left="i4",  # the right child follows it
    feature="i4",  # NONE until a split is found
    slot="i4",  # where its histogram is, or NONE
    level_start="i8",
    n_levels="i4",
    missing_left="?",
    saw_missing="?",
    is_sorted="?",  # its rows are in the sorted lists
    is_open="?",  # the limits let it be split
    near_bins=("i2", 2),  # those of the values on each side of the threshold, or NONE
    threshold="f8",
    margin="f8",  # from the threshold to the nearest value
    cost="f8",  # weight times impurity
    centre="f8",  # its mean target, to rounding
    reach="f8",  # the squared range of its targets; 1 for classes; 0 if it is pure
    priority="f8",
    seed="u8",
)

#: A place for one histogram, and the rows it was first built from, which set its rounding noise.
SLOT = record(
    next_free="i8",  # free slots form a list that starts at slot 0
    centre="f8",
    weight="f8",
    squares="f8",
)

PROGRESS = record(
    n_nodes="i8",
    n_open="i8",
    n_levels="i8",
    list_origin="i8",  # the sample position at which the sorted lists begin
    unfilled="i8",  # a node whose slot awaits its rows, or NONE
    is_filled="?",
    heir="i8",  # its sibling, holding their parent's histogram, or NONE
    fork="i8",  # a node to hand to another branch, or NONE
)


@dataclass(frozen=True, eq=False)
class Branch(Bundle):
    """A subtree under construction."""

    progress: Record
    nodes: Records
    tallies: Floats  # by node
    levels: NDArray[np.int32]  # for each subset split, 2 * code + goes left, in code order
    frontier: Indices  # a heap of open nodes


#: A class with this share of the largest's weight is its equal, so rounding never picks the label.
TIED_SHARE = 1.0 - 2.0**-44

#: Gains are compared in whole grains; those within this many of the best are tied.
TIE_GRAINS = 16
_TIES = ("f8", TIE_GRAINS + 2)

#: The search at one node: what is constant during it, and the candidates tied for best.
CONTEST = record(
    criterion="i8",
    centre="f8",  # what tallies subtract from each target
    shift="f8",  # the node's mean, less the centre
    cost="f8",
    purity="f8",  # the stretched, squared shares of the classes, summed
    min_rows="f8",
    min_weight="f8",
    min_gain="f8",
    min_errors_saved="f8",  # when Gini breaks ties in misclassification
    is_lopsided="?",
    keeps_ties="?",
    is_random="?",
    direction="i1",  # of the feature being searched
    seed="u8",
    grain="f8",
    top="f8",  # the best grade so far
    top_order="i8",
    n_ties="i8",
    grades=_TIES,
    orders=("i8", TIE_GRAINS + 2),
    cuts=("i8", TIE_GRAINS + 2),
    merits=_TIES,
)


@dataclass(frozen=True, eq=False)
class Search(Bundle):
    """A contest and the tallies that it works with."""

    contest: Record
    total: Floats
    left: Floats
    right: Floats
    shares: Floats  # each class's share of the node
    stretch: Floats  # see `criteria.spread`


@dataclass(frozen=True, eq=False)
class Sorter(Bundle):
    """Room to sort the rows of one node."""

    values: Floats
    entries: Ints
    spare_values: Floats
    spare_entries: Ints
    buckets: Indices
    counts: Indices
    pending: Ints


@dataclass(frozen=True, eq=False)
class Levels(Bundle):
    """Room to search the subsets of one feature's levels."""

    tallies: Floats  # by code, with missing last; all zero between searches
    codes: Ints  # the levels present
    sides: Flags  # by index into `codes`
    found: NDArray[np.int32]  # for each feature: a count, then its best split as in `Branch.levels`


@dataclass(frozen=True, eq=False)
class Workspace(Bundle):
    """All that a thread needs to grow a branch, allocated once."""

    search: Search
    sorter: Sorter
    levels: Levels
    features: Ints  # in the order of the node's draw
    draws: Floats  # by feature: its random threshold
    slots: Records
    histograms: Floats  # (slots, lines, tally)
    bounds: Floats  # by line
    lists: Ints  # (numeric features, rows): the sorted entries of a small subtree


@dataclass(frozen=True, eq=False)
class NodeArrays(Bundle):
    """A finished tree, still in the units of `Sample`."""

    feature: NDArray[np.int32]
    threshold: Floats
    margin: Floats
    merit: Floats
    missing_left: Flags
    saw_missing: Flags
    n_rows: NDArray[np.int32]
    weight: Floats
    scaled_impurity: Floats
    value: Floats
    level_start: Ints
    n_levels: Ints


#: One node as prediction reads it. A leaf is its own left child, and sends everything left.
STEP = record(
    threshold="f8",  # NaN for a subset split
    left="u4",
    test="u4",  # 2 * feature + (1 if missing values go right)
)

ROUTED_TREE = record(
    root="i8",
    first_levels="i8",  # about its mean depth
    values_address="i8",
)


@dataclass(frozen=True, eq=False)
class Routes(Bundle):
    """Trees end to end, as prediction reads them."""

    trees: Records
    steps: Records
    level_starts: Ints  # empty if there are no subset splits
    levels: NDArray[np.int32]
