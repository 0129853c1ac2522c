"""The log-rank criterion of survival trees: the squared error of the rows' log-rank scores.

`model/survival/hazard.py` defines the scores. The search is that of `SquaredError`, with its
compiled code. A node's value is then its *risk*: its events over those that were expected.
"""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from treejit._jit import Floats, Indices
from treejit.data import Dataset
from treejit.engine.criteria.floors import with_floors
from treejit.engine.criteria.squared_error import SquaredError
from treejit.engine.sample import ScaledSample, scale_targets
from treejit.engine.search import Search
from treejit.model import Tree
from treejit.model.kept_targets import KeptTargets
from treejit.model.survival.hazard import Timeline

#: A forest's curves fall at no more times than this, which bounds the work for each row.
MOST_FOREST_TIMES = 1_024
#: How much of the crossing score a forest's tree adds to the log-rank score, or takes from it.
_LEAST_TILT = 0.25
_MOST_TILT = 0.75
#: In a forest, expected events are multiples of this. Their sums are then the same in any order, so
#: a tree that is cut back equals one that was grown to that size.
_EXPECTED_UNIT = 2.0**-32
#: The weight of the vote of a node whose rows all left before the table's first event.
_LEAST_VOTE_WEIGHT = 2.0**-60


class LogRank(SquaredError):
    """The variance of the log-rank scores of rows whose targets are a time and an event."""

    leaf_kind = "survival"
    has_spread = False
    joins_outputs = True

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.shape = (1, 1)
        self._tilt: float | None = None  # only in a forest

    @classmethod
    def check_targets(cls, targets: Floats) -> None:
        if not targets[:, 1].any():
            raise ValueError(
                "y has no event: every row that has weight is censored. The second column of y "
                "must be True, or 1, where the event happened."
            )

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline.of(self.data)

    @cached_property
    def _forest_timeline(self) -> Timeline:
        return Timeline.of(self.data, MOST_FOREST_TIMES)

    def for_member(self, seed: int) -> Self:
        """Return the criterion of a forest's tree, which weighs early or late events more.

        Hazards that cross can cancel in the log-rank score. They cannot cancel in the scores of
        all the trees, so the forest's curves still tell such rows apart.
        """
        member = copy.copy(self)
        member._timeline = self._forest_timeline
        tilt = _LEAST_TILT + (_MOST_TILT - _LEAST_TILT) * (seed // 2 % 1024) / 1024
        member._tilt = tilt if seed % 2 else -tilt
        return member

    def new_search(self, max_rows: int) -> Search:
        return Search.empty(SquaredError, self.width)

    def targets(self, rows: Indices) -> tuple[Floats, int]:
        codes, baseline = self._timeline
        scores = baseline.scores
        if self._tilt is not None:
            scores = scores + self._tilt * baseline.crossing_scores
        targets = scores.take(codes.take(rows))
        return targets, scale_targets(targets)

    def finished(self, tree: Tree, scaled: ScaledSample) -> Tree:
        """Return the tree with its rows' outcomes, and with each node's risk as its value."""
        codes, baseline = self._timeline
        kept = KeptTargets.of(baseline.times, codes.take(scaled.sample.rows), scaled.given_weights)
        by_code = baseline.by_code
        if self._tilt is not None:
            by_code = np.rint(by_code / _EXPECTED_UNIT) * _EXPECTED_UNIT
        events, expected = tree.kept_sums(kept, by_code).T
        tree = replace(
            tree,
            stored_value=_risks(tree, events, expected)[:, None, None],
            vote_weight=np.maximum(expected / tree.weight, _LEAST_VOTE_WEIGHT),
            kept=kept,
        )
        if self._tilt is not None:  # a forest pools its leaves, so a risk of 0 does no harm
            return tree
        return with_floors(tree, lambda: np.ones(1))


def _risks(tree: Tree, events: Floats, expected: Floats) -> Floats:
    """Return each node's events over those expected. If none were, it is the parent's risk."""
    is_known = expected > 0.0
    risks = np.divide(events, expected, out=np.ones(tree.node_count), where=is_known)
    for node in np.flatnonzero(~is_known[1:]) + 1:  # parents come before their children
        risks[node] = risks[tree.parent[node]]
    return risks
