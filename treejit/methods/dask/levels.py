"""The pass that starts a level: it sums up the new nodes, and hands small ones to a worker."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from treejit._jit import Floats, ThreadPool
from treejit.engine import Grower, Progress, Settings
from treejit.methods.dask.coding import Coding
from treejit.methods.dask.partial_histograms import PartialHistogram, add_to, histograms_of
from treejit.methods.dask.partitions import Partition
from treejit.methods.dask.summary import Reader
from treejit.methods.dask.tables import Parcel, dataset_of, joined, parcels_of, table_of
from treejit.model import Tree


def visit(
    coding: Coding,
    tree: Tree,
    parts: Iterator[Partition],
    nodes: list[int],
    searched: set[int],
    groups: list[list[int]],
) -> tuple[dict[int, PartialHistogram], list[Parcel]]:
    """From some partitions: each node's partial histogram, and the rows of each group of nodes."""
    sums = dict[int, PartialHistogram]()
    pieces = defaultdict(list)
    collected = {node for group in groups for node in group}
    for data in map(coding.reader.read, parts):
        samples = dict(coding.samples_at(data, tree, nodes))
        add_to(sums, histograms_of(coding, tree, searched, data.matrix, samples))
        for node in samples.keys() & collected:
            pieces[node].append(table_of(data.matrix, samples[node]))
    return sums, parcels_of(pieces, groups)


def grow_subtrees(
    reader: Reader, settings: dict[int, Settings], n_threads: int, parcels: list[Parcel]
) -> dict[int, tuple[Tree, Floats]]:
    """Each node's subtree by the in-memory engine, and the scores of its splits."""
    grown = {}
    with ThreadPool(n_threads) as pool:
        for node, own in settings.items():
            data = dataset_of(joined(parcels, node), reader)
            grower = Grower(data, own, pool, Progress(0))
            tree, scores, _ = grower.grow(*data.sample(), 0, pool)
            grown[node] = tree, np.ldexp(scores() * tree.weight[0], tree.impurity_exponent)
    return grown
