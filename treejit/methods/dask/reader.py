"""How any partition becomes arrays, once the whole table's schema is known."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from treejit._jit import Floats
from treejit.data import Dataset, Matrix, Schema, Table, Target
from treejit.data.exposure import as_rates
from treejit.data.messages import CollectWarnings
from treejit.data.weights import read_weights
from treejit.methods.dask.partitions import Partition


@dataclass(frozen=True, eq=False)
class Reader:
    """How any partition becomes arrays."""

    schema: Schema
    target: Target
    class_factors: Floats | None  # by class: its `class_weight`
    #: The features to read, if not all. The others keep their places, with meaningless values.
    wanted: list[int] | None = None
    #: By the position of each scored feature: its cross-fitted values, partition by partition.
    cross_fitted: Mapping[int, list[np.ndarray]] = field(default_factory=dict)

    def only(self, features: Iterable[int]) -> "Reader":
        """Return a reader that needs just the columns of some features, and of any exposure."""
        wanted = set(features)
        wanted.update(self.schema.columns_of(wanted))
        if self.schema.exposure is not None:
            wanted.add(self.schema.exposure)
        if not wanted:  # a table must have a column
            wanted.add(0)
        if len(wanted) == len(self.schema.features):
            return replace(self, wanted=None)
        return replace(self, wanted=sorted(wanted))

    @property
    def labels(self) -> list[Hashable] | None:
        """The columns that the reader needs, or None for all."""
        return None if self.wanted is None else self._wanted_schema.column_names

    def read(self, part: Partition) -> Dataset:
        """Return one partition's features, targets and weights."""
        table = Table(part.X)
        if not table.n_rows:
            table = Table(part.X.astype(object))  # an empty partition's dtypes may be anything
        codes = self.target.read(part.y, table)
        weights = read_weights(part.sample_weight, table, is_part=True)
        matrix = self._matrix_of(table)
        if self.cross_fitted:
            scores = {i: by_part[part.position] for i, by_part in self.cross_fitted.items()}
            matrix = matrix.with_values(scores)
        data = Dataset(matrix, codes, weights, self.target.n_classes)
        exposures = self._wanted_schema.read_exposure(table)
        return self.weigh(as_rates(data, exposures, table, is_part=True))

    def weigh(self, data: Dataset) -> Dataset:
        """Return some rows with any class weights applied."""
        if self.class_factors is None:
            return data
        weights = self.class_factors[data.targets.astype(np.intp)]
        if data.weights is not None:
            weights = data.weights * weights
        return data.with_class_weights(weights)

    @property
    def _wanted_schema(self) -> Schema:
        if self.wanted is None:
            return self.schema
        features = tuple(self.schema.features[position] for position in self.wanted)
        return replace(self.schema, features=features, gaps=None)

    def _matrix_of(self, table: Table) -> Matrix:
        """Return a matrix of every feature, in which each unwanted one repeats the first wanted."""
        if self.wanted is None:
            return read_quietly(self.schema, table)
        places = np.zeros(len(self.schema.features), np.intp)
        places[self.wanted] = np.arange(len(self.wanted), dtype=np.int64)
        return read_quietly(self._wanted_schema, table).select(places)


def read_quietly(schema: Schema, table: Table) -> Matrix:
    """Return some training rows as a schema's features. The first pass gave any warnings."""
    with CollectWarnings() as warnings:
        matrix = schema.read(table)
        warnings.clear()
    return matrix
