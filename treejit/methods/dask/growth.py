"""Growing one tree from partitions, a level at a time."""

import logging
import math
from dataclasses import replace

import numpy as np

from treejit._jit import SERIAL, Floats, Ints
from treejit.data.bins import choose_mappers
from treejit.engine import Progress, Settings
from treejit.engine.node import NODE
from treejit.engine.statistics import ROWS
from treejit.engine.store import place_columns
from treejit.engine.subtree import PROGRESS
from treejit.methods.dask import steps
from treejit.methods.dask.coding import CHANGED, Coding
from treejit.methods.dask.observed import observe_partitions
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.passes import Passes
from treejit.methods.dask.search import NodeSearch, TopNode
from treejit.methods.dask.summary import TableSummary
from treejit.methods.fitting import TreePlan, prune_at_price, with_grown_tree
from treejit.methods.origin import origin_of
from treejit.model import Model, Tree, TreeBuilder
from treejit.model.builder import TreePart

_log = logging.getLogger("treejit")


def fit_tree(parts: Partitions, summary: TableSummary, plan: TreePlan) -> Model:
    """Grow a tree on a Dask frame, prune it at a given `ccp_alpha`, and return its model."""
    reader = summary.reader
    settings = plan.settings
    with Progress(plan.verbose) as bar:
        tree = _grow_tree(parts, summary, settings, plan.threads.n_threads, bar)
    model = Model(reader.schema, (reader.target,), (), origin_of(settings, reader.target))
    model = with_grown_tree(model, tree, settings)
    model = prune_at_price(model, float(plan.ccp_alpha), settings)
    model = model.with_tree(observe_partitions(model.tree, parts, reader))
    return model.with_fingerprints(summary.fingerprint)


def _grow_tree(
    parts: Partitions, summary: TableSummary, settings: Settings, n_threads: int, bar: Progress
) -> Tree:
    """The tree that the in-memory engine would grow on all the rows."""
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
        is_dropped[_best_first(tree, scores, settings.max_leaf_nodes - 1)] = False
        tree = tree.collapsed(is_dropped)
    return tree


def _best_first(tree: Tree, scores: Floats, n_splits: int) -> Ints:
    """The splits that growth under a leaf budget takes, of those known."""
    size = tree.n_leaves
    chosen = np.empty(min(n_splits, tree.n_leaves), np.int64)
    frontier = np.zeros(size, np.uint32), np.zeros(1, PROGRESS)[0], np.zeros(size, NODE)
    return chosen[: steps.best_first(tree.left.astype(np.int64), scores, *frontier, chosen)]


