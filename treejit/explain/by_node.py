"""Held-out rows at every node of a tree, as pictures show them."""

from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Ints
from treejit.engine.criteria.functions import row_statistics, values_of
from treejit.explain.intervals import medians
from treejit.explain.rules import HeldOut
from treejit.model import Model, Tree
from treejit.model.leaf_classes import add_to_ancestors


class AtNodes(NamedTuple):
    """By node, of the rows that pass through it."""

    n_rows: Ints
    weights: Floats
    values: Floats  # (nodes, classes or 1); NaN where there is no row


def at_nodes(model: Model, held_out: HeldOut) -> AtNodes:
    """Their number and weight, and each class's rate, or their mean, median or other value."""
    leaves, targets, weights, functions = held_out
    n_nodes = model.tree.node_count
    if model.n_classes:
        cells = leaves * (model.n_classes + 1) + targets.astype(np.intp) + 1  # -1 is a new class
        totals = np.bincount(cells, weights, n_nodes * (model.n_classes + 1))
        totals = totals.reshape(n_nodes, -1)[:, 1:]
    else:
        columns = row_statistics(functions, targets).T if functions else [targets]
        totals = np.column_stack([np.bincount(leaves, weights * x, n_nodes) for x in columns])
    sizes = [np.bincount(leaves, x, n_nodes) for x in (weights > 0.0, weights)]
    sums = np.array(np.column_stack([*sizes, totals]), np.float64, order="C")
    add_to_ancestors(model.tree.parent.copy(), sums)
    masses, below = sums[:, 1], sums[:, 2:]
    if functions:
        values = values_of(functions, masses, below)[:, None]
    elif model.statistic == "median":
        used = weights > 0.0
        values = _medians(model.tree, leaves[used], targets[used], weights[used])
    else:
        values = below / np.where(masses, masses, np.nan)[:, None]
    return AtNodes(sums[:, 0].astype(np.int64), masses, values)


def _medians(tree: Tree, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
    """Level by level, as the rows climb to the root."""
    found, nodes = np.full((tree.node_count, 1), np.nan), leaves.astype(np.intp)
    for depth in range(tree.depth[nodes].max(), -1, -1):
        rows = np.flatnonzero(tree.depth[nodes] == depth)
        own, groups = np.unique(nodes[rows], return_inverse=True)
        found[own, 0] = medians(groups, len(own), targets[rows], weights[rows])["median"]
        nodes[rows] = tree.parent[nodes[rows]]
    return found
