"""Growing one tree from partitions, a level at a time."""

import contextlib
import heapq
import itertools
import logging
import math
from dataclasses import replace
from functools import partial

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
from treejit.training.cluster import tasks
from treejit.training.cluster.search import CHANGED, Dialogue, Node, NodeSearch
from treejit.training.progress import Progress
from treejit.training.settings import Settings, scale_targets

_log = logging.getLogger("treejit")

_DIGESTS_IN_A_TASK = 8  # as many as are added at once
_BYTES_PER_FETCHED_ROW = 128  # with its copies, and the room to sort it


def grow_tree(
    parts: Partitions, survey: Survey, settings: Settings, n_threads: int, bar: Progress
) -> Tree:
    """The tree that the in-memory engine would grow on all the rows."""
    growth = _Growth(parts, survey, settings, n_threads)
    newest, bar.total = [growth.root], min(growth.rules.max_depth, math.log2(survey.n_rows + 1)) + 1
    while newest:
        growth.advance(newest)
        bar.advance(1.0)
        newest = growth.next_nodes()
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
        self.parts, self.n_threads, n_classes = parts, n_threads, survey.extremes.n_classes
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
        self.coding = tasks.Coding(
            survey.reader, self.rules, numeric, rulers, spans, n_lines + 1, exponent, unit
        )
        self.bins = self.coding.bins_of(survey.sample.emptied())
        self.root = Node(survey.n_rows, value=np.zeros(n_classes or 1))
        self.task_rows = parts.task_rows(len(self.columns))
        digest_bytes = 8 * self.coding.n_lines * workspace.tally_width(n_classes)
        self.nodes_per_pass = max(parts.task_bytes // (_DIGESTS_IN_A_TASK * digest_bytes), 16)

    def advance(self, newest: list[Node]) -> None:
        """Measure some new nodes, and find the split or the whole subtree of each."""
        rules, listed = self.rules, self.root.listed()
        self.top, self.ids = self.root.to_tree(0), {node: i for i, node in enumerate(listed)}
        least_rows = max(rules.min_split_rows, 2 * rules.min_leaf_rows)
        allowed = [n for n in newest if n.depth < rules.max_depth and n.n_rows >= least_rows]
        small = self._worth_handing_over(allowed)
        searched, n_fetched = set(allowed).difference(small), 0
        for start in range(0, len(newest) * (small != [self.root]), self.nodes_per_pass):
            n_fetched += self._search(newest[start : start + self.nodes_per_pass], searched)
        for node in listed:
            if node.children and all(child.is_measured for child in node.children):
                if not self.columns["n_levels"][node.feature]:
                    node.cut_between(
                        float(node.children[0].ends[1]), float(node.children[1].ends[0])
                    )
                node.settle_missing()
        self._hand_over(small)
        _log.info(
            "Depth %d: searched %d nodes, fetching %d values, and handed over %d.",
            newest[-1].depth, len(searched), n_fetched, len(small),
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

    def _worth_handing_over(self, nodes: list[Node]) -> list[Node]:
        """Those that fit a worker, unless finishing them by histograms takes fewer passes."""
        small = [node for node in nodes if node.n_rows <= self.task_rows]
        n_levels = min(self.rules.max_depth - min((n.depth for n in small), default=0), 40)
        n_waves = sum(node.n_rows for node in small) / (self.task_rows * self.parts.n_hands)
        n_passes = 2 * (n_levels + len(small) * 2**n_levels // self.nodes_per_pass)
        return small if n_waves <= n_passes else []

    def _search(self, nodes: list[Node], searched: set[Node]) -> int:
        """Measure the nodes and search some, in step. Return the number of values fetched."""
        parts, wanted = self.parts, {self.ids[node]: node in searched for node in nodes}
        each = parts.each(partial(tasks.digest_nodes, self.coding, self.top, wanted))
        (digests,) = parts.compute([parts.fold(each, tasks.add_digests)])
        dialogues: dict[int, Dialogue] = {}
        most_rows = parts.task_bytes // (_BYTES_PER_FETCHED_ROW * max(sum(wanted.values()), 1)) + 1
        for index, node in zip(wanted, nodes, strict=True):
            if index not in digests or digests[index].lines[-1, ROWS] != node.n_rows:
                raise ValueError(CHANGED)
            search = NodeSearch(node, digests[index], self.coding, self.columns, self.bins)
            if wanted[index] and search.is_open:
                dialogues[index] = search.find_split(most_rows)
        requests, n_fetched = {i: own for i, d in dialogues.items() if (own := next(d, None))}, 0
        while requests:
            each = parts.each(partial(tasks.fetch, self.coding, self.top, requests))
            (found,) = parts.compute([parts.fold(each, tasks.join_rows)])
            n_fetched += sum(table.shape[1] for table in found.values())
            asked, requests = requests, {}
            for index, places in asked.items():
                with contextlib.suppress(StopIteration):
                    tables = {
                        place: found.get((index, place), np.empty((3, 0))) for place in places
                    }
                    requests[index] = dialogues[index].send(tables)
        return n_fetched

    def _hand_over(self, nodes: list[Node]) -> None:
        """Grow subtrees on workers. A pass collects no more rows than they can hold at once."""
        parts, groups = self.parts, list[list[Node]]()
        most_rows = min(self.task_rows, sum(node.n_rows for node in nodes) // parts.n_hands + 1)
        for node in nodes:
            if not groups or sum(other.n_rows for other in groups[-1]) + node.n_rows > most_rows:
                groups.append([])
            groups[-1].append(node)
        for start in range(0, len(groups), parts.n_hands):
            wave = groups[start : start + parts.n_hands]
            ids = [[self.ids[node] for node in group] for group in wave]
            pieces, grown = parts.each(partial(tasks.collect, self.coding, self.top, ids)), []
            n_threads = max(self.n_threads // len(wave), 1) if parts.is_local else 1
            for i, group in enumerate(wave):
                settings = {
                    self.ids[node]: replace(
                        self.settings, max_depth=self.rules.max_depth - node.depth
                    )
                    for node in group
                }
                work = partial(tasks.grow_subtrees, self.coding.reader, settings, n_threads)
                grown.append(parts.task(work, [piece[i] for piece in pieces]))
            for group, subtrees in zip(wave, parts.compute(grown), strict=True):
                for node in group:
                    node.subtree = subtrees[self.ids[node]]
