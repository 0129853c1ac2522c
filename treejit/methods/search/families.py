"""Growing a family's largest tree or forest, from which each of its settings is cut."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, ThreadPool
from treejit.data import Dataset
from treejit.engine import Grower, Progress, growth_job
from treejit.methods.fitting import TreePlan, counted_model, fit_tree, prune_at_price
from treejit.methods.forest.draws import choose_sampler
from treejit.methods.forest.growing import (
    Member,
    Pilots,
    check_options,
    empty_forest,
    fit_forest,
    grow_trees,
    reviewed,
    with_new_trees,
)
from treejit.methods.forest.plan import ForestPlan
from treejit.methods.forest.sizing import N_PILOTS
from treejit.methods.observed import with_observed_counts
from treejit.methods.origin import origin_of
from treejit.methods.recounting import needs_recount
from treejit.methods.search.cuts import Cut, Cutter, loosest
from treejit.model import Model, Tree
from treejit.model.leaf_classes import MOST_DENSE_CLASSES
from treejit.model.row_reader import TrainingRows
from treejit.model.sampler import Sampler


class Setting(NamedTuple):
    """One setting of a family."""

    place: int  # among the plans that the family was grown for
    cut: Cut
    n_trees: int
    model: Callable[[], Model]  # makes the model that a fit with this setting gives


class Family(NamedTuple):
    """Some large trees, and the settings whose trees are tops of them."""

    largest: Model  # which has only what a prediction needs
    scores: Sequence[Floats | None]  # by tree: its `Grown.scores`, if some cut limits the leaves
    settings: list[Setting]


def _alone(place: int, model: Model) -> Family:
    """Return the family of one setting, whose model has been made already."""
    n_trees = len(model.trees)
    return Family(model, [None] * n_trees, [Setting(place, Cut(), n_trees, lambda: model)])


def _has_exact_tops(data: Dataset, balances_classes: bool = False) -> bool:
    """Whether a node that becomes a leaf has, to the bit, the value that growth would give it.

    Among many classes only the leaves hold weights, and their sum can round in another way.
    """
    is_unweighted = data.weights is None and not balances_classes
    return is_unweighted or data.n_classes <= MOST_DENSE_CLASSES


def tree_families(
    rows: TrainingRows, plans: list[TreePlan], pool: ThreadPool, bar: Progress
) -> Iterator[Family]:
    """Yield families that hold each of some plans, which differ only in parameters that nest.

    The bar advances by one for each plan.
    """
    data = rows.data
    nesting = {}
    for place, plan in enumerate(plans):
        if isinstance(plan.ccp_alpha, str) or not _has_exact_tops(data):
            yield _alone(place, fit_tree(rows, replace(plan, verbose=0)))
            bar.advance(1.0)
        else:
            nesting[place] = plan
    if not nesting:
        return

    settings = loosest([plan.settings for plan in nesting.values()])
    seed = next(iter(nesting.values())).growth_seed
    with growth_job(data, settings):
        grower = Grower(data.for_growth(), settings, pool, bar.part(len(nesting), 1))
        grown = grower.grow(*data.rows_with_weight(), seed, pool)
    scores = grown.scores()
    cutter = Cutter(grown.tree, scores)

    def model_of(plan: TreePlan) -> Model:
        top = grown._replace(tree=cutter.top(Cut.of(plan.settings)))
        with growth_job(data, settings):
            model = counted_model(rows, top, grower.with_settings(plan.settings), pool)
        model = prune_at_price(model, float(plan.ccp_alpha), plan.settings)
        return model.with_tree(with_observed_counts(model.tree, data, pool))

    def recorded_model_of(plan: TreePlan) -> Model:
        return rows.recorded_in(model_of(plan))

    if needs_recount(grown.tree, rows.schema):  # which changes each top in a way of its own
        for place, plan in nesting.items():
            model = model_of(plan)
            setting = Setting(place, Cut(), 1, partial(rows.recorded_in, model))
            yield Family(model, [None], [setting])
        return
    members = []
    for place, plan in nesting.items():
        cut = Cut.of(plan.settings, float(plan.ccp_alpha))
        members.append(Setting(place, cut, 1, partial(recorded_model_of, plan)))
    largest = rows.empty_model(origin_of(settings, rows.targets[0]))
    tree = with_observed_counts(grown.tree, data, pool, grown.rows)
    yield Family(largest.with_tree(tree), [scores], members)


def forest_families(
    rows: TrainingRows, plans: list[ForestPlan], pool: ThreadPool, bar: Progress
) -> Iterator[Family]:
    """Do for the plans of forests what `tree_families` does for those of trees."""
    if not _has_exact_tops(rows.data, plans[0].balances_classes):
        for place, plan in enumerate(plans):
            yield _alone(place, fit_forest(rows, replace(plan, verbose=0)))
            bar.advance(1.0)
        return
    yield _ForestFamily(rows, plans, pool).grown(bar)


class _ForestFamily:
    """The growth of the largest forest among some plans."""

    def __init__(self, rows: TrainingRows, plans: list[ForestPlan], pool: ThreadPool) -> None:
        self._rows = rows
        self._data = rows.data.for_growth()
        self._pool = pool
        self._plans = plans
        self._first = plans[0]  # whose seed serves all
        self._empty = empty_forest(rows, self._first)
        self._tree_numbers = range(max(plan.n_trees for plan in plans))
        self._sampler = self._sampler_for(self._first, self._tree_numbers)
        self._limits_leaves = any(plan.settings.max_leaf_nodes for plan in plans)

    def _sampler_for(self, plan: ForestPlan, tree_numbers: range) -> Sampler:
        return choose_sampler(plan, tree_numbers, self._first.seed, self._data, self._rows.groups)

    def grown(self, bar: Progress) -> Family:
        """Choose any sizes, grow the trees, and return the family."""
        check_options(self._empty, self._data, self._first)
        settings = loosest([plan.settings for plan in self._plans])
        n_trees = len(self._tree_numbers)
        with growth_job(self._data, settings, n_trees):
            n_rows = self._sampler.n_drawn_rows
            own_bar = bar.part(len(self._plans), n_trees)
            grower = Grower(self._data, settings, self._pool, own_bar, n_rows, n_trees)
            plans, first_trees = self._choose_sizes(grower)
            grower = grower.with_settings(loosest([plan.settings for plan in plans]))
            others = self._tree_numbers[len(first_trees) :]
            grown: list[tuple[Tree, Floats | None]] = [(tree, None) for tree in first_trees]
            grown += grow_trees(grower, self._sampler, others, 0.0, self._pool, self._with_scores)

        members = []
        for place, plan in enumerate(plans):
            cut = Cut.of(plan.settings, plan.ccp_alpha)
            members.append(Setting(place, cut, plan.n_trees, partial(self._model_of, plan, grown)))
        n_weighted = int(np.count_nonzero(self._data.relative_weights))
        trees = reviewed([tree for tree, _ in grown], self._sampler, n_weighted, self._first)
        largest = self._empty.with_trees(trees, self._empty.origin)
        return Family(largest, [scores for _, scores in grown], members)

    def _with_scores(self, member: Member) -> tuple[Tree, Floats | None]:
        return member.tree, member.scores() if self._limits_leaves else None

    def _choose_sizes(self, grower: Grower) -> tuple[list[ForestPlan], list[Tree]]:
        """Return the plans with their sizes, and any pilots that can be the forest's first trees.

        The grower has the loosest settings, so its pilots have each plan's own pilots as tops.
        """
        depths = {plan.settings.max_depth for plan in self._plans if plan.chooses_size}
        if not depths or self._empty.leaves.sizing_loss is None:
            return self._plans, []
        sampler = self._sampler_for(self._first.for_pilots(), range(N_PILOTS))
        pilots = Pilots(self._empty, self._first, grower, sampler)
        trees = pilots.grow(self._pool)
        sizes = {}
        for depth in depths:
            tops = [Cutter(tree, None).top(Cut(max_depth=depth)) for tree in trees]
            sizes[depth] = pilots.best_size(tops)
        plans = [
            plan.with_size(sizes[plan.settings.max_depth]) if plan.chooses_size else plan
            for plan in self._plans
        ]
        are_members = self._first.bootstrap and not self._limits_leaves
        return plans, trees[: len(self._tree_numbers)] if are_members else []

    def _model_of(self, plan: ForestPlan, grown: list[tuple[Tree, Floats | None]]) -> Model:
        """Return the forest that a fit with one of the plans gives."""
        cut = Cut.of(plan.settings, plan.ccp_alpha)
        trees = [Cutter(tree, scores).top(cut) for tree, scores in grown[: plan.n_trees]]
        sampler = replace(self._sampler, tree_numbers=range(plan.n_trees))
        return with_new_trees(self._empty, trees, sampler, self._data, plan, self._pool)
