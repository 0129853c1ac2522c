"""Steering Dask's optimiser: reading few columns, without garbling or misaligning the rows."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from treejit.data.messages import import_extra


def _same(part: pd.DataFrame) -> pd.DataFrame:
    return part


def shielded(frame: Any) -> Any:
    """The frame, with selections of columns kept from any `categorize`, which Dask would garble."""
    frames, plan = import_extra("dask.dataframe", "dask"), frame.expr
    for step in frame.expr.walk():
        if type(step).__name__ == "Categorize":
            shield = frames.DataFrame(step).map_partitions(_same, meta=step._meta)
            plan = plan.substitute(step, shield.expr)
    return type(frame)(plan)


def narrowed(frame: Any, labels: list[Hashable] | None) -> Any:
    """A Dask frame with only these columns, if any are given."""
    return shielded(frame) if labels is None else shielded(frame)[labels]


def are_in_step(plans: list[Any]) -> bool:
    """Whether some optimised plans share a read, and end with as many partitions."""
    reads = [{step._name for step in plan.walk() if not step.dependencies()} for plan in plans]
    return bool(set.intersection(*reads)) and len({plan.npartitions for plan in plans}) == 1
