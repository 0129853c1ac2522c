"""Learning the schema and the target of a partitioned table."""

import functools
import math
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Matrix, Schema, Table, Target, targets
from treejit.data.decisions import with_usual_event
from treejit.data.exposure import as_rates, read_exposure
from treejit.data.feature import Feature
from treejit.data.fingerprint import Fingerprint
from treejit.data.gaps import Gaps
from treejit.data.learning import Tally, merge_parts
from treejit.data.lookup import find_exposure
from treejit.data.messages import warn
from treejit.data.profiles import Profile, weighted_bands
from treejit.data.schema_learning import learn_partition
from treejit.data.table import MAX_ROWS
from treejit.data.weights import class_factors, read_weights
from treejit.methods.dask.derived import with_calendar_parts, with_scores
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.methods.dask.reader import Reader, read_quietly
from treejit.model import Model
from treejit.model.row_reader import RowReader

_SAMPLE_ROWS = 4_096  # from all the partitions together


@dataclass(frozen=True, eq=False)
class TableSummary:
    """What must be known of a whole table before a tree can grow on it."""

    reader: Reader
    sample: Matrix  # a few rows from everywhere
    sample_weights: Floats  # of those rows, as they were given
    sample_sizes: Floats  # how many rows of its partition each of those stands for
    extremes: Dataset  # two rows, with the least and the greatest target
    sizes: list[int]  # by partition: the number of rows
    weights: Floats  # by partition: the sum of the weights
    n_rows: int  # that have weight
    n_bytes: int  # of X in pandas
    heaviest: float  # the greatest weight of a row
    has_fractions: bool  # among the weights
    is_even: bool  # whether all rows weigh the same
    #: If some column's levels are scored: the targets and weights of all the rows.
    outcomes: Dataset | None

    def recorded_in(self, model: Model) -> Model:
        """Return a model with the table's fingerprint and profiles, both taken from the sample."""
        of_sample = Fingerprint.of(self.reader.schema, self.sample, None)
        model = model.with_fingerprints(replace(of_sample, n_rows=sum(self.sizes)))
        columns = model.profiled_features
        has_weight = self.sample_weights > 0.0
        if not has_weight.any():  # so the sample says nothing of the few rows that have weight
            return model
        by_rows = weighted_bands(self.sample, columns, self.sample_sizes * has_weight)
        profiles = map(Profile, by_rows)
        if np.ptp(self.sample_weights[has_weight]):
            weights = self.sample_sizes * self.sample_weights
            profiles = map(Profile, by_rows, weighted_bands(self.sample, columns, weights))
        return replace(model, profiles=dict(zip(columns, profiles, strict=True)))


class _ClassTotals(NamedTuple):
    """What some rows hold of each class. The rows of a numeric target count as one class."""

    n_rows: Floats  # that have weight
    weights: Floats
    n_fractions: Floats  # rows whose weight is no whole number
    heaviest: Floats  # the greatest weight of a row


class _PartitionSummary(NamedTuple):
    """What one partition shows by itself. Its levels and classes are just those that it holds."""

    columns: list[Feature | Tally]
    target: Target
    target_dtype: Any
    warnings: list[str]
    n_rows: int
    n_bytes: int
    sample: pd.DataFrame
    sample_weights: Floats
    least_target: float
    greatest_target: float
    least_weight: float
    greatest_weight: float
    by_class: _ClassTotals