class _Growth:
    """The top of a tree and the subtrees under it, all in the kernels' units."""

    def __init__(
        self, parts: Partitions, summary: TableSummary, settings: Settings, n_threads: int
    ):
        self.criterion = criterion = settings.criterion_for(summary.extremes)(summary.extremes)
        self.columns = place_columns(summary.sample.columns)
        exponent = criterion.targets(np.arange(len(summary.extremes.targets), dtype=np.uint32))[1]
        self.impurity_exponent = criterion.power * exponent
        unit = 2.0 ** (math.frexp(summary.heaviest)[1] - 1)
        weight = float(summary.weights.sum()) / unit
        least = settings.min_weight_and_gain(weight, self.impurity_exponent, summary.has_fractions)
        self.settings = replace(settings.counted(summary.n_rows), part_limits=least)
        self.params = self.settings.params(criterion, summary.n_rows, least)
        numeric = np.flatnonzero(self.columns["n_levels"] == 0).tolist()
        mappers = choose_mappers(summary.sample.select(numeric), settings.max_bins, SERIAL)
        histogram_size = int(mappers["n_edges"].sum()) + 2 * len(mappers)
        spans = {}
        for feature in np.flatnonzero(self.columns["n_levels"]).tolist():
            start = histogram_size
            histogram_size += int(self.columns["n_levels"][feature]) + 1
            spans[feature] = slice(start, histogram_size)
        layout = numeric, mappers, spans, histogram_size + 1
        self.coding = Coding(summary.reader, type(criterion), self.params, *layout, exponent, unit)
        self.bins = self.coding.bins_of(summary.sample.emptied())
        self.root = TopNode(summary.n_rows, value=np.zeros(criterion.shape[1]))
        self.passes = Passes(parts, self.coding, max(summary.sizes), n_threads)

    def advance(self, waiting: list[TopNode]) -> None:
        """Measure as many new nodes as one pass can, and find each one's split or whole subtree."""
        params = self.params
        passes = self.passes
        listed = self.root.listed()
        top = self.root.to_tree(0)
        ids = {node: i for i, node in enumerate(listed)}
        least_rows = max(params.min_split_rows, 2 * params.min_leaf_rows)
        allowed = [n for n in waiting if n.depth < params.max_depth and n.n_rows >= least_rows]
        small = self._worth_handing_over(allowed)
        searched = [ids[node] for node in allowed if node not in small][: passes.most_partials]
        depths = {ids[node]: params.max_depth - node.depth for node in allowed if node in small}
        whole = {i: replace(self.settings, max_depth=depth) for i, depth in depths.items()}
        leaves = sorted(ids[node] for node in set(waiting).difference(allowed))
        partials, subtrees = passes.start_level(top, leaves, searched, whole)
        searches = {}
        for index in (*leaves, *searched, *subtrees):
            node = listed[index]
            if index not in partials or partials[index].histogram[-1, ROWS] != node.n_rows:
                raise ValueError(CHANGED)
            search = NodeSearch(node, partials[index], self.coding, self.columns, self.bins)
            node.subtree = subtrees.get(index)
            if index in searched and search.is_open:
                searches[index] = search
                search.begin()
        n_fetched = passes.finish_searches(top, searches)
        for node in listed:
            is_measured = node.children and all(child.is_measured for child in node.children)
            if is_measured and not self.columns["n_levels"][node.split.feature]:
                left, right = node.children
                node.split = node.split.between(float(left.ends[1]), float(right.ends[0]))
        _log.info(
            "Depth %d: searched %d nodes, fetching %d values, and handed over %d.",
            max(listed[i].depth for i in partials), len(searched), n_fetched, len(subtrees),
        )  # fmt: skip

    def next_nodes(self) -> list[TopNode]:
        """The children, not yet measured, of the splits that the tree may keep."""
        splits = listed = self.root.listed()
        if budget := self.settings.max_leaf_nodes:
            tree, scores, sources = self.known_tree()
            kept = sources[_best_first(tree, scores, budget - 1)]
            splits = [listed[i] for i in kept if i < len(listed)]
        return [child for node in splits for child in node.children if not child.is_measured]

    def known_tree(self) -> tuple[Tree, Floats, np.ndarray]:
        """The top with its subtrees, in the user's units; each node's score; and its source."""
        listed = self.root.listed()
        grown = {i: node.subtree for i, node in enumerate(listed) if node.subtree}
        builder = TreeBuilder(self.criterion.shape, self.root.as_part())
        coding = self.coding
        for leaf, (subtree, _) in grown.items():
            builder.graft(leaf, TreePart.of_tree(subtree))
        units = self.impurity_exponent, coding.target_exponent, coding.weight_unit
        tree, sources = builder.build(*units)
        scores = [[node.score for node in listed], *(own for _, own in grown.values())]
        return tree, np.concatenate(scores)[sources], sources

    def _worth_handing_over(self, nodes: list[TopNode]) -> set[TopNode]:
        """Those that fit a worker, unless finishing by histograms takes fewer passes."""
        passes = self.passes
        n_levels = min(self.params.max_depth - min((n.depth for n in nodes), default=0), 40)
        n_waves = sum(node.n_rows for node in nodes) / (passes.task_rows * passes.parts.n_workers)
        n_passes = 2 * (n_levels + len(nodes) * 2**n_levels // passes.most_partials)
        return {node for node in nodes if node.n_rows <= passes.task_rows and n_waves <= n_passes}
