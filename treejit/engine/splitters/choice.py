"""Which splitter searches which node.

`plan_search` decides, once for a fit, in what form the features are stored. The store decides the
class of each thread's workspace, and that class decides the splitter for numeric features:

    Workspace        `histogram.py` in large nodes, and `presorted.py` in small ones
    RankWorkspace    `rank.py`, for forests and very wide tables
    RandomWorkspace  `random.py`, for extra trees
    SparseWorkspace  `sparse.py`

Categories always go to `subset.py`. No size that could change a sum depends on the thread count.
"""

from typing import Any, NamedTuple

from treejit._jit import NONE, Record, Records, ThreadPool, by_type, inlined
from treejit.data.bins import can_bin, make_bins, no_bins
from treejit.data.matrix import SparseMatrix
from treejit.engine import partition
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.histograms import fill_by_criterion
from treejit.engine.ranks import MOST_RANKS, rank_store
from treejit.engine.sample import Sample, sample_at
from treejit.engine.settings import GrowthParams, Settings
from treejit.engine.slots import SCRATCH_SLOT
from treejit.engine.sparse_store import sparse_store
from treejit.engine.splitters import histogram, presorted, random, rank, sparse, subset
from treejit.engine.statistics import loses_precision
from treejit.engine.store import FeatureStore, copied_store, place_columns, plain_store
from treejit.engine.workspace import RandomWorkspace, RankWorkspace, SparseWorkspace, Workspace

_SMALL_ROWS_PER_BIN = 3  # a node with fewer rows for each bin is quicker to sort
_LISTS_PAY = 3  # sorted lists pay while a node draws at least one feature in this many
_BINS_PAY = 20  # and bins while it draws at least one in this many
_RANKS_PAY = 2  # ranks pay once a node draws at most one feature in this many
_BINS_PAY_ROWS = 50_000  # or while a tree has no more rows than this
_COPIES_REPAID = 3  # a copy pays once the trees together have this many times the table's rows
# With so few rows and so many columns, a histogram is as large as the table.
_WIDE_ROWS = 8_192
_WIDE_COLUMNS = 512
_MOST_LIST_ROWS = 16_384
_MOST_LIST_CELLS = 2**23


class SearchPlan(NamedTuple):
    """What a fit's splitters read, and the sizes of node at which they take over."""

    store: FeatureStore
    small_rows: int  # nodes up to this size skip histograms
    list_rows: int  # subtrees up to this size keep sorted lists


def plan_search(
    criterion: Criterion,
    settings: Settings,
    max_rows: int,
    n_trees: int,
    pool: ThreadPool,
    old_store: FeatureStore | None = None,
) -> SearchPlan:
    """Prepare the features for `n_trees` of up to `max_rows` distinct rows.

    An `old_store` lends the bins of the first features, as far as those have not changed.
    """
    matrix = criterion.data.matrix
    columns = place_columns(matrix.columns)
    columns["direction"] = settings.monotonic or 0
    if isinstance(matrix, SparseMatrix):
        return SearchPlan(sparse_store(columns, matrix.sparse, pool), max_rows, 0)
    if not n_trees:
        return SearchPlan(plain_store(columns), max_rows, 0)

    has_numbers = not columns["n_levels"].all()
    is_copy_repaid = n_trees * max_rows >= _COPIES_REPAID * matrix.n_rows
    if settings.splitter == "random":
        if has_numbers and is_copy_repaid:
            return SearchPlan(copied_store(columns, matrix), max_rows, 0)
        return SearchPlan(plain_store(columns), max_rows, 0)

    columns_per_draw = settings.columns_per_draw(len(columns))
    is_one_output = criterion.is_single_output()
    can_rank = is_one_output and has_numbers and len(columns) * matrix.n_rows < MOST_RANKS
    ranks_beat_bins = columns_per_draw >= _RANKS_PAY or max_rows <= _BINS_PAY_ROWS
    is_wide = matrix.n_rows <= _WIDE_ROWS and len(columns) >= _WIDE_COLUMNS
    if can_rank and (is_wide or (is_copy_repaid and ranks_beat_bins)):
        return SearchPlan(rank_store(columns, matrix.n_rows, pool), max_rows, 0)
    return _plan_bins_and_lists(criterion, settings, columns, max_rows, n_trees, pool, old_store)


