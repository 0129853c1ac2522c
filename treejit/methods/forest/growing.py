"""Growing a forest's trees, each on the rows that the sampler draws for it."""

import itertools
import math
import operator
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from treejit._jit import SERIAL, Floats, Ints, ThreadPool
from treejit._jit.threads import wait_until
from treejit.data import Dataset, Table
from treejit.data.messages import count, examples, warn
from treejit.engine import DrawnRows, Grower, Grown, Progress, growth_job
from treejit.methods.forest.draws import NO_DRAWS, choose_sampler, warn_of_small_draws
from treejit.methods.forest.members import member_origins
from treejit.methods.forest.out_of_bag import score_out_of_bag
from treejit.methods.forest.plan import ForestPlan
from treejit.methods.forest.quantiles import keep_targets
from treejit.methods.forest.sizing import (
    FULLY_GROWN,
    N_PILOTS,
    JudgedRows,
    choose_size,
    cut_back,
    rows_to_judge,
)
from treejit.methods.observed import observe_draw, with_observed_counts
from treejit.methods.pruning import cost_complexity
from treejit.model import Model, Tree
from treejit.model.records import ForestRecord
from treejit.model.row_reader import TrainingRows
from treejit.model.sampler import BootstrapSampler, Draw, GroupSampler, Sampler

#: While one thread judges the pilots, the others grow so many more trees fully. The number must not
#: depend on the threads, since sums in a tree that is cut back can round differently.
_GROWN_MEANWHILE = 16

Kept = TypeVar("Kept")


class Member(NamedTuple):
    """A forest's tree that has just been grown."""

    tree: Tree
    draw: Draw
    scores: Callable[[], Floats]  # as in `Grown`: of the tree before any pruning


def fit_forest(rows: TrainingRows, plan: ForestPlan) -> Model:
    """Grow a forest on the training rows, and return its model."""
    return add_trees(empty_forest(rows, plan), rows.data, rows.groups, plan)


def empty_forest(rows: TrainingRows, plan: ForestPlan) -> Model:
    """The model of a forest that has no trees yet."""
    model = rows.empty_model(plan.origin(rows.targets[0]))
    return replace(model, forest=ForestRecord(samplers=()))


def add_trees(model: Model, data: Dataset, groups: Ints | None, plan: ForestPlan) -> Model:
    """Grow the trees that a forest lacks of the plan's number, and return the larger forest."""
    # Out-of-bag results and kept targets, like growth, must not see a row's own y in its scores.
    data = data.for_growth()
    # A tree's seed follows from its number. After `estimators_` is assigned, old trees have other
    # numbers, so without a new seed a new tree could repeat an old one.
    seed = plan.seed + (model.forest.n_assignments << 64)
    tree_numbers = range(len(model.trees), plan.n_trees)
    sampler = choose_sampler(plan, tree_numbers, seed, data, groups)
    check_options(model, data, plan)

    pilot_sampler = None
    n_new = len(tree_numbers)
    if plan.chooses_size and model.leaves.sizing_loss is not None:
        pilot_sampler = choose_sampler(plan.for_pilots(), range(N_PILOTS), seed, data, groups)
        n_new = plan.n_with_pilots
    n_cells = sampler.n_drawn_rows * len(model.schema.features) * max(plan.n_trees, n_new)
    with (
        growth_job(data, plan.settings, n_new),
        plan.threads.pool(n_cells) as pool,
        Progress(plan.verbose, n_new or 1) as bar,
    ):
        grower = Grower(data, plan.settings, pool, bar, sampler.n_drawn_rows, n_new)
        trees: list[Tree] = []
        if pilot_sampler is not None:
            pilots = Pilots(model, plan, grower, pilot_sampler)
            plan, trees = _SizedGrowth(pilots, plan, grower, sampler).run(pool)
            grower = grower.with_settings(plan.settings)
        others = tree_numbers[len(trees) :]
        tree_of = operator.attrgetter("tree")
        trees += grow_trees(grower, sampler, others, plan.ccp_alpha, pool, tree_of)
        return with_new_trees(model, trees, sampler, data, plan, pool)


def with_new_trees(
    model: Model,
    trees: list[Tree],
    sampler: Sampler,
    data: Dataset,
    plan: ForestPlan,
    pool: ThreadPool,
) -> Model:
    """A forest with some more trees, which a sampler's draws of `data` have just given."""
    record = model.forest._replace(out_of_bag=None)
    origin = plan.origin(model.targets[0])
    if model.trees and origin.criterion != model.origin.criterion:
        record = record._replace(member_origins=tuple(member_origins(model)))
    if record.samplers is not None:
        record = record._replace(samplers=(*record.samplers, sampler))

    trees = reviewed(trees, sampler, int(np.count_nonzero(data.relative_weights)), plan)
    if plan.keeps_targets:
        trees = keep_targets(trees, sampler, data, pool)
    model = model.with_trees([*model.trees, *trees], origin).shaped_by(data)
    model = replace(model.profiled_on(data), forest=record)
    if not plan.oob_score:
        return model
    out_of_bag = score_out_of_bag(model, data, plan.oob_score, pool)
    return replace(model, forest=record._replace(out_of_bag=out_of_bag))


