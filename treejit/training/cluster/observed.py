"""Counting the classes at each node without `class_weight`, in one more pass."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from treejit.data.partitions import Part, Partitions
from treejit.data.survey import Reader
from treejit.kernels.layout import Floats
from treejit.kernels.threads import ALONE
from treejit.model.prediction import look_up
from treejit.model.tree import Tree
from treejit.training.observed import counts_at_leaves, with_counts


def _count(reader: Reader, tree: Tree, parts: Iterator[Part]) -> Floats:
    counts = np.zeros(tree.value.shape)
    for data in map(replace(reader, class_factors=None).read, parts):
        weights = np.ones(len(data.targets)) if data.weights is None else data.weights
        leaves = look_up(tree, data.matrix, None, ALONE)
        counts += counts_at_leaves(tree, leaves, data.targets[:, None], weights)
    return counts


def observe_partitions(tree: Tree, parts: Partitions, reader: Reader) -> Tree:
    """The tree with the counts of all the rows, if class weights applied to them."""
    if reader.class_factors is None:
        return tree
    reader = reader.only(tree.feature[tree.inner].tolist())
    runs = parts.runs(partial(_count, reader, tree), reader.labels, 1.0)
    (counts,) = parts.compute([parts.fold(runs, sum)])
    return with_counts(tree, counts)
