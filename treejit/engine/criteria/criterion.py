"""What a criterion must provide, and the functions through which compiled code asks for it.

A node's *cost* is its weight times its impurity, and a split's *gain* is the cost that it removes.

Static methods are compiled. Each takes the node's `Search` first, and is called through the
virtual function of the same name at the end of this file. So one compiled grower serves every
criterion.
"""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from treejit._jit import Floats, Indices, Ints, Record
from treejit._jit.virtual import virtual
from treejit.data import Dataset, Matrix
from treejit.engine.node import NODE
from treejit.engine.sample import Sample, ScaledSample
from treejit.engine.search import Search, is_large_enough
from treejit.engine.statistics import ROWS, WEIGHT, add_stats, set_stats
from treejit.model import Tree


class Accumulator(ABC):
    """How rows are summed into statistics. `ClassCounts` and `MeanLoss` provide all of this."""

    search_type: ClassVar[type[Search]] = Search
    #: Whether the criterion must see the weights as they were given, and not in a safer unit.
    keeps_weights: ClassVar[bool] = False
    #: Whether a category's levels are ordered by a value that `finish_level` works out.
    orders_by_value: ClassVar[bool] = False

    def __init__(self, data: Dataset) -> None:
        self.data = data
        #: The shape of a node's value: (outputs, classes or 1).
        self.shape = data.outputs.shape[1], max(data.n_classes, 1)

    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers the statistics have."""

    @abstractmethod
    def targets(self, rows: Indices) -> tuple[Floats, int]:
        """Return `Sample.targets` for some rows, and the power of two divided out of them."""

    def on(self, matrix: Matrix) -> Self:
        """Return a copy of the criterion for other features of the same rows."""
        twin = copy.copy(self)
        twin.data = replace(self.data, matrix=matrix)
        return twin

    def search_members(self, max_rows: int) -> dict[str, Any]:
        """Return what `search_type` adds to a `Search`, for nodes of up to `max_rows`."""
        return {}

    def new_search(self, max_rows: int) -> Search:
        """Return scratch space for one thread to search nodes of up to `max_rows`."""
        return self.search_type.empty(type(self), self.width, **self.search_members(max_rows))

    @staticmethod
    @abstractmethod
    def summarise(search: Search, node_sample: Sample, node: Record, stats: Floats) -> None:
        """Work out a new node's statistics, `cost`, `centre` and `squared_range` from its rows."""

    @staticmethod
    @abstractmethod
    def leaf_value(search: Search, node: Record, stats: Floats, value: Floats) -> None:
        """Write what a node predicts, from the statistics that `summarise` gave it."""

    @staticmethod
    @abstractmethod
    def start(search: Search, sample: Sample, node: Record, stats: Floats, centre: float) -> None:
        """Set `search.total` for a node, whose histogram, if any, is of targets less `centre`."""

    @staticmethod
    @abstractmethod
    def add_row(search: Search, stats: Floats, sample: Sample, position: int) -> None:
        """Add the row at a position of the sample to some statistics."""

    @staticmethod
    def clear_left(search: Search) -> None:
        """Send every row right."""
        set_stats(search.left, search.total, 0.0)

    @staticmethod
    def move_left(search: Search, sample: Sample, position: int) -> None:
        """Send the row at a position of the sample left."""
        add_row(search, search.left, sample, position)

    @staticmethod
    def move_all_left(search: Search, sample: Sample, positions: Indices) -> None:
        """Send the rows at some positions of the sample left."""
        for position in positions:
            move_left(search, sample, np.int64(position))

    @staticmethod
    def add_to_level(
        search: Search, levels: Floats, code: int, node_sample: Sample, i: int
    ) -> None:
        """Count the node's row `i` in the statistics of its level."""
        add_row(search, levels[code], node_sample, i)

    @staticmethod
    def move_level(search: Search, levels: Floats, code: int, sign: float) -> None:
        """Send a level left, or with a `sign` of -1 back to the right."""
        add_stats(search.left, levels[code], sign)

    @staticmethod
    def count_orderings(search: Search) -> int:
        """Return how many orderings of levels to try, or 0 if the first holds the best subset."""
        return 0

    @staticmethod
    def next_ordering(search: Search, previous: int) -> int:
        """Return the next `k` for ordering levels by `stats[k] / stats[WEIGHT]`.

        The first call passes WEIGHT as `previous`.
        """
        return previous + 1

    @staticmethod
    def mean_scale(search: Search) -> tuple[float, float]:
        """Return the middle and the spread of the levels' means, by which to round those means.

        With a spread of 0 they are not rounded.
        """
        return 0.0, 1.0


