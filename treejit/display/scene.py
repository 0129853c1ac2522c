"""What a picture shows, whatever its layout: which nodes, and the words for each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Floats
from treejit.data import Matrix, Table
from treejit.data.messages import count
from treejit.display.canvas import WIDTH, Track
from treejit.display.typography import shorten, width_of
from treejit.explain.given_rows import GivenRows
from treejit.explain.held_out import AtNodes
from treejit.explain.paths import explain_tree
from treejit.methods.pruning.cost_complexity import strongest_splits
from treejit.model import LEAF, Model, words
from treejit.model.conditions import Condition, Steps, condition_into, extended, rule_of

TINY_ROWS = 10
_LONGEST_PATH = 40  # the splits of a row's path that are unfolded
_MEANINGS = {
    "weighted": "Weighted: the share after class_weight. Predictions follow it.",
    "constrained": "Constrained: what the tree predicts where monotonic_cst overrules the rows.",
    "floored": "Floored: a leaf without events predicts a hundredth of the lowest rate above it.",
    "adjusted": "Adjusted: what the tree predicts, where that is not what its rows show.",
}
_BY_COST = "A node names the decision of least expected cost, and the share of that class."
_BY_WEIGHT = "Training shares and averages are by sample_weight. Numbers of rows are plain counts."
_UNDONE = "Weighted: the share after class_weight. Decisions follow the costs without it."


def _described(condition: Condition) -> str:
    return words.describe(condition, 12)


class Badge(NamedTuple):
    """A share and a remark to draw on a split."""

    share: float
    text: str  # the outline has room only for the part before a comma

    def draw(self, track: Track) -> None:
        """Draw the share as a meter."""
        track.fill(0.0, 1.0, "line")
        track.fill(0.0, self.share, "#009E73" if self.share >= 0.5 else "warn")


@dataclass(frozen=True, eq=False)
class Scene:
    """The part of a tree under `root`, with all but its strongest splits folded."""

    model: Model
    root: int = 0
    max_leaves: int = 16
    #: The nodes on one row's path, each with the row's value of the feature that it splits on.
    path: Mapping[int, str] = field(default_factory=dict)
    remark: str = ""
    badges: dict[int, Badge] = field(default_factory=dict)
    title: str = ""
    held_out: AtNodes | None = None
    given: GivenRows = GivenRows()  # noqa: RUF009, since a tuple cannot change
    width: int = WIDTH

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled picture of format 2 has the held-out rate of every class at each node."""
        vars(self).update(state)
        if (rows := self.held_out) is not None and rows.values.ndim == 2:
            nodes = np.arange(len(rows.values))
            shown = rows.values[nodes, self.model.leaves.shown_at(nodes)]
            vars(self)["held_out"] = rows._replace(values=shown)

    def with_row(self, model: Model, row: Table, matrix: Matrix) -> Self:
        """This scene with one row's path marked. `model` has the names by which the row is read."""
        steps = explain_tree(model, row, matrix, SERIAL)
        return self._with_path(
            steps["node"].tolist(), map(words.cell, steps["value"], steps["note"])
        )

    def _with_path(self, nodes: list[int], values: Iterable[str]) -> Self:
        """This scene with a path marked, given the row's value at the step into each node."""
        values_at_splits = [*list(values)[1:], ""]
        prediction = self.model.leaves.describe(nodes[-1])
        remark = f"This row ends in leaf {nodes[-1]}, which predicts {prediction}."
        return replace(self, path=dict(zip(nodes, values_at_splits, strict=True)), remark=remark)

    @cached_property
    def opened(self) -> set[int]:
        """The splits that are shown."""
        tree = self.model.tree
        on_path = [node for node in self.path if node >= self.root] * (self.root in self.path)
        opened = {node for node in on_path[:_LONGEST_PATH] if tree.left[node] != LEAF}
        for node in strongest_splits(tree, self.max_leaves - 1, self.root).tolist():
            if len(opened) < self.max_leaves - 1:
                opened.add(node)
        return opened

    @cached_property
    def nodes(self) -> list[int]:
        """The nodes shown, in reading order."""
        nodes = []
        stack = [self.root]
        while stack:
            nodes.append(stack.pop())
            stack += self.children(nodes[-1])[::-1]
        return nodes

    @cached_property
    def ends(self) -> list[int]:
        """The leaves and folded subtrees shown."""
        return [node for node in self.nodes if node not in self.opened]

    @cached_property
    def _conditions(self) -> dict[int, Condition]:
        steps = Steps(self.model.tree, self.model.schema)
        return {node: steps.into(node) for node in self.nodes if node}

    @cached_property
    def adjustment(self) -> str:
        """What makes some of the tree's values differ from what was observed, if anything does."""
        return words.adjustment(self.model.tree, slice(None))

    @property
    def is_observed(self) -> bool:
        """Whether the tree knows what was observed. If not, its own values are drawn."""
        return not np.isnan(self.model.tree.observed_at([0])[0, 0, 0])

    def values_at(self, nodes: Any) -> Floats:
        """The rates or means that are drawn at some nodes, shaped (nodes, classes)."""
        tree = self.model.tree
        return (tree.observed_at(nodes) if self.is_observed else tree.value_at(nodes))[:, 0]

    def predicted(self, node: int) -> int:
        """The code of the class that a node predicts."""
        return int(self.model.leaves.predicted_at([node])[0, 0])

    @property
    def basis(self) -> str:
        """The word that goes before "share" or "mean", where a reader could be in doubt."""
        return "observed" if self.adjustment and self.is_observed else self.adjustment

    def share(self, node: int) -> float:
        """A node's part of the rows at the picture's root."""
        weights = self.model.tree.observed_weight if self.is_observed else self.model.tree.weight
        return float(weights[node] / weights[self.root]) if weights[self.root] else 0.0

    def children(self, node: int) -> list[int]:
        """A node's children, if they are shown."""
        left = int(self.model.tree.left[node])
        return [left, left + 1] if node in self.opened else []

    def depth(self, node: int) -> int:
        """Levels below the picture's root."""
        return int(self.model.tree.depth[node] - self.model.tree.depth[self.root])

    def is_tiny(self, node: int) -> bool:
        """Whether it is an end with too few rows to trust."""
        return node not in self.opened and self.model.tree.n_rows[node] < TINY_ROWS

    def subjects(self, node: int) -> list[str]:
        """What a node splits on."""
        return [words.label(self.model.schema.names[self.model.tree.feature[node]])]

    def predicate(self, node: int, width: float) -> str:
        """What the subject must be to enter a node, listing as many levels as fit."""
        condition = self._conditions[node]
        for most_levels in range(8, 0, -1):
            text = words.predicate(condition, most_levels)[1]
            if width_of(text, True) <= width:
                break
        return "≤" + text[2:] if text.startswith("<=") else text

    def condition(self, node: int, width: float) -> str:
        """The whole condition, to be wrapped in this width. Only a very long name is shortened."""
        if node == self.root:
            return f"node {node}" if node else "all rows"
        (subject,) = self.subjects(int(self.model.tree.parent[node]))
        return f"{shorten(subject, 2 * width, True)} {self.predicate(node, 3 * width)}"

    def described(self, node: int) -> str:
        """The whole condition as plain text."""
        return self._conditions[node].written_by(_described)

    def rule(self, node: int) -> str:
        """All that leads to a node."""
        return words.describe_rule(rule_of(self.model.tree, self.model.schema, node))

    def rules_of_ends(self) -> Iterator[tuple[int, str, str]]:
        """Each end, its rule, and any sentence on the gaps that the rule takes too."""
        tree = self.model.tree
        schema = self.model.schema
        rules = {self.root: rule_of(tree, schema, self.root)}
        for node in self.nodes:
            rule = rules.pop(node)
            for child in self.children(node):
                rules[child] = extended(rule, condition_into(tree, schema, child))
            if node not in self.opened:
                yield node, words.describe_rule(rule), words.unstated_gaps(rule)

    def tested(self, node: int) -> tuple[str, str]:
        """The share of the picture's held-out rows that reach a node, and their rate or mean."""
        if (rows := self.held_out) is None:
            return "", ""
        share = rows.weights[node] / (rows.weights[self.root] or 1.0)
        return words.percent(share), self.amount(rows.values[node])

    @cached_property
    def unit(self) -> str:
        """What the held-out shares are of."""
        if self.held_out is None or np.array_equal(self.held_out.weights, self.held_out.n_rows):
            return "rows"
        return "exposure" if self.model.target.is_rate else "weight"

    @property
    def training_unit(self) -> str:
        """What the training shares are of."""
        target = self.model.target
        return "exposure" if target.is_rate else "weight" if target.is_weighted else "rows"

    def blend(self, node: int) -> str:
        """What an end gives to one row's prediction, if that is not all or nothing."""
        return ""

    def folded(self, node: int) -> list[str]:
        """What `below` says of a folded subtree; nothing for any other node."""
        return [] if node in self.opened or self.model.tree.left[node] == LEAF else self.below(node)

    def below(self, node: int) -> list[str]:
        """The number of leaves under a split, and the range of their predictions."""
        tree = self.model.tree
        below = tree.below(node)
        leaf_nodes = below[tree.left[below] == LEAF]
        values = tree.value_of(leaf_nodes, self.event or 0, self.is_observed)
        value_range = self.model.leaves.format_range(leaf_nodes, values)
        return [count(len(leaf_nodes), "leaf", "leaves"), value_range]

    def amount(self, value: float) -> str:
        """A rate or a mean."""
        return self.model.leaves.format(value)

    @property
    def event(self) -> int | None:
        """The one place in `values` that all nodes show; None if each shows its own class."""
        return self.model.leaves.common_column

    def _column(self, node: int) -> int:
        return self.predicted(node) if self.event is None else self.event

    def outcome(self, node: int) -> tuple[str, str]:
        """What a node's rate or mean needs beside it, if anything; and that rate or mean."""
        caption = self.model.leaves.caption(node, is_end=node not in self.opened)
        return caption, self.amount(self.values_at([node])[0, self._column(node)])

    def adjusted(self, node: int) -> str:
        """The tree's own rate or number at a node, if that is not the one drawn."""
        if self.is_observed and words.adjustment(self.model.tree, node):
            return self.amount(self.model.tree.value[node, 0, self._column(node)])
        return ""

    @property
    def adjusted_title(self) -> str:
        """One word for those."""
        return "adjusted" if " " in self.adjustment else self.adjustment

    @property
    def heading(self) -> tuple[str, str]:
        """The target, and the facts about the tree."""
        tree = self.model.tree
        facts = [count(int(tree.n_rows[0]), "row"), count(tree.n_leaves, "leaf", "leaves")]
        facts += filter(None, [self.model.origin.sizing])
        return words.label(self.model.target.name), " · ".join(facts)

    @property
    def footnotes(self) -> list[tuple[str, str]]:
        """Remarks under the picture, each with its style."""
        notes = [(self.remark, "path" if self.path else "muted")] * bool(self.remark)
        if self.model.origin.shares_impurity:
            notes.append(("One of several outputs. Choose with for_output(name).plot().", "muted"))
        if self.basis == "observed":
            is_undone = self.adjusted_title == "weighted" and self.model.target.costs
            notes.append((_UNDONE if is_undone else _MEANINGS[self.adjusted_title], "muted"))
        if self.model.target.decides and self.event is not None:
            meaning = (
                "decision of least expected cost" if self.model.target.costs else "likeliest class"
            )
            notes.append(
                (f"→ The {meaning}. The share beside it is the one named at the top.", "muted")
            )
        if self.model.target.costs and self.event is None:
            notes.append((_BY_COST, "muted"))
        if self.model.target.is_weighted:
            notes.append((_BY_WEIGHT, "muted"))
        if self.held_out is not None:
            notes.append((self._on_given_rows(self.held_out), "muted"))
        if self.given.caveat:
            notes.append((self.given.caveat, "warn b"))
        if any(map(self.is_tiny, self.ends)):
            notes.append((f"! Fewer than {TINY_ROWS} training rows.", "warn"))
        if folded := [node for node in self.ends if self.model.tree.left[node] != LEAF]:
            largest = max(folded, key=self.model.tree.n_rows.__getitem__)
            notes.append((f"+ Folded subtree. {self._how_to_unfold(largest)}", "muted"))
        return notes

    def _on_given_rows(self, rows: AtNodes) -> str:
        n_rows = count(int(rows.n_rows[self.root]), "row" if self.given.overlap else "other row")
        outcome = "its outcome, by weight" if self.given.is_weighted else "its outcome"
        shown = f"Each node's share of the {self.unit}, and {outcome}."
        return f"{self.given.title.capitalize()}: {n_rows}. {shown}"

    def _how_to_unfold(self, node: int) -> str:
        return f"Open one with plot(node={node})."
