"""Growing a forest from partitions: the rows that some trees draw are collected on one worker.

The draws are those of the sampler in `model/sampler.py`, for which the rows lie end to end on a
line. Each partition knows its own stretch of that line, and so which of its rows a point picks.
"""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Ints
from treejit.data.weights import split_weights
from treejit.engine import Grower, Progress, Settings
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.reader import Reader
from treejit.methods.dask.summary import TableSummary
from treejit.methods.dask.tables import dataset_of
from treejit.methods.forest.draws import RowWeights, capped_draws, count_draws
from treejit.methods.forest.growing import grow_member, reviewed
from treejit.methods.forest.plan import ForestPlan
from treejit.methods.origin import origin_of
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
    sampler, line = _choose_sampler(parts, summary, plan)
    task_rows = parts.task_rows(len(reader.schema.features))
    if min(sampler.n_drawn_rows, sampler.n_rows) > task_rows:
        raise ValueError(
            f"Each tree would have {sampler.n_drawn_rows:,} rows, and a worker can hold "
            f"{task_rows:,}. Set max_samples={task_rows} or less, with bootstrap=True."
        )
    trees_per_worker = -(-plan.n_trees // parts.n_workers)
    trees_per_task = min(max(task_rows // sampler.n_drawn_rows, 1), trees_per_worker)
    tasks = []
    for first in range(0, plan.n_trees, trees_per_task):
        tasks.append(sampler.tree_numbers[first : first + trees_per_task])

    job = _ForestJob(reader, plan.settings, sampler, line, plan.ccp_alpha)
    trees: list[Tree] = []
    with Progress(plan.verbose, plan.n_trees) as bar:
        for first in range(0, len(tasks), parts.n_workers):
            for task_trees in _run_tasks(parts, job, tasks[first : first + parts.n_workers]):
                trees += task_trees
                bar.advance(len(task_trees))

    trees = reviewed(trees, sampler, summary.n_rows, plan)
    origin = origin_of(plan.settings, reader.target, plan.ccp_alpha)
    # Without the rows' weights, a weighted draw cannot be made again.
    record = ForestRecord(samplers=(sampler,) if summary.is_even else None)
    model = Model(reader.schema, (reader.target,), tuple(trees), origin, forest=record)
    return model.with_fingerprints(summary.fingerprint)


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
    picked = parts.each(partial(_pick_rows, job), range(len(parts)), [points] * len(parts))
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


def _pick_rows(
    job: _ForestJob, part: Partition, position: int, points_by_task: list[Floats]
) -> list[_PickedRows]:
    """For each task, the rows of one partition that lie under the task's points."""
    data = job.reader.read(part)
    sampler = job.sampler
    rows = np.arange(data.matrix.n_rows, dtype=np.int64)
    row_ends = rows + 1.0
    grows_by_weight = True
    if isinstance(sampler, BootstrapSampler):
        grows_by_weight = sampler.cap is not None  # otherwise the weights only decide the draw
        if job.line.is_weighted and data.weights is not None:
            rows = np.flatnonzero(data.weights)
            row_ends = sampler.chances_of(data.weights[rows]).cumsum()
    outcomes = [data.targets]
    if grows_by_weight and data.own_weights is not None:
        outcomes.append(data.own_weights)

    start, stop = job.line.starts[position : position + 2]
    picked = []
    for points in points_by_task:
        first, last = np.searchsorted(points, [start, stop])
        places = np.searchsorted(row_ends[:-1], points[first:last] - start, "right")
        distinct_places, n_points = np.unique(places, return_counts=True)
        drawn = rows[distinct_places]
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
    grower = Grower(data, job.settings, SERIAL, Progress(0), sampler.n_drawn_rows, n_trees)
    return [grow_member(grower, sampler, number, job.ccp_alpha, SERIAL) for number in tree_numbers]
