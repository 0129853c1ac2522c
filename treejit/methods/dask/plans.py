"""Mapping over Dask partitions so that the results stay with their rows.

Dask plans each selection of a frame's columns apart. A shuffle under two selections may then run
twice and order the rows differently each time, and a `categorize` under them fails. Neither
happens while something asks for all the columns of that step, so our work does, and drops them.
Plans are only read here, never rewritten.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from treejit.data.messages import import_extra


def _is_a(step: Any, class_name: str) -> bool:
    return any(kind.__name__ == class_name for kind in type(step).__mro__)


def _fragile_steps(frame: Any) -> Iterator[Any]:
    """The latest step that moves rows between partitions, and any `categorize` since."""
    steps = [frame.expr]
    for step in steps:
        if not step.dependencies() or step.npartitions != frame.npartitions:
            continue
        stays_in_partitions = _is_a(step, "Blockwise")
        if step.ndim == 2 and (_is_a(step, "Categorize") or not stays_in_partitions):
            yield step
        if stays_in_partitions:
            steps.append(step.dependencies()[0])


def _on_first(work: Callable[..., Any], n_wanted: int, *parts: Any) -> Any:
    return work(*parts[:n_wanted])


def map_aligned(work: Callable[..., Any], *frames: Any, **options: Any) -> Any:
    """Dask's `map_partitions`, over frames and Series that have the same rows."""
    dd = import_extra("dask.dataframe", "dask")
    fragile = [dd.DataFrame(step) for frame in frames for step in _fragile_steps(frame)]
    whole = [frame[list(frame.columns)[::-1]] for frame in fragile]  # in order, it would be elided
    work = functools.partial(_on_first, work, len(frames))
    return dd.map_partitions(work, *frames, *whole, align_dataframes=False, **options)


def are_in_step(frame: Any) -> bool:
    """Whether the inputs of a `map_aligned`, once optimised, share a read and its partitions."""
    plans = frame.optimize(fuse=False).expr.dependencies()
    reads = [{step._name for step in plan.walk() if not step.dependencies()} for plan in plans]
    return bool(set.intersection(*reads)) and len({plan.npartitions for plan in plans}) == 1
