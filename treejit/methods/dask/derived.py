"""The derived features of a partitioned table: calendar parts, and the scores of levels.

Each takes more passes, but only if the table has such columns. Scores are worked out on the
client, by the code that works in memory. That needs the column's codes, y and the weights of every
row. Those rows are few: a column of many levels has under 100 for each, so under 6.6 million.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from treejit._jit import SERIAL, Floats, Ints
from treejit.data import Dataset, Matrix
from treejit.data.level_scores import many_level_columns
from treejit.data.local_time import Coverage, LocalTimes
from treejit.data.schema_learning import calendar_features
from treejit.engine import Grower, Settings
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.reader import Reader
from treejit.methods.recounting import needs_recount, recounted
from treejit.model import Tree, apply
from treejit.model.row_reader import RowReader


def with_calendar_parts(
    reader: Reader, parts: Partitions, row_reader: RowReader, n_rows: int
) -> Reader:
    """Return a reader whose schema has the calendar parts that the whole table offers."""
    schema = reader.schema
    parts_by_column = row_reader.calendar_parts(schema)
    if not parts_by_column:
        return reader
    columns = list(parts_by_column)
    narrow = reader.only(columns)
    runs = parts.runs(partial(_cover, narrow, columns), narrow.labels, 1.0)
    by_column = zip(*parts.compute(runs), strict=True)
    features = list(schema.features)
    for column, coverages in zip(columns, by_column, strict=True):
        coverage = Coverage.merged(list(coverages))
        features += calendar_features(features[column], coverage, parts_by_column[column])
    reader = replace(reader, schema=replace(schema, features=tuple(features)))

    tested = row_reader.features_to_test(reader.schema, n_rows)
    if not tested:
        return reader
    values, outcomes, _ = _gather(reader, parts, tested)
    return replace(reader, schema=row_reader.with_idle_parts(reader.schema, values, outcomes))


def _cover(reader: Reader, columns: list[int], run: Iterator[Partition]) -> list[Coverage]:
    """Return the coverage of each of some columns, over some partitions."""
    coverages: list[list[Coverage]] = [[] for _ in columns]
    for part in run:
        values = reader.read(part).matrix.take(None, columns)
        for place, column in enumerate(columns):
            zone = reader.schema.features[column].zone
            coverages[place].append(LocalTimes(values[place], zone).coverage)
    return [Coverage.merged(of_column) for of_column in coverages]


def with_scores(
    reader: Reader, parts: Partitions, row_reader: RowReader, n_rows: int
) -> tuple[Reader, Dataset | None]:
    """Return a reader that gives cross-fitted scores; and if any, the rows without features.

    `n_rows` is the number of rows that have weight.
    """
    columns = many_level_columns(reader.schema, n_rows) if row_reader.judges_levels else []
    if not columns:
        return reader, None
    codes_by_column, outcomes, sizes = _gather(reader, parts, columns)
    cross_fitting = row_reader.cross_fitting(reader.schema, codes_by_column, outcomes, None)
    if cross_fitting is None:
        return reader, None

    cross_fitting = cross_fitting.judged()
    stops = np.cumsum(sizes, dtype=np.int64)
    values = {i: np.split(of_rows, stops[:-1]) for i, of_rows in cross_fitting.values().items()}
    reader = replace(reader, schema=cross_fitting.schema, cross_fitted=values)
    matrix = Matrix(sum(sizes), len(reader.schema.features))
    matrix.put_gaps()
    return reader, reader.weigh(replace(outcomes, matrix=matrix))


def _gather(
    reader: Reader, parts: Partitions, features: list[int]
) -> tuple[dict[int, Floats], Dataset, list[int]]:
    """Return some features' values, all the rows without features, and the partitions' sizes."""
    narrow = replace(reader.only(features), class_factors=None)
    pieces = parts.compute(parts.each(partial(_piece_of, narrow, features)))
    *values, targets, weights = np.hstack(pieces)
    outcomes = Dataset(Matrix(len(targets), 0), targets, weights, reader.target.n_classes)
    sizes = [piece.shape[1] for piece in pieces]
    return dict(zip(features, values, strict=True)), outcomes, sizes


def _piece_of(reader: Reader, columns: list[int], part: Partition) -> np.ndarray:
    """Return a line for each of some columns of a partition, and then for y and the weights."""
    data = reader.read(part)
    table = data.matrix.take(None, columns, 2)
    table[-2] = data.targets
    table[-1] = 1.0 if data.weights is None else data.weights
    return table


def recounted_on_partitions(
    tree: Tree, parts: Partitions, reader: Reader, outcomes: Dataset | None, settings: Settings
) -> Tree:
    """Return a tree with the counts of the rows that meet its rules, if it splits on scores."""
    if outcomes is None or not needs_recount(tree, reader.schema):
        return tree

    def route(shape: Tree, is_cross_fitted: bool, known: Ints | None) -> Ints:
        if known is not None and known.min() >= 0:
            return known
        narrow = reader.only(shape.used_features)
        if not is_cross_fitted:
            narrow = replace(narrow, cross_fitted={})
        return np.concatenate(parts.compute(parts.each(partial(_leaves_of, narrow, shape))))

    grower = Grower(outcomes, settings, SERIAL, n_trees=0)
    return recounted(tree, grower, route, keeps_limits=True)


def _leaves_of(reader: Reader, tree: Tree, part: Partition) -> Ints:
    return apply(tree, reader.read(part).matrix, None, SERIAL)
