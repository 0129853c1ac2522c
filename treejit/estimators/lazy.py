"""Answers for Dask frames, as lazy Dask arrays."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from treejit.data.messages import import_extra
from treejit.data.partitions import Part, Partitions
from treejit.data.table import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def _answer(model: Any, name: str, part: Part) -> Any:
    return getattr(model, name)(part.X)


def lazy_on_dask(method: Method) -> Method:
    """Let a method that answers row by row take a Dask frame, and answer by partition."""

    @functools.wraps(method)
    def answer(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(model, X, *arguments, **options)
        parts, arrays = Partitions(X), import_extra("dask.array", "dask")
        like = method(model, pd.DataFrame(columns=X.columns, dtype=object))
        frozen = model._with(model._model)  # a later refit must not change the answers
        blocks = parts.each(functools.partial(_answer, frozen, method.__name__))

        def joined(own: list[Any], empty: np.ndarray) -> Any:
            shape = np.nan, *empty.shape[1:]
            chunks = [arrays.from_delayed(block, shape, meta=empty) for block in own]
            return arrays.concatenate(chunks, allow_unknown_chunksizes=True)

        if isinstance(like, list):
            return [joined([block[i] for block in blocks], x) for i, x in enumerate(like)]
        return joined(blocks, like)

    return answer  # type: ignore[return-value]
