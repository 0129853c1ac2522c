"""Counting rows through given splits, and growing under them."""

from dataclasses import replace

import numpy as np

from treejit._jit import SERIAL, Flags, Floats, Indices, ThreadPool
from treejit.data import Dataset
from treejit.data.messages import count, warn
from treejit.engine import Grower, Grown, Progress, Settings, growth_job
from treejit.methods.editing.structure import given_splits
from treejit.methods.observed import observe
from treejit.methods.pruning.cross_validation import Fold, grow_and_prune
from treejit.model import Output, Tree

_GIVEN = -1  # in `by_hand`, for as long as the new splits are being pruned


def refit(
    tree: Tree, data: Dataset, settings: Settings, pool: ThreadPool, warns: bool = True
) -> Tree:
    """The same splits, with the counts and values of these rows."""
    rows, weights = data.sample()
    given = given_splits(tree, np.zeros(tree.node_count, bool), data.matrix, rows, pool, warns)
    with growth_job(data, replace(settings, max_depth=1)):
        grower = Grower(data, settings, SERIAL, Progress(0), n_trees=0)
        grown = grower.grow(rows, weights, 0, SERIAL, given)
        if warns and (n_lost := given.tree.n_leaves - grown.tree.n_leaves):
            warn([
                f"The tree loses {count(n_lost, 'split')}: on these rows the criterion forbids a "
                "side, whose cost is infinite. Node ids have changed."
            ])  # fmt: skip
        return observe(grown.tree, data, pool, grown.rows)


def grow_under(
    tree: Tree,
    may_grow: Flags,
    grower: Grower,
    output: Output,
    alpha: float | str,
    folds: list[Fold],
    seed: int,
    pool: ThreadPool,
) -> Tree:
    """The tree grown at some of its leaves. `alpha` prunes only the new splits."""
    marks = np.zeros(tree.node_count, np.int8) if tree.by_hand is None else tree.by_hand.copy()
    marks[tree.split_nodes[marks[tree.split_nodes] == 0]] = _GIVEN
    tree = replace(tree, by_hand=marks)
    n_rows = len(grower.data.sample()[0])

    def grow(rows: Indices, weights: Floats | None) -> Grown:
        given = given_splits(
            tree, may_grow, grower.data.matrix, rows, pool, warns=len(rows) == n_rows
        )
        return grower.grow(rows, weights, seed, pool, given)

    grown, _ = grow_and_prune(grower, grow, output, alpha, folds, pool)
    marks = marks[:0] if grown.by_hand is None else np.maximum(grown.by_hand, 0)
    return replace(grown, by_hand=marks if marks.any() else None)
