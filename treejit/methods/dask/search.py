"""One node's search, from its summed histogram and the answers to its requests.

The histogram shows every cut between bins and every subset of levels. For the cuts inside a bin it
gives only a *bound* on their gain, so the search requests the rows of each bin whose bound reaches
the best gain. `engine/ties.py` explains a split's score, order and cut.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from treejit._jit import NONE, Floats, Records
from treejit.data.bins import Bins
from treejit.engine import Sample
from treejit.engine.frontier import priority_of
from treejit.engine.node import NODE
from treejit.engine.sorting import new_sorter
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import FEATURE_SHIFT, ORDER_PER_ROW, gain_to_beat, tolerance, winner
from treejit.engine.workspace import Levels
from treejit.methods.dask import steps
from treejit.methods.dask.coding import Coding
from treejit.methods.dask.levels import ScoredSubtree
from treejit.methods.dask.partial_histograms import PartialHistogram
from treejit.methods.dask.requests import Candidate, Request
from treejit.model import LinkedNode, Split

_NO_ROWS = Sample(np.empty(0, np.uint32), np.empty(0), np.empty(0))


@dataclass(eq=False)
class TopNode(LinkedNode):
    """A node of the tree's top, whose rows are spread over the partitions."""

    depth: int = 0
    is_measured: bool = False  # whether a pass has summed up the node's rows
    lowest: float = 0.0  # the rows' least value of the feature that the parent splits on
    highest: float = 0.0  # and their greatest
    score: float = 0.0  # the split's priority in best-first growth
    subtree: ScoredSubtree | None = field(default=None, repr=False)  # if the node was handed over


