"""Predictions for Dask frames, as lazy Series and frames with the same rows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from treejit.data import Target, is_dask
from treejit.methods.dask.plans import map_aligned
from treejit.model import Model

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Let a method that gives a result for each row take a Dask frame, and give a lazy result."""

    @functools.wraps(method)
    def wrapper(estimator: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X) or not hasattr(X, "columns"):
            return method(estimator, X, *arguments, **options)
        snapshot = estimator._with(_for_partitions(estimator._model))  # safe from a later refit
        work = functools.partial(_call_on_partition, snapshot, method.__name__)
        meta = work(X._meta)
        schema = estimator._model.schema
        labels = schema.column_names if schema.has_labels else list(X.columns)
        return map_aligned(work, X[labels], meta=meta)

    return wrapper  # type: ignore[return-value]


def _for_partitions(model: Model) -> Model:
    """Return a model that accepts a blank column, as one partition of a sound table may have."""
    schema = model.schema
    if schema.gaps is None:
        return model
    return replace(model, schema=replace(schema, gaps=replace(schema.gaps, refuses_blank=False)))


def _call_on_partition(
    estimator: Any, method_name: str, X: pd.DataFrame
) -> pd.Series | pd.DataFrame:
    """Return a method's result for one partition, labelled by the partition's index."""
    if not len(X):
        X = X.astype(object)  # an empty partition's dtypes may be anything
    result = getattr(estimator, method_name)(X)
    targets = estimator._model.targets
    if method_name.endswith("proba"):
        return _probability_frame(result, X.index, targets)
    names = [target.name for target in targets] if method_name == "predict" else None
    dtype = object if result.dtype.kind in "OU" else result.dtype
    if result.ndim > 1:
        return pd.DataFrame(result, index=X.index, columns=names, dtype=dtype)
    name = names[0] if names else "node"
    return pd.Series(result, index=X.index, dtype=dtype, name=name)


def _probability_frame(
    result: np.ndarray | list[np.ndarray], index: pd.Index, targets: Sequence[Target]
) -> pd.DataFrame:
    """Return probabilities with a column for each class, under each target's name if several."""
    if len(targets) == 1:
        return pd.DataFrame(result, index=index, columns=targets[0].labels)
    frames = {}
    for target, probabilities in zip(targets, result, strict=True):
        frames[target.name] = pd.DataFrame(probabilities, index=index, columns=target.labels)
    return pd.concat(frames, axis=1)
