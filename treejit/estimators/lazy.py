"""Answers for Dask frames, as lazy Series and frames with the same rows."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import pandas as pd

from treejit.data import is_dask
from treejit.methods.dask.plans import map_aligned

Method = TypeVar("Method", bound=Callable[..., Any])


def _labelled(model: Any, name: str, X: pd.DataFrame) -> pd.Series | pd.DataFrame:
    answers = getattr(model, name)(X if len(X) else X.astype(object))
    targets = model._model.targets
    if name.endswith("proba"):
        pairs = zip(targets, answers if len(targets) > 1 else [answers], strict=True)
        parts = {t.name: pd.DataFrame(own, X.index, t.labels) for t, own in pairs}
        return pd.concat(parts, axis=1) if len(parts) > 1 else parts[targets[0].name]
    names = [target.name for target in targets] if name == "predict" else None
    dtype = object if answers.dtype.kind in "OU" else answers.dtype
    if answers.ndim > 1:
        return pd.DataFrame(answers, X.index, names, dtype)
    return pd.Series(answers, X.index, dtype, names[0] if names else "node")


def lazy_on_dask(method: Method) -> Method:
    """Let a method that answers row by row take a Dask frame, and answer by partition."""

    @functools.wraps(method)
    def answer(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X) or not hasattr(X, "columns"):
            return method(model, X, *arguments, **options)
        frozen = model._with(model._model)  # a later refit must not change the answers
        work = functools.partial(_labelled, frozen, method.__name__)
        meta = work(X._meta)
        schema = model._model.schema
        labels = schema.names if schema.has_labels else list(X.columns)
        return map_aligned(work, X[labels], meta=meta)

    return answer  # type: ignore[return-value]