class NodeSearch:
    """The search for the split of one `TopNode`.

    To make the search fills in the node's statistics. If it `is_open`, call `begin`, and then `ask`
    and `receive` until there is no request. The node then has its split and children, if any.
    """

    def __init__(
        self,
        node: TopNode,
        sums: PartialHistogram,
        coding: Coding,
        columns: Records,
        bins: Bins,
    ) -> None:
        self._node = node
        self._coding = coding
        self._columns = columns
        self._histogram = np.require(sums.histogram, requirements="W")
        self._bins = replace(bins, is_mixed=sums.is_mixed.copy())
        self._search = coding.new_search()
        self._record = np.zeros(1, NODE)[0]  # the node as the engine's kernels take it
        self._cut_values: dict[int, float] = {}  # by order: the `value` of each candidate
        self._fill_in_statistics(sums)

    def _fill_in_statistics(self, sums: PartialHistogram) -> None:
        node = self._node
        record = self._record
        n_classes = self._coding.params.n_classes
        totals = self._histogram[-1]
        least_target, node.lowest = sums.lows
        greatest_target, node.highest = sums.highs

        record["stop"] = totals[ROWS]
        record["centre"] = sums.centre
        node.value = np.empty(n_classes or 1)
        steps.describe(self._search, record, totals, node.value)
        target_range = greatest_target - least_target
        if n_classes:
            record["squared_range"] = 1.0 if target_range > 0 else 0.0
        else:
            record["squared_range"] = target_range**2
        node.weight = totals[WEIGHT]
        node.scaled_impurity = record["cost"] / totals[WEIGHT]
        node.is_measured = True

    @property
    def is_open(self) -> bool:
        """Whether the node is impure, and heavy enough for two leaves."""
        is_impure = self._record["squared_range"] > 0.0
        return is_impure and self._node.weight >= 2 * self._coding.params.min_leaf_weight

    def begin(self) -> None:
        """Try all the splits that the histogram shows."""
        search = self._search
        totals = self._histogram[-1]
        centre = self._record["centre"]
        self._levels = Levels.empty(self._columns["n_levels"], len(totals))
        steps.start_search(search, _NO_ROWS, self._record, totals, centre, self._coding.params)
        if search.node["has_extreme_weights"]:
            raise ValueError(
                "The weights differ so much that light rows vanish from sums over partitions. "
                "Narrow their range, or fit in memory."
            )
        self._bounds = self._search_histogram()

    def ask(self, most_rows: int) -> list[Request]:
        """Return the open requests, most promising first. If there are none, the search is over."""
        best = self._search.best
        while True:
            requests = self._requests(most_rows)
            if requests:
                return requests
            index = winner(best)
            if index == NONE:
                return []
            if not self._node.children:  # a criterion that only breaks ties does not set the score
                self._node.score = priority_of(best["scores"][index], tolerance(best))
            self._take_split(int(best["orders"][index]), int(best["cuts"][index]))
            if best["keeps_ties"]:
                return []
            # A second criterion chooses among the splits that tie by the first.
            steps.start_tie_break(self._search)
            self._bounds = self._search_histogram()

    def receive(self, request: Request, candidates: list[Candidate]) -> None:
        """Take the answer to a request, whose bins then need no further look."""
        span = self._bins_at(self._coding.numeric.index(request.feature))
        self._bounds[span][request.is_asked] = -np.inf
        for score, order, value in candidates:
            steps.consider(self._search.best, score, order, 0)
            self._cut_values[order] = value

    def _bins_at(self, place: int) -> slice:
        """Return the bins of the numeric feature at a place. The last is for missing values."""
        return slice(int(self._bins.starts[place]), int(self._bins.starts[place + 1]))

    def _search_histogram(self) -> Floats:
        """Consider all cuts between bins and all subsets of levels. Return each bin's bound."""
        search = self._search
        bounds = np.empty(len(self._bins.edges))
        for place, feature in enumerate(self._coding.numeric):
            order = feature << FEATURE_SHIFT
            steps.scan_bins(self._histogram, self._bins, place, search, order, bounds)
            missing_bin = self._bins_at(place).stop - 1
            bounds[missing_bin] = -np.inf
        levels = self._levels
        for feature, span in self._coding.level_bins.items():
            codes = np.flatnonzero(self._histogram[span, ROWS])
            levels.codes[: len(codes)] = codes
            levels.statistics[codes] = self._histogram[span][codes]
            order = feature << FEATURE_SHIFT
            sorter = new_sorter(len(codes))
            steps.search_levels(self._columns[feature], len(codes), search, order, levels, sorter)
        return bounds

    def _requests(self, most_rows: int) -> list[Request]:
        """Return requests for the bins whose bounds reach the best gain, highest bound first.

        A request is for at most `most_rows` rows, unless one bin has more.
        """
        bounds_and_requests: list[tuple[float, Request]] = []
        state = self._search.state()
        for place, feature in enumerate(self._coding.numeric):
            span = self._bins_at(place)
            bounds = self._bounds[span]
            histogram = self._histogram[span]
            to_beat = gain_to_beat(self._search.best, feature << FEATURE_SHIFT)
            codes = np.flatnonzero((bounds >= to_beat) & (bounds > -np.inf))
            codes = codes[np.argsort(-bounds[codes])]
            while len(codes):
                n_that_fit = np.searchsorted(histogram[codes, ROWS].cumsum(), most_rows, "right")
                n_asked = max(int(n_that_fit), 1)
                is_asked = np.zeros(len(histogram), np.bool_)
                is_asked[codes[:n_asked]] = True
                request = Request(feature, histogram, self._bins.edges[span], is_asked, state)
                bounds_and_requests.append((bounds[codes[0]], request))
                codes = codes[n_asked:]
        bounds_and_requests.sort(key=lambda pair: -pair[0])
        return [request for _, request in bounds_and_requests]

    def _take_split(self, order: int, cut: int) -> None:
        """Give the node a split, and two children that are yet to be measured."""
        node = self._node
        feature = order >> FEATURE_SHIFT
        if self._columns["n_levels"][feature]:
            node.split, n_left = self._subset_split(feature)
        else:
            node.split, n_left = self._threshold_split(feature, order, cut)
        left = TopNode(n_left, value=node.value, depth=node.depth + 1)
        right = TopNode(node.n_rows - n_left, value=node.value, depth=node.depth + 1)
        node.children = [left, right]

    def _subset_split(self, feature: int) -> tuple[Split, int]:
        """Return a category's best split, and the number of rows that go left."""
        column = self._columns[feature]
        n_entries, *entries = self._levels.subsets[column["place"] :].tolist()
        unlisted_left = bool(entries[n_entries])
        entries = entries[:n_entries]  # each is 2 * code + (1 if the level goes left)
        sizes = self._histogram[self._coding.level_bins[feature], ROWS]
        n_left = sum(sizes[entry >> 1] for entry in entries if entry & 1)
        return Split.of_levels(feature, entries, int(column["n_levels"]), unlisted_left), int(
            n_left
        )

    def _threshold_split(self, feature: int, order: int, cut: int) -> tuple[Split, int]:
        """Return the split of an order and a cut, and the number of rows that go left.

        Until the children are measured, the threshold is any value that parts the two sides.
        """
        missing_bin = self._bins_at(self._coding.numeric.index(feature)).stop - 1
        n_missing = self._histogram[missing_bin, ROWS]
        is_between_bins = cut < 0
        threshold = self._bins.edges[~cut] if is_between_bins else self._cut_values[order]
        missing_left = bool(order & 1)
        n_left = order % (1 << FEATURE_SHIFT) // ORDER_PER_ROW  # of the values that are present
        if missing_left:
            n_left += int(n_missing)
        return Split(feature, threshold, missing_left, n_missing > 0), n_left
