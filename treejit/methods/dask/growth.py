"""Growing one tree from partitions, a level at a time.

The *top* of the tree is the nodes whose rows stay spread over the partitions. Their splits are
found from histograms that the workers sum. A node that is small enough is *handed over*: its rows
go to one worker, which grows the whole subtree with the in-memory engine.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from treejit._jit import SERIAL, Floats, Ints, Records
from treejit.data.bins import choose_mappers
from treejit.engine import Progress, Settings
from treejit.engine.statistics import ROWS
from treejit.engine.store import place_columns
from treejit.methods.dask.coding import CHANGED, Coding
from treejit.methods.dask.derived import recounted_on_partitions
from treejit.methods.dask.observed import observe_partitions
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.passes import GrowthPasses
from treejit.methods.dask.search import NodeSearch, TopNode
from treejit.methods.dask.summary import TableSummary
from treejit.methods.fitting import TreePlan, prune_at_price, with_grown_tree
from treejit.methods.origin import origin_of
from treejit.methods.pruning.best_first import best_first
from treejit.model import Model, Tree, TreeBuilder
from treejit.model.builder import TreePart

_log = logging.getLogger("treejit")
_MOST_LEVELS_AHEAD = 40  # that count in an estimate of the passes to come


def fit_tree(parts: Partitions, summary: TableSummary, plan: TreePlan) -> Model:
    """Grow a tree on a Dask frame, prune it at a given `ccp_alpha`, and return its model."""
    reader = summary.reader
    settings = plan.settings
    with Progress(plan.verbose) as bar:
        tree = _grow_tree(parts, summary, settings, plan.threads.n_threads, bar)
    tree = recounted_on_partitions(tree, parts, reader, summary.outcomes, settings)
    model = Model(reader.schema, (reader.target,), (), origin_of(settings, reader.target))
    model = with_grown_tree(model, tree, settings)
    model = prune_at_price(model, float(plan.ccp_alpha), settings)
    model = model.with_tree(observe_partitions(model.tree, parts, reader))
    return summary.recorded_in(model)


def _grow_tree(
    parts: Partitions, summary: TableSummary, settings: Settings, n_threads: int, bar: Progress
) -> Tree:
    """Return the tree that the in-memory engine would grow on all the rows."""
    growth = _Growth(parts, summary, settings, n_threads)
    if summary.n_rows > growth.passes.task_rows:
        parts.keep_if_small(summary.n_bytes)
    bar.total = min(growth.params.max_depth, math.log2(summary.n_rows + 1)) + 1
    waiting = [growth.root]
    while waiting:
        growth.advance(waiting)
        bar.advance(1.0)
        waiting = growth.next_nodes()
    tree, scores, _ = growth.known_tree()
    if settings.max_leaf_nodes:
        is_dropped = np.ones(tree.node_count, np.bool_)
        is_dropped[best_first(tree.left, scores, settings.max_leaf_nodes - 1)] = False
        tree = tree.collapsed(is_dropped)
    return tree


def _lay_out_histogram(mappers: Records, n_levels: Ints) -> tuple[dict[int, slice], int]:
    """Return the bins of each category in a histogram, and the histogram's size. See `Coding`."""
    # A numeric feature has a bin up to each edge, one above the last, and one for missing values.
    size = int(mappers["n_edges"].sum()) + 2 * len(mappers)
    level_bins = {}
    for feature in np.flatnonzero(n_levels).tolist():
        start = size
        size += int(n_levels[feature]) + 1
        level_bins[feature] = slice(start, size)
    return level_bins, size + 1


