"""Reading feature values where the user keeps them."""

import numpy as np

from treejit.kernels.compiler import inlined, kernel
from treejit.kernels.intrinsics import load_double, load_single
from treejit.kernels.layout import Floats, Indices, Record, Records, Sample


@inlined
def value_at(column: Record, row: int) -> float:
    """One cell, as a float64."""
    address = column["address"] + column["stride"] * np.int64(row)
    return np.float64(load_single(address)) if column["is_single"] else load_double(address)


@inlined
def weight_at(sample: Sample, position: int) -> float:
    """The weight of the row at a position of the sample."""
    return sample.weights[np.uint64(position)] if len(sample.weights) else 1.0


@kernel
def gather(columns: Records, rows: Indices, values: Floats) -> None:
    """Copy `rows` of every column into `values`, shaped (columns, rows)."""
    for feature in range(len(columns)):
        column = columns[feature]
        for i in range(len(rows)):
            values[feature, i] = value_at(column, rows[i])
