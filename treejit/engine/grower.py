"""Growing one tree, from a dataset's rows to the arrays of a `Tree`.

`Grower.grow` takes three steps. It copies the tree's rows into a `Sample`. It has threads run the
growth loop, each on a subtree of its own (`tasks.py`, `loop.py`). Then it joins those subtrees.

A forest's small trees take those steps in *batches*. Their samples lie end to end, one run of the
loop grows them all, and one builder finishes them, so little Python runs for each tree.
"""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Floats, Indices, Ints, Records, ThreadPool
from treejit._jit.arrays import times_power_of_two
from treejit.data import Dataset
from treejit.engine.constraints import clipped
from treejit.engine.criteria import Criterion
from treejit.engine.given import GivenSplits
from treejit.engine.progress import Progress
from treejit.engine.ranks import RankStore
from treejit.engine.sample import Sample, ScaledSample, by_class, joined
from treejit.engine.settings import GrowthParams, Settings
from treejit.engine.sparse_store import SparseStore
from treejit.engine.splitters.choice import plan_search
from treejit.engine.splitters.rank import centre_thresholds
from treejit.engine.store import FeatureStore
from treejit.engine.subtree import Subtree, as_part, leaf_classes, new_roots, new_subtree
from treejit.engine.tasks import DATA_CHANGED_MESSAGE, SubtreeTask, TreeGrowth
from treejit.engine.workspace import Workspace, new_workspace
from treejit.model import Tree, TreeBuilder
from treejit.model.builder import NodeArrays, TreePart
from treejit.model.leaf_classes import MOST_DENSE_CLASSES

# Sizes at which work is shared out. None may depend on the number of threads, or the tree could.
_CELLS_TO_SHARE = 1_000_000  # rows times features from which threads share one histogram
_CELLS_TO_FORK = 50_000  # rows times features from which a subtree is worth a task
_MAX_FORKS = 32
#: A batch has about this many rows at most, so that its nodes stay in the processor's cache.
_BATCH_ROWS = 32_768
_SMALL_TREE_ROWS = 16_384  # threads take turns to prepare and build trees of up to this many rows


class Grown(NamedTuple):
    """A grown tree, and what else its growth found."""

    tree: Tree
    #: Returns each split's gain less its category penalty, in the units of `Tree.cost`.
    scores: Callable[[], Floats]
    rows: Indices  # the tree's rows, leaf by leaf from left to right


class DrawnRows(NamedTuple):
    """What one tree of a forest grows on."""

    rows: Indices  # in rising order
    weights: Floats | None  # positive
    seed: int


class _Seedling(NamedTuple):
    """A tree that is ready to grow."""

    criterion: Criterion
    scaled: ScaledSample
    seed: int


