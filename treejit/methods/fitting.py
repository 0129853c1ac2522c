"""Fitting one greedy tree to rows that have been read: grow the tree, and then prune it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from treejit._jit import Floats, Indices, Ints, ThreadPool, Threads
from treejit.data import Matrix
from treejit.engine import GivenSplits, Grower, Grown, Progress, Settings, growth_job
from treejit.methods.observed import with_observed_counts
from treejit.methods.origin import origin_of
from treejit.methods.pruning import cost_complexity
from treejit.methods.pruning.cross_validation import prune_by_cross_validation
from treejit.methods.pruning.folds import make_folds
from treejit.methods.recounting import recounted_in_memory
from treejit.model import Model, Tree
from treejit.model.records import SizeStep
from treejit.model.row_reader import TrainingRows

_USUAL_DEPTH = 16  # of a fully grown tree

#: Gives the splits from which a tree on some rows is to start, in place of one leaf.
Start = Callable[[Matrix, Indices, ThreadPool], GivenSplits]


@dataclass(frozen=True)
class TreePlan:
    """An estimator's parameters for growing and pruning one tree, already checked."""

    settings: Settings
    ccp_alpha: float | str = 0.0  # a price for each leaf; or "cv" or "1se"
    cv: Any = 5
    fold_seed: int = 0
    growth_seed: int = 0
    threads: Threads = Threads()  # noqa: RUF009, since a tuple cannot change
    verbose: int | None = None


def fit_tree(rows: TrainingRows, plan: TreePlan, start: Start | None = None) -> Model:
    """Grow a tree on the training rows, prune it as `ccp_alpha` says, and return its model."""
    data = rows.data
    settings = plan.settings
    folds = []
    if isinstance(plan.ccp_alpha, str):
        folds = make_folds(plan.cv, data, rows.groups, plan.fold_seed)
        model = rows.empty_model(origin_of(settings, rows.targets[0]))
        model.leaves.loss.require(f"ccp_alpha={plan.ccp_alpha!r}")
    n_trees = 1 + len(folds)
    # The table's size decides whether to start threads. A single tree can share only part of its
    # work, since the top nodes go to one thread, so its table counts for a quarter. The table of a
    # shallow tree counts for less still.
    n_levels = min(n_trees * (settings.max_depth or _USUAL_DEPTH), _USUAL_DEPTH)
    n_cells = data.matrix.n_rows * len(rows.schema.features) * n_levels // (4 * _USUAL_DEPTH)

    with (
        growth_job(data, settings, n_trees),  # compiles the kernels, if the work is worth that
        plan.threads.pool(n_cells) as pool,
        Progress(plan.verbose, n_trees) as bar,
    ):
        grower = Grower(data.for_growth(), settings, pool, bar)

        def grow(grower: Grower, tree_rows: Indices, weights: Floats | None) -> Grown:
            given = None if start is None else start(grower.data.matrix, tree_rows, pool)
            return grower.grow(tree_rows, weights, plan.growth_seed, pool, given)

        def grow_fold(training_rows: Ints) -> tuple[Tree, Matrix]:
            fold_grower = grower
            if data.cross_fitting is not None:  # the test rows must not go into the levels' scores
                fold_data = data.for_growth(training_rows)
                fold_grower = Grower(
                    fold_data,
                    settings,
                    pool,
                    bar,
                    criterion=grower.criterion,
                    old_store=grower.plan.store,
                )
            grown = grow(fold_grower, *data.rows_with_weight_among(training_rows))
            return grown.tree, fold_grower.data.matrix

        grown = grow(grower, *data.rows_with_weight())
        model = counted_model(rows, grown, grower, pool)
        grown_rows = grown.rows if model.tree is grown.tree else None
        if isinstance(plan.ccp_alpha, str):
            model = prune_by_cross_validation(model, plan.ccp_alpha, folds, grower, grow_fold, pool)
        else:
            model = prune_at_price(model, plan.ccp_alpha, settings)
        # Under `class_weight`, the classes are counted again without it, for the true rates.
        model = model.with_tree(with_observed_counts(model.tree, data, pool, grown_rows))
        return rows.recorded_in(model)


def counted_model(rows: TrainingRows, grown: Grown, grower: Grower, pool: ThreadPool) -> Model:
    """The model of a tree that has just been grown, with its rows counted by their levels."""
    settings = grower.settings
    tree = recounted_in_memory(grown, rows.data, grower, pool, keeps_limits=True)
    model = rows.empty_model(origin_of(settings, rows.targets[0]))
    return with_grown_tree(model, tree, settings)


def with_grown_tree(model: Model, tree: Tree, settings: Settings) -> Model:
    """A model that had no tree, with one that has just been grown."""
    step = SizeStep("grown", tree.n_leaves, settings.size_limits())
    return replace(model, trees=(tree,), origin=model.origin.after(step))


def prune_at_price(model: Model, ccp_alpha: float, settings: Settings) -> Model:
    """A model whose tree has just been grown, after cost-complexity pruning at `ccp_alpha`."""
    if not ccp_alpha:
        return replace(model, ccp_alpha=0.0)
    tree = cost_complexity.at_alpha(model.tree, ccp_alpha)
    origin = model.origin.after(SizeStep("pruned at a price", tree.n_leaves, float(ccp_alpha)))
    origin = replace(origin, sizing=settings.in_words(ccp_alpha))
    return replace(model, trees=(tree,), origin=origin, ccp_alpha=float(ccp_alpha))