class Criterion(Accumulator):
    """A definition of impurity, by which splits are compared.

    To add one, subclass `ClassCounts` and write `cost`, or subclass `MeanLoss` and write `loss`.
    All else has a default that gives the exact tree. `gain` and `bound` can make a fit quicker.
    """

    for_classes: ClassVar[bool]
    #: Impurity grows as this power of the targets' scale. Given that, targets are rescaled so that
    #: nothing overflows. With 0 they are left as they are.
    power: ClassVar[int] = 0
    #: What the leaves hold: the `name` of a class in `model/leaves/`.
    leaf_kind: ClassVar[str] = "mean"
    #: Whether the impurity gives the spread of y about a node's value, which tables then show.
    has_spread: ClassVar[bool] = False
    #: Whether a cost is 0 in a pure node and else above, so that a gain is a share of it.
    is_cost_positive: ClassVar[bool] = True
    #: The class to use in its place for several outputs or monotonic constraints.
    multi_output: ClassVar["type[Criterion] | None"] = None
    #: Whether all the columns of y together give one output, as a time and an event do.
    joins_outputs: ClassVar[bool] = False
    #: The criterion that chooses among the splits that this one ties.
    tie_breaker: ClassVar["type[Criterion] | None"] = None

    def __init_subclass__(cls) -> None:
        """Refuse a new impurity that would be searched by the gain or bound of its parent's."""
        parent = cls.__mro__[1]
        if {"cost", "loss"} & vars(cls).keys() and not inspect.isabstract(parent):
            raise TypeError(f"Subclass ClassCounts or MeanLoss, not {parent.__name__}.")

    @classmethod
    def has_bound(cls) -> bool:
        """Whether the criterion has a `bound`, and so can be searched by histograms."""
        return cls.bound is not Criterion.bound

    @classmethod
    def adds_histograms(cls) -> bool:
        """Whether histograms of different rows can be added, as a fit on a Dask frame needs."""
        return cls.has_bound() and cls.is_single_output()

    @classmethod
    def is_single_output(cls) -> bool:
        """Return whether the criterion takes just one output, with the plain `Search`."""
        return cls.search_type is Search

    @classmethod
    def check_targets(cls, targets: Floats) -> None:
        """Raise ValueError if the criterion cannot take these targets."""

    def for_member(self, seed: int) -> Self:
        """Return the criterion for the tree of a forest that has this seed."""
        return self

    def sample_of(self, rows: Indices, weights: Floats | None) -> ScaledSample:
        """Return the sample of some rows in rising order, whose weights are positive."""
        targets, exponent = self.targets(rows)
        return ScaledSample.of(rows, weights, targets, exponent, self.power, self.keeps_weights)

    def raise_fault(self, search: Any) -> None:
        """Raise for whatever went wrong in the last kernel, since kernels cannot raise."""

    def finished(self, tree: Tree, scaled: ScaledSample) -> Tree:
        """Return the grown tree with its final values. The sample's rows lie leaf by leaf."""
        return tree

    @staticmethod
    @abstractmethod
    def cost(search: Search, stats: Floats) -> float:
        """Return weight times impurity, or a lower bound if the statistics cannot tell."""

    @staticmethod
    def loss(search: Search, target: float, value: float) -> float:
        """Return one row's loss from a prediction, if the cost is a sum over the rows."""
        return np.nan

    @staticmethod
    def finish_level(search: Search, stats: Floats) -> None:
        """Write a level's value, times its weight, in its statistics, under `orders_by_value`."""

    @staticmethod
    def prepare(search: Search) -> None:
        """Work out, once for a node, `search.traits` and whatever `gain` and `bound` need."""

    @staticmethod
    def gain(search: Search, to_beat: float) -> float:
        """Return the gain of the split that sends `search.left` left.

        If the gain is below `to_beat`, any number below `to_beat` may be returned.
        """
        set_stats(search.right, search.total, 1.0)
        add_stats(search.right, search.left, -1.0)
        if min(search.left[WEIGHT], search.right[WEIGHT]) <= 0.0:
            return 0.0
        cost_left = cost(search, search.left)
        cost_right = cost(search, search.right)
        return max(search.node["cost"] - cost_left - cost_right, 0.0)

    @staticmethod
    def term(search: Search, left: float, total: float) -> float:
        """Return one weight's term in a gain, for a criterion whose traits say `is_separable`."""
        return np.nan

    @staticmethod
    def is_allowed(search: Search) -> bool:
        """Whether the limits allow the split that sends `search.left` left."""
        return is_large_enough(search)

    @staticmethod
    def bound(search: Search, bin_stats: Floats, to_beat: float) -> float:
        """Return a gain that no cut inside a bin passes, with the earlier rows in `search.left`.

        A bound that is already below `to_beat` need not be tightened.
        """
        return np.inf

    @staticmethod
    def skip_bins(search: Search, histogram: Floats, bin_: int, stop: int, to_beat: float) -> int:
        """Send bins left, from `bin_` on, and return the first bin that is not sent.

        A bin may be sent only if no cut inside it or just after it can reach `to_beat`.
        """
        return bin_

    @staticmethod
    def level_penalty(search: Search, n_levels: int, multiple: float) -> float:
        """Return a multiple of what one of `n_levels` meaningless levels gains on average."""
        return multiple * (search.node["cost"] / search.total[ROWS])


