"""Reading the `monotonic_cst` parameter."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from treejit.data.feature import refuse_exposure
from treejit.data.messages import count, plain, quote, suggestion
from treejit.data.schema import Schema


def read_monotonic(given: Any, schema: Schema) -> tuple[int, ...]:
    """Return `monotonic_cst` as a sign for each feature; empty if no column is constrained."""
    if given is None:
        return ()
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        given = given.to_dict()
    if isinstance(given, Mapping):
        for name in given:
            if name not in schema.column_names:
                hint = suggestion(name, schema.column_names)
                raise ValueError(f"monotonic_cst names {quote(name)}{hint}, which X lacks.")
        given = [given.get(name, 0) for name in schema.column_names]
    signs = [plain(sign) for sign in given]
    if len(signs) != len(schema.column_names) or not all(sign in (-1, 0, 1) for sign in signs):
        width = count(len(schema.column_names), "column")
        raise ValueError(f"monotonic_cst needs -1, 0 or 1 for each of X's {width}: {quote(signs)}.")
    signs = [signs[column] for column in schema.column_of]
    for sign, feature in zip(signs, schema.features, strict=True):
        if sign and feature.main is not None:
            raise ValueError(
                f"monotonic_cst constrains {quote(feature.name)}, whose calendar parts the model "
                "uses. Fit afresh with the constraint."
            )
        if sign:
            refuse_exposure(feature)
        if sign and feature.reading.splits_by_subset:
            raise ValueError(
                f"monotonic_cst constrains {quote(feature.name)}, whose levels have no order. Make "
                "it an ordered category."
            )
    return tuple(map(int, signs)) if any(signs) else ()
