"""The pass that starts a level: it sums up the new nodes, and hands small ones to a worker."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from treejit.data.partitions import Part
from treejit.data.survey import Reader
from treejit.kernels.layout import Floats
from treejit.kernels.threads import Team
from treejit.model.tree import Tree
from treejit.training.cluster.coding import Coding
from treejit.training.cluster.digests import Digest, add_to, digest_nodes
from treejit.training.cluster.tables import Parcel, dataset_of, joined, parcels_of, table_of
from treejit.training.growth import Grower
from treejit.training.progress import Progress
from treejit.training.settings import Settings


def visit(
    coding: Coding,
    tree: Tree,
    parts: Iterator[Part],
    nodes: list[int],
    searched: set[int],
    groups: list[list[int]],
) -> tuple[dict[int, Digest], list[Parcel]]:
    """From some partitions: a digest of each node, and the whole rows of each group of them."""
    sums, pieces = dict[int, Digest](), defaultdict(list)
    collected = {node for group in groups for node in group}
    for data in map(coding.reader.read, parts):
        samples = dict(coding.samples_at(data, tree, nodes))
        add_to(sums, digest_nodes(coding, tree, searched, data.matrix, samples))
        for node in samples.keys() & collected:
            pieces[node].append(table_of(data.matrix, samples[node]))
    return sums, parcels_of(pieces, groups)


def grow_subtrees(
    reader: Reader, settings: dict[int, Settings], n_threads: int, parcels: list[Parcel]
) -> dict[int, tuple[Tree, Floats]]:
    """Each node's subtree by the in-memory engine, and the merits of its splits."""
    grown = {}
    with Team(n_threads) as team:
        for node, own in settings.items():
            data = dataset_of(joined(parcels, node), reader)
            grower = Grower(data, own, team, Progress(0))
            tree, merits, _ = grower.grow_in_full(*data.sample(), 0, team)
            grown[node] = tree, np.ldexp(merits * tree.weight[0], tree.impurity_exponent)
    return grown
