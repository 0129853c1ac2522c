"""Rows on their way between workers.

A *table* is one array with a column for each row. Its lines are the features' values, then the
targets, and then the weights if there are any.
"""

import numpy as np

from treejit._jit import Floats
from treejit.data import Dataset, Matrix
from treejit.engine import Sample
from treejit.methods.dask.coding import CHANGED
from treejit.methods.dask.reader import Reader

#: Pieces of tables, by their *key*: the number of the node or request that they are for.
Parcel = dict[int, list[Floats]]


def table_of(matrix: Matrix, rows: Sample, features: list[int] | slice = slice(None)) -> Floats:
    """Return the table of some rows and features."""
    last_lines = [rows.targets]
    if len(rows.weights):
        last_lines.append(rows.weights)
    table = matrix.take(rows.rows, features, len(last_lines))  # with room for those lines
    table[-len(last_lines) :] = last_lines
    return table


def parcels_of(pieces: Parcel, groups: list[list[int]]) -> list[Parcel]:
    """Divide some pieces into one parcel for each group of keys, which one task will take."""
    parcels = []
    for keys in groups:
        parcels.append({key: pieces[key] for key in keys if key in pieces})
    return parcels


def joined(parcels: list[Parcel], key: int) -> Floats:
    """Return one key's table, from its pieces in all the parcels."""
    pieces: list[Floats] = []
    for parcel in parcels:
        pieces += parcel.get(key, [])
    if not pieces:  # an earlier pass counted rows here
        raise ValueError(CHANGED)
    return np.hstack(pieces)


def dataset_of(table: Floats, reader: Reader) -> Dataset:
    """Return a table of all the features as a dataset for the in-memory engine."""
    n_features = len(reader.schema.features)
    matrix = reader.schema.matrix_of(table[:n_features])
    targets = table[n_features]
    has_weights = len(table) > n_features + 1
    weights = table[n_features + 1] if has_weights else None
    return Dataset(matrix, targets, weights, reader.target.n_classes)
