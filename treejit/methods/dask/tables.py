"""Rows on their way between workers. A *table* stacks their values, targets and any weights."""

import numpy as np

from treejit._jit import Floats
from treejit.data import Dataset, Matrix
from treejit.engine import Sample
from treejit.methods.dask.coding import CHANGED
from treejit.methods.dask.summary import Reader

#: Pieces of tables, by the number of the node or request that they are for.
Parcel = dict[int, list[Floats]]


def table_of(matrix: Matrix, rows: Sample, features: list[int] | slice = slice(None)) -> Floats:
    """The table of some rows."""
    last = [rows.targets, rows.weights] if len(rows.weights) else [rows.targets]
    table = matrix.take(rows.rows, features, len(last))
    table[-len(last) :] = last
    return table


def parcels_of(pieces: Parcel, groups: list[list[int]]) -> list[Parcel]:
    """A parcel for the task that takes each group of keys."""
    return [{key: pieces[key] for key in group if key in pieces} for group in groups]


def joined(parcels: list[Parcel], key: int) -> Floats:
    """One key's table from all the parcels."""
    pieces = [piece for parcel in parcels for piece in parcel.get(key, ())]
    if not pieces:
        raise ValueError(CHANGED)
    return np.hstack(pieces)


def dataset_of(table: Floats, reader: Reader) -> Dataset:
    """A table of all the features, for the in-memory engine."""
    width = len(reader.schema.features)
    weights = table[width + 1] if len(table) > width + 1 else None
    matrix = reader.schema.matrix_of(table[:width])
    return Dataset(matrix, table[width], weights, reader.target.n_classes)