def summarise(parts: Partitions, row_reader: RowReader) -> TableSummary:
    """Describe the whole table. That takes one pass, and more for any derived features."""
    n_sampled = math.ceil(_SAMPLE_ROWS / len(parts))
    work = functools.partial(_summarise_partition, row_reader, n_sampled)
    by_partition = parts.compute(parts.each(work))
    sizes = [0 if summary is None else summary.n_rows for summary in by_partition]
    if not 0 < sum(sizes) <= MAX_ROWS:
        raise ValueError(f"X has {sum(sizes):,} rows, and must have from 1 to {MAX_ROWS:,}.")
    summaries = [summary for summary in by_partition if summary is not None]

    warnings: list[str] = []
    schema = _merged_schema(summaries, warnings)
    target = _merged_target(summaries, row_reader, warnings)
    warn(_distinct_warnings(summaries, warnings))

    totals = _totals_by_partition(by_partition, target)
    class_rows = totals.n_rows.sum(axis=0)
    class_weights = totals.weights.sum(axis=0)
    target = targets.with_higher_class(target, summaries[0].target_dtype)
    target = with_usual_event(target, class_rows)
    factors = _class_factors(row_reader.class_weight, target, class_weights)
    if not 0.0 < class_weights @ factors < np.inf:
        raise ValueError("The weights are all zero, or their sum is infinite.")

    least_target = min(summary.least_target for summary in summaries)
    greatest_target = max(summary.greatest_target for summary in summaries)
    extreme_targets = np.array([least_target, greatest_target])
    least_weight = min(summary.least_weight for summary in summaries)
    greatest_weight = max(summary.greatest_weight for summary in summaries)
    reader = Reader(schema, target, None if row_reader.class_weight is None else factors)
    reader = with_calendar_parts(reader, parts, row_reader, sum(sizes))
    reader, outcomes = with_scores(reader, parts, row_reader, int(class_rows.sum()))
    schema = reader.schema
    samples = [read_quietly(schema, Table(summary.sample)).take() for summary in summaries]
    sample = schema.matrix_of(np.hstack(samples))
    gaps = Gaps.of(schema.main_features_of(sample), ())
    return TableSummary(
        reader=replace(reader, schema=replace(schema, gaps=gaps)),
        sample=sample,
        sample_weights=np.concatenate([summary.sample_weights for summary in summaries]),
        sample_sizes=np.concatenate([_sample_sizes(summary) for summary in summaries]),
        extremes=Dataset(Matrix(2, 0), extreme_targets, None, target.n_classes),
        sizes=sizes,
        weights=totals.weights @ factors,
        n_rows=int(class_rows[factors > 0].sum()),
        n_bytes=sum(summary.n_bytes for summary in summaries),
        heaviest=float((totals.heaviest * factors).max()),
        has_fractions=bool(totals.n_fractions.any() or (factors % 1).any()),
        is_even=bool(least_weight == greatest_weight and factors.min() == factors.max()),
        outcomes=outcomes,
    )


def _sample_sizes(summary: _PartitionSummary) -> Floats:
    n_sampled = len(summary.sample)
    return np.full(n_sampled, summary.n_rows / n_sampled, np.float64)


def _summarise_partition(
    row_reader: RowReader, n_sampled: int, part: Partition
) -> _PartitionSummary | None:
    """Return what one partition shows, with a sample of its rows; None if it is empty."""
    table = Table(part.X)
    if not table.n_rows and not len(part.y):
        return None
    for name, column in (("y", part.y), ("sample_weight", part.sample_weight)):
        if column is not None and not column.index.equals(part.X.index):
            raise ValueError(
                f"{name} and X have other row labels in a partition. Take both from one frame."
            )
    warnings: list[str] = []
    columns = learn_partition(
        table, row_reader.categorical_features, warnings, row_reader.exposure_column
    )
    target, codes = targets.learn_target(part.y, table, row_reader.regressor_name, warnings)
    weights = read_weights(part.sample_weight, table, is_part=True)
    data = Dataset(Matrix(table.n_rows, 0), codes, weights, target.n_classes)
    exposure = find_exposure(table.names, row_reader.exposure_column)
    if exposure is not None:
        units = read_exposure(table.column(exposure), table.names[exposure], table)
        data = as_rates(data, units, table, is_part=True)
    weights = np.ones(table.n_rows) if data.weights is None else data.weights
    classes = data.targets.astype(np.intp) if target.n_classes else np.zeros(table.n_rows, np.intp)
    sampled = np.random.RandomState(0).permutation(table.n_rows)[:n_sampled]
    given_weights = data.sample_weights
    return _PartitionSummary(
        columns=columns,
        target=target,
        target_dtype=part.y.dtype,
        warnings=warnings,
        n_rows=table.n_rows,
        n_bytes=int(part.X.memory_usage(deep=True).sum()),
        sample=part.X.take(sampled),
        sample_weights=np.ones(len(sampled)) if given_weights is None else given_weights[sampled],
        least_target=float(data.targets.min()),
        greatest_target=float(data.targets.max()),
        least_weight=float(weights.min()),
        greatest_weight=float(weights.max()),
        by_class=_class_totals(classes, weights),
    )


