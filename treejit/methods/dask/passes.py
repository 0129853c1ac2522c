"""The two kinds of pass over the partitions, each sized to the workers' memory.

One kind starts a level (`levels.py`). The other looks inside the bins that could hold a node's
best split (`requests.py`).
"""

import heapq
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from treejit.data.table import MAX_ROWS
from treejit.engine import Settings
from treejit.engine.statistics import stats_width
from treejit.methods.dask.coding import Coding
from treejit.methods.dask.levels import ScoredSubtree, grow_subtrees, sum_and_collect
from treejit.methods.dask.partial_histograms import PartialHistogram, add_partials
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.requests import Candidate, Request, WantedBins, fetch, search_fetched
from treejit.methods.dask.search import NodeSearch
from treejit.model import Tree

_PARTIALS_IN_A_TASK = 3  # two, and their sum
_LEAST_PARTIALS = 16  # the nodes that a pass may search, however little memory there is
_FETCHED_BYTES = 16  # a value and its target; any weight goes in a task's scratch for copies
_SORTED_BYTES = 128  # a value and its target, while their request is answered


def _pack(sizes: dict[int, int], n_groups: int, most: int) -> list[list[int]]:
    """Deal keys in turn to the lightest group, leaving out any that would take it past `most`.

    An empty group takes a key of any size.
    """
    groups: list[list[int]] = [[] for _ in range(n_groups)]
    heap = [(0, index) for index in range(n_groups)]  # each group's load and index
    for key, size in sizes.items():
        load, index = heap[0]
        if load + size <= most or not groups[index]:
            groups[index].append(key)
            heapq.heapreplace(heap, (load + size, index))
    return [groups[index] for _, index in heap if groups[index]]


class GrowthPasses:
    """Runs a growing tree's work on Dask. Nodes are named by their index in the tree so far."""

    def __init__(self, parts: Partitions, coding: Coding, part_rows: int, n_threads: int) -> None:
        self.parts = parts
        self._coding = coding
        self._part_rows = part_rows  # in the largest partition
        self._n_threads = n_threads if parts.is_local else 1
        self._features = range(len(coding.reader.schema.features))
        partial_bytes = 8 * coding.histogram_size * stats_width(coding.params.n_classes)
        n_that_fit = parts.task_bytes // (_PARTIALS_IN_A_TASK * partial_bytes)
        #: How many nodes one pass can search.
        self.most_partials = max(n_that_fit, _LEAST_PARTIALS)
        #: How many whole rows one task can hold.
        self.task_rows = parts.task_rows(len(self._features))

    def start_level(
        self, tree: Tree, leaves: list[int], searched: list[int], to_hand_over: dict[int, Settings]
    ) -> tuple[dict[int, PartialHistogram], dict[int, ScoredSubtree]]:
        """Sum up some nodes, and grow the subtrees of as many others as the workers can hold."""
        parts = self.parts
        largest_first = sorted(to_hand_over, key=lambda node: -tree.n_rows[node])
        sizes = {node: int(tree.n_rows[node]) for node in largest_first}
        groups = _pack(sizes, parts.n_workers, self.task_rows)

        nodes = [*leaves, *searched, *itertools.chain(*groups)]
        work = partial(sum_and_collect, nodes=nodes, searched=set(searched), groups=groups)
        features = self._features if searched or groups else []
        most_rows = self.task_rows if groups else MAX_ROWS
        # Each run gives its histograms, and then a parcel for each group.
        runs = self._runs(work, tree, features, most_rows)
        tasks = [parts.fold([run[0] for run in runs], add_partials)]
        for index, group in enumerate(groups):
            settings = {node: to_hand_over[node] for node in group}
            n_threads = max(self._n_threads // len(groups), 1)
            grow = partial(grow_subtrees, self._coding.reader, settings, n_threads)
            tasks.append(parts.task(grow, [run[1][index] for run in runs]))

        partials, *subtrees_by_group = parts.compute(tasks)
        subtrees = {}
        for group_subtrees in subtrees_by_group:
            subtrees.update(group_subtrees)
        return partials, subtrees

    def finish_searches(self, tree: Tree, searches: dict[int, NodeSearch]) -> int:
        """Answer the nodes' requests until they have none. Return the number of values fetched."""
        n_fetched = 0
        while True:
            nodes, requests = self._open_requests(searches)
            if not requests:
                return n_fetched
            searches = {node: searches[node] for node in nodes}  # the others are over
            for number, candidates in self._answer(tree, nodes, requests).items():
                searches[nodes[number]].receive(requests[number], candidates)
                n_fetched += requests[number].n_rows

    def _open_requests(self, searches: dict[int, NodeSearch]) -> tuple[list[int], list[Request]]:
        """Return the node of each open request, and the requests.

        Every node's most promising request comes first, then every node's second, and so on.
        """
        most_rows = self.parts.task_bytes // _SORTED_BYTES
        by_rank_and_node = {}
        for node, search in searches.items():
            for rank, request in enumerate(search.ask(most_rows)):
                by_rank_and_node[rank, node] = request
        keys = sorted(by_rank_and_node)
        return [node for _, node in keys], [by_rank_and_node[key] for key in keys]

    def _answer(
        self, tree: Tree, nodes: list[int], requests: list[Request]
    ) -> dict[int, list[Candidate]]:
        """Answer as many requests as one pass can. Return the candidates, by request number."""
        parts = self.parts
        most_rows = parts.task_bytes // _FETCHED_BYTES
        sizes = {number: request.n_rows for number, request in enumerate(requests)}
        groups = _pack(sizes, parts.n_workers, most_rows)

        wanted: dict[int, list[WantedBins]] = {}
        features = []
        for number in itertools.chain(*groups):
            request = requests[number]
            place = self._coding.numeric.index(request.feature)
            wanted.setdefault(nodes[number], []).append(WantedBins(number, place, request.is_asked))
            features.append(request.feature)
        # Each run gives a parcel for each group.
        runs = self._runs(partial(fetch, wanted=wanted, groups=groups), tree, features, most_rows)
        tasks = []
        for index, group in enumerate(groups):
            search = partial(search_fetched, {number: requests[number] for number in group})
            tasks.append(parts.task(search, [run[index] for run in runs]))

        candidates = {}
        for group_candidates in parts.compute(tasks):
            candidates.update(group_candidates)
        return candidates

    def _runs(
        self, work: Callable[..., Any], tree: Tree, features: Iterable[int], most_rows: int
    ) -> list[Any]:
        """Return lazy calls of `work` on runs of partitions, of about `most_rows` rows at most.

        A run reads only `features`, and the features that the tree splits on.
        """
        reader = self._coding.reader.only([*features, *tree.used_features])
        work = partial(work, replace(self._coding, reader=reader), tree)
        most_share = most_rows / (self._part_rows * len(self.parts))
        return self.parts.runs(work, reader.labels, most_share)
