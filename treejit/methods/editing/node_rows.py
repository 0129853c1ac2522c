"""The rows at one node: their best splits, and the gains of any other splits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Flags, Floats, Indices, Ints, ThreadPool
from treejit.data import Dataset, Matrix
from treejit.engine import Grower, Settings, growth_job
from treejit.engine.criteria import Criterion
from treejit.engine.cuts import Cuts, CutScorer
from treejit.model import Split, Tree, apply


class Competitor(NamedTuple):
    """One feature's best split of a node's rows."""

    position: int  # of the feature
    stump: Tree  # two leaves, perhaps grown on a table of that feature alone
    score: float  # by which the grower ranks the features' splits
    sizes: tuple[int, int]  # how many of the rows that meet the node's rule go left, and right

    @property
    def gain(self) -> float:
        """The decrease in the node's impurity."""
        return self.in_users_units(self.stump.gains[0])

    @property
    def split(self) -> Split:
        """The stump's split, with the feature's position in the whole table."""
        return replace(self.stump.split_at(0), feature=self.position)

    def in_users_units(self, cost: float) -> float:
        """Convert one of the stump's scaled costs to an impurity."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(cost, self.stump.impurity_exponent))


class ReachingRows(NamedTuple):
    """The rows that reach a node when they are sent down by the values of one matrix."""

    matrix: Matrix  # of the whole table
    rows: Indices  # in order

    def values(self, position: int) -> Floats:
        """Return one feature's values at these rows."""
        return self.matrix.take(self.rows, [position])[0]

    def under(self, tree: Tree, leaves: Ints, node: int) -> "ReachingRows":
        """Return the rows that reach a node, given the leaf of every row of the table."""
        return self._where(tree.are_below(leaves, node).take(self.rows))

    def sides(self, split: Split) -> tuple["ReachingRows", "ReachingRows"]:
        """Return the rows that a split sends left, and the others."""
        goes_left = split.goes_left(self.values(split.feature))
        return self._where(goes_left), self._where(~goes_left)

    def _where(self, is_kept: Flags) -> "ReachingRows":
        return ReachingRows(self.matrix, self.rows.compress(is_kept))


@dataclass(frozen=True)
class NodeRows:
    """The rows of a table that have weight and reach a node, and the limits on a split of them.

    These are the rows as growth sends them. Under a split on cross-fitted scores, they are not
    quite the rows that meet the node's rule, which are `by_rule`.
    """

    criterion: Criterion  # which holds the table
    rows: Indices  # in order
    limits: Settings
    _by_rule: ReachingRows | None  # None unless the table has cross-fitted scores
    #: By feature and limits. All the nodes of a table share them, so each feature is binned once.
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
        by_rule = None if data.cross_fitting is None else ReachingRows(data.matrix, rows)
        return cls(settings.make_criterion(data.for_growth()), rows, limits, by_rule)

    @classmethod
    def at(cls, tree: Tree, node: int, data: Dataset, settings: Settings) -> Self:
        """Return the rows of a table that reach a tree's node."""
        root = cls.at_root(data, settings)
        if node == 0:
            return root
        leaves = apply(tree, data.matrix, None, SERIAL)
        return root.under(tree, leaves, node)

    def under(self, tree: Tree, leaves: Ints, node: int) -> Self:
        """Return the rows that reach a node, given the leaf whose rule each row meets."""
        here = self
        if node != 0:
            reaches = [self.by_rule.under(tree, leaves, node)]
            if self._by_rule is not None:
                grown_leaves = apply(tree, self.data.matrix, None, SERIAL)
                reaches.insert(0, self.reaches[0].under(tree, grown_leaves, node))
            here = self._with(*reaches)
        if any(len(reach.rows) == 0 for reach in here.reaches):
            raise ValueError(f"No row of X reaches node {node}.")
        return here

    def sides(self, split: Split) -> tuple[Self, Self]:
        """Return the rows that a split sends left, and the others."""
        left, right = zip(*(reach.sides(split) for reach in self.reaches), strict=True)
        return self._with(*left), self._with(*right)

    def _with(self, grown: ReachingRows, by_rule: ReachingRows | None = None) -> Self:
        return replace(self, rows=grown.rows, _by_rule=by_rule)

    @property
    def reaches(self) -> list[ReachingRows]:
        """The rows as growth sends them; and then `by_rule`, if those may differ."""
        grown = ReachingRows(self.data.matrix, self.rows)
        return [grown] if self._by_rule is None else [grown, self._by_rule]

    @property
    def by_rule(self) -> ReachingRows:
        """The rows that meet the node's rule."""
        return self.reaches[-1]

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
        """Return one feature's values at these rows."""
        return self.data.matrix.take(self.rows, [position])[0]

    def direction(self, position: int) -> int:
        """Return a column's monotonic constraint: 1, -1, or 0 for none."""
        return self.limits.monotonic[position] if self.limits.monotonic else 0

    def best(self, position: int | None) -> Competitor | None:
        """Return the best split, if there is one, on one feature or with None on any.

        A split counts only if some row meets the rule of each side.
        """
        with growth_job(self.data, self.limits):
            grower = self._grower(position)
            stump, find_scores, _ = grower.grow(*self.sample, 0, SERIAL)
        grower.free_workspace()
        if stump.n_leaves != 2:
            return None
        if position is None:
            position = int(stump.feature[0])
        n_left, n_right = stump.n_rows[1:].tolist()
        if self._by_rule is not None:
            split = replace(stump.split_at(0), feature=position)
            n_left, n_right = (len(side.rows) for side in self._by_rule.sides(split))
        if not n_left or not n_right:
            return None
        return Competitor(position, stump, float(find_scores()[0]), (n_left, n_right))

    def _grower(self, position: int | None) -> Grower:
        """Return the grower of stumps on one feature, or with None on all."""
        key = (position, self.limits)
        if key not in self._growers:
            data = self.data
            limits = self.limits
            if position is not None:
                data = replace(data, matrix=data.matrix.select([position]))
                monotonic = limits.monotonic[position : position + 1]
                limits = replace(limits, monotonic=monotonic, excluded=frozenset())
            self._growers[key] = Grower(data, limits, SERIAL, criterion=self.criterion)
        return self._growers[key]

    def competitors(
        self, pool: ThreadPool = SERIAL, among: Sequence[int] | None = None
    ) -> list[Competitor]:
        """Return the best split of each of some features, best first.

        By default the features are those that growth searches.
        """
        if among is None:
            positions = range(len(self.data.matrix.columns))
            among = [position for position in positions if position not in self.limits.excluded]
        by_feature: list[Competitor | None] = [None] * len(among)

        def search_feature(place: int) -> None:
            by_feature[place] = self.best(among[place])

        with growth_job(self.data, self.limits):
            pool.share(search_feature, range(len(among)))
        found = [competitor for competitor in by_feature if competitor is not None]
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
