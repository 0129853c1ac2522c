"""Running the growth loop on threads, one subtree to a task.

The compiled loop (`loop.py`) returns whenever it needs Python: for more memory, for other threads
to share a large histogram, or to *fork*, which is to hand a large node over to a new task.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from treejit._jit import NONE, Floats, Record, Records, ThreadPool, check_cancelled
from treejit.engine.criteria import Criterion
from treejit.engine.histograms import fill_histogram
from treejit.engine.loop import DATA_CHANGED, DONE, FORKED, NEEDS_FILL, NEEDS_ROOM, PAUSED, grow
from treejit.engine.progress import Progress
from treejit.engine.sample import Sample, sample_at
from treejit.engine.settings import GrowthParams
from treejit.engine.slots import SCRATCH_SLOT, release_slot
from treejit.engine.subtree import Subtree, enlarged
from treejit.engine.workspace import Workspace

DATA_CHANGED_MESSAGE = (
    "X changed while the tree was growing. Do not edit it during a fit, or pass X.copy()."
)


class _GrowerInterface(Protocol):
    """What the tasks need of their `Grower`."""

    criterion: Criterion
    bar: Progress

    def workspace(self) -> Workspace: ...

    def new_subtree(self, roots: Records) -> Subtree: ...


@dataclass(eq=False)
class SubtreeTask:
    """A subtree that one thread grows, and the tasks that took over some of its nodes."""

    subtree: Subtree
    #: The slot record and the histogram that the root brings along, until the task starts.
    histogram: tuple[Record, Floats] | None = None
    #: By the index of a node in the subtree: the task that grows that node further.
    forks: dict[int, "SubtreeTask"] = field(default_factory=dict)


@dataclass
class TreeGrowth:
    """What the tasks of one tree, or of one batch of trees, share."""

    grower: _GrowerInterface
    sample: Sample
    params: GrowthParams
    pool: ThreadPool
    n_trees: int
    #: For each task that is running or waiting for a thread: its work to come, in trees.
    work_left: dict[SubtreeTask, float] = field(default_factory=dict)

    def grow_subtree(self, task: SubtreeTask, add_task: Callable[[SubtreeTask], None]) -> None:
        """Run the growth loop on a subtree until it is complete, doing what the loop asks for."""
        space = self.grower.workspace()
        bar = self.grower.bar
        self.work_left.setdefault(task, self.n_trees)
        self._receive_histogram(task, space)
        status = PAUSED
        while status != DONE:
            check_cancelled()
            subtree = task.subtree
            status = grow(space, self.sample, self.params, subtree)
            self.grower.criterion.raise_fault(space.search)
            if status == DATA_CHANGED:
                raise RuntimeError(DATA_CHANGED_MESSAGE)
            if status == NEEDS_ROOM:
                task.subtree = enlarged(subtree, len(space.levels.codes))
            elif status == NEEDS_FILL:
                self._fill_on_threads(subtree.nodes[subtree.progress["unfilled"]], space)
            elif status == FORKED:
                add_task(self._fork(task, space))
            elif status == PAUSED and bar.is_wanted:
                work_before = self.work_left[task]
                self.work_left[task] = self._work_in_frontier(subtree)
                bar.advance(work_before - self.work_left[task])
        bar.advance(self.work_left.pop(task))

    def _fill_on_threads(self, node: Record, space: Workspace) -> None:
        """Fill a large node's histogram, sharing its features with the idle threads."""
        bins = space.store.bins
        node_sample = sample_at(self.sample, node)
        centre = space.slots[node["slot"]]["centre"]
        histogram = space.histograms[node["slot"]]

        def fill(start: int, stop: int) -> None:
            fill_histogram(bins, node_sample, centre, self.params.n_classes, start, stop, histogram)

        n_features = len(bins.by_feature)
        n_idle = max(self.pool.n_threads - len(self.work_left), 0)
        self.pool.share_range(fill, n_features, math.ceil(n_features / (n_idle + 1)))

    def _fork(self, task: SubtreeTask, space: Workspace) -> SubtreeTask:
        """Make a task of the node that the loop has set aside, and move its histogram there."""
        index = int(task.subtree.progress["fork"])
        task.subtree.progress["fork"] = NONE
        node = task.subtree.nodes[index]
        fork = SubtreeTask(self.grower.new_subtree(task.subtree.nodes[index : index + 1]))
        task.forks[index] = fork
        slot = node["slot"]
        if slot != NONE:
            fork.histogram = (space.slots[slot].copy(), space.histograms[slot].copy())
            release_slot(space.slots, node)
        work = self._work_below(int(node["stop"] - node["start"]), int(node["depth"]))
        self.work_left[fork] = work
        self.work_left[task] -= work
        return fork

    @staticmethod
    def _receive_histogram(task: SubtreeTask, space: Workspace) -> None:
        """Put the histogram that a forked root brings, if any, in a fresh workspace's last slot."""
        if task.histogram is None:
            return
        slot = len(space.slots) - 1
        space.slots[slot], space.histograms[slot] = task.histogram
        space.slots[slot - 1]["next_free"] = SCRATCH_SLOT  # the free list ends before that slot
        task.subtree.nodes[0]["slot"] = slot
        task.histogram = None

    def _work_in_frontier(self, subtree: Subtree) -> float:
        """Estimate the work, in trees, that is left in a subtree."""
        nodes = subtree.nodes[subtree.frontier[: subtree.progress["n_open"]]]
        work = self._work_below(nodes["stop"] - nodes["start"], nodes["depth"])
        work += int(subtree.progress["n_roots"] - subtree.progress["n_started"])
        if self.params.max_leaves == NONE:
            return work
        budget_spent = subtree.progress["n_nodes"] / (2 * self.params.max_leaves)
        return work * (1.0 - budget_spent)

    def _work_below(self, n_rows: Any, depth: Any) -> float:
        """Estimate the work, in trees, below one node or several, assuming even splits."""
        max_depth = self.params.max_depth
        n_all_rows = len(self.sample.rows) / self.n_trees
        work = n_rows * np.minimum(max_depth - depth, np.log2(n_rows + 1))
        all_work = n_all_rows * min(max_depth, math.log2(n_all_rows + 1))
        return float(work.sum()) / all_work
