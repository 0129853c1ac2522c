"""Counting the classes at each node without `class_weight`, in one more pass."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from treejit._jit import SERIAL, Floats
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.summary import Reader
from treejit.methods.observed import counts_at_leaves, with_counts
from treejit.model import Tree, apply


def _count(reader: Reader, tree: Tree, parts: Iterator[Partition]) -> Floats:
    counts = np.zeros(tree.value_shape)
    for data in map(replace(reader, class_factors=None).read, parts):
        weights = np.ones(len(data.targets)) if data.weights is None else data.weights
        leaves = apply(tree, data.matrix, None, SERIAL)
        counts += counts_at_leaves(tree, leaves, data.targets[:, None], weights)
    return counts


def observe_partitions(tree: Tree, parts: Partitions, reader: Reader) -> Tree:
    """The tree with the counts of all the rows, if class weights applied to them."""
    if reader.class_factors is None:
        return tree
    reader = reader.only(tree.feature[tree.split_nodes].tolist())
    runs = parts.runs(partial(_count, reader, tree), reader.labels, 1.0)
    (counts,) = parts.compute([parts.fold(runs, sum)])
    return with_counts(tree, counts)