def check_options(model: Model, data: Dataset, plan: ForestPlan) -> None:
    """Raise ValueError if the plan asks for a result that the earlier trees cannot give."""
    if plan.oob_score and model.forest.samplers is None:
        raise ValueError(f"oob_score with warm_start needs every tree's draw. {NO_DRAWS}")
    lacks_earlier_targets = any(tree.kept is None for tree in model.trees)
    if plan.keeps_targets and (data.targets.ndim > 1 or lacks_earlier_targets):
        raise ValueError("keep_targets needs one output, and must be set from the first fit on.")


class Pilots:
    """The fully grown trees by which a forest in memory chooses its size."""

    def __init__(self, model: Model, plan: ForestPlan, grower: Grower, sampler: Sampler) -> None:
        self._model = model
        self._plan = plan
        self._grower = grower
        self._sampler = sampler
        self._members: dict[int, Member] = {}  # by number

    @property
    def trees(self) -> list[Tree]:
        """The pilots, once they have all been grown."""
        return [self._members[number].tree for number in range(N_PILOTS)]

    def grow(self, pool: ThreadPool) -> list[Tree]:
        """Grow the pilots, and return them."""
        pool.share(self.grow_batch, _early_batches(range(N_PILOTS), self._grower, pool))
        return self.trees

    def grow_batch(self, tree_numbers: range) -> None:
        """Grow some of the pilots, on this thread."""
        members = grow_members(self._grower, self._sampler, tree_numbers, 0.0, SERIAL)
        self._members.update(zip(tree_numbers, members, strict=True))

    @cached_property
    def _judged_rows(self) -> JudgedRows:
        rows = rows_to_judge(self._model, self._sampler.n_rows)
        is_left_out = np.empty((N_PILOTS, len(rows)), np.bool_)
        for number, member in self._members.items():
            is_left_out[number] = self._sampler.left_out_by(member.draw).take(rows)
        return JudgedRows(self._grower.data.at(rows), is_left_out)

    def best_size(self, pilots: list[Tree]) -> int:
        """Return the size that the pilots choose, given those trees or tops of them."""
        return choose_size(self._model, pilots, self._judged_rows, self._plan.balances_classes)


class _SizedGrowth:
    """The growth of a forest that chooses its size, as one line of batches that the threads share.

    First come the pilots, then a few trees that grow fully, and then those that need the size.
    The thread that finishes the last pilot chooses the size, while the other threads go on.
    """

    def __init__(self, pilots: Pilots, plan: ForestPlan, grower: Grower, sampler: Sampler) -> None:
        self._pilots = pilots
        self._plan = plan
        self._grower = grower
        self._sampler = sampler
        self._size = FULLY_GROWN
        self._size_is_chosen = threading.Event()
        self._cut_pilots: list[Tree] = []  # those that are the forest's own first trees
        self._trees: dict[int, Tree] = {}  # the others, by number

    def run(self, pool: ThreadPool) -> tuple[ForestPlan, list[Tree]]:
        """Return the plan with its size, and the forest's trees.

        If fewer trees need the size than there are threads, those trees are left for `grow_trees`.
        """
        plan = self._plan
        n_full = min(plan.n_trees, N_PILOTS + _GROWN_MEANWHILE) if plan.bootstrap else 0
        meanwhile = range(N_PILOTS, n_full)
        sized = range(n_full, plan.n_trees)
        if len(sized) < pool.n_threads:
            sized = range(0)
        pilot_batches = _early_batches(range(N_PILOTS), self._grower, pool)
        n_pilot_batches_grown = itertools.count(1)

        def grow_pilots(batch: range) -> None:
            self._pilots.grow_batch(batch)
            if next(n_pilot_batches_grown) == len(pilot_batches):
                self._choose_size()

        tasks = [partial(grow_pilots, batch) for batch in pilot_batches]
        for batch in _early_batches(meanwhile, self._grower, pool):
            tasks.append(partial(self._grow, self._grower, batch))
        for batch in batches_of(sized, self._grower, pool.n_threads):
            tasks.append(partial(self._grow_to_size, batch))
        pool.share(operator.call, tasks)

        trees = self._cut_pilots
        trees += [cut_back(self._trees[number], self._size) for number in meanwhile]
        trees += [self._trees[number] for number in sized]
        return plan.with_size(self._size), trees

    def _choose_size(self) -> None:
        pilots = self._pilots.trees
        self._size = self._pilots.best_size(pilots)
        self._size_is_chosen.set()
        self._cut_pilots = first_trees(pilots, self._size, self._plan)

    def _grow_to_size(self, tree_numbers: range) -> None:
        wait_until(self._size_is_chosen)
        settings = self._plan.with_size(self._size).settings
        self._grow(self._grower.with_settings(settings), tree_numbers)

    def _grow(self, grower: Grower, tree_numbers: range) -> None:
        members = grow_members(grower, self._sampler, tree_numbers, 0.0, SERIAL)
        for number, member in zip(tree_numbers, members, strict=True):
            self._trees[number] = member.tree


