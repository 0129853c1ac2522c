"""Growing a forest from partitions: each tree's sample is collected on a worker.

A draw is a point on a line along which the rows lie end to end, each as long as its chance.
"""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Ints
from treejit.data.weights import split_weights
from treejit.engine import Grower, Progress, Settings
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.summary import Reader, TableSummary
from treejit.methods.dask.tables import dataset_of
from treejit.methods.forest.bagging import (
    Batch,
    RowWeights,
    balances_samples,
    capped_draws,
    count_draws,
    grow_member,
    reviewed,
)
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
        return np.arange(job.starts[-1], dtype=np.float64)
    points = job.batch.shares(index)[0] * job.starts[-1]
    return points if job.is_weighted else np.floor(points)


def _all_points(job: _Job, indices: range) -> Floats:
    return np.unique(np.concatenate([_points(job, index) for index in indices]))


def _pick(
    job: _Job, part: Partition, position: int, groups: list[Floats]
) -> list[tuple[Floats, Ints]]:
    """For each group, the rows under its points in this partition, and each one's count of them."""
    data = job.reader.read(part)
    (start, stop) = job.starts[position : position + 2]
    picked = []
    rows, weights = (
        data.sample() if job.is_weighted else (np.arange(data.matrix.n_rows, dtype=np.int64), None)
    )
    edges = rows + 1.0 if weights is None else np.minimum(weights, job.batch.cap or np.inf).cumsum()
    columns = [data.targets]
    if data.own_weights is not None and (job.batch.cap or not job.batch.n_draws):
        columns.append(data.own_weights)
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
    rows = np.arange(data.matrix.n_rows, dtype=np.int64).repeat(np.concatenate(counts))
    grower = Grower(data, job.settings, SERIAL, Progress(0), job.batch.n_draws, len(indices))
    draw_weights = job.batch.draw_weights(data.weights)
    trees = []
    for index in indices:
        drawn = rows[np.searchsorted(points, _points(job, index))] if job.batch.n_draws else None
        seed = job.batch.shares(index)[1]
        tree = grow_member(grower, drawn, seed, job.alpha, job.is_balanced, SERIAL, draw_weights)
        trees.append(tree)
    return trees


def _split_weights(reader: Reader, cap: float, part: Partition) -> tuple[float, int]:
    weights = reader.read(part).weights
    return split_weights(np.ones(len(part.X)) if weights is None else weights, cap)


def _capped(
    parts: Partitions, summary: TableSummary, n_draws: int, is_fixed: bool
) -> tuple[int, float | None, Floats]:
    """`capped_draws`, and the sum of each partition's weights under that cap."""
    by_cap: dict[float, Floats] = {}

    def split_at(cap: float) -> tuple[float, int]:
        work = partial(_split_weights, summary.reader, cap)
        light_sums, n_heavy = np.array(parts.compute(parts.each(work))).T
        by_cap[cap] = light_sums + cap * n_heavy
        return float(light_sums.sum()), int(n_heavy.sum())

    known = RowWeights(summary.n_rows, summary.heaviest, float(summary.weights.sum()), split_at)
    n_draws, cap = capped_draws(n_draws, known, is_fixed)
    return n_draws, cap, summary.weights if cap is None else by_cap[cap]


def fit_forest(
    parts: Partitions,
    summary: TableSummary,
    settings: Settings,
    parameters: Mapping[str, Any],
    seed: int,
    bar: Progress,
) -> Model:
    """A forest with these parameters. A task grows as many trees as it can hold the rows of."""
    reader = summary.reader
    alpha = parameters["ccp_alpha"]
    n_rows = sum(summary.sizes)
    is_balanced = balances_samples(parameters)
    total = float(summary.weights.sum()) if reader.schema.exposure is None else n_rows
    n_draws = count_draws(parameters, n_rows, summary.n_rows, total)
    is_weighted = bool(n_draws) and not summary.is_even
    cap = None
    lengths = np.array(summary.sizes, np.float64)
    if is_weighted:
        is_fixed = parameters["max_samples"] is not None
        n_draws, cap, lengths = _capped(parts, summary, n_draws, is_fixed)
    n_drawn = n_draws or n_rows
    n_trees = parameters["n_estimators"]
    task_rows = parts.task_rows(len(reader.schema.features))
    if min(n_drawn, n_rows) > task_rows:
        raise ValueError(
            f"Each tree would have {n_drawn:,} rows, and a worker can hold {task_rows:,}. Set "
            f"max_samples={task_rows} or less, with bootstrap=True."
        )
    batch = Batch(0, n_trees, seed, n_rows, n_draws, None, None, cap)
    starts = np.append(0.0, np.cumsum(lengths, dtype=np.float64))
    job = _Job(reader, settings, batch, alpha, is_balanced, is_weighted, starts)
    size = min(max(task_rows // n_drawn, 1), -(-n_trees // parts.n_workers))
    groups = [range(n_trees)[i : i + size] for i in range(0, n_trees, size)]
    trees = list[Tree]()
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
    return Model(reader.schema, (reader.target,), tuple(trees), fit_info).with_fingerprints(
        summary.fingerprint
    )
