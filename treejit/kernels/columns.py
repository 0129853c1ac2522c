"""Reading feature values where the user keeps them."""

import numpy as np

from treejit.kernels.compiler import inlined, kernel, variant_of
from treejit.kernels.intrinsics import load_double, load_index, load_single
from treejit.kernels.layout import Floats, Indices, Ints, Record, Records, Sample


@inlined
def value_at(column: Record, row: int) -> float:
    """One cell, as a float64."""
    address = column["address"] + column["stride"] * np.int64(row)
    return np.float64(load_single(address)) if column["is_single"] else load_double(address)


@variant_of(value_at, "n_stored")
def _stored_value_at(column: Record, row: int) -> float:
    first, n_left, wanted = 0, column["n_stored"], np.int64(row)
    while n_left > 1:
        half = n_left >> 1
        first += half * (load_index(column["rows_address"] + 4 * (first + half)) <= wanted)
        n_left -= half
    is_stored = n_left > 0 and load_index(column["rows_address"] + 4 * first) == wanted
    return load_double(column["address"] + 8 * first) if is_stored else 0.0


@inlined
def read_values(column: Record, rows: Indices, places: Ints, values: Floats) -> None:
    """The cells of the rising `rows` at some rising places."""
    for i in range(len(places)):
        values[i] = value_at(column, rows[np.uint64(places[i])])


@variant_of(read_values, "n_stored")
def _merge_values(column: Record, rows: Indices, places: Ints, values: Floats) -> None:
    done, n_stored = 0, column["n_stored"]
    for i in range(len(places)):
        row = np.int64(rows[np.uint64(places[i])])
        if n_stored > 16 * len(places):
            values[i] = value_at(column, row)
            continue
        while done < n_stored and load_index(column["rows_address"] + 4 * done) < row:
            done += 1
        is_stored = done < n_stored and load_index(column["rows_address"] + 4 * done) == row
        values[i] = load_double(column["address"] + 8 * done) if is_stored else 0.0


@inlined
def part_of(sample: Sample, node: Record) -> Sample:
    """A node's own range of the sample."""
    start, stop = node["start"], node["stop"]
    return Sample(sample.rows[start:stop], sample.targets[start:stop], sample.weights[start:stop])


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
