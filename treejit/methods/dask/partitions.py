"""Dask frames: running work on every partition, wherever Dask schedules it."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from treejit.data import is_dask
from treejit.data.messages import import_extra
from treejit.methods.dask.plans import are_in_step, map_aligned

# A *run* is the partitions that one task reads in turn.
_LONGEST_RUN = 32  # a lost worker or a Ctrl-C costs a run
_RUNS_PER_WORKER = 3  # with fewer, Dask deals them out at once, not as workers come free

_LOCAL_TASK_BYTES = 256 * 2**20
_MEMORY_PER_TASK_BYTE = 10  # a task's rows are held in pieces, joined, binned and sorted
_KEPT_PER_TASK_BYTE = 2  # a worker may keep this many tasks' worth of partitions


class Partition(NamedTuple):
    """One partition, in memory."""

    X: pd.DataFrame
    y: Any = None
    sample_weight: Any = None
    position: int = 0  # among the partitions


def _boxed(*pieces: Any) -> pd.Series:
    """Put a `Partition` in a *box*: a Series of one item, which Dask takes for a partition."""
    return pd.Series(np.fromiter([Partition(*pieces)], object))


def _run_on_one(work: Callable[..., Any], position: int, box: pd.Series, *extras: Any) -> Any:
    return work(box.iloc[0]._replace(position=position), *extras)


def _run_in_turn(work: Callable[..., Any], positions: list[int], sources: list[Any]) -> Any:
    """Call `work` on an iterator of partitions. A source is a box, or a function that reads one."""

    def partitions() -> Iterator[Partition]:
        for position, source in zip(positions, sources, strict=True):
            # No name holds the box, so its memory can be freed before the next is read.
            yield (source() if callable(source) else source).iloc[0]._replace(position=position)

    return work(partitions())


class Partitions:
    """The partitions of aligned Dask collections. Each pass reads them, unless they are kept."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.dask = import_extra("dask", "dask")
        dd = import_extra("dask.dataframe", "dask")
        if not isinstance(X, dd.DataFrame):
            raise TypeError(f"X must be a Dask DataFrame, not a Dask {type(X).__name__}.")
        columns = {"y": y}
        if sample_weight is not None:
            columns["sample_weight"] = sample_weight
        for name, column in columns.items():
            if not is_dask(column) or not isinstance(column, dd.Series):
                raise TypeError(
                    f"With a Dask X, {name} must be one Dask Series, such as ddf[name]."
                )
            if column.npartitions != X.npartitions:
                raise ValueError(
                    f"X has {X.npartitions:,} partitions, but {name} has {column.npartitions:,}. "
                    "Take both from one frame."
                )
        self._X = X
        self._columns = list(columns.values())
        self._boxes = self._lazy_boxes(None)
        self._is_kept = False

    def __len__(self) -> int:
        return len(self._boxes)

    def _lazy_boxes(self, labels: list[Hashable] | None) -> list[Any]:
        """Return a lazy box for each partition, with these columns of X, or with None all.

        Dask merges the partitions of narrow reads. That decides the rows of a `random_split`, so
        it is stopped only where it could part X's rows from y's.
        """
        X = self._X if labels is None else self._X[labels]
        boxes = map_aligned(_boxed, X, *self._columns, enforce_metadata=False, meta=(None, object))
        options = {} if are_in_step(boxes) else {"optimization.tune.active": False}
        with self.dask.config.set(options):
            return boxes.to_delayed()

    @functools.cached_property
    def _processes(self) -> list[dict[str, Any]]:
        """What the cluster's scheduler knows of each worker process. Empty without a cluster."""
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
        """The number of tasks that can run at once."""
        n_threads = sum(process["nthreads"] for process in self._processes)
        return n_threads or joblib.cpu_count()

    @property
    def task_bytes(self) -> int:
        """The data, as float64, that one task is given if its work can be cut that fine."""
        bytes_per_thread = [
            process["memory_limit"] // process["nthreads"]
            for process in self._processes
            if process["memory_limit"]
        ]
        default = _LOCAL_TASK_BYTES
        if bytes_per_thread:
            default = min(bytes_per_thread) // _MEMORY_PER_TASK_BYTE
        return self.dask.utils.parse_bytes(self.dask.config.get("treejit.task-bytes", default))

    def task_rows(self, n_features: int) -> int:
        """Return how many rows, each with a target and a weight, fit in `task_bytes`."""
        row_bytes = 8 * (n_features + 2)
        return max(self.task_bytes // row_bytes, 1)

    def keep_if_small(self, n_bytes: int) -> None:
        """Have the workers hold the partitions, if they take a small part of their memory."""
        if not self.is_local and n_bytes <= _KEPT_PER_TASK_BYTE * self.task_bytes * self.n_workers:
            self._boxes = list(self.dask.persist(*self._boxes))
            self._is_kept = True

    def constant(self, value: Any) -> Any:
        """Return a lazy value that is sent once, however many tasks use it."""
        return self.dask.delayed(value, traverse=False)

    def task(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Return a lazy call, whose arguments may be lazy."""
        return self.dask.delayed(work)(*arguments)

    def each(self, work: Callable[..., Any], *extras: Sequence[Any]) -> list[Any]:
        """Return lazy calls of `work` on each `Partition`, and on its entry in any `extras`."""
        shared_work = self.constant(work)
        tasks = []
        for position, entries in enumerate(zip(self._boxes, *extras, strict=True)):
            tasks.append(self.task(_run_on_one, shared_work, position, *entries))
        return tasks

    def runs(
        self, work: Callable[..., Any], labels: list[Hashable] | None, most_share: float
    ) -> list[Any]:
        """Return lazy calls of `work` on iterators of `Partition`s, whose X needs only `labels`.

        Where reading a partition needs no other task, as with files, one task reads several in
        turn, up to `most_share` of them all. What `work` sums over them then stays on one worker.
        """
        shared_work = self.constant(work)
        boxes = self._boxes if labels is None or self._is_kept else self._lazy_boxes(labels)
        graph = dict(boxes[0].dask)
        if self._is_kept or any(self.dask.core.get_dependencies(graph, box.key) for box in boxes):
            return [self.task(_run_in_turn, shared_work, [i], [box]) for i, box in enumerate(boxes)]

        readers = []
        for box in boxes:
            readers.append(functools.partial(self.dask.get, {box.key: graph[box.key]}, box.key))
        n_runs = self._n_runs(len(readers), most_share)
        positions = list(range(len(readers)))
        tasks = []
        for i in range(n_runs):
            tasks.append(
                self.task(_run_in_turn, shared_work, positions[i::n_runs], readers[i::n_runs])
            )
        return tasks

    def _n_runs(self, n_partitions: int, most_share: float) -> int:
        """Return a number of runs that keeps each short enough, and gives every worker as many."""
        longest = min(max(int(most_share * n_partitions), 1), _LONGEST_RUN)
        per_worker = max(math.ceil(n_partitions / (longest * self.n_workers)), _RUNS_PER_WORKER)
        return min(per_worker * self.n_workers, n_partitions)

    def fold(self, results: list[Any], join: Callable[[list[Any]], Any]) -> Any:
        """Join lazy results two at a time, in an order that no schedule changes."""
        while len(results) > 1:
            results = [self.task(join, results[i : i + 2]) for i in range(0, len(results), 2)]
        return results[0]

    def compute(self, lazy: list[Any]) -> list[Any]:
        """Run some tasks in one pass, and return their results."""
        return self.task(list, lazy).compute()
