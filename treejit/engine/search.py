"""The state of the search for one node's split.

A splitter sends some of the node's rows left, by adding them to `search.left`, and asks the
criterion what that split gains. Four records hold what the two need to know:

- `search.node` describes the node being searched.
- `search.limits` says what a split must satisfy.
- `search.traits` says which quick scans the criterion allows at this node.
- `search.best` holds the best splits so far (see `ties.py`).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import Floats, Record, Records, inlined, record
from treejit._jit.virtual import Polymorphic
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import BEST_SPLITS

SEARCHED_NODE = record(
    start="i8",  # the sample position of the node's first row
    cost="f8",  # weight times impurity
    centre="f8",  # what the statistics subtract from each target, to keep their squares accurate
    shift="f8",  # the node's mean target, less the centre
    seed="u8",  # for drawing subsets of levels
    is_by_class="?",  # the rows lie class by class
    has_whole_weights="?",  # so sums of weights are exact in any order
    has_extreme_weights="?",  # light rows would vanish from a sum that holds the heavy ones
)

SPLIT_LIMITS = record(
    min_rows="f8",  # on each side
    min_weight="f8",  # on each side; -inf if there is no such limit
    tied_gain="f8",  # while a second criterion breaks ties: the gain to reach by the first
    low="f8",  # the least value that monotonic constraints allow a child
    high="f8",  # the greatest such value
    category_penalty="f8",  # the estimator's parameter
    direction="i1",  # the monotonic constraint on the feature being searched: -1, 0 or 1
    is_random="?",  # each feature offers one split, drawn at random
)

#: Set by `Criterion.prepare`, for each node.
CRITERION_TRAITS = record(
    # For the scans in `splitters/means.py`:
    mean_factor="f8",  # if not 0, a gain is this times the squared error removed from the targets
    per_gain="f8",  # 1 / (mean_factor * the node's weight)
    sum_place="i8",  # which statistic gives the sum of the targets, less the centre
    sum_unit="f8",  # what to multiply that statistic by
    # For the scans of class counts:
    purity="f8",  # the sum over the classes of scale * share ** 2
    is_below_residual_gain="?",  # no gain is above `residual_gain`, which can then screen cuts
    is_separable="?",  # a gain is the `term` of the weights, less the `term` of each class
)

_RECORDS = {
    "node": SEARCHED_NODE,
    "limits": SPLIT_LIMITS,
    "traits": CRITERION_TRAITS,
    "best": BEST_SPLITS,
}
_STATISTICS = "total", "left", "saved", "right", "shares", "scales"


class SearchState(NamedTuple):
    """A `Search` as plain data."""

    criterion: type  # the one in force
    records: dict[str, Records]  # by member: an array of one record
    statistics: Floats


@dataclass(frozen=True, eq=False)
class Search(Polymorphic):
    """The best split of a node so far, and the statistics of the split being tried.

    The `classes` of a search are its criterion, then any criterion that breaks ties.
    """

    node: Record
    limits: Record
    traits: Record
    best: Record
    total: Floats  # the statistics of all the node's rows
    left: Floats  # the statistics of the rows sent left so far
    saved: Floats  # scratch statistics for the splitter
    right: Floats  # scratch statistics for the criterion
    shares: Floats  # each sum of `total`, divided by the node's weight
    scales: Floats  # what each sum counts for in `residual_gain`

    @classmethod
    def empty(cls, criterion: Any, width: int, **members: Any) -> Self:
        """Return scratch space to compare splits whose statistics have `width` numbers."""
        for name, dtype in _RECORDS.items():
            members[name] = np.zeros(1, dtype)[0]
        statistics = np.zeros((len(_STATISTICS), width))
        members.update(zip(_STATISTICS, statistics, strict=True))
        criteria = [criterion]
        if criterion.tie_breaker:
            criteria.append(criterion.tie_breaker)
        return cls.of(criteria, Search, **members)

    def state(self) -> SearchState:
        """Return a copy of the search without addresses, which another process can resume."""
        criterion = self.classes[self.in_force[0]]
        records = {name: np.array([getattr(self, name)], dtype) for name, dtype in _RECORDS.items()}
        statistics = np.array([getattr(self, name) for name in _STATISTICS])
        return SearchState(criterion, records, statistics)

    @classmethod
    def resumed(cls, state: SearchState) -> Self:
        """Return the search that gave a `state`."""
        members = {name: array.copy()[0] for name, array in state.records.items()}
        members.update(zip(_STATISTICS, state.statistics.copy(), strict=True))
        return cls.of([state.criterion], Search, **members)

    @property
    def bin_width(self) -> int:
        """How many numbers a histogram has for each bin."""
        return len(self.total)


@inlined
def is_large_enough(search: Search) -> bool:
    """Whether both sides of the split being tried have the rows and weight that a leaf needs."""
    limits = search.limits
    left = search.left
    total = search.total
    return (
        min(left[ROWS], total[ROWS] - left[ROWS]) >= limits["min_rows"]
        and min(left[WEIGHT], total[WEIGHT] - left[WEIGHT]) >= limits["min_weight"]
    )
