"""Rows on their way between workers. A *table*'s lines are values, targets and any weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.data.survey import Reader
from treejit.kernels.layout import Floats, Sample
from treejit.training.cluster.coding import CHANGED

#: Tables by the number of the node or question that they are for.
Tables = dict[int, Floats]


def table_of(matrix: Matrix, rows: Sample, features: list[int] | slice = slice(None)) -> Floats:
    """The table of some rows."""
    weights = [rows.weights] if len(rows.weights) else []
    return np.vstack([matrix.take(rows.rows, features), rows.targets, *weights])


def parcels_of(pieces: dict[int, list[Floats]], groups: Sequence[Sequence[int]]) -> list[Tables]:
    """The pieces, joined and sorted for the tasks that take each group of keys."""
    return [{key: np.hstack(pieces.pop(key)) for key in own if key in pieces} for own in groups]


def joined(parcels: Sequence[Mapping[int, Floats]], key: int) -> Floats:
    """One key's table from all the parcels."""
    pieces = [parcel[key] for parcel in parcels if key in parcel]
    if not pieces:
        raise ValueError(CHANGED)
    return np.hstack(pieces)


def dataset_of(table: Floats, reader: Reader) -> Dataset:
    """A table of all the features, for the in-memory engine."""
    width = len(reader.schema.features)
    weights = table[width + 1] if len(table) > width + 1 else None
    matrix = reader.schema.matrix_of(table[:width])
    return Dataset(matrix, table[width], weights, reader.target.n_classes)