def _early_batches(tree_numbers: range, grower: Grower, pool: ThreadPool) -> list[range]:
    """Divide some trees that more work will follow into batches, which so need not shrink."""
    size = min(grower.trees_per_batch, math.ceil(N_PILOTS / pool.n_threads))
    return [tree_numbers[start : start + size] for start in range(0, len(tree_numbers), size)]


def first_trees(full_trees: list[Tree], size: int, plan: ForestPlan) -> list[Tree]:
    """The forest's own first trees among some that are fully grown, cut back to their size."""
    if not plan.bootstrap:
        return []
    return [cut_back(tree, size) for tree in full_trees[: plan.n_trees]]


def grow_trees(
    grower: Grower,
    sampler: Sampler,
    tree_numbers: range,
    ccp_alpha: float,
    pool: ThreadPool,
    keep: Callable[[Member], Kept],
) -> list[Kept]:
    """Grow some of a sampler's trees, and return what `keep` takes of each.

    Each tree takes one thread, unless the threads outnumber the trees.
    """
    if len(tree_numbers) >= pool.n_threads:
        forest_pool = pool
        tree_pool = SERIAL
    else:
        forest_pool = SERIAL
        tree_pool = pool
    kept: dict[int, Kept] = {}

    def grow(batch: range) -> None:
        members = grow_members(grower, sampler, batch, ccp_alpha, tree_pool)
        kept.update(zip(batch, map(keep, members), strict=True))

    forest_pool.share(grow, batches_of(tree_numbers, grower, forest_pool.n_threads))
    return [kept[tree_number] for tree_number in tree_numbers]


def batches_of(tree_numbers: range, grower: Grower, n_threads: int) -> list[range]:
    """Divide some trees into batches. The last are small, so that the threads finish together."""
    # A batch of a few small trees takes longer to prepare than to grow.
    least_size = min(grower.trees_per_batch // 2, math.ceil(len(tree_numbers) / n_threads))
    batches = []
    while tree_numbers:
        size = math.ceil(len(tree_numbers) / (2 * n_threads - 1))
        size = min(max(size, least_size), grower.trees_per_batch)
        batches.append(tree_numbers[:size])
        tree_numbers = tree_numbers[size:]
    return batches


def grow_members(
    grower: Grower, sampler: Sampler, tree_numbers: range, ccp_alpha: float, pool: ThreadPool
) -> list[Member]:
    """Grow and prune a batch of trees."""
    data = grower.data
    with grower.turn:
        draws = list(map(sampler.draw, tree_numbers))
        drawn_rows = [DrawnRows(*sampler.sample(draw, data), draw.seed) for draw in draws]
    members = []
    for draw, grown in zip(draws, grower.grow_members(drawn_rows, pool), strict=True):
        tree = _finished(grown, data, sampler, draw, ccp_alpha, pool)
        members.append(Member(tree, draw, grown.scores))
    return members


def _finished(
    grown: Grown, data: Dataset, sampler: Sampler, draw: Draw, ccp_alpha: float, pool: ThreadPool
) -> Tree:
    """A forest's tree after any pruning, and with any class counts that weights have hidden."""
    tree = cost_complexity.at_alpha(grown.tree, ccp_alpha)
    if not isinstance(sampler, BootstrapSampler):
        return with_observed_counts(tree, data, pool, grown.rows)
    if sampler.balances_classes or data.observed_weights is not None:
        return observe_draw(tree, data, grown.rows, *sampler.unbalanced_sample(draw, data))
    return tree


def reviewed(trees: list[Tree], sampler: Sampler, n_rows: int, plan: ForestPlan) -> list[Tree]:
    """A sampler's new trees, after a look at what they drew from the `n_rows` that have weight."""
    if not trees or not isinstance(sampler, BootstrapSampler):
        return trees
    if not isinstance(sampler, GroupSampler):
        warn_of_small_draws(trees, n_rows, sampler.n_draws, plan.max_samples)
    if plan.has_weightless_class:  # which was never drawn, so its observed rates are not known
        return [tree.with_unknown("class_counts") for tree in trees]
    return trees


def check_warm_start(model: Model, table: Table, data: Dataset, n_trees: int, groups: Any) -> None:
    """Raise or warn if a forest cannot grow to `n_trees` on these rows as the user expects."""
    ignored = model.schema.ignored_in(table)
    if ignored:
        warn([
            f"With warm_start, the new trees ignore {count(len(ignored), 'column')} that the first "
            f"fit lacked or found empty: {examples(ignored)}. To use them, fit afresh."
        ])  # fmt: skip
    for sampler in model.forest.samplers or ():
        if isinstance(sampler, GroupSampler) != (groups is not None):
            raise ValueError("With warm_start, give groups in every fit or in none.")
    if n_trees < len(model.trees):
        raise ValueError(f"With warm_start, n_estimators must be at least {len(model.trees):,}.")
    if n_trees == len(model.trees):
        warn(["With warm_start, a fit adds no trees unless n_estimators has been raised."])
    if data.n_classes and data.targets.min() < 0:
        raise ValueError("With warm_start, y may hold only the classes of the first fit.")
