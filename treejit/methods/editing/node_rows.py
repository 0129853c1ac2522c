"""The rows at one node: their best splits, and the gains of any others."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Floats, Indices, Ints, ThreadPool
from treejit.data import Dataset
from treejit.engine import Grower, Progress, Settings, growth_job
from treejit.engine.criteria import Criterion
from treejit.engine.cuts import Cuts, CutScorer
from treejit.model import Split, Tree, apply


class Competitor(NamedTuple):
    """One column's best split, as a tree of two leaves on that column alone."""

    position: int
    stump: Tree
    score: float

    @property
    def gain(self) -> float:
        """The fall in the node's impurity."""
        return self.in_users_units(self.stump.gains[0])

    @property
    def split(self) -> Split:
        """The same as a split of the whole table."""
        return replace(self.stump.split_at(0), feature=self.position)

    def in_users_units(self, cost: float) -> float:
        """A cost of the stump's, as an impurity."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(cost, self.stump.impurity_exponent))


@dataclass(frozen=True)
class NodeRows:
    """Some rows that have weight, in order, and the limits on a split of them."""

    criterion: Criterion  # which holds the data
    rows: Indices
    limits: Settings
    #: By column and limits. All the nodes of a table share them, so each column is binned once.
    _growers: dict[tuple[int | None, Settings], Grower] = field(default_factory=dict)

    @classmethod
    def at_root(cls, data: Dataset, settings: Settings) -> Self:
        """All the rows, with the limits that a tree of these settings puts on its leaves."""
        rows, weights = data.sample()
        weight = len(rows) if weights is None else float(weights.sum())
        limits = Settings(
            settings.criterion,
            max_depth=1,
            min_samples_leaf=settings.counted(len(rows)).min_samples_leaf,
            category_penalty=settings.category_penalty,
            monotonic=settings.monotonic,
            part_limits=(settings.min_weight_and_gain(weight, 0, True)[0], 0.0),
        )
        return cls(settings.make_criterion(data), rows, limits)

    @classmethod
    def at(cls, tree: Tree, node: int, data: Dataset, settings: Settings) -> Self:
        """Those of them that reach a node."""
        root = cls.at_root(data, settings)
        return root.under(tree, apply(tree, data.matrix, None, SERIAL), node) if node else root

    def under(self, tree: Tree, leaves: Ints, node: int) -> Self:
        """The same, given the leaf of every row of the table."""
        here = self.where(tree.are_below(leaves, node).take(self.rows)) if node else self
        if not len(here.rows):
            raise ValueError(f"No row of X reaches node {node}.")
        return here

    def where(self, is_kept: np.ndarray) -> Self:
        """Some of these rows."""
        return replace(self, rows=self.rows.compress(is_kept))

    def without_limits(self) -> Self:
        """The same rows, in leaves of any size."""
        return replace(self, limits=replace(self.limits, min_samples_leaf=1, part_limits=None))

    @property
    def data(self) -> Dataset:
        """The whole table."""
        return self.criterion.data

    @property
    def least_weight(self) -> float:
        """What a leaf must weigh."""
        return self.limits.part_limits[0] if self.limits.part_limits else 0.0

    @cached_property
    def sample(self) -> tuple[Indices, Floats | None]:
        """The rows and their weights."""
        return self.rows, None if self.data.weights is None else self.data.weights[self.rows]

    def values(self, position: int) -> Floats:
        """One column, at these rows."""
        return self.data.matrix.take(self.rows, [position])[0]

    def direction(self, position: int) -> int:
        """A column's monotonic constraint."""
        return self.limits.monotonic[position] if self.limits.monotonic else 0

    def best(self, position: int | None) -> Competitor | None:
        """The best split on one column, or on any, if there is one."""
        with growth_job(self.data, self.limits):
            grower = self._grower(position)
            stump, scores, _ = grower.grow(*self.sample, 0, SERIAL)
        grower.free_workspace()
        position = int(stump.feature[0]) if position is None else position
        return Competitor(position, stump, float(scores()[0])) if stump.n_leaves == 2 else None

    def _grower(self, position: int | None) -> Grower:
        data = self.data
        limits = self.limits
        key = (position, self.limits)
        if key not in self._growers:
            if position is not None:
                data = replace(data, matrix=data.matrix.select([position]))
                limits = replace(limits, monotonic=limits.monotonic[position : position + 1])
            self._growers[key] = Grower(data, limits, SERIAL, Progress(0), criterion=self.criterion)
        return self._growers[key]

    def competitors(self, pool: ThreadPool = SERIAL) -> list[Competitor]:
        """Each column's best split, best first."""
        found: list[Competitor | None] = [None] * len(self.data.matrix.columns)
        with growth_job(self.data, self.limits):
            pool.share(lambda i: found.__setitem__(i, self.best(i)), range(len(found)))
        return sorted(filter(None, found), key=lambda competitor: -competitor.score)

    def cuts(self, values: Floats, thresholds: Floats, missing_left: bool, direction: int) -> Cuts:
        """The gains of rising thresholds on some values, one for each row."""
        with growth_job(self.data, self.limits):
            scorer = CutScorer(self.criterion, self.limits, len(self.rows))
            return scorer.score(self.sample, values, thresholds, missing_left, direction)

    def curve(self, values: Floats, thresholds: Floats) -> Floats:
        """The same with missing values on the better side, and NaN where a leaf is too small."""
        gains = np.full(len(thresholds), np.nan)
        for missing_left in (False, True)[: 1 + bool(np.isnan(values).any())]:
            cuts = self.cuts(values, thresholds, missing_left, 0)
            gains = np.fmax(gains, np.where(cuts.is_allowed, cuts.gains, np.nan))
        return gains
