"""Dask frames: running work on every partition, wherever Dask schedules it."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from treejit.data import is_dask
from treejit.data.messages import import_extra
from treejit.methods.dask.plans import are_in_step, map_aligned

_LONGEST_RUN = 32  # partitions; a lost worker or a Ctrl-C costs a run
_RUNS_PER_WORKER = 3  # with fewer, Dask deals them out at once, not as workers come free
_AS_IS = {"enforce_metadata": False, "meta": (None, object)}
_LOCAL_TASK_BYTES = 256 * 2**20
_KEPT_PER_TASK_BYTE = 2
_MEMORY_PER_TASK_BYTE = 10  # a task's rows are held in pieces, joined, binned and sorted


class Partition(NamedTuple):
    """One partition, in memory."""

    X: pd.DataFrame
    y: Any = None
    sample_weight: Any = None


def _bundle(*pieces: Any) -> pd.Series:
    return pd.Series(np.fromiter([Partition(*pieces)], object))


def _run(work: Callable[..., Any], bundle: pd.Series, *more: Any) -> Any:
    return work(bundle.iloc[0], *more)


def _run_in_turn(work: Callable[..., Any], bundles: list[Any]) -> Any:
    return work((bundle() if callable(bundle) else bundle).iloc[0] for bundle in bundles)


class Partitions:
    """The partitions of aligned Dask collections. Each pass reads them, unless they are kept."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        columns = [y] if sample_weight is None else [y, sample_weight]
        self.dask = import_extra("dask", "dask")
        frames = import_extra("dask.dataframe", "dask")
        if not isinstance(X, frames.DataFrame):
            raise TypeError(f"X must be a Dask DataFrame, not a Dask {type(X).__name__}.")
        for name, column in zip(("y", "sample_weight"), columns, strict=False):
            if not is_dask(column) or not isinstance(column, frames.Series):
                raise TypeError(
                    f"With a Dask X, {name} must be one Dask Series, such as ddf[name]."
                )
            if column.npartitions != X.npartitions:
                raise ValueError(
                    f"X has {X.npartitions:,} partitions, but {name} has {column.npartitions:,}. "
                    "Take both from one frame."
                )
        self._X = X
        self._columns = columns
        self._whole = self._bundles(None)
        self._is_kept = False

    def __len__(self) -> int:
        return len(self._whole)

    def _bundles(self, labels: list[Hashable] | None) -> list[Any]:
        """Lazy `Partition`s, each in a Series.

        Dask merges the partitions of narrow reads. That decides the rows of a `random_split`, so
        it is stopped only where it could part X's rows from y's.
        """
        X = self._X if labels is None else self._X[labels]
        bundled = map_aligned(_bundle, X, *self._columns, **_AS_IS)
        is_safe = are_in_step(bundled)
        with self.dask.config.set({} if is_safe else {"optimization.tune.active": False}):
            return bundled.to_delayed()

    @functools.cached_property
    def _processes(self) -> list[dict[str, Any]]:
        client: Any = getattr(self.dask.base.get_scheduler(), "__self__", None)
        if not hasattr(client, "scheduler_info"):
            return []
        client.wait_for_workers(1)
        return list(client.scheduler_info(n_workers=-1)["workers"].values())

    @property
    def is_local(self) -> bool:
        """Whether tasks run without a cluster."""
        return not self._processes

    @property
    def n_workers(self) -> int:
        """How many tasks can run at once."""
        return sum(worker["nthreads"] for worker in self._processes) or joblib.cpu_count()

    @property
    def task_bytes(self) -> int:
        """The data, as float64, that one task is given if its work can be cut that fine."""
        shares = [w["memory_limit"] // w["nthreads"] for w in self._processes if w["memory_limit"]]
        usual = min(shares) // _MEMORY_PER_TASK_BYTE if shares else _LOCAL_TASK_BYTES
        return self.dask.utils.parse_bytes(self.dask.config.get("treejit.task-bytes", usual))

    def task_rows(self, n_features: int) -> int:
        """The same in rows, each with a target and a weight."""
        return max(self.task_bytes // (8 * (n_features + 2)), 1)

    def keep_if_small(self, n_bytes: int) -> None:
        """Have the workers hold the partitions, if they take a small part of their memory."""
        if not self.is_local and n_bytes <= _KEPT_PER_TASK_BYTE * self.task_bytes * self.n_workers:
            self._whole = list(self.dask.persist(*self._whole))
            self._is_kept = True

    def constant(self, value: Any) -> Any:
        """A value that is sent once, however many tasks use it."""
        return self.dask.delayed(value, traverse=False)

    def task(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """A lazy call, whose arguments may be lazy."""
        return self.dask.delayed(work)(*arguments)

    def each(self, work: Callable[..., Any], *extras: Sequence[Any]) -> list[Any]:
        """Lazy calls of `work` on each `Partition`, and on that partition's entry in any `extras`."""
        shared = self.constant(work)
        return [self.task(_run, shared, *own) for own in zip(self._whole, *extras, strict=True)]

    def runs(
        self, work: Callable[..., Any], labels: list[Hashable] | None, most_share: float
    ) -> list[Any]:
        """Lazy calls of `work` on iterators of `Partition`s, in which X needs only these columns.

        Where reading a partition needs no other task, as with files, one task reads several in
        turn, up to a share of them all. What `work` sums over them then stays on one worker.
        """
        shared = self.constant(work)
        bundles = self._whole if labels is None or self._is_kept else self._bundles(labels)
        graph = dict(bundles[0].dask)
        needs = (self.dask.core.get_dependencies(graph, bundle.key) for bundle in bundles)
        if self._is_kept or any(needs):
            return [self.task(_run_in_turn, shared, [bundle]) for bundle in bundles]
        reads = [functools.partial(self.dask.get, {x.key: graph[x.key]}, x.key) for x in bundles]
        length = min(max(int(most_share * len(reads)), 1), _LONGEST_RUN)
        per_worker = max(math.ceil(len(reads) / (length * self.n_workers)), _RUNS_PER_WORKER)
        n_runs = min(per_worker * self.n_workers, len(reads))
        return [self.task(_run_in_turn, shared, reads[i::n_runs]) for i in range(n_runs)]

    def fold(self, results: list[Any], join: Callable[[list[Any]], Any]) -> Any:
        """Lazy results joined two at a time, in an order that no schedule changes."""
        while len(results) > 1:
            results = [self.task(join, results[i : i + 2]) for i in range(0, len(results), 2)]
        return results[0]

    def compute(self, lazy: list[Any]) -> list[Any]:
        """Run some tasks in one pass."""
        return self.task(list, lazy).compute()
