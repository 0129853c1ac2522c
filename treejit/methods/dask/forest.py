"""Growing a forest from partitions: each tree's sample is collected on a worker.

A draw is a point on a line along which the rows lie end to end, each as long as its chance.
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Ints
from treejit.engine import Grower, Progress, Settings
from treejit.methods.dask.partitions import Part, Partitions
from treejit.methods.dask.summary import Reader, TableSummary
from treejit.methods.dask.tables import dataset_of
from treejit.methods.forest.bagging import Batch, balances_samples, grow_member, new_batch, reviewed
from treejit.model import Model, Tree


class _Job(NamedTuple):
    reader: Reader
    settings: Settings
    batch: Batch
    alpha: float
    is_balanced: bool
    is_weighted: bool  # whether the draws follow the weights
    starts: Floats  # of the partitions on the line, and then its end


def _points(job: _Job, index: int) -> Floats:
    if not job.batch.n_draws:
        return np.arange(job.starts[-1])
    points = job.batch.shares(index)[0] * job.starts[-1]
    return points if job.is_weighted else np.floor(points)


def _all_points(job: _Job, indices: range) -> Floats:
    return np.unique(np.concatenate([_points(job, index) for index in indices]))


def _pick(job: _Job, part: Part, position: int, groups: list[Floats]) -> list[tuple[Floats, Ints]]:
    """For each group, the rows under its points in this partition, and each one's count of them."""
    data, (start, stop), picked = job.reader.read(part), job.starts[position : position + 2], []
    rows, weights = data.sample() if job.is_weighted else (np.arange(data.matrix.n_rows), None)
    edges = rows + 1.0 if weights is None else weights.cumsum()
    given = data.own_weights
    columns = [data.targets] if job.batch.n_draws or given is None else [data.targets, given]
    for points in groups:
        own = points[slice(*np.searchsorted(points, [start, stop]))] - start
        at, counts = np.unique(np.searchsorted(edges[:-1], own, "right"), return_counts=True)
        table = np.vstack([data.matrix.take(rows[at]), *(x[rows[at]] for x in columns)])
        picked.append((table, counts))
    return picked


def _grow(
    job: _Job, indices: range, points: Floats, pieces: list[tuple[Floats, Ints]]
) -> list[Tree]:
    tables, counts = zip(*pieces, strict=True)
    data = job.reader.weigh(dataset_of(np.hstack(tables), job.reader))
    rows = np.arange(data.matrix.n_rows).repeat(np.concatenate(counts))
    grower = Grower(data, job.settings, SERIAL, Progress(0), job.batch.n_draws, len(indices))
    trees = []
    for index in indices:
        drawn = rows[np.searchsorted(points, _points(job, index))] if job.batch.n_draws else None
        seed = job.batch.shares(index)[1]
        trees.append(grow_member(grower, drawn, seed, job.alpha, job.is_balanced, SERIAL))
    return trees


def fit_forest(
    parts: Partitions,
    summary: TableSummary,
    settings: Settings,
    parameters: Mapping[str, Any],
    seed: int,
    bar: Progress,
) -> Model:
    """A forest with these parameters. A task grows as many trees as it can hold the rows of."""
    reader, alpha = summary.reader, parameters["ccp_alpha"]
    batch = new_batch(parameters, 0, seed, sum(summary.sizes), summary.weights)
    batch, is_balanced = replace(batch, weights=None), balances_samples(parameters)
    n_drawn, n_trees = batch.n_draws or batch.n_rows, batch.stop
    task_rows = parts.task_rows(len(reader.schema.features))
    if min(n_drawn, batch.n_rows) > task_rows:
        raise ValueError(
            f"Each tree would have {n_drawn:,} rows, and a worker can hold {task_rows:,}. Set "
            f"max_samples={task_rows} or less, with bootstrap=True."
        )
    is_weighted = bool(batch.n_draws) and not summary.is_even
    starts = np.append(0.0, np.cumsum(summary.weights if is_weighted else summary.sizes))
    job = _Job(reader, settings, batch, alpha, is_balanced, is_weighted, starts)
    size = min(max(task_rows // n_drawn, 1), -(-n_trees // parts.n_workers))
    groups, trees = [range(n_trees)[i : i + size] for i in range(0, n_trees, size)], list[Tree]()
    for first in range(0, len(groups), parts.n_workers):
        wave = groups[first : first + parts.n_workers]
        points = [parts.task(partial(_all_points, job, group)) for group in wave]
        pieces = parts.each(partial(_pick, job), range(len(parts)), [points] * len(parts))
        grown = [
            parts.task(partial(_grow, job, group), points[i], [piece[i] for piece in pieces])
            for i, group in enumerate(wave)
        ]
        for own in parts.compute(grown):
            trees += own
            bar.advance(len(own))
    fit_info = settings.fit_info(alpha) | ({"batches": [asdict(batch)]} if summary.is_even else {})
    trees = reviewed(trees, batch, summary.n_rows, parameters)
    return Model(reader.schema, (reader.target,), tuple(trees), fit_info)
