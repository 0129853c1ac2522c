"""One node's search, from its summed histogram and the answers to its requests."""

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
from treejit.methods.dask.partial_histograms import PartialHistogram
from treejit.methods.dask.requests import Candidate, Request
from treejit.model import LinkedNode, Split, Tree

_NO_ROWS = Sample(np.empty(0, np.uint32), np.empty(0), np.empty(0))


@dataclass(eq=False)
class TopNode(LinkedNode):
    """A node of the tree's top, whose rows are spread over the partitions."""

    depth: int = 0
    is_measured: bool = False
    ends: tuple[float, float] = (0.0, 0.0)  # of the feature that its parent splits
    score: float = 0.0
    subtree: tuple[Tree, Floats] | None = field(default=None, repr=False)


class NodeSearch:
    """Fills in a node's statistics; and then, through `begin` and `ask`, its split and children."""

    def __init__(
        self,
        node: TopNode,
        partial_histogram: PartialHistogram,
        coding: Coding,
        columns: Records,
        bins: Bins,
    ) -> None:
        self.node = node
        self.coding = coding
        self.columns = columns
        self.histogram = np.require(partial_histogram.histogram, requirements="W")
        self.bins = replace(bins, is_mixed=partial_histogram.is_mixed.copy())
        stats = self.histogram[-1]
        params = coding.params
        record = np.zeros(1, NODE)[0]
        spread = partial_histogram.highs[0] - partial_histogram.lows[0]
        record["stop"], record["centre"] = stats[ROWS], partial_histogram.centre
        node.value, self.search = np.empty(params.n_classes or 1), coding.new_search()
        steps.describe(self.search, record, stats, node.value)
        record["squared_range"] = spread > 0 if params.n_classes else spread**2
        node.is_measured, node.ends = True, (partial_histogram.lows[1], partial_histogram.highs[1])
        node.weight, node.scaled_impurity = stats[WEIGHT], record["cost"] / stats[WEIGHT]
        self.record = record
        self.is_open = record["squared_range"] > 0.0 and node.weight >= 2 * params.min_leaf_weight
        self._cut_values: dict[int, float] = {}

    def begin(self) -> None:
        """Try all that the histogram shows."""
        search = self.search
        params = self.coding.params
        stats = self.histogram[-1]
        centre = self.record["centre"]
        self.levels = Levels.empty(self.columns["n_levels"], len(stats))
        steps.start_search(search, _NO_ROWS, self.record, stats, centre, params)
        if search.node["has_extreme_weights"]:
            raise ValueError(
                "The weights differ so much that light rows vanish from sums over partitions. "
                "Narrow their range, or fit in memory."
            )
        self._bounds = self._search_histogram()

    def ask(self, most_rows: int) -> list[Request]:
        """The open requests, most promising first. If there are none, the search is over."""
        search = self.search
        best = self.search.best
        while not (requests := self._requests(most_rows)):
            if (top := winner(best)) == NONE:
                break
            if not self.node.children:
                self.node.score = priority_of(best["scores"][top], tolerance(best))
            self._split(int(best["orders"][top]), int(best["cuts"][top]))
            if best["keeps_ties"]:
                break
            steps.start_tie_break(search)
            self._bounds = self._search_histogram()
        return requests

    def receive(self, request: Request, candidates: list[Candidate]) -> None:
        """Take the answer to a request."""
        span = self._span(self.coding.numeric.index(request.feature))
        self._bounds[span][request.is_asked] = -np.inf
        for score, order, value in candidates:
            steps.consider(self.search.best, score, order, 0)
            self._cut_values[order] = value

    def _span(self, place: int) -> slice:
        return slice(int(self.bins.starts[place]), int(self.bins.starts[place + 1]))

    def _search_histogram(self) -> Floats:
        """Consider all cuts between bins and all subsets; return the bounds inside the bins."""
        search = self.search
        levels = self.levels
        bounds = np.empty(len(self.bins.edges))
        for place, feature in enumerate(self.coding.numeric):
            order = feature << FEATURE_SHIFT
            steps.scan_bins(self.histogram, self.bins, place, search, order, bounds)
            bounds[self._span(place).stop - 1] = -np.inf
        for feature, span in self.coding.level_bins.items():
            codes = np.flatnonzero(self.histogram[span, ROWS])
            levels.codes[: len(codes)] = codes
            levels.statistics[codes] = self.histogram[span][codes]
            order = feature << FEATURE_SHIFT
            sorter = new_sorter(len(codes))
            steps.search_levels(self.columns[feature], len(codes), search, order, levels, sorter)
        return bounds

    def _requests(self, most_rows: int) -> list[Request]:
        """On the bins whose bounds reach the best gain, about `most_rows` of them to a request."""
        search = self.search
        ranked = list[tuple[float, Request]]()
        state = search.state()
        for place, feature in enumerate(self.coding.numeric):
            bounds = self._bounds[span := self._span(place)]
            to_beat = gain_to_beat(search.best, feature << FEATURE_SHIFT)
            codes = np.flatnonzero((bounds >= to_beat) & (bounds > -np.inf))
            codes = codes[np.argsort(-bounds[codes])]
            histogram = self.histogram[span]
            while len(codes):
                n_asked = np.searchsorted(histogram[codes, ROWS].cumsum(), most_rows, "right") or 1
                is_asked = np.bincount(codes[:n_asked], minlength=len(histogram)) > 0
                request = Request(feature, histogram, self.bins.edges[span], is_asked, state)
                ranked.append((-bounds[codes[0]], request))
                codes = codes[n_asked:]
        return [request for _, request in sorted(ranked, key=lambda pair: pair[0])]

    def _split(self, order: int, cut: int) -> None:
        """Take a candidate. Its threshold is, for now, any value that separates the two sides."""
        node = self.node
        feature = order >> FEATURE_SHIFT
        column = self.columns[feature]
        if column["n_levels"]:
            n_entries, *entries = self.levels.subsets[column["place"] :].tolist()
            entries = entries[:n_entries]
            node.split = Split.of_levels(feature, entries, int(column["n_levels"]))
            sizes = self.histogram[self.coding.level_bins[feature], ROWS]
            n_left = sum(sizes[entry >> 1] for entry in entries if entry & 1)
        else:
            span = self._span(self.coding.numeric.index(feature))
            n_missing = self.histogram[span.stop - 1, ROWS]
            threshold = self.bins.edges[~cut] if cut < 0 else self._cut_values[order]
            node.split = Split(feature, threshold, bool(order & 1), n_missing > 0)
            n_left = order % (1 << FEATURE_SHIFT) // ORDER_PER_ROW + n_missing * (order & 1)
        counts = int(n_left), int(node.n_rows - n_left)
        node.children = [TopNode(n, value=node.value, depth=node.depth + 1) for n in counts]
