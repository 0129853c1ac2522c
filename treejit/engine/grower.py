"""Growing a tree: running the growth kernel on threads, one subtree to a task."""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import NONE, CompileCost, Floats, Indices, Record, ThreadPool, check_cancelled
from treejit.data import Dataset
from treejit.engine.constraints import clipped
from treejit.engine.criteria import Criterion
from treejit.engine.given import GivenSplits
from treejit.engine.histograms import fill_histogram
from treejit.engine.loop import DATA_CHANGED, DONE, FORKED, NEEDS_FILL, NEEDS_ROOM, PAUSED, grow
from treejit.engine.progress import Progress
from treejit.engine.ranks import RankStore
from treejit.engine.sample import Sample, ScaledSample, by_class, part_of
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams, Settings
from treejit.engine.slots import SCRATCH_SLOT, free_all, release_slot
from treejit.engine.splitters.choice import plan_search
from treejit.engine.splitters.rank import centre_thresholds
from treejit.engine.splitters.subset import MAX_ENUMERATED_LEVELS
from treejit.engine.subtree import Subtree, as_part, enlarged, leaf_classes, new_root, new_subtree
from treejit.engine.workspace import Workspace, new_workspace
from treejit.model import Tree, TreeBuilder
from treejit.model.builder import TreePart
from treejit.model.leaf_classes import MOST_DENSE_CLASSES

# Sizes at which work is shared out. None may depend on the number of threads, or the tree could.
_CELLS_TO_SHARE = 1_000_000
_CELLS_TO_FORK = 50_000
_MAX_FORKS = 32
_CHANGED = "X changed while the tree was growing. Do not edit it during a fit, or pass X.copy()."
_GROWTH = CompileCost("the growth of trees", compile_seconds=12.0, step_seconds=1.5e-5)


def growth_job(data: Dataset, settings: Settings, n_trees: int = 1) -> AbstractContextManager[None]:
    """The job of growing some trees. A step is one value at one level."""
    n_rows = data.matrix.n_rows
    n_features = settings.n_drawn(len(data.matrix.columns))
    most_levels = settings.max_depth or settings.max_leaf_nodes or n_rows
    # Numbers give a leaf for each row. Many classes do too, and may give a chain.
    n_levels = min(most_levels, math.log2(n_rows + 1) + data.n_classes**2 / n_rows / 4)
    effort = data.outputs.shape[1] * (1.0 + data.n_classes / 16 if data.n_classes else 2.5)
    n_steps = n_rows * (n_features + 1) * n_levels + _subset_steps(data, settings, n_levels)
    return _GROWTH.job(n_trees * n_steps * effort)


def _subset_steps(data: Dataset, settings: Settings, depth: float) -> float:
    """The steps of trying subsets of levels, where no one ordering is sure to hold the best."""
    sizes = data.matrix.columns["n_levels"]
    is_by_row = settings.criterion == "absolute_error"  # which moves a level one row at a time
    is_limited = settings.min_samples_leaf != 1 or settings.min_weight_fraction_leaf > 0.0
    is_ordered = data.n_classes <= 2 and data.targets.ndim == 1 and not (is_by_row or is_limited)
    if is_ordered or settings.splitter == "random" or not sizes.any():
        return 0.0
    n_drawn = settings.n_drawn(len(sizes)) / len(sizes)
    sizes = np.minimum(sizes[sizes > 0], MAX_ENUMERATED_LEVELS)
    n_rows = data.matrix.n_rows
    # Of the nodes that are large enough to hold all the levels: their number, or a level's rows.
    per_subset = n_rows / sizes * depth if is_by_row else np.minimum(n_rows / sizes, 2.0**depth)
    return n_drawn * float(2.0 ** (sizes - 1) @ per_subset)


@dataclass(eq=False)
class _Task:
    """A subtree that one thread grows, and the tasks that took over some of its nodes."""

    subtree: Subtree
    histogram: tuple[Record, Floats] | None = None  # its root's slot and bins, until it starts
    forks: dict[int, "_Task"] = field(default_factory=dict)


class Grown(NamedTuple):
    """A tree, and what else its growth found."""

    tree: Tree
    #: Gives each split's gain less its category penalty, in the units of `Tree.cost`.
    scores: Callable[[], Floats]
    rows: Indices  # leaf by leaf, from left to right


