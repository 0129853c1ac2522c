"""Which rows each tree of a forest grows on. A tree's number goes in; rows and weights come out.

A sampler stores no draw. Each draw follows from the seed and the tree's number, so it can be made
again for out-of-bag results, and on any worker of a cluster.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from treejit._jit import Flags, Floats, Indices, Ints, kernel
from treejit._jit.arrays import runs
from treejit.data import Dataset

#: A draw of under one row in this many is counted by sorting, so its cost follows its own size.
_SMALL_DRAW = 8


class Draw(NamedTuple):
    """One tree's share of a forest's randomness."""

    rows: Ints  # with repeats
    seed: int  # for the tree's own draws of features and thresholds


@dataclass(frozen=True, eq=False)
class Sampler:
    """A sampler that gives every tree all the rows, as with `bootstrap=False`."""

    tree_numbers: range  # the trees that one call of `fit` added
    seed: int
    n_rows: int

    #: Whether a tree leaves some rows out.
    is_bootstrap: ClassVar[bool] = False

    @property
    def n_drawn_rows(self) -> int:
        """The most distinct rows that one tree can have."""
        return self.n_rows

    def draw(self, tree_number: int) -> Draw:
        """The rows that a tree draws, and the seed of its growth."""
        fractions, seed = self.random_numbers(tree_number)
        return Draw(self.rows_at(fractions), seed)

    def left_out_by(self, draw: Draw) -> Flags:
        """Flag the rows that are not in a draw."""
        is_left_out = np.ones(self.n_rows, np.bool_)
        is_left_out[draw.rows] = False
        return is_left_out

    def random_numbers(self, tree_number: int) -> tuple[Floats, int]:
        """A number from 0 to 1 for each of a tree's draws, and the seed of the tree's growth."""
        generator = np.random.Generator(np.random.PCG64([self.seed, tree_number]))
        seed = int(generator.random() * 2**53)
        return self._fractions_from(generator), seed

    def _fractions_from(self, generator: np.random.Generator) -> Floats:
        return np.empty(0)

    def rows_at(self, fractions: Floats) -> Ints:
        """The rows that a tree's random numbers pick, with repeats."""
        return np.arange(self.n_rows, dtype=np.int64)

    def sample(self, draw: Draw, data: Dataset) -> tuple[Indices, Floats | None]:
        """The distinct rows of a draw, and the weights by which the tree grows on them."""
        return data.rows_with_weight()


@dataclass(frozen=True, eq=False)
class BootstrapSampler(Sampler):
    """A sampler that draws rows with replacement, in proportion to their weights.

    Think of the rows as lying end to end on a line, each as long as its chance. A draw is a random
    point on that line.
    """

    n_draws: int
    weights: Floats | None = None
    #: A heavier row has the chance of this weight, and each draw of the row weighs the more.
    cap: float | None = None
    #: Whether the classes get equal weight within each draw, as "balanced_subsample" asks.
    balances_classes: bool = False

    is_bootstrap: ClassVar = True

    @property
    def n_drawn_rows(self) -> int:
        return self.n_draws

    def _fractions_from(self, generator: np.random.Generator) -> Floats:
        return generator.random(self.n_draws)

    def chances_of(self, weights: Floats) -> Floats:
        """How long rows of these weights are on the line."""
        if self.cap is None:
            return weights
        return np.minimum(weights, self.cap)

    @cached_property
    def _row_ends(self) -> Floats | None:
        """Where each row ends on the line; None if all rows have the same chance."""
        if self.weights is None:
            return None
        chances = self.chances_of(self.weights)
        if chances.min() == chances.max():
            return None
        return (chances / chances.max()).cumsum()

    def rows_at(self, fractions: Floats) -> Ints:
        if self._row_ends is None:
            return (fractions * self.n_rows).astype(np.int64)
        points = np.sort(fractions) * self._row_ends[-1]
        return np.searchsorted(self._row_ends, points, "right")

    def sample(self, draw: Draw, data: Dataset) -> tuple[Indices, Floats]:
        rows, weights = self.unbalanced_sample(draw, data)
        if self.balances_classes:
            return rows, balanced(weights, data.outputs[rows])
        return rows, weights

    def unbalanced_sample(self, draw: Draw, data: Dataset) -> tuple[Indices, Floats]:
        """The distinct rows of a draw, and their weights before any balancing of the classes."""
        rows, weights = _count_repeats(draw.rows, data.matrix.n_rows)
        weight_per_draw = self._weight_per_draw(data.weights, rows)
        if weight_per_draw is not None:
            weights *= weight_per_draw
        return rows, weights

    def _weight_per_draw(self, weights: Floats | None, rows: Indices) -> Floats | None:
        """What one draw of each of some rows weighs; None if every draw weighs 1."""
        if self.cap is None or weights is None:
            return None
        return np.maximum(weights[rows] / self.cap, 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupSampler(BootstrapSampler):
    """A sampler that draws whole groups, each with the same chance. Rows keep their own weights."""

    groups: Ints  # by row

    @property
    def n_drawn_rows(self) -> int:
        return self.n_rows

    @cached_property
    def _members(self) -> tuple[Ints, Ints, Ints]:
        """The rows that have weight, listed group by group; and each group's start and size."""
        rows = np.arange(self.n_rows, dtype=np.int64)
        if self.weights is not None:
            rows = np.flatnonzero(self.weights)
        groups = self.groups[rows]
        sizes = np.unique(groups, return_counts=True)[1]
        starts = sizes.cumsum() - sizes
        return rows[np.argsort(groups, kind="stable")], starts, sizes

    def rows_at(self, fractions: Floats) -> Ints:
        rows, starts, sizes = self._members
        drawn_groups = (fractions * len(sizes)).astype(np.int64)
        return rows[runs(starts[drawn_groups], sizes[drawn_groups])]

    def _weight_per_draw(self, weights: Floats | None, rows: Indices) -> Floats | None:
        return None if weights is None else weights[rows]


def balanced(weights: Floats, labels: Floats) -> Floats:
    """Row weights under which every class of every output has the same total."""
    balanced = weights.copy()
    for output_labels in labels.T.astype(np.intp):
        class_weights = np.bincount(output_labels, weights)
        due_weight = weights.sum() / np.count_nonzero(class_weights)
        balanced *= due_weight / class_weights[output_labels]
    return balanced


def _count_repeats(drawn_rows: Ints, n_rows: int) -> tuple[Indices, Floats]:
    """The distinct rows of a draw, in order, and how often each was drawn."""
    if _SMALL_DRAW * len(drawn_rows) < n_rows:
        distinct, counts = np.unique(drawn_rows, return_counts=True)
        return distinct.astype(np.uint32), counts.astype(np.float64)
    rows = np.zeros(n_rows, np.uint32)
    repeats = np.empty(n_rows)
    n_distinct = _list_distinct_rows(drawn_rows, rows, repeats)
    return rows[:n_distinct], repeats[:n_distinct]


@kernel
def _list_distinct_rows(drawn_rows: Ints, rows: Indices, repeats: Floats) -> int:
    """Write the distinct rows of a draw and their repeats, and return their number.

    `rows` starts as a zero for each row of the table, and first serves to count the draws.
    """
    for row in drawn_rows:
        rows[np.uint64(row)] += 1
    n_distinct = 0
    for row in range(len(rows)):
        count = rows[row]
        place = np.uint64(n_distinct)
        # An undrawn row is written too, and then overwritten: a branch would be unpredictable.
        rows[place] = row
        repeats[place] = count
        n_distinct += count > 0
    return n_distinct
