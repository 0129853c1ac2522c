"""Growing one tree, from a dataset's rows to the arrays of a `Tree`.

`Grower.grow` takes three steps. It copies the tree's rows into a `Sample`. It has threads run the
growth loop, each on a subtree of its own (`tasks.py`, `loop.py`). Then it joins those subtrees.
"""

import copy
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Floats, Indices, Record, ThreadPool
from treejit._jit.arrays import times_power_of_two
from treejit.data import Dataset
from treejit.engine.constraints import clipped
from treejit.engine.criteria import Criterion
from treejit.engine.given import GivenSplits
from treejit.engine.progress import Progress
from treejit.engine.ranks import RankStore
from treejit.engine.sample import ScaledSample, by_class
from treejit.engine.settings import GrowthParams, Settings
from treejit.engine.sparse_store import SparseStore
from treejit.engine.splitters.choice import plan_search
from treejit.engine.splitters.rank import centre_thresholds
from treejit.engine.subtree import Subtree, as_part, leaf_classes, new_root, new_subtree
from treejit.engine.tasks import DATA_CHANGED_MESSAGE, SubtreeTask, TreeGrowth
from treejit.engine.workspace import Workspace, new_workspace
from treejit.model import Tree, TreeBuilder
from treejit.model.builder import NodeArrays, TreePart
from treejit.model.leaf_classes import MOST_DENSE_CLASSES

# Sizes at which work is shared out. None may depend on the number of threads, or the tree could.
_CELLS_TO_SHARE = 1_000_000  # rows times features from which threads share one histogram
_CELLS_TO_FORK = 50_000  # rows times features from which a subtree is worth a task
_MAX_FORKS = 32


class Grown(NamedTuple):
    """A grown tree, and what else its growth found."""

    tree: Tree
    #: Returns each split's gain less its category penalty, in the units of `Tree.cost`. Call it
    #: before the same thread grows another tree.
    scores: Callable[[], Floats]
    rows: Indices  # the tree's rows, leaf by leaf from left to right