class _Growth:
    """The top of a growing tree and the subtrees under it, all in the kernels' units."""

    def __init__(
        self, parts: Partitions, summary: TableSummary, settings: Settings, n_threads: int
    ) -> None:
        # The least and the greatest target decide the criterion, and the scale of the targets.
        extremes = summary.extremes
        criterion_class = settings.criterion_for(extremes)
        self.criterion = criterion_class(extremes)
        extreme_rows = np.arange(len(extremes.targets), dtype=np.uint32)
        _, target_exponent = self.criterion.targets(extreme_rows)
        self.impurity_exponent = self.criterion.power * target_exponent

        # The unit is a power of two, so that to divide by it is exact.
        _, weight_exponent = math.frexp(summary.heaviest)
        weight_unit = 2.0 ** (weight_exponent - 1)
        total_weight = float(summary.weights.sum()) / weight_unit
        limits = settings.min_weight_and_gain(
            total_weight, self.impurity_exponent, summary.has_fractions
        )
        self.settings = replace(settings.counted(summary.n_rows), part_limits=limits)
        self.params = self.settings.params(self.criterion, summary.n_rows, limits)

        self.columns = place_columns(summary.sample.columns)
        searched, _, _ = settings.searched_features(len(self.columns))
        n_levels = np.zeros(len(self.columns), np.int64)
        n_levels[searched] = self.columns["n_levels"][searched]
        numeric = searched[n_levels[searched] == 0].tolist()
        mappers = choose_mappers(summary.sample.select(numeric), settings.max_bins, SERIAL)
        level_bins, histogram_size = _lay_out_histogram(mappers, n_levels)
        self.coding = Coding(
            reader=summary.reader,
            criterion=type(self.criterion),
            params=self.params,
            numeric=numeric,
            mappers=mappers,
            level_bins=level_bins,
            histogram_size=histogram_size,
            target_exponent=target_exponent,
            weight_unit=weight_unit,
        )
        self.bins = self.coding.bins_of(summary.sample.emptied())  # just their edges, with no rows
        self.root = TopNode(summary.n_rows, value=np.zeros(self.criterion.shape[1]))
        self.passes = GrowthPasses(parts, self.coding, max(summary.sizes), n_threads)

    def advance(self, waiting: list[TopNode]) -> None:
        """Sum up as many waiting nodes as one pass can, and find each one's split or subtree."""
        nodes = self.root.listed()
        top = self.root.to_tree(0)
        leaves, searched, to_hand_over = self._plan_level(nodes, waiting)
        partials, subtrees = self.passes.start_level(top, leaves, searched, to_hand_over)

        searches = {}
        for index in (*leaves, *searched, *subtrees):
            node = nodes[index]
            if index not in partials or partials[index].histogram[-1, ROWS] != node.n_rows:
                raise ValueError(CHANGED)
            search = NodeSearch(node, partials[index], self.coding, self.columns, self.bins)
            node.subtree = subtrees.get(index)
            if index in searched and search.is_open:
                searches[index] = search
                search.begin()
        n_fetched = self.passes.finish_searches(top, searches)
        self._centre_thresholds(nodes)
        _log.info(
            "Depth %d: searched %d nodes, fetching %d values, and handed over %d.",
            max(nodes[index].depth for index in partials),
            len(searched),
            n_fetched,
            len(subtrees),
        )

    def _plan_level(
        self, nodes: list[TopNode], waiting: list[TopNode]
    ) -> tuple[list[int], list[int], dict[int, Settings]]:
        """Return the waiting nodes that must be leaves, those to search, and those to hand over.

        Each is given as an index into `nodes`; one to hand over, with the settings for its
        subtree. A node for which this pass has no room is left out, and waits for the next.
        """
        params = self.params
        index_of = {node: index for index, node in enumerate(nodes)}
        least_rows = max(params.min_split_rows, 2 * params.min_leaf_rows)
        leaves = []
        splittable = []
        for node in waiting:
            if node.depth < params.max_depth and node.n_rows >= least_rows:
                splittable.append(node)
            else:
                leaves.append(index_of[node])

        small = self._worth_handing_over(splittable)
        searched = []
        to_hand_over = {}
        for node in splittable:
            if node in small:
                depth_left = params.max_depth - node.depth
                to_hand_over[index_of[node]] = replace(self.settings, max_depth=depth_left)
            else:
                searched.append(index_of[node])
        return sorted(leaves), searched[: self.passes.most_partials], to_hand_over

    def _worth_handing_over(self, nodes: list[TopNode]) -> set[TopNode]:
        """Return the nodes that fit a worker; or none, if histograms would take fewer passes."""
        passes = self.passes
        depth = min((node.depth for node in nodes), default=0)
        n_levels = min(self.params.max_depth - depth, _MOST_LEVELS_AHEAD)
        # A level takes two passes, and more if its histograms do not all fit in memory at once.
        most_histograms = len(nodes) * 2**n_levels
        passes_by_histograms = 2 * (n_levels + most_histograms // passes.most_partials)
        rows_per_pass = passes.task_rows * passes.parts.n_workers
        passes_to_hand_over = sum(node.n_rows for node in nodes) / rows_per_pass
        if passes_to_hand_over > passes_by_histograms:
            return set()
        return {node for node in nodes if node.n_rows <= passes.task_rows}

    def _centre_thresholds(self, nodes: list[TopNode]) -> None:
        """Put each threshold between its children's nearest values, once those are known."""
        for node in nodes:
            if not node.children or self.columns["n_levels"][node.split.feature]:
                continue
            left, right = node.children
            if left.is_measured and right.is_measured:
                node.split = node.split.between(float(left.highest), float(right.lowest))

    def next_nodes(self) -> list[TopNode]:
        """Return the children, not yet measured, of the splits that the tree may keep."""
        nodes = self.root.listed()
        max_leaf_nodes = self.settings.max_leaf_nodes
        if max_leaf_nodes:
            tree, scores, sources = self.known_tree()
            kept = sources[best_first(tree.left, scores, max_leaf_nodes - 1)]
            nodes = [nodes[source] for source in kept if source < len(nodes)]
        return [child for node in nodes for child in node.children if not child.is_measured]

    def known_tree(self) -> tuple[Tree, Floats, np.ndarray]:
        """Return the top with its subtrees in the user's units, and each node's score and source.

        A source is an index into the nodes of the top, followed by those of each subtree.
        """
        nodes = self.root.listed()
        builder = TreeBuilder(self.criterion.shape, self.root.as_part())
        scores = [np.array([node.score for node in nodes])]
        for index, node in enumerate(nodes):
            if node.subtree:
                builder.graft(index, TreePart.of_tree(node.subtree.tree))
                scores.append(node.subtree.scores)
        [(tree, sources)] = builder.build(
            self.impurity_exponent, self.coding.target_exponent, self.coding.weight_unit
        )
        return tree, np.concatenate(scores)[sources], sources