class Grower:
    """Grows any number of trees on one dataset, whose features are prepared once."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        pool: ThreadPool,
        bar: Progress | None = None,
        n_draws: int = 0,
        n_trees: int = 1,
        criterion: Criterion | None = None,
        old_store: FeatureStore | None = None,
    ) -> None:
        """Prepare the features for about `n_trees` trees, of at most `n_draws` rows if not 0.

        Pass a `criterion` that is already bound to the same rows, to spare making it again. The
        `old_store` of those rows lends the bins of the features that have not changed.
        """
        self.data = data
        self.settings = settings
        self.bar = bar or Progress(0)
        self.criterion = criterion.on(data.matrix) if criterion else settings.make_criterion(data)
        self.max_rows = min(n_draws or data.matrix.n_rows, data.matrix.n_rows)
        self.plan = plan_search(self.criterion, settings, self.max_rows, n_trees, pool, old_store)
        # Among many classes, a table of every node by every class would be too large to keep.
        has_many_classes = data.n_classes > MOST_DENSE_CLASSES
        self._keeps_stats = not (self.criterion.is_single_output() and has_many_classes)
        self._value_shape = self.criterion.shape if self._keeps_stats else (1, 0)
        is_sparse = isinstance(self.plan.store, SparseStore)
        self._is_ranked = isinstance(self.plan.store, RankStore)
        has_keys = self._is_ranked or (settings.splitter == "random" and not is_sparse)
        #: Whether a sample's rows lie class by class, as the splitters with `Keys` need.
        #: The random splitter has no use for that unless the weights are whole numbers.
        self._is_by_class = has_keys and data.n_classes > 0 and self.criterion.is_single_output()
        #: Held while a batch is prepared, and while its trees are built.
        self.turn = pool.turn if self.max_rows <= _SMALL_TREE_ROWS else nullcontext()
        self._local = threading.local()  # each thread's `space`, `search` and `spare_subtree`

    def with_settings(self, settings: Settings) -> Self:
        """Return a grower with other limits on a node's rows, and the same prepared features."""
        other = copy.copy(self)
        other.settings = settings
        return other

    @property
    def trees_per_batch(self) -> int:
        """How many trees are worth giving to one call of `grow_members`."""
        # Other criteria keep state by position, and best-first growth counts a subtree's nodes.
        if self.settings.max_leaf_nodes or not self.criterion.is_single_output():
            return 1
        return max(_BATCH_ROWS // self.max_rows, 1)

    def grow(
        self,
        rows: Indices,
        weights: Floats | None,
        seed: int,
        pool: ThreadPool,
        given: GivenSplits | None = None,
    ) -> Grown:
        """Grow a tree on `rows`, which are in rising order and have these positive `weights`.

        With `given` splits, growth starts from their leaves. A split that meets no missing value
        sends those to the heavier child.
        """
        scaled = self._sample_of(self.criterion, rows, weights)
        seedling = _Seedling(self.criterion, scaled, seed)
        [grown] = self._grow_batch([seedling], self._params(scaled, pool), pool, given)
        return grown

    def grow_members(self, members: Sequence[DrawnRows], pool: ThreadPool) -> list[Grown]:
        """Grow up to `trees_per_batch` trees of a forest. No tree depends on the others.

        A split that meets no missing value sends those to a child that is drawn by weight.
        """
        # Trees can share a run of the loop only if they have the same limits and units.
        batches: dict[Any, dict[int, _Seedling]] = {}
        with self.turn:
            for index, (rows, weights, seed) in enumerate(members):
                criterion = self.criterion.for_member(seed)
                scaled = self._sample_of(criterion, rows, weights)
                params = self._params(scaled, pool, draws_gap_sides=True)
                units = scaled.target_exponent, scaled.weight_unit, len(scaled.sample.weights) > 0
                batches.setdefault((params, units), {})[index] = _Seedling(criterion, scaled, seed)
        grown: dict[int, Grown] = {}
        for (params, _), batch in batches.items():
            results = self._grow_batch(list(batch.values()), params, pool, None)
            grown.update(zip(batch, results, strict=True))
        return [grown[index] for index in range(len(members))]

    def _grow_batch(
        self,
        seedlings: list[_Seedling],
        params: GrowthParams,
        pool: ThreadPool,
        given: GivenSplits | None,
    ) -> list[Grown]:
        """Grow some trees that have the same units; or one tree, from any `given` splits."""
        samples = [seedling.scaled.sample for seedling in seedlings]
        sample = joined(samples)
        starts = list(accumulate((len(own.rows) for own in samples), initial=0))
        roots = new_roots(starts, [seedling.seed for seedling in seedlings])
        if given is None:
            task = SubtreeTask(self._recycled_subtree(roots))
        else:
            task = SubtreeTask(self._given_subtree(roots, sample, params, given, reads_values=True))
        if given is None or task.subtree.progress["n_open"]:
            growth = TreeGrowth(self, sample, params, pool, len(roots))
            pool.complete(growth.grow_subtree, task)

        with self.turn:
            built, node_arrays = self._join(task, seedlings[0].scaled, params.draws_gap_sides)
        self._local.spare_subtree = task.subtree
        priorities = np.concatenate([nodes["priority"] for nodes in node_arrays])
        grown = []
        for i, (tree, sources) in enumerate(built):
            criterion, scaled, _ = seedlings[i]
            own_sample = Sample(*(array[starts[i] : starts[i + 1]] for array in sample))
            scaled = scaled._replace(sample=own_sample)
            by_node = partial(_field_of_nodes, node_arrays, sources)
            if given:
                tree = given.written_into(tree, sources)
            tree = self._finished(tree, criterion, scaled, by_node)
            scores = partial(_scores, priorities, sources, scaled.weight)
            grown.append(Grown(tree, scores, own_sample.rows))
        return grown

    def count(self, rows: Indices, weights: Floats | None, given: GivenSplits) -> Tree:
        """Return the given tree with the counts, impurities and values that `grow` would give it.

        The splits are not changed, and nothing is grown, so no new tree need be built.
        """
        scaled = self._sample_of(self.criterion, rows, weights)
        params = self._params(scaled, SERIAL)
        roots = new_roots([0, len(rows)], [0])
        subtree = self._given_subtree(roots, scaled.sample, params, given, reads_values=False)
        n_nodes = given.tree.node_count
        arrays = NodeArrays.empty(n_nodes, self._value_shape)
        as_part(subtree, self._local.search).write(arrays, np.arange(n_nodes, dtype=np.int64))
        times_power_of_two(arrays.value, scaled.target_exponent)
        tree = replace(
            given.tree,
            n_rows=arrays.n_rows,
            weight=arrays.weight * scaled.weight_unit,
            scaled_impurity=arrays.scaled_impurity,
            impurity_exponent=scaled.impurity_exponent,
            stored_value=arrays.value.reshape(n_nodes, *self._value_shape),
        )
        return self._finished(tree, self.criterion, scaled, subtree.used_nodes.__getitem__)

    def _sample_of(
        self, criterion: Criterion, rows: Indices, weights: Floats | None
    ) -> ScaledSample:
        scaled = criterion.sample_of(rows, weights)
        if self._is_by_class and (self._is_ranked or scaled.is_whole):
            return scaled._replace(sample=by_class(scaled.sample, self.data.n_classes))
        return scaled

    def _given_subtree(
        self,
        roots: Records,
        sample: Sample,
        params: GrowthParams,
        given: GivenSplits,
        reads_values: bool,
    ) -> Subtree:
        """Return a subtree in which the given splits have been carried out."""
        subtree = self.new_subtree(roots, given.tree.node_count)
        space = self.workspace()
        given.carry_out(space, sample, params, subtree, reads_values)
        self.criterion.raise_fault(space.search)
        return subtree

    def _recycled_subtree(self, roots: Records) -> Subtree:
        """Return a subtree that starts from some roots, in this thread's last one if that will do.

        The last subtree's memory is mapped already, and may still be in the processor's cache.
        """
        subtree = vars(self._local).pop("spare_subtree", None)
        if subtree is None or len(subtree.nodes) < len(roots):
            subtree = self._room_for(len(roots), len(roots) * self.max_rows)
        subtree.start_from(roots)
        return subtree

    def new_subtree(self, roots: Records, min_nodes: int = 1) -> Subtree:
        """Return a subtree that starts from the one node in `roots`, with room for `min_nodes`."""
        subtree = self._room_for(1, int(roots[0]["stop"] - roots[0]["start"]), min_nodes)
        subtree.start_from(roots)
        return subtree

    def _room_for(self, n_trees: int, n_rows: int, min_nodes: int = 1) -> Subtree:
        """Return room for some trees that have `n_rows` in all, and for at least `min_nodes`."""
        depth_limit = min(self.settings.max_depth or 31, 31)
        max_leaves = n_trees * (self.settings.max_leaf_nodes or 2**depth_limit)
        min_nodes = max(min_nodes, n_trees)
        return new_subtree(n_rows, self.criterion.width, max_leaves, self._keeps_stats, min_nodes)

    def workspace(self) -> Workspace:
        """Return the calling thread's workspace, cleared of what an earlier subtree left."""
        if not hasattr(self._local, "space"):
            search = self.criterion.new_search(self.max_rows)
            search.node["is_by_class"] = self._is_by_class
            store, small_rows, list_rows = self.plan
            self._local.space = new_workspace(
                store, search, self.max_rows, small_rows, list_rows, self.settings
            )
            self._local.search = search
        space = self._local.space
        space.forget_nodes()
        return space

    def free_workspace(self) -> None:
        """Release the calling thread's workspace.

        A workspace made by the interpreter cannot be used by compiled code.
        """
        vars(self._local).clear()

    def _params(
        self, scaled: ScaledSample, pool: ThreadPool, draws_gap_sides: bool = False
    ) -> GrowthParams:
        """Return the settings in the units of one sample, with the sizes that choose methods."""
        n_rows = len(scaled.sample.rows)
        n_features = len(self.plan.store.columns)
        # Forking can change how histograms round. So with histograms even a lone thread forks,
        # which keeps the tree the same for any number of threads.
        has_histograms = len(self.plan.store.bins.by_row) > 0
        is_best_first = bool(self.settings.max_leaf_nodes)
        if is_best_first or (pool.n_threads == 1 and not has_histograms):
            fork_rows = self.max_rows  # which no child reaches
        else:
            fork_rows = max(n_rows // _MAX_FORKS, _CELLS_TO_FORK // n_features, 64)
        minimums = self.settings.min_weight_and_gain_in(scaled)
        return self.settings.params(self.criterion, n_rows, minimums)._replace(
            draws_gap_sides=draws_gap_sides,
            has_whole_weights=scaled.is_whole,
            small_rows=self.plan.small_rows,
            shared_rows=_CELLS_TO_SHARE // n_features,
            fork_rows=fork_rows,
        )

    def _join(
        self, root: SubtreeTask, units: ScaledSample, draws_gap_sides: bool
    ) -> tuple[list[tuple[Tree, Ints]], list[Records]]:
        """Make trees, in the user's units, of the subtrees that the threads have grown.

        Also returns the subtrees' nodes. Each tree comes with the index of each of its nodes among
        those, end to end.
        """
        n_trees = int(root.subtree.progress["n_roots"])
        builder = TreeBuilder(self._value_shape, self._as_part(root.subtree), n_trees)
        tasks = [(0, root)]  # each with the builder's index for its first node
        for first_index, task in tasks:  # the list grows as forks are found
            for index, fork in task.forks.items():
                fork_index = builder.graft(first_index + index, self._as_part(fork.subtree))
                tasks.append((fork_index, fork))
        built = builder.build(
            units.impurity_exponent, units.target_exponent, units.weight_unit, draws_gap_sides
        )
        return built, [task.subtree.used_nodes for _, task in tasks]

    def _finished(
        self,
        tree: Tree,
        criterion: Criterion,
        scaled: ScaledSample,
        by_node: Callable[[str], Floats],
    ) -> Tree:
        """Return a tree with its final values. `by_node` gives a field of the nodes' records."""
        tree = criterion.finished(tree, scaled)
        if self.settings.monotonic:
            lows = np.ldexp(by_node("low"), scaled.target_exponent)
            highs = np.ldexp(by_node("high"), scaled.target_exponent)
            tree = clipped(tree, lows, highs)
        if not self._keeps_stats:
            classes = leaf_classes(tree, scaled.sample, self.data.n_classes)
            tree = replace(tree, stored_value=classes)
        return tree

    def _as_part(self, subtree: Subtree) -> TreePart:
        """Return a grown subtree as the builder takes it, with any ranks turned into thresholds."""
        if self._is_ranked:
            is_table_intact = centre_thresholds(self.plan.store.columns, subtree.used_nodes)
            if not is_table_intact:
                raise RuntimeError(DATA_CHANGED_MESSAGE)
        if not hasattr(self._local, "search"):
            self._local.search = self.criterion.new_search(0)
        return as_part(subtree, self._local.search)


def _field_of_nodes(node_arrays: list[Records], sources: Ints, field: str) -> Floats:
    """Return a field of the records from which a tree's nodes were built."""
    return np.concatenate([nodes[field] for nodes in node_arrays])[sources]


def _scores(priorities: Floats, sources: Ints, weight: float) -> Floats:
    """Return the scores that `Grown` describes, for a tree whose sample has this weight."""
    return priorities.take(sources) / weight