#: By annotation or by name: a value of the type that a virtual function's parameter has.
_EXAMPLES: dict[Any, Any] = {
    Floats: np.empty(0),
    Ints: np.empty(0, np.int64),
    Indices: np.empty(0, np.uint32),
    Sample: Sample(np.empty(0, np.uint32), np.empty(0), np.empty(0)),
    tuple[float, float]: (0.0, 0.0),
    "node": np.zeros(1, NODE)[0],
    "levels": np.empty((0, 0)),
    "histogram": np.empty((0, 0)),
}


def specialised(
    function: Callable[..., Any],
    choose: Callable[[Any], Any] | None = None,
    has_address: bool = True,
    **examples: Any,
) -> Callable[..., Any]:
    """Return a splitter's loop as a virtual function, compiled with each criterion's code inlined.

    The loop is `function`, or else `choose(criterion_class)`. See `virtual` for the examples.
    """
    choose = choose or (lambda criterion_class: function)
    return virtual(function, choose, _EXAMPLES | examples, False, has_address)


def _dispatched(name: str, inline: bool = True, has_address: bool = True) -> Callable[..., Any]:
    """Return the virtual function that calls the static method of this name."""
    return virtual(getattr(Criterion, name), attrgetter(name), _EXAMPLES, inline, has_address)


summarise = _dispatched("summarise")
leaf_value = _dispatched("leaf_value")
start = _dispatched("start")
add_row = _dispatched("add_row")
clear_left = _dispatched("clear_left")
move_left = _dispatched("move_left")
move_all_left = _dispatched("move_all_left")
add_to_level = _dispatched("add_to_level", has_address=False)
finish_level = _dispatched("finish_level", has_address=False)
move_level = _dispatched("move_level", has_address=False)
count_orderings = _dispatched("count_orderings")
next_ordering = _dispatched("next_ordering")
mean_scale = _dispatched("mean_scale")
cost = _dispatched("cost", inline=False)
loss = _dispatched("loss", has_address=False)
prepare = _dispatched("prepare", inline=False)
gain = _dispatched("gain")
term = _dispatched("term", inline=False, has_address=False)
is_allowed = _dispatched("is_allowed")
bound = _dispatched("bound", has_address=False)
skip_bins = _dispatched("skip_bins", has_address=False)
level_penalty = _dispatched("level_penalty", inline=False)
