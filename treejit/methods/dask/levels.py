"""The workers' part of the pass that starts a level: summing up nodes, and growing small ones."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, ThreadPool
from treejit.engine import Grower, Settings
from treejit.methods.dask.coding import Coding
from treejit.methods.dask.partial_histograms import PartialHistogram, add_to, histograms_of
from treejit.methods.dask.partitions import Partition
from treejit.methods.dask.reader import Reader
from treejit.methods.dask.tables import Parcel, dataset_of, joined, parcels_of, table_of
from treejit.model import Tree


class ScoredSubtree(NamedTuple):
    """A subtree that one worker grew."""

    tree: Tree
    scores: Floats  # of each node's split, on the scale of the whole tree's scores


def sum_and_collect(
    coding: Coding,
    tree: Tree,
    parts: Iterator[Partition],
    nodes: list[int],
    searched: set[int],
    groups: list[list[int]],
) -> tuple[dict[int, PartialHistogram], list[Parcel]]:
    """Return each node's histogram of some partitions, and a parcel of rows for each group.

    A group is the nodes whose subtrees one task will grow.
    """
    sums: dict[int, PartialHistogram] = {}
    pieces = defaultdict(list)
    collected = {node for group in groups for node in group}
    for part in parts:
        data = coding.reader.read(part)
        samples = dict(coding.samples_at(data, tree, nodes))
        add_to(sums, histograms_of(coding, tree, searched, data.matrix, samples))
        for node in samples.keys() & collected:
            pieces[node].append(table_of(data.matrix, samples[node]))
    return sums, parcels_of(pieces, groups)


def grow_subtrees(
    reader: Reader, settings_by_node: dict[int, Settings], n_threads: int, parcels: list[Parcel]
) -> dict[int, ScoredSubtree]:
    """Grow each node's subtree with the in-memory engine, from the node's rows in the parcels."""
    subtrees = {}
    with ThreadPool(n_threads) as pool:
        for node, settings in settings_by_node.items():
            data = dataset_of(joined(parcels, node), reader)
            rows, weights = data.rows_with_weight()
            grower = Grower(data, settings, pool)
            tree, get_scores, _ = grower.grow(rows, weights, 0, pool)
            scores = np.ldexp(get_scores() * tree.weight[0], tree.impurity_exponent)
            subtrees[node] = ScoredSubtree(tree, scores)
    return subtrees
