"""Learning the schema and the target of a partitioned table, in one pass."""

import functools
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import Dataset, Matrix, Schema, Table, Target, targets
from treejit.data.decisions import with_usual_event
from treejit.data.diagnostics import on_level_spellings
from treejit.data.exposure import as_rates
from treejit.data.feature import merge_features
from treejit.data.fingerprint import Fingerprint
from treejit.data.gaps import Gaps
from treejit.data.messages import warn
from treejit.data.schema import learn_schema
from treejit.data.table import MAX_ROWS
from treejit.data.weights import class_factors, read_weights
from treejit.methods.dask.partitions import Partition, Partitions
from treejit.model.task import Task

_SAMPLE_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class Reader:
    """How any partition becomes arrays."""

    schema: Schema
    target: Target
    class_factors: Floats | None
    #: The features to read, if not all. The others keep their places, with meaningless values.
    wanted: list[int] | None = None

    def only(self, features: Iterable[int]) -> "Reader":
        """A reader that needs just these features' columns."""
        exposure = [] if self.schema.exposure is None else [self.schema.exposure]
        wanted = sorted({*features, *exposure}) or [0]
        return replace(self, wanted=wanted if len(wanted) < len(self.schema.features) else None)

    @property
    def labels(self) -> list[Hashable] | None:
        """The columns that it needs, or None for all."""
        return None if self.wanted is None else [self.schema.names[i] for i in self.wanted]

    def read(self, part: Partition) -> Dataset:
        """One partition's features, targets and weights."""
        table = Table(part.X)
        if not table.n_rows:
            table = Table(part.X.astype(object))  # an empty partition's dtypes may be anything
        codes = self.target.read(part.y, table)
        weights = read_weights(part.sample_weight, table, is_part=True)
        data = Dataset(self._matrix_of(table), codes, weights, self.target.n_classes)
        units = self._wanted_schema.read_exposure(table)
        return self.weigh(as_rates(data, units, table, is_part=True))

    def weigh(self, data: Dataset) -> Dataset:
        """Some rows with any class weights applied."""
        if self.class_factors is None:
            return data
        factors = self.class_factors[data.targets.astype(np.intp)]
        return data.with_class_weights(factors if data.weights is None else data.weights * factors)

    @property
    def _wanted_schema(self) -> Schema:
        if self.wanted is None:
            return self.schema
        return replace(self.schema, features=tuple(self.schema.features[i] for i in self.wanted))

    def _matrix_of(self, table: Table) -> Matrix:
        if self.wanted is None:
            return self.schema.read(table)
        places = np.zeros(len(self.schema.features), np.intp)
        places[self.wanted] = np.arange(len(self.wanted), dtype=np.int64)
        return self._wanted_schema.read(table).select(places)


@dataclass(frozen=True, eq=False)
class TableSummary:
    """What must be known of a whole table before a tree can grow on it."""

    reader: Reader
    sample: Matrix  # a few rows from everywhere
    extremes: Dataset  # two rows, with the least and the greatest target
    sizes: list[int]  # by partition
    weights: Floats  # by partition
    n_rows: int  # that have weight
    n_bytes: int  # of X in pandas
    heaviest: float
    has_fractions: bool  # among the weights
    is_even: bool  # whether all rows weigh the same

    @property
    def fingerprint(self) -> Fingerprint:
        """The whole table's fingerprint, taken from the sample."""
        of_sample = Fingerprint.of(self.reader.schema, self.sample, None)
        return replace(of_sample, n_rows=sum(self.sizes))


class _Findings(NamedTuple):
    schema: Schema
    target: Target
    target_dtype: Any
    remarks: list[str]
    n_rows: int
    n_bytes: int
    sample: pd.DataFrame
    ends: Floats  # of the targets, then of the weights
    sums: Floats  # by class: the rows that have weight, their weight, and those with fractions
    heaviest: Floats  # by class