class Grower:
    """Grows trees on a dataset, whose features it prepares once."""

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
        """It is to search about `n_trees`, of at most `n_draws` rows if that is given.

        A `criterion` that is already bound to the same rows is used, and not made again.
        """
        self.data = data
        self.settings = settings
        self.bar = bar
        self.criterion = criterion.on(data.matrix) if criterion else settings.make_criterion(data)
        self.max_rows = min(n_draws or data.matrix.n_rows, data.matrix.n_rows)
        self.plan = plan_search(self.criterion, settings, self.max_rows, n_trees, pool)
        is_one_output = self.criterion.search_type is Search
        self._keeps_stats = not (is_one_output and data.n_classes > MOST_DENSE_CLASSES)
        self._is_ranked = isinstance(self.plan.store, RankStore)
        self._local = threading.local()

    def grow(
        self,
        rows: Indices,
        weights: Floats | None,
        seed: int,
        pool: ThreadPool,
        given: GivenSplits | None = None,
    ) -> Grown:
        """Grow a tree on `rows`, which are in order and have these positive `weights`.

        With `given` splits, it starts from those.
        """
        scaled = self.criterion.sample_of(rows, weights)
        if self.data.n_classes and self._is_ranked:  # see `rank_classes.py`
            scaled = replace(scaled, sample=by_class(scaled.sample, self.data.n_classes))
        root = self.new_task(new_root(len(rows), seed), given.tree.node_count if given else 1)
        job = _Job(self, scaled.sample, self._params(scaled, pool), pool)
        if given is not None:
            given.carry_out(space := self.workspace(), job.sample, job.params, root.subtree)
            self.criterion.raise_fault(space.search)
        if given is None or root.subtree.progress["n_open"]:
            pool.complete(job.grow_subtree, root)
        return self._join(root, scaled, given)

    def new_task(self, root: Record, least_nodes: int = 1) -> _Task:
        """To grow the subtree of a node."""
        most_leaves = self.settings.max_leaf_nodes or 2 ** min(self.settings.max_depth or 31, 31)
        sizes = self.criterion.width, most_leaves, self._keeps_stats, least_nodes
        return _Task(new_subtree(root, *sizes))

    def _join(self, root: _Task, scaled: ScaledSample, given: GivenSplits | None) -> Grown:
        """One tree from the subtrees that the threads have grown."""
        shape = self.criterion.shape if self._keeps_stats else (1, 0)
        builder = TreeBuilder(shape, self._as_part(root))
        tasks = [(0, root)]
        for start, task in tasks:
            for index, fork in task.forks.items():
                tasks.append((builder.graft(start + index, self._as_part(fork)), fork))
        units = scaled.impurity_exponent, scaled.target_exponent, scaled.weight_unit
        tree, sources = builder.build(*units)
        tree = given.written_into(tree, sources) if given else tree
        parts = [task.subtree.nodes[: task.subtree.progress["n_nodes"]] for _, task in tasks]

        def by_node(name: str) -> Floats:
            return np.concatenate([nodes[name] for nodes in parts])[sources]

        tree = self.criterion.finished(tree)
        if self.settings.monotonic:
            ranges = (np.ldexp(by_node(end), scaled.target_exponent) for end in ("low", "high"))
            tree = clipped(tree, *ranges)
        if not self._keeps_stats:
            tree = replace(
                tree, stored_value=leaf_classes(tree, scaled.sample, self.data.n_classes)
            )
        return Grown(tree, lambda: by_node("priority") / scaled.weight, scaled.sample.rows)

    def _as_part(self, task: _Task) -> TreePart:
        nodes = task.subtree.nodes[: task.subtree.progress["n_nodes"]]
        if self._is_ranked and not centre_thresholds(self.plan.store.columns, nodes):
            raise RuntimeError(_CHANGED)
        if not hasattr(self._local, "search"):
            self._local.search = self.criterion.new_search(0)
        return as_part(task.subtree, self._local.search)

    def workspace(self) -> Workspace:
        """The calling thread's workspace, with every histogram slot free."""
        if not hasattr(self._local, "space"):
            search = self.criterion.new_search(self.max_rows)
            plan = self.plan
            sizes = self.max_rows, plan.list_rows
            self._local.space = new_workspace(plan.store, search, *sizes, self.settings)
            self._local.search = search
        free_all(self._local.space.slots)
        if self._is_ranked:
            self._local.space.keys.constant_in[:] = 0
        return self._local.space

    def free_workspace(self) -> None:
        """Give back the calling thread's. One that an interpreted job made serves no other job."""
        vars(self._local).clear()

    def _params(self, scaled: ScaledSample, pool: ThreadPool) -> GrowthParams:
        n_rows = len(scaled.sample.rows)
        n_features = len(self.plan.store.columns)
        settings = self.settings
        least = self.settings.min_weight_and_gain_in(scaled)
        fork_rows = max(n_rows // _MAX_FORKS, _CELLS_TO_FORK // n_features, 64)
        # Only a histogram's rounding could tell whether a subtree was forked.
        is_alone = pool.n_threads == 1 and not len(self.plan.store.bins.by_row)
        return settings.params(self.criterion, n_rows, least)._replace(
            has_whole_weights=scaled.is_whole,
            small_rows=self.plan.small_rows,
            shared_rows=_CELLS_TO_SHARE // n_features,
            fork_rows=n_rows if settings.max_leaf_nodes or is_alone else fork_rows,
        )


@dataclass
class _Job:
    """One tree's growth."""

    grower: Grower
    sample: Sample
    params: GrowthParams
    pool: ThreadPool
    #: The tasks begun or waiting for a thread, and the share of the work that each has left.
    busy: dict[_Task, float] = field(default_factory=dict)

    def grow_subtree(self, task: _Task, add: Callable[[_Task], None]) -> None:
        """Run the kernel on one subtree, doing what it asks for, until that is complete."""
        space = self.grower.workspace()
        self.busy.setdefault(task, 1.0)
        if task.histogram is not None:
            slot = task.subtree.nodes[0]["slot"] = len(space.slots) - 1
            space.slots[slot], space.histograms[slot] = task.histogram
            space.slots[slot - 1]["next_free"] = SCRATCH_SLOT
            task.histogram = None
        status = PAUSED
        while status != DONE:
            check_cancelled()
            subtree = task.subtree
            status = grow(space, self.sample, self.params, subtree)
            self.grower.criterion.raise_fault(space.search)
            if status == DATA_CHANGED:
                raise RuntimeError(_CHANGED)
            if status == NEEDS_ROOM:
                task.subtree = enlarged(subtree, len(space.levels.codes))
            elif status == NEEDS_FILL:
                self._fill(subtree.nodes[subtree.progress["unfilled"]], space)
            elif status == FORKED:
                add(self._fork(task, space))
            elif status == PAUSED and self.grower.bar.is_wanted:
                self._report(task, self._work_left(subtree))
        self._report(task, None)

    def _report(self, task: _Task, work_left: float | None) -> None:
        """Advance the progress bar, given a task's work left, or None if it is complete."""
        before = self.busy.pop(task) if work_left is None else self.busy[task]
        if work_left is not None:
            self.busy[task] = work_left
        self.grower.bar.advance(before - (work_left or 0.0))

    def _fill(self, node: Record, space: Workspace) -> None:
        """Fill a large node's histogram, sharing its features with the idle threads."""
        bins = space.store.bins
        slot = node["slot"]
        n_classes = self.params.n_classes
        part = part_of(self.sample, node)
        centre = space.slots[slot]["centre"]
        histogram = space.histograms[slot]
        n_features = len(bins.by_feature)
        n_idle = max(self.pool.n_threads - len(self.busy), 0)
        fill = partial(fill_histogram, bins, part, centre, n_classes)
        step = -(-n_features // (n_idle + 1))
        self.pool.share_range(lambda start, stop: fill(start, stop, histogram), n_features, step)

    def _fork(self, task: _Task, space: Workspace) -> _Task:
        """Make a task of the node that the kernel has set aside, and move its histogram there."""
        index = int(task.subtree.progress["fork"])
        node = task.subtree.nodes[index]
        task.subtree.progress["fork"] = NONE
        fork = task.forks[index] = self.grower.new_task(node)
        if (slot := node["slot"]) != NONE:
            fork.histogram = space.slots[slot].copy(), space.histograms[slot].copy()
            release_slot(space.slots, node)
        self.busy[fork] = self._work_below(int(node["stop"] - node["start"]), int(node["depth"]))
        self.busy[task] -= self.busy[fork]
        return fork

    def _work_left(self, subtree: Subtree) -> float:
        nodes = subtree.nodes[subtree.frontier[: subtree.progress["n_open"]]]
        params = self.params
        left = self._work_below(nodes["stop"] - nodes["start"], nodes["depth"])
        if params.max_leaves == NONE:
            return left
        return left * (1.0 - subtree.progress["n_nodes"] / (2 * params.max_leaves))

    def _work_below(self, n_rows: Any, depth: Any) -> float:
        """The share of the tree's work that lies below some nodes, if splits are even."""
        n_all = len(self.sample.rows)
        max_depth = self.params.max_depth
        work = n_rows * np.minimum(max_depth - depth, np.log2(n_rows + 1))
        return float(work.sum()) / (n_all * min(max_depth, math.log2(n_all + 1)))