def _class_totals(classes: Ints, weights: Floats) -> _ClassTotals:
    """Return the totals of some rows, given each row's class and weight."""

    def sum_by_class(amounts: np.ndarray) -> Floats:
        return np.bincount(classes, amounts).astype(np.float64)

    class_weights = sum_by_class(weights)
    heaviest = np.zeros(len(class_weights))
    np.maximum.at(heaviest, classes, weights)
    return _ClassTotals(
        n_rows=sum_by_class(weights > 0),
        weights=class_weights,
        n_fractions=sum_by_class(weights % 1 > 0),
        heaviest=heaviest,
    )


def _merged_schema(summaries: list[_PartitionSummary], warnings: list[str]) -> Schema:
    """Return the whole table's main features, which have the levels of every partition."""
    names = [[column.name for column in summary.columns] for summary in summaries]
    if any(of_partition != names[0] for of_partition in names):
        raise ValueError("X's partitions have different columns.")
    by_column = zip(*(summary.columns for summary in summaries), strict=True)
    return Schema(tuple(merge_parts(parts, warnings) for parts in by_column), has_labels=True)


def _merged_target(
    summaries: list[_PartitionSummary], row_reader: RowReader, warnings: list[str]
) -> Target:
    """Return the whole table's target, which has the classes of every partition."""
    first = summaries[0].target
    if not first.n_classes:
        return first
    classes = [pd.Series(summary.target.classes) for summary in summaries]
    labels = pd.concat(classes, ignore_index=True)
    if labels.dtype.kind == "f":  # each partition took these floats as classes, so they are
        labels = labels.astype("category")
    table = Table(labels.to_frame())
    merged, _ = targets.learn_target(labels, table, row_reader.regressor_name, warnings)
    return replace(merged, name=first.name)


def _distinct_warnings(summaries: list[_PartitionSummary], on_whole: list[str]) -> list[str]:
    """Return one warning of each kind on each column, from the whole table or a partition."""
    largest, *others = sorted(summaries, key=lambda summary: -summary.n_rows)
    warnings = on_whole + largest.warnings
    for summary in others:
        warnings += summary.warnings
    first_by_kind: dict[str, str] = {}
    for text in warnings:
        kind = re.split(r" \d", text)[0]  # the words up to the first count
        first_by_kind.setdefault(kind, text)
    return list(first_by_kind.values())


def _totals_by_partition(
    by_partition: list[_PartitionSummary | None], target: Target
) -> _ClassTotals:
    """Return the totals in arrays shaped (partitions, classes of the whole table)."""
    shape = len(by_partition), target.n_classes or 1
    totals = _ClassTotals(*(np.zeros(shape) for _ in _ClassTotals._fields))
    all_labels = pd.Index(target.labels)
    for index, summary in enumerate(by_partition):
        if summary is None:
            continue
        codes = all_labels.get_indexer(summary.target.labels) if target.n_classes else [0]
        for of_table, of_partition in zip(totals, summary.by_class, strict=True):
            of_table[index, codes] = of_partition
    return totals


def _class_factors(class_weight: Any, target: Target, class_weights: Floats) -> Floats:
    """Return what `class_weight` multiplies each class by, given each class's summed weight."""
    n_classes = len(class_weights)
    if class_weight is None:
        return np.ones(n_classes)
    rule = class_weight[0] if isinstance(class_weight, list) else class_weight
    # Each class stands in as one row, which has all the class's weight.
    return class_factors(rule, target, np.arange(n_classes, dtype=float), class_weights)
