"""Growing a forest from partitions: the rows that some trees draw are collected on one worker.

The draws are those of the sampler in `model/sampler.py`, for which the rows lie end to end on a
line. Each partition knows its own stretch of that line, and so which of its rows a point picks.
"""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Flags, Floats, Ints
from treejit.data import Dataset
from treejit.data.weights import split_weights
from treejit.engine import Grower, Progress, Settings
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.reader import Reader
from treejit.methods.dask.summary import TableSummary
from treejit.methods.dask.tables import dataset_of
from treejit.methods.forest.draws import RowWeights, capped_draws, count_draws
from treejit.methods.forest.growing import batches_of, first_trees, grow_members, reviewed
from treejit.methods.forest.plan import ForestPlan
from treejit.methods.forest.sizing import N_PILOTS, JudgedRows, choose_size, rows_to_judge
from treejit.model import Model, Tree
from treejit.model.records import ForestRecord
from treejit.model.sampler import BootstrapSampler, Sampler


class _Line(NamedTuple):
    """The line on which the rows of all the partitions lie."""

    starts: Floats  # of each partition, and last the line's end
    is_weighted: bool  # whether a row is as long as its chance, and not 1

    def points_at(self, fractions: Floats) -> Floats:
        """The points that a tree's random numbers stand for."""
        points = fractions * self.starts[-1]
        return points if self.is_weighted else np.floor(points)


class _ForestJob(NamedTuple):
    """What every task needs."""

    reader: Reader
    settings: Settings
    sampler: Sampler
    line: _Line
    ccp_alpha: float


class _Stretch(NamedTuple):
    """The part of the line on which one partition's rows lie."""

    start: float
    stop: float
    rows: Ints  # those that have a length
    row_ends: Floats  # counted from `start`

    @classmethod
    def of(cls, job: _ForestJob, data: Dataset, position: int) -> Self:
        """The stretch of the partition at a position, given its rows."""
        start, stop = job.line.starts[position : position + 2]
        rows = np.arange(data.matrix.n_rows, dtype=np.int64)
        row_ends = np.arange(1, len(rows) + 1, dtype=np.float64)
        if job.line.is_weighted and data.weights is not None:
            assert isinstance(job.sampler, BootstrapSampler)
            rows = np.flatnonzero(data.weights)
            row_ends = job.sampler.chances_of(data.weights[rows]).cumsum()
        return cls(start, stop, rows, row_ends)

    def rows_under(self, points: Floats) -> Ints:
        """The row under each of some rising points, for the points that lie in this stretch."""
        first, last = np.searchsorted(points, [self.start, self.stop])
        offsets = points[first:last] - self.start
        return self.rows[np.searchsorted(self.row_ends[:-1], offsets, "right")]


class _PickedRows(NamedTuple):
    """The rows of one partition that some trees draw."""

    table: Floats  # a line for each feature, one for the targets, and perhaps one for the weights
    n_points: Ints  # that fall on each row


@dataclass(frozen=True, eq=False, kw_only=True)
class _CollectedSampler(BootstrapSampler):
    """A sampler on a worker that holds just the rows which its own trees draw."""

    line: _Line
    points: Floats  # all those of the worker's trees, in order
    row_by_point: Ints  # in the worker's table

    def rows_at(self, fractions: Floats) -> Ints:
        return self.row_by_point[np.searchsorted(self.points, self.line.points_at(fractions))]


def fit_forest(parts: Partitions, summary: TableSummary, plan: ForestPlan) -> Model:
    """Grow a forest on a Dask frame. A task grows as many trees as it can hold the rows of."""
    reader = summary.reader
    model = Model(reader.schema, (reader.target,), (), plan.origin(reader.target))
    sampler, line = _choose_sampler(parts, summary, plan)
    job = _ForestJob(reader, plan.settings, sampler, line, plan.ccp_alpha)
    _refuse_large_trees(parts, job)
    trees: list[Tree] = []
    with Progress(plan.verbose, plan.n_trees) as bar:
        if plan.chooses_size:
            plan, trees = _sized(model, parts, summary, plan, job, bar)
            job = job._replace(settings=plan.settings)
        trees += _grow_on_workers(parts, job, sampler.tree_numbers[len(trees) :], bar)

    trees = reviewed(trees, sampler, summary.n_rows, plan)
    # Without the rows' weights, a weighted draw cannot be made again.
    record = ForestRecord(samplers=(sampler,) if summary.is_even else None)
    model = replace(model, trees=tuple(trees), origin=plan.origin(reader.target), forest=record)
    return summary.recorded_in(model)


