"""Shapley values with what the shap package's plots show beside them."""

from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import Feature, Schema, Table, Target
from treejit.data.cells import NUMBER_KINDS, UNUSED_KINDS
from treejit.data.messages import import_extra


def raw_values(schema: Schema, table: Table) -> np.ndarray:
    """The model's columns: numbers as floats, and all else as text, which those plots can sort."""
    if table.sparse is not None:
        return table.sparse.toarray()
    columns = table.columns(schema.locate(table, "the model", []))
    return np.column_stack([_raw(*pair) for pair in zip(schema.features, columns, strict=True)])


def _raw(feature: Feature, column: pd.Series) -> np.ndarray:
    if feature.kind in (*NUMBER_KINDS, *UNUSED_KINDS):
        return pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.where(column.isna(), "missing", column.astype(str).to_numpy(object))


def explanation(
    values: Floats, base: Floats, data: np.ndarray, schema: Schema, targets: tuple[Target, ...]
) -> Any:
    """A `shap.Explanation` of one target's classes, or of every numeric target."""
    outputs = targets[0].labels if targets[0].n_classes else [target.name for target in targets]
    return import_extra("shap", "shap").Explanation(
        values,
        base_values=np.broadcast_to(base, (len(values), *np.shape(base))).copy(),
        data=data,
        feature_names=list(map(str, schema.names)),
        output_names=list(map(str, outputs)) if values.ndim == 3 else None,
    )
