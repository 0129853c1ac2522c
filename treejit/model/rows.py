"""Reading more rows for a fitted model, in the way that its training rows were read.

`owner` is what messages call the model, such as "DecisionTreeClassifier".
"""

from functools import partial
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data import Dataset, Matrix, Table, as_table
from treejit.data.exposure import as_rates, exposed_weights
from treejit.data.targets import output_columns, read_outputs
from treejit.data.weights import read_weights
from treejit.model.fitted import Model


def read_features(model: Model, X: Any, owner: str = "the model") -> Matrix:
    """All the model's features, read from a table."""
    table = as_table(X)
    with table.reading():
        return model.schema.read(table, owner, model.used_features, True)


def read_used_features(
    model: Model, X: Any, owner: str = "the model", refuses_blank: bool = False
) -> Matrix:
    """The features that a prediction needs. Those that no split reads are left as gaps.

    With `refuses_blank`, it is an error if a column has gone blank whose gaps the tree never met.
    """
    table = as_table(X)
    reads_all = model.gates is not None
    required = partial(never_met_gaps, model) if refuses_blank else None
    with table.reading():
        return model.schema.read(table, owner, model.used_features, reads_all, required)


def never_met_gaps(model: Model, column: int) -> bool:
    """Whether no split of a one-tree model on a column had a training row that lacked a value."""
    is_on_column = np.isin(model.tree.feature, model.schema.features_of(column))
    return not model.tree.saw_missing[is_on_column].any()


def read_row_weights(model: Model, table: Table, sample_weight: Any) -> Floats | None:
    """What each row counts for: its `sample_weight`, times any exposure."""
    if not table.n_rows:
        raise ValueError("X has no rows.")
    exposure = model.schema.read_exposure(table)
    return exposed_weights(read_weights(sample_weight, table), exposure)


def read_outcomes(model: Model, table: Table, y: Any, sample_weight: Any) -> Dataset:
    """The rows' targets and weights, without their features and without `class_weight`."""
    if model.targets[0].is_rate and model.schema.exposure is None and sample_weight is None:
        raise ValueError(
            "This model was fitted with the exposure= of treejit 0.2, so it predicts rates. "
            "Pass y / exposure with sample_weight=exposure, or refit with exposure_column."
        )
    columns = output_columns(model.targets, y)
    if model.custom_criterion is not None:
        columns = model.custom_criterion._as_numbers(columns, table)
    codes = read_outputs(model.targets, columns, table)
    if not table.n_rows:
        raise ValueError("X has no rows.")
    weights = read_weights(sample_weight, table)
    data = Dataset(Matrix(table.n_rows, 0), codes, weights, model.n_classes)
    return as_rates(data, model.schema.read_exposure(table), table)
