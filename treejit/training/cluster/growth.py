"""Growing one tree from partitions, a level at a time."""

import heapq
import itertools
import logging
import math
from dataclasses import replace

import numpy as np

from treejit.data.bins import choose_rulers
from treejit.data.partitions import Partitions
from treejit.data.survey import Survey
from treejit.kernels.layout import ROWS, Floats
from treejit.kernels.search.node import rounded_merit
from treejit.kernels.threads import ALONE
from treejit.model.tree import LEAF, Tree
from treejit.training import workspace
from treejit.training.assembly import graft
from treejit.training.cluster.coding import CHANGED, Coding
from treejit.training.cluster.passes import Passes
from treejit.training.cluster.search import Node, NodeSearch
from treejit.training.progress import Progress
from treejit.training.settings import Settings, scale_targets

_log = logging.getLogger("treejit")


def grow_tree(
    parts: Partitions, survey: Survey, settings: Settings, n_threads: int, bar: Progress
) -> Tree:
    """The tree that the in-memory engine would grow on all the rows."""
    growth = _Growth(parts, survey, settings, n_threads)
    if survey.n_rows > growth.passes.task_rows:
        parts.keep_if_small(survey.n_bytes)
    bar.total = min(growth.rules.max_depth, math.log2(survey.n_rows + 1)) + 1
    waiting = [growth.root]
    while waiting:
        growth.advance(waiting)
        bar.advance(1.0)
        waiting = growth.next_nodes()
    tree, merits, _ = growth.known_tree()
    if settings.max_leaf_nodes:
        is_dropped = np.ones(tree.node_count, np.bool_)
        is_dropped[_best_first(tree, merits, settings.max_leaf_nodes - 1)] = False
        tree = tree.collapsed(is_dropped)
    exponent, unit = growth.coding.target_exponent, growth.coding.weight_unit
    values = np.ldexp(tree.value, exponent)
    return replace(tree, value=values, weight=tree.weight * unit, impurity_exponent=2 * exponent)


def _best_first(tree: Tree, merits: Floats, n_splits: int) -> list[int]:
    """The splits that growth under a leaf budget takes, of those known."""
    ages, chosen = itertools.count(1), list[int]()
    frontier = [(0.0, 0, 0)] if tree.n_leaves > 1 else []
    while frontier and len(chosen) < n_splits:
        chosen.append(node := heapq.heappop(frontier)[2])
        for child in (int(tree.left[node]), int(tree.right[node])):
            if tree.left[child] != LEAF:
                heapq.heappush(frontier, (-rounded_merit(merits[child]), next(ages), child))
    return chosen


class _Growth:
    """The top of a tree and the subtrees under it, all in the kernels' units."""

    def __init__(self, parts: Partitions, survey: Survey, settings: Settings, n_threads: int):
        n_classes = survey.extremes.n_classes
        self.columns = workspace.place_columns(survey.sample.columns)
        exponent = scale_targets(survey.extremes.targets.copy(), n_classes)
        unit = 2.0 ** (math.frexp(survey.heaviest)[1] - 1)
        weight = float(survey.weights.sum()) / unit
        least = settings.least_of(weight, 2 * exponent, survey.has_fractions)
        self.settings = replace(settings.counted(survey.n_rows), least=least)
        self.rules = self.settings.rules(survey.n_rows, len(self.columns), n_classes, least)
        numeric = np.flatnonzero(self.columns["n_levels"] == 0).tolist()
        rulers = choose_rulers(survey.sample.select(numeric), settings.max_bins, ALONE)
        n_lines, spans = int(rulers["n_edges"].sum()) + 2 * len(rulers), {}
        for feature in np.flatnonzero(self.columns["n_levels"]).tolist():
            start, n_lines = n_lines, n_lines + int(self.columns["n_levels"][feature]) + 1
            spans[feature] = slice(start, n_lines)
        self.coding = Coding(
            survey.reader, self.rules, numeric, rulers, spans, n_lines + 1, exponent, unit
        )
        self.bins = self.coding.bins_of(survey.sample.emptied())
        self.root = Node(survey.n_rows, value=np.zeros(n_classes or 1))
        self.passes = Passes(parts, self.coding, max(survey.sizes), n_threads)

    def advance(self, waiting: list[Node]) -> None:
        """Measure as many new nodes as one pass can, and find each one's split or whole subtree."""
        rules, passes, listed = self.rules, self.passes, self.root.listed()
        top, ids = self.root.to_tree(0), {node: i for i, node in enumerate(listed)}
        least_rows = max(rules.min_split_rows, 2 * rules.min_leaf_rows)
        allowed = [n for n in waiting if n.depth < rules.max_depth and n.n_rows >= least_rows]
        small = self._worth_handing_over(allowed)
        searched = [ids[node] for node in allowed if node not in small][: passes.most_digests]
        offered = {
            ids[node]: replace(self.settings, max_depth=rules.max_depth - node.depth)
            for node in allowed
            if node in small
        }
        leaves = sorted(ids[node] for node in set(waiting).difference(allowed))
        digests, subtrees = passes.start_level(top, leaves, searched, offered)
        searches = {}
        for index in (*leaves, *searched, *subtrees):
            node = listed[index]
            if index not in digests or digests[index].lines[-1, ROWS] != node.n_rows:
                raise ValueError(CHANGED)
            search = NodeSearch(node, digests[index], self.coding, self.columns, self.bins)
            node.subtree = subtrees.get(index)
            if index in searched and search.is_open:
                searches[index] = search
                search.begin()
        n_fetched = passes.finish_searches(top, searches)
        for node in listed:
            if node.children and all(child.is_measured for child in node.children):
                if not self.columns["n_levels"][node.feature]:
                    left, right = node.children
                    node.cut_between(float(left.ends[1]), float(right.ends[0]))
                node.settle_missing()
        _log.info(
            "Depth %d: searched %d nodes, fetching %d values, and handed over %d.",
            max(listed[i].depth for i in digests), len(searched), n_fetched, len(subtrees),
        )  # fmt: skip

    def next_nodes(self) -> list[Node]:
        """The children, not yet measured, of the splits that the tree may keep."""
        splits = listed = self.root.listed()
        if budget := self.settings.max_leaf_nodes:
            tree, merits, sources = self.known_tree()
            splits = [
                listed[i] for i in sources[_best_first(tree, merits, budget - 1)] if i < len(listed)
            ]
        return [child for node in splits for child in node.children if not child.is_measured]

    def known_tree(self) -> tuple[Tree, Floats, np.ndarray]:
        """The top with its subtrees, each node's merit, and its source as `graft` gives it."""
        listed = self.root.listed()
        grown = {i: node.subtree for i, node in enumerate(listed) if node.subtree}
        tree, sources = graft(self.root.to_tree(0), {i: own for i, (own, _) in grown.items()})
        merits = [[node.merit for node in listed], *(own for _, own in grown.values())]
        return tree, np.concatenate(merits)[sources], sources

    def _worth_handing_over(self, nodes: list[Node]) -> set[Node]:
        """Those that fit a worker, unless finishing by histograms takes fewer passes."""
        passes = self.passes
        n_levels = min(self.rules.max_depth - min((n.depth for n in nodes), default=0), 40)
        n_waves = sum(node.n_rows for node in nodes) / (passes.task_rows * passes.parts.n_hands)
        n_passes = 2 * (n_levels + len(nodes) * 2**n_levels // passes.most_digests)
        return {node for node in nodes if node.n_rows <= passes.task_rows and n_waves <= n_passes}
