"""The state of the search at one node."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import Floats, Record, Records, inlined, record
from treejit._jit.virtual import Polymorphic
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import MOST_TIES

BEST_SPLIT = record(
    # Of the node:
    is_by_class="?",  # its rows lie class by class
    has_whole_weights="?",
    start="i8",  # the sample position of its first row
    centre="f8",  # what statistics subtract from each target
    shift="f8",  # its mean, less the centre
    cost="f8",
    low="f8",  # the range that monotonic constraints leave for its children's values
    high="f8",
    seed="u8",
    has_extreme_weights="?",  # its light rows would vanish from a sum that holds the heavy ones
    # What the criterion promises the scans, which are then quicker:
    mean_factor="f8",  # if not 0, a gain is this times the squared error removed from the targets
    per_gain="f8",  # 1 over that factor and the node's weight
    sum_place="i8",  # the sum of the targets, less the centre, is this statistic
    sum_unit="f8",  # times this
    most_gain="f8",  # of any split
    is_below_excess="?",  # no gain is above `weighted_excess`
    purity="f8",  # for that: the scaled, squared shares, summed
    is_separable="?",  # a gain is the `term` of the weights, less that of each class
    # What a split must satisfy:
    min_rows="f8",
    min_weight="f8",
    min_gain="f8",
    tied_gain="f8",  # while a second criterion breaks ties: the gain by the first
    direction="i1",  # the constraint on the feature being searched
    is_random="?",
    category_penalty="f8",
    # The splits that are tied for best:
    keeps_ties="?",  # if not, only the top score matters
    resolution="f8",
    top="f8",  # in steps
    top_order="i8",
    n_ties="i8",
    rounded=("f8", MOST_TIES),
    orders=("i8", MOST_TIES),
    cuts=("i8", MOST_TIES),
    scores=("f8", MOST_TIES),
)

_STATISTICS = "total", "left", "saved", "right", "shares", "scales"


class SearchState(NamedTuple):
    """A `Search` as plain data."""

    criterion: type  # the one in force
    best: Records  # of one
    statistics: Floats


@dataclass(frozen=True, eq=False)
class Search(Polymorphic):
    """The best split so far, and the statistics of the one being tried.

    Its classes are a criterion and any tie-breaker.
    """

    best: Record
    total: Floats
    left: Floats
    saved: Floats  # scratch space for a splitter's own statistics
    right: Floats  # scratch space for the criterion's
    shares: Floats  # each sum of `total`, divided by its weight
    scales: Floats  # what each sum counts for in `weighted_excess`

    @classmethod
    def empty(cls, criterion: Any, width: int, **more: Any) -> Self:
        """Scratch space to compare splits whose statistics have this many numbers."""
        more |= zip(_STATISTICS, np.zeros((len(_STATISTICS), width)), strict=True)
        criteria = [criterion, criterion.tie_breaker] if criterion.tie_breaker else [criterion]
        return cls.of(criteria, Search, best=np.zeros(1, BEST_SPLIT)[0], **more)

    def state(self) -> SearchState:
        """A copy that can be sent to another process, as addresses cannot."""
        statistics = np.array([getattr(self, name) for name in _STATISTICS])
        return SearchState(
            self.classes[self.in_force[0]], np.array([self.best], BEST_SPLIT), statistics
        )

    @classmethod
    def resumed(cls, state: SearchState) -> Self:
        """The search that gave a `state`."""
        statistics = dict(zip(_STATISTICS, state.statistics.copy(), strict=True))
        return cls.of([state.criterion], Search, best=state.best.copy()[0], **statistics)

    @property
    def bin_width(self) -> int:
        """How many numbers a histogram has for each bin."""
        return len(self.total)


@inlined
def is_large_enough(search: Search) -> bool:
    """Whether both sides have the rows and the weight that a leaf needs."""
    best = search.best
    left = search.left
    total = search.total
    return (
        min(left[ROWS], total[ROWS] - left[ROWS]) >= best["min_rows"]
        and min(left[WEIGHT], total[WEIGHT] - left[WEIGHT]) >= best["min_weight"]
    )
