"""Shapley values as a `shap.Explanation`, with the data that the shap package's plots show."""

from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import Feature, Schema, Table, Target, parsing
from treejit.data.cells import NUMBER_KINDS, UNUSED_KINDS
from treejit.data.messages import import_extra


def raw_values(schema: Schema, table: Table) -> np.ndarray:
    """Return the model's columns: numbers as floats, and all else as text, which plots can sort."""
    if table.sparse is not None:
        return table.sparse.toarray()
    columns = table.columns(schema.locate_columns(table, "the model", []))
    pairs = zip(schema.main_features, columns, strict=True)
    return np.column_stack([_floats_or_text(feature, column) for feature, column in pairs])


def _floats_or_text(feature: Feature, column: pd.Series) -> np.ndarray:
    if feature.text_format in parsing.NUMBER_FORMATS:
        return parsing.parse(column.tolist(), feature.text_format)
    if feature.kind in (*NUMBER_KINDS, *UNUSED_KINDS):
        return pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.where(column.isna(), "missing", column.astype(str).to_numpy(object))


def explanation(
    values: Floats, base: Floats, data: np.ndarray, schema: Schema, targets: tuple[Target, ...]
) -> Any:
    """Return a `shap.Explanation` of one target's classes, or of every numeric target."""
    shap = import_extra("shap", "shap")
    output_names = None
    if values.ndim == 3:
        if targets[0].n_classes:
            output_names = [str(label) for label in targets[0].labels]
        else:
            output_names = [str(target.name) for target in targets]
    base_by_row = np.broadcast_to(base, (len(values), *np.shape(base))).copy()
    return shap.Explanation(
        values,
        base_values=base_by_row,
        data=data,
        feature_names=[str(name) for name in schema.column_names],
        output_names=output_names,
    )