def _plan_bins_and_lists(
    criterion: Criterion,
    settings: Settings,
    columns: Records,
    max_rows: int,
    n_trees: int,
    pool: ThreadPool,
    old_store: FeatureStore | None,
) -> SearchPlan:
    """Plan the usual search: by histograms in large nodes, and by sorted lists in small ones."""
    columns_per_draw = settings.columns_per_draw(len(columns))
    bins = no_bins()
    small_rows = max_rows
    is_large = max_rows > _SMALL_ROWS_PER_BIN * settings.max_bins
    can_use_bins = criterion.has_bound() and can_bin(columns).any()
    if is_large and can_use_bins and columns_per_draw <= _BINS_PAY:
        matrix = criterion.data.matrix
        n_kept = 0 if old_store is None else old_store.n_binned_alike(columns)
        bins = make_bins(matrix, settings.max_bins, pool, n_skipped=n_kept)
        if old_store is not None and n_kept:
            bins = old_store.bins.continued(n_kept, bins)
        bins_per_feature = len(bins.edges) / len(bins.by_feature)
        bin_cost = 0.5 + criterion.width / 8
        small_rows = int(_SMALL_ROWS_PER_BIN * bins_per_feature * bin_cost) + 8

    # Best-first growth jumps among subtrees, and a thread has the lists of only one.
    if settings.max_leaf_nodes or columns_per_draw > _LISTS_PAY:
        return SearchPlan(plain_store(columns, bins), small_rows, 0)
    list_rows = _MOST_LIST_ROWS
    if not criterion.has_bound():
        # The alternative is to sort at every node, so lists may be longer. But a subtree with lists
        # stays on one thread, so none may hold much more than a thread's share of the rows.
        thread_share = 1.5 * max_rows * n_trees / pool.n_threads
        list_rows = max(int(min(thread_share, _MOST_LIST_CELLS / len(columns))), list_rows)
    return SearchPlan(plain_store(columns, bins), small_rows, min(small_rows, list_rows))


@inlined
def wants_histogram(node: Record, params: GrowthParams) -> bool:
    """Whether a node is to be searched by bins."""
    is_large = node["stop"] - node["start"] > params.small_rows
    return is_large and node["is_open"] and not loses_precision(node["weight"], node)


def _prepare_dense(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    """Make a node's sorted lists, or its histogram if the growth loop does not see to that."""
    if not params.subtracts_histograms and wants_histogram(node, params):
        node["slot"] = SCRATCH_SLOT
        out = space.histograms[SCRATCH_SLOT]
        fill_by_criterion(space.store.bins, sample_at(sample, node), space.search, out)
    presorted.prepare_node(space, sample, params, node)


def _search_dense(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Search a numeric feature by the node's histogram if there is one, and else by sorting."""
    if node["slot"] != NONE:
        histogram.search_feature(space, sample, node, column, order)
    else:
        presorted.search_feature(space, sample, node, column, order)


class _Splitter(NamedTuple):
    """The functions by which the growth loop uses a splitter."""

    search: Any  # considers the cuts of one numeric feature
    prepare: Any  # runs once for a node, before any of its features
    record_cut: Any = partition.record_cut  # gives the node the winning cut of a numeric feature
    route: Any = partition.route_by_value  # later flags the rows that go left of that cut


_SPLITTERS = {
    Workspace: _Splitter(_search_dense, _prepare_dense),
    RandomWorkspace: _Splitter(random.search_feature, random.prepare_node, random.record_cut),
    SparseWorkspace: _Splitter(sparse.search_feature, sparse.prepare_node),
    RankWorkspace: _Splitter(rank.search_feature, rank.prepare_node, rank.record_cut, rank.route),
}
# Each of these takes a workspace first, and is compiled as the function for that workspace's class.
_search_numbers = by_type(lambda space_class: _SPLITTERS[space_class].search)
prepare_node = by_type(lambda space_class: _SPLITTERS[space_class].prepare)
record_cut = by_type(lambda space_class: _SPLITTERS[space_class].record_cut)
route = by_type(lambda space_class: _SPLITTERS[space_class].route, inline=False)


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Pass a feature to its splitter."""
    if column["n_levels"]:
        subset.search_feature(space, sample, node, column, order)
    else:
        _search_numbers(space, sample, node, column, order)
