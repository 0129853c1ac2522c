"""Growing a tree: running the growth kernel on threads, one branch to a task."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from treejit.data.bins import can_bin, make_bins, no_bins
from treejit.data.dataset import Dataset
from treejit.data.matrix import SparseMatrix
from treejit.kernels.cancellation import check_cancelled
from treejit.kernels.growth.grow import (
    DATA_CHANGED,
    DONE,
    FORKED,
    NEEDS_FILL,
    NEEDS_ROOM,
    PAUSED,
    grow,
)
from treejit.kernels.growth.slots import PASSING_SLOT
from treejit.kernels.histogram import fill_histogram
from treejit.kernels.layout import NONE, Branch, Floats, Indices, Record, Rules, Sample, Workspace
from treejit.kernels.threads import Team
from treejit.kernels.variants.sparse import COST_BY_ROW
from treejit.model.tree import Tree
from treejit.training import workspace
from treejit.training.assembly import Limb, assemble
from treejit.training.progress import Progress
from treejit.training.settings import ScaledSample, Settings, scale_targets
from treejit.training.variants import WideTargets, for_sparse, sort_stored

# Sizes that choose between methods. None may depend on the number of threads, or the tree could.
_SMALL_ROWS_PER_BIN = 3
_CELLS_TO_SHARE = 1_000_000
_CELLS_TO_FORK = 30_000
_MAX_FORKS = 32
_LISTS_PAY, _BINS_PAY = 3, 20  # while a node draws at least one in this many features
_MOST_LIST_ROWS = 16_384


class Grown(NamedTuple):
    """A tree, and what else its growth found."""

    tree: Tree
    merits: Floats  # each split's gain less its category charge, in the units of `Tree.cost`
    rows: Indices  # leaf by leaf, from left to right


class Grower:
    """Grows trees of up to `max_rows` distinct rows on a dataset, whose features it bins once."""

    def __init__(
        self, data: Dataset, settings: Settings, team: Team, progress: Progress, max_rows: int = 0
    ) -> None:
        self.data, self.settings, self.progress = data, settings, progress
        self.columns, matrix = workspace.place_columns(data.matrix.columns), data.matrix
        self.columns["direction"] = settings.directions or 0
        self.wide = WideTargets.of(data) if settings.is_wide(data) else None
        self.stored = sort_stored(matrix.sparse) if isinstance(matrix, SparseMatrix) else None
        self.max_rows = self.small_rows = min(max_rows or matrix.n_rows, matrix.n_rows)
        self.bins, keeps_order = no_bins(), settings.splitter == "best" and not self.stored
        per_draw = len(self.columns) / settings.n_drawn(len(self.columns))
        if (
            keeps_order
            and not self.wide
            and per_draw <= _BINS_PAY
            and self.max_rows > _SMALL_ROWS_PER_BIN * settings.max_bins
            and can_bin(self.columns).any()
        ):
            self.bins = make_bins(matrix, settings.max_bins, team)
            n_bins = len(self.bins.edges) / len(self.bins.by_feature)
            line_cost = 0.5 + workspace.tally_width(data.n_classes) / 8
            self.small_rows = int(_SMALL_ROWS_PER_BIN * n_bins * line_cost) + 8
        keeps_order &= not settings.max_leaf_nodes and per_draw <= _LISTS_PAY
        self._list_rows = min(self.small_rows, _MOST_LIST_ROWS) * keeps_order
        self._local = threading.local()

    def grow(self, rows: Indices, weights: Floats | None, seed: int, team: Team) -> Tree:
        """Grow a tree on `rows`, which are in order and have these positive `weights`."""
        return self.grow_in_full(rows, weights, seed, team).tree

    def grow_in_full(self, rows: Indices, weights: Floats | None, seed: int, team: Team) -> Grown:
        """The same, with all that was found on the way."""
        data, wide = self.data, self.wide
        if wide:
            targets, exponent, tally = np.zeros(len(rows)), wide.exponent, wide.root_tally()
        else:
            targets = data.targets.copy() if len(rows) == len(data.targets) else data.targets[rows]
            exponent = scale_targets(targets, data.n_classes)
            tally = np.zeros(workspace.tally_width(data.n_classes))
        scaled = ScaledSample.of(rows, weights, targets, exponent, self.settings.power)
        job = _Job(self, scaled.sample, self._rules(scaled), team)
        root = Limb(workspace.new_branch(0, len(rows), 0, seed, tally))
        team.complete(job.grow_limb, root)
        return Grown(*assemble(root, scaled, data.n_classes, wide), scaled.sample.rows)

    def workspace(self) -> Workspace:
        """The calling thread's workspace, with every histogram slot free."""
        if not hasattr(self._local, "space"):
            self._local.space = self._new_workspace()
        workspace.free_all(self._local.space.slots)
        return self._local.space

    def _new_workspace(self) -> Workspace:
        n_items, n_lines = self.max_rows, int(self.bins.starts[-1])
        search = workspace.new_search(workspace.tally_width(self.data.n_classes))
        if self.wide:
            has_medians = self.settings.criterion == "absolute_error"
            search = self.wide.new_search(n_items, self.columns["n_levels"].max(), has_medians)
        if self.stored:
            n_items = max(n_items + 1, len(self.stored.values) // COST_BY_ROW + 1)
        space = workspace.new_workspace(self.columns, search, n_items, n_lines, self._list_rows)
        return for_sparse(space, self.stored) if self.stored else space

    def _rules(self, scaled: ScaledSample) -> Rules:
        n_rows, n_features = len(scaled.sample.rows), len(self.columns)
        settings, least = self.settings, scaled.least(self.settings)
        fork_rows = max(n_rows // _MAX_FORKS, _CELLS_TO_FORK // n_features, 64)
        return settings.rules(n_rows, n_features, self.data.n_classes, least)._replace(
            small_rows=self.small_rows,
            shared_rows=_CELLS_TO_SHARE // n_features,
            fork_rows=n_rows if settings.max_leaf_nodes else fork_rows,
        )


@dataclass
class _Job:
    """One tree's growth."""

    grower: Grower
    sample: Sample
    rules: Rules
    team: Team
    #: The limbs begun or waiting for a thread, and the share of the work that each has left.
    busy: dict[Limb, float] = field(default_factory=dict)

    def grow_limb(self, limb: Limb, add: Callable[[Limb], None]) -> None:
        """Run the kernel on one branch, doing what it asks for, until the branch is complete."""
        grower, space = self.grower, self.grower.workspace()
        self.busy.setdefault(limb, 1.0)
        if limb.histogram is not None:
            slot = limb.branch.nodes[0]["slot"] = len(space.slots) - 1
            space.slots[slot], space.histograms[slot] = limb.histogram
            space.slots[slot - 1]["next_free"], limb.histogram = PASSING_SLOT, None
        status = PAUSED
        while status != DONE:
            check_cancelled()
            branch = limb.branch
            status = grow(grower.columns, grower.bins, self.sample, self.rules, branch, space)
            if status == DATA_CHANGED:
                raise RuntimeError(
                    "X changed while the tree was growing. Do not edit it during a fit, or pass "
                    "X.copy()."
                )
            if status == NEEDS_ROOM:
                limb.branch = workspace.enlarged(branch, len(space.levels.codes))
            elif status == NEEDS_FILL:
                self._fill(branch.nodes[branch.progress["unfilled"]], space)
            elif status == FORKED:
                add(self._fork(limb, space))
            elif status == PAUSED:
                self._report(limb, self._work_left(branch))
        self._report(limb, None)

    def _report(self, limb: Limb, work_left: float | None) -> None:
        """Advance the progress bar, given a limb's work left, or None if it is complete."""
        before = self.busy.pop(limb) if work_left is None else self.busy[limb]
        if work_left is not None:
            self.busy[limb] = work_left
        self.grower.progress.advance(before - (work_left or 0.0))

    def _fill(self, node: Record, space: Workspace) -> None:
        """Fill a large node's histogram, sharing its features with the idle threads."""
        bins, slot, n_classes = self.grower.bins, node["slot"], self.rules.n_classes
        part = Sample._make(array[node["start"] : node["stop"]] for array in self.sample)
        centre, lines = space.slots[slot]["centre"], space.histograms[slot]
        n_features, n_hands = len(bins.by_feature), max(self.team.n_threads - len(self.busy), 0) + 1
        self.team.share_range(
            lambda start, stop: fill_histogram(bins, part, centre, n_classes, start, stop, lines),
            n_features,
            step=-(-n_features // n_hands),
        )

    def _fork(self, limb: Limb, space: Workspace) -> Limb:
        """Make a limb of the node that the kernel has set aside, and move its histogram there."""
        index = int(limb.branch.progress["fork"])
        node, limb.branch.progress["fork"] = limb.branch.nodes[index], NONE
        place = node["start"], node["stop"], node["depth"], node["seed"]
        fork = limb.forks[index] = Limb(workspace.new_branch(*place, limb.branch.tallies[index]))
        if (slot := node["slot"]) != NONE:
            fork.histogram = space.slots[slot].copy(), space.histograms[slot].copy()
            passing = space.slots[PASSING_SLOT]
            space.slots[slot]["next_free"], passing["next_free"] = passing["next_free"], slot
        self.busy[fork] = self._work_below(int(node["stop"] - node["start"]), int(node["depth"]))
        self.busy[limb] -= self.busy[fork]
        return fork

    def _work_left(self, branch: Branch) -> float:
        nodes, rules = branch.nodes[branch.frontier[: branch.progress["n_open"]]], self.rules
        left = self._work_below(nodes["stop"] - nodes["start"], nodes["depth"])
        if rules.max_leaves == NONE:
            return left
        return left * (1.0 - branch.progress["n_nodes"] / (2 * rules.max_leaves))

    def _work_below(self, n_rows: Any, depth: Any) -> float:
        """The share of the tree's work that lies below some nodes, if splits are even."""
        n_all, max_depth = len(self.sample.rows), self.rules.max_depth
        work = n_rows * np.minimum(max_depth - depth, np.log2(n_rows + 1))
        return float(work.sum()) / (n_all * min(max_depth, math.log2(n_all + 1)))