def _look(task: Task, n_sampled: int, part: Partition) -> _Findings | None:
    regressor = task.regressor_name
    table = Table(part.X)
    remarks = list[str]()
    is_classes = bool(regressor)
    if not table.n_rows and not len(part.y):
        return None
    for name, column in zip(("y", "sample_weight"), part[1:], strict=True):
        if column is not None and not column.index.equals(part.X.index):
            raise ValueError(
                f"{name} and X have other row labels in a partition. Take both from one frame."
            )
    schema, matrix = learn_schema(table, task.categorical_features, remarks, task.exposure_column)
    target, codes = targets.learn_target(part.y, table, regressor, remarks)
    weights = read_weights(part.sample_weight, table, is_part=True)
    data = Dataset(matrix, codes, weights, target.n_classes)
    data = as_rates(data, schema.read_exposure(table), table, is_part=True)
    codes = data.targets
    weights = np.ones(table.n_rows) if data.weights is None else data.weights
    labels = codes.astype(np.intp) if is_classes else np.zeros(table.n_rows, np.intp)
    terms = weights > 0, weights, weights % 1 > 0
    sums = np.array([np.bincount(labels, x) for x in terms], np.float64)
    heaviest = np.zeros(sums.shape[1])
    np.maximum.at(heaviest, labels, weights)
    ends = np.array([[x.min(), x.max()] for x in (codes, weights)])
    sample = part.X.sample(min(n_sampled, table.n_rows), random_state=0)
    n_bytes = int(part.X.memory_usage(deep=True).sum())
    return _Findings(
        schema, target, part.y.dtype, remarks, table.n_rows, n_bytes, sample, ends, sums, heaviest
    )


def _distinct_remarks(found: list[_Findings], on_whole: list[str]) -> list[str]:
    """One remark of each kind on each column. In a small partition any text looks unique."""
    largest, *others = sorted(found, key=lambda own: -own.n_rows)
    later = [remark for own in others for remark in own.remarks if "an identifier" not in remark]
    kinds: dict[str, str] = {}
    for remark in on_whole + largest.remarks + later:
        kinds.setdefault(re.split(r" \d", remark)[0], remark)
    return list(kinds.values())


def summarise(parts: Partitions, task: Task) -> TableSummary:
    """Read every partition once, and describe the whole table."""
    regressor = task.regressor_name
    class_weight = task.class_weight
    n_sampled = -(-_SAMPLE_ROWS // len(parts))
    look = functools.partial(_look, task, n_sampled)
    each = parts.compute(parts.each(look))
    is_classes = bool(regressor)
    sizes = [own.n_rows if own else 0 for own in each]
    found = [own for own in each if own]
    if not 0 < sum(sizes) <= MAX_ROWS:
        raise ValueError(f"X has {sum(sizes):,} rows, and must have from 1 to {MAX_ROWS:,}.")
    if any(own.schema.names != found[0].schema.names for own in found):
        raise ValueError("X's partitions have different columns.")
    columns = zip(*(own.schema.features for own in found), strict=True)
    gaps = Gaps.merged([own.schema.gaps for own in found], [own.n_rows for own in found])
    schema = Schema(tuple(map(merge_features, columns)), True, gaps)
    target = found[0].target
    remarks = [remark for feature in schema.features for remark in on_level_spellings(feature)]
    if is_classes:
        labels = pd.concat([pd.Series(own.target.classes) for own in found], ignore_index=True)
        labels = labels.astype("category") if labels.dtype.kind == "f" else labels
        merged, _ = targets.learn_target(labels, Table(labels.to_frame()), regressor, remarks)
        target = replace(merged, name=target.name)
    warn(_distinct_remarks(found, remarks))
    sums = np.zeros((len(each), 3, target.n_classes or 1))
    known = pd.Index(target.labels)
    heaviest = np.zeros(target.n_classes or 1)
    for own, own_sums in zip(each, sums, strict=True):
        if own:
            places = known.get_indexer(own.target.labels) if is_classes else [0]
            own_sums[:, places] = own.sums
            heaviest[places] = np.maximum(heaviest[places], own.heaviest)
    factors = np.ones(sums.shape[2])
    (n_rows, weights, n_fractions) = sums.sum(axis=0)
    target = with_usual_event(targets.with_higher_class(target, found[0].target_dtype), n_rows)
    if class_weight is not None:
        rule = class_weight[0] if isinstance(class_weight, list) else class_weight
        factors = class_factors(rule, target, np.arange(len(factors), dtype=float), weights)
    if not 0.0 < weights @ factors < np.inf:
        raise ValueError("The weights are all zero, or their sum is infinite.")
    ends = np.array([own.ends for own in found])
    lows = ends[:, :, 0].min(axis=0)
    highs = ends[:, :, 1].max(axis=0)
    values = np.hstack([schema.read(Table(own.sample)).take() for own in found])
    return TableSummary(
        reader=Reader(schema, target, None if class_weight is None else factors),
        sample=schema.matrix_of(values),
        extremes=Dataset(Matrix(2, 0), np.array([lows[0], highs[0]]), None, target.n_classes),
        sizes=sizes,
        weights=sums[:, 1] @ factors,
        n_rows=int(n_rows[factors > 0].sum()),
        n_bytes=sum(own.n_bytes for own in found),
        heaviest=float((heaviest * factors).max()),
        has_fractions=bool(n_fractions.any() or (factors % 1).any()),
        is_even=bool(lows[1] == highs[1] and factors.min() == factors.max()),
    )
