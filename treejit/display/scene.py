"""What a picture shows, whatever its layout: which nodes, and the words for each.

A picture has room for only some of a tree's splits. Those are *opened*, and the others are *folded*
away. An *end* is a shown node with no shown children: a leaf, or a folded subtree.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import SERIAL, Floats
from treejit.data import Matrix, Table, Target
from treejit.data.messages import count
from treejit.display.canvas import WIDTH, Span, Track
from treejit.display.typography import shorten, width_of
from treejit.explain.given_rows import GivenRows
from treejit.explain.held_out import AtNodes
from treejit.explain.paths import explain_tree
from treejit.methods.pruning.cost_complexity import strongest_splits
from treejit.model import LEAF, Model, words
from treejit.model.conditions import Condition, Steps, condition_into, extended, rule_of

#: A leaf with fewer training rows than this gets a warning.
TINY_ROWS = 10
_LONGEST_PATH = 40  # the splits of a row's path that are unfolded
_MOST_LEVELS_DRAWN = 8
_MOST_LEVELS_IN_TEXT = 12

#: The footnote that explains each `Scene.adjusted_title`.
_ADJUSTMENT_NOTES = {
    "weighted": "Weighted: the share after class_weight. Predictions follow it.",
    "constrained": "Constrained: what the tree predicts where monotonic_cst overrules the rows.",
    "floored": "Floored: a leaf without events predicts a hundredth of the lowest rate above it.",
    "cross-fitted": f"Cross-fitted: what the tree predicts. {words.CROSS_FITTED}",
    "adjusted": "Adjusted: what the tree predicts, where that is not what its rows show.",
}
_UNDONE_WEIGHTS_NOTE = (
    "Weighted: the share after class_weight. Decisions follow the costs without it."
)
_COSTS_NOTE = "A node names the decision of least expected cost, and the share of that class."
_SAMPLE_WEIGHT_NOTE = (
    "Training shares and averages are by sample_weight. Numbers of rows are plain counts."
)
_OUTPUTS_NOTE = "One of several outputs. Choose with for_output(name).plot()."


def share_unit(target: Target, is_weighted: bool) -> str:
    """Return what a share of some rows is measured in: "exposure", "weight" or "rows"."""
    if target.is_rate:
        return "exposure"
    return "weight" if is_weighted else "rows"


def weight_suffix(is_weighted: bool) -> str:
    """Return what follows a figure or a heading to say that it counts rows by their weights."""
    return ", by weight" if is_weighted else ""


# Pickled pictures of format 2 name this function.
def _described(condition: Condition) -> str:
    return words.describe(condition, _MOST_LEVELS_IN_TEXT)


class Badge(NamedTuple):
    """A share and a note to draw on a split, such as how often the split recurs in refits."""

    share: float
    text: str  # the outline has room only for the part before a comma

    @property
    def is_warning(self) -> bool:
        """Whether the share is low enough to be drawn in the colour of a warning."""
        return not self.share >= 0.5

    def draw(self, track: Track) -> None:
        """Draw the share as a meter."""
        track.fill(0.0, 1.0, "line")
        track.fill(0.0, self.share, "warn" if self.is_warning else "#009E73")


@dataclass(frozen=True, eq=False)
class Scene:
    """The part of a tree under `root`, with all but its strongest splits folded."""

    model: Model
    root: int = 0
    #: The most ends that are shown.
    max_leaves: int = 16
    #: The nodes on one row's path, each with the row's value of the feature that it splits on.
    path: Mapping[int, str] = field(default_factory=dict)
    #: The first footnote, which explains the path or the badges.
    remark: str = ""
    #: By node.
    badges: dict[int, Badge] = field(default_factory=dict)
    title: str = ""
    #: What some other rows give at each node, to be shown beside the training figures.
    held_out: AtNodes | None = None
    #: Whether those rows shaped the tree, and so what to call them.
    given: GivenRows = GivenRows()  # noqa: RUF009, since a tuple cannot change
    #: In pixels.
    width: int = WIDTH

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields to pickle, without what is cached from them."""
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle a scene. One of format 2 has every class's held-out rate at each node."""
        vars(self).update(state)
        held_out = self.held_out
        if held_out is not None and held_out.values.ndim == 2:
            nodes = np.arange(len(held_out.values))
            shown_values = held_out.values[nodes, self.model.leaves.shown_at(nodes)]
            vars(self)["held_out"] = held_out._replace(values=shown_values)

    # One row's path

    def with_row(self, model: Model, row: Table, matrix: Matrix) -> Self:
        """Return this scene with one row's path marked.

        The row is read by the column names of `model`, since the scene's may be labels.
        """
        steps = explain_tree(model, row, matrix, SERIAL)
        values = map(words.cell, steps["value"], steps["note"])
        return self._with_path(steps["node"].tolist(), values)

    def _with_path(self, nodes: list[int], values: Iterable[str]) -> Self:
        """Return this scene with a path marked, given the row's value on the way to each node."""
        values_at_splits = [*list(values)[1:], ""]
        path = dict(zip(nodes, values_at_splits, strict=True))
        leaf = nodes[-1]
        remark = f"This row ends in leaf {leaf}, which predicts {self.model.leaves.describe(leaf)}."
        return replace(self, path=path, remark=remark)

    def blend_text(self, node: int) -> str:
        """Return an end's part in the marked row's prediction, if that is not all or nothing."""
        return ""

    # Which nodes are shown

    @cached_property
    def opened(self) -> set[int]:
        """The splits whose children are shown: any marked path, and then the strongest."""
        tree = self.model.tree
        opened = set()
        if self.root in self.path:
            path_from_root = [node for node in self.path if node >= self.root]
            opened = {node for node in path_from_root[:_LONGEST_PATH] if tree.left[node] != LEAF}
        most_splits = self.max_leaves - 1
        for node in strongest_splits(tree, most_splits, self.root).tolist():
            if len(opened) < most_splits:
                opened.add(node)
        return opened

    @cached_property
    def nodes(self) -> list[int]:
        """The nodes shown, in reading order."""
        nodes = []
        stack = [self.root]
        while stack:
            node = stack.pop()
            nodes.append(node)
            stack += reversed(self.children(node))
        return nodes

    @cached_property
    def ends(self) -> list[int]:
        """The leaves and folded subtrees shown."""
        return [node for node in self.nodes if self.is_end(node)]

    def is_end(self, node: int) -> bool:
        """Whether a shown node is a leaf or a folded subtree."""
        return node not in self.opened

    def is_folded(self, node: int) -> bool:
        """Whether a shown node is a split whose children are hidden."""
        return self.is_end(node) and self.model.tree.left[node] != LEAF

    def is_tiny(self, node: int) -> bool:
        """Whether a node is an end with too few rows to trust."""
        return self.is_end(node) and self.model.tree.n_rows[node] < TINY_ROWS

    def children(self, node: int) -> list[int]:
        """Return a node's children, if they are shown."""
        if self.is_end(node):
            return []
        left = int(self.model.tree.left[node])
        return [left, left + 1]

    def depth(self, node: int) -> int:
        """Return how many levels a node lies below the picture's root."""
        depths = self.model.tree.depth
        return int(depths[node] - depths[self.root])

    # Conditions and rules. In "age > 30", "age" is the subject and "> 30" is the predicate.

    @cached_property
    def _conditions(self) -> dict[int, Condition]:
        """The condition that leads into each shown node from its parent."""
        steps = Steps(self.model.tree, self.model.schema)
        return {node: steps.into(node) for node in self.nodes if node != 0}

    def subjects(self, node: int) -> list[str]:
        """Return the names of what a node splits on. A hard split has one."""
        tree = self.model.tree
        return [words.subject(condition_into(tree, self.model.schema, int(tree.left[node])))]

    def predicate(self, node: int, width: float) -> str:
        """Return what the subject must be to enter a node, listing as many levels as fit."""
        condition = self._conditions[node]
        for most_levels in range(_MOST_LEVELS_DRAWN, 0, -1):
            _, text = words.predicate(condition, most_levels)
            if width_of(text, bold=True) <= width:
                break
        if text.startswith("<="):
            return "≤" + text.removeprefix("<=")
        return text

    def condition(self, node: int, width: float) -> str:
        """Return the condition into a node, to be wrapped in a width.

        Only a very long name is shortened.
        """
        if node == self.root:
            return "all rows" if node == 0 else f"node {node}"
        parent = int(self.model.tree.parent[node])
        (subject,) = self.subjects(parent)
        return f"{shorten(subject, 2 * width, bold=True)} {self.predicate(node, 3 * width)}"

    def described(self, node: int) -> str:
        """Return the condition into a node as plain text, of any width."""
        return self._conditions[node].written_by(_described)

    def rule(self, node: int) -> str:
        """Return all the conditions that lead to a node, as plain text."""
        return words.describe_rule(rule_of(self.model.tree, self.model.schema, node))

    def rules_of_ends(self) -> Iterator[tuple[int, str, str]]:
        """Yield each end, its rule, and any sentence on the gaps that the rule takes too."""
        tree = self.model.tree
        schema = self.model.schema
        rules = {self.root: rule_of(tree, schema, self.root)}
        for node in self.nodes:
            rule = rules.pop(node)
            for child in self.children(node):
                rules[child] = extended(rule, condition_into(tree, schema, child))
            if self.is_end(node):
                yield node, words.describe_rule(rule), words.unstated_gaps(rule)

    # The nodes' values. A picture draws what the training rows showed, which is the *observed*
    # value. Where the tree predicts something else, that *adjusted* value is written beside it.

    @cached_property
    def adjustment(self) -> str:
        """What makes some of the tree's values differ from what was observed, if anything does."""
        return words.adjustment(self.model.tree, slice(None))

    @property
    def adjusted_title(self) -> str:
        """One word for the adjusted values, such as "weighted"."""
        has_several_causes = " " in self.adjustment
        return "adjusted" if has_several_causes else self.adjustment

    @property
    def is_observed(self) -> bool:
        """Whether the tree knows what was observed. If not, the adjusted values are drawn."""
        return not np.isnan(self.model.tree.observed_at([0])[0, 0, 0])

    @property
    def value_qualifier(self) -> str:
        """The word that goes before "share" or "mean", where a reader could be in doubt."""
        if self.adjustment and self.is_observed:
            return "observed"
        return self.adjustment

    @property
    def has_common_column(self) -> bool:
        """Whether all nodes show the same quantity. If not, each shows its own class's share."""
        return self.model.leaves.common_column is not None

    def shown_column(self, node: int) -> int:
        """Return which entry of a node's value is written."""
        leaves = self.model.leaves
        if leaves.common_column is not None:
            return leaves.common_column
        return int(leaves.shown_at([node])[0])

    def values_at(self, nodes: Any) -> Floats:
        """Return the values that are drawn at some nodes, shaped (nodes, classes)."""
        tree = self.model.tree
        values = tree.observed_at(nodes) if self.is_observed else tree.value_at(nodes)
        return values[:, 0]

    def common_values_at(self, nodes: Any) -> Floats:
        """Return the drawn value of some nodes in the common column, or else in the first."""
        column = self.model.leaves.common_column or 0
        return self.model.tree.value_of(np.asarray(nodes, np.int64), column, self.is_observed)

    def format(self, value: float) -> str:
        """Return a value, such as a rate or a mean, as short text."""
        return self.model.leaves.format(value)

    def value_text(self, node: int) -> str:
        """Return the value that is drawn at a node, as text."""
        return self.format(self.values_at([node])[0, self.shown_column(node)])

    def caption(self, node: int) -> str:
        """Return what a node's value needs beside it, such as a class's name, if anything."""
        return self.model.leaves.caption(node, is_end=self.is_end(node))

    def adjusted_text(self, node: int) -> str:
        """Return a node's adjusted value as text, if that is not the one drawn."""
        tree = self.model.tree
        cause = words.adjustment(tree, node)
        if not self.is_observed or not cause:
            return ""
        text = self.format(tree.value[node, 0, self.shown_column(node)])
        return text if words.is_worth_showing(cause, text, self.value_text(node)) else ""

    def subtree_texts(self, node: int) -> list[str]:
        """Return the number of leaves under a split, and the range of their predictions."""
        tree = self.model.tree
        below = tree.below(node)
        leaf_nodes = below[tree.left[below] == LEAF]
        value_range = self.model.leaves.format_range(leaf_nodes, self.common_values_at(leaf_nodes))
        return [count(len(leaf_nodes), "leaf", "leaves"), value_range]

    # The nodes' rows

    def rows_text(self, node: int) -> str:
        """Return the number of a node's training rows, such as "215 rows"."""
        return count(int(self.model.tree.n_rows[node]), "row")

    def share(self, node: int) -> float:
        """Return a node's part of the training rows at the picture's root."""
        tree = self.model.tree
        weights = tree.observed_weight if self.is_observed else tree.weight
        if not weights[self.root]:
            return 0.0
        return float(weights[node] / weights[self.root])

    @property
    def training_unit(self) -> str:
        """What the shares of the training rows are measured in."""
        return share_unit(self.model.target, self.model.target.is_weighted)

    def tested(self, node: int) -> tuple[str, str]:
        """Return as text the share of the held-out rows that reach a node, and their value."""
        held_out = self.held_out
        if held_out is None:
            return "", ""
        share = held_out.weights[node] / (held_out.weights[self.root] or 1.0)
        return words.percent(share), self.format(held_out.values[node])

    @cached_property
    def unit(self) -> str:
        """What the shares of the held-out rows are measured in."""
        held_out = self.held_out
        if held_out is None or np.array_equal(held_out.weights, held_out.n_rows):
            return "rows"
        return share_unit(self.model.target, is_weighted=True)

    # Above and below the tree

    @property
    def heading(self) -> tuple[str, str]:
        """The target's name, and some facts about the tree."""
        facts = [self.rows_text(0), count(self.model.tree.n_leaves, "leaf", "leaves")]
        sizing = self.model.origin.sizing
        if sizing:
            facts.append(sizing)
        return words.label(self.model.target.name), " · ".join(facts)

    @property
    def footnotes(self) -> list[Span]:
        """The notes under the picture, each with its style."""
        notes = []
        if self.remark:
            notes.append((self.remark, "path" if self.path else "muted"))
        notes += [(note, "muted") for note in self._notes_on_values()]
        if self.held_out is not None:
            notes.append((self._note_on_held_out(self.held_out), "muted"))
        if self.given.caveat:
            notes.append((self.given.caveat, "warn b"))
        if any(self.is_tiny(node) for node in self.ends):
            notes.append((f"! Fewer than {TINY_ROWS} training rows.", "warn"))
        folded = [node for node in self.ends if self.is_folded(node)]
        if folded:
            largest = max(folded, key=lambda node: self.model.tree.n_rows[node])
            notes.append((f"+ Folded subtree. {self._how_to_unfold(largest)}", "muted"))
        return notes

    def _notes_on_values(self) -> list[str]:
        """Return the footnotes that say how to read the nodes' values."""
        target = self.model.target
        notes = []
        if self.model.origin.shares_impurity:
            notes.append(_OUTPUTS_NOTE)
        is_in_view = self.adjustment != "cross-fitted" or any(map(self.adjusted_text, self.nodes))
        if self.value_qualifier == "observed" and is_in_view:
            if self.adjusted_title == "weighted" and target.costs:
                notes.append(_UNDONE_WEIGHTS_NOTE)
            else:
                notes.append(_ADJUSTMENT_NOTES[self.adjusted_title])
            if self.adjusted_title == "adjusted" and "cross-fitted" in self.adjustment:
                notes[-1] += f" {words.CROSS_FITTED}"
        if target.decides and self.has_common_column:
            decision = "decision of least expected cost" if target.costs else "likeliest class"
            notes.append(f"→ The {decision}. The share beside it is the one named at the top.")
        if target.costs and not self.has_common_column:
            notes.append(_COSTS_NOTE)
        if target.is_weighted:
            notes.append(_SAMPLE_WEIGHT_NOTE)
        return notes

    def _note_on_held_out(self, held_out: AtNodes) -> str:
        noun = "row" if self.given.overlap else "other row"
        rows = count(int(held_out.n_rows[self.root]), noun)
        outcome = "its outcome" + weight_suffix(self.given.is_weighted)
        meaning = f"Each node's share of the {self.unit}, and {outcome}."
        return f"{self.given.title.capitalize()}: {rows}. {meaning}"

    def _how_to_unfold(self, node: int) -> str:
        return f"Open one with plot(node={node})."
