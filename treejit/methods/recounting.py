"""Counting a tree's rows again by their levels, after it was grown on cross-fitted scores.

Cross-fitting gives the rows of one level different scores, and so may send them both ways at a
split. A reader expects each node to hold the rows that meet its rule. So the counts, the impurities
and the observed values are taken again from the rows as `predict` sends them. The predictions,
any curves and the gains stay those of the cross-fitted rows, which a level's own rows have not
flattered.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treejit._jit import Flags, Ints, ThreadPool
from treejit.data import Dataset, Schema
from treejit.engine import GivenSplits, Grower, Grown
from treejit.methods.editing.structure import bare, without_branches
from treejit.methods.observed import leaves_of_grown_rows
from treejit.model import LEAF, Tree, apply
from treejit.model.prediction import row_router

#: Gives each row's leaf in a tree: by its cross-fitted scores if the flag is set, or else by level.
#: It may be given the leaves that are known already, with -1 for the others, and may fill those in.
Route = Callable[[Tree, bool, Ints | None], Ints]


def needs_recount(tree: Tree, schema: Schema) -> bool:
    """Return whether a tree splits on the scores of some column's levels."""
    return bool(schema.scored) and not set(schema.scored).isdisjoint(tree.used_features)


def recounted_in_memory(
    grown: Grown, data: Dataset, grower: Grower, pool: ThreadPool, keeps_limits: bool
) -> Tree:
    """Return `recounted` for the tree of a grower whose rows are `data.for_growth()`.

    A tree that splits on no cross-fitted score is returned as it is.
    """
    tree = grown.tree
    if data.cross_fitting is None or not needs_recount(tree, data.cross_fitting.schema):
        return tree

    def route(shape: Tree, is_cross_fitted: bool, known: Ints | None) -> Ints:
        matrix = grower.data.matrix if is_cross_fitted else data.matrix
        if known is None:
            return apply(shape, matrix, None, pool)
        descend = row_router(shape, matrix)
        descend(0, np.flatnonzero(known < 0), known)
        return known

    grown_leaves = leaves_of_grown_rows(tree, grown.rows, data.matrix.n_rows)
    return recounted(tree, grower, route, keeps_limits, grown_leaves)


def recounted(
    grown: Tree, grower: Grower, route: Route, keeps_limits: bool, grown_leaves: Ints | None = None
) -> Tree:
    """Return a tree with the counts of the rows that meet its rules, and with no empty leaf.

    Of the grower's rows, only the targets and the weights matter. With `keeps_limits`, no node is
    left smaller than the grower allows, unless a person made the split above it. If the
    cross-fitted rows' `grown_leaves` are given, only the rows that lose theirs are routed again.
    """
    counter = _Counter(grower)
    leaves = route(grown, False, None)
    shape, new_ids = counter.trimmed(grown, leaves, keeps_limits)
    while True:
        if shape is grown:
            observed = counter.count(shape, leaves)
            predicted = grown
        else:
            observed = counter.count(shape, route(shape, False, _kept(leaves, new_ids)))
            predicted = counter.count(shape, route(shape, True, _kept(grown_leaves, new_ids)))
        # A user's criterion may forbid a side, and then the count loses that split.
        smaller = min(observed, predicted, key=lambda tree: tree.node_count)
        if smaller.node_count == shape.node_count:
            break
        shape = shape.collapsed(_splits_lost(shape, smaller))
        new_ids = None

    return replace(
        shape,
        n_rows=observed.n_rows,
        weight=observed.weight,
        scaled_impurity=observed.scaled_impurity,
        unclipped=observed.unconstrained,
        stored_value=predicted.stored_value,
        lacks_events=predicted.lacks_events,
        cross_fitted_cost=predicted.cost,
        vote_weight=observed.vote_weight,
        kept=predicted.kept,
        n_kept=None if predicted.kept is None else predicted.n_rows,
    )


def _kept(leaves: Ints | None, new_ids: Ints | None) -> Ints | None:
    """Return the rows' leaves by their new ids, with -1 for a leaf that is gone."""
    return None if leaves is None or new_ids is None else new_ids.take(leaves)


class _Counter:
    """Works out the nodes of a tree from the leaves that the rows reach."""

    def __init__(self, grower: Grower) -> None:
        self._grower = grower
        self._rows, self._weights = grower.data.rows_with_weight()

    def count(self, shape: Tree, leaves: Ints) -> Tree:
        """Return a tree of this shape with the rows' statistics."""
        n_rows = shape.rows_by_node(leaves.take(self._rows))
        given = GivenSplits(bare(shape), leaves, n_rows, np.zeros(shape.node_count, np.bool_))
        return self._grower.count(self._rows, self._weights, given)

    def trimmed(self, tree: Tree, leaves: Ints, keeps_limits: bool) -> tuple[Tree, Ints | None]:
        """Return a tree without the branches that too few rows reach, or else the same tree.

        The second result is each node's id in a smaller tree, with -1 for a node that is gone.
        """
        row_leaves = leaves.take(self._rows)
        n_rows = tree.rows_by_node(row_leaves)
        is_small = n_rows == 0
        ends = np.zeros(tree.node_count, np.bool_)  # the splits that become leaves
        if keeps_limits:
            limits = self._grower.settings.counted(len(self._rows))
            weights = tree.sums_by_node(row_leaves, self._weights)
            least_weight, _ = limits.min_weight_and_gain(weights[0], 0, True)
            is_light = (n_rows < limits.min_samples_leaf) | (weights < least_weight)
            is_small |= is_light & ~tree.is_protected[tree.parent]
            ends = (n_rows < limits.min_samples_split) & ~tree.is_protected & (tree.left != LEAF)
        is_small[0] = False
        ends[tree.split_nodes] |= is_small[1::2] & is_small[2::2]
        if not is_small.any() and not ends.any():
            return tree, None
        return without_branches(bare(tree), is_small, ends)


def _splits_lost(shape: Tree, smaller: Tree) -> Flags:
    """Flag the splits of a tree that are leaves in a pruned copy of that tree."""
    is_lost = np.zeros(shape.node_count, np.bool_)
    nodes = [0]  # by node of the copy
    for left_in_copy, node in zip(smaller.left.tolist(), nodes, strict=True):  # `nodes` grows
        left = int(shape.left[node])
        if left_in_copy == LEAF:
            is_lost[node] = left != LEAF
        else:
            nodes += [left, left + 1]
    return is_lost
