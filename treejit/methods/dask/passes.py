"""The two kinds of pass over the partitions, each sized to the workers' memory."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from treejit._jit import Floats
from treejit.data.table import MAX_ROWS
from treejit.engine import Settings
from treejit.engine.statistics import stats_width
from treejit.methods.dask.coding import Coding
from treejit.methods.dask.levels import grow_subtrees, visit
from treejit.methods.dask.partial_histograms import PartialHistogram, add_partials
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.requests import Wants, answer, fetch
from treejit.methods.dask.search import NodeSearch
from treejit.model import LEAF, Tree

_PARTIALS_IN_A_TASK = 3  # two, and their sum
_FETCHED_BYTES = 16  # a value and its target; any weight goes in a task's scratch for copies
_SORTED_BYTES = 128  # the same while its request is answered


def _pack(sizes: dict[int, int], n_groups: int, most: int) -> list[list[int]]:
    """Deal keys in turn to the lightest group, leaving out those that would take it past `most`."""
    groups = [(0, i, list[int]()) for i in range(n_groups)]
    for key, size in sizes.items():
        load, i, keys = groups[0]
        if load + size <= most or not keys:
            keys.append(key)
            heapq.heapreplace(groups, (load + size, i, keys))
    return [keys for _, _, keys in groups if keys]


class Passes:
    """Runs a growing tree's work on Dask. Nodes are named by their index in the tree so far."""

    def __init__(self, parts: Partitions, coding: Coding, part_rows: int, n_threads: int) -> None:
        self.parts = parts
        self._coding = coding
        self._part_rows = part_rows
        self._n_threads = n_threads if parts.is_local else 1
        self._features = range(len(coding.reader.schema.features))
        partial_bytes = 8 * coding.histogram_size * stats_width(coding.params.n_classes)
        self.most_partials = max(parts.task_bytes // (_PARTIALS_IN_A_TASK * partial_bytes), 16)
        self.task_rows = parts.task_rows(len(self._features))

    def start_level(
        self, tree: Tree, leaves: list[int], searched: list[int], whole: dict[int, Settings]
    ) -> tuple[dict[int, PartialHistogram], dict[int, tuple[Tree, Floats]]]:
        """Sum up some nodes, and grow as many of the `whole` subtrees as the workers can hold."""
        parts = self.parts
        largest_first = sorted(whole, key=lambda node: -tree.n_rows[node])
        sizes = {node: int(tree.n_rows[node]) for node in largest_first}
        groups = _pack(sizes, parts.n_workers, self.task_rows)
        nodes = [*leaves, *searched, *itertools.chain(*groups)]
        work = partial(visit, nodes=nodes, searched=set(searched), groups=groups)
        features = self._features if searched or groups else range(0)
        runs = self._runs(work, tree, features, self.task_rows if groups else MAX_ROWS)
        tasks = [parts.fold([run[0] for run in runs], add_partials)]
        for i, group in enumerate(groups):
            settings = {node: whole[node] for node in group}
            n_threads = max(self._n_threads // len(groups), 1)
            grow = partial(grow_subtrees, self._coding.reader, settings, n_threads)
            tasks.append(parts.task(grow, [run[1][i] for run in runs]))
        partials, *grown = parts.compute(tasks)
        return partials, {node: subtree for own in grown for node, subtree in own.items()}

    def finish_searches(self, tree: Tree, searches: dict[int, NodeSearch]) -> int:
        """Answer the nodes' requests until they have none. Return the number of values fetched."""
        parts = self.parts
        n_fetched = 0
        most_asked, most_fetched = (parts.task_bytes // n for n in (_SORTED_BYTES, _FETCHED_BYTES))
        while True:
            asked = {node: own for node in searches if (own := searches[node].ask(most_asked))}
            if not (searches := {node: searches[node] for node in asked}):
                return n_fetched
            turns = sorted((turn, node) for node in asked for turn in range(len(asked[node])))
            nodes = [node for _, node in turns]
            requests = [asked[n][turn] for turn, n in turns]
            sizes = {number: request.n_rows for number, request in enumerate(requests)}
            groups = _pack(sizes, parts.n_workers, most_fetched)
            numbers = list(itertools.chain(*groups))
            wants = Wants()
            for number in numbers:
                place = self._coding.numeric.index(requests[number].feature)
                want = number, place, requests[number].is_asked
                wants.setdefault(nodes[number], []).append(want)
            features = [requests[number].feature for number in numbers]
            work = partial(fetch, wants=wants, groups=groups)
            runs = self._runs(work, tree, features, most_fetched)
            tasks = [
                parts.task(partial(answer, {n: requests[n] for n in own}), [x[i] for x in runs])
                for i, own in enumerate(groups)
            ]
            for answers in parts.compute(tasks):
                for number, candidates in answers.items():
                    searches[nodes[number]].receive(requests[number], candidates)
                    n_fetched += sizes[number]

    def _runs(
        self, work: Callable[..., Any], tree: Tree, features: Iterable[int], most_rows: int
    ) -> list[Any]:
        """Lazy calls of `work` on runs of partitions, with only these features and the tree's."""
        reader = self._coding.reader.only([*features, *tree.feature[tree.left != LEAF].tolist()])
        work = partial(work, replace(self._coding, reader=reader), tree)
        return self.parts.runs(work, reader.labels, most_rows / (self._part_rows * len(self.parts)))
