"""Mapping over Dask partitions so that the results stay with their rows.

A Dask frame is a *plan*: a graph of *steps*, which Dask optimises before it runs them. Dask plans
each selection of a frame's columns apart. A shuffle under two selections may then run twice and
order the rows differently each time, and a `categorize` under them fails. Such steps are called
*fragile* here. Neither fault happens while something asks for all the columns of the fragile step,
so our work asks for them, and drops them. Plans are only read here, never rewritten.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from treejit.data.messages import import_extra


def _is_a(step: Any, class_name: str) -> bool:
    """Return whether a step is of one of Dask's classes, without importing that class."""
    return any(base.__name__ == class_name for base in type(step).__mro__)


def _fragile_steps(frame: Any) -> Iterator[Any]:
    """Yield the latest step that moves rows between partitions, and any `categorize` since."""
    step = frame.expr
    while step.dependencies() and step.npartitions == frame.npartitions:
        moves_rows = not _is_a(step, "Blockwise")
        if step.ndim == 2 and (moves_rows or _is_a(step, "Categorize")):
            yield step
        if moves_rows:
            return
        step = step.dependencies()[0]


def _call_on_first(work: Callable[..., Any], n_wanted: int, *partitions: Any) -> Any:
    """Call `work` on the first few partitions, and drop the rest."""
    return work(*partitions[:n_wanted])


def map_aligned(work: Callable[..., Any], *frames: Any, **options: Any) -> Any:
    """Apply Dask's `map_partitions` to frames and Series that have the same rows."""
    dd = import_extra("dask.dataframe", "dask")
    whole_steps = []
    for frame in frames:
        for step in _fragile_steps(frame):
            fragile = dd.DataFrame(step)
            # Dask would optimise away a selection of all the columns in their own order.
            reversed_columns = list(fragile.columns)[::-1]
            whole_steps.append(fragile[reversed_columns])
    work = functools.partial(_call_on_first, work, len(frames))
    return dd.map_partitions(work, *frames, *whole_steps, align_dataframes=False, **options)


def are_in_step(frame: Any) -> bool:
    """Return whether a `map_aligned`'s inputs, once optimised, share a read and its partitions."""
    plans = frame.optimize(fuse=False).expr.dependencies()
    reads_by_plan = []
    for plan in plans:
        reads_by_plan.append({step._name for step in plan.walk() if not step.dependencies()})
    shared_reads = set.intersection(*reads_by_plan)
    partition_counts = {plan.npartitions for plan in plans}
    return bool(shared_reads) and len(partition_counts) == 1