class Grower:
    """Grows any number of trees on one dataset, whose features are prepared once."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        pool: ThreadPool,
        bar: Progress,
        n_draws: int = 0,
        n_trees: int = 1,
        criterion: Criterion | None = None,
    ) -> None:
        """Prepare the features for about `n_trees` trees, of at most `n_draws` rows if not 0.

        Pass a `criterion` that is already bound to the same rows, to spare making it again.
        """
        self.data = data
        self.settings = settings
        self.bar = bar
        self.criterion = criterion.on(data.matrix) if criterion else settings.make_criterion(data)
        self.max_rows = min(n_draws or data.matrix.n_rows, data.matrix.n_rows)
        self.plan = plan_search(self.criterion, settings, self.max_rows, n_trees, pool)
        # Among many classes, a table of every node by every class would be too large to keep.
        has_many_classes = data.n_classes > MOST_DENSE_CLASSES
        self._keeps_stats = not (self.criterion.is_single_output() and has_many_classes)
        self._value_shape = self.criterion.shape if self._keeps_stats else (1, 0)
        is_sparse = isinstance(self.plan.store, SparseStore)
        self._is_ranked = isinstance(self.plan.store, RankStore)
        has_keys = self._is_ranked or (settings.splitter == "random" and not is_sparse)
        #: Whether a sample's rows lie class by class, as the splitters with `Keys` need.
        self._is_by_class = has_keys and data.n_classes > 0 and self.criterion.is_single_output()
        self._local = threading.local()  # each thread's `space`, `search` and `spare_subtree`

    def with_settings(self, settings: Settings) -> Self:
        """Return a grower with other limits on a node's rows, and the same prepared features."""
        other = copy.copy(self)
        other.settings = settings
        return other

    def for_member(self, seed: int) -> Self:
        """Return the grower for the tree of a forest that has this seed."""
        criterion = self.criterion.for_member(seed)
        if criterion is self.criterion:
            return self
        other = copy.copy(self)
        other.criterion = criterion
        return other

    def grow(
        self,
        rows: Indices,
        weights: Floats | None,
        seed: int,
        pool: ThreadPool,
        given: GivenSplits | None = None,
        draws_gap_sides: bool = False,
    ) -> Grown:
        """Grow a tree on `rows`, which are in rising order and have these positive `weights`.

        With `given` splits, growth starts from their leaves. A split that meets no missing value
        sends those to the heavier child, or with `draws_gap_sides` to a child drawn by weight.
        """
        scaled = self._sample_of(rows, weights)
        params = self._params(scaled, pool, draws_gap_sides)
        root = SubtreeTask(self._start(scaled, params, seed, given, reads_values=True))
        if given is None or root.subtree.progress["n_open"]:
            growth = TreeGrowth(self, scaled.sample, params, pool)
            pool.complete(growth.grow_subtree, root)
        grown = self._join(root, scaled, given, draws_gap_sides)
        self._local.spare_subtree = root.subtree
        return grown

    def count(self, rows: Indices, weights: Floats | None, given: GivenSplits) -> Tree:
        """Return the given tree with the counts, impurities and values that `grow` would give it.

        The splits are not changed, and nothing is grown, so no new tree need be built.
        """
        scaled = self._sample_of(rows, weights)
        subtree = self._start(scaled, self._params(scaled, SERIAL), 0, given, reads_values=False)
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
        return self._finished(tree, scaled, subtree.used_nodes.__getitem__)

    def _sample_of(self, rows: Indices, weights: Floats | None) -> ScaledSample:
        scaled = self.criterion.sample_of(rows, weights)
        if self._is_by_class:
            return replace(scaled, sample=by_class(scaled.sample, self.data.n_classes))
        return scaled

    def _start(
        self,
        scaled: ScaledSample,
        params: GrowthParams,
        seed: int,
        given: GivenSplits | None,
        reads_values: bool,
    ) -> Subtree:
        """Return the subtree from which growth starts: just the root, or the given splits."""
        n_rows = len(scaled.sample.rows)
        if given is None:
            # The last tree's memory is mapped already, and may still be in the processor's cache.
            subtree = vars(self._local).pop("spare_subtree", None) or self._room_for(self.max_rows)
            subtree.start_from(new_root(n_rows, seed))
            return subtree
        subtree = self._room_for(n_rows, given.tree.node_count)
        subtree.start_from(new_root(n_rows, seed))
        space = self.workspace()
        given.carry_out(space, scaled.sample, params, subtree, reads_values)
        self.criterion.raise_fault(space.search)
        return subtree

    def new_subtree(self, root: Record) -> Subtree:
        """Return a subtree that starts from a copy of a node."""
        subtree = self._room_for(int(root["stop"] - root["start"]))
        subtree.start_from(root)
        return subtree

    def _room_for(self, n_rows: int, min_nodes: int = 1) -> Subtree:
        """Return room for a subtree of some rows, and for at least `min_nodes` nodes."""
        depth_limit = min(self.settings.max_depth or 31, 31)
        max_leaves = self.settings.max_leaf_nodes or 2**depth_limit
        return new_subtree(n_rows, self.criterion.width, max_leaves, self._keeps_stats, min_nodes)

    def workspace(self) -> Workspace:
        """Return the calling thread's workspace, cleared of what an earlier subtree left."""
        if not hasattr(self._local, "space"):
            search = self.criterion.new_search(self.max_rows)
            search.node["is_by_class"] = self._is_by_class
            self._local.space = new_workspace(
                self.plan.store, search, self.max_rows, self.plan.list_rows, self.settings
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
            fork_rows = n_rows  # which no child reaches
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
        self,
        root: SubtreeTask,
        scaled: ScaledSample,
        given: GivenSplits | None,
        draws_gap_sides: bool,
    ) -> Grown:
        """Make one tree, in the user's units, of the subtrees that the threads have grown."""
        builder = TreeBuilder(self._value_shape, self._as_part(root.subtree))
        tasks = [(0, root)]  # each with the builder's index for its first node
        for first_index, task in tasks:  # the list grows as forks are found
            for index, fork in task.forks.items():
                fork_index = builder.graft(first_index + index, self._as_part(fork.subtree))
                tasks.append((fork_index, fork))
        node_arrays = [task.subtree.used_nodes for _, task in tasks]
        # `sources` gives each node of the tree its index among the subtrees' nodes, end to end.
        tree, sources = builder.build(
            scaled.impurity_exponent, scaled.target_exponent, scaled.weight_unit, draws_gap_sides
        )

        def by_node(field: str) -> Floats:
            return np.concatenate([nodes[field] for nodes in node_arrays])[sources]

        def scores() -> Floats:
            return by_node("priority") / scaled.weight

        if given:
            tree = given.written_into(tree, sources)
        return Grown(self._finished(tree, scaled, by_node), scores, scaled.sample.rows)

    def _finished(self, tree: Tree, scaled: ScaledSample, by_node: Callable[[str], Floats]) -> Tree:
        """Return a tree with its final values. `by_node` gives a field of the nodes' records."""
        tree = self.criterion.finished(tree, scaled)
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
