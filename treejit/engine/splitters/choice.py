"""Which splitter searches which node. No size that could change a sum depends on the threads."""

from typing import Any, NamedTuple

from treejit._jit import NONE, Record, ThreadPool, by_type, inlined
from treejit.data.bins import can_bin, make_bins, no_bins
from treejit.data.matrix import SparseMatrix
from treejit.engine import partition
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.histograms import fill_by_criterion
from treejit.engine.ranks import MOST_RANKS, rank_store
from treejit.engine.sample import Sample, part_of
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams, Settings
from treejit.engine.slots import SCRATCH_SLOT
from treejit.engine.splitters import histogram, presorted, random, rank, sparse, subset
from treejit.engine.statistics import loses_precision
from treejit.engine.store import (
    FeatureStore,
    copied_store,
    place_columns,
    plain_store,
    sparse_store,
)
from treejit.engine.workspace import RandomWorkspace, RankWorkspace, SparseWorkspace, Workspace

_SMALL_ROWS_PER_BIN = 3
# while a node draws at least one in this many features
_LISTS_PAY = 3
_BINS_PAY = 20
_RANKS_PAY = 2  # once it draws at most one in this many
_BINS_PAY_ROWS = 50_000  # or its trees have no more rows than this
_COPIES_REPAID = 3  # once the trees together have this many times the rows of the table
_WIDE = 8_192, 512  # rows and columns at which a histogram is as large as the table
_MOST_LIST_ROWS = 16_384
_MOST_LIST_CELLS = 2**23


class SearchPlan(NamedTuple):
    """What a fit's splitters read, and the sizes of node at which one gives way to another."""

    store: FeatureStore
    small_rows: int  # nodes up to this size skip histograms
    list_rows: int  # subtrees up to this size keep sorted lists


def plan_search(
    criterion: Criterion, settings: Settings, max_rows: int, n_trees: int, pool: ThreadPool
) -> SearchPlan:
    """Prepare the features for `n_trees` of up to `max_rows` distinct rows."""
    matrix = criterion.data.matrix
    columns = place_columns(matrix.columns)
    columns["direction"] = settings.monotonic or 0
    if isinstance(matrix, SparseMatrix):
        return SearchPlan(sparse_store(columns, matrix.sparse), max_rows, 0)
    if not n_trees:
        return SearchPlan(plain_store(columns), max_rows, 0)
    bins = no_bins()
    small_rows = max_rows
    is_best = settings.splitter == "best"
    per_draw = len(columns) / settings.n_drawn(len(columns))
    can_rank = is_best and criterion.search_type is Search and not columns["n_levels"].all()
    can_rank &= len(columns) * matrix.n_rows < MOST_RANKS
    is_repaid = n_trees * max_rows >= _COPIES_REPAID * matrix.n_rows
    is_wide = matrix.n_rows <= _WIDE[0] and len(columns) >= _WIDE[1]
    do_ranks_pay = is_repaid and (per_draw >= _RANKS_PAY or max_rows <= _BINS_PAY_ROWS)
    if can_rank and (do_ranks_pay or is_wide):
        return SearchPlan(rank_store(columns, matrix.n_rows, pool), max_rows, 0)
    if not is_best and is_repaid and not columns["n_levels"].all():
        return SearchPlan(copied_store(columns, matrix), max_rows, 0)
    is_large = max_rows > _SMALL_ROWS_PER_BIN * settings.max_bins and can_bin(columns).any()
    if is_best and is_large and criterion.has_bound() and per_draw <= _BINS_PAY:
        bins = make_bins(matrix, settings.max_bins, pool)
        n_bins = len(bins.edges) / len(bins.by_feature)
        bin_cost = 0.5 + criterion.width / 8
        small_rows = int(_SMALL_ROWS_PER_BIN * n_bins * bin_cost) + 8
    keeps_lists = is_best and not settings.max_leaf_nodes and per_draw <= _LISTS_PAY
    most_rows = _MOST_LIST_ROWS
    if not criterion.has_bound():  # sorting is then the alternative; but lists keep to one thread
        share = 1.5 * max_rows * n_trees / pool.n_threads
        most_rows = max(int(min(share, _MOST_LIST_CELLS / len(columns))), most_rows)
    list_rows = min(small_rows, most_rows) * keeps_lists
    return SearchPlan(plain_store(columns, bins), small_rows, list_rows)


@inlined
def wants_histogram(node: Record, params: GrowthParams) -> bool:
    """Whether a node is to be searched by bins."""
    is_large = node["stop"] - node["start"] > params.small_rows
    return is_large and node["is_open"] and not loses_precision(node["weight"], node)


def _prepare_dense(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    if not params.subtracts and wants_histogram(node, params):  # else the growth loop saw to it
        node["slot"], own = SCRATCH_SLOT, space.histograms[SCRATCH_SLOT]
        fill_by_criterion(space.store.bins, part_of(sample, node), space.search, own)
    presorted.prepare_node(space, sample, params, node)


def _search_dense(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    if node["slot"] != NONE:
        histogram.search_feature(space, sample, node, column, order)
    else:
        presorted.search_feature(space, sample, node, column, order)


def _prepare_nothing(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> None:
    pass


class _Splitter(NamedTuple):
    search: Any  # of one numeric feature
    prepare: Any  # once for a node, before any of its features
    note_cut: Any = partition.note_cut  # records the winning cut of a numeric feature
    route: Any = partition.route_by_value  # later sends the rows to its sides


_SPLITTERS = {
    Workspace: _Splitter(_search_dense, _prepare_dense),
    RandomWorkspace: _Splitter(random.search_feature, _prepare_nothing),
    SparseWorkspace: _Splitter(sparse.search_feature, sparse.prepare_node),
    RankWorkspace: _Splitter(rank.search_feature, rank.prepare_node, rank.note_cut, rank.route),
}
_search_numbers = by_type(lambda kind: _SPLITTERS[kind].search)
prepare_node = by_type(lambda kind: _SPLITTERS[kind].prepare)
note_cut = by_type(lambda kind: _SPLITTERS[kind].note_cut)
route = by_type(lambda kind: _SPLITTERS[kind].route, inline=False)


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Pass a feature to its splitter."""
    if column["n_levels"]:
        subset.search_feature(space, sample, node, column, order)
    else:
        _search_numbers(space, sample, node, column, order)
