"""Counting rows through given splits, and growing under those splits."""

from dataclasses import replace

import numpy as np

from treejit._jit import SERIAL, Flags, Indices, ThreadPool
from treejit.data import Dataset, Matrix
from treejit.data.messages import count, warn
from treejit.engine import GivenSplits, Grower, Settings, growth_job
from treejit.methods.editing.structure import given_splits
from treejit.methods.fitting import TreePlan, fit_tree
from treejit.methods.observed import with_observed_counts
from treejit.methods.recounting import recounted_in_memory
from treejit.model import Tree
from treejit.model.row_reader import TrainingRows

#: A mark in `by_hand` that protects the given splits while the new ones are being pruned.
_GIVEN = -1


def refit(
    tree: Tree,
    data: Dataset,
    settings: Settings,
    pool: ThreadPool,
    warns: bool = True,
    keeps_limits: bool = False,
) -> Tree:
    """A tree's splits, with the counts and values of some rows.

    `keeps_limits` is as in `recounted`.
    """
    rows, weights = data.rows_with_weight()
    growth_data = data.for_growth()
    may_grow = np.zeros(tree.node_count, bool)
    given = given_splits(tree, may_grow, growth_data.matrix, rows, pool, warns)
    with growth_job(data, replace(settings, max_depth=1)):
        grower = Grower(growth_data, settings, SERIAL, n_trees=0)
        grown = grower.grow(rows, weights, 0, SERIAL, given)
        n_lost = given.tree.n_leaves - grown.tree.n_leaves
        if warns and n_lost:
            warn([
                f"The tree loses {count(n_lost, 'split')}: on these rows the criterion forbids a "
                "side, whose cost is infinite. Node ids have changed."
            ])  # fmt: skip
        tree = recounted_in_memory(grown, data, grower, pool, keeps_limits)
        n_emptied = grown.tree.n_leaves - tree.n_leaves
        if warns and n_emptied:
            warn([
                f"The tree loses {count(n_emptied, 'split')}, since no row meets the rule of one "
                "side. Node ids have changed."
            ])  # fmt: skip
        return with_observed_counts(tree, data, pool, grown.rows if tree is grown.tree else None)


def grow_under(tree: Tree, may_grow: Flags, rows: TrainingRows, plan: TreePlan) -> Tree:
    """A tree, grown at some of its leaves. The plan's `ccp_alpha` prunes only the new splits."""
    marks = np.zeros(tree.node_count, np.int8) if tree.by_hand is None else tree.by_hand.copy()
    is_automatic = marks[tree.split_nodes] == 0
    marks[tree.split_nodes[is_automatic]] = _GIVEN
    marked = replace(tree, by_hand=marks)
    n_rows = len(rows.data.rows_with_weight()[0])

    def start(matrix: Matrix, tree_rows: Indices, pool: ThreadPool) -> GivenSplits:
        is_whole_table = len(tree_rows) == n_rows  # and not one fold of it
        return given_splits(marked, may_grow, matrix, tree_rows, pool, is_whole_table)

    grown = fit_tree(rows, plan, start).tree
    if grown.by_hand is None or not (grown.by_hand > 0).any():
        return replace(grown, by_hand=None)
    return replace(grown, by_hand=np.maximum(grown.by_hand, 0))
