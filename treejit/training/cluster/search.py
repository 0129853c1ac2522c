"""One node's search, from its summed histogram and the answers to its questions."""

from dataclasses import dataclass, field

import numpy as np

from treejit.kernels import layout
from treejit.kernels.layout import NONE, ROWS, WEIGHT, Bins, Floats, Records, Sample
from treejit.kernels.search import steps
from treejit.kernels.search.contest import ORDER_PER_ROW, TURN_SHIFT
from treejit.model.tree import Tree
from treejit.training import workspace
from treejit.training.cluster.coding import Coding
from treejit.training.cluster.digests import Digest
from treejit.training.cluster.questions import Candidate, Question
from treejit.training.drafts import Draft

_NO_ROWS = Sample(np.empty(0, np.uint32), np.empty(0), np.empty(0))


@dataclass(eq=False)
class Node(Draft):
    """A node of the tree's top, whose rows are spread over the partitions."""

    depth: int = 0
    is_measured: bool = False
    ends: tuple[float, float] = (0.0, 0.0)  # of the feature that its parent splits
    merit: float = 0.0
    subtree: tuple[Tree, Floats] | None = field(default=None, repr=False)


class NodeSearch:
    """Fills in a node's statistics; and then, through `begin` and `ask`, its split and children."""

    def __init__(
        self, node: Node, digest: Digest, coding: Coding, columns: Records, bins: Bins
    ) -> None:
        self.node, self.coding, self.columns = node, coding, columns
        self.lines = np.require(digest.lines, requirements="W")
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

    def begin(self) -> None:
        """Try all that the histogram shows."""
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
        self._bounds = self._offer_tallies()

    def ask(self, most_rows: int) -> list[Question]:
        """The open questions, most promising first. If there are none, the search is over."""
        search, contest = self.space.search, self.space.search.contest
        while not (questions := self._questions(most_rows)):
            if (best := steps.winner(contest)) == NONE:
                break
            if not self.node.children:
                self.node.merit = steps.priority_of(contest["merits"][best], contest)
            self._split(int(contest["orders"][best]), int(contest["cuts"][best]))
            if contest["keeps_ties"]:
                break
            steps.break_ties_by_gini(search)
            self._bounds = self._offer_tallies()
        return questions

    def hear(self, question: Question, candidates: list[Candidate]) -> None:
        """Take the answer to a question."""
        span = self._span(self.coding.numeric.index(question.feature))
        self._bounds[span][question.is_asked] = -np.inf
        for merit, order, value in candidates:
            steps.offer(self.space.search.contest, merit, order, 0)
            self._cut_values[order] = value

    def _span(self, place: int) -> slice:
        return slice(int(self.bins.starts[place]), int(self.bins.starts[place + 1]))

    def _offer_tallies(self) -> Floats:
        """Offer all cuts between bins and all sets of levels; return the bounds inside the bins."""
        space, bounds = self.space, np.empty(len(self.bins.edges))
        penalty = self.coding.rules.category_penalty
        for place, feature in enumerate(self.coding.numeric):
            steps.scan_bins(
                self.lines, self.bins, place, space.search, feature << TURN_SHIFT, bounds
            )
            bounds[self._span(place).stop - 1] = -np.inf
        for feature, span in self.coding.level_lines.items():
            codes = np.flatnonzero(self.lines[span, ROWS])
            space.levels.codes[: len(codes)] = codes
            space.levels.tallies[codes] = self.lines[span][codes]
            room = space.search, feature << TURN_SHIFT, space.levels, space.sorter
            steps.search_levels(self.columns[feature], len(codes), penalty, *room)
        return bounds

    def _questions(self, most_rows: int) -> list[Question]:
        """On the bins whose bounds reach the best gain, about `most_rows` of them to a question."""
        search, ranked = self.space.search, list[tuple[float, Question]]()
        tallies = [search.total, search.left, search.right, search.shares, search.stretch]
        state = np.array([search.contest], layout.CONTEST), np.array(tallies)
        for place, feature in enumerate(self.coding.numeric):
            bounds = self._bounds[span := self._span(place)]
            bar = steps.gain_to_beat(search.contest, feature << TURN_SHIFT)
            codes = np.flatnonzero((bounds >= bar) & (bounds > -np.inf))
            codes, lines = codes[np.argsort(-bounds[codes])], self.lines[span]
            while len(codes):
                n_asked = max(np.searchsorted(lines[codes, ROWS].cumsum(), most_rows, "right"), 1)
                is_asked = np.bincount(codes[:n_asked], minlength=len(lines)) > 0
                question = Question(feature, lines, self.bins.edges[span], is_asked, *state)
                ranked.append((-bounds[codes[0]], question))
                codes = codes[n_asked:]
        return [question for _, question in sorted(ranked, key=lambda pair: pair[0])]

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
