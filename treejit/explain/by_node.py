"""Held-out rows at every node of a tree, as pictures show them."""

from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Ints
from treejit.explain.intervals import medians
from treejit.explain.rules import HeldOut
from treejit.model import Model, Tree
from treejit.model.custom_criterion import row_statistics, values_of


class AtNodes(NamedTuple):
    """By node, of the rows that pass through it."""

    n_rows: Ints
    weights: Floats
    #: Their mean, median or other value; or the rate of the class that the node shows. NaN where
    #: there is no row.
    values: Floats


def at_nodes(model: Model, held_out: HeldOut) -> AtNodes:
    """The number, the weight and the value of the held-out rows at each node."""
    leaves, targets, weights, functions, _ = held_out
    tree = model.tree

    def total(amounts: Floats) -> Floats:
        return tree.sums_below(np.bincount(leaves, amounts, tree.node_count))

    masses = total(weights)
    if functions:
        statistics = row_statistics(functions, targets, weights)
        sums = np.column_stack([total(weights * column) for column in statistics.T])
        values = values_of(functions, masses, sums)
    elif model.statistic == "median":
        used = weights > 0.0
        values = _medians(tree, leaves[used], targets[used], weights[used])
    else:
        totals = _shown_weights(model, held_out) if model.n_classes else total(weights * targets)
        values = totals / np.where(masses, masses, np.nan)
    return AtNodes(total(np.sign(weights)).astype(np.int64), masses, values)


def _shown_weights(model: Model, held_out: HeldOut) -> Floats:
    """At each node, the weight of the rows that are of the class that it shows."""
    tree = model.tree
    found = np.zeros(model.tree.node_count)
    shown = model.shown_classes(np.arange(tree.node_count, dtype=np.int64))
    for code in np.unique(shown):
        is_hit = held_out.targets == code
        hits = np.bincount(held_out.leaves[is_hit], held_out.weights[is_hit], tree.node_count)
        found[shown == code] = tree.sums_below(hits)[shown == code]
    return found


def _medians(tree: Tree, leaves: Ints, targets: Floats, weights: Floats) -> Floats:
    """Level by level, as the rows climb to the root."""
    found = np.full(tree.node_count, np.nan)
    nodes = leaves.astype(np.intp)
    for depth in range(tree.depth[nodes].max(), -1, -1):
        rows = np.flatnonzero(tree.depth[nodes] == depth)
        own, groups = np.unique(nodes[rows], return_inverse=True)
        found[own] = medians(groups, len(own), targets[rows], weights[rows])["median"]
        nodes[rows] = tree.parent[nodes[rows]]
    return found