def _refuse_large_trees(parts: Partitions, job: _ForestJob) -> None:
    sampler = job.sampler
    task_rows = parts.task_rows(len(job.reader.schema.features))
    if min(sampler.n_drawn_rows, sampler.n_rows) > task_rows:
        raise ValueError(
            f"Each tree would have {sampler.n_drawn_rows:,} rows, and a worker can hold "
            f"{task_rows:,}. Set max_samples={task_rows} or less, with bootstrap=True."
        )


def _grow_on_workers(
    parts: Partitions, job: _ForestJob, tree_numbers: range, bar: Progress
) -> list[Tree]:
    task_rows = parts.task_rows(len(job.reader.schema.features))
    trees_per_worker = -(-len(tree_numbers) // parts.n_workers)
    trees_per_task = max(min(task_rows // job.sampler.n_drawn_rows, trees_per_worker), 1)
    tasks = []
    for first in range(0, len(tree_numbers), trees_per_task):
        tasks.append(tree_numbers[first : first + trees_per_task])
    trees: list[Tree] = []
    for first in range(0, len(tasks), parts.n_workers):
        for task_trees in _run_tasks(parts, job, tasks[first : first + parts.n_workers]):
            trees += task_trees
            bar.advance(len(task_trees))
    return trees


def _sized(
    model: Model,
    parts: Partitions,
    summary: TableSummary,
    plan: ForestPlan,
    job: _ForestJob,
    bar: Progress,
) -> tuple[ForestPlan, list[Tree]]:
    """Grow the pilots. Return the plan with the size that they choose, and its first trees."""
    if not plan.bootstrap:
        sampler, line = _choose_sampler(parts, summary, plan.for_pilots())
        job = job._replace(sampler=sampler, line=line)
    bar.total = plan.n_with_pilots
    pilots = _grow_on_workers(parts, job, range(N_PILOTS), bar)

    rows = rows_to_judge(model, sum(summary.sizes))
    starts = np.cumsum([0, *summary.sizes], dtype=np.int64)
    pieces = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    rows_by_partition = [piece - start for piece, start in zip(pieces, starts, strict=False)]
    points = [parts.task(partial(_points_of, job, range(i, i + 1))) for i in range(N_PILOTS)]
    work = parts.each(partial(_judged_piece, job), rows_by_partition, [points] * len(parts))
    tables, are_left_out = zip(*parts.compute(work), strict=True)
    data = job.reader.weigh(dataset_of(np.hstack(tables), job.reader))
    judged = JudgedRows(data, np.hstack(are_left_out))
    size = choose_size(model, pilots, judged, plan.balances_classes)
    return plan.with_size(size), first_trees(pilots, size, plan)


def _judged_piece(
    job: _ForestJob, part: Partition, rows: Ints, points_by_pilot: list[Floats]
) -> tuple[Floats, Flags]:
    """The table of some rows of one partition, and which of those each pilot leaves out."""
    data = job.reader.read(part)
    is_left_out = np.ones((N_PILOTS, data.matrix.n_rows), np.bool_)
    stretch = _Stretch.of(job, data, part.position)
    for flags, points in zip(is_left_out, points_by_pilot, strict=True):
        flags[stretch.rows_under(points)] = False
    weights = np.ones(len(rows)) if data.own_weights is None else data.own_weights[rows]
    return np.vstack([data.matrix.take(rows), data.targets[rows], weights]), is_left_out[:, rows]


def _choose_sampler(
    parts: Partitions, summary: TableSummary, plan: ForestPlan
) -> tuple[Sampler, _Line]:
    """The sampler that the same rows would have in memory, without their weights; and its line."""
    n_rows = sum(summary.sizes)
    tree_numbers = range(plan.n_trees)
    even_line = _Line(np.cumsum([0, *summary.sizes], dtype=np.float64), is_weighted=False)
    if not plan.bootstrap:
        return Sampler(tree_numbers, plan.seed, n_rows), even_line

    total_weight = float(summary.weights.sum())
    total = total_weight if summary.reader.schema.exposure is None else n_rows
    n_draws = count_draws(plan.max_samples, n_rows, summary.n_rows, total)
    sampler = BootstrapSampler(
        tree_numbers, plan.seed, n_rows, n_draws, balances_classes=plan.balances_classes
    )
    if summary.is_even:
        return sampler, even_line

    lengths_by_cap: dict[float | None, Floats] = {None: summary.weights}

    def split_at(cap: float) -> tuple[float, int]:
        by_partition = parts.compute(parts.each(partial(_split_weights, summary.reader, cap)))
        light_sums, n_heavy = np.array(by_partition).T
        lengths_by_cap[cap] = light_sums + cap * n_heavy
        return float(light_sums.sum()), int(n_heavy.sum())

    row_weights = RowWeights(summary.n_rows, summary.heaviest, total_weight, split_at)
    n_draws, cap = capped_draws(n_draws, row_weights, plan.max_samples)
    starts = np.append(0.0, np.cumsum(lengths_by_cap[cap], dtype=np.float64))
    return replace(sampler, n_draws=n_draws, cap=cap), _Line(starts, is_weighted=True)


def _split_weights(reader: Reader, cap: float, part: Partition) -> tuple[float, int]:
    weights = reader.read(part).weights
    return split_weights(np.ones(len(part.X)) if weights is None else weights, cap)


def _run_tasks(parts: Partitions, job: _ForestJob, tasks: list[range]) -> list[list[Tree]]:
    """Grow the trees of some tasks side by side, reading each partition once for them all."""
    points = [parts.task(partial(_points_of, job, tree_numbers)) for tree_numbers in tasks]
    picked = parts.each(partial(_pick_rows, job), [points] * len(parts))
    grown = []
    for i, tree_numbers in enumerate(tasks):
        task_rows = [by_task[i] for by_task in picked]
        grown.append(parts.task(partial(_grow_trees, job, tree_numbers), points[i], task_rows))
    return parts.compute(grown)


def _points_of(job: _ForestJob, tree_numbers: range) -> Floats:
    """The distinct points of the line that some trees draw, in order."""
    if not job.sampler.is_bootstrap:
        return np.arange(job.line.starts[-1], dtype=np.float64)
    fractions = [job.sampler.random_numbers(number)[0] for number in tree_numbers]
    return np.unique(job.line.points_at(np.concatenate(fractions)))


def _pick_rows(job: _ForestJob, part: Partition, points_by_task: list[Floats]) -> list[_PickedRows]:
    """For each task, the rows of one partition that lie under the task's points."""
    data = job.reader.read(part)
    sampler = job.sampler
    # Without a cap, a bootstrap's weights only decide the draw.
    grows_by_weight = not isinstance(sampler, BootstrapSampler) or sampler.cap is not None
    outcomes = [data.targets]
    if grows_by_weight and data.own_weights is not None:
        outcomes.append(data.own_weights)

    stretch = _Stretch.of(job, data, part.position)
    picked = []
    for points in points_by_task:
        drawn, n_points = np.unique(stretch.rows_under(points), return_counts=True)
        table = np.vstack([data.matrix.take(drawn), *(column[drawn] for column in outcomes)])
        picked.append(_PickedRows(table, n_points))
    return picked


def _grow_trees(
    job: _ForestJob, tree_numbers: range, points: Floats, picked: list[_PickedRows]
) -> list[Tree]:
    """Grow one task's trees, on the rows that the partitions picked for the task."""
    table = np.hstack([piece.table for piece in picked])
    data = job.reader.weigh(dataset_of(table, job.reader))
    sampler = job.sampler
    if isinstance(sampler, BootstrapSampler):
        n_points = np.concatenate([piece.n_points for piece in picked])
        sampler = _CollectedSampler(
            **{field.name: getattr(sampler, field.name) for field in fields(sampler)},
            line=job.line,
            points=points,
            row_by_point=np.arange(data.matrix.n_rows, dtype=np.int64).repeat(n_points),
        )
    n_trees = len(tree_numbers)
    grower = Grower(data, job.settings, SERIAL, n_draws=sampler.n_drawn_rows, n_trees=n_trees)
    trees = []
    for batch in batches_of(tree_numbers, grower, 1):
        members = grow_members(grower, sampler, batch, job.ccp_alpha, SERIAL)
        trees += [member.tree for member in members]
    return trees
