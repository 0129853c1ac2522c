"""The rows at one node: their best splits, and the gains of any other splits."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Flags, Floats, Indices, Ints, ThreadPool
from treejit.data import Dataset
from treejit.engine import Grower, Progress, Settings, growth_job
from treejit.engine.criteria import Criterion
from treejit.engine.cuts import Cuts, CutScorer
from treejit.model import Split, Tree, apply


class Competitor(NamedTuple):
    """One column's best split of a node's rows."""

    position: int  # of the column
    stump: Tree  # two leaves, perhaps grown on a table of that column alone
    score: float  # by which the grower ranks the columns' splits

    @property
    def gain(self) -> float:
        """The decrease in the node's impurity."""
        return self.in_users_units(self.stump.gains[0])

    @property
    def split(self) -> Split:
        """The stump's split, with the column's position in the whole table."""
        return replace(self.stump.split_at(0), feature=self.position)

    def in_users_units(self, cost: float) -> float:
        """Convert one of the stump's scaled costs to an impurity."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(cost, self.stump.impurity_exponent))


@dataclass(frozen=True)
class NodeRows:
    """The rows of a table that have weight and reach a node, and the limits on a split of them."""

    criterion: Criterion  # which holds the table
    rows: Indices  # in order
    limits: Settings
    #: By column and limits. All the nodes of a table share them, so each column is binned once.
    _growers: dict[tuple[int | None, Settings], Grower] = field(default_factory=dict)

    @classmethod
    def at_root(cls, data: Dataset, settings: Settings) -> Self:
        """Return all the rows, with the limits that a tree of these settings puts on its leaves."""
        rows, weights = data.rows_with_weight()
        total_weight = len(rows) if weights is None else float(weights.sum())
        min_weight, _ = settings.min_weight_and_gain(total_weight, 0, True)
        limits = Settings(
            settings.criterion,
            max_depth=1,
            min_samples_leaf=settings.counted(len(rows)).min_samples_leaf,
            category_penalty=settings.category_penalty,
            monotonic=settings.monotonic,
            excluded=settings.excluded,
            part_limits=(min_weight, 0.0),
        )
        return cls(settings.make_criterion(data.for_growth()), rows, limits)

    @classmethod
    def at(cls, tree: Tree, node: int, data: Dataset, settings: Settings) -> Self:
        """Return the rows of a table that reach a tree's node."""
        root = cls.at_root(data, settings)
        if node == 0:
            return root
        leaves = apply(tree, root.data.matrix, None, SERIAL)
        return root.under(tree, leaves, node)

    def under(self, tree: Tree, leaves: Ints, node: int) -> Self:
        """Return the rows that reach a node, given the leaf of every row of the table."""
        here = self
        if node != 0:
            here = self.where(tree.are_below(leaves, node).take(self.rows))
        if len(here.rows) == 0:
            raise ValueError(f"No row of X reaches node {node}.")
        return here

    def where(self, is_kept: Flags) -> Self:
        """Return the flagged rows."""
        return replace(self, rows=self.rows.compress(is_kept))

    def without_limits(self) -> Self:
        """Return these rows with no limit on the size of a leaf."""
        return replace(self, limits=replace(self.limits, min_samples_leaf=1, part_limits=None))

    @property
    def data(self) -> Dataset:
        """The whole table."""
        return self.criterion.data

    @property
    def least_weight(self) -> float:
        """The weight that a leaf must have."""
        if self.limits.part_limits is None:
            return 0.0
        min_weight, _ = self.limits.part_limits
        return min_weight

    @cached_property
    def sample(self) -> tuple[Indices, Floats | None]:
        """The rows, and their weights if the table has any."""
        if self.data.weights is None:
            return self.rows, None
        return self.rows, self.data.weights[self.rows]

    def values(self, position: int) -> Floats:
        """Return one column's values at these rows."""
        return self.data.matrix.take(self.rows, [position])[0]

    def direction(self, position: int) -> int:
        """Return a column's monotonic constraint: 1, -1, or 0 for none."""
        return self.limits.monotonic[position] if self.limits.monotonic else 0

    def best(self, position: int | None) -> Competitor | None:
        """Return the best split, if there is one, on one column or with None on any."""
        with growth_job(self.data, self.limits):
            grower = self._grower(position)
            stump, find_scores, _ = grower.grow(*self.sample, 0, SERIAL)
        grower.free_workspace()
        if stump.n_leaves != 2:
            return None
        if position is None:
            position = int(stump.feature[0])
        return Competitor(position, stump, float(find_scores()[0]))

    def _grower(self, position: int | None) -> Grower:
        """Return the grower of stumps on one column, or with None on all."""
        key = (position, self.limits)
        if key not in self._growers:
            data = self.data
            limits = self.limits
            if position is not None:
                data = replace(data, matrix=data.matrix.select([position]))
                monotonic = limits.monotonic[position : position + 1]
                limits = replace(limits, monotonic=monotonic, excluded=frozenset())
            self._growers[key] = Grower(data, limits, SERIAL, Progress(0), criterion=self.criterion)
        return self._growers[key]

    def competitors(self, pool: ThreadPool = SERIAL) -> list[Competitor]:
        """Return each column's best split, best first."""
        n_columns = len(self.data.matrix.columns)
        by_column: list[Competitor | None] = [None] * n_columns

        def search_column(position: int) -> None:
            by_column[position] = self.best(position)

        with growth_job(self.data, self.limits):
            pool.share(search_column, range(n_columns))
        found = [competitor for competitor in by_column if competitor is not None]
        return sorted(found, key=lambda competitor: -competitor.score)

    def cuts(self, values: Floats, thresholds: Floats, missing_left: bool, direction: int) -> Cuts:
        """Score some rising thresholds on `values`, of which there is one for each row."""
        with growth_job(self.data, self.limits):
            scorer = CutScorer(self.criterion, self.limits, len(self.rows))
            return scorer.score(self.sample, values, thresholds, missing_left, direction)

    def curve(self, values: Floats, thresholds: Floats) -> Floats:
        """Return the gain of each rising threshold, with missing values on its better side.

        The gain is NaN where a leaf would be too small.
        """
        gains = np.full(len(thresholds), np.nan)
        missing_sides = [False, True] if np.isnan(values).any() else [False]
        for missing_left in missing_sides:
            cuts = self.cuts(values, thresholds, missing_left, 0)
            gains = np.fmax(gains, np.where(cuts.is_allowed, cuts.gains, np.nan))
        return gains
