"""One node's search, from its summed histogram and the few rows that it asks for."""

from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np

from treejit.data.matrix import Matrix
from treejit.kernels import layout
from treejit.kernels.layout import NONE, ROWS, WEIGHT, Bins, Flags, Floats, Records, Sample
from treejit.kernels.search import steps
from treejit.kernels.search.contest import ORDER_PER_ROW, TURN_SHIFT
from treejit.model.tree import Tree
from treejit.training import workspace
from treejit.training.cluster.tasks import Coding, Digest
from treejit.training.drafts import Draft

CHANGED = "The rows changed between two passes. Write the frame to Parquet, and fit on that."
_NO_ROWS = Sample(np.empty(0, np.uint32), np.empty(0), np.empty(0))

#: Asks, by place, for the rows of some bins, and is sent their tables.
Dialogue = Generator[dict[int, Flags], dict[int, Floats], None]


@dataclass(eq=False)
class Node(Draft):
    """A node of the tree's top, whose rows are spread over the partitions."""

    depth: int = 0
    is_measured: bool = False
    ends: tuple[float, float] = (0.0, 0.0)  # of the feature that its parent splits
    merit: float = 0.0
    subtree: tuple[Tree, Floats] | None = field(default=None, repr=False)


class NodeSearch:
    """Fills in a node's statistics; and then, through `find_split`, its split and children."""

    def __init__(
        self, node: Node, digest: Digest, coding: Coding, columns: Records, bins: Bins
    ) -> None:
        self.node, self.coding, self.columns, self.lines = (
            node,
            coding,
            columns,
            digest.lines.copy(),
        )
        self.bins = Bins(
            bins.by_row, bins.by_feature, bins.starts, bins.edges, digest.is_mixed.copy()
        )
        tally, rules, record = self.lines[-1], coding.rules, np.zeros(1, layout.NODE)[0]
        spread = digest.highs[0] - digest.lows[0]
        record["stop"], record["centre"] = tally[ROWS], digest.centre
        record["cost"] = steps.cost_of(tally, rules.criterion)
        record["reach"] = spread > 0 if rules.n_classes else spread**2
        node.is_measured, node.ends = True, (digest.lows[1], digest.highs[1])
        node.weight, node.scaled_impurity = tally[WEIGHT], record["cost"] / tally[WEIGHT]
        node.value = tally[-(rules.n_classes or 1) :] / node.weight + digest.centre
        if rules.n_classes == 1:
            node.value = np.ones(1)
        self.record = record
        self.is_open = record["reach"] > 0.0 and node.weight >= 2 * rules.min_leaf_weight
        self._cut_values: dict[int, float] = {}

    def find_split(self, most_rows: int) -> Dialogue:
        """Search, asking for about `most_rows` at most at a time."""
        search, rules = workspace.new_search(self.lines.shape[1]), self.coding.rules
        self.space, contest = workspace.new_workspace(self.columns, search, 0, 0, 0), search.contest
        steps.open_contest(
            search, _NO_ROWS, self.record, self.lines[-1], self.record["centre"], rules
        )
        if contest["is_lopsided"]:
            raise ValueError(
                "The weights differ so much that light rows vanish from sums over partitions. "
                "Narrow their range, or fit in memory."
            )
        while True:
            bounds = self._offer_tallies()
            while wanted := self._most_promising(bounds, most_rows):
                for place, table in (yield wanted).items():
                    self._offer_rows(place, table, wanted[place], bounds)
            if (best := steps.winner(contest)) == NONE:
                return
            if not self.node.children:
                self.node.merit = steps.priority_of(contest["merits"][best], contest)
            self._split(int(contest["orders"][best]), int(contest["cuts"][best]))
            if contest["keeps_ties"]:
                return
            steps.break_ties_by_gini(search)

    def _span(self, place: int) -> slice:
        return slice(int(self.bins.starts[place]), int(self.bins.starts[place + 1]))

    def _offer_tallies(self) -> Floats:
        """Offer all cuts between bins and all sets of levels; return the bounds inside the bins."""
        space, bounds = self.space, np.empty(len(self.bins.edges))
        for place, feature in enumerate(self.coding.numeric):
            steps.scan_bins(
                self.lines, self.bins, place, space.search, feature << TURN_SHIFT, bounds
            )
            bounds[self._span(place).stop - 1] = -np.inf
        for feature, span in self.coding.level_lines.items():
            codes, penalty = (
                np.flatnonzero(self.lines[span, ROWS]),
                self.coding.rules.category_penalty,
            )
            space.levels.codes[: len(codes)], space.levels.tallies[codes] = (
                codes,
                self.lines[span][codes],
            )
            room = space.search, feature << TURN_SHIFT, space.levels, space.sorter
            steps.search_levels(self.columns[feature], len(codes), penalty, *room)
        return bounds

    def _most_promising(self, bounds: Floats, most_rows: int) -> dict[int, Flags]:
        for place, feature in enumerate(self.coding.numeric):
            own = bounds[self._span(place)]
            own[
                own < steps.gain_to_beat(self.space.search.contest, feature << TURN_SHIFT)
            ] = -np.inf
        lines = np.flatnonzero(bounds > -np.inf)
        lines, is_wanted = lines[np.argsort(-bounds[lines])], np.zeros(len(bounds), np.bool_)
        sizes = self.lines[lines, ROWS]
        is_wanted[lines[sizes.cumsum() - sizes < most_rows]] = True
        masks = {place: is_wanted[self._span(place)] for place in range(len(self.coding.numeric))}
        return {place: mask for place, mask in masks.items() if mask.any()}

    def _offer_rows(self, place: int, table: Floats, is_fetched: Flags, bounds: Floats) -> None:
        """Offer the cuts inside one feature's fetched bins, as a node of just those rows."""
        (codes, values, targets, *weights), span = table.copy(), self._span(place)
        if not np.array_equal(
            np.bincount(codes.astype(np.intp), minlength=len(is_fetched)),
            self.lines[span, ROWS] * is_fetched,
        ):
            raise ValueError(CHANGED)
        matrix, rows = Matrix(len(values), 1), np.zeros(1, layout.NODE)[0]
        matrix.put([0], values[:, None])
        rows["stop"], by_feature = len(values), codes.astype(np.uint8)[None]
        starts, own = np.array([span.start, span.stop], np.uint32), np.full(len(bounds), -np.inf)
        bins = Bins(self.bins.by_row, by_feature, starts, self.bins.edges, self.bins.is_mixed)
        own[span][is_fetched], bounds[span][is_fetched] = bounds[span][is_fetched], -np.inf
        sample = Sample(
            np.arange(len(values), dtype=np.uint32), targets, (*weights, np.empty(0))[0]
        )
        search, feature = self.space.search, self.coding.numeric[place]
        room = search, feature << TURN_SHIFT, own, workspace.new_sorter(len(values))
        steps.refine_bins(self.lines, bins, matrix.columns[0], rows, sample, *room)
        contest = search.contest
        for order, cut in zip(
            contest["orders"][: contest["n_ties"]], contest["cuts"], strict=False
        ):
            if order >> TURN_SHIFT == feature and cut >= 0 and order not in self._cut_values:
                self._cut_values[order] = values[cut]

    def _split(self, order: int, cut: int) -> None:
        """Take a candidate. Its threshold is, for now, any value that separates the two sides."""
        node, feature = self.node, order >> TURN_SHIFT
        node.feature, node.levels, column = feature, [], self.columns[feature]
        if column["n_levels"]:
            n_entries, *entries = self.space.levels.found[column["place"] :].tolist()
            node.take_levels(entries := entries[:n_entries], int(column["n_levels"]))
            sizes = self.lines[self.coding.level_lines[feature], ROWS]
            n_left = sum(sizes[entry >> 1] for entry in entries if entry & 1)
        else:
            n_missing = self.lines[self._span(self.coding.numeric.index(feature)).stop - 1, ROWS]
            node.threshold = self.bins.edges[~cut] if cut < 0 else self._cut_values[order]
            node.missing_left, node.saw_missing = bool(order & 1), n_missing > 0
            n_left = order % (1 << TURN_SHIFT) // ORDER_PER_ROW + n_missing * node.missing_left
        node.children = [
            Node(int(n_rows), value=node.value, depth=node.depth + 1)
            for n_rows in (n_left, node.n_rows - n_left)
        ]
