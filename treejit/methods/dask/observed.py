"""Counting the classes at each node without `class_weight`, in one more pass."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from treejit._jit import SERIAL, Floats
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.reader import Reader
from treejit.methods.observed import counts_at_leaves, with_counts
from treejit.model import Tree, apply


def observe_partitions(tree: Tree, parts: Partitions, reader: Reader) -> Tree:
    """Return a tree with the `class_counts` of all the rows, if class weights applied to them."""
    if reader.class_factors is None:
        return tree
    reader = replace(reader.only(tree.used_features), class_factors=None, cross_fitted={})
    runs = parts.runs(partial(_count_classes, reader, tree), reader.labels, 1.0)
    (counts,) = parts.compute([parts.fold(runs, sum)])
    return with_counts(tree, counts)


def _count_classes(reader: Reader, tree: Tree, parts: Iterator[Partition]) -> Floats:
    """Return the weight of each class at each leaf, over some partitions."""
    counts = np.zeros(tree.value_shape)
    for part in parts:
        data = reader.read(part)
        weights = np.ones(len(data.targets)) if data.weights is None else data.weights
        leaves = apply(tree, data.matrix, None, SERIAL)
        counts += counts_at_leaves(tree, leaves, data.targets[:, None], weights)
    return counts
