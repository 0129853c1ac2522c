"""Training data as arrays."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from treejit._jit import Flags, Floats, Indices, Ints
from treejit.data.matrix import Matrix

if TYPE_CHECKING:
    from treejit.data.level_scores import CrossFitting


def relative(weights: Floats | None, n_rows: int) -> Floats:
    """Return weights as shares of the largest, whose sums and squares are safe."""
    return np.ones(n_rows) if weights is None else weights / weights.max()


def effective_size(weights: Floats) -> float:
    """Return Kish's number of even rows that tell as much as some weighted ones."""
    return float(weights.sum() ** 2 / (weights @ weights))


def systematic_sample(weights: Floats, size: int) -> Ints:
    """Return `size` rows, at even steps of the summed weight.

    A sample as large as a table of even weights holds each row once.
    """
    edges = weights.cumsum()
    midpoints = (np.arange(size, dtype=np.int64) + 0.5) * edges[-1] / size
    return np.searchsorted(edges, midpoints)


class Exposure(NamedTuple):
    """What turns a dataset's rates and weights back into the totals and weights that were given."""

    units: Floats  # each row's exposure
    sample_weights: Floats | None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features, targets (class codes or values) and weights (None if all are 1).

    The targets are shaped (rows,), or (rows, outputs) if there are several.
    """

    matrix: Matrix
    targets: Floats
    weights: Floats | None
    n_classes: int  # 0 for regression; of several outputs, the most
    #: If class weights went into `weights`: the rows' weights without them.
    observed_weights: Floats | None = None
    #: With an `exposure_column`, the targets are rates and the exposure is part of `weights`.
    exposure: Exposure | None = None
    #: If the scores of some levels came from these rows: what gives the rows cross-fitted scores.
    cross_fitting: "CrossFitting | None" = None

    def for_growth(self, training_rows: Ints | None = None) -> "Dataset":
        """Return these rows as a tree is grown on them, or a fold's tree on its `training_rows`."""
        if self.cross_fitting is None:
            return self
        matrix = self.cross_fitting.applied_to(self.matrix, training_rows)
        return replace(self, matrix=matrix, cross_fitting=None)

    def without_features(self, positions: Collection[int]) -> "Dataset":
        """Return these rows with some features wholly missing, so that no model can use those."""
        if not positions:
            return self
        gaps = np.full(self.matrix.n_rows, np.nan, np.float32)
        return replace(self, matrix=self.matrix.with_values(dict.fromkeys(positions, gaps)))

    def with_class_weights(self, weights: Floats) -> "Dataset":
        """Return these rows with new `weights`, which include the weights of their classes."""
        observed = np.ones(self.matrix.n_rows) if self.weights is None else self.weights
        return replace(self, weights=weights, observed_weights=observed)

    def copied(self) -> "Dataset":
        """Return a copy of these rows, which no later change to the user's table can reach."""
        return replace(self, matrix=self.matrix.copied())

    @property
    def own_weights(self) -> Floats | None:
        """The rows' weights without any class weights."""
        return self.weights if self.observed_weights is None else self.observed_weights

    @property
    def sample_weights(self) -> Floats | None:
        """The rows' `sample_weight`, without class weights or exposure."""
        return self.own_weights if self.exposure is None else self.exposure.sample_weights

    @property
    def units(self) -> Floats | None:
        """The rows' exposure, if they have one."""
        return None if self.exposure is None else self.exposure.units

    @property
    def weighted_targets(self) -> Floats:
        """The targets of the rows that have weight."""
        return self.targets if self.weights is None else self.targets[self.weights > 0.0]

    def without_class_weights(self) -> "Dataset":
        """Return these rows with the class weights taken out of `weights`."""
        return replace(self, weights=self.own_weights, observed_weights=None)

    def at(self, rows: Ints) -> "Dataset":
        """Return some distinct rows, which are in rising order."""
        if len(rows) == self.matrix.n_rows:
            return self
        return self._at(rows, self.matrix.at(rows))

    def outcomes_at(self, is_kept: Flags) -> "Dataset":
        """Return some of the rows, without their features and class weights."""
        rows = np.flatnonzero(is_kept)
        return self.without_class_weights()._at(rows, Matrix(len(rows), 0))

    def _at(self, rows: Ints, matrix: Matrix) -> "Dataset":
        def kept(values: Floats | None) -> Any:
            return None if values is None else values[rows]

        exposure = None if self.exposure is None else Exposure(*map(kept, self.exposure))
        weights = kept(self.weights)
        observed_weights = kept(self.observed_weights)
        targets = self.targets[rows]
        return Dataset(matrix, targets, weights, self.n_classes, observed_weights, exposure)

    @property
    def outputs(self) -> Floats:
        """The targets, shaped (rows, outputs)."""
        return self.targets.reshape(self.matrix.n_rows, -1)

    @property
    def truth(self) -> Floats:
        """The targets laid out like a model's raw predictions, with a 0 or 1 for each class."""
        if not self.n_classes:
            return self.outputs
        is_class = self.outputs[..., None] == np.arange(self.n_classes, dtype=np.int64)
        return is_class.reshape(len(is_class), -1).astype(np.float64)

    @property
    def relative_weights(self) -> Floats:
        """Every row's weight as a share of the largest."""
        return relative(self.weights, self.matrix.n_rows)

    def rows_with_weight(self, counts: np.ndarray | None = None) -> tuple[Indices, Floats | None]:
        """Return the rows that have weight, and their weights, if each is drawn `counts` times."""
        weights = self.weights
        if counts is not None:
            weights = counts.astype(np.float64) if weights is None else weights * counts
        if weights is None:
            return np.arange(self.matrix.n_rows, dtype=np.uint32), None
        rows = np.flatnonzero(weights > 0.0)
        return rows.astype(np.uint32), weights[rows]

    def rows_with_weight_among(self, rows: np.ndarray) -> tuple[Indices, Floats | None]:
        """Return `rows_with_weight` of some drawn rows, which are in any order and may repeat."""
        return self.rows_with_weight(np.bincount(rows, minlength=self.matrix.n_rows))
